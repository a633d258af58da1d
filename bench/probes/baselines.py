"""The `Representation`s that need no model: a text's words, its typing, its length, and nothing at all."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch

from bench.probes.codebook import likeness_of_words
from bench.probes.inputs import SIMILARITY_FEATURES, similarity_features
from bench.probes.problem import Features, KnownLabels, LayerFeatures, LayerMaker, NewRow, Problem
from bench.probes.ridge import device_for, fit_inner_products, fit_iteratively, fit_vectors, no_ridge
from bench.probes.tfidf import Count, Counts, Matrix, Tfidf, count_typing, count_words, inner_products, row_products


def fit_sparse(
    problem: Problem, inputs: Matrix, known: KnownLabels
) -> tuple[np.ndarray, Callable[[Matrix], np.ndarray]]:
    """Fits a ridge as `fit_vectors` does, on sparse inputs."""
    if not known.can_teach:
        return no_ridge(known)
    if len(known.labels) > problem.words_are_exact_up_to:
        return fit_iteratively(inputs, known)
    products = inner_products(inputs)
    if np.ptp(products) < 1e-6:
        return no_ridge(known)
    held_out, shares = fit_inner_products(torch.from_numpy(products).to(device_for(problem)), known)
    coefficients = inputs.T @ shares.cpu().numpy()
    at_the_mean = (inputs @ coefficients).mean(axis=0, dtype=float)
    return held_out, lambda new: new @ coefficients - at_the_mean


def view_of_numbers(
    problem: Problem, numbers: np.ndarray, training: np.ndarray, of_later: Callable[[Sequence[NewRow]], np.ndarray]
) -> LayerFeatures:
    """Makes features from one number for each row, by where it stands among the training rows' numbers."""

    def features(values: np.ndarray) -> Features:
        return Features(torch.from_numpy(similarity_features(values, numbers[training])).to(device_for(problem)))

    return LayerFeatures(features(numbers), fit_vectors, lambda rows: features(of_later(rows)))


@dataclass(frozen=True)
class Terms:
    """A `Representation`: the TF-IDF weights of the terms that `count` finds in each text."""

    name: str
    count: Count
    descriptions: Sequence[str] = ()
    """A codebook's description of each class; empty for a class that has none."""
    layer_count = 1
    is_whole = False
    width = None

    def layers(self, problem: Problem) -> Iterator[LayerMaker]:
        yield partial(self._views, problem, self.count(problem.texts))

    def _views(self, problem: Problem, counted: Sequence[Counts], training: np.ndarray) -> list[LayerFeatures]:
        sides = problem.sides
        tfidf = Tfidf(counted, sides[training].ravel())
        vectors = tfidf.of_own_texts()

        def count(rows: Sequence[NewRow]) -> list[Counts]:
            return self.count([text for row in rows for text in row.texts])

        if sides.shape[1] == 2:
            cosines = row_products(vectors[sides[:, 0]], vectors[sides[:, 1]])
            return [view_of_numbers(problem, cosines, training, lambda rows: tfidf.cosines_of_later_pairs(count(rows)))]

        descriptions = tfidf.of_later_texts(self.count(self.descriptions)) if self.descriptions else None
        likeness = likeness_of_words(self.count, self.descriptions) if self.descriptions else lambda _: None

        def later(rows: Sequence[NewRow]) -> Features:
            counts = count(rows)
            return Features(tfidf.of_later_texts(counts), likeness=likeness(counts))

        features = Features(vectors, likeness=likeness(counted))[sides[:, 0]]
        return [LayerFeatures(features, partial(fit_sparse, problem), later, descriptions)]


@dataclass(frozen=True)
class Measure:
    """One number that is worked out from a row's texts."""

    of_texts: Callable[[Sequence[str]], float]
    layer_count = 1
    is_whole = False
    width = SIMILARITY_FEATURES

    def layers(self, problem: Problem) -> Iterator[LayerMaker]:
        def of_later(rows: Sequence[NewRow]) -> np.ndarray:
            return np.array([self.of_texts(row.texts) for row in rows])

        numbers = np.array([self.of_texts([problem.texts[index] for index in row]) for row in problem.sides])
        yield lambda training: [view_of_numbers(problem, numbers, training, of_later)]


WORDS = Terms("word counts", count_words)
TYPING = Terms("typing", count_typing)
LENGTH = Measure(lambda texts: sum(map(len, texts)))
NOTHING = Measure(lambda texts: 0)
