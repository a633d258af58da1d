"""Places one variable's coded rows in the corpus: where each is, and how many of the corpus's rows it stands for."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from scipy.stats import binom, hypergeom

from bench.coding.corpus import NO_TEXT, Corpus, text_id
from bench.coding.sheet import check_is_drawn_from, check_rows_are_in_place, drawing_order, to_end_of_document
from bench.errors import InputError
from bench.storage import file_digest
from bench.tables.cells import cell_text
from bench.tables.layout import column_key, column_positions
from bench.tasks.catalog import card_files
from bench.tasks.coders import CodedText
from bench.tasks.dataset import Dataset, prepare
from bench.tasks.design import Case, Design, read_design, with_labels
from bench.tasks.files import missing_sources
from bench.tasks.labels import FEW_ROWS, MIN_ROWS, classes_in_one_group, listed
from bench.tasks.reader import OTHER, GivenRows, Reader, files_of
from bench.tasks.rows import Row, class_name, key_of
from bench.tasks.sheet import ORDER, Draw
from bench.tasks.splits import fingerprint, keep_together
from bench.tasks.task import Task, builtin_task

NOT_IN_CORPUS = -1
NO_GROUP = -1
MOSTLY = 0.95
"""If at least this share of a sample's rows is found in the corpus, the sample counts as part of it."""


def _positions_by_id(task: Task, corpus: Corpus, cases: Sequence[Case]) -> list[int]:
    name = str(task.card.id_column)
    (column,) = column_positions(corpus.names, [name], corpus.file.name)
    wanted = {case.id for case in cases} - {""}
    position_of: dict[str, int] = {}
    for position, row in enumerate(corpus.rows()):
        row_id = class_name(cell_text(row.values[column]))
        if row_id in wanted and position_of.setdefault(row_id, position) != position:
            raise InputError(
                f"{corpus.file.name}, line {row.line}, repeats the id '{row_id[:40]}' in '{name}'; --id-column "
                "must name a column in which every row has an id of its own."
            )
    matched = [case for case in cases if case.id in position_of]
    unlike = [case for case in matched if text_id(case.row.texts) != corpus.text_ids[position_of[case.id]]]
    if len(unlike) > (1 - MOSTLY) * len(matched):
        raise InputError(
            f"{len(unlike):,} coded rows have another text than the row of {corpus.file.name} with their '{name}' (the "
            f"first: {unlike[0].place}). --id-column must mean the same in both files."
        )
    return [position_of.get(case.id, NOT_IN_CORPUS) for case in cases]


def _positions_by_text(corpus: Corpus, cases: Sequence[Case], groups: np.ndarray | None) -> list[int]:
    """Finds each case by its text. Any copy of a text is as likely to have been drawn, so one is taken at random."""

    def words(texts: Sequence[str]) -> tuple[str, ...]:
        # A line break within a text may be saved differently in the two files.
        return tuple(" ".join(text.split()) for text in texts)

    is_candidate = np.isin(corpus.text_ids, [text_id(case.row.texts) for case in cases])
    copies = defaultdict[tuple[tuple[str, ...], int], list[int]](list)
    for position, row in enumerate(corpus.rows()):
        if is_candidate[position]:
            copies[words(row.texts), 0 if groups is None else corpus.groups.of_rows[position]].append(position)
    random = np.random.default_rng(0)
    positions = []
    for index, case in enumerate(cases):
        free = copies[words(case.row.texts), 0 if groups is None else groups[index]]
        positions.append(free.pop(random.integers(len(free))) if free else NOT_IN_CORPUS)
    return positions


def _groups_in_coded_file(task: Task, corpus: Corpus, cases: Sequence[Case]) -> np.ndarray | None:
    """Reads each case's group from the coded file. Returns None if that file lacks the columns of `--by`."""
    names = [column.name for column in corpus.groups.columns]
    cells = {place: cells for place, _, cells in Reader(task, has_second_file=True).cells_if_present(names)}
    if not names or not cells:
        return None
    return np.array(corpus.groups.numbers_of([cells[case.place] for case in cases], task.id))


