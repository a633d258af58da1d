"""From a study's runs to the points of its figures and the rows of its tables."""

import math
import statistics
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from bench.analysis.boards import SMALL_SAMPLE_BELOW, Entry, Rule
from bench.analysis.bootstrap import Estimate, estimate, mean_of
from bench.analysis.ranking import relative_gain
from bench.errors import InputError
from bench.models.identity import UNTRAINED
from bench.results.export import HEADINGS
from bench.results.findings import Table
from bench.results.schema import Result, Score
from bench.results.store import Stored

METRICS = ("macro_f1", "mdl_gain")
# SocioProbe's cost of one pre-training run on 30B words, after Strubell and others (2019).
DOLLARS_PER_WORD = 60_948 / 30e9
CO2_POUNDS_PER_WORD = 6_990 / 30e9

Runs = Mapping[str, Sequence[Stored]]


@dataclass(frozen=True)
class Point:
    metric: str
    task: str
    series: str
    x: int
    mean: float
    std: float

    def minus(self, other: "Point") -> "Point":
        """At the other's place on the x axis. The two runs' seeds vary independently."""
        return replace(self, x=other.x, mean=self.mean - other.mean, std=math.hypot(self.std, other.std))


@dataclass
class Findings:
    x_label: str
    points: list[Point]
    references: list[Point]
    tables: dict[str, Table] = field(default_factory=dict)
    y_prefix: str = ""


def _by_short_name(runs: Runs) -> Runs:
    """Without the owners' names, except where two models would then be alike."""
    ids = [results[0].result.model.id for results in runs.values()]
    short = [UNTRAINED * name.startswith(UNTRAINED) + name.removeprefix(UNTRAINED).split("/")[-1] for name in ids]
    return {name if short.count(name) == 1 else given: runs[given] for given, name in zip(runs, short, strict=True)}


def _results(runs: Runs) -> Iterator[tuple[str, Result]]:
    return ((name, each.result) for name, results in _by_short_name(runs).items() for each in results)


def _last_layer(runs: Runs) -> list[Point]:
    return [
        Point(metric, result.task.id, name, result.model.last_layer, score.mean, score.std)
        for name, result in _results(runs)
        for metric in METRICS
        if (score := result.score(metric))
    ]


def _by_layer(result: Result, metric: str) -> list[Score]:
    return [
        each for each in result.scores if (each.metric, each.train_size) == (metric, result.settings.train_sizes[-1])
    ]


def _every_layer(runs: Runs) -> list[Point]:
    return [
        Point(metric, result.task.id, name, score.layer or 0, score.mean, score.std)
        for name, result in _results(runs)
        for metric in METRICS
        for score in _by_layer(result, metric)
    ]


def _cell(point: Point | None, sign: str = "") -> str:
    return f"{point.mean:{sign}.3f} ± {point.std:.3f}" if point else ""


def _task_tables(points: Sequence[Point], what: str, sign: str = "") -> dict[str, Table]:
    found = {(point.metric, point.task, point.series): point for point in points}
    tasks, models = (list(dict.fromkeys(key[part] for key in found)) for part in (1, 2))
    return {
        metric: Table(
            f"{HEADINGS[metric]} {what}, ± one standard deviation over seeds",
            ["task", *models],
            [[task, *(_cell(found.get((metric, task, model)), sign) for model in models)] for task in tasks],
        )
        for metric in dict.fromkeys(key[0] for key in found)
    }


def _gaps_to_first(runs: Runs) -> dict[str, Table]:
    """Whether the models really differ: the leaderboard's paired bootstrap, by task and over their mean."""
    gains = {
        name: {each.result.task.id: estimate(each, "mdl_gain") for each in results if each.result.score("mdl_gain")}
        for name, results in _by_short_name(runs).items()
    }
    first, *others = gains
    if not others or not gains[first]:
        return {}
    gaps = {task: [gains[name][task] - base for name in others] for task, base in gains[first].items()}
    roles = {result.task.id: result.task.role for _, result in _results(runs)}
    if len(social := [gaps[task] for task in gaps if roles[task] == "sociodemographic"]) > 1:
        gaps["mean of the age and gender tasks"] = [mean_of(column) for column in zip(*social, strict=True)]
    caption = f"MDL gain at the last layer minus that of {first}, with its 95% interval"
    rows = [[task, *map(_with_interval, row)] for task, row in gaps.items()]
    return {"difference": Table(caption, ["task", *others], rows)}


def _with_interval(gap: Estimate) -> str:
    return "{:+z.3f} ({:+z.3f} to {:+z.3f})".format(gap.value, *gap.interval)


def families(runs: Runs, controls: Runs) -> Findings:
    points = _last_layer(runs)
    tables = _task_tables(points, "at the last layer") | _gaps_to_first(runs)
    return Findings("", points, _last_layer(controls), tables)


def concentration(gains: Sequence[float]) -> float | None:
    """0 if every layer is as good as the best; towards 1 if one layer holds it all. None if no layer has a gain."""
    best = max(gains, default=0)
    return 1 - statistics.fmean(max(gain, 0) for gain in gains) / best if best >= 0.01 else None


