"""The cache that is wrapped round any embedder: a text is encoded once, and read back a layer at a time.

Vectors lie on disk in shards that are written once and never changed. A text that is longer than the model reads is
split into windows, and its vector is the mean of theirs.
"""

import json
import math
import re
import time
import uuid
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from bench.console import notice, progress
from bench.errors import BenchError, InputError
from bench.models.embedder import CUT, Batch, CacheableEmbedder, Embedder, EncodingRecord, Vectors, uncounted
from bench.storage import cache_path, read_arrays, text_digest, write_arrays, write_text

CACHE_FORMAT = 3
"""The version of the shards' layout.

Do not raise it to correct some vectors. Use `FIXES` in `bench.models.files`, which changes results' keys as well.
"""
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
    return cache_path("features", [CACHE_FORMAT, key])


class FeatureCache:
    """The cached vectors of some texts, for one model at one precision and length limit."""

    def __init__(self, model_id: str, folder: Path, texts: Sequence[str]) -> None:
        self.folder = folder
        self._model_id = model_id
        self._count = len(texts)
        self._keys = np.array([text_digest(text)[:32] for text in texts], dtype="S32")
        self._waiting: list[tuple[np.ndarray, Batch]] = []
        self._waiting_bytes = 0
        self._saved_at = time.monotonic()
        self._shards: list[Shard] = []

    def scan(self) -> None:
        position_of = {key: position for position, key in enumerate(self._keys.tolist())}
        self._shards = []
        for path in sorted(self.folder.glob("*.npz")):
            if arrays := read_arrays(path, "keys", "layers", "counts"):
                positions = np.array([position_of.get(key, -1) for key in arrays["keys"].tolist()])
                rows = np.flatnonzero(positions >= 0)
                if len(rows):
                    layers = set(arrays["layers"].tolist())
                    counts = arrays["counts"][rows]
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
        waiting = self._waiting
        self._waiting = []
        self._waiting_bytes = 0
        self._saved_at = time.monotonic()
        if not waiting:
            return
        arrays: dict[str, Any] = {
            "keys": self._keys[np.concatenate([positions for positions, _ in waiting])],
            "layers": np.array(layers),
            "counts": np.concatenate([batch.counts for _, batch in waiting]),
        }
        for index, layer in enumerate(layers):
            arrays[f"layer{layer}"] = np.concatenate([batch.vectors[index] for _, batch in waiting])
        if not (self.folder / "about.json").exists():
            write_text(self.folder / "about.json", json.dumps({"model": self._model_id}))
        write_arrays(self.folder / f"{time.time_ns()}-{uuid.uuid4().hex[:8]}.npz", arrays)

    def read(self, layer: int, into: np.ndarray) -> bool:
        """Fills `into` with a row for each text. Returns False if some are gone or damaged."""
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


FULLNESS = 0.9
"""The share of the token limit that a window aims to fill. Windows are cut by characters, so their tokens vary."""


@dataclass(frozen=True)
class Windows:
    pieces: list[str]
    """The distinct windows. A text that fits is its own piece."""
    weights: Any
    """[text][piece]: the piece's share of the text's tokens."""
    texts_split: int

    def mean(self, vectors: np.ndarray) -> np.ndarray:
        """[text][dimension], from [piece][dimension]."""
        return self.weights @ vectors if self.texts_split else vectors


def as_they_are(texts: Sequence[str]) -> Windows:
    return Windows(list(texts), None, 0)


def in_windows(embedder: Embedder, texts: Sequence[str], max_tokens: int) -> Windows:
    """Splits the long texts into windows. The texts must be distinct."""
    limit = embedder.cut_at(max_tokens)
    if limit is None:
        return as_they_are(texts)
    added, *counts = embedder.count_tokens(["", *texts])
    if max(counts, default=0) <= limit:
        return as_they_are(texts)
    if added >= limit:
        raise InputError(
            f"--prefix or the chat template leaves no room for a text in the {limit} tokens that {embedder.name} reads."
        )

    def pieces_of(text: str, tokens: int) -> Iterator[tuple[str, int]]:
        if tokens <= limit or len(text) == 1:
            yield text, max(1, tokens - added)
            return
        parts = _even_parts(text, math.ceil((tokens - added) / (FULLNESS * (limit - added))))
        for part, its_tokens in zip(parts, embedder.count_tokens(parts), strict=True):
            yield from pieces_of(part, its_tokens)

    numbers: dict[str, int] = {}
    shares = []
    rows = []
    columns = []
    for row, (text, tokens) in enumerate(zip(texts, counts, strict=True)):
        pieces = list(pieces_of(text, tokens))
        total = sum(size for _, size in pieces)
        for piece, size in pieces:
            shares.append(size / total)
            rows.append(row)
            columns.append(numbers.setdefault(piece, len(numbers)))
    weights = sparse.csr_matrix((shares, (rows, columns)), dtype=np.float32)
    return Windows(list(numbers), weights, sum(tokens > limit for tokens in counts))


def _even_parts(text: str, count: int) -> list[str]:
    """Splits a text into parts of about equal length, between words where there is a space near."""
    count = min(count, len(text))
    size = len(text) / count
    cuts = []
    for even in (round(size * number) for number in range(1, count)):
        space = re.search(r"\s", text[even : even + int(size / 4)])
        cuts.append(even + space.start() if space else even)
    return [part for start, end in pairwise([0, *cuts, len(text)]) if (part := text[start:end].strip())] or [text[:1]]