def locate(task: Task, corpus: Corpus, cases: Sequence[Case]) -> tuple[np.ndarray, np.ndarray]:
    """Returns each case's position in the corpus, and its group of `--by`."""
    own_groups = _groups_in_coded_file(task, corpus, cases)
    if task.card.id_column:
        positions = np.array(_positions_by_id(task, corpus, cases))
    else:
        positions = np.array(_positions_by_text(corpus, cases, own_groups))
        if (positions >= 0).mean() < MOSTLY:
            # A common answer is found in any corpus, whether or not the person who gave it here is in it.
            positions[corpus.copies_of([text_id(case.row.texts) for case in cases]) > 1] = NOT_IN_CORPUS
    if not corpus.groups.columns:
        return positions, np.zeros(len(cases), int)
    if own_groups is None and (positions >= 0).mean() < MOSTLY:
        names = " and ".join(repr(column.name) for column in corpus.groups.columns)
        raise InputError(
            f"--by needs each coded row's group, and they are not all in {corpus.file.name}; add the column {names} to "
            "the coded file."
        )
    return positions, np.where(
        positions >= 0, corpus.groups.of_rows[positions], NO_GROUP if own_groups is None else own_groups
    )


HOW_TO_GET_SHARES = (
    "For each class's share of the corpus, code a sheet from `bench sample`; or, if these rows were drawn from it at "
    "random, pass --random-sample."
)
MOST_SKIPPED = 0.05
"""Up to this share, skipped rows widen the intervals by as much as they could matter. Above it there are no shares."""
FEWEST_COPIES = 10
FALSE_ALARM = 0.001
FEWEST_UNITS = 5


def _no_rows() -> np.ndarray:
    return np.zeros(0, int)


@dataclass(frozen=True)
class CodedRows:
    """Each array has an entry for each row of `dataset`, unless it says otherwise."""

    dataset: Dataset
    unlabelled_ids: np.ndarray
    """The ids of the corpus's placeholder texts, such as "[deleted]", which get no label."""
    why_no_shares: str | None = None
    draw: Draw | None = None
    positions: np.ndarray = field(default_factory=_no_rows)
    groups: np.ndarray = field(default_factory=_no_rows)
    """The row's group under `--by`."""
    weights: np.ndarray = field(default_factory=_no_rows)
    """One over the row's chance of being drawn. It is 0 for a row that only teaches."""
    first_labels: Sequence[str] = ()
    """The row's label before any change on a model's advice."""
    skipped_groups: np.ndarray = field(default_factory=_no_rows)
    """For each row that was drawn and not coded, its group."""
    skipped_weights: np.ndarray = field(default_factory=_no_rows)
    has_documents: bool = False
    """Whether the rows' groups are documents. Otherwise any groups are sets of near-duplicates."""
    units: Sequence[CodedText] = ()
    """Where the coders are named, their votes."""
    label: str | None = None
    """Where texts have several labels, the one that this yes-or-no variable is about."""

    @property
    def is_drawn(self) -> np.ndarray:
        return self.weights > 0

    @cached_property
    def row_at(self) -> dict[int, int]:
        """The coded row at each position of the corpus. Drawn rows come first, and win over one that only teaches."""
        return {position: row for row, position in reversed(list(enumerate(self.positions.tolist()))) if position >= 0}

    @property
    def is_drawn_by_row(self) -> bool:
        """Whether it is known that rows were drawn one by one, whatever documents they are from."""
        return self.draw is not None and not self.draw.document_column

    @property
    def is_in_corpus(self) -> bool:
        return bool(self.is_drawn.any()) and (self.positions[self.is_drawn] >= 0).mean() >= MOSTLY

    @property
    def documents(self) -> int | None:
        """How many documents the drawn rows are from. None if the rows have no documents."""
        drawn = {row.group for row, is_drawn in zip(self.dataset.rows, self.is_drawn, strict=True) if is_drawn}
        return len(drawn) if self.has_documents else None

    @property
    def pools_a_few_others(self) -> bool:
        """Whether --keep-labels left only a few stray rows to learn as `other`, which must not count in macro-F1."""
        others = sum(row.label == OTHER for row in self.dataset.rows)
        return OTHER not in self.dataset.label_counts and 0 < others < FEW_ROWS and len(self.dataset.classes) > 2


@dataclass(frozen=True)
class PlacedCases:
    """A design's cases with their places in the corpus."""

    cases: list[Case]
    positions: np.ndarray
    groups: np.ndarray
    skipped_positions: np.ndarray
    skipped_groups: np.ndarray
    where_skipped: str
    unlabelled_ids: np.ndarray
    why_no_shares: str | None = None


