"""Works out the boards that the site shows, and the answer that stands above each. The templates only lay them out."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from bench.console import command_line, listing
from bench.leaderboard.conclusion import measured
from bench.models.identity import TFIDF
from bench.probes import registry
from bench.probes.registry import Protocol
from bench.results.commands import model_options
from bench.results.compare import labels_used
from bench.results.export import HEADINGS
from bench.results.intervals import Estimate, estimate, side
from bench.results.names import ModelKey, Names, without_owner
from bench.results.ranking import (
    BOARD_SUITES,
    OTHER_SUITE,
    SMALL_SAMPLE_BELOW,
    Board,
    Entry,
    Firmness,
    Rule,
    Standing,
    few_labels_rule,
    firmness_of_ranks,
    gain_from_doubling,
    rank,
    readings_under,
    relative_gains,
    run_only_under,
    suite_rule,
    with_results,
)
from bench.results.schema import ModelInfo
from bench.results.store import Stored, slug
from bench.storage import digest
from bench.tasks.catalog import suite_tasks
from bench.tasks.task import builtin_task

METRIC_MEANINGS = {
    "mdl_gain": "how much of the labels' information the model supplies, from 0 (none) to 1 (all)",
    "mdl_gain_beyond_surface": "what the model adds to a text's words, spelling and punctuation; 0 is nothing",
    "mdl_gain_beyond_words": "what the model adds once a text's word counts are known; 0 is nothing",
    "macro_f1": "how well the classes are predicted, each counting alike; 1 is perfect",
}
"""The metrics that the site shows, with what each means."""
FIRST_SIZE = 200
"""The number of labels that the few-labels boards open on."""


def method_of(probe: str | None) -> str:
    """Returns the title of a probe's method. None stands for fine-tuning."""
    method = registry.methods().get(probe or "finetune")
    return method.title if method else str(probe)


@dataclass(frozen=True)
class BoardView:
    suite: str
    board: Board
    is_default: bool
    """Whether its probe is the one that the site opens on. If so, `id` leaves out the probe."""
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
        """The number of labels, as the page's address gives it."""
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
        """For each task, the result of the highest-placed model that has one."""
        rule = self.board.rule
        standings = self.board.standings
        firsts = (
            next(filter(None, (standing.entry.find(task, rule) for standing in standings)), None) for task in rule.tasks
        )
        return list(filter(None, firsts))

    @property
    def title(self) -> str:
        rule = self.board.rule
        what = HEADINGS[rule.metric]
        where = f"{self.suite} suite"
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
        """The options with which `bench compare` gives this board's figures."""
        rule = self.board.rule
        words = [f"--task={self.suite}", "--fingerprint", self.data_id] if self.data_id else ["--suite", self.suite]
        words += ["--metric", rule.metric]
        words += ["--probe", self.probe] if self.probe else ["--protocol", rule.protocol.name]
        words += ["--layers", rule.reading] if rule.protocol.method.reads_whole_models else []
        if rule.train_size is not None:
            return [*words, "--train-size", str(rule.train_size)]
        return [*words, "--mean-over-sizes"] if rule.small_samples else words

    def run_command(self, entry: Entry) -> str:
        """Returns the command that gives this entry its score on this board."""
        rule = self.board.rule
        result = next(run.result for task in rule.tasks if (run := entry.find(task, rule)))
        words = ["bench", "run", *model_options(result)]
        if rule.protocol.method.reads_codebook:
            words += [f"--task={task}" for task in rule.tasks]
        else:
            words += ["--suite", self.suite]
        if self.probe != registry.DEFAULT_PROBE:
            words += ["--probe", self.probe] if self.probe else ["--protocol", rule.protocol.name]
        if rule.protocol.method.reads_whole_models and not result.is_read_as("whole"):
            words += ["--layers", "last"]
        return command_line(*words)

    @property
    def unmeasured(self) -> list[str]:
        return [
            task
            for task in self.board.rule.tasks
            if not any(task in standing.by_task for standing in self.board.standings)
        ]

    @cached_property
    def bar_range(self) -> tuple[float, float]:
        ends = [end for standing in self.board.standings if standing.score for end in standing.score.interval] or [0]
        return min(ends), max(max(ends), min(ends) + 1e-6)

    @cached_property
    def relative_gains(self) -> list[float | None]:
        """TESS's mean relative gain over the ranked models, for each standing."""
        entries = [standing.entry for standing in self.board.standings]
        return relative_gains(entries, [standing.entry for standing in self.board.ranked], self.board.rule)


