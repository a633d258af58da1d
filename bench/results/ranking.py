"""Ranks models. A `Rule` says what a board's score is made of, and `rank` applies it, for every command and page.

An interval counts only which rows were drawn, so the last part of this file asks whether a rank holds on other corpora
too.
"""

import math
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import combinations
from typing import NamedTuple

import numpy as np

from bench.probes import registry
from bench.probes.registry import Protocol
from bench.results.intervals import Estimate, estimate, intervals_between, mean_of, side, side_of
from bench.results.names import ModelKey, Names
from bench.results.schema import READINGS, ModelInfo, Reading, Result, readings_in
from bench.results.standard import standard_of, why_unofficial
from bench.results.store import Stored
from bench.tasks.catalog import suite_tasks
from bench.tasks.task import builtin_task

SMALL_SAMPLE_BELOW = 1000
BOARD_SUITES = ("lite", "authors", "coding", "full", "multilingual")
FEW_LABELS_ROLES = ("tess", "coding")


@dataclass(frozen=True)
class Rule:
    """A score: the mean of `metric` over `tasks`, with `controls` shown beside it."""

    tasks: tuple[str, ...]
    metric: str
    protocol: Protocol
    controls: tuple[str, ...] = ()
    small_samples: bool = False
    """The mean over the sample sizes, in place of the largest training size."""
    train_size: int | None = None
    """One training size, in place of either."""
    reading: Reading = "last"

    @property
    def title(self) -> str:
        """Names the method and, where there is a choice, how it reads a model."""
        return self.protocol.title + (f", {READINGS[self.reading]}" if self.protocol.method.reads_whole_models else "")

    def choose_sizes(self, sizes: Sequence[int], result: Result) -> list[int]:
        if self.train_size is not None:
            return [size for size in sizes if size == self.train_size]
        if not self.small_samples:
            return list(sizes[-1:])
        # Training on every row is no sample. That is the last size, unless the protocol lets a run leave it out.
        whole = result.task.splits["train"] if self.protocol.sizes_stand_alone else sizes[-1]
        return [size for size in sizes if 0 < size < min(whole, SMALL_SAMPLE_BELOW)]

    @property
    def sign(self) -> int:
        """1 where a higher score is better, and −1 where a lower one is."""
        return 1 if registry.metrics()[self.metric].higher_is_better else -1

    def sizes(self, result: Result) -> list[int]:
        return self.choose_sizes(result.settings.train_sizes, result)

    def estimate(self, stored: Stored) -> Estimate:
        return estimate(stored, self.metric, self.sizes(stored.result))

    def is_covered_by(self, result: Result) -> bool:
        """Whether it has every size that the rule takes from the task's card."""
        standard = standard_of(result) if self.protocol.sizes_stand_alone else None
        wanted = self.choose_sizes(standard.train_sizes(), result) if standard else self.sizes(result)
        has_the_sizes = bool(wanted) and self.sizes(result) == wanted
        return has_the_sizes and result.is_read_as(self.reading) and result.score(self.metric) is not None


def _with_role(suite: str, *roles: str) -> tuple[str, ...]:
    return tuple(name for name in suite_tasks(suite) if builtin_task(name).card.role in roles)


def author_tasks(suite: str = "lite") -> tuple[str, ...]:
    return _with_role(suite, "sociodemographic")


def suite_rule(suite: str, probe: str, metric: str = "mdl_gain") -> Rule:
    protocol = registry.measuring(metric, probe)
    return Rule(author_tasks(suite), metric, protocol, _with_role(suite, "control"))


def few_labels_rule(suite: str, protocol: Protocol, size: int | None = None) -> Rule:
    """Makes the rule for the mean over sample sizes, or for one size on the tasks whose cards have it."""
    tasks = _with_role(suite, *FEW_LABELS_ROLES)
    if protocol.method.reads_codebook:
        tasks = tuple(task for task in tasks if len(builtin_task(task).card.text) == 1)
    if size:
        sizes = {task: tuple(builtin_task(task).card.train_sizes) for task in tasks}
        # If most cards share their sizes, only those tasks count, so that each size is a mean over the same tasks.
        usual = [task for task in tasks if list(sizes.values()).count(sizes[task]) > len(tasks) / 2]
        tasks = tuple(task for task in usual or tasks if size in sizes[task])
    return Rule(tasks, "macro_f1", protocol, small_samples=True, train_size=size)


