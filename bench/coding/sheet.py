"""`bench sample`: draws the rows to code as a sheet, and finds a coded sheet's rows in the corpus again.

A seed puts the whole corpus in one order, and a sheet is a stretch of it. So any first part of a sheet is a random
sample too, and each row's chance can be worked out again however a spreadsheet has sorted or rounded its cells.
"""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from bench.coding.corpus import NO_TEXT, Corpus, open_rows, read_corpus, text_id
from bench.errors import InputError
from bench.outputs import Output
from bench.tables.cells import TableFile, TableSource
from bench.tables.layout import has_columns
from bench.tables.reading import read_table
from bench.tables.writing import check_fits, write_table
from bench.tasks.reader import Reader
from bench.tasks.rows import Place
from bench.tasks.sheet import COLUMNS, DRAW, ORDER, ROW, Draw, whole_numbers
from bench.tasks.task import Task

LABEL_COLUMN = "your_label"
MOST_ROWS = 100_000


@dataclass(frozen=True)
class SheetRequest:
    """Each field is the option of the same name."""

    rows: int
    output: Path
    by: Sequence[str] = ()
    group_column: str | None = None
    seed: int = 0
    after: Path | None = None
    after_encoding: str | None = None


def _fingerprint(corpus: Corpus, strata: np.ndarray) -> str:
    content = corpus.text_ids.astype("<i8").tobytes() + strata.astype("<i2").tobytes()
    if corpus.documents is not None:
        content += corpus.documents.astype("<i4").tobytes()
    return hashlib.sha256(content).hexdigest()[:12]


def _strata_as_they_appear(corpus: Corpus) -> np.ndarray:
    """Numbers the strata by their first rows, so that a stratum keeps its number if it is spelt another way."""
    _, first_rows, strata = np.unique(corpus.strata.of_rows, return_index=True, return_inverse=True)
    return first_rows.argsort().argsort()[strata]


def fingerprint_of(corpus: Corpus) -> str:
    return _fingerprint(corpus, _strata_as_they_appear(corpus))


def check_is_drawn_from(draw: Draw, corpus: Corpus, sheet: str) -> None:
    # Sheets from before version 0.4 number the strata in the order of their names.
    if draw.corpus not in (fingerprint_of(corpus), _fingerprint(corpus, corpus.strata.of_rows)):
        raise InputError(
            f"{sheet} was not drawn from {corpus.file.name} as it is now: rows were added, removed, sorted or "
            "edited since, or the text column is another. Use the corpus as it was. If pandas read it, pass "
            "keep_default_na=False, so that cells such as None stay as they are."
        )


def _scrambled(numbers: np.ndarray) -> np.ndarray:
    """Hashes numbers with SplitMix64, so that a sheet does not depend on any library's random numbers."""
    mixed = numbers.astype(np.uint64) + np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1)):
        mixed = (mixed ^ (mixed >> np.uint64(shift))) * np.uint64(factor)
    return mixed


def _in_random_order(positions: np.ndarray, corpus: Corpus, seed: int) -> np.ndarray:
    """Orders the rows at random, taking one from each stratum in turn until a stratum runs out."""
    keys = _scrambled(_scrambled(positions) ^ _scrambled(np.array([seed])))
    strata = corpus.strata.of_rows[positions]
    by_stratum = np.lexsort((keys, strata))
    rounds = np.arange(len(positions)) - np.searchsorted(strata[by_stratum], strata[by_stratum])
    return positions[by_stratum][np.lexsort((_scrambled(keys[by_stratum]), rounds))]


def drawing_order(corpus: Corpus, seed: int) -> np.ndarray:
    """The positions of all rows with a text. A document is drawn by its first row, and its other rows follow."""
    positions = np.flatnonzero(corpus.text_ids != NO_TEXT)
    if corpus.documents is None:
        return _in_random_order(positions, corpus, seed)
    documents = corpus.documents[positions]
    first_rows = positions[np.unique(documents, return_index=True)[1]]
    turn_of_document = np.zeros(corpus.documents.max() + 1, int)
    turn_of_document[corpus.documents[_in_random_order(first_rows, corpus, seed)]] = np.arange(len(first_rows))
    return positions[np.argsort(turn_of_document[documents], kind="stable")]


def to_end_of_document(corpus: Corpus, order: np.ndarray, rows: int) -> int:
    """Rounds a number of rows up, so that they end with a whole document."""
    if corpus.documents is None or not rows:
        return rows
    return rows + int(np.count_nonzero(corpus.documents[order[rows:]] == corpus.documents[order[rows - 1]]))


def _units_by_stratum(corpus: Corpus, positions: np.ndarray) -> np.ndarray:
    """For each stratum, how many documents these rows are from, or without documents how many rows they are."""
    if corpus.documents is not None:
        positions = positions[np.unique(corpus.documents[positions], return_index=True)[1]]
    return np.bincount(corpus.strata.of_rows[positions], minlength=len(corpus.strata.keys))


def _check_documents_are_in_one_stratum(corpus: Corpus, order: np.ndarray) -> None:
    if corpus.documents is None:
        return
    if (np.diff(corpus.strata.of_rows[order])[np.diff(corpus.documents[order]) == 0] != 0).any():
        raise InputError("A document is drawn whole, so all its rows must be in one group of --by; leave out --by.")


def _earlier_draw(request: SheetRequest, after: Path) -> tuple[Draw, int]:
    """The draw of the sheet to go on from, and how many rows it has drawn."""
    source = TableSource(file=after.name, encoding=request.after_encoding)
    records = [record for record in read_table(after, [DRAW, ORDER], source, None, "--after-encoding") if record[1][0]]
    draw = Draw.in_cells([cell for _, (cell, _) in records], after.name)
    if list(request.by) not in ([], list(draw.by)) or request.group_column not in (None, draw.document_column):
        raise InputError(f"--after goes on as {after.name} was drawn; leave out --by and --group-column.")
    return draw, max(whole_numbers({Place(after.name, line): order for line, (_, order) in records}, ORDER).values())


