"""The coded rows that a probe learns from: all of them, with no split."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from statistics import median_low

import numpy as np
from scipy.stats import hypergeom

from bench.cards.catalog import card_files
from bench.cards.task import Task, builtin_task
from bench.data.dataset import Dataset, prepare
from bench.data.labels import FEW_ROWS, classes_in_one_group, listed
from bench.data.layout import column_key
from bench.data.near_duplicates import SetFinder, keep_together, sets_of
from bench.data.reading import OTHER, Given, Reader, files_of
from bench.data.rows import Row, key_of
from bench.data.sources import missing_sources
from bench.data.splits import fingerprint
from bench.data.votes import Votes, notes_on, votes_by_text
from bench.errors import InputError
from bench.labelling.code_next import offered_rows
from bench.labelling.corpus import Corpus, text_id
from bench.labelling.locating import locate
from bench.labelling.sheet import ORDER, Design, drawing_order, places_by_line
from bench.storage import file_digest

HOW_TO_GET_SHARES = (
    "For each class's share of the corpus, code a sheet from `bench sample`; or, if these rows were drawn from it at "
    "random, pass --random-sample."
)
MOST_SKIPPED = 0.05
FEWEST_COPIES = 10
SURELY_PASSED_OVER = 0.001
FEWEST_UNITS = 5
ROWS_SEARCHED = 50_000
FEWEST_IN_CORPUS = 3
LEAST_EXPECTED_IN_SAMPLE = 0.25
"""Copies of a text that is rarer than this come from joining files or from coding twice, and not from sampling."""


@dataclass(frozen=True)
class Coded:
    dataset: Dataset
    text_ids: np.ndarray
    is_sampled: np.ndarray
    """For each row, whether it counts towards the shares. Those from --code-next only teach."""
    positions: np.ndarray
    """Each row's place in the corpus, or −1."""
    groups: np.ndarray
    """Each row's group of `--by`, or −1."""
    unlabelled_ids: np.ndarray
    """Those of the corpus's texts that she passed over, such as "[deleted]"."""
    design: Design | None = None
    why_no_sample: str | None = None
    """Why the rows are not known to be a random sample of the corpus."""

    @property
    def pools_a_few_others(self) -> bool:
        """Whether --keep-labels left only a few stray rows to learn as `other`, which must not count in macro-F1."""
        others = sum(row.label == OTHER for row in self.dataset.rows)
        return OTHER not in self.dataset.label_counts and 0 < others < FEW_ROWS and len(self.dataset.classes) > 2


def no_coded_rows(classes: Sequence[str], corpus: Corpus) -> Coded:
    none, why_not = np.zeros(0, int), "No row is coded. For shares and a macro-F1, code a sheet from `bench sample`."
    dataset = _dataset([], {}, 0, [])
    return Coded(
        replace(dataset, uncoded_classes=classes), none, none > 0, none, none, placeholders(corpus, none), None, why_not
    )


def _dataset(rows: list[Row], counts: dict[str, int], dropped: int, notes: list[str]) -> Dataset:
    splits = {"train": rows, "validation": [], "test": []}
    return Dataset(splits, counts, dropped, notes, fingerprint(splits))


def _learnt_rows(task: Task, given: Given, rows: list[Row], notes: list[str]) -> Dataset:
    rows = [row if row.label in given.label_counts else row._replace(label=OTHER) for row in rows]
    if given.other_classes:
        notes.append(f"the classes that are not kept are learnt together, as '{OTHER}'")
    return _dataset(rows, given.label_counts, given.dropped, notes + classes_in_one_group(task.card, rows))


def check_can_teach(task: Task, dataset: Dataset) -> list[str]:
    """Without guesses, the coded rows are all that there is to learn from. Returns notes on them."""
    if len(dataset.classes) < 2 or len({row.group or row.key for row in dataset.rows}) < FEWEST_UNITS:
        raise InputError(
            f"{task.id} needs two classes and {FEWEST_UNITS} distinct texts or groups ({'; '.join(dataset.notes)})."
        )
    counts = Counter(row.label for row in dataset.rows)
    lone = [label for label in dataset.classes if counts[label] == 1]
    return (
        [f"only one row has {listed(lone)}, which macro-F1 leaves out; code more, or use --keep-labels"] if lone else []
    )


def placeholders(corpus: Corpus, coded_ids: np.ndarray) -> np.ndarray:
    """The ids of texts such as "[deleted]": so frequent that a random sample would hold them, and yet never coded.

    She passed over them, so nothing says what they mean, and they are no part of what she studies.
    """
    ids, copies = corpus.distinct
    is_uncoded = ~np.isin(ids, coded_ids)
    candidates = is_uncoded & (copies >= FEWEST_COPIES)
    chance_of_none = (
        hypergeom.pmf(0, corpus.texts + len(coded_ids), copies[candidates], len(coded_ids))
        if len(coded_ids)
        else np.ones(candidates.sum())
    )
    found = np.union1d(
        ids[candidates][chance_of_none < SURELY_PASSED_OVER], ids[is_uncoded & np.isin(ids, list(corpus.missing_codes))]
    )
    # A corpus of nothing else is simply unlike the coded rows.
    return found if len(found) < len(ids) else found[:0]


