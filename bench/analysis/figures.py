"""Curves with bands, a panel for each task: the one look of every figure."""

import io
import math
import textwrap
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import matplotlib
import matplotlib.figure
import numpy as np
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.font_manager import fontManager
from matplotlib.ticker import MaxNLocator, NullLocator

from bench.console import notice, short_count

COLOURS = ("#0f6b66", "#d1691f", "#4353b8", "#b0458c", "#8a8414", "#3e9bd1", "#7a4a2b", "#222222")
MARKERS = "osD^vP*X"
DASHES = ("--", ":", "-.", (0, (9, 3)))
# Left to itself, a panel magnifies seed noise until it looks like a trend.
LEAST_Y_SPAN = 0.1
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
        """A notebook shows it without pyplot."""
        return self.as_bytes("png")


@dataclass(frozen=True)
class Curve:
    name: str
    points: Sequence[tuple[float, float, float, float]]
    """x, the value, and the low and high ends of its band."""
    is_reference: bool = False
    is_expected: bool = False
    """Drawn as hollow points with bars, since nothing was measured there."""


def draw_curves(
    panels: Mapping[str, Sequence[Curve]], x_label: str, y_label: str, *, about_zero: bool = False
) -> Figure:
    """The x axis is linear for `layer`, logarithmic for any other label, and a row of models for none."""
    curves = [curve for its in panels.values() for curve in its]
    looks = [list(dict.fromkeys(curve.name for curve in curves if curve.is_reference == kind)) for kind in (0, 1)]
    columns = min(len(panels), 4 if len(panels) > 6 else 3)
    rows, width = math.ceil(len(panels) / columns), max(6, 2.9 * columns)
    height = 3.4 if len(panels) == 1 else 2.4 * rows + 0.9
    with matplotlib.rc_context(STYLE):
        figure, legend = Figure(figsize=(width, height), layout="constrained"), {}
        for position, (title, its) in enumerate(panels.items(), 1):
            wrapped = textwrap.fill(title, int(13 * width / columns))
            panel = figure.add_subplot(rows, columns, position, title=wrapped, xlabel=x_label)
            for curve in its:
                order = looks[curve.is_reference].index(curve.name)
                draw = _line if x_label else _point
                if curve.is_reference or curve.is_expected:
                    draw = _reference if curve.is_reference else _expected
                legend[curve.name] = draw(panel, curve, order)
            if about_zero:
                panel.axhline(0, color="#666666", linewidth=0.8)
            xs = {point[0] for curve in its if not curve.is_reference or curve.points[1:] for point in curve.points}
            _mark_x_axis(panel, x_label, sorted(xs))
            low, high = panel.get_ylim()
            padding = max(0, LEAST_Y_SPAN - (high - low)) / 2
            panel.set_ylim(low - padding, high + padding)
            panel.grid(axis="y", color="#e6e6e6")
        figure.supylabel(textwrap.fill(y_label, int(11 * height)), fontsize=9.5, multialignment="center")
        across = max(1, int(14 * width) // (max(map(len, legend)) + 7))
        figure.legend(legend.values(), legend, loc="outside lower center", ncols=across, frameon=False)
    return figure


def draw_groups(
    panels: Mapping[str, Sequence[Curve]],
    places: Sequence[str],
    y_label: str,
    is_ordered: bool,
    level: float | None = None,
) -> Figure:
    """Points with bars, whose x is a place in `places`. Ordered places are joined by a line.

    The y axis starts at 0. With a `level`, it has a line at that level, and all panels share one scale.
    """
    names = list(dict.fromkeys(curve.name for curves in panels.values() for curve in curves))
    columns = min(len(panels), 4 if len(panels) > 6 else 3)
    rows, step = math.ceil(len(panels) / columns), math.ceil(len(places) / (48 if len(panels) == 1 else 12))
    size = (
        (max(5, 0.22 * len(places)), 4)
        if len(panels) == 1
        else (2.9 * columns, 2.2 * rows + (0.8 if level is None else 2))
    )
    with matplotlib.rc_context(STYLE):
        figure, legend = Figure(figsize=size, layout="constrained"), dict[str, Any]()
        for position, (title, curves) in enumerate(panels.items(), 1):
            shared = figure.axes[0] if figure.axes and level is not None else None
            panel = figure.add_subplot(rows, columns, position, title=textwrap.fill(title, 32), sharey=shared)
            for curve in curves:
                order = names.index(curve.name)
                xs, values, lows, highs = map(np.array, zip(*curve.points, strict=True))
                beside = 0.5 * (order - (len(names) - 1) / 2) / len(names)
                look: Any = _look(order) | {"linestyle": "-" if is_ordered else ""}
                bars = [values - lows, highs - values]
                legend[curve.name] = panel.errorbar(xs + beside, values, bars, markersize=3.5, linewidth=1, **look)
            marks = [textwrap.shorten(place, 28, placeholder="…") or place for place in places[::step]]
            panel.set_xticks(range(0, len(places), step), marks, rotation=45, ha="right", rotation_mode="anchor")
            panel.set_xlim(-0.5, len(places) - 0.5)
            if level is None:
                panel.set_ylim(0, None)
            else:
                panel.axhline(level, color="#666666", linewidth=0.8)
            panel.grid(axis="y", color="#e6e6e6")
        figure.supylabel(y_label, fontsize=9.5)
        if len(names) > 1:
            below: Any = "outside lower center"
            figure.legend(legend.values(), legend, loc=below, ncols=min(6, len(names)), frameon=False)
    return figure


def draw_matrices(
    panels: Mapping[str, np.ndarray], names: Sequence[str], is_marked: Mapping[str, np.ndarray]
) -> Figure:
    """AUCs by the task that was learnt and the task that was tested. A marked one is bold."""
    side, page_width = 1.9 + 0.42 * len(names), 11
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
                ink, weight = (
                    "white" if value > 0.76 else "black",
                    "bold" if is_marked[title][row, column] else "normal",
                )
                panel.text(
                    column + 0.5, row + 0.5, f"{value:.2f}", ha="center", va="center", color=ink, weight=weight, size=8
                )
        figure.colorbar(cells, ax=figure.axes, label="AUC; bold where it differs from chance", shrink=0.8 / rows)
    return figure


def _look(order: int) -> dict[str, str]:
    return {"color": COLOURS[order % len(COLOURS)], "marker": MARKERS[order % len(MARKERS)]}


def _point(panel: Any, curve: Curve, order: int) -> Any:
    _, value, low, high = curve.points[0]
    panel.margins(x=0.3)
    bar = [[value - low], [high - value]]
    return panel.errorbar(order, value, bar, capsize=3, markersize=5, linestyle="", **_look(order))


def _line(panel: Any, curve: Curve, order: int) -> Any:
    xs, values, lows, highs = zip(*sorted(curve.points), strict=True)
    panel.fill_between(xs, lows, highs, color=_look(order)["color"], alpha=0.15, linewidth=0)
    return panel.plot(xs, values, markersize=3, linewidth=1.4, **_look(order))[0]


def _expected(panel: Any, curve: Curve, order: int) -> Any:
    xs, values, lows, highs = map(np.array, zip(*curve.points, strict=True))
    look = {"color": "#222222", "marker": "o", "markerfacecolor": "white", "linestyle": "", "linewidth": 1}
    return panel.errorbar(xs, values, [values - lows, highs - values], capsize=3, markersize=5, **look)


def _reference(panel: Any, curve: Curve, order: int) -> Any:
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
