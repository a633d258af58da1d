"""Reads CSV and TSV files."""

import csv
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path

from bench.cards.schema import Source
from bench.data.cells import MAX_CELL_CHARACTERS, Record, cell_too_long, text_lines
from bench.data.layout import HEADER_WITHIN, Header, column_positions, find_separator, repeats_header
from bench.errors import InputError


def read_delimited(path: Path, name: str, wanted: Sequence[str], source: Source) -> Iterator[Record]:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_CELL_CHARACTERS))
    top = [
        line[: MAX_CELL_CHARACTERS // HEADER_WITHIN]
        for line in islice(text_lines(path, name, source.encoding), HEADER_WITHIN)
    ]
    if any("\0" in line for line in top[:1]):
        raise InputError(f"{name} is not UTF-8 text. If it is UTF-16, pass --encoding utf-16.")
    if source.header:
        separator, header = "\t" if name.lower().endswith(".tsv") else ",", Header(-1, source.header)
    else:
        separator, header = find_separator(top, wanted)
    positions = column_positions(header.names, wanted, name)
    width = len(header.names)
    # Where lines end in CRLF, a CRLF inside a cell is that system's line break, not part of the text.
    crlf = bool(top) and top[max(header.row, 0)].endswith("\r\n")

    def body() -> Iterator[str]:
        lines = islice(text_lines(path, name, source.encoding), header.row + 1, None)
        return (line.replace("\r\n", "\n") for line in lines) if crlf else lines

    quoting = source.quoting
    if quoting is None:
        quoting = separator != "\t" or not _quotes_are_text(body(), range(max(positions) + 1, width + 1))
    reader = csv.reader(
        body(),
        delimiter=separator,
        quoting=csv.QUOTE_MINIMAL if quoting else csv.QUOTE_NONE,
        skipinitialspace=separator != "\t",
        strict=True,
    )
    line, first_wide, has_exact = header.row + 2, None, False
    try:
        for cells in reader:
            if any(map(str.strip, cells)):
                has_exact = has_exact or len(cells) == width
                first_wide = first_wide or (line if len(cells) > width else None)
                overflows = len(cells) > width and any(map(str.strip, cells[width:]))
                # A blank surplus cell on some rows only can be an empty last column, pushed along by a separator.
                if overflows or (first_wide and has_exact and max(positions) < width - 1):
                    raise InputError(
                        f"{name}, line {line if overflows else first_wide}, has more cells than the header's "
                        f"{width}; put quotes around a text that holds {separator!r}."
                    )
                if separator == "\t" and source.quoting is None and _holds_rows(cells, width):
                    raise InputError(
                        f"{name}, line {line}, opens a quote that runs over what look like other rows; save the "
                        "file as CSV, or say `quoting: true` or `false` in a card."
                    )
                chosen = [cells[at] if at < len(cells) else "" for at in positions]
                if not repeats_header(chosen, wanted):
                    yield line, chosen
            line = header.row + 2 + reader.line_num
    except csv.Error as error:
        if "field limit" in str(error):
            raise cell_too_long(name, line) from error
        raise InputError(
            f"{name}, line {line}, has a quote that is not closed at the end of its cell; "
            'inside a quoted text, write a quote as "".'
        ) from error


def _holds_rows(cells: Sequence[str], width: int) -> bool:
    return any(cell.count("\n") >= 2 and cell.count("\t") >= 2 * (width - 1) for cell in cells)


def _quotes_are_text(lines: Iterator[str], widths: range) -> bool:
    """Whether a TSV file has one row on each line, and quotes that no spreadsheet would have written."""
    stray = False
    for line in filter(str.strip, lines):
        cells = line.rstrip("\r\n").split("\t")
        if len(cells) not in widths:
            return False
        stray = stray or any(
            cell.startswith('"') and (len(cell) < 2 or cell[-1] != '"' or '"' in cell[1:-1].replace('""', ""))
            for cell in cells
        )
    return stray
