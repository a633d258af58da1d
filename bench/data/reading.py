"""A task's rows as its sources give them, before any is pooled or split."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np

from bench.cards.schema import Source
from bench.cards.task import Task
from bench.data.cells import Record
from bench.data.coders import (
    Unit,
    agreement,
    coder_columns,
    describe_agreement,
    describe_disputes,
    majority_records,
    units_of,
    votes_in,
    with_label,
)
from bench.data.hub import read_dataset
from bench.data.labels import (
    MAX_CLASSES,
    check_kept_labels,
    check_labels,
    check_no_missing_codes,
    check_no_stray_classes,
    check_one_label_each,
    doubts_about,
    is_missing_code,
)
from bench.data.layout import column_key
from bench.data.numbers import numbers_in
from bench.data.rows import Dropped, Row, columns_of, make_rows
from bench.data.sources import obtain
from bench.data.tables import read_table, wanted_cells, without_qualtrics_rows
from bench.data.typed_tables import table_in_memory
from bench.data.votes import Places
from bench.errors import InputError

Located = tuple[Source, str, int, Row]
"""A row with its source, that source's name and its line there."""
OTHER = "other"
REVIEW_COLUMN, REVIEW_ANSWERS = "answer", ("accept", "reject", "ignore")
"""In Prodigy's files the label is only a proposal, and this column says what the coder made of it."""


class Place(NamedTuple):
    file: str
    line: int

    def __str__(self) -> str:
        return f"{self.file}, line {self.line}"


@dataclass(frozen=True)
class Given:
    rows: dict[str, list[Row]]
    """By split."""
    other_classes: dict[str, list[Row]]
    """By split, the coded rows whose classes are not kept."""
    places: Places
    label_counts: dict[str, int]
    dropped: int
    notes: list[str]
    is_filtered: bool
    """Whether a filter on another column than the label's left out coded rows."""
    units: list[Unit]
    """Where the coders are named, each text's votes."""


@dataclass
class Reader:
    task: Task
    paths: Sequence[Path | None]
    has_company: bool = False
    """Whether the command reads another file too, which --encoding would also apply to."""
    dropped: Dropped = field(default_factory=Dropped)
    notes: list[str] = field(default_factory=list)

    other_classes: list[Located] = field(default_factory=list)
    units: list[Unit] = field(default_factory=list)

    def _sources(self) -> Iterator[tuple[Source, Path | None, str]]:
        for source, path in zip(self.task.card.sources, self.paths, strict=True):
            yield source, path, path.name if path else str(source.dataset)

    def located_rows(self, every_vote: bool = False) -> Iterator[Located]:
        """Several named coders give one row with their majority's label, or with `every_vote` a row each."""
        card = self.task.card
        for source, path, name in self._sources():
            records = self._records(source, path, name, [*columns_of(card), *coder_columns(card)])
            if card.label.ranges and self.task.is_own:
                records = _with_plain_numbers(list(records), len(card.text), card.label.column)
            if coder_columns(card) and every_vote:
                votes = ((record, label) for record in records for label in votes_in(card, record, name).values())
                records = ((line, with_label(card, cells, label)) for (line, cells), label in votes)
            elif coder_columns(card):
                units = units_of(card, records, name)
                self.units += units
                records = majority_records(card, units)
            for line, row in make_rows(card, records, name, self.dropped):
                yield source, name, line, row
            self.other_classes += [(source, name, line, row) for line, row in self.dropped.other_classes]
            self.dropped.other_classes.clear()

    def cells(self, columns: Sequence[str]) -> Iterator[tuple[Place, tuple[str, ...], list[str]]]:
        """Each row's place, its texts, and its cells in these columns."""
        sides = len(self.task.card.text)
        for source, path, name in self._sources():
            for line, cells in self._records(source, path, name, [*self.task.card.text, *columns]):
                stripped = list(map(str.strip, cells))
                yield Place(name, line), tuple(stripped[:sides]), stripped[sides:]

    def has_columns(self, columns: Sequence[str]) -> bool:
        try:
            return next(self.cells(columns), None) is not None
        except InputError:
            return False

    def beside_texts(self, column: str) -> Iterator[tuple[tuple[str, ...], str]]:
        """Each row's texts and its cell in a column that the tables need not have."""
        with suppress(InputError):
            yield from ((texts, cell) for _, texts, (cell,) in self.cells([column]))

    def _records(self, source: Source, path: Path | None, name: str, columns: Sequence[str]) -> Iterator[Record]:
        task = self.task
        if source.split in task.in_memory:
            table = without_qualtrics_rows(table_in_memory(task.in_memory[source.split], columns, name), name)
            self.notes += table.notes
            return wanted_cells(table, columns, name, keeps_blank_rows=True)
        if path is None:
            return read_dataset(source, task.folder, columns)
        if task.builtin or task.card_path:
            option = "`encoding:` under that source in the card"
        else:
            option = f"--{source.split}-encoding" if len(task.card.sources) > 1 or self.has_company else "--encoding"
        return read_table(path, columns, source, self.notes, option)


