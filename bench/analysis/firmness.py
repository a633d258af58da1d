"""Would it hold on other tasks? An interval counts only which rows were drawn, and not which corpora were chosen."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from bench.analysis.boards import Entry, suite_rule
from bench.analysis.bootstrap import Estimate
from bench.analysis.ranking import Board, rank
from bench.analysis.verdict import side
from bench.cards.task import builtin_task
from bench.methods.registry import DEFAULT_PROBE

OTHER_SUITE = {"lite": "authors", "authors": "lite"}


def without_each_corpus(tasks: Sequence[str]) -> dict[str, list[str]]:
    """By the corpus that is left out. Empty if there is only one."""
    corpus = {task: builtin_task(task).card.corpus or task for task in tasks}
    rest = {name: [task for task in tasks if corpus[task] != name] for name in corpus.values()}
    return rest if len(rest) > 1 else {}


@dataclass(frozen=True)
class Firmness:
    best: int
    worst: int
    """Of its ranks, as each corpus is left out in turn."""
    on_other_suite: tuple[int, int] | None
    """Its rank there, and how many models are ranked."""


def firmness_of_ranks(entries: Sequence[Entry], suite: str, board: Board) -> list[Firmness | None]:
    """For each standing."""
    choices, elsewhere = without_each_corpus(board.rule.tasks).values(), []
    if suite in OTHER_SUITE:
        other_tasks = suite_rule(OTHER_SUITE[suite], DEFAULT_PROBE).tasks
        elsewhere = rank(entries, replace(board.rule, tasks=other_tasks, controls=())).ranked

    found: list[Firmness | None] = []
    for standing in board.standings:
        if not standing.rank or not choices or board.rule.small_samples:
            found.append(None)
            continue
        leads = [[each.sum_over(tasks) - standing.sum_over(tasks) for each in board.ranked] for tasks in choices]
        ranks = (1 + (board.rule.sign * np.array(leads) > 0).sum(axis=1)).tolist()
        there = next(
            ((each.rank, len(elsewhere)) for each in elsewhere if each.entry is standing.entry and each.rank), None
        )
        found.append(Firmness(min(ranks), max(ranks), there))
    return found


@dataclass(frozen=True)
class Survival:
    """How a difference that is shown on some tasks fares on others."""

    fails: list[str]
    """Where it is not shown, such as "without Facebook"."""
    has_other_suite: bool

    @property
    def is_firm(self) -> bool:
        return self.has_other_suite and not self.fails


def survival(gap_on: Callable[[Sequence[str]], Estimate | None], tasks: Sequence[str], suite: str = "lite") -> Survival:
    """`gap_on` gives the difference on a choice of tasks, or None where it cannot be measured."""
    shown, other = gap_on(tasks), OTHER_SUITE[suite]
    gaps = {f"without {corpus}": gap_on(rest) for corpus, rest in without_each_corpus(tasks).items()}
    gaps[f"on {other}"] = gap_on(suite_rule(other, DEFAULT_PROBE).tasks)
    fails = [name for name, gap in gaps.items() if gap and shown and side(gap) != side(shown)]
    return Survival(fails, gaps[f"on {other}"] is not None)
