"""A method fitted on the coded rows of each variable. It lives for one command, and is never saved."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from scipy import sparse

from bench.data.labels import MIN_ROWS
from bench.labelling.coded import Coded
from bench.labelling.corpus import NO_TEXT
from bench.labelling.verdicts import UNLABELLED, verdict_type
from bench.protocols.learning import Features, Known, LaterRow, Learner, Scorer, Scores, Subject, View, scores_of
from bench.protocols.linear.decisions import Predictions, classifier
from bench.protocols.linear.whole import Mixture, Refits
from bench.protocols.problem import Problem
from bench.runner.jobs import examples_of

NEIGHBOURS = 2000
FAR_SHARE = 0.05
"""A text is far from the coded ones if it is farther from its nearest than all but this share of them are."""
NEVER_FAR = 0.9
"""Where nearly every coded text has a copy, rounding alone would otherwise make a new copy far."""
FEWEST_UNLABELLED = 100


class Distances:
    """Tells whether texts are far from every coded one."""

    def __init__(self, coded_inputs: Any, known: Known, is_drawn: np.ndarray) -> None:
        # The rows are in hash order, so the first are a fair sample.
        self._neighbours = coded_inputs[:NEIGHBOURS]
        likeness = self._likeness(self._neighbours)
        units = np.arange(len(likeness)) if known.groups is None else known.groups[:NEIGHBOURS]
        likeness[units[:, None] == units] = -1
        nearest, is_drawn = likeness.max(axis=1), is_drawn[:NEIGHBOURS]
        self._far_below = min(NEVER_FAR, np.quantile(nearest[is_drawn] if is_drawn.any() else nearest, FAR_SHARE))

    def _likeness(self, inputs: Any) -> np.ndarray:
        products = inputs @ self._neighbours.T
        return products.toarray() if sparse.issparse(products) else products.cpu().numpy()

    def are_far(self, inputs: Any) -> np.ndarray:
        return self._likeness(inputs).max(axis=1) < self._far_below


class Probe:
    """One variable's classifier. It is shown the layers one at a time, and is ready after `finish`."""

    def __init__(self, coded: Coded, rows: np.ndarray) -> None:
        """`rows` are where its coded rows stand in the problem."""
        self.coded = coded
        self.rows = rows
        examples = examples_of(coded.dataset)
        self.known = examples.known(examples.train)
        self._scorers: list[Sequence[Scorer]] = []
        self._scores: list[Scores] = []
        self._refits = Refits(self.known, rows)
        self._row_at = {position: row for row, position in enumerate(coded.positions.tolist())}

    def add_layer(
        self, learner: Learner, views: Sequence[View], training: np.ndarray, unlabelled: np.ndarray, is_whole: bool
    ) -> None:
        scorers = learner(views, training)(self.rows, self.known)
        self._scorers.append(scorers)
        self._scores += scores_of(scorers, views, unlabelled[:0], unlabelled)
        # Words and other sources without layers are at layer 0, which a whole model never mixes.
        if is_whole and (mixed_views := [view for view in views if view.layer]):
            self._refits.add_layer(learner(mixed_views, training), mixed_views)

    def finish(self) -> None:
        self.mixture = Mixture(self._scores, self.known)
        self._classifier = classifier(self._refits.replace_held_out(self.mixture.scores), self.known)
        self.has_guesses = any(scores.trust for scores in self._scores)
        self.held_out = self._classifier.held_out()

    def predict(self, by_layer: Sequence[Sequence[Features]], positions: np.ndarray) -> Predictions:
        """A coded row gets the verdict of the probe that had not seen it, so that all rows are judged alike."""
        scores = [
            scorer.score(features)
            for scorers, features in zip(self._scorers, by_layer, strict=True)
            for scorer in scorers
        ]
        predictions = self._classifier.predict(self.mixture(scores))
        coded_rows = np.array([self._row_at.get(position, -1) for position in positions.tolist()])
        is_coded = coded_rows >= 0
        predictions.classes[is_coded] = self.held_out.classes[coded_rows[is_coded]]
        predictions.probabilities[is_coded] = self.held_out.probabilities[coded_rows[is_coded]]
        return predictions


class Labeller:
    """Every variable's probe. They share the source, so a text is read once however many variables there are."""

    def __init__(
        self, learner: Learner, subject: Subject, problem: Problem, probes: Sequence[Probe], text_view: int | None
    ) -> None:
        """The problem's first rows are the coded ones, and any others are from the corpus.

        `text_view` is the last layer's view that reads the texts.
        """
        self.probes = probes
        self._text_view = text_view
        every_row = np.arange(len(problem.sides))
        unlabelled = np.setdiff1d(every_row, np.concatenate([probe.rows for probe in probes]))
        # What is learnt from texts alone must not depend on which were coded, or the shares would be biased.
        training = unlabelled if len(unlabelled) >= FEWEST_UNLABELLED else every_row
        self._readers: list[list[Callable[[Sequence[LaterRow]], Features]]] = []
        for make_views in subject.layers(problem):
            views = make_views(every_row)
            self._readers.append([view.later for view in views])
            for probe in probes:
                probe.add_layer(learner, views, training, unlabelled, subject.is_whole)
        for probe in probes:
            probe.finish()
        first = probes[0]
        self._distances = None
        if text_view is not None and first.coded.draw is None and len(first.rows) >= MIN_ROWS:
            self._distances = Distances(views[text_view].rows.inputs[first.rows], first.known, first.coded.is_drawn)

    @property
    def verdict_type(self) -> np.dtype[Any]:
        return verdict_type(len(self.probes), self.probes[0].known.classes)

    def judge(self, rows: Sequence[LaterRow], start: int, ids: np.ndarray, measures_distance: np.ndarray) -> np.ndarray:
        """The verdicts on the corpus's rows from `start` on. A row whose id is `NO_TEXT` gets no label."""
        verdicts = np.zeros(len(rows), self.verdict_type)
        verdicts["predicted"] = UNLABELLED
        verdicts["is_far"] = -1
        # Coded rows and placeholders are read too, so that a batch is the same in every round and is found in the
        # cache.
        read = np.flatnonzero([all(row.texts) for row in rows])
        if not len(read):
            return verdicts
        with_texts = [rows[at] for at in read.tolist()]
        by_layer = [[reader(with_texts) for reader in readers] for readers in self._readers]
        is_labelled = ids[read] != NO_TEXT
        for variable, probe in enumerate(self.probes):
            predictions = probe.predict(by_layer, start + read)
            verdicts["predicted"][read[is_labelled], variable] = predictions.classes[is_labelled]
            verdicts["p"][read[is_labelled], variable] = predictions.probabilities[is_labelled]
        is_new = is_labelled & ~np.isin(start + read, self.probes[0].coded.positions)
        measured = np.flatnonzero(is_new & measures_distance[read])
        if self._distances and self._text_view is not None and len(measured):
            verdicts["is_far"][read[measured]] = self._distances.are_far(by_layer[-1][self._text_view].inputs[measured])
        return verdicts
