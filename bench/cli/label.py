import json
from pathlib import Path
from typing import Any

import click

from bench.cli import options
from bench.console import notice
from bench.errors import InputError


@click.command()
@click.option("--model", "name", required=True, help="As for `bench run`, or baseline:tfidf.")
@options.how_to_read_a_model
@options.own_data
@options.single(
    "--unlabelled",
    "--unlabeled",
    required=True,
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="The table to label.",
)
@click.option("--unlabelled-text-column", "columns", multiple=True, help="If it is named otherwise there.")
@click.option("--unlabelled-encoding", help="The encoding of --unlabelled alone.")
@click.option("--output", type=options.file, required=True, help="Its labelled copy: a .csv or .xlsx file.")
@click.option("--random-sample", is_flag=True, help="The coded rows were drawn at random from the corpus: give shares.")
@click.option("--code-next", type=options.file, help="Also write the rows most worth coding next to this file.")
@click.option("--code-next-rows", type=click.IntRange(1, 100_000), default=50, show_default=True)
@click.option("--layer", type=click.IntRange(0), help="[default: the last]")
@click.option("--max-tokens", type=int, help="Cut texts here.  [default: they are read whole]")
@options.where_to_run
@options.as_json
def label(
    name: str,
    unlabelled: Path,
    columns: tuple[str, ...],
    unlabelled_encoding: str | None,
    output: Path,
    random_sample: bool,
    code_next: Path | None,
    code_next_rows: int,
    layer: int | None,
    as_json: bool,
    **given: Any,
) -> None:
    """Learn your coding from --data, and label another file with it. The same command resumes after Ctrl-C.

    The output is model-labelled. Do not use it to profile people.
    """
    from bench.cards.own_data import check_shared_encoding
    from bench.cards.schema import Source
    from bench.data.cells import TableFile
    from bench.models.resolve import resolve_source
    from bench.runner.options import Options

    source = Source(file=unlabelled.name, encoding=unlabelled_encoding or given["encoding"])
    coded_file, shared_encoding = given["data"], None if given["train_encoding"] else given["encoding"]
    wanted = columns or given["text_columns"]
    task, how_to_read = options.take_own_data(given), options.take_model_options(given)
    if task is None:
        raise InputError("Name your coded file with --data, and its columns with --text-column and --label-column.")
    if len(wanted) != len(task.card.text):
        raise InputError("Give --unlabelled-text-column as often as --text-column.")
    file = TableFile(unlabelled, unlabelled.name, wanted, source, "--unlabelled-encoding")

    if not unlabelled_encoding:
        check_shared_encoding(unlabelled, source.encoding, "--unlabelled-encoding")
        check_shared_encoding(Path(coded_file), shared_encoding, "--train-encoding")

    from bench.labelling.run import Request, label_file
    from bench.labelling.summary import describe

    request = Request(output, code_next, code_next_rows, layer, random_sample)
    found = label_file(resolve_source(name, how_to_read), task, file, request, Options(**given))
    click.echo(json.dumps(found) if as_json else describe(found, output))
    for line in found["warnings"]:
        notice(line)
    if code_next:
        notice(f"The closest calls, which are most worth coding next, are in {code_next}.")
