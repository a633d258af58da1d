"""The boards that the pages show, worked out from the results. The templates only lay them out."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from bench.analysis.boards import (
    BOARD_SUITES,
    SMALL_SAMPLE_BELOW,
    Entry,
    Rule,
    few_labels_rule,
    suite_rule,
    with_results,
)
from bench.analysis.bootstrap import Estimate
from bench.analysis.compare import labels_used
from bench.analysis.export import HEADINGS
from bench.analysis.firmness import Firmness, firmness_of_ranks
from bench.analysis.ranking import Board, rank, relative_gains
from bench.cards.catalog import suite_tasks
from bench.cards.task import builtin_task
from bench.console import command_line
from bench.methods import registry
from bench.methods.method import Protocol
from bench.results.commands import model_options
from bench.results.names import ModelKey, Names
from bench.results.schema import READINGS, ModelInfo
from bench.results.store import Stored, slug
from bench.storage import digest

METRICS = {
    "mdl_gain": "how much of the labels' information the model supplies, from 0 (none) to 1 (all)",
    "mdl_gain_beyond_surface": "what the model adds once a text's words and typing are known; 0 is nothing",
    "mdl_gain_beyond_words": "what the model adds once a text's word counts are known; 0 is nothing",
    "macro_f1": "how well the classes are predicted, each counting alike; 1 is perfect",
}
"""Those that the site shows, with what each means."""
FIRST_SIZE = 200


def method_of(probe: str | None) -> str:
    """Fine-tuning has no probe."""
    method = registry.methods().get(probe or "finetune")
    return method.title if method else str(probe)


@dataclass(frozen=True)
class View:
    suite: str
    board: Board
    is_default: bool
    """Whether its probe is the one that the site opens on. Such views keep the plain names."""
    data_id: str | None = None
    """Set for a user's own task, whose id then stands in `suite`."""

    @property
    def probe(self) -> str | None:
        return self.board.rule.protocol.probe

    @property
    def method(self) -> str:
        return self.board.rule.protocol.method.name

    @property
    def labels(self) -> str:
        """As the address gives it."""
        size = self.board.rule.train_size
        return "mean" if size is None else str(size)

    @property
    def id(self) -> str:
        rule = self.board.rule
        whole = "-whole" if rule.reading == "whole" else ""
        if self.data_id:
            name = f"own-{digest([self.suite, self.data_id])[:8]}-{rule.metric}-{self.probe or rule.protocol.name}"
            return name + whole
        name = f"{self.suite}-tess-{rule.protocol.name}" if rule.small_samples else f"{self.suite}-{rule.metric}"
        name += "" if rule.train_size is None else f"-{rule.train_size}"
        return (name if self.is_default else f"{name}-{self.probe}") + whole

    @cached_property
    def _first_results(self) -> list[Stored]:
        rule, standings = self.board.rule, self.board.standings
        found = (next(filter(None, (each.entry.find(task, rule) for each in standings)), None) for task in rule.tasks)
        return list(filter(None, found))

    @property
    def title(self) -> str:
        rule = self.board.rule
        what, where = HEADINGS[rule.metric], f"{self.suite} suite"
        if rule.small_samples:
            what = (
                "mean macro-F1 over sample sizes"
                if rule.train_size is None
                else f"macro-F1 with {rule.train_size} labels"
            )
        if self.data_id:
            read = self._first_results[0].result.task.read_from
            where = f"{self.suite} ({read.label if read else self.data_id[:8]})"
        return f"{where}, {what}, {rule.title}"

    @property
    def what_is_compared(self) -> str:
        rule = self.board.rule
        labels = labels_used([rule.sizes(stored.result) for stored in self._first_results])
        tasks = f"averaged over {len(rule.tasks)} tasks" if rule.tasks[1:] else f"on {rule.tasks[0]}"
        return f"{HEADINGS[rule.metric]} {tasks} ({rule.title}, {labels})"

    @property
    def compare_options(self) -> list[str]:
        """With these, `bench compare` gives this board's figures."""
        rule = self.board.rule
        words = [f"--task={self.suite}", "--fingerprint", self.data_id] if self.data_id else ["--suite", self.suite]
        words += ["--metric", rule.metric]
        words += ["--probe", self.probe] if self.probe else ["--protocol", rule.protocol.name]
        words += ["--layers", rule.reading] if rule.protocol.method.learner else []
        if rule.train_size is not None:
            return [*words, "--train-size", str(rule.train_size)]
        return [*words, "--mean-over-sizes"] if rule.small_samples else words

    def run_command(self, entry: Entry) -> str:
        """What gives this entry its score here."""
        rule = self.board.rule
        result = next(run.result for task in rule.tasks if (run := entry.find(task, rule)))
        words = ["bench", "run", *model_options(result)]
        if rule.protocol.method.reads_codebook:
            words += [f"--task={task}" for task in rule.tasks]
        else:
            words += ["--suite", self.suite]
        if self.probe != registry.DEFAULT_PROBE:
            words += ["--probe", self.probe] if self.probe else ["--protocol", rule.protocol.name]
        if rule.protocol.method.learner and not result.is_read_as("whole"):
            words += ["--layers", "last"]
        return command_line(*words)

    @property
    def unmeasured(self) -> list[str]:
        return [
            task for task in self.board.rule.tasks if not any(task in each.by_task for each in self.board.standings)
        ]

    @cached_property
    def bar_range(self) -> tuple[float, float]:
        ends = [end for each in self.board.standings if each.score for end in each.score.interval] or [0]
        return min(ends), max(max(ends), min(ends) + 1e-6)

    @cached_property
    def relative_gains(self) -> list[float | None]:
        """For each standing."""
        entries = [standing.entry for standing in self.board.standings]
        return relative_gains(entries, [standing.entry for standing in self.board.ranked], self.board.rule)


