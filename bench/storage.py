"""Where files live, how they are named by content, and how they are written whole or not at all."""

import hashlib
import json
import os
import uuid
import zipfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any

from bench.console import notice
from bench.errors import BenchError, InputError, system_failure

PARTIAL_SUFFIX = ".partial"
DATA_SETS_FOLDER = "sociobench-datasets"
"""In the cache's downloads. `datasets` fills it as it likes, so only this name shows whose it is."""


def cache_dir() -> Path:
    from platformdirs import user_cache_path

    return Path(os.environ.get("BENCH_CACHE_DIR") or user_cache_path("sociobench")).expanduser()


def cache_folder(kind: str) -> Path:
    """For its owner alone, since the cache holds her texts. A root that she chose keeps its permissions."""
    folder = cache_dir() / kind
    # A cache that cannot be changed can still be read, and a write to it says what is wrong.
    with suppress(OSError):
        for each in (folder.parent, folder):
            each.mkdir(0o700, parents=True, exist_ok=True)
        folder.chmod(0o700)
    return folder


def shipped(name: str) -> Path:
    """A top-level folder of the repository, which a wheel carries inside the package."""
    package = Path(__file__).parent
    in_wheel = package / "_shipped"
    return (in_wheel if in_wheel.is_dir() else package.parent) / name


def digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


def text_digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def check_is_plain(path: Path) -> None:
    """`new/../mine.csv` seems not to exist, and turns into her file once `new` has been made."""
    if any(part.name == ".." and not part.exists() for part in (path, *path.parents)):
        raise InputError(f"{path} goes through a folder that does not exist; write it as {os.path.normpath(path)}.")


@contextmanager
def replacing(path: Path, scratch: Path | None = None, mode: int = 0o666) -> Iterator[Path]:
    """Yields a scratch file that becomes `path` only if the block succeeds.

    The new file has at most the permissions of `mode`, and at most those of the file that it replaces.
    """
    check_is_plain(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = scratch or path.with_name(f".{uuid.uuid4().hex}{PARTIAL_SUFFIX}")
    if path.is_relative_to(cache_dir()):
        mode = 0o600
    try:
        scratch.unlink(missing_ok=True)
        scratch.touch(mode & permissions_of([path]))
        yield scratch
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


def permissions_of(paths: Iterable[Path | None]) -> int:
    """Read and write for the owner, and for other people only what every one of these files allows them."""
    mode = 0o666
    for path in paths:
        if path and path.exists():
            mode &= path.stat().st_mode
    return mode | 0o600


@contextmanager
def writing(path: Path, scratch: Path | None = None, mode: int = 0o666) -> Iterator[IO[bytes]]:
    """As `replacing`, with the file open, and a failure put into words."""
    try:
        with replacing(path, scratch, mode) as unfinished, unfinished.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
    except OSError as error:
        raise cannot_write(path, error) from error


def cannot_write(path: Path, error: OSError) -> BenchError:
    return BenchError(
        f"Could not write {path}: {system_failure(error)}, then repeat the command; finished work is kept."
    )


def write_text(path: Path, text: str) -> None:
    with writing(path) as file:
        file.write(text.encode())


def write_arrays(path: Path, arrays: dict[str, Any]) -> None:
    import numpy as np

    with writing(path) as file:
        np.savez(file, **arrays)


def read_arrays(path: Path, *names: str) -> dict[str, Any] | None:
    """A cache file's arrays, by default all. None if it is absent, or damaged, in which case it is deleted."""
    import numpy as np

    try:
        # An .npz file is a zip archive, so reading an array verifies its CRC.
        with path.open("rb") as file, np.load(file) as archive:
            return {name: archive[name] for name in names or archive}
    except (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile, RuntimeError):
        if path.exists():
            notice(f"The cache file {path.name} is damaged; making it again.")
            path.unlink(missing_ok=True)
        return None


def _note_path(kind: str, key: Any) -> Path:
    return cache_folder(kind) / f"{digest(key)[:32]}.json"


def recall(kind: str, key: Any) -> Any:
    """A value saved by `remember`, or None if it is absent or damaged."""
    try:
        note = json.loads(_note_path(kind, key).read_bytes())
        return note["value"] if note["checksum"] == digest(note["value"]) else None
    except (OSError, ValueError, KeyError, TypeError):
        return None


def remember(kind: str, key: Any, value: Any) -> None:
    write_text(_note_path(kind, key), json.dumps({"checksum": digest(value), "value": value}))


def remembered(kind: str, key: Any, compute: Callable[[], Any]) -> Any:
    value = recall(kind, key)
    if value is None:
        value = compute()
        remember(kind, key, value)
    return value
