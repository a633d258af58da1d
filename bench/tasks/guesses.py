"""Reads what a user knows about the classes beside the labels: a codebook, or a column of guesses or controls."""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from functools import partial
from pathlib import Path
from typing import Any, Literal

import numpy as np

from bench.errors import InputError
from bench.storage import digest
from bench.tables.cells import TableSource, cell_text, is_number, numbers_in, probability
from bench.tables.layout import NoSuchColumn, column_key, column_positions
from bench.tables.reading import read_table, table_in_memory, wanted_cells
from bench.tasks.card import Card, Phrasing
from bench.tasks.labels import MANY_NUMBERS, MAX_CLASSES, is_missing_code, listed
from bench.tasks.reader import OTHER, Reader
from bench.tasks.rows import class_name
from bench.tasks.sheet import CORPUS_FILE
from bench.tasks.task import Task

COLUMNS = ("label", "description")
MAX_DESCRIPTION = 5000
ALIKE = 0.8
"""Two class names with at least this `difflib` ratio may be one name, misspelt."""


@dataclass(frozen=True)
class Codebook:
    descriptions: Mapping[str, str]
    """Each class's description. A class such as "neutral" may be listed with an empty one."""
    name: str
    """The name of its file, without the folder."""

    @property
    def digest(self) -> str:
        return digest({name: text for name, text in self.descriptions.items() if text})[:16]

    def of(self, classes: Sequence[str]) -> list[str]:
        return [self.descriptions.get(name, "") for name in classes]


def _codebook(rows: Iterable[tuple[str, Sequence[str]]], name: str) -> Codebook:
    """Makes a codebook from each row's place, label and description."""
    descriptions: dict[str, str] = {}
    for place, (label, description) in rows:
        label = class_name(label)
        description = " ".join(description.split())
        if label.startswith("```"):
            # A table that was pasted from a chat keeps its fence.
            continue
        if not label and description:
            raise InputError(f"{place} has a description and no label.")
        if label in descriptions:
            raise InputError(f"{place} describes the class '{label[:40]}' a second time; keep one description.")
        if len(description) > MAX_DESCRIPTION:
            raise InputError(f"{place} has a description over the limit of {MAX_DESCRIPTION:,} characters.")
        if label:
            descriptions[label] = description
        if len(descriptions) > MAX_CLASSES:
            raise InputError(f"{name} has over the limit of {MAX_CLASSES} classes.")
    if not any(descriptions.values()):
        raise InputError(f"{name} describes no class; a codebook has a row with a label and a description for each.")
    return Codebook(descriptions, name)


def read_codebook(given: Any, encoding: str | None = None) -> Codebook:
    """Reads a codebook from a file, a data frame or `{label: description}`."""
    if isinstance(given, Mapping):
        return _codebook((("The codebook", (str(key), str(text or ""))) for key, text in given.items()), "The codebook")
    try:
        return _read_table(given, encoding)
    except NoSuchColumn as error:
        raise InputError(
            f"{error} Rename the codebook's column of classes to 'label', "
            "and its column of descriptions to 'description'."
        ) from error


def _read_table(given: Any, encoding: str | None) -> Codebook:
    if isinstance(given, str | Path):
        path = Path(given).expanduser()
        if not path.is_file():
            raise InputError(f"There is no file {path}.")
        source = TableSource(file=path.name, encoding=encoding)
        name = path.name
        records = read_table(path, COLUMNS, source, encoding_option="--codebook-encoding")
    else:
        name = "The codebook"
        records = wanted_cells(table_in_memory(given, COLUMNS, "codebook"), COLUMNS, "codebook")
    return _codebook(((f"{name}, line {line},", cells) for line, cells in records), name)


def codebook_of(card: Card) -> Codebook | None:
    rows = ((f"The card of {card.id}", pair) for pair in card.codebook.items())
    return _codebook(rows, f"The card of {card.id}") if card.codebook else None


