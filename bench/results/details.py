"""Breaks one result down by class, by layer and by number of labels, and forecasts what more labels would give.

Macro-F1 grows about evenly with each doubling of the labels, and then ever less. So the forecast carries the recent
gain forward, shrinking by an uncertain factor each time. `python -m benchmarks.coding forecast` measures its error.
"""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from bench.probes.metrics import class_f1, confusion, ratio, tallies
from bench.results.intervals import DRAWS, NO_SIGN, TAILS, Estimate, Verdict, estimate, shows_signal
from bench.results.names import natural_order
from bench.results.schema import Result, Score
from bench.results.store import Stored
from bench.tables.printing import Table


def confusion_by_seed(stored: Stored) -> np.ndarray:
    """[seed][true class][predicted class]"""
    evidence = stored.evidence_at(stored.result.settings.train_sizes[-1])
    return np.array(
        [
            confusion(predictions, evidence.labels, evidence.classes, evidence.weights)
            for predictions in evidence.by_seed
        ]
    )


def class_scores(stored: Stored) -> dict[str, np.ndarray]:
    """Returns each class's precision, recall and F1, as means over seeds."""
    right, true, given = tallies(confusion_by_seed(stored))
    by_seed = {"precision": ratio(right, given), "recall": ratio(right, true), "F1": class_f1(right, true, given)}
    return {name: values.mean(axis=0) for name, values in by_seed.items()}


def scored_labels(stored: Stored) -> np.ndarray:
    """Returns the labels of the rows that count in the score. Rows of weight 0 were used only for training."""
    labels = stored.evidence["labels"]
    weights = stored.evidence.get("weights")
    return labels if weights is None else labels[weights > 0]


def untested_classes(stored: Stored) -> list[str]:
    tested = set(scored_labels(stored).tolist())
    return [name for index, name in enumerate(stored.result.task.classes) if index not in tested]


def classes_in_order(stored: Stored) -> list[tuple[int, str]]:
    """Returns each class's number and name, as a table lists them."""
    return sorted(enumerate(stored.result.task.classes), key=lambda pair: natural_order(pair[1]))


LEAST_GAIN = 0.01
"""If every layer's MDL gain is below this, no layer is said to stand out."""


def by_layer(result: Result, metric: str) -> list[Score]:
    wanted = metric, result.settings.train_sizes[-1]
    return [score for score in result.scores if (score.metric, score.train_size) == wanted]


def best_layer(result: Result) -> Score | None:
    """Picks the layer with the highest MDL gain. The gain is measured on training rows, never on the test split."""
    return max(by_layer(result, "mdl_gain"), key=lambda score: score.mean, default=None)


def concentration(gains: Sequence[float]) -> float | None:
    """Says how much one layer stands out: 0 if all are alike, towards 1 if one holds it all.

    None if none has a gain.
    """
    best = max(gains, default=0)
    return 1 - statistics.fmean(max(gain, 0) for gain in gains) / best if best >= LEAST_GAIN else None


def weights_table(results: Sequence[Result]) -> Table | None:
    """Tabulates one model's layer weights by task. Of a task's several protocols, it shows the weights under `mdl`."""
    by_task = {
        (result.task.id, source): weights
        for result in sorted(results, key=lambda result: (result.task.id, result.score("mdl_gain") is not None))
        for source, weights in result.layer_weights.items()
    }
    layers = sorted({layer for weights in by_task.values() for layer in weights})
    is_joined = any(result.model.parts for result in results)
    rows = [
        [
            f"{task}: {source}" if is_joined else task,
            *(f"{weights[layer]:.2f}" if layer in weights else "" for layer in layers),
        ]
        for (task, source), weights in by_task.items()
    ]
    return (
        Table("Mean weight of each layer in the whole model", ["task", *(f"layer {layer}" for layer in layers)], rows)
        if rows
        else None
    )


LABELS_ALONE = "labels_alone"


@dataclass(frozen=True)
class LearningCurve:
    sizes: Sequence[int]
    scores: np.ndarray
    """[size][the rows as they are, then each draw]"""

    def at(self, size: int) -> np.ndarray:
        shares = [np.interp(math.log(size), np.log(self.sizes), one_hot) for one_hot in np.eye(len(self.sizes))]
        return np.array(shares) @ self.scores

    def first_reaching(self, target: np.ndarray) -> np.ndarray:
        """Interpolates how many labels reach the target, for each column of `scores`.

        That is 0 if the smallest sample is enough, and infinity if the largest is not.
        """
        gaps = self.scores - target
        logs = np.log(self.sizes)
        labels = np.where(gaps[0] >= 0, 0, np.inf)
        for step in range(1, len(logs)):
            crosses = np.isinf(labels) & (gaps[step] >= 0)
            before = gaps[step - 1, crosses]
            after = gaps[step, crosses]
            labels[crosses] = np.exp(logs[step - 1] + (logs[step] - logs[step - 1]) * before / (before - after))
        return labels


