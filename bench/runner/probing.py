"""Runs the frozen protocols: features in blocks of layers, probes on each block, one result."""

import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import lru_cache, partial

import numpy as np
import torch

from bench.console import progress
from bench.models.devices import describe_device
from bench.models.features import TaskFeatures, tfidf_features
from bench.models.frozen import FrozenModel
from bench.models.identity import TFIDF
from bench.protocols.classic import classic
from bench.protocols.crossval import cross_validate
from bench.protocols.examples import Examples, Fit, Learner, Outcome
from bench.protocols.mdl import mdl
from bench.protocols.probe import class_frequencies, layer_blocks, train_probes
from bench.results.schema import TextCounts
from bench.results.store import Stored
from bench.runner.jobs import Job, model_info


def probe_model(job: Job, frozen: FrozenModel) -> Stored:
    profile, dataset, device = frozen.profile, job.dataset, frozen.device
    last = len(profile.widths) - 1
    layers = frozen.layer_numbers(job.options.layers)
    features = TaskFeatures(frozen, dataset, layers, job.max_tokens, job.options.batch_tokens)
    start, loading = time.perf_counter(), frozen.load_seconds
    features.encode_missing(f"{job.task.id}: encoding")
    encoded = time.perf_counter()

    def outcomes_by_block() -> Iterator[list[Outcome]]:
        widths = [width * len(job.task.card.text) for width in profile.widths]
        with progress(f"{job.task.id}: {job.protocol}", len(layers), " layers") as bar:
            for block in layer_blocks(layers, widths, len(dataset.rows), len(job.seeds), device):
                yield _evaluate(job, partial(train_probes, torch.from_numpy(features.load(block)).to(device)))
                bar.update(len(block))

    outcomes = _join_layers(outcomes_by_block())
    cut, empty = features.cache.counts()
    return job.save(
        outcomes,
        layers,
        model_info(job.model, profile.architecture, profile.parameters, last),
        frozen.precision,
        TextCounts(total=len(dataset.texts), cut=cut, without_tokens=empty, cut_at=frozen.cut_at(job.max_tokens)),
        describe_device(device),
        {"encode": encoded - start - (frozen.load_seconds - loading), "train": time.perf_counter() - encoded},
    )


def probe_baseline(job: Job, device: torch.device) -> Stored:
    @lru_cache(maxsize=1)
    def features(corpus: tuple[int, ...]) -> torch.Tensor:
        return torch.from_numpy(tfidf_features(job.dataset, np.array(corpus))).float().contiguous().to(device)

    def learn_tfidf(examples: Examples, fit: Fit) -> np.ndarray:
        return train_probes(features(tuple(fit.corpus.tolist())), examples, fit)

    start = time.perf_counter()
    return job.save(
        _evaluate(job, learn_tfidf if job.model.id == TFIDF else class_frequencies),
        [0],
        model_info(job.model, "baseline", 0, 0),
        "fp32",
        TextCounts(total=len(job.dataset.texts), cut=0, without_tokens=0, cut_at=None),
        describe_device(device),
        {"train": time.perf_counter() - start},
    )


def _evaluate(job: Job, learn: Learner) -> list[Outcome]:
    def run(examples: Examples) -> list[Outcome]:
        if job.protocol == "mdl":
            return mdl(learn, examples, job.seeds)
        return (cross_validate if job.cross_validation else classic)(learn, examples, job.seeds, job.train_sizes)

    real = run(job.examples())
    if not job.options.shuffle_labels:
        return real
    metric = "mdl_gain" if job.protocol == "mdl" else "macro_f1"
    return [
        replace(
            control,
            metrics=control.metrics | {f"{metric}_selectivity": true.metrics[metric] - control.metrics[metric]},
        )
        for true, control in zip(real, run(job.examples().shuffled()), strict=True)
    ]


def _join_layers(blocks: Iterable[Sequence[Outcome]]) -> list[Outcome]:
    """Every block's metrics, with the evidence of the last."""
    joined: list[Outcome] = []
    for block in blocks:
        joined = [
            replace(new, metrics={name: np.vstack([old.metrics[name], new.metrics[name]]) for name in new.metrics})
            for old, new in zip(joined, block, strict=False)
        ] or list(block)
    return joined
