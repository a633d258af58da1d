"""A method fitted on all coded rows. It lives for one command, and is never saved."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from bench.analysis.bootstrap import Estimate, over_seeds, resampling
from bench.analysis.verdict import mcc_shows_signal
from bench.data.labels import MIN_ROWS
from bench.data.reading import OTHER
from bench.errors import InputError
from bench.labelling.coded import Coded
from bench.labelling.corpus import NO_TEXT
from bench.labelling.verdicts import UNLABELLED, verdict_type
from bench.protocols.learning import Features, Known, LaterRow, Learner, Scorer, Subject, scores_of
from bench.protocols.linear.decisions import classifier
from bench.protocols.linear.whole import Mixture, Refits
from bench.protocols.metrics import MACRO_F1, MCC, Evidence
from bench.protocols.problem import Problem

NEIGHBOURS = 2000
FAR_SHARE = 0.05
"""A text is far from the coded ones if it is farther from its nearest than all but this share of them are."""
NEVER_FAR = 0.9
"""Where nearly every coded text has a copy, rounding alone would otherwise make a new copy far."""
FEWEST_UNLABELLED = 100


class Distances:
    """Tells whether texts are far from every coded one."""

    def __init__(self, coded_inputs: Any, known: Known, is_sampled: np.ndarray) -> None:
        # The rows are in hash order, so the first are a fair sample.
        self._neighbours = coded_inputs[:NEIGHBOURS]
        likeness = self._likeness(self._neighbours)
        units = np.arange(len(likeness)) if known.groups is None else known.groups[:NEIGHBOURS]
        likeness[units[:, None] == units] = -1
        nearest, is_sampled = likeness.max(axis=1), is_sampled[:NEIGHBOURS]
        self._far_below = min(NEVER_FAR, np.quantile(nearest[is_sampled] if is_sampled.any() else nearest, FAR_SHARE))

    def _likeness(self, inputs: Any) -> np.ndarray:
        products = inputs @ self._neighbours.T
        return products.toarray() if sparse.issparse(products) else products.cpu().numpy()

    def are_far(self, inputs: Any) -> np.ndarray:
        return self._likeness(inputs).max(axis=1) < self._far_below


class FittedLayer(NamedTuple):
    """What is kept of a layer, without the coded rows' features."""

    readers: Sequence[Callable[[Sequence[LaterRow]], Features]]
    """For each view."""
    scorers: Sequence[Scorer]


