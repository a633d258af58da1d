"""Deals rows into splits, and fingerprints those. These are steps 4 to 7 of preparing rows in docs/protocol.md.

Near-duplicates, such as a retweet or a reprint, stay in one split, since a probe that has seen one knows the others.
"""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from fractions import Fraction
from itertools import combinations, groupby
from operator import attrgetter
from statistics import multimode

import numpy as np

from bench.errors import InputError
from bench.storage import text_digest
from bench.tasks.card import SPLITS, Card
from bench.tasks.labels import listed
from bench.tasks.rows import Row, class_name

_RETWEET_OR_LINK = re.compile(r"^\s*rt @\w+:?|https?://\S+")

# In scripts without spaces, each character stands for a word.
_WORD = re.compile(r"[\u0e00-\u0eff\u2e80-\u9fff]|[^\W\u0e00-\u0eff\u2e80-\u9fff]+")
PHRASE_WORDS = 5
SHARED_SHARE = 0.7
FEWEST_SHARED = 4
"""Four shared phrases are at least eight words. Two people can share fewer by chance."""
BOILERPLATE_SHARE = 0.1
BOILERPLATE_TEXTS = 10
"""A phrase is boilerplate, and no sign of a copy, if it is in more texts than both this number and that share."""
MAX_TEXTS_PER_PHRASE = 20
"""Only so many texts are looked up by one phrase, which keeps the time linear."""


class _LettersOnly(dict[int, int | None]):
    """For `str.translate`: drops spaces, punctuation and invisible characters."""

    def __missing__(self, code: int) -> int | None:
        kind = unicodedata.category(chr(code))
        self[code] = None if kind[0] in "PZ" or kind in ("Cc", "Cf") else code
        return self[code]


_LETTERS_ONLY = _LettersOnly()


def likeness(texts: Iterable[str]) -> str:
    """Hashes a text without its case, spacing, punctuation, links and RT prefix, so that its copies match."""
    plain = (unicodedata.normalize("NFKC", text).casefold() for text in texts)
    return text_digest("\x1f".join(_RETWEET_OR_LINK.sub("", text).translate(_LETTERS_ONLY) or text for text in plain))


def _phrases(text: str) -> np.ndarray:
    """Returns a hash of each distinct run of five words."""
    words = _WORD.findall(_RETWEET_OR_LINK.sub("", unicodedata.normalize("NFKC", text).casefold()))
    runs = zip(*(words[start:] for start in range(PHRASE_WORDS)), strict=False)
    return np.fromiter(set(map(hash, runs)), np.int64)


def _originals(texts: Sequence[str]) -> list[int]:
    """Returns, for each text, the index of the text that heads its set of near-duplicates.

    Longest first, a text joins the set of the earlier one that holds most of it. Sets are never merged.
    """
    phrases = list(map(_phrases, texts))
    sizes = list(map(len, phrases))
    _, phrase_ids, counts = np.unique(np.concatenate(phrases), return_inverse=True, return_counts=True)
    is_distinctive = counts <= max(BOILERPLATE_TEXTS, BOILERPLATE_SHARE * len(texts))
    distinctive = []
    for of_text in np.split(phrase_ids, np.cumsum(sizes)[:-1]):
        # A text with hardly a word of its own is a reprint, however often its story is printed.
        has_own_words = is_distinctive[of_text].sum() >= 2 * FEWEST_SHARED
        distinctive.append(of_text[is_distinctive[of_text] | (not has_own_words and counts[of_text] <= len(texts) / 2)])
    original = list(range(len(texts)))
    holders = defaultdict[int, list[int]](list)
    for index in sorted(original, key=lambda index: -len(distinctive[index])):
        shared = Counter[int]()
        for phrase in distinctive[index][counts[distinctive[index]] > 1].tolist():
            shared.update(holders[phrase])
            if len(holders[phrase]) < MAX_TEXTS_PER_PHRASE:
                holders[phrase].append(index)
        closest = max(sorted(shared), key=shared.__getitem__, default=index)
        if shared[closest] >= max(FEWEST_SHARED, SHARED_SHARE * len(distinctive[index])):
            original[index] = original[closest]
    return original


def sets_of(rows: Iterable[Row]) -> dict[str, str]:
    """Gives each row's key a name that it shares with its near-duplicates."""
    texts = {row.key: row.texts for row in sorted(rows)}
    alike = {key: likeness(sides) for key, sides in texts.items()}
    # One side of a pair often recurs with other partners, as a task means it to.
    distinct = {alike[key]: sides[0] for key, sides in texts.items() if len(sides) == 1}
    if not distinct:
        return alike
    names = list(distinct)
    heads = {name: names[head] for name, head in zip(names, _originals(list(distinct.values())), strict=True)}
    return {key: heads[name] for key, name in alike.items()}


