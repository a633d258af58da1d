"""The online code's blocks, and what a subject's ridges make of each."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from pathlib import Path

import numpy as np

from bench.console import progress
from bench.parallel import in_parallel
from bench.protocols.learning import LayerWeights, Learner, Scores, Subject
from bench.protocols.linear.baselines import Terms
from bench.protocols.linear.fits import Round, Sample, fit_samples
from bench.protocols.linear.inputs import device_for, ridge_bytes
from bench.protocols.linear.learners import ridge_scorer
from bench.protocols.linear.whole import mean_weights
from bench.protocols.mdl import cuts
from bench.protocols.problem import Problem
from bench.storage import cache_folder, digest, read_arrays, text_digest, write_arrays

CACHE_FORMAT = 3


@dataclass(frozen=True)
class Block:
    """Rows to send, and the rows sent before them."""

    seed: int
    known: np.ndarray
    rows: np.ndarray


def blocks_of(problem: Problem, seed: int) -> list[Block]:
    """Every block but the first, which is coded uniformly. The largest comes first."""
    examples = problem.examples
    order, ends = problem.in_order(examples.train, seed), cuts(len(examples.train))
    if examples.groups is not None and examples.group_names is not None:
        digests = np.array([text_digest(f"{seed}:{name}") for name in examples.group_names])
        order = order[np.argsort(digests[examples.groups[order]], kind="stable")]
        # A cut moves to the end of its group, so that no block is coded by a probe that knows its authors.
        group_ends = np.append(np.flatnonzero(np.diff(examples.groups[order])) + 1, len(order))
        ends = np.unique(group_ends[np.searchsorted(group_ends, ends)]).tolist()
    return [Block(seed, order[:start], order[start:end]) for start, end in reversed(list(pairwise(ends)))]


Reader = list[Scores]
"""One ridge's scores on each block."""


def readers_by_layer(
    learner: Learner, problem: Problem, subject: Subject, blocks: Sequence[Block]
) -> Iterator[tuple[list[Reader], LayerWeights]]:
    """A code charges for everything, so only what was learnt from its labels counts, and no guess."""
    examples = problem.examples
    samples = [Sample(block.known, examples.known(block.known), block.rows, block.rows[:0]) for block in blocks]
    for by_block in fit_samples(learner, problem, subject, [Round(examples.train, samples)], "mdl"):
        learnt = ([scores for scores in mixture.scores if not scores.trust] for mixture in by_block)
        yield list(map(list, zip(*learnt, strict=True))), mean_weights(by_block, [len(block.rows) for block in blocks])


def cache_paths(problem: Problem, terms: Terms, blocks: Sequence[Block]) -> list[Path]:
    """A file for each block, so that a stopped run goes on from the block that it was in."""
    examples, rows = problem.examples, problem.examples.train
    groups = None if examples.groups is None else [examples.groups[rows].tolist(), examples.group_names]
    task = [[examples.keys[row] for row in rows], examples.labels[rows].tolist(), examples.classes, groups]
    key = digest([CACHE_FORMAT, terms.name, task, problem.sides.shape[1], problem.words_are_exact_up_to])
    folder = cache_folder("words")
    return [folder / f"{digest([key, block.seed, len(block.known)])[:32]}.npz" for block in blocks]


def cached_reader(problem: Problem, terms: Terms, blocks: Sequence[Block]) -> Reader:
    """The scores of words or typing depend on the task and seed alone, so all models and layers share them."""
    paths = cache_paths(problem, terms, blocks)
    saved = {at: arrays for at, path in enumerate(paths) if (arrays := read_arrays(path, "held_out", "new"))}
    if lacking := [at for at in range(len(blocks)) if at not in saved]:
        views = next(terms.layers(problem))(problem.examples.train)
        with progress(f"{problem.name}: {terms.name}", sum(len(blocks[at].known) for at in lacking), " rows") as bar:

            def score(at: int) -> None:
                block = blocks[at]
                scorer = ridge_scorer(views, 0, block.known, problem.examples.known(block.known))
                saved[at] = {"held_out": scorer.held_out, "new": scorer.score([views[0].rows[block.rows]])}
                write_arrays(paths[at], saved[at])
                bar.update(len(block.known))

            work = [partial(score, at) for at in lacking]
            memory = ridge_bytes(problem, terms, max(len(block.known) for block in blocks))
            list(in_parallel(work, len(work), memory, device_for(problem)))
    return [Scores(**saved[at], unlabelled=saved[at]["new"][:0]) for at in range(len(blocks))]
