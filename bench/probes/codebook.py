"""The codebook probe, in which each class's description gives every text a guess that needs no label.

The first kind of guess is a text's likeness to the descriptions. Most models find all texts somewhat alike, so likeness
is measured against fixed everyday sentences, the reference texts. It depends on no other text of the corpus, so a rare
class is found as well as a common one.

The second kind is adapted to the corpus. It is sharper, but takes the classes to be equally common. Only labels can
correct that, so it gets no trust without labels, and more with each.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import softmax

from bench.probes.linear import LinearProbe
from bench.probes.problem import KnownLabels, LayerFeatures, Scorer
from bench.probes.tfidf import Count, Counts, Tfidf
from bench.tasks.catalog import reference_texts


class Scale(NamedTuple):
    """Turns one kind of score into a guess.

    The constants were chosen on the coding tasks' training and validation rows.
    """

    threshold: float
    """A description must score above this to beat a class that has none, such as "other"."""
    margin: float
    """Where there are several descriptions, it must also score this far above their mean."""
    factor: float
    """Turns a score into log odds."""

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
    """Returns the function from texts' vectors to guesses: their cosines with the descriptions' vectors."""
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
    """Returns the function from texts' counted terms to guesses. A class without a description has an empty one."""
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


ROUNDS = 3
SHARPNESS = 3
TEXTS_READ = 10_000
LABELS_FOR_HALF_TRUST = 100
TRUST_IN_SMOOTHED = 0.6
"""The weight of another source's guesses once a ridge on a model's vectors has smoothed them."""
TRUST_BESIDE_GUESSES = 0.1
"""The codebook's weight beside an entailment model or a user's own guesses, which say more than likeness does."""


def standardiser(training: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
    """Gives each class's score a mean of 0 and a spread of 1 over the training texts, and then centres each row."""
    mean = training.mean(axis=0)
    spread = training.std(axis=0)

    def standardise(scores: np.ndarray) -> np.ndarray:
        standard = (scores - mean) / np.where(spread > 1e-9, spread, np.inf)
        return standard - standard.mean(axis=1, keepdims=True)

    return standardise


def _products(inputs: Any, weights: Any) -> np.ndarray:
    """[row][class], from [row][dimension] and [class][dimension]."""
    products = inputs @ weights.T
    return products.toarray() if sparse.issparse(products) else products.double().cpu().numpy()


Guess = tuple[np.ndarray, Callable[[Any], np.ndarray]]
"""The scores of a view's rows, and the function that scores later inputs."""


def learnt_from(first: np.ndarray, view: LayerFeatures, training: np.ndarray) -> Guess:
    """Trains a ridge without labels, on the soft classes that the `first` scores give the training texts.

    Each later round takes its classes from the mean of `first` and the last ridge's left-out scores.
    """
    texts = view.rows.inputs[training].double().cpu().numpy()
    rows, width = texts.shape
    solver = np.linalg.solve(texts.T @ texts + rows / width * np.eye(width), texts.T)
    leverage = np.einsum("ij,ji->i", texts, solver)[:, None]
    scores = first[training]
    for _ in range(ROUNDS):
        targets = softmax(SHARPNESS * scores, axis=1)
        targets -= targets.mean(axis=0)
        weights = solver @ targets
        # Each training text is left out of its own score, so that it is scored as a new text will be.
        learnt = (texts @ weights - leverage * targets) / (1 - leverage)
        standardise = standardiser(learnt)
        scores = (first[training] + standardise(learnt)) / 2

    def score(inputs: Any) -> np.ndarray:
        return standardise(inputs.cpu().numpy() @ weights)

    of_rows = score(view.rows.inputs)
    of_rows[training] = standardise(learnt)
    return of_rows, score


def adapted_likeness(view: LayerFeatures, training: np.ndarray) -> Guess:
    """Scores texts by their inner product with each description, averaged with what a ridge learns from that."""
    standardise = standardiser(_products(view.rows.inputs[training], view.descriptions))

    def likeness(inputs: Any) -> np.ndarray:
        return standardise(_products(inputs, view.descriptions))

    first = likeness(view.rows.inputs)
    if sparse.issparse(view.rows.inputs):
        return first, likeness
    learnt, score = learnt_from(first, view, training)
    return (first + learnt) / 2, lambda inputs: (likeness(inputs) + score(inputs)) / 2


class CodebookProbe(LinearProbe):
    """The linear probe, with both kinds of guess as further scorers."""

    def __init__(self, views: Sequence[LayerFeatures], training: np.ndarray) -> None:
        super().__init__(views, training)
        texts_read = training[:TEXTS_READ]
        self._described = [index for index, view in enumerate(views) if view.descriptions is not None]
        other_guesses = [view.rows.guesses for view in views if view.rows.guesses is not None]
        self._trust = (TRUST_BESIDE_GUESSES if other_guesses else 1) / max(1, len(self._described))
        self._adapted = [(index, adapted_likeness(views[index], texts_read), self._trust) for index in self._described]
        # Texts that mean the same should get the same class, so a model's vectors smooth another source's guesses.
        dense = [index for index in self._described if other_guesses and not sparse.issparse(views[index].rows.inputs)]
        for index in dense:
            smoothed = learnt_from(np.mean(other_guesses, axis=0), views[index], texts_read)
            self._adapted.append((index, smoothed, TRUST_IN_SMOOTHED / len(dense)))

    def fit(self, rows: np.ndarray, known: KnownLabels) -> list[Scorer]:
        adapted_share = len(rows) / (len(rows) + LABELS_FOR_HALF_TRUST)
        scorers = super().fit(rows, known)
        scorers += [self._likeness(index, rows, (1 - adapted_share) * self._trust) for index in self._described]
        if adapted_share:
            scorers += [
                _guess_scorer(rows, index, guess, adapted_share * trust) for index, guess, trust in self._adapted
            ]
        return scorers

    def _likeness(self, index: int, rows: np.ndarray, trust: float) -> Scorer:
        likeness = np.asarray(self._views[index].rows.likeness)[rows]
        return Scorer(likeness, lambda features: np.asarray(features[index].likeness), trust)


def _guess_scorer(rows: np.ndarray, index: int, guess: Guess, trust: float) -> Scorer:
    of_rows, score = guess
    return Scorer(of_rows[rows], lambda features: score(features[index].inputs), trust)
