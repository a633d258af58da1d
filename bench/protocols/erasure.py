"""Refuses vectors from which the label was erased on the very rows that a probe learns from.

A linear eraser, such as LEACE, makes the classes' mean vectors equal on the rows that it is fitted to. A probe then
finds nothing there, however much is left on other rows. Chance never brings the means so close, which gives it away.
"""

import numpy as np
from scipy import sparse
from scipy.special import chdtr

from bench.errors import InputError
from bench.models.source import Vectors
from bench.protocols.learning import Known
from bench.protocols.linear.inputs import CONSTANT_BELOW
from bench.protocols.problem import Problem

FALSE_ALARM = 1e-6
LARGEST_SHARE = 0.5
"""Of the distance that chance would put between the means. Above this, no vectors are refused."""
SMALLEST_SHARE = 1e-3
"""A few features can be exactly balanced by a study's design, so no smaller share counts as stronger evidence."""
UNITS_COMPARED = 500


def means_are_too_close(vectors: np.ndarray, known: Known) -> bool:
    """Whether the commonest class's mean is far closer to the others' than shuffled labels would make it."""
    spread = vectors.std(axis=0)
    varies = spread > CONSTANT_BELOW * np.abs(vectors).max(axis=0)
    standardised = (vectors - vectors.mean(axis=0)) / np.where(varies, spread, np.inf)
    is_in_class = known.labels == known.counts.argmax()
    rows = np.arange(len(vectors))
    units = rows if known.groups is None else np.unique(known.groups, return_inverse=True)[1]
    # The difference between the means is a sum with one term for each row, or for each group of rows.
    terms = sparse.csr_matrix((is_in_class - is_in_class.mean(), (units, rows)), dtype=np.float32) @ standardised
    by_chance = np.square(terms).sum(dtype=float)
    products = (terms[:UNITS_COMPARED] @ terms[:UNITS_COMPARED].T).astype(float)
    between_units = products[~np.eye(len(products), dtype=bool)]
    if not between_units.any():
        return False
    share = np.square(terms.sum(axis=0, dtype=float)).sum() / by_chance
    # By chance the share is about chi-squared, over as many dimensions as the terms really spread in.
    dimensions = products.diagonal().mean() ** 2 / np.square(between_units).mean()
    return bool(share < LARGEST_SHARE and chdtr(dimensions, dimensions * max(share, SMALLEST_SHARE)) < FALSE_ALARM)


def check_not_erased(problem: Problem, vectors: Vectors, name: str) -> None:
    examples = problem.examples
    if problem.sides.shape[1] > 1:
        return
    for layer in vectors.widths:
        of_rows = vectors.load([layer])[0][problem.sides[:, 0]]
        for rows in (examples.train, np.arange(len(of_rows))):
            if means_are_too_close(of_rows[rows], examples.known(rows)):
                raise InputError(
                    f"{name} gets no score on {problem.name}: its class means are far closer than shuffled labels "
                    "would make them. An eraser does that to the rows that it was fitted to, and a probe then finds "
                    "nothing there, whatever is left on other rows. Cross-fit: fit the eraser on one part of the rows "
                    "and score another. The mdl protocol reads only the training split, so you can fit on the "
                    "validation and test splits; docs/debiasing.md has the recipe."
                )
