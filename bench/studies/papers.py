"""The analyses of SocioProbe's and TESS's own studies, each with its answer in words."""

import statistics
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from bench.errors import InputError
from bench.models.identity import TFIDF
from bench.probes.registry import STUDY_METRICS
from bench.results.details import LEAST_GAIN, best_layer, by_layer, concentration
from bench.results.export import HEADINGS
from bench.results.intervals import Estimate, Verdict, estimate, in_percent, mean_of, over_tasks, why_no_verdict
from bench.results.ranking import SMALL_SAMPLE_BELOW, Entry, Rule, relative_gains
from bench.results.store import Stored
from bench.studies.findings import (
    Findings,
    ResultsByModel,
    StudyPoint,
    by_short_name,
    cell,
    every_layer,
    gaps_to_first,
    last_layer,
    named_results,
    named_runs,
    task_tables,
)
from bench.tables.printing import Table


@dataclass(frozen=True)
class Headline:
    """The one score that an answer speaks of, and each model's results that make it up."""

    metric: str
    scope: str
    results: dict[str, list[Stored]]

    @property
    def heading(self) -> str:
        return HEADINGS[self.metric]

    def mean(self, results: Sequence[Stored], layer: int | None = None) -> Estimate:
        return mean_of([estimate(stored, self.metric, layer=layer) for stored in results])

    def score(self, name: str, layer: int | None = None) -> Estimate:
        return self.mean(self.results[name], layer)

    def by_task(self, name: str) -> np.ndarray:
        """Returns a model's mean scores as [task][layer]."""
        return np.array(
            [[score.mean for score in by_layer(stored.result, self.metric)] for stored in self.results[name]]
        )

    def by_layer(self, name: str) -> np.ndarray:
        return self.by_task(name).mean(axis=0)


def _headline(runs: ResultsByModel) -> Headline:
    first = [stored.result for stored in next(iter(runs.values()))]
    metric = "mdl_gain" if any(result.score("mdl_gain") for result in first) else "macro_f1"
    roles = {result.task.id: result.task.role for result in first}
    tasks = [task for task, role in roles.items() if role == "sociodemographic"]
    kind = "tasks about authors" if tasks else "tasks"
    tasks = tasks or list(roles)
    results = {
        name: [stored for stored in of_model if stored.result.task.id in tasks and stored.result.score(metric)]
        for name, of_model in by_short_name(runs).items()
    }
    return Headline(metric, f"over the {len(tasks)} {kind}" if tasks[1:] else f"on {tasks[0]}", results)


def _verdict_sentence(first: str, second: str, gap: Estimate, metric: str, runs: Sequence[Stored]) -> str:
    return Verdict(gap, why_no_verdict(metric, runs)).sentence(first, second)


def _ranking(
    results: ResultsByModel,
    score: Callable[[Sequence[Stored]], Estimate],
    metric: str,
    what: str,
    tfidf_runs: Sequence[Stored],
) -> list[str]:
    """Names the best model, and says whether it differs from the next and from word counts."""
    best, *rest = sorted(results, key=lambda name: -score(results[name]).value)
    highest = score(results[best])
    rivals = {name: results[name] for name in rest[:1]} | ({"word counts": tfidf_runs} if tfidf_runs else {})
    return [
        f"{best} has {'the highest' if rest else 'a'} {what}{':' if rest else ' of'} {highest.in_prose()}.",
        *(
            _verdict_sentence(best, name, highest - score(of_rival), metric, [*results[best], *of_rival])
            for name, of_rival in rivals.items()
        ),
    ]


def _families_answer(runs: ResultsByModel, controls: ResultsByModel) -> list[str]:
    headline = _headline(runs)
    tfidf_runs = _headline({TFIDF: controls[TFIDF]}).results[TFIDF] if TFIDF in controls else []
    what = f"last-layer {headline.heading} {headline.scope}"
    return _ranking(headline.results, headline.mean, headline.metric, what, tfidf_runs)


def _lead_over_the_last(headline: Headline, name: str, layer: int) -> str:
    if all(stored.result.lower_layers_sha256 for stored in headline.results[name]):
        return (headline.score(name, layer) - headline.score(name)).in_prose()
    # Published results keep evidence for the last layer alone.
    scores = headline.by_task(name)
    gaps = scores[:, layer] - scores[:, -1]
    return over_tasks(gaps).in_prose("95% interval over tasks") if len(gaps) > 1 else f"{gaps[0]:.3f}"


