"""A codebook: what each class means, from a user's table or from a card."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from bench.cards.schema import Card, Phrasing, Source
from bench.cards.task import Task
from bench.data.labels import MAX_CLASSES, listed
from bench.data.layout import NoSuchColumn
from bench.data.rows import class_name
from bench.data.tables import read_table, wanted_cells
from bench.data.typed_tables import table_in_memory
from bench.errors import InputError
from bench.storage import digest

COLUMNS = ("label", "description")
MAX_DESCRIPTION = 5000
ALIKE = 0.8


@dataclass(frozen=True)
class Codebook:
    descriptions: Mapping[str, str]
    """By class. A class may be listed with an empty one, such as "neutral"."""
    name: str
    """Of its file, without the folder."""

    @property
    def digest(self) -> str:
        return digest({name: text for name, text in self.descriptions.items() if text})[:16]

    def of(self, classes: Sequence[str]) -> list[str]:
        return [self.descriptions.get(name, "") for name in classes]


def _codebook(rows: Iterable[tuple[str, Sequence[str]]], name: str) -> Codebook:
    """From each row's place, and its label and description."""
    descriptions: dict[str, str] = {}
    for place, (label, description) in rows:
        label, description = class_name(label), " ".join(description.split())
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
    """From a file, a data frame or `{label: description}`."""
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
        source = Source(file=path.name, encoding=encoding)
        name, records = path.name, read_table(path, COLUMNS, source, encoding_option="--codebook-encoding")
    else:
        name, records = "The codebook", wanted_cells(table_in_memory(given, COLUMNS, "codebook"), COLUMNS, "codebook")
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
    """The card's phrasings, with their words in the order of these classes."""
    own_names = card.attribute.classes if card.attribute else {}
    ordered = []
    for phrasing in card.phrasings:
        words = {class_name(own_names.get(name, name)): word for name, word in phrasing.words.items()}
        ordered.append(phrasing.model_copy(update={"words": {name: words[name] for name in classes}}))
    return ordered


def digest_of(phrasings: Sequence[Phrasing]) -> str:
    """Of all that a model is shown. The classes' names are not shown, so tasks with other names share their answers."""
    return digest([[each.question, each.reply, each.reply_alone, *each.words.values()] for each in phrasings])[:16]
