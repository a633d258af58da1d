"""Reads CSV and TSV files, including those that R's `write.table` wrote."""

import csv
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from itertools import islice
from typing import Any

from bench.errors import InputError
from bench.tables.cells import MAX_CELL_CHARACTERS, InputTable, TableFile, cell_too_long, text_lines
from bench.tables.layout import HEADER_WITHIN, Header, column_positions, find_separator, note_lines_above

Lines = Callable[[], Iterator[str]]


def without_backslashes(lines: Lines, separator: str) -> Lines:
    r"""Rewrites `\"` as `""` where that is needed to give all rows one number of cells. Otherwise returns `lines`."""
    if not any('\\"' in line for line in lines()) or is_even(lines(), separator):
        return lines
    # R leaves a text's own backslashes as they are, so one can also stand before a cell's closing quote.
    for escaped in (r'\\"', rf'\\"(?!{re.escape(separator)}|\r?$)'):

        def doubled(pattern: str = escaped) -> Iterator[str]:
            return (re.sub(pattern, '""', line) for line in lines())

        if is_even(doubled(), separator):
            return doubled
    return lines


def is_even(lines: Iterator[str], separator: str) -> bool:
    """Whether the lines parse as rows that all have the same number of cells."""
    try:
        return len({len(cells) for cells in csv.reader(lines, delimiter=separator, strict=True) if cells}) == 1
    except csv.Error:
        return False


def _could_be_texts(cells: Sequence[str]) -> bool:
    """Whether these cells could be texts. Ids cannot, nor can a few values over and over."""
    are_ids = all(len(cell.split()) == 1 and cell.isascii() and any(map(str.isdigit, cell)) for cell in cells)
    return not are_ids and len(set(cells)) > len(cells) / 5


def has_row_names(rows: Sequence[Sequence[str]], width: int, text: int, is_as_r_writes: bool, name: str) -> bool:
    """Whether these first rows each start with a cell that the header lacks.

    With an empty last column they look like rows that end in a spare separator, so the column of texts must decide.
    """
    firsts = [cells[0] for cells in rows]
    if len(rows) < 2 or any(len(cells) != width + 1 for cells in rows) or len(set(firsts)) < len(firsts):
        return False
    here, after = ([cells[column] for cells in rows] for column in (text, text + 1))
    if _could_be_texts(here) != _could_be_texts(after):
        return _could_be_texts(after)
    if not is_as_r_writes or not all(map(str.isdigit, firsts)):
        return False
    if any(cells[-1].strip() for cells in rows):
        return True
    raise InputError(
        f"{name} has one more cell in each row than in its header, which could be row names at the start or a "
        "spare separator at the end. Give that column a heading; in R, save with write.csv."
    )


HEADER_CHARACTERS = 2_000_000


