"""Reads chosen columns of a table file, every cell as text."""

import json
import zipfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from bench.cards.schema import Source
from bench.data.cells import MAX_CELL_CHARACTERS, Record, cell_text, cell_too_long, text_lines
from bench.data.delimited import read_delimited
from bench.data.layout import HEADER_WITHIN, column_key, column_positions, find_header, has_columns, repeats_header
from bench.errors import InputError, first_line

MAX_FILE_BYTES = 2_000_000_000


def check_size(size: int, name: str) -> None:
    if size > MAX_FILE_BYTES:
        raise InputError(f"{name} holds over the limit of {MAX_FILE_BYTES / 1e9:.0f} GB; use a sample of it.")


def read_table(path: Path, wanted: Sequence[str], source: Source) -> Iterator[Record]:
    """Rows of the file at `path`, whose format is told by the name that `source` gives it."""
    name = Path(source.file or path).name
    check_size(path.stat().st_size, name)
    reader = _READERS.get(Path(name).suffix.lower())
    if reader is None:
        raise InputError(f"Cannot tell the format of {name}; its name must end in {', '.join(_READERS)}.")
    count = 0
    for line, cells in reader(path, name, wanted, source):
        if max(map(len, cells)) > MAX_CELL_CHARACTERS:
            raise cell_too_long(name, line)
        count += 1
        yield line, cells
    if source.rows not in (None, count):
        raise InputError(f"{name} has {count:,} rows where its card expects {source.rows:,}.")


def _read_workbook(path: Path, name: str, wanted: Sequence[str], source: Source) -> Iterator[Record]:
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        if zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as archive:
                check_size(sum(member.file_size for member in archive.infolist()), name)
        with path.open("rb") as file:
            book = CalamineWorkbook.from_filelike(file)
        sheets = {
            title: book.get_sheet_by_name(title).to_python(skip_empty_area=False)
            for title in ([source.sheet] if source.sheet else book.sheet_names)
        }
    except (CalamineError, zipfile.BadZipFile) as error:
        raise InputError(f"Cannot read {name} as a workbook: {first_line(error)}.") from error
    headers = {
        title: find_header([list(map(cell_text, row)) for row in rows[:HEADER_WITHIN]], wanted)
        for title, rows in sheets.items()
    }
    titles = [title for title, header in headers.items() if has_columns(header.names, wanted)]
    if len(titles) > 1:
        raise InputError(
            f"{name} has those columns on several sheets ({', '.join(titles)}); "
            "save one sheet by itself, or name it with `sheet:` in a card."
        )
    title = titles[0] if titles else max(headers, key=lambda title: len(headers[title].names))
    header = headers[title]
    positions = column_positions(header.names, wanted, name)
    for line, row in enumerate(sheets[title][header.row + 1 :], header.row + 2):
        cells = list(map(cell_text, row))
        chosen = [cells[at] for at in positions]
        if any(map(str.strip, cells)) and not repeats_header(chosen, wanted):
            yield line, chosen


def _read_json_lines(path: Path, name: str, wanted: Sequence[str], source: Source) -> Iterator[Record]:
    seen: dict[str, None] = {}
    for line, text in enumerate(text_lines(path, name, source.encoding), 1):
        if not text.strip():
            continue
        try:
            record = json.loads(text, parse_int=str, parse_float=str)
            by_key = {column_key(key): value for key, value in record.items()}
        except (ValueError, AttributeError, RecursionError) as error:
            raise InputError(f"{name}, line {line}, is not a JSON object; write one on each line.") from error
        seen |= dict.fromkeys(record)
        values = [record.get(column, by_key.get(column_key(column))) for column in wanted]
        yield line, scalar_cells(values, name, line)
    if not has_columns(list(seen), wanted):
        column_positions(list(seen), wanted, name)


def _read_parquet(path: Path, name: str, wanted: Sequence[str], source: Source) -> Iterator[Record]:
    import pyarrow
    import pyarrow.parquet

    try:
        table = pyarrow.parquet.ParquetFile(path)
        names = table.schema_arrow.names
        columns = [names[at] for at in column_positions(names, wanted, name)]
        rows = (row for batch in table.iter_batches(columns=list(set(columns))) for row in batch.to_pylist())
        for line, row in enumerate(rows, 1):
            yield line, scalar_cells([row[column] for column in columns], name, line)
    except pyarrow.ArrowException as error:
        raise InputError(f"Cannot read {name} as Parquet: {first_line(error)}.") from error


def scalar_cells(values: Sequence[object], name: str, line: int) -> list[str]:
    if any(isinstance(value, list | dict | bytes) for value in values):
        raise InputError(f"{name}, line {line}, has a list, object or bytes where a text or label should be.")
    return list(map(cell_text, values))


_READERS = {
    ".csv": read_delimited,
    ".tsv": read_delimited,
    ".txt": read_delimited,
    ".xlsx": _read_workbook,
    ".xls": _read_workbook,
    ".ods": _read_workbook,
    ".jsonl": _read_json_lines,
    ".ndjson": _read_json_lines,
    ".parquet": _read_parquet,
}
