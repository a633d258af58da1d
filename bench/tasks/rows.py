"""Turns cells into keyed, labelled rows. These are steps 1 to 3 of preparing rows in docs/protocol.md."""

import re
import sys
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple

from bench.errors import InputError
from bench.storage import text_digest
from bench.tables.cells import Record
from bench.tasks.card import Card, Filter, Label


class Row(NamedTuple):
    """The field order is the protocol's sort order."""

    key: str
    label: str
    group: str
    texts: tuple[str, ...]


class Place(NamedTuple):
    file: str
    line: int

    def __str__(self) -> str:
        return f"{self.file}, line {self.line}"


@dataclass
class Dropped:
    counts: Counter[str] = field(default_factory=Counter)
    first_place: dict[str, str] = field(default_factory=dict)
    by_filters: int = 0
    by_other_columns: bool = False
    other_classes: list[tuple[int, Row]] = field(default_factory=list)
    """With its line, each row that only its label keeps out. It is still a vote on its text."""


def columns_of(card: Card) -> list[str]:
    """Lists the text, label, group and filter columns, in the order in which `make_rows` takes their cells."""
    return [*card.text, card.label.column, *card.group_columns, *(test.column for test in card.filters)]


@lru_cache(maxsize=4096)
def class_name(cell: str) -> str:
    visible = re.sub("[\u200b\u2060\ufeff]", "", cell)
    return without_zero_fraction(unicodedata.normalize("NFC", visible.strip().lower()))


def without_zero_fraction(cell: str) -> str:
    whole = re.fullmatch(r"(-?\d+)(?:\.0+|,00?)", cell)
    return whole[1] if whole else cell


def key_of(texts: Sequence[str]) -> str:
    return text_digest("\x1f".join(texts))


def failed_filters(card: Card, cells: Sequence[str]) -> set[str]:
    """Returns the columns whose filters leave this record out."""
    tests = zip(card.filters, cells[len(card.text) + 1 + len(card.group_columns) :], strict=False)
    return {test.column for test, cell in tests if not _passes(test, cell)}


def make_rows(card: Card, records: Iterable[Record], name: str, dropped: Dropped) -> Iterator[tuple[int, Row]]:
    """Turns records into rows, and yields each with its line."""
    sides = len(card.text)
    first_filter = sides + 1 + len(card.group_columns)
    any_label = Label(column=card.label.column, missing=card.label.missing)
    for line, cells in records:
        failed = failed_filters(card, cells)
        dropped.by_filters += bool(failed)
        if failed - {card.label.column}:
            dropped.by_other_columns |= bool(cells[sides].strip())
            continue
        texts = tuple(map(str.strip, cells[:sides]))
        group = sys.intern(_group(cells[sides + 1 : first_filter]))
        try:
            label = _label(any_label if failed else card.label, class_name(cells[sides]))
            key = key_of(texts)
        except ValueError as error:
            raise InputError(f"{name}, line {line}: {error}.") from error
        if failed:
            if label and all(texts) and (group or not card.group):
                dropped.other_classes.append((line, Row(key, label, group, texts)))
            continue
        if label is None:
            continue
        if not all(texts) or not label or (card.group and not group):
            reason = "an empty text" if not all(texts) else "no label" if not label else "no group"
            dropped.counts[reason] += 1
            dropped.first_place.setdefault(reason, f"{name}, line {line}")
            continue
        yield line, Row(key, label, group, texts)


def _group(cells: Sequence[str]) -> str:
    """Names a row's group.

    One group column holds a name, so letter case counts. Several columns hold a person's answers, so it does not.
    """
    parts = [without_zero_fraction(cell.strip()) for cell in cells]
    if len(parts) == 1:
        return parts[0]
    return "\x1f".join(parts).lower() if any(parts) else ""


def _passes(test: Filter, cell: str) -> bool:
    if test.words_below is not None:
        return len(cell.split()) < test.words_below
    if test.none_of is not None:
        return class_name(cell) not in map(class_name, test.none_of)
    allowed = [str(test.equals)] if test.one_of is None else test.one_of
    return class_name(cell) in map(class_name, allowed)


def _label(rule: Label, value: str) -> str | None:
    """Returns a cell's class. It is empty for a blank cell, and None for a number that the rule leaves out."""
    if value in map(class_name, rule.missing):
        return ""
    if value and rule.ranges:
        if not re.fullmatch(r"-?\d+(\.\d+)?", value):
            raise ValueError(f"'{value[:40]}' in the column '{rule.column}' is not a number")
        spans = rule.ranges.items()
        return next((name for name, span in spans if span.bounds[0] < float(value) < span.bounds[1]), None)
    if value and rule.classes and value not in map(class_name, rule.classes):
        raise ValueError(f"the label '{value[:40]}' is not one of the classes {', '.join(rule.classes)}")
    return value