def _layers_answer(runs: ResultsByModel) -> list[str]:
    headline = _headline(runs)
    lines = []
    for name in headline.results:
        scores = headline.by_layer(name)
        best = int(scores.argmax())
        last = len(scores) - 1
        if scores[best] < LEAST_GAIN:
            lines.append(
                f"No layer of {name} holds anything {headline.scope}: the last has {headline.score(name).in_prose()}."
            )
            continue
        line = f"In {name}, {headline.heading} {headline.scope} is highest at layer {best} of {last}"
        if best < last:
            line += f", above the last by {_lead_over_the_last(headline, name, best)}"
        lines.append(f"{line}. The last layer has {headline.score(name).in_prose()}.")
    return lines


def _share_left(after: Estimate, before: Estimate, parent: str) -> str:
    share = after.share_of(before)
    return f", which is {in_percent(share)} of that of {parent}" if share else ""


def _stilts_answer(runs: ResultsByModel) -> list[str]:
    headline = _headline(runs)
    lines = []
    parent, *children = headline.results
    for name in children:
        changes = headline.by_layer(name) - headline.by_layer(parent)
        layer = int(np.abs(changes).argmax())
        both = [*headline.results[name], *headline.results[parent]]
        lines.append(
            f"{name} has a last-layer {headline.heading} of {headline.score(name).in_prose()} {headline.scope}"
            f"{_share_left(headline.score(name), headline.score(parent), parent)}. "
            f"{_verdict_sentence(name, parent, headline.score(name) - headline.score(parent), headline.metric, both)} "
            f"The change is largest at layer {layer} ({changes[layer]:+z.3f}).".replace("(-", "(−")
        )
    return lines


def _pretraining_answer(runs: ResultsByModel, words: Mapping[str, int]) -> list[str]:
    headline = _headline(runs)
    by_words: dict[int, list[Estimate]] = {}
    for given_name, name in zip(runs, headline.results, strict=True):
        by_words.setdefault(words[given_name], []).append(headline.score(name))
    (fewest, low), (most, high) = ((count, mean_of(by_words[count])) for count in (min(by_words), max(by_words)))
    lines = [f"After {most:,} words of pre-training, {headline.heading} {headline.scope} is {high.in_prose()}."]
    if most > fewest:
        every_run = [stored for results in headline.results.values() for stored in results]
        lines.append(
            _verdict_sentence("that score", f"the one after {fewest:,}", high - low, headline.metric, every_run)
        )
    return lines


def _small_sample_answer(runs: ResultsByModel, controls: ResultsByModel) -> list[str]:
    def over_samples(results: Sequence[Stored]) -> Estimate:
        rules = (
            Rule((), "macro_f1", stored.result.protocol, small_samples=True)
            for stored in results
            if stored.result.protocol
        )
        return mean_of(list(map(Rule.estimate, rules, results)))

    def under(protocol: str, results: Sequence[Stored]) -> list[Stored]:
        return [stored for stored in results if stored.result.settings.protocol == protocol]

    lines = []
    first_models = (stored.result for stored in next(iter(runs.values())))
    for protocol in dict.fromkeys(result.settings.protocol for result in first_models if result.score("macro_f1")):
        results = {name: under(protocol, of_model) for name, of_model in by_short_name(runs).items()}
        what = f"{'fine-tuned' if protocol == 'finetune' else 'frozen'} macro-F1 over the sample sizes"
        lines += _ranking(results, over_samples, "macro_f1", what, under(protocol, controls.get(TFIDF, [])))
    return lines


# SocioProbe's cost of one pre-training run on 30B words, after Strubell and others (2019).
DOLLARS_PER_WORD = 60_948 / 30e9
CO2_POUNDS_PER_WORD = 6_990 / 30e9


def families(runs: ResultsByModel, controls: ResultsByModel) -> Findings:
    points = last_layer(runs)
    tables = task_tables(points, "at the last layer") | gaps_to_first(runs)
    return Findings("", points, last_layer(controls), tables)


def layers(runs: ResultsByModel, controls: ResultsByModel) -> Findings:
    points = every_layer(runs)
    rows = []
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


def _gain_left_table(runs: ResultsByModel) -> dict[str, Table]:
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


