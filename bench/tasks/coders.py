"""Handles a text that has several rows or several coders: it finds the majority's label, and measures agreement."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from operator import attrgetter
from statistics import multimode
from typing import Any

import numpy as np

from bench.errors import InputError
from bench.tables.cells import Record
from bench.tasks.card import Card
from bench.tasks.rows import Row, class_name, columns_of

Places = Mapping[str, Sequence[tuple[str, int]]]
"""By key, the file and line of each copy of a text."""
TIES_LISTED = 10


@dataclass(frozen=True)
class Votes:
    copies: list[Row]

    @property
    def leaders(self) -> list[str]:
        """The label with the most votes; in a tie, several."""
        return sorted(multimode(row.label for row in self.copies))

    @property
    def is_tied(self) -> bool:
        return len(self.leaders) > 1

    def row_with(self, label: str) -> Row:
        return next(row for row in self.copies if row.label == label)

    def times_given(self, coders: int) -> int:
        """Estimates how many respondents gave this text, if each answer has a row for each of `coders` coders."""
        return max(1, round(len(self.copies) / coders))


def votes_by_text(rows: Iterable[Row]) -> list[Votes]:
    return [Votes(list(copies)) for _, copies in groupby(sorted(rows), attrgetter("key"))]


def usual_coders(votes: Sequence[Votes]) -> int:
    """Guesses the number of coders: the number of rows that over half of the texts have, or else 1.

    Texts that repeat because respondents gave the same answer would have no one number of rows.
    """
    coders, texts = next(iter(Counter(len(vote.copies) for vote in votes).most_common(1)), (1, 0))
    return coders if texts > len(votes) / 2 else 1


def majority_rows(votes: Sequence[Votes], *, keeps_equal_answers: bool) -> list[Row]:
    """Gives a row for each text that is not tied, or one for each person who gave that text."""
    coders = usual_coders(votes)
    rows = []
    for vote in (vote for vote in votes if not vote.is_tied):
        rows += [vote.row_with(vote.leaders[0])] * (vote.times_given(coders) if keeps_equal_answers else 1)
    return rows


def notes_on(votes: Sequence[Votes], places: Places, until_then: str) -> list[str]:
    """Describes repeated texts and ties.

    The notes give places and labels and never a text, since a report repeats them.
    """
    notes = []
    ties = sorted((vote for vote in votes if vote.is_tied), key=lambda tie: places[tie.copies[0].key][0])
    if repeated := sum(len(vote.copies) > 1 for vote in votes):
        contested = sum(vote.copies[0].label != vote.copies[-1].label for vote in votes) - len(ties)
        majority = f"; {contested:,} of them have several labels, and take their majority's" if contested else ""
        notes.append(f"{repeated:,} {'text stands' if repeated == 1 else 'texts stand'} in several rows{majority}")
    if ties:
        texts = f"{len(ties):,} text{'s' if ties[1:] else ''}"
        shown = "; ".join(_describe_tie(tie, places) for tie in ties[:TIES_LISTED])
        more = f"; and {len(ties) - TIES_LISTED:,} more" if len(ties) > TIES_LISTED else ""
        notes.append(f"the labels of {texts} are tied. Until you settle that, {until_then}. See {shown}{more}")
    return notes


def _describe_tie(tie: Votes, places: Places) -> str:
    its_places = list(dict.fromkeys(places[tie.copies[0].key]))[:10]
    files = dict.fromkeys(name for name, _ in its_places)
    lines = ", ".join(str(line) for _, line in its_places)
    return f"{' and '.join(files)}, line{'s' if its_places[1:] else ''} {lines} ({' or '.join(tie.leaders)})"


DRAWS = 2000
LINES_LISTED = 30


@dataclass
class CodedText:
    """One text as it was put to the coders."""

    line: int
    cells: list[str]
    """In the order of `columns_of`."""
    texts: tuple[str, ...]
    votes: dict[str, str] = field(default_factory=dict)
    """Each coder's label. A coder who left it blank is not listed."""

    @property
    def leaders(self) -> list[str]:
        return sorted(multimode(self.votes.values()))


def coder_columns(card: Card) -> list[str]:
    """Lists the columns that the coders need, to be read after those of `columns_of`."""
    return [card.label.coder] if card.label.coder else card.label.votes


def with_label(card: Card, cells: Sequence[str], label: str) -> list[str]:
    return [
        label if column == card.label.column else cell for column, cell in zip(columns_of(card), cells, strict=False)
    ]


def votes_in(card: Card, record: Record, name: str) -> dict[str, str]:
    line, cells = record
    rule = card.label
    coder_cells = cells[len(columns_of(card)) :]
    given = (
        {class_name(coder_cells[0]): cells[len(card.text)]}
        if rule.coder
        else dict(zip(rule.votes, coder_cells, strict=True))
    )
    blanks = {"", *map(class_name, rule.missing)}
    votes = {coder: class_name(cell) for coder, cell in given.items() if class_name(cell) not in blanks}
    if "" in votes:
        raise InputError(f"{name}, line {line}, has a label and nothing in '{rule.coder}'; say who coded it.")
    return votes


