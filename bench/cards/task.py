"""A task: a validated card, and where it came from."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from bench.cards.catalog import card_fields, card_files
from bench.cards.schema import Card
from bench.errors import InputError, suggestion
from bench.storage import shipped


@dataclass(frozen=True)
class Task:
    card: Card
    folder: Path
    builtin: bool

    @property
    def id(self) -> str:
        return self.card.id

    @property
    def argument(self) -> str:
        """What stands for this task in a command that a message suggests."""
        return self.id if self.builtin else "CARD.yaml"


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
    return Task(Card.parse(card_fields(path), str(path)), path.parent, builtin=False)


def task_from_file(
    data: str | os.PathLike[str] | None,
    text_columns: Sequence[str],
    label_column: str | None,
    group_column: str | None = None,
    test_data: str | os.PathLike[str] | None = None,
    encoding: str | None = None,
) -> Task | None:
    """The task that the --data options describe, or None if none of them is given."""
    if data is None:
        if text_columns or label_column or group_column or test_data or encoding:
            raise InputError("The column options, --test-data and --encoding describe a file; name it with --data.")
        return None
    if not isinstance(data, str | os.PathLike) or not isinstance(test_data, str | os.PathLike | None):
        raise InputError("`data` and `test_data` are paths; save a data frame with `to_parquet` first.")
    if not 1 <= len(text_columns) <= 2 or not label_column:
        raise InputError("--data needs --label-column and one --text-column (two for pairs).")
    files = {split: Path(file).expanduser() for split, file in (("train", data), ("test", test_data)) if file}
    for file in files.values():
        if not file.is_file():
            raise InputError(f"There is no file {file}.")
    fields = {
        "id": files["train"].stem,
        "sources": [
            {"file": str(file.absolute()), "split": split, "encoding": encoding} for split, file in files.items()
        ],
        "text": list(text_columns),
        "label": label_column,
        "group": group_column,
    }
    return Task(Card.parse(fields, str(data)), Path(), builtin=False)
