"""Reads SPSS and Stata files."""

import re
from contextlib import suppress
from typing import Any

from bench.data.cells import Table, TableFile
from bench.data.layout import needed_columns
from bench.data.variables import Variable
from bench.errors import InputError


def read_statistics_file(file: TableFile) -> Table:
    """A code is read as its value label. One that is declared missing is empty, unless it is only to be copied."""
    variables, codes = _read_variables(file)
    wanted = needed_columns(list(variables), file.wanted, file.name)
    notes = [
        f"in {file.name}, several codes of '{name}' have the value label '{label}', and are read as one"
        for name in wanted
        for label in variables[name].shared_labels(codes[name])
    ]
    columns = (variable.shown(codes[name], name not in wanted) for name, variable in variables.items())
    return Table(list(variables), enumerate(zip(*columns, strict=True), 1), notes, variables)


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


def _read_variables(file: TableFile) -> tuple[dict[str, Variable], dict[str, list[Any]]]:
    """By each column's name, what the file says of it, and its codes."""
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
    variables = {
        decoded(name): Variable(
            ".dta" if _is_stata(file) else ".sav",
            decoded(about.column_names_to_labels.get(name) or ""),
            {decoded(code): decoded(label) for code, label in about.variable_value_labels.get(name, {}).items()},
            [(decoded(span["lo"]), decoded(span["hi"])) for span in about.missing_ranges.get(name, ())]
            + [(letter, letter) for letter in about.missing_user_values.get(name, ())],
            about.original_variable_types.get(name) or "",
            about.variable_measure.get(name) or "unknown",
        )
        for name in names
    }
    return variables, {decoded(name): list(map(decoded, columns[name])) for name in names}
