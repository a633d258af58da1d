"""What a protocol is given, and what it gives back."""

import math
import typing
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from bench.protocols.examples import Examples

if typing.TYPE_CHECKING:
    from bench.protocols.learning import Subject

EXACT_WORD_ROWS = 2500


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
    """Whether its card fixes its rows, as a copy of a shipped one does."""
    control: "Subject | None" = None
    """A source of the user's choice, beyond which the online code also measures the gain."""

    @property
    def words_are_exact_up_to(self) -> float:
        """Above so many known rows, the linear probe fits word counts iteratively. Shipped cards are always exact."""
        return EXACT_WORD_ROWS if self.own_data and not self.is_pinned and self.sides.shape[1] == 1 else math.inf

    def shuffled(self) -> "Problem":
        return replace(self, examples=self.examples.shuffled())

    @cached_property
    def orders(self) -> dict[int, np.ndarray]:
        """Every row in each seed's hash order. Made once, since every layer and fold needs it."""
        rows = np.arange(len(self.examples.labels))
        return {seed: self.examples.in_hash_order(rows, seed) for seed in self.seeds}

    def in_order(self, rows: np.ndarray, seed: int) -> np.ndarray:
        order = self.orders[seed]
        return order[np.isin(order, rows)]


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
    """Of a whole model: the mean weight of each layer, by source."""


def join_layers(blocks: Iterable[Sequence[Outcome]]) -> list[Outcome]:
    """One outcome for each training size, from those of successive layers or blocks of layers."""
    return [
        replace(
            parts[-1],
            by_seed=np.concatenate([part.by_seed for part in parts]),
            beside={name: np.concatenate([part.beside[name] for part in parts]) for name in parts[-1].beside},
        )
        for parts in zip(*blocks, strict=True)
    ]
