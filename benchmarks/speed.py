"""Times the product beside its baselines: `python -m benchmarks.speed [peers] [command]`. Run it on an idle machine."""

import os
import statistics
import tempfile
import time
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import click
import numpy as np
import torch
import transformers
from torch.nn.utils.rnn import pad_sequence

from bench.cards.catalog import suite_tasks
from bench.cards.task import load_task
from bench.data.dataset import prepare
from bench.models.devices import describe_device
from bench.models.encoder import Encoder, Tokens, batches_within, length_sorted
from bench.models.features import TaskFeatures
from bench.models.files import local_folder
from bench.models.frozen import FrozenModel
from bench.models.identity import Model
from bench.models.linear import measure_kernels
from bench.models.resolve import resolve_model
from bench.models.size import estimate_size
from bench.protocols.classic import classic
from bench.protocols.examples import Trainer
from bench.protocols.linear.baselines import WORDS
from bench.protocols.linear.learners import ridges
from bench.protocols.linear.mdl import mdl as linear_mdl
from bench.protocols.mdl import mdl
from bench.protocols.mlp import train_probes
from bench.protocols.mlp_inputs import row_features
from bench.results.store import load_all
from bench.runner.jobs import Job
from bench.runner.options import Options
from benchmarks.baselines import encode_padded, one_at_a_time
from benchmarks.measure import Usage, run_bench, seconds
from benchmarks.peers import load_peers

TASKS = ("trustpilot-gender", "trustpilot-age", "cola")
CPU = torch.device("cpu")
OURS = "sociobench"
BATCHES_A_TURN_AND_CORE = 2


def show(name: str, figure: str) -> None:
    print(f"{name:<58} {figure}", flush=True)


def best_product(precision: str) -> float:
    rates = [rate for rows in (512, 1024, 4096) for rate in measure_kernels(CPU, precision, rows).values()]
    return max(rates, default=float("nan"))


def layer_features(job: Job, frozen: FrozenModel, layers: Sequence[int]) -> torch.Tensor:
    features = TaskFeatures(frozen, job.dataset.texts, layers, job.max_tokens)
    features.encode_missing("encoding")
    return torch.from_numpy(row_features(job.problem(), features.load(layers)))


def time_probes(learn: Trainer, job: Job, seeds: Sequence[int]) -> float:
    examples = job.problem().examples
    return seconds(classic, learn, examples, seeds, [len(examples.train)]) + seconds(mdl, learn, examples, seeds)


