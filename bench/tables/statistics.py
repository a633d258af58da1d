"""Reads SPSS and Stata files, and keeps what they say about each column for the labelled copy."""

import math
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta
from functools import cached_property
from itertools import zip_longest
from string import ascii_lowercase
from typing import Any, NamedTuple, Self

from bench.errors import InputError
from bench.tables.cells import InputTable, TableFile, cell_text
from bench.tables.layout import needed_columns

SPSS_EPOCH = datetime(1582, 10, 14)
STATA_EPOCH = datetime(1960, 1, 1)
PERIODS_A_YEAR = {"w": 52, "m": 12, "q": 4, "h": 2}
"""How many weeks, months, quarters or half-years a year has, by the letter of Stata's format.

Stata counts from 1960.
"""


class Clock(NamedTuple):
    """How a number stands for a time."""

    epoch: datetime
    unit: timedelta
    kind: str


SECOND = timedelta(seconds=1)
MILLISECOND = timedelta(milliseconds=1)
CLOCKS = {
    r"DATETIME|YMDHMS": Clock(SPSS_EPOCH, SECOND, "moment"),
    r"[AEJS]?DATE": Clock(SPSS_EPOCH, SECOND, "day"),
    r"[DM]?TIME": Clock(SPSS_EPOCH, SECOND, "duration"),
    r"%-?t[cC][Hh][HhMmSs:.]*$": Clock(STATA_EPOCH, MILLISECOND, "duration"),
    r"%-?t[cC]": Clock(STATA_EPOCH, MILLISECOND, "moment"),
    r"%-?t?d": Clock(STATA_EPOCH, timedelta(days=1), "day"),
}
"""The kinds of date and time, by the start of their display formats."""


class CodedCell(str):
    """A cell as its program shows it, such as a value label, with the code that the file stores."""

    code: Any
    is_missing: bool

    @classmethod
    def of(cls, shown: str, code: Any, is_missing: bool) -> Self:
        cell = cls(shown)
        cell.code = code
        cell.is_missing = is_missing
        return cell


def is_declared_missing(cell: object) -> bool:
    return isinstance(cell, CodedCell) and cell.is_missing


