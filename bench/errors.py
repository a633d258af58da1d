"""Expected failures. Each message is a sentence with the cause and the fix."""

import errno
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches
from importlib import import_module
from typing import Any


class BenchError(Exception):
    """Something could not be done, through no fault in the input."""

    exit_code = 1


class InputError(BenchError):
    """An option, file or model is wrong."""

    exit_code = 2


class NewerFormat(InputError):
    """A file comes from a later release. It is whole, and must be left as it is."""


class NotRun(InputError):
    """There are no results where some are looked for."""


class DataUnavailable(BenchError):
    """A task's files cannot be had; a suite goes on without the task."""


@contextmanager
def damage_explained(name: str, kind: str) -> Iterator[None]:
    """Turns any failure to read a file into a message.

    A library can fail on a damaged file in any way at all, and one that is written in Rust can panic.
    """
    try:
        yield
    except (BenchError, KeyboardInterrupt, SystemExit, GeneratorExit):
        raise
    except BaseException as error:
        if isinstance(error, OSError) and error.filename:
            raise
        raise InputError(
            f"Cannot read {name} as {kind} ({first_line(error)[:200]}); check that it is whole."
        ) from error


def system_failure(error: BaseException) -> str | None:
    """Gives the cause and the fix if the system refused a read or a write.

    Each library words a full disk differently.
    """
    code = getattr(error, "errno", None)
    text = str(error)
    if code in (errno.ENOSPC, errno.EDQUOT) or re.search("No space left|ENOSPC|file write failed|unexpected pos", text):
        return "No space left on device. Free some space (`bench cache list`) or choose another folder"
    if not isinstance(error, OSError):
        return None
    if code in (errno.EACCES, errno.EPERM, errno.EROFS):
        return f"{error.strerror}. Close the file if it is open elsewhere, or choose one that you may use"
    if code in (errno.ENOTDIR, errno.EEXIST):
        return "A file stands where the path needs a folder. Choose another path"
    return f"{error.strerror or text}. Check the path"


def optional_library(module: str, extra: str, purpose: str) -> Any:
    try:
        return import_module(module)
    except ImportError as error:
        raise InputError(
            f"Reading {purpose} needs {module.replace('_', '-')}, which is in the `{extra}` extra; "
            f'in the checkout, run `pip install ".[{extra}]"`.'
        ) from error


def suggestion(word: str, known: Iterable[str]) -> str:
    close = get_close_matches(word.lower(), list(known), n=1)
    return f" Did you mean '{close[0]}'?" if close else ""


def first_line(error: BaseException) -> str:
    return next(iter(str(error).strip().splitlines()), type(error).__name__).rstrip(". ")
