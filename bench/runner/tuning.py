"""Runs the fine-tuning grid. Each size, seed and learning rate is remembered as it ends; no weights are."""

import time
from dataclasses import replace
from functools import partial
from importlib.metadata import version

import numpy as np
import torch

from bench.console import notice, progress
from bench.models.checks import bf16_refusal
from bench.models.devices import describe_device
from bench.models.encoder import Encoder, shorter_limit
from bench.models.frozen import bf16_is_faster
from bench.models.loading import load_encoder
from bench.protocols import finetune
from bench.protocols.classic import scored
from bench.protocols.finetune import Classifier, Labelled, Trial
from bench.results.schema import PROTOCOL_VERSION, TextCounts
from bench.results.store import Stored
from bench.runner.jobs import Job, model_info
from bench.storage import remembered


def finetune_model(job: Job, device: torch.device) -> Stored:
    start, examples = time.perf_counter(), job.examples()
    encoder, profile = load_encoder(job.model, device, torch.float32)
    precision, cut_at = _precision(job, encoder), shorter_limit(job.max_tokens, encoder.limit)
    tokens = finetune.tokenize_rows(encoder, [row.texts for row in job.dataset.rows], job.max_tokens)
    del encoder
    key = [
        PROTOCOL_VERSION,
        job.model.key,
        job.dataset.fingerprint,
        cut_at,
        precision,
        version("transformers"),
    ]

    def labelled(rows: np.ndarray) -> Labelled:
        return Labelled([tokens[row] for row in rows], examples.labels[rows])

    def run(size: int, seed: int, rate: float, to_beat: float) -> Trial:
        name = f"{job.task.id}: size {size}, seed {seed}, rate {rate:g}"
        with torch.random.fork_rng([device] if device.type == "cuda" else []):
            fresh = load_encoder(job.model, device, torch.float32)[0]
            torch.manual_seed(seed)
            model = Classifier(fresh, examples.classes, precision == "bf16", job.options.batch_tokens)
            with progress(name, finetune.EPOCHS * size, " rows") as bar:
                epochs = finetune.train(model, labelled(examples.sample(size, seed)), rate, seed, bar.update)
                test = [tokens[row] for row in examples.test]
                trial = finetune.run_trial(model, epochs, labelled(examples.validation), test, to_beat)
        notice(f"{name}: validation macro-F1 {trial.validation_f1:.3f}")
        return trial

    def resume(*trial: float) -> Trial:
        return Trial(**remembered("finetune", [key, trial], lambda: vars(run(*trial))))  # type: ignore[arg-type]

    outcomes = []
    for size in job.train_sizes:
        best = [finetune.best_trial(partial(resume, size, seed)) for seed in job.seeds]
        outcome = scored(examples, size, examples.test, np.array([[trial.test_predictions for trial in best]]))
        validation = {"best_validation_macro_f1": np.array([[trial.validation_f1 for trial in best]])}
        outcomes.append(replace(outcome, metrics=outcome.metrics | validation))
    cut, empty = sum(row.cut for row in tokens), sum(not row.own.any() for row in tokens)
    return job.save(
        outcomes,
        [None],
        model_info(job.model, profile.architecture, profile.parameters, len(profile.widths) - 1),
        precision,
        TextCounts(total=len(tokens), cut=cut, without_tokens=empty, cut_at=cut_at),
        describe_device(device),
        {"train": time.perf_counter() - start},
    )


def _precision(job: Job, encoder: Encoder) -> str:
    asked = job.options.precision
    if asked == "fp32" or (asked == "auto" and not bf16_is_faster(encoder.device)):
        return "fp32"
    if finetune.mixed_precision_is_safe(encoder):
        return "bf16"
    if asked == "bf16":
        raise bf16_refusal(job.model.id)
    return "fp32"
