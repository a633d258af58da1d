"""Reads a task's rows as its files give them, before any is pooled or split."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from bench.errors import InputError
from bench.tables.cells import Record, TableSource, numbers_in
from bench.tables.layout import column_key
from bench.tables.reading import read_table, table_in_memory, wanted_cells, without_qualtrics_rows
from bench.tasks.card import Card, Label
from bench.tasks.coders import (
    CodedText,
    Places,
    agreement,
    coder_columns,
    describe_agreement,
    describe_disputes,
    majority_records,
    units_of,
)
from bench.tasks.files import obtain, read_dataset
from bench.tasks.labels import (
    MAX_CLASSES,
    check_kept_labels,
    check_labels,
    check_no_kept_label_is_hidden,
    check_no_missing_codes,
    check_no_stray_classes,
    check_one_label_each,
    doubts_about,
    is_missing_code,
    joined_labels,
    labels_in,
    yes_or_no,
)
from bench.tasks.rows import Dropped, Place, Row, class_name, columns_of, failed_filters, make_rows
from bench.tasks.sheet import CHANCE, DRAW, ORDER, ROW, Draw, whole_numbers
from bench.tasks.task import Task

Located = tuple[TableSource, str, int, Row]
"""A row with its source, that source's name and its line there."""
OTHER = "other"
REVIEW_COLUMN = "answer"
REVIEW_ANSWERS = ("accept", "reject", "ignore")
"""In Prodigy's files the label is only a proposal, and this column says what the coder made of it."""


@dataclass(frozen=True)
class GivenRows:
    rows: dict[str, list[Row]]
    """The rows of each split."""
    other_classes: dict[str, list[Row]]
    """By split, the coded rows whose classes are not kept."""
    places: Places
    label_counts: dict[str, int]
    dropped: int
    notes: list[str]
    is_filtered: bool
    """Whether a filter on another column than the label's left out coded rows."""
    units: list[CodedText]
    """Where the coders are named, each text's votes."""
    by_place: dict[Place, list[Row]]
    """The rows of each line, of every class. A line on which named coders are tied has a row for each tied label."""
    ids: dict[Place, str]
    """The id of each line of training rows. See `Reader.ids`."""
    draw: Draw | None


