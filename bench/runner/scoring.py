"""Does one job: gets what its protocol reads, runs the protocol, and saves the scores."""

import time
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from bench.console import notice
from bench.errors import BenchError
from bench.methods.method import Protocol
from bench.methods.registry import selectivity_of
from bench.models.devices import describe_device, full_precision, is_out_of_memory, release_memory
from bench.protocols.erasure import check_not_erased
from bench.protocols.examples import Examples
from bench.protocols.linear.inputs import ModelVectors
from bench.protocols.metrics import total_as_is
from bench.protocols.problem import Outcome, Problem
from bench.results.schema import Score
from bench.results.store import Stored
from bench.runner.jobs import Job
from bench.runner.saving import save
from bench.sources.answers import Answers
from bench.sources.opening import Joined
from bench.sources.source import Source


@full_precision()
def do_job(job: Job, source: Source, control: Source | None, device: torch.device) -> Stored:
    protocol, problem = job.protocol, job.problem(str(device))
    subject: Any
    if protocol.method.trains_model:
        from bench.runner.tuning import TunableModel

        subject = TunableModel(job, problem.examples, device)
        account = subject.account
    else:
        subject, account = source.read(job.request)
    if control:
        request = replace(job.request, layers="whole" if job.layers == "whole" else "last")
        problem = replace(problem, control=control.read(request)[0])

    for model, its_subject in ((job.model, subject), (job.control, problem.control)):
        for part in its_subject.parts if isinstance(its_subject, Joined) else [its_subject]:
            if model and isinstance(part, ModelVectors):
                check_not_erased(problem, part.vectors, model.name)
    release_memory()
    start = time.perf_counter()
    outcomes = _run(protocol, problem, subject)
    scores = _scores(job, problem.examples, outcomes, account.layers)
    if job.options.shuffle_labels:
        problem = problem.shuffled()
        outcomes = _run(protocol, problem, subject)
        scores = _with_selectivity(protocol, scores, _scores(job, problem.examples, outcomes, account.layers))
    seconds = {"encode": account.encode_seconds, "train": time.perf_counter() - start}
    return save(job, account, problem.examples, outcomes, scores, describe_device(device), seconds)


def _run(protocol: Protocol, problem: Problem, subject: Any) -> list[Outcome]:
    try:
        outcomes = protocol.run(problem, subject)
        return [subject.as_one_layer(problem, each) for each in outcomes] if isinstance(subject, Answers) else outcomes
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
    return _run(protocol, replace(problem, device="cpu"), subject)


def _scores(job: Job, examples: Examples, outcomes: Sequence[Outcome], layers: Sequence[int | None]) -> list[Score]:
    settings = job.settings("fp32")
    scores = []
    for outcome in outcomes:
        for at, layer in enumerate(layers):
            beside = {name: array[at] for name, array in outcome.beside.items()}
            labels, weights = examples.truth(outcome.rows, job.protocol.has_curve)
            evidence = settings.evidence(labels, weights, examples.classes, outcome.by_seed[at], beside)
            values = job.protocol.score(evidence)
            values |= {name: figure[at] for name, figure in outcome.figures.items()}
            for name, by_seed in values.items():
                score = Score(layer=layer, train_size=outcome.train_size, metric=name, values=by_seed.tolist())
                if settings.phrasings and (metric := job.protocol.metric(name)):
                    by_phrasing = metric.by_phrasing(evidence, total_as_is)[0].mean(axis=1)
                    score = score.model_copy(update={"by_phrasing": by_phrasing.tolist()})
                scores.append(score)
    return scores


def _with_selectivity(protocol: Protocol, real: Sequence[Score], shuffled: Sequence[Score]) -> list[Score]:
    """The shuffled labels' scores, and how far the real labels' headline score is above theirs."""
    scores = list(shuffled)
    for true, control in zip(real, shuffled, strict=True):
        if control.metric == protocol.headline.name:
            gap = np.subtract(true.values, control.values).tolist()
            metric = selectivity_of(protocol.headline).name
            scores.append(Score(layer=control.layer, train_size=control.train_size, metric=metric, values=gap))
    return scores
