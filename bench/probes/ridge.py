"""Ridge regression on one-hot labels, with every left-out prediction in closed form.

These are steps 1 and 2 of the linear probe in docs/protocol.md.

A ridge's residuals are M·Y for a matrix M = I − H that depends on the inputs and the penalty alone. Refitting without
the rows g would leave them the residuals (M_gg)⁻¹·(M·Y)_g, and one eigendecomposition gives M for every penalty.
`benchmarks/plain_linear.py` refits instead, and the tests hold this file to it.

Large sparse inputs are solved by conjugate gradients instead. That cannot leave out each row alone, so it leaves out a
fifth at a time.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from bench.probes.problem import KnownLabels, Problem, Representation
from bench.probes.tfidf import Matrix

PENALTIES = tuple(10 ** (half / 2) for half in range(-4, 7))
GRAM_STRIP = 192
GROUP_NUMBERS_AT_ONCE = 20_000_000


def no_ridge(known: KnownLabels) -> tuple[np.ndarray, Callable[[Any], np.ndarray]]:
    """Stands in for a ridge where there is nothing to learn. Every score is 0."""
    return np.zeros((len(known.labels), known.classes)), lambda new: np.zeros((new.shape[0], known.classes))


@dataclass(frozen=True)
class _ResidualMatrix:
    """M = identity·I + basis·diag(weights)·basisᵀ, with one row of weights for each penalty."""

    identity: float
    basis: Tensor
    weights: Tensor


def fit_vectors(inputs: Tensor, known: KnownLabels) -> tuple[np.ndarray, Callable[[Tensor], np.ndarray]]:
    """Fits a ridge on dense inputs. A score is a prediction less the class's frequency among the rows that made it."""
    if not known.can_teach or (torch.equal(inputs[0], inputs[-1]) and bool((inputs == inputs[0]).all())):
        return no_ridge(known)
    mean = inputs.mean(0)
    centred = inputs - mean
    if len(inputs) <= inputs.shape[1]:
        held_out, dual = fit_inner_products(centred @ centred.T, known)
        coefficients = centred.T @ dual
    else:
        held_out, coefficients = _fit_primal(centred, known)
    return held_out, lambda new: ((new - mean) @ coefficients).double().cpu().numpy()


def fit_inner_products(products: Tensor, known: KnownLabels) -> tuple[np.ndarray, Tensor]:
    """The dual form, from the inputs' inner products, which it overwrites.

    Returns the held-out scores, and each known row's share in the coefficients: [row][class].
    """
    means = products.mean(0)
    # Centring leaves the intercept to the constant vector. Its eigenvalue is moved to −1, so that it comes first.
    products.sub_(means).sub_(means[:, None]).add_(means.mean() - 1 / len(means))
    values, vectors = torch.linalg.eigh(products)
    values = values[1:].clamp(min=0)
    vectors = vectors[:, 1:]
    penalties = products.new_tensor(PENALTIES)[:, None]
    targets = _one_hot(known, products)
    best, held_out = _choose_penalty(_ResidualMatrix(0, vectors, penalties / (values + penalties)), targets, known)
    return held_out, vectors @ ((vectors.T @ targets) / (values + penalties[best])[:, None])


def _fit_primal(centred: Tensor, known: KnownLabels) -> tuple[np.ndarray, Tensor]:
    rows, width = centred.shape
    values, vectors = torch.linalg.eigh(_lower_gram(centred))
    # The basis is the inputs along each eigenvector, and then the intercept, which is not penalised.
    basis = centred @ torch.nn.functional.pad(vectors, (0, 1))
    basis[:, width] = rows**-0.5
    shrinkage = 1 / (values.clamp(min=0) + centred.new_tensor(PENALTIES)[:, None])
    weights = -torch.nn.functional.pad(shrinkage, (0, 1), value=1)
    targets = _one_hot(known, centred)
    best, held_out = _choose_penalty(_ResidualMatrix(1, basis, weights), targets, known)
    return held_out, vectors @ (shrinkage[best, :, None] * (basis[:, :width].T @ targets))


def _lower_gram(inputs: Tensor) -> Tensor:
    """Computes inputsᵀ·inputs below the diagonal, which is all that `eigh` reads and little over half the work."""
    width = inputs.shape[1]
    gram = inputs.new_zeros(width, width)
    for start in range(0, width, GRAM_STRIP):
        end = start + GRAM_STRIP
        gram[start:end, :end] = inputs[:, start:end].T @ inputs[:, :end]
    return gram


def _one_hot(known: KnownLabels, like: Tensor) -> Tensor:
    """Returns one-hot labels less each class's frequency, which the intercept would take anyway."""
    return like.new_tensor(np.eye(known.classes)[known.labels] - known.counts / len(known.labels))


def _choose_penalty(matrix: _ResidualMatrix, targets: Tensor, known: KnownLabels) -> tuple[int, np.ndarray]:
    """The penalty with the least left-out squared error, and its held-out scores."""
    along_basis = matrix.weights.T[:, :, None] * (matrix.basis.T @ targets)[:, None]
    residuals = (matrix.basis @ along_basis.flatten(1)).unflatten(1, (len(PENALTIES), known.classes))
    residuals += matrix.identity * targets[:, None]
    if known.groups is None:
        left_out = residuals / (matrix.identity + matrix.basis.square() @ matrix.weights.T)[:, :, None]
    else:
        left_out = _leave_groups_out(matrix, residuals, known.groups)
    best = int(left_out.square().sum(2).sum(0, dtype=torch.float64).argmin())
    return best, less_frequency_without(known) - left_out[:, best].double().cpu().numpy()


