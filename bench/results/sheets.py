"""Rows as a CSV file or a workbook, in which a user's text stays text."""

import codecs
import re
from collections.abc import Iterable, Sequence
from datetime import date, time
from typing import Any

from bench.data.cells import cell_text
from bench.errors import InputError
from bench.outputs import Output
from bench.results.escape import as_text_in_a_sheet, csv_line

ENDINGS = (".csv", ".xlsx")
SHEET_ROWS, SHEET_CELL = 1_048_575, 32_767
_NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d+)?")


def write_table(output: Output, rows: Iterable[Sequence[object]], with_mark: bool = False) -> None:
    """Excel reads a CSV file as UTF-8 only if it starts with a byte-order mark."""
    with output.writing() as file:
        if output.path.suffix.lower() == ".xlsx":
            _workbook(rows).save(file)
            return
        file.write(codecs.BOM_UTF8 if with_mark else b"")
        for row in rows:
            cells = (text if _NUMBER.fullmatch(text) else as_text_in_a_sheet(text) for text in map(cell_text, row))
            file.write(f"{csv_line(cells)}\n".encode())


def _workbook(rows: Iterable[Sequence[object]]) -> Any:
    from openpyxl import Workbook
    from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE, WriteOnlyCell

    book = Workbook(write_only=True)
    sheet = book.create_sheet("labelled")

    def cell(value: object) -> object:
        text = cell_text(value)
        # A sheet keeps 15 digits of a number, too few for a tweet's id.
        if not text or (isinstance(value, float | int) and abs(value) < 1e15):
            return value if text else None
        if isinstance(value, date | time) and getattr(value, "tzinfo", None) is None:
            return value
        if len(text) > SHEET_CELL:
            raise InputError(f"A workbook's cell holds {SHEET_CELL:,} characters, and one has more; write a .csv file.")
        made = WriteOnlyCell(sheet, ILLEGAL_CHARACTERS_RE.sub(lambda found: f"_x{ord(found[0]):04X}_", text))
        made.data_type = "s"
        return made

    for row in rows:
        sheet.append(list(map(cell, row)))
    return book
