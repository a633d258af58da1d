"""The commands for a user's own corpus: `bench sample`, `bench label` and `bench report`."""

import json
from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from bench.cli import options
from bench.console import notice
from bench.errors import InputError

existing_file = click.Path(exists=True, dir_okay=False, path_type=Path)
BY = "COLUMN, COLUMN:10 for bins of ten years, or COLUMN:A,B,C for an order. Give it twice for two columns."


@click.command()
@options.single("--data", required=True, type=existing_file, help="The corpus: a table with a row for each text.")
@click.option(
    "--text-column", "text_columns", multiple=True, required=True, help="Its column of texts; twice for pairs."
)
@click.option("--rows", type=click.IntRange(1, 100_000), required=True, help="How many to draw.")
@click.option("--by", multiple=True, help=f"Draw equally many from each group: {BY}")
@options.single("--group-column", help="The column that names documents. Draw whole ones, until there are --rows rows.")
@click.option("--seed", type=click.IntRange(0, 2**31), default=0, show_default=True)
@options.single("--after", type=existing_file, metavar="SHEET", help="Draw the rows that come next after this sheet's.")
@click.option("--after-encoding", help="That sheet's encoding, if it is not UTF-8.")
@click.option("--encoding", help="The corpus's encoding, if it is not UTF-8.")
@click.option("--output", type=options.file, required=True, help="The sheet to fill in: a .csv or .xlsx file.")
def sample(data: Path, text_columns: tuple[str, ...], encoding: str | None, **request: Any) -> None:
    """Draw the rows to code. Add your labels to the sheet, and give it to `bench label` as --data."""
    from bench.coding.sheet import SheetRequest, draw_sheet
    from bench.tables.cells import TableFile, TableSource

    file = TableFile(data, data.name, text_columns, TableSource(file=data.name, encoding=encoding))
    click.echo(draw_sheet(file, SheetRequest(**request)))


@click.command(cls=options.GroupedOptions)
@click.option("--model", "source", required=True, help="As for `bench run`, such as baseline:tfidf.")
@options.how_to_read_a_model
@options.single(
    "--task", "card", metavar="CARD.yaml", help="A card from `bench tasks new`, in place of --data and its options."
)
@options.coded_data
@options.probe("linear")
@options.codebook
@options.single("--unlabelled", "--unlabeled", required=True, type=existing_file, help="The corpus to label.")
@click.option("--unlabelled-text-column", "columns", multiple=True, help="If it is named otherwise there.")
@click.option("--unlabelled-encoding", help="The encoding of --unlabelled alone.")
@click.option(
    "--output", type=options.file, required=True, help="Its labelled copy: .csv, .xlsx, .dta, .sav or .parquet."
)
@click.option("--by", multiple=True, help=f"Give shares by group: {BY}")
@click.option("--write-up", type=options.folder, help="Write tables, a figure and a methods paragraph to this folder.")
@click.option("--name", help="Start the new columns' names with this, as for a second variable.")
@click.option("--code-next", type=options.file, help="Also write the rows most worth coding next to this file.")
@click.option("--code-next-rows", type=click.IntRange(1, 100_000), default=50, show_default=True)
@click.option(
    "--layer",
    metavar="N|last",
    callback=lambda _, __, typed: int(typed) if typed and typed.isdecimal() else typed,
    help="Read this layer alone.  [default: the whole model]",
)
@click.option("--max-tokens", type=int, help="Cut texts here.  [default: they are read whole]")
@options.where_to_run
@options.as_json
def label(
    source: str,
    card: str | None,
    unlabelled: Path,
    columns: tuple[str, ...],
    unlabelled_encoding: str | None,
    as_json: bool,
    **given: Any,
) -> None:
    """Learn your coding from --data or a --codebook, and label a corpus. The same command resumes after Ctrl-C.

    The output is model-labelled. Do not use it to profile people.
    """
    from bench.models.identity import ModelOptions
    from bench.tables.cells import TableFile, TableSource
    from bench.tasks.own_data import check_shared_encoding, own_card

    encoding = unlabelled_encoding or given["encoding"]
    text_columns = given["text_columns"]
    wanted = columns or text_columns
    if given["data"] is None:
        # Without --data, --text-column and --encoding describe the corpus.
        given |= {"text_columns": (), "encoding": None, "random_sample": given["random_sample"] and bool(card)}
    elif not unlabelled_encoding:
        check_shared_encoding(unlabelled, encoding, "--unlabelled-encoding")
        if not given["train_encoding"] and Path(given["data"]).is_file():
            check_shared_encoding(Path(given["data"]), given["encoding"], "--train-encoding")
    # These two options only say how the rows were sampled, so they are allowed with a card.
    about_sample = {name: given.pop(name) for name in ("random_sample", "id_column") if card}
    task = options.take_own_data(given)
    how_to_read = options.take(ModelOptions, given)
    if card:
        if task or text_columns:
            raise InputError("A card names the coded file and its columns, so --task takes no --data or --text-column.")
        task = own_card(card, **about_sample)
        wanted = wanted or task.card.text
    if not wanted:
        raise InputError("Name the column of texts with --text-column.")
    file = TableFile(
        unlabelled,
        unlabelled.name,
        wanted,
        TableSource(file=unlabelled.name, encoding=encoding),
        "--unlabelled-encoding",
    )

    from bench.coding.label import LabelOptions, label_file
    from bench.coding.summary import describe
    from bench.models.resolve import resolve_source
    from bench.runs.options import parse_options

    request = options.take(LabelOptions, given)
    model = resolve_source(source, how_to_read)
    summary = label_file(model, task, file, request, parse_options(**given, models=[model]))
    click.echo(json.dumps(summary) if as_json else f"Wrote {request.output}: {describe(summary)}")
    for line in summary["warnings"]:
        notice(line)
    if request.code_next:
        notice(f"The closest calls, which are most worth coding next, are in {request.code_next}.")


