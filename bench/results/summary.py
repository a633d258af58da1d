"""Chooses the runs on one task that can stand side by side, and says in sentences which is best.

`bench report` and the site's page of own data both show this answer.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bench.console import listing
from bench.errors import InputError, suggestion
from bench.models.identity import MAJORITY, TFIDF
from bench.probes.folds import FOLDS
from bench.results.details import (
    class_scores,
    classes_in_order,
    scored_labels,
    untested_classes,
    worth_of_codebook,
)
from bench.results.intervals import NO_SIGN, Estimate, Verdict, estimate, judge, shows_signal
from bench.results.names import Names, in_prose
from bench.results.ranking import preference
from bench.results.schema import Reading, Result
from bench.results.select import (
    DataChoice,
    choose_data,
    in_newest_versions,
    in_one_reading,
    other_data_note,
    under_probe,
)
from bench.results.standard import marks_of
from bench.results.store import Stored


@dataclass(frozen=True)
class NamedResult:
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

    def against(self, other: "NamedResult") -> Verdict:
        return judge(self.score - other.score, "macro_f1", [(self.stored, other.stored)])

    @cached_property
    def score(self) -> Estimate:
        return estimate(self.stored, "macro_f1")

    @cached_property
    def has_signal(self) -> bool:
        return shows_signal(self.stored)


@dataclass(frozen=True)
class TaskResults:
    ranked: list[NamedResult]
    """The runs that were scored on the same rows after the same labels, best first, and the majority baseline last."""
    partial: list[NamedResult]
    """The runs on the same rows that have only smaller training sizes."""
    notes: list[str]
    mdl_runs: list[NamedResult]
    """For a task about authors, the `mdl` runs on the same rows, with the highest gain first."""

    @property
    def with_codebook(self) -> NamedResult | None:
        """The best run for which the codebook's worth in labels can be worked out."""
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


def _name(result: Result, names: Names, with_method: bool = False, with_codebook: bool = False) -> str:
    marks = marks_of(result)
    if with_codebook and result.settings.codebook and result.model.own_id != MAJORITY:
        marks.append(f"codebook {result.settings.codebook[:6]}")
    if result.method and (result.is_tuned or with_method) and result.model.own_id != MAJORITY:
        marks.append(result.method.title)
    if not result.has_last_layer:
        marks.append(f"layer {result.top_layer}")
    return names.of(result.model) + (f" ({', '.join(marks)})" if marks else "")


def choose_runs(
    results: Sequence[Stored], task: str, probe: str | None, choice: DataChoice, reading: Reading | None = None
) -> TaskResults:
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
    if others := sorted({stored.result.model.id for stored in kept if not any(stored is shown for shown in alike)}):
        other = "last" if reading != "last" else "whole"
        notes.append(
            f"Whole models and single layers are ranked apart; --layers {other} shows other runs of {listing(others)}."
        )
    kept = alike
    names = Names(stored.result for stored in kept)
    has_several_probes = len({stored.result.probe for stored in kept} - {None}) > 1
    has_several_codebooks = len({stored.result.settings.codebook for stored in kept} - {None}) > 1
    runs = {
        _name(stored.result, names, has_several_probes, has_several_codebooks): stored
        for stored in sorted(kept, key=preference)
    }
    way = max(stored.result.settings.way_of_scoring for stored in kept)
    comparable = [
        NamedResult(name, stored) for name, stored in runs.items() if stored.result.settings.way_of_scoring == way
    ]
    if others := [name for name in runs if all(run.name != name for run in comparable)]:
        how = "on a test split, or by an earlier release's folds" if way[0] else "with untested classes as 0"
        notes.append(f"Left out, since they were scored {how}: {', '.join(others)}.")
    full = max(run.sizes[-1] for run in comparable)
    ranked = [run for run in comparable if run.sizes[-1] == full]
    ranked.sort(key=lambda run: (run.is_majority, -run.score.value, run.name))
    partial = [run for run in comparable if run.sizes[-1] < full]
    return TaskResults(ranked, partial, notes, _mdl_runs(results, ranked[0].result, reading))


def _mdl_runs(results: Sequence[Stored], best: Result, reading: Reading | None) -> list[NamedResult]:
    """Finds the `mdl` runs that go with the best run's rows and probe, if the task is about authors."""
    codes = [
        stored
        for stored in sorted(results, key=preference)
        if (stored.result.task.data_id, stored.result.probe) == (best.task.data_id, best.probe)
        and stored.result.task.role == "sociodemographic"
        and stored.result.score("mdl_gain")
        and not stored.result.settings.shuffle_labels
    ]
    names = Names(stored.result for stored in codes)
    by_name = {_name(stored.result, names): stored for stored in in_one_reading(codes, reading)}
    return sorted(
        (NamedResult(*pair) for pair in by_name.items()), key=lambda run: -estimate(run.stored, "mdl_gain").value
    )


