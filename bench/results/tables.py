"""A table of text, and its forms for a terminal, Markdown, LaTeX and HTML."""

import re
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass

from tabulate import tabulate

from bench.results import escape

HEADING_WIDTH = 14
_ESCAPES = {"pipe": escape.markdown, "latex": escape.latex}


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
        """With its caption, and shrunk if it is wider than the text. It needs booktabs and graphicx."""
        lines = [r"\begin{table}", r"\centering", rf"\caption{{{escape.latex(self.caption)}}}"]
        lines += [r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%", f"{self.as_text('latex')}}}"]
        return "\n".join(["% Needs the packages booktabs and graphicx.", *lines, r"\end{table}"])

    def as_csv(self) -> str:
        """Figures go as numbers, so that a negative one is not taken for a formula. The mark is for Excel."""

        def cell(text: str, column: int) -> object:
            return float(text) if column >= self.names and re.fullmatch(r"[+-][\d.]+", text) else text

        rows = ([cell(text, at) for at, text in enumerate(row)] for row in self.rows)
        text = escape.csv_text(self.header, rows)
        return text if text.isascii() else "\ufeff" + text


def _stacked(heading: str) -> str:
    """A long heading over a column of figures goes on several lines."""
    lines = textwrap.wrap(heading, HEADING_WIDTH, break_long_words=False)
    return r"\shortstack[r]{" + r"\\".join(lines) + "}" if lines[1:] else heading


def render(header: Sequence[str], rows: Sequence[Sequence[str]], style: str = "simple", names: int = 1) -> str:
    """A table whose first `names` columns are text, and the rest figures."""
    # tabulate escapes HTML itself.
    escaped = _ESCAPES.get(style, lambda text: " ".join(text.split()))
    header, *rows = [list(map(escaped, row)) for row in (header, *rows)]
    align = ["left"] * names + ["right"] * (len(header) - names)
    if style == "latex":
        head, *body = (" & ".join(row) + r" \\" for row in ([*header[:names], *map(_stacked, header[names:])], *rows))
        start = r"\begin{tabular}{" + "".join(side[0] for side in align) + "}"
        return "\n".join([start, r"\toprule", head, r"\midrule", *body, r"\bottomrule", r"\end{tabular}"])
    return tabulate(rows, header, style, disable_numparse=True, colalign=align if rows else None)
