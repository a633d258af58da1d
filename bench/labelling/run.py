"""Labels a file: reads it once to check it, once to judge its rows, and once to write them out."""

import hashlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from bench.analysis.verdict import NO_SIGN
from bench.cards.task import Task
from bench.console import forget_notices, notice, progress
from bench.data.cells import TableFile
from bench.data.codebook import Codebook, codebook_for, uncoded_classes
from bench.data.coders import agreement
from bench.data.reading import Given, files_of, read_rows
from bench.errors import InputError
from bench.labelling.code_next import closest_calls, remember_offer
from bench.labelling.coded import (
    HOW_TO_GET_SHARES,
    Coded,
    check_can_teach,
    from_own_file,
    from_sheet,
    no_coded_rows,
    refuse_author_tasks,
)
from bench.labelling.copy import AddedColumns, check_copy_can_be_made, write_copy, write_rows_to_code
from bench.labelling.corpus import NO_TEXT, Corpus, Row, read_corpus, text_id
from bench.labelling.fitting import check_can_label, fit
from bench.labelling.locating import MOSTLY
from bench.labelling.probe import Probe
from bench.labelling.shares import sampling_weights, tally
from bench.labelling.sheet import design_of
from bench.labelling.summary import Summary, summarise
from bench.labelling.verdicts import Verdicts
from bench.methods import registry
from bench.models.devices import full_precision
from bench.models.identity import Model
from bench.outputs import Output, OutputFolder, claiming
from bench.results.names import named_weights
from bench.results.sheets import check_fits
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
    code_next: Path | None = None
    code_next_rows: int = 50
    layer: int | str | None = None
    random_sample: bool = False
    by: Sequence[str] = ()
    name: str | None = None
    write_up: Path | None = None


@full_precision()
def label_file(model: Model, task: Task | None, file: TableFile, request: Request, options: Options) -> Summary:
    """Returns what `bench label --json` prints. Without a task there are no coded rows, and the codebook does all."""
    forget_notices()
    method = registry.probes()[options.probe]
    check_can_label(model, method, request.layer)
    inputs = [*(files_of(task) if task else ()), file.path]
    outputs = [Output(request.output, "labelled corpus", inputs)]
    if request.code_next:
        outputs.append(Output(request.code_next, "rows to code next", inputs))
    _check_outputs(outputs, request.write_up)
    if request.write_up:
        folder = OutputFolder(request.write_up, "write-up", _variable(task, file, request, options))
        folder.check()
    codebook = codebook_for(task, options.codebook) if task and method.reads_codebook else options.codebook
    with ExitStack() as claims:
        for output in outputs:
            claims.enter_context(claiming(output.path))
        given, coded, corpus = _read(task, file, request, codebook, has_guesses=bool(codebook) or model.has_guesses)
        added = _added_columns(coded, corpus, request.name)
        for output in outputs:
            check_copy_can_be_made(corpus, added, output)

        probe, model = fit(model, method, task, coded, corpus, codebook, request.layer, options)
        source = corpus.digest, list(file.wanted), file.source.encoding
        how = model.key, method.name, codebook and codebook.digest, request.layer, options.max_tokens
        summary = _label(model, probe, coded, corpus, added, request, outputs, [how, source])
    rows, classes = coded.dataset.rows, coded.dataset.classes
    predicted = {row.texts: classes[at] for row, at in zip(rows, probe.held_out.classes, strict=True)}
    about: Summary = {"model": model.name, "revision": model.revision or None, "probe": method.name}
    about["layer_weights"] = named_weights(model, probe.mixture.layer_weights)
    summary = about | summary | {"agreement": agreement(given.units, predicted) if given else None}
    if request.write_up:
        from bench.labelling.write_up import write_up

        write_up(folder, summary, model, method, coded, corpus)
    return summary


def _variable(task: Task | None, file: TableFile, request: Request, options: Options) -> str:
    """What is being labelled, in words. A write-up replaces only one of the same variable."""
    coding = f"'{task.card.label.column}' in {task.id}" if task else options.codebook and options.codebook.name
    return f"{file.name}, labelled from {coding}" + (f" as '{request.name}'" if request.name else "")


