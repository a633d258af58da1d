"""A submission: one small YAML file that names a model at a commit."""

import re
from pathlib import Path
from typing import Annotated, Any

import yaml
from pydantic import Field, field_validator

from bench.cards.catalog import card_files
from bench.cards.task import builtin_task
from bench.errors import InputError, suggestion
from bench.models.identity import COMMIT, HUB_ID
from bench.results.store import slug
from bench.schema import OneOrMore, Schema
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
        """`trained_on`, and every task made from the same texts."""
        seen = {text for name in self.trained_on for text in _texts_of(name)}
        return tuple(name for name in card_files() if seen & _texts_of(name)) if seen else ()

    @property
    def filename(self) -> str:
        return f"{slug(self.model)}.yaml"

    def as_yaml(self) -> str:
        fields: dict[str, Any] = {key: value for key, value in self.model_dump().items() if value or value == []}
        return yaml.safe_dump(fields, sort_keys=False, allow_unicode=True, width=110)


def _texts_of(task: str) -> set[str]:
    card = builtin_task(task).card
    return {card.same_texts_as or task, card.text_source}


def read_submission(path: Path) -> Submission:
    if path.suffix not in SUFFIXES:
        raise InputError(f"{path}: a submission's name must end in .yaml.")
    return Submission.parse(read_yaml(path), str(path))


def read_submissions(folder: Path) -> dict[Path, Submission]:
    if not folder.is_dir():
        raise InputError(f"There is no folder {folder}; run this in a clone of the repository.")
    found = {path: read_submission(path) for path in sorted(folder.iterdir()) if path.suffix in SUFFIXES}
    refuse_duplicates(found)
    return found


def refuse_duplicates(found: dict[Path, Submission]) -> None:
    first: dict[str, Path] = {}
    for path, submission in found.items():
        if (other := first.setdefault(submission.model.lower(), path)) != path:
            raise InputError(f"{path.name} is a duplicate of {other.name}; to score a newer commit, edit that file.")
