"""Writes a submission from a model's Hub record, and checks that the project's runners can evaluate it."""

import os

import numpy as np

from bench.cards.catalog import card_files
from bench.cards.task import builtin_task
from bench.console import readable_time
from bench.errors import InputError
from bench.methods.costs import Machine, pass_seconds
from bench.models.files import read_config, weight_files
from bench.models.hub import hub_info
from bench.models.resolve import ModelOptions, resolve_model
from bench.models.size import count_parameters, estimate_size
from bench.submissions.files import Submission

RUNNER_PROCESSORS = (os.cpu_count() or 2) if os.environ.get("GITHUB_ACTIONS") else 4
"""A public repository's hosted runner has four, and a private one's two. The workflow checks on the runner itself."""
RUNNER = Machine(rate=30e9 * RUNNER_PROCESSORS, threads=RUNNER_PROCESSORS, is_gpu=False)
MAX_SECONDS = 340 * 60 / 1.5
"""The evaluation step's limit, less what an estimate can be out by."""
LONGEST_JOB_TEXTS, LONGEST_JOB_TOKENS = 2425, 203
"""Of `bill-similarity-lite`: how many texts, and their mean length."""
MAX_PARAMETERS = 1_800_000_000
"""What fits in a runner's 16 GB in fp32."""
MAX_WEIGHT_BYTES = 5_000_000_000


def draft(model: str, revision: str | None, description: str, link: str | None) -> Submission:
    # Parsed first, so that a pasted address or a folder is dealt with before the Hub is asked.
    info = hub_info(Submission.parse({"model": model, "revision": "0" * 40}, "bench submit").model, revision)
    listed = (info.card_data.get("datasets") if info.card_data else None) or []
    names = {str(name).lower().split("/")[-1] for name in ([listed] if isinstance(listed, str) else listed)}
    trained_on = [task for task in card_files() if names & set(builtin_task(task).card.hub_names)]
    fields = {
        "model": info.id,
        "revision": info.sha,
        "trained_on": trained_on,
        "description": description,
        "link": link,
    }
    return Submission.parse(fields, "bench submit")


def check_on_hub(submission: Submission) -> None:
    name = submission.model
    info = hub_info(name, submission.revision)
    if info.sha != submission.revision:
        raise InputError(f"{name} has no commit {submission.revision}.")
    if info.id != name:
        raise InputError(f"{name} is another name for {info.id}; write that as `model:`.")
    if info.gated or info.private:
        raise InputError(f"{name} is gated or private, and the runners have no token.")
    model = resolve_model(name, ModelOptions(submission.revision))
    sizes = dict(model.files)
    # A .bin file has no listed count, and its size alone does not tell fp16 from fp32.
    parameters = info.safetensors.total if info.safetensors else count_parameters(model)
    if parameters > MAX_PARAMETERS or sum(sizes[file] for file in weight_files(list(sizes))) > MAX_WEIGHT_BYTES:
        raise InputError(
            f"{name} ({parameters / 1e9:.1f}B parameters) is over the runners' limit of "
            f"{MAX_PARAMETERS / 1e9:.1f}B parameters and {MAX_WEIGHT_BYTES / 1e9:.0f} GB of weights."
        )
    # Time follows operations: ALBERT shares its layers, so it does many with few parameters.
    seconds = LONGEST_JOB_TEXTS * pass_seconds(estimate_size(model), np.array([LONGEST_JOB_TOKENS]), RUNNER)
    if seconds > MAX_SECONDS:
        raise InputError(
            f"The longest job of {name} would take an estimated {readable_time(seconds)} on a runner, "
            f"which is over the limit of {readable_time(MAX_SECONDS)}."
        )
    if any(
        read_config(model, file).get("auto_map") for file in ("config.json", "tokenizer_config.json") if file in sizes
    ):
        raise InputError(f"{name} needs remote code (`auto_map`), which the runners never run.")