def units_of(card: Card, records: Iterable[Record], name: str, ids: Mapping[int, str]) -> list[CodedText]:
    """Gathers each text's votes. `ids` are by line. Where there is no id, a coder counts once for a text."""
    units: dict[object, CodedText] = {}
    for line, cells in records:
        blank = [cell.strip() for cell in with_label(card, cells, "")]
        texts = tuple(blank[: len(card.text)])
        key = ids.get(line) or (tuple(blank) if card.label.coder and all(texts) else line)
        units.setdefault(key, CodedText(line, blank, texts)).votes.update(votes_in(card, (line, cells), name))
    return list(units.values())


def majority_records(card: Card, units: Iterable[CodedText]) -> Iterator[Record]:
    """Yields each text with its majority's label.

    A tie gives a record for each tied label, and is listed as any tie is.
    """
    for unit in units:
        yield from ((unit.line, with_label(card, unit.cells, label)) for label in unit.leaders or [""])


def alpha(votes: np.ndarray, times_drawn: np.ndarray, is_ordinal: bool = False) -> float:
    """Computes Krippendorff's α, from [unit][class] counts and how many times each unit counts."""
    paired = votes * (times_drawn / (votes.sum(axis=1) - 1))[:, None]
    totals = times_drawn @ votes
    # Two ordered classes are as far apart as there are votes between their middles.
    middles = totals.cumsum() - totals / 2
    distances = np.square(middles[:, None] - middles) if is_ordinal else 1 - np.eye(len(totals))
    by_chance = totals @ distances @ totals / (totals.sum() - 1)
    return float(1 - ((paired @ distances) * votes).sum() / by_chance) if by_chance > 0 else np.nan


def _alpha_record(
    units: Sequence[CodedText], classes: Sequence[str], is_ordinal: bool = False
) -> dict[str, float] | None:
    """Computes α with a bootstrap interval."""
    if len(classes) < 2:
        return None
    votes = np.array([[list(unit.votes.values()).count(name) for name in classes] for unit in units], float)
    random = np.random.default_rng(0)
    count = len(units)
    draws = (np.bincount(random.integers(count, size=count), minlength=count) for _ in range(DRAWS))
    low, high = np.nanpercentile([alpha(votes, times, is_ordinal) for times in draws], (2.5, 97.5))
    value = alpha(votes, np.ones(count), is_ordinal)
    return {"value": value, "low": float(min(low, value)), "high": float(max(high, value))}


def agreement(
    units: Sequence[CodedText], predicted: Mapping[tuple[str, ...], str] | None = None
) -> dict[str, Any] | None:
    """Measures agreement on the texts that several coded.

    `predicted` are a model's classes for texts it had not seen.
    """
    shared = [unit for unit in units if len(unit.votes) > 1 and all(unit.texts)]
    if not shared:
        return None
    classes = sorted({label for unit in shared for label in unit.votes.values()})
    may_be_a_scale = len(classes) > 2 and all(re.fullmatch(r"-?\d+(\.\d+)?", name) for name in classes)
    record: dict[str, Any] = {
        "coders": len({coder for unit in units for coder in unit.votes}),
        "texts": len(shared),
        "alpha": _alpha_record(shared, classes),
        "ordinal_alpha": _alpha_record(shared, sorted(classes, key=float), True) if may_be_a_scale else None,
        "disputed_lines": [unit.line for unit in shared if len(set(unit.votes.values())) > 1],
        "tied_lines": [unit.line for unit in shared if len(unit.leaders) > 1],
        "coder_with_coder": None,
        "model_with_coder": None,
    }
    judged = [
        (list(unit.votes.values()), predicted[unit.texts]) for unit in shared if predicted and unit.texts in predicted
    ]
    if judged:
        alike = [np.mean([(votes.count(vote) - 1) / (len(votes) - 1) for vote in votes]) for votes, _ in judged]
        record["coder_with_coder"] = float(np.mean(alike))
        record["model_with_coder"] = float(np.mean([votes.count(label) / len(votes) for votes, label in judged]))
        agreement_by_class = (np.mean([votes.count(name) / len(votes) for votes, _ in judged]) for name in classes)
        record["commonest_class_with_coder"] = float(max(agreement_by_class))
    return record


def describe_agreement(record: Mapping[str, Any]) -> str:
    def figure(name: str) -> str:
        return (
            "{value:.2f} (95% interval {low:.2f} to {high:.2f})".format(**record[name]) if record[name] else "undefined"
        )

    ordinal = f", or {figure('ordinal_alpha')} if the classes are an ordinal scale" if record["ordinal_alpha"] else ""
    return (
        f"Krippendorff's alpha for {record['coders']} coders is {figure('alpha')} for nominal classes{ordinal}, "
        f"on the {record['texts']:,} texts that several coded"
    )


def describe_disputes(record: Mapping[str, Any]) -> str:
    lines = record["disputed_lines"]
    more = f" and {len(lines) - LINES_LISTED:,} more" if lines[LINES_LISTED:] else ""
    listed = f": lines {', '.join(map(str, lines[:LINES_LISTED]))}{more}" if lines else ""
    return f"they differ on {len(lines):,}, of which {len(record['tied_lines']):,} are ties{listed}"


def describe_model_agreement(record: Mapping[str, Any], model: str) -> str:
    return (
        f"Two coders give a text the same class {record['coder_with_coder']:.0%} of the time, and {model} and a coder "
        f"{record['model_with_coder']:.0%} of the time. Always giving the commonest class would agree with a coder "
        f"{record['commonest_class_with_coder']:.0%} of the time."
    )
