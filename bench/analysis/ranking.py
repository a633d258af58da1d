"""The one ranking rule, for the site, `bench compare` and a submission's comment."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from bench.analysis.boards import Entry, Rule
from bench.analysis.bootstrap import Estimate, estimate, intervals_between, mean_of
from bench.analysis.verdict import side_of
from bench.models.identity import ASKS


def places_in_words(best: int, worst: int) -> str:
    return str(best) if best == worst else f"{best} to {worst}"


@dataclass
class Standing:
    entry: Entry
    by_task: dict[str, Estimate]
    score: Estimate | None
    why_unranked: str | None
    rank: int | None = None
    rank_range: tuple[int, int] | None = None
    beats: list[int] = field(default_factory=list)
    """Positions on the board of the rows that this one is significantly better than."""

    @property
    def range_in_words(self) -> str:
        return places_in_words(*self.rank_range) if self.rank_range else ""

    def sum_over(self, tasks: Sequence[str]) -> float:
        return sum(self.by_task[task].value for task in tasks)


@dataclass(frozen=True)
class Board:
    rule: Rule
    standings: list[Standing]
    """Ranked models, best first; then other models; then baselines."""
    intervals: dict[tuple[int, int], tuple[float, float]]
    """For two positions with scores, the interval of the first's minus the second's."""

    @property
    def ranked(self) -> list[Standing]:
        return [standing for standing in self.standings if standing.rank]


def _standing(entry: Entry, rule: Rule) -> Standing:
    by_task = {task: rule.estimate(stored) for task in rule.tasks + rule.controls if (stored := entry.find(task, rule))}
    lacking = [task for task in rule.tasks if task not in by_task]
    seen = [task for task in rule.tasks if task in entry.trained_on]
    if lacking:
        named = (f"{task} ({entry.left_out[task]})" if task in entry.left_out else task for task in lacking)
        return Standing(entry, by_task, None, f"lacks {', '.join(named)}")
    reason = "baseline" if entry.model.is_baseline else f"trained on {', '.join(seen)}" if seen else None
    if entry.model.own_id.startswith(ASKS):
        reason = "its own answers"
    return Standing(entry, by_task, mean_of([by_task[task] for task in rule.tasks]), reason)


def rank(entries: Sequence[Entry], rule: Rule) -> Board:
    sign = rule.sign
    measured = [each for each in (_standing(entry, rule) for entry in entries) if each.by_task]
    standings = sorted(
        measured,
        key=lambda each: (
            each.entry.model.is_baseline,
            bool(each.why_unranked),
            each.score is None,
            -sign * each.score.value if each.score else 0,
        ),
    )
    scores = {at: each.score for at, each in enumerate(standings) if each.score}
    positions, intervals = list(scores), {(at, at): (0.0, 0.0) for at in scores}
    for order, to_later in enumerate(intervals_between(list(scores.values()))):
        for second, (low, high) in zip(positions[order + 1 :], to_later.tolist(), strict=True):
            intervals[positions[order], second], intervals[second, positions[order]] = (low, high), (-high, -low)
    for at in scores:
        standings[at].beats = [other for other in scores if side_of(*intervals[at, other]) == sign]

    ranked = [at for at, each in enumerate(standings) if not each.why_unranked]
    for at in ranked:
        above = sum(at in standings[other].beats for other in ranked)
        below = sum(other in standings[at].beats for other in ranked)
        standings[at].rank = 1 + sum(sign * (scores[other].value - scores[at].value) > 0 for other in ranked)
        standings[at].rank_range = 1 + above, len(ranked) - below
    return Board(rule, standings, intervals)


def gain_from_doubling(entry: Entry, rule: Rule) -> Estimate | None:
    """From the rule's size to the next that was measured, for each doubling between them; the mean over tasks."""
    gains, size = [], rule.train_size
    if not size:
        return None
    for task in rule.tasks:
        stored = entry.find(task, rule)
        larger = [other for other in stored.result.settings.train_sizes if other >= 1.4 * size] if stored else []
        if not stored or not larger:
            return None
        gain, doublings = (
            estimate(stored, rule.metric, larger[:1]) - rule.estimate(stored),
            math.log2(larger[0] / size),
        )
        gains.append(Estimate(gain.value / doublings, gain.draws / doublings))
    return mean_of(gains)


def relative_gains(entries: Sequence[Entry], others: Sequence[Entry], rule: Rule) -> list[float | None]:
    """TESS's statistic: the mean of (own F1 / other's F1 − 1) over tasks, small sample sizes and other models."""

    def scores(entry: Entry) -> dict[tuple[str, int], float]:
        results = [stored.result for task in rule.tasks if (stored := entry.find(task, rule))]
        places = ((result, size) for result in results for size in rule.sizes(result))
        return {(run.task.id, size): score.mean for run, size in places if (score := run.score(rule.metric, size))}

    rivals, found = [(other, scores(other)) for other in others], []
    for entry in entries:
        gains = [
            own / theirs[place] - 1
            for place, own in scores(entry).items()
            for other, theirs in rivals
            if other is not entry and theirs.get(place, 0) > 0
        ]
        found.append(float(np.mean(gains)) if gains else None)
    return found
