"""`bench label`. It reads the corpus three times: to check it, to label its rows, and to write them out."""

import hashlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial, reduce
from pathlib import Path

import numpy as np

from bench.coding.coded import (
    HOW_TO_GET_SHARES,
    CodedRows,
    check_can_teach,
    coded_rows,
    no_coded_rows,
    refuse_author_tasks,
)
from bench.coding.copy import (
    FEWEST_DOCUMENTS,
    AddedColumns,
    Verdicts,
    check_copy_can_be_made,
    closest_calls,
    has_too_few_documents,
    write_copy,
    write_rows_to_code,
)
from bench.coding.corpus import NO_TEXT, Corpus, CorpusRow, read_corpus, text_id
from bench.coding.labeller import Labeller, check_can_label, fit
from bench.coding.shares import tally
from bench.coding.summary import Summary, VariableFigures, measure, summarise
from bench.console import forget_notices, notice, progress
from bench.errors import InputError
from bench.models.devices import full_precision
from bench.models.identity import Model
from bench.outputs import Output, OutputFolder, claiming
from bench.probes import registry
from bench.probes.linear import mean_weights
from bench.results.intervals import NO_SIGN
from bench.results.names import named_weights
from bench.runs.options import Options
from bench.storage import digest
from bench.tables.cells import TableFile
from bench.tables.writing import check_fits
from bench.tasks.design import Advice, record_advice
from bench.tasks.guesses import Codebook, codebook_for, uncoded_classes
from bench.tasks.reader import each_variable, files_of, read_rows
from bench.tasks.rows import key_of
from bench.tasks.task import Task

ROWS_AT_ONCE = 1024
CHARACTERS_AT_ONCE = 2_000_000
DISTANCES_MEASURED = 1000
"""So many rows are enough to tell whether a corpus is far from the coded texts."""


@dataclass(frozen=True)
class LabelOptions:
    """Each field is the option of the same name."""

    output: Path
    code_next: Path | None = None
    code_next_rows: int = 50
    layer: int | str | None = None
    by: Sequence[str] = ()
    name: str | None = None
    write_up: Path | None = None


@full_precision()
def label_file(model: Model, task: Task | None, file: TableFile, request: LabelOptions, options: Options) -> Summary:
    """Returns what `bench label --json` prints. Without a task there are no coded rows, and the codebook does all."""
    forget_notices()
    if task and len(file.wanted) != len(task.card.text):
        raise InputError("Give --unlabelled-text-column as often as --text-column.")
    method = registry.probes()[options.probe]
    check_can_label(model, method, request.layer)
    inputs = [*(files_of(task) if task else ()), file.path]
    outputs = [Output(request.output, "labelled corpus", inputs)]
    if request.code_next:
        outputs.append(Output(request.code_next, "rows to code next", inputs))
    _check_outputs(outputs, request.write_up)
    if request.write_up:
        folder = OutputFolder(request.write_up, "write-up", _write_up_subject(task, file, request, options))
        folder.check()
    codebook = codebook_for(task, options.codebook) if task and method.reads_codebook else options.codebook
    with ExitStack() as claims:
        for output in outputs:
            claims.enter_context(claiming(output.path))
        variables, corpus = _read(task, file, request, codebook, has_guesses=bool(codebook) or model.has_guesses)
        separator = (task and task.card.label.separator) or ";"
        columns = partial(AddedColumns, variables, corpus, request.name, separator)
        for output in outputs:
            check_copy_can_be_made(corpus, columns(), output)

        labeller, model = fit(model, method, task, variables, corpus, codebook, request.layer, options)
        source = corpus.digest, list(file.wanted), file.source.encoding
        how = model.key, method.name, codebook and codebook.digest, request.layer, options.max_tokens
        # A file of vectors may have changed since, and costs nothing to read again.
        goes_on = not any(member.vectors for member in model.members)
        verdicts = Verdicts(request.output, digest([how, source, _fit_key(labeller)]), labeller.verdict_type, goes_on)
        notice(f"Labelling {len(corpus.text_ids):,} rows.")
        warnings = _judge_rows(corpus, labeller, verdicts)
        measured = [
            measure(probe, tally(verdicts.parts(), corpus, index, probe.known.classes))
            for index, probe in enumerate(labeller.probes)
        ]

        for output in outputs:
            output.check()
        has_shares = all(variable.shares for variable in measured)
        write_copy(outputs[0], corpus, verdicts.beside(corpus.rows()), columns(has_shares=has_shares))
        if request.code_next:
            coded_ids = [text_id(row.texts) for coded in variables for row in coded.dataset.rows]
            closest = closest_calls(verdicts.beside(corpus.rows()), coded_ids, request.code_next_rows)
            if task:
                record_advice(task, [Advice(key_of(row.texts)) for row, _ in closest])
            write_rows_to_code(outputs[1], corpus, closest, columns(has_coding=False))
        verdicts.remove()

    summary: Summary = {"model": model.name, "revision": model.revision or None, "probe": method.name}
    summary["layer_weights"] = named_weights(model, mean_weights([probe.mixture for probe in labeller.probes]))
    summary |= summarise(measured, corpus)
    summary["warnings"] = [*_warnings_about_figures(measured), *warnings]
    if request.write_up:
        from bench.coding.write_up import write_up

        write_up(folder, summary, model, method, _variable_name(task, request), corpus)
    return summary


