"""Takes finished vectors from a function or a file, and identifies such a source by the values of its vectors.

So a changed function, file or model in memory never gets an old score. A few projections of each vector, its signature,
tell whether two runs on different tasks were of one function. Signatures show which texts a run had, so they stay in
the user's cache and never go in a result.
"""

import hashlib
import tempfile
import zipfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from bench.console import progress
from bench.errors import BenchError, InputError, damage_explained, first_line
from bench.models.embedder import Batch, Embedder, Profile, uncounted
from bench.models.features import FeatureCache, in_windows
from bench.storage import cache_folder, read_arrays, text_digest, write_arrays

TEXTS_A_CALL = 64
MAX_FILE_BYTES = 16_000_000_000


def as_layers(values: Any, texts: int, name: str) -> np.ndarray:
    """Checks a source's vectors, and returns them as [layer][text][dimension] in fp32. A matrix is one layer."""
    try:
        vectors = np.asarray(_as_numpy(values))
        if vectors.dtype.kind not in "fiub":
            raise TypeError(f"they are of the type {vectors.dtype}")
    except (ValueError, TypeError) as error:
        raise InputError(f"{name} does not give an array of numbers ({first_line(error)[:150]}).") from error
    if vectors.ndim not in (2, 3) or 0 in vectors.shape:
        raise InputError(
            f"{name} gives an array of the shape {vectors.shape}, "
            "where [text][dimension] or [layer][text][dimension] is needed."
        )
    if vectors.shape[-2] != texts:
        hint = " Layers come first, and tokens must be pooled already." if vectors.shape[0] == texts else ""
        raise InputError(
            f"{name} gives {vectors.shape[-2]:,} rows for {texts:,} texts (the shape {vectors.shape}).{hint}"
        )
    with np.errstate(over="ignore"):
        layers = vectors.astype(np.float32, copy=False).reshape(-1, *vectors.shape[-2:])
    if bad := int((~np.isfinite(layers).all(axis=(0, 2))).sum()):
        raise InputError(f"{name} gives NaN or infinite values, for {bad:,} of {texts:,} texts.")
    return layers


def _as_numpy(values: Any) -> Any:
    if hasattr(values, "detach"):
        return values.detach().float().cpu().numpy()
    if hasattr(values, "toarray"):
        return values.toarray()
    if isinstance(values, list | tuple) and values and hasattr(values[0], "detach"):
        return list(map(_as_numpy, values))
    return values


class FunctionEmbedder:
    precision = "fp32"

    def __init__(self, name: str, function: Callable[[list[str]], Any], prefix: str = "") -> None:
        self.name = name
        self._function = function
        self._prefix = prefix
        self._widths: list[int] = []

    @property
    def profile(self) -> Profile:
        return Profile("vectors", 0, self._widths, None)

    def cut_at(self, max_tokens: int) -> None:
        return None

    def count_tokens(self, texts: Sequence[str]) -> list[int]:
        return [0] * len(texts)

    def encode(self, texts: Sequence[str], layers: Sequence[int] | None, max_tokens: int) -> Iterator[Batch]:
        for start in range(0, len(texts), TEXTS_A_CALL):
            part = [self._prefix + text for text in texts[start : start + TEXTS_A_CALL]]
            count = len(part)
            # A copy, since a function may fill the same array again on its next call.
            vectors = as_layers(self._function(part), count, self.name).copy()
            widths = [vectors.shape[2]] * len(vectors)
            if self._widths not in ([], widths):
                raise InputError(
                    f"{self.name} gave {len(self._widths)} layers of {self._widths[0]} dimensions, "
                    f"and then {len(widths)} of {widths[0]}."
                )
            self._widths = widths
            chosen = vectors if layers is None else vectors[list(layers)]
            yield Batch(list(range(start, start + count)), list(chosen), uncounted(count))


class FileEmbedder(FunctionEmbedder):
    """The arrays `texts` and `vectors` of an .npz file, matched by text."""

    def __init__(self, name: str, path: Path) -> None:
        super().__init__(name, self._look_up)
        self._path = path
        texts, vectors = _read_vector_file(path)
        self._vectors = as_layers(vectors, len(texts), path.name)
        self._rows: dict[str, int] = {}
        for row, text in enumerate(texts):
            # A task's texts are stripped too.
            first = self._rows.setdefault(text.strip(), row)
            if first != row and not np.allclose(self._vectors[:, first], self._vectors[:, row], rtol=1e-3, atol=1e-4):
                raise InputError(f"{path.name} gives one text two different vectors (rows {first + 1} and {row + 1}).")

    def _look_up(self, texts: list[str]) -> np.ndarray:
        return self._vectors[:, [self._rows[text] for text in texts]]

    def encode(self, texts: Sequence[str], layers: Sequence[int] | None, max_tokens: int) -> Iterator[Batch]:
        if missing := [text for text in texts if text not in self._rows]:
            raise InputError(
                f"{self._path.name} lacks vectors for {len(missing):,} of {len(texts):,} texts, such as "
                f"{missing[0][:60]!r}. `bench data texts` writes the texts to embed, and with --codebook the "
                "descriptions and reference texts too."
            )
        return super().encode(texts, layers, max_tokens)


