"""Times the product beside its baselines: `python -m benchmarks.speed peers|asks|command`. Use an idle machine."""

import os
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import click
import numpy as np
import torch
import transformers
from torch.nn.utils.rnn import pad_sequence

from bench.errors import InputError
from bench.models.answers import AnsweringModel, DecoderAnswerer
from bench.models.devices import default_batch_tokens, describe_device
from bench.models.encoder import Encoder, batches_within, length_sorted
from bench.models.features import TaskFeatures, as_they_are
from bench.models.files import estimate_size, local_folder
from bench.models.frozen import FrozenModel
from bench.models.identity import ASKS, Model, ModelOptions
from bench.models.kernels import measure_kernels, supports_bf16
from bench.models.resolve import resolve_model, resolve_source
from bench.models.tokens import Tokens
from bench.probes.mlp_protocols import classic, mdl, row_features
from bench.probes.problem import Trainer
from bench.results.store import load_all
from bench.runs.job import Job
from bench.runs.options import Options
from bench.tasks.card import PHRASINGS
from bench.tasks.dataset import prepare
from bench.tasks.task import load_task
from benchmarks.baselines import encode_padded, one_at_a_time
from benchmarks.measure import Usage, run_bench, seconds
from benchmarks.peers import Peer, peers, plain_transformers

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
    features = TaskFeatures(frozen, as_they_are(job.dataset.texts), layers, job.max_tokens)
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


def _peers_inputs(encoder: Encoder, batch: Sequence[Tokens]) -> tuple[torch.Tensor, ...]:
    inputs, own = encoder.inputs(batch), pad_sequence([row.own for row in batch], batch_first=True)
    return inputs["input_ids"], inputs["attention_mask"], own / own.sum(1, keepdim=True)


def race(contenders: Mapping[str, Callable[[Any], np.ndarray]], turns: Sequence[Any]) -> dict[str, tuple[float, Any]]:
    """Each contender's seconds, and its figures for every turn. They take turns, since a machine's speed drifts."""
    names = list(contenders)
    taken = dict.fromkeys(names, 0.0)
    figures: dict[str, list[np.ndarray]] = {name: [] for name in names}
    for name in names:
        contenders[name](turns[-1][:2])
    for number, turn in enumerate(turns):
        first = number % len(names)
        for name in names[first:] + names[:first]:
            began = time.perf_counter()
            figures[name].append(contenders[name](turn))
            taken[name] += time.perf_counter() - began
    return {name: (taken[name], np.hstack(figures[name])) for name in names}


def turns_of(tokens: Sequence[Tokens], turns: int) -> list[list[list[Tokens]]]:
    """Some of the batches that a run would make, evenly spread from the longest texts to the shortest."""
    lengths = [len(row) for row in tokens]
    positions = batches_within(default_batch_tokens(CPU), lengths, length_sorted(lengths))
    batches = [[tokens[at] for at in batch] for batch in positions]
    a_turn = BATCHES_A_TURN_AND_CORE * torch.get_num_threads()
    starts = (int((turn + 0.5) / turns * (len(batches) - a_turn)) for turn in range(turns))
    return [batches[start : start + a_turn] for start in starts]


def show_race(results: Mapping[str, tuple[float, Any]], flops: float, exact: np.ndarray) -> None:
    """A contender's stray is its worst layer's error against how much texts differ, as in the check of bf16."""
    for name, (taken, figures) in results.items():
        stray = max(np.linalg.norm(a - b) / np.linalg.norm(b - b.mean(0)) for a, b in zip(figures, exact, strict=True))
        show(
            f"  {name}",
            f"{flops / taken / 1e9:.0f} GFLOP/s, error {np.abs(figures - exact).max():.0e}, stray {stray:.1%}",
        )
    fastest = min(taken for name, (taken, _) in results.items() if name != OURS)
    show("  ours over the fastest peer", f"{fastest / results[OURS][0]:.2f}x")


def encoders_at(kind: type[FrozenModel], model: Model, precisions: Sequence[str]) -> Iterator[tuple[str, Any]]:
    for precision in precisions:
        try:
            yield precision, kind(model, CPU, precision).encoder
        except InputError as error:
            show(precision, f"refused: {error}")


def race_the_peers(
    texts: Sequence[str], model: Model, precisions: Sequence[str], turns: int, left_out: Sequence[str], scratch: Path
) -> None:
    folder, exact = local_folder(model), None
    for precision, encoder in encoders_at(FrozenModel, model, precisions):
        by_turn = turns_of(encoder.tokenize(texts, 300), turns)

        def with_ours(turn: Sequence[Sequence[Tokens]], encoder: Encoder = encoder) -> np.ndarray:
            return np.hstack(list(encoder.pool_each(turn, None)))

        def with_peer(peer: Peer, turn: Sequence[Sequence[Tokens]], encoder: Encoder = encoder) -> np.ndarray:
            return np.hstack(peer([_peers_inputs(encoder, batch) for batch in turn]))

        others = {name: partial(with_peer, peer) for name, peer in peers(folder, precision, scratch, left_out)}
        results = race({OURS: with_ours, **others}, by_turn)
        if precision == "fp32":
            exact = results["transformers"][1]
        elif exact is None:
            exact = np.hstack([with_peer(plain_transformers(folder, "fp32"), turn) for turn in by_turn])
        show(precision, f"a lone matrix product reaches {best_product(precision) / 1e9:.0f} GFLOP/s")
        show_race(results, operations(model, [row for turn in by_turn for batch in turn for row in batch]), exact)
        show_profile(encoder, [turn[0] for turn in by_turn[::3]])
        del others, results


