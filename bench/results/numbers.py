"""Lists of layers, seeds and sizes, as people type them."""

import re
from collections.abc import Iterable
from typing import Any

from bench.errors import InputError
from bench.results.schema import Layers

MAX_LISTED = 1000
Numbers = str | int | Iterable[int]


def parse_numbers(given: Numbers, option: str) -> list[int]:
    """`0-4`, `1,6,12` or a list, sorted and without repeats."""
    text = str(given) if isinstance(given, str) or not isinstance(given, Iterable) else ",".join(map(str, given))
    numbers: set[int] = set()
    for part in re.split(r"\s*,\s*|\s+", re.sub(r"\s*-\s*", "-", text).strip(", ")):
        span = re.fullmatch(r"(\d{1,9})(?:-(\d{1,9}))?", part)
        listed = range(int(span[1]), int(span[2] or span[1]) + 1) if span else range(0)
        if not listed:
            raise InputError(f"{option} takes whole numbers such as 1,6,12 or 0-4, not '{text}'.")
        if len(numbers) + len(listed) > MAX_LISTED:
            raise InputError(f"{option} lists more than the limit of {MAX_LISTED:,} numbers.")
        numbers.update(listed)
    return sorted(numbers)


def parse_layers(given: Numbers) -> Layers:
    word: Any = str(given).lower()
    return word if word in ("whole", "last", "all") else parse_numbers(given, "--layers (whole, last, all or numbers)")
