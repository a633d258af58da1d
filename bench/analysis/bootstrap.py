"""Uncertainty from stored evidence: a seeded bootstrap over examples and seeds."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from bench.protocols.confusion import SCORES
from bench.protocols.mdl import prior_bits
from bench.results.store import Stored

DRAWS = 2000
TAILS = (2.5, 97.5)
NORMAL_QUANTILE = 1.959964
DRAWS_AT_ONCE = 250
COLUMNS_AT_ONCE = 64


@dataclass(frozen=True)
class Estimate:
    value: float
    draws: np.ndarray

    def __sub__(self, other: "Estimate") -> "Estimate":
        return Estimate(self.value - other.value, self.draws - other.draws)

    @property
    def interval(self) -> tuple[float, float]:
        low, high = np.percentile(self.draws, TAILS)
        return float(low), float(high)

    @property
    def excludes_zero(self) -> bool:
        low, high = self.interval
        return low > 0 or high < 0


def mean_of(estimates: Sequence[Estimate]) -> Estimate:
    value = float(np.mean([each.value for each in estimates]))
    return Estimate(value, np.mean([each.draws for each in estimates], axis=0))


def protocol_of(metric: str) -> str:
    return "classic" if metric in SCORES else "mdl"


@lru_cache(maxsize=32)
def _times_drawn(fingerprint: str, units: int) -> np.ndarray:
    """[draw][unit]. Seeded by the data, so every model is scored on the same resamples."""
    rng = np.random.default_rng([int(fingerprint[:16], 16), units])
    return np.array(
        [np.bincount(rng.integers(units, size=units), minlength=units).astype(np.uint8) for _ in range(DRAWS)]
    )


def _resampled_sums(columns: np.ndarray, fingerprint: str, groups: np.ndarray | None) -> np.ndarray:
    """[draw][column] sums of [row][column] values, after a first line for the data as they are."""
    if groups is not None:
        # Rows of one group are not independent, so whole groups are drawn.
        by_group = np.zeros((groups.max() + 1, columns.shape[1]))
        np.add.at(by_group, groups, columns)
        columns = by_group
    drawn, compact = _times_drawn(fingerprint, len(columns)), columns.astype(np.float32)
    parts = [part.astype(np.float32) @ compact for part in np.split(drawn, DRAWS // DRAWS_AT_ONCE)]
    return np.vstack([columns.sum(axis=0, dtype=float), *parts])


def metric_by_seed(
    metric: str,
    evidence: np.ndarray,
    labels: np.ndarray,
    classes: int,
    fingerprint: str,
    groups: np.ndarray | None,
) -> np.ndarray:
    """[draw][seed], the data as they are first, from [seed][row] predictions or bits."""
    if metric in SCORES:
        truth, scores = labels[:, None] == np.arange(classes), []
        true = _resampled_sums(truth, fingerprint, groups)
        # One wide product costs little more than a narrow one.
        for some in np.array_split(evidence, min(len(evidence), -(-len(evidence) * classes // COLUMNS_AT_ONCE))):
            given = [predictions[:, None] == np.arange(classes) for predictions in some]
            sums = _resampled_sums(np.hstack([each & truth for each in given] + given), fingerprint, groups)
            right, times_given = (np.hsplit(half, len(some)) for half in np.hsplit(sums, 2))
            scores += [SCORES[metric](hits, true, tries) for hits, tries in zip(right, times_given, strict=True)]
        return np.stack(scores, axis=1)
    columns = np.column_stack([prior_bits(labels), np.full(len(labels), np.log2(classes)), *evidence])
    prior, uniform, codelength = np.hsplit(_resampled_sums(columns, fingerprint, groups), [1, 2])
    return {
        "codelength_bits": codelength,
        "compression": uniform / codelength,
        "mdl_gain": 1 - codelength / prior,
    }[metric]


def over_seeds(by_seed: np.ndarray, run: str) -> Estimate:
    """Resample the seeds as well, apart for each run."""
    from scipy.special import stdtrit

    as_is, resampled = by_seed[0], by_seed[1:]
    seeds, centre = len(as_is), resampled.mean(axis=1)
    if seeds == 1:
        return Estimate(float(as_is[0]), centre)
    picks = np.random.default_rng(int(run[:16], 16)).integers(seeds, size=resampled.shape)
    shift = np.take_along_axis(resampled, picks, axis=1).mean(axis=1) - centre
    # A bootstrap of five values understates their spread: where seed noise dominates, one model would differ
    # from itself one time in nine. Bessel's factor and Student's t for two such runs bring that to one in twenty.
    widening = np.sqrt(seeds / (seeds - 1)) * stdtrit(2 * (seeds - 1), TAILS[1] / 100) / NORMAL_QUANTILE
    return Estimate(float(as_is.mean()), centre + widening * shift)


def estimate(stored: Stored, metric: str, sizes: Sequence[int] = ()) -> Estimate:
    """A result's metric at its top layer: at the largest training size, or the mean over `sizes`."""
    result, evidence = stored.result, stored.evidence
    data = evidence["labels"], len(result.task.classes), result.task.fingerprint, evidence.get("groups")
    by_size = [
        metric_by_seed(metric, evidence[f"n{size}"], *data) for size in sizes or result.settings.train_sizes[-1:]
    ]
    return over_seeds(np.mean(by_size, axis=0), result.evidence_sha256)
