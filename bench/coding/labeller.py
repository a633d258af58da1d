"""Fits a probe on the coded rows of each variable, and labels the corpus's rows with it. No probe is ever saved."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse
from scipy.stats import fisher_exact

from bench.coding.coded import FALSE_ALARM, CodedRows
from bench.coding.copy import UNLABELLED, verdict_type
from bench.coding.corpus import NO_TEXT, Corpus, CorpusRow
from bench.errors import InputError
from bench.models.devices import choose_device
from bench.models.identity import MAJORITY, TFIDF, TYPING, Model
from bench.probes.decisions import Predictions, classifier
from bench.probes.linear import Mixture, Refits
from bench.probes.problem import (
    Features,
    KnownLabels,
    LayerFeatures,
    NewRow,
    ProbeClass,
    Problem,
    ReadRequest,
    Representation,
    Scorer,
    Scores,
    each_text_once,
    scores_of,
)
from bench.probes.registry import Method
from bench.probes.sources import open_source
from bench.runs.job import examples_of, with_columns, with_vectors_known
from bench.runs.options import Options
from bench.tables.layout import column_positions, has_columns
from bench.tasks.card import DEFAULT_MAX_TOKENS
from bench.tasks.guesses import Codebook, ColumnValues, Guesses, check_is_not_the_answer, guesses_in
from bench.tasks.labels import MIN_ROWS
from bench.tasks.task import Task

NEIGHBOURS = 2000
FAR_SHARE = 0.05
"""A text is far from the coded ones if it is farther from its nearest than all but this share of them are."""
NEVER_FAR = 0.9
"""A text with this similarity to a coded one is never far.

Where nearly every coded text has a copy, rounding alone would otherwise make a new copy far.
"""
FEWEST_UNLABELLED = 100


class Distances:
    """Tells whether texts are far from every coded one."""

    def __init__(self, coded_inputs: Any, known: KnownLabels, is_drawn: np.ndarray) -> None:
        # The rows are in hash order, so the first are a fair sample.
        self._neighbours = coded_inputs[:NEIGHBOURS]
        likeness = self._likeness(self._neighbours)
        units = known.units[:NEIGHBOURS]
        likeness[units[:, None] == units] = -1
        nearest = likeness.max(axis=1)
        is_drawn = is_drawn[:NEIGHBOURS]
        self._far_below = min(NEVER_FAR, np.quantile(nearest[is_drawn] if is_drawn.any() else nearest, FAR_SHARE))

    def _likeness(self, inputs: Any) -> np.ndarray:
        products = inputs @ self._neighbours.T
        return products.toarray() if sparse.issparse(products) else products.cpu().numpy()

    def are_far(self, inputs: Any) -> np.ndarray:
        return self._likeness(inputs).max(axis=1) < self._far_below


class VariableProbe:
    """One variable's classifier. It is shown the layers one at a time, and is ready after `finish`."""

    def __init__(self, coded: CodedRows, rows: np.ndarray) -> None:
        """`rows` are where its coded rows stand in the problem."""
        self.coded = coded
        self.rows = rows
        examples = examples_of(coded.dataset)
        self.known = examples.known(examples.train)
        self._scorers: list[Sequence[Scorer]] = []
        self._scores: list[Scores] = []
        self._refits = Refits(self.known, rows)

    def add_layer(
        self,
        probe_class: ProbeClass,
        views: Sequence[LayerFeatures],
        training: np.ndarray,
        unlabelled: np.ndarray,
        is_whole: bool,
    ) -> None:
        scorers = probe_class(views, training).fit(self.rows, self.known)
        self._scorers.append(scorers)
        self._scores += scores_of(scorers, views, unlabelled[:0], unlabelled)
        # Words and other sources without layers are at layer 0, which a whole model never mixes.
        if is_whole and (mixed_views := [view for view in views if view.layer]):
            self._refits.add_layer(probe_class(mixed_views, training), mixed_views)

    def finish(self) -> None:
        self.mixture = Mixture(self._scores, self.known)
        self._classifier = classifier(self._refits.replace_held_out(self.mixture.scores), self.known)
        self.has_guesses = any(scores.trust for scores in self._scores)
        self.held_out = self._classifier.held_out()

    def predict(self, by_layer: Sequence[Sequence[Features]], positions: np.ndarray) -> Predictions:
        """Predicts the rows at these positions of the corpus.

        A coded row gets the verdict of the probe that had not seen it, so that all rows are judged alike.
        """
        scores = [
            scorer.score(features)
            for scorers, features in zip(self._scorers, by_layer, strict=True)
            for scorer in scorers
        ]
        predictions = self._classifier.predict(self.mixture(scores))
        coded_rows = np.array([self.coded.row_at.get(position, -1) for position in positions.tolist()])
        is_coded = coded_rows >= 0
        predictions.classes[is_coded] = self.held_out.classes[coded_rows[is_coded]]
        predictions.probabilities[is_coded] = self.held_out.probabilities[coded_rows[is_coded]]
        return predictions


