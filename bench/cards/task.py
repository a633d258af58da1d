"""A task: a validated card, and where it came from."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

from bench.cards.catalog import card_fields, card_files
from bench.cards.schema import Card
from bench.console import command_line
from bench.errors import InputError, suggestion
from bench.storage import shipped


@dataclass(frozen=True)
class Task:
    card: Card
    folder: Path
    builtin: bool
    card_path: Path | None = field(default=None, compare=False)
    """Of a user's card. None where options describe the task."""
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
    """Groups to run in one place, so that no text is encoded twice."""
    groups: dict[str, list[Task]] = {}
    for task in tasks:
        groups.setdefault(task.card.text_source, []).append(task)
    return list(groups.values())


def load_task(name: str | os.PathLike[str]) -> Task:
    """The task with this id, or the one in this card file."""
    path, word = Path(name).expanduser(), str(name).lower()
    if word in card_files():
        return builtin_task(word)
    if path.suffix.lower() not in (".yaml", ".yml") and not path.is_file():
        raise InputError(
            f"There is no task '{name}'.{suggestion(word, card_files())} `bench tasks list` shows them all."
        )
    return Task(Card.parse(card_fields(path), str(path)), path.parent, builtin=False, card_path=path)
