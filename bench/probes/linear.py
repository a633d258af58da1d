"""The linear probe: it fits a ridge on each layer, and for a whole model mixes the layers' scores.

The mixture's weights come from the known labels alone. So in the online code they are chosen anew for each block, from
the labels that were already sent, and the score is still a true code length.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice

import numpy as np
from scipy.optimize import nnls

from bench.console import progress
from bench.models.devices import in_parallel
from bench.probes.problem import (
    KnownLabels,
    LayerFeatures,
    LayerWeights,
    Probe,
    ProbeClass,
    Problem,
    Representation,
    Scorer,
    Scores,
    scores_of,
)
from bench.probes.ridge import device_for, less_frequency_without, ridge_bytes


def ridge_scorer(views: Sequence[LayerFeatures], index: int, rows: np.ndarray, known: KnownLabels) -> Scorer:
    held_out, score = views[index].ridge(views[index].rows.inputs[rows], known)
    return Scorer(held_out, lambda features: score(features[index].inputs))


class LinearProbe:
    """Fits a ridge for each source, and passes on any guesses that a source brings."""

    def __init__(self, views: Sequence[LayerFeatures], training: np.ndarray) -> None:
        self._views = views
        self._guessing = [index for index, view in enumerate(views) if view.rows.guesses is not None]

    def fit(self, rows: np.ndarray, known: KnownLabels) -> list[Scorer]:
        ridges = [ridge_scorer(self._views, index, rows, known) for index in range(len(self._views))]
        return ridges + [self._guesses_of(index, rows) for index in self._guessing]

    def _guesses_of(self, index: int, rows: np.ndarray) -> Scorer:
        guesses = np.asarray(self._views[index].rows.guesses)[rows]
        return Scorer(guesses, lambda features: np.asarray(features[index].guesses), 1 / len(self._guessing))


EVEN_ROWS = 20
"""How strongly the weights are drawn towards equality, as a number of rows. It was chosen on training rows."""


def weights_of(products: np.ndarray, terms: int) -> np.ndarray:
    """Returns the weights w ≥ 0, with a sum of 1, that minimise the mixture's squared error plus EVEN_ROWS·σ²·‖w‖².

    `products` are the inner products of the layers' errors, and σ² is the best layer's mean over its `terms` errors.
    """
    penalty = EVEN_ROWS * products.diagonal().min() / max(terms, 1) + 1e-6
    root = np.linalg.cholesky(products + penalty * np.eye(len(products)))
    # The least wᵀAw on the simplex is in proportion to the least wᵀAw − 2·Σw with w ≥ 0.
    weights = nnls(root.T, np.linalg.solve(root, np.ones(len(root))))[0]
    return weights / weights.sum()


def _mix(held_out: np.ndarray, known: KnownLabels) -> tuple[np.ndarray, np.ndarray]:
    """Mixes [layer][row][class] held-out scores. Returns the layers' weights, and the mixture's held-out scores.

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

    def __init__(self, scores: Sequence[Scores], known: KnownLabels) -> None:
        learnt = [index for index, scorer in enumerate(scores) if not scorer.trust]
        sources = sorted({scores[index].source for index in learnt})
        self._members = [[index for index in learnt if scores[index].source == source] for source in sources]
        self._members += [[index] for index, scorer in enumerate(scores) if scorer.trust]
        self._weights = []
        self.layer_weights: LayerWeights = {}
        held_out = []
        for members in self._members:
            layers = [scores[index] for index in members]
            weights = np.ones(1)
            mixed = layers[0].held_out
            if len(layers) > 1:
                weights, mixed = _mix(np.stack([layer.held_out for layer in layers]), known)
                self.layer_weights[layers[0].source] = dict(
                    zip((scorer.layer for scorer in layers), weights, strict=True)
                )
            self._weights.append(weights)
            held_out.append(mixed)
        new = self([scorer.new for scorer in scores])
        unlabelled = self([scorer.unlabelled for scorer in scores])
        self.scores = [
            replace(scores[members[0]], held_out=held_out[index], new=new[index], unlabelled=unlabelled[index])
            for index, members in enumerate(self._members)
        ]

    def __call__(self, scores: Sequence[np.ndarray]) -> list[np.ndarray]:
        """Mixes further rows' scores, which come in the same order as those that it was made from."""
        return [
            np.tensordot(weights, [scores[index] for index in members], axes=1)
            for members, weights in zip(self._members, self._weights, strict=True)
        ]