WHOLE_LAYERS = 6


def layers_of_whole(last: int) -> list[int]:
    """Picks the layers of a whole model, evenly spaced up to the last.

    The embeddings count only if there is no other.
    """
    return sorted({round(last * step / WHOLE_LAYERS) for step in range(1, WHOLE_LAYERS + 1)} - {0}) or [0]


def numbered(asked: str | list[int], last: int) -> list[int]:
    if isinstance(asked, str):
        return {"last": [last], "all": list(range(last + 1)), "whole": layers_of_whole(last)}[asked]
    return asked


def layer_numbers(embedder: Embedder, asked: str | list[int]) -> list[int]:
    last = len(embedder.profile.widths) - 1
    numbers = numbered(asked, last)
    if numbers[-1] > last:
        raise InputError(f"{embedder.name} has layers 0 to {last}, so --layers cannot name {numbers[-1]}.")
    return numbers


def cached_vectors(
    embedder: CacheableEmbedder,
    task: str,
    texts: Sequence[str],
    layers: str | list[int],
    max_tokens: int,
    reads_windows: bool = False,
) -> tuple[Vectors, EncodingRecord]:
    """Returns texts' vectors, and encodes those that the cache lacks.

    With `reads_windows`, a longer text is read in windows of `max_tokens`.
    """
    numbers = layer_numbers(embedder, layers)
    for line in embedder.profile.notices:
        notice(line, once=True)
    windows = in_windows(embedder, texts, max_tokens) if reads_windows else as_they_are(texts)
    features = TaskFeatures(embedder, windows, numbers, max_tokens)
    seconds = features.encode_missing(f"{task}: encoding")
    cut_at = embedder.cut_at(max_tokens)
    counts = features.cache.counts()
    record = EncodingRecord(embedder.profile, numbers, embedder.precision, cut_at, counts, seconds, windows.texts_split)
    return features, record


def fresh_vectors(
    embedder: Embedder, texts: Sequence[str], layers: Sequence[int], max_tokens: int, reads_windows: bool
) -> tuple[list[np.ndarray], int]:
    """Encodes texts without the cache. Returns [layer][text][dimension] vectors, and how many texts were cut."""
    windows = in_windows(embedder, texts, max_tokens) if reads_windows else as_they_are(texts)
    vectors = [np.empty((len(windows.pieces), embedder.profile.widths[layer]), np.float32) for layer in layers]
    cut = 0
    for batch in embedder.encode(windows.pieces, layers, max_tokens):
        for layer, of_batch in zip(vectors, batch.vectors, strict=True):
            layer[batch.positions] = of_batch
        cut += int(batch.counts[:, CUT].sum())
    return list(map(windows.mean, vectors)), cut


class TaskFeatures:
    def __init__(self, embedder: CacheableEmbedder, windows: Windows, layers: Sequence[int], max_tokens: int) -> None:
        self._embedder = embedder
        self._windows = windows
        self._texts = windows.pieces
        self._layers = layers
        self._max_tokens = max_tokens
        self.cache = FeatureCache(embedder.name, embedder.cache_folder(max_tokens), windows.pieces)

    @property
    def widths(self) -> dict[int, int]:
        return {layer: self._embedder.profile.widths[layer] for layer in self._layers}

    def encode_missing(self, description: str) -> float:
        """Encodes the texts that the cache lacks. Returns the seconds taken, not counting the model's loading."""
        missing = self.cache.missing(self._layers)
        if not len(missing):
            return 0
        texts = [self._texts[position] for position in missing]
        batches = self._embedder.encode(texts, self._layers, self._max_tokens)
        start = time.perf_counter()
        # Counted in characters: the long texts go first, so a count of texts would overstate the time left.
        with progress(f"{description} {len(texts):,} texts", sum(map(len, texts)), " characters") as bar:
            try:
                for batch in batches:
                    self.cache.add(missing[batch.positions], batch, self._layers)
                    bar.update(sum(len(texts[index]) for index in batch.positions))
            finally:
                self.cache.flush(self._layers)
        self.cache.scan()
        return time.perf_counter() - start

    def load(self, layers: Sequence[int]) -> np.ndarray:
        vectors = np.empty((len(layers), len(self._texts), self.widths[layers[0]]), dtype=np.float32)
        for _ in range(len(layers) + 2):
            if all(map(self.cache.read, layers, vectors)):
                if layers[-1] == self._layers[-1]:
                    self._check_texts_differ(vectors[-1], layers[-1])
                return np.stack(list(map(self._windows.mean, vectors))) if self._windows.texts_split else vectors
            self.encode_missing("repairing the cache:")
        raise BenchError(f"Features written to {self.cache.folder} do not read back; check that disk.")

    def _check_texts_differ(self, vectors: np.ndarray, layer: int) -> None:
        if len(vectors) == 1 or not np.allclose(vectors.min(0), vectors.max(0), rtol=1e-6, atol=0):
            return
        embedder = self._embedder
        alike = f"{self._embedder.name} gives every text the same vector"
        # Below the last layer, equal vectors can be right: at layer 0 the first token is the same in every text.
        if embedder.cut_at(self._max_tokens) and layer == len(embedder.profile.widths) - 1:
            raise InputError(f"{alike}; check its tokenizer (--tokenizer) and --max-tokens.")
        notice(f"{alike} at layer {layer}, so a probe can learn nothing from it.", once=True)
