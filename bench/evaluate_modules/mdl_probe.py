"""The linear MDL probe as a module of Hugging Face's `evaluate`."""

from collections.abc import Sequence
from typing import Any

import datasets
import evaluate

from bench.evaluate_modules.standalone import online_code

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
