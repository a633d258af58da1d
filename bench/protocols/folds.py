"""Deals rows into folds, evenly by class and without splitting a group."""

import numpy as np

from bench.protocols.examples import Examples

FOLDS = 5


def full_size(rows: int) -> int:
    """The labels outside an average fold."""
    return rows * (FOLDS - 1) // FOLDS


def assign_folds(examples: Examples, rows: np.ndarray) -> np.ndarray:
    """A fold for each row. Whole groups, largest first, join the fold with the fewest rows of their class."""
    members: dict[int, list[int]] = {}
    for position, row in enumerate(rows):
        members.setdefault(position if examples.groups is None else examples.groups[row], []).append(position)
    folds, filled = np.zeros(len(rows), dtype=int), np.zeros((FOLDS, examples.classes), dtype=int)
    for group in sorted(members.values(), key=len, reverse=True):
        counts = np.bincount(examples.labels[rows[group]], minlength=examples.classes)
        fold = np.lexsort((filled.sum(axis=1), filled[:, counts.argmax()]))[0]
        folds[group] = fold
        filled[fold] += counts
    return folds