def _variable_name(task: Task | None, request: LabelOptions) -> str | None:
    if request.name or not task or task.card.label.votes or task.card.label.columns:
        return request.name
    return task.card.label.column


def _write_up_subject(task: Task | None, file: TableFile, request: LabelOptions, options: Options) -> str:
    """Describes what is being labelled. A write-up replaces only an earlier one with the same description."""
    coding = f"'{task.card.label.column}' in {task.id}" if task else options.codebook and options.codebook.name
    return f"{file.name}, labelled from {coding}" + (f" as '{request.name}'" if request.name else "")


def _read(
    task: Task | None, file: TableFile, request: LabelOptions, codebook: Codebook | None, has_guesses: bool
) -> tuple[list[CodedRows], Corpus]:
    """Returns each variable's coded rows, and the corpus."""
    if task is None:
        if not codebook or len(codebook.descriptions) < 2 or len(file.wanted) > 1:
            raise InputError(
                "Name your coded file with --data and --label-column, or label single texts from a --codebook that "
                "lists all the classes; one may have an empty description."
            )
        corpus = read_corpus(file, request.by)
        return [no_coded_rows(sorted(codebook.descriptions), corpus)], corpus

    refuse_author_tasks(task)
    if any(source.split != "train" for source in task.card.sources):
        raise InputError(
            f"{task.id} has test or validation rows, and `bench label` learns from every coded row; join them."
        )
    if task.card.label.is_several and has_guesses:
        raise InputError("A codebook or a column of guesses gives a text one class, so it cannot take several labels.")
    described = codebook.descriptions if codebook else None
    tasks = each_variable(task)
    rows = [read_rows(variable, for_labelling=True, described=described) for variable in tasks]
    if not rows[0].label_counts:
        raise InputError(f"No row of {task.id} has a label yet; to label from the codebook alone, leave out --data.")
    corpus = read_corpus(file, request.by, rows[0].draw)
    variables = [coded_rows(variable, given, corpus) for variable, given in zip(tasks, rows, strict=True)]
    # A text is a placeholder only if no variable has it coded.
    unlabelled_ids = reduce(np.intersect1d, (coded.unlabelled_ids for coded in variables))
    variables = [replace(coded, unlabelled_ids=unlabelled_ids) for coded in variables]
    if codebook:
        (coded,) = variables
        uncoded = uncoded_classes(codebook, task, coded.dataset.classes)
        variables = [replace(coded, dataset=replace(coded.dataset, uncoded_classes=uncoded))]

    notes = []
    for coded in variables:
        needs_no_more = has_guesses and len(coded.dataset.classes) > 1
        notes.append(coded.dataset.notes + ([] if needs_no_more else check_can_teach(task, coded)))
    for coded, its_notes in zip(variables, notes, strict=True):
        for note in its_notes:
            is_about_all = all(note in others for others in notes)
            notice(f"{task.id}: {note}" if is_about_all else f"{task.id}, {coded.label}: {note}", once=True)
    return variables, corpus


