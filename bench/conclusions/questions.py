"""The questions that are put to a board."""

from collections.abc import Sequence

from bench.analysis.boards import Entry
from bench.conclusions.conclusion import Conclusion
from bench.conclusions.labels import labels_needed
from bench.conclusions.order import order_across_suites
from bench.conclusions.tuning import fine_tuned_order, fine_tuning
from bench.conclusions.verdicts import socioprobe
from bench.conclusions.words import beyond_words
from bench.results.names import Names, short_names

QUESTIONS = (beyond_words, order_across_suites, labels_needed, fine_tuned_order, fine_tuning, socioprobe)


def conclude(entries: Sequence[Entry], names: Names) -> list[Conclusion]:
    """One for each question that these results can answer."""
    by_name = {names.of(entry.model): entry for entry in entries}
    short = short_names({name: name for name in by_name})
    models = {short[name]: entry for name, entry in by_name.items()}
    return [conclusion for question in QUESTIONS if (conclusion := question(models))]