class Refits:
    """Fits a whole model anew without each part of the known rows, for held-out scores that are fit to be reported.

    A mixture's own held-out scores are too good: among many layers one looks good by luck, and so gets a light penalty
    and much weight.
    """

    def __init__(self, known: KnownLabels, rows: np.ndarray) -> None:
        """`rows` are where the known rows stand in the views."""
        self._known = known
        self._rows = rows
        self._by_part: list[list[Scores]] = [[] for _ in known.parts]

    def add_layer(self, probe: Probe, views: Sequence[LayerFeatures]) -> None:
        for is_left_out, scores in zip(self._known.parts, self._by_part, strict=True):
            scorers = probe.fit(self._rows[~is_left_out], self._known[~is_left_out])
            scores += scores_of(scorers[: len(views)], views, self._rows[is_left_out], self._rows[:0])

    def replace_held_out(self, mixed: Sequence[Scores]) -> list[Scores]:
        held_out: dict[int, np.ndarray] = defaultdict(lambda: np.zeros_like(mixed[0].held_out))
        for is_left_out, scores in zip(self._known.parts, self._by_part, strict=True):
            for scorer in Mixture(scores, self._known[~is_left_out]).scores:
                held_out[scorer.source][is_left_out] = scorer.new
        return [
            scorer if scorer.trust else replace(scorer, held_out=held_out.get(scorer.source, scorer.held_out))
            for scorer in mixed
        ]


def mean_weights(mixtures: Sequence[Mixture], shares: Sequence[float] | None = None) -> LayerWeights:
    return {
        source: {
            layer: float(np.average([mixture.layer_weights[source][layer] for mixture in mixtures], weights=shares))
            for layer in layers
        }
        for source, layers in (mixtures[0].layer_weights if mixtures else {}).items()
    }


@dataclass(frozen=True)
class TrainingSample:
    """The rows of one fit."""

    labelled: np.ndarray
    known: KnownLabels
    """Their labels."""
    scored: np.ndarray
    unlabelled: np.ndarray
    """Some other training rows, from which several scorers together learn how common each class is."""


@dataclass(frozen=True)
class Round:
    """Samples that share their training rows, whose texts give the inputs their statistics."""

    training: np.ndarray
    samples: Sequence[TrainingSample]


def fit_samples(
    probe_class: ProbeClass, problem: Problem, representation: Representation, rounds: Sequence[Round], doing: str
) -> Iterator[list[Mixture]]:
    """Yields every sample's scores, for one layer after another, or once for a whole model."""
    samples = [sample for one_round in rounds for sample in one_round.samples]

    def fit(probe: Probe, views: Sequence[LayerFeatures], sample: TrainingSample) -> list[Scores]:
        scorers = probe.fit(sample.labelled, sample.known)
        # A lone ridge has no use for the unlabelled rows.
        is_alone = len(scorers) == 1 and not representation.is_whole
        return scores_of(scorers, views, sample.scored, sample.unlabelled[:0] if is_alone else sample.unlabelled)

    def work() -> Iterator[Callable[[], list[Scores]]]:
        with progress(f"{problem.name}: {doing}", representation.layer_count, " layers") as bar:
            for make_views in representation.layers(problem):
                for one_round in rounds:
                    views = make_views(one_round.training)
                    probe = probe_class(views, one_round.training)
                    yield from (partial(fit, probe, views, sample) for sample in one_round.samples)
                bar.update()

    # Only the large fits count towards the number of workers: they take most of the time, and a lone one should have
    # every core.
    largest = max((len(sample.labelled) for sample in samples), default=0)
    large_fits = representation.layer_count * sum(3 * len(sample.labelled) > largest for sample in samples)
    fits = in_parallel(work(), large_fits, ridge_bytes(problem, representation, largest), device_for(problem))
    with closing(fits):
        layers_in_a_score = representation.layer_count if representation.is_whole else 1
        for _ in range(representation.layer_count // layers_in_a_score):
            by_layer = [list(islice(fits, len(samples))) for _ in range(layers_in_a_score)]
            yield [
                Mixture([scores for layer in by_layer for scores in layer[index]], sample.known)
                for index, sample in enumerate(samples)
            ]
