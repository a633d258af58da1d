"""Finds a table's separator and header row, by looking for the columns that the task needs."""

import csv
import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass

from bench.errors import InputError, suggestion

SEPARATORS = ",\t;|"
HEADER_WITHIN = 100
ROWS_OF_A_TABLE = 4


class NoSuchColumn(InputError):
    """A table lacks a column that is needed."""


@dataclass(frozen=True)
class Header:
    row: int
    names: Sequence[str]


def column_key(name: str) -> str:
    return re.sub(r"[\s_-]+", " ", unicodedata.normalize("NFKC", name).strip().strip('"')).casefold()


def _count_filled(row: Sequence[str]) -> int:
    return sum(bool(cell.strip()) for cell in row)


def _is_inside_a_table(rows: Sequence[Sequence[str]], number: int) -> bool:
    """Whether this row is part of a table's body.

    A text in the body can equal a column's name, such as "comment". Such a row is told from the header by the rows
    just above it, which have as many filled cells as it has. A title's rows do not.
    """
    above = rows[max(0, number - ROWS_OF_A_TABLE) : number]
    filled = _count_filled(rows[number])
    return filled > 1 and len(above) == ROWS_OF_A_TABLE and all(_count_filled(row) == filled for row in above)


def _is_a_title(rows: Sequence[Sequence[str]], number: int, keys: set[str]) -> bool:
    """Whether this row is a title above the header.

    A title can be a column's name too. The next row that holds anything is then the header of a wider table.
    """
    if _count_filled(rows[number]) > 1:
        return False
    header, *body = [row for row in rows[number + 1 : number + 1 + 2 * ROWS_OF_A_TABLE] if _count_filled(row)] or [[]]
    has_the_name = _count_filled(header) > 1 and not keys.isdisjoint(
        column_key(cell) for cell in header if len(cell) < 1000
    )
    return has_the_name and any(len(row) >= _count_filled(header) and _count_filled(row) > 1 for row in body)


def note_lines_above(header: Header, top: Sequence[str], name: str) -> list[str]:
    """Notes that the header is not on the first line. `top` is the file's first lines."""
    above = sum(bool(line.strip(SEPARATORS + " \r\n")) for line in top[: max(header.row, 0)])
    return [f"the header of {name} is on line {header.row + 1}, and what is above it is left out"] if above else []


def _likeliest_header(rows: Sequence[Sequence[str]], wanted: Sequence[str]) -> tuple[tuple[int, int], Header]:
    """Picks the first row with the most wanted names, or failing any, the widest row. Returns its merit too."""
    keys = set(map(column_key, wanted))
    best = (0, 0), Header(0, [])
    for number, row in enumerate(rows):
        matches = len(keys & {column_key(cell) for cell in row if len(cell) < 1000})
        if matches == 1 and (_is_inside_a_table(rows, number) or _is_a_title(rows, number, keys)):
            continue
        merit = matches, 0 if matches else _count_filled(row)
        if merit > best[0]:
            best = merit, Header(number, row)
    return best


def find_header(rows: Sequence[Sequence[str]], wanted: Sequence[str]) -> Header:
    return _likeliest_header(rows, wanted)[1]


def find_separator(lines: Sequence[str], wanted: Sequence[str]) -> tuple[str, Header]:
    """Finds the separator and the header.

    The header's `row` is its last line, since a quoted name can hold a line break.
    """
    tries = {}
    for separator in SEPARATORS:
        # A record is read from each line in turn, so that a stray quote in a title cannot swallow the header.
        readers = [csv.reader(lines[start:], delimiter=separator) for start in range(len(lines))]
        merit, header = _likeliest_header([next(reader, []) for reader in readers], wanted)
        extra_lines = readers[header.row].line_num - 1 if readers else 0
        tries[separator] = merit, Header(header.row + extra_lines, header.names)
    # R's default is a space, which can be told from prose only because R quotes every name.
    if lines and lines[0].startswith('"') and has_columns(names := next(csv.reader(lines, delimiter=" ")), wanted):
        tries[" "] = (len(set(map(column_key, wanted))), 0), Header(0, names)

    def preference(separator: str) -> tuple[object, ...]:
        merit, header = tries[separator]
        return merit, len(header.names) > 1, -header.row

    separator = max(tries, key=preference)
    return separator, tries[separator][1]


def repeats_header(cells: Sequence[str], wanted: Sequence[str]) -> bool:
    """Whether a row is the header again, as in joined files. It may have a byte-order mark or another letter case."""
    return all(
        len(cell) < len(name) + 10 and column_key(cell.removeprefix("\ufeff")) == column_key(name)
        for cell, name in zip(cells, wanted, strict=True)
    )


def has_columns(names: Sequence[str], wanted: Sequence[str]) -> bool:
    return set(map(column_key, wanted)) <= set(map(column_key, names))


def column_positions(names: Sequence[str], wanted: Sequence[str], table: str) -> list[int]:
    positions = []
    for name in wanted:
        matches = [index for index, heading in enumerate(names) if heading.strip() == name] or [
            index for index, heading in enumerate(names) if column_key(heading) == column_key(name)
        ]
        shown = [heading.strip()[:80] for heading in names[:50] if heading.strip()]
        if not shown:
            raise InputError(f"{table} is empty.")
        if not matches:
            raise NoSuchColumn(
                f"{table} has no column '{name}'. Its columns are: {', '.join(shown)}." + suggestion(name, shown)
            )
        if len(matches) > 1:
            raise InputError(f"{table} has {len(matches)} columns named '{name}'; rename all but one.")
        positions.append(matches[0])
    return positions


def needed_columns(names: Sequence[str], wanted: Sequence[str], table: str, every_column: bool = False) -> list[str]:
    positions = column_positions(names, wanted, table)
    return list(names) if every_column else [names[index] for index in sorted(set(positions))]
