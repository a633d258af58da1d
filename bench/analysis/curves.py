"""Learning curves, and how many labels one needs to reach a score. No curve is extended past what was measured."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bench.analysis.bootstrap import TAILS, estimate
from bench.results.store import Stored

LABELS_ALONE = "labels_alone"


@dataclass(frozen=True)
class LearningCurve:
    sizes: Sequence[int]
    scores: np.ndarray
    """[size][the rows as they are, then each draw]"""

    def at(self, size: int) -> np.ndarray:
        shares = [np.interp(math.log(size), np.log(self.sizes), only) for only in np.eye(len(self.sizes))]
        return np.array(shares) @ self.scores

    def first_reaching(self, target: np.ndarray) -> np.ndarray:
        """For each column: 0 if the smallest sample is enough, and infinity if the largest is not."""
        gaps, logs = self.scores - target, np.log(self.sizes)
        found = np.where(gaps[0] >= 0, 0, np.inf)
        for step in range(1, len(logs)):
            crosses = np.isinf(found) & (gaps[step] >= 0)
            before, after = gaps[step - 1, crosses], gaps[step, crosses]
            found[crosses] = np.exp(logs[step - 1] + (logs[step] - logs[step - 1]) * before / (before - after))
        return found


def mean_curve(curves: Sequence[LearningCurve]) -> LearningCurve:
    start, end = max(curve.sizes[0] for curve in curves), min(curve.sizes[-1] for curve in curves)
    sizes = sorted({size for curve in curves for size in curve.sizes if start <= size <= end})
    return LearningCurve(sizes, np.array([np.mean([curve.at(size) for curve in curves], axis=0) for size in sizes]))


def with_draws(stored: Stored, size: int, instead: str | None = None) -> np.ndarray:
    """Macro-F1 on the rows as they are, and then in each draw."""
    score = estimate(stored, "macro_f1", [size], instead=instead)
    return np.append(score.value, score.draws)


def learning_curve(stored: Stored, instead: str | None = None) -> LearningCurve:
    """Its axis is logarithmic, so it starts at the smallest sample above 0."""
    sizes = [size for size in stored.result.settings.train_sizes if size]
    return LearningCurve(sizes, np.array([with_draws(stored, size, instead) for size in sizes]))


@dataclass(frozen=True)
class Need:
    """A number of labels with its 95% interval. 0 is at most the smallest size, and infinity is over the largest."""

    labels: float
    low: float
    high: float
    sizes: Sequence[int]

    @property
    def count(self) -> str:
        if self.labels == 0:
            return f"{self.sizes[0]:,} or fewer"
        return f"over {self.sizes[-1]:,}" if math.isinf(self.labels) else f"about {float(f'{self.labels:.2g}'):,.0f}"

    @property
    def interval(self) -> str:
        has_floor, has_ceiling = self.low > 0, math.isfinite(self.high)
        low, high = np.clip([self.low, self.high], self.sizes[0], self.sizes[-1])
        if has_floor and has_ceiling:
            return f"{low:,.0f} to {high:,.0f}"
        return f"at least {low:,.0f}" if has_floor else f"at most {high:,.0f}" if has_ceiling else "too wide to give"


def need(curve: LearningCurve, target: np.ndarray) -> Need:
    as_is, *draws = curve.first_reaching(target).round()
    # Not interpolated, since a draw can be infinite.
    low, high = np.percentile(draws, TAILS, method="nearest")
    return Need(as_is, low, high, curve.sizes)


def worth_of_codebook(stored: Stored) -> dict[int, Need]:
    """For each size: the labels that the same classifier needs for that score without the codebook's own scores."""
    method, sizes = stored.result.method, stored.result.settings.train_sizes
    if not method or not method.reads_codebook or LABELS_ALONE not in stored.evidence_at(sizes[-1]).beside:
        return {}
    alone = learning_curve(stored, LABELS_ALONE)
    return {size: need(alone, with_draws(stored, size)) for size in sizes[:-1]}
