"""How a stored result did on each class, at its largest training size."""

import numpy as np

from bench.protocols.metrics import class_f1, confusion, ratio, tallies
from bench.results.names import natural_order
from bench.results.store import Stored


def confusion_by_seed(stored: Stored) -> np.ndarray:
    """[seed][true class][predicted class]"""
    evidence = stored.evidence_at(stored.result.settings.train_sizes[-1])
    return np.array([confusion(its, evidence.labels, evidence.classes, evidence.weights) for its in evidence.by_seed])


def class_scores(stored: Stored) -> dict[str, np.ndarray]:
    """Each class's precision, recall and F1, as means over seeds."""
    right, true, given = tallies(confusion_by_seed(stored))
    by_seed = {"precision": ratio(right, given), "recall": ratio(right, true), "F1": class_f1(right, true, given)}
    return {name: values.mean(axis=0) for name, values in by_seed.items()}


def scored_labels(stored: Stored) -> np.ndarray:
    """Without the rows that only taught."""
    labels, weights = stored.evidence["labels"], stored.evidence.get("weights")
    return labels if weights is None else labels[weights > 0]


def untested_classes(stored: Stored) -> list[str]:
    tested = set(scored_labels(stored).tolist())
    return [name for at, name in enumerate(stored.result.task.classes) if at not in tested]


def classes_in_order(stored: Stored) -> list[tuple[int, str]]:
    """Each class's number and name, as a table lists them."""
    return sorted(enumerate(stored.result.task.classes), key=lambda pair: natural_order(pair[1]))
