"""A model to fine-tune. Each size, seed and learning rate is remembered as it ends; no weights are."""

from dataclasses import asdict
from functools import partial
from importlib.metadata import version

import numpy as np
import torch

from bench.console import notice, progress
from bench.errors import InputError
from bench.models.checks import bf16_refusal
from bench.models.encoder import Encoder, shorter_limit
from bench.models.frozen import bf16_is_faster
from bench.models.loading import check_fits_for_training, load_encoder
from bench.models.source import CUT, MUCH_CUT, Account
from bench.protocols import finetune
from bench.protocols.examples import Examples
from bench.protocols.finetune import Classifier, Labelled, Trial
from bench.runner.jobs import Job
from bench.storage import remembered


class TunableModel:
    def __init__(self, job: Job, examples: Examples, device: torch.device) -> None:
        self._job, self._examples, self._device = job, examples, device
        check_fits_for_training(job.model, device)
        encoder, profile = load_encoder(job.model, device, torch.float32)
        self.precision, self.cut_at = _precision(job, encoder), shorter_limit(job.max_tokens, encoder.limit)
        self._tokens = finetune.tokenize_rows(encoder, [row.texts for row in job.dataset.rows], job.max_tokens)
        counts = tuple(encoder.counts(self._tokens).sum(0).tolist())
        self.account = Account(profile, [None], self.precision, self.cut_at, counts)
        if job.reads_whole_texts and (share := counts[CUT] / len(self._tokens)) > MUCH_CUT:
            raise InputError(
                f"{job.task.id}: fine-tuning reads {self.cut_at} tokens, and {share:.0%} of the texts are longer. Use "
                f"--protocol classic, which reads them whole, or cut them with --max-tokens {self.cut_at}."
            )
        data, library = job.dataset.fingerprint, version("transformers")
        self._key = [job.protocol.version, job.model.key, data, self.cut_at, self.precision, library]

    def best_trial(self, size: int, seed: int) -> Trial:
        return finetune.best_trial(partial(self._resume, size, seed))

    def _resume(self, size: int, seed: int, rate: float, to_beat: float) -> Trial:
        key = [self._key, [size, seed, rate, to_beat]]
        return Trial(**remembered("finetune", key, lambda: asdict(self._train(size, seed, rate, to_beat))))

    def _labelled(self, rows: np.ndarray) -> Labelled:
        return Labelled([self._tokens[row] for row in rows], self._examples.labels[rows])

    def _train(self, size: int, seed: int, rate: float, to_beat: float) -> Trial:
        job, examples, device = self._job, self._examples, self._device
        name = f"{job.task.id}: size {size}, seed {seed}, rate {rate:g}"
        with torch.random.fork_rng([device] if device.type == "cuda" else []):
            fresh = load_encoder(job.model, device, torch.float32)[0]
            torch.manual_seed(seed)
            model = Classifier(fresh, examples.classes, self.precision == "bf16", job.options.batch_tokens)
            with progress(name, finetune.EPOCHS * size, " rows") as bar:
                epochs = finetune.train(model, self._labelled(examples.sample(size, seed)), rate, seed, bar.update)
                test = [self._tokens[row] for row in examples.test]
                trial = finetune.run_trial(model, epochs, self._labelled(examples.validation), test, to_beat)
        notice(f"{name}: validation macro-F1 {trial.validation_f1:.3f}")
        return trial


def _precision(job: Job, encoder: Encoder) -> str:
    asked = job.options.precision
    if asked == "fp32" or (asked == "auto" and not bf16_is_faster(encoder.device)):
        return "fp32"
    if finetune.mixed_precision_is_safe(encoder):
        return "bf16"
    if asked == "bf16":
        raise bf16_refusal(job.model.id)
    return "fp32"
