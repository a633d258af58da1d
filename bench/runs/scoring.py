"""Does one job: it gets the features or the model that the protocol needs, runs the protocol, and saves the scores."""

import time
from collections.abc import Sequence
from dataclasses import asdict, replace
from functools import partial
from importlib.metadata import version
from typing import Any

import numpy as np
import torch

from bench.console import notice, progress
from bench.errors import BenchError, InputError
from bench.models.checks import bf16_refusal
from bench.models.devices import describe_device, full_precision, is_out_of_memory, release_memory
from bench.models.embedder import CUT, MUCH_CUT, EncodingRecord
from bench.models.encoder import Encoder, shorter_limit
from bench.models.frozen import bf16_is_faster
from bench.models.loading import check_fits_for_training, load_encoder
from bench.probes import finetune
from bench.probes.finetune import Classifier, LabelledTokens, Trial
from bench.probes.inputs import ModelVectors, check_not_erased
from bench.probes.metrics import total_as_is
from bench.probes.problem import Examples, Outcome, Problem
from bench.probes.registry import Protocol, selectivity_of
from bench.probes.sources import Answers, Joined, Source
from bench.results.schema import Score
from bench.results.store import Stored
from bench.runs.job import Job
from bench.runs.saving import save
from bench.storage import remembered


class TunableModel:
    def __init__(self, job: Job, examples: Examples, device: torch.device) -> None:
        self._job = job
        self._examples = examples
        self._device = device
        check_fits_for_training(job.model, device)
        encoder, profile = load_encoder(job.model, device, torch.float32)
        self.precision = _precision(job, encoder)
        self.cut_at = shorter_limit(job.max_tokens, encoder.limit)
        self._tokens = finetune.tokenize_rows(encoder, [row.texts for row in job.dataset.rows], job.max_tokens)
        counts = tuple(encoder.counts(self._tokens).sum(0).tolist())
        self.record = EncodingRecord(profile, [None], self.precision, self.cut_at, counts)
        if job.reads_whole_texts and (share := counts[CUT] / len(self._tokens)) > MUCH_CUT:
            raise InputError(
                f"{job.task.id}: fine-tuning reads {self.cut_at} tokens, and {share:.0%} of the texts are longer. Use "
                f"--protocol classic, which reads them whole, or cut them with --max-tokens {self.cut_at}."
            )
        data = job.dataset.fingerprint
        library = version("transformers")
        self._key = [job.protocol.version, job.model.key, data, self.cut_at, self.precision, library]

    def best_trial(self, size: int, seed: int) -> Trial:
        return finetune.best_trial(partial(self._cached_trial, size, seed))

    def _cached_trial(self, size: int, seed: int, rate: float, to_beat: float) -> Trial:
        key = [self._key, [size, seed, rate, to_beat]]
        return Trial(**remembered("finetune", key, lambda: asdict(self._train(size, seed, rate, to_beat))))

    def _labelled(self, rows: np.ndarray) -> LabelledTokens:
        return LabelledTokens([self._tokens[row] for row in rows], self._examples.labels[rows])

    def _train(self, size: int, seed: int, rate: float, to_beat: float) -> Trial:
        job = self._job
        examples = self._examples
        device = self._device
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


def _with_control(record: EncodingRecord, control: EncodingRecord) -> EncodingRecord:
    """Records the control's precision and its long texts too, since they change the score as the model's do."""
    most_cut = control if control.counts[CUT] > record.counts[CUT] else record
    return replace(
        record,
        precision=control.precision if record.precision == "fp32" else record.precision,
        counts=most_cut.counts,
        cut_at=most_cut.cut_at,
        texts_in_windows=max(record.texts_in_windows, control.texts_in_windows),
    )


