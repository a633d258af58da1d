"""Estimates each class's share of a corpus and of its groups, and how good the labels are.

Counting predictions is biased towards the classes that the probe favours. So a share is the mean probability, plus the
mean amount by which held-out probabilities fell short on the drawn rows. This is design-based supervised learning
(Egami and others, 2023).

For F1, the corpus says exactly how often each class was predicted. What those rows truly are is drawn from the coded
rows by a Bayesian bootstrap. A class that is seldom predicted has few such rows, so each class also gets one imagined
row, split as the probe's probabilities are.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse
from scipy.stats import binom, norm
from scipy.stats import t as student

from bench.coding.coded import FALSE_ALARM
from bench.coding.copy import UNLABELLED
from bench.coding.corpus import Corpus
from bench.coding.labeller import FAR_SHARE, VariableProbe
from bench.probes.metrics import MCC, Evidence, class_f1, f1_shortfall, ratio
from bench.results.intervals import DRAWS, NORMAL_QUANTILE, Estimate, mcc_shows_signal, over_seeds, resampling
from bench.tasks.labels import MIN_ROWS
from bench.tasks.reader import OTHER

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
    """[group][class]: how many rows were predicted as each class. `probability_sums` has the same shape."""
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
    """Returns Kish's effective sample size: how many rows of equal weight would be as precise."""
    return float(weights.sum() ** 2 / np.square(weights).sum())


@dataclass(frozen=True)
class CodedSample:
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
    def of(cls, probe: VariableProbe) -> "CodedSample":
        """Takes every coded row. A row that was not drawn has a weight of 0."""
        coded = probe.coded
        known = probe.known
        labels = np.eye(known.classes)[list(map(coded.dataset.classes.index, coded.first_labels))]
        units = known.units
        held_out = probe.held_out
        return cls(
            labels, held_out.probabilities, held_out.classes, coded.weights, units, coded.groups, coded.positions >= 0
        )

    def where(self, chosen: np.ndarray) -> "CodedSample":
        return CodedSample(*(values[chosen] for values in vars(self).values()))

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
        """Returns the critical value with probability `tail` above it: Student's t for clustered rows, else normal."""
        return float(student.isf(tail, len(np.unique(self.units)) - 1) if self.has_clusters else norm.isf(tail))

    def variance(self, values: np.ndarray) -> np.ndarray:
        """Returns the variance of each column's weighted mean. A unit's deviations are summed first."""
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
    part: CodedSample, whole: CodedSample, probability_sums: np.ndarray, size: int, skipped_weight: float
) -> Shares | None:
    """Estimates the shares in a corpus or group of `size` rows, from its sample `part`. None if that is too small."""
    if len(part.weights) < FEWEST_IN_A_GROUP or len(np.unique(part.units)) < 2 or not size:
        return None
    shares = np.clip(probability_sums / size + part.mean(part.labels - part.probabilities), 0, None)
    shares /= shares.sum()

    # Half a row that the probe got wrong is added, since a class with no error so far can still have some.
    half_a_row = 0.5 / whole.effective_rows
    error_variance, label_variance = part.effective_units * (part.spreads() + half_a_row) + BORROWED_UNITS * (
        whole.spreads() + half_a_row
    )
    # The corpus's own rows fall short by chance too. Where they are the coded rows, the two errors cancel.
    corpus_term = (1 - 2 * whole.is_in_corpus.mean()) / size
    per_row = max(1 / part.effective_rows + corpus_term, 1e-12)
    rows = label_variance / error_variance / per_row

    # Wilson's interval at that equivalent number of coded rows. A symmetric one is too short for a rare class.
    z = whole.quantile(0.025)
    centre = (shares + z**2 / (2 * rows)) / (1 + z**2 / rows)
    reach = z * np.sqrt(shares * (1 - shares) / rows + (z / (2 * rows)) ** 2) / (1 + z**2 / rows)
    skipped = skipped_weight / (skipped_weight + part.weights.sum())
    # A class that no coded row has may be absent, whatever small probability the probe gives it.
    low = np.where(part.labels.any(axis=0), (centre - reach - skipped).clip(0, shares), 0)
    high = (centre + reach + skipped).clip(shares, 1)
    # By chance a share can be near 0 or 1, and would then seem exact. So its variance borrows rows too.
    overall_shares = (whole.mean(whole.labels) * whole.effective_rows + 0.5) / (whole.effective_rows + 1)
    steadied = (rows * shares + BORROWED_UNITS * overall_shares) / (rows + BORROWED_UNITS)
    variance = np.maximum(shares * (1 - shares), steadied * (1 - steadied)) / rows
    rows_alone = 1 / max(error_variance.sum() / label_variance.sum() * per_row - corpus_term, 1e-12)
    return Shares(shares, low, high, z * np.sqrt(variance), skipped, rows_alone)


