"""Trains SocioProbe's MLP for every layer and seed at once, as one batch of matrix products.

The backward pass is written out. `benchmarks/baselines.py` trains one probe at a time, and the tests hold this file to
it.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby, pairwise
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.optim.adam import adam

from bench.errors import BenchError
from bench.models.devices import total_memory
from bench.probes.problem import Examples, Fit

HIDDEN = 100
FLUSH_EVERY = 100
ADAM: Any = {"beta1": 0.9, "beta2": 0.999, "eps": 1e-8, "weight_decay": 0.0, "amsgrad": False, "maximize": False}

Weights = list[Tensor]
"""Three layers' [probe][in][out] matrices, each followed by its [probe][1][out] bias."""


def initial_weights(width: int, classes: int, generator: torch.Generator) -> Weights:
    """Draws one probe's weights as `torch.nn.Linear` does."""
    weights = []
    for inputs, outputs in pairwise((width, HIDDEN, HIDDEN, classes)):
        for shape in ((outputs, inputs), (outputs, 1)):
            weights.append(torch.empty(shape).uniform_(-(inputs**-0.5), inputs**-0.5, generator=generator).T)
    return weights


def log_probabilities(weights: Weights, inputs: Tensor) -> Tensor:
    """[probe][row][class], for probes that read the same [row][dimension] inputs."""
    w1, b1, w2, b2, w3, b3 = weights
    first = torch.baddbmm(b1, inputs.expand(len(w1), -1, -1), w1).relu_()
    second = torch.baddbmm(b2, first, w2).relu_()
    # With few classes, softmax is several times faster along a middle axis than along the last.
    return torch.baddbmm(b3.mT, w3.mT, second.mT).log_softmax(1).mT


class ProbeStack:
    """The weights and Adam state of the probes that are still training."""

    def __init__(self, weights: Weights, rate: float) -> None:
        self.weights = weights
        self._means = [torch.zeros_like(weight) for weight in weights]
        self._squares = [torch.zeros_like(weight) for weight in weights]
        self._gradients = [torch.empty_like(weight) for weight in weights]
        self._steps = 0
        self._step_count = torch.zeros((), device=weights[0].device)
        self.keep(range(len(weights[0])), [rate] * len(weights[0]))

    def keep(self, probes: Sequence[int], rates: Sequence[float]) -> None:
        """Keeps only these probes, in this order. Each run of equal rates costs one Adam call a step."""
        if list(probes) != list(range(len(self.weights[0]))):
            index = torch.tensor(probes, device=self.weights[0].device)
            for state in (self.weights, self._means, self._squares):
                state[:] = [tensor.index_select(0, index) for tensor in state]
            self._gradients = [gradient[: len(probes)] for gradient in self._gradients]
        self._runs = []
        start = 0
        for rate, run in groupby(rates):
            part = slice(start, start := start + len(list(run)))
            states = (self.weights, self._gradients, self._means, self._squares)
            self._runs.append((rate, [[tensor[part] for tensor in state] for state in states]))

    def step(self, inputs: Tensor, targets: Tensor) -> None:
        """Takes one Adam step on the mean cross-entropy of [probe][row][dimension] inputs and one-hot targets."""
        w1, b1, w2, b2, w3, b3 = self.weights
        first = torch.baddbmm(b1, inputs, w1).relu_()
        second = torch.baddbmm(b2, first, w2).relu_()
        error = torch.baddbmm(b3, second, w3).softmax(2).sub_(targets).div_(inputs.shape[1])
        for layer, below in ((2, second), (1, first), (0, inputs)):
            torch.bmm(below.mT, error, out=self._gradients[2 * layer])
            torch.sum(error, 1, keepdim=True, out=self._gradients[2 * layer + 1])
            if layer:
                error = torch.ops.aten.threshold_backward(torch.bmm(error, self.weights[2 * layer].mT), below, 0)
        self._adam()

    def _adam(self) -> None:
        self._steps += 1
        self._step_count += 1
        for rate, (weights, gradients, means, squares) in self._runs:
            if hasattr(torch, "_fused_adam_"):
                # Private to torch, but the public call spends longer on its checks than on so small a step.
                steps = [self._step_count] * len(weights)
                torch._fused_adam_(weights, gradients, means, squares, [], steps, lr=rate, **ADAM)
            else:
                steps = [torch.tensor(self._steps - 1.0) for _ in weights]
                adam(weights, gradients, means, squares, [], steps, lr=rate, **ADAM)
        if self._steps % FLUSH_EVERY == 0:
            # A dead unit's momentum decays into denormal numbers, which CPUs multiply slowly.
            for mean in self._means:
                torch.hardshrink(mean, 1e-25, out=mean)


BATCH_SIZE = 32
LEARNING_RATE = 1e-3
MAX_EPOCHS = 100
PATIENCE = 5
ROWS_AT_ONCE = 2048
# A CPU wants the probes' weights and Adam state in its cache; a GPU wants as few launches as it can get.
CPU_STATE_BYTES = 16_000_000
CPU_FEATURE_BYTES = 256_000_000
GPU_FEATURE_BYTES = 2_500_000_000


