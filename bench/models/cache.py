"""Features on disk, by text and layer, in shards that are written once and never changed."""

import json
import time
import uuid
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from bench.models.source import Batch, uncounted
from bench.storage import cache_folder, digest, read_arrays, text_digest, write_arrays, write_text

SHARD_BYTES = 64_000_000
SHARD_SECONDS = 20


@dataclass(frozen=True)
class Shard:
    path: Path
    layers: set[int]
    rows: np.ndarray
    """Its rows that hold a wanted text."""
    positions: np.ndarray
    """Where those texts stand among the wanted ones."""
    counts: np.ndarray


def features_folder(key: Any) -> Path:
    return cache_folder("features") / digest(key)[:32]


class FeatureCache:
    """The cached vectors of some texts, for one model at one precision and length limit."""

    def __init__(self, model_id: str, folder: Path, texts: Sequence[str]) -> None:
        self.folder = folder
        self._model_id, self._count = model_id, len(texts)
        self._keys = np.array([text_digest(text)[:32] for text in texts], dtype="S32")
        self._waiting: list[tuple[np.ndarray, Batch]] = []
        self._waiting_bytes, self._saved_at = 0, time.monotonic()
        self._shards: list[Shard] = []

    def scan(self) -> None:
        position_of = {key: position for position, key in enumerate(self._keys.tolist())}
        self._shards = []
        for path in sorted(self.folder.glob("*.npz")):
            if arrays := read_arrays(path, "keys", "layers", "flags"):
                positions = np.array([position_of.get(key, -1) for key in arrays["keys"].tolist()])
                rows = np.flatnonzero(positions >= 0)
                if len(rows):
                    layers, counts = set(arrays["layers"].tolist()), arrays["flags"][rows]
                    self._shards.append(Shard(path, layers, rows, positions[rows], counts))

    def missing(self, layers: Sequence[int]) -> np.ndarray:
        """The positions of the texts that lack one of these layers."""
        self.scan()
        lacking = np.zeros(self._count, dtype=bool)
        for layer in layers:
            absent = np.ones(self._count, dtype=bool)
            for shard in self._shards:
                if layer in shard.layers:
                    absent[shard.positions] = False
            lacking |= absent
        return np.flatnonzero(lacking)

    def add(self, positions: np.ndarray, batch: Batch, layers: Sequence[int]) -> None:
        self._waiting.append((positions, batch))
        self._waiting_bytes += sum(vectors.nbytes for vectors in batch.vectors)
        if self._waiting_bytes > SHARD_BYTES or time.monotonic() - self._saved_at > SHARD_SECONDS:
            self.flush(layers)

    def flush(self, layers: Sequence[int]) -> None:
        waiting, self._waiting = self._waiting, []
        self._waiting_bytes, self._saved_at = 0, time.monotonic()
        if not waiting:
            return
        arrays: dict[str, Any] = {
            "keys": self._keys[np.concatenate([positions for positions, _ in waiting])],
            "layers": np.array(layers),
            "flags": np.concatenate([batch.counts for _, batch in waiting]),
        }
        for at, layer in enumerate(layers):
            arrays[f"layer{layer}"] = np.concatenate([batch.vectors[at] for _, batch in waiting])
        if not (self.folder / "about.json").exists():
            write_text(self.folder / "about.json", json.dumps({"model": self._model_id}))
        write_arrays(self.folder / f"{time.time_ns()}-{uuid.uuid4().hex[:8]}.npz", arrays)

    def read(self, layer: int, into: np.ndarray) -> bool:
        """Fill `into` with a row for each text. False if some turn out to be gone or damaged."""
        filled = np.zeros(self._count, dtype=bool)
        # Where shards overlap the oldest wins, so a later run never changes a text's vector.
        for shard in self._shards:
            new = ~filled[shard.positions]
            if layer in shard.layers and new.any() and (arrays := read_arrays(shard.path, f"layer{layer}")):
                into[shard.positions[new]] = arrays[f"layer{layer}"][shard.rows[new]]
                filled[shard.positions] = True
        return bool(filled.all())

    def counts(self) -> tuple[int, ...]:
        """The sums of the texts' `Batch.counts`."""
        counts = uncounted(self._count)
        for shard in self._shards:
            counts[shard.positions] = shard.counts
        return tuple(counts.sum(0).tolist())
