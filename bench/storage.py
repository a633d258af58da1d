"""Where files live, how they are written whole or not at all, and what the cache holds.

BENCH_CACHE_DIR may be shared, so only files that sociobench wrote are ever counted or deleted.
"""

import hashlib
import json
import os
import re
import uuid
import zipfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

from bench.console import notice
from bench.errors import BenchError, InputError, system_failure

PARTIAL_SUFFIX = ".partial"
DATA_SETS_FOLDER = "sociobench-datasets"
"""The `datasets` library's folder in the cache's downloads. It names the files, so all in there count as ours."""


def cache_dir() -> Path:
    from platformdirs import user_cache_path

    return Path(os.environ.get("BENCH_CACHE_DIR") or user_cache_path("sociobench")).expanduser()


def cache_folder(kind: str) -> Path:
    """Makes a folder of the cache, for its owner alone, since it holds texts.

    A root that the user chose keeps its mode.
    """
    folder = cache_dir() / kind
    # A cache that cannot be changed can still be read, and a write to it says what is wrong.
    with suppress(OSError):
        for level in (folder.parent, folder):
            level.mkdir(0o700, parents=True, exist_ok=True)
        folder.chmod(0o700)
    return folder


def shipped(name: str) -> Path:
    """Finds a top-level folder of the repository, which a wheel carries inside the package."""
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
    """Refuses a path such as `new/../mine.csv`, which seems not to exist, and is the user's file once `new` is made."""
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
    """Returns a mode that lets the owner read and write, and other people do only what all these files allow them."""
    mode = 0o666
    for path in paths:
        if path and path.exists():
            mode &= path.stat().st_mode
    return mode | 0o600


@contextmanager
def writing(path: Path, scratch: Path | None = None, mode: int = 0o666) -> Iterator[IO[bytes]]:
    """Works as `replacing` does, but yields the open file, and puts a failure into words."""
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
    """Reads a cache file's arrays, by default all. None if the file is absent or damaged; a damaged one is deleted."""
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


def cache_path(kind: str, key: Any, ending: str = "") -> Path:
    return cache_folder(kind) / f"{digest(key)[:32]}{ending}"


def recall(kind: str, key: Any) -> Any:
    """Returns a value saved by `remember`, or None if it is absent or damaged."""
    try:
        note = json.loads(cache_path(kind, key, ".json").read_bytes())
        return note["value"] if note["checksum"] == digest(note["value"]) else None
    except (OSError, ValueError, KeyError, TypeError):
        return None


def remember(kind: str, key: Any, value: Any) -> None:
    write_text(cache_path(kind, key, ".json"), json.dumps({"checksum": digest(value), "value": value}))


def remembered(kind: str, key: Any, compute: Callable[[], Any]) -> Any:
    value = recall(kind, key)
    if value is None:
        value = compute()
        remember(kind, key, value)
    return value


REMADE = {
    "rows": "prepared rows",
    "words": "scores of word counts and typing",
    "corpus": "vectors of the corpora that were labelled",
    "signatures": "samples of vectors that tell functions of one name apart",
    "finetune": "finished fine-tuning trials",
    "models": "model look-ups",
    "outputs": "checksums of files that may be written again",
    "machine": "kernel and precision choices",
}
KEPT = {
    "downloads": "downloaded data",
    "added": "files from `bench data add`",
    "terms": "accepted terms",
    "corpora": "hashes of the texts that models were adapted on",
}
_BINARY = ("words", "corpus", "signatures", "corpora")
_DIGEST = "[0-9a-f]{32}"


@dataclass(frozen=True)
class CacheEntry:
    kind: str
    about: str
    folder: Path
    files: list[Path]

    @property
    def size(self) -> int:
        return sum(file.lstat().st_size for file in self.files)

    def remove(self) -> None:
        for file in self.files:
            file.unlink(missing_ok=True)
        emptied = {parent for file in self.files for parent in file.parents if parent.is_relative_to(self.folder)}
        for folder in sorted(emptied, reverse=True):
            # A folder that still holds anything stays.
            with suppress(OSError):
                folder.rmdir()


def cache_entries() -> list[CacheEntry]:
    root = cache_dir()
    entries = [
        CacheEntry("features", _model_of(folder), folder, _files(folder, "*", _is_features))
        for folder in sorted(root.glob("features/" + "[0-9a-f]" * 32))
    ]
    for kind, about in (REMADE | KEPT).items():
        folder = root / kind
        if kind == "downloads":
            files = _files(folder, "[0-9a-f]" * 12 + "/*") + _files(folder / DATA_SETS_FOLDER, "**/*")
        elif kind == "added":
            files = _files(folder, "*/*")
        else:
            files = _files(folder, "*", _is_note if kind not in _BINARY else _is_binary)
        entries.append(CacheEntry(kind, about, folder, files))
    return [entry for entry in entries if entry.files]


def _files(folder: Path, pattern: str, is_ours: Callable[[Path], object] = bool) -> list[Path]:
    files = (path for path in folder.glob(pattern) if path.is_file())
    return [path for path in files if is_ours(path) or re.fullmatch(rf"\.{_DIGEST}\{PARTIAL_SUFFIX}", path.name)]


def _is_features(path: Path) -> object:
    return re.fullmatch(r"about\.json|\d+-[0-9a-f]{8}\.npz", path.name)


def _is_binary(path: Path) -> object:
    return re.fullmatch(rf"{_DIGEST}\.(npz|u64)", path.name)


def _is_note(path: Path) -> bool:
    """Whether `remember` wrote this file."""
    if not re.fullmatch(rf"{_DIGEST}\.json", path.name):
        return False
    with path.open("rb") as note:
        return bool(re.match(rb'\{"checksum": "[0-9a-f]{64}", "value"', note.read(100)))


def _model_of(folder: Path) -> str:
    with suppress(OSError, ValueError, KeyError):
        return json.loads((folder / "about.json").read_bytes())["model"]
    return "unknown model"
