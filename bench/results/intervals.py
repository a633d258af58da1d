"""Gives 95% intervals, by a seeded bootstrap over rows and seeds, and says whether a difference is real."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from bench.errors import InputError
from bench.probes.metrics import Total, total_as_is
from bench.results.schema import Result, Score
from bench.results.store import Stored
from bench.storage import digest

DRAWS = 2000
TAILS = (2.5, 97.5)
NORMAL_QUANTILE = 1.959964
DRAWS_AT_ONCE = 250
COLUMNS_AT_ONCE = 256
READY_UP_TO = 8000
"""For up to this many rows or groups, the counts of draws are cached as floats. For more, they are bytes."""


@dataclass(frozen=True)
class Estimate:
    value: float
    draws: np.ndarray
    bounds: tuple[float, float] = (-math.inf, math.inf)
    """The metric's least and greatest possible values. Widening for few seeds can carry a draw past them."""

    def __sub__(self, other: "Estimate") -> "Estimate":
        bounds = self.bounds[0] - other.bounds[1], self.bounds[1] - other.bounds[0]
        return Estimate(self.value - other.value, self.draws - other.draws, bounds)

    def __neg__(self) -> "Estimate":
        return Estimate(-self.value, -self.draws, (-self.bounds[1], -self.bounds[0]))

    def share_of(self, whole: "Estimate") -> "Estimate | None":
        """Divides by another estimate. None unless that is surely above 0."""
        return Estimate(self.value / whole.value, self.draws / whole.draws) if whole.draws.min() > 0 else None

    @cached_property
    def interval(self) -> tuple[float, float]:
        low, high = np.clip(np.percentile(self.draws, TAILS), *self.bounds)
        return min(float(low), self.value), max(float(high), self.value)

    @property
    def record(self) -> dict[str, float]:
        return {"value": self.value, "low": self.interval[0], "high": self.interval[1]}

    def describe(self, sign: str = "", named: str = "") -> str:
        return with_interval(self.value, *self.interval, sign, named)

    def in_prose(self, named: str = "95% interval") -> str:
        return self.describe(named=named).replace("-", "−")


def span(low: float, high: float, sign: str = "", digits: int = 3) -> str:
    return f"{low:{sign}z.{digits}f} to {high:{sign}z.{digits}f}"


def with_interval(value: float, low: float, high: float, sign: str = "", named: str = "", digits: int = 3) -> str:
    return f"{value:{sign}z.{digits}f} ({f'{named} {span(low, high, sign, digits)}'.strip()})"


def in_percent(share: Estimate) -> str:
    return "{:z.0%} ({:z.0%} to {:z.0%})".format(*map(float, (share.value, *share.interval)))


def together(estimates: Sequence[Estimate]) -> list[Estimate]:
    """Widens estimates alike, so that all their intervals hold at once in 95% of draws (a sup-t band)."""
    draws = np.array([score.draws for score in estimates])
    middles = np.median(draws, axis=1, keepdims=True)
    reaches = np.abs(np.percentile(draws, TAILS, axis=1)[:, :, None] - middles).clip(min=1e-12)
    farthest = (np.abs(draws - middles) / np.where(draws < middles, *reaches)).max(axis=0)
    widened = middles + (draws - middles) * max(1, np.percentile(farthest, TAILS[1] - TAILS[0]))
    return [replace(score, draws=wider) for score, wider in zip(estimates, widened, strict=True)]


def intervals_between(estimates: Sequence[Estimate]) -> list[np.ndarray]:
    """For each estimate, [later estimate][2]: the interval of its difference from each that follows it."""
    draws = np.array([score.draws for score in estimates])
    intervals = []
    values = np.array([score.value for score in estimates])
    bounds = np.array([score.bounds for score in estimates])
    # Sorting is several times faster than `np.percentile`, and gives the same.
    below, share = np.divmod(np.array(TAILS) / 100 * (DRAWS - 1), 1)
    for first in range(len(draws)):
        gaps = np.sort(draws[first] - draws[first + 1 :], axis=1)
        ends = gaps[:, below.astype(int)] * (1 - share) + gaps[:, below.astype(int) + 1] * share
        # As in `Estimate.interval`, it stays within the bounds and holds the difference itself.
        least, most = (bounds[first] - bounds[first + 1 :, ::-1]).T
        low, high = ends.T.clip(least, most)
        gap = values[first] - values[first + 1 :]
        intervals.append(np.column_stack([np.minimum(low, gap), np.maximum(high, gap)]))
    return intervals


def mean_of(estimates: Sequence[Estimate]) -> Estimate:
    value = float(np.mean([estimate.value for estimate in estimates]))
    return Estimate(value, np.mean([estimate.draws for estimate in estimates], axis=0), estimates[0].bounds)


