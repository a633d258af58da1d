"""Steps 4 to 7 of preparing rows: the pool, the splits and their fingerprint."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from fractions import Fraction
from itertools import combinations, groupby
from operator import attrgetter

from bench.cards.schema import SPLITS, Card
from bench.data.rows import Row
from bench.storage import text_digest

TEST_SHARE = Fraction(1, 10)


def split_rows(card: Card, given: Mapping[str, list[Row]]) -> tuple[dict[str, list[Row]], list[str]]:
    """The three splits in key order, and notes on what was removed or overlaps."""
    splits = {name: sorted(given[name]) for name in SPLITS if name in card.published}
    notes = []
    if "train" not in splits:
        taken = {row.key for rows in splits.values() for row in rows}
        pool, removed = _pool(sorted(given["train"]), taken)
        notes += [f"removed {count:,} rows that {reason}" for reason, count in removed.items() if count]
        shares = {"validation": Fraction(str(card.validation_share)), "test": TEST_SHARE}
        shares = {name: share for name, share in shares.items() if name not in splits}
        splits |= (_carve_groups if card.group else _carve)(pool[: card.subsample], shares)
    for first, second in combinations(SPLITS, 2):
        for what, value in (("texts", attrgetter("key")), ("groups", attrgetter("group"))):
            if shared := set(map(value, splits[first])) & set(map(value, splits[second])) - {""}:
                notes.append(f"{len(shared):,} {what} are in both the {first} and {second} splits, as given")
    return {name: splits[name] for name in SPLITS}, notes


def _pool(rows: Sequence[Row], taken: set[str]) -> tuple[list[Row], Counter[str]]:
    pool, removed = [], Counter[str]()
    for key, same_text in groupby(rows, attrgetter("key")):
        copies = list(same_text)
        if key in taken:
            removed["are also in a validation or test file"] += len(copies)
        elif copies[0].label != copies[-1].label:
            removed["give one text two labels"] += len(copies)
        else:
            removed["repeat another row's text"] += len(copies) - 1
            pool.append(copies[0])
    return pool, removed


def _carve(pool: list[Row], shares: Mapping[str, Fraction]) -> dict[str, list[Row]]:
    splits, start = {}, 0
    for name, share in shares.items():
        end = start + int(len(pool) * share)
        splits[name], start = pool[start:end], end
    return splits | {"train": pool[start:]}


def groups_by_class(rows: Sequence[Row]) -> dict[str, list[list[Row]]]:
    """Each group under its majority class, in the order of the names' SHA-256. Ungrouped rows stand alone."""
    members = defaultdict(list)
    for row in rows:
        members[text_digest(row.group) if row.group else row.key].append(row)
    by_class = defaultdict(list)
    for name in sorted(members):
        counts = Counter(row.label for row in members[name])
        by_class[max(sorted(counts), key=counts.__getitem__)].append(members[name])
    return dict(sorted(by_class.items()))


def _carve_groups(pool: list[Row], shares: Mapping[str, Fraction]) -> dict[str, list[Row]]:
    splits: dict[str, list[Row]] = {name: [] for name in (*shares, "train")}
    for groups in groups_by_class(pool).values():
        class_rows, position = sum(map(len, groups)), 0
        for order, (name, share) in enumerate(shares.items()):
            filled, later_splits = 0, len(shares) - order
            while filled < max(1, int(class_rows * share)) and len(groups) - position > later_splits:
                splits[name] += groups[position]
                filled += len(groups[position])
                position += 1
        splits["train"] += [row for group in groups[position:] for row in group]
    return {name: sorted(rows) for name, rows in splits.items()}


def fingerprint(splits: Mapping[str, Sequence[Row]]) -> str:
    lines = (f"{name}\t{row.key}\t{row.label}\n" for name, rows in splits.items() for row in rows)
    return text_digest("".join(sorted(lines)))
