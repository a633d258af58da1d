"""The rows whose label a probe most doubts, when it has not seen them. Results hold no text, so the file is read."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from bench.cards.task import Task
from bench.console import notice
from bench.data.dataset import prepare
from bench.data.reading import Reader, files_of
from bench.errors import InputError
from bench.outputs import Output
from bench.report.edits import set_aside
from bench.results.findings import Table
from bench.results.sheets import write_table
from bench.results.store import Stored

SHOWN_CHARACTERS = 4000


@dataclass(frozen=True)
class Doubt:
    file: str
    line: int
    texts: tuple[str, ...]
    label: str
    label_probability: float
    likelier: str
    likelier_probability: float


def has_probabilities(stored: Stored) -> bool:
    return "probabilities" in stored.evidence


def doubted_rows(stored: Stored, task: Task, count: int) -> list[Doubt]:
    """By how many times likelier another class is than the row's own."""
    dataset, result = prepare(task), stored.result
    if dataset.fingerprint != result.task.fingerprint:
        raise InputError(
            f"These data are not the rows that {result.task.id} was scored on. If you have edited the file, repeat "
            "`bench run` first; otherwise give the same file and options as to that run."
        )
    rows, p = dataset.rows, stored.evidence["probabilities"]
    if not result.settings.cross_validation:
        # The validation rows are never read, and so have no probabilities.
        rows, p = (
            dataset.splits["test"] + dataset.splits["train"],
            np.vstack([p, stored.evidence["train_probabilities"]]),
        )
    classes = dataset.classes
    own = p[np.arange(len(rows)), [classes.index(row.label) for row in rows]]
    chosen = [at for at in np.argsort(own / p.max(axis=1), kind="stable")[:count] if own[at] < p[at].max()]

    places: dict[tuple[str, str], tuple[str, int]] = {}
    for _, name, line, row in Reader(task, files_of(task)).located_rows():
        places.setdefault((row.key, row.label), (name, line))
    return [
        Doubt(
            *places[rows[at].key, rows[at].label],
            rows[at].texts,
            rows[at].label,
            float(own[at]),
            classes[p[at].argmax()],
            float(p[at].max()),
        )
        for at in chosen
    ]


def workbook_beside(report: Path) -> Path:
    """Outside the folder, which she will share."""
    return report.resolve().with_name(f"{report.resolve().name}-labels-to-check.xlsx")


def write_workbook(table: Table, doubts: Sequence[Doubt], path: Path) -> None:
    """The table of doubts, with each row's texts."""
    output, sides = Output(path, "labels to check"), ["text", "second text"][: len(doubts[0].texts)]
    if not output.is_free():
        set_aside([path], path.parent)
    rows = (
        [row[0], *(text[:SHOWN_CHARACTERS] for text in doubt.texts), *row[1:]]
        for row, doubt in zip(table.rows, doubts, strict=True)
    )
    write_table(output, [[table.header[0], *sides, *table.header[1:]], *rows])
    notice(f"The rows to check are in {path}, with their texts. The report itself holds none.")
