"""Labels a file: reads it once to check it, once to judge its rows, and once to write them out."""

import hashlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from bench.analysis.signal import NO_SIGN
from bench.cards.task import Task
from bench.console import notice, progress
from bench.data.cells import TableFile
from bench.data.reading import files_of
from bench.errors import InputError
from bench.labelling.code_next import closest_calls, remember_offer
from bench.labelling.coded import Coded, read_given, settle
from bench.labelling.copy import check_copy_can_be_made, write_copy
from bench.labelling.corpus import NO_TEXT, Corpus, Row, read_corpus, text_id
from bench.labelling.probe import Probe
from bench.labelling.reading import ModelReading, Reading, WordReading
from bench.labelling.shares import placeholders, tally
from bench.labelling.summary import HOW_TO_GET_SHARES, summarise
from bench.labelling.verdicts import Verdicts
from bench.models.devices import choose_device
from bench.models.identity import MAJORITY, TFIDF, Model
from bench.models.opening import open_embedder
from bench.outputs import Output, claiming
from bench.protocols.problem import Problem
from bench.results.sheets import ENDINGS
from bench.runner.jobs import examples_of, sides_of
from bench.runner.options import Options
from bench.storage import digest

ROWS_AT_ONCE = 1024
CHARACTERS_AT_ONCE = 2_000_000
DISTANCES_MEASURED = 1000
"""So many rows are enough to tell whether a corpus is far from the coded texts."""


@dataclass(frozen=True)
class Request:
    """Each field is the option of the same name."""

    output: Path
    code_next: Path | None
    code_next_rows: int
    layer: int | None
    random_sample: bool


def label_file(model: Model, task: Task, file: TableFile, request: Request, options: Options) -> dict[str, Any]:
    """Returns what `bench label --json` prints."""
    outputs = [Output(request.output, "labelled corpus")]
    if request.code_next:
        outputs.append(Output(request.code_next, "rows to code next"))
    _check_outputs(outputs, [*files_of(task), file.path])
    with ExitStack() as claims:
        for output in outputs:
            claims.enter_context(claiming(output.path))
        given = read_given(task)
        corpus = read_corpus(file)
        coded = settle(task, given, corpus)
        for note in coded.dataset.notes:
            notice(f"{task.id}: {note}")
        for output in outputs:
            check_copy_can_be_made(corpus, coded.dataset.classes, output)
        whole = task.reads_whole_texts and not options.max_tokens
        max_tokens = options.max_tokens or task.card.max_tokens
        reading = _reading(model, problem_of(coded), request.layer, max_tokens, whole, options)
        return _label(model, coded, corpus, reading, request, outputs, None if whole else max_tokens)


def problem_of(coded: Coded) -> Problem:
    return Problem(coded.name, examples_of(coded.dataset), coded.dataset.texts, sides_of(coded.dataset), [0], [])


def _label(
    model: Model,
    coded: Coded,
    corpus: Corpus,
    reading: Reading,
    request: Request,
    outputs: Sequence[Output],
    cut_at: int | None,
) -> dict[str, Any]:
    classes, probe = coded.dataset.classes, Probe(problem_of(coded), reading, coded.text_ids, coded.was_offered)
    f1, has_signal = probe.cross_validated(coded.dataset.fingerprint)
    notice(f"Cross-validated macro-F1: {f1.describe()}. Labelling {len(corpus.text_ids):,} rows.")

    fit = hashlib.sha256(probe.held_out_probabilities.round(3).tobytes() + coded.was_offered.tobytes()).hexdigest()
    source = corpus.digest, list(corpus.file.wanted), corpus.file.source.encoding
    key = digest([model.key, coded.dataset.fingerprint, fit, request.layer, cut_at, source])
    # A file of vectors may have changed since, and costs nothing to read again.
    verdicts = Verdicts(request.output, key, len(classes), goes_on=not model.vectors)
    warnings = _judge_rows(corpus, probe, verdicts)
    found = tally(verdicts.parts(), len(classes))
    judged, closest = verdicts.beside(corpus.rows()), []
    if request.code_next:
        closest = closest_calls(verdicts.beside(corpus.rows()), coded.text_ids.tolist(), request.code_next_rows)
    for output in outputs:
        output.check()
    write_copy(outputs[0], corpus, judged, classes)
    if request.code_next:
        remember_offer(coded.text_ids.tolist(), [text_id(row.texts) for row, _ in closest])
        write_copy(outputs[1], corpus, closest, classes, with_lines=True)
    verdicts.remove()

    if not has_signal:
        warnings.insert(0, f"There is {NO_SIGN}, so these labels are no better than guesses.")
    if isinstance(reading, ModelReading) and reading.texts_cut:
        warnings.append(f"{reading.texts_cut:,} texts were cut short; without --max-tokens they are read whole.")
    summary = summarise(probe, f1, found, corpus, coded, request.random_sample)
    if summary["why_no_shares"] not in (None, HOW_TO_GET_SHARES):
        warnings.append(summary["why_no_shares"])
    return {"model": model.name, "revision": model.revision or None, **summary, "warnings": warnings}


