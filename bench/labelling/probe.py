"""The linear probe on all coded rows. It lives for one command, and is never saved."""

from typing import Any

import numpy as np
from scipy import sparse

from bench.analysis.bootstrap import Estimate, over_seeds, resampling
from bench.analysis.signal import mcc_shows_signal
from bench.data.labels import MIN_ROWS
from bench.errors import InputError
from bench.labelling.corpus import NO_TEXT
from bench.labelling.reading import Reading, Rows
from bench.labelling.verdicts import UNLABELLED, verdict_type
from bench.protocols.linear.decisions import Calibration, choose_exponent, classes_given, classes_of
from bench.protocols.linear.inputs import known_rows
from bench.protocols.metrics import MACRO_F1, MCC, Evidence
from bench.protocols.problem import Problem

NEIGHBOURS = 2000
FAR_SHARE = 0.05
"""A text is far from the coded ones if it is farther from its nearest than all but this share of them are."""
NEVER_FAR = 0.9
"""Where nearly every coded text has a copy, rounding alone would otherwise make a new copy far."""


class Probe:
    def __init__(self, coded: Problem, reading: Reading, text_ids: np.ndarray, was_offered: np.ndarray) -> None:
        self._reading, self.known = reading, known_rows(coded.examples, coded.examples.train)
        self.text_ids, self.is_sampled = text_ids, ~was_offered
        # A common answer is in the corpus more often than it was coded, and those copies are new rows.
        ids, first_rows, copies = np.unique(text_ids, return_index=True, return_counts=True)
        self._coded_row = dict(zip(ids[copies == 1].tolist(), first_rows[copies == 1].tolist(), strict=True))
        held_out, self._score = reading.fit(self.known)
        self._calibration, self._exponent = Calibration(self.known, [held_out]), choose_exponent(self.known, held_out)
        self.held_out_probabilities = self._probabilities(held_out)
        self._held_out_classes = classes_given(self.known.counts_without_each(), held_out, self._exponent)

        # The rows are in hash order, so the first are a fair sample.
        self._neighbours = reading.coded_inputs[:NEIGHBOURS]
        likeness, groups = self._likeness(self._neighbours), self.known.groups
        units = np.arange(len(likeness)) if groups is None else groups[:NEIGHBOURS]
        likeness[units[:, None] == units] = -1
        nearest, is_sampled = likeness.max(axis=1), self.is_sampled[:NEIGHBOURS]
        self._far_below = min(NEVER_FAR, np.quantile(nearest[is_sampled] if is_sampled.any() else nearest, FAR_SHARE))

    def cross_validated(self, fingerprint: str) -> tuple[Estimate, bool]:
        """Macro-F1 with one row or group left out at a time, and whether there is a sign of any signal.

        Five folds would train on four fifths of the rows, and promise too little where the curve is steep.
        """
        labels, groups = self.known.labels, self.known.groups
        # A class of one row or group is never predicted when that is left out, so it does not count.
        testable = self.known.counts_without_each()[np.arange(len(labels)), labels] > 0
        if self.is_sampled.sum() >= MIN_ROWS:
            testable &= self.is_sampled
        if len(np.unique(labels[testable])) < 2:
            raise InputError("Two classes must each have two coded rows, in different groups if there are groups.")
        predictions = self._held_out_classes[None, testable]
        evidence = Evidence(labels[testable], self.known.classes, predictions, {}, tested_classes_only=True)
        total = resampling(fingerprint, None if groups is None else np.unique(groups[testable], return_inverse=True)[1])
        assert MACRO_F1.compute and MCC.compute
        f1, mcc = (over_seeds(compute(evidence, total), fingerprint) for compute in (MACRO_F1.compute, MCC.compute))
        # F1 on a few rows of a rare class runs low. Resampling lowers it again by about as much, which shows how much.
        bias = float(f1.draws.mean()) - f1.value
        expected = Estimate(float(np.clip(f1.value - bias, 0, 1)), f1.draws - 2 * bias, MACRO_F1.bounds)
        return expected, mcc_shows_signal(mcc, cross_validated=True)

    def _probabilities(self, scores: np.ndarray) -> np.ndarray:
        return np.exp(self._calibration.log_probabilities([scores], len(scores)))

    def _likeness(self, inputs: Any) -> np.ndarray:
        products = inputs @ self._neighbours.T
        return products.toarray() if sparse.issparse(products) else products

    def judge(self, rows: Rows, text_ids: np.ndarray, measures_distance: np.ndarray) -> np.ndarray:
        """A coded row gets the verdict of the probe that had not seen it, so that all rows are judged alike."""
        verdicts = np.zeros(len(rows), verdict_type(self.known.classes))
        verdicts["predicted"], verdicts["is_far"] = UNLABELLED, -1
        coded_rows = np.array([self._coded_row.get(its_id, -1) for its_id in text_ids.tolist()])
        is_coded = coded_rows >= 0
        verdicts["predicted"][is_coded] = self._held_out_classes[coded_rows[is_coded]]
        verdicts["p"][is_coded] = self.held_out_probabilities[coded_rows[is_coded]]
        new = np.flatnonzero(~is_coded & (text_ids != NO_TEXT))
        if len(new):
            inputs = self._reading.inputs([rows[at] for at in new.tolist()])
            scores = self._score(inputs)
            verdicts["predicted"][new] = classes_of(self.known, scores, self._exponent)
            verdicts["p"][new] = self._probabilities(scores)
            if len(measured := np.flatnonzero(measures_distance[new])):
                verdicts["is_far"][new[measured]] = self._likeness(inputs[measured]).max(axis=1) < self._far_below
        return verdicts