@dataclass
class Reader:
    task: Task
    has_second_file: bool = False
    """Whether the command reads another file too, which --encoding would also apply to."""
    pools_other_classes: bool = False
    """Whether the classes that are not kept count as one in the coders' votes."""
    reads_only_training_rows: bool = False
    dropped: Dropped = field(default_factory=Dropped)
    notes: list[str] = field(default_factory=list)

    other_classes: list[Located] = field(default_factory=list)
    units: list[CodedText] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.paths = files_of(self.task)

    @classmethod
    def of_training_rows(cls, task: Task) -> "Reader":
        return cls(task, has_second_file=True, reads_only_training_rows=True)

    @cached_property
    def draw(self) -> Draw | None:
        """How the training rows were drawn. None unless they are a user's sheet from `bench sample`."""
        if not self.task.is_own:
            return None
        reader = Reader(self.task, self.has_second_file, reads_only_training_rows=True)
        if not reader.has_columns([DRAW]) and not reader.has_columns([CHANCE]):
            return None
        if lacking := [name for name in (ORDER, ROW, DRAW) if not reader.has_columns([name])]:
            raise InputError(
                f"{self.task.id} comes from `bench sample`, and has lost its column {lacking[0]}; copy it back in."
            )
        return Draw.in_cells([cell for _, cell in reader.beside_texts(DRAW)], self.task.id)

    @cached_property
    def ids(self) -> dict[Place, str]:
        """Which row of the corpus each line of training rows is: its `sample_order`, or its cell in the id column."""
        reader = Reader.of_training_rows(self.task)
        column = self.task.card.id_column
        if self.draw:
            cells = {place: cell for place, _, (cell,) in reader.cells([ORDER]) if cell}
            return {place: str(number) for place, number in whole_numbers(cells, ORDER).items()}
        return {place: class_name(cell) for place, _, (cell,) in reader.cells([column]) if cell} if column else {}

    @property
    def _card(self) -> Card:
        """The task's card. For a sheet of whole documents it groups by document, whether or not the user says so."""
        column = self.draw and self.draw.document_column
        return self.task.card.model_copy(update={"group": column}) if column else self.task.card

    def _sources(self) -> Iterator[tuple[TableSource, Path | None, str]]:
        """Yields each source with its file and its name. A row is known by that name, so no two sources share one."""
        sources = list(zip(self.task.card.sources, self.paths, strict=True))
        names = [path.name if path else str(source.dataset) for source, path in sources]
        for number, ((source, path), name) in enumerate(zip(sources, names, strict=True), 1):
            if source.split == "train" or not self.reads_only_training_rows:
                yield source, path, name if names.count(name) == 1 else f"{name} (source {number}, {source.split})"

    def located_rows(self) -> Iterator[Located]:
        """Yields each row with its place. Several named coders give one row, with their majority's label."""
        card = self._card
        for source, path, name in self._sources():
            columns = [*columns_of(card), *coder_columns(card)]
            records = self._records(source, path, name, columns)
            if self.task.one_label:
                records = _as_yes_or_no(card.label, self.task.one_label, records, columns, name)
            if card.label.ranges and self.task.is_own:
                records = _with_plain_numbers(list(records), len(card.text), card.label.column)
            if coder_columns(card):
                records = self._after_voting(list(records), name)
            for line, row in make_rows(card, records, name, self.dropped):
                yield source, name, line, row
            self.other_classes += [(source, name, line, row) for line, row in self.dropped.other_classes]
            self.dropped.other_classes.clear()

    def _after_voting(self, records: Sequence[Record], name: str) -> Iterator[Record]:
        """Gathers the named coders' votes, and gives each text its majority's label."""
        card = self._card
        ids = {place.line: row_id for place, row_id in self.ids.items() if place.file == name}
        # A line that --where leaves out is no vote. It is passed on apart, only to be counted as left out.
        left_out = {line: cells for line, cells in records if failed_filters(card, cells) - {card.label.column}}
        units = units_of(card, ((line, cells) for line, cells in records if line not in left_out), name, ids)
        if self.pools_other_classes and card.kept_labels:
            _pool_other_classes(units, card.kept_labels)
        self.units += units
        return majority_records(card, [*units, *units_of(card, left_out.items(), name, ids)])

    def cells(self, columns: Sequence[str]) -> Iterator[tuple[Place, tuple[str, ...], list[str]]]:
        """Returns each row's place, its texts, and its cells in these columns."""
        sides = len(self.task.card.text)
        for source, path, name in self._sources():
            for line, cells in self._records(source, path, name, [*self.task.card.text, *columns]):
                stripped = list(map(str.strip, cells))
                yield Place(name, line), tuple(stripped[:sides]), stripped[sides:]

    def has_columns(self, columns: Sequence[str]) -> bool:
        """Whether any row has a value in them. A JSON row need not have every key, so no header can say."""
        return any(any(cells) for _, _, cells in self.cells_if_present(columns))

    def cells_if_present(self, columns: Sequence[str]) -> Iterator[tuple[Place, tuple[str, ...], list[str]]]:
        """Yields what `cells` does, or nothing if the tables lack these columns."""
        with suppress(InputError):
            yield from self.cells(columns)

    def beside_texts(self, column: str) -> Iterator[tuple[tuple[str, ...], str]]:
        """Yields each row's texts with its cell in this column, or nothing if the tables lack the column."""
        return ((texts, cell) for _, texts, (cell,) in self.cells_if_present([column]))

    def _records(self, source: TableSource, path: Path | None, name: str, columns: Sequence[str]) -> Iterator[Record]:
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
            option = (
                f"--{source.split}-encoding" if len(task.card.sources) > 1 or self.has_second_file else "--encoding"
            )
        return read_table(path, columns, source, self.notes, option)


