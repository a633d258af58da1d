"""Works out the site's charts. The templates draw them as inline SVG, which follows the page's colours."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

from bench.console import short_count
from bench.leaderboard.views import BoardView, Site
from bench.models.identity import UNTRAINED
from bench.results.details import LEAST_GAIN, Point, best_layer, by_layer, points_by_size, weights_table
from bench.results.export import HEADINGS, variants
from bench.results.names import without_owner
from bench.results.ranking import Entry, Rule
from bench.results.schema import Result, Score
from bench.results.select import in_one_reading
from bench.results.standard import marks_of
from bench.results.store import Stored
from bench.tables.printing import Table
from bench.tasks.task import builtin_task

MARGIN = {"left": 50, "right": 14, "top": 12, "bottom": 42}
LONGEST_LABEL = 40
LABELLED_POINTS = 30
CHARACTER_WIDTH = 6.6
LINE_HEIGHT = 12


@dataclass(frozen=True)
class Series:
    name: str
    points: Sequence[Point]
    model: str = ""
    """The name that the page's filters know it by."""
    is_baseline: bool = False
    is_hidden: bool = False
    place: int | None = None
    """Its model's place on the board, which gives the model one colour in all of the board's charts."""
    is_tuned: bool = False


@dataclass(frozen=True)
class Box:
    left: float
    right: float
    top: float
    bottom: float

    def overlaps(self, other: "Box") -> bool:
        return (
            self.left < other.right and other.left < self.right and self.top < other.bottom and other.top < self.bottom
        )


def _even_ticks(low: float, high: float, whole: bool = False) -> list[float]:
    rough = max((high - low) / 5, 1 if whole else 0.002)
    power = 10 ** math.floor(math.log10(rough))
    step = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= rough)
    first = math.floor(low / step)
    return [round(step * n, 10) for n in range(first, max(math.ceil(high / step), first + 1) + 1)]


def _scale(low: float, high: float, start: float, end: float, log: bool = False) -> Callable[[float], float]:
    warp: Callable[[float], float] = math.log if log else float
    span = (warp(high) - warp(low)) or 1
    return lambda value: round(start + (warp(value) - warp(low)) / span * (end - start), 1)


def _x_axis(xs: Sequence[float], kind: str) -> tuple[float, float, list[float]]:
    if kind == "whole":
        return xs[0], xs[-1], _even_ticks(xs[0], xs[-1], whole=True)
    if kind == "given":
        # A mark too close to the next would overprint it.
        least_ratio = (xs[-1] / xs[0]) ** 0.08
        return xs[0] / 1.1, xs[-1] * 1.1, [x for x, after in pairwise([*xs, math.inf]) if after / x > least_ratio]
    factors = (1, 2, 5) if xs[-1] < 100 * xs[0] else (1,)
    return xs[0] / 1.6, xs[-1] * 1.6, [factor * 10**power for power in range(13) for factor in factors]


def chart(
    title: str,
    series: Sequence[Series],
    x_label: str,
    y_label: str,
    *,
    size: tuple[int, int],
    x_axis: str,
    references: Sequence[tuple[str, float]] = (),
    y_span: Sequence[float] = (),
) -> dict[str, Any]:
    """Lays out a chart.

    `x_axis` is `whole` for layers, `given` for a log axis marked at the points, `log` for one marked evenly.
    """
    points = [point for line in series for point in line.points]
    # A logarithmic axis has no 0, so a point at 0 is drawn a step to the left of the smallest sample.
    zero = 0 if x_axis == "whole" else min((point.x for point in points if point.x), default=1) / 2.5
    xs = sorted({point.x or zero for point in points})
    ys = [*(y for point in points for y in (point.low, point.high)), *(y for _, y in references), *y_span]
    y_ticks = _even_ticks(min(ys), max(ys))
    low, high, x_ticks = _x_axis(xs, x_axis)
    width, height = size
    box = {
        "left": MARGIN["left"],
        "right": width - MARGIN["right"],
        "top": MARGIN["top"],
        "bottom": height - MARGIN["bottom"],
    }
    to_x = _scale(low, high, box["left"], box["right"], log=x_axis != "whole")
    to_y = _scale(y_ticks[0], y_ticks[-1], box["bottom"], box["top"])
    drawn = [
        vars(line) | {"points": [Point(to_x(p.x or zero), to_y(p.y), to_y(p.low), to_y(p.high)) for p in line.points]}
        for line in series
    ]
    return box | {
        "title": title,
        "width": width,
        "height": height,
        "x_label": x_label,
        "y_label": y_label,
        "x_ticks": [
            (to_x(x), short_count(x) if x_axis == "log" else "0" if x == zero else f"{x:g}")
            for x in x_ticks
            if low <= x <= high
        ],
        "y_ticks": [(to_y(y), f"{y:g}") for y in y_ticks],
        "references": [(name, to_y(y)) for name, y in references],
        "series": drawn,
    }


def _label_places(point: Point, length: float) -> Iterator[tuple[str, float, Box]]:
    """Yields the anchor, x and outline of each place for a name: beside the point, then at its interval's ends."""
    beside = [("start", point.x + 9, point.y), ("end", point.x - 9, point.y)]
    at_the_ends = [
        (anchor, point.x + shift, y)
        for anchor, shift in (("middle", 0), ("start", -5), ("end", 5))
        for y in (point.high - LINE_HEIGHT * 0.75, point.low + LINE_HEIGHT * 0.75)
    ]
    for anchor, x, y in beside + at_the_ends:
        left = x - length * {"start": 0, "middle": 0.5, "end": 1}[anchor]
        yield anchor, x, Box(left, left + length, y - LINE_HEIGHT / 2, y + LINE_HEIGHT / 2)


