"""Reads a table file of any format, every cell as text."""

import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from itertools import chain, islice
from pathlib import Path

import numpy as np

from bench.cards.schema import Source
from bench.data import archives
from bench.data.cells import (
    MAX_CELL_CHARACTERS,
    NoValue,
    Record,
    Table,
    TableFile,
    cell_text,
    cell_too_long,
    check_size,
)
from bench.data.delimited import read_delimited
from bench.data.json_rows import paths_in, read_json
from bench.data.layout import column_positions, repeats_header
from bench.data.statistics_files import read_statistics_file
from bench.data.typed_tables import read_parquet
from bench.data.workbooks import read_workbook
from bench.errors import InputError, damage_explained

READERS: dict[str, Callable[[TableFile], Table]] = {
    **dict.fromkeys((".csv", ".tsv", ".tab", ".txt", ".dat"), read_delimited),
    **dict.fromkeys((".xlsx", ".xlsm", ".xls", ".ods"), read_workbook),
    **dict.fromkeys((".json", ".jsonl", ".ndjson"), read_json),
    **dict.fromkeys((".sav", ".zsav", ".dta"), read_statistics_file),
    ".parquet": read_parquet,
}
_FORMAT_NAMES: dict[object, str] = {
    read_workbook: "a workbook",
    read_parquet: "Parquet",
    read_statistics_file: "an SPSS or Stata file",
}


@contextmanager
def open_table(file: TableFile) -> Iterator[Table]:
    check_size(file.path.stat().st_size, file.name)
    if not file.name.lower().endswith(archives.ENDINGS):
        yield _read(file)
        return
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        unpacked = Path(scratch) / "table"
        yield _read(replace(file, path=unpacked, name=archives.unpack(file.path, file.name, READERS, unpacked)))


def _read(file: TableFile) -> Table:
    reader = READERS.get(Path(file.name).suffix.lower())
    if reader is None:
        endings = ", ".join([*READERS, *archives.ENDINGS])
        raise InputError(f"Cannot tell the format of {file.name}; its name must end in {endings}.")
    reading = partial(damage_explained, file.name, _FORMAT_NAMES.get(reader, "a table"))
    with reading():
        table = reader(file)

    def rows() -> Iterator[tuple[int, Sequence[object]]]:
        with reading():
            yield from table.rows

    return without_qualtrics_rows(replace(table, rows=rows()), file.name)


def without_qualtrics_rows(table: Table, name: str) -> Table:
    """Under its header Qualtrics writes each question's wording and, in a CSV file, each column's ImportId."""
    rows = iter(table.rows)
    first, extra = list(islice(rows, 2)), 0
    for number, (_, values) in enumerate(first, 1):
        cells = list(map(cell_text, values))
        has_wording = ("StartDate", "Start Date") in zip(table.names, cells, strict=True)
        if has_wording or any(cell.startswith('{"ImportId":') for cell in cells):
            extra = number
    if extra:
        plural = "s" if extra > 1 else ""
        table.notes.append(f"passed over the {extra} extra header row{plural} that Qualtrics put in {name}")
    return replace(table, rows=chain(first[extra:], rows))


def wanted_cells(table: Table, wanted: Sequence[str], name: str, keeps_blank_rows: bool = False) -> Iterator[Record]:
    positions = column_positions(table.names, wanted, name)
    for line, values in table.rows:
        cells = scalar_cells([values[at] for at in positions], wanted, name, line)
        is_filled = any(map(str.strip, cells)) or any(cell_text(value).strip() for value in values)
        if (is_filled or keeps_blank_rows) and not repeats_header(cells, wanted):
            yield line, cells


def _only_item(value: object) -> object:
    """Coding tools keep a single choice in a list."""
    while isinstance(value, list | tuple | np.ndarray) and len(value) < 2:
        value = value[0] if len(value) else None
    return None if isinstance(value, NoValue) else value


def scalar_cells(values: Sequence[object], columns: Sequence[str], name: str, line: int) -> list[str]:
    values = [value if type(value) is str else _only_item(value) for value in values]
    for value, column in zip(values, columns, strict=True):
        if not isinstance(value, str) and hasattr(value, "__len__"):
            part = next(paths_in(value, column), column)
            raise InputError(
                f"{name}, line {line}, has a list, object or bytes in '{column}', where one text or label should be; "
                f"in a JSON file, name a part of it, such as '{part}'."
            )
    cells = list(map(cell_text, values))
    if max(map(len, cells)) > MAX_CELL_CHARACTERS:
        raise cell_too_long(name, line)
    return cells


def read_table(
    path: Path,
    wanted: Sequence[str],
    source: Source,
    notes: list[str] | None = None,
    encoding_option: str = "--encoding",
) -> Iterator[Record]:
    """Rows of the file at `path`, whose format is told by the name that `source` gives it. Adds to `notes`."""
    name, count = Path(source.file or path).name, 0
    # Where each row is a record of its own, an empty one is a row without a text, and not a gap in the layout.
    is_records = READERS.get(Path(name).suffix.lower()) in (read_json, read_parquet, read_statistics_file)
    with open_table(TableFile(path, name, wanted, source, encoding_option)) as table:
        if notes is not None:
            notes += table.notes
        for record in wanted_cells(table, wanted, name, keeps_blank_rows=is_records):
            count += 1
            yield record
    if source.rows not in (None, count):
        raise InputError(f"{name} has {count:,} rows where its card expects {source.rows:,}.")