class Site:
    def __init__(self, results: Sequence[Stored], entries: Sequence[Entry], probe: str, is_official: bool) -> None:
        """`probe` is the one that the site opens on. Each other probe with results has boards of its own."""
        self.results = results
        self.entries = entries
        self.probe = probe
        self.is_official = is_official
        used = {stored.result.probe for stored in results}
        self.probes = [probe, *(name for name in registry.probes() if name in used - {probe})]
        self.names = Names(stored.result for stored in results)
        self._times_named = Counter(slug(entry.model.id).lower() for entry in entries)
        self._by_model: dict[ModelKey, list[Stored]] = {}
        for stored in results:
            self._by_model.setdefault(self.names.key(stored.result.model), []).append(stored)

        self.views = [view for suite in BOARD_SUITES for view in self._author_views(suite)]
        self.tess_views = [view for suite in ("coding", "lite", "full") for view in self._few_labels_views(suite)]

    def metrics_of(self, probe: str) -> list[str]:
        protocols = [protocol for protocol in registry.protocols() if protocol.probe == probe]
        return [metric for metric in METRIC_MEANINGS if any(protocol.metric(metric) for protocol in protocols)]

    def _is_offered(self, board: Board) -> bool:
        """Whether the site shows this board.

        The official site offers only what has a score. A user's own shows a suite that is half run, too.
        """
        if self.is_official:
            return bool(board.ranked)
        return any(task in standing.by_task for standing in board.standings for task in board.rule.tasks)

    def _boards(self, rule: Rule) -> list[Board]:
        """Ranks the whole models and then the last layers, as far as each has been run."""
        readings = readings_under(self.entries, rule)
        return [rank(self.entries, with_results(self.entries, rule, reading)) for reading in readings]

    def _author_views(self, suite: str) -> Iterator[BoardView]:
        for probe in self.probes:
            for metric in self.metrics_of(probe):
                rule = suite_rule(suite, probe, metric)
                for board in self._boards(rule) if rule.tasks and self._has_started(suite) else ():
                    if self._is_offered(board):
                        yield BoardView(suite, board, probe == self.probe)

    def _has_started(self, suite: str) -> bool:
        """Whether a task of this suite has been run. A task of lite counts for lite alone, though others share it."""
        own = set(suite_tasks(suite)) - set(suite_tasks("lite") if suite != "lite" else ())
        return any(task in own for entry in self.entries for task, _ in entry.results)

    def _few_labels_views(self, suite: str) -> Iterator[BoardView]:
        for protocol in self.protocols_with("macro_f1") if self._has_started(suite) else ():
            cards = (builtin_task(task).card for task in few_labels_rule(suite, protocol).tasks)
            sizes = {size for card in cards for size in (0, *card.train_sizes) if size < SMALL_SAMPLE_BELOW}
            for size in [*sorted(sizes), None]:
                rule = few_labels_rule(suite, protocol, size)
                for board in self._boards(rule) if rule.tasks else ():
                    if self._is_offered(board):
                        yield BoardView(suite, board, protocol.probe in (self.probe, None))

    def protocols_with(self, metric: str) -> list[Protocol]:
        order = [*self.probes, None]
        protocols = [
            protocol for protocol in registry.protocols() if protocol.probe in order and protocol.metric(metric)
        ]
        return sorted(protocols, key=lambda protocol: order.index(protocol.probe))

    @property
    def opening_labels_view(self) -> BoardView:
        """The few-labels board that the page opens on: if it can, one that ranks whole models on several tasks."""

        def evidence(view: BoardView) -> tuple[bool, bool, bool, int, bool]:
            rule = view.board.rule
            has_several_tasks = len(rule.tasks) > 1
            return (
                has_several_tasks and rule.reading == "whole",
                has_several_tasks and len(view.board.ranked) > 1,
                view.probe == self.probe,
                len(view.board.ranked),
                rule.train_size == FIRST_SIZE,
            )

        return max(self.tess_views, key=evidence)

    def beside(self, view: BoardView) -> dict[str, dict[str, Estimate]]:
        """The columns that stand beside the score: by heading, each model's figure."""
        rule = view.board.rule
        if rule.small_samples:
            others = [
                protocol
                for protocol in self.protocols_with(rule.metric)
                if protocol.method is not rule.protocol.method and protocol.probe != "mlp"
            ]
            rules = {
                protocol.method.title: with_results(self.entries, replace(rule, protocol=protocol), rule.reading)
                for protocol in others
                if view.probe != "mlp"
            }
        else:
            controls = [name for name in METRIC_MEANINGS if name.startswith(f"{rule.metric}_beyond")]
            rules = {HEADINGS[name].removeprefix("gain "): replace(rule, metric=name, controls=()) for name in controls}
        columns = {
            heading: {
                self.name(standing.entry.model): standing.score
                for standing in rank(self.entries, other).standings
                if standing.score
            }
            for heading, other in rules.items()
        }
        return {heading: scores for heading, scores in columns.items() if scores}

    def firmness(self, view: BoardView) -> list[Firmness | None]:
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
        for metric in METRIC_MEANINGS:
            for protocol in self.protocols_with(metric):
                rules.append(Rule((task,), metric, protocol))
                if protocol.sizes_stand_alone:
                    sizes = builtin_task(task).card.train_sizes
                    rules += [Rule((task,), metric, protocol, train_size=size) for size in sizes]
        boards = [board for rule in rules for board in self._boards(rule) if board.standings]
        probes = [*self.probes, None]
        return sorted(boards, key=lambda board: (probes.index(board.rule.protocol.probe), board.rule.reading == "last"))

    def scores_by_task(self, entry: Entry) -> list[tuple[str, str, dict[str, Estimate]]]:
        """Lists a model's main scores at the largest training size, for each task and each way of scoring it."""
        rows: dict[tuple[str, str], dict[str, Estimate]] = {}
        for (task, protocol), runs in entry.results.items():
            for stored in runs:
                result = stored.result
                assert protocol
                method = protocol.title
                if result.is_whole:
                    method += ", whole model"
                elif protocol.method.reads_whole_models and result.model.last_layer:
                    method += f", layer {result.top_layer}"
                scores = {name: estimate(stored, name) for name in METRIC_MEANINGS if result.score(name)}
                rows.setdefault((method, task), {}).update(scores)
        return [(task, method, scores) for (method, task), scores in sorted(rows.items())]

    def split_sizes(self, task: str) -> list[int]:
        """Returns a task's split sizes, from its card or else from a run. Empty if neither has them."""
        expected = builtin_task(task).card.expected
        pinned = [size for size in (expected.train, expected.validation, expected.test) if size]
        runs = (stored.result.task for stored in self.results)
        ran = next((run.splits for run in runs if run.builtin and run.id == task), {})
        return pinned if len(pinned) == 3 else list(ran.values())


