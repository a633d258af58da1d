"""Rows as a Parquet, Stata or SPSS file, whose columns have one type each and names that the program accepts."""

import json
import re
import shutil
import tempfile
import unicodedata
from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import count, islice
from pathlib import Path
from typing import IO, Any

from bench.data.cells import cell_text
from bench.errors import InputError

ENDINGS = (".parquet", ".dta", ".sav")
ROWS_AT_ONCE = 5000
LONGEST_NAME = 32
LONGEST_FIXED_TEXT = 80
"""Stata gives every row the room of the longest, so longer texts are stored apart."""
SPSS_TEXT_BYTES = 32_767
_RESERVED = re.compile(
    r"all|and|by|eq|ge|gt|le|lt|ne|not|or|to|with|byte|double|float|if|in|int|long|using|str\d*|strl", re.IGNORECASE
)
_EXACT_NUMBER = r"^(-?(0|[1-9][0-9]{0,14})(\.[0-9]{1,17})?(e-[0-9]+)?)?$"


def as_text(value: object) -> str:
    return cell_text(json.dumps(value, ensure_ascii=False, default=str) if isinstance(value, list | dict) else value)


def variable_names(names: Sequence[str]) -> list[str]:
    """Letters, digits and underscores, which Stata, SPSS and R all take, and no two alike in any letter case."""
    taken: dict[str, str] = {}
    for name in names:
        plain = unicodedata.normalize("NFKD", name).encode("ascii", "ignore").decode()
        stem = re.sub(r"[^A-Za-z0-9]+", "_", plain).strip("_")
        stem = stem if stem[:1].isalpha() and not _RESERVED.fullmatch(stem) else f"v_{stem}"
        endings = ("" if number == 1 else f"_{number}" for number in count(1))
        tries = (stem[: LONGEST_NAME - len(ending)].rstrip("_") + ending for ending in endings)
        chosen = next(each for each in tries if each.lower() not in taken)
        taken[chosen.lower()] = chosen
    return list(taken.values())


def _chunk(cells: Sequence[object]) -> Any:
    """Numbers, dates and truth values keep their type where all cells share it."""
    import pyarrow as pa

    filled = [None if cell is None or (isinstance(cell, str) and not cell) else cell for cell in cells]
    kinds = {type(cell) for cell in filled if cell is not None}
    if len(kinds) < 2 and not any(issubclass(kind, str | list | dict | bytes) for kind in kinds):
        with suppress(OverflowError, pa.ArrowException):
            return pa.array(filled, from_pandas=True)
    return _texts(filled)


def _column(chunks: Sequence[Any]) -> Any:
    """Texts that are all plain numbers become numbers, as a regression needs. 007 and a long id stay texts."""
    import pyarrow as pa
    import pyarrow.compute as pc

    kinds = {chunk.type for chunk in chunks} - {pa.null()}
    if len(kinds) == 1 and kinds != {pa.large_string()}:
        return pa.chunked_array([chunk.cast(*kinds) for chunk in chunks])
    texts = pa.chunked_array(
        [chunk if chunk.type == pa.large_string() else _texts(chunk.to_pylist()) for chunk in chunks], pa.large_string()
    )
    if not pc.all(pc.match_substring_regex(texts, _EXACT_NUMBER)).as_py():
        return texts
    numbers = texts.cast(pa.float64() if pc.any(pc.match_substring_regex(texts, "[.e]")).as_py() else pa.int64())
    # The codes 1.1 and 1.10 are two.
    return numbers if pc.count_distinct(numbers) == pc.count_distinct(texts) else texts


def _texts(cells: Sequence[object]) -> Any:
    import pyarrow as pa

    return pa.array([as_text(cell) or None for cell in cells], pa.large_string())


def _for_statistics(column: Any) -> Any:
    """These programs have numbers, dates and texts, and nothing else."""
    import pandas
    import pyarrow as pa
    import pyarrow.compute as pc

    kind = column.type
    is_exact = pa.types.is_integer(kind) and pc.max(pc.abs(column.cast(pa.float64(), safe=False))).as_py() < 1e15
    if is_exact or pa.types.is_floating(kind) or pa.types.is_boolean(kind):
        return column.cast(pa.float64()).to_pandas()
    if pa.types.is_date(kind) or (pa.types.is_timestamp(kind) and kind.tz is None):
        return column.cast(pa.timestamp("us"), safe=False).to_pandas()
    return pandas.Series(list(map(as_text, column.to_pylist())), dtype=object)


def write_frame(rows: Iterable[Sequence[object]], ending: str, file: IO[bytes]) -> None:
    """The first row is the header. In Stata and SPSS it stays as the variables' labels."""
    import pyarrow as pa
    import pyarrow.parquet

    body = iter(rows)
    header = list(map(str, next(body)))
    chunks: list[list[Any]] = [[] for _ in header]
    while batch := list(islice(body, ROWS_AT_ONCE)):
        for its_chunks, cells in zip(chunks, zip(*batch, strict=True), strict=True):
            its_chunks.append(_chunk(cells))
    columns = [_column(chunks.pop(0)) for _ in header]
    if ending == ".parquet":
        names = header if len(set(header)) == len(header) else variable_names(header)
        pyarrow.parquet.write_table(pa.table(columns, names), file)
        return

    import pandas

    names = variable_names(header)
    frame = pandas.DataFrame({name: _for_statistics(columns.pop(0)) for name in names})
    longest = {name: frame[name].map(lambda text: len(text.encode())).max() for name in frame.select_dtypes(object)}
    labels = {name: heading[:80] for name, heading in zip(names, header, strict=True)}
    if ending == ".dta":
        long_texts = [name for name, size in longest.items() if size > LONGEST_FIXED_TEXT]
        frame.to_stata(file, write_index=False, version=118, variable_labels=labels, convert_strl=long_texts)
        return
    if max(longest.values(), default=0) > SPSS_TEXT_BYTES:
        raise InputError(
            f"An SPSS file's cell holds {SPSS_TEXT_BYTES:,} bytes, and a text has more; write a .dta file."
        )
    import pyreadstat

    with tempfile.TemporaryDirectory() as folder:
        pyreadstat.write_sav(frame, path := Path(folder) / "copy.sav", column_labels=labels, row_compress=True)
        with path.open("rb") as written:
            shutil.copyfileobj(written, file)
