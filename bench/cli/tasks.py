from pathlib import Path
from typing import Any

import click

from bench.cli import options
from bench.console import command_line
from bench.errors import InputError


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

    from bench.cards.catalog import card_fields, card_files, suites

    rows = [
        [name, card_fields(path)["title"], ", ".join(suite for suite, ids in suites().items() if name in ids)]
        for name, path in sorted(card_files().items())
    ]
    click.echo(tabulate(rows, ["task", "title", "suites"]))


@tasks.command()
@click.argument("task", metavar="ID|CARD.yaml")
def show(task: str) -> None:
    """Print a card, with what it inherits filled in."""
    from bench.cards.task import load_task
    from bench.cards.writing import card_text

    click.echo(card_text(load_task(task).card), nl=False)


@tasks.command()
@click.argument("cards", nargs=-1, metavar="[CARD.yaml]...")
def validate(cards: tuple[str, ...]) -> None:
    """Check cards against the schema (all built-in ones by default). `bench data check` reads their data."""
    from bench.cards.catalog import card_files
    from bench.cards.task import load_task

    for name in cards or card_files():
        click.echo(f"{load_task(name).id}: valid")


@tasks.command()
@click.argument("name", required=False, metavar="[ID|CARD.yaml]")
@options.coded_data
@options.test_data
@click.option("--output", type=click.Path(path_type=Path), help="The card to write.  [default: ID.yaml]")
def new(name: str | None, output: Path | None, **given: Any) -> None:
    """Write a card for your own data file."""
    from bench.cards.writing import write_card
    from bench.data.dataset import prepare
    from bench.data.labels import NumbersAsLabels
    from bench.data.reading import each_variable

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
        classes, advice = list(prepare(task).label_counts), ""
    except NumbersAsLabels:
        classes, advice = None, " Give its label `ranges:`, such as {young: {below: 35}, old: {above: 45}}."
    write_card(task.card.model_copy(update={"id": task_id}), classes, path)
    click.echo(f"Wrote {path}.{advice} Score it with: bench run --model MODEL --task {command_line(path)}")
