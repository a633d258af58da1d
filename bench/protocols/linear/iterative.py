"""The ridge on sparse inputs by conjugate gradients, whose time grows only in proportion to the rows.

New rows get the exact ridge's scores. What it cannot give is each row left out alone, so a fifth is left out at a time.
"""

from collections.abc import Callable

import numpy as np

from bench.protocols.learning import Known
from bench.protocols.linear.ridge import PENALTIES
from bench.protocols.linear.tfidf import Matrix

PARTS = 5
FIRST_PENALTY = PENALTIES.index(10**0.5)
TOLERANCE = 3e-3
MAX_STEPS = 300


class _DualRidge:
    """Solves (C·X·Xᵀ·C + λ)·α = C·y for each column, where C centres a column on the rows that it learns from."""

    def __init__(self, inputs: Matrix) -> None:
        # A term of one row adds only to that row's product with itself, and most terms are of one row.
        is_shared = np.bincount(inputs.indices, minlength=inputs.shape[1]) > 1
        # In single precision, a term that nearly every row has drowns the rest, and the steps can diverge.
        self._shared = inputs[:, is_shared].tocsc().astype(float)
        self._own = np.asarray(inputs[:, ~is_shared].power(2).sum(axis=1))

    def products(self, columns: np.ndarray) -> np.ndarray:
        return self._shared @ (self._shared.T @ columns) + self._own * columns

    def solve(self, targets: np.ndarray, learns: np.ndarray, penalty: float, start: np.ndarray) -> np.ndarray:
        def times_matrix(columns: np.ndarray) -> np.ndarray:
            return _centred(self.products(columns), learns) * learns + penalty * columns

        wanted = _centred(targets, learns) * learns
        dual, residual = start.copy(), wanted - times_matrix(start)
        direction, size = residual.copy(), _dots(residual, residual)
        for _ in range(MAX_STEPS):
            if (size <= TOLERANCE**2 * _dots(wanted, wanted)).all():
                break
            image = times_matrix(direction)
            step = size / _dots(direction, image).clip(min=1e-30)
            dual += step * direction
            residual -= step * image
            size, before = _dots(residual, residual), size
            direction = residual + size / before.clip(min=1e-30) * direction
        return dual


def _dots(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->j", first, second)


def _centred(columns: np.ndarray, learns: np.ndarray) -> np.ndarray:
    return columns - _dots(columns, learns) / learns.sum(axis=0)


def _with_last_class(scores: np.ndarray) -> np.ndarray:
    """A row's scores sum to 0, so one class needs no fit."""
    return np.column_stack([scores, -scores.sum(axis=1)])


def _best_penalty(ridge: _DualRidge, targets: np.ndarray, is_left_out: np.ndarray) -> tuple[float, np.ndarray]:
    """Walks along the penalties while one part's squared error falls. Returns that penalty's solution too."""
    learns = np.broadcast_to(~is_left_out[:, None], targets.shape).astype(float)

    def tried(at: int, start: np.ndarray) -> tuple[float, np.ndarray]:
        dual = ridge.solve(targets, learns, PENALTIES[at], start)
        errors = _centred(targets - ridge.products(dual), learns)[is_left_out]
        return np.square(_with_last_class(errors)).sum(), dual

    best = FIRST_PENALTY
    least, dual = tried(best, np.zeros_like(targets))
    for step in (-1, 1):
        while 0 <= best + step < len(PENALTIES) and (found := tried(best + step, dual))[0] < least:
            best, (least, dual) = best + step, found
        if best != FIRST_PENALTY:
            break
    return PENALTIES[best], dual


def fit_iteratively(inputs: Matrix, known: Known) -> tuple[np.ndarray, Callable[[Matrix], np.ndarray]]:
    """As `fit_sparse`. The rows come in a hash order, so dealing them out in turn makes random parts."""
    units = np.arange(len(known.labels)) if known.groups is None else np.unique(known.groups, return_inverse=True)[1]
    part, ridge = units % PARTS, _DualRidge(inputs)
    targets = np.eye(known.classes, known.classes - 1)[known.labels]
    penalty, first_dual = _best_penalty(ridge, targets, part == 0)

    def fit(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        learns = np.broadcast_to(rows[:, None], targets.shape).astype(float)
        dual = ridge.solve(targets, learns, penalty, _centred(first_dual, learns) * learns)
        return dual, ridge.products(dual)

    held_out = np.zeros_like(targets)
    for number in np.unique(part):
        predictions = fit(part != number)[1]
        held_out[part == number] = predictions[part == number] - predictions[part != number].mean(axis=0)
    dual, predictions = fit(np.ones(len(part), dtype=bool))
    coefficients, at_the_mean = inputs.T @ dual, predictions.mean(axis=0)
    return _with_last_class(held_out), lambda new: _with_last_class(new @ coefficients - at_the_mean)
