"""Writes rows as a CSV, Excel, Parquet, Stata or SPSS file, in which each cell stays as it was and text stays text."""

import codecs
import json
import math
import re
import shutil
import tempfile
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from datetime import date, time, timedelta
from itertools import count, islice, product
from pathlib import Path
from string import ascii_lowercase
from typing import IO, Any
from zipfile import ZIP_DEFLATED, ZipFile

from bench.console import listing, notice
from bench.errors import BenchError, InputError, first_line
from bench.outputs import Output
from bench.tables.cells import cell_text
from bench.tables.printing import as_text_in_a_sheet, csv_line
from bench.tables.statistics import Variable

STATISTICS_ENDINGS = (".dta", ".sav")
TYPED_ENDINGS = (".parquet", *STATISTICS_ENDINGS)
ROWS_AT_ONCE = 5000
LONGEST_NAME = 32
LONGEST_LABEL = 80
LONGEST_FIXED_TEXT = 80
"""Longer texts are stored as Stata's strL, since a fixed-width column gives every row the room of the longest."""
SPSS_TEXT_BYTES = 32_767
LARGEST_NUMBER = 8e307
_RESERVED = re.compile(
    r"all|and|by|eq|ge|gt|le|lt|ne|not|or|to|with|byte|double|float|if|in|int|long|using|str\d*|strl", re.IGNORECASE
)
_SIGNS = {r"(?<![^\W_])[-−](?=\d)": "minus", r"\+": "plus", "<": "under", ">": "over"}
"""The words that replace signs in a variable's name. Without them, the classes -1 and 1 would have one name."""
_EXACT_NUMBER = r"^(-?(0|[1-9][0-9]{0,14})(\.[0-9]{1,17})?(e-[0-9]+)?)?$"


def as_text(value: object) -> str:
    return cell_text(json.dumps(value, ensure_ascii=False, default=str) if isinstance(value, list | dict) else value)


def _as_identifier(heading: str) -> str:
    for sign, word in _SIGNS.items():
        heading = re.sub(sign, word, heading)
    without_accents = re.sub(r"(?<=[A-Za-z])[\u0300-\u036f]+", "", unicodedata.normalize("NFKD", heading))
    stem = re.sub(r"[\W_]+", "_", unicodedata.normalize("NFC", without_accents)).lstrip("_")
    return stem if stem[:1].isalpha() and not _RESERVED.fullmatch(stem.rstrip("_")) else f"v_{stem}"


def _cut_to_fit(stem: str, ending: str) -> str:
    """Shortens a name. Stata counts its characters, and SPSS allows twice as many bytes."""
    room = LONGEST_NAME - len(ending)
    return stem[:room].encode()[: 2 * room].decode(errors="ignore").rstrip("_") + ending


def variable_names(headings: Sequence[str], valid: Collection[str] = ()) -> list[str]:
    """Makes names that Stata, SPSS and R all take, no two alike in any letter case. Those in `valid` stay as they are.

    Headings that would share a name get the suffixes _a, _b and so on, since a number could pass for a class. A heading
    that already is that name keeps it.
    """
    preferred_names = [
        heading if heading in valid else _cut_to_fit(_as_identifier(heading), "") for heading in headings
    ]
    times_preferred = Counter(map(str.lower, preferred_names))
    names: dict[str, str] = {}
    for heading, preferred in zip(headings, preferred_names, strict=True):
        name = preferred
        if preferred.lower() in names or (preferred != heading and times_preferred[preferred.lower()] > 1):
            tags = ("".join(letters) for size in count(1) for letters in product(ascii_lowercase, repeat=size))
            tries = (_cut_to_fit(preferred, f"_{tag}") for tag in tags)
            name = next(
                candidate
                for candidate in tries
                if candidate.lower() not in names and candidate.lower() not in times_preferred
            )
        names[name.lower()] = name
    return list(names.values())


def _arrow_chunk(cells: Sequence[object]) -> Any:
    """Makes an array of cells. Numbers, dates and truth values keep their type where all cells share it."""
    import pyarrow as pa

    filled = [None if cell is None or (isinstance(cell, str) and not cell) else cell for cell in cells]
    kinds = {type(cell) for cell in filled if cell is not None}
    if len(kinds) < 2 and not any(issubclass(kind, str | list | dict | bytes) for kind in kinds):
        with suppress(OverflowError, pa.ArrowException):
            return pa.array(filled, from_pandas=True)
    return _texts(filled)


