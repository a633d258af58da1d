"""The commands about tasks and their files: `bench tasks`, `bench data` and `bench cache`."""

import json
from pathlib import Path
from typing import Any

import click

from bench.cli import options
from bench.console import command_line, notice, readable_size
from bench.errors import BenchError, InputError


@click.group(invoke_without_command=True)
@click.pass_context
def tasks(context: click.Context) -> None:
    """List, show, validate and write task cards."""
    if context.invoked_subcommand is None:
        context.invoke(list_tasks)


@tasks.command("list")
def list_tasks() -> None:
    """List the built-in tasks and their suites."""
    from tabulate import tabulate

    from bench.tasks.catalog import card_fields, card_files, suites

    rows = [
        [name, card_fields(path)["title"], ", ".join(suite for suite, ids in suites().items() if name in ids)]
        for name, path in sorted(card_files().items())
    ]
    click.echo(tabulate(rows, ["task", "title", "suites"]))


@tasks.command()
@click.argument("task", metavar="ID|CARD.yaml")
def show(task: str) -> None:
    """Print a card, with what it inherits filled in."""
    from bench.tasks.task import card_text, load_task

    click.echo(card_text(load_task(task).card), nl=False)


@tasks.command()
@click.argument("cards", nargs=-1, metavar="[CARD.yaml]...")
def validate(cards: tuple[str, ...]) -> None:
    """Check cards against the schema (all built-in ones by default). `bench data check` reads their data."""
    from bench.tasks.catalog import card_files
    from bench.tasks.task import load_task

    for name in cards or card_files():
        click.echo(f"{load_task(name).id}: valid")


@tasks.command()
@click.argument("name", required=False, metavar="[ID|CARD.yaml]")
@options.coded_data
@options.test_data
@click.option("--output", type=click.Path(path_type=Path), help="The card to write.  [default: ID.yaml]")
def new(name: str | None, output: Path | None, **given: Any) -> None:
    """Write a card for your own data file."""
    from bench.tasks.dataset import prepare
    from bench.tasks.labels import NumbersAsLabels
    from bench.tasks.reader import each_variable
    from bench.tasks.task import write_card

    task = options.take_own_data(given)
    if task is None:
        raise InputError("Name the table with --data, and its columns with --text-column and --label-column.")
    named = Path(name or task.id)
    path = output or named
    if path.suffix.lower() not in (".yaml", ".yml"):
        path = path / f"{named.name}.yaml" if output else Path(f"{path}.yaml")
    task_id = named.stem if named.suffix.lower() in (".yaml", ".yml") else named.name
    if task.card.label.is_several:
        each_variable(task)
        write_card(task.card.model_copy(update={"id": task_id}), None, path)
        click.echo(f"Wrote {path}. Label a corpus with: bench label --task {command_line(path)}")
        return
    try:
        classes = list(prepare(task).label_counts)
        advice = ""
    except NumbersAsLabels:
        classes = None
        advice = " Give its label `ranges:`, such as {young: {below: 35}, old: {above: 45}}."
    write_card(task.card.model_copy(update={"id": task_id}), classes, path)
    click.echo(f"Wrote {path}.{advice} Score it with: bench run --model MODEL --task {command_line(path)}")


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
    from bench.runs.options import select_tasks
    from bench.tables.printing import render
    from bench.tasks.catalog import card_files
    from bench.tasks.files import is_accepted, missing_sources

    rows = []
    for task in select_tasks(suite, names or ([] if suite else sorted(card_files()))).tasks:
        missing = missing_sources(task)
        consent = task.card.consent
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
    from bench.runs.options import prepare_all, select_tasks
    from bench.tasks.files import remember_accepted_terms

    selection = select_tasks(suite, names + tasks)
    remember_accepted_terms(accept_terms, selection.tasks)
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
    from bench.tasks.files import add_files, missing_sources
    from bench.tasks.task import load_task

    loaded = load_task(task)
    add_files(loaded, files)
    missing = ", ".join(Path(str(source.file)).name for source in missing_sources(loaded))
    click.echo(f"{loaded.id}: added; " + (f"still missing {missing}" if missing else "all its files are here"))


def _prepared(name: str | None, accept_terms: tuple[str, ...], given: dict[str, Any]) -> tuple[Any, Any]:
    from bench.tasks.dataset import prepare
    from bench.tasks.files import remember_accepted_terms

    task = options.one_task(name, given)
    remember_accepted_terms(accept_terms, [task])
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
    from bench.probes.folds import FOLDS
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
    from bench.outputs import Output
    from bench.probes.problem import described
    from bench.tasks.catalog import reference_texts
    from bench.tasks.guesses import read_codebook
    from bench.tasks.reader import files_of

    task, dataset = _prepared(name, accept_terms, given)
    file = Output(output, "texts", [*files_of(task), task.card_path])
    distinct = dict.fromkeys(text for row in (dataset.splits[split] if split else dataset.rows) for text in row.texts)
    if codebook:
        descriptions = read_codebook(codebook, codebook_encoding).descriptions
        distinct |= dict.fromkeys(described(name, text) for name, text in descriptions.items() if text)
        distinct |= dict.fromkeys(reference_texts())
    file.write("".join(json.dumps({"text": text}) + "\n" for text in distinct).encode())
    click.echo(f"Wrote {len(distinct):,} texts to {output}.")


@click.group(invoke_without_command=True)
@click.pass_context
def cache(context: click.Context) -> None:
    """Show and free the space that features and data take."""
    if context.invoked_subcommand is None:
        context.invoke(list_entries)


@cache.command("list")
def list_entries() -> None:
    """Show what the cache holds."""
    from tabulate import tabulate

    from bench.storage import cache_dir, cache_entries

    sized_entries = [(entry, entry.size) for entry in cache_entries()]
    if sized_entries:
        click.echo(
            tabulate(
                [[entry.kind, entry.about, readable_size(size)] for entry, size in sized_entries],
                ["kind", "of", "size"],
            )
        )
    click.echo(f"{readable_size(sum(size for _, size in sized_entries))} in {cache_dir()}")


@cache.command()
@click.option("--model", help="Only this model's features, named as `bench cache list` names it.")
@click.option("--downloads", is_flag=True, help="Downloaded data too.")
def clear(model: str | None, downloads: bool) -> None:
    """Delete what can be computed again. Results, added files and accepted terms stay."""
    from bench.storage import KEPT, cache_entries

    if model:
        chosen = [
            entry for entry in cache_entries() if entry.kind == "features" and entry.about.lower() == model.lower()
        ]
        if not chosen:
            raise InputError(f"The cache has no features of '{model}'; `bench cache list` shows what it has.")
    else:
        chosen = [
            entry for entry in cache_entries() if entry.kind not in KEPT or (downloads and entry.kind == "downloads")
        ]
    freed = sum(entry.size for entry in chosen)
    for entry in chosen:
        entry.remove()
    click.echo(f"Freed {readable_size(freed)}.")
