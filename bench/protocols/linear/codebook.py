"""The codebook as a `Learner`: each class's description gives every text a score that needs no label.

There are two kinds of guess. A text's likeness to the descriptions depends on that text alone. The guesses here are
adapted to the corpus: they are sharper, but take the classes to be equally common. Only labels can correct that, so the
adapted guesses get no trust without labels, and more with each.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import softmax

from bench.protocols.learning import Known, Learn, Scorer, View
from bench.protocols.linear.learners import ridges

ROUNDS = 3
SHARPNESS = 3
TEXTS_READ = 10_000
LABELS_FOR_HALF_TRUST = 100
TRUST_IN_SMOOTHED = 0.6
TRUST_BESIDE_GUESSES = 0.1
"""Likeness to a description says less than an entailment model or a user's own guesses do."""


def standardiser(training: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
    """Gives each class's score a mean of 0 and a spread of 1 over the training texts, and then centres each row."""
    mean, spread = training.mean(axis=0), training.std(axis=0)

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


def learnt_from(first: np.ndarray, view: View, training: np.ndarray) -> Guess:
    """A ridge learns the classes that the `first` scores give the training texts, and then those that both give."""
    texts = view.rows.inputs[training].double().cpu().numpy()
    rows, width = texts.shape
    solver = np.linalg.solve(texts.T @ texts + rows / width * np.eye(width), texts.T)
    leverage, scores = np.einsum("ij,ji->i", texts, solver)[:, None], first[training]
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


def adapted_likeness(view: View, training: np.ndarray) -> Guess:
    """The inner product with each description. That is only one wording, so what it teaches is averaged in."""
    standardise = standardiser(_products(view.rows.inputs[training], view.descriptions))

    def likeness(inputs: Any) -> np.ndarray:
        return standardise(_products(inputs, view.descriptions))

    first = likeness(view.rows.inputs)
    if sparse.issparse(view.rows.inputs):
        return first, likeness
    learnt, score = learnt_from(first, view, training)
    return (first + learnt) / 2, lambda inputs: (likeness(inputs) + score(inputs)) / 2


def with_codebook(views: Sequence[View], training: np.ndarray) -> Learn:
    plain, texts_read = ridges(views, training), training[:TEXTS_READ]
    described = [at for at, view in enumerate(views) if view.descriptions is not None]
    others = [view.rows.guesses for view in views if view.rows.guesses is not None]
    trust = (TRUST_BESIDE_GUESSES if others else 1) / max(1, len(described))
    guesses = [(at, adapted_likeness(views[at], texts_read), trust) for at in described]
    # Texts that mean the same should get the same class, so a model's vectors smooth another source's guesses.
    dense = [at for at in described if others and not sparse.issparse(views[at].rows.inputs)]
    guesses += [
        (at, learnt_from(np.mean(others, axis=0), views[at], texts_read), TRUST_IN_SMOOTHED / len(dense))
        for at in dense
    ]

    def scorer(rows: np.ndarray, at: int, guess: Guess, its_trust: float) -> Scorer:
        of_rows, score = guess
        return Scorer(of_rows[rows], lambda features: score(features[at].inputs), its_trust)

    def likeness(rows: np.ndarray, at: int, its_trust: float) -> Scorer:
        of_rows = np.asarray(views[at].rows.likeness)[rows]
        return Scorer(of_rows, lambda features: np.asarray(features[at].likeness), its_trust)

    def learn(rows: np.ndarray, known: Known) -> list[Scorer]:
        adapted = len(rows) / (len(rows) + LABELS_FOR_HALF_TRUST)
        scorers = plain(rows, known) + [likeness(rows, at, (1 - adapted) * trust) for at in described]
        return scorers + [scorer(rows, at, guess, adapted * its_trust) for at, guess, its_trust in guesses if adapted]

    return learn
