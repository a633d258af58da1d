"""Word counts as the ridge's input: the TF-IDF baseline, and the control for what a model knows beyond words."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch

from bench.protocols.examples import Examples
from bench.protocols.linear.inputs import DenseInputs, Inputs, known_rows, similarity_features
from bench.protocols.linear.iterative import fit_iteratively
from bench.protocols.linear.ridge import Known, Scores, fit_inner_products, no_scores
from bench.protocols.linear.tfidf import Matrix, TermCounts, inner_products
from bench.protocols.problem import Problem


def fit_sparse(inputs: Matrix, known: Known, device: torch.device) -> tuple[np.ndarray, Callable[[Matrix], np.ndarray]]:
    """As `fit_vectors`, for sparse inputs."""
    products = inner_products(inputs) if known.can_teach else np.zeros(1)
    if np.ptp(products) < 1e-6:
        return no_scores(known, 0).held_out, lambda new: no_scores(known, new.shape[0]).new
    held_out, shares = fit_inner_products(torch.from_numpy(products).to(device), known)
    coefficients = inputs.T @ shares.cpu().numpy()
    at_the_mean = (inputs @ coefficients).mean(axis=0, dtype=float)
    return held_out, lambda new: new @ coefficients - at_the_mean


@dataclass(frozen=True)
class SparseInputs:
    rows: Matrix
    device: torch.device
    exact_up_to: float

    def scores(self, examples: Examples, known: np.ndarray, new: np.ndarray) -> Scores:
        labelled = known_rows(examples, known)
        if len(known) > self.exact_up_to and labelled.can_teach:
            held_out, score = fit_iteratively(self.rows[known], labelled)
        else:
            held_out, score = fit_sparse(self.rows[known], labelled, self.device)
        return Scores(held_out, score(self.rows[new]))


class Words:
    def __init__(self, problem: Problem, device: torch.device) -> None:
        self._problem, self._device, self._counts = problem, device, TermCounts(problem.texts)

    def inputs(self, training: np.ndarray) -> Inputs:
        sides = self._problem.sides
        vectors = self._counts.tfidf(sides[training].ravel())
        if sides.shape[1] == 2:
            cosines = np.asarray(vectors[sides[:, 0]].multiply(vectors[sides[:, 1]]).sum(axis=1, dtype=float)).ravel()
            return DenseInputs(torch.from_numpy(similarity_features(cosines, cosines[training])).to(self._device))
        return SparseInputs(vectors[sides[:, 0]], self._device, self._problem.words_are_exact_up_to)
