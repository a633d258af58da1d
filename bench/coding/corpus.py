"""Reads the file to label: its rows, and the group of `--by` that each row is in."""

import codecs
import math
import re
from array import array
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations, pairwise, product

import numpy as np

from bench.console import notice
from bench.errors import InputError
from bench.results.names import natural_order
from bench.storage import file_digest
from bench.tables.cells import InputTable, TableFile, cell_text, numbers_in
from bench.tables.layout import column_positions, has_columns, repeats_header
from bench.tables.reading import open_table, scalar_cells
from bench.tables.statistics import PERIODS_A_YEAR, CodedCell, Variable, is_declared_missing
from bench.tables.writing import fits_a_cell
from bench.tasks.labels import is_missing_code
from bench.tasks.own_data import split_labels
from bench.tasks.rows import Place, class_name, without_zero_fraction
from bench.tasks.sheet import Draw
from bench.tasks.splits import likeness

MAX_GROUPS = 500
EVERY_PAIR_UP_TO = 10
NO_GROUP = "(none)"
Key = tuple[str, ...]


@dataclass(frozen=True)
class GroupColumn:
    """`party`; `year:10` for bins of ten; or `schooling:low,middle,high` for an order."""

    name: str
    bin_width: int | None = None
    order: Sequence[str] = ()
    variable: Variable | None = None

    @property
    def is_ordered(self) -> bool:
        """Whether the groups have an order. Numbers alone show none, since they may be ids."""
        return bool(self.bin_width or self.order or (self.variable and self.variable.period))

    def groups_of(self, cells: Sequence[object], places: Sequence[object]) -> list[str]:
        """The name of each cell's group. `places` say where the cells are, for a message."""
        if not self.bin_width:
            texts = (cell_text(cell).strip() for cell in cells)
            return [class_name(text) if re.fullmatch(r"[\d.,-]+", text) else text or NO_GROUP for text in texts]
        typed = numbers_in({cell.strip() for cell in cells if type(cell) is str}, self.name)
        return [self._bin(self._number(cell, typed, place)) for cell, place in zip(cells, places, strict=True)]

    def _number(self, cell: object, typed: Mapping[str, float], place: object) -> float | None:
        if is_declared_missing(cell):
            return None
        value = cell.code if isinstance(cell, CodedCell) else cell
        if isinstance(value, int | float) and math.isfinite(value):
            return value
        text = cell_text(value).strip()
        if text in typed:
            return typed[text]
        if not text or is_missing_code(text):
            return None
        # A date counts as its year, however it is spelt.
        if year := re.search(r"(?<!\d)\d{4}(?!\d)", text):
            return int(year[0])
        raise InputError(f"{place}: '{text[:40]}' in '{self.name}' is no number or date, so it has no bin.")

    def _bin(self, number: float | None) -> str:
        if number is None or not self.bin_width:
            return NO_GROUP
        first = math.floor(number / self.bin_width) * self.bin_width
        ends: list[object] = [first, first + self.bin_width - 1]
        if self.variable and self.variable.period:
            ends = [self.variable.name_of_period(end) for end in (first, first + self.bin_width - 1)]
            if self.bin_width % PERIODS_A_YEAR[self.variable.period] == 0:
                ends = [str(end).split(self.variable.period)[0] for end in ends]
        return " to ".join(map(str, dict.fromkeys(ends)))

    def rank(self, group: str) -> tuple[object, ...]:
        """Returns a group's sort key: by the order that was given, then by the file's codes or the natural order."""
        labels = self.variable.value_labels if self.variable else {}
        place_of = {class_name(name): place for place, name in enumerate(self.order)}
        codes = {class_name(label): cell_text(code) for code, label in labels.items()}
        return (
            group == NO_GROUP,
            place_of.get(class_name(group), len(place_of)),
            natural_order(codes.get(class_name(group), group)),
        )


def _columns(typed: str, names: Sequence[str]) -> list[GroupColumn]:
    if has_columns(names, [typed]):
        return [GroupColumn(typed)]
    name, _, rule = typed.partition(":")
    if "," in name:
        return [column for part in typed.split(",") for column in _columns(part.strip(), names)]
    if re.fullmatch(r"[1-9]\d{0,8}", rule.strip()):
        return [GroupColumn(name.strip(), int(rule))]
    if rule and "," not in rule:
        raise InputError(
            f"--by takes COLUMN, COLUMN:WIDTH for bins, or COLUMN:A,B,C for an order, and not '{typed[:60]}'."
        )
    return [GroupColumn(name.strip(), None, split_labels(rule))]


