"""The reported classification metrics, as a local `evaluate` module: `evaluate.load` would fetch and run code."""

import tempfile
from typing import Any

import datasets
import evaluate
import numpy as np

from bench.protocols.confusion import SCORES, confusion, tallies


class Classification(evaluate.Metric):  # type: ignore[misc]
    def _info(self) -> Any:
        return evaluate.MetricInfo(
            description="Macro-F1 over all of a task's classes, accuracy and Matthews correlation.",
            citation="",
            features=datasets.Features(predictions=datasets.Value("int64"), references=datasets.Value("int64")),
        )

    def _compute(self, predictions: Any, references: Any, classes: int) -> dict[str, float]:
        counts = tallies(confusion(np.array(predictions[:]), np.array(references[:]), classes))
        return {name: float(score(*counts)) for name, score in SCORES.items()}


def classification_metrics(predictions: np.ndarray, labels: np.ndarray, classes: int) -> dict[str, np.ndarray]:
    """Each metric, [layer][seed], of [layer][seed][row] predictions."""
    with tempfile.TemporaryDirectory() as scratch:
        metric = Classification(keep_in_memory=True, cache_dir=scratch, seed=0)
        scores = [
            [metric.compute(predictions=row.tolist(), references=labels.tolist(), classes=classes) for row in layer]
            for layer in predictions
        ]
    return {name: np.array([[score[name] for score in layer] for layer in scores]) for name in SCORES}
