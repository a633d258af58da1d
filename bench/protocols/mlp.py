"""Trains the MLP probe for every layer and seed at once. Needs only torch and numpy."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby

import numpy as np
import torch
from torch import Tensor

from bench.errors import BenchError
from bench.models.devices import total_memory
from bench.protocols.examples import Examples, Fit
from bench.protocols.stack import HIDDEN, Stack, Weights, initial_weights, log_probabilities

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
        """Take in an epoch's validation loss; true if it is the best so far."""
        if loss < self.best_loss:
            self.best_loss, self.epochs_since_best = loss, 0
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
        members, size = list(same_width), max(1, size)
        yield from (members[start : start + size] for start in range(0, len(members), size))


@torch.inference_mode()
def train_probes(features: Tensor, examples: Examples, fit: Fit) -> np.ndarray:
    """A `Trainer` over [layer][row][dimension] features."""
    layers, rows, width = features.shape
    device, seeds = features.device, len(fit.seeds)
    labels = torch.as_tensor(examples.labels, device=device)
    one_hot = torch.eye(examples.classes, device=device)
    validation = torch.as_tensor(fit.validation, device=device)
    # A generator for each seed, so a probe's start and batches do not depend on what trains beside it.
    generators = [torch.Generator().manual_seed(seed) for seed in fit.seeds]
    starts = [initial_weights(width, examples.classes, generator) for generator in generators]
    best = [torch.stack(parts * layers).contiguous().to(device) for parts in zip(*starts, strict=True)]
    stack = Stack([weight.clone() for weight in best], LEARNING_RATE)
    probes = [Schedule(number, *divmod(number, seeds)) for number in range(layers * seeds)]
    train = torch.as_tensor(np.stack(fit.train))
    every_vector = features.reshape(layers * rows, width)

    active = probes
    for _ in range(MAX_EPOCHS):
        orders = torch.stack([torch.randperm(train.shape[1], generator=each) for each in generators])
        order = train.gather(1, orders)[[probe.seed_position for probe in active]].to(device)
        vector_order = order + rows * torch.tensor([[probe.layer] for probe in active], device=device)
        for vectors, classes in zip(vector_order.split(BATCH_SIZE, 1), labels[order].split(BATCH_SIZE, 1), strict=True):
            stack.step(torch.embedding(every_vector, vectors), torch.embedding(one_hot, classes))

        predicted = _predict(stack.weights, active, features, validation)
        losses = -predicted.gather(2, labels[validation].expand(len(active), -1).unsqueeze(2)).mean((1, 2))
        # The epoch's one wait for the device.
        for position, (probe, loss) in enumerate(zip(active, losses.tolist(), strict=True)):
            if probe.record(loss):
                for kept, weight in zip(best, stack.weights, strict=True):
                    kept[probe.number] = weight[position]

        going_on = [at for at, probe in enumerate(active) if probe.epochs_since_best < PATIENCE]
        if not going_on:
            break
        going_on.sort(key=lambda at: -active[at].rate)
        active = [active[at] for at in going_on]
        stack.keep(going_on, [probe.rate for probe in active])

    if not all(np.isfinite(probe.best_loss) for probe in probes):
        raise BenchError("A probe's loss is not finite; the model's vectors are too large to learn from.")
    predicted = _predict(best, probes, features, torch.as_tensor(fit.test, device=device))
    return predicted.unflatten(0, (layers, seeds)).cpu().numpy()


def _predict(weights: Weights, probes: Sequence[Schedule], features: Tensor, rows: Tensor) -> Tensor:
    predicted = features.new_empty(len(probes), len(rows), weights[-1].shape[2])
    for layer in {probe.layer for probe in probes}:
        members = torch.tensor([at for at, probe in enumerate(probes) if probe.layer == layer]).to(rows.device)
        theirs = [weight.index_select(0, members) for weight in weights]
        for start in range(0, len(rows), ROWS_AT_ONCE):
            part = slice(start, start + ROWS_AT_ONCE)
            predicted[members, part] = log_probabilities(theirs, features[layer].index_select(0, rows[part]))
    return predicted


def class_frequencies(examples: Examples, fit: Fit) -> np.ndarray:
    """A `Trainer` that sees no text: the training labels' frequencies, with one added to each count."""
    counts = np.stack([np.bincount(examples.labels[rows], minlength=examples.classes) + 1 for rows in fit.train])
    shares = np.log(counts / counts.sum(1, keepdims=True))
    return np.broadcast_to(shares[None, :, None], (1, len(fit.seeds), len(fit.test), examples.classes))