@dataclass(frozen=True)
class Groups:
    columns: Sequence[GroupColumn]
    keys: Sequence[Key]
    """In order: each group's value in each column."""
    of_rows: np.ndarray

    @property
    def names(self) -> list[str]:
        return [", ".join(key) for key in self.keys]

    def numbers_of(self, rows: Sequence[Sequence[object]], place: str) -> list[int]:
        """The group of each row of cells, or −1 for a group that the corpus lacks."""
        numbers = {tuple(map(class_name, key)): index for index, key in enumerate(self.keys)}
        by_column = [
            column.groups_of([row[index] for row in rows], [place] * len(rows))
            for index, column in enumerate(self.columns)
        ]
        return [numbers.get(tuple(map(class_name, key)), -1) for key in zip(*by_column, strict=True)]

    def pairs(self) -> list[tuple[int, int]]:
        """Returns the groups to contrast: those that differ in one column.

        Where a column has many groups, each is set against the next if they have an order, and else against the first.
        """
        pairs: list[tuple[int, int]] = []
        for varied in range(len(self.columns)):
            by_other_column: dict[Key, list[int]] = {}
            for index, key in enumerate(self.keys):
                by_other_column.setdefault(key[:varied] + key[varied + 1 :], []).append(index)
            for comparable in by_other_column.values():
                if len(comparable) <= EVERY_PAIR_UP_TO:
                    pairs += combinations(comparable, 2)
                else:
                    pairs += (
                        pairwise(comparable)
                        if self.columns[varied].is_ordered
                        else product(comparable[:1], comparable[1:])
                    )
        return pairs


def _as_in_format_1(cell: object, column: GroupColumn) -> object:
    """Reads a cell as sheets of format 1 did. Their chances hold only for groups that are read in that way."""
    if isinstance(cell, CodedCell):
        is_labelled = column.variable and cell.code in column.variable.value_labels
        cell = str(cell) if is_labelled else cell.code
    text = cell_text(cell).strip()
    if column.bin_width and is_missing_code(text):
        return ""
    return float(text.replace(",", ".")) if column.bin_width and re.fullmatch(r"-?\d+([.,]\d+)?", text) else text


class Grouper:
    """Takes a corpus's rows one at a time. With no column, they are all one group."""

    def __init__(self, by: Sequence[str], table: InputTable, file: str, sheet_format: int = 2) -> None:
        columns = [column for typed in by for column in _columns(typed, table.names)]
        if len(columns) > 2:
            raise InputError("--by crosses at most two columns.")
        self._positions = column_positions(table.names, [column.name for column in columns], file)
        variables = (table.variables.get(table.names[index]) for index in self._positions)
        self._columns = [
            replace(column, variable=variable) for column, variable in zip(columns, variables, strict=True)
        ]
        self._file = file
        self._is_first_format = sheet_format == 1
        # A number can be read only once its whole column is known, so each distinct row of cells waits here.
        self._distinct: dict[tuple[object, ...], int] = {}
        self._first_lines = array("q")
        self._of_rows = array("i")

    def add(self, line: int, values: Sequence[object]) -> None:
        cells = [values[index] for index in self._positions]
        if self._is_first_format:
            cells = list(map(_as_in_format_1, cells, self._columns))
        key = tuple(cell if isinstance(cell, str) or type(cell) in (int, float) else cell_text(cell) for cell in cells)
        self._of_rows.append(self._distinct.setdefault(key, len(self._distinct)))
        if len(self._distinct) > len(self._first_lines):
            self._first_lines.append(line)
        if len(self._distinct) > 20 * MAX_GROUPS and not any(column.bin_width for column in self._columns):
            raise self._too_many(f"over {MAX_GROUPS}")

    def groups(self) -> Groups:
        columns = (
            [replace(column, variable=None) for column in self._columns] if self._is_first_format else self._columns
        )
        places = [Place(self._file, line) for line in self._first_lines]
        by_column = [
            column.groups_of([row[index] for row in self._distinct], places) for index, column in enumerate(columns)
        ]
        spellings: dict[str, str] = {}
        of_distinct = [
            tuple(spellings.setdefault(class_name(groups[row]), groups[row]) for groups in by_column)
            for row in range(len(places))
        ]
        keys = list(dict.fromkeys(of_distinct))
        if len(keys) > min(MAX_GROUPS, max(2, len(self._of_rows) / 3)):
            raise self._too_many(f"{len(keys):,} in {len(self._of_rows):,} rows")
        keys.sort(key=lambda key: list(map(GroupColumn.rank, columns, key)))
        numbers = {key: index for index, key in enumerate(keys)}
        of_rows = np.array([numbers[key] for key in of_distinct], np.int16)[np.array(self._of_rows, int)]
        return Groups(columns, keys, of_rows)

    def _too_many(self, count: str) -> InputError:
        name = self._columns[-1].name
        return InputError(
            f"--by gives too many groups ({count}) for any to have a share; choose a column of a few groups, or bin "
            f"numbers and dates, as in --by {name}:10."
        )


NO_TEXT = 0


@dataclass(frozen=True)
class CorpusRow:
    line: int
    values: Sequence[object]
    texts: tuple[str, ...]


def text_id(texts: Sequence[str]) -> int:
    """Returns a number that is equal for texts that differ only in case, spacing or punctuation."""
    return int(likeness(texts)[:15], 16) + 1 if all(texts) else NO_TEXT


