"""The protocol's TF-IDF for texts that come later, weighted as they would have been among the coded ones.

A coded text's one-off terms are part of its length. If a new text's unseen terms were dropped, its other terms would
weigh more than any coded text's, and its probabilities would be too bold for the shares to be right.
"""

from collections.abc import Sequence

import numpy as np
from scipy import sparse
from sklearn.feature_extraction.text import HashingVectorizer

from bench.protocols.linear.tfidf import Matrix

_COUNTING = {"n_features": 2**31 - 2, "norm": None, "alternate_sign": False, "dtype": np.float32}


def hashed_counts(texts: Sequence[str]) -> list[Matrix]:
    """[text][hash of a term], for words and for characters."""
    kinds = {"ngram_range": (1, 2)}, {"analyzer": "char_wb", "ngram_range": (2, 5)}
    return [HashingVectorizer(**kind, **_COUNTING).transform(texts) for kind in kinds]


class Vocabulary:
    def __init__(self, coded: Sequence[Matrix]) -> None:
        self._texts = coded[0].shape[0]
        self._kinds = [np.unique(counts.indices, return_counts=True) for counts in coded]

    def _idf(self, documents: np.ndarray) -> np.ndarray:
        return 1 + np.log((1 + self._texts) / (1 + documents), dtype=np.float32)

    def _look_up(self, kind: int, counts: Matrix) -> tuple[np.ndarray, np.ndarray]:
        """For each entry, its term's column, and how many coded texts have that term."""
        terms, documents = self._kinds[kind]
        if not len(terms):
            return np.zeros_like(counts.indices), np.zeros_like(counts.indices)
        columns = np.searchsorted(terms, counts.indices).clip(max=len(terms) - 1)
        return columns, np.where(terms[columns] == counts.indices, documents[columns], 0)

    def _weighted(self, counts: Matrix, documents: np.ndarray) -> np.ndarray:
        """Each entry's weight in a text of length 1/√2."""
        weights = (1 + np.log(counts.data)) * self._idf(documents)
        rows = np.repeat(np.arange(counts.shape[0]), np.diff(counts.indptr))
        return weights / np.sqrt(2 * np.bincount(rows, weights**2))[rows].astype(np.float32)

    def tfidf(self, counted: Sequence[Matrix], are_new: bool) -> Matrix:
        """[text][coded term]"""
        halves = []
        for kind, counts in enumerate(counted):
            columns, documents = self._look_up(kind, counts)
            weights = self._weighted(counts, documents + are_new)
            if are_new:
                # Had this text been coded, its terms would have weighed less in the other texts too.
                weights *= np.where(documents > 0, self._idf(documents + 1) / self._idf(documents), 0)
            shape = counts.shape[0], max(1, len(self._kinds[kind][0]))
            halves.append(sparse.csr_matrix((weights, columns, counts.indptr.copy()), shape))
            halves[-1].eliminate_zeros()
        return sparse.hstack(halves, format="csr")

    def pair_cosines(self, counted: Sequence[Matrix], are_new: bool) -> np.ndarray:
        """Of each text with the next. A term that both have counts, whether or not a coded text has it."""
        cosines = np.zeros(counted[0].shape[0] // 2)
        for kind, counts in enumerate(counted):
            pair = np.repeat(np.arange(counts.shape[0]) // 2, np.diff(counts.indptr))
            _, same, sides = np.unique(pair * 2**31 + counts.indices, return_inverse=True, return_counts=True)
            weights = self._weighted(counts, self._look_up(kind, counts)[1] + are_new * sides[same])
            weighted = sparse.csr_matrix((weights, same, counts.indptr), (counts.shape[0], max(1, len(sides))))
            cosines += np.asarray(weighted[::2].multiply(weighted[1::2]).sum(axis=1, dtype=float)).ravel()
        return cosines
