"""A cell that is merged over several rows of a sheet stands for each of them, though only the first holds its value."""

import re
import zipfile
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import IO, NamedTuple
from xml.etree import ElementTree

from bench.data.cells import TableFile

Rows = Iterable[tuple[int, list[object]]]
_ODS = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"


class Merged(NamedTuple):
    first_line: int
    last_line: int
    column: int


def filled_down(rows: Rows, merged: Iterable[Merged]) -> Rows:
    starting = defaultdict(list)
    for cell in merged:
        starting[cell.first_line].append(cell)
    going_on: dict[int, tuple[int, object]] = {}
    for line, row in rows:
        going_on = {column: (last, value) for column, (last, value) in going_on.items() if line <= last}
        for column, (_, value) in going_on.items():
            row[column] = value
        going_on |= {
            cell.column: (cell.last_line, row[cell.column]) for cell in starting.get(line, ()) if cell.column < len(row)
        }
        yield line, row


def merged_down(file: TableFile, title: str, position: int) -> list[Merged]:
    """calamine knows them only for a sheet that it holds whole, and not in an .ods file."""
    if not zipfile.is_zipfile(file.path):
        from python_calamine import CalamineWorkbook

        with file.path.open("rb") as content:
            ranges = CalamineWorkbook.from_filelike(content).get_sheet_by_name(title).merged_cell_ranges
        return [Merged(top + 1, bottom + 1, left) for (top, left), (bottom, _) in ranges or ()]
    with zipfile.ZipFile(file.path) as archive:
        if "content.xml" in archive.namelist():
            with archive.open("content.xml") as content:
                return list(_in_ods(content, position))
        with archive.open(_sheet_member(archive, title)) as sheet:
            return list(_in_xlsx(sheet))


def _sheet_member(archive: zipfile.ZipFile, title: str) -> str:
    sheets = ElementTree.fromstring(archive.read("xl/workbook.xml")).iterfind(".//{*}sheet")
    (sheet,) = (sheet for sheet in sheets if sheet.get("name") == title)
    relation = next(value for key, value in sheet.items() if key.endswith("}id"))
    targets = {
        each.get("Id"): each.attrib["Target"]
        for each in ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    }
    return targets[relation][1:] if targets[relation].startswith("/") else f"xl/{targets[relation]}"


def _in_xlsx(sheet: IO[bytes]) -> Iterator[Merged]:
    from openpyxl.utils import column_index_from_string

    end = b""
    while block := sheet.read(1 << 22):
        for letters, top, bottom in re.findall(rb'mergeCell ref="([A-Z]{1,3})(\d+):[A-Z]+(\d+)"', end + block):
            yield Merged(int(top), int(bottom), column_index_from_string(letters.decode()) - 1)
        end = block[-60:]


def _in_ods(content: IO[bytes], position: int) -> Iterator[Merged]:
    sheet, line = 0, 1
    for _, element in ElementTree.iterparse(content):
        if element.tag == f"{_ODS}table":
            sheet, line = sheet + 1, 1
        elif element.tag == f"{_ODS}table-row":
            column = 0
            for cell in element:
                if sheet == position and (rows := int(cell.get(f"{_ODS}number-rows-spanned", 1))) > 1:
                    yield Merged(line, line + rows - 1, column)
                column += int(cell.get(f"{_ODS}number-columns-repeated", 1))
            line += int(element.get(f"{_ODS}number-rows-repeated", 1))
            element.clear()