def _joined_column(chunks: Sequence[Any]) -> Any:
    """Joins a column's chunks. Plain numbers become numbers, as a regression needs; 007 and a long id stay texts."""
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
    # Codes such as 1.1 and 1.10 would merge as numbers, so then the column stays text.
    return numbers if pc.count_distinct(numbers) == pc.count_distinct(texts) else texts


def _texts(cells: Sequence[object]) -> Any:
    import pyarrow as pa

    return pa.array([as_text(cell) or None for cell in cells], pa.large_string())


def _for_statistics(column: Any) -> Any:
    """Converts a column to numbers, dates or texts, which are all that Stata and SPSS have."""
    import pandas
    import pyarrow as pa
    import pyarrow.compute as pc

    kind = column.type
    is_exact = pa.types.is_integer(kind) and pc.max(pc.abs(column.cast(pa.float64(), safe=False))).as_py() < 1e15
    if is_exact or pa.types.is_floating(kind) or pa.types.is_boolean(kind):
        numbers = column.cast(pa.float64()).to_pandas()
        # Neither program has a number as large as infinity, so such a column becomes text.
        if not (numbers.abs() > LARGEST_NUMBER).any():
            return numbers
    if pa.types.is_date(kind) or (pa.types.is_timestamp(kind) and kind.tz is None):
        return column.cast(pa.timestamp("us"), safe=False).to_pandas()
    # In Stata and SPSS, a NUL character would end the text.
    return pandas.Series([as_text(cell).replace("\0", "\ufffd") for cell in column.to_pylist()], dtype=object)


def write_frame(
    rows: Iterable[Sequence[object]], ending: str, file: IO[bytes], variables: Mapping[str, Variable]
) -> None:
    """Writes a typed file. The first row is the header, and `variables` describe columns from an SPSS or Stata file."""
    import pyarrow as pa
    import pyarrow.parquet

    body = iter(rows)
    header = list(map(str, next(body)))
    carried = {name: variable for name, variable in variables.items() if _can_carry(variable, ending)}
    parts: list[list[Any]] = [[] for _ in header]
    while batch := list(islice(body, ROWS_AT_ONCE)):
        for heading, its_parts, cells in zip(header, parts, zip(*batch, strict=True), strict=True):
            its_parts.extend(map(carried[heading].code_of, cells) if heading in carried else [_arrow_chunk(cells)])
    if ending == ".parquet":
        names = header if len(set(header)) == len(header) else variable_names(header)
        pyarrow.parquet.write_table(pa.table([_joined_column(parts.pop(0)) for _ in header], names), file)
        return

    import pandas
    import pyreadstat

    names = variable_names(header, [name for name, variable in variables.items() if variable.ending == ending])
    if renamed := [f"{heading!r} is {name}" for heading, name in zip(header, names, strict=True) if heading != name]:
        notice(f"A {ending} file cannot take every column's name, so {listing(renamed, most=len(renamed))}.")
    columns = {}
    labels = {}
    described = {}
    for heading, name in zip(header, names, strict=True):
        label = variables[heading].label if heading in variables else heading[:LONGEST_LABEL]
        labels[name] = label[:LONGEST_LABEL] if ending == ".dta" else label
        if heading in carried:
            codes, described[name] = carried[heading].converted(parts.pop(0), ending)
            columns[name] = pandas.Series(codes, dtype=object if str in map(type, codes) else float)
        else:
            columns[name] = _for_statistics(_joined_column(parts.pop(0)))
    try:
        _write_statistics_file(pandas.DataFrame(columns), labels, described, ending, file)
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError) as error:
        raise BenchError(
            f"The {ending} file could not be written ({first_line(error)}). Check the free space here and in the "
            "temporary folder, then repeat the command, which goes on from the labels that it has."
        ) from error