def label_points(drawn: dict[str, Any]) -> dict[str, Any]:
    """Names the first points of a scatter plot, wherever a name has room."""
    points = [line["points"][0] for line in drawn["series"]]
    taken = [Box(p.x - 5, p.x + 5, min(p.high, p.y - 5), max(p.low, p.y + 5)) for p in points]
    for line, point in zip(drawn["series"][:LABELLED_POINTS], points, strict=False):
        text = without_owner(line["name"])[:LONGEST_LABEL]
        for anchor, x, box in _label_places(point, CHARACTER_WIDTH * len(text)):
            fits_across = drawn["left"] <= box.left and box.right <= drawn["width"]
            if fits_across and box.top >= 0 and box.bottom <= drawn["bottom"] + 5 and not any(map(box.overlaps, taken)):
                line["label"] = {"text": text, "anchor": anchor, "x": round(x, 1), "y": round(box.bottom - 2, 1)}
                taken.append(box)
                break
    return drawn


Chart = dict[str, Any]
CURVES_SHOWN = 6


def _with_spread(x: float, score: Score) -> Point:
    return Point(x, score.mean, score.mean - score.std, score.mean + score.std)


def _baseline_name(model_id: str) -> str:
    return "untrained" if UNTRAINED in model_id else model_id.replace("baseline:", "")


def size_plots(site: Site, view: BoardView) -> list[Chart]:
    """Plots score against model size, once for a desktop and once for a phone."""
    scored = [(standing.entry.model, standing.score) for standing in view.board.standings if standing.score]
    series = [
        Series(site.name(model), [Point.of(model.parameters, score)])
        for model, score in scored
        if model.parameters and not model.is_baseline
    ]
    references = [(_baseline_name(model.own_id), score.value) for model, score in scored if model.is_baseline]
    heading = HEADINGS[view.board.rule.metric]
    title = f"{heading} against model size, {view.suite} suite"
    return [
        label_points(chart(title, series, "parameters", heading, size=size, x_axis="log", references=references))
        for size in ([(1080, 420), (360, 440)] if series else [])
    ]


def curve_of(name: str, model: str, stored: Stored) -> Series:
    return Series(name, points_by_size(stored), model, is_baseline=stored.result.model.is_baseline)


def learning_chart(title: str, series: Sequence[Series]) -> Chart:
    return chart(title, series, "labelled training examples", "macro-F1", size=(520, 300), x_axis="given")


def learning_curves(site: Site, view: BoardView) -> list[Chart]:
    """Draws every model's learning curve. The page shows the first few that match its filters."""
    entries = sorted((standing.entry for standing in view.board.standings), key=lambda entry: entry.model.is_baseline)
    charts = []
    for task in view.board.rule.tasks:
        series = [
            replace(curve, place=place, is_hidden=place >= CURVES_SHOWN and not curve.is_baseline)
            for place, entry in enumerate(entries)
            for curve in _curves(site.name(entry.model), entry, task, view.board.rule)
        ]
        if series:
            charts.append(learning_chart(f"{builtin_task(task).card.title} ({task})", series))
    return charts


def _curves(name: str, entry: Entry, task: str, rule: Rule) -> list[Series]:
    """Returns a model's curve under the rule's probe, and then its fine-tuned curve."""
    curves = []
    for (its_task, protocol), runs in entry.results.items():
        is_shown = its_task == task and protocol and (protocol is rule.protocol or protocol.method.trains_model)
        if is_shown and (in_reading := in_one_reading(runs, rule.reading)):
            is_tuned = in_reading[-1].result.is_tuned
            curve = curve_of(f"{name} (fine-tuned)" if is_tuned else name, name, in_reading[-1])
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
            references=_reference_lines(site, run.result, metric),
            y_span=spans[run.result.task.role],
        )
        for run, points in zip(runs, curves, strict=True)
    ]


def layer_numbers(runs: Sequence[LayerRun], metric: str) -> dict[int, list[Score | None]]:
    """Returns the numbers behind the layer charts: for each layer, each run's score."""
    scores = [{score.layer or 0: score for score in by_layer(run.result, metric)} for run in runs]
    return {layer: [of_run.get(layer) for of_run in scores] for layer in sorted(set().union(*scores))}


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


def _reference_lines(site: Site, result: Result, metric: str) -> list[tuple[str, float]]:
    """Returns the name and score of each baseline that was run on this result's data and protocol."""
    of_baselines = [
        stored.result
        for entry in site.entries
        if entry.model.is_baseline and entry.model != result.model
        for stored in site.results_of(entry)
        if (stored.result.task.data_id, stored.result.protocol) == (result.task.data_id, result.protocol)
        and not marks_of(stored.result)
        and not stored.result.is_whole
    ]
    scores = {other.model.own_id: score.mean for other in of_baselines if (score := other.score(metric))}
    has_several_untrained = sum(UNTRAINED in name for name in scores) > 1
    return [(without_owner(name) if has_several_untrained else _baseline_name(name), y) for name, y in scores.items()]


def layer_weights(site: Site, entry: Entry, probe: str) -> Table | None:
    results = (stored.result for stored in site.results_of(entry))
    return weights_table([result for result in results if result.probe == probe and not marks_of(result)])