def from_sheet(task: Task, given: Given, corpus: Corpus, design: Design) -> Coded:
    """One row for each that was drawn and coded, and then any that she added to the sheet."""
    design.check_is_of(corpus, task.id)
    drawn, reader = drawing_order(corpus, design.seed), Reader(task, files_of(task), has_company=True)
    orders, by_order, added = places_by_line(task, corpus, drawn), defaultdict[int, list[Row]](list), list[Row]()
    lines = defaultdict[str, list[tuple[str, int]]](list)
    in_corpus = corpus.rows_at(drawn[list(orders.values())].tolist())
    for _, name, line, row in [*reader.located_rows(every_vote=True), *reader.other_classes]:
        if line in orders:
            texts = in_corpus[drawn[orders[line]]].texts
            row = row._replace(key=key_of(texts), texts=texts)
        # Rows were drawn one by one, so an author's other rows are in the sample as they are in the corpus.
        (by_order[orders[line]] if line in orders else added).append(row._replace(group=""))
        lines[row.key].append((name, line))
    coded_orders = sorted(by_order)
    votes = [Votes(sorted(by_order[order])) for order in coded_orders]
    sampled_ids = corpus.text_ids[drawn[coded_orders]]
    extra = [each for each in votes_by_text(added) if text_id(each.copies[0].texts) not in sampled_ids]
    rows = list(_majorities([*votes, *extra]))
    ids = np.array([*sampled_ids, *(text_id(row.texts) for row in rows[len(votes) :])], np.int64)

    notes = [note for note in given.notes if "rows with no label" not in note]
    notes += notes_on([*votes, *extra], lines, "take those labels in turn until then")
    if extra:
        notes.append(f"{len(extra):,} rows were not drawn by `bench sample`; they teach the probe, and are not counted")
    passed = np.setdiff1d(np.arange(max(coded_orders, default=-1) + 1), coded_orders)
    passed_ids = corpus.text_ids[drawn[passed]]
    unlabelled = np.intersect1d(placeholders(corpus, ids), [*passed_ids, *corpus.missing_codes]).astype(np.int64)
    skipped, why_not = passed[~np.isin(passed_ids, unlabelled)], None
    listing = f"{ORDER} {', '.join(map(str, skipped[:30] + 1))}{' and more' if len(skipped) > 30 else ''}"
    if len(skipped) > MOST_SKIPPED * (len(skipped) + len(votes)):
        why_not = (
            f"There are no shares, since {len(skipped):,} rows were skipped before the last coded one, and the hard "
            f"cases may be among them. Code them: {listing}."
        )
    elif len(skipped):
        notes.append(f"{len(skipped):,} rows were skipped before the last coded one: {listing}")

    positions = np.append(drawn[coded_orders], _first_places(corpus, ids[len(votes) :])).astype(int)
    groups = np.where(positions >= 0, corpus.groups.of_rows[positions], -1)
    is_sampled = np.arange(len(rows)) < len(votes)
    return Coded(
        _learnt_rows(task, given, rows, notes), ids, is_sampled, positions, groups, unlabelled, design, why_not
    )


def _first_places(corpus: Corpus, ids: np.ndarray) -> np.ndarray:
    places = np.flatnonzero(np.isin(corpus.text_ids, ids))[::-1]
    first = dict(zip(corpus.text_ids[places].tolist(), places.tolist(), strict=True))
    return np.array([first.get(its_id, -1) for its_id in ids.tolist()], int)


def from_own_file(task: Task, given: Given, corpus: Corpus, is_random_sample: bool) -> Coded:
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
    pool.sort()
    ids = np.array([text_id(row.texts) for row in pool], np.int64)
    was_offered = np.isin(ids, list(offered_rows(task, ids.tolist())))
    if was_offered.any():
        notes.append(f"{was_offered.sum():,} rows came from --code-next; they teach the probe, and are not counted")

    why_not = None if is_random_sample else HOW_TO_GET_SHARES
    if is_random_sample and given.is_filtered:
        why_not = (
            "There are no shares, since --where chose among the coded rows. If those that are left are a random "
            "sample of this corpus all the same, save them as a file of their own."
        )
    positions, groups = locate(task, corpus, pool, ids)
    dataset = _learnt_rows(task, given, pool, notes)
    return Coded(dataset, ids, ~was_offered, positions, groups, placeholders(corpus, ids), None, why_not)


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


def refuse_author_tasks(task: Task) -> None:
    digests = {file_digest(path) for path in files_of(task) if path}
    names = {path.name.lower() for path in files_of(task) if path}
    for card in (builtin_task(name).card for name in card_files()):
        is_its_file = any(source.sha256 in digests for source in card.sources)
        # A file that is not pinned is known by its name, which her own file may share.
        has_its_names = column_key(card.label.column) == column_key(task.card.label.column) and any(
            not source.sha256 and str(source.file).rsplit("/", 1)[-1].lower() in names for source in card.sources
        )
        if card.role == "sociodemographic" and (is_its_file or has_its_names or _is_its_frame(task, card.id)):
            raise InputError(
                f"These are the rows of {card.id}, a task about authors. sociobench measures models with them, and "
                "does not use them to guess at people; `bench label` takes a file that you have coded."
            )


def _is_its_frame(task: Task, name: str) -> bool:
    """A data frame has no checksum, so it is known by its texts, where the task's own files are here."""
    shipped = builtin_task(name)
    same_labels = column_key(shipped.card.label.column) == column_key(task.card.label.column)
    if not task.in_memory or not same_labels or missing_sources(shipped):
        return False
    theirs = {row.texts for row in prepare(shipped).rows}
    hers = [texts in theirs for _, texts, _ in Reader(task, files_of(task)).cells([])]
    return sum(hers) > len(hers) / 2
