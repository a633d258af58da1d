"""Prints a table of text for a terminal, Markdown, LaTeX, HTML or CSV, with users' text escaped."""

import csv
import io
import re
import textwrap
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from tabulate import tabulate

_LATEX = {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "±": r"$\pm$"}
_LATEX |= {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "]": "{]}", "*": "{*}"}
_LATEX |= {"−": "$-$", "“": "``", "”": "''", "…": r"\ldots{}"}
_LATEX |= {character: f"\\{character}" for character in "&%$#_{}"}


def markdown(text: str) -> str:
    line = re.sub(r"([\\`*\[\]|~$#!]|(?<![^\W_])_|_(?![^\W_]))", r"\\\1", " ".join(text.split()))
    line = line.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    # GitHub turns these into mentions and links even when they are escaped; a word joiner stops it.
    return re.sub(r"(@|:(?=//)|\bwww(?=\.)|#(?=\d))", "\\1\u2060", line)


def latex(text: str) -> str:
    return "".join(_LATEX.get(character, character) for character in " ".join(text.split()))


def as_text_in_a_sheet(cell: object) -> object:
    """Puts an apostrophe before a text that a spreadsheet would run as a formula."""
    return f"'{cell}" if isinstance(cell, str) and re.match(r"\s*[=+@-]|[\t\r]", cell) else cell


def csv_line(cells: Iterable[object]) -> str:
    out = io.StringIO()
    csv.writer(out).writerow(cells)
    return out.getvalue().removesuffix("\r\n")


def csv_text(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    return "".join(csv_line(map(as_text_in_a_sheet, row)) + "\n" for row in (header, *rows))


HEADING_WIDTH = 14
_ESCAPES = {"pipe": markdown, "latex": latex}


@dataclass(frozen=True)
class Table:
    caption: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    names: int = 1
    """How many of the first columns are text."""

    def as_text(self, style: str = "simple") -> str:
        return render(self.header, self.rows, style, self.names)

    def as_latex_float(self) -> str:
        """Writes it for LaTeX, with its caption, shrunk if it is wider than the text.

        It needs booktabs and graphicx.
        """
        lines = [r"\begin{table}", r"\centering", rf"\caption{{{latex(self.caption)}}}"]
        lines += [r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%", f"{self.as_text('latex')}}}"]
        return "\n".join(["% Needs the packages booktabs and graphicx.", *lines, r"\end{table}"])

    def as_csv(self) -> str:
        """Writes it as CSV. Figures go as numbers, so that Excel does not take a negative one for a formula."""

        def cell(text: str, column: int) -> object:
            return float(text) if column >= self.names and re.fullmatch(r"[+-][\d.]+", text) else text

        rows = ([cell(text, index) for index, text in enumerate(row)] for row in self.rows)
        text = csv_text(self.header, rows)
        return text if text.isascii() else "\ufeff" + text


def _stacked(heading: str) -> str:
    """Breaks a long heading over a column of figures into several lines."""
    lines = textwrap.wrap(heading, HEADING_WIDTH, break_long_words=False)
    return r"\shortstack[r]{" + r"\\".join(lines) + "}" if lines[1:] else heading


def render(header: Sequence[str], rows: Sequence[Sequence[str]], style: str = "simple", names: int = 1) -> str:
    """Lays out a table whose first `names` columns are text, and the rest figures."""
    # tabulate escapes HTML itself.
    escaped = _ESCAPES.get(style, lambda text: " ".join(text.split()))
    header, *rows = [list(map(escaped, row)) for row in (header, *rows)]
    align = ["left"] * names + ["right"] * (len(header) - names)
    if style == "latex":
        head, *body = (" & ".join(row) + r" \\" for row in ([*header[:names], *map(_stacked, header[names:])], *rows))
        start = r"\begin{tabular}{" + "".join(side[0] for side in align) + "}"
        return "\n".join([start, r"\toprule", head, r"\midrule", *body, r"\bottomrule", r"\end{tabular}"])
    return tabulate(rows, header, style, disable_numparse=True, colalign=align if rows else None)
