"""Notices and progress, on standard error so that standard output holds only results."""

import os
import re
import shlex
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

NAMED_AT_MOST = 12

_said: set[str] = set()


def forget_notices() -> None:
    """Lets a new run repeat the notices that are given only once."""
    _said.clear()


def notice(message: str, *, once: bool = False) -> None:
    from tqdm import tqdm

    if once and message in _said:
        return
    if once:
        _said.add(message)
    if sys.stderr.isatty():
        tqdm.write(message, file=sys.stderr)
    else:
        # tqdm would draw every open bar again, into the log.
        print(message, file=sys.stderr)


@contextmanager
def output_to_standard_error() -> Iterator[None]:
    """Diverts what compiled libraries print, as torch does when it connects several processes."""
    sys.stdout.flush()
    standard_output = os.dup(1)
    os.dup2(2, 1)
    try:
        yield
    finally:
        sys.stdout.flush()
        os.dup2(standard_output, 1)
        os.close(standard_output)


def progress(description: str, total: float | None, unit: str) -> Any:
    """Makes a progress bar, which redraws on a terminal and adds a line a minute to a log."""
    from tqdm import tqdm

    pause = 0.1 if sys.stderr.isatty() else 60
    return tqdm(
        desc=description,
        total=total,
        unit=unit,
        unit_scale=not total or total >= 10_000,
        leave=False,
        file=sys.stderr,
        delay=pause,
        mininterval=pause,
        maxinterval=max(pause, 10),
    )


def command_line(*words: object) -> str:
    """Quotes words as a command for the user to type.

    It prefers double quotes, which Windows' Command Prompt knows too.
    """

    def quoted(word: str) -> str:
        if re.fullmatch(r"[\w./:@+=,-]+", word):
            return word
        is_expanded_in_double_quotes = re.search(r'["$`!\\\n]', word)
        return shlex.quote(word) if is_expanded_in_double_quotes and sys.platform != "win32" else f'"{word}"'

    return " ".join(quoted(str(word)) for word in words)


def readable_size(count: float) -> str:
    return f"{count / 1e9:.1f} GB" if count >= 1e9 else f"{count / 1e6:.1f} MB"


def readable_time(seconds: float) -> str:
    for unit, length in (("days", 86_400), ("h", 3_600), ("min", 60)):
        if seconds >= 2 * length:
            return f"{seconds / length:.0f} {unit}"
    return f"{seconds:.0f} s"


def short_count(count: float) -> str:
    for unit, size in (("B", 1e9), ("M", 1e6), ("k", 1e3)):
        if count >= size:
            return f"{float(f'{count / size:.3g}'):g}{unit}"
    return f"{count:g}"


def listing(names: Sequence[str], word: str = "and", most: int = NAMED_AT_MOST) -> str:
    if len(names) > most:
        names = [*names[: most - 1], f"{len(names) - most + 1} more"]
    return f"{', '.join(names[:-1])} {word} {names[-1]}" if len(names) > 1 else "".join(names)
