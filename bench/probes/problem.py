"""The types that sources, probes and protocols pass to each other. Nothing here imports torch.

A protocol gets a `Problem`, which is a task's rows as numbers, and a `Representation`, which is a source's features of
their texts. It fits a `Probe` on some of the rows, and returns an `Outcome` for each training size.
"""

import math
import typing
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from bench.storage import text_digest
from bench.tasks.card import Phrasing
from bench.tasks.catalog import reference_texts

FEWEST_UNITS = 3
HELD_OUT_PARTS = 20


@dataclass(frozen=True)
class KnownLabels:
    """The rows that a probe learns from."""

    labels: np.ndarray
    classes: int
    groups: np.ndarray | None = None

    @property
    def counts(self) -> np.ndarray:
        return np.bincount(self.labels, minlength=self.classes)

    @property
    def prior(self) -> np.ndarray:
        """π in the protocol: each class's share, with one added to each count."""
        return (self.counts + 1) / (len(self.labels) + self.classes)

    def __getitem__(self, rows: np.ndarray) -> "KnownLabels":
        return KnownLabels(self.labels[rows], self.classes, None if self.groups is None else self.groups[rows])

    @cached_property
    def units(self) -> np.ndarray:
        """Numbers each row's group from 0. Without groups, each row is a unit of its own."""
        return np.arange(len(self.labels)) if self.groups is None else np.unique(self.groups, return_inverse=True)[1]

    def counts_without_each(self) -> np.ndarray:
        """[row][class]: the counts that remain when a row, or its group, is left out."""
        own = np.eye(self.classes)[self.labels]
        if self.groups is None:
            return self.counts - own
        by_group = np.zeros((self.units.max() + 1, self.classes))
        np.add.at(by_group, self.units, own)
        return self.counts - by_group[self.units]

    @cached_property
    def parts(self) -> list[np.ndarray]:
        """Masks that deal the rows, or their whole groups, into parts to leave out in turn."""
        parts = self.units % HELD_OUT_PARTS
        return [parts == part for part in np.unique(parts)]

    @property
    def can_teach(self) -> bool:
        """Whether a ridge can learn from these rows: they hold two classes, and enough rows or groups."""
        return self.units.max(initial=-1) + 1 >= FEWEST_UNITS and len(self.counts.nonzero()[0]) > 1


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


class NewRow(typing.Protocol):
    """A row of the corpus that `bench label` streams."""

    @property
    def texts(self) -> tuple[str, ...]: ...

    @property
    def values(self) -> Sequence[object]: ...


RidgeSolver = Callable[[Any, KnownLabels], tuple[np.ndarray, Callable[[Any], np.ndarray]]]
"""Fits a ridge on the known rows' inputs. Returns their held-out scores, and the function that scores new inputs."""


@dataclass(frozen=True)
class LayerFeatures:
    """One source's view of the rows at one layer. Its statistics or vocabulary come from the training rows' texts."""

    rows: Features
    """The features of every row of the problem."""
    ridge: RidgeSolver
    """The solver that suits its inputs."""
    later: Callable[[Sequence[NewRow]], Features]
    """Makes the features of rows that are not in the problem, such as those of a corpus to label."""
    descriptions: Any = None
    """[class][dimension]: the inputs of a codebook's descriptions, and zeros for a class without one."""
    layer: int = 0
    source: int = 0
    """Its place among the sources that were joined."""


LayerMaker = Callable[[np.ndarray], list[LayerFeatures]]
"""Takes the training rows, and gives a view for each source that was joined."""


class Representation(typing.Protocol):
    """What a protocol scores: a source's reading of a problem's texts."""

    @property
    def layer_count(self) -> int: ...

    @property
    def is_whole(self) -> bool:
        """Whether its layers are mixed into one score. Otherwise each layer gets a score of its own."""

    @property
    def width(self) -> int | None:
        """The width of its widest layer. None where the inputs are sparse."""

    def layers(self, problem: "Problem") -> Iterator[LayerMaker]:
        """Yields one layer at a time, so that memory does not grow with their number."""


@dataclass(frozen=True)
class Scorer:
    """One opinion about each row's class, as [row][class] scores in which 0 says nothing."""

    held_out: np.ndarray
    """The known rows' scores, each made without its own label or its group's."""
    score: Callable[[Sequence[Features]], np.ndarray]
    """Scores new rows, from each source's features of them."""
    trust: float = 0
    """Its weight before any label is seen. Only scores that needed no label have any."""


@dataclass(frozen=True)
class Scores:
    """A `Scorer`'s [row][class] scores, which can be kept when its layer's features are gone."""

    held_out: np.ndarray
    new: np.ndarray
    """The scores of the rows that are to be predicted."""
    unlabelled: np.ndarray
    """The scores of some training rows whose labels are not known."""
    trust: float = 0
    source: int = 0
    layer: int = 0


