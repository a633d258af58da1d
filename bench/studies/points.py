"""What every analysis is made of: points for its figures and tables of them, read from a study's runs."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from bench.analysis.bootstrap import Estimate, estimate, estimate_if_kept, mean_of
from bench.analysis.export import HEADINGS
from bench.analysis.figures import Figure
from bench.analysis.layers import by_layer
from bench.results.names import short_names
from bench.results.schema import Result, Score
from bench.results.store import Stored
from bench.results.tables import Table

METRICS = ("macro_f1", "mdl_gain", "mdl_gain_beyond_words", "mdl_gain_beyond_surface")
ADAPTED_ON_TEST_ROWS = " (may have seen the test rows)"

Runs = Mapping[str, Sequence[Stored]]


@dataclass(frozen=True)
class Point:
    metric: str
    task: str
    series: str
    x: int
    mean: float
    std: float
    score: Estimate | None = None
    """None where the evidence for an interval was not kept, as for a published result's lower layers."""

    @classmethod
    def of(cls, stored: Stored, score: Score, task: str, series: str, x: int) -> "Point":
        return cls(score.metric, task, series, x, score.mean, score.std, estimate_if_kept(stored, score))

    def minus(self, other: "Point") -> "Point":
        """At the other's place on the x axis. The two runs' seeds vary independently."""
        gap = self.score - other.score if self.score and other.score else None
        return replace(self, x=other.x, mean=self.mean - other.mean, std=math.hypot(self.std, other.std), score=gap)


@dataclass
class Findings:
    x_label: str
    points: list[Point]
    references: list[Point]
    tables: dict[str, Table] = field(default_factory=dict)
    y_prefix: str = ""
    answer: list[str] = field(default_factory=list)
    figures: dict[str, tuple[Figure, str]] = field(default_factory=dict)
    """Those that are not drawn from the points, each with its data as CSV."""
    parent: str | None = None
    """The model whose scores were taken from each point, if the points are differences."""


def by_short_name(runs: Runs) -> Runs:
    """Without the owners' names, except where two models would then be alike."""
    short = short_names({name: results[0].result.model.id for name, results in runs.items()})
    leaky = {name for name, results in runs.items() if any(stored.result.leak for stored in results)}
    return {short[name] + (ADAPTED_ON_TEST_ROWS if name in leaky else ""): results for name, results in runs.items()}


def named_runs(runs: Runs) -> Iterator[tuple[str, Stored]]:
    return ((name, stored) for name, results in by_short_name(runs).items() for stored in results)


def named_results(runs: Runs) -> Iterator[tuple[str, Result]]:
    return ((name, stored.result) for name, stored in named_runs(runs))


def last_layer(runs: Runs, metrics: Sequence[str] = METRICS) -> list[Point]:
    return [
        Point.of(stored, score, stored.result.task.id, name, stored.result.model.last_layer)
        for name, stored in named_runs(runs)
        for metric in metrics
        if (score := stored.result.score(metric))
    ]


def every_layer(runs: Runs, metrics: Sequence[str] = METRICS) -> list[Point]:
    return [
        Point.of(stored, score, stored.result.task.id, name, score.layer or 0)
        for name, stored in named_runs(runs)
        for metric in metrics
        for score in by_layer(stored.result, metric)
    ]


def cell(point: Point | None, sign: str = "") -> str:
    if point is None:
        return ""
    return point.score.describe(sign) if point.score else f"{point.mean:{sign}.3f}"


def task_tables(points: Sequence[Point], what: str, sign: str = "") -> dict[str, Table]:
    found = {(point.metric, point.task, point.series): point for point in points}
    tasks, models = (list(dict.fromkeys(key[part] for key in found)) for part in (1, 2))
    return {
        metric: Table(
            f"{HEADINGS[metric]} {what}" + (", with 95% intervals" if metric in METRICS else ""),
            ["task", *models],
            [[task, *(cell(found.get((metric, task, model)), sign) for model in models)] for task in tasks],
        )
        for metric in dict.fromkeys(key[0] for key in found)
    }


def gaps_to_first(runs: Runs) -> dict[str, Table]:
    """Whether the models really differ: the leaderboard's paired bootstrap, by task and over their mean."""
    tables = {
        f"difference{end}": _gaps(runs, f"mdl_gain{end.replace('-', '_')}")
        for end in ("", "-beyond-words", "-beyond-surface")
    }
    return {name: table for name, table in tables.items() if table}


def _gaps(runs: Runs, metric: str) -> Table | None:
    scores = {
        name: {stored.result.task.id: estimate(stored, metric) for stored in results if stored.result.score(metric)}
        for name, results in by_short_name(runs).items()
    }
    first, *others = scores
    if not others or not all(scores.values()):
        return None
    gaps = {task: [scores[name][task] - base for name in others] for task, base in scores[first].items()}
    roles = {result.task.id: result.task.role for _, result in named_results(runs)}
    if len(social := [gaps[task] for task in gaps if roles[task] == "sociodemographic"]) > 1:
        gaps["mean of the age and gender tasks"] = [mean_of(column) for column in zip(*social, strict=True)]
    caption = f"{HEADINGS[metric]} at the last layer minus that of {first}, with its 95% interval"
    return Table(
        caption, ["task", *others], [[task, *(gap.describe("+") for gap in row)] for task, row in gaps.items()]
    )
