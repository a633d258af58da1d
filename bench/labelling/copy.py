"""The labelled copy of a corpus."""

import codecs
from collections.abc import Iterable, Sequence
from itertools import chain
from typing import Any

from bench.errors import InputError
from bench.labelling.corpus import Corpus, Row
from bench.labelling.verdicts import UNLABELLED
from bench.outputs import Output
from bench.results.sheets import SHEET_CELL, SHEET_COLUMNS, SHEET_ROWS, write_table

LINE_COLUMN = "line_in_file"


def added_columns(classes: Sequence[str]) -> list[str]:
    return ["predicted", *(f"p_{name}" for name in classes)]


def check_copy_can_be_made(corpus: Corpus, classes: Sequence[str], output: Output) -> None:
    if taken := [name for name in corpus.names if name.strip().lower() in added_columns(classes)]:
        raise InputError(f"{corpus.file.name} has a column '{taken[0]}' already; rename it, since that name is added.")
    if output.path.suffix.lower() != ".xlsx":
        return
    sizes = ("rows", len(corpus.text_ids), SHEET_ROWS), ("columns", len(corpus.names) + len(classes) + 2, SHEET_COLUMNS)
    for what, count, most in sizes:
        if count > most:
            raise InputError(f"A workbook holds {most:,} {what}, and there are {count:,}; write a .csv file.")
    if line := corpus.too_long_for_a_sheet:
        raise InputError(
            f"A workbook's cell holds {SHEET_CELL:,} characters, and {corpus.file.name}, line {line}, has more; "
            "write a .csv file."
        )


def _cells(row: Row, verdict: Any, classes: Sequence[str]) -> list[object]:
    if verdict["predicted"] == UNLABELLED:
        return [*row.values, *[""] * (1 + len(classes))]
    return [*row.values, classes[verdict["predicted"]], *(round(p, 6) for p in verdict["p"].tolist())]


def write_copy(
    output: Output, corpus: Corpus, judged: Iterable[tuple[Row, Any]], classes: Sequence[str], with_lines: bool = False
) -> None:
    with corpus.file.path.open("rb") as file:
        has_mark = file.read(3).startswith((codecs.BOM_UTF8, codecs.BOM_UTF16_LE))
    start = 0 if with_lines else 1
    header: list[object] = [LINE_COLUMN, *corpus.names, *added_columns(classes)]
    rows = ([row.line, *_cells(row, verdict, classes)] for row, verdict in judged)
    write_table(output, (cells[start:] for cells in chain([header], rows)), has_mark)
