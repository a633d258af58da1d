"""How good the labels are: each class's F1 and their mean, from the coded rows' held-out predictions.

The corpus says exactly how often each class was predicted, so only what those rows truly are is uncertain. For each
predicted class, that is drawn from the coded rows with that prediction, by a Bayesian bootstrap. A class that is seldom
predicted has few such rows or none, so each also gets some imagined rows, split as the probe's own probabilities are.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from bench.analysis.bootstrap import DRAWS, Estimate, over_seeds, resampling
from bench.analysis.verdict import mcc_shows_signal
from bench.data.labels import MIN_ROWS
from bench.data.reading import OTHER
from bench.labelling.probe import Probe
from bench.labelling.shares import Sample, Z
from bench.protocols.metrics import MCC, Evidence, class_f1, f1_shortfall, ratio

IMAGINED_ROWS = 1
LUCK_OF_TRAINING = np.sqrt(2)
"""The coded rows both teach the probe and test it, which can double the variance that resampling them sees."""
DRAWS_AT_ONCE = 100
UNKNOWN = np.repeat([0.0, 1.0], DRAWS // 2)
"""The draws of a score that could be anything."""


@dataclass(frozen=True)
class Accuracy:
    by_class: dict[int, Estimate]
    """The F1 of each class that can be tested."""
    macro_f1: Estimate
    has_signal: bool


def _draws_of_f1(sample: Sample, expected_confusion: np.ndarray, seed: int) -> np.ndarray:
    """[draw][class]. `expected_confusion` is as in `Tally`."""
    classes = len(expected_confusion)
    given = expected_confusion.sum(axis=1)
    weights = sample.weights * sample.weights.sum() / np.square(sample.weights).sum()
    units = np.unique(sample.units, return_inverse=True)[1]
    cells = sample.predicted.astype(int) * classes + sample.labels.argmax(axis=1)
    by_unit = sparse.csr_matrix((weights, (units, cells)), shape=(units.max() + 1, classes**2))
    imagined = IMAGINED_ROWS * ratio(expected_confusion, given[:, None])

    random = np.random.default_rng(seed)
    draws = []
    for _ in range(DRAWS // DRAWS_AT_ONCE):
        counts = (random.exponential(size=(DRAWS_AT_ONCE, by_unit.shape[0])) @ by_unit).reshape(-1, classes, classes)
        counts += random.gamma(imagined, size=counts.shape)
        confusion = given[:, None] * ratio(counts, counts.sum(axis=2, keepdims=True))
        draws.append(class_f1(confusion.diagonal(axis1=1, axis2=2), confusion.sum(axis=1), given))
    return np.vstack(draws)


def accuracy_of(probe: Probe, expected_confusion: np.ndarray | None) -> Accuracy | None:
    """On the corpus, given its `Tally.expected_confusion`; or else on the coded rows. None if nothing can be tested."""
    coded, known = probe.coded, probe.known
    sample = Sample.of(probe)
    if coded.is_drawn.sum() < MIN_ROWS:
        sample = replace(sample, weights=np.ones(len(known.labels)))
    # Without guesses, a class of one row or document is never predicted when that is left out, so it is not tested.
    can_be_learnt = probe.has_guesses | (known.counts_without_each()[np.arange(len(known.labels)), known.labels] > 0)
    tested = set(known.labels[can_be_learnt].tolist())
    if coded.pools_a_few_others:
        tested.discard(coded.dataset.classes.index(OTHER))
    sample = sample.where((sample.weights > 0) & can_be_learnt)
    if len(tested) < (1 if probe.has_guesses else 2) or not len(sample.weights):
        return None

    if expected_confusion is None:
        expected_confusion = np.eye(known.classes)[sample.predicted].T @ (
            sample.weights[:, None] * sample.probabilities
        )
    fingerprint = coded.dataset.fingerprint
    draws = _draws_of_f1(sample, expected_confusion, int(fingerprint[:16], 16))
    units = len(np.unique(sample.units))
    # A bootstrap of few documents understates their spread.
    widening = LUCK_OF_TRAINING * np.sqrt((units + 1) / max(1, units - 1)) * sample.quantile(0.025) / Z
    f1 = draws.mean(axis=0)
    rows_by_class = sample.labels.sum(axis=0) + np.bincount(sample.predicted, minlength=known.classes)
    draws = f1 + f1_shortfall(f1, rows_by_class) + widening * (draws - f1)

    def estimate(classes: list[int]) -> Estimate:
        # So few rows say nothing about the corpus, even if all are right.
        is_too_few = len(known.labels) < MIN_ROWS
        return Estimate(float(f1[classes].mean()), UNKNOWN if is_too_few else draws[:, classes].mean(axis=1), (0, 1))

    evidence = Evidence(sample.labels.argmax(axis=1), known.classes, sample.predicted[None], {})
    total = resampling(fingerprint, np.unique(sample.units, return_inverse=True)[1])
    mcc = over_seeds(MCC.by_seed(evidence, total), fingerprint)
    has_signal = len(known.labels) < MIN_ROWS or mcc_shows_signal(mcc, cross_validated=True)
    by_class = {at: estimate([at]) for at in sorted(tested)}
    return Accuracy(by_class, estimate(sorted(tested)), has_signal)
