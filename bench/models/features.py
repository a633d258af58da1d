"""The cache, wrapped round any embedder: a task's texts are encoded once, and read back a layer at a time."""

import time
from collections.abc import Sequence

import numpy as np

from bench.console import notice, progress
from bench.errors import BenchError, InputError
from bench.models.cache import FeatureCache
from bench.models.source import CUT, Account, Embedder, Identified, Vectors
from bench.models.windows import MeanOfWindows, as_they_are, in_windows

WHOLE_LAYERS = 6


def layers_of_whole(last: int) -> list[int]:
    """Evenly spaced up to the last layer, without the embeddings unless there is nothing else."""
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
    embedder: Identified,
    task: str,
    texts: Sequence[str],
    layers: str | list[int],
    max_tokens: int,
    reads_windows: bool = False,
) -> tuple[Vectors, Account]:
    """With `reads_windows`, a longer text is read in windows of `max_tokens`."""
    numbers = layer_numbers(embedder, layers)
    for line in embedder.profile.notices:
        notice(line, once=True)
    windows = in_windows(embedder, texts, max_tokens) if reads_windows else as_they_are(texts)
    features = TaskFeatures(embedder, windows.pieces, numbers, max_tokens)
    seconds = features.encode_missing(f"{task}: encoding")
    cut_at, counts = embedder.cut_at(max_tokens), features.cache.counts()
    account = Account(embedder.profile, numbers, embedder.precision, cut_at, counts, seconds, windows.texts_split)
    return MeanOfWindows(windows, features) if windows.texts_split else features, account


def fresh_vectors(
    embedder: Embedder, texts: Sequence[str], layers: Sequence[int], max_tokens: int, reads_windows: bool
) -> tuple[list[np.ndarray], int]:
    """[layer][text][dimension], past the cache, and how many of the texts were cut."""
    windows = in_windows(embedder, texts, max_tokens) if reads_windows else as_they_are(texts)
    vectors = [np.empty((len(windows.pieces), embedder.profile.widths[layer]), np.float32) for layer in layers]
    cut = 0
    for batch in embedder.encode(windows.pieces, layers, max_tokens):
        for layer, of_batch in zip(vectors, batch.vectors, strict=True):
            layer[batch.positions] = of_batch
        cut += int(batch.counts[:, CUT].sum())
    return list(map(windows.mean, vectors)), cut


class TaskFeatures:
    def __init__(self, embedder: Identified, texts: Sequence[str], layers: Sequence[int], max_tokens: int) -> None:
        self._embedder, self._texts, self._layers, self._max_tokens = embedder, texts, layers, max_tokens
        self.cache = FeatureCache(embedder.name, embedder.cache_folder(max_tokens), texts)

    @property
    def widths(self) -> dict[int, int]:
        return {layer: self._embedder.profile.widths[layer] for layer in self._layers}

    def encode_missing(self, description: str) -> float:
        """Returns the seconds that it took, not counting the loading of the model."""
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
                    bar.update(sum(len(texts[at]) for at in batch.positions))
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
                return vectors
            self.encode_missing("repairing the cache:")
        raise BenchError(f"Features written to {self.cache.folder} do not read back; check that disk.")

    def _check_texts_differ(self, vectors: np.ndarray, layer: int) -> None:
        if len(vectors) == 1 or not np.allclose(vectors.min(0), vectors.max(0), rtol=1e-6, atol=0):
            return
        embedder, alike = self._embedder, f"{self._embedder.name} gives every text the same vector"
        # Below the last layer that can be as meant, as for the first token at layer 0.
        if embedder.cut_at(self._max_tokens) and layer == len(embedder.profile.widths) - 1:
            raise InputError(f"{alike}; check its tokenizer (--tokenizer) and --max-tokens.")
        notice(f"{alike} at layer {layer}, so a probe can learn nothing from it.", once=True)