def layers(runs: Runs, controls: Runs) -> Findings:
    points, rows = _every_layer(runs), []
    f1 = {(point.series, point.task, point.x): point for point in points if point.metric == "macro_f1"}
    for name, result in _results(runs):
        if gains := _by_layer(result, "mdl_gain"):
            # MDL reads only the training and validation splits, so the test split has no say in the choice.
            best = max(gains, key=lambda score: score.mean)
            spread = concentration([score.mean for score in gains[1:]])
            rows.append(
                [
                    name,
                    result.task.id,
                    f"{best.layer} of {result.model.last_layer}",
                    f"{best.mean:.3f}",
                    f"{gains[-1].mean:.3f}",
                    _cell(f1.get((name, result.task.id, best.layer or 0))),
                    "" if spread is None else f"{spread:.2f}",
                ]
            )
    header = [
        "model",
        "task",
        "best layer",
        "gain there",
        "gain at the last",
        "macro-F1 there",
        "concentration",
    ]
    caption = "The layer with the highest MDL gain. Concentration is 0 where all layers are alike"
    tables = {"best-layer": Table(caption, header, rows, names=2)} | _gaps_to_first(runs)
    return Findings("layer", points, _last_layer(controls), tables)


def stilts(runs: Runs, controls: Runs) -> Findings:
    (parent, first), *_ = _results(runs)
    if len(runs) < 2 or any(result.model.last_layer != first.model.last_layer for _, result in _results(runs)):
        raise InputError("This study needs a parent model, then at least one fine-tuned version with as many layers.")
    points = _every_layer(runs)
    before = {(point.metric, point.task, point.x): point for point in points if point.series == parent}
    changes = [point.minus(before[point.metric, point.task, point.x]) for point in points if point.series != parent]
    # A layer that falls to one of these lines is no better than that baseline.
    floors = [
        control.minus(base)
        for control in _last_layer(controls)
        for base in before.values()
        if (base.metric, base.task) == (control.metric, control.task)
    ]
    at_the_top = [point for point in changes if point.x == first.model.last_layer]
    tables = _task_tables(at_the_top, f"at the last layer minus that of {parent}", "+") | _gaps_to_first(runs)
    return Findings("layer", changes, floors, tables, y_prefix=f"change from {parent} in ")


def pretraining_cost(words: int) -> tuple[float, float]:
    """Dollars and pounds of CO2, for as many runs as the MiniBERTas' search took."""
    runs = 10 if words >= 1e9 else 25
    return DOLLARS_PER_WORD * words * runs, CO2_POUNDS_PER_WORD * words * runs


def pretraining_data(runs: Runs, controls: Runs, words: Mapping[str, int]) -> Findings:
    pooled: dict[tuple[str, str, int], list[float]] = {}
    for name, results in runs.items():
        for result in (each.result for each in results):
            for metric in METRICS:
                if score := result.score(metric):
                    pooled.setdefault((metric, result.task.id, words[name]), []).extend(score.values)
    points = [
        Point(
            metric,
            task,
            "models of that size",
            count,
            statistics.fmean(values),
            statistics.stdev(values) if values[1:] else 0,
        )
        for (metric, task, count), values in pooled.items()
    ]
    rows, smaller = [], None
    for count in sorted(set(words.values())):
        scores = [point.mean for point in points if (point.metric, point.x) == ("macro_f1", count)]
        f1 = statistics.fmean(scores) if scores else None
        gain = "" if f1 is None or smaller is None else f"{100 * (f1 - smaller):+.2f}"
        rows.append([f"{count:,}", *(f"{cost:,.2f}" for cost in pretraining_cost(count)), gain])
        smaller = f1
    header = ["words", "cost ($)", "CO2 (lb)", "F1 points over the next smaller"]
    table = Table("What more pre-training costs and gains", header, rows, names=0)
    return Findings("words of pre-training", points, _last_layer(controls), {"cost-benefit": table})


def _learning_curve(name: str, result: Result, protocol: str) -> list[Point]:
    return [
        Point("macro_f1", f"{result.task.id}, {protocol}", name, score.train_size, score.mean, score.std)
        for score in result.scores
        if score.metric == "macro_f1"
    ]


def small_sample(runs: Runs, controls: Runs) -> Findings:
    points = [
        point for name, result in _results(runs) for point in _learning_curve(name, result, result.settings.protocol)
    ]
    entries = [
        Entry(
            results[0].result.model,
            {(each.result.task.id, each.result.settings.protocol): each for each in results},
        )
        for results in runs.values()
    ]
    tasks, protocols = (tuple(dict.fromkeys(key[part] for key in entries[0].results)) for part in (0, 1))
    rows = [
        [entry.model.id, protocol, f"{gain:+.1%}"]
        for protocol in protocols
        for entry in entries
        if (gain := relative_gain(entry, entries, Rule(tasks, "macro_f1", protocol, small_samples=True))) is not None
    ]
    by_size = [
        Point(each.metric, f"{each.task}, n = {each.x}", each.series, each.x, each.mean, each.std) for each in points
    ]
    gains = Table(
        "The TESS paper's statistic",
        ["model", "protocol", f"mean relative gain over the others below {SMALL_SAMPLE_BELOW:,}"],
        rows,
        names=2,
    )
    drawn = {(point.task, point.x) for point in points}
    references = [
        point
        for name, result in _results(controls)
        for protocol in protocols
        for point in _learning_curve(name, result, protocol)
        if (point.task, point.x) in drawn
    ]
    tables = _task_tables(by_size, "by training size") | ({"relative-gain": gains} if rows else {})
    return Findings("labelled training examples", points, references, tables)
