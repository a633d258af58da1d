"""The commands that score models: `bench run`, `bench sweep` and `bench study`."""

from pathlib import Path
from typing import Any

import click

from bench.cli import options
from bench.console import notice
from bench.errors import BenchError


@click.command(cls=options.GroupedOptions)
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
@options.dry_run
@click.option("--plan", "plan_file", type=options.file, help="Write the plan to this JSON file.")
@options.details
@options.as_json
def run(
    names: tuple[str, ...],
    suite: str | None,
    tasks: tuple[str, ...],
    accept_terms: tuple[str, ...],
    dry_run: bool,
    plan_file: Path | None,
    details: bool,
    as_json: bool,
    **given: Any,
) -> None:
    """Score models on a suite, on tasks, or on your own data.

    With none named, it runs the lite suite, on which the board ranks models. Repeating a command skips what is done.
    """
    from bench.models.identity import ModelOptions
    from bench.models.resolve import resolve_models
    from bench.results.export import export
    from bench.results.printout import report, warnings
    from bench.runs import run as runner
    from bench.runs.options import parse_options, select_tasks
    from bench.tasks.files import remember_accepted_terms

    selection = select_tasks(suite, tasks, options.take_own_data(given))
    how_to_read = options.take(ModelOptions, given)
    remember_accepted_terms(accept_terms, selection.tasks)
    models = resolve_models(names, how_to_read)
    settings = parse_options(**given, models=models)
    if dry_run:
        plan = runner.dry_run(models, selection, settings)
        if plan_file:
            plan.write(plan_file)
        click.echo(plan.as_json() if as_json else plan.describe())
        return
    done = runner.run(models, selection, settings, plan_file)
    click.echo(export(done.results, "json") if as_json else report(done.results, details))
    for line in [*runner.agreement_with_coders(done), *warnings(done.results)]:
        notice(line)
    for task, reason in done.skipped.items():
        notice(f"Skipped {task}. {reason}")


class _TakesManyModels(options.GroupedOptions):
    """Reads `--models A B,C` as three models; click alone would want the option before each."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        spread = []
        listing = False
        for word in args:
            if word.startswith("-"):
                listing = word == "--models"
                spread += [] if listing else [word]
            else:
                spread += [f"--models={word}" if listing else word]
        return super().parse_args(ctx, spread)


def _split_at_commas(_context: click.Context, _option: click.Parameter, given: tuple[str, ...]) -> list[str]:
    return [name.strip() for name in ",".join(given).split(",") if name.strip()]


_MODELS: dict[str, Any] = {"multiple": True, "callback": _split_at_commas, "metavar": "MODEL[@REVISION]..."}
_ray = click.option("--ray", metavar="ADDRESS", help="Run on this Ray cluster.")


@click.command(cls=_TakesManyModels)
@click.option("--models", required=True, help="Separated by spaces or commas.", **_MODELS)
@_ray
@options.which_tasks
@options.own_data
@options.how_to_run
@options.where_to_run
@options.output_folder
@options.details
@options.as_json
def sweep(
    models: list[str],
    ray: str | None,
    suite: str | None,
    tasks: tuple[str, ...],
    accept_terms: tuple[str, ...],
    details: bool,
    as_json: bool,
    **given: Any,
) -> None:
    """Score many models, in turn or on a Ray cluster. One model's failure does not stop the rest."""
    from bench.results.export import export
    from bench.results.printout import report
    from bench.runs.options import parse_options, select_tasks
    from bench.runs.run import gather_data
    from bench.studies.sweep import sweep as run_sweep
    from bench.tasks.files import remember_accepted_terms

    selection = select_tasks(suite, tasks, options.take_own_data(given))
    settings = parse_options(**given)
    remember_accepted_terms(accept_terms, selection.tasks)
    ready, skipped = gather_data(selection, settings)
    done = run_sweep(models, ready, settings, ray)
    results = [stored for of_model in done.results.values() for stored in of_model]
    click.echo(export(results, "json") if as_json else report(results, details))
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
@options.dry_run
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
    dry_run: bool,
    **given: Any,
) -> None:
    """Answer a research question, with figures and tables.

    NAME is families, pretraining-data, layers, multilingual, stilts, small-sample, transfer, chat or a YAML file.
    """
    from bench.runs.options import parse_options, select_tasks
    from bench.studies.study import load_study, plan_study, run_study
    from bench.tasks.files import remember_accepted_terms

    definition = load_study(name)
    folder = output or Path("studies") / Path(name).stem
    own = options.take_own_data(given)
    is_chosen = suite or tasks or own
    selection = select_tasks(suite, tasks, own) if is_chosen else select_tasks(definition.suite, definition.tasks, None)
    remember_accepted_terms(accept_terms, selection.tasks)
    settings = parse_options(protocols or definition.protocols, output=results, **given)
    reference_models = None if baselines and not references else references
    if dry_run:
        click.echo(plan_study(definition, models, selection, settings, reference_models, base).describe())
        return
    findings = run_study(definition, models, selection, settings, reference_models, ray, folder, base)
    click.echo(f"{definition.question} ({settings.probe} probe)")
    click.echo("\n".join(findings.answer))
    for name, table in findings.tables.items():
        click.echo(f"\n{name}: {table.caption}\n{table.as_text()}")
    notice(f"Figures, their data and tables are in {folder}.")
