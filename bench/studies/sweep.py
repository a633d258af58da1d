"""Scores many models, in turn or on a Ray cluster. One model's failure does not stop the rest.

On a cluster, rows travel out with a job and results travel back, so no disk is shared.
"""

import os
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path

from bench import __version__
from bench.console import notice
from bench.errors import BenchError, InputError, first_line
from bench.models.identity import Model, ModelOptions
from bench.models.resolve import resolve_source
from bench.results import store
from bench.results.schema import Result
from bench.results.store import Stored
from bench.runs.job import Job
from bench.runs.options import Options
from bench.runs.run import execute, load_or_run, make_jobs
from bench.runs.saving import find_stored
from bench.tasks.dataset import Dataset
from bench.tasks.task import Task, sharing_texts


@dataclass
class Sweep:
    results: dict[str, list[Stored]] = field(default_factory=dict)
    """The results, by the name that each model was given under."""
    failures: dict[str, str] = field(default_factory=dict)

    @contextmanager
    def reporting(self, name: str) -> Iterator[None]:
        """Catches an error in the block, and records and prints it as this model's failure."""
        try:
            yield
        except Exception as error:
            self.failures[name] = describe_failure(error)
            notice(f"{name} failed. {self.failures[name]}")


def describe_failure(error: BaseException) -> str:
    return str(error) if isinstance(error, BenchError) else f"{type(error).__name__}: {first_line(error)}."


def resolve_named(name: str) -> Model:
    """Resolves `MODEL` or `MODEL@REVISION`."""
    model, _, revision = name.partition("@")
    return resolve_source(model, ModelOptions(revision or None))


def sweep(names: Sequence[str], ready: Sequence[tuple[Task, Dataset]], options: Options, ray: str | None) -> Sweep:
    outcome = Sweep()
    jobs = {}
    for name in names:
        with outcome.reporting(name):
            jobs[name] = make_jobs([resolve_named(name)], ready, options)
    if ray:
        # A file of vectors is on this machine, so its jobs are not sent to the cluster.
        remote = {name: model_jobs for name, model_jobs in jobs.items() if not model_jobs[0].model.vectors}
        pending = [(name, group) for name, model_jobs in remote.items() for group in _groups(model_jobs)]
        outcome.failures |= run_on_cluster(ray, pending) if pending else {}
    for name, its_jobs in jobs.items():
        if name not in outcome.failures:
            with outcome.reporting(name):
                outcome.results[name] = list(load_or_run(its_jobs))
    return outcome


def _groups(jobs: Sequence[Job]) -> list[list[Job]]:
    """Groups the unfinished jobs that share texts."""
    pending = [job for job in jobs if not find_stored(job)]
    return [[job for job in pending if job.task in group] for group in sharing_texts([job.task for job in pending])]


RETRIES = 3


def work(jobs: Sequence[Job], driver_version: str) -> tuple[list[tuple[Result, bytes, bytes | None]], str | None]:
    """Does the jobs on a worker. Returns the results that were finished, and why the rest were not."""
    if driver_version != __version__:
        return [], f"A worker has sociobench {__version__} and the driver {driver_version}; install the same."
    finished = []
    with tempfile.TemporaryDirectory() as scratch:
        try:
            for stored in execute([replace(job, options=replace(job.options, output=Path(scratch))) for job in jobs]):
                finished.append((stored.result, stored.evidence_bytes(), stored.lower_layers_bytes()))
        except Exception as error:
            return finished, describe_failure(error)
    return finished, None


def run_on_cluster(address: str, groups: Sequence[tuple[str, Sequence[Job]]]) -> dict[str, str]:
    """Runs the groups, and saves each one's results as they arrive. Returns the failures, by model name."""
    try:
        import ray
    except ImportError as error:
        raise InputError('--ray needs Ray; in the checkout, run `pip install ".[ray]"`.') from error
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    try:
        ray.init(address=address, log_to_driver=False)
    except (ConnectionError, ValueError) as error:
        raise BenchError(f"No Ray cluster answers at {address} ({first_line(error)}).") from error
    try:
        nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
        gpu = any(node.get("GPU") for node in nodes) and groups[0][1][0].options.device != "cpu"
        # Ray gives torch as many threads as a job has CPUs: a whole node's, or its share for one GPU.
        shares = [
            node["CPU"] // (node["GPU"] if gpu else 1)
            for node in nodes
            if node.get("CPU") and (node.get("GPU") or not gpu)
        ]
        remote = ray.remote(num_cpus=min(shares, default=1), num_gpus=int(gpu), max_retries=RETRIES, max_calls=1)(work)
        waiting = {remote.remote(jobs, __version__): (name, jobs) for name, jobs in groups}
        notice(f"Sent {len(waiting)} jobs to {len(nodes)} nodes.")
        failures = {}
        while waiting:
            (reference,), _ = ray.wait(list(waiting))
            name, jobs = waiting.pop(reference)
            try:
                finished, failure = ray.get(reference)
            except ray.exceptions.RayError as error:
                finished = []
                failure = describe_failure(error)
            for result, evidence, lower_layers in finished:
                store.put(jobs[0].options.output, result, evidence, lower_layers)
                notice(f"Saved {result.settings.protocol} on {result.task.id} for {result.model.id}")
            if failure:
                failures[name] = failure
                notice(f"{name} failed. {failure}")
        return failures
    finally:
        ray.shutdown()
