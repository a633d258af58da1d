"""`bench sample`: draws the rows to code as a sheet, and reads that sheet back once it is coded.

A seed puts the whole corpus in one order, and a sheet is a stretch of it. So any first part of a sheet is a random
sample too, and each row's chance can be worked out again however a spreadsheet has sorted or rounded its cells.
"""

import hashlib
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from bench.cards.own_data import split_labels
from bench.cards.schema import Source
from bench.cards.task import Task
from bench.data.cells import TableFile
from bench.data.layout import has_columns
from bench.data.reading import Place, Reader, files_of
from bench.data.rows import without_zero_fraction
from bench.data.tables import read_table
from bench.errors import InputError
from bench.labelling.corpus import NO_TEXT, Corpus, read_corpus, text_id
from bench.outputs import Output
from bench.results.escape import csv_line
from bench.results.sheets import check_fits, write_table

COLUMNS = ORDER, ROW, CHANCE, DESIGN = "sample_order", "sample_row", "sample_chance", "sample_design"


@dataclass(frozen=True)
class Design:
    seed: int
    corpus: str
    """A hash of its texts and groups, which saving it again or adding a column does not change."""
    by: Sequence[str]
    format: int = 2
    """Format 1 read the cells of `by` in another way, and wrote "by" where format 2 writes "grouped by"."""

    def __str__(self) -> str:
        by = f" {'by' if self.format == 1 else 'grouped by'} {csv_line(self.by)}" if self.by else ""
        return f"seed {self.seed} on corpus {self.corpus}{by}"

    @classmethod
    def in_cells(cls, cells: Sequence[str], name: str) -> "Design":
        written = set(filter(None, map(str.strip, cells)))
        if len(written) > 1:
            raise InputError(
                f"{name} mixes rows from {len(written)} different draws. Keep one, and draw more for it with "
                "`bench sample --after`."
            )
        parts = re.fullmatch(r"seed (\d+) on corpus ([0-9a-f]+)(?:( grouped)? by (.+))?", "".join(written), re.I)
        if not parts:
            raise InputError(f"The column {DESIGN} of {name} was changed; copy it from the sheet as it was drawn.")
        return cls(int(parts[1]), parts[2].lower(), split_labels(parts[4] or ""), 2 if parts[3] else 1)

    def check_is_of(self, corpus: Corpus, sheet: str) -> None:
        if self.corpus != _fingerprint(corpus):
            raise InputError(
                f"{sheet} was not drawn from {corpus.file.name} as it is now: rows were added, removed, sorted or "
                "edited since, or the text column is another. Use the corpus as it was, or draw a new sample."
            )


def _fingerprint(corpus: Corpus) -> str:
    content = corpus.text_ids.astype("<i8").tobytes() + corpus.strata.of_rows.astype("<i2").tobytes()
    return hashlib.sha256(content).hexdigest()[:12]


def _scrambled(numbers: np.ndarray) -> np.ndarray:
    """SplitMix64, so that a sheet does not depend on any library's random numbers."""
    mixed = numbers.astype(np.uint64) + np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1)):
        mixed = (mixed ^ (mixed >> np.uint64(shift))) * np.uint64(factor)
    return mixed


def drawing_order(corpus: Corpus, seed: int) -> np.ndarray:
    """The positions of all rows with a text: one from each group, then another from each, until a group runs out."""
    positions = np.flatnonzero(corpus.text_ids != NO_TEXT)
    keys, strata = _scrambled(_scrambled(positions) ^ _scrambled(np.array([seed]))), corpus.strata.of_rows[positions]
    by_stratum = np.lexsort((keys, strata))
    rounds = np.arange(len(positions)) - np.searchsorted(strata[by_stratum], strata[by_stratum])
    return positions[by_stratum][np.lexsort((_scrambled(keys[by_stratum]), rounds))]


def _whole_number(cell: str, place: object, column: str) -> int:
    digits = re.sub(r"[,. ](?=\d{3}\b)", "", without_zero_fraction(cell.strip()))
    if not re.fullmatch(r"[1-9]\d{0,11}", digits):
        raise InputError(f"{place} has '{cell[:40]}' in {column}; copy that column from the sheet as it was drawn.")
    return int(digits)


