"""Runs that stand on no board: on a user's own data, on other tasks, or with other settings."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from bench.leaderboard.charts import Chart, curve_of, learning_chart
from bench.leaderboard.views import METRIC_MEANINGS, BoardView, Site
from bench.results.export import variants, without_control
from bench.results.intervals import Estimate, estimate
from bench.results.names import ModelKey
from bench.results.ranking import Entry, Rule, preference, rank
from bench.results.schema import ModelInfo, Reading, Result, TaskInfo, readings_in
from bench.results.select import DataChoice, in_newest_versions, in_one_reading
from bench.results.standard import OWN_DATA, why_unofficial
from bench.results.store import Stored
from bench.results.summary import answer, choose_runs


@dataclass
class ModelRow:
    model: ModelInfo
    marks: str
    """The settings in which this row's runs differ from the model's other runs, or from the protocol."""
    scores: dict[str, Estimate] = field(default_factory=dict)


@dataclass(frozen=True)
class OwnTask:
    task: TaskInfo
    probe: str
    reading: Reading
    why_unranked: str
    answer: list[str]
    rows: list[ModelRow]
    curves: Chart | None
    views: list[BoardView]
    first_scored: str
    is_outdated: bool = False
    """Whether the same file and columns were scored again after an edit."""

    @property
    def metrics(self) -> list[str]:
        return [metric for metric in METRIC_MEANINGS if any(metric in row.scores for row in self.rows)]


def own_tasks(site: Site) -> list[OwnTask]:
    rules = [view.board.rule for view in site.views + site.tess_views]
    on_boards = {task for rule in rules for task in rule.tasks + rule.controls}
    groups: dict[tuple[bool, str, str, str], list[Stored]] = {}
    for stored in sorted(site.results, key=preference):
        result = stored.result
        task = stored.result.task
        if result.protocol and (why_unofficial(result) or task.id not in on_boards):
            groups.setdefault((task.builtin, task.id, task.data_id, result.probe or site.probe), []).append(stored)
    groups = {key: in_newest_versions(runs) for key, runs in groups.items()}
    tasks = [
        _own_task(site, in_one_reading(runs, reading), probe, reading)
        for (*_, probe), runs in sorted(groups.items())
        for reading in readings_in([stored.result for stored in runs])
    ]
    tasks = [replace(own, is_outdated=any(_replaces(other, own) for other in tasks)) for own in tasks]
    return sorted(tasks, key=lambda own: own.is_outdated)


def _replaces(new: OwnTask, old: OwnTask) -> bool:
    """Whether `new` is the same user's task as `old`, first scored later and on edited data."""

    def source(task: TaskInfo) -> tuple[str, str]:
        return task.id, task.read_from.describe() if task.read_from else ""

    is_edited = not new.task.builtin and source(new.task) == source(old.task) and new.task.data_id != old.task.data_id
    return is_edited and new.first_scored > old.first_scored


def _marks(results: Sequence[Result]) -> list[str]:
    """Returns `ModelRow.marks` for each result."""
    all_marks = []
    for result, variant in zip(results, variants(list(results)), strict=True):
        marks = [without_control(variant)]
        if not result.probe:
            marks.append(f"fine-tuned, {result.settings.train_sizes[-1]:,} labels")
        if not result.has_last_layer:
            marks.append(f"layer {result.top_layer}")
        all_marks.append("; ".join(filter(None, marks)))
    return all_marks


def _own_task(site: Site, results: Sequence[Stored], probe: str, reading: Reading) -> OwnTask:
    rows: dict[tuple[ModelKey, str], ModelRow] = {}
    curves = {}
    for stored, marks in zip(results, _marks([stored.result for stored in results]), strict=True):
        result = stored.result
        name = site.name(stored.result.model)
        row = rows.setdefault((site.names.key(result.model), marks), ModelRow(result.model, marks))
        row.scores |= {metric: estimate(stored, metric) for metric in METRIC_MEANINGS if result.score(metric)}
        if len(result.settings.train_sizes) > 1 and not result.settings.shuffle_labels:
            curves[name, marks] = curve_of(f"{name} ({marks})" if marks else name, name, stored)
    task = results[-1].result.task
    unshuffled = [stored for stored in results if not stored.result.settings.shuffle_labels]
    reasons = {why_unofficial(stored.result) or "on no board" for stored in results}
    has_predictions = not task.builtin and any(stored.result.score("macro_f1") for stored in unshuffled)

    def order(row: ModelRow) -> list[float]:
        return [-row.scores[metric].value if metric in row.scores else 1 for metric in ("macro_f1", "mdl_gain")]

    series = sorted(curves.values(), key=lambda curve: (curve.is_baseline, -curve.points[-1].y))
    return OwnTask(
        task,
        probe,
        reading,
        "synthetic" if task.role == "synthetic" else "; ".join(sorted(reasons)) if task.builtin else OWN_DATA,
        answer(choose_runs(unshuffled, task.id, probe, DataChoice())) if has_predictions else [],
        sorted(rows.values(), key=order),
        learning_chart("Learning curves", series) if series else None,
        [] if task.builtin else list(_views(site, unshuffled, task, reading)),
        min(stored.result.created for stored in results),
    )


def _views(site: Site, results: Sequence[Stored], task: TaskInfo, reading: Reading) -> Iterator[BoardView]:
    """Makes the boards for the Compare page, from each model's preferred run, as `bench compare` does."""
    for protocol in dict.fromkeys(stored.result.protocol for stored in results):
        runs = [stored for stored in results if stored.result.protocol == protocol and not stored.result.leak]
        way_of_scoring = max((stored.result.settings.way_of_scoring for stored in runs), default=None)
        if not (runs := [stored for stored in runs if stored.result.settings.way_of_scoring == way_of_scoring]):
            continue
        ((usual_size, _),) = Counter(stored.result.settings.train_sizes[-1] for stored in runs).most_common(1)
        entries: dict[ModelKey, Entry] = {}
        for stored in (stored for stored in runs if stored.result.settings.train_sizes[-1] == usual_size):
            entries.setdefault(site.names.key(stored.result.model), Entry(stored.result.model)).add(stored)
        for metric in reversed(METRIC_MEANINGS):
            if protocol and any(stored.result.score(metric) for stored in runs):
                board = rank(list(entries.values()), Rule((task.id,), metric, protocol, reading=reading))
                yield BoardView(task.id, board, is_default=True, data_id=task.data_id)