def _with_plain_numbers(records: Sequence[Record], column: int, name: str) -> Iterator[Record]:
    """Rewrites that column's numbers with a decimal point and no thousands separator."""
    numbers = numbers_in({cells[column].strip() for _, cells in records}, name)
    for line, cells in records:
        if (value := numbers.get(cells[column].strip())) is not None:
            cells[column] = np.format_float_positional(value, trim="-")
        yield line, cells


def files_of(task: Task) -> list[Path | None]:
    """For each source, its file, or None if it is no file."""
    return [obtain(task, source) if source.file else None for source in task.card.sources]


def read_rows(
    task: Task, paths: Sequence[Path | None], for_labelling: bool = False, described: Collection[str] | None = None
) -> Given:
    """For labelling, the classes that are not kept count as one more. With a codebook's classes, few rows will do."""
    card, reader = task.card, Reader(task, paths, for_labelling)
    by_split, others = defaultdict[str, list[Row]](list), defaultdict[str, list[Row]](list)
    places = defaultdict[str, list[tuple[str, int]]](list)
    kept = list(reader.located_rows())
    left_out = [located for located in reader.other_classes if for_labelling or not is_missing_code(located[3].label)]
    for located, into in ((kept, by_split), (left_out, others)):
        for source, name, line, row in located:
            into[source.split].append(row)
            if task.is_own:
                places[row.key].append((name, line))
    rows = [row for its in by_split.values() for row in its]
    counts, dropped = dict(sorted(Counter(row.label for row in rows).items())), reader.dropped
    check_kept_labels(card, counts)
    other_rows = sum(map(len, others.values())) if for_labelling else 0
    if described is None or len(counts) > MAX_CLASSES:
        check_labels(card, Counter(counts) + Counter({OTHER: other_rows}))
    if task.is_own:
        learnt = Counter(counts) + Counter(row.label for its in others.values() for row in its)
        learnt |= Counter(vote for unit in reader.units for vote in unit.votes.values())
        check_no_missing_codes(card, learnt, has_card=task.card_path is not None)
        check_one_label_each(card, counts, has_card=task.card_path is not None)
        by_class = defaultdict[str, list[Place]](list)
        for _, name, line, row in kept:
            by_class[row.label].append(Place(name, line))
        check_no_stray_classes(card, by_class, task.card_path is not None, described)
        _check_no_label_was_rejected(Reader(task, paths, for_labelling))
    notes = reader.notes + [
        f"dropped {count:,} rows with {reason} (the first: {dropped.first_place[reason]})"
        for reason, count in dropped.counts.items()
    ]
    if dropped.by_filters > other_rows and not task.builtin:
        how = "its filters" if task.card_path else "--keep-labels" if card.kept_labels else "--where"
        notes.append(f"left out {dropped.by_filters - other_rows:,} rows by {how}")
    notes += doubts_about(card, counts, rows)
    if not for_labelling and (agreed := agreement(reader.units)):
        notes.append(f"{describe_agreement(agreed)}; {describe_disputes(agreed)}")
    return Given(
        by_split, others, places, counts, dropped.counts.total(), notes, dropped.by_other_columns, reader.units
    )


def _check_no_label_was_rejected(reader: Reader) -> None:
    task, answers = reader.task, Counter[str]()
    if REVIEW_COLUMN in map(column_key, columns_of(task.card)):
        return
    for _, cell in reader.beside_texts(REVIEW_COLUMN):
        if cell.lower() not in (*REVIEW_ANSWERS, ""):
            return
        answers[cell.lower()] += 1
    if unaccepted := answers["reject"] + answers["ignore"]:
        how = (
            "add {column: answer, equals: accept} to its `filters:`" if task.card_path else "pass --where answer=accept"
        )
        raise InputError(
            f"{task.id}: the column '{REVIEW_COLUMN}' says that the coder rejected or passed over the label in "
            f"{unaccepted:,} rows. To keep only the accepted ones, {how}."
        )
