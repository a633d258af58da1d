"""What the ridge reads: normalised vectors, and for pairs their difference, product and similarity."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from torch import Tensor

from bench.models.source import Vectors
from bench.protocols.learning import Features, LaterRow, Layer, Subject, View
from bench.protocols.linear.likeness import likeness_of_vectors
from bench.protocols.linear.ridge import fit_vectors
from bench.protocols.problem import Problem

CONSTANT_BELOW = 1e-6
SIMILARITY_FEATURES = 8
NUMBERS_AT_ONCE = 250_000
"""Few enough that their fp64 copy stays in a CPU's cache."""


def device_for(problem: Problem) -> torch.device:
    """Apple's GPUs have neither fp64 nor an eigendecomposition, so there the probe runs on the CPU."""
    device = torch.device(problem.device)
    return device if device.type == "cuda" else torch.device("cpu")


def ridge_bytes(problem: Problem, subject: Subject, known: int) -> int:
    """About the most memory that one fit on so many rows takes."""
    if subject.width is None:
        return 32 * int(min(known, problem.words_are_exact_up_to)) ** 2
    width = subject.width * problem.sides.shape[1]
    return 16 * known * width + 16 * min(known, width) ** 2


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
    """Where each pair's cosine stands among the training pairs', spread over eight overlapping triangles."""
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


def each_text_once(rows: Sequence[LaterRow]) -> tuple[list[str], np.ndarray]:
    """As a problem's `texts` and `sides`."""
    position = {text: at for at, text in enumerate(dict.fromkeys(text for row in rows for text in row.texts))}
    return list(position), np.array([[position[text] for text in row.texts] for row in rows])


@dataclass(frozen=True)
class ModelVectors:
    """A `Subject`: a frozen model's vectors."""

    vectors: Vectors
    embed: Callable[[Sequence[str], int], np.ndarray] | None = None
    """Gives later texts' vectors at a layer."""
    codebook: Vectors | None = None
    """Of a codebook's descriptions, and then of the reference texts."""
    is_described: Sequence[bool] = ()
    is_whole: bool = False

    @property
    def layer_count(self) -> int:
        return len(self.vectors.widths)

    @property
    def width(self) -> int:
        return max(self.vectors.widths.values())

    def layers(self, problem: Problem) -> Iterator[Layer]:
        for layer in self.vectors.widths:
            vectors = torch.from_numpy(self.vectors.load([layer])[0]).to(device_for(problem))
            yield partial(self._views, problem, layer, vectors)

    def _views(self, problem: Problem, layer: int, vectors: Tensor, training: np.ndarray) -> list[View]:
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

        def later(rows: Sequence[LaterRow]) -> Features:
            assert self.embed
            texts, sides = each_text_once(rows)
            return features(torch.from_numpy(self.embed(texts, layer)).to(device), sides)

        return [View(features(vectors, problem.sides), fit_vectors, later, descriptions, layer)]