@click.command()
@options.results_folder
@click.option("--task", metavar="ID|CARD.yaml", help="For your own file, its name without the ending.")
@click.option("--output", type=options.folder, default="report", show_default=True, help="The folder to write.")
@options.shared_probe
@options.reading("Report on whole models, or on single layers.  [default: whole, if there are such results]")
@options.own_data
@click.option("--fingerprint", help="Picks the version of the data, if a task has results on several.")
@click.option("--doubts", type=click.IntRange(1, 100_000), default=20, show_default=True, help="How many to list.")
def report(
    results: Path,
    task: str | None,
    output: Path,
    probe: str | None,
    layers: Any,
    fingerprint: str | None,
    doubts: int,
    **given: Any,
) -> None:
    """Write up one task's results as a page.

    It has the answer, curves, errors by class and a methods paragraph, and loads no model.

    With --data or a card, it also lists the rows whose labels look wrong. The columns default to those of the run.
    """
    from bench.coding.report import PAGE, write_report
    from bench.results.select import DataChoice
    from bench.results.store import load_all
    from bench.results.summary import choose_runs, task_named
    from bench.tasks.dataset import prepare
    from bench.tasks.own_data import split_labels, task_id_of
    from bench.tasks.task import load_task

    own_task = load_task(task) if task and task.lower().endswith((".yaml", ".yml")) else None
    stored = load_all(results)
    named = own_task.id if own_task else task or given["data"]
    ids = {saved.result.task.id for saved in stored}
    task_id = task_named(stored, named if named is None or named in ids else task_id_of(named))
    kept = [label for labels in given["keep_labels"] for label in split_labels(labels)]
    choice = DataChoice(given["label_column"], given["text_columns"], fingerprint, kept)
    runs = choose_runs(stored, task_id, probe, choice, layers)
    if given["data"] and not own_task:
        own_task = options.take_own_data(_with_the_runs_options(given, runs.ranked[0].result.task.read_from))
    if own_task and not fingerprint:
        # The file itself says which of several results on its name are meant.
        file_fingerprint = prepare(own_task).fingerprint
        if any(saved.result.task.fingerprint == file_fingerprint for saved in stored):
            runs = choose_runs(stored, task_id, probe, replace(choice, fingerprint=file_fingerprint), layers)
    click.echo("\n".join(write_report(runs, own_task, doubts, output)))
    for note in runs.notes:
        notice(note)
    notice(f"The report is {output / PAGE}.")


def _with_the_runs_options(given: dict[str, Any], read: Any) -> dict[str, Any]:
    """Fills in the data options that the user left out, from the `ReadFrom` that the run stored."""
    from bench.tables.printing import csv_line

    if read is None:
        return given
    test_file = Path(given["data"]).with_name(read.files["test"]) if "test" in read.files else None
    recorded = {
        "text_columns": read.text,
        "label_column": read.label,
        "vote_columns": csv_line(read.votes),
        "coder_column": read.coder,
        "group_column": next(iter(read.group), None),
        "test_data": test_file,
        "keep_labels": [csv_line(read.kept_labels)],
        "missing": [csv_line(read.missing)],
        "where": read.where,
        "random_sample": read.random_sample,
        "id_column": read.id_column,
    }
    if not given["encoding"]:
        recorded |= {f"{split}_encoding": read.encodings.get(split) for split in ("train", "test")}
    return given | {name: value for name, value in recorded.items() if not given[name]}
