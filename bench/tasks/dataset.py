"""A task's prepared rows: made once from its files, checked against its card, then cached."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import count
from statistics import fmean
from typing import Any

from bench.errors import InputError
from bench.storage import digest, file_digest, remembered, text_digest
from bench.tasks.card import SPLITS, Card
from bench.tasks.catalog import reference_texts
from bench.tasks.coders import majority_rows, notes_on, votes_by_text
from bench.tasks.design import Case, read_advice, read_design, weights_in_sheet
from bench.tasks.labels import FEW_ROWS, MIN_ROWS, classes_in_one_group, listed
from bench.tasks.reader import GivenRows, files_of, read_rows
from bench.tasks.rows import Row, class_name, key_of
from bench.tasks.splits import fingerprint, split_rows
from bench.tasks.task import Task

PREPARATION_VERSION = 8


@dataclass(frozen=True)
class Dataset:
    splits: dict[str, list[Row]]
    label_counts: dict[str, int]
    """Rows of each class after filters, before duplicates are removed and the pool is subsampled."""
    dropped: int
    notes: list[str]
    fingerprint: str
    uncoded_classes: Sequence[str] = ()
    """The classes that only a codebook has."""
    weights: Mapping[str, float] = field(default_factory=dict)
    """How much a row counts in a score, by key, where that is not 1. See `bench.tasks.design`."""
    first_labels: Mapping[str, str] = field(default_factory=dict)
    """By key, the label that a row is scored against, where it was since changed on a model's advice."""
    document_column: str | None = None
    """For a sheet of whole documents, the column that names them."""

    @cached_property
    def rows(self) -> list[Row]:
        """Train, validation and test, in that order. A row's position here is its number everywhere else."""
        return [row for name in SPLITS for row in self.splits[name]]

    @cached_property
    def classes(self) -> list[str]:
        return sorted({*self.uncoded_classes, *(row.label for row in self.rows)})

    @cached_property
    def texts(self) -> list[str]:
        return list(dict.fromkeys(text for row in self.rows for text in row.texts))

    @property
    def has_groups(self) -> bool:
        return any(row.group for row in self.rows[:1])

    @property
    def sizes(self) -> dict[str, int]:
        return {name: len(self.splits[name]) for name in SPLITS}

    def summary(self) -> dict[str, Any]:
        return {
            "rows": sum(self.label_counts.values()),
            "splits": self.sizes,
            "labels": self.label_counts,
            "dropped": self.dropped,
            "fingerprint": self.fingerprint,
        }


def prepare(task: Task) -> Dataset:
    card = task.card
    paths = files_of(task)
    if all(paths):
        kind = task.builtin, task.card_path is None
        key = (
            PREPARATION_VERSION,
            kind,
            card.model_dump(),
            [file_digest(path) for path in paths if path],
            read_advice(task),
        )
        fields = remembered("rows", key, lambda: vars(_build(task)))
    else:
        fields = vars(_build(task))
    splits = {
        name: [Row(key, label, group, tuple(texts)) for key, label, group, texts in rows]
        for name, rows in fields["splits"].items()
    }
    dataset = Dataset(**fields | {"splits": splits})
    _check_expected(card, dataset)
    return dataset


def _build(task: Task) -> Dataset:
    given = read_rows(task)
    if not task.is_own:
        return _split_into_dataset(task, given, given.rows, [])
    design = read_design(task, given)
    rows, notes_on_votes = _after_votes(
        given, [split for split in given.rows if split != "train" or not design.is_random]
    )
    weights = dict(zip((case.place for case in design.cases), weights_in_sheet(task, design), strict=True))
    cases = _as_separate_rows(design.cases, given) if design.is_random else design.cases
    if design.is_random:
        rows["train"] = [case.row for case in cases]
        notes_on_votes += design.notes_on_votes
    dataset = _split_into_dataset(task, given, rows, notes_on_votes + design.notes, design.is_random)

    drawn = [weights[case.place] for case in cases if case.is_drawn]
    # With hardly a drawn row there is nothing else to score, so all rows count.
    relative = (
        {case.row.key: round(weights[case.place] / fmean(drawn), 6) for case in cases} if len(drawn) >= MIN_ROWS else {}
    )
    weights_not_one = {key: weight for key, weight in relative.items() if weight != 1}
    changed = {case.row.key: case.first_label for case in cases if case.first_label != case.row.label}
    changed = {key: label for key, label in changed.items() if label in dataset.classes}
    return replace(
        dataset,
        weights=weights_not_one,
        first_labels=changed,
        document_column=design.draw.document_column if design.draw else None,
        fingerprint=digest([dataset.fingerprint, sorted(weights_not_one.items()), sorted(changed.items())])
        if weights_not_one or changed
        else dataset.fingerprint,
    )