class Probe:
    def __init__(
        self, learner: Learner, subject: Subject, problem: Problem, coded: Coded, text_view: int | None
    ) -> None:
        """The problem's first rows are the coded ones, and any others are from the corpus.
        `text_view` is the last layer's view that reads the texts.
        """
        known, rows = problem.examples.known(problem.examples.train), len(problem.sides)
        self.known, self._coded, self._text_view = known, coded, text_view
        coded_rows, unlabelled = np.split(np.arange(rows), [len(known.labels)])
        # What is learnt from texts alone must not depend on which were coded, or the shares would be biased.
        training = unlabelled if len(unlabelled) >= FEWEST_UNLABELLED else np.arange(rows)
        self._layers: list[FittedLayer] = []
        scores, refits = [], Refits(known)
        for make_views in subject.layers(problem):
            views = make_views(np.arange(rows))
            scorers = learner(views, training)(coded_rows, known)
            scores += scores_of(scorers, views, unlabelled[:0], unlabelled)
            self._layers.append(FittedLayer([view.later for view in views], scorers))
            # Words and other sources without layers are at layer 0, which a whole model never mixes.
            if subject.is_whole and (mixed_views := [view for view in views if view.layer]):
                refits.add_layer(learner(mixed_views, training), mixed_views)
        self.mixture = Mixture(scores, known)
        self._classifier = classifier(refits.replace_held_out(self.mixture.scores), known)
        self.has_guesses = any(its.trust for its in scores)
        self.held_out = self._classifier.held_out()
        self._at_position = {position: row for row, position in enumerate(coded.positions.tolist())}
        # A common answer is in the corpus more often than it was coded, and those copies are new rows.
        ids, first_rows, copies = np.unique(coded.text_ids, return_index=True, return_counts=True)
        is_single = (copies == 1) & (coded.design is None)
        self._with_text = dict(zip(ids[is_single].tolist(), first_rows[is_single].tolist(), strict=True))
        self._distances = None
        if text_view is not None and coded.design is None and len(coded_rows) >= MIN_ROWS:
            self._distances = Distances(views[text_view].rows.inputs[coded_rows], known, coded.is_sampled)

    def cross_validated(self, weights: np.ndarray) -> tuple[Estimate, bool]:
        """Macro-F1 from the held-out scores, and whether there is a sign of any signal.

        Five folds would train on four fifths of the rows, and promise too little where the curve is steep.
        """
        labels, groups, fingerprint = self.known.labels, self.known.groups, self._coded.dataset.fingerprint
        # Without guesses, a class of one row or group is never predicted when that is left out, so it does not count.
        testable = self.has_guesses | (self.known.counts_without_each()[np.arange(len(labels)), labels] > 0)
        if self._coded.pools_a_few_others:
            testable &= labels != self._coded.dataset.classes.index(OTHER)
        if self._coded.is_sampled.sum() >= MIN_ROWS:
            testable &= self._coded.is_sampled
        if len(np.unique(labels[testable])) < 2 and not self.has_guesses:
            raise InputError("Two classes must each have two coded rows, in different groups if there are groups.")
        predictions = self.held_out.classes[None, testable]
        evidence = Evidence(labels[testable], self.known.classes, predictions, {}, True, weights[testable].clip(min=1))
        total = resampling(fingerprint, None if groups is None else np.unique(groups[testable], return_inverse=True)[1])
        assert MACRO_F1.compute and MCC.compute
        f1, mcc = (over_seeds(compute(evidence, total), fingerprint) for compute in (MACRO_F1.compute, MCC.compute))
        if len(labels) < MIN_ROWS:
            # So few rows say nothing about the corpus, even if all are right.
            return Estimate(f1.value, np.repeat([0.0, 1.0], 2), MACRO_F1.bounds), True
        # F1 on a few rows of a rare class runs low, and the draws allow for that.
        expected = Estimate(float(np.clip(f1.draws.mean(), 0, 1)), f1.draws, MACRO_F1.bounds)
        return expected, mcc_shows_signal(mcc, cross_validated=True)

    def judge(self, rows: Sequence[LaterRow], start: int, ids: np.ndarray, measures_distance: np.ndarray) -> np.ndarray:
        """A coded row gets the verdict of the probe that had not seen it, so that all rows are judged alike."""
        verdicts = np.zeros(len(rows), verdict_type(self.known.classes))
        verdicts["predicted"], verdicts["is_far"] = UNLABELLED, -1
        places = enumerate(ids.tolist(), start)
        coded_rows = np.array([self._at_position.get(at, self._with_text.get(its_id, -1)) for at, its_id in places])
        is_coded = coded_rows >= 0
        # Coded rows are read too, so that a batch is the same in every round and is found in the cache.
        if len(read := np.flatnonzero([all(row.texts) for row in rows])):
            with_texts = [rows[at] for at in read.tolist()]
            scores = []
            for layer in self._layers:
                features = [reader(with_texts) for reader in layer.readers]
                scores += [scorer.score(features) for scorer in layer.scorers]
            predicted = self._classifier.predict(self.mixture(scores))
            is_new = ~is_coded[read] & (ids[read] != NO_TEXT)
            verdicts["predicted"][read[is_new]] = predicted.classes[is_new]
            verdicts["p"][read[is_new]] = predicted.probabilities[is_new]
            measured = np.flatnonzero(is_new & measures_distance[read])
            if self._distances and self._text_view is not None and len(measured):
                verdicts["is_far"][read[measured]] = self._distances.are_far(features[self._text_view].inputs[measured])
        verdicts["predicted"][is_coded] = self.held_out.classes[coded_rows[is_coded]]
        verdicts["p"][is_coded] = self.held_out.probabilities[coded_rows[is_coded]]
        return verdicts