def main_rule(suite: str, probe: str = registry.DEFAULT_PROBE) -> Rule:
    """Makes a suite's rule. It ranks on the author tasks or, if there are none, on how few labels a model needs."""
    if author_tasks(suite):
        return suite_rule(suite, probe, "mdl_gain" if registry.giving("mdl_gain", probe) else "macro_f1")
    return few_labels_rule(suite, registry.measuring("macro_f1", probe))


@dataclass(eq=False)
class Entry:
    """One model at one revision, with its official results for each task and protocol, the preferred one last."""

    model: ModelInfo
    results: dict[tuple[str, Protocol | None], list[Stored]] = field(default_factory=dict)
    left_out: dict[str, str] = field(default_factory=dict)
    trained_on: tuple[str, ...] = ()

    def add(self, stored: Stored) -> None:
        self.results.setdefault((stored.result.task.id, stored.result.protocol), []).append(stored)

    def find(self, task: str, rule: Rule) -> Stored | None:
        runs = reversed(self.results.get((task, rule.protocol), []))
        return next((stored for stored in runs if rule.is_covered_by(stored.result)), None)

    @property
    def fine_tuned_tasks(self) -> list[str]:
        return sorted({task for task, protocol in self.results if protocol and protocol.method.trains_model})


def tasks_to_rank_fine_tuning(entries: Iterable[Entry]) -> tuple[str, ...]:
    """Lists the tasks that at least two models were fine-tuned on. Few can afford to fine-tune on a whole suite."""
    times_run = Counter(task for entry in entries for task in entry.fine_tuned_tasks)
    return tuple(sorted(task for task, count in times_run.items() if count > 1))


def _results_under(entries: Collection[Entry], rule: Rule) -> list[Result]:
    # Baselines count only where there is no model. Otherwise a baseline's result could decide on a reading or a
    # protocol version in which no model was run.
    models = [entry for entry in entries if not entry.model.needs_no_model] or entries
    return [stored.result for entry in models for task in rule.tasks if (stored := entry.find(task, rule))]


def readings_under(entries: Collection[Entry], rule: Rule) -> list[Reading]:
    """Lists the readings in which models have been run on the rule's tasks, with the default first."""
    rules = (with_results(entries, rule, reading) for reading in READINGS)
    return readings_in([result for in_reading in rules for result in _results_under(entries, in_reading)])


def with_results(entries: Collection[Entry], rule: Rule, reading: Reading | None = None) -> Rule:
    """Returns the rule in this reading, for the newest version of its protocol that has results.

    Versions are never mixed.
    """
    rule = replace(rule, reading=reading or readings_under(entries, rule)[0])
    versions = (replace(rule, protocol=version) for version in registry.versions_of(rule.protocol))
    return next((version for version in versions if _results_under(entries, version)), rule)


class Preference(NamedTuple):
    """Decides among runs of one model on one task. The greatest is used, and earlier fields count first."""

    has_last_layer: bool
    keeps_to_protocol: bool
    fewness_of_reading_options: int
    vector_fixes: int
    own_data_rules: int
    has_every_layer: bool
    """The wheel's copy of a result has fewer scores, and must be preferred as the original is."""
    scores: int
    is_fp32: bool
    created: str


def preference(stored: Stored) -> Preference:
    result = stored.result
    settings = result.settings
    return Preference(
        result.has_last_layer,
        not result.departures,
        -sum(map(bool, (settings.pooling != "mean", settings.prefix, settings.is_chat, settings.reply))),
        len(settings.vector_fixes),
        sum((settings.in_windows, settings.tested_classes_only, settings.iterative_words, settings.repeated_folds)),
        settings.layers == "all",
        len({(score.layer, score.train_size) for score in result.scores}),
        settings.precision == "fp32",
        result.created,
    )


def gather(results: Iterable[Stored], trained_on: Mapping[str, Sequence[str]] | None = None) -> list[Entry]:
    """Sorts results into one entry for each model.

    `trained_on` gives the tasks that each checkpoint has seen, which count for any source that is made of it.
    """
    listed = [(stored, why_unofficial(stored.result)) for stored in sorted(results, key=preference)]
    usual = _usual_fingerprints([stored.result for stored, reason in listed if not reason])
    names = Names(stored.result for stored, _ in listed)
    entries: dict[ModelKey, Entry] = {}
    for stored, reason in listed:
        result = stored.result
        entry = entries.setdefault(names.key(result.model), Entry(result.model))
        if not reason and result.task.fingerprint != usual[result.task.id]:
            reason = "other data"
        if reason:
            entry.left_out[result.task.id] = reason
        else:
            entry.add(stored)
    for entry in entries.values():
        seen = (
            task for name in (entry.model.id, *entry.model.checkpoints) for task in (trained_on or {}).get(name, ())
        )
        entry.trained_on = tuple(dict.fromkeys(seen))
    return [entries[key] for key in sorted(entries)]