def codebook_for(task: Task, given: Codebook | None) -> Codebook:
    if len(task.card.text) > 1:
        raise InputError(f"A codebook describes single texts, and {task.id} is about pairs; use --probe linear there.")
    if not (codebook := given or codebook_of(task.card)):
        raise InputError(f"{task.id} has no descriptions of its classes; give a table of them with --codebook.")
    return codebook


def uncoded_classes(codebook: Codebook, task: Task, coded: Sequence[str]) -> list[str]:
    """The classes that are described and have no row yet. They can still be predicted."""
    uncoded = sorted(set(codebook.descriptions) - set(coded))
    undescribed = [name for name in coded if name not in codebook.descriptions]
    for name in uncoded:
        if close := get_close_matches(name, undescribed, 1, ALIKE):
            raise InputError(
                f"{codebook.name} has the class '{name[:40]}', and the coded rows have '{close[0][:40]}'. If they are "
                "the same, spell them alike; if not, add the second to the codebook."
            )
    if not any(codebook.of(coded)):
        raise InputError(
            f"{codebook.name} describes {listed(uncoded, 3)} and none of the coded classes, such as "
            f"{listed(coded, 3)}; use the same labels in both."
        )
    if task.card.kept_labels:
        return []
    if uncoded and not task.is_own:
        raise InputError(f"{codebook.name} has the class {listed(uncoded)}, which {task.id} does not have.")
    return uncoded


def phrasings_for(card: Card, classes: Sequence[str]) -> list[Phrasing]:
    """Returns the card's phrasings, with their words in the order of these classes."""
    own_names = card.attribute.classes if card.attribute else {}
    ordered = []
    for phrasing in card.phrasings:
        words = {class_name(own_names.get(name, name)): word for name, word in phrasing.words.items()}
        ordered.append(phrasing.model_copy(update={"words": {name: words[name] for name in classes}}))
    return ordered


def digest_of(phrasings: Sequence[Phrasing]) -> str:
    """Hashes all that a model is shown. Class names are not shown, so tasks with other names share their answers."""
    return digest(
        [[phrasing.question, phrasing.reply, phrasing.reply_alone, *phrasing.words.values()] for phrasing in phrasings]
    )[:16]


_YES = ("1", "true", "yes")
_MARKUP = " *_`\"'“”‘’[]"


def _probability_or_zero(place: str, column: str, cell: str) -> float:
    """Reads a probability. A blank is 0, since a table may list only the likeliest classes."""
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
        class_columns = [f"{name.rstrip('_')}_{label}" for label in classes]
        left_out = None
        if task and task.card.kept_labels:
            labels = Reader(task).beside_texts(task.card.label.column)
            left_out = {class_name(label) for _, label in labels} - set(classes)
        return cls(
            class_columns if not has_columns([name]) and has_columns(class_columns) else [name], classes, left_out
        )

    def _plain(self, cell: object) -> str:
        """Strips the markup and full stop that a chat model puts round its answer. Empty where there is no guess."""
        text = class_name(cell_text(cell))
        if text not in self.classes:
            text = text.lstrip(_MARKUP).rstrip(f"{_MARKUP}.!,;:")
        return "" if text not in self.classes and is_missing_code(text) else text

    def probabilities(self, cells: Sequence[object], place: str) -> np.ndarray:
        """Turns a row's cells into probabilities. Where there is no guess, they are equal for all classes."""
        values = list(map(self._plain, cells))
        weights = np.zeros(len(self.classes))
        if len(values) > 1:
            weights = np.array(list(map(partial(_probability_or_zero, place), self.columns, values)))
        elif values[0]:
            weights = self._of_one_guess(values[0], place)
        return weights / weights.sum() if weights.any() else np.full(len(weights), 1 / len(weights))

    def _of_one_guess(self, guess: str, place: str) -> np.ndarray:
        classes = self.classes
        heading = f" {column_key(self.columns[0])}"
        chance = probability(guess)
        named = [name for name in classes if heading.endswith(f" {column_key(name)}")]
        # In a column such as p_0, the value 1 is a probability and not the class 1.
        is_probability = chance is not None and named and re.search(r" p(rob\w*)? ", heading)
        if guess in classes and not is_probability:
            return np.eye(len(classes))[classes.index(guess)]
        # Of the classes 1 and 2, neither is known to mean "yes", and a guess of 0 may just be counted from 0.
        meant_classes = named or [name for name in classes if name in _YES and "2" not in classes]
        if chance is not None and len(classes) == 2 and len(meant_classes) == 1:
            return np.array([chance if name in meant_classes else 1 - chance for name in classes])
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
class ColumnValues:
    kind: Literal["guesses", "numbers", "categories"]
    values: np.ndarray
    """[row][class] probabilities, or [row][1] ranks or categories' numbers."""
    guesses: Guesses | None = None
    later_names: Sequence[str] = field(default=(), compare=False)
    """The columns of the corpus that is to be labelled."""

    def of_later(self, rows: Sequence[Sequence[object]]) -> np.ndarray:
        """Reads the guesses in rows of the corpus that is to be labelled, as [row][class] probabilities."""
        assert self.guesses
        positions = column_positions(self.later_names, self.guesses.columns, "the corpus")
        return np.array([self.guesses.probabilities([row[index] for index in positions], "The corpus") for row in rows])