def _fit_key(labeller: Labeller) -> str:
    """Returns a key that changes whenever the saved verdicts would."""
    content = hashlib.sha256()
    for probe in labeller.probes:
        coded = probe.coded
        content.update(repr((coded.dataset.fingerprint, coded.dataset.classes)).encode())
        for values in (probe.held_out.probabilities.round(3), coded.is_drawn, coded.positions, coded.unlabelled_ids):
            content.update(values.tobytes())
    return content.hexdigest()


def _warnings_about_figures(variables: Sequence[VariableFigures]) -> list[str]:
    warnings = []
    for variable in variables:
        coded = variable.probe.coded
        if variable.accuracy and not variable.accuracy.has_signal:
            about = f"For '{coded.label}', there" if coded.label else "There"
            warnings.append(f"{about} is {NO_SIGN}, so these labels are no better than guesses.")
        if coded.dataset.rows and variable.why_no_shares not in (None, HOW_TO_GET_SHARES):
            is_about_all = all(other.why_no_shares == variable.why_no_shares for other in variables)
            warnings.append(
                str(variable.why_no_shares) if is_about_all else f"For '{coded.label}': {variable.why_no_shares}"
            )
        if variable.shares and has_too_few_documents(coded):
            warnings.append(
                "The copy has no corrected_ columns, since a regression on them needs at least "
                f"{FEWEST_DOCUMENTS} coded documents. --by compares groups with fewer."
            )
    return list(dict.fromkeys(warnings))


def _check_outputs(outputs: Sequence[Output], write_up: Path | None) -> None:
    for output in outputs:
        output.check()
        check_fits(output.path, 0, 0, None, "")
    if len({output.path.resolve() for output in outputs}) < len(outputs):
        raise InputError("--code-next and --output name the same file.")
    if write_up and any(output.path.resolve().is_relative_to(write_up.resolve()) for output in outputs):
        raise InputError("The write-up is made to be shared, and the output holds your texts; put it elsewhere.")


def _batches(rows: Iterable[CorpusRow]) -> Iterator[list[CorpusRow]]:
    batch = []
    characters = 0
    for row in rows:
        batch.append(row)
        characters += sum(map(len, row.texts))
        if len(batch) == ROWS_AT_ONCE or characters > CHARACTERS_AT_ONCE:
            yield batch
            batch = []
            characters = 0
    if batch:
        yield batch


def rows_to_measure(count: int) -> np.ndarray:
    return np.random.default_rng(0).random(count) * count < DISTANCES_MEASURED


def _judge_rows(corpus: Corpus, labeller: Labeller, verdicts: Verdicts) -> list[str]:
    """Labels every row that has no saved verdict yet. Returns a warning for each placeholder text, which gets none."""
    is_placeholder = np.isin(corpus.text_ids, labeller.probes[0].coded.unlabelled_ids)
    ids = np.where(is_placeholder, NO_TEXT, corpus.text_ids)
    measured = rows_to_measure(len(corpus.text_ids))
    first_rows: dict[int, CorpusRow] = {}
    has_started = False
    with progress("labelling", len(ids), " rows") as bar:
        for batch in _batches(corpus.rows()):
            part = slice(verdicts.count, verdicts.count + len(batch))
            for index in np.flatnonzero(is_placeholder[part]):
                first_rows.setdefault(corpus.text_ids[part][index], batch[index])
            if not verdicts.take_saved(batch):
                if verdicts.count and not has_started:
                    notice(f"Going on from row {verdicts.count + 1:,}.")
                has_started = True
                verdicts.add(batch, labeller.judge(batch, part.start, ids[part], measured[part]))
            bar.update(len(batch))
    return [
        f"{corpus.file.name}, line {row.line}, has the text {' | '.join(row.texts)[:60]}, which is in "
        f"{corpus.copies_of([its_id])[0]:,} rows and in no coded one. They are left unlabelled, and out of the "
        "shares; if it is a real answer, code it."
        for its_id, row in first_rows.items()
    ]