def _read(
    task: Task | None, file: TableFile, request: Request, codebook: Codebook | None, has_guesses: bool
) -> tuple[Given | None, Coded, Corpus]:
    if task is None:
        if not codebook or len(codebook.descriptions) < 2 or len(file.wanted) > 1:
            raise InputError(
                "Name your coded file with --data and --label-column, or label single texts from a --codebook that "
                "lists all the classes; one may have an empty description."
            )
        corpus = read_corpus(file, request.by)
        return None, no_coded_rows(sorted(codebook.descriptions), corpus), corpus

    refuse_author_tasks(task)
    design = design_of(task)
    given = read_rows(task, files_of(task), for_labelling=True, described=codebook.descriptions if codebook else None)
    if not given.label_counts:
        raise InputError(f"No row of {task.id} has a label yet; to label from the codebook alone, leave out --data.")
    corpus = read_corpus(file, request.by, design.by, design.format) if design else read_corpus(file, request.by)
    coded = (
        from_sheet(task, given, corpus, design) if design else from_own_file(task, given, corpus, request.random_sample)
    )
    if codebook:
        uncoded = uncoded_classes(codebook, task, coded.dataset.classes)
        coded = replace(coded, dataset=replace(coded.dataset, uncoded_classes=uncoded))
    needs_no_more = has_guesses and len(coded.dataset.classes) > 1
    for note in coded.dataset.notes + ([] if needs_no_more else check_can_teach(task, coded.dataset)):
        notice(f"{task.id}: {note}")
    return given, coded, corpus


def _added_columns(coded: Coded, corpus: Corpus, name: str | None) -> AddedColumns:
    classes, is_found = coded.dataset.classes, coded.positions[coded.is_sampled] >= 0
    is_corrected = not coded.why_no_sample and is_found.sum() >= max(1, MOSTLY * len(is_found))
    weights = sampling_weights(corpus, coded) / (is_found.mean() if is_corrected else 1)
    rows = zip(coded.positions.tolist(), coded.dataset.rows, weights.tolist(), strict=True)
    codes = {position: (classes.index(row.label), weight) for position, row, weight in rows if position >= 0}
    return AddedColumns(classes, name, codes, is_corrected)


def _label(
    model: Model,
    probe: Probe,
    coded: Coded,
    corpus: Corpus,
    added: AddedColumns,
    request: Request,
    outputs: Sequence[Output],
    key: object,
) -> Summary:
    f1, has_signal = probe.cross_validated(sampling_weights(corpus, coded)) if coded.dataset.rows else (None, True)
    notice((f"Cross-validated macro-F1: {f1.describe()}. " if f1 else "") + f"Labelling {len(corpus.text_ids):,} rows.")
    fitted = probe.held_out.probabilities.round(3), coded.is_sampled, coded.positions, coded.unlabelled_ids
    fit_key = hashlib.sha256(b"".join(values.tobytes() for values in fitted)).hexdigest()
    # A file of vectors may have changed since, and costs nothing to read again.
    goes_on = not any(member.vectors for member in model.members)
    verdicts = Verdicts(
        request.output, digest([key, coded.dataset.fingerprint, added.classes, fit_key]), len(added.classes), goes_on
    )
    warnings = _judge_rows(corpus, coded, probe, verdicts)
    summary = summarise(probe, f1, tally(verdicts.parts(), corpus, len(added.classes)), corpus, coded)

    closest = []
    if request.code_next:
        closest = closest_calls(verdicts.beside(corpus.rows()), coded.text_ids.tolist(), request.code_next_rows)
    for output in outputs:
        output.check()
    added = replace(added, is_corrected=added.is_corrected and not summary["why_no_shares"])
    write_copy(outputs[0], corpus, verdicts.beside(corpus.rows()), added)
    if request.code_next:
        remember_offer(coded.text_ids.tolist(), [text_id(row.texts) for row, _ in closest])
        write_rows_to_code(outputs[1], corpus, closest, added)
    verdicts.remove()

    if not has_signal:
        warnings.insert(0, f"There is {NO_SIGN}, so these labels are no better than guesses.")
    if f1 and summary["why_no_shares"] not in (None, HOW_TO_GET_SHARES):
        warnings.append(summary["why_no_shares"])
    return summary | {"warnings": warnings}


def _check_outputs(outputs: Sequence[Output], write_up: Path | None) -> None:
    for output in outputs:
        output.check()
        check_fits(output.path, 0, 0, None, "")
    if len({output.path.resolve() for output in outputs}) < len(outputs):
        raise InputError("--code-next and --output name the same file.")
    if write_up and any(output.path.resolve().is_relative_to(write_up.resolve()) for output in outputs):
        raise InputError("The write-up is made to be shared, and the output holds your texts; put it elsewhere.")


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


def _judge_rows(corpus: Corpus, coded: Coded, probe: Probe, verdicts: Verdicts) -> list[str]:
    """Returns a warning for each text that is left unlabelled."""
    is_placeholder = np.isin(corpus.text_ids, coded.unlabelled_ids)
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
                verdicts.add(batch, probe.judge(batch, part.start, ids[part], measured[part]))
            bar.update(len(batch))
    return [
        f"{corpus.file.name}, line {row.line}, has the text {' | '.join(row.texts)[:60]}, which is in "
        f"{corpus.copies_of([its_id])[0]:,} rows and in no coded one. They are left unlabelled, and out of the "
        "shares; if it is a real answer, code it."
        for its_id, row in first_rows.items()
    ]
