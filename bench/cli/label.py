import json
from pathlib import Path
from typing import Any

import click

from bench.cli import options
from bench.console import notice
from bench.errors import InputError

existing_file = click.Path(exists=True, dir_okay=False, path_type=Path)
BY = "COLUMN, COLUMN:10 for bins of ten years, or COLUMN:A,B,C for an order. Twice to cross two."


@click.command()
@options.single("--data", required=True, type=existing_file, help="The corpus: a table with a row for each text.")
@click.option(
    "--text-column", "text_columns", multiple=True, required=True, help="Its column of texts; twice for pairs."
)
@click.option("--rows", type=click.IntRange(1, 100_000), required=True, help="How many to draw.")
@click.option("--by", multiple=True, help=f"Draw as many from each group: {BY}")
@options.single("--group-column", help="The column that names documents. Draw whole ones, until there are --rows rows.")
@click.option("--seed", type=click.IntRange(0, 2**31), default=0, show_default=True)
@options.single("--after", type=existing_file, metavar="SHEET", help="Draw the rows that come next after this sheet's.")
@click.option("--after-encoding", help="That sheet's encoding, if it is not UTF-8.")
@click.option("--encoding", help="The corpus's encoding, if it is not UTF-8.")
@click.option("--output", type=options.file, required=True, help="The sheet to fill in: a .csv or .xlsx file.")
def sample(data: Path, text_columns: tuple[str, ...], encoding: str | None, **request: Any) -> None:
    """Draw the rows to code. Add your labels to the sheet, and give it to `bench label` as --data."""
    from bench.cards.schema import Source
    from bench.data.cells import TableFile
    from bench.labelling.sheet import SheetRequest, draw_sheet

    file = TableFile(data, data.name, text_columns, Source(file=data.name, encoding=encoding))
    click.echo(draw_sheet(file, SheetRequest(**request)))


@click.command()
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
    from bench.cards.own_data import check_shared_encoding, own_card
    from bench.cards.schema import Source
    from bench.data.cells import TableFile

    encoding = unlabelled_encoding or given["encoding"]
    text_columns = given["text_columns"]
    wanted = columns or text_columns
    if given["data"] is None:
        # Both then describe the corpus alone.
        given |= {"text_columns": (), "encoding": None, "random_sample": given["random_sample"] and bool(card)}
    elif not unlabelled_encoding:
        check_shared_encoding(unlabelled, encoding, "--unlabelled-encoding")
        if not given["train_encoding"] and Path(given["data"]).is_file():
            check_shared_encoding(Path(given["data"]), given["encoding"], "--train-encoding")
    # These say more about a card's rows, so they may stand beside it.
    about_sample = {name: given.pop(name) for name in ("random_sample", "id_column") if card}
    task = options.take_own_data(given)
    how_to_read = options.take_model_options(given)
    if card:
        if task or text_columns:
            raise InputError("A card names the coded file and its columns, so --task takes no --data or --text-column.")
        task = own_card(card, **about_sample)
        wanted = wanted or task.card.text
    if not wanted:
        raise InputError("Name the column of texts with --text-column.")
    if task and len(wanted) != len(task.card.text):
        raise InputError("Give --unlabelled-text-column as often as --text-column.")
    file = TableFile(
        unlabelled, unlabelled.name, wanted, Source(file=unlabelled.name, encoding=encoding), "--unlabelled-encoding"
    )

    from dataclasses import fields

    from bench.labelling.run import Request, label_file
    from bench.labelling.summary import describe
    from bench.models.resolve import resolve_source
    from bench.runner.options import parse_options

    request = Request(**{field.name: given.pop(field.name) for field in fields(Request)})
    model = resolve_source(source, how_to_read)
    found = label_file(model, task, file, request, parse_options(**given, models=[model]))
    click.echo(json.dumps(found) if as_json else f"Wrote {request.output}: {describe(found)}")
    for line in found["warnings"]:
        notice(line)
    if request.code_next:
        notice(f"The closest calls, which are most worth coding next, are in {request.code_next}.")
