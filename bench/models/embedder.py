"""The interface between models and everything else. A new kind of model is one new `Embedder`."""

import typing
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

CUT, EMPTY, UNKNOWN_TOKENS, OWN_TOKENS = range(4)
"""The columns of `Batch.counts`."""
MUCH_CUT = 0.05


@dataclass(frozen=True)
class Batch:
    positions: list[int]
    """Where its texts stand among those that were asked for."""
    vectors: list[np.ndarray]
    """[layer][text][dimension], for the layers asked for."""
    counts: np.ndarray
    """[text][4]: whether it was cut, whether it has no tokens, and how many of its tokens are unknown, of how many."""


def uncounted(texts: int) -> np.ndarray:
    """Returns `Batch.counts` for an embedder that knows nothing of tokens."""
    return np.zeros((texts, 4), dtype=np.int32)


@dataclass(frozen=True)
class Profile:
    """What a result says about a model."""

    architecture: str
    parameters: int
    widths: list[int]
    limit: int | None
    notices: list[str] = field(default_factory=list)
    """What a user should know about its vectors, on every run."""


class Embedder(typing.Protocol):
    """Texts in, each layer's vectors out."""

    @property
    def name(self) -> str: ...

    @property
    def profile(self) -> Profile:
        """Describes the model. An embedder without an identity may know this only once it has encoded a text."""

    @property
    def precision(self) -> str: ...

    def cut_at(self, max_tokens: int) -> int | None:
        """Returns the number of tokens at which it cuts texts. None if it knows nothing of tokens."""

    def count_tokens(self, texts: Sequence[str]) -> list[int]:
        """Counts each whole text's tokens, with its prefix and the added tokens.

        Only an embedder that cuts texts is asked.
        """

    def encode(self, texts: Sequence[str], layers: Sequence[int] | None, max_tokens: int) -> Iterator[Batch]:
        """Encodes every text once, in any order. None stands for all layers."""


class CacheableEmbedder(Embedder, typing.Protocol):
    def cache_folder(self, max_tokens: int) -> Path:
        """Returns its folder in the cache, whose name covers everything that changes a vector."""


class Vectors(typing.Protocol):
    """A frozen model's vectors for some texts."""

    @property
    def widths(self) -> dict[int, int]:
        """The width of each layer that was asked for."""

    def load(self, layers: Sequence[int]) -> np.ndarray:
        """[layer][text][dimension], for layers of one width."""


@dataclass(frozen=True)
class EncodingRecord:
    """What a result says about a source's reading of a task's texts."""

    profile: Profile
    layers: Sequence[int | None] = (0,)
    precision: str = "fp32"
    cut_at: int | None = None
    counts: tuple[int, ...] = (0, 0, 0, 0)
    """The sums of `Batch.counts`."""
    encode_seconds: float = 0
    texts_in_windows: int = 0


@dataclass(frozen=True)
class OneLayer:
    vectors: np.ndarray

    @property
    def widths(self) -> dict[int, int]:
        return {0: self.vectors.shape[1]}

    def load(self, layers: Sequence[int]) -> np.ndarray:
        return self.vectors[None]
