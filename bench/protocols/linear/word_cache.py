"""The words' scores in the online code depend on the task and seed alone, so all models and layers share them."""

from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from bench.protocols.linear.ridge import Scores
from bench.protocols.problem import Problem
from bench.storage import cache_folder, digest, read_arrays, write_arrays

VERSION = 1


def _paths(problem: Problem) -> dict[int, Path]:
    examples, rows = problem.examples, problem.examples.train
    groups = None if examples.groups is None else [examples.groups[rows].tolist(), examples.group_names]
    task = digest([[examples.keys[row] for row in rows], examples.labels[rows].tolist(), examples.classes, groups])
    key = [VERSION, task, problem.sides.shape[1], problem.own_data]
    return {seed: cache_folder("words") / f"{digest([key, seed])[:32]}.npz" for seed in problem.seeds}


def missing_files(problem: Problem) -> list[Path]:
    return [path for path in _paths(problem).values() if not path.is_file()]


def cached_word_scores(
    problem: Problem, compute: Callable[[Sequence[int]], Iterable[tuple[int, list[Scores]]]]
) -> list[Scores]:
    """The scores of every seed's blocks. `compute` gives those of the seeds that the cache lacks."""
    paths, by_seed = _paths(problem), {}
    for seed, path in paths.items():
        if (arrays := read_arrays(path)) is not None:
            by_seed[seed] = [Scores(arrays[f"known{at}"], arrays[f"new{at}"]) for at in range(len(arrays) // 2)]
    if lacking := [seed for seed in problem.seeds if seed not in by_seed]:
        for seed, blocks in compute(lacking):
            known = {f"known{at}": scores.held_out for at, scores in enumerate(blocks)}
            write_arrays(paths[seed], known | {f"new{at}": scores.new for at, scores in enumerate(blocks)})
            by_seed[seed] = blocks
    return [scores for seed in problem.seeds for scores in by_seed[seed]]
