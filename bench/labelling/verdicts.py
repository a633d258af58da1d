"""What the probe made of each row so far. It is kept beside the output, so that a stopped run can go on."""

import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from bench.errors import BenchError
from bench.labelling.corpus import Row
from bench.outputs import hidden_beside
from bench.storage import PARTIAL_SUFFIX

AT_ONCE = 20_000
UNLABELLED = -1


def verdict_type(variables: int, classes: int) -> np.dtype[Any]:
    """`is_far` is 0 or 1 where it was looked at, and otherwise -1."""
    return np.dtype(
        [("predicted", "<i2", (variables,)), ("is_far", "i1"), ("p", "<f4", (variables, classes)), ("checksum", "<u4")]
    )


def _checksum(row: Row, verdict: Any) -> int:
    """Ties a verdict to its row, so that neither a damaged file nor an edited corpus can pass."""
    return zlib.crc32(verdict.tobytes()[:-4], zlib.crc32(repr((row.line, row.texts)).encode()))


class Verdicts:
    def __init__(self, output: Path, key: str, kind: np.dtype[Any], goes_on: bool) -> None:
        self._path, self._kind = hidden_beside(output, f".{key[:16]}{PARTIAL_SUFFIX}"), kind
        if not goes_on:
            self.remove()
        self._path.touch(0o600)
        self.count = 0

    def take_saved(self, rows: Sequence[Row]) -> bool:
        """Whether an earlier run left sound verdicts on these next rows, which then count."""
        saved = np.fromfile(self._path, self._kind, len(rows), offset=self.count * self._kind.itemsize)
        if len(saved) < len(rows) or saved["checksum"].tolist() != list(map(_checksum, rows, saved)):
            return False
        self.count += len(rows)
        return True

    def add(self, rows: Sequence[Row], verdicts: np.ndarray) -> None:
        verdicts["checksum"] = list(map(_checksum, rows, verdicts))
        with self._path.open("r+b") as file:
            file.seek(self.count * self._kind.itemsize)
            file.write(verdicts.tobytes())
        self.count += len(rows)

    def parts(self) -> Iterator[np.ndarray]:
        with self._path.open("rb") as file:
            for start in range(0, self.count, AT_ONCE):
                yield np.fromfile(file, self._kind, min(AT_ONCE, self.count - start))

    def beside(self, rows: Iterator[Row]) -> Iterator[tuple[Row, Any]]:
        each = (verdict for part in self.parts() for verdict in part)
        for row in rows:
            verdict = next(each, None)
            if verdict is None or verdict["checksum"] != _checksum(row, verdict):
                raise BenchError("The corpus or the labels so far changed during the run; repeat the command.")
            yield row, verdict

    def remove(self) -> None:
        self._path.unlink(missing_ok=True)
