"""How many labels a model needs to do what word counts do with 800."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bench.analysis.boards import Entry, Rule, few_labels_rule
from bench.analysis.bootstrap import TAILS
from bench.conclusions.conclusion import Cell, Conclusion, Exhibit, Figure, Models, listing
from bench.models.identity import TFIDF
from bench.protocols import registry

TARGET_SIZE = 800
MEAN = "mean curve"
METHOD = (
    "A learning curve is macro-F1 at the card's sample sizes and at the whole training split, joined by straight lines "
    "on a logarithmic axis. The figure is where it first reaches TF-IDF's score, and its 95% interval comes from doing "
    "the same in each draw of the bootstrap. No curve is extended past the labels that were measured, and the mean "
    f"curve ends with the smallest task. A bold figure is significantly below {TARGET_SIZE}. "
    f"Tasks with fewer than {TARGET_SIZE} training rows are left out."
)


@dataclass(frozen=True)
class Curve:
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


def mean_curve(curves: Sequence[Curve]) -> Curve:
    start, end = max(curve.sizes[0] for curve in curves), min(curve.sizes[-1] for curve in curves)
    sizes = sorted({size for curve in curves for size in curve.sizes if start <= size <= end})
    return Curve(sizes, np.array([np.mean([curve.at(size) for curve in curves], axis=0) for size in sizes]))


@dataclass(frozen=True)
class Need:
    labels: float
    low: float
    high: float
    sizes: Sequence[int]

    def _in_words(self, labels: float) -> str:
        if labels == 0:
            return f"{self.sizes[0]:,} or fewer"
        return f"over {self.sizes[-1]:,}" if math.isinf(labels) else f"{labels:,.0f}"

    @property
    def figure(self) -> Figure:
        labels, low, high = map(self._in_words, (self.labels, self.low, self.high))
        return Figure(labels, "in 95% of draws" if low == high else f"{low} to {high}", self.high < TARGET_SIZE)


def need(curve: Curve, words: Curve) -> Need:
    as_is, *draws = curve.first_reaching(words.at(TARGET_SIZE)).round()
    # Not interpolated, since a draw can be infinite.
    low, high = np.percentile(draws, TAILS, method="nearest")
    return Need(as_is, low, high, curve.sizes)


def _curves(entry: Entry, rule: Rule) -> dict[str, Curve]:
    curves = {}
    for task in rule.tasks:
        if (stored := entry.find(task, rule)) and task not in entry.trained_on:
            sizes = stored.result.settings.train_sizes
            scores = [entry.estimate(stored, rule, [size]) for size in sizes]
            curves[task] = Curve(sizes, np.array([[score.value, *score.draws] for score in scores]))
    return {MEAN: mean_curve(list(curves.values())), **curves} if len(curves) == len(rule.tasks) else curves


def _answer(on_average: dict[str, Need], tasks: int) -> list[str]:
    best = next(iter(on_average))
    fewer = [name for name, found in on_average.items() if found.high < TARGET_SIZE]
    more = [name for name, found in on_average.items() if found.low > TARGET_SIZE]
    return [
        f"On the mean of {tasks} coding tasks, {best} needs the fewest labels: {on_average[best].figure}.",
        f"Significantly fewer than {TARGET_SIZE} are enough for {listing(fewer) or 'no model'}. "
        + (f"More are needed by {listing(more)}." if more else "No trained model is shown to need more."),
    ]


def labels_needed(models: Models) -> Conclusion | None:
    for probe in registry.probes():
        rule = few_labels_rule("coding", registry.measuring("macro_f1", probe), TARGET_SIZE)
        words = next((_curves(entry, rule) for entry in models.values() if entry.model.id == TFIDF), {})
        needs = {
            name: {task: need(curve, words[task]) for task, curve in _curves(entry, rule).items()}
            for name, entry in models.items()
            if entry.model.id != TFIDF and MEAN in words
        }
        order = sorted(
            (name for name in needs if needs[name]),
            key=lambda name: needs[name][MEAN].labels if MEAN in needs[name] else math.inf,
        )
        on_average = {
            name: needs[name][MEAN] for name in order if MEAN in needs[name] and not models[name].model.is_baseline
        }
        if not on_average:
            continue
        columns = [MEAN, *rule.tasks]
        rows: list[list[Cell]] = [
            [name, *(needs[name][task].figure if task in needs[name] else "–" for task in columns)] for name in order
        ]
        rows.append(["TF-IDF's macro-F1", *(f"{words[task].at(TARGET_SIZE)[0]:.3f}" for task in columns)])
        caption = f"Labels needed to reach TF-IDF's macro-F1 at {TARGET_SIZE}, {probe} probe"
        question = f"How many labels does a model need to match word counts with {TARGET_SIZE}?"
        answer = _answer(on_average, len(rule.tasks))
        return Conclusion("labels", question, answer, [Exhibit(caption, ["model", *columns], rows)], METHOD)
    return None