@lru_cache(maxsize=32)
def _times_drawn(fingerprint: str, units: int) -> np.ndarray:
    """Counts how often each row or group is drawn, as [draw][unit].

    The data's fingerprint is the seed, so every model is scored on the same resamples.
    """
    rng = np.random.default_rng([int(fingerprint[:16], 16), units])
    # Building a site multiplies by these counts thousands of times, so they are kept as floats unless they are many.
    kind = np.float32 if units <= READY_UP_TO else np.uint8
    return np.array([np.bincount(rng.integers(units, size=units), minlength=units).astype(kind) for _ in range(DRAWS)])


def _sums_drawn(fingerprint: str, columns: np.ndarray) -> np.ndarray:
    parts = np.split(_times_drawn(fingerprint, len(columns)), DRAWS // DRAWS_AT_ONCE)
    return np.vstack([part.astype(np.float32, copy=False) @ columns for part in parts])


@lru_cache(maxsize=128)
def _remembered_sums(fingerprint: str, content: bytes, units: int) -> np.ndarray:
    return _sums_drawn(fingerprint, np.frombuffer(content, np.float32).reshape(units, -1))


def resampling(fingerprint: str, groups: np.ndarray | None) -> Total:
    """Makes the `Total` that sums over the rows as they are, and then over each draw."""

    def draw_sums(columns: np.ndarray) -> np.ndarray:
        if groups is not None:
            # Rows of one group are not independent, so whole groups are drawn.
            by_group = np.zeros((groups.max() + 1, columns.shape[1]))
            np.add.at(by_group, groups, columns)
            columns = by_group
        compact = columns.astype(np.float32)
        if compact.shape[1] <= 2:
            # One or two columns mostly depend on the labels alone, so their sums are cached for the next model.
            return _remembered_sums(fingerprint, compact.tobytes(), len(compact))
        return _sums_drawn(fingerprint, compact)

    def total(values: np.ndarray) -> np.ndarray:
        columns = values.reshape(-1, values.shape[-1]).T
        starts = range(0, columns.shape[1], COLUMNS_AT_ONCE)
        sums = np.hstack([draw_sums(columns[:, start : start + COLUMNS_AT_ONCE]) for start in starts])
        return np.concatenate([total_as_is(values), sums.reshape(DRAWS, *values.shape[:-1])])

    return total


def over_seeds(by_seed: np.ndarray, source: str, shared: bool = False) -> Estimate:
    """Resamples the seeds of [resample][seed] values as well. Runs with the same `source` pick the same seeds."""
    from scipy.special import stdtrit

    as_is = by_seed[0]
    resampled = by_seed[1:]
    seeds = len(as_is)
    centre = resampled.mean(axis=1)
    if seeds == 1:
        return Estimate(float(as_is[0]), centre)
    picks = np.random.default_rng(int(source[:16], 16)).integers(seeds, size=resampled.shape)
    shift = np.take_along_axis(resampled, picks, axis=1).mean(axis=1) - centre
    # A bootstrap of five values understates their spread: where seed noise dominates, one model would differ from
    # itself one time in nine. Bessel's factor and Student's t bring that to one in twenty. Two runs with shared
    # seeds give S paired differences; otherwise they are two samples of S.
    freedom = seeds - 1 if shared else 2 * (seeds - 1)
    widening = np.sqrt(seeds / (seeds - 1)) * stdtrit(freedom, TAILS[1] / 100) / NORMAL_QUANTILE
    return Estimate(float(as_is.mean()), centre + widening * shift)


def over_tasks(values: Sequence[float], against: float | None = None) -> Estimate:
    """Returns Student's interval for the mean of two or more tasks' values, where there is no evidence to resample.

    Tasks differ by the luck of their rows and seeds too, so their spread covers both. With `against`, it is that value
    minus the mean, and the value is taken to be as uncertain as any one task's.
    """
    from scipy.special import stdtrit

    # Evenly spaced quantiles in place of draws, one of them exactly at each end of the interval.
    quantiles = stdtrit(len(values) - 1, np.linspace(0, 1, DRAWS + 1).clip(1 / DRAWS, 1 - 1 / DRAWS))
    value = float(np.mean(values))
    variance = np.var(values, ddof=1) / len(values)
    if against is not None:
        value = against - value
        variance = variance * (len(values) + 1)
    return Estimate(value, value + quantiles * math.sqrt(variance))


def estimate(
    stored: Stored, metric: str, sizes: Sequence[int] = (), layer: int | None = None, instead: str | None = None
) -> Estimate:
    """Estimates a result's metric, by default at its highest layer and largest training size.

    With `sizes`, it is the mean over those. `instead` names other predictions, which the result keeps beside its own.
    """
    key = estimate_key(stored.result, metric, sizes, layer, instead)
    if key not in stored.estimates:
        stored.estimates[key] = _estimate(
            stored, metric, sizes or stored.result.settings.train_sizes[-1:], layer, instead
        )
    return stored.estimates[key]


def estimate_key(
    result: Result, metric: str, sizes: Sequence[int] = (), layer: int | None = None, instead: str | None = None
) -> tuple[object, ...]:
    return metric, result.top_layer if layer is None else layer, instead, *(sizes or result.settings.train_sizes[-1:])


def _estimate(stored: Stored, metric: str, sizes: Sequence[int], layer: int | None, instead: str | None) -> Estimate:
    result = stored.result
    protocol = stored.result.protocol
    definition = protocol.metric(metric) if protocol else None
    if protocol is None or definition is None or definition.compute is None or not result.score(metric):
        raise InputError(f"{stored.path.name} has no evidence for {metric}.")
    total = resampling(result.task.fingerprint, stored.evidence.get("groups"))
    by_size = [stored.evidence_at(size, layer) for size in sizes]
    if instead:
        by_size = [replace(evidence, by_seed=evidence.beside[instead]) for evidence in by_size]
    by_seed = np.mean([definition.by_seed(evidence, total) for evidence in by_size], axis=0)
    shared = protocol.seeds_are_shared
    source = digest([result.task.fingerprint, result.settings.seeds]) if shared else result.evidence_sha256
    score = over_seeds(by_seed, source, shared)
    return Estimate(score.value, score.draws, definition.bounds)


def estimate_if_kept(stored: Stored, score: Score) -> Estimate | None:
    """Estimates a score. None where its evidence was not kept, as for a published result's lower layers."""
    if score.layer == stored.result.top_layer or stored.result.lower_layers_sha256:
        with suppress(InputError):
            return estimate(stored, score.metric, [score.train_size], score.layer)
    return None


CHANCE = Estimate(0.5, np.array(0.5))
"""The AUC of guessing."""
NO_SIGN = "no sign that the texts predict the labels"
STANDARD_ERRORS = 2.05
"""One false sign in fifty, for each model tried."""


def side_of(low: float, high: float) -> int:
    """Returns 1 if a difference's 95% interval is above 0, −1 if it is below, and 0 if it holds 0."""
    return (low > 0) - (high < 0)


def side(gap: Estimate) -> int:
    return side_of(*gap.interval)


@dataclass(frozen=True)
class Verdict:
    gap: Estimate
    withheld: str | None = None
    """Why the interval, whatever it is, settles nothing."""

    @property
    def side(self) -> int:
        return 0 if self.withheld else side(self.gap)

    @property
    def record(self) -> dict[str, Any]:
        low, high = self.gap.interval
        record = {"difference": self.gap.value, "low": low, "high": high, "significant": bool(self.side)}
        return record | {"withheld": self.withheld} if self.withheld else record

    @property
    def word(self) -> str:
        return word_for(self.record)

    def sentence(self, first: str, second: str) -> str:
        if self.withheld:
            return f"There is no verdict between {first} and {second}, since {self.withheld}."
        if not self.side:
            return f"No difference is shown between {first} and {second}: it is {self.gap.in_prose()}."
        upper, lower, lead = (first, second, self.gap) if self.side > 0 else (second, first, -self.gap)
        return f"There is a real difference: {upper} is above {lower} by {lead.in_prose()}."


def word_for(record: dict[str, Any]) -> str:
    """Puts a verdict in a word or two, for a table."""
    return "no verdict" if "withheld" in record else "yes" if record["significant"] else "too close to tell"


def judge(gap: Estimate, metric: str, pairs: Sequence[tuple[Stored, Stored]], layer: int | None = None) -> Verdict:
    """Gives the verdict on a difference between these runs, which have a pair for each task."""
    return Verdict(gap, why_no_verdict(metric, [stored for pair in pairs for stored in pair], layer))


def why_no_verdict(metric: str, runs: Sequence[Stored], layer: int | None = None) -> str | None:
    if leaky := next((run.result for run in runs if run.result.leak), None):
        return f"{leaky.model.id} was {leaky.leak}"
    if metric == "macro_f1" and not any(run.result.task.builtin or shows_signal(run, layer) for run in runs):
        return f"there is {NO_SIGN}, and one way of guessing can score above another"
    return None


def shows_signal(stored: Stored, layer: int | None = None) -> bool:
    """Whether predictions are correlated with the labels.

    Macro-F1 cannot say, since any guessing beats the majority.
    """
    mcc = estimate(stored, "mcc", layer=layer if stored.result.model.last_layer else None)
    return mcc_shows_signal(mcc, stored.result.settings.cross_validation)


def mcc_shows_signal(mcc: Estimate, cross_validated: bool) -> bool:
    # Folds train on each other's rows, which can double the variance that resampling the rows sees.
    error = mcc.draws.std() * (math.sqrt(2) if cross_validated else 1)
    return bool(mcc.value > STANDARD_ERRORS * error)
