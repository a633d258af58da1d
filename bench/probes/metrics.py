"""The metrics. Each is defined once, on evidence, and so serves a run, the bootstrap and the check of an upload."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

Total = Callable[[np.ndarray], np.ndarray]
"""Sums [...][row] values over the rows of each resample, giving [resample][...]."""


def total_as_is(values: np.ndarray) -> np.ndarray:
    """Sums over the rows as they are. It is the `Total` with one resample."""
    return values.sum(axis=-1, dtype=float)[None]


@dataclass(frozen=True)
class Evidence:
    """What one layer did on each scored row, at one training size."""

    labels: np.ndarray
    classes: int
    by_seed: np.ndarray
    """[seed][row]: the predicted class, or the bits that the label cost."""
    beside: Mapping[str, np.ndarray]
    """Further [seed][row] arrays that a protocol's metrics read."""
    tested_classes_only: bool = False
    """Whether macro-F1 leaves out the classes that no row has, which otherwise count as 0."""
    weights: np.ndarray | None = None
    """For predictions on a sample with unequal chances: how much each row counts. It is 0 for one that only taught."""
    phrasings: int = 1
    """Where a model was asked in several ways, the arrays hold every seed of one phrasing, and then of the next."""

    @property
    def row_weights(self) -> np.ndarray:
        return np.ones(len(self.labels)) if self.weights is None else self.weights


@dataclass(frozen=True)
class Metric:
    name: str
    heading: str
    compute: Callable[[Evidence, Total], np.ndarray] | None
    """Gives [resample][seed]. None for a figure that the evidence does not determine."""
    higher_is_better: bool = True
    bounds: tuple[float, float] = (-math.inf, math.inf)
    digits: int = 3
    reads: str | None = None
    """The array beside the evidence that it needs, which not every run of its protocol has."""

    def by_phrasing(self, evidence: Evidence, total: Total) -> np.ndarray:
        """[resample][phrasing][seed]"""
        assert self.compute
        values = self.compute(evidence, total)
        return values.reshape(len(values), evidence.phrasings, -1)

    def by_seed(self, evidence: Evidence, total: Total) -> np.ndarray:
        """[resample][seed]: the mean over the phrasings."""
        return self.by_phrasing(evidence, total).mean(axis=1)


def confusion(
    predictions: np.ndarray, labels: np.ndarray, classes: int, weights: np.ndarray | None = None
) -> np.ndarray:
    cells = labels.astype(int) * classes + predictions
    return np.bincount(cells, weights, minlength=classes**2).reshape(classes, classes)


def ratio(top: np.ndarray, bottom: np.ndarray) -> np.ndarray:
    """Divides, and gives 0 where the score is undefined."""
    return np.divide(top, bottom, out=np.zeros(np.shape(top)), where=bottom > 0)


