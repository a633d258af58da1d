"""Finds a user's own coded rows in the corpus, and their groups. A sheet from `bench sample` says both itself."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from bench.cards.task import Task
from bench.data.cells import cell_text
from bench.data.reading import Reader, files_of
from bench.data.rows import Row, class_name
from bench.errors import InputError
from bench.labelling.corpus import Corpus

COLUMNS_COMPARED = 12
COPIES_COMPARED = 2000
MOSTLY = 0.95


def _cells_in_turn(reader: Reader, columns: Sequence[str], rows: Sequence[Row]) -> list[list[str]]:
    """Each row's cells in these columns. The rows with one text take that text's lines in turn."""
    by_texts = defaultdict[tuple[str, ...], list[list[str]]](list)
    for _, texts, cells in reader.cells(columns):
        if cells not in by_texts[texts][-1:]:
            by_texts[texts].append(cells)
    found = []
    for row in rows:
        found.append(by_texts[row.texts].pop(0))
        by_texts[row.texts].append(found[-1])
    return found


def _positions(reader: Reader, corpus: Corpus, rows: Sequence[Row], ids: np.ndarray) -> np.ndarray:
    """Of a text's several copies, a coded row is the one that its other columns fit best, or else any."""
    copies = defaultdict[int, list[int]](list)
    for at in np.random.default_rng(0).permutation(np.flatnonzero(np.isin(corpus.text_ids, ids))).tolist():
        if len(its := copies[int(corpus.text_ids[at])]) < COPIES_COMPARED:
            its.append(at)
    repeated = [at for places in copies.values() if len(places) > 1 for at in places]
    shared = [name for name in corpus.names[:COLUMNS_COMPARED] if reader.has_columns([name])] if repeated else []
    columns = [corpus.names.index(name) for name in shared]
    theirs = {
        at: [class_name(cell_text(row.values[column])) for column in columns]
        for at, row in corpus.rows_at(repeated).items()
    }

    positions = []
    for its_id, cells in zip(ids.tolist(), _cells_in_turn(reader, shared, rows), strict=True):
        hers = list(map(class_name, cells))
        fits = [sum(map(str.__eq__, hers, theirs.get(at, ()))) for at in copies[its_id]]
        positions.append(copies[its_id].pop(int(np.argmax(fits))) if fits else -1)
    return np.array(positions, int)


def locate(task: Task, corpus: Corpus, rows: Sequence[Row], ids: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each row's position in the corpus and its group, or −1."""
    reader, groups = Reader(task, files_of(task), has_company=True), corpus.groups
    positions, names = _positions(reader, corpus, rows, ids), [column.name for column in groups.columns]
    if not names:
        return positions, np.zeros(len(rows), int)
    if (positions >= 0).mean() >= MOSTLY:
        return positions, np.where(positions >= 0, groups.of_rows[positions], -1)
    if not reader.has_columns(names):
        raise InputError(
            f"--by needs each coded row's group, and they are not all in {corpus.file.name}; add the column "
            f"{' and '.join(map(repr, names))} to the coded file."
        )
    return positions, np.array(groups.numbers_of(_cells_in_turn(reader, names, rows), task.id))
