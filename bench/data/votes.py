"""Rows of a user's own data that hold one text: several coders' votes on it, or several people's equal answers."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby
from operator import attrgetter

from bench.data.rows import Row

Places = Mapping[str, Sequence[tuple[str, int]]]
"""By key, the file and line of each copy of a text."""
TIES_LISTED = 10


@dataclass(frozen=True)
class Votes:
    copies: list[Row]

    @property
    def leaders(self) -> list[str]:
        """The label with the most votes; in a tie, several."""
        counts = Counter(row.label for row in self.copies)
        most = max(counts.values())
        return sorted(label for label, count in counts.items() if count == most)

    @property
    def is_tied(self) -> bool:
        return len(self.leaders) > 1

    def row_with(self, label: str) -> Row:
        return next(row for row in self.copies if row.label == label)

    def times_given(self, coders: int) -> int:
        """By how many people, if each answer has so many coders."""
        return max(1, round(len(self.copies) / coders))


def votes_by_text(rows: Iterable[Row]) -> list[Votes]:
    return [Votes(list(copies)) for _, copies in groupby(sorted(rows), attrgetter("key"))]


def usual_coders(votes: Sequence[Votes]) -> int:
    """The number of rows that most texts have exactly. Equal answers would give all kinds of numbers."""
    coders, texts = next(iter(Counter(len(each.copies) for each in votes).most_common(1)), (1, 0))
    return coders if texts > len(votes) / 2 else 1


def majority_rows(votes: Sequence[Votes], *, keeps_equal_answers: bool) -> list[Row]:
    """A row for each text that is not tied, or one for each person who gave it."""
    coders, rows = usual_coders(votes), []
    for each in (each for each in votes if not each.is_tied):
        rows += [each.row_with(each.leaders[0])] * (each.times_given(coders) if keeps_equal_answers else 1)
    return rows


def notes_on(votes: Sequence[Votes], places: Places, until_then: str) -> list[str]:
    """They give places and labels, and never a text, since a report repeats them."""
    notes = []
    ties = sorted((each for each in votes if each.is_tied), key=lambda tie: places[tie.copies[0].key])
    if repeated := sum(len(each.copies) > 1 for each in votes):
        contested = sum(each.copies[0].label != each.copies[-1].label for each in votes) - len(ties)
        majority = f"; with several labels, and so given their majority's: {contested:,}" if contested else ""
        notes.append(f"texts that stand in several rows: {repeated:,}{majority}")
    if ties:
        shown = "; ".join(_describe_tie(each, places) for each in ties[:TIES_LISTED])
        more = f"; and {len(ties) - TIES_LISTED:,} more" if len(ties) > TIES_LISTED else ""
        notes.append(f"texts with a tie between labels, which {until_then}: {len(ties):,}. To settle: {shown}{more}")
    return notes


def _describe_tie(tie: Votes, places: Places) -> str:
    its_places = list(dict.fromkeys(places[tie.copies[0].key]))[:10]
    files = dict.fromkeys(name for name, _ in its_places)
    lines = ", ".join(str(line) for _, line in its_places)
    return f"{' and '.join(files)}, line{'s' if its_places[1:] else ''} {lines} ({' or '.join(tie.leaders)})"
