"""The whole model: a ridge on each of six layers, mixed by how well they predict known rows that are left out.

The weights come from the known labels alone. So in the online code they are chosen anew for each block, from the labels
that were already sent, and the score is still a true code length.
"""

from collections.abc import Sequence

import numpy as np
from scipy.optimize import nnls

from bench.protocols.learning import Known, LayerWeights, Scores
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

    A row's held-out score is mixed with weights that were chosen without it, or the choice would flatter it.
    """
    if not known.can_teach:
        return np.full(len(held_out), 1 / len(held_out)), held_out[0]
    errors = less_frequency_without(known) - held_out
    parts = [np.flatnonzero(known.parts == part) for part in np.unique(known.parts)]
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
        trusts = [scores[members[0]].trust for members in self._members]
        self.scores = list(map(Scores, held_out, new, unlabelled, trusts))

    def __call__(self, scores: Sequence[np.ndarray]) -> list[np.ndarray]:
        """Mixes further rows' scores, which come in the same order as those that it was made from."""
        return [
            np.tensordot(weights, [scores[at] for at in members], axes=1)
            for members, weights in zip(self._members, self._weights, strict=True)
        ]


def mean_weights(mixtures: Sequence[Mixture], shares: Sequence[float] | None = None) -> LayerWeights:
    return {
        source: {
            layer: float(np.average([each.layer_weights[source][layer] for each in mixtures], weights=shares))
            for layer in layers
        }
        for source, layers in (mixtures[0].layer_weights if mixtures else {}).items()
    }