def scores_of(
    scorers: Sequence[Scorer], views: Sequence[LayerFeatures], scored: np.ndarray, unlabelled: np.ndarray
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
"""The weights of a whole model's layers, by source and then by layer."""


class Probe(typing.Protocol):
    """A way to learn labels from one layer's features."""

    def fit(self, rows: np.ndarray, known: KnownLabels) -> list[Scorer]:
        """Learns these rows' labels. Returns a scorer for each source, in order, and then any that need no label."""


ProbeClass = Callable[[Sequence[LayerFeatures], np.ndarray], Probe]
"""Makes a probe from each source's features and the training rows, whose labels it does not see yet."""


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

    def known(self, rows: np.ndarray) -> KnownLabels:
        return KnownLabels(self.labels[rows], self.classes, None if self.groups is None else self.groups[rows])

    def truth(self, rows: np.ndarray, of_predictions: bool) -> tuple[np.ndarray, np.ndarray | None]:
        """The labels that these rows are scored against, and their weights. A code sends the labels as they are."""
        if not of_predictions:
            return self.labels[rows], None
        labels = self.labels if self.first_labels is None else self.first_labels
        return labels[rows], None if self.weights is None else self.weights[rows]

    def unit_name(self, row: int) -> str:
        """Returns the name of the row's group, or else the row's key."""
        if self.groups is None:
            return self.keys[row]
        return self.group_names[self.groups[row]] if self.group_names else str(self.groups[row])

    def in_hash_order(self, rows: np.ndarray, salt: object) -> np.ndarray:
        return np.array(sorted(rows.tolist(), key=lambda row: text_digest(f"{salt}:{self.keys[row]}")))

    def sample(self, size: int, seed: int) -> np.ndarray:
        """Draws training rows. A seed's samples are nested, and the same for every model."""
        return self.train if size == len(self.train) else self.in_hash_order(self.train, seed)[:size]

    def shuffled(self) -> "Examples":
        """Returns the same rows, with each split's labels dealt out anew."""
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


EXACT_WORD_ROWS = 2500


def each_text_once(rows: Sequence[Sequence[str]]) -> tuple[list[str], np.ndarray]:
    """Returns the rows' distinct texts and each row's positions in them, as in a problem's `texts` and `sides`."""
    position = {text: index for index, text in enumerate(dict.fromkeys(text for row in rows for text in row))}
    return list(position), np.array([[position[text] for text in row] for row in rows])


@dataclass(frozen=True)
class Problem:
    """One task's rows, and how a run asks for them to be scored."""

    name: str
    examples: Examples
    texts: Sequence[str]
    """Each text once."""
    sides: np.ndarray
    """[row][side]: where a row's text, or each text of a pair, stands in `texts`."""
    seeds: Sequence[int]
    sizes: Sequence[int]
    cross_validation: bool = False
    own_data: bool = False
    device: str = "cpu"
    is_pinned: bool = False
    """Whether the task's card fixes its rows, as a shipped card or a copy of one does."""
    control: "Representation | None" = None
    """A source of the user's choice, beyond which the online code also measures the gain."""

    @property
    def words_are_exact_up_to(self) -> float:
        """Above so many known rows, the linear probe fits word counts iteratively. Shipped cards are always exact."""
        return EXACT_WORD_ROWS if self.own_data and not self.is_pinned and self.sides.shape[1] == 1 else math.inf

    def shuffled(self) -> "Problem":
        return replace(self, examples=self.examples.shuffled())


@dataclass(frozen=True)
class Outcome:
    """What a protocol found at one training size."""

    train_size: int
    rows: np.ndarray
    """The rows that were scored."""
    by_seed: np.ndarray
    """[layer][seed][row]: predicted classes, or bits."""
    beside: dict[str, np.ndarray] = field(default_factory=dict)
    """Further [layer][seed][row] arrays that the metrics read."""
    details: dict[str, np.ndarray] = field(default_factory=dict)
    """Arrays to keep for the highest layer alone."""
    figures: dict[str, np.ndarray] = field(default_factory=dict)
    """[layer][seed], for each metric that the evidence does not determine."""
    layer_weights: dict[int, dict[int, float]] = field(default_factory=dict)
    """For a whole model, the mean weight of each layer, by source."""


def join_layers(blocks: Iterable[Sequence[Outcome]]) -> list[Outcome]:
    """Joins the outcomes of successive layers, or blocks of layers, into one for each training size."""
    return [
        replace(
            parts[-1],
            by_seed=np.concatenate([part.by_seed for part in parts]),
            beside={name: np.concatenate([part.beside[name] for part in parts]) for name in parts[-1].beside},
        )
        for parts in zip(*blocks, strict=True)
    ]


def described(name: str, description: str) -> str:
    """Writes a class's description as a text to compare the others with."""
    return f"{name}: {description}" if description else ""


@dataclass(frozen=True)
class ReadRequest:
    task: str
    texts: Sequence[str]
    max_tokens: int
    layers: str | list[int] = "last"
    in_windows: bool = False
    """Whether a longer text is read in windows."""
    classes: Sequence[str] = ()
    descriptions: Sequence[str] = ()
    """A codebook's description of each class; empty for a class that has none."""
    phrasings: Sequence[Phrasing] = ()
    """The questions for `asks:MODEL`, with their words in the order of the classes."""

    @property
    def described_classes(self) -> tuple[str, ...]:
        return tuple(described(name, text) for name, text in zip(self.classes, self.descriptions, strict=False))

    @property
    def codebook_texts(self) -> list[str]:
        """The descriptions and then the reference texts, which a model must also encode. Empty without a codebook."""
        descriptions = [text for text in self.described_classes if text]
        return [*descriptions, *reference_texts()] if descriptions else []