def _corpus_beside_sheet(sheet: Reader) -> Reader | None:
    """Opens the corpus that the sheet names, to which guesses may have been added after the sheet was drawn."""
    name = next((Path(cell).name for _, cell in sheet.beside_texts(CORPUS_FILE) if cell), None)
    path = sheet.paths[0]
    if not name or not path or not path.with_name(name).is_file():
        return None
    card = sheet.task.card.model_copy(update={"sources": [TableSource(file=str(path.with_name(name).absolute()))]})
    return Reader(replace(sheet.task, card=card))


def guesses_in(task: Task, name: str, classes: Sequence[str], rows: Sequence[tuple[str, ...]]) -> ColumnValues:
    """Reads the guesses for the rows with these texts.

    A text that stands in several rows gets the mean of their guesses.
    """
    reader = Reader(task)
    wanted = set(rows)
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
    return ColumnValues("guesses", np.array([np.mean(by_texts[texts], axis=0) for texts in rows]), guesses)


def control_in(task: Task, typed: str, rows: Sequence[tuple[str, ...]]) -> ColumnValues:
    """Reads a control column, named as `NAME`, `NAME:numbers` or `NAME:categories`."""
    name, _, kind = typed.rpartition(":")
    if kind not in ("numbers", "categories"):
        name = typed
        kind = ""
    check_is_not_the_answer(task, name)
    first: dict[tuple[str, ...], str] = {}
    for _, texts, (cell,) in Reader(task).cells([name]):
        first.setdefault(texts, cell)
    cells = [first[texts] for texts in rows]
    distinct = set(filter(None, cells))
    words = sorted(cell for cell in distinct if not is_number(cell) and not is_missing_code(cell))
    if kind == "categories" or (not kind and (words or len(distinct) <= MANY_NUMBERS)):
        return ColumnValues("categories", np.unique(list(map(class_name, cells)), return_inverse=True)[1][:, None])
    if words:
        raise InputError(f"The column '{name}' holds {listed(words, 3)}, so it cannot be read as numbers.")
    numbers = numbers_in(distinct, name)
    if not kind and all(number.is_integer() for number in numbers.values()):
        raise InputError(
            f"The column '{name}' holds whole numbers, which could be quantities or ids. Say which, with "
            f"--control column:{name}:numbers or --control column:{name}:categories."
        )
    # Ranks are the same in any unit. What is missing ranks below all numbers, where the probe can tell it from them.
    ranks = np.unique([numbers.get(cell, -np.inf) for cell in cells], return_inverse=True)[1]
    return ColumnValues("numbers", ranks[:, None])


def check_is_not_the_answer(task: Task, name: str) -> None:
    label = task.card.label
    if column_key(name) in map(column_key, (label.column, *label.votes)):
        raise InputError(
            f"column:{name} holds the labels themselves; name a column of guesses that were made without them."
        )