def _with_plain_numbers(records: Sequence[Record], column: int, name: str) -> Iterator[Record]:
    """Rewrites that column's numbers with a decimal point and no thousands separator."""
    numbers = numbers_in({cells[column].strip() for _, cells in records}, name)
    for line, cells in records:
        if (value := numbers.get(cells[column].strip())) is not None:
            cells[column] = np.format_float_positional(value, trim="-")
        yield line, cells


def _as_yes_or_no(
    rule: Label, label: str, records: Iterable[Record], columns: Sequence[str], name: str
) -> Iterator[Record]:
    holds_labels = [column in (rule.column, *rule.votes) for column in columns]
    for line, cells in records:
        both = zip(cells, holds_labels, strict=True)
        yield line, [yes_or_no(rule, label, cell, Place(name, line)) if is_label else cell for cell, is_label in both]


def _pool_other_classes(units: Sequence[CodedText], kept_labels: Sequence[str]) -> None:
    """Changes votes for classes that are not kept into `other`.

    A missing-value code stays, so that it is still refused.
    """
    kept = set(map(class_name, kept_labels))
    for unit in units:
        unit.votes = {
            coder: vote if vote in kept or is_missing_code(vote) else OTHER for coder, vote in unit.votes.items()
        }


def each_variable(task: Task) -> list[Task]:
    """Returns the task itself or, where texts have several labels, a yes-or-no task for each label."""
    card = task.card
    rule = task.card.label
    if not rule.is_several:
        return [task]
    label_columns = set(map(column_key, (rule.column, *rule.columns)))
    for test in card.filters:
        if column_key(test.column) in label_columns and not (test.column == rule.column and test.one_of):
            raise InputError(
                f"{task.id}: with several labels on a text, rows cannot be chosen by the label column "
                f"'{test.column}'. Filter on a copy of that column, or choose labels with --keep-labels."
            )
    column_of = {class_name(column): column for column in rule.columns} or dict.fromkeys(
        _labels_in_cells(task), rule.column
    )
    wanted = list(map(class_name, card.kept_labels or rule.classes or column_of))
    check_kept_labels(card, dict.fromkeys(column_of, 1))
    filters = [test for test in card.filters if test.column != rule.column]

    def task_for(label: str) -> Task:
        its_rule = rule.model_copy(update={"column": column_of[label], "classes": None})
        return replace(task, card=card.model_copy(update={"label": its_rule, "filters": filters}), one_label=label)

    return [task_for(label) for label in column_of if label in wanted]


def _labels_in_cells(task: Task) -> list[str]:
    card = task.card
    rule = task.card.label
    places = defaultdict[str, list[Place]](list)
    for place, _, cells in Reader(task, has_second_file=True).cells(rule.votes or [rule.column]):
        for label in set().union(*(labels_in(rule, cell, place) or () for cell in cells)):
            places[label].append(place)
    if not 0 < len(places) <= MAX_CLASSES:
        raise InputError(f"{task.id} has {len(places):,} labels in '{rule.column}', and needs 1 to {MAX_CLASSES}.")
    if rule.classes and (unknown := sorted(set(places) - set(map(class_name, rule.classes)))):
        raise InputError(f"{places[unknown[0]][0]}: the label '{unknown[0][:40]}' is not among the card's `classes:`.")
    counts = {label: len(of_label) for label, of_label in places.items()}
    has_card = task.card_path is not None
    check_no_missing_codes(card, counts, has_card)
    if joined := [label for label in joined_labels(counts) if not rule.classes and not card.kept_labels]:
        raise InputError(
            f"{places[joined[0]][0]}: '{joined[0][:40]}' seems to be several labels; put '{rule.separator}' "
            "between them."
        )
    check_no_stray_classes(card, places, has_card)
    return sorted(places)


