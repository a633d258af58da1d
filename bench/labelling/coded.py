"""The coded rows that a probe learns from: all of them, with no split."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from bench.cards.catalog import card_files
from bench.cards.task import Task, builtin_task
from bench.data.dataset import Dataset
from bench.data.labels import classes_in_one_group, listed
from bench.data.layout import column_key
from bench.data.near_duplicates import keep_together
from bench.data.reading import OTHER, Given, files_of, read_rows
from bench.data.rows import Row
from bench.data.splits import fingerprint
from bench.data.votes import Votes, notes_on, usual_coders, votes_by_text
from bench.errors import InputError
from bench.labelling.code_next import offered_rows
from bench.labelling.corpus import Corpus, text_id
from bench.storage import file_digest

FEWEST_UNITS = 5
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


def read_given(task: Task) -> Given:
    _refuse_author_tasks(task)
    return read_rows(task, files_of(task), has_company=True, learns_other=True)


def settle(task: Task, given: Given, corpus: Corpus) -> Coded:
    """One row for each text, or for each person who gave it."""
    others = [row for rows in given.other_classes.values() for row in rows]
    votes = votes_by_text([*(row for rows in given.rows.values() for row in rows), *others])
    single, common = _apart_from_common_answers(votes, corpus)
    pool, _, alike = keep_together(list(_majorities(single)), {})
    notes = given.notes + notes_on(single, given.places, "take those labels in turn until then") + alike
    if answers := [row for each in common for row in _once_for_each_person(each, usual_coders(single))]:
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
    return Coded(task.id, dataset, np.array(ids), was_offered)


def _apart_from_common_answers(votes: Sequence[Votes], corpus: Corpus) -> tuple[list[Votes], list[Votes]]:
    """The second are answers that many people give, such as "don't know".

    Elsewhere a repeated text counts once, since its copies would flatter a score. But where the corpus repeats it
    too, the copies are part of a random sample, and the shares and the macro-F1 are wrong without them.
    """
    ids, coders = [text_id(each.copies[0].texts) for each in votes], usual_coders(votes)
    times_given = Counter[int]()
    for each, its_id in zip(votes, ids, strict=True):
        times_given[its_id] += each.times_given(coders)
    enough = max(FEWEST_IN_CORPUS, LEAST_EXPECTED_IN_SAMPLE * corpus.texts / times_given.total())
    single, common = list[Votes](), list[Votes]()
    for each, its_id, in_corpus in zip(votes, ids, corpus.copies_of(ids), strict=True):
        (common if in_corpus >= enough and times_given[its_id] > 1 else single).append(each)
    return single, common


def _majorities(votes: Sequence[Votes]) -> Iterator[Row]:
    """Leaving ties out would shrink the classes that coders differ on, so the tied labels take turns."""
    turns = Counter[tuple[str, ...]]()
    for each in votes:
        leaders = tuple(each.leaders)
        yield each.row_with(leaders[turns[leaders] % len(leaders)])
        turns[leaders] += 1


def _once_for_each_person(answer: Votes, coders: int) -> list[Row]:
    """The labels keep their proportions, since people can mean different things by the same words."""
    people = answer.times_given(coders)
    return [answer.copies[int((person + 0.5) * len(answer.copies) / people)] for person in range(people)]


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
