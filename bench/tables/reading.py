"""Reads a table of any format, with every cell as text.

It reads JSON, Parquet, data frames and archives itself, and hands the other formats to their own modules.
"""

import bz2
import gzip
import json
import lzma
import tempfile
import zipfile
import zlib
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from itertools import chain, islice
from pathlib import Path, PurePosixPath
from typing import IO, Any

import numpy as np

from bench.errors import InputError, damage_explained, first_line
from bench.tables.cells import (
    MAX_CELL_CHARACTERS,
    MAX_LINE_CHARACTERS,
    InputTable,
    NoValue,
    Record,
    TableFile,
    TableSource,
    cell_text,
    cell_too_long,
    check_not_mostly_empty,
    check_size,
    text_lines,
)
from bench.tables.delimited import read_delimited
from bench.tables.layout import column_key, column_positions, has_columns, needed_columns, repeats_header
from bench.tables.statistics import read_statistics_file
from bench.tables.workbooks import read_workbook

DEEPEST_PATH = 10
_ABSENT = object()


def read_json(file: TableFile) -> InputTable:
    names = list(file.wanted)
    if file.every_column:
        uses = Counter[str]()
        rows = 0
        for _, record in _objects(file):
            uses.update(record.keys())
            rows += 1
        check_not_mostly_empty(rows, len(uses), uses.total(), file.name, "give its rows the same keys")
        keys = list(uses)
        names = keys + [name for name in file.wanted if "." in name and not has_columns(keys, [name])]
    return InputTable(names, _rows(file, names))


def paths_in(value: object, path: str) -> Iterator[str]:
    """Returns the dotted path of each plain value inside this one. A list of one item needs no number."""
    if path.count(".") > DEEPEST_PATH or not isinstance(value, dict | list):
        yield path
    elif isinstance(value, list) and len(value) == 1:
        yield from paths_in(value[0], path) if isinstance(value[0], dict) else [path]
    else:
        for key, part in value.items() if isinstance(value, dict) else enumerate(value[:2]):
            yield from paths_in(part, f"{path}.{key}")


def _in_object(record: dict[str, Any], name: str) -> Any:
    if name in record:
        return record[name]
    return next((value for key, value in record.items() if column_key(key) == column_key(name)), _ABSENT)


def _at_path(value: Any, steps: list[str]) -> Any:
    if not steps:
        return value
    if isinstance(value, dict):
        return _at_path(_in_object(value, steps[0]), steps[1:])
    if not isinstance(value, list):
        return _ABSENT
    if steps[0].isdecimal():
        return _at_path(value[int(steps[0])], steps[1:]) if int(steps[0]) < len(value) else _ABSENT
    values = (_at_path(item, steps) for item in value if isinstance(item, dict))
    return [item for item in values if item is not _ABSENT] or _ABSENT


def _rows(file: TableFile, names: list[str]) -> Iterator[tuple[int, list[object]]]:
    paths_seen: dict[str, None] = {}
    wanted = set(map(column_key, file.wanted))
    seen_keys = set()
    keys = [key if key in wanted else None for key in map(column_key, names)]
    for line, record in _objects(file):
        values = []
        for name, key in zip(names, keys, strict=True):
            value = _in_object(record, name) if key else record.get(name)
            if value is _ABSENT:
                value = _at_path(record, name.split(".")) if "." in name else _ABSENT
            if key and value is not _ABSENT:
                seen_keys.add(key)
            values.append(None if value is _ABSENT else value)
        if not wanted <= seen_keys and len(paths_seen) < 50:
            paths_seen |= dict.fromkeys(path for key, value in record.items() for path in paths_in(value, key))
        yield line, values
    if lacking := [name for name in file.wanted if column_key(name) not in seen_keys]:
        # This raises the usual error for a missing column, which lists the paths that were seen.
        column_positions(list(paths_seen), lacking, file.name)


