"""Draws every matplotlib figure in one look: curves with bands, points with bars, and matrices."""

import io
import math
import textwrap
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import matplotlib
import matplotlib.figure
import numpy as np
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.font_manager import fontManager
from matplotlib.ticker import MaxNLocator, NullLocator

from bench.console import notice, short_count
from bench.errors import InputError
from bench.results.compare import Comparison, side_names, what_is_compared
from bench.results.details import Point, points_by_size
from bench.results.export import HEADINGS, variants
from bench.results.intervals import estimate
from bench.results.names import Names
from bench.results.pairing import layers_in
from bench.results.schema import readings_in
from bench.results.store import Stored

COLOURS = ("#0f6b66", "#d1691f", "#4353b8", "#b0458c", "#8a8414", "#3e9bd1", "#7a4a2b", "#222222")
MARKERS = "osD^vP*X"
DASHES = ("--", ":", "-.", (0, (9, 3)))
# Left to itself, a panel magnifies seed noise until it looks like a trend.
LEAST_Y_SPAN = 0.1
PAGE_WIDTH = 6.5
LONGEST_NAME = 160
# Where one is installed, it supplies the letters that matplotlib's own font lacks.
_WIDE_FONTS = ("Noto Sans CJK JP", "Arial Unicode MS", "Microsoft YaHei", "Malgun Gothic", "Nirmala UI")
STYLE: Any = {
    "font.family": ["DejaVu Sans", *(name for name in _WIDE_FONTS if name in fontManager.get_font_names())],
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlesize": 9.5,
    "figure.constrained_layout.hspace": 0.07,
    "figure.constrained_layout.w_pad": 0.08,
    "figure.constrained_layout.h_pad": 0.06,
    "text.parse_math": False,
    "pdf.fonttype": 42,
    "svg.hashsalt": "sociobench",
}
_NO_DATES: dict[str, Any] = {"svg": {"Date": None}, "pdf": {"CreationDate": None}}


class Figure(matplotlib.figure.Figure):
    def as_bytes(self, form: str) -> bytes:
        with warnings.catch_warnings(record=True) as raised:
            warnings.simplefilter("always")
            content = self._drawn(form, STYLE)
            if not any("missing from" in str(warning.message) for warning in raised):
                return content
            if form == "svg":
                # As text, the letters are left to the browser's fonts.
                return self._drawn(form, STYLE | {"svg.fonttype": "none"})
        notice(
            f"No font here has all of a figure's letters, so its {form.upper()} shows boxes; use the SVG.", once=True
        )
        return content

    def _drawn(self, form: str, style: Any) -> bytes:
        content = io.BytesIO()
        with matplotlib.rc_context(style):
            self.savefig(content, format=form, metadata=_NO_DATES.get(form), dpi=130)
        return content.getvalue()

    def _repr_png_(self) -> bytes:
        """Lets a notebook show the figure without pyplot."""
        return self.as_bytes("png")


@dataclass(frozen=True)
class Curve:
    name: str
    points: Sequence[Point]
    is_reference: bool = False
    is_expected: bool = False
    """Drawn as hollow points with bars, since nothing was measured there."""


