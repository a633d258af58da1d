"""The whole model: a ridge on each of six layers, mixed by how well they predict known rows that are left out.

The weights come from the known labels alone. So in the online code they are chosen anew for each block, from the labels
that were already sent, and the score is still a true code length.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.optimize import nnls

from bench.protocols.learning import Known, LayerWeights, Learn, Scores, View, scores_of
from bench.protocols.linear.ridge import less_frequency_without

EVEN_ROWS = 20
"""How strongly the weights are drawn towards equality, as a number of rows. It was chosen on training rows."""


def weights_of(products: np.ndarray, terms: int) -> np.ndarray:
    """The weights w ≥ 0, with a sum of 1, that minimise the mixture's squared error plus EVEN_ROWS·σ²·‖w‖².

    `products` are the inner products of the layers' errors, and σ² is the best layer's mean over its `terms` errors.
    """
    penalty = EVEN_ROWS * products.diagonal().min() / max(terms, 1) + 1e-6
    root = np.linalg.cholesky(products + penalty * np.eye(len(products)))
    # The least wᵀAw on the simplex is in proportion to the least wᵀAw − 2·Σw with w ≥ 0.
    weights = nnls(root.T, np.linalg.solve(root, np.ones(len(root))))[0]
    return weights / weights.sum()


def _mix(held_out: np.ndarray, known: Known) -> tuple[np.ndarray, np.ndarray]:
    """From the layers' [layer][row][class] held-out scores: their weights, and the mixture's held-out scores.

    A row's held-out score is mixed with weights from the other parts' errors, which makes the calibration less bold.
    """
    if not known.can_teach:
        return np.full(len(held_out), 1 / len(held_out)), held_out[0]
    errors = less_frequency_without(known) - held_out
    parts = list(map(np.flatnonzero, known.parts))
    products = [np.einsum("lrk,mrk->lm", errors[:, rows], errors[:, rows]) for rows in parts]
    total = np.sum(products, axis=0)
    mixed = np.empty_like(held_out[0])
    for rows, of_rows in zip(parts, products, strict=True):
        terms = (len(mixed) - len(rows)) * (known.classes - 1)
        mixed[rows] = np.tensordot(weights_of(total - of_rows, terms), held_out[:, rows], axes=1)
    return weights_of(total, len(mixed) * (known.classes - 1)), mixed


class Mixture:
    """Mixes each source's layers into one set of scores. Guesses, and a source of one layer, stay as they are."""

    def __init__(self, scores: Sequence[Scores], known: Known) -> None:
        learnt = [at for at, its in enumerate(scores) if not its.trust]
        sources = sorted({scores[at].source for at in learnt})
        self._members = [[at for at in learnt if scores[at].source == source] for source in sources]
        self._members += [[at] for at, its in enumerate(scores) if its.trust]
        self._weights = []
        self.layer_weights: LayerWeights = {}
        held_out = []
        for members in self._members:
            layers = [scores[at] for at in members]
            weights, mixed = np.ones(1), layers[0].held_out
            if len(layers) > 1:
                weights, mixed = _mix(np.stack([layer.held_out for layer in layers]), known)
                self.layer_weights[layers[0].source] = dict(zip((its.layer for its in layers), weights, strict=True))
            self._weights.append(weights)
            held_out.append(mixed)
        new = self([its.new for its in scores])
        unlabelled = self([its.unlabelled for its in scores])
        self.scores = [
            replace(scores[members[0]], held_out=held_out[at], new=new[at], unlabelled=unlabelled[at])
            for at, members in enumerate(self._members)
        ]

    def __call__(self, scores: Sequence[np.ndarray]) -> list[np.ndarray]:
        """Mixes further rows' scores, which come in the same order as those that it was made from."""
        return [
            np.tensordot(weights, [scores[at] for at in members], axes=1)
            for members, weights in zip(self._members, self._weights, strict=True)
        ]


class Refits:
    """Fits a whole model anew without each part of the known rows, for held-out scores that are fit to be reported.

    A mixture's own are too good: among many layers one looks good by luck, and so gets a light penalty and much weight.
    """

    def __init__(self, known: Known, rows: np.ndarray) -> None:
        """`rows` are where the known rows stand in the views."""
        self._known = known
        self._rows = rows
        self._by_part: list[list[Scores]] = [[] for _ in known.parts]

    def add_layer(self, learn: Learn, views: Sequence[View]) -> None:
        for is_left_out, scores in zip(self._known.parts, self._by_part, strict=True):
            scorers = learn(self._rows[~is_left_out], self._known[~is_left_out])
            scores += scores_of(scorers[: len(views)], views, self._rows[is_left_out], self._rows[:0])

    def replace_held_out(self, mixed: Sequence[Scores]) -> list[Scores]:
        held_out: dict[int, np.ndarray] = defaultdict(lambda: np.zeros_like(mixed[0].held_out))
        for is_left_out, scores in zip(self._known.parts, self._by_part, strict=True):
            for its in Mixture(scores, self._known[~is_left_out]).scores:
                held_out[its.source][is_left_out] = its.new
        return [its if its.trust else replace(its, held_out=held_out.get(its.source, its.held_out)) for its in mixed]


def mean_weights(mixtures: Sequence[Mixture], shares: Sequence[float] | None = None) -> LayerWeights:
    return {
        source: {
            layer: float(np.average([each.layer_weights[source][layer] for each in mixtures], weights=shares))
            for layer in layers
        }
        for source, layers in (mixtures[0].layer_weights if mixtures else {}).items()
    }
