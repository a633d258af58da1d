"""Turns what a caller may pass, one value or several, into what a command line gives."""

import os
from collections.abc import Iterable
from typing import Any

from bench.cards.own_data import split_labels

Name = str | os.PathLike[str]


def as_list(given: Name | Iterable[Name] | None) -> list[str]:
    return [] if given is None else list(map(str, [given] if isinstance(given, str | int | os.PathLike) else given))


def as_labels(given: str | Iterable[Any]) -> list[str]:
    return split_labels(given) if isinstance(given, str) else as_list(given)


def as_name(name: Name | None) -> str | None:
    return None if name is None else str(name)
