"""A transformers model that the user already holds. It runs where and as it is, and is left as it was."""

import copy
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch

from bench.errors import BenchError, InputError, first_line
from bench.models.chat import Chat
from bench.models.checks import check_tokenizer
from bench.models.devices import full_precision
from bench.models.encoder import Encoder, shorter_limit
from bench.models.loading import describe_network, length_limit, text_encoder
from bench.models.source import Batch
from bench.models.tokens import count_tokens


@contextmanager
def evaluating(network: Any) -> Iterator[None]:
    """Each module gets its own mode back, since a model can be partly frozen."""
    modes = [(module, module.training) for module in network.modules()]
    network.eval()
    try:
        with full_precision(), _fresh_recording_hooks(network):
            yield
    finally:
        for module, training in modes:
            module.training = training


@contextmanager
def _fresh_recording_hooks(network: Any) -> Iterator[None]:
    """transformers records hidden states by hooks that it adds once, and these miss what any later hook changes.

    So earlier ones are set aside, and those added here do not stay.
    """
    flag = "_output_capturing_hooks_installed"
    before = [(module, module._forward_hooks.copy(), vars(module).pop(flag, False)) for module in network.modules()]
    for module, hooks, _ in before:
        for key, hook in hooks.items():
            if getattr(hook, "__module__", None) == "transformers.utils.output_capturing":
                del module._forward_hooks[key]
    try:
        yield
    finally:
        for module, hooks, was_hooked in before:
            # In place, since her handles point to this very dictionary.
            module._forward_hooks.clear()
            module._forward_hooks.update(hooks)
            if was_hooked or flag in vars(module):
                vars(module)[flag] = was_hooked


def precision_of(network: Any) -> str:
    """That of its coarsest weights."""
    kinds = {weight.dtype for weight in network.parameters()}
    return "bf16" if torch.bfloat16 in kinds else "fp16" if torch.float16 in kinds else "fp32"


class PairEmbedder:
    def __init__(
        self, name: str, network: Any, tokenizer: Any, pooling: str, prefix: str, chat: Chat | None = None
    ) -> None:
        self.name = name
        check_tokenizer(tokenizer, name)
        try:
            # peft's layers sit inside the model that it wraps, and a task head outside the model's body.
            whole = network.get_base_model() if hasattr(network, "get_base_model") else network
            if hasattr(network, "active_peft_config") and network.active_peft_config.is_prompt_learning:
                raise InputError(f"{name} learns a prompt, which adds tokens of its own; pass a function instead.")
            self._network = text_encoder(whole.base_model)
            # A copy, since encoding sets a tokenizer's truncation.
            limit, own_tokenizer = length_limit(self._network, tokenizer), copy.deepcopy(tokenizer)
            self._encoder = Encoder(self._network, own_tokenizer, limit, pooling=pooling, prefix=prefix, chat=chat)
            with evaluating(self._network):
                self.profile = describe_network(self._encoder, self._network is not whole.base_model, [], name)
        except BenchError:
            raise
        except Exception as error:
            raise InputError(f"Cannot use {name} as a text encoder ({first_line(error)[:200]}).") from error
        self.precision = precision_of(self._network)

    def cut_at(self, max_tokens: int) -> int:
        return shorter_limit(max_tokens, self.profile.limit)

    def count_tokens(self, texts: Sequence[str]) -> list[int]:
        return count_tokens(self._encoder.tokenizer, self._encoder.prefix, texts, self._encoder.chat)

    def encode(self, texts: Sequence[str], layers: Sequence[int] | None, max_tokens: int) -> Iterator[Batch]:
        with evaluating(self._network):
            yield from self._encoder.encode(texts, layers, max_tokens)
