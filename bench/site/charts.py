"""Chart geometry. The templates draw it as inline SVG, which follows the page's colours."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

from bench.console import short_count
from bench.results.names import without_owner

MARGIN = {"left": 50, "right": 14, "top": 12, "bottom": 42}
LONGEST_LABEL = 40
LABELLED_POINTS = 12
CHARACTER_WIDTH = 6.6
LINE_HEIGHT = 12


@dataclass(frozen=True)
class Point:
    x: float
    y: float
    low: float
    high: float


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
        apart = (xs[-1] / xs[0]) ** 0.08
        return xs[0] / 1.1, xs[-1] * 1.1, [x for x, after in pairwise([*xs, math.inf]) if after / x > apart]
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
    """`x_axis` is `whole` for layers, `given` for a log axis marked at the points, `log` for one marked evenly."""
    points = [point for each in series for point in each.points]
    # A logarithmic axis has no 0, so that stands a step before the smallest sample.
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
        vars(each) | {"points": [Point(to_x(p.x or zero), to_y(p.y), to_y(p.low), to_y(p.high)) for p in each.points]}
        for each in series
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
    """Anchor, x and outline of each place for a name: beside the point, then at either end of its interval."""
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
    """Name the first points of a scatter plot, wherever a name has room."""
    points = [each["points"][0] for each in drawn["series"]]
    taken = [Box(p.x - 5, p.x + 5, min(p.high, p.y - 5), max(p.low, p.y + 5)) for p in points]
    for each, point in zip(drawn["series"][:LABELLED_POINTS], points, strict=False):
        text = without_owner(each["name"])[:LONGEST_LABEL]
        for anchor, x, box in _label_places(point, CHARACTER_WIDTH * len(text)):
            across = drawn["left"] <= box.left and box.right <= drawn["width"]
            if across and box.top >= 0 and box.bottom <= drawn["bottom"] + 5 and not any(map(box.overlaps, taken)):
                each["label"] = {"text": text, "anchor": anchor, "x": round(x, 1), "y": round(box.bottom - 2, 1)}
                taken.append(box)
                break
    return drawn
