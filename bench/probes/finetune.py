"""TESS's fine-tuning protocol. Needs only torch, transformers and numpy, and is never given a test label."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from bench.errors import BenchError
from bench.models.checks import close_to_fp32, sample_tokens
from bench.models.devices import default_batch_tokens, halved, is_out_of_memory
from bench.models.encoder import Encoder, batches_within, length_sorted
from bench.models.tokens import Tokens
from bench.probes.metrics import confusion, macro_f1, tallies

LEARNING_RATES = (1e-5, 3e-5, 5e-5)
EPOCHS = 5
VALIDATE_AFTER = (1, 3, 5)
BATCH_SIZE = 16
WEIGHT_DECAY = 0.01
MAX_GRADIENT_NORM = 3.0


@dataclass(frozen=True)
class LabelledTokens:
    tokens: Sequence[Tokens]
    labels: np.ndarray


@dataclass(frozen=True)
class Trial:
    """One learning rate's run. It predicts the test rows only if it beats the rates before it."""

    validation_f1: float
    test_predictions: list[int] | None


def best_trial(run_trial: Callable[[float, float], Trial]) -> Trial:
    """The best of the grid; the earliest wins a tie. `run_trial` takes a rate and the score to beat."""
    best = Trial(-1.0, None)
    for rate in LEARNING_RATES:
        trial = run_trial(rate, best.validation_f1)
        if trial.validation_f1 > best.validation_f1:
            best = trial
    return best


def tokenize_rows(encoder: Encoder, rows: Sequence[tuple[str, ...]], max_tokens: int) -> list[Tokens]:
    firsts = [row[0] for row in rows]
    tokenizer = encoder.tokenizer
    if len(rows[0]) == 1:
        return encoder.tokenize(firsts, max_tokens)
    separates = tokenizer.num_special_tokens_to_add(pair=True) > tokenizer.num_special_tokens_to_add()
    separator = "" if separates else tokenizer.sep_token or tokenizer.eos_token or "\n\n"
    return encoder.tokenize(firsts, max_tokens, [separator + row[1] for row in rows])


def mixed_precision_is_safe(encoder: Encoder) -> bool:
    tokens = sample_tokens(encoder)
    exact = encoder.pool(tokens)
    try:
        with torch.autocast(encoder.device.type, torch.bfloat16):
            return close_to_fp32(encoder.pool(tokens), exact)
    except RuntimeError as error:
        if is_out_of_memory(error):
            raise
        # A mask filled with fp32's lowest value overflows bf16.
        return False


class Classifier(torch.nn.Module):
    """A fresh linear head on the mean of the last layer, which suits every architecture alike."""

    def __init__(self, encoder: Encoder, classes: int, mixed: bool, batch_tokens: int | None) -> None:
        super().__init__()
        self.encoder = encoder
        self.network = encoder.network
        self.mixed = mixed
        # Half of what encoding takes, since training keeps every layer's activations.
        self.budget = batch_tokens or default_batch_tokens(encoder.device) // 2
        width = encoder.pool(sample_tokens(encoder)[:1], [-1])[0].shape[1]
        self.head = torch.nn.Linear(width, classes).to(encoder.device)

    def forward(self, rows: Sequence[Tokens]) -> torch.Tensor:
        with torch.autocast(self.encoder.device.type, torch.bfloat16, enabled=self.mixed):
            vectors = self.encoder.pooled_states(rows, [-1])[0]
        return self.head(vectors)

    def _parts(self, rows: Sequence[Tokens]) -> Iterator[list[int]]:
        lengths = [len(row) for row in rows]
        return batches_within(self.budget, lengths, length_sorted(lengths))

    def _within_memory(self, work: Callable[[], Any]) -> Any:
        while True:
            try:
                return work()
            except (RuntimeError, MemoryError) as error:
                self.budget = halved(error, self.budget, "tokens")

    def find_gradients(self, rows: Sequence[Tokens], labels: torch.Tensor) -> None:
        """Sets the weights' gradients for the batch's mean loss, in parts that fit and need little padding."""

        def accumulate() -> None:
            self.zero_grad()
            for part in self._parts(rows):
                logits = self([rows[index] for index in part])
                loss = torch.nn.functional.cross_entropy(logits, labels[part].to(logits.device), reduction="sum")
                (loss / len(rows)).backward()

        self._within_memory(accumulate)

    @torch.no_grad()
    def predict(self, rows: Sequence[Tokens]) -> np.ndarray:
        self.eval()
        predictions = np.zeros(len(rows), dtype=int)

        def fill() -> None:
            for part in self._parts(rows):
                predictions[part] = self([rows[index] for index in part]).argmax(1).cpu().numpy()

        self._within_memory(fill)
        return predictions


def train(
    model: Classifier, data: LabelledTokens, rate: float, seed: int, on_batch: Callable[[int], object]
) -> Iterator[int]:
    """Yields the number of each epoch as it ends."""
    optimizer = torch.optim.AdamW(model.parameters(), rate, weight_decay=WEIGHT_DECAY, fused=True)
    steps = EPOCHS * math.ceil(len(data.tokens) / BATCH_SIZE)
    decay = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda step: 1 - step / steps)
    shuffler = torch.Generator().manual_seed(seed)
    labels = torch.as_tensor(data.labels)
    for epoch in range(1, EPOCHS + 1):
        model.train()
        for batch in torch.randperm(len(labels), generator=shuffler).split(BATCH_SIZE):
            model.find_gradients([data.tokens[row] for row in batch], labels[batch])
            if not torch.nn.utils.clip_grad_norm_(model.parameters(), MAX_GRADIENT_NORM).isfinite():
                raise BenchError("Fine-tuning gave a gradient that is not finite; try --precision fp32.")
            optimizer.step()
            decay.step()
            on_batch(len(batch))
        yield epoch


def run_trial(
    model: Classifier, epochs: Iterator[int], validation: LabelledTokens, test: Sequence[Tokens], to_beat: float
) -> Trial:
    best_f1 = -1.0
    best_weights = None
    for epoch in epochs:
        if epoch in VALIDATE_AFTER:
            counts = confusion(model.predict(validation.tokens), validation.labels, model.head.out_features)
            f1 = float(macro_f1(*tallies(counts)))
            if f1 > max(best_f1, to_beat):
                best_weights = {name: weight.to("cpu", copy=True) for name, weight in model.state_dict().items()}
            best_f1 = max(best_f1, f1)
    if best_weights is None:
        return Trial(best_f1, None)
    model.load_state_dict(best_weights)
    return Trial(best_f1, model.predict(test).tolist())
