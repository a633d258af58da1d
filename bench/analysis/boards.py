"""What each board's score is made of, and which stored results count towards it."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from bench.analysis.bootstrap import Estimate, estimate
from bench.cards.catalog import suite_tasks
from bench.cards.task import builtin_task
from bench.protocols import registry
from bench.protocols.protocol import Protocol
from bench.results.names import ModelKey, Names
from bench.results.schema import ModelInfo, Result
from bench.results.standard import standard_of, why_unofficial
from bench.results.store import Stored

SMALL_SAMPLE_BELOW = 1000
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

    def choose_sizes(self, sizes: Sequence[int], result: Result) -> list[int]:
        if self.train_size:
            return [size for size in sizes if size == self.train_size]
        if not self.small_samples:
            return list(sizes[-1:])
        # Training on every row is no sample. Only a protocol whose sizes stand alone can leave that size out.
        whole = result.task.splits["train"] if self.protocol.sizes_stand_alone else sizes[-1]
        return [size for size in sizes if size < min(whole, SMALL_SAMPLE_BELOW)]

    def sizes(self, result: Result) -> list[int]:
        return self.choose_sizes(result.settings.train_sizes, result)

    def is_covered_by(self, result: Result) -> bool:
        """Whether it has every size that the rule takes from the task's card."""
        standard = standard_of(result) if self.protocol.sizes_stand_alone else None
        wanted = self.choose_sizes(standard.train_sizes(), result) if standard else self.sizes(result)
        return self.sizes(result) == wanted != []


def _with_role(suite: str, *roles: str) -> tuple[str, ...]:
    return tuple(name for name in suite_tasks(suite) if builtin_task(name).card.role in roles)


def suite_rule(suite: str, probe: str, metric: str = "mdl_gain") -> Rule:
    protocol = registry.measuring(metric, probe)
    return Rule(_with_role(suite, "sociodemographic"), metric, protocol, _with_role(suite, "control"))


def few_labels_rule(suite: str, protocol: Protocol, size: int | None = None) -> Rule:
    """The mean over sample sizes; or one size, on the tasks whose cards have it."""
    tasks = _with_role(suite, *FEW_LABELS_ROLES)
    if size:
        tasks = tuple(task for task in tasks if size in builtin_task(task).card.train_sizes)
    return Rule(tasks, "macro_f1", protocol, small_samples=True, train_size=size)


@dataclass
class Entry:
    """One model at one revision, with its official results for each task and protocol, the preferred one last."""

    model: ModelInfo
    results: dict[tuple[str, Protocol | None], list[Stored]] = field(default_factory=dict)
    left_out: dict[str, str] = field(default_factory=dict)
    trained_on: tuple[str, ...] = ()
    _estimates: dict[tuple[object, ...], Estimate] = field(default_factory=dict, init=False, compare=False)

    def add(self, stored: Stored) -> None:
        self.results.setdefault((stored.result.task.id, stored.result.protocol), []).append(stored)

    def find(self, task: str, rule: Rule) -> Stored | None:
        runs = reversed(self.results.get((task, rule.protocol), []))
        return next((stored for stored in runs if rule.is_covered_by(stored.result)), None)

    def estimate(self, stored: Stored, rule: Rule, sizes: Sequence[int] = ()) -> Estimate:
        """Made once, since a result stands on several boards."""
        sizes = sizes or rule.sizes(stored.result)
        key = stored.path, rule.metric, *sizes
        if key not in self._estimates:
            self._estimates[key] = estimate(stored, rule.metric, sizes)
        return self._estimates[key]


def preference(stored: Stored) -> tuple[bool, bool, bool, int, int, int, bool, str]:
    """Among runs of one model and task: the protocol's own, corrected, with the most layers, in fp32, the latest."""
    result = stored.result
    return (
        result.has_last_layer,
        not result.departures,
        result.settings.pooling == "mean" and not result.settings.prefix,
        len(result.settings.vector_fixes),
        result.settings.in_windows + result.settings.tested_classes_only + result.settings.iterative_words,
        len(result.scores),
        result.settings.precision == "fp32",
        result.created,
    )


def gather(results: Iterable[Stored]) -> list[Entry]:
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
    return [entries[key] for key in sorted(entries)]


def _usual_fingerprints(results: Sequence[Result]) -> dict[str, str]:
    """Some cards cannot pin a fingerprint; there, results are compared on the data that most of them used."""
    counts = Counter((result.task.id, result.task.fingerprint) for result in results)
    usual: dict[str, str] = {}
    for (task, fingerprint), _ in counts.most_common():
        usual.setdefault(task, fingerprint)
    return usual
