"""Reads JSON: an object on each line, or one array of objects."""

import json
from collections import Counter
from collections.abc import Iterator
from functools import partial
from typing import Any

from bench.data.cells import MAX_LINE_CHARACTERS, Table, TableFile, check_not_mostly_empty, text_lines
from bench.data.layout import column_key, column_positions, has_columns
from bench.errors import InputError

DEEPEST_PATH = 10
_ABSENT = object()


def read_json(file: TableFile) -> Table:
    names = list(file.wanted)
    if file.every_column:
        uses, rows = Counter[str](), 0
        for _, record in _objects(file):
            uses.update(record.keys())
            rows += 1
        check_not_mostly_empty(rows, len(uses), uses.total(), file.name, "give its rows the same keys")
        keys = list(uses)
        names = keys + [name for name in file.wanted if "." in name and not has_columns(keys, [name])]
    return Table(names, _rows(file, names))


def paths_in(value: object, path: str) -> Iterator[str]:
    """The dotted path of each plain value inside this one. A list of one item needs no number."""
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
    found = (_at_path(item, steps) for item in value if isinstance(item, dict))
    return [item for item in found if item is not _ABSENT] or _ABSENT


def _rows(file: TableFile, names: list[str]) -> Iterator[tuple[int, list[object]]]:
    seen: dict[str, None] = {}
    wanted, found = set(map(column_key, file.wanted)), set()
    keys = [key if key in wanted else None for key in map(column_key, names)]
    for line, record in _objects(file):
        values = []
        for name, key in zip(names, keys, strict=True):
            value = _in_object(record, name) if key else record.get(name)
            if value is _ABSENT:
                value = _at_path(record, name.split(".")) if "." in name else _ABSENT
            if key and value is not _ABSENT:
                found.add(key)
            values.append(None if value is _ABSENT else value)
        if not wanted <= found and len(seen) < 50:
            seen |= dict.fromkeys(path for key, value in record.items() for path in paths_in(value, key))
        yield line, values
    if lacking := [name for name in file.wanted if column_key(name) not in found]:
        column_positions(list(seen), lacking, file.name)


def _objects(file: TableFile) -> Iterator[tuple[int, dict[str, Any]]]:
    """In an array, a row's place stands for its line."""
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
