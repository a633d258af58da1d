"""The rows most worth coding next. Once coded they teach the probe, but they are no random sample of anything."""

import heapq
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from bench.cards.task import Task
from bench.data.reading import Reader, files_of
from bench.labelling.copy import LINE_COLUMN
from bench.labelling.corpus import Row, text_id
from bench.labelling.verdicts import UNLABELLED
from bench.storage import recall, remember

ANCHORS = 8


def closest_calls(judged: Iterable[tuple[Row, Any]], coded: Iterable[int], count: int) -> list[tuple[Row, Any]]:
    """The rows whose two likeliest classes are nearest each other: no text twice, and none that is coded."""
    taken = set(coded)
    kept: list[tuple[float, int, Row, Any]] = []
    for row, verdict in judged:
        second, first = np.sort(verdict["p"])[-2:]
        closeness = float(second - first)
        is_closer = len(kept) < count or closeness > kept[0][0]
        if verdict["predicted"] != UNLABELLED and is_closer and (key := text_id(row.texts)) not in taken:
            taken.add(key)
            heapq.heappush(kept, (closeness, -row.line, row, verdict.copy()))
            if len(kept) > count:
                heapq.heappop(kept)
    return [(row, verdict) for _, _, row, verdict in sorted(kept, reverse=True)]


def remember_offer(coded: Iterable[int], offered: Sequence[int]) -> None:
    """She may paste only texts and labels into her file, so the offer is also kept under some of its other texts."""
    before = sorted(set(coded))
    for anchor in before[:ANCHORS]:
        earlier = recall("offers", anchor) or []
        if (offer := {"coded": before[:100], "offered": list(offered)}) not in earlier:
            remember("offers", anchor, [*earlier, offer])


def offered_rows(task: Task, coded: Iterable[int]) -> set[int]:
    """The ids of the coded texts that came from such a list, which its first column or the cache shows."""
    ids, reader = set(coded), Reader(task, files_of(task), has_company=True)
    offered = {text_id(texts) for texts, line in reader.beside_texts(LINE_COLUMN) if line[:1].isdigit()}
    for offer in (offer for anchor in ids for offer in recall("offers", anchor) or ()):
        # Another sample of the same corpus can share a few texts with the one that got the offer.
        if len(ids.intersection(offer["coded"])) > 0.8 * len(offer["coded"]):
            offered.update(offer["offered"])
    return offered & ids
