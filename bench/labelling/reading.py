"""How rows of texts become the ridge's inputs, for coded and new rows alike."""

import typing
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch

from bench.errors import InputError
from bench.labelling.vocabulary import Vocabulary, hashed_counts
from bench.models.features import CachedSource, layer_numbers
from bench.models.source import CUT, Identified
from bench.models.windows import as_they_are, in_windows
from bench.protocols.linear.inputs import InputMaker, similarity_features
from bench.protocols.linear.ridge import Known, fit_vectors
from bench.protocols.linear.tfidf import Matrix
from bench.protocols.linear.words import fit_sparse
from bench.protocols.problem import Baseline, Problem

MOST_ROWS_FOR_WORDS = 8000
"""Shares need each row left out alone, whose time grows with the cube of their number."""
Rows = Sequence[Sequence[str]]
Fit = tuple[np.ndarray, Callable[[Any], np.ndarray]]


class Reading(typing.Protocol):
    @property
    def coded_inputs(self) -> Any: ...

    def inputs(self, rows: Rows) -> Any: ...

    def fit(self, known: Known) -> Fit: ...


def _each_text_once(rows: Rows) -> tuple[list[str], np.ndarray]:
    position = {text: at for at, text in enumerate(dict.fromkeys(text for row in rows for text in row))}
    return list(position), np.array([[position[text] for text in row] for row in rows])


def _fit_dense(inputs: np.ndarray, known: Known) -> Fit:
    held_out, score = fit_vectors(torch.from_numpy(inputs), known)
    return held_out, lambda new: score(torch.from_numpy(new))


class ModelReading:
    def __init__(
        self, embedder: Identified, coded: Problem, layer: int | None, max_tokens: int, whole: bool, cache: bool
    ) -> None:
        self._embedder, self._max_tokens, self._whole, self.texts_cut = embedder, max_tokens, whole, 0
        if not cache:
            # A file of vectors knows its layers only once it has been read.
            next(embedder.encode(coded.texts[:1], None, max_tokens))
        (self.layer,) = layer_numbers(embedder, "last" if layer is None else [layer])
        if cache:
            found = CachedSource(embedder).read(coded.name, coded.texts, [self.layer], max_tokens, whole).subject
            assert not isinstance(found, Baseline)
            vectors = found.load([self.layer])[0]
        else:
            vectors = self._encode(coded.texts)
        self._make = InputMaker(torch.from_numpy(vectors), coded.sides)
        self.coded_inputs = self._make(torch.from_numpy(vectors), coded.sides).numpy()

    def _encode(self, texts: Sequence[str]) -> np.ndarray:
        windows = in_windows(self._embedder, texts, self._max_tokens) if self._whole else as_they_are(texts)
        vectors = np.empty((len(windows.pieces), self._embedder.profile.widths[self.layer]), np.float32)
        for batch in self._embedder.encode(windows.pieces, [self.layer], self._max_tokens):
            vectors[batch.positions] = batch.vectors[0]
            self.texts_cut += int(batch.counts[:, CUT].sum())
        return windows.mean(vectors)

    def inputs(self, rows: Rows) -> np.ndarray:
        """New texts are not cached: there may be millions, and each is read once."""
        texts, sides = _each_text_once(rows)
        return self._make(torch.from_numpy(self._encode(texts)), sides).numpy()

    def fit(self, known: Known) -> Fit:
        return _fit_dense(self.coded_inputs, known)


class WordReading:
    def __init__(self, coded: Problem, count: Callable[[Sequence[str]], list[Matrix]] = hashed_counts) -> None:
        if len(coded.sides) > MOST_ROWS_FOR_WORDS:
            raise InputError(f"Word counts can label from at most {MOST_ROWS_FOR_WORDS:,} coded rows; use a model.")
        rows = [[coded.texts[at] for at in row] for row in coded.sides]
        self._count, counts = count, count([text for row in rows for text in row])
        self._vocabulary, self._is_pairs = Vocabulary(counts), coded.sides.shape[1] == 2
        if self._is_pairs:
            self._coded_cosines = self._vocabulary.pair_cosines(counts, are_new=False)
            self.coded_inputs = similarity_features(self._coded_cosines, self._coded_cosines)
        else:
            self.coded_inputs = self._vocabulary.tfidf(counts, are_new=False)

    def inputs(self, rows: Rows) -> Any:
        counts = self._count([text for row in rows for text in row])
        if self._is_pairs:
            return similarity_features(self._vocabulary.pair_cosines(counts, are_new=True), self._coded_cosines)
        return self._vocabulary.tfidf(counts, are_new=True)

    def fit(self, known: Known) -> Fit:
        if self._is_pairs:
            return _fit_dense(self.coded_inputs, known)
        return fit_sparse(self.coded_inputs, known, torch.device("cpu"))
