"""Tells which texts were in the corpus of an adapted model, by a short hash of each document and sentence.

Whoever has the hashes can test guesses at the corpus, so they are kept in the user's cache and not with the model.
"""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from bench.models.files import ADAPT_RECORD, CORPUS_HASHES, local_file, read_config
from bench.models.identity import Model
from bench.storage import cache_path, text_digest

HASH = np.dtype("<u8")
HASHES_AT_ONCE = 4_000_000
SHORTEST_SENTENCE = 20
ADAPTED_ON = "sociobench_adapted_on"
"""The key in an adapted model's config that names its corpus. It survives when transformers saves the model again."""


def text_hash(text: str) -> int:
    """Hashes a text. These hashes are stored for good, so this function must never change."""
    plain = "".join(unicodedata.normalize("NFKC", text).casefold().split())
    return int(text_digest(plain.rstrip(".!?。") or plain)[:16], 16)


def _sentences(text: str) -> list[str]:
    return [part for part in re.split(r"(?<=[.!?。])\s+|\n", text) if len(part) >= SHORTEST_SENTENCE]


def hashes_of(document: str) -> np.ndarray:
    parts = {document, *filter(str.strip, document.splitlines()), *_sentences(document)}
    return np.array(sorted(set(map(text_hash, parts))), HASH)


def place_for_hashes(request: Mapping[str, Any]) -> Path:
    """Returns where a model's corpus hashes are kept, from the request in its record. They include its parent's."""
    key = request.get("parent_revision"), request.get("corpus_fingerprint")
    return cache_path("corpora", key, ".u64")


def hashes_file(model: Model) -> Path | None:
    if CORPUS_HASHES in model.files:
        return local_file(model, CORPUS_HASHES)
    if (request := _adaptation(model)) is None:
        return None
    path = place_for_hashes(request)
    return path if path.exists() else None


def _adaptation(model: Model) -> Mapping[str, Any] | None:
    """Returns what `bench adapt` was asked, if it made this model or one that this was trained from."""
    files = {} if model.untrained else model.files
    if ADAPT_RECORD in files:
        return read_config(model, ADAPT_RECORD).get("request", {})
    return read_config(model).get(ADAPTED_ON) if "config.json" in files else None


def _with_bases(model: Model) -> list[Model]:
    return [part for member in model.members for part in (member, member.base) if part]


def lacks_hashes(model: Model) -> bool:
    """Whether it was adapted on another machine, so that nothing here says what was in its corpus."""
    return any(_adaptation(part) is not None and not hashes_file(part) for part in _with_bases(model))


def count_seen(model: Model, rows: Sequence[Sequence[str]]) -> int | None:
    """How many rows have a text that was in the corpus, whole or sentence by sentence. None if nothing is known."""
    paths = [path for part in _with_bases(model) if (path := hashes_file(part))]
    if not paths:
        return None
    # Each text has two sets: the hash of the whole text, and the hashes of its sentences.
    hash_sets = {text: ({text_hash(text)}, set(map(text_hash, _sentences(text)))) for row in rows for text in row}
    wanted = np.array([value for sets in hash_sets.values() for values in sets for value in values], HASH)
    seen_hashes: set[int] = set()
    for path in paths:
        with path.open("rb") as file:
            while len(block := np.fromfile(file, HASH, HASHES_AT_ONCE)):
                seen_hashes.update(wanted[np.isin(wanted, block)].tolist())
    return sum(any(values and values <= seen_hashes for text in row for values in hash_sets[text]) for row in rows)
