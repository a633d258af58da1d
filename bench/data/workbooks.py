"""Reads the one sheet of a workbook that has the wanted columns."""

import re
import zipfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import islice
from typing import Any

from bench.data.cells import Table, TableFile, cell_text, check_size
from bench.data.layout import HEADER_WITHIN, find_header, has_columns, note_lines_above
from bench.data.merged_cells import Rows, filled_down, merged_down
from bench.errors import InputError, first_line

GRID_CELLS = 3_000_000
"""calamine holds a sheet as a full grid of 32-byte cells, however few are filled. A larger one is streamed."""
Sheets = dict[str, Callable[[], Iterable[Sequence[object]]]]


def read_workbook(file: TableFile) -> Table:
    from python_calamine import CalamineError

    try:
        sheets = _streamed_sheets(file) if _largest_grid(file) > GRID_CELLS else _whole_sheets(file)
        if (named := file.source.sheet) and named not in sheets:
            raise InputError(f"{file.name} has no sheet '{named}'; its sheets are {', '.join(sheets)}.")
        headers = {
            title: find_header(
                [list(map(cell_text, row)) for row in islice(sheets[title](), HEADER_WITHIN)], file.wanted
            )
            for title in ([named] if named else sheets)
        }
    except (CalamineError, zipfile.BadZipFile, KeyError, SyntaxError) as error:
        raise InputError(f"Cannot read {file.name} as a workbook: {first_line(error)}.") from error
    titles = [title for title, header in headers.items() if has_columns(header.names, file.wanted)]
    if len(titles) > 1:
        raise InputError(
            f"{file.name} has those columns on several sheets ({', '.join(titles)}); "
            "save one sheet by itself, or name it with `sheet:` in a card."
        )
    title = titles[0] if titles else max(headers, key=lambda title: len(headers[title].names))
    header, width = headers[title], len(headers[title].names)
    below = islice(enumerate(sheets[title](), 1), header.row + 1, None)
    top = ["".join(map(cell_text, row)) for row in islice(sheets[title](), header.row if file.every_column else 0)]
    rows: Rows = ((line, [*row[:width], *[""] * (width - len(row))]) for line, row in below)
    rows = filled_down(rows, merged_down(file, title, list(sheets).index(title)))
    return Table(header.names, rows, note_lines_above(header, top, file.name))


def _largest_grid(file: TableFile) -> int:
    """Rows times columns, from the addresses of an xlsx file's cells."""
    if not zipfile.is_zipfile(file.path):
        return 0
    largest = 0
    with zipfile.ZipFile(file.path) as archive:
        check_size(sum(member.file_size for member in archive.infolist()), file.name)
        for name in (name for name in archive.namelist() if re.fullmatch(r"xl/worksheets/[^/]+\.xml", name)):
            rows, letters, end = 0, {b"A"}, b""
            with archive.open(name) as sheet:
                for block in iter(partial(sheet.read, 1 << 22), b""):
                    addresses, end = re.findall(rb' r="([A-Z]{1,3})(\d{1,9})"', end + block), block[-20:]
                    rows = max([rows, *(int(row) for _, row in addresses)])
                    letters.update(column for column, _ in addresses)
            columns = max(sum((code - 64) * 26**at for at, code in enumerate(column[::-1])) for column in letters)
            largest = max(largest, rows * columns)
    return largest


def _whole_sheets(file: TableFile) -> Sheets:
    from python_calamine import CalamineWorkbook

    with file.path.open("rb") as content:
        book = CalamineWorkbook.from_filelike(content)

    def rows(title: str) -> Iterable[Sequence[object]]:
        sheet = book.get_sheet_by_name(title)
        # calamine leaves out the empty columns on the left.
        return ([*[""] * sheet.start[1], *row] for row in sheet.iter_rows()) if sheet.start else ()

    return {title: partial(rows, title) for title in book.sheet_names}


def _streamed_sheets(file: TableFile) -> Sheets:
    import io

    from openpyxl import load_workbook
    from openpyxl.utils.escape import unescape

    def value(cell: Any) -> object:
        """As calamine gives it."""
        if cell.data_type == "e":
            return ""
        return unescape(cell.value) if isinstance(cell.value, str) else cell.value

    def rows(sheet: Any) -> Iterator[Sequence[object]]:
        sheet.reset_dimensions()
        return (list(map(value, row)) for row in sheet.iter_rows())

    book = load_workbook(io.BytesIO(file.path.read_bytes()), read_only=True, data_only=True)
    return {sheet.title: partial(rows, sheet) for sheet in book.worksheets}
