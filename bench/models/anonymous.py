"""Gives an identity to an embedder that has none: the values of its vectors.

So a changed function, file or model in memory never gets an old score. Its vectors are kept only while it is in use.
"""

import hashlib
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from bench.console import progress
from bench.errors import BenchError
from bench.models import signatures
from bench.models.cache import FeatureCache
from bench.models.source import Batch, Embedder, Profile
from bench.models.windows import in_windows


class Seen(NamedTuple):
    digest: bytes
    signature: np.ndarray


class KnownByVectors:
    def __init__(self, embedder: Embedder) -> None:
        self._embedder, self._scratch = embedder, tempfile.TemporaryDirectory(prefix="sociobench-")
        self._seen: dict[int | None, dict[str, Seen]] = {}
        self._revisions: set[str] = set()

    @property
    def name(self) -> str:
        return self._embedder.name

    @property
    def profile(self) -> Profile:
        return self._embedder.profile

    @property
    def precision(self) -> str:
        return self._embedder.precision

    def cut_at(self, max_tokens: int) -> int | None:
        return self._embedder.cut_at(max_tokens)

    def cache_folder(self, max_tokens: int) -> Path:
        return Path(self._scratch.name) / str(self.cut_at(max_tokens))

    def count_tokens(self, texts: Sequence[str]) -> list[int]:
        return self._embedder.count_tokens(texts)

    def revision(self, texts: Sequence[str], max_tokens: int, reads_windows: bool) -> str:
        """A hash of these texts' vectors at every layer. Encodes those that it has not yet seen."""
        texts = in_windows(self, texts, max_tokens).pieces if reads_windows else texts
        cut_at = self.cut_at(max_tokens)
        seen = self._seen.setdefault(cut_at, {})
        new = [text for text in texts if text not in seen]
        cache, layers = FeatureCache(self.name, self.cache_folder(max_tokens), new), range(0)
        with progress(f"{self.name}: encoding", len(new), " texts") as bar:
            for batch in self._embedder.encode(new, None, max_tokens) if new else ():
                layers = range(len(batch.vectors))
                cache.add(np.array(batch.positions), batch, layers)
                signed = signatures.sign(batch.vectors)
                for row, position in enumerate(batch.positions):
                    values = b"".join(hashlib.sha256(layer[row].tobytes()).digest() for layer in batch.vectors)
                    seen[new[position]] = Seen(hashlib.sha256(values).digest(), signed[row])
                bar.update(len(batch.positions))
        cache.flush(layers)
        revision = hashlib.sha256(b"".join(seen[text].digest for text in sorted(texts))).hexdigest()
        if revision not in self._revisions:
            self._revisions.add(revision)
            signatures.keep(revision, cut_at, {text: seen[text].signature for text in texts})
        return revision

    def is_same_source(self, revision: str, other: str) -> bool | None:
        """Whether another run's revision is of this source too. None if that cannot be known."""
        return other in self._revisions or signatures.agree(revision, other)

    def encode(self, texts: Sequence[str], layers: Sequence[int] | None, max_tokens: int) -> Iterator[Batch]:
        """Only for texts that `revision` has not seen, whose vectors are then not kept."""
        if any(text in self._seen.get(self.cut_at(max_tokens), {}) for text in texts):
            raise BenchError(f"The vectors of {self.name} have gone from {self._scratch.name}; repeat the run.")
        return self._embedder.encode(texts, layers, max_tokens)

    @property
    def uncached(self) -> Embedder:
        return self._embedder

    def close(self) -> None:
        self._scratch.cleanup()
