"""A submission is one small YAML file that names a model at a commit. This reads, drafts and validates one."""

import os
import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import yaml
from pydantic import Field, field_validator

from bench.console import readable_time
from bench.errors import InputError, suggestion
from bench.models.files import chat_template, count_parameters, estimate_size, hub_info, read_config, weight_files
from bench.models.identity import COMMIT, HUB_ID, Model, ModelOptions
from bench.models.resolve import resolve_model
from bench.probes.costs import Machine, pass_seconds
from bench.results.store import slug
from bench.schema import OneOrMore, Schema
from bench.tasks.catalog import card_files
from bench.tasks.task import builtin_task
from bench.yamlfile import read_yaml

SUFFIXES = (".yaml", ".yml")


class Submission(Schema):
    model: Annotated[str, Field(max_length=200)]
    revision: str
    trained_on: OneOrMore[str] = []
    description: str = Field("", max_length=500)
    link: str | None = Field(None, max_length=500)
    entailment_only: bool = False
    """Whether it stands on the board only as `entails:MODEL`, which the maintainers run and the workflows do not."""

    @field_validator("model")
    @classmethod
    def _is_hub_id(cls, model: str) -> str:
        model = model.removeprefix("https://huggingface.co/").rstrip("/")
        if not re.fullmatch(HUB_ID, model):
            raise ValueError("give a Hub model id such as FacebookAI/roberta-base")
        return model

    @field_validator("revision")
    @classmethod
    def _is_commit(cls, revision: str) -> str:
        if not re.fullmatch(COMMIT, revision.lower()):
            raise ValueError("give the whole 40-character commit; `bench submit MODEL` finds it")
        return revision.lower()

    @field_validator("trained_on")
    @classmethod
    def _are_tasks(cls, given: list[str]) -> list[str]:
        names = " ".join(given).replace(",", " ").lower().split()
        for name in names:
            if name not in card_files():
                raise ValueError(f"'{name[:60]}' is not a task.{suggestion(name, card_files())} For none, write []")
        return names

    @field_validator("link")
    @classmethod
    def _is_web_address(cls, link: str | None) -> str | None:
        if link and not re.fullmatch(r"https?://\S+", link):
            raise ValueError("give an address that starts with https://")
        return link

    @property
    def seen_tasks(self) -> tuple[str, ...]:
        """The tasks in `trained_on`, and every task that is made from the same texts."""
        seen = {text for name in self.trained_on for text in _texts_of(name)}
        return tuple(name for name in card_files() if seen & _texts_of(name)) if seen else ()

    @property
    def filename(self) -> str:
        return f"{slug(self.model)}.yaml"

    def as_yaml(self) -> str:
        fields: dict[str, Any] = {key: value for key, value in self.model_dump().items() if value or value == []}
        return yaml.safe_dump(fields, sort_keys=False, allow_unicode=True, width=110)


def _texts_of(task: str) -> set[str]:
    """Returns the names of a task's sources of text. Two tasks share texts if they have a name in common."""
    card = builtin_task(task).card
    return {card.same_texts_as or task, card.text_source}


def read_submission(path: Path) -> Submission:
    if path.suffix not in SUFFIXES:
        raise InputError(f"{path}: a submission's name must end in .yaml.")
    return Submission.parse(read_yaml(path), str(path))


def read_submissions(folder: Path) -> dict[Path, Submission]:
    if not folder.is_dir():
        raise InputError(f"There is no folder {folder}; run this in a clone of the repository.")
    submissions = {path: read_submission(path) for path in sorted(folder.iterdir()) if path.suffix in SUFFIXES}
    refuse_duplicates(submissions)
    return submissions


def refuse_duplicates(submissions: dict[Path, Submission]) -> None:
    first: dict[str, Path] = {}
    for path, submission in submissions.items():
        if (other := first.setdefault(submission.model.lower(), path)) != path:
            raise InputError(f"{path.name} is a duplicate of {other.name}; to score a newer commit, edit that file.")


RUNNER_PROCESSORS = (os.cpu_count() or 2) if os.environ.get("GITHUB_ACTIONS") else 4
"""A public repository's hosted runner has four, and a private one's two. The workflow checks on the runner itself."""
RUNNER = Machine(rate=30e9 * RUNNER_PROCESSORS, threads=RUNNER_PROCESSORS, is_gpu=False)
MAX_SECONDS = 340 * 60 / 1.5
"""The evaluation step's limit of 340 minutes, with a third left spare in case an estimate is too low."""
LONGEST_JOB_TEXTS = 2425
LONGEST_JOB_TOKENS = 203
"""The number of texts in `bill-similarity-lite`, and their mean length."""
COST_OF_ASKING = 8
"""How long a job's answers can take, as a multiple of its vectors' time.

Each Trustpilot review is read with two questions in three phrasings, and each time in the chat template.
"""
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


def _longest_job_seconds(model: Model) -> float:
    # The estimate counts operations, not parameters: ALBERT shares its layers, so it is slow for its size.
    return LONGEST_JOB_TEXTS * pass_seconds(estimate_size(model), np.array([LONGEST_JOB_TOKENS]), RUNNER)


def is_asked_too(model: Model) -> bool:
    """Whether a model is a chat model, and a runner has time for its own answers as well as its vectors."""
    return bool(chat_template(model)) and (1 + COST_OF_ASKING) * _longest_job_seconds(model) <= MAX_SECONDS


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
    sizes = model.files
    # A .bin file has no listed count, and its size alone does not tell fp16 from fp32.
    parameters = info.safetensors.total if info.safetensors else count_parameters(model)
    if parameters > MAX_PARAMETERS or sum(sizes[file] for file in weight_files(list(sizes))) > MAX_WEIGHT_BYTES:
        raise InputError(
            f"{name} ({parameters / 1e9:.1f}B parameters) is over the runners' limit of "
            f"{MAX_PARAMETERS / 1e9:.1f}B parameters and {MAX_WEIGHT_BYTES / 1e9:.0f} GB of weights."
        )
    if (seconds := _longest_job_seconds(model)) > MAX_SECONDS:
        raise InputError(
            f"The longest job of {name} would take an estimated {readable_time(seconds)} on a runner, "
            f"which is over the limit of {readable_time(MAX_SECONDS)}."
        )
    if any(
        read_config(model, file).get("auto_map") for file in ("config.json", "tokenizer_config.json") if file in sizes
    ):
        raise InputError(f"{name} needs remote code (`auto_map`), which the runners never run.")


def validate_files(files: Sequence[Path], offline: bool = False) -> list[Submission]:
    submissions = {path.resolve(): read_submission(path) for path in files}
    names = {submission.model.lower() for submission in submissions.values()}
    others = {}
    for folder in {path.parent for path in submissions}:
        for path in (path for suffix in SUFFIXES for path in sorted(folder.glob(f"*{suffix}"))):
            # The folder's other files are read only to find duplicates, so their own errors are ignored.
            with suppress(InputError):
                if path not in submissions and (other := read_submission(path)).model.lower() in names:
                    others[path] = other
    refuse_duplicates(others | submissions)
    for submission in () if offline else submissions.values():
        check_on_hub(submission)
    return [submissions[path.resolve()] for path in files]