def less_frequency_without(known: KnownLabels) -> np.ndarray:
    """Returns each one-hot label, less the class frequencies of the rows that remain without it or its group."""
    rest = known.counts_without_each()
    return np.eye(known.classes)[known.labels] - rest / rest.sum(axis=1, keepdims=True)


def _leave_groups_out(matrix: _ResidualMatrix, residuals: Tensor, groups: np.ndarray) -> Tensor:
    """[row][penalty][class]. Groups of one size are solved as one batch."""
    order = np.argsort(groups, kind="stable")
    _, starts, sizes = np.unique(groups[order], return_index=True, return_counts=True)
    left_out = torch.empty_like(residuals)
    rank = matrix.basis.shape[1]
    for size in np.unique(sizes).tolist():
        members = torch.as_tensor(order[starts[sizes == size, None] + np.arange(size)], device=residuals.device)
        solve = _solve_by_rows if size <= rank else _solve_by_dimensions
        for rows in members.split(max(1, GROUP_NUMBERS_AT_ONCE // (len(PENALTIES) * size * rank))):
            solved = solve(matrix, matrix.basis[rows], residuals[rows].transpose(1, 2).double())
            left_out[rows] = solved.transpose(1, 2).to(left_out.dtype)
    return left_out


def _solve_by_rows(matrix: _ResidualMatrix, basis: Tensor, residuals: Tensor) -> Tensor:
    """Returns (M_gg)⁻¹·residuals, from a [group][row][rank] basis and [group][penalty][row][class] residuals."""
    weighted = (basis[:, None] * matrix.weights[:, None]).flatten(1, 2)
    blocks = (weighted @ basis.mT).unflatten(1, (len(PENALTIES), -1)).double()
    blocks.diagonal(dim1=2, dim2=3).add_(matrix.identity)
    return _solve(blocks, residuals)


def _solve_by_dimensions(matrix: _ResidualMatrix, basis: Tensor, residuals: Tensor) -> Tensor:
    """Solves as `_solve_by_rows` does, by Woodbury's identity. It is for groups with more rows than dimensions."""
    basis = basis.double()[:, None]
    inner = torch.diag_embed(-1 / matrix.weights.double()) - basis.mT @ basis
    return residuals + basis @ _solve(inner, basis.mT @ residuals)


def _solve(positive_definite: Tensor, right: Tensor) -> Tensor:
    factor, failed = torch.linalg.cholesky_ex(positive_definite)
    # Rounding can spoil a block at the smallest penalties, which must then not be chosen.
    return torch.cholesky_solve(right, factor).masked_fill(failed[:, :, None, None] > 0, torch.inf)


def device_for(problem: Problem) -> torch.device:
    """Returns the device for ridges. Apple's GPUs have no fp64 and no eigendecomposition, so there it is the CPU."""
    device = torch.device(problem.device)
    return device if device.type == "cuda" else torch.device("cpu")


def ridge_bytes(problem: Problem, representation: Representation, known: int) -> int:
    """Estimates the most memory that one fit on so many rows takes."""
    if representation.width is None:
        return 32 * int(min(known, problem.words_are_exact_up_to)) ** 2
    width = representation.width * problem.sides.shape[1]
    return 16 * known * width + 16 * min(known, width) ** 2


PARTS = 5
FIRST_PENALTY = PENALTIES.index(10**0.5)
TOLERANCE = 3e-3
MAX_STEPS = 300


class _DualRidge:
    """Solves (C·X·Xᵀ·C + λ)·α = C·y for each column, where C centres a column on the rows that it learns from.

    Those rows are marked with 1 in `learns`, which is [row][column].
    """

    def __init__(self, inputs: Matrix) -> None:
        # Most terms occur in only one row. Such a term adds only to that row's product with itself.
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
        dual = start.copy()
        residual = wanted - times_matrix(start)
        direction = residual.copy()
        size = _dots(residual, residual)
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
    """Appends the last class's scores. A row's scores sum to 0, so that class needs no fit."""
    return np.column_stack([scores, -scores.sum(axis=1)])


def _best_penalty(ridge: _DualRidge, targets: np.ndarray, is_left_out: np.ndarray) -> tuple[float, np.ndarray]:
    """Walks along the penalties while the left-out rows' squared error falls. Returns the best, and its solution."""
    learns = np.broadcast_to(~is_left_out[:, None], targets.shape).astype(float)

    def tried(index: int, start: np.ndarray) -> tuple[float, np.ndarray]:
        dual = ridge.solve(targets, learns, PENALTIES[index], start)
        errors = _centred(targets - ridge.products(dual), learns)[is_left_out]
        return np.square(_with_last_class(errors)).sum(), dual

    best = FIRST_PENALTY
    least, dual = tried(best, np.zeros_like(targets))
    for step in (-1, 1):
        while 0 <= best + step < len(PENALTIES) and (attempt := tried(best + step, dual))[0] < least:
            best = best + step
            least, dual = attempt
        if best != FIRST_PENALTY:
            break
    return PENALTIES[best], dual


def fit_iteratively(inputs: Matrix, known: KnownLabels) -> tuple[np.ndarray, Callable[[Matrix], np.ndarray]]:
    """Fits the ridge by conjugate gradients.

    The rows come in a hash order, so dealing them in turn makes random parts.
    """
    part = known.units % PARTS
    ridge = _DualRidge(inputs)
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
    coefficients = inputs.T @ dual
    at_the_mean = predictions.mean(axis=0)
    return _with_last_class(held_out), lambda new: _with_last_class(new @ coefficients - at_the_mean)