def _objects(file: TableFile) -> Iterator[tuple[int, dict[str, Any]]]:
    """Yields each JSON object with its line. In an array, its place stands for its line."""
    # A number is a text or label as it was typed, unless it is only to be copied.
    parse = json.loads if file.every_column else partial(json.loads, parse_int=str, parse_float=str)
    if next(filter(str.strip, text_lines(file)), "").lstrip().startswith("["):
        if file.path.stat().st_size > MAX_LINE_CHARACTERS:
            raise InputError(
                f"{file.name} is one JSON array, whose limit is {MAX_LINE_CHARACTERS / 1e6:.0f} MB; "
                "save it with one row on each line."
            )
        try:
            records = parse("".join(text_lines(file)))
        except (ValueError, RecursionError) as error:
            raise InputError(f"{file.name} is not valid JSON ({error}).") from error
        for place, record in enumerate(records, 1):
            if not isinstance(record, dict):
                raise InputError(f"{file.name}: item {place} of its array is not an object with a key for each column.")
            yield place, record
        return
    for line, text in enumerate(text_lines(file), 1):
        if text.strip():
            try:
                yield line, dict(parse(text).items())
            except (ValueError, AttributeError, RecursionError) as error:
                raise InputError(
                    f"{file.name}, line {line}, is not a JSON object; write one on each line, or an array of them."
                ) from error


