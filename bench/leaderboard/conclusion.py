"""The parts of a conclusion on the Findings page, and its form in Markdown."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from bench.results.intervals import Estimate, mean_of
from bench.results.ranking import Entry, Rule
from bench.tables.printing import Table, markdown

Models = Mapping[str, Entry]
"""The models, under the names that sentences and tables use."""


def number(value: float, sign: str = "", digits: int = 3) -> str:
    return f"{value:{sign}z.{digits}f}".replace("-", "−")


class IntervalCell(str):
    """A table's cell, "VALUE (INTERVAL)". It keeps its two parts, so that a page can set them apart."""

    value: str
    interval: str
    is_marked: bool
    """Whether the value is shown in bold."""

    def __new__(cls, value: str, interval: str, is_marked: bool = False) -> "IntervalCell":
        cell = super().__new__(cls, f"{value} ({interval})")
        vars(cell).update(value=value, interval=interval, is_marked=is_marked)
        return cell

    @classmethod
    def of(cls, score: Estimate, sign: str = "", is_marked: bool = False, digits: int = 3) -> "IntervalCell":
        low, high = (number(end, sign, digits) for end in score.interval)
        return cls(number(score.value, sign, digits), f"{low} to {high}", is_marked)


@dataclass(frozen=True)
class Conclusion:
    id: str
    question: str
    answer: Sequence[str]
    tables: Sequence[Table]
    method: str


def measured(entry: Entry, task: str, rule: Rule) -> Estimate | None:
    """Returns a model's score on a task. None if it was not run, or if the model was trained on the task."""
    stored = entry.find(task, rule)
    if stored is None or task in entry.trained_on:
        return None
    return rule.estimate(stored)


def mean_on(entry: Entry, tasks: Sequence[str], rule: Rule) -> Estimate | None:
    """Returns a model's mean over the tasks. None unless every task was measured."""
    scores = [score for task in tasks if (score := measured(entry, task, rule))]
    return mean_of(scores) if len(scores) == len(tasks) else None


def _markdown_cell(cell: str) -> str:
    if isinstance(cell, IntervalCell) and cell.is_marked:
        return f"**{cell.value}** ({cell.interval})"
    return markdown(cell)


def _markdown_table(table: Table) -> str:
    header, *rows = ([_markdown_cell(cell) for cell in row] for row in (table.header, *table.rows))
    alignments = ["---" if column < table.names else "--:" for column in range(len(header))]
    return "\n".join(f"| {' | '.join(row)} |" for row in (header, alignments, *rows))


def as_markdown(conclusions: Sequence[Conclusion]) -> str:
    blocks = []
    for conclusion in conclusions:
        blocks += [f"## {conclusion.question}", "\n".join(f"- {markdown(line)}" for line in conclusion.answer)]
        for table in conclusion.tables:
            blocks += [f"{markdown(table.caption)}:", _markdown_table(table)]
        blocks.append(markdown(conclusion.method))
    return "\n\n".join(blocks) + "\n"
