"""What a workbook's XML says that its readers do not tell in time: how far each sheet reaches, and its merged cells."""

import re
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import IO, NamedTuple
from xml.etree import ElementTree

from bench.data.cells import TableFile, check_size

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
    """By each sheet's title, and whether this is an .ods file. An .xls file has no XML, and cannot be vast."""
    if not zipfile.is_zipfile(file.path):
        return {}, False
    with zipfile.ZipFile(file.path) as archive:
        check_size(sum(member.file_size for member in archive.infolist()), file.name)
        if "content.xml" in archive.namelist():
            with archive.open("content.xml") as content:
                return dict(_of_ods(content, file.name)), True
        return {title: _of_xlsx(archive, member) for title, member in _xlsx_members(archive)}, False


def _xlsx_members(archive: zipfile.ZipFile) -> Iterator[tuple[str, str]]:
    relations = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    targets = {relation.get("Id"): relation.attrib["Target"] for relation in relations}
    for sheet in ElementTree.fromstring(archive.read("xl/workbook.xml")).iterfind(".//{*}sheet"):
        if target := next((targets.get(value) for key, value in sheet.items() if key.endswith("}id")), None):
            yield sheet.attrib["name"], target[1:] if target.startswith("/") else f"xl/{target}"


def _column_number(letters: bytes) -> int:
    return sum((code - 64) * 26**place for place, code in enumerate(reversed(letters)))


def _of_xlsx(archive: zipfile.ZipFile, member: str) -> Markup:
    found, letters, end = Markup(), {b"A"}, b""
    with archive.open(member) as sheet:
        while block := sheet.read(1 << 22):
            # With the end of the last block, for what was cut in two.
            text, end = end + block, block[-60:]
            addresses = _ADDRESS.findall(text)
            found.rows = max([found.rows, *(int(row) for _, row in addresses)])
            letters.update(column for column, _ in addresses)
            for column, top, bottom in _MERGED.findall(text):
                found.merged.append(Merged(int(top), int(bottom), _column_number(column) - 1))
            found.has_errors_or_bare_formulas |= bool(_ERROR_OR_BARE_FORMULA.search(text))
    found.columns = max(map(_column_number, letters))
    return found


def _of_ods(content: IO[bytes], name: str) -> Iterator[tuple[str, Markup]]:
    """A row or cell can stand for any number of equal ones."""
    found, line, characters = Markup(), 1, 0
    for _, element in ElementTree.iterparse(content):
        if element.tag == f"{_ODS}table":
            yield element.get(f"{_ODS}name", ""), found
            found, line = Markup(), 1
        elif element.tag == f"{_ODS}table-row":
            column, rows = 0, int(element.get(f"{_ODS}number-rows-repeated", 1))
            for cell in element:
                if (spanned := int(cell.get(f"{_ODS}number-rows-spanned", 1))) > 1:
                    found.merged.append(Merged(line, line + spanned - 1, column))
                columns = int(cell.get(f"{_ODS}number-columns-repeated", 1))
                column += columns
                if len(cell) or any(key.endswith("}value-type") for key in cell.attrib):
                    found.rows, found.columns = line + rows - 1, max(found.columns, column)
                    characters += rows * columns * sum(map(len, cell.itertext()))
            check_size(characters, name)
            line += rows
            element.clear()