def read_delimited(file: TableFile) -> InputTable:
    name = file.name
    source = file.source
    csv.field_size_limit(max(csv.field_size_limit(), MAX_CELL_CHARACTERS))
    top = [line[:HEADER_CHARACTERS] for line in islice(text_lines(file), HEADER_WITHIN)]
    if "\0" in top[0]:
        raise InputError(f"{name} is not UTF-8 text. If it is UTF-16, pass {file.encoding_option} utf-16-le.")
    if source.header:
        separator = "\t" if name.lower().endswith(".tsv") else ","
        header = Header(-1, source.header)
    else:
        separator, header = find_separator(top, file.wanted)
    positions = column_positions(header.names, file.wanted, name)
    width = len(header.names)
    if width == 1:
        # With one column there is nothing to separate, and a comma is part of the text.
        separator = "\x1f"
    lines = _body(file, header, is_crlf=not file.every_column and top[max(header.row, 0)].endswith("\r\n"))

    quoting = source.quoting
    has_quoted_header = header.row >= 0 and top[header.row].startswith('"')
    if quoting is None and has_quoted_header and (doubled := without_backslashes(lines, separator)) is not lines:
        quoting = True
        lines = doubled
    elif quoting is None:
        # Short lines are rows that lack their last cells, unless they are what a quoted line break leaves.
        may_be_broken = separator == "\t" and file.every_column and is_even(lines(), separator)
        shortest = width if may_be_broken else max(positions) + 1
        quoting = separator != "\t" or not _quotes_are_text(lines(), range(shortest, width + 1))

    if width == 1 and quoting and file.every_column and not has_quoted_header:
        _check_quotes_join_no_texts(lines(), header.row + 2, name)

    # Cells that are to be copied keep their leading spaces, unless a quote comes after some, as in a typed file.
    skips_spaces = separator not in "\t " and (not file.every_column or _has_space_before_a_quote(lines(), separator))
    dialect = {
        "delimiter": separator,
        "quoting": csv.QUOTE_MINIMAL if quoting else csv.QUOTE_NONE,
        "skipinitialspace": skips_spaces,
    }

    def parsed() -> Iterator[tuple[int, list[str]]]:
        return _parsed(lines(), dialect, header.row + 2, name)

    first_rows: list[list[str]] = []
    # A fault is reported below, where the rows before it have been checked.
    with suppress(InputError):
        first_rows += islice((cells for _, cells in parsed() if any(cells)), HEADER_WITHIN)
    # A spare separator is a habit of programs that write commas or semicolons.
    is_as_r_writes = has_quoted_header and separator in "\t " and next(lines(), "").startswith('"')
    notes = note_lines_above(header, top, name) if file.every_column else []
    if has_row_names(first_rows, width, positions[0], is_as_r_writes, name):
        notes.append(f"{name} has no heading for its first column, which was read as R's row names")
        header = Header(header.row, ["", *header.names])
        width = width + 1
        positions = [index + 1 for index in positions]
    rows = _refusing_half_rows(parsed(), width, positions[0], name) if file.every_column else parsed()
    return InputTable(header.names, _padded_rows(rows, file, separator, width, max(positions)), notes)


def _has_space_before_a_quote(lines: Iterator[str], separator: str) -> bool:
    """Whether spaces stand between a separator and an opening quote, as in the hand-typed row `1, "a text"`.

    Only what is outside quotes counts: a program puts quotes round any text that holds such a stretch.
    """
    is_inside = False
    for line in lines:
        *before_quotes, _ = line.split('"')
        for stretch in before_quotes:
            if not is_inside and stretch.endswith(" ") and stretch.rstrip(" ").endswith(separator):
                return True
            is_inside = not is_inside
    return False


def _check_quotes_join_no_texts(lines: Iterator[str], first_line: int, name: str) -> None:
    """Refuses a quote that may join several texts into one.

    With one column, a quotation that runs over several texts looks like one quoted text of several lines.

    A program that quoted a line break would also have quoted every text that holds a quote or its separator.
    """
    is_inside = False
    first_joined = 0
    in_quotes: set[str] = set()
    outside: set[str] = set()
    for number, line in enumerate(lines, first_line):
        if is_inside or line.startswith('"'):
            is_inside ^= line.count('"') % 2 == 1
            first_joined = first_joined or (number if is_inside else 0)
            in_quotes.update(mark for mark in ('""', ";") if mark in line)
        else:
            outside.update(mark for mark in '",;' if mark in line)
    # Commas need no quotes if the file's separator is not a comma. The signs of that are a .tsv name, a doubled
    # quote (which only a program writes), or semicolons that occur only inside quotes.
    has_another_separator = name.lower().endswith(".tsv") or bool(in_quotes - outside)
    if first_joined and ('"' in outside or ("," in outside and not has_another_separator)):
        raise InputError(
            f"{name}, line {first_joined}, opens a quote that runs over other lines, which may be one text or "
            "several. Save the texts as a workbook, one in each row."
        )


