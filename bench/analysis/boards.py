"""What each board's score is made of, and which stored results count towards it."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from bench.analysis.bootstrap import Estimate, estimate, protocol_of
from bench.cards.catalog import card_files, suite_tasks
from bench.cards.task import builtin_task
from bench.results.schema import PROTOCOL_VERSION, ModelInfo, Result
from bench.results.store import Stored

SMALL_SAMPLE_BELOW = 1000


@dataclass(frozen=True)
class Rule:
    """A score: the mean of `metric` over `tasks`, with `controls` shown beside it."""

    tasks: tuple[str, ...]
    metric: str
    protocol: str
    controls: tuple[str, ...] = ()
    small_samples: bool = False

    def sizes(self, result: Result) -> list[int]:
        sizes = result.settings.train_sizes
        if not self.small_samples:
            return sizes[-1:]
        # Training on every row is no sample. Only fine-tuning can leave that size out.
        whole = result.task.splits["train"] if result.settings.protocol == "finetune" else sizes[-1]
        return [size for size in sizes if size < min(whole, SMALL_SAMPLE_BELOW)]


def _with_role(suite: str, role: str) -> tuple[str, ...]:
    return tuple(name for name in suite_tasks(suite) if builtin_task(name).card.role == role)


def suite_rule(suite: str, metric: str = "mdl_gain") -> Rule:
    return Rule(_with_role(suite, "sociodemographic"), metric, protocol_of(metric), _with_role(suite, "control"))


def tess_rule(suite: str, protocol: str = "classic") -> Rule:
    return Rule(_with_role(suite, "tess"), "macro_f1", protocol, small_samples=True)


def why_unofficial(result: Result) -> str | None:
    """Why a result cannot stand on a board, if it cannot."""
    if result.departures:
        return ", ".join(result.departures)
    if result.task.id not in card_files():
        return "a task that this version does not have"
    card = builtin_task(result.task.id).card
    if (result.task.card_version, result.settings.protocol_version) != (card.version, PROTOCOL_VERSION):
        return "another card or protocol version"
    if card.expected.fingerprint not in (None, result.task.fingerprint):
        return "other data"
    return None if result.top_layer in (None, result.model.last_layer) else "no last layer"


@dataclass
class Entry:
    """One model at one revision, with its official result for each task and protocol."""

    model: ModelInfo
    results: dict[tuple[str, str], Stored] = field(default_factory=dict)
    left_out: dict[str, str] = field(default_factory=dict)
    trained_on: tuple[str, ...] = ()
    _estimates: dict[tuple[str, str, str, bool], Estimate] = field(default_factory=dict, init=False, compare=False)

    def estimate(self, task: str, rule: Rule) -> Estimate:
        """Made once, since a result stands on several boards."""
        key, stored = (task, rule.protocol, rule.metric, rule.small_samples), self.results[task, rule.protocol]
        if key not in self._estimates:
            self._estimates[key] = estimate(stored, rule.metric, rule.sizes(stored.result))
        return self._estimates[key]


def preference(stored: Stored) -> tuple[bool, bool, int, bool, str]:
    """Among runs of one model and task: the protocol's own, with the most layers, in fp32, the latest."""
    result = stored.result
    has_last = result.top_layer in (None, result.model.last_layer)
    return (
        has_last,
        not result.departures,
        len(result.scores),
        result.settings.precision == "fp32",
        result.created,
    )


def gather(results: Iterable[Stored]) -> list[Entry]:
    listed = sorted(results, key=preference)
    usual = _usual_fingerprints([each.result for each in listed if not why_unofficial(each.result)])
    entries: dict[tuple[str, str], Entry] = {}
    for stored in listed:
        result = stored.result
        entry = entries.setdefault((result.model.id, result.model.revision), Entry(result.model))
        reason = why_unofficial(result)
        if not reason and result.task.fingerprint != usual[result.task.id]:
            reason = "other data"
        if reason:
            entry.left_out[result.task.id] = reason
        else:
            entry.results[result.task.id, result.settings.protocol] = stored
    return [entries[key] for key in sorted(entries)]


def _usual_fingerprints(results: Sequence[Result]) -> dict[str, str]:
    """Some cards cannot pin a fingerprint; there, results are compared on the data that most of them used."""
    counts = Counter((result.task.id, result.task.fingerprint) for result in results)
    return dict(sorted(counts, key=lambda pair: (counts[pair], pair)))
