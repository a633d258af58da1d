"""A codebook's guesses at a text's class, which depend on that text alone and not on the rest of the corpus.

A raw similarity or log odds says little: most models find all texts somewhat alike. So each is measured against a fixed
set of everyday sentences, the reference texts. A class is then found as well when it is rare as when it is common.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from bench.cards.catalog import reference_texts
from bench.protocols.linear.tfidf import Count, Counts, Tfidf


class Scale(NamedTuple):
    """Turns one kind of score into a guess. These were chosen on the coding tasks' training and validation rows."""

    threshold: float
    """A description must score above this to beat a class that has none, such as "other"."""
    margin: float
    """Where there are several descriptions, it must also score this far above their mean."""
    factor: float
    """From a score to log odds."""

    def guesses(self, scores: np.ndarray, is_described: Sequence[bool]) -> np.ndarray:
        """[text][class], from [text][description]."""
        guesses = np.full((len(scores), len(is_described)), self.threshold)
        if scores.shape[1] > 1:
            guesses = np.maximum(guesses, scores.mean(axis=1, keepdims=True) + self.margin)
        guesses[:, np.flatnonzero(is_described)] = scores
        return self.factor * (guesses - guesses.mean(axis=1, keepdims=True))


VECTORS = Scale(threshold=0.15, margin=0.02, factor=12)
WORDS_IN_COMMON = Scale(threshold=0.03, margin=0.005, factor=30)
ENTAILMENT = Scale(threshold=1.0, margin=0.25, factor=0.7)


def _with_length_one(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(min=1e-30)


def likeness_of_vectors(
    references: np.ndarray, descriptions: np.ndarray, is_described: Sequence[bool]
) -> Callable[[np.ndarray], np.ndarray]:
    """The function from texts' vectors to guesses: their cosines with the descriptions' vectors."""
    mean = references.mean(axis=0)
    variance = references.var(axis=0)
    # So few texts give a dimension's own variance only roughly, so the mean variance is added to each.
    spread = np.sqrt(variance + variance.mean()) if variance.any() else 1

    def standardised(vectors: np.ndarray) -> np.ndarray:
        return _with_length_one((vectors - mean) / spread)

    # The directions along which everyday sentences differ most, such as their length, are damped.
    _, lengths, directions = np.linalg.svd(standardised(references), full_matrices=False)
    damping = 1 - (1 + lengths**2 / (2 * np.mean(lengths**2) or 1)) ** -0.5

    def damped(vectors: np.ndarray) -> np.ndarray:
        return _with_length_one(vectors - (vectors @ directions.T * damping) @ directions)

    targets = standardised(descriptions)
    if len(targets) > 2:
        # What all descriptions share is their style.
        targets -= targets.mean(axis=0)
    targets = damped(targets)
    return lambda vectors: VECTORS.guesses(damped(standardised(vectors)) @ targets.T, is_described)


def likeness_of_words(count: Count, descriptions: Sequence[str]) -> Callable[[Sequence[Counts]], np.ndarray]:
    """The function from texts' counted terms to guesses. A class without a description has an empty one."""
    described = [text for text in descriptions if text]
    texts = [*described, *reference_texts()]
    tfidf = Tfidf(count(texts), np.arange(len(texts)))
    vectors = tfidf.of_own_texts()
    targets = vectors[: len(described)].T
    usual = (vectors[len(described) :] @ targets).toarray().mean(axis=0)

    def guesses(counted: Sequence[Counts]) -> np.ndarray:
        cosines = (tfidf.of_later_texts(counted) @ targets).toarray()
        return WORDS_IN_COMMON.guesses(cosines - usual, list(map(bool, descriptions)))

    return guesses
