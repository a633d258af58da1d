"""The commands that read stored results: `bench export`, `bench compare` and `bench board`."""

import json
from pathlib import Path
from typing import Any

import click

from bench.cli import options
from bench.console import notice
from bench.errors import InputError


@click.command()
@options.results_folder
@click.option(
    "--format",
    "form",
    type=click.Choice(["json", "csv", "markdown", "latex", "model-card", "eval-results"], case_sensitive=False),
    default="markdown",
    show_default=True,
)
@click.option("--model", metavar="MODEL[@REVISION]", help="Only this model's results.")
@click.option("--hub-benchmark", metavar="OWNER/NAME", help="For eval-results: the Hub data set to file them under.")
@options.shared_probe
def export(results: Path, form: str, model: str | None, hub_benchmark: str | None, probe: str | None) -> None:
    """Print stored results in another format. JSON and CSV give every probe's; the others give one probe's."""
    from bench.results.export import eval_results, model_index
    from bench.results.export import export as as_text
    from bench.results.select import find_results, for_one_table
    from bench.results.store import load_all

    stored_results = find_results(model, results) if model else load_all(results)
    if probe or form not in ("json", "csv"):
        stored_results = for_one_table(stored_results, probe)
    listed = [stored.result for stored in stored_results]
    if form == "model-card":
        click.echo(model_index(listed))
        notice("This goes at the top of the model's README. For the Hub's newer format, use --format eval-results.")
    elif form == "eval-results":
        click.echo(eval_results(listed, hub_benchmark))
        notice("This goes in the model's repository as .eval_results/sociobench.yaml.")
    else:
        click.echo(as_text(stored_results, form))


@click.command()
@click.argument("first", metavar="A")
@click.argument("second", metavar="B")
@options.results_folder
@options.single("--suite", help="Compare on this suite's score.")
@click.option("--task", multiple=True, help="Can be repeated.  [default: the tasks that both have]")
@click.option(
    "--metric",
    type=options.FromRegistry("comparable_metrics"),
    help="[default: mdl_gain; macro_f1 for the tess and coding suites, sample sizes and finetune]",
)
@click.option(
    "--probe",
    multiple=True,
    type=options.FromRegistry("methods"),
    help="Given twice, A's method and then B's.  [default: one that both have]",
)
@click.option("--protocol", type=options.FromRegistry("protocol_names"), help="[default: the metric's]")
@click.option("--train-size", type=click.IntRange(0), help="Compare at this sample size.")
@click.option("--mean-over-sizes", is_flag=True, help="Compare on the mean over sample sizes, as few-labels boards do.")
@click.option(
    "--layers",
    multiple=True,
    metavar="whole|last|all|N",
    help="Numbers go one by one; whole and last together are A's and B's.  [default: whole if both have it, else last]",
)
@click.option(
    "--figure", type=options.file, help="For several layers: an SVG, PDF or PNG file.  [default: in --results]"
)
@options.single("--label-column", help="Which results on your own file, if it was run with several label columns.")
@click.option("--text-column", multiple=True, help="The same for text columns.")
@click.option("--fingerprint", help="The same for any other difference: the start of the data's fingerprint.")
@click.option(
    "--chat", is_flag=True, help="Take A's --chat runs, such as to set them against the same model's plain ones."
)
@options.as_json
def compare(first: str, second: str, results: Path, figure: Path | None, as_json: bool, **question: Any) -> None:
    """Say whether model A's score differs from model B's.

    Each is MODEL, MODEL@REVISION or a folder that holds one model's results. What you have not run is taken from the
    published board.
    """
    from bench.outputs import Output
    from bench.results.compare import compare as compare_stored
    from bench.results.compare import describe, side_names
    from bench.results.store import slug

    if figure and figure.suffix.lower() not in (".svg", ".pdf", ".png"):
        raise click.BadParameter("its name must end in .svg, .pdf or .png.", param_hint="--figure")
    question["layers"] = question["layers"][0] if len(question["layers"]) == 1 else question["layers"] or None
    comparison = compare_stored(first, second, results=results, **question)
    click.echo(json.dumps(comparison) if as_json else describe(comparison))
    if isinstance(comparison, list) and (figure or not as_json):
        from bench.results.figures import difference_by_layer

        name = "--".join(
            map(slug, [*side_names(comparison[0]), *(question["task"] or ["tasks"]), comparison[0]["metric"]])
        )
        path = figure or results / "comparisons" / f"{name[-200:]}.svg"
        output = Output(path, "figure")
        if not figure:
            output.clear()
        output.write(difference_by_layer(comparison).as_bytes(path.suffix[1:].lower()))
        notice(f"The figure is {path}.")


@click.command()
@options.single("--suite", help="lite, authors, coding or multilingual.  [default: lite]")
@options.results_folder
@click.option("--probe", type=options.FromRegistry("methods"), help="The method to rank by.  [default: linear]")
@options.reading("Rank whole models, or last layers.  [default: whole, if there are such results]")
@click.option("--metric", type=options.FromRegistry("comparable_metrics"), help="[default: the suite's]")
@click.option("--train-size", type=click.IntRange(0), help="On a suite of few labels: rank at this number of them.")
@click.option("--model", "models", multiple=True, help="Show only these beside your own. Can be repeated.")
@click.option("--by-task", is_flag=True, help="A column for each task.")
@click.option(
    "--format",
    "form",
    type=click.Choice(["text", "markdown", "latex", "csv"], case_sensitive=False),
    default="text",
    show_default=True,
)
def board(
    suite: str | None,
    results: Path,
    probe: str | None,
    layers: Any,
    metric: str | None,
    train_size: int | None,
    models: tuple[str, ...],
    by_task: bool,
    form: str,
) -> None:
    """Print the published board, with your own results in their places."""
    from dataclasses import replace
    from datetime import date

    from bench.probes import registry
    from bench.results.board import JointBoard, what_is_ranked
    from bench.results.ranking import few_labels_rule, main_rule
    from bench.results.store import load_all

    suite = (suite or "lite").lower()
    probe = probe or registry.DEFAULT_PROBE
    rule = main_rule(suite, probe)
    if train_size is not None:
        rule = few_labels_rule(suite, registry.measuring("macro_f1", probe), train_size)
    if metric:
        rule = replace(rule, metric=metric, protocol=registry.measuring(metric, probe))
    joint = JointBoard.of(load_all(results, may_be_empty=True), suite, rule, layers) if rule.tasks else None
    if not joint or not joint.board.standings:
        what = what_is_ranked(suite, joint.board.rule if joint else rule)
        raise InputError(f"No model has {what} yet; try another --suite, --probe, --layers or --train-size.")
    table = joint.table_by_task(models) if by_task else joint.table(models)
    table = replace(table, caption=f"{table.caption} (sociobench, {date.today()})")
    if form in ("latex", "csv"):
        click.echo(table.as_latex_float() if form == "latex" else table.as_csv().rstrip("\n"))
    else:
        click.echo(f"{table.caption}:\n\n{table.as_text('pipe' if form == 'markdown' else 'simple')}")
    for line in [*joint.notes_on_missing_models(), *joint.caveats]:
        notice(line)
    for entry in joint.entries:
        if reasons := {
            task: why
            for task, why in entry.left_out.items()
            if task in rule.tasks and not entry.find(task, joint.board.rule)
        }:
            notice(f"Left out {entry.model.id} on {', '.join(reasons)}: {'; '.join(dict.fromkeys(reasons.values()))}.")