def _check_outputs(outputs: Sequence[Output], inputs: Sequence[Path | None]) -> None:
    for output in outputs:
        output.check(inputs)
        if output.path.suffix.lower() not in ENDINGS:
            raise InputError(f"The name of {output.path} must end in {' or '.join(ENDINGS)}.")
    if len({output.path.resolve() for output in outputs}) < len(outputs):
        raise InputError("--code-next and --output name the same file.")


def _reading(
    model: Model, coded: Problem, layer: int | None, max_tokens: int, whole: bool, options: Options
) -> Reading:
    if model.id == MAJORITY:
        raise InputError(f"{MAJORITY} reads no text; name a model or {TFIDF}.")
    if model.is_baseline:
        return WordReading(coded)
    embedder = open_embedder(model, choose_device(options.device), options.precision, options.batch_tokens)
    return ModelReading(embedder, coded, layer, max_tokens, whole, cache=model.is_checkpoint)


def _batches(rows: Iterable[Row]) -> Iterator[list[Row]]:
    batch, characters = [], 0
    for row in rows:
        batch.append(row)
        characters += sum(map(len, row.texts))
        if len(batch) == ROWS_AT_ONCE or characters > CHARACTERS_AT_ONCE:
            yield batch
            batch, characters = [], 0
    if batch:
        yield batch


def rows_to_measure(count: int) -> np.ndarray:
    return np.random.default_rng(0).random(count) * count < DISTANCES_MEASURED


def _judge_rows(corpus: Corpus, probe: Probe, verdicts: Verdicts) -> list[str]:
    """Returns a warning for each text that is left unlabelled."""
    is_placeholder = np.isin(corpus.text_ids, placeholders(corpus, probe.text_ids))
    ids, measured = np.where(is_placeholder, NO_TEXT, corpus.text_ids), rows_to_measure(len(corpus.text_ids))
    first_rows: dict[int, Row] = {}
    has_started = False
    with progress("labelling", len(ids), " rows") as bar:
        for batch in _batches(corpus.rows()):
            part = slice(verdicts.count, verdicts.count + len(batch))
            for at in np.flatnonzero(is_placeholder[part]):
                first_rows.setdefault(corpus.text_ids[part][at], batch[at])
            if not verdicts.take_saved(batch):
                if verdicts.count and not has_started:
                    notice(f"Going on from row {verdicts.count + 1:,}.")
                has_started = True
                verdicts.add(batch, probe.judge([row.texts for row in batch], ids[part], measured[part]))
            bar.update(len(batch))
    return [
        f"{corpus.file.name}, line {row.line}, has the text {' | '.join(row.texts)[:60]}, which is in "
        f"{corpus.copies_of([its_id])[0]:,} rows and in no coded one. They are left unlabelled, and out of the "
        "shares; if it is a real answer, code it."
        for its_id, row in first_rows.items()
    ]
