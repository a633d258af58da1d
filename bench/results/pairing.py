"""From the options of `bench compare` to the rule that it applies, and the stored results that it sets side by side."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import product

from bench.errors import InputError
from bench.probes import registry
from bench.probes.registry import Protocol
from bench.results.ranking import Rule, few_labels_rule, preference, suite_rule
from bench.results.schema import READINGS, Layers, Reading, Result
from bench.results.select import DataChoice, choose_data, choose_probe, other_data_note
from bench.results.store import Stored
from bench.tasks.catalog import card_files, suite_tasks
from bench.tasks.task import builtin_task

Results = Sequence[Stored]
Rules = tuple[Rule, Rule]
"""The rules for A and for B. They can differ only in their protocols and readings."""


@dataclass(frozen=True)
class Question:
    """The options of `bench compare`."""

    suite: str | None = None
    tasks: tuple[str, ...] = ()
    metric: str | None = None
    methods: tuple[str, ...] = ()
    """One for both models, or A's and then B's."""
    protocol: str | None = None
    train_size: int | None = None
    mean_over_sizes: bool = False
    readings: tuple[Reading, ...] = ()
    """One for both models, or A's and then B's."""
    layers: Layers | None = None
    """`all` or numbers, for a comparison layer by layer."""
    data: DataChoice = field(default_factory=DataChoice)


@dataclass(frozen=True)
class Pair:
    first: Stored
    second: Stored
    sizes: list[int]
    other_data: str | None = None
    """A note on results of the same name on other rows, such as those of an edited file."""

    @property
    def runs(self) -> tuple[Stored, Stored]:
        return self.first, self.second


def layers_in(result: Result) -> set[int]:
    return {score.layer for score in result.scores if score.layer is not None}


def _shared_sizes(first: Stored, second: Stored, rules: Rules) -> list[int]:
    """Returns the training sizes at which two results are compared. Empty if they cannot be."""
    a = first.result
    b = second.result
    if a.settings.way_of_scoring != b.settings.way_of_scoring:
        return []
    rule = max(rules, key=lambda rule: rule.protocol.sizes_stand_alone)
    if rule.protocol.sizes_stand_alone or rule.train_size is not None:
        return rule.choose_sizes([size for size in a.settings.train_sizes if size in b.settings.train_sizes], a)
    return rule.sizes(a) if rule.sizes(a) == rule.sizes(b) else []


def _candidates(results: Results, task: str, protocol: Protocol) -> list[Stored]:
    candidates = [
        stored
        for stored in results
        if (stored.result.task.id, stored.result.protocol) == (task, protocol)
        and not stored.result.settings.shuffle_labels
    ]
    return sorted(candidates, key=preference, reverse=True)


def _usable_results(results: Results, task: str, rule: Rule, layers: Layers | None) -> list[Stored]:
    side = _candidates(results, task, rule.protocol)
    probe = rule.protocol.probe
    lacks = f"{results[0].result.model.id} has no {rule.protocol.name} result on {task}"
    if not side:
        using = f" with the {probe} probe, in its version {rule.protocol.version}" if probe else ""
        parts = (name for name in card_files() if builtin_task(name).card.same_texts_as == task)
        part = next((name for name in parts if _candidates(results, name, rule.protocol)), None)
        instead = f" It has one on {part}: --task {part}" if part else ""
        instead += " --mean-over-sizes" if instead and rule.small_samples else ""
        raise InputError(f"{lacks}{using}; run it first.{instead}")
    if not (side := [stored for stored in side if stored.result.is_read_as(rule.reading)]):
        raise InputError(
            f"{lacks} {'at those layers' if layers else f'for the {READINGS[rule.reading]}'}; run it with --layers "
            f"{'all' if layers else rule.reading}. To set a whole model against a last layer, "
            "compare with --layers whole --layers last."
        )
    if not (side := [stored for stored in side if stored.result.score(rule.metric)]):
        raise InputError(f"{lacks} that has {rule.metric}; run it again, with --control if that is what it lacks.")
    sizes = sorted({size for stored in side for size in stored.result.settings.train_sizes})
    if rule.train_size not in (None, *sizes):
        raise InputError(
            f"{lacks} at {rule.train_size} labels, only at {', '.join(map(str, sizes))}. "
            "Sample sizes belong to macro_f1, accuracy and mcc (--metric)."
        )
    if layers and side[0].result.model.last_layer:
        side = [stored for stored in side if _has_layers(stored.result, layers)]
        if not side:
            raise InputError(f"{lacks} at those layers; run it with --layers all.")
    return side


def _has_layers(result: Result, layers: Layers) -> bool:
    return len(layers_in(result)) > 1 if isinstance(layers, str) else layers_in(result) >= set(layers)


def pair_on(first: Results, second: Results, task: str, rules: Rules, question: Question) -> Pair:
    sides = [
        _usable_results(results, task, rule, question.layers)
        for results, rule in zip((first, second), rules, strict=True)
    ]
    shared = set.intersection(*({stored.result.task.data_id for stored in side} for side in sides))
    offered = choose_data([*sides[0], *sides[1]], question.data, shared)
    for data in offered:
        for a, b in product(*sides):
            controls_match = (
                rules[0].metric != "mdl_gain_beyond_control" or a.result.settings.control == b.result.settings.control
            )
            on_the_data = a.result.task.data_id == b.result.task.data_id == data
            if controls_match and on_the_data and (sizes := _shared_sizes(a, b, rules)):
                return Pair(a, b, sizes, other_data_note([*sides[0], *sides[1]], question.data, data))
    if offered and rules[0].small_samples and not rules[0].sizes(sides[0][0].result):
        raise InputError(f"The results on {task} have no sample sizes to take the mean over; see --train-sizes.")
    if offered and len({side[0].result.settings.cross_validation for side in sides}) > 1:
        raise InputError(
            f"On {task} one result is from cross-validation and the other from a test split, so they are not on the "
            "same rows; run both with one --test-data file."
        )
    raise InputError(
        f"The two results on {task} differ in data fingerprint, training sizes, folds or control, "
        "so they cannot be compared; run both with one command."
    )


def _methods(first: Results, second: Results, question: Question) -> tuple[str, str]:
    """Chooses each side's method: the one that is named, or else one that both have, or else the one that each has."""
    if len(question.methods) > 2:
        raise InputError("Give --probe once for both models, or twice: A's method and then B's.")
    if unknown := [name for name in question.methods if name not in registry.methods()]:
        raise InputError(f"There is no probe '{unknown[0]}'; use {', '.join(registry.methods())}.")
    if question.methods:
        return question.methods[0], question.methods[-1]
    if (
        question.protocol
        and (named := registry.with_probe(question.protocol, registry.DEFAULT_PROBE)).method.trains_model
    ):
        return named.method.name, named.method.name
    tasks = {stored.result.task.id for stored in first} & {stored.result.task.id for stored in second}
    tasks &= set(suite_tasks(question.suite) if question.suite else question.tasks or tasks)
    sides = [[stored.result for stored in side if stored.result.task.id in tasks] for side in (first, second)]
    a, b = ({result.method.name for result in side if result.method} for side in sides)
    a_side_lacks_f1 = not all(any(result.score("macro_f1") for result in side) for side in sides)
    if len(a) == len(b) == 1 and (a == b or not a_side_lacks_f1):
        return a.pop(), b.pop()
    probe = choose_probe([*sides[0], *sides[1]], None)
    return probe, probe


