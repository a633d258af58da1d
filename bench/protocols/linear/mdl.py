"""The online code (Voita and Titov, 2020) with the linear probe:

L = t₁·log₂K − Σᵢ Σ log₂ pᵢ(label), over the rows from tᵢ to tᵢ₊₁, where pᵢ is fitted on the first tᵢ rows.

Each seed sends the training labels in its own order, and in four codes that differ only in what pᵢ may read:
nothing (the blind code L₀), the model (L), the words, and both the words and the model.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise

import numpy as np

from bench.console import progress
from bench.parallel import in_parallel
from bench.protocols.linear.decisions import bits
from bench.protocols.linear.inputs import Inputs, known_rows
from bench.protocols.linear.ridge import Scores, no_scores
from bench.protocols.linear.subjects import device_for, layers_of, ridge_bytes
from bench.protocols.linear.word_cache import WordCache
from bench.protocols.mdl import cuts
from bench.protocols.problem import Baseline, Outcome, Problem, Vectors
from bench.storage import text_digest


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


def cost(problem: Problem, block: Block, *ridges: Scores) -> np.ndarray:
    """−log₂ pᵢ(label) for each row of a block, where pᵢ reads these ridges' scores."""
    return bits(known_rows(problem.examples, block.known), ridges, problem.examples.labels[block.rows])


def whole_code(problem: Problem, blocks: Sequence[Block], costs: Sequence[np.ndarray]) -> np.ndarray:
    """[seed][row], in key order: log₂K for a row of the first block, and its block's cost for any other."""
    train = problem.examples.train
    code = np.full((len(problem.seeds), len(train)), np.log2(problem.examples.classes), np.float32)
    for block, its_cost in zip(blocks, costs, strict=True):
        code[problem.seeds.index(block.seed), np.searchsorted(train, block.rows)] = its_cost
    return code


def mdl(problem: Problem, subject: Vectors | Baseline) -> list[Outcome]:
    blocks = [block for seed in problem.seeds for block in blocks_of(problem, seed)]
    word_scores = _word_scores(problem, blocks)
    blind = whole_code(problem, blocks, [cost(problem, block) for block in blocks])
    words = whole_code(problem, blocks, [cost(problem, *pair) for pair in zip(blocks, word_scores, strict=True)])
    # For each layer, the code of the model and that of both. A baseline adds nothing to the words.
    if subject is Baseline.WORDS:
        by_layer = [(words, words)]
    elif isinstance(subject, Baseline):
        by_layer = [(blind, words)]
    else:
        by_layer = _codes_by_layer(problem, subject, blocks, word_scores)
    model, both = (np.stack(codes) for codes in zip(*by_layer, strict=True))
    beside = {"blind": np.broadcast_to(blind, model.shape), "beyond_words": words - both}
    return [Outcome(len(problem.examples.train), problem.examples.train, model, beside)]


def _codes_by_layer(
    problem: Problem, vectors: Vectors, blocks: Sequence[Block], word_scores: Sequence[Scores]
) -> list[tuple[np.ndarray, np.ndarray]]:
    def costs(inputs: Inputs, block: Block, words: Scores) -> tuple[np.ndarray, np.ndarray]:
        model = inputs.scores(problem.examples, block.known, block.rows)
        return cost(problem, block, model), cost(problem, block, words, model)

    codes, memory = [], ridge_bytes(problem, vectors, _most_known(blocks))
    with progress(f"{problem.name}: mdl", len(vectors.widths), " layers") as bar:
        for make_inputs in layers_of(problem, vectors):
            inputs = make_inputs(problem.examples.train)
            work = (partial(costs, inputs, *pair) for pair in zip(blocks, word_scores, strict=True))
            found = in_parallel(work, len(blocks), memory, device_for(problem))
            model, both = [pair[0] for pair in found], [pair[1] for pair in found]
            codes.append((whole_code(problem, blocks, model), whole_code(problem, blocks, both)))
            bar.update()
    return codes


def _most_known(blocks: Sequence[Block]) -> int:
    return max((len(block.known) for block in blocks), default=0)


def _word_scores(problem: Problem, blocks: Sequence[Block]) -> list[Scores]:
    examples, cache = problem.examples, WordCache(problem)
    if not problem.texts:
        return [no_scores(known_rows(examples, block.known), len(block.rows)) for block in blocks]
    saved = [cache.read(block.seed, len(block.known)) for block in blocks]
    lacking = [block for block, scores in zip(blocks, saved, strict=True) if scores is None]
    if not lacking:
        return list(filter(None, saved))
    inputs = next(layers_of(problem, Baseline.WORDS))(examples.train)
    with progress(f"{problem.name}: word counts", sum(len(block.known) for block in lacking), " rows") as bar:

        def score(block: Block) -> Scores:
            scores = inputs.scores(examples, block.known, block.rows)
            cache.write(block.seed, len(block.known), scores)
            bar.update(len(block.known))
            return scores

        memory = ridge_bytes(problem, Baseline.WORDS, _most_known(lacking))
        fresh = iter(
            in_parallel((partial(score, block) for block in lacking), len(lacking), memory, device_for(problem))
        )
    return [scores or next(fresh) for scores in saved]
