import json
from pathlib import Path

import click

from bench.cli import options


@click.command()
@options.results_folder
@click.option(
    "--format",
    "form",
    type=click.Choice(["json", "csv", "markdown", "latex", "model-card"], case_sensitive=False),
    default="markdown",
    show_default=True,
)
def export(results: Path, form: str) -> None:
    """Print stored results in another format."""
    from bench.results.export import export as as_text
    from bench.results.store import load_all

    click.echo(as_text([stored.result for stored in load_all(results)], form))


@click.command()
@click.argument("first", metavar="A")
@click.argument("second", metavar="B")
@options.results_folder
@click.option("--suite", help="Compare on this suite's score.")
@click.option("--task", help="Compare on one task.  [default: the tasks that both have]")
@click.option(
    "--metric",
    type=click.Choice(["mdl_gain", "codelength_bits", "compression", "macro_f1", "accuracy", "mcc"]),
    help="[default: mdl_gain; macro_f1 for the tess suite]",
)
@options.as_json
def compare(
    first: str,
    second: str,
    results: Path,
    suite: str | None,
    task: str | None,
    metric: str | None,
    as_json: bool,
) -> None:
    """Say whether model A's score differs from model B's.

    Each is MODEL, MODEL@REVISION or a folder that holds one model's results.
    """
    from bench.analysis.compare import compare_models, describe, find_results

    found = compare_models(find_results(first, results), find_results(second, results), suite, task, metric)
    click.echo(json.dumps(found) if as_json else describe(found))
