"""Reads SPSS and Stata files."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import suppress
from datetime import datetime, timedelta
from typing import Any, NamedTuple

from bench.data.cells import Table, TableFile, cell_text
from bench.data.layout import needed_columns
from bench.errors import InputError

SPSS_EPOCH, STATA_EPOCH = datetime(1582, 10, 14), datetime(1960, 1, 1)
_FORMATS = (
    # A display format, when its numbers count from, their unit in seconds, and what they are.
    (r"DATETIME|YMDHMS", SPSS_EPOCH, 1, "moment"),
    (r"[AEJS]?DATE", SPSS_EPOCH, 1, "day"),
    (r"[DM]?TIME", SPSS_EPOCH, 1, "duration"),
    (r"%-?t[cC][Hh][HhMmSs:.]*$", STATA_EPOCH, 0.001, "duration"),
    (r"%-?t[cC]", STATA_EPOCH, 0.001, "moment"),
    (r"%-?t?d", STATA_EPOCH, 86_400, "day"),
)


class Variable(NamedTuple):
    name: str
    values: list[Any]
    labels: Mapping[Any, str]
    missing: list[Any]
    format: str


def read_statistics_file(file: TableFile) -> Table:
    """A code is read as its value label. One that is declared missing is empty, unless it is only to be copied."""
    variables = _read_variables(file)
    names = [variable.name for variable in variables]
    wanted = [variable for variable in variables if variable.name in needed_columns(names, file.wanted, file.name)]
    notes = [
        f"in {file.name}, several codes of '{variable.name}' have the value label '{label}', and are read as one"
        for variable in wanted
        for label in _shared_labels(variable)
    ]
    missing = {cell_text(variable.labels.get(code, code)) for variable in wanted for code in variable.missing}
    columns = (_as_shown(variable, keeps_codes_apart=variable not in wanted) for variable in variables)
    return Table(names, enumerate(zip(*columns, strict=True), 1), notes, missing)


def _shared_labels(variable: Variable) -> list[str]:
    uses = Counter(variable.labels[code] for code in set(variable.values) if code in variable.labels)
    return [label for label, codes in uses.items() if codes > 1]


def _as_shown(variable: Variable, keeps_codes_apart: bool) -> Iterator[object]:
    shared = _shared_labels(variable) if keeps_codes_apart else []
    labels = {
        code: f"{label} ({cell_text(code)})" if label in shared else label for code, label in variable.labels.items()
    }
    clock = next((rest for pattern, *rest in _FORMATS if re.match(pattern, variable.format)), None)
    for value in variable.values:
        yield labels[value] if value in labels else _as_time(value, *clock) if clock else value


def _as_time(value: Any, epoch: Any, unit: Any, kind: Any) -> object:
    """pyreadstat's own conversion wraps a duration at 24 hours, and fails on a code such as 99999999."""
    try:
        passed = timedelta(seconds=value * unit)
        moment = epoch + passed
    except (OverflowError, TypeError, ValueError):
        return value
    if kind == "duration":
        return moment.time() if passed.days == 0 else passed
    return moment.date() if kind == "day" else moment


def _is_stata(file: TableFile) -> bool:
    return file.name.lower().endswith(".dta")


def _says_its_encoding(file: TableFile) -> bool:
    with file.path.open("rb") as content:
        return not _is_stata(file) or bool(re.search(rb"<release>(11[89]|12)", content.read(40)))


def _decoded(stored: bytes, file: TableFile) -> str:
    # Programs fill a Stata file from before version 14 with either.
    for encoding in [file.source.encoding] if file.source.encoding else ["utf-8", "cp1252"]:
        with suppress(UnicodeError, LookupError):
            return stored.decode(encoding)
    raise InputError(f"{file.name} is not {encoding} text. Name its encoding with {file.encoding_option}.")


def _read_variables(file: TableFile) -> list[Variable]:
    import pyreadstat

    # The reader knows few of Python's encodings, so it is asked for Latin-1, which keeps the bytes.
    is_raw = file.source.encoding or not _says_its_encoding(file)

    def decoded(value: Any) -> Any:
        return _decoded(value.encode("latin-1"), file) if is_raw and isinstance(value, str) else value

    read = pyreadstat.read_dta if _is_stata(file) else pyreadstat.read_sav
    options: dict[str, Any] = {"encoding": "ISO-8859-1" if is_raw else None, "output_format": "dict"}
    as_stored = {decoded(name): name for name in read(file.path, metadataonly=True, **options)[1].column_names}
    names = [as_stored[name] for name in needed_columns(list(as_stored), file.wanted, file.name, file.every_column)]
    options |= {"usecols": names, "user_missing": file.every_column, "disable_datetime_conversion": True}
    columns, about = read(file.path, **options)
    return [
        Variable(
            decoded(name),
            list(map(decoded, columns[name])),
            {decoded(code): decoded(label) for code, label in about.variable_value_labels.get(name, {}).items()},
            [decoded(span["lo"]) for span in about.missing_ranges.get(name, ())],
            about.original_variable_types.get(name) or "",
        )
        for name in names
    ]