def _can_carry(variable: Variable, ending: str) -> bool:
    """Whether a variable's codes fit the other program.

    Times do not, and Stata has no labels for texts or fractions.
    """
    if ending == variable.ending:
        return True
    has_whole_codes = all(not isinstance(code, str) and code == int(code) for code in variable.value_labels)
    is_time = variable.clock or variable.period
    return ending in STATISTICS_ENDINGS and not is_time and (ending == ".sav" or has_whole_codes)


def _write_statistics_file(
    frame: Any, labels: dict[str, str], variables: Mapping[str, Variable], ending: str, file: IO[bytes]
) -> None:
    import pyreadstat

    longest = {
        name: frame[name].map(lambda cell: len(str(cell).encode())).max() for name in frame.select_dtypes(object)
    }
    if ending == ".dta" and not variables:
        # pandas makes the smaller file, but cannot write formats or missing codes.
        long_texts = [name for name, size in longest.items() if size > LONGEST_FIXED_TEXT]
        frame.to_stata(file, write_index=False, version=118, variable_labels=labels, convert_strl=long_texts)
        return
    if ending == ".sav" and max(longest.values(), default=0) > SPSS_TEXT_BYTES:
        raise InputError(
            f"An SPSS file's cell holds {SPSS_TEXT_BYTES:,} bytes, and a text has more; write a .dta file."
        )
    about: dict[str, Any] = {
        "variable_value_labels": {
            name: dict(variable.value_labels) for name, variable in variables.items() if variable.value_labels
        },
        # A text's format is its width, which the writer works out.
        "variable_format": {
            name: variable.format
            for name, variable in variables.items()
            if not re.match(r"A\d|.*s$|$", variable.format)
        },
    }
    missing = {name: variable.missing for name, variable in variables.items() if variable.missing}
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / f"copy{ending}"
        if ending == ".dta":
            letters = {name: [letter for letter, _ in ranges] for name, ranges in missing.items()}
            pyreadstat.write_dta(frame, path, column_labels=labels, missing_user_values=letters, **about)
        else:
            about["missing_ranges"] = {
                name: [low if low == high else {"lo": low, "hi": high} for low, high in ranges]
                for name, ranges in missing.items()
            }
            about["variable_measure"] = {name: variable.measure for name, variable in variables.items()}
            pyreadstat.write_sav(frame, path, column_labels=labels, row_compress=True, **about)
        with path.open("rb") as written:
            shutil.copyfileobj(written, file)


ENDINGS = (".csv", ".xlsx", *TYPED_ENDINGS)
SHEET_ROWS = 1_048_575
SHEET_COLUMNS = 16_384
SHEET_CELL = 32_767
WIDEST_COLUMN = 70
FIRST_SHEET_DAY = date(1900, 3, 1)
_NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d+)?")
# What XML cannot hold or would change, and the underscore of what would be taken for an escape.
_TO_ESCAPE = re.compile(r"[\x00-\x08\x0b-\x1f\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4})")


def check_fits(path: Path, rows: int, columns: int, long_line: int | None, source: str) -> None:
    """Refuses an output that cannot hold the table. `long_line` is the line of a cell that `fits_a_cell` refuses."""
    ending = path.suffix.lower()
    if ending not in ENDINGS:
        raise InputError(f"The name of {path} must end in {', '.join(ENDINGS)}.")
    for what, number, most in (("rows", rows, SHEET_ROWS), ("columns", columns, SHEET_COLUMNS)):
        if ending == ".xlsx" and number > most:
            raise InputError(f"A workbook holds {most:,} {what}, and there are {number:,}; write a .csv file.")
    if long_line and ending in (".xlsx", ".sav"):
        holder = "A workbook's" if ending == ".xlsx" else "An SPSS file's"
        raise InputError(
            f"{holder} cell holds {SHEET_CELL:,} characters, and {source}, line {long_line}, has more; "
            "write a .csv file."
        )