def draw_curves(
    panels: Mapping[str, Sequence[Curve]], x_label: str, y_label: str, *, about_zero: bool = False
) -> Figure:
    """Draws curves with bands.

    The x axis is linear if `x_label` is "layer", and logarithmic for any other. If it is empty, each curve is a point.
    """
    curves = [curve for in_panel in panels.values() for curve in in_panel]
    names_by_kind = [
        list(dict.fromkeys(curve.name for curve in curves if curve.is_reference == kind)) for kind in (0, 1)
    ]
    columns = min(len(panels), 4 if len(panels) > 6 else 3)
    rows = math.ceil(len(panels) / columns)
    width = max(6, 2.9 * columns)
    height = 3.4 if len(panels) == 1 else 2.4 * rows + 0.9
    with matplotlib.rc_context(STYLE):
        figure = Figure(figsize=(width, height), layout="constrained")
        legend = {}
        for position, (title, in_panel) in enumerate(panels.items(), 1):
            wrapped = textwrap.fill(title, int(13 * width / columns))
            panel = figure.add_subplot(rows, columns, position, title=wrapped, xlabel=x_label)
            for curve in in_panel:
                order = names_by_kind[curve.is_reference].index(curve.name)
                draw = _draw_line if x_label else _draw_point
                if curve.is_reference or curve.is_expected:
                    draw = _draw_reference if curve.is_reference else _draw_expected
                legend[curve.name] = draw(panel, curve, order)
            if about_zero:
                panel.axhline(0, color="#666666", linewidth=0.8)
            xs = {point.x for curve in in_panel if not curve.is_reference or curve.points[1:] for point in curve.points}
            _mark_x_axis(panel, x_label, sorted(xs))
            low, high = panel.get_ylim()
            padding = max(0, LEAST_Y_SPAN - (high - low)) / 2
            panel.set_ylim(low - padding, high + padding)
            panel.grid(axis="y", color="#e6e6e6")
        figure.supylabel(textwrap.fill(y_label, int(11 * height)), fontsize=9.5, multialignment="center")
        legend_columns = max(1, int(14 * width) // (max(map(len, legend)) + 7))
        figure.legend(legend.values(), legend, loc="outside lower center", ncols=legend_columns, frameon=False)
    return figure


def _wrapped(name: str, width: int) -> str:
    """Wraps a name over several lines, and drops the control characters that an SVG file cannot hold."""
    return textwrap.fill("".join(letter if letter.isprintable() else " " for letter in name[:LONGEST_NAME]), width)


def draw_groups(
    panels: Mapping[str, Sequence[Curve]],
    places: Sequence[str],
    label: str,
    is_ordered: bool,
    level: float | None = None,
    places_title: str = "",
) -> Figure:
    """Draws points with bars, whose x is a place in `places`. All panels have one scale, and the figure fits a page.

    Ordered places run along each panel, joined by a line. Others are listed down it, so that each can be named. The
    scale starts at 0, unless a `level` is given to mark with a line.
    """
    names = list(dict.fromkeys(curve.name for curves in panels.values() for curve in curves))
    columns = min(len(panels), 3)
    rows = math.ceil(len(panels) / columns)
    marks = [_wrapped(place, 32) for place in places]
    lines_a_place = max(0.6 * len(names), 1.2, *(mark.count("\n") + 1.2 for mark in marks))
    panel_height = (1.5 if rows > 1 else 2.8) if is_ordered else 0.5 + 0.135 * lines_a_place * len(places)
    legend_height = 0.25 * math.ceil(len(names) / 3) if len(names) > 1 else 0
    with matplotlib.rc_context(STYLE):
        figure = Figure(
            figsize=(PAGE_WIDTH, rows * panel_height + 0.5 + legend_height + 0.6 * is_ordered), layout="constrained"
        )
        grid = figure.subplots(rows, columns, sharex=True, sharey=True, squeeze=False).ravel()
        legend = {}
        for panel, (title, curves) in zip(grid, panels.items(), strict=False):
            panel.set_title(_wrapped(title, 75 // columns))
            for curve in curves:
                order = names.index(curve.name)
                index, values, lows, highs = map(np.array, zip(*curve.points, strict=True))
                index = index + 0.6 * (order - (len(names) - 1) / 2) / len(names)
                bars = [values - lows, highs - values]
                look = _look(order) | {"markersize": 3.5, "linewidth": 1}
                legend[_wrapped(curve.name, 30)] = (
                    panel.errorbar(index, values, yerr=bars, **look)
                    if is_ordered
                    else panel.errorbar(values, index, xerr=bars, linestyle="", **look)
                )
            panel.grid(axis="y" if is_ordered else "x", color="#e6e6e6")
            if level is not None:
                (panel.axhline if is_ordered else panel.axvline)(level, color="#666666", linewidth=0.8)
        for spare in grid[len(panels) :]:
            spare.remove()
        for lowest in grid[: len(panels)][-columns:]:
            lowest.tick_params(labelbottom=True)
            if is_ordered:
                step = math.ceil(len(places) / (36 // columns))
                lowest.set_xticks(
                    range(0, len(places), step), marks[::step], rotation=45, ha="right", rotation_mode="anchor"
                )
                lowest.set_xlabel(_wrapped(places_title, 75 // columns))
            else:
                lowest.set_xlabel(textwrap.fill(label, 75 // columns))
        start = 0 if level is None else None
        if is_ordered:
            grid[0].set(xlim=(-0.5, len(places) - 0.5), ylim=(start, None))
            figure.supylabel(label, fontsize=9.5)
        else:
            figure.supylabel(_wrapped(places_title, 60), fontsize=9.5)
            grid[0].set_yticks(range(len(places)), marks)
            grid[0].set(ylim=(len(places) - 0.5, -0.5), xlim=(start, None))
        if len(names) > 1:
            below: Any = "outside lower center"
            figure.legend(legend.values(), legend, loc=below, ncols=min(3, len(names)), frameon=False)
    return figure


def draw_matrices(
    panels: Mapping[str, np.ndarray], names: Sequence[str], is_marked: Mapping[str, np.ndarray]
) -> Figure:
    """Draws AUCs by the task that was learnt and the task that was tested. A marked one is bold."""
    side = 1.9 + 0.42 * len(names)
    page_width = 11
    columns = min(len(panels), max(2, int(page_width // side)))
    rows = math.ceil(len(panels) / columns)
    colours = LinearSegmentedColormap.from_list("", [COLOURS[1], "#ffffff", COLOURS[0]])
    with matplotlib.rc_context(STYLE):
        figure = Figure(figsize=(side * columns + 0.9, side * rows), layout="constrained")
        for position, (title, values) in enumerate(panels.items(), 1):
            panel = figure.add_subplot(rows, columns, position, title=title, xlabel="tested on", ylabel="learnt on")
            cells = panel.pcolormesh(values, cmap=colours, vmin=0.1, vmax=0.9, edgecolors="#ffffff", linewidth=1)
            panel.set(aspect="equal", ylim=(len(names), 0))
            panel.set_xticks(np.arange(len(names)) + 0.5, names, rotation=40, ha="right", rotation_mode="anchor")
            panel.set_yticks(np.arange(len(names)) + 0.5, names)
            for (row, column), value in np.ndenumerate(values):
                ink = "white" if value > 0.76 else "black"
                weight = "bold" if is_marked[title][row, column] else "normal"
                panel.text(
                    column + 0.5, row + 0.5, f"{value:.2f}", ha="center", va="center", color=ink, weight=weight, size=8
                )
        figure.colorbar(cells, ax=figure.axes, label="AUC; bold where it differs from chance", shrink=0.8 / rows)
    return figure


def _look(order: int) -> dict[str, str]:
    return {"color": COLOURS[order % len(COLOURS)], "marker": MARKERS[(order + order // len(COLOURS)) % len(MARKERS)]}


def _draw_point(panel: Any, curve: Curve, order: int) -> Any:
    _, value, low, high = curve.points[0]
    panel.margins(x=0.3)
    bar = [[value - low], [high - value]]
    return panel.errorbar(order, value, bar, capsize=3, markersize=5, linestyle="", **_look(order))


def _draw_line(panel: Any, curve: Curve, order: int) -> Any:
    xs, values, lows, highs = zip(*sorted(curve.points), strict=True)
    panel.fill_between(xs, lows, highs, color=_look(order)["color"], alpha=0.15, linewidth=0)
    return panel.plot(xs, values, markersize=3, linewidth=1.4, **_look(order))[0]


def _draw_expected(panel: Any, curve: Curve, order: int) -> Any:
    xs, values, lows, highs = map(np.array, zip(*curve.points, strict=True))
    look = {"color": "#222222", "marker": "o", "markerfacecolor": "white", "linestyle": "", "linewidth": 1}
    return panel.errorbar(xs, values, [values - lows, highs - values], capsize=3, markersize=5, **look)


def _draw_reference(panel: Any, curve: Curve, order: int) -> Any:
    look = {"color": "#666666", "linestyle": DASHES[order % len(DASHES)], "linewidth": 1}
    xs, values, lows, highs = zip(*sorted(curve.points), strict=True)
    if len(xs) == 1:
        return panel.axhline(values[0], **look)
    panel.fill_between(xs, lows, highs, color="#666666", alpha=0.1, linewidth=0)
    return panel.plot(xs, values, **look)[0]


def _mark_x_axis(panel: Any, label: str, xs: Sequence[float]) -> None:
    if label == "layer":
        panel.xaxis.set_major_locator(MaxNLocator(6, integer=True))
    elif label:
        # A mark too close to the next would overprint it.
        least = min(filter(None, xs), default=1)
        apart = (xs[-1] / least) ** 0.06
        marks = [x for x, after in zip(xs, [*xs[1:], math.inf], strict=True) if after > apart * x]
        if xs[0]:
            panel.set_xscale("log")
        else:
            panel.set_xscale("symlog", linthresh=least, linscale=0.3)
        panel.set_xticks(marks, [short_count(x) if x >= 10_000 else f"{x:g}" for x in marks])
        panel.tick_params(axis="x", labelrotation=45 if len(marks) > 7 else 0)
        panel.xaxis.set_minor_locator(NullLocator())
    else:
        panel.set_xticks([])


def _panels(results: Sequence[Stored], metric: str, points: Callable[[Stored], list[Point]]) -> dict[str, list[Curve]]:
    having = [stored for stored in results if stored.result.score(metric)]
    if not having:
        raise InputError(f"None of these results has the metric '{metric}'.")
    listed = [stored.result for stored in having]
    several_methods = len({result.method for result in listed}) > 1
    has_both_readings = len(readings_in(listed)) > 1
    names = Names(listed)
    panels = dict[str, list[Curve]]()
    for stored, variant in zip(having, variants(listed), strict=True):
        result = stored.result
        notes = ", ".join(
            filter(
                None,
                [
                    variant,
                    result.method.title if result.method and several_methods else "",
                    "whole" if result.is_whole and has_both_readings else "",
                ],
            )
        )
        name = names.of(result.model) + (f" ({notes})" if notes else "")
        panels.setdefault(result.task.id, []).append(Curve(name, points(stored), result.model.needs_no_model))
    return panels


def layer_curves(results: Sequence[Stored], metric: str) -> Figure:
    def points(stored: Stored) -> list[Point]:
        return [Point.of(layer, estimate(stored, metric, layer=layer)) for layer in layers_in(stored.result)]

    if all(len(layers_in(stored.result)) < 2 for stored in results):
        raise InputError('These results have one layer each; run with layers="all".')
    probed = [stored for stored in results if layers_in(stored.result)]
    return draw_curves(_panels(probed, metric, points), "layer", f"{HEADINGS[metric]}, with its 95% interval")


def learning_curves(results: Sequence[Stored], metric: str) -> Figure:
    curves = [stored for stored in results if len(stored.result.settings.train_sizes) > 1]
    if not curves:
        raise InputError("These results have one training size each; run with train_sizes=[50, 200, 800].")
    panels = _panels(curves, metric, lambda stored: points_by_size(stored, metric))
    return draw_curves(panels, "labels", f"{HEADINGS[metric]}, with its 95% interval")


def difference_by_layer(by_layer: Sequence[Comparison]) -> Figure:
    first = by_layer[0]
    points = [Point(row["layer"], row["difference"], row["low"], row["high"]) for row in by_layer]
    panels = {what_is_compared(first): [Curve(" minus ".join(side_names(first)), points)]}
    return draw_curves(panels, "layer", f"difference in {HEADINGS[first['metric']]}, 95% interval", about_zero=True)
