"""Reads tables whose columns have types: Parquet, SPSS and Stata files, data frames and `datasets` tables."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from bench.data.cells import Table, TableFile, cell_text
from bench.data.layout import column_positions
from bench.errors import InputError, first_line


def _needed(names: Sequence[str], wanted: Sequence[str], table: str, every_column: bool = False) -> list[str]:
    positions = column_positions(names, wanted, table)
    return list(names) if every_column else [names[at] for at in sorted(set(positions))]


def read_parquet(file: TableFile) -> Table:
    import pyarrow
    import pyarrow.parquet

    def unreadable(error: Exception) -> InputError:
        return InputError(f"Cannot read {file.name} as Parquet: {first_line(error)}.")

    try:
        every_name = pyarrow.parquet.read_schema(file.path).names
    except pyarrow.ArrowException as error:
        raise unreadable(error) from error
    names = _needed(every_name, file.wanted, file.name, file.every_column)

    def rows() -> Iterator[list[object]]:
        try:
            with pyarrow.parquet.ParquetFile(file.path) as table:
                for batch in table.iter_batches(4096, columns=names):
                    yield from ([row[name] for name in names] for row in batch.to_pylist())
        except pyarrow.ArrowException as error:
            raise unreadable(error) from error

    return Table(names, enumerate(rows(), 1))


def _encodings_to_try(file: TableFile) -> list[str | None]:
    """None where the file says its own. Stata's before version 14 do not, and programs fill them with either."""
    if file.source.encoding:
        return [file.source.encoding]
    with file.path.open("rb") as content:
        is_old_stata = file.name.lower().endswith(".dta") and not re.search(rb"<release>(11[89]|12)", content.read(40))
    return ["utf-8", "cp1252"] if is_old_stata else [None]


def _decoded(value: Any, encoding: str | None) -> Any:
    """From text that was read as Latin-1, which keeps its bytes. The reader knows few of Python's encodings."""
    if encoding and isinstance(value, dict):
        return {_decoded(key, encoding): _decoded(item, encoding) for key, item in value.items()}
    if encoding and isinstance(value, list):
        return [_decoded(item, encoding) for item in value]
    return value.encode("latin-1").decode(encoding) if encoding and isinstance(value, str) else value


def _read_columns(file: TableFile, encoding: str | None) -> list[Any]:
    """The needed names, and by name the values, the value labels and what is declared missing."""
    import pyreadstat

    read = pyreadstat.read_dta if file.name.lower().endswith(".dta") else pyreadstat.read_sav
    options = {"encoding": "ISO-8859-1" if encoding else None, "output_format": "dict"}
    stored_names = read(file.path, metadataonly=True, **options)[1].column_names
    as_stored = dict(zip(_decoded(stored_names, encoding), stored_names, strict=True))
    names = [as_stored[name] for name in _needed(list(as_stored), file.wanted, file.name, file.every_column)]
    columns, about = read(file.path, usecols=names, user_missing=file.every_column, **options)
    columns = {name: list(values) for name, values in columns.items()}
    return _decoded([names, columns, about.variable_value_labels, about.missing_ranges], encoding)


def read_statistics_file(file: TableFile) -> Table:
    """A code is read as its value label. One that is declared missing is empty, unless it is only to be copied."""
    import pyreadstat

    first, *others = _encodings_to_try(file)
    try:
        try:
            names, columns, labels, missing_ranges = _read_columns(file, first)
        except UnicodeError:
            if not others:
                raise
            names, columns, labels, missing_ranges = _read_columns(file, others[0])
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError, UnicodeError, LookupError) as error:
        raise InputError(
            f"Cannot read {file.name} as an SPSS or Stata file: {first_line(error)}. "
            f"If it is an old one, name its encoding with {file.encoding_option}."
        ) from error
    labelled = ([labels.get(name, {}).get(value, value) for value in columns[name]] for name in names)
    wanted = _needed(names, file.wanted, file.name)
    notes = [
        f"in {file.name}, several codes of '{name}' have the value label '{label}', and are read as one"
        for name in wanted
        for label, codes in Counter(map(labels.get(name, {}).get, set(columns[name]))).items()
        if label and codes > 1
    ]
    missing = {
        cell_text(labels.get(name, {}).get(span["lo"], span["lo"]))
        for name in wanted
        for span in missing_ranges.get(name, ())
    }
    return Table(names, enumerate(zip(*labelled, strict=True), 1), notes, missing)


def is_table_in_memory(data: Any) -> bool:
    return hasattr(data, "features") or hasattr(data, "itertuples")


def table_in_memory(data: Any, wanted: Sequence[str], name: str) -> Table:
    """From a pandas data frame or a `datasets.Dataset`."""
    if hasattr(data, "itertuples"):
        positions = sorted(set(column_positions(list(map(str, data.columns)), wanted, name)))
        frame = data.iloc[:, positions]
        filled = frame.astype(object).where(frame.notna(), None)
        return Table(list(map(str, frame.columns)), enumerate(filled.itertuples(index=False, name=None), 1))
    if data.column_names is None:
        raise InputError(f"{name} is streamed, and does not know its columns; pass `Dataset.from_list(list(it))`.")
    names = _needed(data.column_names, wanted, name)
    features, rows = data.features, data.with_format(None).select_columns(names)
    return Table(names, enumerate(([_class_name(features[key], row[key]) for key in names] for row in rows), 1))


def _class_name(feature: Any, value: Any) -> Any:
    """A class-label column stores positions in a list of names, and -1 for no label."""
    if value is None or not hasattr(feature, "int2str"):
        return value
    return feature.int2str(value) if value >= 0 else None
