"""What `column:NAME` reads from a user's table: guesses at the class, or for a control any numbers or categories."""

import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from bench.cards.task import Task
from bench.data.cells import cell_text
from bench.data.labels import MANY_NUMBERS, is_missing_code, listed
from bench.data.layout import column_key, column_positions
from bench.data.reading import OTHER, Reader, files_of
from bench.data.rows import class_name
from bench.errors import InputError

_YES = ("1", "true", "yes")


def _number(cell: str) -> float | None:
    return float(cell.replace(",", ".")) if re.fullmatch(r"-?(\d+[.,]?\d*|[.,]\d+)(e[+-]?\d+)?", cell) else None


@dataclass(frozen=True)
class Guesses:
    """How to read a row's guess: as a class, as one of two classes' probability, or as one for each class."""

    columns: Sequence[str]
    classes: Sequence[str]
    keeps_some_classes: bool
    """Then a guess can rightly be none of `classes`."""

    @classmethod
    def named(
        cls, name: str, has_columns: Callable[[Sequence[str]], bool], classes: Sequence[str], keeps_some: bool
    ) -> "Guesses":
        for_each = [f"{name.rstrip('_')}_{label}" for label in classes]
        return cls(for_each if not has_columns([name]) and has_columns(for_each) else [name], classes, keeps_some)

    def probabilities(self, cells: Sequence[object], place: str) -> np.ndarray:
        """Equal for all classes where there is no guess."""
        classes, values = self.classes, [class_name(cell_text(cell)) for cell in cells]
        if all(value not in classes and (not value or is_missing_code(value)) for value in values):
            return np.full(len(classes), 1 / len(classes))
        numbers = [number for number in map(_number, values) if number is not None and 0 <= number <= 1]
        if len(values) > 1:
            if len(numbers) < len(values):
                raise InputError(f"{place}: {listed(self.columns, 2)} must each hold a probability, from 0 to 1.")
            return np.array(numbers) / sum(numbers) if sum(numbers) else np.full(len(classes), 1 / len(classes))

        (value,), heading = values, f" {column_key(self.columns[0])}"
        named = [name for name in classes if heading.endswith(f" {column_key(name)}")]
        # In a column such as p_0, the value 1 is a probability and not the class 1.
        is_probability = bool(numbers and named and re.search(r" p(rob\w*)? ", heading))
        if value in classes and not is_probability:
            return np.eye(len(classes))[classes.index(value)]
        about = named or [name for name in classes if name in _YES]
        if numbers and len(classes) == 2 and len(about) == 1:
            return np.array([numbers[0] if name in about else 1 - numbers[0] for name in classes])
        if self.keeps_some_classes and not numbers:
            return np.eye(len(classes))[classes.index(OTHER)] if OTHER in classes else self.probabilities([""], place)
        raise InputError(
            f"{place}: the guess '{value[:40]}' in '{self.columns[0]}' is none of the classes {listed(classes)}. "
            "Correct or empty that cell, or add its class with --codebook. Probabilities need the class in the "
            f"column's name: column:p reads p_{classes[0]}, p_{classes[1]} and so on."
        )


@dataclass(frozen=True)
class Column:
    kind: Literal["guesses", "numbers", "categories"]
    values: np.ndarray
    """[row][class] probabilities, or [row][1] numbers or categories' numbers."""
    guesses: Guesses | None = None
    later_names: Sequence[str] = field(default=(), compare=False)
    """The columns of the corpus that is to be labelled."""

    def of_later(self, rows: Sequence[Sequence[object]]) -> np.ndarray:
        assert self.guesses
        positions = column_positions(self.later_names, self.guesses.columns, "the corpus")
        return np.array([self.guesses.probabilities([row[at] for at in positions], "The corpus") for row in rows])


def guesses_in(task: Task, name: str, classes: Sequence[str], rows: Sequence[tuple[str, ...]]) -> Column:
    """For the rows with these texts. A text that stands in several rows gets the mean of their guesses."""
    reader, wanted = Reader(task, files_of(task)), set(rows)
    check_is_not_the_answer(task, name)
    guesses = Guesses.named(name, reader.has_columns, classes, bool(task.card.kept_labels))
    by_texts = defaultdict[tuple[str, ...], list[np.ndarray]](list)
    for place, texts, cells in reader.cells(guesses.columns):
        if texts in wanted:
            by_texts[texts].append(guesses.probabilities(cells, str(place)))
    return Column("guesses", np.array([np.mean(by_texts[texts], axis=0) for texts in rows]), guesses)


def control_in(task: Task, name: str, rows: Sequence[tuple[str, ...]]) -> Column:
    """Numbers if it holds many different ones and nothing else, and otherwise categories."""
    check_is_not_the_answer(task, name)
    first: dict[tuple[str, ...], str] = {}
    for _, texts, (cell,) in Reader(task, files_of(task)).cells([name]):
        first.setdefault(texts, class_name(cell))
    cells = [first[texts] for texts in rows]
    filled = {cell for cell in cells if cell and not is_missing_code(cell)}
    numbers = {cell: number for cell in filled if (number := _number(cell)) is not None}
    if len(numbers) <= MANY_NUMBERS or len(numbers) < len(filled):
        return Column("categories", np.unique(cells, return_inverse=True)[1][:, None])
    # What is missing stands below all numbers, where the probe can tell it from them.
    below = min(numbers.values()) - 1
    return Column("numbers", np.array([[numbers.get(cell, below)] for cell in cells]))


def check_is_not_the_answer(task: Task, name: str) -> None:
    label = task.card.label
    if column_key(name) in map(column_key, (label.column, *label.votes)):
        raise InputError(
            f"column:{name} holds the labels themselves; name a column of guesses that were made without them."
        )
