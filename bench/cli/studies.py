from pathlib import Path
from typing import Any

import click

from bench.cli import options
from bench.console import notice
from bench.errors import BenchError


class _TakesManyModels(click.Command):
    """Reads `--models A B,C` as three models; click alone would want the option before each."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        spread, listing = [], False
        for word in args:
            if word.startswith("-"):
                listing = word == "--models"
                spread += [] if listing else [word]
            else:
                spread += [f"--models={word}" if listing else word]
        return super().parse_args(ctx, spread)


def _split(_context: click.Context, _option: click.Parameter, given: tuple[str, ...]) -> list[str]:
    return [name.strip() for name in ",".join(given).split(",") if name.strip()]


_MODELS: dict[str, Any] = {"multiple": True, "callback": _split, "metavar": "MODEL[@REVISION]..."}
_ray = click.option("--ray", metavar="ADDRESS", help="Run on this Ray cluster.")


@click.command(cls=_TakesManyModels)
@click.option("--models", required=True, help="Separated by spaces or commas.", **_MODELS)
@_ray
@options.which_tasks
@options.own_data
@options.how_to_run
@options.where_to_run
@options.output_folder
@options.as_json
def sweep(
    models: list[str],
    ray: str | None,
    suite: str | None,
    tasks: tuple[str, ...],
    accept_terms: tuple[str, ...],
    as_json: bool,
    **given: Any,
) -> None:
    """Score many models, in turn or on a Ray cluster. One model's failure does not stop the rest."""
    from bench.analysis.export import export
    from bench.analysis.printout import report
    from bench.data import terms
    from bench.runner.options import parse_options
    from bench.runner.run import gather_data
    from bench.runner.selection import select_tasks
    from bench.studies.sweep import sweep as run_sweep

    selection = select_tasks(suite, tasks, options.take_own_data(given))
    settings = parse_options(**given)
    terms.accept_terms(accept_terms, selection.tasks)
    ready, skipped = gather_data(selection, settings)
    done = run_sweep(models, ready, settings, ray)
    results = [stored for its in done.results.values() for stored in its]
    click.echo(export(results, "json") if as_json else report(results))
    for task, reason in skipped.items():
        notice(f"Skipped {task}. {reason}")
    if done.failures:
        raise BenchError("\n".join(f"{name} failed. {failure}" for name, failure in done.failures.items()))


@click.command(cls=_TakesManyModels)
@click.argument("name")
@click.option("--models", help="In place of the paper's.", **_MODELS)
@click.option("--base", metavar="MODEL", help="For the chat study: the model that those were instruction-tuned from.")
@_ray
@options.which_tasks
@options.own_data
@options.protocols
@options.seeds_and_sizes
@options.reading("For the transfer study.  [default: whole]")
@options.shuffle_labels
@options.where_to_run
@click.option(
    "--baselines/--no-baselines", default=True, help="Reference lines: TF-IDF, and the first model untrained."
)
@click.option(
    "--reference",
    "references",
    multiple=True,
    metavar="MODEL",
    help="A reference line in their place; can be repeated.",
)
@click.option("--results", type=options.folder, default="results", show_default=True, help="Where runs are kept.")
@click.option("--output", type=options.folder, help="Where figures and tables go.  [default: studies/NAME]")
def study(
    name: str,
    models: list[str],
    base: str | None,
    ray: str | None,
    suite: str | None,
    tasks: tuple[str, ...],
    accept_terms: tuple[str, ...],
    protocols: tuple[str, ...],
    baselines: bool,
    references: tuple[str, ...],
    results: Path,
    output: Path | None,
    **given: Any,
) -> None:
    """Answer a research question, with figures and tables.

    NAME is families, pretraining-data, layers, multilingual, stilts, small-sample, transfer, chat or a YAML file.
    """
    from bench.data import terms
    from bench.runner.options import parse_options
    from bench.runner.selection import select_tasks
    from bench.studies.definition import load_study
    from bench.studies.study import run_study

    definition, folder = load_study(name), output or Path("studies") / Path(name).stem
    own = options.take_own_data(given)
    is_chosen = suite or tasks or own
    selection = select_tasks(suite, tasks, own) if is_chosen else select_tasks(definition.suite, definition.tasks, None)
    terms.accept_terms(accept_terms, selection.tasks)
    settings = parse_options(protocols or definition.protocols, output=results, **given)
    lines = None if baselines and not references else references
    findings = run_study(definition, models, selection, settings, lines, ray, folder, base)
    click.echo(f"{definition.question} ({settings.probe} probe)")
    click.echo("\n".join(findings.answer))
    for name, table in findings.tables.items():
        click.echo(f"\n{name}: {table.caption}\n{table.as_text()}")
    notice(f"Figures, their data and tables are in {folder}.")
