"""Reads the one sheet of a workbook that has the wanted columns."""

import io
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import Any

from bench.data.cells import NoValue, Table, TableFile, cell_text, check_not_mostly_empty
from bench.data.layout import HEADER_WITHIN, Header, find_header, has_columns, note_lines_above
from bench.data.sheet_markup import Markup, Merged, read_markup
from bench.errors import InputError

GRID_CELLS = 3_000_000
"""calamine holds a sheet as a full grid of 32-byte cells, however few are filled. A larger xlsx sheet is streamed."""
ODS_GRID_CELLS = 30_000_000
Rows = Iterable[tuple[int, list[object]]]


@dataclass(frozen=True)
class Sheet:
    rows: Callable[[], Iterable[Sequence[object]]]
    is_visible: bool
    merged: Callable[[], Iterable[Merged]]


def read_workbook(file: TableFile) -> Table:
    sheet, header = _choose_sheet(file, _sheets(file))
    width, last_line = len(header.names), None
    if file.every_column:
        width, last_line = _filled_extent(sheet, file.name)
    below = islice(enumerate(sheet.rows(), 1), header.row + 1, last_line)
    # Only a copy needs the empty rows, of which a stray cell can make a million.
    rows = ((line, _at_width(row, width)) for line, row in below if row or file.every_column)
    top = ["".join(map(cell_text, row)) for row in islice(sheet.rows(), header.row if file.every_column else 0)]
    names = list(map(cell_text, _at_width(header.names, width)))
    return Table(names, _filled_down(rows, sheet.merged()), note_lines_above(header, top, file.name))


def _at_width(row: Sequence[object], width: int) -> list[object]:
    return [*row[:width], *[""] * (width - len(row))]


def _choose_sheet(file: TableFile, sheets: dict[str, Sheet]) -> tuple[Sheet, Header]:
    if (named := file.source.sheet) and named not in sheets:
        raise InputError(f"{file.name} has no sheet '{named}'; its sheets are {', '.join(sheets)}.")
    headers = {}
    for title in [named] if named else sheets:
        top = [list(map(cell_text, row)) for row in islice(sheets[title].rows(), HEADER_WITHIN)]
        headers[title] = find_header(top, file.wanted)
    titles = [title for title, header in headers.items() if has_columns(header.names, file.wanted)]
    titles = [title for title in titles if sheets[title].is_visible] or titles
    if len(titles) > 1:
        raise InputError(
            f"{file.name} has those columns on several sheets ({', '.join(titles)}); "
            "save one sheet by itself, or name it with `sheet:` in a card."
        )
    title = titles[0] if titles else max(headers, key=lambda title: len(headers[title].names))
    return sheets[title], headers[title]


def _filled_extent(sheet: Sheet, name: str) -> tuple[int, int]:
    """The last column and the last row that hold anything."""
    width, last_line, cells = 0, 0, 0
    for line, row in enumerate(sheet.rows(), 1):
        if filled := [column for column, value in enumerate(row, 1) if value not in ("", None)]:
            width, last_line, cells = max(width, filled[-1]), line, cells + len(filled)
    check_not_mostly_empty(last_line, width, cells, name, "delete any stray cell in the last of those")
    return width, last_line


def _filled_down(rows: Rows, merged: Iterable[Merged]) -> Rows:
    """A cell that is merged over several rows stands for each of them, though only the first holds its value."""
    starting: dict[int, list[Merged]] = {}
    for cell in merged:
        starting.setdefault(cell.first_line, []).append(cell)
    going_on: dict[Merged, object] = {}
    for line, row in rows:
        going_on = {cell: value for cell, value in going_on.items() if line <= cell.last_line}
        for cell, value in going_on.items():
            row[cell.column] = value
        going_on |= {cell: row[cell.column] for cell in starting.get(line, ()) if cell.column < len(row)}
        yield line, row


def _sheets(file: TableFile) -> dict[str, Sheet]:
    markup, is_ods = read_markup(file)
    grid = max((sheet.rows * sheet.columns for sheet in markup.values()), default=0)
    if is_ods and grid > ODS_GRID_CELLS:
        raise InputError(
            f"A sheet of {file.name} spans {grid:,} cells, over the limit of {ODS_GRID_CELLS:,} for an .ods file; "
            "delete any stray cell far from the table, or save it as .xlsx or .csv."
        )
    # calamine reads these as empty, which is right for a text or label and wrong for a copy.
    has_cells_to_keep = file.every_column and any(sheet.has_errors_or_bare_formulas for sheet in markup.values())
    if not is_ods and (grid > GRID_CELLS or has_cells_to_keep):
        return _streamed_sheets(file, markup)
    return _whole_sheets(file, markup)


def _whole_sheets(file: TableFile, markup: dict[str, Markup]) -> dict[str, Sheet]:
    from python_calamine import CalamineWorkbook, SheetVisibleEnum

    with file.path.open("rb") as content:
        book = CalamineWorkbook.from_filelike(content)

    def rows(title: str) -> Iterable[Sequence[object]]:
        sheet = book.get_sheet_by_name(title, load_merged_cells=False)
        # calamine leaves out the empty columns on the left.
        return ([*[""] * sheet.start[1], *row] for row in sheet.iter_rows()) if sheet.start else ()

    def merged(title: str) -> list[Merged]:
        if title in markup:
            return markup[title].merged
        ranges = book.get_sheet_by_name(title, load_merged_cells=True).merged_cell_ranges or ()
        return [Merged(top + 1, bottom + 1, left) for (top, left), (bottom, _) in ranges]

    return {
        about.name: Sheet(
            partial(rows, about.name), about.visible == SheetVisibleEnum.Visible, partial(merged, about.name)
        )
        for about in book.sheets_metadata
    }


def _streamed_sheets(file: TableFile, markup: dict[str, Markup]) -> dict[str, Sheet]:
    from openpyxl import load_workbook
    from openpyxl.utils.escape import unescape

    content = file.path.read_bytes()
    stored, typed = (load_workbook(io.BytesIO(content), read_only=True, data_only=only) for only in (True, False))

    def value(cell: Any, as_typed: Any) -> object:
        if cell.data_type == "e":
            return NoValue(cell.value)
        # A formula whose value is an empty text is marked as that.
        if cell.value is None and as_typed.data_type == "f" and cell.data_type == "n":
            return NoValue(getattr(as_typed.value, "text", as_typed.value))
        return unescape(cell.value) if isinstance(cell.value, str) else cell.value

    def rows(title: str) -> Iterator[Sequence[object]]:
        for book in (stored, typed):
            book[title].reset_dimensions()
        if file.every_column and markup[title].has_errors_or_bare_formulas:
            pairs = zip(stored[title].iter_rows(), typed[title].iter_rows(), strict=True)
            return (list(map(value, *pair)) for pair in pairs)
        return (list(map(value, row, row)) for row in stored[title].iter_rows())

    return {
        sheet.title: Sheet(partial(rows, sheet.title), sheet.sheet_state == "visible", markup[sheet.title].merged.copy)
        for sheet in stored.worksheets
    }
