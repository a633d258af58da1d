"""Places a user's results on the published board, for `bench board` and the last lines of a run."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import product

from bench.console import command_line, listing
from bench.errors import InputError
from bench.probes import registry
from bench.results.intervals import Estimate, span
from bench.results.names import ModelKey, Names, short_names
from bench.results.published import declared_training, with_published
from bench.results.ranking import (
    BOARD_SUITES,
    OTHER_SUITE,
    Board,
    Entry,
    Rule,
    Standing,
    firmness_of_ranks,
    gather,
    main_rule,
    places_in_words,
    preference,
    rank,
    run_only_under,
    tasks_to_rank_fine_tuning,
    with_results,
)
from bench.results.schema import READINGS, Reading
from bench.results.select import named_among
from bench.results.standard import OWN_DATA
from bench.results.store import Stored
from bench.tables.printing import Table
from bench.tasks.task import builtin_task

BESIDE = "mdl_gain_beyond_surface"


def _figure(score: Estimate | None) -> str:
    return score.describe() if score else ""


def what_is_ranked(suite: str, rule: Rule) -> str:
    what = registry.metrics()[rule.metric].heading
    if rule.small_samples:
        what += " over the sample sizes" if rule.train_size is None else f" with {rule.train_size} labels"
    where = listing(rule.tasks) if rule.protocol.method.trains_model and rule.tasks else f"the {suite} suite"
    return f"{what} on {where}, {rule.title}"


@dataclass(frozen=True)
class JointBoard:
    """The published results and a user's own, ranked together."""

    suite: str
    own: Sequence[Stored]
    results: Sequence[Stored]
    entries: Sequence[Entry]
    board: Board
    names: Names

    @classmethod
    def of(cls, own: Sequence[Stored], suite: str, rule: Rule, reading: Reading | None = None) -> "JointBoard":
        results = with_published(own)
        entries = gather(results, declared_training())
        if rule.protocol.method.trains_model:
            shared = tuple(task for task in tasks_to_rank_fine_tuning(entries) if task in rule.tasks)
            rule = replace(rule, tasks=shared or rule.tasks)
        board = rank(entries, with_results(entries, rule, reading))
        return cls(suite, own, results, entries, board, Names(stored.result for stored in results))

    def is_own(self, standing: Standing) -> bool:
        paths = {stored.path for stored in self.own}
        rule = self.board.rule
        runs = (run for task in rule.tasks for run in standing.entry.results.get((task, rule.protocol), ()))
        return any(run.path in paths and run.result.is_read_as(rule.reading) for run in runs)

    def shown(self, models: Sequence[str]) -> list[Standing]:
        """Picks the rows to show. If `models` names any, only those and the user's own are shown."""
        wanted = {
            self.names.key(stored.result.model): name for name in models for stored in named_among(name, self.results)
        }
        here = {self.names.key(standing.entry.model) for standing in self.board.standings}
        if absent := set(models) - {wanted[key] for key in here & set(wanted)}:
            raise InputError(f"{min(absent)} has no {what_is_ranked(self.suite, self.board.rule)}.")
        standings = self.board.standings
        return [
            standing
            for standing in standings
            if not models or self.is_own(standing) or self.names.key(standing.entry.model) in wanted
        ]

    def table(self, models: Sequence[str]) -> Table:
        rule = self.board.rule
        shown = self.shown(models)
        header = ["rank", "model", registry.metrics()[rule.metric].heading, "rank range"]
        has_beyond_surface = rule.metric == "mdl_gain" and rule.protocol.metric(BESIDE)
        firmness = firmness_of_ranks(self.entries, self.suite, self.board)
        has_firmness = any(firmness) and self.suite in OTHER_SUITE
        has_other_suite = any(firm and firm.on_other_suite for firm in firmness)
        header += ["beyond surface"] if has_beyond_surface else []
        header += ["ranks with one corpus left out"] if has_firmness else []
        header += [f"rank on the {OTHER_SUITE[self.suite]} suite"] if has_other_suite else []
        beyond_surface = (
            rank(self.entries, replace(rule, metric=BESIDE, controls=())).standings if has_beyond_surface else []
        )
        rows = []
        for standing, firm in zip(self.board.standings, firmness, strict=True):
            why = standing.why_unranked if standing.score or standing.entry.model.is_asked else "lacks a task"
            marks = ", ".join(
                filter(None, ["yours" if self.is_own(standing) else "", why if why != "baseline" else ""])
            )
            name = self.names.of(standing.entry.model) + (f" ({marks})" if marks else "")
            row = [
                str(standing.rank or ""),
                name,
                _figure(standing.score),
                standing.range_in_words,
            ]
            if has_beyond_surface:
                row.append(
                    _figure(next((other.score for other in beyond_surface if other.entry is standing.entry), None))
                )
            if has_firmness:
                row.append(places_in_words(firm.best, firm.worst) if firm else "")
            if has_other_suite:
                row.append("{} of {}".format(*firm.on_other_suite) if firm and firm.on_other_suite else "")
            rows += [row] if standing in shown else []
        return Table(f"{what_is_ranked(self.suite, rule)}, with 95% intervals", header, rows, names=2)

    def table_by_task(self, models: Sequence[str]) -> Table:
        """Makes a table with a column for each task.

        A model's intervals stand under its scores, so that the table fits a page.
        """
        rule = self.board.rule
        shown = self.shown(models)
        tasks = [*rule.tasks, *rule.controls]
        own_tasks = self._scores_on_own_tasks()
        short = short_names({name: name for name in (self.names.of(standing.entry.model) for standing in shown)})
        rows = []
        for standing in shown:
            # A score on a task that the model was trained on shows nothing.
            seen = set(standing.entry.trained_on)
            scores = [None if seen & set(rule.tasks) else standing.score]
            scores += [None if task in seen else standing.by_task.get(task) for task in tasks]
            scores += [by_model.get(self.names.key(standing.entry.model)) for by_model in own_tasks.values()]
            rows.append(
                [
                    short[self.names.of(standing.entry.model)],
                    *(f"{score.value:z.3f}" if score else "" for score in scores),
                ]
            )
            rows.append(["", *(span(*score.interval) if score else "" for score in scores)])
        header = ["model", "mean", *(f"{task} (control)" if task in rule.controls else task for task in tasks)]
        header += [f"{task} (yours)" for task in own_tasks]
        return Table(f"{what_is_ranked(self.suite, rule)}, with 95% intervals", header, rows)

    def _scores_on_own_tasks(self) -> dict[str, dict[ModelKey, Estimate]]:
        """Returns the board's metric on the user's own cards, by task and then by model. They are in no mean."""
        rule = self.board.rule
        runs = [
            stored
            for stored in sorted(self.own, key=preference)
            if stored.result.departures == [OWN_DATA]
            and stored.result.protocol == rule.protocol
            and rule.is_covered_by(stored.result)
        ]
        latest_data_ids = {
            stored.result.task.id: stored.result.task.data_id
            for stored in sorted(runs, key=lambda run: run.result.created)
        }
        return {
            task: {
                self.names.key(run.result.model): rule.estimate(run)
                for run in runs
                if run.result.task.data_id == latest_id
            }
            for task, latest_id in latest_data_ids.items()
        }

    def _names_only_under(self, other: Rule) -> str:
        missing = run_only_under(self.entries, self.board.rule, other)
        return listing([self.names.of(entry.model) for entry in missing], most=4)

    def notes_on_missing_models(self) -> Iterator[str]:
        """Names the models that were run only in the other reading, or only with another version of the method."""
        rule = self.board.rule
        other = replace(rule, reading="last" if rule.reading == "whole" else "whole")
        if whom := self._names_only_under(other):
            yield f"Only the {READINGS[other.reading]} has been run for {whom}; see --layers {other.reading}."
        for version in registry.versions_of(rule.protocol):
            # The retired versions are from before whole models were read.
            if version.is_retired and (whom := self._names_only_under(replace(rule, protocol=version, reading="last"))):
                yield f"Left out the results of {whom} from an earlier version of the method; run them again."

    @property
    def caveats(self) -> list[str]:
        cards = (builtin_task(task).card for task in self.board.rule.tasks)
        return [f"{card.id}: {card.caveat}" for card in cards if card.caveat]


