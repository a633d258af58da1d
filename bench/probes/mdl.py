"""Minimum description length by the online code (Voita and Titov, 2020), with the linear probe.

L = t₁·log₂K − Σᵢ Σ log₂ pᵢ(label), over the rows from tᵢ to tᵢ₊₁, where pᵢ is fitted on the first tᵢ rows.

Each seed sends the training labels in its own order, and in several codes that differ only in what pᵢ may read: nothing
(the blind code L₀), the model (L), a control, and that control with the model.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from pathlib import Path

import numpy as np

from bench.console import progress
from bench.models.devices import in_parallel
from bench.probes.baselines import TYPING, WORDS, Terms
from bench.probes.decisions import calibrate
from bench.probes.folds import cuts
from bench.probes.linear import LinearProbe, Round, TrainingSample, fit_samples, mean_weights, ridge_scorer
from bench.probes.problem import LayerWeights, Outcome, Problem, Representation, Scores, join_layers
from bench.probes.ridge import device_for, ridge_bytes
from bench.storage import cache_path, digest, read_arrays, text_digest, write_arrays

CACHE_FORMAT = 3


@dataclass(frozen=True)
class Block:
    """Rows to send, and the rows sent before them."""

    seed: int
    known: np.ndarray
    rows: np.ndarray


def blocks_of(problem: Problem, seed: int) -> list[Block]:
    """Cuts a seed's rows into blocks, the largest first. The first block is coded uniformly, and is left out."""
    examples = problem.examples
    order = examples.in_hash_order(examples.train, seed)
    ends = cuts(len(examples.train))
    if examples.groups is not None and examples.group_names is not None:
        digests = np.array([text_digest(f"{seed}:{name}") for name in examples.group_names])
        order = order[np.argsort(digests[examples.groups[order]], kind="stable")]
        # A cut moves to the end of its group, so that no block is coded by a probe that knows its authors.
        group_ends = np.append(np.flatnonzero(np.diff(examples.groups[order])) + 1, len(order))
        ends = np.unique(group_ends[np.searchsorted(group_ends, ends)]).tolist()
    return [Block(seed, order[:start], order[start:end]) for start, end in reversed(list(pairwise(ends)))]


BlockScores = list[Scores]
"""One ridge's scores on each block."""


def block_scores_by_layer(
    problem: Problem, representation: Representation, blocks: Sequence[Block]
) -> Iterator[tuple[list[BlockScores], LayerWeights]]:
    """Fits the probe on each block's known rows. Guesses are dropped: a code may use only what its labels taught."""
    examples = problem.examples
    samples = [TrainingSample(block.known, examples.known(block.known), block.rows, block.rows[:0]) for block in blocks]
    for by_block in fit_samples(LinearProbe, problem, representation, [Round(examples.train, samples)], "mdl"):
        learnt = ([scores for scores in mixture.scores if not scores.trust] for mixture in by_block)
        yield list(map(list, zip(*learnt, strict=True))), mean_weights(by_block, [len(block.rows) for block in blocks])


def cache_paths(problem: Problem, terms: Terms, blocks: Sequence[Block]) -> list[Path]:
    """Names a cache file for each block, so that a stopped run goes on from the block that it was in."""
    examples = problem.examples
    rows = problem.examples.train
    groups = None if examples.groups is None else [examples.groups[rows].tolist(), examples.group_names]
    task = [[examples.keys[row] for row in rows], examples.labels[rows].tolist(), examples.classes, groups]
    key = digest([CACHE_FORMAT, terms.name, task, problem.sides.shape[1], problem.words_are_exact_up_to])
    return [cache_path("words", [key, block.seed, len(block.known)], ".npz") for block in blocks]


def cached_block_scores(problem: Problem, terms: Terms, blocks: Sequence[Block]) -> BlockScores:
    """Returns the ridge's scores on each block for words or typing, and fits only the blocks that the cache lacks.

    These scores depend on the task and seed alone, so all models and layers share them.
    """
    paths = cache_paths(problem, terms, blocks)
    saved = {index: arrays for index, path in enumerate(paths) if (arrays := read_arrays(path, "held_out", "new"))}
    if lacking := [index for index in range(len(blocks)) if index not in saved]:
        (make_views,) = terms.layers(problem)
        views = make_views(problem.examples.train)
        with progress(
            f"{problem.name}: {terms.name}", sum(len(blocks[index].known) for index in lacking), " rows"
        ) as bar:

            def score(index: int) -> None:
                block = blocks[index]
                scorer = ridge_scorer(views, 0, block.known, problem.examples.known(block.known))
                saved[index] = {"held_out": scorer.held_out, "new": scorer.score([views[0].rows[block.rows]])}
                write_arrays(paths[index], saved[index])
                bar.update(len(block.known))

            work = [partial(score, index) for index in lacking]
            memory = ridge_bytes(problem, terms, max(len(block.known) for block in blocks))
            list(in_parallel(work, len(work), memory, device_for(problem)))
    return [Scores(**saved[index], unlabelled=saved[index]["new"][:0]) for index in range(len(blocks))]


def code(problem: Problem, blocks: Sequence[Block], readers: Sequence[BlockScores]) -> np.ndarray:
    """[seed][row]: the bits that each label costs when pᵢ reads these ridges. A seed's sum is its L."""
    examples = problem.examples
    bits = np.full((len(problem.seeds), len(examples.train)), np.log2(examples.classes), np.float32)
    for index, block in enumerate(blocks):
        p = calibrate(examples.known(block.known), [reader[index].held_out for reader in readers])
        log_p = p.log_probabilities([reader[index].new for reader in readers], len(block.rows))
        cost = -log_p[np.arange(len(block.rows)), examples.labels[block.rows]] / np.log(2)
        bits[problem.seeds.index(block.seed), np.searchsorted(examples.train, block.rows)] = cost
    return bits


def _are_equal(first: BlockScores, second: BlockScores) -> bool:
    return all(np.allclose(a.held_out, b.held_out, atol=1e-5) for a, b in zip(first, second, strict=True))


def mdl(problem: Problem, representation: Representation) -> list[Outcome]:
    blocks = [block for seed in problem.seeds for block in blocks_of(problem, seed)]
    bits = partial(code, problem, blocks)

    surface = {terms: cached_block_scores(problem, terms, blocks) for terms in (WORDS, TYPING) if problem.texts}
    controls = {"beyond_words": [surface[WORDS]], "beyond_surface": list(surface.values())} if surface else {}
    if problem.control:
        ((controls["beyond_control"], _),) = block_scores_by_layer(problem, problem.control, blocks)
    blind = bits([])
    bits_of_control = {name: bits(control) for name, control in controls.items()}

    def outcome(model: list[BlockScores], weights: LayerWeights) -> list[Outcome]:
        beside = {"blind": blind[None]}
        for name, control in controls.items():
            # A second term for a ridge that is already in the control would loosen its penalty, and so save bits.
            added = [reader for reader in model if not any(_are_equal(reader, other) for other in control)]
            beside[name] = (bits_of_control[name] - bits(control + added))[None]
        return [
            Outcome(
                len(problem.examples.train), problem.examples.train, bits(model)[None], beside, layer_weights=weights
            )
        ]

    for terms, reader in surface.items():
        if terms is representation:
            return outcome([reader], {})
    return join_layers(outcome(*layer) for layer in block_scores_by_layer(problem, representation, blocks))
