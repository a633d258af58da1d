"""Each study's own analysis of its runs."""

import statistics
from collections.abc import Mapping
from dataclasses import replace

from bench.analysis.boards import SMALL_SAMPLE_BELOW, Entry, Rule
from bench.analysis.bootstrap import in_percent
from bench.analysis.layers import best_layer, by_layer, concentration
from bench.analysis.ranking import relative_gains
from bench.errors import InputError
from bench.results.store import Stored
from bench.results.tables import Table
from bench.studies.points import (
    METRICS,
    Findings,
    Point,
    Runs,
    by_short_name,
    cell,
    every_layer,
    gaps_to_first,
    last_layer,
    named_results,
    named_runs,
    task_tables,
)

# SocioProbe's cost of one pre-training run on 30B words, after Strubell and others (2019).
DOLLARS_PER_WORD = 60_948 / 30e9
CO2_POUNDS_PER_WORD = 6_990 / 30e9


def families(runs: Runs, controls: Runs) -> Findings:
    points = last_layer(runs)
    tables = task_tables(points, "at the last layer") | gaps_to_first(runs)
    return Findings("", points, last_layer(controls), tables)


def layers(runs: Runs, controls: Runs) -> Findings:
    points, rows = every_layer(runs), []
    f1 = {(point.series, point.task, point.x): point for point in points if point.metric == "macro_f1"}
    for name, result in named_results(runs):
        if best := best_layer(result):
            gains = by_layer(result, "mdl_gain")
            spread = concentration([score.mean for score in gains[1:]])
            rows.append(
                [
                    name,
                    result.task.id,
                    f"{best.layer} of {result.model.last_layer}",
                    f"{best.mean:.3f}",
                    f"{gains[-1].mean:.3f}",
                    cell(f1.get((name, result.task.id, best.layer or 0))),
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
    tables = {"best-layer": Table(caption, header, rows, names=2)} | gaps_to_first(runs)
    return Findings("layer", points, last_layer(controls), tables)


def _what_is_left(runs: Runs) -> dict[str, Table]:
    scores = {(point.series, point.task): point.score for point in last_layer(runs, ["mdl_gain"]) if point.score}
    parent = next(iter(by_short_name(runs)))
    rows = [
        [
            task,
            name,
            before.describe(),
            after.describe(),
            in_percent(share) if (share := after.share_of(before)) else "no gain to lose",
        ]
        for (name, task), after in scores.items()
        if name != parent and (before := scores.get((parent, task)))
    ]
    caption = f"How much of the last layer's MDL gain is left after fine-tuning {parent}, with 95% intervals"
    return {"left": Table(caption, ["task", "model", "before", "after", "left"], rows, names=2)} if rows else {}


def stilts(runs: Runs, controls: Runs) -> Findings:
    (parent, first), *_ = named_results(runs)
    if len(runs) < 2 or any(result.model.last_layer != first.model.last_layer for _, result in named_results(runs)):
        raise InputError("This study needs a parent model, then at least one fine-tuned version with as many layers.")
    points = every_layer(runs)
    before = {(point.metric, point.task, point.x): point for point in points if point.series == parent}
    changes = [point.minus(before[point.metric, point.task, point.x]) for point in points if point.series != parent]
    # A layer that falls to one of these lines is no better than that baseline.
    floors = [
        control.minus(base)
        for control in last_layer(controls)
        for base in before.values()
        if (base.metric, base.task) == (control.metric, control.task)
    ]
    at_the_top = [point for point in changes if point.x == first.model.last_layer]
    tables = (
        _what_is_left(runs)
        | task_tables(at_the_top, f"at the last layer minus that of {parent}", "+")
        | gaps_to_first(runs)
    )
    return Findings("layer", changes, floors, tables, y_prefix=f"change from {parent} in ", parent=parent)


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
    return Findings("words of pre-training", points, last_layer(controls), {"cost-benefit": table})


def _learning_curve(name: str, stored: Stored, protocol: str) -> list[Point]:
    return [
        Point.of(stored, score, f"{stored.result.task.id}, {protocol}", name, score.train_size)
        for score in stored.result.scores
        if (score.metric, score.layer) == ("macro_f1", stored.result.top_layer)
    ]


def small_sample(runs: Runs, controls: Runs) -> Findings:
    points = [
        point
        for name, stored in named_runs(runs)
        for point in _learning_curve(name, stored, stored.result.settings.protocol)
    ]
    entries = [Entry(results[0].result.model) for results in runs.values()]
    for entry, results in zip(entries, runs.values(), strict=True):
        for stored in results:
            entry.add(stored)
    tasks = tuple(dict.fromkeys(task for task, _ in entries[0].results))
    protocols = list(dict.fromkeys(protocol for _, protocol in entries[0].results if protocol))
    rows = [
        [name, protocol.name, f"{gain:+.1%}"]
        for protocol in protocols
        for name, gain in zip(
            by_short_name(runs),
            relative_gains(entries, entries, Rule(tasks, "macro_f1", protocol, small_samples=True)),
            strict=True,
        )
        if gain is not None
    ]
    by_size = [replace(each, task=f"{each.task}, n = {each.x}") for each in points]
    gains = Table(
        "The TESS paper's statistic",
        ["model", "protocol", f"mean relative gain over the others below {SMALL_SAMPLE_BELOW:,}"],
        rows,
        names=2,
    )
    drawn = {(point.task, point.x) for point in points}
    references = [
        point
        for name, stored in named_runs(controls)
        for protocol in protocols
        for point in _learning_curve(name, stored, protocol.name)
        if (point.task, point.x) in drawn
    ]
    tables = task_tables(by_size, "by training size") | ({"relative-gain": gains} if rows else {})
    return Findings("labelled training examples", points, references, tables)


def with_selectivity(findings: Findings, shuffled: Runs) -> Findings:
    """Adds real minus shuffled, on the same axes as the study's own points."""
    metrics = [f"{metric}_selectivity" for metric in METRICS]
    at_the_top = last_layer(shuffled, metrics)
    points = every_layer(shuffled, metrics) if findings.x_label else at_the_top
    tables = task_tables(at_the_top, "at the last layer")
    return replace(findings, points=findings.points + points, tables=findings.tables | tables)
