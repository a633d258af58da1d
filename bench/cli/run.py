from pathlib import Path
from typing import Any

import click

from bench.cli import options
from bench.console import notice


@click.command()
@click.option(
    "--model",
    "names",
    multiple=True,
    required=True,
    metavar="[NAME=]MODEL",
    help="A Hub id, a folder, VECTORS.npz, baseline:tfidf, asks:MODEL, entails:MODEL, column:NAME or A+B. "
    "Can be repeated.",
)
@options.how_to_read_a_model
@options.chat
@options.which_tasks
@options.own_data
@options.how_to_run
@options.single(
    "--control", metavar="MODEL", help="Also measure what the model adds to this source, such as column:topic."
)
@options.where_to_run
@options.output_folder
@click.option("--dry-run", is_flag=True, help="Print the plan and stop.")
@click.option("--plan", "plan_file", type=options.file, help="Write the plan to this JSON file.")
@options.as_json
def run(
    names: tuple[str, ...],
    suite: str | None,
    tasks: tuple[str, ...],
    accept_terms: tuple[str, ...],
    dry_run: bool,
    plan_file: Path | None,
    as_json: bool,
    **given: Any,
) -> None:
    """Score models on a suite, on tasks, or on your own data.

    With none named, it runs the lite suite and then the full one. Repeating a command skips what is done.
    """
    from bench.analysis.export import export
    from bench.analysis.printout import report, warnings
    from bench.data import terms
    from bench.models.resolve import resolve_models
    from bench.runner import run as runner
    from bench.runner.options import parse_options
    from bench.runner.selection import select_tasks

    selection = select_tasks(suite, tasks, options.take_own_data(given))
    how_to_read = options.take_model_options(given)
    terms.accept_terms(accept_terms, selection.tasks)
    models = resolve_models(names, how_to_read)
    settings = parse_options(**given, models=models)
    if dry_run:
        plan = runner.dry_run(models, selection, settings)
        if plan_file:
            plan.write(plan_file)
        click.echo(plan.as_json() if as_json else plan.describe())
        return
    done = runner.run(models, selection, settings, plan_file)
    click.echo(export(done.results, "json") if as_json else report(done.results))
    for line in [*runner.agreement_with_coders(done), *warnings(done.results)]:
        notice(line)
    for task, reason in done.skipped.items():
        notice(f"Skipped {task}. {reason}")