class Site:
    def __init__(self, results: Sequence[Stored], entries: Sequence[Entry], probe: str, is_official: bool) -> None:
        """`probe` is the one that the site opens on. Each other probe with results has boards of its own."""
        self.results, self.entries, self.probe, self.is_official = results, entries, probe, is_official
        used = {stored.result.probe for stored in results}
        self.probes = [probe, *(name for name in registry.probes() if name in used - {probe})]
        self.names = Names(stored.result for stored in results)
        self._times_named = Counter(slug(entry.model.id).lower() for entry in entries)
        self._by_model: dict[ModelKey, list[Stored]] = {}
        for stored in results:
            self._by_model.setdefault(self.names.key(stored.result.model), []).append(stored)

        self.views = [view for suite in (*BOARD_SUITES, "multilingual") for view in self._author_views(suite)]
        self.tess_views = [view for suite in ("coding", "lite", "full") for view in self._few_labels_views(suite)]

    def metrics_of(self, probe: str) -> list[str]:
        protocols = [protocol for protocol in registry.protocols() if protocol.probe == probe]
        return [metric for metric in METRICS if any(protocol.metric(metric) for protocol in protocols)]

    def _is_offered(self, board: Board) -> bool:
        """The official site offers only what has a score. A user's own shows a suite that is half run, too."""
        if self.is_official:
            return bool(board.ranked)
        return any(task in each.by_task for each in board.standings for task in board.rule.tasks)

    def _boards(self, rule: Rule) -> list[Board]:
        """The whole models' board and then the last layers', where each has a result that the other lacks."""
        whole, last = (rank(self.entries, with_results(self.entries, rule, reading)) for reading in READINGS)
        if with_results(self.entries, rule).reading == "last":
            return [last]
        # While the official board is being run again, its first whole model must not stand there alone.
        if self.is_official and len(whole.ranked) < min(2, len(last.ranked)):
            return [last]
        return [whole] if all(standing.entry.model.has_one_layer for standing in last.standings) else [whole, last]

    def _author_views(self, suite: str) -> Iterator[View]:
        for probe in self.probes:
            for metric in self.metrics_of(probe):
                rule = suite_rule(suite, probe, metric)
                # The full suite shares two tasks with lite, and a run of lite is no start on it.
                for board in self._boards(rule) if rule.tasks and self._has_started(suite) else ():
                    if self._is_offered(board):
                        yield View(suite, board, probe == self.probe)

    def _has_started(self, suite: str) -> bool:
        own = set(suite_tasks(suite)) - set(suite_tasks("lite") if suite != "lite" else ())
        return any(task in own for entry in self.entries for task, _ in entry.results)

    def _few_labels_views(self, suite: str) -> Iterator[View]:
        for protocol in self.protocols_with("macro_f1") if self._has_started(suite) else ():
            cards = (builtin_task(task).card for task in few_labels_rule(suite, protocol).tasks)
            sizes = {size for card in cards for size in (0, *card.train_sizes) if size < SMALL_SAMPLE_BELOW}
            for size in [*sorted(sizes), None]:
                rule = few_labels_rule(suite, protocol, size)
                for board in self._boards(rule) if rule.tasks else ():
                    if self._is_offered(board):
                        yield View(suite, board, protocol.probe in (self.probe, None))

    def protocols_with(self, metric: str) -> list[Protocol]:
        order = [*self.probes, None]
        found = [protocol for protocol in registry.protocols() if protocol.probe in order and protocol.metric(metric)]
        return sorted(found, key=lambda protocol: order.index(protocol.probe))

    @property
    def opening_labels_view(self) -> View:
        """The one with the most evidence, at a usual number of labels."""

        def evidence(view: View) -> tuple[bool, int, bool, bool]:
            rule = view.board.rule
            return (
                rule.reading == "whole" and len(rule.tasks) > 1,
                len(view.board.ranked) * (len(rule.tasks) > 1),
                view.probe == self.probe,
                rule.train_size == FIRST_SIZE,
            )

        return max(self.tess_views, key=evidence)

    def beside(self, view: View) -> dict[str, dict[str, Estimate]]:
        """The columns that stand beside the score: by heading, each model's figure."""
        rule = view.board.rule
        if rule.small_samples:
            others = [
                each
                for each in self.protocols_with(rule.metric)
                if each.method is not rule.protocol.method and each.probe != "mlp"
            ]
            rules = {
                each.method.title: with_results(self.entries, replace(rule, protocol=each), rule.reading)
                for each in others
                if view.probe != "mlp"
            }
        else:
            controls = [name for name in METRICS if name.startswith(f"{rule.metric}_beyond")]
            rules = {HEADINGS[name].removeprefix("gain "): replace(rule, metric=name, controls=()) for name in controls}
        columns = {
            heading: {
                self.name(each.entry.model): each.score for each in rank(self.entries, other).standings if each.score
            }
            for heading, other in rules.items()
        }
        return {heading: scores for heading, scores in columns.items() if scores}

    def firmness(self, view: View) -> list[Firmness | None]:
        return firmness_of_ranks(self.entries, view.suite, view.board)

    def name(self, model: ModelInfo) -> str:
        return self.names.of(model)

    def page(self, model: ModelInfo) -> str:
        shared = self._times_named[slug(model.id).lower()] > 1
        return f"models/{slug(model.id)}{f'-{digest(self.names.key(model))[:8]}' if shared else ''}.html"

    def results_of(self, entry: Entry) -> list[Stored]:
        return sorted(self._by_model[self.names.key(entry.model)], key=lambda stored: stored.path.name)

    def task_boards(self, task: str) -> list[Board]:
        rules = []
        for metric in METRICS:
            for protocol in self.protocols_with(metric):
                rules.append(Rule((task,), metric, protocol))
                if protocol.sizes_stand_alone:
                    sizes = builtin_task(task).card.train_sizes
                    rules += [Rule((task,), metric, protocol, train_size=size) for size in sizes]
        rules.sort(key=lambda rule: [*self.probes, None].index(rule.protocol.probe))
        return [board for rule in rules for board in self._boards(rule) if board.standings]

    def split_sizes(self, task: str) -> list[int]:
        """From its card, or else from a run. Empty if neither knows."""
        expected = builtin_task(task).card.expected
        pinned = [size for size in (expected.train, expected.validation, expected.test) if size]
        runs = (stored.result.task for stored in self.results)
        ran = next((run.splits for run in runs if run.builtin and run.id == task), {})
        return pinned if len(pinned) == 3 else list(ran.values())