def time_asking(job: Job, precisions: Sequence[str], turns: int, scratch: Path) -> None:
    """Beside ways to encode each phrasing's prompt by itself. Those compute no logits, which is in their favour."""
    model = resolve_source(ASKS + job.model.location, ModelOptions())
    for precision, answerer in encoders_at(AnsweringModel, model, precisions):
        answerer.ask(job.task.card.phrasings)
        encoder = FrozenModel(job.model, CPU, precision).encoder
        if encoder.unpadded:
            # Each prompt by itself, so with no sharing of the template's opening either.
            encoder.unpadded.is_causal = False

        def prompts_of(turn: Sequence[Sequence[Any]]) -> list[list[Tokens]]:
            return [[text.prompts[at] for text in batch] for batch in turn for at in range(PHRASINGS)]

        def asking(turn: Sequence[Sequence[Tokens]], answerer: Encoder = answerer) -> np.ndarray:
            return np.zeros(len(list(answerer.pool_each(turn, None))))

        def encoding(turn: Sequence[Sequence[Tokens]], encoder: Encoder = encoder) -> np.ndarray:
            return np.zeros(len(list(encoder.pool_each(prompts_of(turn), [-1]))))

        def with_peer(peer: Peer, turn: Sequence[Sequence[Tokens]], encoder: Encoder = encoder) -> np.ndarray:
            return np.zeros(len(peer([_peers_inputs(encoder, batch) for batch in prompts_of(turn)])))

        contenders: dict[str, Any] = {"asking": asking, "our encoder": encoding}
        if isinstance(answerer, DecoderAnswerer):
            best_peers = peers(local_folder(job.model), precision, scratch, ["transformers", "1 at a time"])
            contenders |= {name: partial(with_peer, peer) for name, peer in best_peers}
        results = race(contenders, turns_of(answerer.tokenize(job.dataset.texts, 300), turns))
        for name, (taken, _) in results.items():
            show(f"{precision}, {name}", f"{taken:.1f} s, {taken / results['asking'][0]:.2f} times as long as asking")


def show_profile(encoder: Encoder, batches: Sequence[Sequence[Tokens]]) -> None:
    with torch.profiler.profile() as profile:
        for batch in batches:
            encoder.pool(batch)
    steps = sorted(profile.key_averages(), key=lambda step: -step.self_cpu_time_total)
    total = sum(step.self_cpu_time_total for step in steps)
    show("  our time", ", ".join(f"{step.key} {step.self_cpu_time_total / total:.0%}" for step in steps[:4]))


def job_for(model: Model, name: str) -> Job:
    task = load_task(name)
    return Job(model, task, prepare(task), "classic", Options())


def operations(model: Model, rows: Sequence[Tokens]) -> int:
    """Of encoding these texts, counting no padding and nothing for DeBERTa's relative positions."""
    size = estimate_size(model)
    return sum(n * size.flops_per_token + 4 * n * n * size.width * size.layers for n in map(len, rows))


def run_command(name: str, precision: str, work: Path) -> tuple[Usage, float, float]:
    """The whole command, and the seconds that its results give to encoding and to probes."""
    options = ["--layers", "all", "--device", "cpu", "--precision", precision, "--output", work / "results"]
    usage = run_bench("run", "--model", name, *(f"--task={task}" for task in TASKS), *options, cache=work / "cache")
    results = [stored.result for stored in load_all(work / "results")]
    encoding, probing = (sum(result.seconds[part] for result in results) for part in ("encode", "train"))
    return usage, encoding, probing


def time_the_command(jobs: Sequence[Job], precisions: Sequence[str], work: Path) -> None:
    """Every layer and the whole model, from a cold cache, beside the papers' method in fp32."""
    model, taken = jobs[0].model, {}
    for precision in precisions:
        cold, encoding, probing = run_command(model.location, precision, work / precision)
        taken[precision] = cold.seconds
        parts = f"encoding {encoding:.0f}, probes and controls {probing:.0f}"
        show(f"{precision}, cold cache", f"{cold.seconds:.0f} s ({parts}), {cold.peak_gb:.2f} GB")
        show("the same command again", f"{run_command(model.location, precision, work / precision)[0].seconds:.1f} s")
    os.environ["BENCH_CACHE_DIR"] = str(work / precisions[0] / "cache")
    frozen = FrozenModel(model, CPU, precisions[0])
    papers = time_papers_method(jobs, frozen)
    for precision, ours in taken.items():
        show(f"papers' method over ours in {precision}", f"{papers:.0f} s, {ours:.0f} s: {papers / ours:.1f}x")


@click.command()
@click.argument("parts", nargs=-1, required=True, type=click.Choice(["peers", "asks", "command"]))
@click.option("--model", "name", default="FacebookAI/roberta-base", show_default=True)
@click.option("--precision", "precisions", multiple=True, help="Can be repeated.  [default: fp32 and bf16]")
@click.option("--turns", default=10, show_default=True, help="How many each contender takes.")
@click.option("--without", "left_out", multiple=True, help="Leave out the peers whose names hold this, to save memory.")
def main(parts: tuple[str, ...], name: str, precisions: tuple[str, ...], turns: int, left_out: tuple[str, ...]) -> None:
    model = resolve_model(name)
    local_folder(model)
    jobs = [job_for(model, task) for task in TASKS]
    texts = list(dict.fromkeys(text for job in jobs for text in job.dataset.texts))
    show(describe_device(CPU), model.id)
    if not precisions:
        precisions = ("fp32", "bf16") if supports_bf16(CPU) else ("fp32",)
    with tempfile.TemporaryDirectory() as scratch:
        if "peers" in parts:
            race_the_peers(texts, model, precisions, turns, left_out, Path(scratch))
        if "asks" in parts:
            time_asking(jobs[0], precisions, turns, Path(scratch))
        if "command" in parts:
            time_the_command(jobs, precisions, Path(scratch))


if __name__ == "__main__":
    main()