def keep_together(
    pool: list[Row], published: Mapping[str, list[Row]]
) -> tuple[list[Row], dict[str, list[Row]], list[str]]:
    """Arranges the pool and the published splits so that no fold or split holds part of a set. Returns notes too.

    Without near-duplicates nothing changes. Otherwise each set becomes a group, and so does every other row.
    """
    alike = sets_of(row for rows in (pool, *published.values()) for row in rows)
    taken = {alike[row.key] for rows in published.values() for row in rows}
    kept = [row for row in pool if alike[row.key] not in taken]
    notes = []
    if removed := len(pool) - len(kept):
        notes.append(f"removed {removed:,} rows that are near-duplicates of a text in a validation or test file")
    sets = [size for size in Counter(alike[row.key] for row in kept).values() if size > 1]
    if not sets:
        return kept, dict(published), notes
    how_many = f"{sum(sets):,} rows are near-duplicates of {len(sets):,} texts"
    if kept[0].group:
        # Joining the groups of near-duplicates could chain most authors into one group. So a text stays in the first
        # group that has it, and its near-duplicates in other groups are dropped, as exact duplicates are.
        owners: dict[str, str] = {}
        apart = [row for row in kept if owners.setdefault(alike[row.key], row.group) == row.group]
        if removed := len(kept) - len(apart):
            how_many += f"; removed the {removed:,} that are in another group than their first"
        return apart, dict(published), [*notes, how_many]

    def grouped(rows: list[Row]) -> list[Row]:
        return [row._replace(group=alike[row.key]) for row in rows]

    notes.append(f"{how_many}; each set stays in one fold or split")
    return grouped(kept), {name: grouped(rows) for name, rows in published.items()}, notes


TEST_SHARE = Fraction(1, 10)


def split_rows(
    card: Card, given: Mapping[str, list[Row]], is_own: bool = False, is_random_sample: bool = False
) -> tuple[dict[str, list[Row]], list[str]]:
    """Makes the three splits, in key order. Returns notes on what was removed or overlaps too."""
    splits = {name: sorted(given[name]) for name in SPLITS if name in card.published}
    notes: list[str] = []
    # A user's training file is never taken as it is, since what it shares with the test file would leak.
    if "train" not in splits or is_own:
        was_published = bool(splits.pop("train", None))
        pool, notes = pool_rows(given["train"], splits)
        if not was_published:
            pool = pool[: card.subsample]
        if is_own:
            _check_groups_are_apart(card, pool, splits.get("test", []))
            # A random sample's near-duplicates may be split, since the corpus has near-duplicates of its rows too.
            if splits or not is_random_sample:
                pool, splits, notes_on_copies = keep_together(pool, splits)
                notes += notes_on_copies
            pool, notes_on_lone_classes = _without_lone_classes(pool, splits)
            notes += notes_on_lone_classes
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
    """Keeps one row for each text, in key order. Returns notes on the rest too."""
    taken = {row.key for rows in published.values() for row in rows}
    pool = []
    removed = Counter[str]()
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
    """Drops a class of one row or group.

    It cannot be both learnt and tested, so it would add a certain 0 to macro-F1.
    """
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
    """Moves into training the first row or group of each class that has no row there.

    Otherwise, whether a small class can be learnt would depend on its rows' hashes.
    """
    taught = {row.label for row in splits["train"]}
    moving = set()
    held = [row for name, rows in splits.items() if name != "train" for row in rows]
    for row in held:
        if row.label not in taught:
            taught.add(row.label)
            moving.add(row.group or row.key)
    moved = {name: [row for row in rows if (row.group or row.key) not in moving] for name, rows in splits.items()}
    return moved | {"train": sorted(splits["train"] + [row for row in held if (row.group or row.key) in moving])}


def _carve(pool: list[Row], shares: Mapping[str, Fraction]) -> dict[str, list[Row]]:
    splits = {}
    start = 0
    for name, share in shares.items():
        end = start + int(len(pool) * share)
        splits[name] = pool[start:end]
        start = end
    return splits | {"train": pool[start:]}


def groups_by_class(rows: Sequence[Row]) -> dict[str, list[list[Row]]]:
    """Lists each group under its majority class, in the order of the names' SHA-256.

    A row without a group stands alone.
    """
    members = defaultdict(list)
    for row in rows:
        members[text_digest(row.group) if row.group else row.key].append(row)
    by_class = defaultdict(list)
    for name in sorted(members):
        by_class[min(multimode(row.label for row in members[name]))].append(members[name])
    return dict(sorted(by_class.items()))


def _carve_groups(pool: list[Row], shares: Mapping[str, Fraction]) -> dict[str, list[Row]]:
    splits: dict[str, list[Row]] = {name: [] for name in (*shares, "train")}
    for groups in groups_by_class(pool).values():
        class_rows = sum(map(len, groups))
        position = 0
        for order, (name, share) in enumerate(shares.items()):
            filled = 0
            later_splits = len(shares) - order
            while filled < max(1, int(class_rows * share)) and len(groups) - position > later_splits:
                splits[name] += groups[position]
                filled += len(groups[position])
                position += 1
        splits["train"] += [row for group in groups[position:] for row in group]
    return {name: sorted(rows) for name, rows in splits.items()}


def fingerprint(splits: Mapping[str, Sequence[Row]]) -> str:
    lines = (f"{name}\t{row.key}\t{row.label}\n" for name, rows in splits.items() for row in rows)
    return text_digest("".join(sorted(lines)))
