"""From the options of `bench compare` to the rule that it applies, and the stored results that it sets side by side."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import product

from bench.analysis.boards import Rule, few_labels_rule, preference, suite_rule
from bench.analysis.choosing import DataChoice, choose_data, other_data_note
from bench.cards.catalog import suite_tasks
from bench.errors import InputError
from bench.protocols import registry
from bench.protocols.protocol import Protocol
from bench.results.probes import choose_probe
from bench.results.schema import Layers, Result
from bench.results.store import Stored

Results = Sequence[Stored]


@dataclass(frozen=True)
class Question:
    """The options of `bench compare`."""

    suite: str | None = None
    tasks: tuple[str, ...] = ()
    metric: str | None = None
    probe: str | None = None
    protocol: str | None = None
    train_size: int | None = None
    mean_over_sizes: bool = False
    layers: Layers = "last"
    data: DataChoice = field(default_factory=DataChoice)


@dataclass(frozen=True)
class Pair:
    first: Stored
    second: Stored
    sizes: list[int]
    other_data: str | None = None
    """A note on results of the same name on other rows, such as those of an edited file."""


def layers_in(result: Result) -> set[int]:
    return {score.layer for score in result.scores if score.layer is not None}


def _shared_sizes(first: Stored, second: Stored, rule: Rule) -> list[int]:
    """Empty if the two cannot be compared."""
    a, b = first.result, second.result
    if a.settings.way_of_scoring != b.settings.way_of_scoring:
        return []
    if rule.protocol.sizes_stand_alone or rule.train_size:
        return rule.choose_sizes([size for size in a.settings.train_sizes if size in b.settings.train_sizes], a)
    return rule.sizes(a) if rule.sizes(a) == rule.sizes(b) else []


def _candidates(results: Results, task: str, protocol: Protocol) -> list[Stored]:
    found = [
        stored
        for stored in results
        if (stored.result.task.id, stored.result.protocol) == (task, protocol)
        and not stored.result.settings.shuffle_labels
    ]
    return sorted(found, key=preference, reverse=True)


def _side(results: Results, task: str, rule: Rule, layers: Layers) -> list[Stored]:
    side, probe = _candidates(results, task, rule.protocol), rule.protocol.probe_name
    lacks = f"{results[0].result.model.id} has no {rule.protocol.name} result on {task}"
    if not side:
        using = f" with the {probe} probe" if probe else ""
        lite = f"{task}-lite"
        instead = f" It has one on {lite}: --task {lite}" if _candidates(results, lite, rule.protocol) else ""
        instead += " --mean-over-sizes" if instead and rule.small_samples else ""
        raise InputError(f"{lacks}{using}; run it first.{instead}")
    sizes = sorted({size for stored in side for size in stored.result.settings.train_sizes})
    if rule.train_size not in (None, *sizes):
        raise InputError(
            f"{lacks} at {rule.train_size} labels, only at {', '.join(map(str, sizes))}. "
            "Sample sizes belong to macro_f1, accuracy and mcc (--metric)."
        )
    if layers != "last" and side[0].result.model.last_layer:
        side = [stored for stored in side if _has_layers(stored.result, layers)]
        if not side:
            raise InputError(f"{lacks} at those layers; run it with --layers all.")
    return side


def _has_layers(result: Result, layers: Layers) -> bool:
    return len(layers_in(result)) > 1 if isinstance(layers, str) else layers_in(result) >= set(layers)


def pair_on(first: Results, second: Results, task: str, rule: Rule, question: Question) -> Pair:
    sides = [_side(results, task, rule, question.layers) for results in (first, second)]
    shared = set.intersection(*({stored.result.task.data_id for stored in side} for side in sides))
    offered = choose_data([*sides[0], *sides[1]], question.data, shared)
    for data in offered:
        for a, b in product(*sides):
            if a.result.task.data_id == b.result.task.data_id == data and (sizes := _shared_sizes(a, b, rule)):
                return Pair(a, b, sizes, other_data_note([*sides[0], *sides[1]], question.data, data))
    if offered and rule.small_samples and not rule.sizes(sides[0][0].result):
        raise InputError(f"The results on {task} have no sample sizes to take the mean over; see --train-sizes.")
    raise InputError(
        f"The two results on {task} differ in data fingerprint or training sizes, "
        "so they cannot be compared; run both with one command."
    )


def _probe(first: Results, second: Results, question: Question) -> str:
    named = suite_tasks(question.suite) if question.suite else question.tasks
    shared = {stored.result.task.id for stored in first} & {stored.result.task.id for stored in second}
    tasks = shared.intersection(named or shared)
    return choose_probe(
        [stored.result for stored in (*first, *second) if stored.result.task.id in tasks], question.probe
    )


def _protocol(first: Results, second: Results, question: Question, few_labels: bool) -> tuple[Protocol, str]:
    if question.protocol:
        needs_probe = question.protocol in registry.probing_names()
        probe = _probe(first, second, question) if needs_probe else registry.newest_probe()
        protocol = registry.with_probe(question.protocol, probe)
        metric = question.metric or protocol.headline.name
        if not protocol.metric(metric):
            raise InputError(f"--protocol {protocol.name} does not give {metric}; leave out one of the two options.")
        return protocol, metric
    metric = question.metric or ("macro_f1" if few_labels or question.train_size else "mdl_gain")
    probe = _probe(first, second, question)
    has_codes = all(any(stored.result.score("mdl_gain") for stored in side) for side in (first, second))
    if not (question.metric or question.suite or has_codes):
        # As with the baselines that a run on own data adds.
        metric = "macro_f1"
    return registry.measuring(metric, probe), metric


def rule_for(first: Results, second: Results, question: Question) -> Rule:
    if question.train_size and question.mean_over_sizes:
        raise InputError("Give --train-size or --mean-over-sizes, not both.")
    rule = _tasks_and_metric(first, second, question)
    if question.layers != "last" and rule.protocol.probe is None:
        raise InputError("A fine-tuned result has no layers; leave out --layers.")
    return replace(rule, train_size=question.train_size, small_samples=rule.small_samples or question.mean_over_sizes)


def _tasks_and_metric(first: Results, second: Results, question: Question) -> Rule:
    suite = question.suite
    if suite and question.tasks:
        raise InputError("Give --suite or --task, not both.")
    author_tasks = suite_rule(suite, registry.newest_probe()).tasks if suite else ()
    few_labels = question.mean_over_sizes or bool(suite and not author_tasks)
    protocol, metric = _protocol(first, second, question, few_labels)
    if question.tasks:
        return Rule(question.tasks, metric, protocol)
    if suite and author_tasks and protocol.probe and not question.train_size and not few_labels:
        return Rule(author_tasks, metric, protocol)
    if suite:
        rule = few_labels_rule(suite, protocol)
        tasks = few_labels_rule(suite, protocol, question.train_size).tasks or rule.tasks or author_tasks
        return replace(rule, tasks=tasks, metric=metric, small_samples=metric == "macro_f1")
    roles = {stored.result.task.id: stored.result.task.role for stored in first}
    shared = [name for name in sorted(roles) if all(_candidates(side, name, protocol) for side in (first, second))]
    if not shared:
        raise InputError(
            f"The two models have no task with {protocol.name} results in common; try another --metric or --protocol."
        )
    return Rule(tuple([name for name in shared if roles[name] == "sociodemographic"] or shared), metric, protocol)
