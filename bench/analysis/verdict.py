"""Is this difference real? The one answer, for every command, table and page."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from bench.analysis.bootstrap import Estimate, estimate
from bench.results.store import Stored

CHANCE = Estimate(0.5, np.array(0.5))
"""The AUC of guessing."""
NO_SIGN = "no sign that the texts predict the labels"
STANDARD_ERRORS = 2.05
"""One false sign in fifty, for each model tried."""


def side_of(low: float, high: float) -> int:
    """1 if a difference's 95% interval is above 0, −1 if it is below, and 0 if it holds 0."""
    return (low > 0) - (high < 0)


def side(gap: Estimate) -> int:
    return side_of(*gap.interval)


@dataclass(frozen=True)
class Verdict:
    gap: Estimate
    withheld: str | None = None
    """Why the interval, whatever it is, settles nothing."""

    @property
    def side(self) -> int:
        return 0 if self.withheld else side(self.gap)

    @property
    def record(self) -> dict[str, Any]:
        low, high = self.gap.interval
        record = {"difference": self.gap.value, "low": low, "high": high, "significant": bool(self.side)}
        return record | {"withheld": self.withheld} if self.withheld else record

    @property
    def word(self) -> str:
        return word_for(self.record)

    def sentence(self, first: str, second: str) -> str:
        if self.withheld:
            return f"There is no verdict between {first} and {second}, since {self.withheld}."
        if not self.side:
            return f"No difference is shown between {first} and {second}: it is {self.gap.in_prose()}."
        upper, lower, lead = (first, second, self.gap) if self.side > 0 else (second, first, -self.gap)
        return f"There is a real difference: {upper} is above {lower} by {lead.in_prose()}."


def word_for(record: dict[str, Any]) -> str:
    """For a column headed "real difference"."""
    return "no verdict" if "withheld" in record else "yes" if record["significant"] else "not shown"


def judge(gap: Estimate, metric: str, pairs: Sequence[tuple[Stored, Stored]], layer: int | None = None) -> Verdict:
    """Of a difference between these runs, a pair for each task."""
    return Verdict(gap, why_no_verdict(metric, [stored for pair in pairs for stored in pair], layer))


def why_no_verdict(metric: str, runs: Sequence[Stored], layer: int | None = None) -> str | None:
    if leaky := next((run.result for run in runs if run.result.leak), None):
        return f"{leaky.model.id} was {leaky.leak}"
    if metric == "macro_f1" and not any(run.result.task.builtin or shows_signal(run, layer) for run in runs):
        return f"there is {NO_SIGN}, and one way of guessing can score above another"
    return None


def shows_signal(stored: Stored, layer: int | None = None) -> bool:
    """Beating the majority baseline on macro-F1 does not show it, since any guessing does. MCC is then 0."""
    mcc = estimate(stored, "mcc", layer=layer if stored.result.model.last_layer else None)
    return mcc_shows_signal(mcc, stored.result.settings.cross_validation)


def mcc_shows_signal(mcc: Estimate, cross_validated: bool) -> bool:
    # Folds train on each other's rows, which can double the variance that resampling the rows sees.
    error = mcc.draws.std() * (math.sqrt(2) if cross_validated else 1)
    return bool(mcc.value > STANDARD_ERRORS * error)
