"""The columns that `bench sample` adds to a sheet, which say how its rows were drawn."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from bench.errors import InputError
from bench.tasks.own_data import split_labels
from bench.tasks.rows import Place, without_zero_fraction

ORDER = "sample_order"
ROW = "sample_row"
CHANCE = "sample_chance"
DRAW = "sample_design"
CORPUS_FILE = "sample_file"
COLUMNS = (ORDER, ROW, CHANCE, DRAW, CORPUS_FILE)
LINE_COLUMN = "line_in_file"
"""The first column of the rows that `--code-next` lists."""


@dataclass(frozen=True)
class Draw:
    """One use of `bench sample`, from which its whole order of rows can be worked out again."""

    seed: int
    corpus: str
    """A hash of the corpus's texts, strata and documents, which saving it again or adding a column does not change."""
    by: Sequence[str] = ()
    """The columns of its strata."""
    document_column: str | None = None
    """Where whole documents were drawn, the column that names them."""
    format: int = 2
    """Format 1 read the cells of `by` in another way, and wrote "by" where format 2 writes "grouped by"."""

    def __str__(self) -> str:
        parts = [f"seed {self.seed} on corpus {self.corpus}"]
        if self.document_column:
            parts.append(f"in whole {_quoted([self.document_column])}")
        if self.by:
            parts.append(f"{'by' if self.format == 1 else 'grouped by'} {_quoted(self.by)}")
        return " ".join(parts)

    @classmethod
    def in_cells(cls, cells: Iterable[str], name: str) -> "Draw":
        """Reads the one draw that a sheet's cells describe. Releases differ in how they quote it."""
        first, *others = (
            cls._in_cell(cell, name) for cell in {" ".join(cell.split()) for cell in cells} - {""} or {""}
        )
        if any(other != first for other in others):
            raise InputError(
                f"{name} mixes rows from different draws. Keep one, and draw more for it with `bench sample --after`."
            )
        return first

    @classmethod
    def _in_cell(cls, cell: str, name: str) -> "Draw":
        pattern = r'seed (\d+) on corpus ([0-9a-f]+)(?: in whole ("(?:[^"]|"")+"))?(?:( grouped)? by (.+))?'
        parts = re.fullmatch(pattern, cell, re.IGNORECASE)
        if not parts:
            raise InputError(f"The column {DRAW} of {name} was changed; copy it from the sheet as it was drawn.")
        seed, corpus, documents, grouped, by = parts.groups()
        document_column = split_labels(documents)[0] if documents else None
        return cls(int(seed), corpus.lower(), split_labels(by or ""), document_column, 1 if by and not grouped else 2)


def _quoted(names: Sequence[str]) -> str:
    return ",".join('"{}"'.format(" ".join(name.split()).replace('"', '""')) for name in names)


def whole_numbers(cells: Mapping[Place, str], column: str) -> dict[Place, int]:
    """Reads a column's cells, which are given by their places. 1.000 is a thousand, unless every cell ends so."""
    has_three_decimals = all(cell.strip().endswith(".000") for cell in cells.values())
    numbers = {}
    for place, cell in cells.items():
        typed = cell.strip().removesuffix(".000" if has_three_decimals else "")
        digits = without_zero_fraction(re.sub(r"[,. ](?=\d{3}\b)", "", typed))
        if not re.fullmatch(r"[1-9]\d{0,11}", digits):
            raise changed_cell(cell, place, column)
        numbers[place] = int(digits)
    return numbers


def changed_cell(cell: str, place: Place, column: str) -> InputError:
    return InputError(f"{place} has '{cell[:40]}' in {column}; copy that column from the sheet as it was drawn.")
