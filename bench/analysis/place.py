"""A run's provisional place, from the summary of the published boards that ships in the wheel."""

import json
from collections.abc import Sequence
from typing import Any

from bench.analysis.boards import Entry, suite_rule
from bench.results.schema import PROTOCOL_VERSION
from bench.storage import shipped

BOARD_SUITES = ("lite", "full")


def _point_score(entry: Entry, suite: str) -> dict[str, Any] | None:
    results = [entry.results.get((task, "mdl")) for task in suite_rule(suite).tasks]
    scores = [stored.result.score("mdl_gain") for stored in results if stored]
    if len(scores) < len(results):
        return None
    return {
        "model": entry.model.id,
        "revision": entry.model.revision,
        "score": round(sum(score.mean for score in scores if score) / len(scores), 5),
        "fingerprints": "".join(stored.result.task.fingerprint[:8] for stored in results if stored),
    }


def is_ranked(entry: Entry, suite: str) -> bool:
    return not entry.model.is_baseline and not set(entry.trained_on) & set(suite_rule(suite).tasks)


def summary(entries: Sequence[Entry]) -> dict[str, Any]:
    boards = {
        suite: [row for entry in entries if is_ranked(entry, suite) and (row := _point_score(entry, suite))]
        for suite in BOARD_SUITES
    }
    return {"protocol_version": PROTOCOL_VERSION, "boards": boards}


def provisional_places(entries: Sequence[Entry]) -> list[str]:
    published = json.loads((shipped("leaderboard") / "summary.json").read_bytes())
    lines = []
    for suite, rows in summary(entries)["boards"].items():
        for row in rows:
            others = [
                other
                for other in published["boards"][suite]
                if other["fingerprints"] == row["fingerprints"] and other["revision"] != row["revision"]
            ]
            above = sorted((other for other in others if other["score"] > row["score"]), key=lambda each: each["score"])
            behind = f", behind {above[0]['model']} ({above[0]['score']:.3f})" if above else ""
            place = f"provisional place {len(above) + 1} of {len(others) + 1}{behind}"
            alone = "no other model has a published score on these data"
            lines.append(f"{row['model']} scores {row['score']:.3f} on {suite}: {place if others else alone}.")
    return lines