def time_papers_method(jobs: Sequence[Job], frozen: FrozenModel) -> float:
    folder = local_folder(frozen.model)
    network = transformers.AutoModel.from_pretrained(folder, dtype=torch.float32)
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    # Padded to one length, every batch costs the same, so one batch of each task is sample enough.
    per_text = statistics.fmean(seconds(encode_padded, network, tokenizer, job.dataset.texts[:32]) / 32 for job in jobs)
    encoding = per_text * sum(len(job.dataset.rows) for job in jobs)
    count, probing = len(frozen.profile.widths), 0.0
    sampled = [count // 6, count // 2, count - 2]
    for job in jobs:
        learn = partial(one_at_a_time, layer_features(job, frozen, sampled), loader=True)
        probing += time_probes(learn, job, [0]) * count / len(sampled) * len(job.seeds)
    show("papers' method: encoding, scaled from 96 texts", f"{encoding:.0f} s ({1 / per_text:.2f} texts/s)")
    show(f"papers' method: probes, scaled from layers {sampled}, seed 0", f"{probing:.0f} s")
    return encoding + probing


def compare_probes(job: Job, frozen: FrozenModel) -> None:
    middle = len(frozen.profile.widths) // 2
    features = layer_features(job, frozen, [middle, middle + 1])
    before, plain, after = (
        time_probes(partial(learn, features), job, job.seeds) for learn in (train_probes, one_at_a_time, train_probes)
    )
    stacked = (before + after) / 2
    show(
        f"probes of two layers on {job.task.id}: stacked, plain",
        f"{stacked:.1f} s, {plain:.1f} s: {plain / stacked:.1f}x",
    )


def _peers_inputs(encoder: Encoder, batch: Sequence[Tokens]) -> tuple[torch.Tensor, ...]:
    inputs, own = encoder.inputs(batch), pad_sequence([row.own for row in batch], batch_first=True)
    return inputs["input_ids"], inputs["attention_mask"], own / own.sum(1, keepdim=True)


def race_the_peers(texts: Sequence[str], frozen: FrozenModel, turns: int, scratch: Path) -> None:
    """On the batches that a run would make. The contenders take turns, since a machine's speed drifts."""
    encoder, peers = frozen.encoder, load_peers(local_folder(frozen.model), scratch)
    tokens = encoder.tokenize(texts, 300)
    lengths = [len(row) for row in tokens]
    batches = [[tokens[at] for at in batch] for batch in batches_within(1024, lengths, length_sorted(lengths))]
    a_turn = BATCHES_A_TURN_AND_CORE * torch.get_num_threads()
    starts = [int((turn + 0.5) / turns * (len(batches) - a_turn)) for turn in range(turns)]

    def pool(name: str, turn: Sequence[Sequence[Tokens]]) -> np.ndarray:
        if name == OURS:
            return np.hstack(list(encoder.pool_each(turn, None)))
        return np.hstack([peers[name](*_peers_inputs(encoder, batch)) for batch in turn])

    names = [OURS, *peers]
    taken, errors = dict.fromkeys(names, 0.0), dict.fromkeys(names, 0.0)
    for name in names:
        pool(name, batches[:2])
    for number, start in enumerate(starts):
        vectors, first = {}, number % len(names)
        for name in names[first:] + names[:first]:
            began = time.perf_counter()
            vectors[name] = pool(name, batches[start : start + a_turn])
            taken[name] += time.perf_counter() - began
        for name in names:
            errors[name] = max(errors[name], np.abs(vectors[name] - vectors["transformers"]).max())
    timed = [row for start in starts for batch in batches[start : start + a_turn] for row in batch]
    for name in names:
        rate = operations(frozen.model, timed) / taken[name]
        show(f"{name}: rate, largest difference from transformers", f"{rate / 1e9:.0f} GFLOP/s, {errors[name]:.0e}")
    show("ours over the fastest peer", f"{min(taken[name] for name in peers) / taken[OURS]:.2f}x")
    show("a lone matrix product", f"{best_product('fp32') / 1e9:.0f} GFLOP/s")
    show_profile(encoder, [batches[start] for start in starts[::2]])


def show_profile(encoder: Encoder, batches: Sequence[Sequence[Tokens]]) -> None:
    with torch.profiler.profile() as profile:
        for batch in batches:
            encoder.pool(batch)
    steps = sorted(profile.key_averages(), key=lambda step: -step.self_cpu_time_total)
    total = sum(step.self_cpu_time_total for step in steps)
    for step in steps[:5]:
        show(f"  {step.key}", f"{step.self_cpu_time_total / total:.1%}")


def job_for(model: Model, name: str) -> Job:
    task = load_task(name)
    return Job(model, task, prepare(task), "classic", Options())


def operations(model: Model, rows: Sequence[Tokens]) -> int:
    """Of encoding these texts, counting no padding and nothing for DeBERTa's relative positions."""
    size = estimate_size(model)
    return sum(n * size.flops_per_token + 4 * n * n * size.width * size.layers for n in map(len, rows))


def compare_words_with_encoding(frozen: FrozenModel, rate: float) -> None:
    """The surface's scores on all of lite, from a cold cache, beside that suite's encoding at the measured rate."""
    jobs = [job_for(frozen.model, name) for name in suite_tasks("lite")]
    cache = os.environ["BENCH_CACHE_DIR"]
    with tempfile.TemporaryDirectory() as os.environ["BENCH_CACHE_DIR"]:
        words = sum(seconds(linear_mdl, ridges, job.problem(), WORDS) for job in jobs)
    os.environ["BENCH_CACHE_DIR"] = cache
    by_cut: dict[int, set[str]] = {}
    for job in jobs:
        by_cut.setdefault(job.max_tokens, set()).update(job.dataset.texts)
    rows = [row for cut, texts in by_cut.items() for row in frozen.encoder.tokenize(sorted(texts), cut)]
    encoding = operations(frozen.model, rows) / rate
    show("lite: the surface's scores, encoding (scaled)", f"{words:.0f} s, {encoding:.0f} s: {words / encoding:.1%}")


def run_command(name: str, precision: str, probe: str, work: Path, output: str) -> tuple[Usage, float, float]:
    """The whole command, and the seconds that its results give to encoding and to probes."""
    options = ["--layers", "all", "--device", "cpu", "--precision", precision, "--probe", probe]
    tasks = [f"--task={task}" for task in TASKS]
    usage = run_bench("run", "--model", name, *tasks, *options, "--output", work / output, cache=work / "cache")
    results = [stored.result for stored in load_all(work / output)]
    encoding, probing = (sum(result.seconds[part] for result in results) for part in ("encode", "train"))
    return usage, encoding, probing


def time_the_command(jobs: Sequence[Job], texts: Sequence[str], precision: str, work: Path) -> None:
    model = jobs[0].model
    run = partial(run_command, model.location, precision)
    cold, encoding, probing = run("linear", work, "linear")
    os.environ["BENCH_CACHE_DIR"] = str(work / "cache")
    frozen = FrozenModel(model, CPU, precision)
    parts = f"encoding {encoding:.0f}, probes and words {probing:.0f}"
    show(f"linear probe in {frozen.precision}, cold cache", f"{cold.seconds:.0f} s ({parts}), {cold.peak_gb:.2f} GB")
    show("the same command again", f"{run('linear', work, 'linear')[0].seconds:.1f} s")
    linear, stacked = run("linear", work, "warm")[2], run("mlp", work, "mlp")[2]
    show("from a warm cache: linear probes, MLPs", f"{linear:.0f} s, {stacked:.0f} s: {stacked / linear:.1f}x")
    # Loading and encoding are the same work under both probes, so they are timed once.
    cold_mlp = cold.seconds - probing + stacked

    papers = time_papers_method(jobs, frozen)
    for probe, ours in (("linear", cold.seconds), ("MLP", cold_mlp)):
        show(f"papers' method over the {probe} run", f"{papers:.0f} s, {ours:.0f} s: {papers / ours:.1f}x")
    compare_probes(jobs[1], frozen)
    rate = operations(model, frozen.encoder.tokenize(texts, 300)) / encoding
    limit = best_product(frozen.precision)
    show("encoder, best matrix product", f"{rate / 1e9:.0f}, {limit / 1e9:.0f} GFLOP/s: {rate / limit:.0%}")
    compare_words_with_encoding(frozen, rate)


@click.command()
@click.argument("parts", nargs=-1, type=click.Choice(["peers", "command"]))
@click.option("--model", "name", default="FacebookAI/roberta-base", show_default=True)
@click.option("--precision", default="auto", show_default=True, help="Of the command; the peers race in fp32.")
@click.option("--turns", default=10, show_default=True, help="How many each contender takes.")
@click.option("--work", type=click.Path(path_type=Path), help="A new folder in which to keep the cache and results.")
def main(parts: tuple[str, ...], name: str, precision: str, turns: int, work: Path | None) -> None:
    model = resolve_model(name)
    local_folder(model)
    jobs = [job_for(model, task) for task in TASKS]
    texts = list(dict.fromkeys(text for job in jobs for text in job.dataset.texts))
    show(describe_device(CPU), model.id)
    with tempfile.TemporaryDirectory() as scratch:
        work = work or Path(scratch) / "work"
        work.mkdir()
        if "peers" in parts or not parts:
            race_the_peers(texts, FrozenModel(model, CPU, "fp32"), turns, Path(scratch))
        if "command" in parts or not parts:
            time_the_command(jobs, texts, precision, work)


if __name__ == "__main__":
    main()
