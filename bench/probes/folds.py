"""Divides rows into the folds of cross-validation, and into the blocks of the online code."""

from collections import defaultdict
from fractions import Fraction

import numpy as np

from bench.probes.problem import Examples
from bench.storage import text_digest

FOLDS = 5
EVEN_TO_RANDOM = (15, 45)
"""Two class sizes, in rows or groups. Up to the first a class is spread evenly, and from the second by hash alone."""
CLASS_STAGGER = 0.618
"""Each class starts at another point, so that the small ones do not all fall in the same folds."""


def full_size(rows: int) -> int:
    """Returns the number of labels outside an average fold."""
    return rows * (FOLDS - 1) // FOLDS


def assign_folds(examples: Examples, rows: np.ndarray, seed: int) -> np.ndarray:
    """Gives each row a fold, by where the hash of the row, or of its whole group, falls between 0 and 1.

    So an edit moves no other row, where dealing in turn would move them all. But chance would spread a small class
    badly, so the smaller it is, the more its rows are drawn towards even spacing.
    """
    units = defaultdict[str, list[int]](list)
    for position, row in enumerate(rows):
        units[text_digest(f"fold {seed}:{examples.unit_name(row)}")].append(position)
    by_class = defaultdict[int, list[str]](list)
    for digest in sorted(units):
        by_class[int(np.bincount(examples.labels[rows[units[digest]]]).argmax())].append(digest)
    folds = np.zeros(len(rows), dtype=int)
    for label, digests in by_class.items():
        sizes = np.array([len(units[digest]) for digest in digests])
        even = (sizes.cumsum() - sizes / 2) / sizes.sum()
        by_hash = np.array([int(digest[:8], 16) / 16**8 for digest in digests])
        places = even + np.interp(len(digests), EVEN_TO_RANDOM, (0, 1)) * (by_hash - even)
        for digest, place in zip(digests, places, strict=True):
            folds[units[digest]] = int(FOLDS * (place + CLASS_STAGGER * label)) % FOLDS
    return folds


def cross_validation_rounds(examples: Examples, seed: int) -> list[tuple[np.ndarray, np.ndarray]]:
    """Returns the training and the scored rows of each round. Every seed deals its own folds."""
    rows = np.arange(len(examples.labels))
    folds = assign_folds(examples, rows, seed)
    return [(rows[folds != fold], rows[folds == fold]) for fold in np.unique(folds)]


PERCENTAGES = ("0.1", "0.2", "0.4", "0.8", "1.6", "3.2", "6.25", "12.5", "25", "50", "100")


def cuts(n: int) -> list[int]:
    """Returns where each block of the online code ends, for n rows."""
    return sorted({n * Fraction(percentage) // 100 for percentage in PERCENTAGES} - {0})
