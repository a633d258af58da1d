"""The slow ways, written plainly, for the benchmarks to time and the tests to check the fast ways against."""

import copy
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils.data import DataLoader, TensorDataset

from bench.probes.problem import Examples, Fit


@torch.no_grad()
def encode_padded(network: Any, tokenizer: Any, texts: Sequence[str], length: int = 300) -> Tensor:
    """The papers' encoding: fp32, batches of 32 in the order given, every text padded to `length` tokens."""
    batches = []
    for start in range(0, len(texts), 32):
        inputs = tokenizer(
            list(texts[start : start + 32]),
            padding="max_length",
            truncation=True,
            max_length=length,
            return_special_tokens_mask=True,
            return_tensors="pt",
        )
        own = (1 - inputs.pop("special_tokens_mask")).unsqueeze(2)
        states = network(**inputs, output_hidden_states=True).hidden_states
        batches.append(torch.stack([(state * own).sum(1) / own.sum(1).clamp(min=1) for state in states]))
    return torch.cat(batches, dim=1)


def train_one_probe(x: Tensor, y: Tensor, classes: int, fit: Fit, position: int, loader: bool) -> Tensor:
    torch.manual_seed(fit.seeds[position])
    probe = nn.Sequential(
        nn.Linear(x.shape[1], 100), nn.ReLU(), nn.Linear(100, 100), nn.ReLU(), nn.Linear(100, classes)
    )
    optimizer = torch.optim.Adam(probe.parameters(), lr=1e-3)
    train_x, train_y = x[fit.train[position]], y[fit.train[position]]
    validation_x, validation_y = x[fit.validation], y[fit.validation]
    best_loss, best_weights, bad_epochs = float("inf"), probe.state_dict(), 0
    for _ in range(100):
        batches: Iterable[Any] = (
            DataLoader(TensorDataset(train_x, train_y), batch_size=32, shuffle=True)
            if loader
            else ((train_x[rows], train_y[rows]) for rows in torch.randperm(len(train_y)).split(32))
        )
        for inputs, targets in batches:
            optimizer.zero_grad()
            nn.functional.cross_entropy(probe(inputs), targets).backward()
            optimizer.step()
        with torch.no_grad():
            loss = nn.functional.cross_entropy(probe(validation_x), validation_y).item()
        if loss < best_loss:
            best_loss, best_weights, bad_epochs = loss, copy.deepcopy(probe.state_dict()), 0
        else:
            bad_epochs += 1
            optimizer.param_groups[0]["lr"] /= 2
            if bad_epochs == 5:
                break
    probe.load_state_dict(best_weights)
    with torch.no_grad():
        return probe(x[fit.test]).log_softmax(1)


def one_at_a_time(features: Tensor, examples: Examples, fit: Fit, loader: bool = False) -> np.ndarray:
    """A `Trainer` that trains each layer's and seed's probe by itself."""
    labels, positions = torch.as_tensor(examples.labels), range(len(fit.seeds))
    return np.array(
        [[train_one_probe(x, labels, examples.classes, fit, at, loader).numpy() for at in positions] for x in features]
    )