def files_of(task: Task) -> list[Path | None]:
    """For each source, its file, or None if it is no file."""
    return [obtain(task, source) if source.file else None for source in task.card.sources]


def read_rows(task: Task, for_labelling: bool = False, described: Collection[str] | None = None) -> GivenRows:
    """Reads and checks a task's rows. With `described`, a codebook's classes, few rows will do.

    For labelling, and in a random sample, the classes that are not kept count as one more, since the corpus has them.
    """
    card = task.card
    if card.label.is_several and not task.one_label:
        what = (
            f"--label-column is given {len(card.label.columns)} times"
            if card.label.columns
            else "it has a label separator"
        )
        raise InputError(
            f"{task.id}: {what}, and only `bench label` takes several labels on a text. It gives each label's F1."
        )
    reader = Reader(task, for_labelling)
    reader.pools_other_classes = for_labelling or card.random_sample or bool(reader.draw)
    by_split = defaultdict[str, list[Row]](list)
    others = defaultdict[str, list[Row]](list)
    places = defaultdict[str, list[tuple[str, int]]](list)
    by_place = defaultdict[Place, list[Row]](list)
    kept = list(reader.located_rows())
    left_out = [
        located
        for located in reader.other_classes
        if reader.pools_other_classes or not is_missing_code(located[3].label)
    ]
    for located, into in ((kept, by_split), (left_out, others)):
        for source, name, line, row in located:
            into[source.split].append(row)
            if task.is_own:
                places[row.key].append((name, line))
                by_place[Place(name, line)].append(row)
    rows = [row for of_split in by_split.values() for row in of_split]
    counts = dict(sorted(Counter(row.label for row in rows).items()))
    dropped = reader.dropped
    check_kept_labels(card, counts)
    other_rows = sum(map(len, others.values())) if reader.pools_other_classes else 0
    if task.one_label and len(counts) == 1:
        raise InputError(
            f"{task.id}: every coded row says {next(iter(counts))} to '{task.one_label}'. A blank cell means that "
            "a row is not coded, so write 0, or `none`, where no label applies."
        )
    if described is None or len(counts) > MAX_CLASSES:
        check_labels(card, Counter(counts) + Counter({OTHER: other_rows}))
    if task.is_own:
        all_label_counts = Counter(counts) + Counter(row.label for of_split in others.values() for row in of_split)
        all_label_counts |= Counter(vote for unit in reader.units for vote in unit.votes.values())
        check_no_missing_codes(card, all_label_counts, has_card=task.card_path is not None)
        check_one_label_each(card, counts, has_card=task.card_path is not None)
        if reader.pools_other_classes:
            check_no_kept_label_is_hidden(card, (row.label for _, _, _, row in left_out))
        by_class = defaultdict[str, list[Place]](list)
        for _, name, line, row in kept:
            by_class[row.label].append(Place(name, line))
        check_no_stray_classes(card, by_class, task.card_path is not None, described)
        _check_no_label_was_rejected(Reader(task, for_labelling))
    notes = reader.notes + [
        f"dropped {count:,} rows with {reason} (the first: {dropped.first_place[reason]})"
        for reason, count in dropped.counts.items()
    ]
    if dropped.by_filters > other_rows and not task.builtin:
        how = "its filters" if task.card_path else "--keep-labels" if card.kept_labels else "--where"
        notes.append(f"left out {dropped.by_filters - other_rows:,} rows by {how}")
    notes += doubts_about(card, counts, rows, is_sheet=reader.draw is not None)
    if not for_labelling and (agreed := agreement(reader.units)):
        notes.append(f"{describe_agreement(agreed)}; {describe_disputes(agreed)}")
    return GivenRows(
        by_split,
        others,
        places,
        counts,
        dropped.counts.total(),
        notes,
        dropped.by_other_columns,
        reader.units,
        dict(by_place),
        reader.ids if task.is_own else {},
        reader.draw,
    )


def _check_no_label_was_rejected(reader: Reader) -> None:
    task = reader.task
    answers = Counter[str]()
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
