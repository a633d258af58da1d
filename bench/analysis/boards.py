"""What each board's score is made of, and which stored results count towards it."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from bench.analysis.bootstrap import Estimate, estimate
from bench.cards.catalog import suite_tasks
from bench.cards.task import builtin_task
from bench.methods import registry
from bench.methods.method import Protocol
from bench.results.names import ModelKey, Names
from bench.results.schema import READINGS, ModelInfo, Reading, Result
from bench.results.standard import standard_of, why_unofficial
from bench.results.store import Stored

SMALL_SAMPLE_BELOW = 1000
BOARD_SUITES = ("lite", "authors", "coding", "full")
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
        """Of its method, and of how that reads a model where there is a choice."""
        return self.protocol.title + (f", {READINGS[self.reading]}" if self.protocol.method.learner else "")

    def choose_sizes(self, sizes: Sequence[int], result: Result) -> list[int]:
        if self.train_size is not None:
            return [size for size in sizes if size == self.train_size]
        if not self.small_samples:
            return list(sizes[-1:])
        # Training on every row is no sample. Only a protocol whose sizes stand alone can leave that size out.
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


def suite_rule(suite: str, probe: str, metric: str = "mdl_gain") -> Rule:
    protocol = registry.measuring(metric, probe)
    return Rule(_with_role(suite, "sociodemographic"), metric, protocol, _with_role(suite, "control"))


def few_labels_rule(suite: str, protocol: Protocol, size: int | None = None) -> Rule:
    """The mean over sample sizes; or one size, on the tasks whose cards have it."""
    tasks = _with_role(suite, *FEW_LABELS_ROLES)
    if protocol.method.reads_codebook:
        tasks = tuple(task for task in tasks if len(builtin_task(task).card.text) == 1)
    if size:
        sizes = {task: tuple(builtin_task(task).card.train_sizes) for task in tasks}
        # Where most cards have the same sizes, those alone count, or a score could fall as the labels rise.
        usual = [task for task in tasks if list(sizes.values()).count(sizes[task]) > len(tasks) / 2]
        tasks = tuple(task for task in usual or tasks if size in sizes[task])
    return Rule(tasks, "macro_f1", protocol, small_samples=True, train_size=size)


def main_rule(suite: str, probe: str = registry.DEFAULT_PROBE) -> Rule:
    """A suite is ranked on its author tasks, or, if it has none, on how few labels a model needs."""
    if _with_role(suite, "sociodemographic"):
        return suite_rule(suite, probe, "mdl_gain" if registry.giving("mdl_gain", probe) else "macro_f1")
    return few_labels_rule(suite, registry.measuring("macro_f1", probe))


@dataclass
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


def with_results(entries: Sequence[Entry], rule: Rule, reading: Reading | None = None) -> Rule:
    """The rule for the newest version of its protocol that has results. Versions are never mixed.

    Unless a reading is given, it reads whole models if there is any such result, and otherwise the last layer.
    """

    def results(rule: Rule) -> list[Result]:
        return [stored.result for entry in entries for task in rule.tasks if (stored := entry.find(task, rule))]

    for version in registry.versions_of(rule.protocol):
        whole, last = (replace(rule, protocol=version, reading=each) for each in READINGS)
        is_whole = reading == "whole" if reading else any(result.is_whole for result in results(whole))
        if results(chosen := whole if is_whole else last):
            return chosen
    return replace(rule, reading=reading or "last")


def preference(stored: Stored) -> tuple[bool, bool, int, int, int, bool, int, bool, str]:
    """Among runs of one model and task: the protocol's own, corrected, with the most layers, in fp32, the latest."""
    result, settings = stored.result, stored.result.settings
    return (
        result.has_last_layer,
        not result.departures,
        -sum(map(bool, (settings.pooling != "mean", settings.prefix, settings.is_chat, settings.reply))),
        len(result.settings.vector_fixes),
        sum((settings.in_windows, settings.tested_classes_only, settings.iterative_words, settings.repeated_folds)),
        # The wheel's copy of a result keeps one layer's scores, and must be preferred as the original is.
        settings.layers == "all",
        len({(score.layer, score.train_size) for score in result.scores}),
        result.settings.precision == "fp32",
        result.created,
    )


def gather(results: Iterable[Stored], trained_on: Mapping[str, Sequence[str]] | None = None) -> list[Entry]:
    """`trained_on` gives the tasks that each checkpoint has seen, which count for any source that is made of it."""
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
    """Some cards cannot pin a fingerprint; there, results are compared on the data that most of them used."""
    counts = Counter((result.task.id, result.task.fingerprint) for result in results)
    usual: dict[str, str] = {}
    for (task, fingerprint), _ in counts.most_common():
        usual.setdefault(task, fingerprint)
    return usual
