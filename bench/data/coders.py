"""Several coders, as a row each or a column each: their majority, and how far they agree."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from bench.cards.schema import Card
from bench.data.cells import Record
from bench.data.rows import class_name, columns_of
from bench.errors import InputError

DRAWS = 2000
LINES_LISTED = 30


@dataclass
class Unit:
    """One text as it was put to the coders."""

    line: int
    cells: list[str]
    """In the order of `columns_of`."""
    texts: tuple[str, ...]
    votes: dict[str, str] = field(default_factory=dict)
    """By coder, without those who left it blank."""

    @property
    def leaders(self) -> list[str]:
        counts = Counter(self.votes.values())
        return sorted(label for label, count in counts.items() if count == max(counts.values()))


def coder_columns(card: Card) -> list[str]:
    """To read after `columns_of`."""
    return [card.label.coder] if card.label.coder else card.label.votes


def with_label(card: Card, cells: Sequence[str], label: str) -> list[str]:
    return [
        label if column == card.label.column else cell for column, cell in zip(columns_of(card), cells, strict=False)
    ]


def votes_in(card: Card, record: Record, name: str) -> dict[str, str]:
    (line, cells), rule = record, card.label
    own = cells[len(columns_of(card)) :]
    given = {class_name(own[0]): cells[len(card.text)]} if rule.coder else dict(zip(rule.votes, own, strict=True))
    blanks = {"", *map(class_name, rule.missing)}
    votes = {coder: class_name(cell) for coder, cell in given.items() if class_name(cell) not in blanks}
    if "" in votes:
        raise InputError(f"{name}, line {line}, has a label and nothing in '{rule.coder}'; say who coded it.")
    return votes


def units_of(card: Card, records: Iterable[Record], name: str) -> list[Unit]:
    """Where a coder has one text twice, two people gave it, and each coder's second row is the second of them."""
    units: dict[object, Unit] = {}
    times_seen = Counter[object]()
    for line, cells in records:
        blank = [cell.strip() for cell in with_label(card, cells, "")]
        key: object = line
        if card.label.coder:
            seen = tuple(blank), class_name(cells[-1])
            times_seen[seen] += 1
            key = tuple(blank), times_seen[seen]
        unit = units.setdefault(key, Unit(line, blank, tuple(blank[: len(card.text)])))
        unit.votes |= votes_in(card, (line, cells), name)
    return list(units.values())


def majority_records(card: Card, units: Iterable[Unit]) -> Iterator[Record]:
    """A tie gives a record for each tied label, so that it is listed as any other tie is."""
    for unit in units:
        yield from ((unit.line, with_label(card, unit.cells, label)) for label in unit.leaders or [""])


def alpha(votes: np.ndarray, times_drawn: np.ndarray) -> np.ndarray:
    """Krippendorff's α for classes without an order, from [unit][class] counts and [draw][unit] multiplicities."""
    coders = votes.sum(axis=1)
    disagreement = times_drawn @ ((coders**2 - (votes**2).sum(axis=1)) / (coders - 1))
    totals = times_drawn @ votes
    n = totals.sum(axis=1)
    by_chance = (n**2 - (totals**2).sum(axis=1)) / (n - 1)
    return 1 - np.divide(disagreement, by_chance, out=np.full(len(n), np.nan), where=by_chance > 0)


def _alpha_record(units: Sequence[Sequence[str]]) -> dict[str, float] | None:
    """With a bootstrap interval."""
    classes = sorted({label for labels in units for label in labels})
    if len(classes) < 2:
        return None
    votes, rng = (
        np.array([[labels.count(name) for name in classes] for labels in units], float),
        np.random.default_rng(0),
    )
    count = len(units)
    draws = (np.bincount(rng.integers(count, size=count), minlength=count) for _ in range(DRAWS))
    drawn = [alpha(votes, times[None])[0] for times in draws]
    value, (low, high) = alpha(votes, np.ones((1, len(units))))[0], np.nanpercentile(drawn, (2.5, 97.5))
    return {"value": float(value), "low": float(min(low, value)), "high": float(max(high, value))}


def agreement(units: Sequence[Unit], predicted: Mapping[tuple[str, ...], str] | None = None) -> dict[str, Any] | None:
    """On the texts that several coded. `predicted` are a model's classes for texts that it had not seen."""
    shared = [unit for unit in units if len(unit.votes) > 1]
    if not shared:
        return None
    found: dict[str, Any] = {
        "coders": len({coder for unit in units for coder in unit.votes}),
        "texts": len(shared),
        "alpha": _alpha_record([list(unit.votes.values()) for unit in shared]),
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
        found["coder_with_coder"] = float(np.mean(alike))
        found["model_with_coder"] = float(np.mean([votes.count(label) / len(votes) for votes, label in judged]))
    return found


def describe_agreement(found: Mapping[str, Any]) -> str:
    figure = (
        "{value:.2f} (95% interval {low:.2f} to {high:.2f})".format(**found["alpha"]) if found["alpha"] else "undefined"
    )
    return (
        f"Krippendorff's alpha for {found['coders']} coders is {figure}, "
        f"on the {found['texts']:,} texts that several coded"
    )


def describe_disputes(found: Mapping[str, Any]) -> str:
    lines = found["disputed_lines"]
    more = f" and {len(lines) - LINES_LISTED:,} more" if lines[LINES_LISTED:] else ""
    listed = f": lines {', '.join(map(str, lines[:LINES_LISTED]))}{more}" if lines else ""
    return f"they differ on {len(lines):,}, of which {len(found['tied_lines']):,} are ties{listed}"


def describe_model_agreement(found: Mapping[str, Any], model: str) -> str:
    return (
        f"Two coders give a text the same class {found['coder_with_coder']:.0%} of the time, and {model} and a coder "
        f"{found['model_with_coder']:.0%} of the time."
    )
