"""What the pages show, worked out from the results. The templates only lay it out."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from bench.analysis.boards import Entry, Rule, preference, suite_rule, tess_rule, why_unofficial
from bench.analysis.bootstrap import estimate
from bench.analysis.place import BOARD_SUITES
from bench.analysis.ranking import Board, rank, relative_gain
from bench.cards.catalog import card_files
from bench.cards.task import builtin_task
from bench.results.export import HEADINGS
from bench.results.records import variants
from bench.results.schema import ModelInfo, Result, Score
from bench.results.store import Stored, slug
from bench.site.charts import Point, Series, chart, label_points
from bench.storage import digest

METRICS = ("mdl_gain", "macro_f1")
CURVES_SHOWN = 6


@dataclass(frozen=True)
class View:
    suite: str
    board: Board

    @property
    def id(self) -> str:
        rule = self.board.rule
        return f"{self.suite}-tess-{rule.protocol}" if rule.small_samples else f"{self.suite}-{rule.metric}"

    @property
    def title(self) -> str:
        rule = self.board.rule
        kind = "frozen" if rule.protocol == "classic" else "fine-tuned"
        return f"TESS {self.suite}, {kind}" if rule.small_samples else f"{self.suite} suite, {HEADINGS[rule.metric]}"

    @property
    def unmeasured(self) -> list[str]:
        return [
            task for task in self.board.rule.tasks if not any(task in each.by_task for each in self.board.standings)
        ]

    @cached_property
    def bar_range(self) -> tuple[float, float]:
        ends = [end for each in self.board.standings if each.score for end in each.score.interval] or [0]
        return min(ends), max(max(ends), min(ends) + 1e-6)


def _with_spread(x: float, score: Score) -> Point:
    return Point(x, score.mean, score.mean - score.std, score.mean + score.std)


class Site:
    def __init__(self, results: Sequence[Stored], entries: Sequence[Entry]) -> None:
        self.results, self.entries = results, entries
        extra = (
            ["multilingual"]
            if any(task in suite_rule("multilingual").tasks for each in entries for task, _ in each.results)
            else []
        )
        self.suites = [*BOARD_SUITES, *extra]
        self.views = [
            View(suite, rank(entries, suite_rule(suite, metric))) for suite in self.suites for metric in METRICS
        ]
        self.tess_views = [
            view
            for suite in BOARD_SUITES
            for protocol in ("classic", "finetune")
            if (view := View(suite, rank(entries, tess_rule(suite, protocol)))).board.standings or protocol == "classic"
        ]
        self._times_named = Counter(slug(entry.model.id).lower() for entry in entries)
        self._by_model: dict[tuple[str, str], list[Stored]] = {}
        for stored in results:
            self._by_model.setdefault((stored.result.model.id, stored.result.model.revision), []).append(stored)

    def name(self, model: ModelInfo) -> str:
        return model.id + (f"@{model.revision[:8]}" if self._times_named[slug(model.id).lower()] > 1 else "")

    def page(self, model: ModelInfo) -> str:
        shared = self._times_named[slug(model.id).lower()] > 1
        return f"models/{slug(model.id)}{f'-{digest([model.id, model.revision])[:8]}' if shared else ''}.html"

    def results_of(self, entry: Entry) -> list[Stored]:
        return sorted(self._by_model[entry.model.id, entry.model.revision], key=lambda each: each.path.name)

    def size_plot(self, view: View) -> dict[str, Any] | None:
        scored = [(each.entry.model, each.score) for each in view.board.standings if each.score]
        series = [
            Series(self.name(model), [Point(model.parameters, score.value, *score.interval)], self.page(model))
            for model, score in scored
            if model.parameters and not model.is_baseline
        ]
        references = [(model.id, score.value) for model, score in scored if model.is_baseline]
        heading = HEADINGS[view.board.rule.metric]
        if not series:
            return None
        title = f"{heading} against model size, {view.suite} suite"
        return label_points(
            chart(title, series, "parameters", heading, size=(1080, 420), x_axis="log", references=references)
        )

    def learning_curves(self, view: View) -> list[dict[str, Any]]:
        rule, charts = view.board.rule, []
        for task in rule.tasks:
            found = [each.entry.results[task, rule.protocol] for each in view.board.standings if task in each.by_task]
            charts += [self._curves(task, found)] if found else []
        return charts

    def _curves(self, task: str, results: Sequence[Stored]) -> dict[str, Any]:
        series = [
            Series(
                self.name(result.model) + (f" ({note})" if note else ""),
                [
                    _with_spread(size, score)
                    for size in result.settings.train_sizes
                    if (score := result.score("macro_f1", size))
                ],
            )
            for result in (each.result for each in results[:CURVES_SHOWN])
            for note in [
                ", ".join(
                    ["fine-tuned"] * (result.settings.protocol == "finetune")
                    + ["1 seed"] * (len(result.settings.seeds) == 1)
                )
            ]
        ]
        return chart(task, series, "labelled training examples", "macro-F1", size=(520, 300), x_axis="given")

    def relative_gain(self, view: View, entry: Entry) -> float | None:
        return relative_gain(entry, [each.entry for each in view.board.ranked], view.board.rule)

    def layer_curves(self, entry: Entry, metric: str) -> list[dict[str, Any]]:
        found = []
        for result in (each.result for each in self.results_of(entry)):
            scores = [
                each
                for each in result.scores
                if (each.metric, each.train_size) == (metric, result.settings.train_sizes[-1])
            ]
            if len(scores) > 1 and not result.settings.shuffle_labels:
                found.append((result, [_with_spread(score.layer or 0, score) for score in scores]))
        # One scale for the tasks of a role, so that their heights can be compared.
        spans: dict[str, list[float]] = {}
        for result, points in found:
            spans.setdefault(result.task.role, []).extend(y for point in points for y in (point.low, point.high))
        return [
            chart(
                result.task.id + (f" ({', '.join(result.departures)})" if result.departures else ""),
                [Series(result.task.id, points)],
                "layer",
                HEADINGS[metric],
                size=(300, 210),
                x_axis="whole",
                references=self._baselines(result, metric),
                y_span=spans[result.task.role],
            )
            for result, points in sorted(found, key=lambda pair: pair[0].task.role != "sociodemographic")
        ]

    def _baselines(self, result: Result, metric: str) -> list[tuple[str, float]]:
        theirs = [
            stored.result
            for entry in self.entries
            if entry.model.is_baseline and entry.model != result.model
            if (stored := entry.results.get((result.task.id, result.settings.protocol)))
        ]
        return [
            (
                "untrained" if other.model.id.startswith("random:") else other.model.id.split(":")[1],
                score.mean,
            )
            for other in theirs
            if other.task.fingerprint == result.task.fingerprint and (score := other.score(metric))
        ]

    def task_boards(self, task: str) -> list[Board]:
        rules = [
            Rule((task,), "mdl_gain", "mdl"),
            Rule((task,), "macro_f1", "classic"),
            Rule((task,), "macro_f1", "finetune"),
        ]
        return [board for rule in rules if (board := rank(self.entries, rule)).standings]

    @cached_property
    def other_tasks(self) -> list[dict[str, Any]]:
        """Runs that stand on no board (own data, other seeds, other tasks), by task and data."""
        on_boards = {
            task for view in self.views + self.tess_views for task in view.board.rule.tasks + view.board.rule.controls
        }
        groups: dict[tuple[str, str], list[Stored]] = {}
        for stored in sorted(self.results, key=preference, reverse=True):
            if why_unofficial(stored.result) or stored.result.task.id not in on_boards:
                groups.setdefault((stored.result.task.id, stored.result.task.fingerprint), []).append(stored)
        return [self._other_task(task, found) for (task, _), found in sorted(groups.items())]

    def _other_task(self, task: str, found: Sequence[Stored]) -> dict[str, Any]:
        rows = []
        for stored, variant in zip(found, variants([each.result for each in found]), strict=True):
            result = stored.result
            metric = "mdl_gain" if result.settings.protocol == "mdl" else "macro_f1"
            reason = why_unofficial(result) or ("synthetic" if result.task.role == "synthetic" else "on no board")
            note = reason if variant in reason else f"{reason}; {variant}"
            rows.append(
                {
                    "result": result,
                    "metric": HEADINGS[metric],
                    "score": estimate(stored, metric),
                    "note": note,
                }
            )
        curves = [
            each
            for each in found
            if len(each.result.settings.train_sizes) > 1 and not each.result.settings.shuffle_labels
        ]
        return {
            "id": task,
            "rows": sorted(rows, key=lambda row: (row["metric"], -row["score"].value)),
            "curves": self._curves(task, curves) if curves else None,
        }

    def comparison_data(self) -> dict[str, Any]:
        boards = []
        for view in (view for view in self.views + self.tess_views if view.board.intervals):
            scored = [(at, each) for at, each in enumerate(view.board.standings) if each.score]
            models = [
                {
                    "name": self.name(each.entry.model),
                    "scores": {
                        name: [round(x, 5) for x in (score.value, *score.interval)]
                        for name, score in {"Score": each.score, **each.by_task}.items()
                        if score
                    },
                    "minus": [[round(x, 5) for x in view.board.intervals[at, other]] for other, _ in scored],
                }
                for at, each in scored
            ]
            boards.append({"id": view.id, "title": view.title, "models": models})
        return {"boards": boards}


def task_title(task: str) -> str:
    return builtin_task(task).card.title.removesuffix(", lite") if task in card_files() else task