def provisional_places(own: Sequence[Stored]) -> list[str]:
    """Writes a line for each model and board whose tasks these results cover."""
    lines = []
    entries = [entry for entry in gather(own) if not entry.model.is_baseline]
    probes = [name for name in registry.probes() if any(stored.result.probe == name for stored in own)]
    for suite, probe, reading in product(BOARD_SUITES, probes, READINGS):
        rule = replace(main_rule(suite, probe), reading=reading)
        runs = [[entry.find(task, rule) for task in rule.tasks] for entry in entries]
        covered = [of_model[0].result for of_model in runs if of_model and all(of_model) and of_model[0]]
        if not any(result.is_whole == (reading == "whole") for result in covered):
            continue
        joint = JointBoard.of(own, suite, rule, reading)
        command = f"bench board --suite {suite}" + ("" if probe == registry.DEFAULT_PROBE else f" --probe {probe}")
        command += " --layers last" if reading == "last" and rule.protocol.method.reads_whole_models else ""
        for standing in joint.board.ranked:
            if not joint.is_own(standing) or not standing.score:
                continue
            name = joint.names.of(standing.entry.model)
            lines.append(f"{name} scores {standing.score.in_prose()} on the {suite} suite ({rule.title}).")
            if not standing.rank:
                lines.append("No other model has been run in this way, so there is no place to give.")
                continue
            within = (
                f", or anywhere from {standing.range_in_words} given the intervals"
                if " " in standing.range_in_words
                else ""
            )
            lines.append(f"That is provisional place {standing.rank} of {len(joint.board.ranked)}{within}.")
            submit = f", and `{command_line('bench', 'submit', standing.entry.model.own_id)}` submits it"
            is_new = standing.entry.model.commit and standing.entry.model.own_id not in declared_training()
            lines.append(f"Next: `{command}` shows the others{submit if is_new else ''}.")
    return lines
