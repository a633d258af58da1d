"""A sentence-transformers model with its own pooling, Dense modules and prompt. Its output is its one layer."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import torch

from bench.console import notice
from bench.errors import BenchError, InputError, first_line, optional_library
from bench.models.arrays import as_layers
from bench.models.cache import features_folder
from bench.models.devices import halved
from bench.models.encoder import length_sorted, shorter_limit
from bench.models.files import SAFE_LOADING, local_folder
from bench.models.fixes import BYTE_FALLBACK
from bench.models.identity import Model
from bench.models.in_memory import evaluating, precision_of
from bench.models.loading import spell_with_bytes
from bench.models.source import CUT, Batch, Profile, uncounted
from bench.models.tokens import count_tokens

TEXTS_AT_ONCE = 256
TEXTS_A_PASS = 32
SAFE_FROM_VERSION = 6


class SentenceEmbedder:
    def __init__(self, name: str, network: Any, prefix: str) -> None:
        self.name, self._network = name, network
        # A prefix is the model's prompt: it takes the default one's place, and some poolings leave it out.
        self._prompt = prefix or network.prompts.get(network.default_prompt_name) or ""
        self._texts_a_pass = TEXTS_A_PASS
        self.precision = precision_of(network)

    @cached_property
    def profile(self) -> Profile:
        limit = self._network.max_seq_length
        width = self._vectors(["A text."]).shape[2]
        parameters = sum(weight.numel() for weight in self._network.parameters())
        return Profile("vectors", parameters, [width], limit if isinstance(limit, int) and limit < 10**6 else None)

    def cut_at(self, max_tokens: int) -> int | None:
        """A static model has no limit, and cuts nothing."""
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
        limit, order = self.cut_at(max_tokens), length_sorted([len(text) for text in texts])
        for start in range(0, len(texts), TEXTS_AT_ONCE):
            positions = order[start : start + TEXTS_AT_ONCE]
            part, counts = [texts[at] for at in positions], uncounted(len(positions))
            if limit:
                counts[:, CUT] = np.array(self.count_tokens(part)) > limit
            with self._cutting(limit):
                vectors = self._vectors(part)
            yield Batch(positions, list(vectors), counts)


class SavedSentenceModel(SentenceEmbedder):
    """One from the Hub or a folder, for `--pooling model`. It runs in fp32."""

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
