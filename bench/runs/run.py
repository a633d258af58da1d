"""Plans a run, does the jobs that have no stored result, and saves each as it ends."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import groupby
from pathlib import Path

from bench.console import forget_notices, listing, notice, readable_time
from bench.errors import BenchError, InputError
from bench.models.identity import MAJORITY, TFIDF, Model
from bench.models.resolve import resolve_model
from bench.results.published import Published
from bench.results.store import Stored
from bench.runs.job import Job, identified, make_job
from bench.runs.options import Options, Selection, prepare_all
from bench.runs.plan import Plan
from bench.runs.saving import find_stored
from bench.tasks.coders import agreement, coder_columns, describe_model_agreement
from bench.tasks.dataset import Dataset, stand_in
from bench.tasks.files import is_accepted, missing_sources
from bench.tasks.reader import read_rows
from bench.tasks.task import Task


@dataclass(frozen=True)
class FinishedRun:
    results: list[Stored]
    skipped: dict[str, str]
    jobs: Sequence[Job] = ()


def _tasks_for(model: Model, ready: Sequence[tuple[Task, Dataset]]) -> Sequence[tuple[Task, Dataset]]:
    """Picks a model's tasks.

    `asks:MODEL` passes over the shipped tasks that have no question, such as a suite's control.
    """
    without = [task.id for task, _ in ready if model.asks and task.builtin and not task.card.phrasings]
    if len(without) in (0, len(ready)):
        return ready
    notice(f"{model.name} leaves out {listing(without)}, since only tasks about authors have a question.")
    return [(task, dataset) for task, dataset in ready if task.id not in without]


def make_jobs(models: Sequence[Model], ready: Sequence[tuple[Task, Dataset]], options: Options) -> list[Job]:
    jobs = [
        make_job(model, task, dataset, protocol, options)
        for model in dict.fromkeys(models)
        for task, dataset in _tasks_for(model, ready)
        for protocol in options.protocol_names
    ]
    curves = [job for job in jobs if job.protocol.has_curve]
    if (
        options.train_sizes
        and (least := min((job.standard.smallest_sample for job in curves), default=0)) > options.train_sizes[0]
    ):
        raise InputError(
            f"--train-sizes must be at least {least}; only a codebook or a column of guesses needs no label."
        )
    if options.control and jobs and not any(job.control for job in jobs):
        raise InputError("--control is measured by the linear probe's mdl protocol, which this run does not have.")
    return [needed for job in map(identified, jobs) for needed in _with_whole_model_job(job)]


def _with_whole_model_job(job: Job) -> list[Job]:
    """Returns the job and, for `--layers all`, a second job for the whole model, which is a result of its own.

    A study gets no second job.
    """
    whole = replace(job, options=replace(job.options, layers=None))
    return [job, whole] if job.layers == "all" and not job.options.study_reads and whole.layers == "whole" else [job]


def _with_baselines(jobs: list[Job]) -> list[Job]:
    """Adds the baselines' jobs on a user's own data, where a score has no board to be judged by."""
    own = {job.task.id: job for job in jobs if not job.task.builtin and job.protocol.probe and job.protocol.has_curve}
    return jobs + [
        replace(job, model=baseline)
        for baseline in map(resolve_model, (TFIDF, MAJORITY))
        for job in own.values()
        if all(other.model.id != baseline.id for other in jobs)
    ]


def _check_output(folder: Path) -> None:
    existing = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    if not existing.is_dir() or not os.access(existing, os.W_OK):
        raise InputError(f"--output {folder} is not a folder that can be written to.")


def gather_data(selection: Selection, options: Options) -> tuple[list[tuple[Task, Dataset]], dict[str, str]]:
    _check_output(options.output)
    ready, skipped = prepare_all(selection, options.strict)
    if not ready:
        raise BenchError("Nothing was scored, because no task has its data; the lines above say how to get it.")
    return ready, skipped


def _tell_namesakes_apart(models: Sequence[Model]) -> None:
    """Says which folder each of two models of one name is, since results hold no path."""
    for model in models:
        if any(other.name == model.name and other.revision != model.revision for other in models):
            notice(f"{model.name}@{model.revision[:8]} is {model.location}; NAME=MODEL gives it a name of its own.")


def run(models: Sequence[Model], selection: Selection, options: Options, plan_file: Path | None = None) -> FinishedRun:
    forget_notices()
    _tell_namesakes_apart(models)
    try:
        ready, skipped = gather_data(selection, options)
        jobs = _with_baselines(make_jobs(models, ready, options))
        return FinishedRun(list(load_or_run(jobs, plan_file, list(skipped))), skipped, jobs)
    finally:
        for member in (member for model in (*models, options.control) if model for member in model.members):
            if member.vectors:
                member.vectors.close()


def load_or_run(jobs: Sequence[Job], plan_file: Path | None = None, skipped: Sequence[str] = ()) -> Iterator[Stored]:
    """Returns each job's result, stored already or made now."""
    stored = [find_stored(job) for job in jobs]
    pending = [job for job, result in zip(jobs, stored, strict=True) if result is None]
    from_board = sum(isinstance(result, Published) for result in stored)
    if done := len(jobs) - len(pending) - from_board:
        notice(f"{done} of {len(jobs)} results are already in {jobs[0].options.output}.")
    if from_board:
        notice(f"{from_board} of {len(jobs)} results of {jobs[0].model.name} are from the published board.")
    plan = make_plan(pending, skipped)
    if plan_file:
        plan.write(plan_file)
    if pending:
        notice(plan.describe())
    fresh = execute(pending)
    return (result or next(fresh) for result in stored)


