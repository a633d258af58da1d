"""Whether the texts predict the labels at all.

Beating the majority baseline on macro-F1 does not show it, since any guessing does. MCC is 0 for every way of guessing.
"""

import math

from bench.analysis.bootstrap import Estimate, estimate
from bench.results.schema import Result
from bench.results.store import Stored

NO_SIGN = "no sign that the texts predict the labels"
STANDARD_ERRORS = 2.05
"""One false sign in fifty, for each model tried."""


def shows_signal(stored: Stored, layer: int | None = None) -> bool:
    return mcc_shows_signal(estimate(stored, "mcc", layer=layer), stored.result.settings.cross_validation)


def mcc_shows_signal(mcc: Estimate, cross_validated: bool) -> bool:
    # Folds train on each other's rows, which can double the variance that resampling the rows sees.
    error = mcc.draws.std() * (math.sqrt(2) if cross_validated else 1)
    return bool(mcc.value > STANDARD_ERRORS * error)


def why_no_verdict(*results: Result) -> str | None:
    return next((f"{result.model.id} was {result.leak}" for result in results if result.leak), None)
