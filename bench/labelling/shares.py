"""Each class's share of a corpus and of its groups, and whether the corpus is like the coded rows at all.

Counting predictions is biased towards the classes that the probe favours. A share is the mean probability instead,
plus the mean amount by which held-out probabilities fell short on the sampled rows, each weighted by how many rows it
stands for. This is design-based supervised learning (Egami and others, 2023).
"""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from scipy.stats import binom, norm

from bench.labelling.coded import Coded
from bench.labelling.corpus import NO_TEXT, Corpus
from bench.labelling.locating import MOSTLY
from bench.labelling.probe import FAR_SHARE, Probe
from bench.labelling.verdicts import UNLABELLED

Z = 1.959964
MANY_FAR = 0.15
FALSE_ALARM = 0.001
FEWEST_IN_A_GROUP = 5
BORROWED_ROWS = 30
"""A small group's own rows say little about how well the probe does there, so it borrows so many from the rest."""


@dataclass(frozen=True)
class Tally:
    rows: int
    distances_measured: int
    far: int
    predicted: np.ndarray
    """[group][class], as is the next."""
    probability_sums: np.ndarray

    @property
    def labelled(self) -> int:
        return int(self.predicted.sum())


def tally(verdicts: Iterable[np.ndarray], corpus: Corpus, classes: int) -> Tally:
    rows, measured, far = 0, 0, 0
    predicted, sums = np.zeros((len(corpus.groups.keys), classes), int), np.zeros((len(corpus.groups.keys), classes))
    for part in verdicts:
        groups, is_labelled = corpus.groups.of_rows[rows : rows + len(part)], part["predicted"] != UNLABELLED
        measured, far = measured + int((part["is_far"] >= 0).sum()), far + int((part["is_far"] > 0).sum())
        np.add.at(predicted, (groups[is_labelled], part["predicted"][is_labelled]), 1)
        np.add.at(sums, groups, part["p"].astype(float))
        rows += len(part)
    return Tally(rows, measured, far, predicted, sums)


def stratum_sizes(corpus: Corpus, coded: Coded) -> np.ndarray:
    is_labelled = (corpus.text_ids != NO_TEXT) & ~np.isin(corpus.text_ids, coded.unlabelled_ids)
    return np.bincount(corpus.strata.of_rows[is_labelled], minlength=len(corpus.strata.keys))


def sampling_weights(corpus: Corpus, coded: Coded) -> np.ndarray:
    """For each coded row, one over its chance of being in the sample; 0 for one that is not in it."""
    sizes, strata = stratum_sizes(corpus, coded), corpus.strata.of_rows[coded.positions]
    return coded.is_sampled * (sizes / np.bincount(strata[coded.is_sampled], minlength=len(sizes)).clip(min=1))[strata]


@dataclass(frozen=True)
class Sample:
    """The randomly drawn coded rows."""

    labels: np.ndarray
    """[row][class], one-hot."""
    probabilities: np.ndarray
    weights: np.ndarray
    units: np.ndarray
    """Rows of one unit, such as an author, are not independent."""
    groups: np.ndarray
    is_in_corpus: np.ndarray

    @classmethod
    def of(cls, probe: Probe, corpus: Corpus, coded: Coded) -> "Sample":
        known, is_in_corpus = probe.known, coded.positions >= 0
        if coded.design is None and is_in_corpus.mean() < MOSTLY:
            # A common answer is found in any corpus, whether or not that person is in it.
            is_in_corpus = is_in_corpus & (corpus.copies_of(coded.text_ids) == 1)
        units = np.arange(len(known.labels)) if known.groups is None else known.groups
        labels, weights = np.eye(known.classes)[known.labels], sampling_weights(corpus, coded)
        return cls(labels, probe.held_out.probabilities, weights, units, coded.groups, is_in_corpus).where(
            coded.is_sampled
        )

    def where(self, chosen: np.ndarray) -> "Sample":
        return Sample(*(values[chosen] for values in vars(self).values()))

    def mean(self, values: np.ndarray) -> np.ndarray:
        return np.average(values, axis=0, weights=self.weights)

    @property
    def effective_rows(self) -> float:
        """Kish's: how many rows of equal weight would be as precise."""
        return float(self.weights.sum() ** 2 / np.square(self.weights).sum())

    def variance(self, values: np.ndarray) -> np.ndarray:
        """Of each column's weighted mean. A unit's deviations are summed first."""
        units = np.unique(self.units, return_inverse=True)[1]
        sums = np.zeros((units.max() + 1, values.shape[1]))
        np.add.at(sums, units, self.weights[:, None] * (values - self.mean(values)))
        return np.square(sums).sum(axis=0) / self.weights.sum() ** 2 * len(sums) / (len(sums) - 1)

    def spreads(self) -> np.ndarray:
        """[2][class], for one row: the variance of what the probe misses, and that of the label itself."""
        shares = self.mean(self.labels)
        return np.array([self.variance(self.labels - self.probabilities) * self.effective_rows, shares * (1 - shares)])