def _refusing_half_rows(
    rows: Iterator[tuple[int, list[str]]], width: int, text: int, name: str
) -> Iterator[tuple[int, list[str]]]:
    """Yields the rows, but refuses a short one that ends in its text column: an unquoted line break leaves those.

    Half a row has no label, and so is dropped from a coded file. In a corpus it would pass for a whole one.
    """
    shortest = width
    shortest_line = 0
    longest = 0
    follows_a_half = False
    for line, cells in rows:
        if any(map(str.strip, cells)):
            # A comma of the text's own splits it too, but the piece after one starts with a space.
            ends_in_its_text = all(cell.startswith(" ") for cell in cells[text + 1 :])
            if len(cells) < shortest and (ends_in_its_text or follows_a_half):
                shortest = len(cells)
                shortest_line = line
            # A first half with enough commas in its text has the full width, and then only the second half is short.
            follows_a_half = ends_in_its_text and len(cells) > text + 1
            longest = max(longest, min(len(cells), width))
            if shortest < longest:
                raise InputError(
                    f"{name}, line {shortest_line}, has fewer cells than other rows, so it may be part of a text of "
                    "two lines. Put quotes round that text, or if the row is whole, add its empty cells."
                )
        yield line, cells


def _body(file: TableFile, header: Header, is_crlf: bool) -> Lines:
    def lines() -> Iterator[str]:
        below = islice(text_lines(file), header.row + 1, None)
        # Where lines end in CRLF, a CRLF inside a cell is that system's line break, not part of the text.
        return (line.replace("\r\n", "\n") for line in below) if is_crlf else below

    return lines


def _parsed(
    lines: Iterator[str], dialect: dict[str, Any], first_line: int, name: str
) -> Iterator[tuple[int, list[str]]]:
    """Yields the file's rows.

    Rows are numbered as a spreadsheet shows them. A fault in the quoting is given as an editor would show it.
    """
    reader = csv.reader(lines, strict=True, **dialect)
    line = first_line
    try:
        for row, cells in enumerate(reader, first_line):
            yield row, cells
            line = first_line + reader.line_num
    except csv.Error as error:
        if "field limit" in str(error):
            raise cell_too_long(name, line) from error
        raise InputError(
            f"{name}, line {line}, has a quote that is not closed at the end of its cell; "
            'inside a quoted text, write a quote as "".'
        ) from error


def _padded_rows(
    rows: Iterator[tuple[int, list[str]]], file: TableFile, separator: str, width: int, last_wanted: int
) -> Iterator[tuple[int, list[str]]]:
    """Pads each row to the header's width. It refuses a row whose cells have slipped."""
    first_wide = None
    has_exact = False
    first_empty = None
    for line, cells in rows:
        if not cells:
            first_empty = first_empty or line
            continue
        if width == 1 and first_empty:
            # With one column, an empty line between rows is a row with an empty cell.
            yield from ((empty, [""]) for empty in range(first_empty, line))
        first_empty = None
        if any(map(str.strip, cells)):
            has_exact = has_exact or len(cells) == width
            first_wide = first_wide or (line if len(cells) > width else None)
            overflows = len(cells) > width and any(map(str.strip, cells[width:]))
            # A blank surplus cell on some rows only can be an empty last column, pushed along by a separator.
            if overflows or (first_wide and has_exact and last_wanted < width - 1):
                raise InputError(
                    f"{file.name}, line {line if overflows else first_wide}, has more cells than the header's "
                    f"{width}; put quotes around a text that holds {separator!r}."
                )
            if separator == "\t" and file.source.quoting is None and _has_swallowed_rows(cells, width):
                raise InputError(
                    f"{file.name}, line {line}, opens a quote that runs over what look like other rows; save the "
                    "file as CSV, or say `quoting: true` or `false` in a card."
                )
        yield line, cells if len(cells) == width else (cells + [""] * width)[:width]


def _has_swallowed_rows(cells: Sequence[str], width: int) -> bool:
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