_OPENERS: dict[str, Callable[[Path], Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
ENDINGS = (".zip", *_OPENERS)


def unpack(path: Path, name: str, table_endings: Collection[str], target: Path) -> str:
    """Unpacks a compressed table to `target`, and returns the table's own file name."""
    ending = Path(name).suffix.lower()
    try:
        if ending in _OPENERS:
            with _OPENERS[ending](path) as packed:
                _copy(packed, target, name)
            return Path(name).stem
        with zipfile.ZipFile(path) as archive:
            member = _only_table(archive, name, table_endings)
            check_size(member.file_size, name)
            with archive.open(member) as packed:
                _copy(packed, target, name)
            return PurePosixPath(member.filename).name
    except (OSError, EOFError, RuntimeError, zipfile.BadZipFile, zlib.error, lzma.LZMAError) as error:
        raise InputError(f"Cannot unpack {name}: {first_line(error)}.") from error


def _only_table(archive: zipfile.ZipFile, name: str, table_endings: Collection[str]) -> zipfile.ZipInfo:
    paths = {PurePosixPath(member.filename): member for member in archive.infolist() if not member.is_dir()}
    tables = [
        path
        for path in paths
        if path.suffix.lower() in table_endings and not path.name.lower().startswith((".", "readme", "licen"))
    ]
    if len(tables) != 1:
        listed = f" ({', '.join(path.name[:60] for path in tables[:5])})" if tables else ""
        raise InputError(f"{name} holds {len(tables)} tables{listed}; unpack it, and name the one to read.")
    return paths[tables[0]]


def _copy(packed: IO[bytes], target: Path, name: str) -> None:
    with target.open("wb") as plain:
        while block := packed.read(1 << 22):
            plain.write(block)
            check_size(plain.tell(), name)


PARQUET_ROWS_AT_ONCE = 64


def read_parquet(file: TableFile) -> InputTable:
    import pyarrow.parquet

    names = needed_columns(pyarrow.parquet.read_schema(file.path).names, file.wanted, file.name, file.every_column)

    def batches() -> Iterator[Any]:
        with pyarrow.parquet.ParquetFile(file.path) as table:
            yield from table.iter_batches(PARQUET_ROWS_AT_ONCE, columns=None if file.every_column else names)

    # A text is stored once however often it occurs, so only unpacking shows the size.
    size = 0
    for batch in batches():
        check_size(size := size + batch.nbytes, file.name)
    # By position, since two columns can have one name.
    rows = (row for batch in batches() for row in zip(*(column.to_pylist() for column in batch.columns), strict=True))
    return InputTable(names, enumerate(rows, 1))


def table_in_memory(data: Any, wanted: Sequence[str], name: str) -> InputTable:
    """Reads a pandas data frame or a `datasets.Dataset`."""
    if hasattr(data, "itertuples"):
        positions = sorted(set(column_positions(list(map(str, data.columns)), wanted, name)))
        frame = data.iloc[:, positions]
        filled = frame.astype(object).where(frame.notna(), None)
        return InputTable(list(map(str, frame.columns)), enumerate(filled.itertuples(index=False, name=None), 1))
    if data.column_names is None:
        raise InputError(f"{name} is streamed, and does not know its columns; pass `Dataset.from_list(list(it))`.")
    names = needed_columns(data.column_names, wanted, name)
    features = data.features
    rows = data.with_format(None).select_columns(names)
    return InputTable(names, enumerate(([_class_name(features[key], row[key]) for key in names] for row in rows), 1))


def _class_name(feature: Any, value: Any) -> Any:
    """Looks up a class's name. A class-label column stores positions in a list of names, and -1 for no label."""
    if value is None or not hasattr(feature, "int2str"):
        return value
    return feature.int2str(value) if value >= 0 else None


READERS: dict[str, Callable[[TableFile], InputTable]] = {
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
def open_table(file: TableFile) -> Iterator[InputTable]:
    check_size(file.path.stat().st_size, file.name)
    if not file.name.lower().endswith(ENDINGS):
        yield _read(file)
        return
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        unpacked = Path(scratch) / "table"
        yield _read(replace(file, path=unpacked, name=unpack(file.path, file.name, READERS, unpacked)))


def _read(file: TableFile) -> InputTable:
    reader = READERS.get(Path(file.name).suffix.lower())
    if reader is None:
        endings = ", ".join([*READERS, *ENDINGS])
        raise InputError(f"Cannot tell the format of {file.name}; its name must end in {endings}.")
    reading = partial(damage_explained, file.name, _FORMAT_NAMES.get(reader, "a table"))
    with reading():
        table = reader(file)

    def rows() -> Iterator[tuple[int, Sequence[object]]]:
        with reading():
            yield from table.rows

    return without_qualtrics_rows(replace(table, rows=rows()), file.name)


def without_qualtrics_rows(table: InputTable, name: str) -> InputTable:
    """Drops the rows that Qualtrics writes under its header: each question's wording and each column's ImportId."""
    rows = iter(table.rows)
    first = list(islice(rows, 2))
    extra = 0
    for number, (_, values) in enumerate(first, 1):
        cells = list(map(cell_text, values))
        has_wording = ("StartDate", "Start Date") in zip(table.names, cells, strict=True)
        if has_wording or any(cell.startswith('{"ImportId":') for cell in cells):
            extra = number
    if extra:
        plural = "s" if extra > 1 else ""
        table.notes.append(f"passed over the {extra} extra header row{plural} that Qualtrics put in {name}")
    return replace(table, rows=chain(first[extra:], rows))


def wanted_cells(
    table: InputTable, wanted: Sequence[str], name: str, keeps_blank_rows: bool = False
) -> Iterator[Record]:
    positions = column_positions(table.names, wanted, name)
    for line, values in table.rows:
        cells = scalar_cells([values[index] for index in positions], wanted, name, line)
        is_filled = any(map(str.strip, cells)) or any(cell_text(value).strip() for value in values)
        if (is_filled or keeps_blank_rows) and not repeats_header(cells, wanted):
            yield line, cells


def _only_item(value: object) -> object:
    """Unwraps a list of one item, in which coding tools keep a single choice."""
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
    source: TableSource,
    notes: list[str] | None = None,
    encoding_option: str = "--encoding",
) -> Iterator[Record]:
    """Yields the rows of the file at `path`, whose format is told by its name in `source`. It appends to `notes`."""
    name = Path(source.file or path).name
    count = 0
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
