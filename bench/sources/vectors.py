"""A model's vectors: for a task's texts through the cache, and for a corpus a batch at a time."""

import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from bench.cards.catalog import reference_texts
from bench.console import notice
from bench.errors import BenchError
from bench.models.anonymous import KnownByVectors
from bench.models.features import cached_vectors, fresh_vectors
from bench.models.source import Account, Embedder, Identified
from bench.protocols.linear.inputs import ModelVectors
from bench.sources.source import Request
from bench.storage import cache_folder, digest, read_arrays, write_arrays

CORPUS_CACHE_BYTES = 5_000_000_000


class CorpusVectors:
    """Keeps each batch's vectors, so that a second round of labelling encodes nothing. The oldest make room."""

    def __init__(self, embedder: Identified, request: Request, layers: Sequence[int]) -> None:
        self._embedder = embedder
        self._request = request
        self._layers = layers
        self._started = time.time() - 1
        self._room = 0
        # One pass gives every layer, and the layers are asked for one after another.
        self._of_batch = lru_cache(maxsize=1)(self._cached)

    def __call__(self, texts: Sequence[str], layer: int) -> np.ndarray:
        return self._of_batch(tuple(texts))[f"layer{layer}"]

    def _cached(self, texts: tuple[str, ...]) -> dict[str, np.ndarray]:
        embedder, request = self._embedder, self._request
        if isinstance(embedder, KnownByVectors):
            # Nothing but its values says that it is the same source next time.
            return self._encode(embedder.uncached, texts)
        key = [embedder.cache_folder(request.max_tokens).name, self._layers, request.in_windows, texts]
        path = cache_folder("corpus") / f"{digest(key)[:32]}.npz"
        if saved := read_arrays(path):
            path.touch()
            return saved
        vectors = self._encode(embedder, texts)
        if self._make_room(sum(layer.nbytes for layer in vectors.values())):
            # A full disk must not stop a run that can do without the cache.
            with suppress(BenchError):
                write_arrays(path, vectors)
        return vectors

    def _encode(self, embedder: Embedder, texts: Sequence[str]) -> dict[str, np.ndarray]:
        vectors, cut = fresh_vectors(embedder, texts, self._layers, self._request.max_tokens, self._request.in_windows)
        if cut:
            notice("Some of the corpus's texts were cut short; without --max-tokens they are read whole.", once=True)
        return {f"layer{layer}": its for layer, its in zip(self._layers, vectors, strict=True)}

    def _make_room(self, size: int) -> bool:
        """Never at the cost of this run's own batches, or a corpus above the bound would find none of them again."""
        if self._room < size:
            files = []
            for path in cache_folder("corpus").glob("[0-9a-f]" * 32 + ".npz"):
                with suppress(FileNotFoundError):
                    files.append((path.stat().st_mtime, path.stat().st_size, path))
            self._room = CORPUS_CACHE_BYTES - sum(its_size for _, its_size, _ in files)
            for used, its_size, path in sorted(files):
                if self._room < size and used < self._started:
                    path.unlink(missing_ok=True)
                    self._room += its_size
        self._room -= size
        return self._room >= 0


@dataclass(frozen=True)
class VectorSource:
    embedder: Identified

    def read(self, request: Request) -> tuple[ModelVectors, Account]:
        how = request.layers, request.max_tokens, request.in_windows
        vectors, account = cached_vectors(self.embedder, request.task, request.texts, *how)
        described = [text for text in request.described_classes if text]
        texts = [*described, *reference_texts()]
        codebook = cached_vectors(self.embedder, "codebook", texts, *how)[0] if described else None
        is_described = list(map(bool, request.descriptions))
        later = CorpusVectors(self.embedder, request, list(vectors.widths))
        is_whole = request.layers == "whole" and len(self.embedder.profile.widths) > 1
        subject = ModelVectors(vectors, later, codebook, is_described, is_whole)
        return subject, replace(account, layers=[None]) if is_whole else account
