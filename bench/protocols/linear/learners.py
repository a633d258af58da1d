"""The linear probe as a `Learner`: a ridge for each source, and any guesses that a source brings."""

from collections.abc import Sequence

import numpy as np

from bench.protocols.learning import Features, Known, Learn, Scorer, View


def ridge_scorer(views: Sequence[View], at: int, rows: np.ndarray, known: Known) -> Scorer:
    held_out, score = views[at].ridge(views[at].rows.inputs[rows], known)
    return Scorer(held_out, lambda features: score(features[at].inputs))


def _own_guesses(views: Sequence[View], at: int, rows: np.ndarray, trust: float) -> Scorer:
    def score(features: Sequence[Features]) -> np.ndarray:
        return np.asarray(features[at].guesses)

    return Scorer(score([view.rows for view in views])[rows], score, trust)


def ridges(views: Sequence[View], training: np.ndarray) -> Learn:
    guessing = [at for at, view in enumerate(views) if view.rows.guesses is not None]

    def learn(rows: np.ndarray, known: Known) -> list[Scorer]:
        learnt = [ridge_scorer(views, at, rows, known) for at in range(len(views))]
        return learnt + [_own_guesses(views, at, rows, 1 / len(guessing)) for at in guessing]

    return learn
