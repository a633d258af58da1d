"""Reads the coded rows with a source, and fits a method on them."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.stats import fisher_exact

from bench.cards.schema import DEFAULT_MAX_TOKENS
from bench.cards.task import Task
from bench.data.codebook import Codebook
from bench.data.guesses import Column, Guesses, check_is_not_the_answer, guesses_in
from bench.data.layout import column_positions, has_columns
from bench.errors import InputError
from bench.labelling.coded import FALSE_ALARM, Coded
from bench.labelling.corpus import NO_TEXT, Corpus, Row
from bench.labelling.probe import Labeller, Probe
from bench.methods.method import Method
from bench.models.devices import choose_device
from bench.models.identity import MAJORITY, TFIDF, TYPING, Model
from bench.protocols.linear.inputs import each_text_once
from bench.protocols.problem import Problem
from bench.runner.jobs import examples_of, with_columns, with_vectors_known
from bench.runner.options import Options
from bench.sources.opening import open_source
from bench.sources.source import Request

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
    if not method.learner:
        raise InputError(f"The {method.title} cannot label a corpus; leave out --probe.")
    if not isinstance(layer, int) and layer not in (None, "last"):
        raise InputError(f"--layer is a layer's number or 'last', and not '{layer}'.")
    if isinstance(layer, int) and model.parts:
        raise InputError(f"{model.name} joins sources whose layers need not match; use --layer last, or leave it out.")
    if any(member.entails for member in model.members) and not method.reads_codebook:
        raise InputError(f"{model.name} reads each text with a codebook's descriptions; leave out --probe.")


def _unlabelled_rows(corpus: Corpus) -> list[Row]:
    """The same in every round, whichever rows are coded."""
    positions = np.flatnonzero(corpus.text_ids != NO_TEXT)
    return list(corpus.rows_at(np.random.default_rng(0).permutation(positions)[:UNLABELLED_ROWS].tolist()).values())


def _column(task: Task | None, name: str, coded: Coded, corpus: Corpus, unlabelled: list[Row]) -> Column:
    """Every guess in the corpus is read once here, so that a bad one is refused before any model loads."""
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
            guess = guesses.probabilities([row.values[at] for at in places], f"{corpus.file.name}, line {row.line}")
            if position in of_coded_rows:
                of_coded_rows[position] = guess
            elif is_counted[position]:
                others_are_blank.append(guess.min() == guess.max())
    of_coded = list(map(of_coded_rows.get, coded.positions.tolist()))
    if task and (coded.positions < 0).any():
        # Rows that the corpus lacks have their guesses in the coded file.
        elsewhere = np.flatnonzero(coded.positions < 0) if coded.draw else np.arange(len(of_coded))
        texts = [coded.dataset.rows[at].texts for at in elsewhere]
        for at, guess in zip(elsewhere, guesses_in(task, name, classes, texts).values, strict=True):
            of_coded[at] = guess
    if others_are_blank and coded.is_drawn.any():
        _check_guessed_alike(name, np.ptp(np.array(of_coded), axis=1) == 0, others_are_blank, coded.weights, corpus)
    column = Column("guesses", np.zeros(0), guesses, corpus.names)
    return replace(column, values=np.array([*of_coded, *column.of_later([row.values for row in unlabelled])]))


def _check_guessed_alike(
    name: str, coded_are_blank: np.ndarray, others_are_blank: Sequence[bool], weights: np.ndarray, corpus: Corpus
) -> None:
    """The coded rows say how good the guesses are only if they have guesses as often as the other rows do."""
    of_coded, of_others = np.average(coded_are_blank, weights=weights), np.mean(others_are_blank)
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


def probes_on_shared_rows(variables: Sequence[Coded]) -> tuple[list[tuple[str, ...]], list[Probe]]:
    """The texts of every row that is coded for any variable, and each variable's probe on its own rows among them."""
    numbers: dict[tuple[tuple[str, ...], int], int] = {}
    probes = []
    for coded in variables:
        copies = Counter[tuple[str, ...]]()
        rows = []
        for row in coded.dataset.rows:
            copies[row.texts] += 1
            rows.append(numbers.setdefault((row.texts, copies[row.texts]), len(numbers)))
        probes.append(Probe(coded, np.array(rows, int)))
    return [texts for texts, _ in numbers], probes


def fit(
    model: Model,
    method: Method,
    task: Task | None,
    variables: Sequence[Coded],
    corpus: Corpus,
    codebook: Codebook | None,
    layer: int | str | None,
    options: Options,
) -> tuple[Labeller, Model]:
    """Returns the model too, since values that a user brings get their revision here."""
    # Guesses and codebooks are for one variable, and then this is it.
    coded = variables[0]
    dataset = coded.dataset
    if len(dataset.rows) > MOST_ROWS_FOR_TERMS and any(member.id in (TFIDF, TYPING) for member in model.members):
        raise InputError(f"Word counts can label from at most {MOST_ROWS_FOR_TERMS:,} coded rows; use a model.")
    unlabelled = _unlabelled_rows(corpus) if codebook or model.has_guesses else []
    coded_texts, probes = probes_on_shared_rows(variables)
    texts, sides = each_text_once([*(Row(0, (), its) for its in coded_texts), *unlabelled])
    max_tokens = options.max_tokens or (task.card.max_tokens if task else DEFAULT_MAX_TOKENS)
    in_windows = not options.max_tokens and (task is None or task.reads_whole_texts)
    layers = [layer] if isinstance(layer, int) else layer or "whole"
    descriptions = codebook.of(dataset.classes) if codebook else ()
    request = Request(corpus.file.name, texts, max_tokens, layers, in_windows, dataset.classes, descriptions)
    model = with_columns(model, lambda name: _column(task, name, coded, corpus, unlabelled))
    model = with_vectors_known(model, request)
    source = open_source(model, choose_device(options.device), options.precision, options.batch_tokens)

    problem = Problem(request.task, examples_of(dataset), texts, sides, [0], [])
    subject, _ = source.read(request)
    text_view = next((at for at, member in enumerate(model.members) if member.origin != "column"), None)
    assert method.learner
    return Labeller(method.learner(), subject, problem, probes, text_view), model
