"""A record of what a model told the user about a coded file: which rows to code next, and which labels it doubts.

Such rows and labels must not count in the model's favour. The record lies beside the coded file, so that anyone who has
both gets the same figures. It holds hashes of texts, and no text.
"""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from bench.cards.own_data import task_id_of
from bench.cards.task import Task
from bench.console import notice
from bench.data.layout import column_key
from bench.errors import InputError
from bench.storage import write_text


class Advice(NamedTuple):
    text_key: str
    label_column: str = ""
    first_label: str = ""
    """The user's label when the model doubted it. Empty for a text that the model chose for coding."""
    advised_label: str = ""


def advice_path(task: Task) -> Path | None:
    """None for rows that are in no file of the user's."""
    source = next(source for source in task.card.sources if source.split == "train")
    if not task.is_own or not source.file or source.url:
        return None
    coded_file = task.folder / Path(source.file).expanduser()
    return coded_file.with_name(f"{task_id_of(coded_file.name)}.advice.jsonl")


def read_advice(task: Task) -> list[Advice]:
    path = advice_path(task)
    if not path or not path.is_file():
        return []
    try:
        return [Advice(**json.loads(line)) for line in path.read_text(encoding="utf-8").splitlines() if line.strip()]
    except (ValueError, TypeError) as error:
        raise InputError(
            f"{path} is damaged. It records which rows and labels came from a model's advice; restore it from a copy."
        ) from error


def record_advice(task: Task, advice: Iterable[Advice]) -> None:
    path = advice_path(task)
    earlier = read_advice(task)
    everything = list(dict.fromkeys([*earlier, *advice]))
    if path and len(everything) > len(earlier):
        write_text(path, "".join(json.dumps(each._asdict()) + "\n" for each in everything))
        notice(
            f"{path.name} records this advice, so that following it flatters no score. Keep it with your coded file."
        )


class Advised:
    """What the record says about one coded variable."""

    def __init__(self, task: Task) -> None:
        record = read_advice(task)
        self.chosen_texts = {each.text_key for each in record if not each.first_label}
        self._doubts: dict[str, list[Advice]] = {}
        for each in record:
            if each.first_label and column_key(each.label_column) == column_key(task.card.label.column):
                self._doubts.setdefault(each.text_key, []).append(each)

    def first_label(self, text_key: str, label: str) -> str:
        """The label that the user gave before any advice, if the present one is what the model advised."""
        doubts = self._doubts.get(text_key, [])
        return doubts[0].first_label if any(each.advised_label == label for each in doubts) else label
