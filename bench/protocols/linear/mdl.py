"""The online code with the linear probe. Each seed sends the training labels in its own order, in four codes:

the blind code L₀ from the class shares alone, L from the model, one from the words, and one from words and model.
"""

from collections.abc import Callable, Iterator, Sequence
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
from bench.protocols.linear.word_cache import cached_word_scores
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


def mdl(problem: Problem, subject: Vectors | Baseline) -> list[Outcome]:
    examples = problem.examples
    blocks = [block for seed in problem.seeds for block in blocks_of(problem, seed)]
    word_scores = _word_scores(problem, blocks)

    def code(block: Block, *ridges: Scores) -> np.ndarray:
        return bits(known_rows(examples, block.known), ridges, examples.labels[block.rows])

    def with_model(inputs: Inputs, block: Block, words: Scores) -> tuple[np.ndarray, np.ndarray]:
        model = inputs.scores(examples, block.known, block.rows)
        return code(block, model), code(block, words, model)

    def work(vectors: Vectors) -> Iterator[Callable[[], tuple[np.ndarray, np.ndarray]]]:
        with progress(f"{problem.name}: mdl", len(vectors.widths), " layers") as bar:
            for make_inputs in layers_of(problem, vectors):
                inputs = make_inputs(examples.train)
                yield from (partial(with_model, inputs, *pair) for pair in zip(blocks, word_scores, strict=True))
                bar.update()

    blind = _by_row(problem, blocks, [code(block) for block in blocks])
    words = _by_row(problem, blocks, list(map(code, blocks, word_scores)))
    if isinstance(subject, Baseline) or not blocks:
        # Words add nothing to themselves, and the class shares add nothing to words.
        layers = 1 if isinstance(subject, Baseline) else len(subject.widths)
        model, joint = (np.repeat(same, layers, 0) for same in (words if subject is Baseline.WORDS else blind, words))
    else:
        largest = ridge_bytes(problem, subject, max(len(block.known) for block in blocks))
        coded = in_parallel(work(subject), len(blocks), largest, device_for(problem))
        model, joint = (_by_row(problem, blocks, part) for part in zip(*coded, strict=True))
    beside = {"blind": np.broadcast_to(blind, model.shape), "beyond_words": words - joint}
    return [Outcome(len(examples.train), examples.train, model, beside)]


def _by_row(problem: Problem, blocks: Sequence[Block], costs: Sequence[np.ndarray]) -> np.ndarray:
    """[layer][seed][row] in key order, from the bits of each layer's blocks in turn."""
    examples, layers = problem.examples, len(costs) // len(blocks) if blocks else 1
    by_row = np.full((layers, len(problem.seeds), len(examples.train)), np.log2(examples.classes), np.float32)
    for at, cost in enumerate(costs):
        layer, block = at // len(blocks), blocks[at % len(blocks)]
        by_row[layer, problem.seeds.index(block.seed), np.searchsorted(examples.train, block.rows)] = cost
    return by_row


def _word_scores(problem: Problem, blocks: Sequence[Block]) -> list[Scores]:
    if not problem.texts:
        return [no_scores(known_rows(problem.examples, block.known), len(block.rows)) for block in blocks]

    def compute(seeds: Sequence[int]) -> Iterator[tuple[int, list[Scores]]]:
        inputs = next(layers_of(problem, Baseline.WORDS))(problem.examples.train)
        wanted = [block for block in blocks if block.seed in seeds]
        with progress(f"{problem.name}: word counts", sum(len(block.known) for block in wanted), " rows") as bar:

            def score(block: Block) -> Scores:
                scores = inputs.scores(problem.examples, block.known, block.rows)
                bar.update(len(block.known))
                return scores

            largest = ridge_bytes(problem, Baseline.WORDS, min(8000, len(problem.examples.train) // 2))
            found = in_parallel((partial(score, block) for block in wanted), len(wanted), largest, device_for(problem))
        for seed in seeds:
            yield seed, [scores for block, scores in zip(wanted, found, strict=True) if block.seed == seed]

    return cached_word_scores(problem, compute)
