"""The rows whose label a probe most doubts, when it has not seen them. Results hold no text, so the file is read."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

import numpy as np

from bench.analysis.verdict import shows_signal
from bench.cards.task import Task
from bench.console import notice
from bench.data.advice import Advice, record_advice
from bench.data.dataset import Dataset, prepare
from bench.data.reading import Reader, files_of
from bench.data.rows import key_of
from bench.errors import InputError
from bench.outputs import Output
from bench.results.sheets import write_table
from bench.results.store import Stored
from bench.results.tables import Table

SHOWN_CHARACTERS = 4000


@dataclass(frozen=True)
class Doubt:
    file: str
    line: int
    texts: tuple[str, ...]
    label: str
    why: str
    likelier: str = ""
    label_probability: float | None = None
    likelier_probability: float | None = None


def has_probabilities(stored: Stored) -> bool:
    return "probabilities" in stored.evidence


def _most_doubted(stored: Stored, dataset: Dataset, count: int) -> dict[str, np.ndarray]:
    """Those texts' probabilities by their keys, in order of how many times likelier another class is than their own."""
    rows, p = dataset.rows, stored.evidence["probabilities"]
    if not stored.result.settings.cross_validation:
        # The validation rows are never read, and so have no probabilities.
        rows, p = (
            dataset.splits["test"] + dataset.splits["train"],
            np.vstack([p, stored.evidence["train_probabilities"]]),
        )
    own = p[np.arange(len(rows)), [stored.result.task.classes.index(row.label) for row in rows]]
    order = np.argsort(own / p.max(axis=1), kind="stable")
    return dict(islice({rows[at].key: p[at] for at in order if own[at] < p[at].max()}.items(), count))


def rows_to_check(stored: Stored, task: Task, count: int) -> list[Doubt]:
    """Every copy of the texts that the probe most doubts, and then of the texts that were coded in two ways."""
    dataset, classes = prepare(task), stored.result.task.classes
    if dataset.fingerprint != stored.result.task.fingerprint:
        raise InputError(
            f"These data are not the rows that {stored.result.task.id} was scored on. If you have edited the file, "
            "repeat `bench run` first; otherwise give the same file and options as to that run."
        )
    # A probe that has learnt nothing doubts at random.
    doubted = _most_doubted(stored, dataset, count) if shows_signal(stored) else {}
    copies = defaultdict[str, list[Doubt]](list)
    for _, name, line, row in Reader(task, files_of(task)).located_rows():
        copies[row.key].append(Doubt(name, line, row.texts, row.label, "doubted"))
    disputed = dict.fromkeys(key for key, its in copies.items() if len({copy.label for copy in its}) > 1)

    def described(key: str, copy: Doubt) -> Doubt:
        copy = replace(copy, why="coded two ways") if key in disputed else copy
        if key not in doubted:
            return copy
        p = doubted[key]
        own = float(p[classes.index(copy.label)]) if copy.label in classes else None
        return replace(copy, likelier=classes[p.argmax()], label_probability=own, likelier_probability=float(p.max()))

    return [described(key, copy) for key in dict.fromkeys([*doubted, *disputed]) for copy in copies[key]]


def workbook_beside(report: Path) -> Path:
    """Outside the folder, which is made to be shared."""
    return report.resolve().with_name(f"{report.resolve().name}-labels-to-check.xlsx")


def write_workbook(table: Table, doubts: Sequence[Doubt], output: Output) -> None:
    """The table of doubts, with each row's texts."""
    sides = ["text", "second text"][: len(doubts[0].texts)]
    rows = (
        [row[0], *(text[:SHOWN_CHARACTERS] for text in doubt.texts), *row[1:]]
        for row, doubt in zip(table.rows, doubts, strict=True)
    )
    write_table(output, [[table.header[0], *sides, *table.header[1:]], *rows], is_for_people=True)
    notice(f"The rows to check are in {output.path}, with their texts. The report itself holds none.")


def record_doubts(task: Task, doubts: Sequence[Doubt]) -> None:
    column = task.card.label.column
    advised = [doubt for doubt in doubts if doubt.likelier not in ("", doubt.label)]
    record_advice(task, [Advice(key_of(doubt.texts), column, doubt.label, doubt.likelier) for doubt in advised])
