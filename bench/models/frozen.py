"""A frozen model on a device: loaded only when needed, at a precision that is decided once and remembered."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict
from functools import cached_property
from importlib.metadata import version
from pathlib import Path
from typing import Any

import torch

from bench.console import notice
from bench.models.checks import agreeing_stack, bf16_refusal, close_to_fp32, sample_tokens
from bench.models.devices import copies_that_fit, describe_device, release_memory
from bench.models.embedder import Batch, Profile
from bench.models.encoder import Encoder, shorter_limit
from bench.models.features import features_folder
from bench.models.identity import Model
from bench.models.kernels import Kernel, choose_kernel, measure_kernels
from bench.models.tokens import count_tokens
from bench.models.unpadded import UnpaddedStack
from bench.storage import recall, remember, remembered

OFFLOADED_BATCH_TOKENS = 16384
FASTER_PRECISION = 1.3
"""How many times as fast as fp32 bf16 must be to be chosen.

bf16 moves scores a little, so a wide margin keeps the noise of timing from changing the choice.
"""


def kernel_rates(device: torch.device, precision: str) -> dict[str, float]:
    key = describe_device(device), torch.__version__, precision
    return remembered("machine", key, lambda: measure_kernels(device, precision))


def rate_now(device: torch.device, precision: str) -> float:
    """Times the machine afresh, since the remembered rates may be from a moment when it was busy."""
    return max(measure_kernels(device, precision).values())


def bf16_is_faster(device: torch.device) -> bool:
    bf16, fp32 = (max(kernel_rates(device, name).values(), default=0) for name in ("bf16", "fp32"))
    return bf16 > FASTER_PRECISION * fp32


class FrozenModel:
    def __init__(
        self, model: Model, device: torch.device, requested_precision: str, batch_tokens: int | None = None
    ) -> None:
        self.model = model
        self.name = model.id
        self.device = device
        self._requested_precision = requested_precision
        self._batch_tokens = batch_tokens
        self._key = [model.key, version("transformers")]
        if model.untrained:
            # Its weights are drawn by torch.
            self._key.append(torch.__version__)
        self._precision_key = [self._key, describe_device(device)]

    @property
    def is_known(self) -> bool:
        """Whether this machine has loaded it before, and so can describe it without loading it again."""
        if not recall("models", self._key):
            return False
        return bool(self._requested_precision != "auto" or self._bf16_weights or recall("machine", self._precision_key))

    def cut_at(self, max_tokens: int) -> int:
        return shorter_limit(max_tokens, self.profile.limit)

    def count_tokens(self, texts: Sequence[str]) -> list[int]:
        return count_tokens(self._tokenizer, self.model.prefix, texts, self.model.chat)

    @cached_property
    def _tokenizer(self) -> Any:
        """The tokenizer alone. A run from the cache needs no weights."""
        from bench.models.loading import load_tokenizer

        return load_tokenizer(self.model)

    def cache_folder(self, max_tokens: int) -> Path:
        key = [self._key, self.precision, self._bf16_weights, self.device.type, self.cut_at(max_tokens)]
        return features_folder(key)

    def encode(self, texts: Sequence[str], layers: Sequence[int] | None, max_tokens: int) -> Iterator[Batch]:
        # Offloaded weights are read again for every batch, so few large batches cost least.
        budget = self._batch_tokens or (OFFLOADED_BATCH_TOKENS if self.is_spread else None)
        return self.encoder.encode(texts, layers, max_tokens, budget)

    @cached_property
    def _copies_that_fit(self) -> float:
        return copies_that_fit(self.model, self.device)

    @property
    def _bf16_weights(self) -> bool:
        """Whether there is no room for fp32 weights and their bf16 copy, and fp32 is not asked for."""
        return self._requested_precision != "fp32" and self._copies_that_fit < 1.5

    @property
    def is_spread(self) -> bool:
        """Whether its weights do not fit on the device, so that some go to other GPUs, to memory or to disk."""
        return self._copies_that_fit < (0.5 if self._bf16_weights else 1)

    def _load(self, dtype: torch.dtype) -> tuple[Encoder, Profile]:
        from bench.models.loading import load_encoder

        return load_encoder(self.model, self.device, dtype)

    @cached_property
    def _loaded(self) -> tuple[Encoder, Profile]:
        notice(f"Loading {self.model.id}")
        encoder, profile = self._load(torch.bfloat16 if self._bf16_weights else torch.float32)
        remember("models", self._key, asdict(profile))
        return encoder, profile

    @cached_property
    def profile(self) -> Profile:
        known = recall("models", self._key)
        return Profile(**known) if known else self._loaded[1]

    @cached_property
    def precision(self) -> str:
        if self._requested_precision != "auto":
            return self._requested_precision
        if self._bf16_weights:
            return "bf16"
        return remembered(
            "machine",
            self._precision_key,
            lambda: "bf16" if bf16_is_faster(self.device) and self._switched_to_bf16_safely else "fp32",
        )

    @cached_property
    def encoder(self) -> Encoder:
        encoder = self._loaded[0]
        if not self._bf16_weights and not self.is_spread:
            if self.precision == "fp32":
                self._speed_up("fp32")
            elif not self._switched_to_bf16_safely:
                raise bf16_refusal(self.model.id)
            elif encoder.unpadded:
                encoder.unpadded.free_original_weights()
            release_memory()
        return encoder

    @cached_property
    def _switched_to_bf16_safely(self) -> bool:
        """Switches the encoder to bf16, and says whether its vectors stay close to those of fp32."""
        encoder = self._loaded[0]
        tokens = sample_tokens(encoder)
        exact = encoder.pool(tokens)
        self._speed_up("bf16")
        return close_to_fp32(encoder.pool(tokens), exact)

    def _speed_up(self, precision: str) -> None:
        encoder = self._loaded[0]
        # oneDNN keeps a second copy of the weights.
        has_room = self._copies_that_fit >= 2
        kernel = (
            choose_kernel(kernel_rates(self.device, precision), precision) if has_room else Kernel("plain", precision)
        )
        if self._stack:
            encoder.unpadded = self._stack(encoder.network, kernel)
        else:
            encoder.use_kernel(kernel)

    @cached_property
    def _stack(self) -> type[UnpaddedStack] | None:
        return agreeing_stack(self._loaded[0])
