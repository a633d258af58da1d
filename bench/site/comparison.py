"""What the Compare page reads: a list of boards, and a file for each with every pair's intervals."""

import json
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from bench.analysis.bootstrap import Estimate, intervals_between
from bench.analysis.ranking import Standing
from bench.analysis.verdict import side_of, why_no_verdict
from bench.console import command_line
from bench.site.views import Site, View

UNIT = 1e-6
"""Figures are written as whole numbers of this."""


def _whole(values: Any) -> Any:
    return np.rint(np.array(values) / UNIT).astype(int).tolist()


def _script(name: str, value: Any) -> str:
    return f"{name}({json.dumps(value, separators=(',', ':'))});\n"


def _row(name: str, scores: Sequence[Estimate | None], has_verdict: Callable[[int, int], bool]) -> dict[str, Any]:
    """`between[i]` holds low, high and the verdict's side for each later model that has a score.

    i counts those models alone. The side is null where there is no verdict.
    """
    present = {at: score for at, score in enumerate(scores) if score}
    places, between = list(present), []
    for order, to_later in enumerate(intervals_between(list(present.values()))):
        later = zip(places[order + 1 :], to_later.tolist(), _whole(to_later), strict=True)
        between.append(
            [
                value
                for at, ends, whole in later
                for value in (*whole, side_of(*ends) if has_verdict(places[order], at) else None)
            ]
        )
    return {
        "name": name,
        "scores": [_whole([score.value, *score.interval]) if score else None for score in scores],
        "between": between,
    }


def _rows(view: View, scored: Sequence[Standing]) -> Iterator[dict[str, Any]]:
    rule = view.board.rule
    runs = [standing.entry.find(rule.tasks[0], rule) for standing in scored]

    def has_verdict(first: int, second: int) -> bool:
        a, b = runs[first], runs[second]
        return not (a and b and why_no_verdict(rule.metric, [a, b]))

    yield _row("Score", [standing.score for standing in scored], has_verdict)
    for task in rule.tasks + rule.controls if rule.tasks[1:] or rule.controls else ():
        if any(scores := [standing.by_task.get(task) for standing in scored]):
            yield _row(task, scores, has_verdict) | {"isControl": task in rule.controls}


def comparison_files(site: Site, views: Sequence[View], results_folder: str) -> Iterator[tuple[str, str]]:
    # The official board ships with the package, so its commands need no clone.
    boards, where = [], [] if site.is_official else [f"--results={results_folder}"]
    for view in views:
        scored = [standing for standing in view.board.standings if standing.score]
        if len(scored) < 2:
            continue
        names = [site.name(standing.entry.model) for standing in scored]
        details = {
            "id": view.id,
            "what": view.what_is_compared,
            "command": command_line("bench", "compare", *where, *view.compare_options),
            "arguments": list(map(command_line, names)),
            "rows": list(_rows(view, scored)),
        }
        boards.append({"id": view.id, "title": view.title, "models": names})
        yield f"compare/{view.id}.js", _script("boardLoaded", details)
    yield "compare-data.js", f"window.comparison = {json.dumps({'boards': boards, 'unit': UNIT})};\n"
