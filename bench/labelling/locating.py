"""Finds the rows of a user's own coded file in the corpus, by their ids or by their texts."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from bench.cards.task import Task
from bench.data.cells import cell_text
from bench.data.design import Case
from bench.data.layout import column_positions
from bench.data.reading import Reader, files_of
from bench.data.rows import class_name
from bench.errors import InputError
from bench.labelling.corpus import Corpus, text_id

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
    """A random draw is as likely to have been any copy of its text, so a case takes one at random from its group."""
    is_candidate = np.isin(corpus.text_ids, [text_id(case.row.texts) for case in cases])
    copies = defaultdict[tuple[tuple[str, ...], int], list[int]](list)
    for position, row in enumerate(corpus.rows()):
        if is_candidate[position]:
            copies[row.texts, 0 if groups is None else corpus.groups.of_rows[position]].append(position)
    random = np.random.default_rng(0)
    positions = []
    for at, case in enumerate(cases):
        free = copies[case.row.texts, 0 if groups is None else groups[at]]
        positions.append(free.pop(random.integers(len(free))) if free else NOT_IN_CORPUS)
    return positions


def _groups_in_coded_file(task: Task, corpus: Corpus, cases: Sequence[Case]) -> np.ndarray | None:
    """None if the coded file lacks the columns of `--by`."""
    names = [column.name for column in corpus.groups.columns]
    cells = {place: its for place, _, its in Reader(task, files_of(task), has_company=True).cells_if_present(names)}
    if not names or not cells:
        return None
    return np.array(corpus.groups.numbers_of([cells[case.place] for case in cases], task.id))


def locate(task: Task, corpus: Corpus, cases: Sequence[Case]) -> tuple[np.ndarray, np.ndarray]:
    """Each case's position in the corpus, and its group of `--by`."""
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