@full_precision()
def do_job(job: Job, source: Source, control: Source | None, device: torch.device) -> Stored:
    protocol = job.protocol
    problem = job.problem(str(device))
    representation: Any
    if protocol.method.trains_model:
        representation = TunableModel(job, problem.examples, device)
        record = representation.record
    else:
        representation, record = source.read(job.request)
    if control:
        request = replace(job.request, layers="whole" if job.layers == "whole" else "last")
        features, control_record = control.read(request)
        problem = replace(problem, control=features)
        record = _with_control(record, control_record)

    for model, its_representation in ((job.model, representation), (job.control, problem.control)):
        for part in its_representation.parts if isinstance(its_representation, Joined) else [its_representation]:
            if model and isinstance(part, ModelVectors):
                check_not_erased(problem, part.vectors, model.name)
    release_memory()
    start = time.perf_counter()
    outcomes = _run(protocol, problem, representation)
    scores = _scores(job, problem.examples, outcomes, record.layers)
    if job.options.shuffle_labels:
        problem = problem.shuffled()
        outcomes = _run(protocol, problem, representation)
        scores = _with_selectivity(protocol, scores, _scores(job, problem.examples, outcomes, record.layers))
    seconds = {"encode": record.encode_seconds, "train": time.perf_counter() - start}
    return save(job, record, problem.examples, outcomes, scores, describe_device(device), seconds)


def _run(protocol: Protocol, problem: Problem, representation: Any) -> list[Outcome]:
    try:
        outcomes = protocol.run(problem, representation)
        return (
            [representation.as_one_layer(problem, outcome) for outcome in outcomes]
            if isinstance(representation, Answers)
            else outcomes
        )
    except (RuntimeError, MemoryError) as error:
        if not is_out_of_memory(error):
            raise
        if protocol.method.trains_model:
            raise BenchError(
                "Out of memory in fine-tuning, which holds 16 bytes for each parameter. Lower --batch-tokens or "
                "--max-tokens, or use a smaller model or a larger device; finished trials are kept."
            ) from error
        if problem.device == "cpu":
            raise BenchError(
                f"Out of memory in the probe on {problem.name}. Lower the number of rows (`subsample:` in a card) "
                "or of --seeds; the vectors are kept."
            ) from error
    notice(f"Out of memory in the probe on {problem.device}; probing {problem.name} on the CPU instead.")
    return _run(protocol, replace(problem, device="cpu"), representation)


def _scores(job: Job, examples: Examples, outcomes: Sequence[Outcome], layers: Sequence[int | None]) -> list[Score]:
    settings = job.settings("fp32")
    scores = []
    for outcome in outcomes:
        for index, layer in enumerate(layers):
            beside = {name: array[index] for name, array in outcome.beside.items()}
            labels, weights = examples.truth(outcome.rows, job.protocol.has_curve)
            evidence = settings.evidence(labels, weights, examples.classes, outcome.by_seed[index], beside)
            values = job.protocol.score(evidence)
            values |= {name: figure[index] for name, figure in outcome.figures.items()}
            for name, by_seed in values.items():
                score = Score(layer=layer, train_size=outcome.train_size, metric=name, values=by_seed.tolist())
                if settings.phrasings and (metric := job.protocol.metric(name)):
                    by_phrasing = metric.by_phrasing(evidence, total_as_is)[0].mean(axis=1)
                    score = score.model_copy(update={"by_phrasing": by_phrasing.tolist()})
                scores.append(score)
    return scores


def _with_selectivity(protocol: Protocol, real: Sequence[Score], shuffled: Sequence[Score]) -> list[Score]:
    """Returns the shuffled labels' scores, and how far the real labels' headline score is above theirs."""
    scores = list(shuffled)
    for true, control in zip(real, shuffled, strict=True):
        if control.metric == protocol.headline.name:
            gap = np.subtract(true.values, control.values).tolist()
            metric = selectivity_of(protocol.headline).name
            scores.append(Score(layer=control.layer, train_size=control.train_size, metric=metric, values=gap))
    return scores
