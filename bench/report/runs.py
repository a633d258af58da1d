"""The stored runs that a report is about."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from bench.analysis.boards import preference
from bench.analysis.bootstrap import Estimate, estimate
from bench.analysis.choosing import DataChoice, choose_data, other_data_note
from bench.analysis.curves import worth_of_codebook
from bench.analysis.probes import in_newest_versions, in_one_reading, under_probe
from bench.analysis.verdict import Verdict, judge, shows_signal
from bench.console import listing
from bench.errors import InputError, suggestion
from bench.models.identity import MAJORITY, TFIDF
from bench.results.names import Names
from bench.results.schema import Reading, Result
from bench.results.standard import marks_of
from bench.results.store import Stored


@dataclass(frozen=True)
class Run:
    name: str
    stored: Stored

    @property
    def result(self) -> Result:
        return self.stored.result

    @property
    def sizes(self) -> list[int]:
        return self.result.settings.train_sizes

    @property
    def is_words(self) -> bool:
        return self.result.model.own_id == TFIDF

    @property
    def is_majority(self) -> bool:
        return self.result.model.own_id == MAJORITY

    def against(self, other: "Run") -> Verdict:
        return judge(self.score - other.score, "macro_f1", [(self.stored, other.stored)])

    @cached_property
    def score(self) -> Estimate:
        return estimate(self.stored, "macro_f1")

    @cached_property
    def has_signal(self) -> bool:
        return shows_signal(self.stored)


@dataclass(frozen=True)
class Runs:
    ranked: list[Run]
    """Those scored on the same rows after the same labels, best first, and the majority baseline last."""
    partial: list[Run]
    """On the same rows, but only at smaller sizes."""
    notes: list[str]

    @property
    def with_codebook(self) -> Run | None:
        """The best that can say what its codebook was worth."""
        return next((run for run in self.ranked if not run.is_majority and worth_of_codebook(run.stored)), None)


def task_named(results: Sequence[Stored], task: str | None) -> str:
    ids = sorted({stored.result.task.id for stored in results})
    if task is None and len(ids) > 1:
        raise InputError(f"There are results on {', '.join(ids[:10])}; choose one with --task.")
    matching = [name for name in ids if task in (None, name)] or [
        name for name in ids if name.lower() == str(task).lower()
    ]
    if not matching:
        raise InputError(
            f"There are no results on '{task}'.{suggestion(str(task), ids)} There are: {', '.join(ids[:10])}."
        )
    return matching[0]


def _name(result: Result, names: Names, with_method: bool) -> str:
    marks = marks_of(result)
    if result.method and (result.is_tuned or with_method) and result.model.own_id != MAJORITY:
        marks.append(result.method.title)
    if not result.has_last_layer:
        marks.append(f"layer {result.top_layer}")
    return names.of(result.model) + (f" ({', '.join(marks)})" if marks else "")


def choose_runs(
    results: Sequence[Stored], task: str, probe: str | None, choice: DataChoice, reading: Reading | None = None
) -> Runs:
    scored = [
        stored
        for stored in results
        if stored.result.task.id == task
        and stored.result.score("macro_f1")
        and not stored.result.settings.shuffle_labels
    ]
    if not scored:
        raise InputError(f"No result on {task} has predictions; run it with --protocol classic, on the real labels.")
    data = choose_data(scored, choice)[0]
    on_data = [stored for stored in scored if stored.result.task.data_id == data]
    kept = under_probe(on_data, probe) if probe else [stored for stored in on_data if stored.result.protocol]
    if not kept:
        raise InputError(f"No result on {task} is from the {probe} probe; run with --probe {probe} first.")
    notes = [f"{note}."] if (note := other_data_note(scored, choice, data)) else []
    if len(kept) < len(on_data):
        notes.append(f"These scores are from the {probe} probe; those of other methods are left out.")
    if retired := len(kept) - len(newest := in_newest_versions(kept)):
        notes.append(f"{retired} results from an earlier version of their method are left out; run those models again.")
        kept = newest
    if not (alike := in_one_reading(kept, reading)):
        raise InputError(f"No result on {task} was run with --layers {reading}.")
    if others := sorted({each.result.model.id for each in kept if not any(each is its for its in alike)}):
        other = "last" if reading != "last" else "whole"
        notes.append(
            f"Whole models and single layers are ranked apart; --layers {other} shows other runs of {listing(others)}."
        )
    kept = alike
    names, several = Names(stored.result for stored in kept), len({each.result.probe for each in kept} - {None}) > 1
    runs = {_name(stored.result, names, several): stored for stored in sorted(kept, key=preference)}
    way = max(stored.result.settings.way_of_scoring for stored in kept)
    comparable = [Run(name, stored) for name, stored in runs.items() if stored.result.settings.way_of_scoring == way]
    if others := [name for name in runs if all(run.name != name for run in comparable)]:
        how = "on a test split, or by an earlier release's folds" if way[0] else "with untested classes as 0"
        notes.append(f"Left out, since they were scored {how}: {', '.join(others)}.")
    full = max(run.sizes[-1] for run in comparable)
    ranked = [run for run in comparable if run.sizes[-1] == full]
    ranked.sort(key=lambda run: (run.is_majority, -run.score.value, run.name))
    return Runs(ranked, [run for run in comparable if run.sizes[-1] < full], notes)
