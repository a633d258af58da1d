"""The metrics. Each is defined once, on evidence, and so serves a run, the bootstrap and the check of an upload."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

from bench.protocols import confusion

Total = Callable[[np.ndarray], np.ndarray]
"""Sums [...][row] values over the rows of each resample, giving [resample][...]."""


def total_as_is(values: np.ndarray) -> np.ndarray:
    """The `Total` with one resample: the rows as they are."""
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


@dataclass(frozen=True)
class Metric:
    name: str
    heading: str
    compute: Callable[[Evidence, Total], np.ndarray] | None
    """Gives [resample][seed]. None for a figure that the evidence does not determine."""
    higher_is_better: bool = True
    bounds: tuple[float, float] = (-math.inf, math.inf)
    digits: int = 3


def _of_predictions(score: Callable[..., np.ndarray]) -> Callable[[Evidence, Total], np.ndarray]:
    def compute(evidence: Evidence, total: Total) -> np.ndarray:
        classes = np.arange(evidence.classes)[:, None]
        # Seeds that predict alike, as all do under a deterministic probe, are counted once.
        distinct = {predictions.tobytes(): predictions for predictions in evidence.by_seed}
        truth, given = evidence.labels == classes, np.stack(list(distinct.values()))[:, None] == classes
        scores = score(total(given & truth), total(truth[None]), total(given))
        return scores[:, [list(distinct).index(predictions.tobytes()) for predictions in evidence.by_seed]]

    return compute


def _macro_f1(evidence: Evidence, total: Total) -> np.ndarray:
    over_all_classes = _of_predictions(confusion.macro_f1)(evidence, total)
    if not evidence.tested_classes_only:
        return over_all_classes
    # The others have added 0 to the sum.
    return over_all_classes * evidence.classes / len(np.unique(evidence.labels))


MACRO_F1 = Metric("macro_f1", "macro-F1", _macro_f1, bounds=(0, 1))
ACCURACY = Metric("accuracy", "accuracy", _of_predictions(confusion.accuracy), bounds=(0, 1))
MCC = Metric("mcc", "MCC", _of_predictions(confusion.mcc), bounds=(-1, 1))
CLASSIFICATION = (MACRO_F1, ACCURACY, MCC)


def prior_bits(labels: np.ndarray) -> np.ndarray:
    """What each label costs to someone who knows only the class frequencies. The sum is n·H."""
    return -np.log2(np.bincount(labels)[labels] / len(labels))


def label_information(evidence: Evidence, total: Total) -> np.ndarray:
    """n·H, [resample][1]."""
    return total(prior_bits(evidence.labels)[None])


def _codelength(evidence: Evidence, total: Total) -> np.ndarray:
    return total(evidence.by_seed)


def _compression(evidence: Evidence, total: Total) -> np.ndarray:
    rows = total(np.ones((1, len(evidence.labels))))
    return rows * np.log2(evidence.classes) / total(evidence.by_seed)


CODELENGTH = Metric("codelength_bits", "code length", _codelength, False, bounds=(0, math.inf), digits=0)
COMPRESSION = Metric("compression", "compression", _compression, bounds=(0, math.inf))
