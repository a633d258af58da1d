"""A result's scores by layer, and which layer to take."""

import statistics
from collections.abc import Sequence

from bench.results.schema import Result, Score
from bench.results.tables import Table

LEAST_GAIN = 0.01
"""Below this at every layer, there is nothing to choose by."""


def by_layer(result: Result, metric: str) -> list[Score]:
    wanted = metric, result.settings.train_sizes[-1]
    return [score for score in result.scores if (score.metric, score.train_size) == wanted]


def best_layer(result: Result) -> Score | None:
    """By MDL gain, which never reads the test split, so that split has no say in the choice."""
    return max(by_layer(result, "mdl_gain"), key=lambda score: score.mean, default=None)


def concentration(gains: Sequence[float]) -> float | None:
    """0 if every layer is as good as the best; towards 1 if one layer holds it all. None if no layer has a gain."""
    best = max(gains, default=0)
    return 1 - statistics.fmean(max(gain, 0) for gain in gains) / best if best >= LEAST_GAIN else None


def weights_table(results: Sequence[Result]) -> Table | None:
    """Of one model's whole results. A task that has several protocols shows that of its code, which ranks."""
    by_task = {
        (result.task.id, source): weights
        for result in sorted(results, key=lambda result: (result.task.id, result.score("mdl_gain") is not None))
        for source, weights in result.layer_weights.items()
    }
    layers = sorted({layer for weights in by_task.values() for layer in weights})
    is_joined = any(result.model.parts for result in results)
    rows = [
        [
            f"{task}: {source}" if is_joined else task,
            *(f"{weights[layer]:.2f}" if layer in weights else "" for layer in layers),
        ]
        for (task, source), weights in by_task.items()
    ]
    return (
        Table("Mean weight of each layer in the whole model", ["task", *(f"layer {layer}" for layer in layers)], rows)
        if rows
        else None
    )