def _usual_fingerprints(results: Sequence[Result]) -> dict[str, str]:
    """Picks each task's most used fingerprint. Where a card pins none, results are compared on those data."""
    counts = Counter((result.task.id, result.task.fingerprint) for result in results)
    usual: dict[str, str] = {}
    for (task, fingerprint), _ in counts.most_common():
        usual.setdefault(task, fingerprint)
    return usual


def places_in_words(best: int, worst: int) -> str:
    return str(best) if best == worst else f"{best} to {worst}"


@dataclass(eq=False)
class Standing:
    entry: Entry
    by_task: dict[str, Estimate]
    score: Estimate | None
    why_unranked: str | None
    rank: int | None = None
    rank_range: tuple[int, int] | None = None
    beats: list[int] = field(default_factory=list)
    """Positions on the board of the rows that this one is significantly better than."""

    @property
    def range_in_words(self) -> str:
        return places_in_words(*self.rank_range) if self.rank_range else ""

    def sum_over(self, tasks: Sequence[str]) -> float:
        return sum(self.by_task[task].value for task in tasks)


@dataclass(frozen=True)
class Board:
    rule: Rule
    standings: list[Standing]
    """Ranked models, best first; then other models; then baselines."""

    @property
    def ranked(self) -> list[Standing]:
        """The models that compete, best first. If there is only one, it has no `rank`."""
        return [standing for standing in self.standings if not standing.why_unranked]


def _standing(entry: Entry, rule: Rule) -> Standing:
    by_task = {task: rule.estimate(stored) for task in rule.tasks + rule.controls if (stored := entry.find(task, rule))}
    lacking = [task for task in rule.tasks if task not in by_task]
    seen = [task for task in rule.tasks if task in entry.trained_on]
    score = None if lacking else mean_of([by_task[task] for task in rule.tasks])
    reason = None
    if entry.model.is_asked:
        reason = "its own answers"
    elif lacking:
        named = (f"{task} ({entry.left_out[task]})" if task in entry.left_out else task for task in lacking)
        reason = f"lacks {', '.join(named)}"
    elif entry.model.is_baseline:
        reason = "baseline"
    elif seen:
        reason = f"trained on {', '.join(seen)}"
    return Standing(entry, by_task, score, reason)


def rank(entries: Sequence[Entry], rule: Rule) -> Board:
    sign = rule.sign
    measured = [standing for standing in (_standing(entry, rule) for entry in entries) if standing.by_task]
    standings = sorted(
        measured,
        key=lambda standing: (
            standing.entry.model.is_baseline,
            bool(standing.why_unranked),
            standing.score is None,
            -sign * standing.score.value if standing.score else 0,
        ),
    )
    scores = {index: standing.score for index, standing in enumerate(standings) if standing.score}
    intervals = (ends for to_later in intervals_between(list(scores.values())) for ends in to_later.tolist())
    for (first, second), ends in zip(combinations(scores, 2), intervals, strict=True):
        if lead := sign * side_of(*ends):
            winner, loser = (first, second) if lead > 0 else (second, first)
            standings[winner].beats.append(loser)

    ranked = [index for index, standing in enumerate(standings) if not standing.why_unranked]
    if len(ranked) == 1:
        return Board(rule, standings)
    for index in ranked:
        above = sum(index in standings[other].beats for other in ranked)
        below = sum(other in standings[index].beats for other in ranked)
        standings[index].rank = 1 + sum(sign * (scores[other].value - scores[index].value) > 0 for other in ranked)
        standings[index].rank_range = 1 + above, len(ranked) - below
    return Board(rule, standings)


def run_only_under(entries: Iterable[Entry], rule: Rule, other: Rule) -> list[Entry]:
    """Lists the models that are missing from the board of `rule`, although they have results under `other`."""

    def has_results(entry: Entry, under: Rule) -> bool:
        return any(entry.find(task, under) for task in under.tasks)

    return [entry for entry in entries if has_results(entry, other) and not has_results(entry, rule)]


