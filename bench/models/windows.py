"""A text that is longer than a model reads at once is read in windows, and its vector is the mean of theirs."""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
from scipy import sparse

from bench.errors import InputError
from bench.models.source import Embedder, Vectors

FULLNESS = 0.9
"""Windows are cut by characters, and some of those hold more tokens than others."""


@dataclass(frozen=True)
class Windows:
    pieces: list[str]
    """Each once. A text that fits is its own piece."""
    weights: Any
    """[text][piece]: the piece's share of the text's tokens."""
    texts_split: int

    def mean(self, vectors: np.ndarray) -> np.ndarray:
        """[text][dimension], from [piece][dimension]."""
        return self.weights @ vectors if self.texts_split else vectors


@dataclass(frozen=True)
class MeanOfWindows:
    windows: Windows
    of_pieces: Vectors

    @property
    def widths(self) -> dict[int, int]:
        return self.of_pieces.widths

    def load(self, layers: Sequence[int]) -> np.ndarray:
        return np.stack([self.windows.mean(layer) for layer in self.of_pieces.load(layers)])


def as_they_are(texts: Sequence[str]) -> Windows:
    return Windows(list(texts), None, 0)


def in_windows(embedder: Embedder, texts: Sequence[str], max_tokens: int) -> Windows:
    """Of distinct texts."""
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
    shares, rows, columns = [], [], []
    for row, (text, tokens) in enumerate(zip(texts, counts, strict=True)):
        found = list(pieces_of(text, tokens))
        total = sum(size for _, size in found)
        for piece, size in found:
            shares.append(size / total)
            rows.append(row)
            columns.append(numbers.setdefault(piece, len(numbers)))
    weights = sparse.csr_matrix((shares, (rows, columns)), dtype=np.float32)
    return Windows(list(numbers), weights, sum(tokens > limit for tokens in counts))


def _even_parts(text: str, count: int) -> list[str]:
    """Cut between words, where there is a space near."""
    count = min(count, len(text))
    size, cuts = len(text) / count, []
    for even in (round(size * number) for number in range(1, count)):
        space = re.search(r"\s", text[even : even + int(size / 4)])
        cuts.append(even + space.start() if space else even)
    return [part for start, end in pairwise([0, *cuts, len(text)]) if (part := text[start:end].strip())] or [text[:1]]
