"""A task's rows as numbers. Nothing here knows about texts or models."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from bench.protocols.learning import Known
from bench.storage import text_digest


@dataclass(frozen=True)
class Examples:
    keys: Sequence[str]
    labels: np.ndarray
    classes: int
    train: np.ndarray
    validation: np.ndarray
    test: np.ndarray
    groups: np.ndarray | None = None
    group_names: Sequence[str] | None = None
    weights: np.ndarray | None = None
    """How much each row counts when predictions are scored, where a sample's design says that rows differ."""
    first_labels: np.ndarray | None = None
    """What predictions are scored against, where some labels were since changed on a model's advice."""

    def known(self, rows: np.ndarray) -> Known:
        return Known(self.labels[rows], self.classes, None if self.groups is None else self.groups[rows])

    def truth(self, rows: np.ndarray, of_predictions: bool) -> tuple[np.ndarray, np.ndarray | None]:
        """The labels that these rows are scored against, and their weights. A code sends the labels as they are."""
        if not of_predictions:
            return self.labels[rows], None
        labels = self.labels if self.first_labels is None else self.first_labels
        return labels[rows], None if self.weights is None else self.weights[rows]

    def unit_name(self, row: int) -> str:
        """Of the row's group, or else of the row."""
        if self.groups is None:
            return self.keys[row]
        return self.group_names[self.groups[row]] if self.group_names else str(self.groups[row])

    def in_hash_order(self, rows: np.ndarray, salt: object) -> np.ndarray:
        return np.array(sorted(rows.tolist(), key=lambda row: text_digest(f"{salt}:{self.keys[row]}")))

    def sample(self, size: int, seed: int) -> np.ndarray:
        """A seed's samples are nested, and the same for every model."""
        return self.train if size == len(self.train) else self.in_hash_order(self.train, seed)[:size]

    def shuffled(self) -> "Examples":
        """The same rows, with each split's labels dealt out anew."""
        labels = self.labels.copy()
        for rows in (self.train, self.validation, self.test):
            labels[rows] = self.labels[self.in_hash_order(rows, "shuffle")]
        return replace(self, labels=labels, first_labels=None)


@dataclass(frozen=True)
class Fit:
    """One round of training: a probe for each layer and seed."""

    seeds: Sequence[int]
    train: Sequence[np.ndarray]
    """Each seed's training rows; equally many."""
    validation: np.ndarray
    test: np.ndarray
    corpus: np.ndarray
    """The rows whose texts, without labels, a baseline may fit its vocabulary on."""


Trainer = Callable[[Examples, Fit], np.ndarray]
"""Trains, and returns natural log-probabilities for the test rows: [layer][seed][row][class]."""
