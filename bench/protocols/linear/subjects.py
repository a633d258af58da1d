"""Each layer of a model, or a baseline, as inputs to the ridge."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import torch

from bench.protocols.linear.inputs import DenseInputs, InputMaker, Inputs
from bench.protocols.problem import Baseline, Problem, Vectors

Layer = Callable[[np.ndarray], Inputs]
"""Takes the training rows, whose texts give the statistics or the vocabulary."""


def device_for(problem: Problem) -> torch.device:
    """Apple's GPUs have neither fp64 nor an eigendecomposition, so there the probe runs on the CPU."""
    device = torch.device(problem.device)
    return device if device.type == "cuda" else torch.device("cpu")


def layers_of(problem: Problem, subject: Vectors | Baseline) -> Iterator[Layer]:
    """One at a time, so that memory does not grow with their number."""
    device = device_for(problem)
    if subject is Baseline.WORDS:
        from bench.protocols.linear.words import Words

        yield Words(problem, device).inputs
    elif isinstance(subject, Baseline):
        yield lambda training: DenseInputs(torch.zeros(len(problem.sides), 1))
    else:
        for layer in subject.widths:
            yield partial(_normalised, problem, torch.from_numpy(subject.load([layer])[0]).to(device))


def count_layers(subject: Vectors | Baseline) -> int:
    return 1 if isinstance(subject, Baseline) else len(subject.widths)


def ridge_bytes(problem: Problem, subject: Vectors | Baseline, known: int) -> int:
    """About the most memory that one fit on so many rows takes."""
    if isinstance(subject, Baseline):
        known = int(min(known, problem.words_are_exact_up_to))
    width = known if isinstance(subject, Baseline) else max(subject.widths.values()) * problem.sides.shape[1]
    return 16 * known * width + 16 * min(known, width) ** 2


def _normalised(problem: Problem, vectors: torch.Tensor, training: np.ndarray) -> Inputs:
    return DenseInputs(InputMaker(vectors, problem.sides[training])(vectors, problem.sides))