def no_coded_rows(classes: Sequence[str], corpus: Corpus) -> CodedRows:
    splits: dict[str, list[Row]] = {"train": [], "validation": [], "test": []}
    dataset = Dataset(splits, {}, 0, [], fingerprint(splits), uncoded_classes=classes)
    why_not = "No row is coded. For shares and a macro-F1, code a sheet from `bench sample`."
    return CodedRows(dataset, placeholders(corpus, _no_rows()), why_not)


def placeholders(corpus: Corpus, coded_ids: np.ndarray) -> np.ndarray:
    """The ids of texts such as "[deleted]": so frequent that a random sample would hold them, and yet never coded.

    The user never coded these texts, so they get no label, and are left out of the shares.
    """
    ids, copies = corpus.distinct
    is_uncoded = ~np.isin(ids, coded_ids)
    candidates = is_uncoded & (copies >= FEWEST_COPIES)
    chance_of_none = np.ones(candidates.sum())
    if len(coded_ids):
        chance_of_none = hypergeom.pmf(0, corpus.texts + len(coded_ids), copies[candidates], len(coded_ids))
    missing_codes = ids[is_uncoded & np.isin(ids, list(corpus.missing_codes))]
    placeholder_ids = np.union1d(ids[candidates][chance_of_none < FALSE_ALARM], missing_codes)
    # If every text looks like a placeholder, none is one: the corpus is simply unlike the coded rows.
    return placeholder_ids if len(placeholder_ids) < len(ids) else placeholder_ids[:0]


def _text_ids(cases: Sequence[Case]) -> np.ndarray:
    return np.array([text_id(case.row.texts) for case in cases], np.int64)


def _first_few(numbers: Sequence[int]) -> str:
    return ", ".join(map(str, numbers[:30])) + (" and more" if len(numbers) > 30 else "")


def _place_sheet(task: Task, design: Design, draw: Draw, corpus: Corpus) -> PlacedCases:
    check_is_drawn_from(draw, corpus, task.id)
    order = drawing_order(corpus, draw.seed)
    check_rows_are_in_place(task, corpus, order)
    drawn = [case for case in design.cases if case.is_drawn]
    added = [case for case in design.cases if not case.is_drawn]
    places_in_order = np.array([int(case.id) - 1 for case in drawn], int)
    # The corpus has the texts as they were before any spreadsheet altered them.
    rows = corpus.rows_at(order[places_in_order].tolist())
    drawn = [
        replace(case, row=case.row._replace(key=key_of(rows[index].texts), texts=rows[index].texts))
        for case, index in zip(drawn, order[places_in_order].tolist(), strict=True)
    ]
    cases = drawn + added
    positions = np.append(order[places_in_order], _first_copies(corpus, _text_ids(added))).astype(int)

    reached = places_in_order.max(initial=-1) + 1
    passed_over = np.setdiff1d(np.arange(to_end_of_document(corpus, order, reached)), places_in_order)
    passed_ids = corpus.text_ids[order[passed_over]]
    unlabelled = np.intersect1d(placeholders(corpus, _text_ids(cases)), [*passed_ids, *corpus.missing_codes])
    skipped = passed_over[~np.isin(passed_ids, unlabelled)]
    if corpus.documents is not None and skipped.max(initial=-1) >= reached:
        # The coding stopped inside a document, whose first part is no fair sample of it.
        unfinished = corpus.documents[order[reached - 1]]
        skipped = skipped[corpus.documents[order[skipped]] != unfinished]
        is_unfinished = corpus.documents[positions] == unfinished
        cases = [
            replace(case, is_drawn=False) if is_cut else case for case, is_cut in zip(cases, is_unfinished, strict=True)
        ]
    groups = np.where(positions >= 0, corpus.groups.of_rows[positions], NO_GROUP)
    where = f"{ORDER} {_first_few((skipped + 1).tolist())}"
    return PlacedCases(
        cases,
        positions,
        groups,
        order[skipped],
        corpus.groups.of_rows[order[skipped]],
        where,
        unlabelled.astype(np.int64),
    )


def _first_copies(corpus: Corpus, ids: np.ndarray) -> list[int]:
    places = np.flatnonzero(np.isin(corpus.text_ids, ids))[::-1]
    first = dict(zip(corpus.text_ids[places].tolist(), places.tolist(), strict=True))
    return [first.get(its_id, NOT_IN_CORPUS) for its_id in ids.tolist()]


