"""The labelled copy of a corpus."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np

from bench.errors import InputError
from bench.labelling.corpus import Corpus, Row
from bench.labelling.verdicts import UNLABELLED
from bench.outputs import Output
from bench.results.frames import LONGEST_NAME, STATISTICS_ENDINGS
from bench.results.sheets import check_fits, write_table

LINE_COLUMN = "line_in_file"
LONGEST_PREFIX = 16


@dataclass(frozen=True)
class AddedColumns:
    classes: Sequence[str]
    name: str | None = None
    """Goes before each column's, so that a corpus can be labelled for a second variable."""
    codes: dict[int, tuple[int, float]] | None = None
    """By position in the corpus, each coded row's class and sampling weight. Adds `coded_as`."""
    is_corrected: bool = False

    @property
    def header(self) -> list[str]:
        names = ["predicted", *(f"p_{name}" for name in self.classes), *(["coded_as"] if self.codes else ())]
        names += [f"corrected_{name}" for name in self.classes] if self.is_corrected else []
        return [f"{self.name}_{name}" for name in names] if self.name else names

    def cells(self, position: int, verdict: Any) -> list[object]:
        if verdict["predicted"] == UNLABELLED:
            return [""] * len(self.header)
        p, code = verdict["p"].astype(float), self.codes and self.codes.get(position)
        cells: list[object] = [self.classes[verdict["predicted"]], *(rounded := p.round(6).tolist())]
        if self.codes:
            cells.append(self.classes[code[0]] if code else "")
        if self.is_corrected:
            # p + (y − p) / π on a sampled row, so that its mean over any rows is an unbiased share.
            cells += (p + code[1] * (np.eye(len(p))[code[0]] - p)).round(6).tolist() if code else rounded
        return cells


def check_copy_can_be_made(corpus: Corpus, added: AddedColumns, output: Output) -> None:
    ours = {name.lower() for name in added.header}
    if taken := [name for name in corpus.names if name.strip().lower() in ours]:
        raise InputError(
            f"{corpus.file.name} has a column '{taken[0]}' already; to label it for a second variable, give the new "
            "columns a name with --name."
        )
    if output.path.suffix.lower() in STATISTICS_ENDINGS and len(added.name or "") > LONGEST_PREFIX:
        raise InputError(
            f"A variable's name in {output.path.name} has at most {LONGEST_NAME} characters, and this --name leaves no "
            f"room for the class; shorten it to {LONGEST_PREFIX}."
        )
    columns = len(corpus.names) + len(added.header) + 1
    check_fits(output.path, len(corpus.text_ids), columns, corpus.too_long_for_a_sheet, corpus.file.name)


def write_copy(output: Output, corpus: Corpus, judged: Iterable[tuple[Row, Any]], added: AddedColumns) -> None:
    rows = ([*row.values, *added.cells(position, verdict)] for position, (row, verdict) in enumerate(judged))
    write_table(output, chain([[*corpus.names, *added.header]], rows), corpus.has_byte_order_mark, corpus.variables)


def write_rows_to_code(output: Output, corpus: Corpus, judged: Iterable[tuple[Row, Any]], added: AddedColumns) -> None:
    added = AddedColumns(added.classes, added.name)
    rows = ([row.line, *row.values, *added.cells(-1, verdict)] for row, verdict in judged)
    write_table(
        output, chain([[LINE_COLUMN, *corpus.names, *added.header]], rows), corpus.has_byte_order_mark, corpus.variables
    )