def _about_gain(run: NamedResult) -> str:
    line = f"The MDL gain of {name_in_prose(run)}, which is the share of the labels' information that it supplies, is "
    line += f"{estimate(run.stored, 'mdl_gain').in_prose()}."
    if run.result.score("mdl_gain_beyond_surface"):
        beyond = estimate(run.stored, "mdl_gain_beyond_surface").in_prose()
        line += f" Once the texts' words, spelling and punctuation are known, it still adds {beyond}."
    return line


def name_in_prose(run: NamedResult) -> str:
    """Returns a run's name in the tables, with a baseline's id put into words."""
    model = run.result.model
    return run.name.replace(model.id, in_prose(model.id), 1) if model.needs_no_model else run.name


def quoted(classes: Sequence[str], word: str = "and") -> str:
    return listing([f"“{name}”" for name in classes], word)


def kind_of_groups(run: NamedResult) -> str | None:
    """Says what a run's groups are. Without a column of groups, they are sets of near-duplicates."""
    task = run.result.task
    if not task.groups_fingerprint:
        return None
    return "sets of near-duplicate texts" if task.read_from and not task.read_from.group else "groups"


def how_scored(run: NamedResult) -> str:
    rows = len(scored_labels(run.stored))
    whole = f", with {kind_of_groups(run)} kept whole" if kind_of_groups(run) else ""
    if run.result.settings.cross_validation:
        times = len(run.result.settings.seeds) if run.result.settings.repeated_folds else 1
        repeated = f", repeated {times} times" if times > 1 else ""
        return f"{FOLDS}-fold cross-validation on {rows:,} coded texts{repeated}{whole}"
    return f"a test on {rows:,} held-out texts, after training on {run.sizes[-1]:,}"


def about_design(run: NamedResult) -> list[str]:
    """Says how the sample's design entered the score."""
    weights = run.stored.evidence.get("weights", np.ones(1))
    read = run.result.task.read_from
    sentences = []
    if np.ptp(weights[weights > 0]) > 0:
        sentences.append("Each text was weighted by the inverse of its chance of being drawn.")
    if (weights == 0).any():
        sentences.append("Texts that were not drawn at random served only for training.")
    if read and read.labels_changed_on_advice:
        sentences.append(
            f"Where a label was changed on a model's advice ({read.labels_changed_on_advice:,} texts), the first label "
            "was the one scored."
        )
    return sentences


def _about_classes(run: NamedResult) -> str:
    f1 = class_scores(run.stored)["F1"]
    untested = untested_classes(run.stored)
    tested = {name: f1[index] for index, name in classes_in_order(run.stored) if name not in untested}
    if untested and run.result.settings.leaves_out_untested_classes:
        return f"The mean is over {quoted(list(tested))}, since no test row has the class {quoted(untested, 'or')}."
    if untested:
        return f"The score is too low, since no test row has the class {quoted(untested, 'or')}, whose F1 counts as 0."
    if len(never := [name for name, score in tested.items() if score == 0]) > 1:
        return f"{len(never)} of the {len(tested)} classes are never predicted rightly: {quoted(never)}."
    hardest = min(tested, key=tested.__getitem__)
    if tested[hardest] == 1:
        return "Every text is predicted rightly."
    return f"The hardest class is “{hardest}”, with an F1 of {tested[hardest]:.2f}."


def _about_codebook(run: NamedResult) -> str:
    size, needed = next(iter(worth_of_codebook(run.stored).items()))
    return (
        f"With the codebook and {size or 'no'} labels, {name_in_prose(run)} reaches a macro-F1 of "
        f"{estimate(run.stored, 'macro_f1', [size]).value:.2f}. Without the codebook, that takes {needed.count} labels "
        f"(95% interval {needed.interval})."
    )


def answer(runs: TaskResults) -> list[str]:
    """Returns the answer in sentences, of which the first is the headline."""
    best, *rest = runs.ranked
    if not any(run.has_signal for run in runs.ranked):
        return [
            f"There is {NO_SIGN}.",
            f"The highest macro-F1 is {best.score.value:.3f}, by {how_scored(best)}, and guessing can reach that. "
            "Check the coding, merge classes that are hard to tell apart, or code more rows.",
        ]
    rivals = [run for run in rest if not run.is_majority]
    lines = [
        f"The best is {name_in_prose(best)}, with a macro-F1 of {best.score.in_prose()}."
        if rivals
        else f"With {name_in_prose(best)}, you get a macro-F1 of {best.score.in_prose()}.",
        f"That is by {how_scored(best)}. Macro-F1 is the mean of the classes' F1, and 1 is perfect.",
        *about_design(best),
        *map(_about_gain, runs.mdl_runs[:1]),
    ]
    words = [run for run in rivals if run.is_words and not best.is_words]
    for rival in {run.name: run for run in (*rivals[:1], *words[:1])}.values():
        lines.append(best.against(rival).sentence(name_in_prose(best), name_in_prose(rival)))
    if not words and not best.is_words:
        lines.append(f"Word counts were not run; add --model {TFIDF} to see whether a model is needed at all.")
    return [*lines, _about_classes(best), *([_about_codebook(runs.with_codebook)] if runs.with_codebook else [])]
