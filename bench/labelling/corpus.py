"""The file to label: its rows, and what a first reading of them shows."""

import codecs
from array import array
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from bench.console import notice
from bench.data.cells import Table, TableFile, cell_text
from bench.data.labels import is_missing_code
from bench.data.layout import column_positions, repeats_header
from bench.data.near_duplicates import likeness
from bench.data.rows import without_zero_fraction
from bench.data.sheet import Draw
from bench.data.tables import open_table, scalar_cells
from bench.data.variables import Variable, is_declared_missing
from bench.errors import InputError
from bench.labelling.groups import Grouper, Groups
from bench.results.sheets import fits_a_cell
from bench.storage import file_digest

NO_TEXT = 0


@dataclass(frozen=True)
class Row:
    line: int
    values: Sequence[object]
    texts: tuple[str, ...]


def text_id(texts: Sequence[str]) -> int:
    """Equal for texts that differ only in case, spacing or punctuation."""
    return int(likeness(texts)[:15], 16) + 1 if all(texts) else NO_TEXT


@contextmanager
def open_rows(file: TableFile) -> Iterator[tuple[Table, Iterator[Row]]]:
    """The table, and every row with all its cells."""
    with open_table(replace(file, every_column=True)) as table:
        positions = column_positions(table.names, file.wanted, file.name)

        def rows() -> Iterator[Row]:
            for line, values in table.rows:
                given = ["" if is_declared_missing(values[at]) else values[at] for at in positions]
                texts = tuple(map(str.strip, scalar_cells(given, file.wanted, file.name, line)))
                # A text can be the word "text", so the other cells must repeat their names too.
                if len(values) == 1 or not repeats_header(list(map(cell_text, values)), table.names):
                    yield Row(line, values, texts)

        yield table, rows()


@dataclass(frozen=True)
class Corpus:
    file: TableFile
    digest: str
    names: Sequence[str]
    variables: Mapping[str, Variable]
    text_ids: np.ndarray
    """For each row. Eight bytes a row are all that is held, since there may be millions."""
    missing_codes: set[int]
    """The ids of texts such as NA, which programs write where there is none."""
    groups: Groups
    """By `--by`."""
    strata: Groups
    """By the `--by` with which the sample was drawn."""
    documents: np.ndarray | None = None
    """Where whole documents are drawn: each row's, numbered as they first appear."""
    too_long_for_a_sheet: int | None = None
    """The first line with such a cell."""

    @cached_property
    def distinct(self) -> tuple[np.ndarray, np.ndarray]:
        """Each text's id, and its number of copies."""
        return np.unique(self.text_ids[self.text_ids != NO_TEXT], return_counts=True)

    @cached_property
    def texts(self) -> int:
        return int(self.distinct[1].sum())

    def copies_of(self, ids: Sequence[int] | np.ndarray) -> np.ndarray:
        known, copies = self.distinct
        places = np.searchsorted(known, ids).clip(max=len(known) - 1)
        return np.where(known[places] == ids, copies[places], 0)

    def rows(self) -> Iterator[Row]:
        """Refuses, at the latest in place of ending, if they may no longer be the rows that were first read."""
        try:
            with open_rows(self.file) as (_, rows):
                yield from (row for row, _ in zip(rows, self.text_ids, strict=True))
        except (InputError, ValueError):
            self._check_unchanged()
            raise
        self._check_unchanged()

    def rows_at(self, positions: Iterable[int]) -> dict[int, Row]:
        wanted = set(positions)
        return {at: row for at, row in enumerate(self.rows()) if at in wanted} if wanted else {}

    @property
    def has_byte_order_mark(self) -> bool:
        with self.file.path.open("rb") as file:
            return file.read(3).startswith((codecs.BOM_UTF8, codecs.BOM_UTF16_LE))

    def _check_unchanged(self) -> None:
        if file_digest(self.file.path) != self.digest:
            raise InputError(
                f"{self.file.name} was saved again while it was being labelled, so nothing was written; "
                "repeat the command."
            )


def read_corpus(file: TableFile, by: Sequence[str] = (), draw: Draw | None = None) -> Corpus:
    """Any fault in the file shows here, before a model loads. `draw` says which strata and documents to read."""
    draw = draw or Draw(0, "")
    digest = file_digest(file.path)
    ids = array("q")
    documents = array("i")
    document_numbers: dict[str, int] = {}
    codes = set()
    several_lines = too_long = None
    with open_rows(file) as (table, rows):
        groupers = [Grouper(by, table, file.name), Grouper(draw.by, table, file.name, draw.format)]
        document_columns = column_positions(
            table.names, [draw.document_column] if draw.document_column else [], file.name
        )
        for row in rows:
            ids.append(text_id(row.texts))
            for grouper in groupers:
                grouper.add(row.line, row.values)
            for column in document_columns:
                document = without_zero_fraction(cell_text(row.values[column]).strip())
                if not document and all(row.texts):
                    raise InputError(f"{file.name}, line {row.line}, names no document in '{draw.document_column}'.")
                documents.append(document_numbers.setdefault(document, len(document_numbers)))
            if any(len(text) < 12 and is_missing_code(text) for text in row.texts):
                codes.add(ids[-1])
            if not too_long and not all(map(fits_a_cell, row.values)):
                too_long = row.line
            if len(row.values) == 1 and "\n" in row.texts[0]:
                several_lines = several_lines or row.line
    for note in table.notes:
        notice(note)
    if several_lines:
        notice(
            f"{file.name}, line {several_lines}, starts a text of several lines; if they are several texts, remove "
            "the quote at its start"
        )
    groups, strata = (grouper.groups() for grouper in groupers)
    numbers = np.array(documents) if draw.document_column else None
    corpus = Corpus(
        file, digest, table.names, table.variables, np.array(ids), codes - {NO_TEXT}, groups, strata, numbers, too_long
    )
    if not corpus.texts:
        raise InputError(f"{file.name} has no text to label in {' and '.join(map(repr, file.wanted))}.")
    return corpus
