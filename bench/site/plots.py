"""The site's charts, and the tables of numbers behind them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from bench.analysis.boards import Entry, Rule
from bench.analysis.bootstrap import estimate
from bench.analysis.export import HEADINGS
from bench.analysis.layers import LEAST_GAIN, best_layer, by_layer, weights_table
from bench.analysis.probes import in_one_reading
from bench.analysis.records import variants
from bench.models.identity import UNTRAINED
from bench.results.schema import ModelInfo, Result, Score
from bench.results.standard import marks_of
from bench.results.store import Stored
from bench.results.tables import Table
from bench.site.charts import Point, Series, chart, label_points
from bench.site.views import Site, View

Chart = dict[str, Any]
CURVES_SHOWN = 6


def _with_spread(x: float, score: Score) -> Point:
    return Point(x, score.mean, score.mean - score.std, score.mean + score.std)


def _baseline_name(model: ModelInfo) -> str:
    return "untrained" if UNTRAINED in model.own_id else model.own_id.replace("baseline:", "")


def size_plots(site: Site, view: View) -> list[Chart]:
    """One for a desktop and one for a phone."""
    scored = [(each.entry.model, each.score) for each in view.board.standings if each.score]
    series = [
        Series(site.name(model), [Point(model.parameters, score.value, *score.interval)])
        for model, score in scored
        if model.parameters and not model.is_baseline
    ]
    references = [(_baseline_name(model), score.value) for model, score in scored if model.is_baseline]
    heading = HEADINGS[view.board.rule.metric]
    title = f"{heading} against model size, {view.suite} suite"
    return [
        label_points(chart(title, series, "parameters", heading, size=size, x_axis="log", references=references))
        for size in ([(1080, 420), (360, 440)] if series else [])
    ]


def curve_of(name: str, model: str, stored: Stored) -> Series:
    result = stored.result
    scores = {size: estimate(stored, "macro_f1", [size]) for size in result.settings.train_sizes}
    points = [Point(size, score.value, *score.interval) for size, score in scores.items()]
    return Series(name, points, model, is_baseline=result.model.is_baseline)


def learning_chart(title: str, series: Sequence[Series]) -> Chart:
    return chart(title, series, "labelled training examples", "macro-F1", size=(520, 300), x_axis="given")


def learning_curves(site: Site, view: View) -> list[Chart]:
    """Every model is drawn, and the page shows the first that match its filters."""
    entries = sorted((standing.entry for standing in view.board.standings), key=lambda entry: entry.model.is_baseline)
    charts = []
    for task in view.board.rule.tasks:
        series = [
            replace(curve, place=place, is_hidden=place >= CURVES_SHOWN and not curve.is_baseline)
            for place, entry in enumerate(entries)
            for curve in _curves(site.name(entry.model), entry, task, view.board.rule)
        ]
        if series:
            charts.append(learning_chart(task, series))
    return charts


def _curves(name: str, entry: Entry, task: str, rule: Rule) -> list[Series]:
    """Under the rule's probe, and then fine-tuned."""
    curves = []
    for (its_task, protocol), runs in entry.results.items():
        is_shown = its_task == task and protocol and (protocol is rule.protocol or protocol.method.trains_model)
        if is_shown and (alike := in_one_reading(runs, rule.reading)):
            is_tuned = alike[-1].result.is_tuned
            curve = curve_of(f"{name} (fine-tuned)" if is_tuned else name, name, alike[-1])
            curves.append(replace(curve, is_tuned=is_tuned))
    return sorted(curves, key=lambda curve: curve.is_tuned)


@dataclass(frozen=True)
class LayerRun:
    title: str
    result: Result


def layer_runs(site: Site, entry: Entry, probe: str, metric: str) -> list[LayerRun]:
    results = [stored.result for stored in site.results_of(entry) if stored.result.probe == probe]
    results = [run for run in results if len(by_layer(run, metric)) > 1 and not run.settings.shuffle_labels]
    runs = [
        LayerRun(result.task.id + (f" ({variant})" if variant else ""), result)
        for result, variant in zip(results, variants(results), strict=True)
    ]
    return sorted(runs, key=lambda run: run.result.task.role != "sociodemographic")


def layer_charts(site: Site, runs: Sequence[LayerRun], metric: str) -> list[Chart]:
    curves = [[_with_spread(score.layer or 0, score) for score in by_layer(run.result, metric)] for run in runs]
    # One scale for the tasks of a role, so that their heights can be compared.
    spans: dict[str, list[float]] = {}
    for run, points in zip(runs, curves, strict=True):
        spans.setdefault(run.result.task.role, []).extend(y for point in points for y in (point.low, point.high))
    return [
        chart(
            run.title,
            [Series(run.title, points)],
            "layer",
            HEADINGS[metric],
            size=(300, 210),
            x_axis="whole",
            references=_baselines(site, run.result, metric),
            y_span=spans[run.result.task.role],
        )
        for run, points in zip(runs, curves, strict=True)
    ]


def layer_numbers(runs: Sequence[LayerRun], metric: str) -> dict[int, list[Score | None]]:
    """For each layer, each run's score."""
    scores = [{score.layer or 0: score for score in by_layer(run.result, metric)} for run in runs]
    return {layer: [its.get(layer) for its in scores] for layer in sorted(set().union(*scores))}


def best_layers(site: Site, entry: Entry, probe: str) -> list[dict[str, Any]]:
    f1 = {run.title: by_layer(run.result, "macro_f1") for run in layer_runs(site, entry, probe, "macro_f1")}
    return [
        {
            "task": run.title,
            "best": best,
            "has_gain": best.mean >= LEAST_GAIN,
            "top": run.result.score("mdl_gain"),
            "f1": next((score for score in f1.get(run.title, []) if score.layer == best.layer), None),
        }
        for run in layer_runs(site, entry, probe, "mdl_gain")
        if (best := best_layer(run.result))
    ]


def _baselines(site: Site, result: Result, metric: str) -> list[tuple[str, float]]:
    theirs = [
        stored.result
        for entry in site.entries
        if entry.model.is_baseline and entry.model != result.model
        for stored in site.results_of(entry)
        if (stored.result.task.data_id, stored.result.protocol) == (result.task.data_id, result.protocol)
        and not stored.result.settings.shuffle_labels
        and not stored.result.is_whole
    ]
    named = {_baseline_name(other.model): score.mean for other in theirs if (score := other.score(metric))}
    return list(named.items())


def layer_weights(site: Site, entry: Entry, probe: str) -> Table | None:
    results = (stored.result for stored in site.results_of(entry))
    return weights_table([result for result in results if result.probe == probe and not marks_of(result)])
