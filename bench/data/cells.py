"""What every table reader takes and gives, and cells and lines as text whatever the file stored."""

import codecs
import math
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from bench.cards.schema import Source
from bench.errors import InputError

if TYPE_CHECKING:
    from bench.data.variables import Variable

MAX_CELL_CHARACTERS = 5_000_000
MAX_LINE_CHARACTERS = 200_000_000
MAX_FILE_BYTES = 2_000_000_000
# UTF-32's mark starts like UTF-16's.
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
    codecs.BOM_UTF8: "utf-8",
}
_HALF_A_CHARACTER = re.compile("[\ud800-\udfff]")

Record = tuple[int, list[str]]
"""A row's number, as a spreadsheet shows it, and its cells in the columns asked for."""


@dataclass(frozen=True)
class TableFile:
    path: Path
    name: str
    """Its ending tells the format."""
    wanted: Sequence[str]
    """The columns that must be there, a text first. The header is found by them."""
    source: Source
    encoding_option: str = "--encoding"
    """What the user would name this file's encoding with."""
    every_column: bool = False


@dataclass(frozen=True)
class Table:
    names: Sequence[str]
    rows: Iterable[tuple[int, Sequence[object]]]
    """Each row's line number, and a value for each name."""
    notes: list[str] = field(default_factory=list)
    """Complete once the rows have been read."""
    variables: "Mapping[str, Variable]" = field(default_factory=dict)
    """Of an SPSS or Stata file, by name."""


class NoValue(str):
    """A sheet's error, or a formula without a stored value: copied as it is typed, and never read as a text."""


def cell_text(value: object) -> str:
    if isinstance(value, str):
        # A text cut in the middle of an emoji keeps half of it, which nothing can encode.
        return value if value.isascii() else _HALF_A_CHARACTER.sub("\ufffd", value)
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return ""
    if isinstance(value, float) and value.is_integer() and abs(value) < 2**63:
        return str(int(value))
    return str(value)


def cell_too_long(name: str, line: int) -> InputError:
    return InputError(f"{name}, line {line}, has a cell over the limit of {MAX_CELL_CHARACTERS:,} characters.")


def check_size(size: int, name: str) -> None:
    if size > MAX_FILE_BYTES:
        raise InputError(f"{name} holds over the limit of {MAX_FILE_BYTES / 1e9:.0f} GB; use a sample of it.")


def check_not_mostly_empty(rows: int, columns: int, filled: int, name: str, advice: str) -> None:
    """A copy has a cell for every row and column, so a few stray values could make it vast."""
    if rows * columns > max(1_000_000, 1000 * filled):
        raise InputError(f"{name} has only {filled:,} values in {rows:,} rows and {columns:,} columns; {advice}.")


def text_lines(file: TableFile) -> Iterator[str]:
    """A byte-order mark says what the encoding is. Without one it is the one named, or UTF-8."""
    with file.path.open("rb") as raw:
        start = raw.read(4)
    encoding = next((name for mark, name in _MARKS.items() if start.startswith(mark)), file.source.encoding)
    try:
        with file.path.open(encoding=encoding or "utf-8", newline="") as lines:
            line = lines.readline(MAX_LINE_CHARACTERS).removeprefix("\ufeff")
            while True:
                if len(line) >= MAX_LINE_CHARACTERS - 1:
                    raise InputError(f"{file.name} has a line over the limit of {MAX_LINE_CHARACTERS:,} characters.")
                yield line
                if not (line := lines.readline(MAX_LINE_CHARACTERS)):
                    return
    except UnicodeError as error:
        raise InputError(
            f"{file.name} is not {encoding or 'UTF-8'} text. Name its encoding with {file.encoding_option}; "
            "Excel on Windows writes cp1252."
        ) from error
    except LookupError as error:
        raise InputError(f"{file.encoding_option} '{encoding}' is not a known encoding; try cp1252.") from error