def agreement_with_coders(done: FinishedRun) -> Iterator[str]:
    """For each model on a task with named coders: its agreement with them, beside theirs with each other."""
    for job, stored in zip(done.jobs, done.results, strict=True):
        has_separate_whole_job = job.layers == "all" and len(_with_whole_model_job(job)) > 1
        if (
            not has_separate_whole_job
            and coder_columns(job.task.card)
            and job.protocol.has_curve
            and not job.options.shuffle_labels
        ):
            dataset = job.dataset
            evidence = stored.evidence_at(stored.result.settings.train_sizes[-1])
            scored = dataset.rows if job.standard.cross_validation else dataset.splits["test"]
            predicted = {
                row.texts: dataset.classes[index] for row, index in zip(scored, evidence.by_seed[0], strict=True)
            }
            agreed = agreement(read_rows(job.task).units, predicted)
            if agreed and agreed["model_with_coder"] is not None:
                yield describe_model_agreement(agreed, job.model.name)


def make_plan(jobs: Sequence[Job], not_counted: Sequence[str]) -> Plan:
    if not jobs:
        return Plan(None, [], not_counted)
    # Imported here, so that a finished run never waits for torch.
    from bench.models.devices import choose_device, describe_device
    from bench.runs.estimates import estimate_steps

    device = choose_device(jobs[0].options.device)
    return Plan(describe_device(device), list(estimate_steps(jobs, device)), not_counted)


def dry_run(models: Sequence[Model], selection: Selection, options: Options) -> Plan:
    """Makes the plan, without downloading data or weights. A task that is not here yet is counted from its card."""
    absent = [task for task in selection.tasks if task.builtin and missing_sources(task)]
    present = Selection([task for task in selection.tasks if task not in absent], selection.required)
    ready, _ = prepare_all(present, options.strict)
    to_download = [task for task in absent if all(source.url for source in missing_sources(task))]
    # A user's own vectors and columns exist only for the real rows, and not for made-up ones.
    sources = [member for model in (*models, options.control) if model for member in model.members]
    if all(source.is_checkpoint or source.is_baseline for source in sources):
        ready += [(task, rows) for task in to_download if (rows := stand_in(task.card))]
    ready.sort(key=lambda pair: selection.tasks.index(pair[0]))
    jobs = _with_baselines(make_jobs(models, ready, options))
    not_counted = [task.id for task in absent if all(task != counted for counted, _ in ready)]
    plan = make_plan([job for job in jobs if find_stored(job) is None], not_counted)
    files = {source.url: source.size or 0 for task in to_download for source in missing_sources(task)}
    terms = {
        task.card.consent.name: task.card.consent.url
        for task in to_download
        if task.card.consent and not is_accepted(task)
    }
    return replace(plan, data_bytes=sum(files.values()), terms=terms)


def execute(jobs: Sequence[Job]) -> Iterator[Stored]:
    # Imported on the first job, so a finished run never waits for torch.
    from bench.models.devices import choose_device
    from bench.probes.sources import open_source
    from bench.runs.scoring import do_job

    options = jobs[0].options
    device = choose_device(options.device)
    opened = partial(open_source, device=device, precision=options.precision, batch_tokens=options.batch_tokens)
    for model, its_jobs in groupby(jobs, lambda job: job.model):
        source = opened(model)
        for job in its_jobs:
            control = opened(job.control) if job.control else None
            stored = do_job(job, source, control, device)
            took = readable_time(sum(stored.result.seconds.values()))
            notice(f"Saved {job.protocol_name} on {job.task.id} for {model.name} ({took})")
            yield stored
