"""The codebook as a `Learner`: each class's description gives every text a score that needs no label."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import softmax

from bench.protocols.learning import Features, Known, Learn, Scorer, View
from bench.protocols.linear.learners import ridges

ROUNDS = 3
SHARPNESS = 3
TEXTS_READ = 10_000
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


def likeness_to_descriptions(view: View, training: np.ndarray) -> tuple[np.ndarray, Callable[[Any], np.ndarray]]:
    """The scores of the view's rows, and the function that scores later inputs.

    A score starts as the inner product with the description. But a description is only one way to put a thing, so a
    ridge then learns the classes that those scores give the training texts, and its scores are averaged in.
    """
    training = training[:TEXTS_READ]
    standardise = standardiser(_products(view.rows.inputs[training], view.descriptions))

    def likeness(inputs: Any) -> np.ndarray:
        return standardise(_products(inputs, view.descriptions))

    first = likeness(view.rows.inputs)
    if sparse.issparse(view.rows.inputs):
        return first, likeness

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
        standardise_learnt = standardiser(learnt)
        scores = (first[training] + standardise_learnt(learnt)) / 2

    def score(inputs: Any) -> np.ndarray:
        return (likeness(inputs) + standardise_learnt(inputs.cpu().numpy() @ weights)) / 2

    of_rows = score(view.rows.inputs)
    of_rows[training] = scores
    return of_rows, score


def with_codebook(views: Sequence[View], training: np.ndarray) -> Learn:
    plain = ridges(views, training)
    described = {
        at: likeness_to_descriptions(view, training) for at, view in enumerate(views) if view.descriptions is not None
    }
    has_guesses = any(view.rows.guesses is not None for view in views)

    def scorer(at: int, rows: np.ndarray) -> Scorer:
        of_rows, score = described[at]

        def of_features(features: Sequence[Features]) -> np.ndarray:
            return score(features[at].inputs)

        return Scorer(of_rows[rows], of_features, (TRUST_BESIDE_GUESSES if has_guesses else 1) / len(described))

    def learn(rows: np.ndarray, known: Known) -> list[Scorer]:
        return plain(rows, known) + [scorer(at, rows) for at in described]

    return learn
