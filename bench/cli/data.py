import json
from pathlib import Path
from typing import Any

import click

from bench.cli import options
from bench.console import notice, readable_size
from bench.errors import BenchError


@click.group(invoke_without_command=True)
@click.pass_context
def data(context: click.Context) -> None:
    """See, download, supply and check the tasks' data."""
    if context.invoked_subcommand is None:
        context.invoke(status)


@data.command()
@click.argument("names", nargs=-1, metavar="[TASK]...")
@click.option("--suite")
def status(names: tuple[str, ...], suite: str | None) -> None:
    """Say which tasks have their files, and how to get the rest."""
    from bench.cards.catalog import card_files
    from bench.data.sources import missing_sources
    from bench.data.terms import is_accepted
    from bench.results.tables import render
    from bench.runner.selection import select_tasks

    rows = []
    for task in select_tasks(suite, names or ([] if suite else sorted(card_files()))).tasks:
        missing, consent = missing_sources(task), task.card.consent
        if not missing:
            rows.append([task.id, "here", ""])
        elif all(source.url for source in missing):
            terms = f" --accept-terms {consent.name}" if consent and not is_accepted(task) else ""
            size = readable_size(sum(source.size or 0 for source in missing))
            rows.append([task.id, f"{size} to download", f"bench data fetch {task.argument}{terms}"])
        else:
            rows.append([task.id, "not published", f"bench data add {task.argument} FILE..."])
    click.echo(render(["task", "files", "to get them"], rows, names=3))


@data.command()
@click.argument("names", nargs=-1, metavar="[TASK]...")
@options.which_tasks
def fetch(names: tuple[str, ...], suite: str | None, tasks: tuple[str, ...], accept_terms: tuple[str, ...]) -> None:
    """Download and prepare tasks' data, for a later run without a network."""
    from bench.data import terms
    from bench.runner.selection import prepare_all, select_tasks

    selection = select_tasks(suite, names + tasks)
    terms.accept_terms(accept_terms, selection.tasks)
    ready, _ = prepare_all(selection, strict=False)
    for task, dataset in ready:
        click.echo(f"{task.id}: ready, {len(dataset.rows):,} rows")
    if not ready:
        raise BenchError("No task's data could be had.")


@data.command()
@click.argument("task")
@click.argument("files", nargs=-1, required=True, type=click.Path(exists=True, path_type=Path))
def add(task: str, files: tuple[Path, ...]) -> None:
    """Check and keep your own copies of a task's files."""
    from bench.cards.task import load_task
    from bench.data.sources import add_files, missing_sources

    loaded = load_task(task)
    add_files(loaded, files)
    missing = ", ".join(Path(str(source.file)).name for source in missing_sources(loaded))
    click.echo(f"{loaded.id}: added; " + (f"still missing {missing}" if missing else "all its files are here"))


def _prepared(name: str | None, accept_terms: tuple[str, ...], given: dict[str, Any]) -> tuple[Any, Any]:
    from bench.data import terms
    from bench.data.dataset import prepare

    task = options.one_task(name, given)
    terms.accept_terms(accept_terms, [task])
    dataset = prepare(task)
    for note in dataset.notes:
        notice(f"{task.id}: {note}")
    return task, dataset


@data.command()
@click.argument("name", required=False, metavar="[TASK]")
@options.own_data
@options.accept_terms
@options.as_json
def check(name: str | None, accept_terms: tuple[str, ...], as_json: bool, **given: Any) -> None:
    """Print a task's row counts, classes and fingerprint. Loads no model."""
    from bench.protocols.folds import FOLDS
    from bench.results.standard import is_cross_validated

    task, dataset = _prepared(name, accept_terms, given)
    summary: dict[str, Any] = {"task": task.id} | dataset.summary()
    is_small = is_cross_validated(task.card, task.builtin, len(dataset.rows))
    if as_json:
        click.echo(json.dumps(summary | {"cross_validation": is_small}))
        return
    rows = summary["rows"]
    summary["splits"] = ", ".join(f"{split} {count:,}" for split, count in dataset.sizes.items())
    if is_small:
        summary["splits"] = (
            f"macro-F1 comes from {FOLDS}-fold cross-validation over all {len(dataset.rows):,} rows; "
            f"only mdl and finetune use {summary['splits']}"
        )
    summary["labels"] = ", ".join(f"{label} {n:,} ({n / rows:.2%})" for label, n in dataset.label_counts.items())
    for key, value in summary.items():
        click.echo(f"{key:<12} {value}")


@data.command()
@click.argument("name", required=False, metavar="[TASK]")
@options.own_data
@click.option(
    "--split", type=click.Choice(["train", "validation", "test"], case_sensitive=False), help="[default: all]"
)
@options.codebook
@click.option("--output", type=options.file, required=True, help="The JSON Lines file to write.")
@options.accept_terms
def texts(
    name: str | None,
    split: str | None,
    codebook: str | None,
    codebook_encoding: str | None,
    output: Path,
    accept_terms: tuple[str, ...],
    **given: Any,
) -> None:
    """Write a task's texts, each once, to embed elsewhere or to pre-train on. --codebook adds the texts it needs."""
    from bench.cards.catalog import reference_texts
    from bench.data.codebook import read_codebook
    from bench.data.reading import files_of
    from bench.outputs import Output
    from bench.sources.source import described

    task, dataset = _prepared(name, accept_terms, given)
    file = Output(output, "texts", [*files_of(task), task.card_path])
    distinct = dict.fromkeys(text for row in (dataset.splits[split] if split else dataset.rows) for text in row.texts)
    if codebook:
        descriptions = read_codebook(codebook, codebook_encoding).descriptions
        distinct |= dict.fromkeys(described(name, text) for name, text in descriptions.items() if text)
        distinct |= dict.fromkeys(reference_texts())
    file.write("".join(json.dumps({"text": text}) + "\n" for text in distinct).encode())
    click.echo(f"Wrote {len(distinct):,} texts to {output}.")
