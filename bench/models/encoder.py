"""Turns texts into each layer's pooled vector. A forward pass stops at the last layer that is needed."""

import inspect
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, suppress
from functools import cached_property, partial
from itertools import islice
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import embedding_bag
from torch.nn.utils.rnn import pad_sequence

from bench.errors import BenchError, InputError, first_line
from bench.models.devices import (
    count_workers,
    default_batch_tokens,
    halved,
    is_out_of_memory,
    release_memory,
    results_in_order,
)
from bench.models.embedder import Batch
from bench.models.identity import Chat
from bench.models.kernels import Kernel, use_kernel
from bench.models.tokens import Frame, Tokens
from bench.models.unpadded import UnpaddedStack

CANDIDATES = 3
"""How many of a network's module lists are tried as its stack of blocks."""


class _StopForwardPass(Exception):
    pass


def states_up_to(blocks: Sequence[Any], forward: Callable[[], object], layer: int) -> list[Tensor]:
    """Returns the first block's input, then each block's output. No block above `layer` runs."""
    states: list[Tensor] = []

    def keep(state: Tensor) -> None:
        states.append(state)
        if len(states) > layer:
            raise _StopForwardPass

    def before(_: Any, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> None:
        if not states:
            keep(arguments[0] if arguments else keywords["hidden_states"])

    def after(_: Any, __: Any, output: Any) -> None:
        keep(output if isinstance(output, Tensor) else output[0])

    with ExitStack() as hooks, suppress(_StopForwardPass):
        hooks.enter_context(blocks[0].register_forward_pre_hook(before, with_kwargs=True))
        for block in dict.fromkeys(blocks):
            hooks.enter_context(block.register_forward_hook(after))
        forward()
    return states


def _candidate_stacks(network: Any, forward: Callable[[], object], layer: int) -> list[tuple[Any, list[Tensor]]]:
    """Returns each module list that may be the network's blocks, with the states that it gives up to `layer`."""
    lists = [module for module in network.modules() if isinstance(module, torch.nn.ModuleList) and len(module)]
    stacks = []
    for blocks in lists[:CANDIDATES]:
        # A list that does not hold blocks may take and give anything, so the hooks can fail on it.
        with suppress(KeyError, IndexError, TypeError):
            stacks.append((list(blocks), states_up_to(list(blocks), forward, layer)))
    return stacks


def _same(first: Sequence[Any], second: Sequence[Tensor]) -> bool:
    return len(first) == len(second) and all(
        isinstance(a, Tensor) and a.shape == b.shape and torch.equal(a.to(b.device), b)
        for a, b in zip(first, second, strict=True)
    )


def find_blocks(network: Any, forward: Callable[[], object], hidden: Sequence[Tensor]) -> Sequence[Any] | None:
    """Finds the blocks that give exactly these hidden states. The last is not compared: it may have a final norm."""
    stacks = _candidate_stacks(network, forward, len(hidden) - 2) if len(hidden) > 1 else []
    return next((blocks for blocks, states in stacks if _same(states, hidden[:-1])), None)


def starts_after_first_block(network: Any, forward: Callable[[], object], hidden: Sequence[Tensor]) -> bool:
    return any(_same(states[1:], hidden[:1]) for _, states in _candidate_stacks(network, forward, 1))


TEXTS_AT_ONCE = 8192
ANY_LENGTH = 1_000_000
"""The limit for short sample texts, round which a chat template can put hundreds of tokens."""
BYTES_A_BATCH = 60_000_000
"""About what a large encoder needs beside its weights, at a CPU's usual batch."""
MAX_BATCH_TEXTS = 256
"""Some memory grows with texts and not tokens: DeBERTa repeats its relative-position tables for each."""


def shorter_limit(max_tokens: int, model_limit: int | None) -> int:
    return min(max_tokens, model_limit or max_tokens)


def length_sorted(lengths: Sequence[int]) -> list[int]:
    return sorted(range(len(lengths)), key=lambda position: -lengths[position])


def batch_size(budget: int, longest: int) -> int:
    return min(MAX_BATCH_TEXTS, max(1, budget // max(1, longest)))


def batches_within(budget: int, lengths: Sequence[int], positions: list[int]) -> Iterator[list[int]]:
    """Splits positions, which come longest first, into batches of at most `budget` tokens with their padding."""
    start = 0
    while start < len(positions):
        end = start + batch_size(budget, lengths[positions[start]])
        yield positions[start:end]
        start = end


class Encoder:
    truncation = "longest_first"

    def __init__(
        self,
        network: Any,
        tokenizer: Any,
        limit: int | None,
        *,
        pooling: str = "mean",
        prefix: str = "",
        chat: Chat | None = None,
        device: torch.device | None = None,
    ) -> None:
        """`device` is where inputs go, for a network whose weights are not all in one place."""
        self.pooling = pooling
        self.prefix = prefix
        self.network = network
        self.tokenizer = tokenizer
        self.limit = limit
        self.device: torch.device = device or next(network.parameters()).device
        self.vocabulary_size: int = network.get_input_embeddings().weight.shape[0]
        tokenizer.truncation_side = "right"
        self.chat = chat
        candidates = (getattr(network.config, "pad_token_id", None), tokenizer.pad_token_id, 0)
        self.pad_id = next(pad for pad in candidates if pad is not None and 0 <= pad < self.vocabulary_size)
        accepted = inspect.signature(network.forward).parameters
        self._takes_types = "token_type_ids" in accepted
        self._options = {"use_cache": False} if "use_cache" in accepted else {}
        self.unpadded: UnpaddedStack | None = None
        """If set, `pool` runs this in place of the network."""

    def use_kernel(self, kernel: Kernel) -> None:
        use_kernel(self.network, kernel)

    def tokenize(self, texts: Sequence[str], max_tokens: int, seconds: Sequence[str] = ()) -> list[Tokens]:
        """Tokenizes texts, and cuts the long ones.

        With `seconds`, each text and its second make one sequence, cut longest-first.
        """
        limit = shorter_limit(max_tokens, self.limit)
        if limit <= self.tokenizer.num_special_tokens_to_add(pair=bool(seconds)):
            raise InputError(f"--max-tokens {limit} leaves no room beside the tokens that the tokenizer adds.")
        texts = [self.prefix + text for text in texts]
        if self.chat:
            frame = Frame.of_chat(self.tokenizer, self.chat)
            return [frame.tokenize(text, limit) for text in texts]
        # One token of slack tells a text that was cut from one that just fits.
        rows = self._run_tokenizer(texts, seconds, limit + 1)
        long = [index for index, row in enumerate(rows) if len(row) > limit]
        again = self._run_tokenizer(
            [texts[index] for index in long], [seconds[index] for index in long if seconds], limit
        )
        for index, row in zip(long, again, strict=True):
            rows[index] = Tokens(row.ids, row.own, row.types, cut=True)
        return rows

    def _run_tokenizer(self, texts: Sequence[str], seconds: Sequence[str], limit: int) -> list[Tokens]:
        rows = []
        for start in range(0, len(texts), 256):
            part = slice(start, start + 256)
            encoded = self.tokenizer(
                list(texts[part]),
                list(seconds[part]) if seconds else None,
                truncation=self.truncation,
                max_length=limit,
                padding=False,
                return_special_tokens_mask=True,
            )
            types = encoded.get("token_type_ids") if self._takes_types else None
            for index, ids in enumerate(encoded["input_ids"]):
                own = torch.tensor(encoded["special_tokens_mask"][index]) == 0
                typed = torch.tensor(types[index], dtype=torch.long) if types else None
                rows.append(Tokens(torch.tensor(ids, dtype=torch.long), own, typed))
        return rows

    def _padded(self, rows: list[torch.Tensor], value: int) -> torch.Tensor:
        return pad_sequence(rows, batch_first=True, padding_value=value).to(self.device)

    def inputs(self, batch: Sequence[Tokens]) -> dict[str, torch.Tensor]:
        """Makes the network's inputs. They are padded on the right, whatever the tokenizer prefers."""
        inputs = {
            "input_ids": self._padded([row.ids for row in batch], self.pad_id),
            "attention_mask": self._padded([torch.ones_like(row.ids) for row in batch], 0),
        }
        if (highest := int(torch.cat([row.ids for row in batch]).max())) >= self.vocabulary_size:
            raise InputError(
                f"The tokenizer gives token {highest} but the model has {self.vocabulary_size}; "
                "name the model's own tokenizer with --tokenizer."
            )
        if any(row.types is not None and row.types.any() for row in batch):
            types = [torch.zeros_like(row.ids) if row.types is None else row.types for row in batch]
            inputs["token_type_ids"] = self._padded(types, 0)
        return inputs

    def forward_pass(self, batch: Sequence[Tokens]) -> Callable[..., Any]:
        return partial(self.network, **self.inputs(batch), **self._options, return_dict=True)

    @cached_property
    def _blocks_and_last_layer(self) -> tuple[Sequence[Any] | None, int]:
        """The network's blocks, if a pass can stop after one of them, and the number of its last layer."""
        forward = self.forward_pass(self.tokenize(["So it begins.", "One more text, and a longer one."], ANY_LENGTH))
        hidden = forward(output_hidden_states=True).hidden_states
        return find_blocks(self.network, forward, hidden), len(hidden) - 1

    def _states(self, batch: Sequence[Tokens], layers: Sequence[int] | None) -> Sequence[torch.Tensor]:
        forward = self.forward_pass(batch)
        if layers is not None and min(layers) >= 0:
            blocks, last = self._blocks_and_last_layer
            if blocks is not None and max(layers) < last:
                states = states_up_to(blocks, forward, max(layers))
                return [states[layer] for layer in layers]
        states = forward(output_hidden_states=True).hidden_states
        return states if layers is None else [states[layer] for layer in layers]

    def _pooled_tokens(self, row: Tokens) -> torch.Tensor:
        """Marks the tokens that make up a text's vector.

        The first or last token counts even if the tokenizer added it, since that is the one meant.
        """
        if self.pooling == "mean":
            return row.own
        return torch.arange(len(row)) == (0 if self.pooling == "first" else len(row) - 1)

    def _with_pooled_tokens(self, batch: Sequence[Tokens]) -> tuple[list[Tokens], list[torch.Tensor]]:
        # A text without any token still needs one position to run on.
        filler = Tokens(torch.tensor([self.pad_id]), torch.tensor([False]))
        rows = [row if len(row) else filler for row in batch]
        return rows, [self._pooled_tokens(row) if len(row) else filler.own for row in batch]

    def pooled_states(self, batch: Sequence[Tokens], layers: Sequence[int] | None) -> list[torch.Tensor]:
        rows, masks = self._with_pooled_tokens(batch)
        states = self._states(rows, layers)
        pooled = self._padded(masks, False)
        if any(state.dim() > 3 for state in states):
            raise InputError(
                "The model keeps several streams of hidden states for each token, so a layer has no one vector for a "
                "text. Pool them as you see fit, and pass that function to bench.run."
            )
        if any(state.shape[:2] != pooled.shape for state in states):
            raise InputError("The model merges or pads tokens inside, so a text has no mean vector of its own.")
        pooled = pooled.unsqueeze(2)
        counts = pooled.sum(1).clamp(min=1)
        return [state.to(self.device).where(pooled, 0).sum(1, dtype=torch.float32) / counts for state in states]

    def _pooled_unpadded(
        self, stack: UnpaddedStack, batch: Sequence[Tokens], layers: Sequence[int] | None
    ) -> list[torch.Tensor]:
        rows, masks = self._with_pooled_tokens(batch)
        every_layer = range(len(stack) + 1)
        wanted = every_layer if layers is None else [every_layer[layer] for layer in layers]
        places, by_layer = stack.run(self.inputs(rows))
        pooled_tokens = torch.cat(places)[torch.cat(masks)]
        counts = torch.stack([mask.sum() for mask in masks])
        means = {
            layer: embedding_bag(pooled_tokens, states, counts.cumsum(0) - counts, mode="sum")
            / counts.clamp(min=1)[:, None]
            for layer, states in enumerate(islice(by_layer, max(wanted) + 1))
            if layer in wanted
        }
        return [means[layer] for layer in wanted]

    # Not inference mode, whose tensors a network could cache and then fail to train with.
    @torch.no_grad()
    def pool(self, batch: Sequence[Tokens], layers: Sequence[int] | None = None) -> list[np.ndarray]:
        if self.unpadded:
            return [vectors.numpy() for vectors in self._pooled_unpadded(self.unpadded, batch, layers)]
        return [vectors.cpu().numpy() for vectors in self.pooled_states(batch, layers)]

    def pool_each(
        self, batches: Sequence[Sequence[Tokens]], layers: Sequence[int] | None
    ) -> Iterator[list[np.ndarray]]:
        """Pools a batch on each core, but only on the fast path: a network's own code and hooks may keep state."""
        workers = count_workers(len(batches), BYTES_A_BATCH, self.device) if self.unpadded else 1
        return results_in_order((partial(self.pool, batch, layers) for batch in batches), workers)

    def counts(self, batch: Sequence[Tokens]) -> np.ndarray:
        """Returns `Batch.counts` for these texts."""
        own = [row.ids.numpy()[row.own.numpy()] for row in batch]
        unknown = self.tokenizer.unk_token_id
        return np.array(
            [(row.cut, not len(ids), np.sum(ids == unknown), len(ids)) for row, ids in zip(batch, own, strict=True)],
            dtype=np.int32,
        )

    def encode(
        self, texts: Sequence[str], layers: Sequence[int] | None, max_tokens: int, budget: int | None = None
    ) -> Iterator[Batch]:
        """Encodes texts in length-sorted batches of at most `budget` tokens, padding included."""
        budget = budget or default_batch_tokens(self.device)
        by_characters = length_sorted([len(text) for text in texts])
        for start in range(0, len(texts), TEXTS_AT_ONCE):
            positions = by_characters[start : start + TEXTS_AT_ONCE]
            tokens = self.tokenize([texts[index] for index in positions], max_tokens)
            lengths = [max(1, len(row)) for row in tokens]
            waiting = length_sorted(lengths)
            while waiting:
                batches = list(batches_within(budget, lengths, waiting))
                pooled = self.pool_each([[tokens[index] for index in batch] for batch in batches], layers)
                try:
                    for batch, vectors in zip(batches, pooled, strict=True):
                        _check_finite(vectors)
                        yield Batch(
                            [positions[index] for index in batch],
                            vectors,
                            self.counts([tokens[index] for index in batch]),
                        )
                        del waiting[: len(batch)]
                        if self.device.type == "mps":
                            # It keeps buffers for every shape of batch that it has seen.
                            release_memory()
                except (RuntimeError, IndexError, MemoryError) as error:
                    longest = lengths[waiting[0]]
                    if not is_out_of_memory(error):
                        raise BenchError(
                            f"The model failed on texts of {longest} tokens ({first_line(error)[:200]}); "
                            "if its config overstates its length limit, lower --max-tokens."
                        ) from error
                    failed = longest * min(len(waiting), batch_size(budget, longest))
                    budget = halved(error, failed, "tokens", smallest=longest)


def _check_finite(vectors: Sequence[np.ndarray]) -> None:
    if not all(np.isfinite(layer).all() for layer in vectors):
        raise BenchError(
            "The model gave a value that is not finite; try --precision fp32, "
            "and if that fails too, its weights are damaged."
        )
