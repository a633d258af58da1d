"""A frozen model on a device: loaded only when needed, at a precision that is decided once and remembered."""

import time
from collections.abc import Sequence
from functools import cached_property
from importlib.metadata import version

import torch

from bench.console import notice
from bench.errors import BenchError, InputError
from bench.models.cache import FeatureCache
from bench.models.checks import bf16_refusal, close_to_fp32, sample_tokens
from bench.models.devices import describe_device, total_memory
from bench.models.encoder import Encoder, shorter_limit
from bench.models.identity import Model
from bench.models.linear import CLEARLY_FASTER, choose_kernel, measure_kernels, use_kernel
from bench.models.size import Profile, estimate_size
from bench.storage import recall, remember, remembered

FEATURES_VERSION = 1


def kernel_rates(device: torch.device, precision: str) -> dict[str, float]:
    key = describe_device(device), torch.__version__, precision
    return remembered("machine", key, lambda: measure_kernels(device, precision))


def bf16_is_faster(device: torch.device) -> bool:
    bf16, fp32 = (max(kernel_rates(device, name).values(), default=0) for name in ("bf16", "fp32"))
    return bf16 > CLEARLY_FASTER * fp32


class FrozenModel:
    def __init__(self, model: Model, device: torch.device, requested_precision: str) -> None:
        self.model, self.device, self._requested = model, device, requested_precision
        self._key = [FEATURES_VERSION, model.key, version("transformers")]
        if model.untrained:
            # Its weights are drawn by torch.
            self._key.append(torch.__version__)
        self._precision_key = [self._key, describe_device(device)]
        self.load_seconds = 0.0

    @property
    def is_known(self) -> bool:
        """Whether this machine has loaded it before, and so can describe it without loading it again."""
        decided = self._requested != "auto" or self._bf16_weights or recall("machine", self._precision_key)
        return bool(decided and recall("models", self._key))

    def layer_numbers(self, asked: str | list[int]) -> list[int]:
        last = len(self.profile.widths) - 1
        if isinstance(asked, str):
            return [last] if asked == "last" else list(range(last + 1))
        if asked[-1] > last:
            raise InputError(f"{self.model.id} has layers 0 to {last}, so --layers cannot name {asked[-1]}.")
        return asked

    def cut_at(self, max_tokens: int) -> int:
        return shorter_limit(max_tokens, self.profile.limit)

    def cache(self, texts: Sequence[str], max_tokens: int) -> FeatureCache:
        key = [self._key, self.precision, self._bf16_weights, self.device.type, self.cut_at(max_tokens)]
        return FeatureCache(self.model.id, key, texts)

    @cached_property
    def _copies_that_fit(self) -> float:
        """How many times the fp32 weights fit in the device's memory, beside everything else."""
        return 0.7 * total_memory(self.device) / (4 * estimate_size(self.model).parameters)

    @property
    def _bf16_weights(self) -> bool:
        """Whether there is no room for fp32 weights and, unless fp32 is asked for, their bf16 copy."""
        return self._copies_that_fit < (1 if self._requested == "fp32" else 1.5)

    @cached_property
    def _loaded(self) -> tuple[Encoder, Profile]:
        if self._bf16_weights and self._requested == "fp32":
            raise BenchError(f"{self.model.id} does not fit in this device's memory in fp32; use --precision bf16.")
        notice(f"Loading {self.model.id}")
        start = time.perf_counter()
        from bench.models.loading import load_encoder

        dtype = torch.bfloat16 if self._bf16_weights else torch.float32
        encoder, profile = load_encoder(self.model, self.device, dtype)
        remember("models", self._key, vars(profile))
        self.load_seconds = time.perf_counter() - start
        return encoder, profile

    @cached_property
    def profile(self) -> Profile:
        known = recall("models", self._key)
        return Profile(**known) if known else self._loaded[1]

    @cached_property
    def precision(self) -> str:
        if self._requested != "auto":
            return self._requested
        if self._bf16_weights:
            return "bf16"
        return remembered(
            "machine",
            self._precision_key,
            lambda: "bf16" if bf16_is_faster(self.device) and self._bf16_is_safe else "fp32",
        )

    @cached_property
    def encoder(self) -> Encoder:
        encoder = self._loaded[0]
        if not self._bf16_weights:
            if self.precision == "bf16" and not self._bf16_is_safe:
                raise bf16_refusal(self.model.id)
            self._speed_up(self.precision)
        return encoder

    @cached_property
    def _bf16_is_safe(self) -> bool:
        encoder = self._loaded[0]
        tokens = sample_tokens(encoder)
        exact = encoder.pool(tokens)
        self._speed_up("bf16")
        return close_to_fp32(encoder.pool(tokens), exact)

    def _speed_up(self, precision: str) -> None:
        rates = kernel_rates(self.device, precision)
        # oneDNN keeps a second copy of the weights.
        kernel = choose_kernel(rates, precision) if self._copies_that_fit >= 2 else "plain"
        use_kernel(self._loaded[0].network, kernel, precision)