def mean_curve(curves: Sequence[LearningCurve]) -> LearningCurve:
    start = max(curve.sizes[0] for curve in curves)
    end = min(curve.sizes[-1] for curve in curves)
    sizes = sorted({size for curve in curves for size in curve.sizes if start <= size <= end})
    return LearningCurve(sizes, np.array([np.mean([curve.at(size) for curve in curves], axis=0) for size in sizes]))


def with_draws(stored: Stored, size: int, instead: str | None = None) -> np.ndarray:
    """Returns macro-F1 on the rows as they are, and then in each draw."""
    score = estimate(stored, "macro_f1", [size], instead=instead)
    return np.append(score.value, score.draws)


class Point(NamedTuple):
    """A point of any figure's curve, with the ends of its band."""

    x: float
    y: float
    low: float
    high: float

    @classmethod
    def of(cls, x: float, score: Estimate) -> "Point":
        return cls(x, score.value, *score.interval)


def points_by_size(stored: Stored, metric: str = "macro_f1") -> list[Point]:
    return [Point.of(size, estimate(stored, metric, [size])) for size in stored.result.settings.train_sizes]


def learning_curve(stored: Stored, instead: str | None = None) -> LearningCurve:
    """Makes a result's learning curve. Its axis is logarithmic, so it starts at the smallest sample above 0."""
    sizes = [size for size in stored.result.settings.train_sizes if size]
    return LearningCurve(sizes, np.array([with_draws(stored, size, instead) for size in sizes]))


@dataclass(frozen=True)
class LabelsNeeded:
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
        has_floor = self.low > 0
        has_ceiling = math.isfinite(self.high)
        low, high = np.clip([self.low, self.high], self.sizes[0], self.sizes[-1])
        if has_floor and has_ceiling:
            return f"{low:,.0f} to {high:,.0f}"
        return f"at least {low:,.0f}" if has_floor else f"at most {high:,.0f}" if has_ceiling else "too wide to give"


def labels_to_reach(curve: LearningCurve, target: np.ndarray) -> LabelsNeeded:
    as_is, *draws = curve.first_reaching(target).round()
    # Not interpolated, since a draw can be infinite.
    low, high = np.percentile(draws, TAILS, method="nearest")
    return LabelsNeeded(as_is, low, high, curve.sizes)


def worth_of_codebook(stored: Stored) -> dict[int, LabelsNeeded]:
    """For each size: the labels that the same classifier needs for that score without the codebook's own scores."""
    method = stored.result.method
    sizes = stored.result.settings.train_sizes
    if not method or not method.reads_codebook or LABELS_ALONE not in stored.evidence_at(sizes[-1]).beside:
        return {}
    alone = learning_curve(stored, LABELS_ALONE)
    return {size: labels_to_reach(alone, with_draws(stored, size)) for size in sizes[:-1]}


FEWEST_SIZES = 3
RECENT = 4.5
"""The gain is fitted on the sizes within this factor of the largest."""
SHRINKAGE = (0.4, 1.1)
"""The range of the factor by which each doubling's gain is taken to differ from the one before."""
WIDEST_RANGE = 0.3


@dataclass(frozen=True)
class Forecast:
    labels: int
    score: Estimate
    gain: Estimate


def why_no_forecast(stored: Stored, sizes: Sequence[int]) -> str | None:
    sizes = [size for size in sizes if size]
    if len(sizes) < FEWEST_SIZES or sizes[-1] < 3 * sizes[0] or sizes[-2] * RECENT < sizes[-1]:
        return "the curve has too few points; it needs three that span two doublings, the last two within that span"
    if not shows_signal(stored):
        return f"there is {NO_SIGN}"
    if Verdict(estimate(stored, "macro_f1", sizes[-1:]) - estimate(stored, "macro_f1", _recent(sizes)[:1])).side < 0:
        return "the curve falls, so something other than the number of labels is at work"
    if np.ptp(forecast(stored, sizes)[0].score.interval) > WIDEST_RANGE:
        return "too few rows were scored, and the range would say nothing"
    return None


def _recent(sizes: Sequence[int]) -> list[int]:
    return [size for size in sizes if size * RECENT >= sizes[-1]]


def forecast(stored: Stored, sizes: Sequence[int]) -> list[Forecast]:
    """Forecasts the score with twice and four times the labels, from these sizes of the result."""
    recent = _recent(sizes)
    curve = [estimate(stored, "macro_f1", [size]) for size in recent]
    values = np.array([[score.value, *score.draws] for score in curve])
    slopes = np.polyfit(np.log2(recent), values, 1)[0].clip(min=0)
    shrinkage = np.append(np.mean(SHRINKAGE), np.random.default_rng(0).uniform(*SHRINKAGE, DRAWS))
    forecasts = []
    for doublings in (1, 2):
        gains = slopes * sum(shrinkage**step for step in range(1, doublings + 1))
        scores = (values[-1] + gains).clip(max=1)
        gains = scores - values[-1]
        score, gain = (Estimate(float(both[0]), both[1:], (0, 1)) for both in (scores, gains))
        forecasts.append(Forecast(sizes[-1] * 2**doublings, score, gain))
    return forecasts
