"""Each class's share of a corpus, and whether the corpus is like the coded rows at all.

Counting predictions is biased towards the classes that the probe favours. The share is the mean probability instead,
plus the mean amount by which held-out probabilities fell short on the coded rows (prediction-powered inference).
"""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from scipy.stats import binom, hypergeom, norm

from bench.labelling.corpus import Corpus
from bench.labelling.probe import FAR_SHARE, Probe
from bench.labelling.verdicts import UNLABELLED

Z = 1.959964
MANY_FAR = 0.15
FALSE_ALARM = 0.001
FEWEST_COPIES = 10


@dataclass(frozen=True)
class Tally:
    rows: int
    labelled: int
    distances_measured: int
    far: int
    predicted: np.ndarray
    probability_sums: np.ndarray


def tally(verdicts: Iterable[np.ndarray], classes: int) -> Tally:
    rows, measured, far, predicted, sums = 0, 0, 0, np.zeros(classes, int), np.zeros(classes)
    for part in verdicts:
        rows += len(part)
        measured, far = measured + int((part["is_far"] >= 0).sum()), far + int((part["is_far"] > 0).sum())
        predicted += np.bincount(part["predicted"][part["predicted"] != UNLABELLED], minlength=classes)
        sums += part["p"].sum(axis=0, dtype=float)
    return Tally(rows, int(predicted.sum()), measured, far, predicted, sums)


def placeholders(corpus: Corpus, coded_ids: np.ndarray) -> np.ndarray:
    """The ids of texts such as "[deleted]": so frequent that a random sample would hold them, and yet never coded.

    She passed over them, so nothing says what they mean, and they are no part of what she studies.
    """
    ids, copies = corpus.distinct
    is_uncoded = ~np.isin(ids, coded_ids)
    candidates = is_uncoded & (copies >= FEWEST_COPIES)
    chance_of_none = hypergeom.pmf(0, corpus.texts + len(coded_ids), copies[candidates], len(coded_ids))
    found = np.union1d(
        ids[candidates][chance_of_none < FALSE_ALARM], ids[is_uncoded & np.isin(ids, list(corpus.missing_codes))]
    )
    # A corpus of nothing else is simply unlike the coded rows.
    return found if len(found) < len(ids) else found[:0]


def _variance_of_mean(values: np.ndarray, groups: np.ndarray | None) -> np.ndarray:
    """For each column. Rows of one group are not independent, so their deviations are summed first."""
    units = np.arange(len(values)) if groups is None else np.unique(groups, return_inverse=True)[1]
    sums = np.zeros((units.max() + 1, values.shape[1]))
    np.add.at(sums, units, values - values.mean(axis=0))
    return np.square(sums).sum(axis=0) / len(values) ** 2 * len(sums) / (len(sums) - 1)


def _sampled_groups(probe: Probe) -> np.ndarray | None:
    return None if probe.known.groups is None else probe.known.groups[probe.is_sampled]


def class_shares(probe: Probe, found: Tally, corpus: Corpus) -> np.ndarray:
    """[class][3]: the share, and the ends of its 95% interval."""
    known, sampled = probe.known, probe.is_sampled
    labels = np.eye(known.classes)[known.labels[sampled]]
    shortfall = labels - probe.held_out_probabilities[sampled]
    shares = np.clip(found.probability_sums / found.labelled + shortfall.mean(axis=0), 0, None)
    shares /= shares.sum()
    # The corpus's own rows fall short by chance too. Where they are the coded rows, the two errors cancel.
    ids, copies = np.unique(probe.text_ids[sampled], return_counts=True)
    share_in_corpus = (corpus.copies_of(ids)[copies == 1] > 0).sum() / len(labels)
    of_corpus = shortfall.var(axis=0) / found.labelled * (1 - 2 * share_in_corpus)
    variance = _variance_of_mean(shortfall, _sampled_groups(probe)) + of_corpus
    prior = (labels.sum(axis=0) + 1) / (len(labels) + known.classes)
    # Wilson's interval at the equivalent number of coded rows. A symmetric one is too short for a rare class.
    rows = prior * (1 - prior) / np.maximum(variance, 1e-12)
    centre = (shares + Z**2 / (2 * rows)) / (1 + Z**2 / rows)
    reach = Z * np.sqrt(shares * (1 - shares) / rows + (Z / (2 * rows)) ** 2) / (1 + Z**2 / rows)
    return np.stack([shares, (centre - reach).clip(0), (centre + reach).clip(max=1)], axis=1)


def how_unlike(probe: Probe, found: Tally) -> str | None:
    """What shows that the coded rows are no fair sample of the corpus, if anything does."""
    far = found.far / max(1, found.distances_measured)
    if far > MANY_FAR and binom.sf(found.far - 1, found.distances_measured, 2 * FAR_SHARE) < FALSE_ALARM:
        return f"{far:.0%} of them are far from every coded text, where {FAR_SHARE:.0%} would be usual"
    held_out = probe.held_out_probabilities[probe.is_sampled]
    gaps = np.abs(found.probability_sums / found.labelled - held_out.mean(axis=0))
    errors = np.sqrt(_variance_of_mean(held_out, _sampled_groups(probe)) + held_out.var(axis=0) / found.labelled)
    if ((gaps > norm.isf(FALSE_ALARM / len(gaps)) * errors) & (gaps > 0.03)).any():
        return "their mix of classes seems to be another"
    return None
