"""Classic probing: train on the training split, or on samples of it, and score on the test split."""

from collections.abc import Sequence

import numpy as np

from bench.protocols.examples import Examples, Fit, Learner, Outcome
from bench.protocols.metrics import classification_metrics


def classic(learn: Learner, examples: Examples, seeds: Sequence[int], sizes: Sequence[int]) -> list[Outcome]:
    outcomes = []
    for size in sizes:
        samples = [examples.sample(size, seed) for seed in seeds]
        log_p = learn(examples, Fit(seeds, samples, examples.validation, examples.test, corpus=examples.train))
        outcomes.append(scored(examples, size, examples.test, log_p.argmax(axis=3)))
    return outcomes


def scored(examples: Examples, size: int, rows: np.ndarray, predictions: np.ndarray) -> Outcome:
    """The outcome of [layer][seed][row] predictions."""
    metrics = classification_metrics(predictions, examples.labels[rows], examples.classes)
    return Outcome(size, metrics, rows, predictions[-1].astype(np.uint8))