def draw_sheet(file: TableFile, rows: int, by: Sequence[str], seed: int, after: Path | None, path: Path) -> str:
    """Returns what to tell the user."""
    output = Output(path, "sample", [file.path, after])
    output.check()
    drawn_before, earlier = 0, None
    if after:
        records = [record for record in read_table(after, [DESIGN, ORDER], Source(file=after.name)) if record[1][0]]
        earlier = Design.in_cells([design for _, (design, _) in records], after.name)
        if by and list(by) != list(earlier.by):
            raise InputError(f"--after goes on as {after.name} was drawn; leave out --by.")
        by, seed = earlier.by, earlier.seed
        drawn_before = max(_whole_number(order, Place(after.name, line), ORDER) for line, (_, order) in records)
    sheet_format = earlier.format if earlier else 2
    corpus = read_corpus(file, drawn_by=by, sheet_format=sheet_format)
    if earlier and after:
        earlier.check_is_of(corpus, after.name)
    if taken := [name for name in COLUMNS if has_columns(corpus.names, [name])]:
        raise InputError(
            f"{file.name} has a column '{taken[0]}' already; draw from the whole corpus, and not from a sheet."
        )
    if drawn_before + rows > corpus.texts:
        raise InputError(
            f"{file.name} has only {corpus.texts - drawn_before:,} rows with a text to draw; lower --rows."
        )
    check_fits(path, rows, len(corpus.names) + len(COLUMNS), corpus.too_long_for_a_sheet, file.name)

    drawn, strata = drawing_order(corpus, seed)[: drawn_before + rows], corpus.strata
    sizes = np.bincount(strata.of_rows[corpus.text_ids != NO_TEXT], minlength=len(strata.keys))
    chances = np.bincount(strata.of_rows[drawn], minlength=len(sizes)) / sizes.clip(min=1)
    if (chances[sizes > 0] == 0).any():
        raise InputError(f"There are {np.count_nonzero(sizes)} groups, and each needs rows; raise --rows.")
    new, design = drawn[drawn_before:].tolist(), str(Design(seed, _fingerprint(corpus), by, sheet_format))
    found = corpus.rows_at(new)
    lines = [
        [*found[at].values, order, at + 1, float(f"{chances[strata.of_rows[at]]:.6g}"), design]
        for order, at in enumerate(new, drawn_before + 1)
    ]
    is_ascii = all(str(cell).isascii() for line in lines for cell in line)
    write_table(output, [[*corpus.names, *COLUMNS], *lines], not is_ascii, corpus.variables)
    spread = f", evenly from {np.count_nonzero(sizes)} groups" if by else " at random"
    then = f"Paste them under the rows of {after.name}, and" if after else "Add a column for your labels, and"
    return f"Wrote {path}: {rows:,} of {corpus.texts:,} rows{spread}. {then} code from the top, skipping none."


def design_of(task: Task) -> Design | None:
    """None unless the coded file is such a sheet."""
    reader = Reader(task, files_of(task), has_company=True)
    present = [name for name in COLUMNS if reader.has_columns([name])]
    if not {CHANCE, DESIGN} & set(present):
        return None
    if lacking := [name for name in (ORDER, ROW, DESIGN) if name not in present]:
        raise InputError(f"{task.id} comes from `bench sample`, and has lost its column {lacking[0]}; copy it back in.")
    return Design.in_cells([cell for _, cell in reader.beside_texts(DESIGN)], task.id)


def places_by_line(task: Task, corpus: Corpus, drawn: np.ndarray) -> dict[int, int]:
    """For each line of the sheet that was drawn, its place in `drawn`.

    A row is known by its numbers and not by its text, which a spreadsheet may alter, as it turns 007 into 7. Texts that
    have changed places are refused, since the labels may have moved with them.
    """
    places = {}
    altered: dict[int, Place] = {}
    replacements = set()
    for place, texts, (order, row) in Reader(task, files_of(task), has_company=True).cells([ORDER, ROW]):
        if not order and not row:
            continue
        at = _whole_number(order, place, ORDER) - 1
        if at >= len(drawn) or drawn[at] != _whole_number(row, place, ROW) - 1:
            raise _out_of_step(place)
        if text_id(texts) != corpus.text_ids[drawn[at]]:
            altered[corpus.text_ids[drawn[at]]] = place
            replacements.add(text_id(texts))
        places[place.line] = at
    if moved := [place for drawn_text, place in altered.items() if drawn_text in replacements]:
        raise _out_of_step(min(moved))
    return places


def _out_of_step(place: Place) -> InputError:
    return InputError(
        f"{place} is not the row that was drawn there. Was one column sorted without the others? Put that right in "
        "your sheet; the same `bench sample` command with a new --output shows the rows as they were drawn."
    )