def _columns_to_add(corpus: Corpus, request: SheetRequest) -> list[str]:
    """Lists the sheet's own columns. Further rows get only those of the earlier sheet, to be pasted under it."""
    added = [name for name in (*COLUMNS, LABEL_COLUMN) if not has_columns(corpus.names, [name])]
    if not request.after:
        return added
    source = TableSource(file=request.after.name, encoding=request.after_encoding)
    with open_rows(TableFile(request.after, request.after.name, [ORDER], source)) as (earlier, _):
        return [name for name in added if has_columns(earlier.names, [name])]


def draw_sheet(file: TableFile, request: SheetRequest) -> str:
    """Draws the rows to code and writes them as a sheet. Returns what to tell the user."""
    output = Output(request.output, "sample", [file.path, request.after])
    output.check()
    if request.after:
        draw, start = _earlier_draw(request, request.after)
        corpus = read_corpus(file, draw=draw)
        check_is_drawn_from(draw, corpus, request.after.name)
    else:
        draw = Draw(request.seed, "", request.by, request.group_column)
        corpus = read_corpus(file, draw=draw)
        draw = replace(draw, corpus=fingerprint_of(corpus))
        start = 0
    if taken := [name for name in COLUMNS if has_columns(corpus.names, [name])]:
        raise InputError(
            f"{file.name} has a column '{taken[0]}' already; draw from the whole corpus, and not from a sheet."
        )
    if start + request.rows > corpus.texts:
        raise InputError(f"{file.name} has only {corpus.texts - start:,} rows with a text to draw; lower --rows.")

    order = drawing_order(corpus, draw.seed)
    _check_documents_are_in_one_stratum(corpus, order)
    end = to_end_of_document(corpus, order, start + request.rows)
    if end - start > MOST_ROWS:
        raise InputError(f"Those documents have {end - start:,} rows, and a sheet has at most {MOST_ROWS:,}.")
    in_corpus = _units_by_stratum(corpus, order)
    in_sample = _units_by_stratum(corpus, order[:end])
    if (in_sample[in_corpus > 0] == 0).any():
        raise InputError(f"There are {np.count_nonzero(in_corpus)} groups, and each needs rows; raise --rows.")
    _write_sheet(
        output, corpus, draw, order[:end], start, in_sample / in_corpus.clip(min=1), _columns_to_add(corpus, request)
    )

    how = f"evenly from {np.count_nonzero(in_corpus)} groups" if draw.by else "at random"
    if draw.document_column:
        how = f"as {_units_by_stratum(corpus, order[start:end]).sum():,} whole documents of {in_corpus.sum():,}, {how}"
    to_do = f"Paste them under the rows of {request.after.name}" if request.after else f"Fill in `{LABEL_COLUMN}`"
    return (
        f"Wrote {output.path}: {end - start:,} of {corpus.texts:,} rows, {how}. {to_do}, from the top, skipping none."
    )


def _write_sheet(
    output: Output, corpus: Corpus, draw: Draw, drawn: np.ndarray, start: int, chances: np.ndarray, added: Sequence[str]
) -> None:
    """Writes the rows from `start` on. `chances` has one entry for each stratum, and `added` are the new columns."""
    header = [*corpus.names, *added]
    check_fits(output.path, len(drawn) - start, len(header), corpus.too_long_for_a_sheet, corpus.file.name)
    positions = drawn[start:].tolist()
    rows = corpus.rows_at(positions)
    lines = []
    for order, index in enumerate(positions, start + 1):
        chance = float(f"{chances[corpus.strata.of_rows[index]]:.6g}")
        cells = dict(zip(COLUMNS, (order, index + 1, chance, str(draw), corpus.file.name), strict=True))
        lines.append([*rows[index].values, *(cells.get(name, "") for name in added)])
    is_ascii = all(str(cell).isascii() for line in lines for cell in line)
    write_table(output, [header, *lines], not is_ascii, corpus.variables, is_for_people=True)


def check_rows_are_in_place(task: Task, corpus: Corpus, order: np.ndarray) -> None:
    """Refuses a sheet whose rows have been mixed up.

    A row is known by its numbers and not by its text, which a spreadsheet may alter, as it turns 007 into 7.

    Texts that have changed places are refused, since the labels may have moved with them.
    """
    altered: dict[int, Place] = {}
    replacements = set()
    lines = [
        (place, texts, cells)
        for place, texts, cells in Reader(task, has_second_file=True).cells([ORDER, ROW])
        if any(cells)
    ]
    turns = whole_numbers({place: turn for place, _, (turn, _) in lines}, ORDER)
    rows = whole_numbers({place: row for place, _, (_, row) in lines}, ROW)
    for place, texts, _ in lines:
        index = turns[place] - 1
        if index >= len(order) or order[index] != rows[place] - 1:
            raise _out_of_step(place)
        if text_id(texts) != corpus.text_ids[order[index]]:
            altered[corpus.text_ids[order[index]]] = place
            replacements.add(text_id(texts))
    if moved := [place for drawn_text, place in altered.items() if drawn_text in replacements]:
        raise _out_of_step(min(moved))


def _out_of_step(place: Place) -> InputError:
    return InputError(
        f"{place} is not the row that was drawn there. Was one column sorted without the others? Put that right in "
        "your sheet; the same `bench sample` command with a new --output shows the rows as they were drawn."
    )
