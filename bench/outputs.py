"""The one rule for a file that a user names: nothing of hers is replaced, and one run at a time writes it."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from bench.errors import InputError
from bench.storage import PARTIAL_SUFFIX, cannot_write, file_digest, recall, remember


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
        # Windows cannot remove an open file, and there `release` does.
        with suppress(OSError):
            Path(lock.lock_file).unlink()
        lock.release()


@dataclass(frozen=True)
class Output:
    path: Path
    kind: str
    """Such as "labelled corpus". It replaces only a file of its kind that has not been edited since it was written."""

    def is_free(self) -> bool:
        target = self.path.resolve()
        return not target.exists() or not target.stat().st_size or recall("outputs", file_digest(target)) == self.kind

    def check(self, inputs: Iterable[Path | None] = ()) -> None:
        target = self.path.resolve()
        if target.exists() and any(path and path.exists() and target.samefile(path) for path in inputs):
            raise InputError(f"{self.path} is one of the inputs; choose another name for the output.")
        if not self.is_free():
            raise InputError(
                f"{self.path} exists, and may hold your own work; choose another name, or delete it first."
            )

    @contextmanager
    def writing(self) -> Iterator[IO[bytes]]:
        """Whole or not at all. Checks again at the last moment, since she may have saved a file there meanwhile."""
        # Always the same name, so that what a killed run left is taken away by the next.
        scratch = hidden_beside(self.path, PARTIAL_SUFFIX)
        with claiming(scratch):
            try:
                with scratch.open("wb") as file:
                    yield file
                    file.flush()
                    os.fsync(file.fileno())
                remember("outputs", file_digest(scratch), self.kind)
                self.check()
                scratch.replace(self.path.resolve())
            except OSError as error:
                raise cannot_write(self.path, error) from error
            finally:
                scratch.unlink(missing_ok=True)

    def write(self, content: bytes) -> None:
        with self.writing() as file:
            file.write(content)
