"""Keeps each row's verdict, so that a stopped run can go on, and writes the labelled copy and the rows to code next."""

import heapq
import zlib
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from bench.coding.coded import CodedRows
from bench.coding.corpus import Corpus, CorpusRow, text_id
from bench.errors import BenchError, InputError
from bench.outputs import Output, hidden_beside
from bench.storage import PARTIAL_SUFFIX
from bench.tables.writing import LONGEST_NAME, STATISTICS_ENDINGS, check_fits, write_table
from bench.tasks.labels import NO_LABEL, YES
from bench.tasks.sheet import LINE_COLUMN

AT_ONCE = 20_000
UNLABELLED = -1


def verdict_type(variables: int, classes: int) -> np.dtype[Any]:
    """Returns the record type of one row's verdict. `is_far` is 0 or 1 where it was measured, and otherwise -1."""
    return np.dtype(
        [("predicted", "<i2", (variables,)), ("is_far", "i1"), ("p", "<f4", (variables, classes)), ("checksum", "<u4")]
    )


def _checksum(row: CorpusRow, verdict: Any) -> int:
    """Ties a verdict to its row, so that neither a damaged file nor an edited corpus can pass."""
    return zlib.crc32(verdict.tobytes()[:-4], zlib.crc32(repr((row.line, row.texts)).encode()))


class Verdicts:
    """Each row's predicted classes and probabilities so far, kept in a hidden file beside the output."""

    def __init__(self, output: Path, key: str, kind: np.dtype[Any], goes_on: bool) -> None:
        self._path = hidden_beside(output, f".{key[:16]}{PARTIAL_SUFFIX}")
        self._kind = kind
        if not goes_on:
            self.remove()
        self._path.touch(0o600)
        self.count = 0

    def take_saved(self, rows: Sequence[CorpusRow]) -> bool:
        """Takes over an earlier run's verdicts on these next rows, if they are intact. Returns whether it did."""
        saved = np.fromfile(self._path, self._kind, len(rows), offset=self.count * self._kind.itemsize)
        if len(saved) < len(rows) or saved["checksum"].tolist() != list(map(_checksum, rows, saved)):
            return False
        self.count += len(rows)
        return True

    def add(self, rows: Sequence[CorpusRow], verdicts: np.ndarray) -> None:
        verdicts["checksum"] = list(map(_checksum, rows, verdicts))
        with self._path.open("r+b") as file:
            file.seek(self.count * self._kind.itemsize)
            file.write(verdicts.tobytes())
        self.count += len(rows)

    def parts(self) -> Iterator[np.ndarray]:
        with self._path.open("rb") as file:
            for start in range(0, self.count, AT_ONCE):
                yield np.fromfile(file, self._kind, min(AT_ONCE, self.count - start))

    def beside(self, rows: Iterator[CorpusRow]) -> Iterator[tuple[CorpusRow, Any]]:
        in_order = (verdict for part in self.parts() for verdict in part)
        for row in rows:
            verdict = next(in_order, None)
            if verdict is None or verdict["checksum"] != _checksum(row, verdict):
                raise BenchError("The corpus or the labels so far changed during the run; repeat the command.")
            yield row, verdict

    def remove(self) -> None:
        self._path.unlink(missing_ok=True)


def closest_calls(
    judged: Iterable[tuple[CorpusRow, Any]], coded: Iterable[int], count: int
) -> list[tuple[CorpusRow, Any]]:
    """Picks the rows whose two likeliest classes are closest in any variable. Coded and repeated texts are skipped."""
    taken = set(coded)
    kept: list[tuple[float, int, CorpusRow, Any]] = []
    for row, verdict in judged:
        second, first = np.sort(verdict["p"]).T[-2:]
        closeness = float((second - first).max())
        is_closer = len(kept) < count or closeness > kept[0][0]
        if verdict["predicted"][0] != UNLABELLED and is_closer and (key := text_id(row.texts)) not in taken:
            taken.add(key)
            heapq.heappush(kept, (closeness, -row.line, row, verdict.copy()))
            if len(kept) > count:
                heapq.heappop(kept)
    return [(row, verdict) for _, _, row, verdict in sorted(kept, reverse=True)]


LONGEST_PREFIX = 16
FEWEST_DOCUMENTS = 30
"""With fewer whole documents, a regression's clustered standard errors are far too small."""


def has_too_few_documents(coded: CodedRows) -> bool:
    return coded.documents is not None and coded.documents < FEWEST_DOCUMENTS and not coded.is_drawn_by_row


