"""`--by`: the group that each row of a corpus is in."""

import math
import re
from array import array
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations, pairwise

import numpy as np

from bench.cards.own_data import split_labels
from bench.data.cells import cell_text
from bench.data.labels import is_missing_code
from bench.data.layout import column_positions, has_columns
from bench.data.rows import class_name
from bench.errors import InputError
from bench.results.names import natural_order

MAX_GROUPS = 500
MAX_CONTRASTS = 1000
NO_GROUP = "(none)"
Key = tuple[str, ...]


@dataclass(frozen=True)
class Column:
    """`party`; `year:10` for bins of ten; or `schooling:low,middle,high` for an order."""

    name: str
    bin_width: int | None = None
    order: Sequence[str] = ()

    def value(self, cell: object, place: str) -> str:
        text = cell_text(cell).strip()
        if not text or (self.bin_width and is_missing_code(text)):
            return NO_GROUP
        if not self.bin_width:
            return class_name(text) if re.fullmatch(r"[\d.,-]+", text) else text
        # A date counts as its year, however it is spelt.
        number = re.fullmatch(r"-?\d+(\.\d+)?", text.replace(",", ".")) or re.search(r"(?<!\d)\d{4}(?!\d)", text)
        if not number:
            raise InputError(f"{place}: '{text[:40]}' in '{self.name}' is no number or date, so it has no bin.")
        start = math.floor(float(number[0]) / self.bin_width) * self.bin_width
        return f"{start} to {start + self.bin_width - 1}" if self.bin_width > 1 else str(start)

    def rank(self, value: str) -> tuple[object, ...]:
        """The order that was given, and then the natural one."""
        given = list(map(class_name, self.order))
        place = given.index(class_name(value)) if class_name(value) in given else len(given)
        return value == NO_GROUP, place, natural_order(value)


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

    def number_of(self, cells: Sequence[object], place: str) -> int:
        """−1 for a group that the corpus lacks."""
        wanted = [class_name(column.value(cell, place)) for column, cell in zip(self.columns, cells, strict=True)]
        return next((at for at, key in enumerate(self.keys) if list(map(class_name, key)) == wanted), -1)

    def pairs(self) -> list[tuple[int, int]]:
        """The groups to contrast: those that differ in one column. Where those are too many, only neighbours."""
        pairs = []
        for varied in range(len(self.columns)):
            lines: dict[Key, list[int]] = {}
            for at, key in enumerate(self.keys):
                lines.setdefault(key[:varied] + key[varied + 1 :], []).append(at)
            every = [pair for line in lines.values() for pair in combinations(line, 2)]
            neighbours = [pair for line in lines.values() for pair in pairwise(line)]
            pairs += every if len(every) <= MAX_CONTRASTS else neighbours
        return pairs


class Grouper:
    """Takes a corpus's rows one at a time. With no column, they are all one group."""

    def __init__(self, by: Sequence[str], names: Sequence[str], file: str) -> None:
        self._columns, self._file = [column for typed in by for column in _columns(typed, names)], file
        if len(self._columns) > 2:
            raise InputError("--by crosses at most two columns.")
        self._positions = column_positions(names, [column.name for column in self._columns], file)
        self._spellings: dict[str, str] = {}
        self._numbers: dict[Key, int] = {}
        self._of_rows = array("h")

    def add(self, line: int, values: Sequence[object]) -> None:
        cells = (
            column.value(values[at], f"{self._file}, line {line}")
            for column, at in zip(self._columns, self._positions, strict=True)
        )
        key = tuple(self._spellings.setdefault(class_name(cell), cell) for cell in cells)
        self._of_rows.append(self._numbers.setdefault(key, len(self._numbers)))
        if len(self._numbers) > MAX_GROUPS:
            raise self._too_many(f"over {MAX_GROUPS}")

    def groups(self) -> Groups:
        if len(self._numbers) > max(2, len(self._of_rows) / 3):
            raise self._too_many(f"{len(self._numbers):,} in {len(self._of_rows):,} rows")
        keys = sorted(self._numbers, key=lambda key: list(map(Column.rank, self._columns, key)))
        places = np.argsort([self._numbers[key] for key in keys]).astype(np.int16)
        return Groups(self._columns, keys, places[np.array(self._of_rows, int)])

    def _too_many(self, count: str) -> InputError:
        name = self._columns[-1].name
        return InputError(
            f"--by gives too many groups ({count}) for any to have a share; choose a column of a few groups, or bin "
            f"numbers and dates, as in --by {name}:10."
        )