def how_unlike(sample: CodedSample, verdicts: Tally) -> str | None:
    """Says what shows that the coded rows are no fair sample of the corpus. None if nothing does."""
    far = verdicts.far / max(1, verdicts.distances_measured)
    if far > MANY_FAR and binom.sf(verdicts.far - 1, verdicts.distances_measured, 2 * FAR_SHARE) < FALSE_ALARM:
        return f"{far:.0%} of them are far from every coded text, where {FAR_SHARE:.0%} would be usual"
    held_out = sample.probabilities
    gaps = np.abs(verdicts.probability_sums.sum(axis=0) / verdicts.labelled - held_out.mean(axis=0))
    errors = np.sqrt(sample.variance(held_out) + held_out.var(axis=0) / verdicts.labelled)
    if ((gaps > sample.quantile(FALSE_ALARM / len(gaps)) * errors) & (gaps > 0.03)).any():
        return "their mix of classes seems to be another"
    return None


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


def _draws_of_f1(sample: CodedSample, expected_confusion: np.ndarray, seed: int) -> np.ndarray:
    """Draws each class's F1 by a Bayesian bootstrap, as [draw][class]. `expected_confusion` is as in `Tally`."""
    classes = len(expected_confusion)
    times_predicted = expected_confusion.sum(axis=1)
    weights = sample.weights * sample.weights.sum() / np.square(sample.weights).sum()
    units = np.unique(sample.units, return_inverse=True)[1]
    cells = sample.predicted.astype(int) * classes + sample.labels.argmax(axis=1)
    by_unit = sparse.csr_matrix((weights, (units, cells)), shape=(units.max() + 1, classes**2))
    imagined = IMAGINED_ROWS * ratio(expected_confusion, times_predicted[:, None])

    random = np.random.default_rng(seed)
    draws = []
    for _ in range(DRAWS // DRAWS_AT_ONCE):
        counts = (random.exponential(size=(DRAWS_AT_ONCE, by_unit.shape[0])) @ by_unit).reshape(-1, classes, classes)
        counts += random.gamma(imagined, size=counts.shape)
        confusion = times_predicted[:, None] * ratio(counts, counts.sum(axis=2, keepdims=True))
        draws.append(class_f1(confusion.diagonal(axis1=1, axis2=2), confusion.sum(axis=1), times_predicted))
    return np.vstack(draws)


def accuracy_of(probe: VariableProbe, expected_confusion: np.ndarray | None) -> Accuracy | None:
    """Estimates F1 on the corpus, or without `expected_confusion` on the coded rows. None if nothing can be tested."""
    coded = probe.coded
    known = probe.known
    sample = CodedSample.of(probe)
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
    widening = LUCK_OF_TRAINING * np.sqrt((units + 1) / max(1, units - 1)) * sample.quantile(0.025) / NORMAL_QUANTILE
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
    by_class = {index: estimate([index]) for index in sorted(tested)}
    return Accuracy(by_class, estimate(sorted(tested)), has_signal)
