"""The online code (Voita and Titov, 2020) with the linear probe:

L = t₁·log₂K − Σᵢ Σ log₂ pᵢ(label), over the rows from tᵢ to tᵢ₊₁, where pᵢ is fitted on the first tᵢ rows.

Each seed sends the training labels in its own order, and in several codes that differ only in what pᵢ may read:
nothing (the blind code L₀), the model (L), a control, and that control with the model.
"""

from collections.abc import Sequence
from functools import partial

import numpy as np

from bench.protocols.learning import LayerWeights, Learner, Subject
from bench.protocols.linear.baselines import TYPING, WORDS
from bench.protocols.linear.blocks import Block, Reader, blocks_of, cached_reader, readers_by_layer
from bench.protocols.linear.decisions import calibrate
from bench.protocols.linear.learners import ridges
from bench.protocols.problem import Outcome, Problem, join_layers


def code(problem: Problem, blocks: Sequence[Block], readers: Sequence[Reader]) -> np.ndarray:
    """[seed][row]: the bits that each label costs when pᵢ reads these ridges. A seed's sum is its L."""
    examples = problem.examples
    bits = np.full((len(problem.seeds), len(examples.train)), np.log2(examples.classes), np.float32)
    for at, block in enumerate(blocks):
        p = calibrate(examples.known(block.known), [reader[at].held_out for reader in readers])
        log_p = p.log_probabilities([reader[at].new for reader in readers], len(block.rows))
        cost = -log_p[np.arange(len(block.rows)), examples.labels[block.rows]] / np.log(2)
        bits[problem.seeds.index(block.seed), np.searchsorted(examples.train, block.rows)] = cost
    return bits


def mdl(learner: Learner, problem: Problem, subject: Subject) -> list[Outcome]:
    blocks = [block for seed in problem.seeds for block in blocks_of(problem, seed)]
    bits = partial(code, problem, blocks)

    surface = {terms: cached_reader(problem, terms, blocks) for terms in (WORDS, TYPING) if problem.texts}
    controls = {"beyond_words": [surface[WORDS]], "beyond_surface": list(surface.values())} if surface else {}
    if problem.control:
        ((controls["beyond_control"], _),) = readers_by_layer(ridges, problem, problem.control, blocks)
    blind, bits_of_control = bits([]), {name: bits(control) for name, control in controls.items()}

    def outcome(model: list[Reader], weights: LayerWeights) -> list[Outcome]:
        beside = {"blind": blind[None]}
        for name, control in controls.items():
            # Words add nothing to words, and are not charged for a second term.
            added = [reader for reader in model if all(reader is not its for its in control)]
            beside[name] = (bits_of_control[name] - bits(control + added))[None]
        return [
            Outcome(
                len(problem.examples.train), problem.examples.train, bits(model)[None], beside, layer_weights=weights
            )
        ]

    for terms, reader in surface.items():
        if terms is subject and learner is ridges:
            return outcome([reader], {})
    return join_layers(outcome(*layer) for layer in readers_by_layer(learner, problem, subject, blocks))