def _one_case_for_each_draw(task: Task, given: GivenRows, cases: list[Case], corpus: Corpus) -> list[Case]:
    """Splits the cases that are really several draws of one text.

    Without ids, lines that share a text are either separate draws of a common answer, or several coders' votes.

    They are separate draws unless that is impossible, because some text has more lines than the corpus has copies.
    """
    repeated = [case for case in cases if len(case.lines) > 1 and not case.id]
    if not repeated or (corpus.copies_of(_text_ids(repeated)) < [len(case.lines) for case in repeated]).any():
        return cases
    draws = [
        replace(case, lines=lines, place=next(iter(lines)))
        for case in cases
        for lines in ([case.lines] if case.id else [{place: rows} for place, rows in case.lines.items()])
    ]
    return with_labels(draws, task, given)


def _too_rare_in_sample(cases: Sequence[Case], corpus: Corpus) -> Case | None:
    """Finds a text that is far more common in the corpus than a random sample allows, as when copies were removed."""
    ids = _text_ids(cases)
    distinct, first, counts = np.unique(ids, return_index=True, return_counts=True)
    chances = binom.cdf(counts, len(ids), corpus.copies_of(distinct) / corpus.texts)
    return cases[first[chances.argmin()]] if len(ids) and chances.min() < FALSE_ALARM / 10 else None


def _place_own_file(task: Task, given: GivenRows, design: Design, corpus: Corpus) -> PlacedCases:
    cases = _one_case_for_each_draw(task, given, design.cases, corpus) if design.is_random else design.cases
    unlabelled = placeholders(corpus, _text_ids(cases))
    blank = [case for case in design.blank if case.is_drawn and text_id(case.row.texts) not in unlabelled]
    # A file that holds the whole corpus is no sample, so there the blank rows are those that were not drawn.
    is_whole_corpus = np.isin(corpus.distinct[0], [*_text_ids([*cases, *design.blank]), *unlabelled]).all()
    skipped = blank if design.is_random and not is_whole_corpus else []
    positions, groups = locate(task, corpus, [*cases, *skipped])

    why_not = None
    if not design.is_random:
        why_not = HOW_TO_GET_SHARES
    elif given.is_filtered:
        why_not = (
            "There are no shares, since --where chose among the coded rows. If those that are left are a random "
            "sample of this corpus all the same, save them as a file of their own."
        )
    elif common := _too_rare_in_sample([case for case in cases if case.is_drawn], corpus):
        why_not = (
            f"There are no shares, since the text at {common.place} is much more common in {corpus.file.name} than "
            "among the coded rows. Keep a row for each time that a text was drawn; and where coders have a row each, "
            "say which rows are one draw with --id-column."
        )
    count = len(cases)
    where = f"lines {_first_few(sorted(case.place.line for case in skipped))}"
    return PlacedCases(
        cases, positions[:count], groups[:count], positions[count:], groups[count:], where, unlabelled, why_not
    )


def stratum_sizes(corpus: Corpus, unlabelled_ids: np.ndarray) -> np.ndarray:
    is_labelled = (corpus.text_ids != NO_TEXT) & ~np.isin(corpus.text_ids, unlabelled_ids)
    return np.bincount(corpus.strata.of_rows[is_labelled], minlength=len(corpus.strata.keys))


def _why_too_little_is_coded(placed: PlacedCases, corpus: Corpus, drawn_by_stratum: np.ndarray) -> str | None:
    drawn = [case for case in placed.cases if case.is_drawn]
    skipped = len(placed.skipped_positions)
    documents = {case.row.group for case in drawn} - {""}
    if skipped > MOST_SKIPPED * (skipped + len(drawn)):
        return (
            f"There are no shares, since {skipped:,} drawn rows were skipped or left blank, and they may be of "
            f"one kind. Code them, as `none` where nothing applies: {placed.where_skipped}."
        )
    if len(drawn) < MIN_ROWS:
        return f"Shares need at least {MIN_ROWS} randomly drawn rows, beside any from --code-next; code some."
    if 0 < len(documents) < FEWEST_UNITS:
        return f"Shares need at least {FEWEST_UNITS} coded documents, and there are {len(documents)}; code more."
    uncoded = np.flatnonzero((stratum_sizes(corpus, placed.unlabelled_ids) > 0) & (drawn_by_stratum == 0))
    names = [corpus.strata.names[index] for index in uncoded]
    return f"There are no shares, since no row of {listed(names)} is coded yet; code further down." if names else None