class Labeller:
    """Every variable's probe. They share the source, so a text is read once however many variables there are."""

    def __init__(
        self,
        probe_class: ProbeClass,
        representation: Representation,
        problem: Problem,
        probes: Sequence[VariableProbe],
        text_view: int | None,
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
        self._readers: list[list[Callable[[Sequence[NewRow]], Features]]] = []
        for make_views in representation.layers(problem):
            views = make_views(every_row)
            self._readers.append([view.later for view in views])
            for probe in probes:
                probe.add_layer(probe_class, views, training, unlabelled, representation.is_whole)
        for probe in probes:
            probe.finish()
        first = probes[0]
        self._distances = None
        if text_view is not None and first.coded.draw is None and len(first.rows) >= MIN_ROWS:
            self._distances = Distances(views[text_view].rows.inputs[first.rows], first.known, first.coded.is_drawn)

    @property
    def verdict_type(self) -> np.dtype[Any]:
        return verdict_type(len(self.probes), self.probes[0].known.classes)

    def judge(self, rows: Sequence[NewRow], start: int, ids: np.ndarray, measures_distance: np.ndarray) -> np.ndarray:
        """Returns the verdicts on the corpus's rows from `start` on. A row whose id is `NO_TEXT` gets no label."""
        verdicts = np.zeros(len(rows), self.verdict_type)
        verdicts["predicted"] = UNLABELLED
        verdicts["is_far"] = -1
        # Coded rows and placeholders are read too, so that a batch is the same in every round and is found in the
        # cache.
        read = np.flatnonzero([all(row.texts) for row in rows])
        if not len(read):
            return verdicts
        with_texts = [rows[index] for index in read.tolist()]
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


MOST_ROWS_FOR_TERMS = 8000
"""Shares need each row left out alone, whose time grows with the cube of their number."""
UNLABELLED_ROWS = 3000
LEAST_GAP_IN_BLANKS = 0.02


def check_can_label(model: Model, method: Method, layer: int | str | None) -> None:
    if model.id == MAJORITY:
        raise InputError(f"{MAJORITY} reads no text; name a model or {TFIDF}.")
    if model.asks:
        raise InputError(
            f"{model.name} answers the shipped tasks' questions alone; column:NAME takes a model's guesses."
        )
    if not method.reads_whole_models:
        raise InputError(f"The {method.title} cannot label a corpus; leave out --probe.")
    if not isinstance(layer, int) and layer not in (None, "last"):
        raise InputError(f"--layer is a layer's number or 'last', and not '{layer}'.")
    if isinstance(layer, int) and model.parts:
        raise InputError(f"{model.name} joins sources whose layers need not match; use --layer last, or leave it out.")
    if any(member.entails for member in model.members) and not method.reads_codebook:
        raise InputError(f"{model.name} reads each text with a codebook's descriptions; leave out --probe.")


def _unlabelled_rows(corpus: Corpus) -> list[CorpusRow]:
    """Draws a fixed random sample of the corpus's rows. It is the same in every round, whichever rows are coded."""
    positions = np.flatnonzero(corpus.text_ids != NO_TEXT)
    return list(corpus.rows_at(np.random.default_rng(0).permutation(positions)[:UNLABELLED_ROWS].tolist()).values())


def _column_of_guesses(
    task: Task | None, name: str, coded: CodedRows, corpus: Corpus, unlabelled: list[CorpusRow]
) -> ColumnValues:
    """Reads a column of guesses for the whole corpus, so that a bad cell is refused before any model loads."""
    classes = coded.dataset.classes
    if task:
        check_is_not_the_answer(task, name)
    guesses = Guesses.named(name, lambda columns: has_columns(corpus.names, columns), classes, task)
    places = column_positions(corpus.names, guesses.columns, corpus.file.name)
    of_coded_rows: dict[int, Any] = dict.fromkeys(coded.positions.tolist())
    is_counted = (corpus.text_ids != NO_TEXT) & ~np.isin(corpus.text_ids, coded.unlabelled_ids)
    others_are_blank = []
    for position, row in enumerate(corpus.rows()):
        if all(row.texts):
            guess = guesses.probabilities(
                [row.values[index] for index in places], f"{corpus.file.name}, line {row.line}"
            )
            if position in of_coded_rows:
                of_coded_rows[position] = guess
            elif is_counted[position]:
                others_are_blank.append(guess.min() == guess.max())
    of_coded = list(map(of_coded_rows.get, coded.positions.tolist()))
    if task and (coded.positions < 0).any():
        # Rows that the corpus lacks have their guesses in the coded file.
        elsewhere = np.flatnonzero(coded.positions < 0) if coded.draw else np.arange(len(of_coded))
        texts = [coded.dataset.rows[index].texts for index in elsewhere]
        for index, guess in zip(elsewhere, guesses_in(task, name, classes, texts).values, strict=True):
            of_coded[index] = guess
    if others_are_blank and coded.is_drawn.any():
        _check_guessed_alike(name, np.ptp(np.array(of_coded), axis=1) == 0, others_are_blank, coded.weights, corpus)
    column = ColumnValues("guesses", np.zeros(0), guesses, corpus.names)
    return replace(column, values=np.array([*of_coded, *column.of_later([row.values for row in unlabelled])]))


def _check_guessed_alike(
    name: str, coded_are_blank: np.ndarray, others_are_blank: Sequence[bool], weights: np.ndarray, corpus: Corpus
) -> None:
    """Refuses guesses that are missing more often in one part of the corpus.

    The coded rows say how good the guesses are only if they have guesses as often as the other rows do.
    """
    of_coded = np.average(coded_are_blank, weights=weights)
    of_others = np.mean(others_are_blank)
    rows = round(weights.sum() ** 2 / np.square(weights).sum())
    counts = [
        [round(share * size), round((1 - share) * size)]
        for share, size in ((of_coded, rows), (of_others, len(others_are_blank)))
    ]
    if abs(of_coded - of_others) > LEAST_GAP_IN_BLANKS and fisher_exact(counts).pvalue < FALSE_ALARM:
        raise InputError(
            f"column:{name} has no guess for {of_others:.0%} of the uncoded rows of {corpus.file.name}, and for "
            f"{of_coded:.0%} of the coded ones, so those say nothing about the rest. Get a guess for every row, or "
            "label with a model that reads the texts."
        )


def probes_on_shared_rows(variables: Sequence[CodedRows]) -> tuple[list[tuple[str, ...]], list[VariableProbe]]:
    """The texts of every row that is coded for any variable, and each variable's probe on its own rows among them."""
    numbers: dict[tuple[tuple[str, ...], int], int] = {}
    probes = []
    for coded in variables:
        copies = Counter[tuple[str, ...]]()
        rows = []
        for row in coded.dataset.rows:
            copies[row.texts] += 1
            rows.append(numbers.setdefault((row.texts, copies[row.texts]), len(numbers)))
        probes.append(VariableProbe(coded, np.array(rows, int)))
    return [texts for texts, _ in numbers], probes


def fit(
    model: Model,
    method: Method,
    task: Task | None,
    variables: Sequence[CodedRows],
    corpus: Corpus,
    codebook: Codebook | None,
    layer: int | str | None,
    options: Options,
) -> tuple[Labeller, Model]:
    """Fits the probes. Returns the model too, since values that a user brings get their revision here."""
    # Guesses and codebooks are allowed only with a single variable, so they can use the first.
    coded = variables[0]
    dataset = coded.dataset
    if len(dataset.rows) > MOST_ROWS_FOR_TERMS and any(member.id in (TFIDF, TYPING) for member in model.members):
        raise InputError(f"Word counts can label from at most {MOST_ROWS_FOR_TERMS:,} coded rows; use a model.")
    unlabelled = _unlabelled_rows(corpus) if codebook or model.has_guesses else []
    coded_texts, probes = probes_on_shared_rows(variables)
    texts, sides = each_text_once([*coded_texts, *(row.texts for row in unlabelled)])
    max_tokens = options.max_tokens or (task.card.max_tokens if task else DEFAULT_MAX_TOKENS)
    in_windows = not options.max_tokens and (task is None or task.reads_whole_texts)
    layers = [layer] if isinstance(layer, int) else layer or "whole"
    descriptions = codebook.of(dataset.classes) if codebook else ()
    request = ReadRequest(corpus.file.name, texts, max_tokens, layers, in_windows, dataset.classes, descriptions)
    model = with_columns(model, lambda name: _column_of_guesses(task, name, coded, corpus, unlabelled))
    model = with_vectors_known(model, request)
    source = open_source(model, choose_device(options.device), options.precision, options.batch_tokens)

    problem = Problem(request.task, examples_of(dataset), texts, sides, [0], [])
    representation, _ = source.read(request)
    text_view = next((index for index, member in enumerate(model.members) if not member.is_column), None)
    assert method.load_probe
    return Labeller(method.load_probe(), representation, problem, probes, text_view), model
