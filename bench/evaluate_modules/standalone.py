"""The online code for bare vectors and labels, with no task and no split: every row is sent."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from bench.errors import InputError
from bench.methods.linear import MDL
from bench.methods.method import SEEDS
from bench.protocols.erasure import check_not_erased
from bench.protocols.examples import Examples
from bench.protocols.linear.inputs import ModelVectors
from bench.protocols.metrics import Evidence
from bench.protocols.problem import Problem
from bench.storage import text_digest

MIN_ROWS = 20


@dataclass(frozen=True)
class OneLayer:
    vectors: np.ndarray

    @property
    def widths(self) -> dict[int, int]:
        return {0: self.vectors.shape[1]}

    def load(self, layers: Sequence[int]) -> np.ndarray:
        return self.vectors[None]


def online_code(
    vectors: Sequence[Any],
    labels: Sequence[Any],
    groups: Sequence[Any] | None = None,
    texts: Sequence[str] | None = None,
    seeds: Sequence[int] = SEEDS,
) -> dict[str, float]:
    if len({len(vector) for vector in vectors}) != 1 or not np.isfinite(matrix := np.array(vectors, np.float32)).all():
        raise InputError("The vectors must be of one length, and finite.")
    if any(len(column) != len(matrix) for column in (labels, groups, texts) if column is not None):
        raise InputError("`labels`, `groups` and `texts` must each have one entry for each vector.")
    if not isinstance(seeds, Sequence) or not seeds or not all(isinstance(seed, int) and seed >= 0 for seed in seeds):
        raise InputError("`seeds` is a list of whole numbers from 0 up, such as [0, 1, 2].")
    if any(label is None or label != label for label in labels):
        raise InputError("Some labels are missing; leave those rows out.")
    classes, numbers = np.unique(labels, return_inverse=True)
    if len(matrix) < MIN_ROWS or not 2 <= len(classes) <= len(matrix) / 3:
        raise InputError(f"A probe needs {MIN_ROWS} rows, two classes, and about three rows for each class.")
    given = [] if texts is None else [text.strip() for text in texts]
    keys = list(map(text_digest, given)) or [str(row) for row in range(len(matrix))]
    names, members = (None, None) if groups is None else np.unique(list(map(str, groups)), return_inverse=True)
    rows, group_names = np.arange(len(matrix)), None if names is None else names.tolist()
    examples = Examples(keys, numbers, len(classes), rows, rows[:0], rows[:0], members, group_names)
    problem = Problem("vectors", examples, given, rows[:, None], list(dict.fromkeys(seeds)), [len(rows)], own_data=True)
    check_not_erased(problem, OneLayer(matrix), "This source")
    (outcome,) = MDL.run(problem, ModelVectors(OneLayer(matrix)))
    beside = {name: array[0] for name, array in outcome.beside.items()}
    scores = MDL.score(Evidence(numbers, len(classes), outcome.by_seed[0], beside))
    return {name: float(values.mean()) for name, values in scores.items()}
