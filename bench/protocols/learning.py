"""What sources of features and ways of learning labels know of each other."""

import typing
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

if typing.TYPE_CHECKING:
    from bench.protocols.problem import Problem

FEWEST_UNITS = 3
HELD_OUT_PARTS = 20


@dataclass(frozen=True)
class Known:
    """The rows that a probe learns from."""

    labels: np.ndarray
    classes: int
    groups: np.ndarray | None = None

    @property
    def counts(self) -> np.ndarray:
        return np.bincount(self.labels, minlength=self.classes)

    @property
    def prior(self) -> np.ndarray:
        """π"""
        return (self.counts + 1) / (len(self.labels) + self.classes)

    def __getitem__(self, rows: np.ndarray) -> "Known":
        return Known(self.labels[rows], self.classes, None if self.groups is None else self.groups[rows])

    def counts_without_each(self) -> np.ndarray:
        """[row][class]: the counts that remain when a row, or its group, is left out."""
        own = np.eye(self.classes)[self.labels]
        if self.groups is None:
            return self.counts - own
        group = np.unique(self.groups, return_inverse=True)[1]
        by_group = np.zeros((group.max() + 1, self.classes))
        np.add.at(by_group, group, own)
        return self.counts - by_group[group]

    @cached_property
    def parts(self) -> list[np.ndarray]:
        """Masks that deal the rows, or their whole groups, into parts to leave out in turn."""
        units = np.arange(len(self.labels)) if self.groups is None else np.unique(self.groups, return_inverse=True)[1]
        return [units % HELD_OUT_PARTS == part for part in np.unique(units % HELD_OUT_PARTS)]

    @property
    def can_teach(self) -> bool:
        units = len(self.labels) if self.groups is None else len(np.unique(self.groups))
        return units >= FEWEST_UNITS and len(self.counts.nonzero()[0]) > 1


@dataclass(frozen=True)
class Features:
    """What one source makes of some rows."""

    inputs: Any
    """[row][dimension]: a torch tensor, or a SciPy sparse matrix."""
    guesses: np.ndarray | None = None
    """[row][class]: scores that needed no label, on the scale of log odds."""

    likeness: np.ndarray | None = None
    """[row][class]: how like each of a codebook's descriptions the text is, on the same scale."""

    def __getitem__(self, rows: np.ndarray) -> "Features":
        return Features(*(None if part is None else part[rows] for part in (self.inputs, self.guesses, self.likeness)))


class LaterRow(typing.Protocol):
    """A row of the corpus that `bench label` streams."""

    @property
    def texts(self) -> tuple[str, ...]: ...

    @property
    def values(self) -> Sequence[object]: ...


Ridge = Callable[[Any, Known], tuple[np.ndarray, Callable[[Any], np.ndarray]]]
"""From the known rows' inputs: their held-out scores, and the function that scores new inputs."""


@dataclass(frozen=True)
class View:
    """One source at one layer, with any statistics or vocabulary taken from the training rows' texts."""

    rows: Features
    """Of every row of the problem."""
    ridge: Ridge
    """The solver that suits its inputs."""
    later: Callable[[Sequence[LaterRow]], Features]
    descriptions: Any = None
    """[class][dimension]: the inputs of a codebook's descriptions, and zeros for a class without one."""
    layer: int = 0
    source: int = 0
    """Its place among the sources that were joined."""


Layer = Callable[[np.ndarray], list[View]]
"""Takes the training rows, and gives a view for each source that was joined."""


class Subject(typing.Protocol):
    """What a protocol scores: a source's reading of a problem's texts."""

    @property
    def layer_count(self) -> int: ...

    @property
    def is_whole(self) -> bool:
        """Whether its layers are mixed into one score. Otherwise each layer gets a score of its own."""

    @property
    def width(self) -> int | None:
        """Of its widest layer. None where the inputs are sparse."""

    def layers(self, problem: "Problem") -> Iterator[Layer]:
        """One at a time, so that memory does not grow with their number."""


@dataclass(frozen=True)
class Scorer:
    """One opinion about each row's class, as [row][class] scores in which 0 says nothing."""

    held_out: np.ndarray
    """For the known rows, each found without its own label or its group's."""
    score: Callable[[Sequence[Features]], np.ndarray]
    """For new rows, from each view's features of them."""
    trust: float = 0
    """Its weight before any label is seen. Only scores that needed no label have any."""


@dataclass(frozen=True)
class Scores:
    """A `Scorer`'s [row][class] scores, which can be kept when its layer's features are gone."""

    held_out: np.ndarray
    new: np.ndarray
    """For the rows that are to be scored."""
    unlabelled: np.ndarray
    """For some training rows whose labels are not known."""
    trust: float = 0
    source: int = 0
    layer: int = 0


def scores_of(
    scorers: Sequence[Scorer], views: Sequence[View], scored: np.ndarray, unlabelled: np.ndarray
) -> list[Scores]:
    def score(rows: np.ndarray) -> list[np.ndarray]:
        features = [view.rows[rows] for view in views]
        return [scorer.score(features) for scorer in scorers]

    places = [(view.source, view.layer) for view in views] + [(0, 0)] * (len(scorers) - len(views))
    return [
        Scores(scorer.held_out, new, of_unlabelled, scorer.trust, *place)
        for scorer, new, of_unlabelled, place in zip(scorers, score(scored), score(unlabelled), places, strict=True)
    ]


LayerWeights = dict[int, dict[int, float]]
"""By source and then by layer. Only a source whose layers were mixed has any."""

Learn = Callable[[np.ndarray, Known], list[Scorer]]
"""From the known rows and their labels: a scorer for each view, in order, and then any that have a trust."""
Learner = Callable[[Sequence[View], np.ndarray], Learn]
"""A way to learn labels. It is first shown the views and the training rows, without their labels."""
