"""What `column:NAME` reads from a user's table: guesses at the class, or for a control any numbers or categories."""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Literal

import numpy as np

from bench.cards.schema import Source
from bench.cards.task import Task
from bench.data.cells import cell_text
from bench.data.labels import MANY_NUMBERS, is_missing_code, listed
from bench.data.layout import column_key, column_positions
from bench.data.numbers import is_number, numbers_in, probability
from bench.data.reading import OTHER, Reader, files_of
from bench.data.rows import class_name
from bench.data.sheet import CORPUS_FILE
from bench.errors import InputError

_YES = ("1", "true", "yes")
_MARKUP = " *_`\"'“”‘’[]"


def _probability_or_zero(place: str, column: str, cell: str) -> float:
    """Where only the likeliest classes are listed, the others are blank."""
    if (chance := probability(cell or "0")) is None:
        raise InputError(f"{place}: '{cell[:40]}' in '{column}' is not a probability, from 0 to 1.")
    return chance


@dataclass(frozen=True)
class Guesses:
    """How to read a row's guess: as a class, as one of two classes' probability, or as one for each class."""

    columns: Sequence[str]
    classes: Sequence[str]
    left_out: Collection[str] | None
    """With --keep-labels, the coded labels that are not kept. A guess can then rightly be none of `classes`."""

    @classmethod
    def named(
        cls, name: str, has_columns: Callable[[Sequence[str]], bool], classes: Sequence[str], task: Task | None
    ) -> "Guesses":
        for_each = [f"{name.rstrip('_')}_{label}" for label in classes]
        left_out = None
        if task and task.card.kept_labels:
            labels = Reader(task, files_of(task)).beside_texts(task.card.label.column)
            left_out = {class_name(label) for _, label in labels} - set(classes)
        return cls(for_each if not has_columns([name]) and has_columns(for_each) else [name], classes, left_out)

    def _plain(self, cell: object) -> str:
        """Without the markup and full stop that a chat model puts round its answer. Empty where there is no guess."""
        text = class_name(cell_text(cell))
        if text not in self.classes:
            text = text.lstrip(_MARKUP).rstrip(f"{_MARKUP}.!,;:")
        return "" if text not in self.classes and is_missing_code(text) else text

    def probabilities(self, cells: Sequence[object], place: str) -> np.ndarray:
        """Equal for all classes where there is no guess."""
        values = list(map(self._plain, cells))
        weights = np.zeros(len(self.classes))
        if len(values) > 1:
            weights = np.array(list(map(partial(_probability_or_zero, place), self.columns, values)))
        elif values[0]:
            weights = self._of_one_guess(values[0], place)
        return weights / weights.sum() if weights.any() else np.full(len(weights), 1 / len(weights))

    def _of_one_guess(self, guess: str, place: str) -> np.ndarray:
        classes, heading, chance = self.classes, f" {column_key(self.columns[0])}", probability(guess)
        named = [name for name in classes if heading.endswith(f" {column_key(name)}")]
        # In a column such as p_0, the value 1 is a probability and not the class 1.
        is_probability = chance is not None and named and re.search(r" p(rob\w*)? ", heading)
        if guess in classes and not is_probability:
            return np.eye(len(classes))[classes.index(guess)]
        about = named or [name for name in classes if name in _YES]
        if chance is not None and len(classes) == 2 and len(about) == 1:
            return np.array([chance if name in about else 1 - chance for name in classes])
        # "The topic is health" must not pass for some other class.
        mentions_a_class = any(
            re.search(rf"(?<!\w){re.escape(name)}(?!\w)", guess) for name in classes if name != OTHER
        )
        if self.left_out is not None and (guess in self.left_out or (chance is None and not mentions_a_class)):
            return np.array([float(name == OTHER) for name in classes])
        raise InputError(
            f"{place}: the guess '{guess[:40]}' in '{self.columns[0]}' is none of the classes {listed(classes)}. "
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


def _corpus_beside_sheet(sheet: Reader) -> Reader | None:
    """Guesses may have been added to the corpus after the sheet was drawn. The sheet names that file."""
    name = next((Path(cell).name for _, cell in sheet.beside_texts(CORPUS_FILE) if cell), None)
    path = sheet.paths[0]
    if not name or not path or not path.with_name(name).is_file():
        return None
    card = sheet.task.card.model_copy(update={"sources": [Source(file=name)]})
    return Reader(replace(sheet.task, card=card), [path.with_name(name)])


def guesses_in(task: Task, name: str, classes: Sequence[str], rows: Sequence[tuple[str, ...]]) -> Column:
    """For the rows with these texts. A text that stands in several rows gets the mean of their guesses."""
    reader, wanted = Reader(task, files_of(task)), set(rows)
    check_is_not_the_answer(task, name)
    guesses = Guesses.named(name, reader.has_columns, classes, task)
    if not reader.has_columns(guesses.columns) and (corpus := _corpus_beside_sheet(reader)):
        reader = corpus
        guesses = Guesses.named(name, reader.has_columns, classes, task)
    by_texts = defaultdict[tuple[str, ...], list[np.ndarray]](list)
    for place, texts, cells in reader.cells(guesses.columns):
        if texts in wanted:
            by_texts[texts].append(guesses.probabilities(cells, str(place)))
    if len(by_texts) < len(wanted):
        raise InputError(f"column:{name} is in the corpus alone, which lacks some coded texts; copy it into {task.id}.")
    return Column("guesses", np.array([np.mean(by_texts[texts], axis=0) for texts in rows]), guesses)


def control_in(task: Task, typed: str, rows: Sequence[tuple[str, ...]]) -> Column:
    """From `NAME`, `NAME:numbers` or `NAME:categories`."""
    name, _, kind = typed.rpartition(":")
    if kind not in ("numbers", "categories"):
        name, kind = typed, ""
    check_is_not_the_answer(task, name)
    first: dict[tuple[str, ...], str] = {}
    for _, texts, (cell,) in Reader(task, files_of(task)).cells([name]):
        first.setdefault(texts, cell)
    cells = [first[texts] for texts in rows]
    distinct = set(filter(None, cells))
    words = sorted(cell for cell in distinct if not is_number(cell) and not is_missing_code(cell))
    if kind == "categories" or (not kind and (words or len(distinct) <= MANY_NUMBERS)):
        return Column("categories", np.unique(list(map(class_name, cells)), return_inverse=True)[1][:, None])
    if words:
        raise InputError(f"The column '{name}' holds {listed(words, 3)}, so it cannot be read as numbers.")
    numbers = numbers_in(distinct, name)
    if not kind and all(number.is_integer() for number in numbers.values()):
        raise InputError(
            f"The column '{name}' holds whole numbers, which could be quantities or ids. Say which, with "
            f"--control column:{name}:numbers or --control column:{name}:categories."
        )
    # What is missing stands below all numbers, where the probe can tell it from them.
    below = min(numbers.values(), default=0) - 1
    return Column("numbers", np.array([[numbers.get(cell, below)] for cell in cells]))


def check_is_not_the_answer(task: Task, name: str) -> None:
    label = task.card.label
    if column_key(name) in map(column_key, (label.column, *label.votes)):
        raise InputError(
            f"column:{name} holds the labels themselves; name a column of guesses that were made without them."
        )
