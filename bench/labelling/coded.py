"""The coded rows that a probe learns from: all of them, with no split."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from statistics import median_low

import numpy as np

from bench.cards.catalog import card_files
from bench.cards.task import Task, builtin_task
from bench.data.dataset import Dataset
from bench.data.labels import classes_in_one_group, listed
from bench.data.layout import column_key
from bench.data.near_duplicates import SetFinder, keep_together, sets_of
from bench.data.reading import OTHER, Given, files_of, read_rows
from bench.data.rows import Row
from bench.data.splits import fingerprint
from bench.data.votes import Votes, notes_on, votes_by_text
from bench.errors import InputError
from bench.labelling.code_next import offered_rows
from bench.labelling.corpus import Corpus, text_id
from bench.storage import file_digest

FEWEST_UNITS = 5
ROWS_SEARCHED = 50_000
FEWEST_IN_CORPUS = 3
LEAST_EXPECTED_IN_SAMPLE = 0.25
"""Copies of a text that is rarer than this come from joining files or from coding twice, and not from sampling."""


@dataclass(frozen=True)
class Coded:
    name: str
    dataset: Dataset
    text_ids: np.ndarray
    was_offered: np.ndarray
    """For each row, whether it came from --code-next."""
    is_filtered: bool = False
    """Whether --where left out coded rows."""


def read_given(task: Task) -> Given:
    _refuse_author_tasks(task)
    return read_rows(task, files_of(task), has_company=True, learns_other=True)


def settle(task: Task, given: Given, corpus: Corpus) -> Coded:
    """One row for each text, or for each person who gave it."""
    others = [row for rows in given.other_classes.values() for row in rows]
    votes = votes_by_text([*(row for rows in given.rows.values() for row in rows), *others])
    coders = _coders(votes, corpus)
    single, common = _apart_from_common_answers(votes, corpus, coders)
    pool, answers = _apart_from_form_letters(list(_majorities(single)), corpus)
    pool, _, alike = keep_together(pool, {})
    notes = given.notes + notes_on(single, given.places, "take those labels in turn until then") + alike
    answers += [row for at, each in enumerate(common) for row in _once_for_each_person(each, coders, at)]
    if answers:
        if pool and pool[0].group and not task.card.group:
            answers = [row._replace(group=f"copy {at}") for at, row in enumerate(answers)]
        pool += answers
        notes.append(f"kept all {len(answers):,} rows whose texts are common in {corpus.file.name} too")
    pool = sorted(row if row.label in given.label_counts else row._replace(label=OTHER) for row in pool)
    if others:
        notes.append(f"the classes that are not kept are learnt together, as '{OTHER}'")
    splits = {"train": pool, "validation": [], "test": []}
    dataset = Dataset(splits, given.label_counts, given.dropped, notes, fingerprint(splits))
    if len(dataset.classes) < 2 or len({row.group or row.key for row in pool}) < FEWEST_UNITS:
        raise InputError(
            f"{task.id} needs two classes and {FEWEST_UNITS} distinct texts or groups ({'; '.join(notes)})."
        )
    counts = Counter(row.label for row in pool)
    if lone := [label for label in dataset.classes if counts[label] == 1]:
        notes.append(f"only one row has {listed(lone)}, which macro-F1 leaves out; code more, or use --keep-labels")
    notes += classes_in_one_group(task.card, pool)
    ids = [text_id(row.texts) for row in pool]
    was_offered = np.isin(ids, list(offered_rows(task, ids)))
    if was_offered.any():
        notes.append(f"{was_offered.sum():,} rows came from --code-next; they teach the probe, and are not counted")
    return Coded(task.id, dataset, np.array(ids), was_offered, given.is_filtered)


def _coders(votes: Sequence[Votes], corpus: Corpus) -> int:
    """How many rows she has for one answer. Only a text that the corpus does not repeat can show it."""
    in_corpus = corpus.copies_of([text_id(each.copies[0].texts) for each in votes])
    rare = [len(each.copies) for each, copies in zip(votes, in_corpus, strict=True) if copies < FEWEST_IN_CORPUS]
    return median_low(rare or [1])


def _common_from(corpus: Corpus, coded_rows: int) -> float:
    return max(FEWEST_IN_CORPUS, LEAST_EXPECTED_IN_SAMPLE * corpus.texts / coded_rows)


def _apart_from_common_answers(votes: Sequence[Votes], corpus: Corpus, coders: int) -> tuple[list[Votes], list[Votes]]:
    """The second are answers that many people give, such as "don't know".

    Elsewhere a repeated text counts once, since its copies would flatter a score. But where the corpus repeats it
    too, the copies are part of a random sample, and the shares and the macro-F1 are wrong without them.
    """
    ids = [text_id(each.copies[0].texts) for each in votes]
    times_given = Counter[int]()
    for each, its_id in zip(votes, ids, strict=True):
        times_given[its_id] += each.times_given(coders)
    enough = _common_from(corpus, times_given.total())
    single, common = list[Votes](), list[Votes]()
    for each, its_id, in_corpus in zip(votes, ids, corpus.copies_of(ids), strict=True):
        (common if in_corpus >= enough and times_given[its_id] > 1 else single).append(each)
    return single, common


def _apart_from_form_letters(rows: list[Row], corpus: Corpus) -> tuple[list[Row], list[Row]]:
    """The second are near-duplicates of which the corpus has many more.

    The probe will have seen their like when it judges those, so it must also have when it judges these.
    """
    sets = sets_of(rows)
    finder = SetFinder(rows, sets)
    if not finder.sizes:
        return rows, []
    is_coded = np.isin(corpus.text_ids, [text_id(row.texts) for row in rows])
    step = 1 + len(is_coded) // ROWS_SEARCHED
    searched = islice(zip(corpus.rows(), is_coded, strict=True), 0, None, step)
    found = Counter(finder.set_of(row.texts[0]) for row, coded in searched if not coded)
    common = {name for name in finder.sizes if step * found[name] >= _common_from(corpus, len(rows))}
    return [row for row in rows if sets[row.key] not in common], [row for row in rows if sets[row.key] in common]


def _majorities(votes: Sequence[Votes]) -> Iterator[Row]:
    """Leaving ties out would shrink the classes that coders differ on, so the tied labels take turns."""
    turns = Counter[tuple[str, ...]]()
    for each in votes:
        leaders = tuple(each.leaders)
        yield each.row_with(leaders[turns[leaders] % len(leaders)])
        turns[leaders] += 1


def _once_for_each_person(answer: Votes, coders: int, turn: int) -> list[Row]:
    """The labels keep their proportions, since people can mean different things by the same words."""
    people, start = answer.times_given(coders), turn % coders
    return [
        answer.copies[min(start + person * len(answer.copies) // people, len(answer.copies) - 1)]
        for person in range(people)
    ]


def _refuse_author_tasks(task: Task) -> None:
    digests = {file_digest(path) for path in files_of(task) if path}
    names = {path.name.lower() for path in files_of(task) if path}
    for card in (builtin_task(name).card for name in card_files()):
        is_its_file = any(source.sha256 in digests for source in card.sources)
        # A file that is not pinned is known by its name, which her own file may share.
        has_its_names = column_key(card.label.column) == column_key(task.card.label.column) and any(
            not source.sha256 and str(source.file).rsplit("/", 1)[-1].lower() in names for source in card.sources
        )
        if card.role == "sociodemographic" and (is_its_file or has_its_names):
            raise InputError(
                f"These are the rows of {card.id}, a task about authors. sociobench measures models with them, and "
                "does not use them to guess at people; `bench label` takes a file that you have coded."
            )