def tallies(counts: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each class: how many rows were rightly given it, truly have it, and were given it."""
    counts = counts.astype(float)
    return np.diagonal(counts, axis1=-2, axis2=-1), counts.sum(-1), counts.sum(-2)


def class_f1(right: np.ndarray, true: np.ndarray, given: np.ndarray) -> np.ndarray:
    return ratio(2 * right, true + given)


def macro_f1(right: np.ndarray, true: np.ndarray, given: np.ndarray) -> np.ndarray:
    return class_f1(right, true, given).mean(-1)


def f1_shortfall(f1: np.ndarray, true_and_given: np.ndarray) -> np.ndarray:
    """Estimates how far so few rows understate each class's F1, which is a concave function of its counts."""
    return ratio(f1 * (1 - f1), true_and_given)


def _jackknife_f1(evidence: Evidence, predictions: np.ndarray) -> tuple[float, np.ndarray, float]:
    """Returns macro-F1, how much each row adds to it, and by how much so few rows are expected to understate it."""
    labels = evidence.labels
    classes = evidence.classes
    weights = evidence.row_weights
    is_counted = weights > 0
    hits = weights * (predictions == labels)
    right = np.bincount(labels, hits, classes)
    true_and_given = np.bincount(labels, weights, classes) + np.bincount(predictions, weights, classes)
    f1 = ratio(2 * right, true_and_given)
    rows = np.bincount(labels, is_counted, classes)
    counted = np.count_nonzero(rows) if evidence.tested_classes_only else classes

    # Without a row, its own class changes, and so does a class that it was wrongly given.
    own = ratio(2 * (right[labels] - hits), true_and_given[labels] - weights - hits) - f1[labels]
    other = np.where(
        hits > 0, 0, ratio(2 * right[predictions], true_and_given[predictions] - weights) - f1[predictions]
    )
    still_counted = counted - evidence.tested_classes_only * (rows[labels] == 1) * is_counted
    without_each = (f1.sum() + own + other) / np.maximum(still_counted, 1)

    shortfall = f1_shortfall(f1, rows + np.bincount(predictions, is_counted, classes))
    return f1.sum() / counted, without_each.mean() - without_each, shortfall.sum() / counted


def _macro_f1(evidence: Evidence, total: Total) -> np.ndarray:
    """Computes macro-F1.

    Computed anew on a resample it could lose whole classes, so each resample sums its rows' jackknife effects instead.
    """
    values, effects, shortfalls = map(
        np.array, zip(*(_jackknife_f1(evidence, predictions) for predictions in evidence.by_seed), strict=True)
    )
    scores = values + shortfalls + total(effects)
    scores[0] = values
    return scores


def _accuracy(evidence: Evidence, total: Total) -> np.ndarray:
    weights = evidence.row_weights
    return total(weights * (evidence.by_seed == evidence.labels)) / total(weights[None])


def _weighted(evidence: Evidence, flags: np.ndarray) -> np.ndarray:
    """Multiplies flags by the rows' weights. Without weights they stay as they are, in an eighth of the memory."""
    return flags if evidence.weights is None else flags * evidence.weights


def _mcc(evidence: Evidence, total: Total) -> np.ndarray:
    classes = np.arange(evidence.classes)[:, None]
    true = total(_weighted(evidence, evidence.labels == classes)[None])
    given = total(_weighted(evidence, evidence.by_seed[:, None] == classes))
    n = true.sum(-1)
    spread = np.sqrt(((n**2 - (true**2).sum(-1)) * (given.sum(-1) ** 2 - (given**2).sum(-1))).clip(min=0))
    return ratio(n * total(_weighted(evidence, evidence.by_seed == evidence.labels)) - (true * given).sum(-1), spread)


MACRO_F1 = Metric("macro_f1", "macro-F1", _macro_f1, bounds=(0, 1))
ACCURACY = Metric("accuracy", "accuracy", _accuracy, bounds=(0, 1))
MCC = Metric("mcc", "MCC", _mcc, bounds=(-1, 1))
CLASSIFICATION = (MACRO_F1, ACCURACY, MCC)


def prior_bits(labels: np.ndarray) -> np.ndarray:
    """Returns what each label costs to someone who knows only the class frequencies. The sum is n·H."""
    return -np.log2(np.bincount(labels)[labels] / len(labels))


def label_information(evidence: Evidence, total: Total) -> np.ndarray:
    """Returns n·H, as [resample][1]."""
    return total(prior_bits(evidence.labels)[None])


def _codelength(evidence: Evidence, total: Total) -> np.ndarray:
    return total(evidence.by_seed)


def _compression(evidence: Evidence, total: Total) -> np.ndarray:
    rows = total(np.ones((1, len(evidence.labels))))
    return rows * np.log2(evidence.classes) / total(evidence.by_seed)


CODELENGTH = Metric("codelength_bits", "code length", _codelength, False, bounds=(0, math.inf), digits=0)
COMPRESSION = Metric("compression", "compression", _compression, bounds=(0, math.inf))


def auc_and_effects(scores: np.ndarray, is_positive: np.ndarray) -> tuple[float, np.ndarray]:
    """The chance that a positive row scores above a negative one, and how much each row adds to it (DeLong's terms).

    Unlike macro-F1, it does not move when a class is more common in one corpus than in another.
    """

    def share_below(values: np.ndarray, others: np.ndarray) -> np.ndarray:
        ordered = np.sort(others)
        return (np.searchsorted(ordered, values, "left") + np.searchsorted(ordered, values, "right")) / (
            2 * len(others)
        )

    positives = scores[is_positive]
    negatives = scores[~is_positive]
    effects = np.zeros(len(scores))
    wins = share_below(positives, negatives)
    effects[is_positive] = (wins - wins.mean()) / len(positives)
    effects[~is_positive] = (1 - share_below(negatives, positives) - wins.mean()) / len(negatives)
    return float(wins.mean()), effects


def _answer_auc(evidence: Evidence, total: Total) -> np.ndarray:
    aucs, effects = zip(
        *(auc_and_effects(answers, evidence.labels == 1) for answers in evidence.beside["answer"]), strict=True
    )
    return np.array(aucs) + total(np.array(effects))


ANSWER_AUC = Metric("answer_auc", "answer's AUC", _answer_auc, bounds=(0, 1), reads="answer")
"""The AUC of a model's raw answers. No probe is fitted, so a model that answers backwards is below 0.5."""
