"""The one rule for writing where a user keeps files.

sociobench replaces a file only if it wrote that file for the same purpose, and nobody has changed it since. Any other
file that is in the way is kept: the command is refused or, where sociobench chose the name, the file is renamed.
A file appears whole or not at all, one run at a time writes it, and it is as private as the files that it came from.
"""

import hashlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import IO

from bench.console import listing, notice
from bench.errors import InputError
from bench.storage import (
    PARTIAL_SUFFIX,
    cannot_write,
    check_is_plain,
    file_digest,
    permissions_of,
    recall,
    remember,
    replacing,
    text_digest,
    writing,
)


def hidden_beside(path: Path, ending: str) -> Path:
    return path.resolve().with_name(f".{path.resolve().name[:100]}{ending}")


@contextmanager
def claiming(path: Path) -> Iterator[None]:
    """Refuses a second run that would write this file or folder. The system frees a killed run's claim."""
    from filelock import FileLock, Timeout

    lock = FileLock(hidden_beside(path, ".lock"))
    try:
        lock.acquire(blocking=False)
    except Timeout:
        raise InputError(f"Another run is writing {path}; wait for it to end, or choose another name.") from None
    try:
        yield
    finally:
        # Windows cannot remove an open file, so there it is `release` that removes the lock file.
        with suppress(OSError):
            Path(lock.lock_file).unlink()
        lock.release()


def _set_aside(path: Path) -> Path:
    names = (path.with_stem(f"{path.stem}-edited-{number}") for number in count(1))
    return path.rename(next(name for name in names if not name.exists()))


@dataclass(frozen=True)
class Output:
    """One file. The cache remembers the checksum and the purpose of each that was written."""

    path: Path
    purpose: str
    """Such as "labelled corpus"."""
    inputs: Sequence[Path | None] = ()
    """The files that it is made from."""

    def _is_replaceable(self) -> bool:
        if not self.path.exists() or not self.path.stat().st_size:
            return True
        return recall("outputs", file_digest(self.path)) == self.purpose

    def _check_is_no_input(self) -> None:
        if self.path.exists() and any(path and path.exists() and self.path.samefile(path) for path in self.inputs):
            raise InputError(f"{self.path} is one of the inputs; choose another name for the output.")

    def check(self) -> None:
        check_is_plain(self.path)
        self._check_is_no_input()
        if not self._is_replaceable():
            raise InputError(f"{self.path} exists, and may hold your own work; choose another name for the output.")

    def clear(self) -> None:
        """Frees a name that sociobench chose: an unchanged earlier output is removed, and any other file renamed."""
        self._check_is_no_input()
        if self._is_replaceable():
            self.path.unlink(missing_ok=True)
        else:
            notice(f"{self.path.name} was edited since it was written, so it is kept as {_set_aside(self.path)}.")

    @contextmanager
    def writing(self) -> Iterator[IO[bytes]]:
        # The scratch file always has this name, so the next run takes away what a killed one left.
        scratch = hidden_beside(self.path, PARTIAL_SUFFIX)
        self.check()
        with claiming(scratch), writing(self.path.resolve(), scratch, permissions_of(self.inputs)) as file:
            yield file
            file.flush()
            remember("outputs", file_digest(scratch), self.purpose)
            # The user may have saved a file there while this one was being made.
            self.check()

    def write(self, content: bytes) -> None:
        with self.writing() as file:
            file.write(content)


@dataclass(frozen=True)
class OutputFolder:
    """Files that are written together, such as a report's. A hidden list in the folder has their checksums."""

    path: Path
    kind: str
    """Such as "report"."""
    subject: str = ""
    """What the files are about. A folder of the same kind but on another subject is not replaced."""
    marker: str | None = None
    """A file that shows the folder to have this purpose even without the list."""

    @property
    def _list(self) -> Path:
        return self.path / (f".sociobench-{self.kind}" + (f"-{text_digest(self.subject)[:8]}" if self.subject else ""))

    def check(self) -> None:
        """Refuses a folder that holds files, unless it was written for this purpose."""
        check_is_plain(self.path)
        is_ours = self._list.exists() or (self.marker and (self.path / self.marker).exists())
        if not is_ours and any(self.path.glob("[!.]*")):
            what = f"{self.kind} of {self.subject}" if self.subject else self.kind
            raise InputError(f"{self.path} holds files that are not a sociobench {what}; name a new or empty folder.")

    def write(self, files: Mapping[str, str | bytes]) -> None:
        """Writes the files, and removes those that an earlier call wrote and this one does not."""
        self.check()
        contents = {name: content.encode() if isinstance(content, str) else content for name, content in files.items()}
        new = {(name, hashlib.sha256(content).hexdigest()) for name, content in contents.items()}
        self.path.mkdir(parents=True, exist_ok=True)
        with claiming(self._list):
            # Until the end the list has the old files and the new, so a killed run leaves none that looks edited.
            ours = self._read_list() | new
            self._write_list(ours)
            present = self._files_present({name for name, _ in ours})
            edited = [name for name in present if (name, file_digest(self.path / name)) not in ours]
            # No file is touched until all are written, so a full disk leaves the earlier set as it was.
            with ExitStack() as replacements:
                for name, content in contents.items():
                    path = self.path / name
                    try:
                        scratch = replacements.enter_context(replacing(path, hidden_beside(path, PARTIAL_SUFFIX)))
                        scratch.write_bytes(content)
                    except OSError as error:
                        raise cannot_write(path, error) from error
                kept = [_set_aside(self.path / name).name for name in edited]
            for name in present - contents.keys():
                (self.path / name).unlink(missing_ok=True)
            self._write_list(new)
        if kept:
            notice(f"Files in {self.path} that may hold your edits are kept as {listing(sorted(kept))}.")

    def _files_present(self, names: Iterable[str]) -> set[str]:
        """Returns those of the names that are files in the folder. A damaged list must not lead out of it."""
        folder = self.path.resolve()
        paths = {name: folder / name for name in names if name.isprintable() and len(name) < 250}
        return {name for name, path in paths.items() if path.is_file() and path.resolve().is_relative_to(folder)}

    def _read_list(self) -> set[tuple[str, str]]:
        """Returns each file's name and checksum."""
        text = self._list.read_text(encoding="utf-8", errors="replace") if self._list.exists() else ""
        return {line.partition("\t")[::2] for line in text.splitlines()}

    def _write_list(self, files: set[tuple[str, str]]) -> None:
        with writing(self._list, hidden_beside(self._list, PARTIAL_SUFFIX)) as file:
            file.write("".join(f"{name}\t{checksum}\n" for name, checksum in sorted(files)).encode())
