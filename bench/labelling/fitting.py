"""Reads the coded rows with a source, and fits a method on them."""

from dataclasses import replace

import numpy as np

from bench.cards.schema import DEFAULT_MAX_TOKENS
from bench.cards.task import Task
from bench.data.codebook import Codebook
from bench.data.guesses import Column, Guesses, check_is_not_the_answer, guesses_in
from bench.data.labels import MIN_ROWS
from bench.data.layout import column_positions, has_columns
from bench.errors import InputError
from bench.labelling.coded import Coded
from bench.labelling.corpus import NO_TEXT, Corpus, Row
from bench.labelling.probe import Probe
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


def check_can_label(model: Model, method: Method, layer: int | None) -> None:
    if model.id == MAJORITY:
        raise InputError(f"{MAJORITY} reads no text; name a model or {TFIDF}.")
    if not method.learner:
        raise InputError(f"The {method.title} cannot label a corpus; leave out --probe.")
    if layer is not None and model.parts:
        raise InputError(f"{model.name} joins the last layers of its sources; leave out --layer.")
    if any(member.entails for member in model.members) and not method.reads_codebook:
        raise InputError(f"{model.name} reads each text with a codebook's descriptions; leave out --probe.")


def _unlabelled_rows(corpus: Corpus) -> list[Row]:
    """The same in every round, whichever rows are coded."""
    positions = np.flatnonzero(corpus.text_ids != NO_TEXT)
    return list(corpus.rows_at(np.random.default_rng(0).permutation(positions)[:UNLABELLED_ROWS].tolist()).values())


def _column(task: Task | None, name: str, coded: Coded, corpus: Corpus, unlabelled: list[Row]) -> Column:
    """Every guess in the corpus is read once here, so that a bad one is refused before any model loads."""
    classes, rows = coded.dataset.classes, [row.texts for row in coded.dataset.rows]
    if task:
        check_is_not_the_answer(task, name)
    keeps_some = bool(task and task.card.kept_labels)
    guesses = Guesses.named(name, lambda columns: has_columns(corpus.names, columns), classes, keeps_some)
    places, wanted = column_positions(corpus.names, guesses.columns, corpus.file.name), set(coded.positions.tolist())
    in_corpus: dict[int, np.ndarray] = {}
    for position, row in enumerate(corpus.rows()):
        if all(row.texts):
            its_guess = guesses.probabilities([row.values[at] for at in places], f"{corpus.file.name}, line {row.line}")
            in_corpus |= {position: its_guess} if position in wanted else {}
    if task and (coded.positions < 0).any():
        of_coded = list(guesses_in(task, name, classes, rows).values)
    else:
        of_coded = [in_corpus[position] for position in coded.positions.tolist()]
    column = Column("guesses", np.zeros(0), guesses, corpus.names)
    return replace(column, values=np.array([*of_coded, *column.of_later([row.values for row in unlabelled])]))


def fit(
    model: Model,
    method: Method,
    task: Task | None,
    coded: Coded,
    corpus: Corpus,
    codebook: Codebook | None,
    layer: int | None,
    options: Options,
) -> tuple[Probe, Model]:
    """Returns the model too, since values that a user brings get their revision here."""
    dataset = coded.dataset
    if len(dataset.rows) > MOST_ROWS_FOR_TERMS and any(member.id in (TFIDF, TYPING) for member in model.members):
        raise InputError(f"Word counts can label from at most {MOST_ROWS_FOR_TERMS:,} coded rows; use a model.")
    unlabelled = _unlabelled_rows(corpus) if codebook or model.has_guesses else []
    if codebook and len(dataset.rows) + len(unlabelled) < MIN_ROWS:
        raise InputError(f"A codebook sets each text beside the others, and so needs at least {MIN_ROWS} of them.")
    texts, sides = each_text_once([*(Row(0, (), row.texts) for row in dataset.rows), *unlabelled])

    max_tokens = options.max_tokens or (task.card.max_tokens if task else DEFAULT_MAX_TOKENS)
    whole = not options.max_tokens and (task is None or task.reads_whole_texts)
    layers = [layer] if layer is not None and model.gives_vectors else "last"
    descriptions = codebook.of(dataset.classes) if codebook else ()
    request = Request(corpus.file.name, texts, max_tokens, layers, whole, dataset.classes, descriptions)
    model = with_columns(model, lambda name: _column(task, name, coded, corpus, unlabelled))
    model = with_vectors_known(model, request)
    source = open_source(model, choose_device(options.device), options.precision, options.batch_tokens)

    examples = examples_of(dataset)
    problem = Problem(request.task, examples, texts, sides, [0], [])
    views = next(source.read(request)[0].layers(problem))(np.arange(len(sides)))
    text_view = next((at for at, member in enumerate(model.members) if member.origin != "column"), None)
    assert method.learner
    return Probe(method.learner(), views, examples.known(examples.train), coded, text_view), model
