"""Cells and lines as text, whatever the file stored."""

import math
from collections.abc import Iterator
from pathlib import Path

from bench.errors import InputError

MAX_CELL_CHARACTERS = 5_000_000

Record = tuple[int, list[str]]
"""A row's line number, and its cells in the columns asked for."""


def cell_text(value: object) -> str:
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return ""
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return str(value)


def cell_too_long(name: str, line: int) -> InputError:
    return InputError(f"{name}, line {line}, has a cell over the limit of {MAX_CELL_CHARACTERS:,} characters.")


def text_lines(path: Path, name: str, encoding: str | None) -> Iterator[str]:
    try:
        with path.open(encoding=encoding or "utf-8", newline="") as file:
            yield file.readline().removeprefix("\ufeff")
            yield from file
    except UnicodeError as error:
        raise InputError(
            f"{name} is not {encoding or 'UTF-8'} text. Name its encoding with --encoding (in a card, "
            "`encoding:`); Excel on Windows writes cp1252 or utf-16."
        ) from error
    except LookupError as error:
        raise InputError(f"--encoding '{encoding}' is not a known encoding; try cp1252 or utf-16.") from error
