"""A task's rows as its sources give them, before any is pooled or split."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from bench.cards.schema import Source
from bench.cards.task import Task
from bench.data.cells import Record
from bench.data.hub import read_dataset
from bench.data.labels import check_kept_labels, check_labels, check_no_missing_codes, doubts_about, is_missing_code
from bench.data.layout import column_key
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


@dataclass
class Reader:
    task: Task
    paths: Sequence[Path | None]
    has_company: bool = False
    """Whether the command reads another file too, which --encoding would also apply to."""
    dropped: Dropped = field(default_factory=Dropped)
    notes: list[str] = field(default_factory=list)

    other_classes: list[Located] = field(default_factory=list)

    def _sources(self) -> Iterator[tuple[Source, Path | None, str]]:
        for source, path in zip(self.task.card.sources, self.paths, strict=True):
            yield source, path, path.name if path else str(source.dataset)

    def located_rows(self) -> Iterator[Located]:
        card = self.task.card
        for source, path, name in self._sources():
            for line, row in make_rows(card, self._records(source, path, name, columns_of(card)), name, self.dropped):
                yield source, name, line, row
            self.other_classes += [(source, name, line, row) for line, row in self.dropped.other_classes]
            self.dropped.other_classes.clear()

    def beside_texts(self, column: str) -> Iterator[tuple[tuple[str, ...], str]]:
        """Each row's texts and its cell in a column that the tables need not have."""
        for source, path, name in self._sources():
            with suppress(InputError):
                for _, (*texts, cell) in self._records(source, path, name, [*self.task.card.text, column]):
                    yield tuple(map(str.strip, texts)), cell.strip()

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


def files_of(task: Task) -> list[Path | None]:
    """For each source, its file, or None if it is no file."""
    return [obtain(task, source) if source.file else None for source in task.card.sources]


def read_rows(task: Task, paths: Sequence[Path | None], has_company: bool = False, learns_other: bool = False) -> Given:
    """With `learns_other`, the classes that are not kept count as one more."""
    card, reader = task.card, Reader(task, paths, has_company)
    by_split, others = defaultdict[str, list[Row]](list), defaultdict[str, list[Row]](list)
    places = defaultdict[str, list[tuple[str, int]]](list)
    kept = list(reader.located_rows())
    left_out = [located for located in reader.other_classes if learns_other or not is_missing_code(located[3].label)]
    for located, into in ((kept, by_split), (left_out, others)):
        for source, name, line, row in located:
            into[source.split].append(row)
            if task.is_own:
                places[row.key].append((name, line))
    rows = [row for its in by_split.values() for row in its]
    counts, dropped = dict(sorted(Counter(row.label for row in rows).items())), reader.dropped
    check_kept_labels(card, counts)
    other_rows = sum(map(len, others.values())) if learns_other else 0
    check_labels(card, Counter(counts) + Counter({OTHER: other_rows}))
    if task.is_own:
        learnt = Counter(counts) + Counter(row.label for its in others.values() for row in its)
        check_no_missing_codes(card, learnt, has_card=task.card_path is not None)
        _check_no_label_was_rejected(Reader(task, paths, has_company))
    notes = reader.notes + [
        f"dropped {count:,} rows with {reason} (the first: {dropped.first_place[reason]})"
        for reason, count in dropped.counts.items()
    ]
    if dropped.by_filters > other_rows and not task.builtin:
        how = "its filters" if task.card_path else "--keep-labels" if card.kept_labels else "--where"
        notes.append(f"left out {dropped.by_filters - other_rows:,} rows by {how}")
    notes += doubts_about(card, counts, rows)
    return Given(by_split, others, places, counts, dropped.counts.total(), notes, dropped.by_other_columns)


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