def _split_into_dataset(
    task: Task, given: GivenRows, rows: Mapping[str, list[Row]], notes: list[str], is_random: bool = False
) -> Dataset:
    card = task.card
    splits, removals = split_rows(card, rows, task.is_own, is_random)
    notes = given.notes + notes + removals + _check_splits(card, splits, notes + removals)
    notes += classes_in_one_group(card, (row for rows in splits.values() for row in rows))
    return Dataset(splits, given.label_counts, given.dropped, notes, fingerprint(splits))


def _as_separate_rows(cases: Sequence[Case], given: GivenRows) -> list[Case]:
    """Makes a row of each draw. A text that was drawn twice counts twice, so each further copy gets a key of its own.

    Stray classes are left out.
    """
    others = [case for case in cases if case.row.label not in given.label_counts]
    if len(others) < FEW_ROWS:
        cases = [case for case in cases if case.row.label in given.label_counts]
    copies = Counter[str]()
    separate = []
    for case in cases:
        earlier = copies[case.row.key]
        copies[case.row.key] += 1
        key = text_digest(f"{case.row.key} {earlier}") if earlier else case.row.key
        separate.append(replace(case, row=case.row._replace(key=key)))
    return separate


def _after_votes(given: GivenRows, splits: Sequence[str]) -> tuple[dict[str, list[Row]], list[str]]:
    """Gives each text its majority's label. In a test file, an answer still counts for each person who gave it."""
    rows = defaultdict[str, list[Row]](list)
    notes = []
    for split in splits:
        votes = votes_by_text([*given.rows[split], *given.other_classes.get(split, ())])
        votes = [vote for vote in votes if any(label in given.label_counts for label in vote.leaders)]
        rows[split] = majority_rows(votes, keeps_equal_answers=split != "train")
        notes += notes_on(votes, given.places, "such texts are left out")
    return rows, notes


def _check_splits(card: Card, splits: dict[str, list[Row]], removals: list[str]) -> list[str]:
    counts = {name: Counter(row.label for row in rows) for name, rows in splits.items()}
    classes = sorted(sum(counts.values(), Counter()))
    after = f" ({'; '.join(note[:300] for note in removals)})" if removals else ""
    for name in SPLITS:
        if not splits[name]:
            need = "rows, or three groups in which the same class is the commonest" if card.group else "distinct texts"
            raise InputError(f"{card.id} has too few rows to fill its {name} split{after}; it needs more {need}.")
    if len(classes) == 1:
        raise InputError(f"{card.id} has only one class left{after}; a probe needs two.")
    if untaught := [label for label in classes if not counts["train"][label]]:
        raise InputError(
            f"{card.id}: the class {listed(untaught)} has no row in the training split{after}; "
            "add examples of it, merge it with another class, or leave it out with --keep-labels."
        )
    totals = sum(counts.values(), Counter())
    if scarce := [label for label in classes if totals[label] < FEW_ROWS]:
        return [
            f"fewer than {FEW_ROWS} rows of {listed(scarce)}; so small a class has an unsure F1, which counts in "
            "macro-F1 as much as any other; --keep-labels can leave it out"
        ]
    return []


def _check_expected(card: Card, dataset: Dataset) -> None:
    actual = dataset.summary() | dataset.sizes
    for what, expected in card.expected.model_dump(exclude_none=True).items():
        if actual[what] != expected:
            raise InputError(
                f"{card.id}: its card expects {what} to be {expected}, but the data give {actual[what]}; "
                "the files or the card have changed."
            )


def stand_in(card: Card) -> Dataset | None:
    """Makes up as many rows as the card expects, of its texts' length, to plan a run before any download.

    Returns None if the card does not pin the size of each split.
    """
    sizes = {split: getattr(card.expected, split) for split in SPLITS}
    if None in sizes.values():
        return None
    classes = [class_name(name) for name in card.label.meanings] or ["a", "b"]
    prose = " ".join(reference_texts())
    prose *= card.mean_characters // len(prose) + 1
    numbers = count()

    def row(number: int) -> Row:
        # Cards with the same source get the same texts, as their real rows do.
        starts = (f"{text_digest(card.text_source)[:2]} {number * side} " for side in (1, -1)[: len(card.text)])
        texts = tuple((start + prose)[: card.mean_characters] for start in starts)
        return Row(key_of(texts), classes[number % len(classes)], "", texts)

    splits = {split: [row(next(numbers)) for _ in range(size)] for split, size in sizes.items()}
    return Dataset(splits, {}, 0, [], card.expected.fingerprint or fingerprint(splits))
