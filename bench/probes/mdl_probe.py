"""The linear MDL probe on bare vectors and labels, as a module of Hugging Face's `evaluate`.

`evaluate.load` copies this file and imports the copy, so it must use no relative import.
"""

from collections.abc import Sequence
from typing import Any

import datasets
import evaluate
import numpy as np

from bench.errors import InputError
from bench.models.embedder import OneLayer
from bench.probes.inputs import ModelVectors, check_not_erased
from bench.probes.metrics import Evidence
from bench.probes.problem import Examples, Problem
from bench.probes.registry import MDL, SEEDS
from bench.storage import text_digest

MIN_ROWS = 20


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
    rows = np.arange(len(matrix))
    group_names = None if names is None else names.tolist()
    examples = Examples(keys, numbers, len(classes), rows, rows[:0], rows[:0], members, group_names)
    problem = Problem("vectors", examples, given, rows[:, None], list(dict.fromkeys(seeds)), [len(rows)], own_data=True)
    check_not_erased(problem, OneLayer(matrix), "This source")
    (outcome,) = MDL.run(problem, ModelVectors(OneLayer(matrix)))
    beside = {name: array[0] for name, array in outcome.beside.items()}
    scores = MDL.score(Evidence(numbers, len(classes), outcome.by_seed[0], beside))
    return {name: float(values.mean()) for name, values in scores.items()}


_INPUTS = """
Args:
    vectors: a vector for each row.
    labels: each row's class, a number or a string.
    groups: optional; each row's author, so that no row is coded by a probe that knows its author.
    texts: optional; each row's text. Adds the gain beyond words, and orders the rows as `bench run` does.
    seeds: optional; 0 to 4 by default.
Returns:
    mdl_gain, codelength_bits and compression, as means over the seeds; with texts, also mdl_gain_beyond_words.
"""


class MdlProbe(evaluate.Measurement):  # type: ignore[misc]
    def _info(self) -> Any:
        vector = datasets.Sequence(datasets.Value("float32"))
        return evaluate.MeasurementInfo(
            description="How much of the labels' code length a linear probe on the vectors saves.",
            citation="",
            inputs_description=_INPUTS,
            features=[
                datasets.Features({"vectors": vector, "labels": datasets.Value(kind)}) for kind in ("string", "float64")
            ],
        )

    def _compute(self, vectors: Sequence[Any], labels: Sequence[Any], **options: Any) -> dict[str, float]:
        return online_code(vectors, labels, **options)
