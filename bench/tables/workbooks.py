"""Reads the one sheet of a workbook that has the wanted columns.

It scans the workbook's XML first, for each sheet's size and merged cells. calamine tells those only after it has loaded
the sheet, which may be too large to load.
"""

import io
import re
import zipfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import islice
from typing import IO, Any, NamedTuple
from xml.etree import ElementTree

from bench.errors import InputError
from bench.tables.cells import InputTable, NoValue, TableFile, cell_text, check_not_mostly_empty, check_size
from bench.tables.layout import HEADER_WITHIN, Header, find_header, has_columns, note_lines_above

_ODS = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"
_ADDRESS = re.compile(rb' r="([A-Z]{1,3})(\d{1,9})"')
_MERGED = re.compile(rb'mergeCell ref="([A-Z]{1,3})(\d+):[A-Z]+(\d+)"')
_ERROR_OR_BARE_FORMULA = re.compile(rb' t="e"|</f>\s*(?:<v\s*/>|<v></v>|</c>)')


class Merged(NamedTuple):
    first_line: int
    last_line: int
    column: int


@dataclass
class Markup:
    rows: int = 0
    columns: int = 0
    merged: list[Merged] = field(default_factory=list)
    has_errors_or_bare_formulas: bool = False


def read_markup(file: TableFile) -> tuple[dict[str, Markup], bool]:
    """Reads each sheet's markup, by title, and says whether this is an .ods file. An .xls file has no XML to read."""
    if not zipfile.is_zipfile(file.path):
        return {}, False
    with zipfile.ZipFile(file.path) as archive:
        check_size(sum(member.file_size for member in archive.infolist()), file.name)
        if "content.xml" in archive.namelist():
            with archive.open("content.xml") as content:
                return dict(_ods_markup(content, file.name)), True
        return {title: _xlsx_markup(archive, member) for title, member in _xlsx_members(archive)}, False


def _xlsx_members(archive: zipfile.ZipFile) -> Iterator[tuple[str, str]]:
    relations = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    targets = {relation.get("Id"): relation.attrib["Target"] for relation in relations}
    for sheet in ElementTree.fromstring(archive.read("xl/workbook.xml")).iterfind(".//{*}sheet"):
        if target := next((targets.get(value) for key, value in sheet.items() if key.endswith("}id")), None):
            yield sheet.attrib["name"], target[1:] if target.startswith("/") else f"xl/{target}"


def _column_number(letters: bytes) -> int:
    return sum((code - 64) * 26**place for place, code in enumerate(reversed(letters)))


def _xlsx_markup(archive: zipfile.ZipFile, member: str) -> Markup:
    markup = Markup()
    letters = {b"A"}
    end = b""
    with archive.open(member) as sheet:
        while block := sheet.read(1 << 22):
            # The end of the previous block is searched again, in case a tag was cut in two.
            text = end + block
            end = block[-60:]
            addresses = _ADDRESS.findall(text)
            markup.rows = max([markup.rows, *(int(row) for _, row in addresses)])
            letters.update(column for column, _ in addresses)
            for column, top, bottom in _MERGED.findall(text):
                markup.merged.append(Merged(int(top), int(bottom), _column_number(column) - 1))
            markup.has_errors_or_bare_formulas |= bool(_ERROR_OR_BARE_FORMULA.search(text))
    markup.columns = max(map(_column_number, letters))
    return markup


def _ods_markup(content: IO[bytes], name: str) -> Iterator[tuple[str, Markup]]:
    """Reads an .ods file's markup, in which a row or cell can stand for any number of equal ones."""
    markup = Markup()
    line = 1
    characters = 0
    for _, element in ElementTree.iterparse(content):
        if element.tag == f"{_ODS}table":
            yield element.get(f"{_ODS}name", ""), markup
            markup = Markup()
            line = 1
        elif element.tag == f"{_ODS}table-row":
            column = 0
            rows = int(element.get(f"{_ODS}number-rows-repeated", 1))
            for cell in element:
                if (spanned := int(cell.get(f"{_ODS}number-rows-spanned", 1))) > 1:
                    markup.merged.append(Merged(line, line + spanned - 1, column))
                columns = int(cell.get(f"{_ODS}number-columns-repeated", 1))
                column += columns
                if len(cell) or any(key.endswith("}value-type") for key in cell.attrib):
                    markup.rows = line + rows - 1
                    markup.columns = max(markup.columns, column)
                    characters += rows * columns * sum(map(len, cell.itertext()))
            check_size(characters, name)
            line += rows
            element.clear()


GRID_CELLS = 3_000_000
"""calamine holds a sheet as a full grid of 32-byte cells, however few are filled. A larger xlsx sheet is streamed."""
ODS_GRID_CELLS = 30_000_000
Rows = Iterable[tuple[int, list[object]]]


@dataclass(frozen=True)
class Sheet:
    rows: Callable[[], Iterable[Sequence[object]]]
    is_visible: bool
    merged: Callable[[], Iterable[Merged]]


def read_workbook(file: TableFile) -> InputTable:
    sheet, header = _choose_sheet(file, _sheets(file))
    width = len(header.names)
    last_line = None
    if file.every_column:
        width, last_line = _filled_extent(sheet, file.name)
    below = islice(enumerate(sheet.rows(), 1), header.row + 1, last_line)
    # Only a copy needs the empty rows, of which a stray cell can make a million.
    rows = ((line, _at_width(row, width)) for line, row in below if row or file.every_column)
    top = ["".join(map(cell_text, row)) for row in islice(sheet.rows(), header.row if file.every_column else 0)]
    names = list(map(cell_text, _at_width(header.names, width)))
    return InputTable(names, _filled_down(rows, sheet.merged()), note_lines_above(header, top, file.name))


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
    """Returns the last column and the last row that hold anything."""
    width = 0
    last_line = 0
    cells = 0
    for line, row in enumerate(sheet.rows(), 1):
        if filled := [column for column, value in enumerate(row, 1) if value not in ("", None)]:
            width = max(width, filled[-1])
            last_line = line
            cells = cells + len(filled)
    check_not_mostly_empty(last_line, width, cells, name, "delete any stray cell in the last of those")
    return width, last_line


def _filled_down(rows: Rows, merged: Iterable[Merged]) -> Rows:
    """Copies the value of a cell that is merged over several rows into each of them."""
    starting: dict[int, list[Merged]] = {}
    for cell in merged:
        starting.setdefault(cell.first_line, []).append(cell)
    merged_values: dict[Merged, object] = {}
    for line, row in rows:
        merged_values = {cell: value for cell, value in merged_values.items() if line <= cell.last_line}
        for cell, value in merged_values.items():
            row[cell.column] = value
        merged_values |= {cell: row[cell.column] for cell in starting.get(line, ()) if cell.column < len(row)}
        yield line, row


def _sheets(file: TableFile) -> dict[str, Sheet]:
    markup, is_ods = read_markup(file)
    grid = max((sheet.rows * sheet.columns for sheet in markup.values()), default=0)
    if is_ods and grid > ODS_GRID_CELLS:
        raise InputError(
            f"A sheet of {file.name} spans {grid:,} cells, over the limit of {ODS_GRID_CELLS:,} for an .ods file; "
            "delete any stray cell far from the table, or save it as .xlsx or .csv."
        )
    # calamine reads errors and formulas without a value as empty: right for a text or label, but wrong for a copy.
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
        # A formula with no stored value has the type "n". One whose value is an empty text has a text's type.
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
