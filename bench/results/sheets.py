"""Rows as a CSV file or a workbook, in which each cell stays as it was and a user's text stays text."""

import codecs
import math
import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from datetime import date, time, timedelta
from pathlib import Path
from typing import IO
from zipfile import ZIP_DEFLATED, ZipFile

from bench.data.variables import Variable
from bench.errors import InputError
from bench.outputs import Output
from bench.results import frames
from bench.results.escape import as_text_in_a_sheet, csv_line
from bench.results.frames import as_text

ENDINGS = (".csv", ".xlsx", *frames.ENDINGS)
SHEET_ROWS, SHEET_COLUMNS, SHEET_CELL = 1_048_575, 16_384, 32_767
WIDEST_COLUMN = 70
FIRST_SHEET_DAY = date(1900, 3, 1)
_NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d+)?")
# What XML cannot hold or would change, and the underscore of what would be taken for an escape.
_TO_ESCAPE = re.compile(r"[\x00-\x08\x0b-\x1f\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4})")


def check_fits(path: Path, rows: int, columns: int, long_line: int | None, source: str) -> None:
    """Before any work is done. `long_line` is that of a cell that `fits_a_cell` refuses."""
    ending = path.suffix.lower()
    if ending not in ENDINGS:
        raise InputError(f"The name of {path} must end in {', '.join(ENDINGS)}.")
    for what, count, most in (("rows", rows, SHEET_ROWS), ("columns", columns, SHEET_COLUMNS)):
        if ending == ".xlsx" and count > most:
            raise InputError(f"A workbook holds {most:,} {what}, and there are {count:,}; write a .csv file.")
    if long_line and ending in (".xlsx", ".sav"):
        holder = "A workbook's" if ending == ".xlsx" else "An SPSS file's"
        raise InputError(
            f"{holder} cell holds {SHEET_CELL:,} characters, and {source}, line {long_line}, has more; "
            "write a .csv file."
        )


def write_table(
    output: Output,
    rows: Iterable[Sequence[object]],
    with_mark: bool = False,
    variables: Mapping[str, Variable] | None = None,
    is_for_people: bool = False,
) -> None:
    """Excel reads a CSV file as UTF-8 only if it starts with a byte-order mark.

    A workbook that `is_for_people` is laid out for reading and typing in, and holds plain numbers as numbers.
    """
    with output.writing() as file:
        if output.path.suffix.lower() == ".xlsx":
            _write_workbook(rows, file, is_for_people)
            return
        if output.path.suffix.lower() in frames.ENDINGS:
            frames.write_frame(rows, output.path.suffix.lower(), file, variables or {})
            return
        file.write(codecs.BOM_UTF8 if with_mark else b"")
        for row in rows:
            cells = (text if _NUMBER.fullmatch(text) else as_text_in_a_sheet(text) for text in map(as_text, row))
            file.write(f"{csv_line(cells)}\n".encode())


def _escaped(text: str) -> str:
    # A reader trims a cell of nothing but white space.
    pattern = r"\s" if text.isspace() else _TO_ESCAPE
    return re.sub(pattern, lambda found: f"_x{ord(found[0]):04X}_", text)


def fits_a_cell(value: object) -> bool:
    """A sheet counts an emoji as two characters, and an escape as seven."""
    text = as_text(value) if isinstance(value, str | list | dict | bytes) else ""
    return 7 * len(text) <= SHEET_CELL or len(_escaped(text).encode("utf-16-le")) <= 2 * SHEET_CELL


def _is_kept_by_a_sheet(value: object) -> bool:
    if isinstance(value, int):
        # A sheet keeps 15 digits of a number, too few for a tweet's id.
        return abs(value) < 1e15
    if not isinstance(value, date | time | timedelta) or getattr(value, "tzinfo", None):
        return False
    is_too_early = isinstance(value, date) and value.toordinal() < FIRST_SHEET_DAY.toordinal()
    return not is_too_early and getattr(value, "microsecond", 0) % 1000 == 0


def _as_numbers(cells: Sequence[object]) -> Sequence[object]:
    """A column's cells as numbers, if all are plain ones. 007 and a long id are not."""
    texts = list(map(as_text, cells))
    if not all(re.fullmatch(r"(-?(0|[1-9]\d{0,8})(\.\d{1,6})?)?", text) for text in texts):
        return cells
    numbers = [(float(text) if "." in text else int(text)) if text else None for text in texts]
    # The codes 1.1 and 1.10 are two.
    return numbers if len(set(numbers)) == len(set(texts)) else cells


def _write_workbook(rows: Iterable[Sequence[object]], file: IO[bytes], is_for_people: bool) -> None:
    from openpyxl import Workbook
    from openpyxl.cell.cell import WriteOnlyCell
    from openpyxl.styles import Alignment
    from openpyxl.utils import get_column_letter
    from openpyxl.writer.excel import ExcelWriter

    book = Workbook(write_only=True)
    sheet = book.create_sheet("labelled")

    wrapped = Alignment(wrap_text=True, vertical="top")
    if is_for_people:
        header, *body = rows
        columns = [_as_numbers(cells) for cells in zip(*body, strict=True)]
        rows = [header, *zip(*columns, strict=True)]
        sheet.freeze_panes = "A2"
        for number, cells in enumerate(zip(*rows, strict=True), 1):
            longest = max(len(as_text(each)) for each in cells)
            sheet.column_dimensions[get_column_letter(number)].width = min(WIDEST_COLUMN, longest + 3)

    def cell(value: object) -> object:
        if _is_kept_by_a_sheet(value):
            return value
        if not (text := as_text(value)):
            return None
        # Left to itself, openpyxl would round a number to 16 digits, and take a text for a formula.
        made = WriteOnlyCell(sheet, _escaped(text))
        made.data_type = "n" if isinstance(value, float) and math.isfinite(value) else "s"
        if is_for_people:
            made.alignment = wrapped
        return made

    # After a failure `book.save` leaves the sheet and the archive open, and each prints a traceback when collected.
    try:
        for row in rows:
            sheet.append(list(map(cell, row)))
    except BaseException:
        with suppress(Exception):
            sheet.close()
        raise
    sheet.close()
    with ZipFile(file, "w", ZIP_DEFLATED) as archive:
        ExcelWriter(book, archive).save()
