"""From a study's runs to the points of its figures and the rows of its tables."""

import statistics
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from bench.analysis.boards import SMALL_SAMPLE_BELOW, Entry, Rule
from bench.analysis.ranking import relative_gain
from bench.errors import InputError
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


@dataclass(frozen=True)
class Table:
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    names: int = 1


@dataclass
class Findings:
    x_label: str
    points: list[Point]
    tables: dict[str, Table] = field(default_factory=dict)
    y_prefix: str = ""


def _results(runs: Runs) -> Iterator[tuple[str, Result]]:
    """Each result with its model's short name, or its whole one where two would be alike."""
    short = [results[0].result.model.id.split("/")[-1] for results in runs.values()]
    for (given, results), name in zip(runs.items(), short, strict=True):
        yield from ((name if short.count(name) == 1 else given, each.result) for each in results)


def last_layer(runs: Runs) -> list[Point]:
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


def _task_tables(points: Sequence[Point], sign: str = "") -> dict[str, Table]:
    found = {(point.metric, point.task, point.series): point for point in points}
    tasks, models = (list(dict.fromkeys(key[part] for key in found)) for part in (1, 2))
    return {
        metric: Table(
            ["task", *models],
            [[task, *(_cell(found.get((metric, task, model)), sign) for model in models)] for task in tasks],
        )
        for metric in dict.fromkeys(key[0] for key in found)
    }


def families(runs: Runs) -> Findings:
    points = last_layer(runs)
    return Findings("", points, _task_tables(points))


def concentration(gains: Sequence[float]) -> float | None:
    """0 if every layer is as good as the best; towards 1 if one layer holds it all. None if no layer has a gain."""
    best = max(gains, default=0)
    return 1 - statistics.fmean(max(gain, 0) for gain in gains) / best if best >= 0.01 else None


def layers(runs: Runs) -> Findings:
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
    return Findings("layer", points, {"best-layer": Table(header, rows, names=2)})


def stilts(runs: Runs) -> Findings:
    (parent, first), *_ = _results(runs)
    if len(runs) < 2 or any(result.model.last_layer != first.model.last_layer for _, result in _results(runs)):
        raise InputError("This study needs a parent model, then at least one fine-tuned version with as many layers.")
    points = _every_layer(runs)
    before = {(point.metric, point.task, point.x): point for point in points if point.series == parent}
    changes = [
        Point(
            point.metric,
            point.task,
            point.series,
            point.x,
            point.mean - base.mean,
            (point.std**2 + base.std**2) ** 0.5,
        )
        for point in points
        if point.series != parent and (base := before[point.metric, point.task, point.x])
    ]
    tables = _task_tables([point for point in changes if point.x == first.model.last_layer], "+")
    return Findings("layer", changes, tables, y_prefix=f"change from {parent} in ")


def pretraining_cost(words: int) -> tuple[float, float]:
    """Dollars and pounds of CO2, for as many runs as the MiniBERTas' search took."""
    runs = 10 if words >= 1e9 else 25
    return DOLLARS_PER_WORD * words * runs, CO2_POUNDS_PER_WORD * words * runs


def pretraining_data(runs: Runs, words: Mapping[str, int]) -> Findings:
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
    return Findings("words of pre-training", points, {"cost-benefit": Table(header, rows, names=0)})


def small_sample(runs: Runs) -> Findings:
    points = [
        Point(
            "macro_f1",
            f"{result.task.id}, {result.settings.protocol}",
            name,
            score.train_size,
            score.mean,
            score.std,
        )
        for name, result in _results(runs)
        for score in result.scores
        if score.metric == "macro_f1"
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
        ["model", "protocol", f"mean relative gain over the others below {SMALL_SAMPLE_BELOW:,}"],
        rows,
        names=2,
    )
    return Findings(
        "labelled training examples",
        points,
        _task_tables(by_size) | ({"relative-gain": gains} if rows else {}),
    )