def _read_vector_file(path: Path) -> tuple[list[str], np.ndarray]:
    if not path.is_file():
        raise InputError(f"There is no file {path}.")
    how = "save it with `numpy.savez(FILE, texts=list_of_strings, vectors=array)`"
    with damage_explained(path.name, "an .npz file"):
        with zipfile.ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_FILE_BYTES:
                raise InputError(f"{path.name} holds over the limit of {MAX_FILE_BYTES / 1e9:.0f} GB.")
        with path.open("rb") as file, np.load(file) as arrays:
            if not {"texts", "vectors"} <= set(arrays):
                raise InputError(f"{path.name} has the arrays {', '.join(arrays) or 'none'}; {how}.")
            try:
                texts = arrays["texts"]
                vectors = arrays["vectors"]
            except ValueError as error:
                if "pickle" not in str(error):
                    raise
                raise InputError(f"{path.name} holds Python objects, which could run code; {how}.") from error
        if texts.dtype.kind == "S":
            texts = np.char.decode(texts, "utf-8")
    if texts.ndim != 1 or texts.dtype.kind != "U":
        raise InputError(f"The array `texts` of {path.name} is not a list of strings; {how}.")
    return texts.tolist(), vectors


DIRECTIONS = 4
ROUNDING = 1e-3
"""How far two signatures of one text may differ and still agree, as a share of the vector's length."""


def signatures_of(vectors: list[np.ndarray]) -> np.ndarray:
    """[text][1 + DIRECTIONS]: the length of its layers' vectors together, and their projections on fixed directions."""
    joined = np.hstack(vectors).astype(float)
    directions = np.random.default_rng(0).normal(size=(joined.shape[1], DIRECTIONS))
    return np.column_stack([np.linalg.norm(joined, axis=1), joined @ directions])


def _signatures_path(revision: str) -> Path:
    return cache_folder("signatures") / f"{revision[:32]}.npz"


def keep_signatures(revision: str, cut_at: int | None, signatures: dict[str, np.ndarray]) -> None:
    keys = np.array([text_digest(f"{cut_at}:{text}")[:16] for text in signatures], "S16")
    write_arrays(_signatures_path(revision), {"texts": keys, "rows": np.array(list(signatures.values()))})


def signatures_agree(first: str, second: str) -> bool | None:
    """Whether two revisions gave the texts that they share the same vectors. None if that cannot be known."""
    first_file = read_arrays(_signatures_path(first))
    second_file = read_arrays(_signatures_path(second))
    if first_file is None or second_file is None:
        return None
    shared, in_first, in_second = np.intersect1d(first_file["texts"], second_file["texts"], return_indices=True)
    if not len(shared):
        return None
    ours = first_file["rows"][in_first]
    theirs = second_file["rows"][in_second]
    return bool((np.abs(ours - theirs) <= ROUNDING * ours[:, :1]).all())


class Seen(NamedTuple):
    digest: bytes
    signature: np.ndarray


class KnownByVectors:
    """Wraps an embedder that has no commit or files to identify it, and makes its revision by hashing its vectors."""

    def __init__(self, embedder: Embedder) -> None:
        self._embedder = embedder
        self._scratch = tempfile.TemporaryDirectory(prefix="sociobench-")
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
        """Returns a hash of these texts' vectors at every layer. Encodes those that it has not yet seen."""
        texts = in_windows(self, texts, max_tokens).pieces if reads_windows else texts
        cut_at = self.cut_at(max_tokens)
        seen = self._seen.setdefault(cut_at, {})
        new = [text for text in texts if text not in seen]
        cache = FeatureCache(self.name, self.cache_folder(max_tokens), new)
        layers = range(0)
        with progress(f"{self.name}: encoding", len(new), " texts") as bar:
            for batch in self._embedder.encode(new, None, max_tokens) if new else ():
                layers = range(len(batch.vectors))
                cache.add(np.array(batch.positions), batch, layers)
                batch_signatures = signatures_of(batch.vectors)
                for row, position in enumerate(batch.positions):
                    values = b"".join(hashlib.sha256(layer[row].tobytes()).digest() for layer in batch.vectors)
                    seen[new[position]] = Seen(hashlib.sha256(values).digest(), batch_signatures[row])
                bar.update(len(batch.positions))
        cache.flush(layers)
        revision = hashlib.sha256(b"".join(seen[text].digest for text in sorted(texts))).hexdigest()
        if revision not in self._revisions:
            self._revisions.add(revision)
            keep_signatures(revision, cut_at, {text: seen[text].signature for text in texts})
        return revision

    def is_same_source(self, revision: str, other: str) -> bool | None:
        """Whether another run's revision is of this source too. None if that cannot be known."""
        return other in self._revisions or signatures_agree(revision, other)

    def encode(self, texts: Sequence[str], layers: Sequence[int] | None, max_tokens: int) -> Iterator[Batch]:
        """Encodes texts that `revision` has not seen. Their vectors are not kept."""
        if any(text in self._seen.get(self.cut_at(max_tokens), {}) for text in texts):
            raise BenchError(f"The vectors of {self.name} have gone from {self._scratch.name}; repeat the run.")
        return self._embedder.encode(texts, layers, max_tokens)

    @property
    def uncached(self) -> Embedder:
        return self._embedder

    def close(self) -> None:
        self._scratch.cleanup()
