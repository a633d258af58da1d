"""`--by`: the group that each row of a corpus is in."""

import math
import re
from array import array
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations, pairwise, product

import numpy as np

from bench.cards.own_data import split_labels
from bench.data.cells import Table, cell_text
from bench.data.labels import is_missing_code
from bench.data.layout import column_positions, has_columns
from bench.data.numbers import numbers_in
from bench.data.reading import Place
from bench.data.rows import class_name
from bench.data.variables import PERIODS_A_YEAR, CodedCell, Variable, is_declared_missing
from bench.errors import InputError
from bench.results.names import natural_order

MAX_GROUPS = 500
EVERY_PAIR_UP_TO = 10
NO_GROUP = "(none)"
Key = tuple[str, ...]


@dataclass(frozen=True)
class Column:
    """`party`; `year:10` for bins of ten; or `schooling:low,middle,high` for an order."""

    name: str
    bin_width: int | None = None
    order: Sequence[str] = ()
    variable: Variable | None = None

    @property
    def is_ordered(self) -> bool:
        """Numbers alone show no order, since they may be ids."""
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
        """The order that was given, or else that of the file's codes; and then the natural one."""
        labels = self.variable.value_labels if self.variable else {}
        place_of = {class_name(name): place for place, name in enumerate(self.order)}
        codes = {class_name(label): cell_text(code) for code, label in labels.items()}
        return (
            group == NO_GROUP,
            place_of.get(class_name(group), len(place_of)),
            natural_order(codes.get(class_name(group), group)),
        )


def _columns(typed: str, names: Sequence[str]) -> list[Column]:
    if has_columns(names, [typed]):
        return [Column(typed)]
    name, _, rule = typed.partition(":")
    if "," in name:
        return [column for part in typed.split(",") for column in _columns(part.strip(), names)]
    if re.fullmatch(r"[1-9]\d{0,8}", rule.strip()):
        return [Column(name.strip(), int(rule))]
    if rule and "," not in rule:
        raise InputError(
            f"--by takes COLUMN, COLUMN:WIDTH for bins, or COLUMN:A,B,C for an order, and not '{typed[:60]}'."
        )
    return [Column(name.strip(), None, split_labels(rule))]


@dataclass(frozen=True)
class Groups:
    columns: Sequence[Column]
    keys: Sequence[Key]
    """In order: each group's value in each column."""
    of_rows: np.ndarray

    @property
    def names(self) -> list[str]:
        return [", ".join(key) for key in self.keys]

    def numbers_of(self, rows: Sequence[Sequence[object]], place: str) -> list[int]:
        """The group of each row of cells, or −1 for a group that the corpus lacks."""
        numbers = {tuple(map(class_name, key)): at for at, key in enumerate(self.keys)}
        by_column = [
            column.groups_of([row[at] for row in rows], [place] * len(rows)) for at, column in enumerate(self.columns)
        ]
        return [numbers.get(tuple(map(class_name, key)), -1) for key in zip(*by_column, strict=True)]

    def pairs(self) -> list[tuple[int, int]]:
        """The groups to contrast: those that differ in one column.
        Where a column has many groups, each is set against the next if they have an order, and else against the first.
        """
        pairs: list[tuple[int, int]] = []
        for varied in range(len(self.columns)):
            lines: dict[Key, list[int]] = {}
            for at, key in enumerate(self.keys):
                lines.setdefault(key[:varied] + key[varied + 1 :], []).append(at)
            for line in lines.values():
                if len(line) <= EVERY_PAIR_UP_TO:
                    pairs += combinations(line, 2)
                else:
                    pairs += pairwise(line) if self.columns[varied].is_ordered else product(line[:1], line[1:])
        return pairs


def _as_in_first_sheets(cell: object, column: Column) -> object:
    """A sheet of format 1 was drawn from groups that read a cell in this way, and its chances hold for those alone."""
    if isinstance(cell, CodedCell):
        is_labelled = column.variable and cell.code in column.variable.value_labels
        cell = str(cell) if is_labelled else cell.code
    text = cell_text(cell).strip()
    if column.bin_width and is_missing_code(text):
        return ""
    return float(text.replace(",", ".")) if column.bin_width and re.fullmatch(r"-?\d+([.,]\d+)?", text) else text


class Grouper:
    """Takes a corpus's rows one at a time. With no column, they are all one group."""

    def __init__(self, by: Sequence[str], table: Table, file: str, sheet_format: int = 2) -> None:
        columns = [column for typed in by for column in _columns(typed, table.names)]
        if len(columns) > 2:
            raise InputError("--by crosses at most two columns.")
        self._positions = column_positions(table.names, [column.name for column in columns], file)
        variables = (table.variables.get(table.names[at]) for at in self._positions)
        self._columns = [replace(column, variable=its) for column, its in zip(columns, variables, strict=True)]
        self._file = file
        self._is_first_format = sheet_format == 1
        # A number can be read only once its whole column is known, so each distinct row of cells waits here.
        self._distinct: dict[tuple[object, ...], int] = {}
        self._first_lines = array("q")
        self._of_rows = array("i")

    def add(self, line: int, values: Sequence[object]) -> None:
        cells = [values[at] for at in self._positions]
        if self._is_first_format:
            cells = list(map(_as_in_first_sheets, cells, self._columns))
        key = tuple(cell if isinstance(cell, str) or type(cell) in (int, float) else cell_text(cell) for cell in cells)
        self._of_rows.append(self._distinct.setdefault(key, len(self._distinct)))
        if len(self._distinct) > len(self._first_lines):
            self._first_lines.append(line)
        if len(self._distinct) > 20 * MAX_GROUPS and not any(column.bin_width for column in self._columns):
            raise self._too_many(f"over {MAX_GROUPS}")

    def groups(self) -> Groups:
        columns = [replace(each, variable=None) for each in self._columns] if self._is_first_format else self._columns
        places = [Place(self._file, line) for line in self._first_lines]
        by_column = [column.groups_of([row[at] for row in self._distinct], places) for at, column in enumerate(columns)]
        spellings: dict[str, str] = {}
        of_distinct = [
            tuple(spellings.setdefault(class_name(groups[row]), groups[row]) for groups in by_column)
            for row in range(len(places))
        ]
        keys = list(dict.fromkeys(of_distinct))
        if len(keys) > min(MAX_GROUPS, max(2, len(self._of_rows) / 3)):
            raise self._too_many(f"{len(keys):,} in {len(self._of_rows):,} rows")
        keys.sort(key=lambda key: list(map(Column.rank, columns, key)))
        numbers = {key: at for at, key in enumerate(keys)}
        of_rows = np.array([numbers[key] for key in of_distinct], np.int16)[np.array(self._of_rows, int)]
        return Groups(columns, keys, of_rows)

    def _too_many(self, count: str) -> InputError:
        name = self._columns[-1].name
        return InputError(
            f"--by gives too many groups ({count}) for any to have a share; choose a column of a few groups, or bin "
            f"numbers and dates, as in --by {name}:10."
        )
