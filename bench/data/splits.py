"""Steps 4 to 7 of preparing rows: the pool, the splits and their fingerprint."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from fractions import Fraction
from itertools import combinations, groupby
from operator import attrgetter

from bench.cards.schema import SPLITS, Card
from bench.data.labels import listed
from bench.data.near_duplicates import keep_together
from bench.data.rows import Row, class_name
from bench.errors import InputError
from bench.storage import text_digest

TEST_SHARE = Fraction(1, 10)


def split_rows(
    card: Card, given: Mapping[str, list[Row]], is_own: bool = False, is_random_sample: bool = False
) -> tuple[dict[str, list[Row]], list[str]]:
    """The three splits in key order, and notes on what was removed or overlaps."""
    splits = {name: sorted(given[name]) for name in SPLITS if name in card.published}
    notes: list[str] = []
    # A user's training file is never taken as it is, since what it shares with her test file would leak.
    if "train" not in splits or is_own:
        most = None if splits.pop("train", None) else card.subsample
        pool, notes = pool_rows(given["train"], splits)
        pool = pool[:most]
        if is_own:
            _check_groups_are_apart(card, pool, splits.get("test", []))
            # In a random sample, near-copies teach each other just as they teach the corpus's.
            if splits or not is_random_sample:
                pool, splits, on_near_copies = keep_together(pool, splits)
                notes += on_near_copies
            pool, lone = _without_lone_classes(pool, splits)
            notes += lone
        shares = {"validation": Fraction(str(card.validation_share)), "test": TEST_SHARE}
        shares = {name: share for name, share in shares.items() if name not in splits}
        carved = (_carve_groups if pool and pool[0].group else _carve)(pool, shares)
        splits |= _with_every_class_in_training(carved) if is_own else carved
    for first, second in combinations(SPLITS, 2):
        for what, value in (("texts", attrgetter("key")), ("groups", attrgetter("group"))):
            if shared := set(map(value, splits[first])) & set(map(value, splits[second])) - {""}:
                notes.append(f"{len(shared):,} {what} are in both the {first} and {second} splits, as given")
    return {name: splits[name] for name in SPLITS}, notes


def _check_groups_are_apart(card: Card, pool: Sequence[Row], test: Sequence[Row]) -> None:
    tested = {class_name(row.group).casefold() for row in test}
    if shared := {row.group for row in pool if row.group and class_name(row.group).casefold() in tested}:
        raise InputError(
            f"{card.id}: {len(shared):,} groups are in both the training and the test data, such as "
            f"{listed(sorted(shared), 3)}, so a probe could score by recognising them. Put each group in one file, "
            "or join the files and leave out --test-data."
        )


def pool_rows(rows: Sequence[Row], published: Mapping[str, list[Row]]) -> tuple[list[Row], list[str]]:
    """One row for each text, in key order, and notes on the rest."""
    taken = {row.key for rows in published.values() for row in rows}
    pool, removed = [], Counter[str]()
    for key, same_text in groupby(sorted(rows), attrgetter("key")):
        copies = list(same_text)
        if key in taken:
            removed["are also in a validation or test file"] += len(copies)
        elif copies[0].label != copies[-1].label:
            removed["give one text two labels"] += len(copies)
        else:
            removed["repeat another row's text"] += len(copies) - 1
            pool.append(copies[0])
    return pool, [f"removed {count:,} rows that {reason}" for reason, count in removed.items() if count]


def _without_lone_classes(pool: list[Row], published: Mapping[str, list[Row]]) -> tuple[list[Row], list[str]]:
    """One row or group cannot be both learnt from and tested on, so its class would add a certain 0 to macro-F1."""
    units = {(row.label, row.group or row.key) for rows in (pool, *published.values()) for row in rows}
    counts = Counter(label for label, _ in units)
    lone = sorted({row.label for row in pool if counts[row.label] == 1})
    if not lone:
        return pool, []
    note = (
        f"left out the class{'es' if lone[1:] else ''} {listed(lone)}, with only one row{' each' if lone[1:] else ''}; "
        "add examples, or choose the classes with --keep-labels (a group, or the copies of a text, count as one row)"
    )
    return [row for row in pool if counts[row.label] > 1], [note]


def _with_every_class_in_training(splits: dict[str, list[Row]]) -> dict[str, list[Row]]:
    """Whether a small class can be learnt must not depend on its rows' hashes. Its first row or group moves."""
    taught, moving = {row.label for row in splits["train"]}, set()
    held = [row for name, rows in splits.items() if name != "train" for row in rows]
    for row in held:
        if row.label not in taught:
            taught.add(row.label)
            moving.add(row.group or row.key)
    moved = {name: [row for row in rows if (row.group or row.key) not in moving] for name, rows in splits.items()}
    return moved | {"train": sorted(splits["train"] + [row for row in held if (row.group or row.key) in moving])}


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
