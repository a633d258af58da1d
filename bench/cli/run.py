from typing import Any

import click

from bench.cli import options
from bench.console import notice


@click.command()
@click.option("--model", "names", multiple=True, required=True, metavar="ID|FOLDER", help="Can be repeated.")
@click.option("--revision", help="A Hub branch, tag or commit.  [default: main]")
@click.option("--tokenizer", metavar="ID|FOLDER", help="For a model that comes without one.")
@click.option("--trust-remote-code", is_flag=True, help="Run the Python code in the model's repository.")
@options.which_tasks
@options.own_data
@options.how_to_run
@options.where_to_run
@options.output_folder
@click.option("--dry-run", is_flag=True, help="Print the plan and stop.")
@options.as_json
def run(
    names: tuple[str, ...],
    revision: str | None,
    tokenizer: str | None,
    trust_remote_code: bool,
    suite: str | None,
    tasks: tuple[str, ...],
    accept_terms: tuple[str, ...],
    dry_run: bool,
    as_json: bool,
    **given: Any,
) -> None:
    """Score models on a suite, on tasks, or on your own data.

    With none named, it runs the lite suite and then the full one. Repeating a command skips what is done.
    """
    from bench.analysis.report import report, warnings
    from bench.data import terms
    from bench.models.identity import resolve_model
    from bench.results.export import export
    from bench.runner import run as runner
    from bench.runner.options import parse_options
    from bench.runner.selection import select_tasks

    selection = select_tasks(suite, tasks, options.take_own_data(given))
    settings = parse_options(**given)
    terms.accept_terms(accept_terms, selection.tasks)
    models = [resolve_model(name, revision, tokenizer, trust_remote_code) for name in names]
    if dry_run:
        click.echo(runner.dry_run(models, selection, settings), err=as_json)
        if as_json:
            click.echo("[]")
        return
    done = runner.run(models, selection, settings)
    click.echo(export([stored.result for stored in done.results], "json") if as_json else report(done.results))
    for line in warnings(done.results):
        notice(line)
    for task, reason in done.skipped.items():
        notice(f"Skipped {task}. {reason}")
