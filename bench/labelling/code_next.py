"""The rows most worth coding next. Once coded they teach the probe, but they are no random sample of anything."""

import heapq
from collections.abc import Iterable
from typing import Any

import numpy as np

from bench.labelling.corpus import Row, text_id
from bench.labelling.verdicts import UNLABELLED


def closest_calls(judged: Iterable[tuple[Row, Any]], coded: Iterable[int], count: int) -> list[tuple[Row, Any]]:
    """The rows whose two likeliest classes are nearest each other in any variable: no text twice, and none that is
    coded.
    """
    taken = set(coded)
    kept: list[tuple[float, int, Row, Any]] = []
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
