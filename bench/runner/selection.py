"""Which tasks a run covers, and which of them have data."""

import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from bench.cards.catalog import suite_tasks
from bench.cards.task import Task, builtin_task, load_task
from bench.console import notice
from bench.data.dataset import Dataset, prepare
from bench.data.sources import missing_sources
from bench.data.terms import require_consent
from bench.errors import BenchError, DataUnavailable, InputError

DEFAULT_SUITES = ("lite", "full")


@dataclass(frozen=True)
class Selection:
    tasks: list[Task]
    required: set[str]
    """The ids of tasks named one by one, which may not be skipped."""


def select_tasks(
    suite: str | list[str] | None, names: Sequence[str | os.PathLike[str]], own: Task | None = None
) -> Selection:
    named = [*map(load_task, names), *([own] if own else [])]
    suites = [suite] if suite and isinstance(suite, str) else suite or ([] if named else DEFAULT_SUITES)
    tasks: dict[str, Task] = {}
    for task in [*(builtin_task(name) for each in suites for name in suite_tasks(each)), *named]:
        if tasks.setdefault(task.id, task) != task:
            raise InputError(f"Two different tasks are named '{task.id}'; rename one's file or `id:`.")
    return Selection(list(tasks.values()), {task.id for task in named})


def prepare_all(selection: Selection, strict: bool) -> tuple[list[tuple[Task, Dataset]], dict[str, str]]:
    """The tasks with their data, and why each other task is skipped."""
    for task in selection.tasks:
        if any(source.url for source in missing_sources(task)):
            # Every question comes before the first download; a refusal is reported below.
            with suppress(DataUnavailable):
                require_consent(task)
    ready, skipped = [], {}
    for task in selection.tasks:
        try:
            dataset = prepare(task)
        except DataUnavailable as error:
            if strict or task.id in selection.required:
                raise BenchError(f"{task.id}: {error}") from error
            skipped[task.id] = str(error)
            notice(f"Skipping {task.id}. {error}")
            continue
        ready.append((task, dataset))
        for note in [] if task.builtin else dataset.notes:
            notice(f"{task.id}: {note}")
    return ready, skipped


def about_age_or_gender(selection: Selection) -> Selection:
    """For the studies that guess at authors, which a user's own texts must never be put to."""
    if any(not task.builtin for task in selection.tasks):
        raise InputError("This study is for the shipped tasks alone, since it would guess at your texts' authors.")
    tasks = [task for task in selection.tasks if task.card.attribute]
    unfit = [task.id for task in selection.tasks if task not in tasks and (task.id in selection.required or not tasks)]
    if unfit:
        raise InputError(f"{unfit[0]} asks for neither age nor gender, which is what this study is about.")
    return Selection(tasks, selection.required)
