"""Is more coding worth it? A learning curve, carried on to twice and four times its labels.

Macro-F1 grows about evenly with each doubling of the labels, and then ever less. So the recent gain for a doubling is
carried forward, shrinking by an uncertain factor each time. `python -m benchmarks.coding forecast` measures the error.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bench.analysis.bootstrap import DRAWS, Estimate, estimate
from bench.analysis.verdict import NO_SIGN, Verdict, shows_signal
from bench.results.store import Stored

FEWEST_SIZES = 3
RECENT = 4.5
"""The gain is fitted on the sizes within this factor of the largest."""
SHRINKAGE = (0.4, 1.1)
WIDEST_RANGE = 0.3


@dataclass(frozen=True)
class Forecast:
    labels: int
    score: Estimate
    gain: Estimate


def why_no_forecast(stored: Stored, sizes: Sequence[int]) -> str | None:
    sizes = [size for size in sizes if size]
    if len(sizes) < FEWEST_SIZES or sizes[-1] < 3 * sizes[0] or sizes[-2] * RECENT < sizes[-1]:
        return "the curve has too few points; it needs three that span two doublings, the last two within that span"
    if not shows_signal(stored):
        return f"there is {NO_SIGN}"
    if Verdict(estimate(stored, "macro_f1", sizes[-1:]) - estimate(stored, "macro_f1", _recent(sizes)[:1])).side < 0:
        return "the curve falls, so something other than the number of labels is at work"
    if np.ptp(forecast(stored, sizes)[0].score.interval) > WIDEST_RANGE:
        return "too few rows were scored, and the range would say nothing"
    return None


def _recent(sizes: Sequence[int]) -> list[int]:
    return [size for size in sizes if size * RECENT >= sizes[-1]]


def forecast(stored: Stored, sizes: Sequence[int]) -> list[Forecast]:
    """From these sizes of the result alone."""
    recent = _recent(sizes)
    curve = [estimate(stored, "macro_f1", [size]) for size in recent]
    values = np.array([[score.value, *score.draws] for score in curve])
    slopes = np.polyfit(np.log2(recent), values, 1)[0].clip(min=0)
    shrinkage = np.append(np.mean(SHRINKAGE), np.random.default_rng(0).uniform(*SHRINKAGE, DRAWS))
    found = []
    for doublings in (1, 2):
        gains = slopes * sum(shrinkage**step for step in range(1, doublings + 1))
        scores = (values[-1] + gains).clip(max=1)
        gains = scores - values[-1]
        score, gain = (Estimate(float(both[0]), both[1:], (0, 1)) for both in (scores, gains))
        found.append(Forecast(sizes[-1] * 2**doublings, score, gain))
    return found