def _can_be_corrected(coded: CodedRows) -> bool:
    is_complete = not coded.why_no_shares and not len(coded.skipped_weights)
    return is_complete and coded.is_in_corpus and not has_too_few_documents(coded)


def _share_found_in_corpus(coded: CodedRows) -> float:
    return float((coded.positions[coded.is_drawn] >= 0).mean())


class AddedColumns:
    """What the copy adds to each row of the corpus."""

    def __init__(
        self,
        variables: Sequence[CodedRows],
        corpus: Corpus,
        name: str | None,
        separator: str,
        has_coding: bool = True,
        has_shares: bool = True,
    ) -> None:
        """`name` is a prefix for the new columns, so that a corpus can be labelled for a second variable."""
        self.name = name
        self._variables = variables
        self._separator = separator
        self._labels = [coded.label for coded in variables if coded.label]
        self._classes = variables[0].dataset.classes
        self._rows_at = [coded.row_at for coded in variables]
        self._has_coding = has_coding and any(self._rows_at)
        self._is_corrected = self._has_coding and has_shares and all(map(_can_be_corrected, variables))
        # Rows that could not be found in the corpus have no cell, so the others stand for them too.
        self._weights = (
            [coded.weights / _share_found_in_corpus(coded) for coded in variables] if self._is_corrected else []
        )
        shown = self._labels or self._classes
        names = ["predicted", *(f"p_{class_name}" for class_name in shown), *(["coded_as"] if self._has_coding else ())]
        if self._is_corrected:
            names += [*(f"corrected_{class_name}" for class_name in shown), "is_sampled", "chance_sampled"]
            self._least_coded = min(range(len(variables)), key=lambda index: variables[index].is_drawn.sum())
            self._strata = corpus.strata.of_rows
            coded = variables[self._least_coded]
            weights = self._weights[self._least_coded]
            drawn = zip(self._strata[coded.positions[weights > 0]].tolist(), weights[weights > 0], strict=True)
            self._chances = {stratum: float(f"{1 / weight:.6g}") for stratum, weight in drawn}
        self.header = [f"{name}_{column}" for column in names] if name else names

    def _named(self, classes: Sequence[str | None]) -> str:
        """Makes one cell from each variable's class."""
        if not self._labels:
            return classes[0] or ""
        labels = [label for label, answer in zip(self._labels, classes, strict=True) if answer == YES]
        return self._separator.join(labels) or ("" if None in classes else NO_LABEL)

    def _shown(self, values: np.ndarray) -> list[float]:
        """Picks the columns to show from [variable][class] values."""
        return (values[:, self._classes.index(YES)] if self._labels else values[0]).round(6).tolist()

    def cells(self, position: int, verdict: Any) -> list[object]:
        if verdict["predicted"][0] == UNLABELLED:
            return [""] * len(self.header)
        p = verdict["p"].astype(float)
        cells: list[object] = [self._named([self._classes[index] for index in verdict["predicted"]]), *self._shown(p)]
        rows = [rows_at.get(position) for rows_at in self._rows_at]
        if self._has_coding:
            both = zip(self._variables, rows, strict=True)
            cells.append(self._named([None if row is None else coded.dataset.rows[row].label for coded, row in both]))
        if self._is_corrected:
            for variable, row in enumerate(rows):
                if row is not None:
                    # p + (y − p) / π on a drawn row, so that its mean over any rows is an unbiased share.
                    y = np.array(self._classes) == self._variables[variable].first_labels[row]
                    p[variable] += self._weights[variable][row] * (y - p[variable])
            row = rows[self._least_coded]
            is_sampled = row is not None and self._weights[self._least_coded][row] > 0
            cells += [*self._shown(p), int(is_sampled), self._chances[self._strata[position]]]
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


def write_copy(output: Output, corpus: Corpus, judged: Iterable[tuple[CorpusRow, Any]], added: AddedColumns) -> None:
    rows = ([*row.values, *added.cells(position, verdict)] for position, (row, verdict) in enumerate(judged))
    write_table(output, chain([[*corpus.names, *added.header]], rows), corpus.has_byte_order_mark, corpus.variables)


def write_rows_to_code(
    output: Output, corpus: Corpus, judged: Iterable[tuple[CorpusRow, Any]], added: AddedColumns
) -> None:
    rows = ([row.line, *row.values, *added.cells(-1, verdict)] for row, verdict in judged)
    write_table(
        output, [[LINE_COLUMN, *corpus.names, *added.header], *rows], corpus.has_byte_order_mark, corpus.variables, True
    )
