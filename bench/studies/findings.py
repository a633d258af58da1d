"""What a study finds: the points of its figures, read from its runs, and the tables and figures made of them."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from bench.probes.registry import STUDY_METRICS
from bench.results.details import Point, by_layer
from bench.results.export import HEADINGS
from bench.results.figures import Curve, Figure, draw_curves
from bench.results.intervals import Estimate, estimate, estimate_if_kept, mean_of
from bench.results.names import short_names
from bench.results.schema import Result, Score
from bench.results.store import Stored
from bench.tables.printing import Table, csv_text

ADAPTED_ON_TEST_ROWS = " (may have seen the test rows)"

ResultsByModel = Mapping[str, Sequence[Stored]]


@dataclass(frozen=True)
class StudyPoint:
    metric: str
    task: str
    series: str
    x: int
    mean: float
    std: float
    score: Estimate | None = None
    """None where the evidence for an interval was not kept, as for a published result's lower layers."""

    @classmethod
    def of(cls, stored: Stored, score: Score, task: str, series: str, x: int) -> "StudyPoint":
        return cls(score.metric, task, series, x, score.mean, score.std, estimate_if_kept(stored, score))

    def minus(self, other: "StudyPoint") -> "StudyPoint":
        """Subtracts another point, and takes its place on the x axis. The two runs' seeds vary independently."""
        gap = self.score - other.score if self.score and other.score else None
        return replace(self, x=other.x, mean=self.mean - other.mean, std=math.hypot(self.std, other.std), score=gap)


@dataclass
class Findings:
    x_label: str
    points: list[StudyPoint]
    references: list[StudyPoint]
    tables: dict[str, Table] = field(default_factory=dict)
    y_prefix: str = ""
    answer: list[str] = field(default_factory=list)
    figures: dict[str, tuple[Figure, str]] = field(default_factory=dict)
    """The figures that are not drawn from the points, each with its data as CSV."""
    parent: str | None = None
    """The model whose scores were subtracted from each point, if the points are differences."""


def by_short_name(runs: ResultsByModel) -> ResultsByModel:
    """Drops the owners from the models' names, except where two names would then be alike."""
    short = short_names({name: results[0].result.model.id for name, results in runs.items()})
    leaky = {name for name, results in runs.items() if any(stored.result.leak for stored in results)}
    return {short[name] + (ADAPTED_ON_TEST_ROWS if name in leaky else ""): results for name, results in runs.items()}


def named_runs(runs: ResultsByModel) -> Iterator[tuple[str, Stored]]:
    return ((name, stored) for name, results in by_short_name(runs).items() for stored in results)


def named_results(runs: ResultsByModel) -> Iterator[tuple[str, Result]]:
    return ((name, stored.result) for name, stored in named_runs(runs))


def last_layer(runs: ResultsByModel, metrics: Sequence[str] = STUDY_METRICS) -> list[StudyPoint]:
    return [
        StudyPoint.of(stored, score, stored.result.task.id, name, stored.result.model.last_layer)
        for name, stored in named_runs(runs)
        for metric in metrics
        if (score := stored.result.score(metric))
    ]


def every_layer(runs: ResultsByModel, metrics: Sequence[str] = STUDY_METRICS) -> list[StudyPoint]:
    return [
        StudyPoint.of(stored, score, stored.result.task.id, name, score.layer or 0)
        for name, stored in named_runs(runs)
        for metric in metrics
        for score in by_layer(stored.result, metric)
    ]


def cell(point: StudyPoint | None, sign: str = "") -> str:
    if point is None:
        return ""
    return point.score.describe(sign) if point.score else f"{point.mean:{sign}.3f}"


def task_tables(points: Sequence[StudyPoint], what: str, sign: str = "") -> dict[str, Table]:
    by_place = {(point.metric, point.task, point.series): point for point in points}
    tasks, models = (list(dict.fromkeys(key[part] for key in by_place)) for part in (1, 2))
    return {
        metric: Table(
            f"{HEADINGS[metric]} {what}" + (", with 95% intervals" if metric in STUDY_METRICS else ""),
            ["task", *models],
            [[task, *(cell(by_place.get((metric, task, model)), sign) for model in models)] for task in tasks],
        )
        for metric in dict.fromkeys(key[0] for key in by_place)
    }


def gaps_to_first(runs: ResultsByModel) -> dict[str, Table]:
    """Makes tables of each model's MDL gains minus the first model's, by task and on average, with paired intervals."""
    tables = {
        f"difference{suffix}": _gaps(runs, f"mdl_gain{suffix.replace('-', '_')}")
        for suffix in ("", "-beyond-words", "-beyond-surface")
    }
    return {name: table for name, table in tables.items() if table}


def _gaps(runs: ResultsByModel, metric: str) -> Table | None:
    scores = {
        name: {stored.result.task.id: estimate(stored, metric) for stored in results if stored.result.score(metric)}
        for name, results in by_short_name(runs).items()
    }
    first, *others = scores
    # A published result may lack a metric that a new run has, and a mean over fewer tasks would be another figure.
    tasks = {result.task.id for _, result in named_results(runs)}
    if not others or any(by_task.keys() != tasks for by_task in scores.values()):
        return None
    gaps = {task: [scores[name][task] - base for name in others] for task, base in scores[first].items()}
    roles = {result.task.id: result.task.role for _, result in named_results(runs)}
    if len(on_author_tasks := [gaps[task] for task in gaps if roles[task] == "sociodemographic"]) > 1:
        gaps["mean of the tasks about authors"] = [mean_of(column) for column in zip(*on_author_tasks, strict=True)]
    caption = f"{HEADINGS[metric]} at the last layer minus that of {first}, with its 95% interval"
    return Table(
        caption, ["task", *others], [[task, *(gap.describe("+") for gap in row)] for task, row in gaps.items()]
    )


def draw(findings: Findings, metric: str) -> Figure:
    """Draws a metric's figure.

    Its bands are 95% intervals if every point has one, and otherwise the spread over seeds.
    """
    points = [point for point in findings.points if point.metric == metric]
    has_intervals = all(point.score for point in points)

    def band(point: StudyPoint) -> tuple[float, float]:
        return (
            point.score.interval if point.score and has_intervals else (point.mean - point.std, point.mean + point.std)
        )

    def curves(among: Sequence[StudyPoint], task: str, are_references: bool) -> list[Curve]:
        series: dict[str, list[Point]] = {}
        for point in (point for point in among if (point.metric, point.task) == (metric, task)):
            low, high = (point.mean, point.mean) if are_references else band(point)
            series.setdefault(point.series, []).append(Point(point.x, point.mean, low, high))
        return [Curve(name, of_series, are_references) for name, of_series in series.items()]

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
            point.task,
            point.series,
            point.x,
            point.mean,
            point.std,
            *parent,
            *(point.score.interval if point.score else ("", "")),
        ]
        for point in (*findings.points, *findings.references)
        if point.metric == metric
    )
    return csv_text([*header, *(["difference_from"] if parent else []), "low", "high"], rows)
