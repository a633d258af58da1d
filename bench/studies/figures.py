"""A study's figure for one metric: a panel for each task."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, NullLocator

from bench.console import short_count
from bench.results.export import HEADINGS
from bench.studies.points import Findings, Point

COLOURS = ("#0f6b66", "#d1691f", "#4353b8", "#b0458c", "#8a8414", "#3e9bd1", "#7a4a2b", "#222222")
MARKERS = "osD^vP*X"
DASHES = ("--", ":", "-.", (0, (9, 3)))
# Left to itself, a panel magnifies seed noise until it looks like a trend.
LEAST_Y_SPAN = 0.1
STYLE: Any = {
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlesize": 9.5,
    "figure.constrained_layout.hspace": 0.07,
    "text.parse_math": False,
    "pdf.fonttype": 42,
    "svg.hashsalt": "sociobench",
}


def _curves(points: Sequence[Point], metric: str, task: str) -> list[tuple[int, list[Point]]]:
    """A panel's series, each with its place among those of the whole figure, which fixes its look."""
    own = sorted((each for each in points if (each.metric, each.task) == (metric, task)), key=lambda each: each.x)
    names = dict.fromkeys(each.series for each in points)
    curves = ([each for each in own if each.series == name] for name in names)
    return [(order, curve) for order, curve in enumerate(curves) if curve]


def draw(findings: Findings, metric: str, stem: Path) -> None:
    points = [point for point in findings.points if point.metric == metric]
    tasks = list(dict.fromkeys(point.task for point in points))
    columns = min(len(tasks), 4 if len(tasks) > 6 else 3)
    rows = math.ceil(len(tasks) / columns)
    with matplotlib.rc_context(STYLE):
        figure = Figure(figsize=(max(5, 2.9 * columns), 2.4 * rows + 0.9), layout="constrained")
        legend = {}
        for position, task in enumerate(tasks, 1):
            panel = figure.add_subplot(rows, columns, position, title=task, xlabel=findings.x_label)
            for order, curve in _curves(points, metric, task):
                legend[curve[0].series] = _draw_series(panel, curve, order, as_line=bool(findings.x_label))
            for order, curve in _curves(findings.references, metric, task):
                legend[curve[0].series] = _draw_reference(panel, curve, order)
            if findings.y_prefix:
                panel.axhline(0, color="#666666", linewidth=0.8)
            _mark_x_axis(panel, findings.x_label, sorted({each.x for each in points if each.task == task}))
            low, high = panel.get_ylim()
            padding = max(0, LEAST_Y_SPAN - (high - low)) / 2
            panel.set_ylim(low - padding, high + padding)
            panel.grid(axis="y", color="#e6e6e6")
        figure.supylabel(findings.y_prefix + HEADINGS[metric], fontsize=9.5)
        figure.legend(
            legend.values(),
            legend.keys(),
            loc="outside lower center",
            ncols=min(columns + 1, len(legend)),
            frameon=False,
        )
        figure.savefig(stem.with_suffix(".svg"), metadata={"Date": None})
        figure.savefig(stem.with_suffix(".pdf"), metadata={"CreationDate": None})


def _draw_series(panel: Any, points: Sequence[Point], order: int, as_line: bool) -> Any:
    look = {"color": COLOURS[order % len(COLOURS)], "marker": MARKERS[order % len(MARKERS)]}
    if not as_line:
        panel.margins(x=0.3)
        return panel.errorbar(order, points[0].mean, points[0].std, capsize=3, markersize=5, linestyle="", **look)
    xs = [point.x for point in points]
    low, high = ([point.mean + side * point.std for point in points] for side in (-1, 1))
    panel.fill_between(xs, low, high, color=look["color"], alpha=0.15, linewidth=0)
    return panel.plot(xs, [point.mean for point in points], markersize=3, linewidth=1.4, **look)[0]


def _draw_reference(panel: Any, points: Sequence[Point], order: int) -> Any:
    look = {"color": "#666666", "linestyle": DASHES[order % len(DASHES)], "linewidth": 1}
    if len(points) == 1:
        return panel.axhline(points[0].mean, **look)
    return panel.plot([point.x for point in points], [point.mean for point in points], **look)[0]


def _mark_x_axis(panel: Any, label: str, xs: Sequence[int]) -> None:
    if label == "layer":
        panel.xaxis.set_major_locator(MaxNLocator(6, integer=True))
    elif label:
        panel.set_xscale("log")
        panel.set_xticks(xs, [short_count(x) if x >= 10_000 else str(x) for x in xs], rotation=45 if len(xs) > 5 else 0)
        panel.xaxis.set_minor_locator(NullLocator())
    else:
        panel.set_xticks([])
