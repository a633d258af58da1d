"""Embedders that are handed finished vectors: a function from texts to vectors, and a file of them."""

import zipfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from bench.errors import InputError, damage_explained, first_line
from bench.models.source import Batch, Profile, uncounted

TEXTS_A_CALL = 64
MAX_FILE_BYTES = 16_000_000_000


def as_layers(values: Any, texts: int, name: str) -> np.ndarray:
    """[layer][text][dimension] in fp32, from that or from [text][dimension]."""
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
        self.name, self._function, self._prefix = name, function, prefix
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
                texts, vectors = arrays["texts"], arrays["vectors"]
            except ValueError as error:
                if "pickle" not in str(error):
                    raise
                raise InputError(f"{path.name} holds Python objects, which could run code; {how}.") from error
        if texts.dtype.kind == "S":
            texts = np.char.decode(texts, "utf-8")
    if texts.ndim != 1 or texts.dtype.kind != "U":
        raise InputError(f"The array `texts` of {path.name} is not a list of strings; {how}.")
    return texts.tolist(), vectors