NAMED_RIVALS = 3


def _short_name(site: Site, standing: Standing) -> str:
    return without_owner(site.name(standing.entry.model))


def _leader(site: Site, view: BoardView) -> list[str]:
    first, *others = view.board.ranked
    rule = view.board.rule
    assert first.score
    when = "" if rule.train_size is None else f"With {rule.train_size or 'no'} labels, "
    figure = f"{HEADINGS[rule.metric]}, {first.score.in_prose()}"
    if not others:
        return [f"{when}{_short_name(site, first)} is the only model here, so it has no rank: {figure}."]
    beaten = [view.board.standings[index] for index in first.beats]
    not_beaten = [_short_name(site, standing) for standing in others if standing not in beaten]
    line = f"{when}{_short_name(site, first)} has the highest {figure}."
    rivals = listing(not_beaten, "or") if len(not_beaten) <= NAMED_RIVALS else f"{len(not_beaten)} other models"
    return [line, f"The data do not tell it from {rivals}."] if not_beaten else [line]


def _against_words(view: BoardView) -> list[str]:
    first = view.board.ranked[0].score
    words = next((standing.score for standing in view.board.standings if standing.entry.model.id == TFIDF), None)
    if not first or not words or "beyond" in view.board.rule.metric:
        return []
    verdict = {1: "which is lower", 0: "which is not shown to differ", -1: "which is higher still"}[side(first - words)]
    return [f"Word counts reach {words.value:z.3f}, {verdict}."]


