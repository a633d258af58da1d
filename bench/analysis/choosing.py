"""Which rows a command means, when results on several sets of them go by one task's name."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from bench.data.layout import column_key
from bench.data.rows import class_name
from bench.errors import InputError
from bench.results.schema import TaskInfo
from bench.results.store import Stored


@dataclass(frozen=True)
class DataChoice:
    """Each field is the option of the same name."""

    label_column: str | None = None
    text_columns: Sequence[str] = ()
    fingerprint: str | None = None
    keep_labels: Sequence[str] = ()

    def allows(self, task: TaskInfo) -> bool:
        read = task.read_from
        if self.label_column and read and column_key(read.label) != column_key(self.label_column):
            return False
        if self.text_columns and read and _keys(read.text) != _keys(self.text_columns):
            return False
        kept = read.kept_labels if read and read.kept_labels else task.classes
        if self.keep_labels and set(map(class_name, kept)) != set(map(class_name, self.keep_labels)):
            return False
        asked = (self.fingerprint or "").lower()
        return task.data_id.startswith(asked) or task.fingerprint.startswith(asked)


def _keys(columns: Sequence[str]) -> tuple[str, ...]:
    return tuple(map(column_key, columns))


def _describe(task: TaskInfo) -> str:
    read = task.read_from.describe() if task.read_from else f"classes {', '.join(task.classes[:4])}"
    return f"{read} (fingerprint {task.data_id})"


def choose_data(results: Sequence[Stored], choice: DataChoice, among: Collection[str] | None = None) -> list[str]:
    """The `data_id`s that one task's results offer, the latest first. Several only where a file has been edited."""
    tasks: dict[str, TaskInfo] = {}
    for result in sorted((stored.result for stored in results), key=lambda result: result.created, reverse=True):
        known = tasks.get(result.task.data_id)
        if among is None or result.task.data_id in among:
            tasks[result.task.data_id] = known if known and known.read_from else result.task
    allowed = [task for task in tasks.values() if choice.allows(task)]
    if tasks and not allowed:
        there = "; ".join(map(_describe, tasks.values()))
        raise InputError(f"No result on {results[0].result.task.id} is on those columns or rows. There are: {there}.")
    if option := _option_that_chooses([task for task in allowed if not task.builtin]):
        raise InputError(
            f"{allowed[0].id} has results on {'; and on '.join(map(_describe, allowed))}. Choose with {option}."
        )
    return [task.data_id for task in allowed]


def other_data_note(results: Sequence[Stored], choice: DataChoice, chosen: str) -> str | None:
    """An edited file and another file of the same name look alike, so the choice between them is never silent."""
    dates = {
        result.task.data_id: f"{result.task.data_id} (first scored {result.created[:16].replace('T', ' ')} UTC)"
        for result in sorted((stored.result for stored in results), key=lambda result: result.created, reverse=True)
        if choice.allows(result.task)
    }
    if len(dates) < 2:
        return None
    others = ", ".join(text for data, text in dates.items() if data != chosen)
    return (
        f"{results[0].result.task.id} has results on several sets of rows, as when a file is edited. These are on "
        f"{dates[chosen]}; --fingerprint chooses among the others: {others}"
    )


def _option_that_chooses(tasks: Sequence[TaskInfo]) -> str | None:
    reads = [task.read_from for task in tasks if task.read_from]
    # The first release recorded no columns. One such result with the others' classes is taken for an earlier version.
    unread = [set(task.classes) for task in tasks if not task.read_from]
    if len(unread) > 1 or any(not classes.issuperset(task.classes) for classes in unread for task in tasks):
        return "--fingerprint"
    if len({column_key(read.label) for read in reads}) > 1:
        return "--label-column"
    if len({_keys(read.text) for read in reads}) > 1:
        return "--text-column"
    ways = {
        (_keys(read.group), frozenset(_keys(read.kept_labels)), *read.where, *read.files.items(), read.card)
        for read in reads
    }
    return "--fingerprint" if len(ways) > 1 else None
