from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from bench.cli import options
from bench.console import notice


@click.command()
@options.results_folder
@click.option("--task", metavar="ID|CARD.yaml", help="For your own file, its name without the ending.")
@click.option("--output", type=options.folder, default="report", show_default=True, help="The folder to write.")
@options.shared_probe
@options.reading("Report on whole models, or on single layers.  [default: whole, if there are such results]")
@options.own_data
@click.option("--fingerprint", help="Chooses among results on different rows of one name.")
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
    """Write up one task's results: the answer, curves, errors by class and a methods paragraph. Loads no model.

    With --data or a card, it also lists the rows whose labels look wrong. The columns default to those of the run.
    """
    from bench.analysis.choosing import DataChoice
    from bench.cards.own_data import split_labels, task_id_of
    from bench.cards.task import load_task
    from bench.data.dataset import prepare
    from bench.report.build import PAGE, write_report
    from bench.report.runs import choose_runs, task_named
    from bench.results.store import load_all

    own_rows = load_task(task) if task and task.lower().endswith((".yaml", ".yml")) else None
    stored, named = load_all(results), own_rows.id if own_rows else task or given["data"]
    ids = {each.result.task.id for each in stored}
    task_id = task_named(stored, named if named is None or named in ids else task_id_of(named))
    kept = [label for labels in given["keep_labels"] for label in split_labels(labels)]
    choice = DataChoice(given["label_column"], given["text_columns"], fingerprint, kept)
    runs = choose_runs(stored, task_id, probe, choice, layers)
    if given["data"] and not own_rows:
        own_rows = options.take_own_data(_with_the_runs_options(given, runs.ranked[0].result.task.read_from))
    if own_rows and not fingerprint:
        # The file itself says which of several results on its name are meant.
        its_rows = prepare(own_rows).fingerprint
        if any(each.result.task.fingerprint == its_rows for each in stored):
            runs = choose_runs(stored, task_id, probe, replace(choice, fingerprint=its_rows), layers)
    click.echo("\n".join(write_report(runs, own_rows, doubts, output)))
    for note in runs.notes:
        notice(note)
    notice(f"The report is {output / PAGE}.")


def _with_the_runs_options(given: dict[str, Any], read: Any) -> dict[str, Any]:
    from bench.results.escape import csv_line

    if read is None:
        return given
    beside = Path(given["data"]).with_name(read.files["test"]) if "test" in read.files else None
    recorded = {
        "text_columns": read.text,
        "label_column": read.label,
        "vote_columns": csv_line(read.votes),
        "coder_column": read.coder,
        "group_column": next(iter(read.group), None),
        "test_data": beside,
        "keep_labels": [csv_line(read.kept_labels)],
        "missing": [csv_line(read.missing)],
        "where": read.where,
        "random_sample": read.random_sample,
        "id_column": read.id_column,
    }
    if not given["encoding"]:
        recorded |= {f"{split}_encoding": read.encodings.get(split) for split in ("train", "test")}
    return given | {name: value for name, value in recorded.items() if not given[name]}
