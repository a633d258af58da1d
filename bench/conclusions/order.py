"""Whether the models' order on `lite` holds on `authors`."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import combinations

import numpy as np

from bench.analysis.boards import Rule, suite_rule
from bench.analysis.bootstrap import Estimate
from bench.analysis.verdict import side
from bench.conclusions.conclusion import Cell, Conclusion, Exhibit, Figure, Models, mean_on, reading_of
from bench.console import NAMED_AT_MOST
from bench.methods import registry

FEWEST_MODELS = 3
METHOD = (
    "The score is mean MDL gain. The correlation is Spearman's. Its interval comes from resampling rows and seeds, and "
    "so holds for these models, not for models at large. A pair changes places significantly if each of the two is "
    "above the other on one suite, by a difference whose 95% interval excludes 0. Every pair is tested, and the "
    "intervals are not corrected for their number."
)

Scores = Mapping[str, Estimate]


def rank_correlation(first: Scores, second: Scores) -> Estimate | None:
    """None if all the models tie on a suite."""
    from scipy.stats import rankdata

    def centred_ranks(scores: Scores) -> np.ndarray:
        """[model][the rows as they are, then each draw]"""
        ranks = rankdata([[scores[name].value, *scores[name].draws] for name in first], axis=0)
        return ranks - ranks.mean(axis=0)

    a, b = centred_ranks(first), centred_ranks(second)
    spread = np.sqrt((a**2).sum(axis=0) * (b**2).sum(axis=0))
    if not spread.all():
        return None
    correlations = (a * b).sum(axis=0) / spread
    return Estimate(float(correlations[0]), correlations[1:], (-1, 1))


def swaps(first: Scores, second: Scores) -> list[tuple[str, str]]:
    """Pairs of which one is significantly above on the first suite, and the other on the second."""
    return [
        (upper, lower)
        for upper, lower in combinations(_best_first(first), 2)
        if second[upper].value < second[lower].value
        and side(first[upper] - first[lower]) > 0
        and side(second[upper] - second[lower]) < 0
    ]


def _best_first(scores: Scores) -> list[str]:
    return sorted(scores, key=lambda name: -scores[name].value)


def _suite_scores(models: Models, rule: Rule) -> Scores:
    found = {}
    for name, entry in models.items():
        if not entry.model.is_baseline and (score := mean_on(entry, rule.tasks, rule)):
            found[name] = score
    return found


def swaps_in_words(lite: Scores, authors: Scores) -> list[str]:
    """How many pairs change places, then a sentence for each."""
    pairs = swaps(lite, authors)
    how_many = {0: "No pair changes", 1: "One pair changes"}.get(len(pairs), f"{len(pairs)} pairs change")
    lines = [f"{how_many} places significantly."]
    for upper, lower in pairs[:NAMED_AT_MOST]:
        lead, lag = Figure.of(lite[upper] - lite[lower]), Figure.of(authors[lower] - authors[upper])
        lines.append(f"On lite, {upper} is ahead of {lower} by {lead}. On authors, it is behind by {lag}.")
    if len(pairs) > NAMED_AT_MOST:
        lines[0] += f" These are the first {NAMED_AT_MOST}, in the order of lite."
    return lines


def _exhibit(lite: Scores, authors: Scores, method: str) -> Exhibit:
    def cells(scores: Scores, name: str) -> list[Cell]:
        return [str(1 + sum(other.value > scores[name].value for other in scores.values())), Figure.of(scores[name])]

    rows = [[name, *cells(lite, name), *cells(authors, name)] for name in _best_first(lite)]
    header = ["model", "place on lite", "score on lite", "place on authors", "score on authors"]
    return Exhibit(f"The models that have both suites, {method}", header, rows)


def order_across_suites(models: Models) -> Conclusion | None:
    for probe in registry.BOARD_PROBES:
        reading = reading_of(models) if registry.probes()[probe].learner else "last"
        rules = [replace(suite_rule(suite, probe), reading=reading) for suite in ("lite", "authors")]
        on_lite, on_authors = (_suite_scores(models, rule) for rule in rules)
        lite = {name: score for name, score in on_lite.items() if name in on_authors}
        authors = {name: on_authors[name] for name in lite}
        if len(lite) >= FEWEST_MODELS and (correlation := rank_correlation(lite, authors)):
            answer = [
                f"Over the {len(lite)} models that have both suites, "
                f"the rank correlation is {Figure.of(correlation, digits=2)}.",
                *swaps_in_words(lite, authors),
            ]
            question = "Does the order on lite hold on other authors?"
            return Conclusion("order", question, answer, [_exhibit(lite, authors, rules[0].title)], METHOD)
    return None