@contextmanager
def open_rows(file: TableFile) -> Iterator[tuple[InputTable, Iterator[CorpusRow]]]:
    """Opens the table, and yields it with every row with all its cells."""
    with open_table(replace(file, every_column=True)) as table:
        positions = column_positions(table.names, file.wanted, file.name)

        def rows() -> Iterator[CorpusRow]:
            for line, values in table.rows:
                given = ["" if is_declared_missing(values[index]) else values[index] for index in positions]
                texts = tuple(map(str.strip, scalar_cells(given, file.wanted, file.name, line)))
                # A text can be the word "text", so the other cells must repeat their names too.
                if len(values) == 1 or not repeats_header(list(map(cell_text, values)), table.names):
                    yield CorpusRow(line, values, texts)

        yield table, rows()


@dataclass(frozen=True)
class Corpus:
    file: TableFile
    digest: str
    names: Sequence[str]
    variables: Mapping[str, Variable]
    text_ids: np.ndarray
    """Each row's `text_id`. Only these eight bytes a row are held, since there may be millions of rows."""
    missing_codes: set[int]
    """The ids of texts such as NA, which programs write where there is none."""
    groups: Groups
    """The rows' groups under `--by`."""
    strata: Groups
    """The rows' groups under the `--by` with which the sample was drawn."""
    documents: np.ndarray | None = None
    """Each row's document, numbered as they first appear. None unless whole documents are drawn."""
    too_long_for_a_sheet: int | None = None
    """The first line with a cell that is too long for a workbook."""

    @cached_property
    def distinct(self) -> tuple[np.ndarray, np.ndarray]:
        """Each text's id, and its number of copies."""
        return np.unique(self.text_ids[self.text_ids != NO_TEXT], return_counts=True)

    @cached_property
    def texts(self) -> int:
        return int(self.distinct[1].sum())

    def copies_of(self, ids: Sequence[int] | np.ndarray) -> np.ndarray:
        known, copies = self.distinct
        places = np.searchsorted(known, ids).clip(max=len(known) - 1)
        return np.where(known[places] == ids, copies[places], 0)

    def rows(self) -> Iterator[CorpusRow]:
        """Reads the rows again. It raises, at the latest after the last row, if the file has changed meanwhile."""
        try:
            with open_rows(self.file) as (_, rows):
                yield from (row for row, _ in zip(rows, self.text_ids, strict=True))
        except (InputError, ValueError):
            self._check_unchanged()
            raise
        self._check_unchanged()

    def rows_at(self, positions: Iterable[int]) -> dict[int, CorpusRow]:
        wanted = set(positions)
        return {index: row for index, row in enumerate(self.rows()) if index in wanted} if wanted else {}

    @property
    def has_byte_order_mark(self) -> bool:
        with self.file.path.open("rb") as file:
            return file.read(3).startswith((codecs.BOM_UTF8, codecs.BOM_UTF16_LE))

    def _check_unchanged(self) -> None:
        if file_digest(self.file.path) != self.digest:
            raise InputError(
                f"{self.file.name} was saved again while it was being labelled, so nothing was written; "
                "repeat the command."
            )


def read_corpus(file: TableFile, by: Sequence[str] = (), draw: Draw | None = None) -> Corpus:
    """Reads the corpus once, to check it and to number its rows.

    Any fault in the file shows here, before a model loads. `draw` says which strata and documents to read.
    """
    draw = draw or Draw(0, "")
    digest = file_digest(file.path)
    ids = array("q")
    documents = array("i")
    document_numbers: dict[str, int] = {}
    codes = set()
    first_multiline = too_long = None
    with open_rows(file) as (table, rows):
        groupers = [Grouper(by, table, file.name), Grouper(draw.by, table, file.name, draw.format)]
        document_columns = column_positions(
            table.names, [draw.document_column] if draw.document_column else [], file.name
        )
        for row in rows:
            ids.append(text_id(row.texts))
            for grouper in groupers:
                grouper.add(row.line, row.values)
            for column in document_columns:
                document = without_zero_fraction(cell_text(row.values[column]).strip())
                if not document and all(row.texts):
                    raise InputError(f"{file.name}, line {row.line}, names no document in '{draw.document_column}'.")
                documents.append(document_numbers.setdefault(document, len(document_numbers)))
            if any(len(text) < 12 and is_missing_code(text) for text in row.texts):
                codes.add(ids[-1])
            if not too_long and not all(map(fits_a_cell, row.values)):
                too_long = row.line
            if len(row.values) == 1 and "\n" in row.texts[0]:
                first_multiline = first_multiline or row.line
    for note in table.notes:
        notice(note)
    if first_multiline:
        notice(
            f"{file.name}, line {first_multiline}, starts a text of several lines; if they are several texts, remove "
            "the quote at its start"
        )
    groups, strata = (grouper.groups() for grouper in groupers)
    numbers = np.array(documents) if draw.document_column else None
    corpus = Corpus(
        file, digest, table.names, table.variables, np.array(ids), codes - {NO_TEXT}, groups, strata, numbers, too_long
    )
    if not corpus.texts:
        raise InputError(f"{file.name} has no text to label in {' and '.join(map(repr, file.wanted))}.")
    return corpus
