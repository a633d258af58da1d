"""The tasks and their rows."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from bench.api.arguments import Name, as_list
from bench.cards import task as cards
from bench.cards.catalog import card_files, suite_tasks
from bench.data.dataset import prepare
from bench.data.terms import accept_terms as remember_terms


def list_tasks(suite: str | None = None) -> list[str]:
    """The ids of the built-in tasks.

    Args:
        suite: Only this suite's.
    """
    return list(suite_tasks(suite) if suite else card_files())


@dataclass(frozen=True, eq=False)
class TaskData:
    """A task as a run reads it. Each split is a data frame of `text`, `label`, and any `second_text` or `group`."""

    id: str
    classes: list[str]
    train: Any
    validation: Any
    test: Any


def load_task(task: Name, *, accept_terms: str | Iterable[str] | None = None) -> TaskData:
    """A task's rows, downloaded if need be.

    Args:
        task: An id or a card file.
        accept_terms: The names of the data sets whose terms you accept.
    """
    import pandas

    loaded = cards.load_task(task)
    remember_terms(as_list(accept_terms), [loaded])
    dataset = prepare(loaded)
    columns = [*["text", "second_text"][: len(loaded.card.text)], "label", "group"]
    splits = {
        name: pandas.DataFrame([[*row.texts, row.label, row.group] for row in rows], columns=columns)
        for name, rows in dataset.splits.items()
    }
    if not dataset.has_groups:
        splits = {name: frame.drop(columns="group") for name, frame in splits.items()}
    return TaskData(loaded.id, dataset.classes, **splits)
