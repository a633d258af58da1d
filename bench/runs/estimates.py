"""Each job's time, from the model's config, a sample of its tokens and this machine's measured speed.

`python -m benchmarks.plan` sets these estimates beside the times taken.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np
import torch

from bench.models.answers import AnsweringModel
from bench.models.embedder import CacheableEmbedder
from bench.models.entailment import EntailmentModel, WithStatement
from bench.models.features import FeatureCache, layer_numbers, numbered
from bench.models.files import Size, estimate_size, files_to_download, local_file, read_config, tokenizer_owner
from bench.models.frozen import FrozenModel, bf16_is_faster, rate_now
from bench.models.identity import Model
from bench.models.unpadded import LLAMA_LIKE
from bench.probes.costs import Machine, Workload, pass_seconds
from bench.runs.job import Job
from bench.runs.plan import Step
from bench.tasks.card import PHRASINGS

BYTES_PER_TOKEN = 4.4
SAMPLED_TEXTS = 300
LONGEST = 1_000_000
TEMPLATE_TOKENS = 30
TEMPLATE_END_TOKENS = 6
QUESTION_TOKENS = 10
START_SECONDS = 4
IMPORT_SECONDS = 5
LOADED_PARAMETERS_PER_SECOND = 1.5e8


def estimate_steps(jobs: Sequence[Job], device: torch.device) -> Iterator[Step]:
    machine = Machine(rate_now(device, "fp32"), torch.get_num_threads(), device.type == "cuda")
    for_model = machine
    if jobs[0].options.precision != "fp32" and bf16_is_faster(device):
        for_model = replace(machine, rate=rate_now(device, "bf16"))
    # Starting, and importing transformers, are paid once a run.
    startup_seconds = START_SECONDS
    import_seconds = IMPORT_SECONDS
    planned: set[Any] = set()
    checkpoint_of = cache(lambda model: _Checkpoint(model, device, machine if model.entails else for_model))
    for job in jobs:
        method = job.protocol.method
        checkpoints = [checkpoint_of(member) for member in job.sources if member.is_checkpoint]
        encodings = [checkpoint.encoding(job) for checkpoint in checkpoints]
        if any(checkpoint.is_loaded for checkpoint in checkpoints):
            startup_seconds = startup_seconds + import_seconds
            import_seconds = 0
        seconds = startup_seconds + sum(step.seconds for step in encodings)
        for member in job.sources:
            work = _workload(job, member, checkpoint_of(member) if member.is_checkpoint else None)
            seconds += job.protocol.cost(work, for_model if method.trains_model else machine, planned)
            if job.options.shuffle_labels:
                seconds += job.protocol.cost(replace(work, problem=work.problem.shuffled()), machine, planned)
        yield replace(
            _empty_step(job),
            seconds=round(seconds, 1),
            texts_to_encode=sum(step.texts_to_encode for step in encodings),
            disk_bytes=sum(step.disk_bytes for step in encodings),
            download_bytes=sum(step.download_bytes for step in encodings),
            passes_a_text=max((step.passes_a_text for step in encodings), default=1),
        )
        startup_seconds = 0


def _empty_step(job: Job) -> Step:
    return Step(job.model.name, job.task.id, job.protocol_name, job.protocol.probe, job.layers == "whole", 0, 0)


def _layers_asked(job: Job, model: Model) -> str | list[int]:
    return job.layers if model == job.model or job.layers == "whole" else "last"


def _statements(job: Job) -> list[str]:
    return list(filter(None, job.request.descriptions))


def _workload(job: Job, model: Model, checkpoint: "_Checkpoint | None") -> Workload:
    problem = job.problem()
    if model.vectors:
        return Workload(
            problem, len(layer_numbers(model.vectors, _layers_asked(job, model))), model.vectors.profile.widths[-1]
        )
    if checkpoint is None:
        return Workload(problem, 1, 0, model.id)
    if model.asks:
        return Workload(problem, PHRASINGS, 1)
    if model.entails:
        return Workload(problem, 1, checkpoint.size.width * len(_statements(job)))
    work = Workload(problem, len(checkpoint.layers(job)), checkpoint.size.width)
    if not job.protocol.method.trains_model:
        return work
    tokens = checkpoint.tokens([" ".join(row.texts) for row in job.dataset.rows], job.max_tokens)
    return replace(work, size=checkpoint.size, tokens=tokens)


class _Checkpoint:
    """What one model will load and encode, job after job."""

    def __init__(self, model: Model, device: torch.device, machine: Machine) -> None:
        self._model = model
        self._device = device
        self._machine = machine
        self.size: Size = estimate_size(model)
        self.is_loaded = False
        self._encoded: set[tuple[str, int]] = set()
        self._tokenizer = None
        with suppress(Exception):
            # The estimate works without a tokenizer. If this one is broken, loading the model will say how.
            from tokenizers import Tokenizer

            if "tokenizer.json" in tokenizer_owner(model).files:
                self._tokenizer = Tokenizer.from_file(str(local_file(tokenizer_owner(model), "tokenizer.json")))
                self._tokenizer.no_padding()

    def layers(self, job: Job) -> Sequence[int]:
        return numbered(_layers_asked(job, self._model) if self._model.has_layers else "last", self.size.layers)

    def tokens(self, texts: Sequence[str], max_tokens: int) -> np.ndarray:
        """The lengths of an even sample of the texts."""
        sample = [self._model.prefix + text for text in sorted(texts, key=len)[:: max(1, len(texts) // SAMPLED_TEXTS)]]
        sample = [text[: 50 * max_tokens] for text in sample]
        if self._tokenizer is None:
            return np.minimum(max_tokens, [2 + len(text.encode()) / BYTES_PER_TOKEN for text in sample])
        self._tokenizer.enable_truncation(max(max_tokens, 8))
        return np.array([len(encoded.ids) for encoded in self._tokenizer.encode_batch(sample)], dtype=float)

    @property
    def _shares_tokens(self) -> bool:
        """Whether the fast path will compute a text once for all its questions, and a template's opening once."""
        return (
            self._device.type == "cpu" and read_config(self._model.base or self._model).get("model_type") in LLAMA_LIKE
        )

    def _prompt_tokens(self, job: Job) -> float:
        """Estimates how many tokens a pass computes for the chat template and the questions."""
        template = (TEMPLATE_END_TOKENS if self._shares_tokens else TEMPLATE_TOKENS) if self._model.chat else 0
        if not self._model.asks:
            return template
        return (template + QUESTION_TOKENS) * (PHRASINGS if self._shares_tokens else 1)

    def encoding(self, job: Job) -> Step:
        """Estimates the loading and encoding that a job needs, and counts them as done for later jobs."""
        step = _empty_step(job)
        is_frozen = not job.protocol.method.trains_model
        texts = self._not_cached(job) if is_frozen else []
        if self._model.entails:
            step = replace(step, passes_a_text=len(_statements(job)))
        if texts:
            layers = self.layers(job)
            lengths = self.tokens(texts, LONGEST if job.reads_whole_texts else job.max_tokens)
            lengths += self._prompt_tokens(job)
            windows = np.ceil(lengths / job.max_tokens).clip(min=1).astype(int)
            passes = len(texts) * windows.mean()
            lengths = np.repeat(lengths / windows, windows)
            stopping_early = replace(self.size, layers=min(self.size.layers, max(layers)))
            if self._model.asks and not self._shares_tokens:
                passes *= PHRASINGS
            seconds = passes * pass_seconds(stopping_early, lengths, self._machine)
            disk = round(passes) * len(layers) * (1 if self._model.asks else self.size.width) * 4
            step = replace(step, texts_to_encode=len(texts), seconds=seconds, disk_bytes=disk)
        if self.is_loaded or (is_frozen and not texts):
            return step
        self.is_loaded = True
        loading = self.size.parameters / LOADED_PARAMETERS_PER_SECOND
        return replace(step, seconds=step.seconds + loading, download_bytes=self._download_bytes())

    def _not_cached(self, job: Job) -> list[str]:
        texts = job.dataset.texts
        frozen = FrozenModel(self._model, self._device, job.options.precision)

        def missing(embedder: CacheableEmbedder, layers: Sequence[int]) -> list[str]:
            saved = FeatureCache(embedder.name, embedder.cache_folder(job.max_tokens), job.dataset.texts)
            return [job.dataset.texts[index] for index in saved.missing(layers)]

        if self._model.entails:
            nli = EntailmentModel(self._model, self._device, None)
            texts = [
                f"{text} {statement}"
                for statement in _statements(job)
                for text in (missing(WithStatement(nli, statement), [0]) if nli.is_known else texts)
            ]
        elif self._model.asks:
            answering = AnsweringModel(self._model, self._device, job.options.precision)
            answering.phrasings = job.phrasings
            texts = [
                f"{text} {job.phrasings[0].question}"
                for text in (missing(answering, [0]) if answering.is_known else texts)
            ]
        elif self._model.pooling != "model" and frozen.is_known:
            texts = missing(frozen, layer_numbers(frozen, _layers_asked(job, self._model)))
        texts = [text for text in texts if (text, job.max_tokens) not in self._encoded]
        self._encoded.update((text, job.max_tokens) for text in texts)
        return texts

    def _download_bytes(self) -> int:
        missing = [files_to_download(part) for part in (self._model, self._model.base) if part]
        has_weights = any(name.endswith((".safetensors", ".bin")) for files in missing for name in files)
        listed = sum(size for files in missing for size in files.values())
        return listed or (4 * self.size.parameters if has_weights else 0)
