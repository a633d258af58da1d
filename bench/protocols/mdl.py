"""Minimum description length by the online code (Voita and Titov, 2020):

L = t₁·log₂K − Σᵢ Σ log₂ pᵢ(label), over the rows from tᵢ to tᵢ₊₁, where pᵢ is trained on the first tᵢ rows.
"""

from collections.abc import Sequence
from fractions import Fraction
from itertools import pairwise

import numpy as np

from bench.protocols.examples import Examples, Fit, Trainer
from bench.protocols.problem import Outcome

PERCENTAGES = ("0.1", "0.2", "0.4", "0.8", "1.6", "3.2", "6.25", "12.5", "25", "50", "100")


def cuts(n: int) -> list[int]:
    return sorted({n * Fraction(percentage) // 100 for percentage in PERCENTAGES} - {0})


def mdl(learn: Trainer, examples: Examples, seeds: Sequence[int]) -> list[Outcome]:
    rows, n = examples.train, len(examples.train)

    blocks = []
    for start, end in pairwise(cuts(n)):
        known, block = rows[:start], rows[start:end]
        log_p = learn(examples, Fit(seeds, [known] * len(seeds), examples.validation, block, corpus=rows))
        blocks.append(-log_p[:, :, np.arange(len(block)), examples.labels[block]] / np.log(2))
    first_block = np.full((*blocks[0].shape[:2], cuts(n)[0]), np.log2(examples.classes))
    return [Outcome(n, rows, np.concatenate([first_block, *blocks], axis=2))]