def coded_rows(task: Task, given: GivenRows, corpus: Corpus) -> CodedRows:
    design = read_design(task, given)
    draw = design.draw
    placed = _place_sheet(task, design, draw, corpus) if draw else _place_own_file(task, given, design, corpus)
    rows = [case.row for case in placed.cases]
    has_documents = bool(rows[0].group)
    notes = [note for note in given.notes if not draw or "rows with no label" not in note]
    notes += design.notes_on_votes + design.notes
    if not design.is_random and not has_documents:
        # Near-duplicates flatter a score, unless the sample is random: then the corpus has as many of them.
        rows, _, notes_on_copies = keep_together(rows, {})
        notes += notes_on_copies
    if given.other_classes:
        notes.append(f"the classes that are not kept are learnt together, as '{OTHER}'")

    is_drawn = np.array([case.is_drawn for case in placed.cases])
    sizes = stratum_sizes(corpus, placed.unlabelled_ids)
    strata = corpus.strata.of_rows[placed.positions]
    drawn_by_stratum = np.bincount(strata[is_drawn], minlength=len(sizes))
    weights = sizes / drawn_by_stratum.clip(min=1)
    why_not = placed.why_no_shares or _why_too_little_is_coded(placed, corpus, drawn_by_stratum)
    if len(placed.skipped_positions) and not why_not:
        notes.append(
            f"{len(placed.skipped_positions):,} drawn rows were skipped or left blank, so the intervals are wider and "
            f"the copy has no corrected_ columns until you code them: {placed.where_skipped}"
        )
    splits = {"train": rows, "validation": [], "test": []}
    notes += classes_in_one_group(task.card, rows)
    return CodedRows(
        Dataset(splits, given.label_counts, given.dropped, notes, fingerprint(splits)),
        placed.unlabelled_ids,
        why_not,
        draw,
        placed.positions,
        placed.groups,
        weights[strata] * is_drawn,
        [case.first_label for case in placed.cases],
        placed.skipped_groups,
        weights[corpus.strata.of_rows[placed.skipped_positions]],
        has_documents,
        given.units,
        task.one_label,
    )


def check_can_teach(task: Task, coded: CodedRows) -> list[str]:
    """Refuses coded rows that are too few to learn from. Returns notes on classes of one row."""
    dataset = coded.dataset
    if len(dataset.classes) < 2 or len({row.group or row.key for row in dataset.rows}) < FEWEST_UNITS:
        raise InputError(
            "; ".join([f"{task.id} needs two classes and {FEWEST_UNITS} distinct texts or documents", *dataset.notes])
            + "."
        )
    units = Counter(label for label, _ in {(row.label, row.group or index) for index, row in enumerate(dataset.rows)})
    if not coded.label and sum(count > 1 for count in units.values()) < 2:
        raise InputError("Two classes must each have two coded rows, in different documents if there are documents.")
    counts = Counter(row.label for row in dataset.rows)
    lone = [label for label in dataset.classes if counts[label] == 1]
    return [f"only one row has {listed(lone)}, which gets no F1; code more, or use --keep-labels"] if lone else []


def refuse_author_tasks(task: Task) -> None:
    digests = {file_digest(path) for path in files_of(task) if path}
    names = {path.name.lower() for path in files_of(task) if path}
    for shipped in map(builtin_task, card_files()):
        card = shipped.card
        is_its_file = any(source.sha256 in digests for source in card.sources)
        # A file that is not pinned is known by its name, which a user's own file may share.
        has_its_name = any(
            not source.sha256 and str(source.file).rsplit("/", 1)[-1].lower() in names for source in card.sources
        )
        has_its_labels = column_key(card.label.column) == column_key(task.card.label.column)
        if card.role == "sociodemographic" and (
            is_its_file or (has_its_labels and (has_its_name or _frame_holds_rows_of(task, shipped)))
        ):
            raise InputError(
                f"These are the rows of {card.id}, a task about authors. sociobench measures models with them, and "
                "does not use them to guess at people; `bench label` takes a file that you have coded."
            )


def _frame_holds_rows_of(task: Task, shipped: Task) -> bool:
    """Whether a data frame holds a shipped task's rows. It has no checksum, so its texts are compared."""
    if not task.in_memory or missing_sources(shipped):
        return False
    theirs = {row.texts for row in prepare(shipped).rows}
    given = [texts in theirs for _, texts, _ in Reader(task).cells([])]
    return sum(given) > len(given) / 2
