"""What every reader of a table takes and gives, and how a cell is read as text or as a number.

Whether 1,250 is over a thousand or under two depends on who typed it, so all of a column's cells decide together.
"""

import codecs
import math
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal, Self

from pydantic import BeforeValidator, Field, PositiveInt, model_validator

from bench.errors import InputError
from bench.schema import Schema

if TYPE_CHECKING:
    from bench.tables.statistics import Variable


_ANY_CASE = BeforeValidator(lambda text: str(text).lower())
Sha256 = Annotated[str, _ANY_CASE, Field(pattern=r"^[0-9a-f]{64}$")]


class TableSource(Schema):
    """One table: a file, or one split of a Hub data set."""

    split: Annotated[Literal["train", "validation", "test"], _ANY_CASE] = "train"
    file: str | None = None
    url: str | None = Field(None, pattern=r"^https?://")
    sha256: Sha256 | None = None
    git_blob: str | None = Field(None, pattern=r"^[0-9a-f]{40}$")
    rows: PositiveInt | None = None
    size: PositiveInt | None = None
    header: list[str] | None = None
    quoting: bool | None = None
    encoding: str | None = None
    sheet: str | None = None
    dataset: str | None = None
    revision: str | None = None
    config: str | None = None
    dataset_split: str | None = None

    @model_validator(mode="after")
    def _is_pinned(self) -> Self:
        if (self.file is None) == (self.dataset is None):
            raise ValueError("give either 'file' or 'dataset'")
        if self.url and not (self.sha256 or self.git_blob or self.rows):
            raise ValueError("a 'url' needs 'sha256', 'git_blob' or 'rows' to check the download against")
        if self.url and (not self.file or Path(self.file).is_absolute() or ".." in Path(self.file).parts):
            raise ValueError("with a 'url', 'file' is a relative name such as my-task/train.csv")
        return self


MAX_CELL_CHARACTERS = 5_000_000
MAX_LINE_CHARACTERS = 200_000_000
MAX_FILE_BYTES = 2_000_000_000
# UTF-32 is tried first, since its mark starts like UTF-16's.
_BYTE_ORDER_MARKS = {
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
    """The file's name, whose ending tells the format."""
    wanted: Sequence[str]
    """The columns that must be there, a text first. The header is found by them."""
    source: TableSource
    encoding_option: str = "--encoding"
    """The option that sets this file's encoding, for error messages."""
    every_column: bool = False
    """Whether to read all columns with their cells unchanged, as is needed to write a copy of the table."""


@dataclass(frozen=True)
class InputTable:
    names: Sequence[str]
    rows: Iterable[tuple[int, Sequence[object]]]
    """Each row's line number, and a value for each name."""
    notes: list[str] = field(default_factory=list)
    """Complete once the rows have been read."""
    variables: "Mapping[str, Variable]" = field(default_factory=dict)
    """What an SPSS or Stata file says about each column, by name."""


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
    """Refuses a table that is nearly all empty cells.

    A copy has a cell for every row and column, so a few stray values could make it vast.
    """
    if rows * columns > max(1_000_000, 1000 * filled):
        raise InputError(f"{name} has only {filled:,} values in {rows:,} rows and {columns:,} columns; {advice}.")


def text_lines(file: TableFile) -> Iterator[str]:
    """Decodes a file's lines.

    A byte-order mark says what the encoding is. Without one it is the one named, or UTF-8.
    """
    with file.path.open("rb") as raw:
        start = raw.read(4)
    encoding = next((name for mark, name in _BYTE_ORDER_MARKS.items() if start.startswith(mark)), file.source.encoding)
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


def _number_pattern(decimal_mark: str, separator: str) -> re.Pattern[str]:
    grouped = rf"[1-9]\d{{0,2}}(?P<separator>[{separator}' \u00a0\u202f])\d{{3}}(?:(?P=separator)\d{{3}})*"
    return re.compile(rf"[+-]?(?:(?:{grouped}|\d+)(?:[{decimal_mark}]\d*)?|[{decimal_mark}]\d+)(?:[eE][+-]?\d{{1,2}})?")


_BY_DECIMAL_MARK = {".": _number_pattern(".", ","), ",": _number_pattern(",", ".")}


def _number(cell: str, decimal_mark: str) -> float | None:
    """Reads a number with this decimal mark. None if the cell is no such number."""
    if len(cell) > 100 or not (match := _BY_DECIMAL_MARK[decimal_mark].fullmatch(cell)):
        return None
    return float(cell.replace(match["separator"] or " ", "").replace(",", "."))


def is_number(cell: str) -> bool:
    return any(_number(cell, mark) is not None for mark in _BY_DECIMAL_MARK)


def probability(cell: str) -> float | None:
    """Reads a probability. It cannot have a thousands separator, so one cell shows the decimal mark."""
    readings = (_number(cell, mark) for mark in _BY_DECIMAL_MARK)
    return next((value for value in readings if value is not None and 0 <= value <= 1), None)


def numbers_in(cells: Collection[str], column: str) -> dict[str, float]:
    """The value of each cell that is a number. Refuses a column that can be read in two ways, or in neither."""
    with_point, with_comma = (
        {cell: value for cell in cells if (value := _number(cell, mark)) is not None} for mark in _BY_DECIMAL_MARK
    )
    needs_point = with_point.keys() - with_comma.keys()
    needs_comma = with_comma.keys() - with_point.keys()
    if needs_point and needs_comma:
        raise InputError(
            f"The column '{column}' writes numbers in two ways, such as {min(needs_point)} and {min(needs_comma)}; "
            "use one decimal mark throughout."
        )
    if needs_point or needs_comma or with_point == with_comma:
        return with_comma if needs_comma else with_point
    unclear = min(cell for cell in with_point if with_point[cell] != with_comma[cell])
    smaller, larger = sorted((with_point[unclear], with_comma[unclear]), key=abs)
    raise InputError(
        f"In the column '{column}', {unclear} could be {larger:g} or {smaller:g}, and no other cell shows which. Save "
        "the column without thousands separators or, if these are decimals, with four decimal places."
    )
