"""Encodes with a transformers or sentence-transformers model that the user already holds, and leaves it as it was.

`--pooling model` loads a sentence-transformers model, and then uses it in the same way.
"""

import copy
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import torch

from bench.console import notice
from bench.errors import BenchError, InputError, first_line, optional_library
from bench.models.arrays import as_layers
from bench.models.checks import check_tokenizer
from bench.models.devices import full_precision, halved
from bench.models.embedder import CUT, Batch, Profile, uncounted
from bench.models.encoder import Encoder, length_sorted, shorter_limit
from bench.models.features import features_folder
from bench.models.files import (
    BYTE_FALLBACK,
    SAFE_LOADING,
    count_weights,
    local_folder,
    module_kinds,
    needed_files,
    sizes_in,
)
from bench.models.identity import Chat, Model
from bench.models.loading import describe_network, length_limit, load_encoder, spell_with_bytes, text_encoder
from bench.models.tokens import count_tokens


@contextmanager
def evaluating(network: Any) -> Iterator[None]:
    """Puts a network in evaluation mode. Each module gets its own mode back, since a model can be partly frozen."""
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
    """Lets transformers record hidden states after the user's own hooks have run.

    transformers records hidden states by hooks that it adds once, and these miss what any later hook changes. So its
    old hooks are removed, which makes it add new ones. On leaving, every module gets its original hooks back.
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
            # In place, since the user's handles point to this very dictionary.
            module._forward_hooks.clear()
            module._forward_hooks.update(hooks)
            if was_hooked or flag in vars(module):
                vars(module)[flag] = was_hooked


def precision_of(network: Any) -> str:
    """Returns the precision of the network's coarsest weights."""
    kinds = {weight.dtype for weight in network.parameters()}
    return "bf16" if torch.bfloat16 in kinds else "fp16" if torch.float16 in kinds else "fp32"


class PairEmbedder:
    """An `Embedder` for a user's (model, tokenizer) pair."""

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
            limit = length_limit(self._network, tokenizer)
            # A copy, since encoding sets a tokenizer's truncation.
            own_tokenizer = copy.deepcopy(tokenizer)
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


TEXTS_AT_ONCE = 256
TEXTS_A_PASS = 32
SAFE_FROM_VERSION = 6


class SentenceEmbedder:
    def __init__(self, name: str, network: Any, prefix: str) -> None:
        self.name = name
        self._network = network
        # A prefix is the model's prompt: it takes the default one's place, and some poolings leave it out.
        self._prompt = prefix or network.prompts.get(network.default_prompt_name) or ""
        self._texts_a_pass = TEXTS_A_PASS
        self.precision = precision_of(network)

    @cached_property
    def profile(self) -> Profile:
        limit = self._network.max_seq_length
        width = self._vectors(["A text."]).shape[2]
        parameters = count_weights(self._network)
        return Profile("vectors", parameters, [width], limit if isinstance(limit, int) and limit < 10**6 else None)

    def cut_at(self, max_tokens: int) -> int | None:
        """Returns where texts are cut. A static model has no limit, and cuts nothing."""
        return shorter_limit(max_tokens, self.profile.limit) if self.profile.limit else None

    def count_tokens(self, texts: Sequence[str]) -> list[int]:
        return count_tokens(self._network.tokenizer, self._prompt, texts)

    def _vectors(self, texts: Sequence[str]) -> Any:
        while True:
            try:
                with evaluating(self._network):
                    vectors = self._network.encode(
                        list(texts), prompt=self._prompt, batch_size=self._texts_a_pass, show_progress_bar=False
                    )
                return as_layers(vectors, len(texts), self.name)
            except (RuntimeError, MemoryError) as error:
                self._texts_a_pass = halved(error, self._texts_a_pass, "texts")

    @contextmanager
    def _cutting(self, limit: int | None) -> Iterator[None]:
        if limit in (None, self.profile.limit):
            yield
            return
        self._network.max_seq_length = limit
        try:
            yield
        finally:
            self._network.max_seq_length = self.profile.limit

    def encode(self, texts: Sequence[str], layers: Sequence[int] | None, max_tokens: int) -> Iterator[Batch]:
        limit = self.cut_at(max_tokens)
        order = length_sorted([len(text) for text in texts])
        for start in range(0, len(texts), TEXTS_AT_ONCE):
            positions = order[start : start + TEXTS_AT_ONCE]
            part = [texts[index] for index in positions]
            counts = uncounted(len(positions))
            if limit:
                counts[:, CUT] = np.array(self.count_tokens(part)) > limit
            with self._cutting(limit):
                vectors = self._vectors(part)
            yield Batch(positions, list(vectors), counts)


def _check_transformers_in(model: Model, device: torch.device) -> None:
    """Puts a sentence model's network through the check at load time, since its library would make up a lost weight."""
    for path, kind in module_kinds(model).items():
        if kind == "Transformer":
            folder = local_folder(model) / path
            files = needed_files(sizes_in(folder))
            network = replace(model, origin="folder", location=str(folder), files=files, pooling="mean")
            load_encoder(network, device, torch.float32)


class SavedSentenceModel(SentenceEmbedder):
    """A sentence-transformers model from the Hub or a folder, for `--pooling model`. It runs in fp32."""

    def __init__(self, model: Model, device: torch.device, precision: str) -> None:
        if precision == "bf16":
            raise InputError("--pooling model runs in fp32; leave out --precision bf16.")
        library = optional_library("sentence_transformers", "sources", f"{model.id}'s own pooling")
        if int(version("sentence-transformers").split(".")[0]) < SAFE_FROM_VERSION and not model.trust_remote_code:
            raise InputError(
                f"Before version {SAFE_FROM_VERSION}, sentence-transformers runs the code in a model's folder unasked; "
                f'run `pip install "sentence-transformers>={SAFE_FROM_VERSION}"`.'
            )
        notice(f"Loading {model.id}")
        _check_transformers_in(model, device)
        try:
            network = library.SentenceTransformer(
                str(local_folder(model)),
                device=str(device),
                trust_remote_code=model.trust_remote_code,
                model_kwargs=dict(SAFE_LOADING),
            ).float()
        except BenchError:
            raise
        except Exception as error:
            raise InputError(f"sentence-transformers cannot load {model.id} ({first_line(error)[:200]}).") from error
        if BYTE_FALLBACK in model.fixes:
            spell_with_bytes(network.tokenizer)
        super().__init__(model.id, network, model.prefix)
        self._key = [model.key, version("transformers"), version("sentence-transformers"), device.type]

    def cache_folder(self, max_tokens: int) -> Path:
        return features_folder([self._key, self.cut_at(max_tokens)])