@dataclass(frozen=True)
class Shares:
    """Each is by class."""

    value: np.ndarray
    low: np.ndarray
    high: np.ndarray
    variance: np.ndarray
    rows_alone: float
    """How many randomly drawn rows would be as precise without a model, on average over the classes."""

    def minus(self, other: "Shares") -> np.ndarray:
        """[class][3]: the difference, and the ends of its 95% interval."""
        gap, reach = self.value - other.value, Z * np.sqrt(self.variance + other.variance)
        return np.stack([gap, gap - reach, gap + reach], axis=1).clip(-1, 1)


def shares_of(part: Sample, whole: Sample, probability_sums: np.ndarray, size: int) -> Shares | None:
    """Of a corpus or group of `size` rows, of which `part` is the sample. None if that is too small to say."""
    if len(part.weights) < FEWEST_IN_A_GROUP or len(np.unique(part.units)) < 2 or not size:
        return None
    shares = np.clip(probability_sums / size + part.mean(part.labels - part.probabilities), 0, None)
    shares /= shares.sum()

    # Half a row that the probe got wrong is added, since a class with no error so far can still have some.
    overall = whole.spreads() + 0.5 / whole.effective_rows
    missed, spread = part.effective_rows * (part.spreads() + 0.5 / whole.effective_rows) + BORROWED_ROWS * overall
    # The corpus's own rows fall short by chance too. Where they are the coded rows, the two errors cancel.
    of_corpus = (1 - 2 * whole.is_in_corpus.mean()) / size
    rows = spread / missed / max(1 / part.effective_rows + of_corpus, 1e-12)

    # Wilson's interval at that equivalent number of coded rows. A symmetric one is too short for a rare class.
    centre = (shares + Z**2 / (2 * rows)) / (1 + Z**2 / rows)
    reach = Z * np.sqrt(shares * (1 - shares) / rows + (Z / (2 * rows)) ** 2) / (1 + Z**2 / rows)
    # A class that no coded row has may be absent, whatever small probability the probe gives it.
    low = np.where(part.labels.any(axis=0), (centre - reach).clip(0, shares), 0)
    # By chance a share can be near 0 or 1, and would then seem exact. So its variance borrows rows too.
    usual = (whole.mean(whole.labels) * whole.effective_rows + 0.5) / (whole.effective_rows + 1)
    steadied = (rows * shares + BORROWED_ROWS * usual) / (rows + BORROWED_ROWS)
    variance = np.maximum(shares * (1 - shares), steadied * (1 - steadied)) / rows
    on_average = missed.sum() / spread.sum() * max(1 / part.effective_rows + of_corpus, 1e-12)
    return Shares(shares, low, (centre + reach).clip(shares, 1), variance, 1 / max(on_average - of_corpus, 1e-12))


def how_unlike(sample: Sample, found: Tally) -> str | None:
    """What shows that the coded rows are no fair sample of the corpus, if anything does."""
    far = found.far / max(1, found.distances_measured)
    if far > MANY_FAR and binom.sf(found.far - 1, found.distances_measured, 2 * FAR_SHARE) < FALSE_ALARM:
        return f"{far:.0%} of them are far from every coded text, where {FAR_SHARE:.0%} would be usual"
    held_out = sample.probabilities
    gaps = np.abs(found.probability_sums.sum(axis=0) / found.labelled - held_out.mean(axis=0))
    errors = np.sqrt(sample.variance(held_out) + held_out.var(axis=0) / found.labelled)
    if ((gaps > norm.isf(FALSE_ALARM / len(gaps)) * errors) & (gaps > 0.03)).any():
        return "their mix of classes seems to be another"
    return None
