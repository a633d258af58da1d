"""TF-IDF of a text's words, equal to scikit-learn's vectorisers and several times faster, and of its typing."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.feature_extraction.text import CountVectorizer

Matrix = Any
DENSE_FROM_SHARE = 0.02
"""A term in more of the rows than this is multiplied faster as a dense column."""
DENSE_AT_ONCE = 2048
LONGEST_TYPING_GRAM = 5


@dataclass(frozen=True)
class Counts:
    """One kind of term in some texts."""

    columns: dict[str, int]
    matrix: Matrix
    """[text][term]"""


Count = Callable[[Sequence[str]], list[Counts]]


def _count(texts: Iterable[str], rows: int, **settings: Any) -> Counts:
    vectoriser = CountVectorizer(dtype=np.float32, **settings)
    try:
        matrix = vectoriser.fit_transform(texts)
    except ValueError:
        # No text has a term of this kind, such as a word of two letters.
        return Counts({}, sparse.csr_matrix((rows, 0), dtype=np.float32))
    return Counts(vectoriser.vocabulary_, matrix)


def count_words(texts: Sequence[str]) -> list[Counts]:
    """Counts word 1- and 2-grams, and character 2- to 5-grams within words."""
    # Character n-grams never cross a space, so each distinct stretch between spaces is analysed just once.
    stretches = _count(texts, len(texts), analyzer=lambda text: text.lower().split())
    names = sorted(stretches.columns)
    grams = _count(names, len(names), analyzer="char_wb", ngram_range=(2, 5), lowercase=False)
    return [_count(texts, len(texts), ngram_range=(1, 2)), Counts(grams.columns, stretches.matrix @ grams.matrix)]


def bleached(text: str) -> str:
    """Returns a text's shape (after van der Goot and others, 2018): "I ran 500 km!!" is "A aa 00 aa!!"."""
    shapes = {
        ord(sign): "A" if sign.isupper() else "a" if sign.isalpha() else "0"
        for sign in set(text)
        if sign.isalpha() or sign.isdigit()
    }
    return re.sub(r"([Aa0])\1{2,}", r"\1\1", text.translate(shapes))


def count_typing(texts: Sequence[str]) -> list[Counts]:
    """Counts the 1- to 5-grams of the bleached text, white space included, with a mark at each end."""

    def grams(text: str) -> list[str]:
        shape = f"\x02{bleached(text)}\x03"
        lengths = range(1, LONGEST_TYPING_GRAM + 1)
        return [shape[start : start + length] for length in lengths for start in range(len(shape) - length + 1)]

    return [_count(texts, len(texts), analyzer=grams)]


class Tfidf:
    """Sublinear weights, fitted on the texts at the positions `training`, each as often as it is listed."""

    def __init__(self, kinds: Sequence[Counts], training: np.ndarray) -> None:
        self._kinds = kinds
        self._texts = len(training)
        times_listed = np.bincount(training, minlength=kinds[0].matrix.shape[0])
        self._document_frequencies = [
            np.bincount(counts.indices, np.repeat(times_listed, np.diff(counts.indptr)), counts.shape[1])
            for counts in (kind.matrix for kind in kinds)
        ]

    def _idf(self, documents: np.ndarray) -> np.ndarray:
        """Returns each term's IDF. A term that no training text has gets no weight, as if it had not been counted."""
        return np.where(documents > 0, 1 + np.log((1 + self._texts) / (1 + documents)), 0).astype(np.float32)

    def _weights(self, counts: Matrix, idf: np.ndarray) -> np.ndarray:
        """Weights each count by its term's IDF. A text's kinds of term together have length 1."""
        weights = (1 + np.log(counts.data)) * idf
        rows = np.repeat(np.arange(counts.shape[0]), np.diff(counts.indptr))
        lengths = np.sqrt(len(self._kinds) * np.bincount(rows, weights**2, 1)).astype(np.float32)
        return weights / lengths.clip(min=1e-30)[rows]

    def _matrix(self, kind: int, counts: Matrix, weights: np.ndarray, columns: np.ndarray) -> Matrix:
        shape = counts.shape[0], max(1, len(self._document_frequencies[kind]))
        matrix = sparse.csr_matrix((weights, columns.copy(), counts.indptr.copy()), shape)
        matrix.eliminate_zeros()
        return matrix

    def _look_up(self, kind: int, later: Counts) -> tuple[np.ndarray, np.ndarray]:
        """For each entry of later texts, its term's column here, and how many training texts have that term."""
        columns = np.empty(len(later.columns), int)
        own = self._kinds[kind].columns
        columns[list(later.columns.values())] = [own.get(term, -1) for term in later.columns]
        columns = columns[later.matrix.indices]
        return columns.clip(min=0), np.append(self._document_frequencies[kind], 0)[columns]

    def of_own_texts(self) -> Matrix:
        """[text][term], for the texts that were counted with the training ones."""
        parts = []
        for kind, counts in enumerate(kind.matrix for kind in self._kinds):
            weights = self._weights(counts, self._idf(self._document_frequencies[kind])[counts.indices])
            parts.append(self._matrix(kind, counts, weights, counts.indices))
        return sparse.hstack(parts, format="csr")

    def of_later_texts(self, kinds: Sequence[Counts]) -> Matrix:
        """Weights new texts as they would have been weighted among the training texts.

        A training text's one-off terms are part of its length. If a later text's unseen terms were dropped, its other
        terms would weigh more than any coded text's, and its probabilities would be too bold for shares to be right.
        """
        parts = []
        for kind, later in enumerate(kinds):
            columns, documents = self._look_up(kind, later)
            weights = self._weights(later.matrix, self._idf(documents + 1))
            # With this text among them, its terms would have weighed less in the other texts too.
            weights *= (documents > 0) * self._idf(documents + 1) / self._idf(documents.clip(min=1))
            parts.append(self._matrix(kind, later.matrix, weights, columns))
        return sparse.hstack(parts, format="csr")

    def cosines_of_later_pairs(self, kinds: Sequence[Counts]) -> np.ndarray:
        """Returns the cosine of each pair of texts: the first with the second, the third with the fourth, and so on.

        A term that both texts have counts, even if no training text has it.
        """
        cosines = np.zeros(kinds[0].matrix.shape[0] // 2)
        for kind, later in enumerate(kinds):
            counts = later.matrix
            pair = np.repeat(np.arange(counts.shape[0]) // 2, np.diff(counts.indptr))
            _, same, sides = np.unique(pair * counts.shape[1] + counts.indices, return_inverse=True, return_counts=True)
            weights = self._weights(counts, self._idf(self._look_up(kind, later)[1] + sides[same]))
            weighted = sparse.csr_matrix((weights, counts.indices, counts.indptr), counts.shape)
            cosines += row_products(weighted[::2], weighted[1::2])
        return cosines


def row_products(first: Matrix, second: Matrix) -> np.ndarray:
    return np.asarray(first.multiply(second).sum(axis=1, dtype=float)).ravel()


def inner_products(rows: Matrix) -> np.ndarray:
    by_term = rows.tocsc()
    documents = np.diff(by_term.indptr)
    is_common = documents > DENSE_FROM_SHARE * rows.shape[0]
    rare = by_term[:, ~is_common & (documents > 0)]
    products = (rare.tocsr() @ rare.T).toarray()
    common = np.flatnonzero(is_common)
    for start in range(0, len(common), DENSE_AT_ONCE):
        columns = by_term[:, common[start : start + DENSE_AT_ONCE]].toarray()
        products += columns @ columns.T
    return products
