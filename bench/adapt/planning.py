"""The settings that a request leaves open, chosen by timing the network on this machine."""

import math
import time
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

import torch

from bench.adapt.corpus import Survey
from bench.adapt.record import AdaptRequest, Record
from bench.adapt.stream import Example, Sequences, Splitter, held_out_examples
from bench.adapt.training import held_out_loss, loss_on
from bench.console import readable_time
from bench.errors import InputError
from bench.models.devices import describe_device, is_out_of_memory
from bench.models.files import count_weights
from bench.models.frozen import bf16_is_faster
from bench.models.loading import length_limit

DEFAULT_MINUTES = 30
MOST_PASSES = 10
"""The most passes over the corpus, unless steps or minutes are asked for. A small corpus is soon learnt by heart."""
WARMUP_STEPS = 1000
SHORT_SEQUENCE = 128
PAPERS_SEQUENCES = 120_000 * 2_000
BF16_LOSS_TOLERANCE = 0.02
TIMED_PARTS = 4


@dataclass(frozen=True)
class Hardware:
    device: torch.device
    processes: int
    precision: str
    batch_tokens: int

    def part_size(self, batch: int, max_tokens: int) -> int:
        """Returns the most sequences at a time that fit the token budget and divide each process's share of a batch."""
        if batch % self.processes:
            raise InputError(f"--batch-size {batch} cannot be shared evenly by {self.processes} processes.")
        fitting = max(1, self.batch_tokens // max_tokens)
        return next(size for size in range(fitting, 0, -1) if batch // self.processes % size == 0)


def make_record(
    request: AdaptRequest, network: Any, tokenizer: Any, survey: Survey, hardware: Hardware, on_hub: bool
) -> Record:
    on_cpu = hardware.device.type == "cpu"
    limit = length_limit(network.base_model, tokenizer) or 512
    if (request.max_tokens or 0) > limit:
        raise InputError(f"--max-tokens is over the model's limit of {limit}.")
    max_tokens = request.max_tokens or min(limit, SHORT_SEQUENCE if on_cpu else 768)
    batch = request.batch_size or hardware.processes * -(-(32 if on_cpu else 256) // hardware.processes)
    part = hardware.part_size(batch, max_tokens)
    splitter = Splitter(tokenizer, max_tokens)
    held_out = held_out_examples(splitter, survey)
    bf16 = _takes_bf16(network, splitter, held_out[-part:], hardware)

    sample = list(islice(Sequences(survey, splitter, batch, request.seed, 0), batch))
    seconds = _seconds_a_step(network, splitter, sample, part, bf16) / hardware.processes
    tokens = sum(len(example["input_ids"]) for example in sample)
    held_out_tokens = sum(len(ids) + 2 for ids, _ in splitter.pieces(survey.held_out))
    corpus_tokens = max(1, survey.characters * held_out_tokens / sum(map(len, survey.held_out)) - held_out_tokens)
    steps = request.steps
    if steps is None:
        steps = max(1, round(60 * (request.minutes or DEFAULT_MINUTES) / seconds))
        if request.minutes is None:
            steps = min(steps, math.ceil(MOST_PASSES * corpus_tokens / tokens))
    return Record(
        request=request,
        parent_is_on_hub=on_hub,
        parameters=count_weights(network.base_model),
        documents=len(survey.documents),
        held_out_documents=len(survey.held_out),
        steps=steps,
        warmup_steps=min(WARMUP_STEPS, steps // 10),
        batch_size=batch,
        max_tokens=max_tokens,
        tokens_a_step=tokens,
        passes=round(steps * tokens / corpus_tokens, 2),
        precision="bf16" if bf16 else "fp32",
        device=describe_device(hardware.device),
        processes=hardware.processes,
        estimated_seconds_a_step=seconds,
        held_out_loss_before=held_out_loss(network, splitter, held_out, part),
    )


def _takes_bf16(network: Any, splitter: Splitter, examples: Sequence[Example], hardware: Hardware) -> bool:
    if hardware.device.type == "mps":
        if hardware.precision == "bf16":
            raise InputError("Pre-training on MPS runs in fp32; leave out --precision bf16.")
        return False
    if hardware.precision == "fp32" or (hardware.precision == "auto" and not bf16_is_faster(hardware.device)):
        return False
    exact = held_out_loss(network, splitter, examples, len(examples))
    try:
        is_sound = math.isclose(
            held_out_loss(network, splitter, examples, len(examples), bf16=True), exact, rel_tol=BF16_LOSS_TOLERANCE
        )
    except RuntimeError as error:
        if is_out_of_memory(error):
            raise
        # A mask filled with fp32's lowest value overflows bf16.
        is_sound = False
    if not is_sound and hardware.precision == "bf16":
        raise InputError("This model's loss strays too far in bf16; use --precision fp32.")
    return is_sound


def _seconds_a_step(network: Any, splitter: Splitter, step: Sequence[Example], part: int, bf16: bool) -> float:
    """Times a step, from some parts of a real one and an update at a rate of 0, which changes no weight."""
    parts = [step[index : index + part] for index in range(0, len(step), part)]
    stride = -(-len(parts) // TIMED_PARTS)
    timed = parts[stride // 2 :: stride]
    weights = [weight for weight in network.parameters() if weight.requires_grad]
    optimiser = torch.optim.AdamW(weights, lr=0, fused=True)
    network.train()
    # The first round only warms up.
    for chosen in (timed[-1:], timed):
        start = time.perf_counter()
        for examples in chosen:
            loss_on(network, splitter, examples, bf16)[0].backward()
        weights[0].sum().item()
        middle = time.perf_counter()
        torch.nn.utils.clip_grad_norm_(weights, 1)
        optimiser.step()
        optimiser.zero_grad()
        weights[0].sum().item()
    return (middle - start) * len(parts) / len(timed) + time.perf_counter() - middle


def describe_plan(record: Record, done: int) -> str:
    left = record.steps - done
    seconds = record.estimated_seconds_a_step
    papers = readable_time(PAPERS_SEQUENCES / record.batch_size * seconds)
    resumed = f", going on from step {done:,}" if done else ""
    return (
        f"Estimated: {readable_time(left * seconds)} on {record.device} in {record.precision}{resumed}.\n"
        f"{record.steps:,} steps of {record.batch_size:,} sequences of at most {record.max_tokens} tokens, "
        f"about {record.passes:.1f} passes over {record.documents - record.held_out_documents:,} documents; "
        f"{record.parameters / 1e6:.1f} million parameters.\n"
        f"The TESS paper's 120,000 steps of 2,000 such sequences would take {papers}.\n"
        f"Held-out loss before: {record.held_out_loss_before:.3f}"
    )
