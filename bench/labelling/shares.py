"""Each class's share of a corpus and of its groups, and whether the corpus is like the coded rows at all.

Counting predictions is biased towards the classes that the probe favours. A share is the mean probability instead,
plus the mean amount by which held-out probabilities fell short on the drawn rows, each weighted by how many rows it
stands for. This is design-based supervised learning (Egami and others, 2023).
"""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from scipy.stats import binom, norm
from scipy.stats import t as student

from bench.labelling.coded import FALSE_ALARM
from bench.labelling.corpus import Corpus
from bench.labelling.probe import FAR_SHARE, Probe
from bench.labelling.verdicts import UNLABELLED

Z = 1.959964
MANY_FAR = 0.15
FEWEST_IN_A_GROUP = 5
BORROWED_UNITS = 30
"""A small group's own rows or documents say little about its variance, so it borrows so many from the whole sample."""


@dataclass(frozen=True)
class Tally:
    """One variable's verdicts on the whole corpus."""

    rows: int
    distances_measured: int
    far: int
    predicted: np.ndarray
    """[group][class], as is the next."""
    probability_sums: np.ndarray
    expected_confusion: np.ndarray
    """[predicted class][class]: the sums of the probabilities."""

    @property
    def labelled(self) -> int:
        return int(self.predicted.sum())


def tally(verdicts: Iterable[np.ndarray], corpus: Corpus, variable: int, classes: int) -> Tally:
    rows = measured = far = 0
    predicted = np.zeros((len(corpus.groups.keys), classes), int)
    sums = np.zeros(predicted.shape)
    confusion = np.zeros((classes, classes))
    for part in verdicts:
        is_labelled = part["predicted"][:, variable] != UNLABELLED
        groups = corpus.groups.of_rows[rows : rows + len(part)][is_labelled]
        given = part["predicted"][is_labelled, variable]
        p = part["p"][is_labelled, variable].astype(float)
        np.add.at(predicted, (groups, given), 1)
        np.add.at(sums, groups, p)
        np.add.at(confusion, given, p)
        measured += int((part["is_far"] >= 0).sum())
        far += int((part["is_far"] > 0).sum())
        rows += len(part)
    return Tally(rows, measured, far, predicted, sums, confusion)


def _effective_number(weights: np.ndarray) -> float:
    """Kish's: how many of equal weight would be as precise."""
    return float(weights.sum() ** 2 / np.square(weights).sum())


@dataclass(frozen=True)
class Sample:
    """Coded rows, with what the probe made of each when it had not seen it."""

    labels: np.ndarray
    """[row][class], one-hot."""
    probabilities: np.ndarray
    predicted: np.ndarray
    weights: np.ndarray
    units: np.ndarray
    """Rows of one unit, such as a document, are not independent."""
    groups: np.ndarray
    is_in_corpus: np.ndarray

    @classmethod
    def of(cls, probe: Probe) -> "Sample":
        """Every coded row. Those that were not drawn have a weight of 0."""
        coded, known = probe.coded, probe.known
        labels = np.eye(known.classes)[list(map(coded.dataset.classes.index, coded.first_labels))]
        units = np.arange(len(labels)) if known.groups is None else known.groups
        held_out = probe.held_out
        return cls(
            labels, held_out.probabilities, held_out.classes, coded.weights, units, coded.groups, coded.positions >= 0
        )

    def where(self, chosen: np.ndarray) -> "Sample":
        return Sample(*(values[chosen] for values in vars(self).values()))

    def mean(self, values: np.ndarray) -> np.ndarray:
        return np.average(values, axis=0, weights=self.weights)

    def by_unit(self, values: np.ndarray) -> np.ndarray:
        """[unit][column]: the weighted sums of [row][column] values."""
        units = np.unique(self.units, return_inverse=True)[1]
        sums = np.zeros((units.max() + 1, values.shape[1]))
        np.add.at(sums, units, self.weights[:, None] * values)
        return sums

    @property
    def effective_rows(self) -> float:
        return _effective_number(self.weights)

    @property
    def effective_units(self) -> float:
        return _effective_number(self.by_unit(np.ones((len(self.units), 1))))

    @property
    def has_clusters(self) -> bool:
        return len(np.unique(self.units)) < len(self.units)

    def quantile(self, tail: float) -> float:
        """How many standard errors leave so much above them. A variance from few documents needs Student's t."""
        return float(student.isf(tail, len(np.unique(self.units)) - 1) if self.has_clusters else norm.isf(tail))

    def variance(self, values: np.ndarray) -> np.ndarray:
        """Of each column's weighted mean. A unit's deviations are summed first."""
        sums = self.by_unit(values - self.mean(values))
        return np.square(sums).sum(axis=0) / self.weights.sum() ** 2 * len(sums) / max(1, len(sums) - 1)

    def spreads(self) -> np.ndarray:
        """[2][class], for one row: the variance of what the probe misses, and that of the label itself."""
        shares = self.mean(self.labels)
        return np.array([self.variance(self.labels - self.probabilities) * self.effective_rows, shares * (1 - shares)])


