"""A task is a validated card and the place that it came from. This loads one, and writes a user's own."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

import yaml

from bench.console import command_line
from bench.errors import InputError, suggestion
from bench.outputs import Output
from bench.storage import shipped, text_digest
from bench.tasks.card import Card
from bench.tasks.catalog import card_fields, card_files


@dataclass(frozen=True)
class Task:
    card: Card
    folder: Path
    builtin: bool
    card_path: Path | None = field(default=None, compare=False)
    """The path of a user's card. None where options describe the task."""
    in_memory: Mapping[str, Any] = field(default_factory=dict, compare=False, repr=False)
    """Data frames that stand in for files, by split."""
    one_label: str | None = None
    """Where the card has several labels: the one that is read, as a variable with the classes yes and no."""

    @property
    def id(self) -> str:
        return self.card.id

    @property
    def is_own(self) -> bool:
        """Whether its rows are a user's, to be guarded against common slips.

        A card that pins its counts says exactly which rows it means, as a copy of a built-in one does.
        """
        return not self.builtin and not self.card.expected.model_dump(exclude_none=True, exclude={"rows"})

    @property
    def reads_whole_texts(self) -> bool:
        return self.is_own and "max_tokens" not in self.card.model_fields_set

    @property
    def argument(self) -> str:
        """What stands for this task in a command that a message suggests."""
        return self.id if self.builtin else command_line(self.card_path)


@cache
def builtin_task(name: str) -> Task:
    return Task(Card.parse(card_fields(card_files()[name]), name), shipped("tasks"), builtin=True)


def sharing_texts(tasks: Sequence[Task]) -> list[list[Task]]:
    """Groups the tasks that share texts, so that each group can run in one place and encode no text twice."""
    groups: dict[str, list[Task]] = {}
    for task in tasks:
        groups.setdefault(task.card.text_source, []).append(task)
    return list(groups.values())


def load_task(name: str | os.PathLike[str]) -> Task:
    """The task with this id, or the one in this card file."""
    path = Path(name).expanduser()
    word = str(name).lower()
    if word in card_files():
        return builtin_task(word)
    if path.suffix.lower() not in (".yaml", ".yml") and not path.is_file():
        raise InputError(
            f"There is no task '{name}'.{suggestion(word, card_files())} `bench tasks list` shows them all."
        )
    return Task(Card.parse(card_fields(path), str(path)), path.parent, builtin=False, card_path=path)


def card_text(card: Card) -> str:
    fields = {"id": card.id, "version": card.version} | card.model_dump(exclude_defaults=True)
    return yaml.safe_dump(fields, sort_keys=False, allow_unicode=True, width=110)


def write_card(card: Card, classes: list[str] | None, path: Path) -> None:
    """Writes a card. Its files are named relative to it, so that the folder can be moved or shared."""
    sources = [
        source.model_copy(update={"file": Path(os.path.relpath(str(source.file), path.parent)).as_posix()})
        for source in card.sources
    ]
    label = card.label.model_copy(update={"classes": classes})
    text = card_text(card.model_copy(update={"sources": sources, "label": label}))
    # The output's purpose holds the card's digest, so that a different card never overwrites this one.
    Output(path, f"card {text_digest(text)}").write(text.encode())
