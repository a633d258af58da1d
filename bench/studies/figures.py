"""A study's figure for one metric, with a panel for each task, and the figure's data."""

from collections.abc import Sequence

from bench.analysis.export import HEADINGS
from bench.analysis.figures import Curve, Figure, draw_curves
from bench.results.escape import csv_text
from bench.studies.points import Findings, Point


def draw(findings: Findings, metric: str) -> Figure:
    """Bands are 95% intervals where every point has one, and otherwise the spread over seeds."""
    points = [point for point in findings.points if point.metric == metric]
    has_intervals = all(point.score for point in points)

    def band(point: Point) -> tuple[float, float]:
        return (
            point.score.interval if point.score and has_intervals else (point.mean - point.std, point.mean + point.std)
        )

    def curves(among: Sequence[Point], task: str, are_references: bool) -> list[Curve]:
        series: dict[str, list[tuple[float, float, float, float]]] = {}
        for point in (point for point in among if (point.metric, point.task) == (metric, task)):
            low, high = (point.mean, point.mean) if are_references else band(point)
            series.setdefault(point.series, []).append((point.x, point.mean, low, high))
        return [Curve(name, its, are_references) for name, its in series.items()]

    tasks = dict.fromkeys(point.task for point in points)
    panels = {task: curves(points, task, False) + curves(findings.references, task, True) for task in tasks}
    bands = "with its 95% interval" if has_intervals else "± one standard deviation over seeds"
    y_label = f"{findings.y_prefix}{HEADINGS[metric]}, {bands}"
    return draw_curves(panels, findings.x_label, y_label, about_zero=bool(findings.y_prefix))


def data_of(findings: Findings, metric: str) -> str:
    header = ["metric", "task", "series", findings.x_label or "layer", "mean", "std"]
    name, parent = (f"{metric}_difference", [findings.parent]) if findings.parent else (metric, [])
    rows = (
        [
            name,
            each.task,
            each.series,
            each.x,
            each.mean,
            each.std,
            *parent,
            *(each.score.interval if each.score else ("", "")),
        ]
        for each in (*findings.points, *findings.references)
        if each.metric == metric
    )
    return csv_text([*header, *(["difference_from"] if parent else []), "low", "high"], rows)