@dataclass(frozen=True)
class Shares:
    """The arrays are by class."""

    value: np.ndarray
    low: np.ndarray
    high: np.ndarray
    reach: np.ndarray
    """Half the width of a symmetric 95% interval, without `skipped`."""
    skipped: float
    """The share of the drawn rows that is not coded. Whatever those rows are, they could move a share by no more."""
    rows_alone: float
    """How many randomly drawn rows would be as precise without a model, on average over the classes."""

    def minus(self, other: "Shares") -> np.ndarray:
        """[class][3]: the difference, and the ends of its 95% interval."""
        gap = self.value - other.value
        reach = np.hypot(self.reach, other.reach) + self.skipped + other.skipped
        return np.stack([gap, gap - reach, gap + reach], axis=1).clip(-1, 1)


def shares_of(
    part: Sample, whole: Sample, probability_sums: np.ndarray, size: int, skipped_weight: float
) -> Shares | None:
    """Of a corpus or group of `size` rows, of which `part` is the sample. None if that is too small to say."""
    if len(part.weights) < FEWEST_IN_A_GROUP or len(np.unique(part.units)) < 2 or not size:
        return None
    shares = np.clip(probability_sums / size + part.mean(part.labels - part.probabilities), 0, None)
    shares /= shares.sum()

    # Half a row that the probe got wrong is added, since a class with no error so far can still have some.
    half_a_row = 0.5 / whole.effective_rows
    missed, spread = part.effective_units * (part.spreads() + half_a_row) + BORROWED_UNITS * (
        whole.spreads() + half_a_row
    )
    # The corpus's own rows fall short by chance too. Where they are the coded rows, the two errors cancel.
    of_corpus = (1 - 2 * whole.is_in_corpus.mean()) / size
    per_row = max(1 / part.effective_rows + of_corpus, 1e-12)
    rows = spread / missed / per_row

    # Wilson's interval at that equivalent number of coded rows. A symmetric one is too short for a rare class.
    z = whole.quantile(0.025)
    centre = (shares + z**2 / (2 * rows)) / (1 + z**2 / rows)
    reach = z * np.sqrt(shares * (1 - shares) / rows + (z / (2 * rows)) ** 2) / (1 + z**2 / rows)
    skipped = skipped_weight / (skipped_weight + part.weights.sum())
    # A class that no coded row has may be absent, whatever small probability the probe gives it.
    low = np.where(part.labels.any(axis=0), (centre - reach - skipped).clip(0, shares), 0)
    high = (centre + reach + skipped).clip(shares, 1)
    # By chance a share can be near 0 or 1, and would then seem exact. So its variance borrows rows too.
    usual = (whole.mean(whole.labels) * whole.effective_rows + 0.5) / (whole.effective_rows + 1)
    steadied = (rows * shares + BORROWED_UNITS * usual) / (rows + BORROWED_UNITS)
    variance = np.maximum(shares * (1 - shares), steadied * (1 - steadied)) / rows
    rows_alone = 1 / max(missed.sum() / spread.sum() * per_row - of_corpus, 1e-12)
    return Shares(shares, low, high, z * np.sqrt(variance), skipped, rows_alone)


def how_unlike(sample: Sample, verdicts: Tally) -> str | None:
    """What shows that the coded rows are no fair sample of the corpus, if anything does."""
    far = verdicts.far / max(1, verdicts.distances_measured)
    if far > MANY_FAR and binom.sf(verdicts.far - 1, verdicts.distances_measured, 2 * FAR_SHARE) < FALSE_ALARM:
        return f"{far:.0%} of them are far from every coded text, where {FAR_SHARE:.0%} would be usual"
    held_out = sample.probabilities
    gaps = np.abs(verdicts.probability_sums.sum(axis=0) / verdicts.labelled - held_out.mean(axis=0))
    errors = np.sqrt(sample.variance(held_out) + held_out.var(axis=0) / verdicts.labelled)
    if ((gaps > sample.quantile(FALSE_ALARM / len(gaps)) * errors) & (gaps > 0.03)).any():
        return "their mix of classes seems to be another"
    return None