def _firmness(site: Site, view: BoardView) -> list[str]:
    """Says whether the leader stays first without each corpus, and gives its rank on the other suite."""
    firm = site.firmness(view)[0]
    if not firm:
        return []
    line = (
        "It stays first whichever corpus is left out"
        if firm.worst == 1
        else f"With a corpus left out, it can fall to rank {firm.worst}"
    )
    if not firm.on_other_suite:
        return [f"{line}."]
    return ["{}; on the {} suite its rank is {} of {}.".format(line, OTHER_SUITE[view.suite], *firm.on_other_suite)]


def _more_labels(site: Site, view: BoardView) -> list[str]:
    first = view.board.ranked[0]
    lines = []
    if gain := gain_from_doubling(first.entry, view.board.rule):
        helps = "More labels help" if side(gain) > 0 else "More labels are not shown to help"
        lines.append(f"{helps}: judged by the next larger sample, each doubling adds {gain.in_prose()}.")
    if lifted := _lifted_by_codebook(site, view):
        has_others = len(lifted) < len(view.board.rule.tasks)
        others = ", and is not shown to help on the other tasks" if has_others else ""
        lines.append(f"A codebook, which describes each class, lifts its score on {listing(lifted)}{others}.")
    return lines


def _lifted_by_codebook(site: Site, view: BoardView) -> list[str]:
    """Lists the tasks on which the leader scores significantly higher with a codebook."""
    rule = view.board.rule
    first = view.board.ranked[0]
    if rule.protocol.probe != registry.DEFAULT_PROBE:
        return []
    with_codebook = replace(rule, protocol=registry.measuring("macro_f1", registry.CODEBOOK.name))
    with_codebook = with_results(site.entries, with_codebook, rule.reading)
    scores = {task: measured(first.entry, task, with_codebook) for task in rule.tasks}
    return [task for task, score in scores.items() if score and side(score - first.by_task[task]) > 0]


def answer(site: Site, view: BoardView) -> list[str]:
    """Returns a board's answer, with the headline first. Empty where no model is ranked."""
    if not view.board.ranked:
        return []
    more = _more_labels if view.board.rule.small_samples else _firmness
    rule = view.board.rule
    lines = [*_leader(site, view), *more(site, view), *_against_words(view)]
    if rule.reading == "last" and rule.protocol.method.reads_whole_models:
        lines.append("This is the last layer alone.")
    if missing := run_only_under(site.entries, rule, replace(rule, reading="last")):
        names = listing([without_owner(site.name(entry.model)) for entry in missing], most=4)
        lines.append(f"Only the last layer has been run for {names}.")
    if rule.protocol.is_retired:
        lines.append(f"These scores are from an earlier version of the {rule.protocol.method.title} method.")
    return lines
