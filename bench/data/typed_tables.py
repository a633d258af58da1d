"""Reads tables whose columns have types: Parquet files, data frames and `datasets` tables."""

from collections.abc import Iterator, Sequence
from typing import Any

from bench.data.cells import Table, TableFile, check_size
from bench.data.layout import column_positions, needed_columns
from bench.errors import InputError

PARQUET_ROWS_AT_ONCE = 64


def read_parquet(file: TableFile) -> Table:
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
    return Table(names, enumerate(rows, 1))


def table_in_memory(data: Any, wanted: Sequence[str], name: str) -> Table:
    """From a pandas data frame or a `datasets.Dataset`."""
    if hasattr(data, "itertuples"):
        positions = sorted(set(column_positions(list(map(str, data.columns)), wanted, name)))
        frame = data.iloc[:, positions]
        filled = frame.astype(object).where(frame.notna(), None)
        return Table(list(map(str, frame.columns)), enumerate(filled.itertuples(index=False, name=None), 1))
    if data.column_names is None:
        raise InputError(f"{name} is streamed, and does not know its columns; pass `Dataset.from_list(list(it))`.")
    names = needed_columns(data.column_names, wanted, name)
    features, rows = data.features, data.with_format(None).select_columns(names)
    return Table(names, enumerate(([_class_name(features[key], row[key]) for key in names] for row in rows), 1))


def _class_name(feature: Any, value: Any) -> Any:
    """A class-label column stores positions in a list of names, and -1 for no label."""
    if value is None or not hasattr(feature, "int2str"):
        return value
    return feature.int2str(value) if value >= 0 else None