def write_table(
    output: Output,
    rows: Iterable[Sequence[object]],
    with_mark: bool = False,
    variables: Mapping[str, Variable] | None = None,
    is_for_people: bool = False,
) -> None:
    """Writes rows in the format that the output's name asks for. Excel needs `with_mark` to read a CSV file as UTF-8.

    A workbook that `is_for_people` is laid out for reading and typing in, and holds plain numbers as numbers.
    """
    with output.writing() as file:
        if output.path.suffix.lower() == ".xlsx":
            _write_workbook(rows, file, is_for_people)
            return
        if output.path.suffix.lower() in TYPED_ENDINGS:
            write_frame(rows, output.path.suffix.lower(), file, variables or {})
            return
        file.write(codecs.BOM_UTF8 if with_mark else b"")
        for row in rows:
            cells = (text if _NUMBER.fullmatch(text) else as_text_in_a_sheet(text) for text in map(as_text, row))
            file.write(f"{csv_line(cells)}\n".encode())


def _escaped(text: str) -> str:
    # A reader trims a cell of nothing but white space.
    pattern = r"\s" if text.isspace() else _TO_ESCAPE
    return re.sub(pattern, lambda match: f"_x{ord(match[0]):04X}_", text)


def fits_a_cell(value: object) -> bool:
    """Whether a workbook's cell can hold this. It counts an emoji as two characters, and an escape as seven."""
    text = as_text(value) if isinstance(value, str | list | dict | bytes) else ""
    return 7 * len(text) <= SHEET_CELL or len(_escaped(text).encode("utf-16-le")) <= 2 * SHEET_CELL


def _is_kept_by_a_sheet(value: object) -> bool:
    if isinstance(value, int):
        # A sheet keeps 15 digits of a number, too few for a tweet's id.
        return abs(value) < 1e15
    if not isinstance(value, date | time | timedelta) or getattr(value, "tzinfo", None):
        return False
    is_too_early = isinstance(value, date) and value.toordinal() < FIRST_SHEET_DAY.toordinal()
    return not is_too_early and getattr(value, "microsecond", 0) % 1000 == 0


def _as_numbers(cells: Sequence[object]) -> Sequence[object]:
    """Converts a column's cells to numbers, if all are plain ones. 007 and a long id are not."""
    texts = list(map(as_text, cells))
    if not all(re.fullmatch(r"(-?(0|[1-9]\d{0,8})(\.\d{1,6})?)?", text) for text in texts):
        return cells
    numbers = [(float(text) if "." in text else int(text)) if text else None for text in texts]
    # Codes such as 1.1 and 1.10 would merge as numbers, so then the column stays text.
    return numbers if len(set(numbers)) == len(set(texts)) else cells


def _write_workbook(rows: Iterable[Sequence[object]], file: IO[bytes], is_for_people: bool) -> None:
    from openpyxl import Workbook
    from openpyxl.cell.cell import WriteOnlyCell
    from openpyxl.styles import Alignment
    from openpyxl.utils import get_column_letter
    from openpyxl.writer.excel import ExcelWriter

    book = Workbook(write_only=True)
    sheet = book.create_sheet("labelled")

    wrapped = Alignment(wrap_text=True, vertical="top")
    if is_for_people:
        header, *body = rows
        columns = [_as_numbers(cells) for cells in zip(*body, strict=True)]
        rows = [header, *zip(*columns, strict=True)]
        sheet.freeze_panes = "A2"
        for number, cells in enumerate(zip(*rows, strict=True), 1):
            longest = max(len(as_text(cell)) for cell in cells)
            sheet.column_dimensions[get_column_letter(number)].width = min(WIDEST_COLUMN, longest + 3)

    def cell(value: object) -> object:
        if _is_kept_by_a_sheet(value):
            return value
        if not (text := as_text(value)):
            return None
        # Left to itself, openpyxl would round a number to 16 digits, and take a text for a formula.
        made = WriteOnlyCell(sheet, _escaped(text))
        made.data_type = "n" if isinstance(value, float) and math.isfinite(value) else "s"
        if is_for_people:
            made.alignment = wrapped
        return made

    # After a failure `book.save` leaves the sheet and the archive open, and each prints a traceback when collected.
    try:
        for row in rows:
            sheet.append(list(map(cell, row)))
    except BaseException:
        with suppress(Exception):
            sheet.close()
        raise
    sheet.close()
    with ZipFile(file, "w", ZIP_DEFLATED) as archive:
        ExcelWriter(book, archive).save()
