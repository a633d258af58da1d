"""Two habits of R's `write.table`: a backslash before a quote in a text, and row names without a heading."""

import csv
import re
from collections.abc import Callable, Iterator, Sequence

from bench.errors import InputError

Lines = Callable[[], Iterator[str]]


def without_backslashes(lines: Lines, separator: str) -> Lines:
    """The same lines with quotes doubled, if the table is even only when `\\"` stands for a quote."""
    if not any('\\"' in line for line in lines()) or is_even(lines(), separator):
        return lines
    # R leaves a text's own backslashes as they are, so one can also stand before a cell's closing quote.
    for escaped in (r'\\"', rf'\\"(?!{re.escape(separator)}|\r?$)'):

        def doubled(pattern: str = escaped) -> Iterator[str]:
            return (re.sub(pattern, '""', line) for line in lines())

        if is_even(doubled(), separator):
            return doubled
    return lines


def is_even(lines: Iterator[str], separator: str) -> bool:
    try:
        return len({len(cells) for cells in csv.reader(lines, delimiter=separator, strict=True) if cells}) == 1
    except csv.Error:
        return False


def _could_be_texts(cells: Sequence[str]) -> bool:
    """Not if they are ids, or a few values over and over."""
    are_ids = all(len(cell.split()) == 1 and cell.isascii() and any(map(str.isdigit, cell)) for cell in cells)
    return not are_ids and len(set(cells)) > len(cells) / 5


def has_row_names(rows: Sequence[Sequence[str]], width: int, text: int, is_as_r_writes: bool, name: str) -> bool:
    """Whether these first rows each start with a cell that the header lacks.

    With an empty last column they look like rows that end in a spare separator, so the column of texts must decide.
    """
    firsts = [cells[0] for cells in rows]
    if len(rows) < 2 or any(len(cells) != width + 1 for cells in rows) or len(set(firsts)) < len(firsts):
        return False
    here, after = ([cells[column] for cells in rows] for column in (text, text + 1))
    if _could_be_texts(here) != _could_be_texts(after):
        return _could_be_texts(after)
    if not is_as_r_writes or not all(map(str.isdigit, firsts)):
        return False
    if any(cells[-1].strip() for cells in rows):
        return True
    raise InputError(
        f"{name} has one more cell in each row than in its header, which could be row names at the start or a "
        "spare separator at the end. Give that column a heading; in R, save with write.csv."
    )
