"""Classic probing with a probe that reads validation labels: on the test split, or by cross-validation."""

from collections.abc import Sequence

import numpy as np

from bench.protocols.examples import Examples, Fit, Trainer
from bench.protocols.folds import FOLDS, assign_folds, cross_validation_rounds, full_size
from bench.protocols.problem import Outcome


def classic(learn: Trainer, examples: Examples, seeds: Sequence[int], sizes: Sequence[int]) -> list[Outcome]:
    outcomes = []
    for size in sizes:
        samples = [examples.sample(size, seed) for seed in seeds]
        log_p = learn(examples, Fit(seeds, samples, examples.validation, examples.test, corpus=examples.train))
        outcomes.append(Outcome(size, examples.test, log_p.argmax(axis=3).astype(np.uint8)))
    return outcomes


def cross_validate(learn: Trainer, examples: Examples, seeds: Sequence[int], sizes: Sequence[int]) -> list[Outcome]:
    """Every label that a probe uses counts towards its training size."""
    rows = np.arange(len(examples.labels))

    def predictions(size: int, seed: int) -> np.ndarray:
        rounds, parts = cross_validation_rounds(examples, seed), []
        for rest, held_out in rounds:
            labelled = rest if size == full_size(len(rows)) else examples.in_hash_order(rest, seed)[:size]
            parts.append(learn(examples, _fit(examples, seed, labelled, held_out)).argmax(axis=3))
        row_order = np.argsort(np.concatenate([held_out for _, held_out in rounds]))
        return np.concatenate(parts, axis=2)[:, :, row_order].astype(np.uint8)

    return [Outcome(size, rows, np.concatenate([predictions(size, seed) for seed in seeds], axis=1)) for size in sizes]


def _fit(examples: Examples, seed: int, labelled: np.ndarray, test: np.ndarray) -> Fit:
    """The fold that is nearest to a fifth of the labelled rows validates, and the rest train."""
    folds = assign_folds(examples, labelled, seed)
    numbers, sizes = np.unique(folds, return_counts=True)
    validates = folds == numbers[np.abs(sizes - len(labelled) / FOLDS).argmin()]
    if validates.all():
        validates = np.arange(len(labelled)) % FOLDS == 0
    train = labelled[~validates]
    return Fit([seed], [train], labelled[validates], test, corpus=train)