@dataclass
class Schedule:
    """One probe's progress."""

    number: int
    layer: int
    seed_position: int
    rate: float = LEARNING_RATE
    best_loss: float = float("inf")
    epochs_since_best: int = 0

    def record(self, loss: float) -> bool:
        """Takes in an epoch's validation loss. Returns whether it is the best so far."""
        if loss < self.best_loss:
            self.best_loss = loss
            self.epochs_since_best = 0
            return True
        self.rate /= 2
        self.epochs_since_best += 1
        return False


def layer_blocks(
    layers: Sequence[int], widths: Mapping[int, int], rows: int, seeds: int, device: torch.device
) -> Iterator[list[int]]:
    """The layers in groups to train together, so that memory does not grow with layers x rows."""
    budget = CPU_FEATURE_BYTES if device.type == "cpu" else min(GPU_FEATURE_BYTES, total_memory(device) // 8)
    for width, same_width in groupby(layers, widths.__getitem__):
        size = budget // (4 * rows * width)
        if device.type == "cpu":
            for_cache = CPU_STATE_BYTES // (16 * HIDDEN * (width + HIDDEN) * seeds)
            size = min(size, max(for_cache, -(-2 * torch.get_num_threads() // seeds)))
        members = list(same_width)
        size = max(1, size)
        yield from (members[start : start + size] for start in range(0, len(members), size))


@torch.inference_mode()
def train_probes(features: Tensor, examples: Examples, fit: Fit) -> np.ndarray:
    """Trains a probe for each layer and seed on [layer][row][dimension] features. It is a `Trainer`."""
    layers, rows, width = features.shape
    device = features.device
    seeds = len(fit.seeds)
    labels = torch.as_tensor(examples.labels, device=device)
    one_hot = torch.eye(examples.classes, device=device)
    validation = torch.as_tensor(fit.validation, device=device)
    # A generator for each seed, so a probe's start and batches do not depend on what trains beside it.
    generators = [torch.Generator().manual_seed(seed) for seed in fit.seeds]
    starts = [initial_weights(width, examples.classes, generator) for generator in generators]
    best = [torch.stack(parts * layers).contiguous().to(device) for parts in zip(*starts, strict=True)]
    stack = ProbeStack([weight.clone() for weight in best], LEARNING_RATE)
    probes = [Schedule(number, *divmod(number, seeds)) for number in range(layers * seeds)]
    train = torch.as_tensor(np.stack(fit.train))
    every_vector = features.reshape(layers * rows, width)

    active = probes
    for _ in range(MAX_EPOCHS):
        orders = torch.stack([torch.randperm(train.shape[1], generator=generator) for generator in generators])
        order = train.gather(1, orders)[[probe.seed_position for probe in active]].to(device)
        vector_order = order + rows * torch.tensor([[probe.layer] for probe in active], device=device)
        for vectors, classes in zip(vector_order.split(BATCH_SIZE, 1), labels[order].split(BATCH_SIZE, 1), strict=True):
            stack.step(torch.embedding(every_vector, vectors), torch.embedding(one_hot, classes))

        predicted = _predict(stack.weights, active, features, validation)
        losses = -predicted.gather(2, labels[validation].expand(len(active), -1).unsqueeze(2)).mean((1, 2))
        # `tolist` is the only point in an epoch at which the CPU waits for the device.
        for position, (probe, loss) in enumerate(zip(active, losses.tolist(), strict=True)):
            if probe.record(loss):
                for kept, weight in zip(best, stack.weights, strict=True):
                    kept[probe.number] = weight[position]

        going_on = [index for index, probe in enumerate(active) if probe.epochs_since_best < PATIENCE]
        if not going_on:
            break
        going_on.sort(key=lambda index: -active[index].rate)
        active = [active[index] for index in going_on]
        stack.keep(going_on, [probe.rate for probe in active])

    if not all(np.isfinite(probe.best_loss) for probe in probes):
        raise BenchError("A probe's loss is not finite; the model's vectors are too large to learn from.")
    predicted = _predict(best, probes, features, torch.as_tensor(fit.test, device=device))
    return predicted.unflatten(0, (layers, seeds)).cpu().numpy()


def _predict(weights: Weights, probes: Sequence[Schedule], features: Tensor, rows: Tensor) -> Tensor:
    predicted = features.new_empty(len(probes), len(rows), weights[-1].shape[2])
    for layer in {probe.layer for probe in probes}:
        members = torch.tensor([index for index, probe in enumerate(probes) if probe.layer == layer]).to(rows.device)
        theirs = [weight.index_select(0, members) for weight in weights]
        for start in range(0, len(rows), ROWS_AT_ONCE):
            part = slice(start, start + ROWS_AT_ONCE)
            predicted[members, part] = log_probabilities(theirs, features[layer].index_select(0, rows[part]))
    return predicted


def class_frequencies(examples: Examples, fit: Fit) -> np.ndarray:
    """Predicts the training labels' frequencies, with one added to each count. It is a `Trainer` that sees no text."""
    shares = np.log([examples.known(rows).prior for rows in fit.train])
    return np.broadcast_to(shares[None, :, None], (1, len(fit.seeds), len(fit.test), examples.classes))
