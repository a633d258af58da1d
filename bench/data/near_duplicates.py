"""Texts that are mostly the same, as a retweet or a reprint is. A probe that has seen one knows the others."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from bench.data.rows import Row
from bench.storage import text_digest

_RETWEET_OR_LINK = re.compile(r"^\s*rt @\w+:?|https?://\S+")

# In scripts without spaces, each character stands for a word.
_WORD = re.compile(r"[\u0e00-\u0eff\u2e80-\u9fff]|[^\W\u0e00-\u0eff\u2e80-\u9fff]+")
PHRASE_WORDS = 5
SHARED_SHARE = 0.7
FEWEST_SHARED = 4
"""Phrases, which is eight words: two people can say fewer alike by chance."""
BOILERPLATE_SHARE, BOILERPLATE_TEXTS = 0.1, 10
"""A phrase that is in more texts than both of these says nothing of any one."""
TEXTS_A_PHRASE = 20
"""Only so many texts are looked up by one phrase, which keeps the time linear."""


class _Letters(dict[int, int | None]):
    """For `str.translate`: drops spaces, punctuation and invisible characters."""

    def __missing__(self, code: int) -> int | None:
        kind = unicodedata.category(chr(code))
        self[code] = None if kind[0] in "PZ" or kind in ("Cc", "Cf") else code
        return self[code]


_LETTERS = _Letters()


def likeness(texts: Iterable[str]) -> str:
    """Equal for texts that differ only in case, spacing, punctuation, a link or a retweet's prefix."""
    plain = (unicodedata.normalize("NFKC", text).casefold() for text in texts)
    return text_digest("\x1f".join(_RETWEET_OR_LINK.sub("", text).translate(_LETTERS) or text for text in plain))


def _phrases(text: str) -> np.ndarray:
    """A hash of each distinct run of five words."""
    words = _WORD.findall(_RETWEET_OR_LINK.sub("", unicodedata.normalize("NFKC", text).casefold()))
    runs = zip(*(words[start:] for start in range(PHRASE_WORDS)), strict=False)
    return np.fromiter(set(map(hash, runs)), np.int64)


def _originals(texts: Sequence[str]) -> list[int]:
    """For each text, the one that heads its set.

    Longest first, a text joins the set of the earlier one that holds most of it. Sets are never merged.
    """
    phrases = list(map(_phrases, texts))
    sizes = list(map(len, phrases))
    _, number, counts = np.unique(np.concatenate(phrases), return_inverse=True, return_counts=True)
    is_telling = counts <= max(BOILERPLATE_TEXTS, BOILERPLATE_SHARE * len(texts))
    telling = []
    for its in np.split(number, np.cumsum(sizes)[:-1]):
        # A text with hardly a word of its own is a reprint, however often its story is printed.
        has_own_words = is_telling[its].sum() >= 2 * FEWEST_SHARED
        telling.append(its[is_telling[its] | (not has_own_words and counts[its] <= len(texts) / 2)])
    original, holders = list(range(len(texts))), defaultdict[int, list[int]](list)
    for at in sorted(original, key=lambda at: -len(telling[at])):
        shared = Counter[int]()
        for phrase in telling[at][counts[telling[at]] > 1].tolist():
            shared.update(holders[phrase])
            if len(holders[phrase]) < TEXTS_A_PHRASE:
                holders[phrase].append(at)
        closest = max(sorted(shared), key=shared.__getitem__, default=at)
        if shared[closest] >= max(FEWEST_SHARED, SHARED_SHARE * len(telling[at])):
            original[at] = original[closest]
    return original


def sets_of(rows: Iterable[Row]) -> dict[str, str]:
    """By each row's key, a name that it shares with its near-duplicates."""
    texts = {row.key: row.texts for row in sorted(rows)}
    alike = {key: likeness(its) for key, its in texts.items()}
    # One side of a pair often recurs with other partners, as a task means it to.
    distinct = {alike[key]: its[0] for key, its in texts.items() if len(its) == 1}
    if not distinct:
        return alike
    names = list(distinct)
    heads = {name: names[head] for name, head in zip(names, _originals(list(distinct.values())), strict=True)}
    return {key: heads[name] for key, name in alike.items()}


class SetFinder:
    """Finds which set of near-duplicates, if any, a new text belongs to."""

    def __init__(self, rows: Sequence[Row], sets: Mapping[str, str]) -> None:
        sizes = Counter(sets[row.key] for row in rows if len(row.texts) == 1)
        self.sizes = {name: size for name, size in sizes.items() if size > 1}
        holders = defaultdict[int, set[str]](set)
        for row in rows if self.sizes else ():
            for phrase in _phrases(row.texts[0]).tolist():
                holders[phrase].add(sets[row.key])
        self._owner = {phrase: min(names) for phrase, names in holders.items() if len(names) == 1}
        self._shared = holders.keys() - self._owner.keys()

    def set_of(self, text: str) -> str | None:
        phrases = [phrase for phrase in _phrases(text).tolist() if phrase not in self._shared]
        for name, count in Counter(filter(None, map(self._owner.get, phrases))).most_common(1):
            if count >= max(FEWEST_SHARED, SHARED_SHARE * len(phrases)):
                return name
        return None


def keep_together(
    pool: list[Row], published: Mapping[str, list[Row]]
) -> tuple[list[Row], dict[str, list[Row]], list[str]]:
    """The pool and the published splits, arranged so that no fold or split holds part of a set, and notes on it.

    Without near-duplicates nothing changes. Otherwise each set becomes a group, and so does every other row.
    """
    alike = sets_of(row for rows in (pool, *published.values()) for row in rows)
    taken = {alike[row.key] for rows in published.values() for row in rows}
    kept, notes = [row for row in pool if alike[row.key] not in taken], []
    if removed := len(pool) - len(kept):
        notes.append(f"removed {removed:,} rows that are near-duplicates of a text in a validation or test file")
    sets = [size for size in Counter(alike[row.key] for row in kept).values() if size > 1]
    if not sets:
        return kept, dict(published), notes
    found = f"{sum(sets):,} rows are near-duplicates of {len(sets):,} texts"
    if kept[0].group:
        # Joining their groups could chain most authors into one, so the copies go, as exact ones do.
        owners: dict[str, str] = {}
        apart = [row for row in kept if owners.setdefault(alike[row.key], row.group) == row.group]
        removal = f"removed the {len(kept) - len(apart):,} that are in another group than their first"
        return apart, dict(published), [*notes, f"{found}; {removal}"]

    def grouped(rows: list[Row]) -> list[Row]:
        return [row._replace(group=alike[row.key]) for row in rows]

    notes.append(f"{found}; each set stays in one fold or split")
    return grouped(kept), {name: grouped(rows) for name, rows in published.items()}, notes