def stilts(runs: ResultsByModel, controls: ResultsByModel) -> Findings:
    """Measures how fine-tuning on another task changed each layer. The first model is the parent of the others."""
    (parent, first), *_ = named_results(runs)
    if len(runs) < 2 or any(result.model.last_layer != first.model.last_layer for _, result in named_results(runs)):
        raise InputError("This study needs a parent model, then at least one fine-tuned version with as many layers.")
    points = every_layer(runs)
    before = {(point.metric, point.task, point.x): point for point in points if point.series == parent}
    changes = [
        point.minus(base)
        for point in points
        if point.series != parent and (base := before.get((point.metric, point.task, point.x)))
    ]
    # A layer that falls to one of these lines is no better than that baseline.
    floors = [
        control.minus(base)
        for control in last_layer(controls)
        for base in before.values()
        if (base.metric, base.task) == (control.metric, control.task)
    ]
    at_the_top = [point for point in changes if point.x == first.model.last_layer]
    tables = (
        _gain_left_table(runs)
        | task_tables(at_the_top, f"at the last layer minus that of {parent}", "+")
        | gaps_to_first(runs)
    )
    return Findings("layer", changes, floors, tables, y_prefix=f"change from {parent} in ", parent=parent)


def pretraining_cost(words: int) -> tuple[float, float]:
    """Returns dollars and pounds of CO2, for as many runs as the MiniBERTas' search took."""
    runs = 10 if words >= 1e9 else 25
    return DOLLARS_PER_WORD * words * runs, CO2_POUNDS_PER_WORD * words * runs


def pretraining_data(runs: ResultsByModel, controls: ResultsByModel, words: Mapping[str, int]) -> Findings:
    pooled: dict[tuple[str, str, int], list[float]] = {}
    for name, results in runs.items():
        for result in (stored.result for stored in results):
            for metric in STUDY_METRICS:
                if score := result.score(metric):
                    pooled.setdefault((metric, result.task.id, words[name]), []).extend(score.values)
    points = [
        StudyPoint(
            metric,
            task,
            "models of that size",
            count,
            statistics.fmean(values),
            statistics.stdev(values) if values[1:] else 0,
        )
        for (metric, task, count), values in pooled.items()
    ]
    rows = []
    previous_f1 = None
    for count in sorted(set(words.values())):
        scores = [point.mean for point in points if (point.metric, point.x) == ("macro_f1", count)]
        f1 = statistics.fmean(scores) if scores else None
        gain = "" if f1 is None or previous_f1 is None else f"{100 * (f1 - previous_f1):+.2f}"
        rows.append([f"{count:,}", *(f"{cost:,.2f}" for cost in pretraining_cost(count)), gain])
        previous_f1 = f1
    header = ["words", "cost ($)", "CO2 (lb)", "F1 points over the next smaller"]
    table = Table("What more pre-training costs and gains", header, rows, names=0)
    return Findings("words of pre-training", points, last_layer(controls), {"cost-benefit": table})


def _learning_curve(name: str, stored: Stored, protocol: str) -> list[StudyPoint]:
    return [
        StudyPoint.of(stored, score, f"{stored.result.task.id}, {protocol}", name, score.train_size)
        for score in stored.result.scores
        if (score.metric, score.layer) == ("macro_f1", stored.result.top_layer)
    ]


def small_sample(runs: ResultsByModel, controls: ResultsByModel) -> Findings:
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
    by_size = [replace(point, task=f"{point.task}, n = {point.x}") for point in points]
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


def with_selectivity(findings: Findings, shuffled: ResultsByModel) -> Findings:
    """Adds selectivity, the score on real labels minus that on shuffled ones, on the axes of the study's points."""
    metrics = [f"{metric}_selectivity" for metric in STUDY_METRICS]
    at_the_top = last_layer(shuffled, metrics)
    points = every_layer(shuffled, metrics) if findings.x_label else at_the_top
    tables = task_tables(at_the_top, "at the last layer")
    return replace(findings, points=findings.points + points, tables=findings.tables | tables)


def analyse(analysis: str, runs: ResultsByModel, controls: ResultsByModel, words: Mapping[str, int]) -> Findings:
    """Gives the named study's points and tables, with its answer in words."""
    match analysis:
        case "families":
            return replace(families(runs, controls), answer=_families_answer(runs, controls))
        case "layers":
            return replace(layers(runs, controls), answer=_layers_answer(runs))
        case "stilts":
            return replace(stilts(runs, controls), answer=_stilts_answer(runs))
        case "pretraining-data":
            return replace(pretraining_data(runs, controls, words), answer=_pretraining_answer(runs, words))
    return replace(small_sample(runs, controls), answer=_small_sample_answer(runs, controls))
