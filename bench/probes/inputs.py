"""Makes the ridge's inputs from a model's vectors, and refuses vectors whose labels were erased.

A linear eraser, such as LEACE, makes the classes' mean vectors equal on the rows that it is fitted to. A probe then
finds nothing there, however much is left on other rows. Chance never brings the means so close, which gives it away.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from scipy import sparse
from scipy.special import chdtr
from torch import Tensor

from bench.errors import InputError
from bench.models.embedder import Vectors
from bench.probes.codebook import likeness_of_vectors
from bench.probes.problem import Features, KnownLabels, LayerFeatures, LayerMaker, NewRow, Problem, each_text_once
from bench.probes.ridge import device_for, fit_vectors

CONSTANT_BELOW = 1e-6
SIMILARITY_FEATURES = 8
NUMBERS_AT_ONCE = 250_000
"""Few enough that their fp64 copy stays in a CPU's cache."""


def _parts(vectors: Tensor) -> tuple[Tensor, ...]:
    return vectors.split(max(1, NUMBERS_AT_ONCE // vectors.shape[1]) if vectors.is_cpu else 4096)


class Normaliser:
    """Centres and scales each dimension as it was among the training vectors, then gives each vector length 1."""

    def __init__(self, training: Tensor) -> None:
        total = sum(part.double().sum(0) for part in _parts(training))
        self._mean = total / len(training)
        squares = torch.stack([(part - self._mean).square_().sum(0) for part in _parts(training)]).sum(0)
        deviation = (squares / len(training)).sqrt()
        largest = torch.maximum(training.amax(0), -training.amin(0))
        self._scale = torch.where(deviation > CONSTANT_BELOW * largest.double(), 1 / deviation, 0)

    def __call__(self, vectors: Tensor, dtype: torch.dtype = torch.float32) -> Tensor:
        normalised = torch.empty_like(vectors, dtype=dtype)
        for part, into in zip(_parts(vectors), _parts(normalised), strict=True):
            standard = (part - self._mean).mul_(self._scale)
            into.copy_(standard.div_(torch.linalg.vector_norm(standard, dim=1, keepdim=True).clamp_(min=1e-300)))
        return normalised


def similarity_features(cosines: np.ndarray, training: np.ndarray) -> np.ndarray:
    """Spreads each pair's rank among the training pairs' cosines over eight overlapping triangles."""
    share = np.searchsorted(np.sort(training.round(4)), cosines.round(4), side="right") / len(training)
    last = SIMILARITY_FEATURES - 1
    return np.maximum(0, 1 - np.abs(last * share[:, None] - np.arange(SIMILARITY_FEATURES))).astype(np.float32)


class InputMaker:
    """Turns the vectors of rows' texts into inputs, with statistics from the training rows.

    Takes [text][dimension] vectors, and [row][side] positions in them.
    """

    def __init__(self, vectors: Tensor, training: np.ndarray) -> None:
        self._normalise = Normaliser(vectors[training.ravel()])
        if training.shape[1] == 2:
            joined, self._training_cosines = self._join(vectors, training)
            self._normalise_joined = Normaliser(joined)

    def __call__(self, vectors: Tensor, sides: np.ndarray) -> Tensor:
        if sides.shape[1] == 1:
            in_order = np.array_equal(sides[:, 0], np.arange(len(vectors)))
            return self._normalise(vectors if in_order else vectors[sides[:, 0]])
        joined, cosines = self._join(vectors, sides)
        similarity = torch.from_numpy(similarity_features(cosines, self._training_cosines))
        return torch.cat([self._normalise_joined(joined), similarity.to(joined.device)], dim=1)

    def _join(self, vectors: Tensor, sides: np.ndarray) -> tuple[Tensor, np.ndarray]:
        first, second = (self._normalise(vectors[side], torch.float64) for side in sides.T)
        product = first * second
        return torch.cat([(first - second).abs_().float(), product.float()], dim=1), product.sum(1).cpu().numpy()


@dataclass(frozen=True)
class ModelVectors:
    """A `Representation`: a frozen model's vectors."""

    vectors: Vectors
    embed: Callable[[Sequence[str], int], np.ndarray] | None = None
    """Gives later texts' vectors at a layer."""
    codebook: Vectors | None = None
    """The vectors of a codebook's descriptions, and then of the reference texts."""
    is_described: Sequence[bool] = ()
    is_whole: bool = False

    @property
    def layer_count(self) -> int:
        return len(self.vectors.widths)

    @property
    def width(self) -> int:
        return max(self.vectors.widths.values())

    def layers(self, problem: Problem) -> Iterator[LayerMaker]:
        for layer in self.vectors.widths:
            vectors = torch.from_numpy(self.vectors.load([layer])[0]).to(device_for(problem))
            yield partial(self._views, problem, layer, vectors)

    def _views(self, problem: Problem, layer: int, vectors: Tensor, training: np.ndarray) -> list[LayerFeatures]:
        make = InputMaker(vectors, problem.sides[training])
        descriptions = likeness = None
        device = vectors.device
        # A whole model's guesses come from its last layer alone.
        if self.codebook and (not self.is_whole or layer == max(self.vectors.widths)):
            described, references = np.split(self.codebook.load([layer])[0], [sum(self.is_described)])
            likeness = likeness_of_vectors(references, described, self.is_described)
            descriptions = vectors.new_zeros(len(self.is_described), vectors.shape[1])
            inputs = make(vectors.new_tensor(described), np.arange(len(described))[:, None])
            descriptions[np.flatnonzero(self.is_described)] = inputs

        def features(of_texts: Tensor, sides: np.ndarray) -> Features:
            alike = likeness(of_texts.cpu().numpy())[sides[:, 0]] if likeness else None
            return Features(make(of_texts, sides), likeness=alike)

        def later(rows: Sequence[NewRow]) -> Features:
            assert self.embed
            texts, sides = each_text_once([row.texts for row in rows])
            return features(torch.from_numpy(self.embed(texts, layer)).to(device), sides)

        return [LayerFeatures(features(vectors, problem.sides), fit_vectors, later, descriptions, layer)]


FALSE_ALARM = 1e-6
LARGEST_SHARE = 0.5
"""No vectors are refused whose class means are over this share of the distance that chance would give."""
SMALLEST_SHARE = 1e-3
"""A smaller share of that distance counts as this one, since a study's design can balance a few features exactly."""
UNITS_COMPARED = 500


def means_are_too_close(vectors: np.ndarray, known: KnownLabels) -> bool:
    """Whether the commonest class's mean is far closer to the others' than shuffled labels would make it."""
    spread = vectors.std(axis=0)
    varies = spread > CONSTANT_BELOW * np.abs(vectors).max(axis=0)
    standardised = (vectors - vectors.mean(axis=0)) / np.where(varies, spread, np.inf)
    is_in_class = known.labels == known.counts.argmax()
    rows = np.arange(len(vectors))
    # The difference between the means is a sum with one term for each row, or for each group of rows.
    terms = sparse.csr_matrix((is_in_class - is_in_class.mean(), (known.units, rows)), dtype=np.float32) @ standardised
    by_chance = np.square(terms).sum(dtype=float)
    products = (terms[:UNITS_COMPARED] @ terms[:UNITS_COMPARED].T).astype(float)
    between_units = products[~np.eye(len(products), dtype=bool)]
    if not between_units.any():
        return False
    share = np.square(terms.sum(axis=0, dtype=float)).sum() / by_chance
    # By chance the share is about chi-squared, over as many dimensions as the terms really spread in.
    dimensions = products.diagonal().mean() ** 2 / np.square(between_units).mean()
    return bool(share < LARGEST_SHARE and chdtr(dimensions, dimensions * max(share, SMALLEST_SHARE)) < FALSE_ALARM)


def check_not_erased(problem: Problem, vectors: Vectors, name: str) -> None:
    examples = problem.examples
    if problem.sides.shape[1] > 1:
        return
    for layer in vectors.widths:
        of_rows = vectors.load([layer])[0][problem.sides[:, 0]]
        for rows in (examples.train, np.arange(len(of_rows))):
            if means_are_too_close(of_rows[rows], examples.known(rows)):
                raise InputError(
                    f"{name} gets no score on {problem.name}: its class means are far closer than shuffled labels "
                    "would make them. An eraser does that to the rows that it was fitted to, and a probe then finds "
                    "nothing there, whatever is left on other rows. Cross-fit: fit the eraser on one part of the rows "
                    "and score another. The mdl protocol reads only the training split, so you can fit on the "
                    "validation and test splits; docs/debiasing.md has the recipe."
                )
