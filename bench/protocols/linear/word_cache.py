"""The words' scores in the online code depend on the task and seed alone, so all models and layers share them."""

from pathlib import Path

from bench.protocols.linear.ridge import Scores
from bench.protocols.problem import Problem
from bench.storage import cache_folder, digest, read_arrays, write_arrays

VERSION = 2


class WordCache:
    """A file for each block, so that a stopped run goes on from the block that it was in."""

    def __init__(self, problem: Problem) -> None:
        examples, rows = problem.examples, problem.examples.train
        groups = None if examples.groups is None else [examples.groups[rows].tolist(), examples.group_names]
        task = [[examples.keys[row] for row in rows], examples.labels[rows].tolist(), examples.classes, groups]
        self._folder, self._key = (
            cache_folder("words"),
            digest([VERSION, task, problem.sides.shape[1], problem.words_are_exact_up_to]),
        )

    def path(self, seed: int, known_rows: int) -> Path:
        return self._folder / f"{digest([self._key, seed, known_rows])[:32]}.npz"

    def read(self, seed: int, known_rows: int) -> Scores | None:
        arrays = read_arrays(self.path(seed, known_rows), "held_out", "new")
        return None if arrays is None else Scores(**arrays)

    def write(self, seed: int, known_rows: int, scores: Scores) -> None:
        write_arrays(self.path(seed, known_rows), vars(scores))