@dataclass(frozen=True)
class Variable:
    ending: str
    """The kind of file that it is from: `.sav` or `.dta`."""
    label: str
    """Such as the wording of a question."""
    value_labels: Mapping[Any, str]
    missing: Sequence[tuple[Any, Any]]
    """The lowest and highest code of each range that is declared missing. Stata's codes are the letters a to z."""
    format: str
    measure: str
    """SPSS's nominal, ordinal or scale."""

    def is_missing(self, code: Any) -> bool:
        ranges = ((low, high) for low, high in self.missing if isinstance(low, str) == isinstance(code, str))
        return code is not None and any(low <= code <= high for low, high in ranges)

    @cached_property
    def clock(self) -> Clock | None:
        return next((clock for pattern, clock in CLOCKS.items() if re.match(pattern, self.format)), None)

    @cached_property
    def period(self) -> str | None:
        """The letter in `PERIODS_A_YEAR` of the period that its codes count, if any, such as m for months."""
        match = re.match(r"%-?t([wmqh])", self.format)
        return match[1] if match else None

    def name_of_period(self, code: int) -> str:
        """Names the period with this code as Stata shows it, such as 2001m3."""
        years, periods = divmod(code, PERIODS_A_YEAR[str(self.period)])
        return f"{STATA_EPOCH.year + years}{self.period}{periods + 1}"

    def shared_labels(self, codes: Sequence[Any]) -> list[str]:
        """Returns the value labels that several of these codes have."""
        uses = Counter(self.value_labels[code] for code in set(codes) if code in self.value_labels)
        return [label for label, count in uses.items() if count > 1]

    def shown(self, codes: Sequence[Any], keeps_codes_apart: bool) -> Iterator[object]:
        """Shows each code as its value label or as a time. A missing number without a label is shown as nothing."""
        shared = self.shared_labels(codes) if keeps_codes_apart else []
        labelled = {
            code: CodedCell.of(
                f"{label} ({cell_text(code)})" if label in shared else label, code, self.is_missing(code)
            )
            for code, label in self.value_labels.items()
        }
        for code in codes:
            if code in labelled:
                yield labelled[code]
            elif self.is_missing(code):
                yield CodedCell.of(code if isinstance(code, str) and self.ending == ".sav" else "", code, True)
            elif self.period and code is not None and math.isfinite(code):
                yield CodedCell.of(self.name_of_period(math.floor(code)), code, False)
            else:
                yield _as_time(code, self.clock) if self.clock else code

    def code_of(self, cell: object) -> Any:
        """Returns the code from which `shown` made this cell."""
        if isinstance(cell, CodedCell):
            return cell.code
        if not self.clock or not isinstance(cell, date | time | timedelta):
            return cell
        if isinstance(cell, time):
            cell = datetime.combine(self.clock.epoch, cell)
        elif type(cell) is date:
            cell = datetime.combine(cell, time())
        passed: Any = cell - self.clock.epoch if isinstance(cell, datetime) else cell
        return passed / self.clock.unit

    def converted(self, codes: Sequence[Any], ending: str) -> tuple[Sequence[Any], "Variable"]:
        """Returns the codes and the variable for a file of this ending.

        SPSS's missing numbers become Stata's .a to .z, and Stata's letters become numbers below all the others.
        """
        if ending == self.ending:
            return codes, self
        in_use = {*codes, *self.value_labels}
        missing = sorted(filter(self.is_missing, in_use))
        if ending == ".sav":
            lowest = min([0, *(code for code in in_use if isinstance(code, int | float))])
            new: dict[Any, Any] = {letter: math.floor(lowest) - 1 - index for index, letter in enumerate(missing)}
            ranges = [(min(new.values()), max(new.values()))] if new else []
        else:
            # Stata has no missing code for a text but the empty one, and only 26 for numbers.
            letters = [] if str in map(type, missing) else list(ascii_lowercase[: len(missing)])
            new = dict(zip_longest(missing, letters))
            ranges = [(letter, letter) for letter in letters]
        labels = {new.get(code, code): label for code, label in self.value_labels.items()}
        labels = {
            int(code) if type(code) is float else code: label for code, label in labels.items() if code is not None
        }
        return [new.get(code, code) for code in codes], Variable(ending, self.label, labels, ranges, "", "unknown")


def _as_time(code: Any, clock: Clock) -> object:
    """Converts a number to a date or time.

    pyreadstat would wrap a duration at 24 hours, and fail on a code like 99999999.
    """
    try:
        passed = code * clock.unit
        moment = clock.epoch + passed
    except (OverflowError, TypeError, ValueError):
        return code
    if clock.kind == "duration":
        return moment.time() if passed.days == 0 else passed
    return moment.date() if clock.kind == "day" and moment.time() == time() else moment


def read_statistics_file(file: TableFile) -> InputTable:
    """Reads an SPSS or Stata file.

    A code is read as its value label. One that is declared missing is empty, unless it is only to be copied.
    """
    variables, codes = _read_variables(file)
    wanted = needed_columns(list(variables), file.wanted, file.name)
    notes = [
        f"in {file.name}, several codes of '{name}' have the value label '{label}', and are read as one"
        for name in wanted
        for label in variables[name].shared_labels(codes[name])
    ]
    columns = (variable.shown(codes[name], name not in wanted) for name, variable in variables.items())
    return InputTable(list(variables), enumerate(zip(*columns, strict=True), 1), notes, variables)


def _is_stata(file: TableFile) -> bool:
    return file.name.lower().endswith(".dta")


def _says_its_encoding(file: TableFile) -> bool:
    with file.path.open("rb") as content:
        return not _is_stata(file) or bool(re.search(rb"<release>(11[89]|12)", content.read(40)))


def _decoded(stored: bytes, file: TableFile) -> str:
    # A Stata file from before version 14 does not name its encoding, and programs write either UTF-8 or cp1252.
    for encoding in [file.source.encoding] if file.source.encoding else ["utf-8", "cp1252"]:
        with suppress(UnicodeError, LookupError):
            return stored.decode(encoding)
    raise InputError(f"{file.name} is not {encoding} text. Name its encoding with {file.encoding_option}.")


def _read_variables(file: TableFile) -> tuple[dict[str, Variable], dict[str, list[Any]]]:
    """Returns each column's `Variable` and its codes, both by the column's name."""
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