def gain_from_doubling(entry: Entry, rule: Rule) -> Estimate | None:
    """Estimates what a doubling of the labels adds over the tasks, from the rule's size to the next measured one."""
    gains = []
    size = rule.train_size
    if not size:
        return None
    for task in rule.tasks:
        stored = entry.find(task, rule)
        larger = [other for other in stored.result.settings.train_sizes if other >= 1.4 * size] if stored else []
        if not stored or not larger:
            return None
        gain = estimate(stored, rule.metric, larger[:1]) - rule.estimate(stored)
        doublings = math.log2(larger[0] / size)
        gains.append(Estimate(gain.value / doublings, gain.draws / doublings))
    return mean_of(gains)


def relative_gains(entries: Sequence[Entry], others: Sequence[Entry], rule: Rule) -> list[float | None]:
    """Computes TESS's statistic: the mean of (own F1 / other's F1 − 1) over tasks, sample sizes and other models."""

    def scores(entry: Entry) -> dict[tuple[str, int], float]:
        results = [stored.result for task in rule.tasks if (stored := entry.find(task, rule))]
        places = ((result, size) for result in results for size in rule.sizes(result))
        return {(run.task.id, size): score.mean for run, size in places if (score := run.score(rule.metric, size))}

    rivals = [(other, scores(other)) for other in others]
    mean_gains = []
    for entry in entries:
        gains = [
            own / theirs[place] - 1
            for place, own in scores(entry).items()
            for other, theirs in rivals
            if other is not entry and theirs.get(place, 0) > 0
        ]
        mean_gains.append(float(np.mean(gains)) if gains else None)
    return mean_gains


OTHER_SUITE = {"lite": "authors", "authors": "lite"}


def without_each_corpus(tasks: Sequence[str]) -> dict[str, list[str]]:
    """Lists the tasks that remain as each corpus is left out. Empty if there is only one corpus."""
    corpus = {task: builtin_task(task).card.corpus or task for task in tasks}
    rest = {name: [task for task in tasks if corpus[task] != name] for name in corpus.values()}
    return rest if len(rest) > 1 else {}


@dataclass(frozen=True)
class Firmness:
    best: int
    worst: int
    """Its best and worst rank, as each corpus is left out in turn."""
    on_other_suite: tuple[int, int] | None
    """Its rank there, and how many models are ranked."""


def firmness_of_ranks(entries: Sequence[Entry], suite: str, board: Board) -> list[Firmness | None]:
    """Says how each standing's rank holds on other choices of tasks. None where it is unranked or cannot be checked."""
    task_subsets = without_each_corpus(board.rule.tasks).values()
    elsewhere = {}
    if suite in OTHER_SUITE:
        ranked = rank(entries, replace(board.rule, tasks=author_tasks(OTHER_SUITE[suite]), controls=())).ranked
        elsewhere = {standing.entry: (standing.rank, len(ranked)) for standing in ranked if standing.rank}

    firmness: list[Firmness | None] = []
    for standing in board.standings:
        if not standing.rank or not task_subsets or board.rule.small_samples:
            firmness.append(None)
            continue
        leads = [[rival.sum_over(tasks) - standing.sum_over(tasks) for rival in board.ranked] for tasks in task_subsets]
        ranks = (1 + (board.rule.sign * np.array(leads) > 0).sum(axis=1)).tolist()
        firmness.append(Firmness(min(ranks), max(ranks), elsewhere.get(standing.entry)))
    return firmness


@dataclass(frozen=True)
class Survival:
    """How a difference that is shown on some tasks fares on others."""

    fails: list[str]
    """The checks in which the difference is not shown, such as "without Facebook"."""
    has_other_suite: bool

    @property
    def is_firm(self) -> bool:
        return self.has_other_suite and not self.fails


def survival(gap_on: Callable[[Sequence[str]], Estimate | None], tasks: Sequence[str]) -> Survival:
    """Checks a difference on lite against other choices of tasks.

    `gap_on` gives it on a choice of tasks, or None if it cannot be measured.
    """
    shown = gap_on(tasks)
    on_other = "on the authors suite"
    gaps = {f"without {corpus}": gap_on(rest) for corpus, rest in without_each_corpus(tasks).items()}
    gaps[on_other] = gap_on(author_tasks("authors"))
    fails = [name for name, gap in gaps.items() if gap and shown and side(gap) != side(shown)]
    return Survival(fails, gaps[on_other] is not None)