def _metric(first: Results, second: Results, question: Question, methods: tuple[str, str], few_labels: bool) -> str:
    if question.protocol:
        protocol = registry.with_probe(question.protocol, methods[0])
        if question.metric and not protocol.metric(question.metric):
            raise InputError(f"--protocol {protocol.name} does not give {question.metric}; leave out one of the two.")
        return question.metric or protocol.headline.name
    # The baselines that a run on own data adds have no code lengths, and so no MDL gain.
    has_codes = all(any(stored.result.score("mdl_gain") for stored in side) for side in (first, second))
    gives_codes = methods[0] == methods[1] and registry.giving("mdl_gain", methods[0])
    by_codes = gives_codes and (has_codes or question.suite) and not few_labels and question.train_size is None
    return question.metric or ("mdl_gain" if by_codes else "macro_f1")


def _shared_version(protocol: Protocol, sides: Sequence[Results]) -> Protocol:
    """Picks the newest version of a protocol that all these sides have. A side without any version has no say."""
    versions = registry.versions_of(protocol)
    by_side = [{stored.result.protocol for stored in side} & set(versions) for side in sides]
    return next((version for version in versions if all(version in run for run in by_side if run)), protocol)


def rules_for(first: Results, second: Results, question: Question) -> Rules:
    if question.train_size is not None and question.mean_over_sizes:
        raise InputError("Give --train-size or --mean-over-sizes, not both.")
    if question.suite and question.tasks:
        raise InputError("Give --suite or --task, not both.")
    of_suite = suite_rule(question.suite, registry.DEFAULT_PROBE) if question.suite else None
    author_tasks = of_suite.tasks if of_suite else ()
    few_labels = question.mean_over_sizes or bool(question.suite and not author_tasks)
    methods = _methods(first, second, question)
    metric = _metric(first, second, question, methods, few_labels)
    if methods[0] == methods[1]:
        a = b = _shared_version(registry.measuring(metric, methods[0]), [first, second])
    else:
        a = _shared_version(registry.measuring(metric, methods[0]), [first])
        b = _shared_version(registry.measuring(metric, methods[1]), [second])
    if a is not b and not a.has_curve:
        raise InputError("Code lengths of different probes are on different scales; compare their --metric macro_f1.")
    is_tuned = a.method.trains_model or b.method.trains_model
    if question.layers and is_tuned:
        raise InputError("A fine-tuned result has no layers; leave out --layers.")

    tasks = question.tasks or author_tasks
    small_samples = question.mean_over_sizes
    if question.suite and (few_labels or is_tuned or question.train_size is not None):
        of_a, of_b = (few_labels_rule(question.suite, protocol, question.train_size).tasks for protocol in (a, b))
        tasks = tuple(task for task in of_a if task in of_b) or few_labels_rule(question.suite, a).tasks or author_tasks
        small_samples |= metric == "macro_f1"
    controls = of_suite.controls if of_suite and tasks == author_tasks else ()
    rule = Rule(tasks or _shared_tasks(first, second, a, b), metric, a, controls, small_samples, question.train_size)
    rules = rule, replace(rule, protocol=b)
    readings = question.readings or [_shared_reading(first, second, rules, question)]
    return replace(rules[0], reading=readings[0]), replace(rules[1], reading=readings[-1])


def _shared_reading(first: Results, second: Results, rules: Rules, question: Question) -> Reading:
    """Chooses the whole model if both sides have it on every task, and otherwise the last layer."""
    runs = [
        _candidates(side, task, rule.protocol)
        for side, rule in zip((first, second), rules, strict=True)
        for task in rule.tasks
    ]
    are_whole = all(any(stored.result.is_read_as("whole") for stored in on_task) for on_task in runs)
    return "whole" if are_whole and not question.layers else "last"


def _shared_tasks(first: Results, second: Results, a: Protocol, b: Protocol) -> tuple[str, ...]:
    """Lists the tasks that both sides have. If some are about authors, it lists only those."""
    roles = {stored.result.task.id: stored.result.task.role for stored in first}
    shared = [name for name in sorted(roles) if _candidates(first, name, a) and _candidates(second, name, b)]
    if not shared:
        version = f" of version {a.version}" if registry.versions_of(a)[1:] else ""
        raise InputError(
            f"The two models have no task with {a.name} results{version} in common; try another --metric or --probe."
        )
    return tuple([name for name in shared if roles[name] == "sociodemographic"] or shared)
