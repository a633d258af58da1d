"""Each board's answer, in the sentences that stand above it."""

from dataclasses import replace

from bench.analysis.export import HEADINGS
from bench.analysis.firmness import OTHER_SUITE
from bench.analysis.ranking import Standing, gain_from_doubling
from bench.analysis.verdict import side
from bench.console import listing
from bench.models.identity import TFIDF
from bench.results.names import without_owner
from bench.site.views import Site, View

NAMED_RIVALS = 3


def _called(site: Site, standing: Standing) -> str:
    return without_owner(site.name(standing.entry.model))


def _leader(site: Site, view: View) -> list[str]:
    first, *others = view.board.ranked
    rule = view.board.rule
    assert first.score
    when = "" if rule.train_size is None else f"With {rule.train_size or 'no'} labels, "
    figure = f"{HEADINGS[rule.metric]}, {first.score.in_prose()}"
    if not others:
        return [f"{when}{_called(site, first)} is the only model ranked here: {figure}."]
    beaten = [view.board.standings[at] for at in first.beats]
    level = [_called(site, each) for each in others if not any(each is other for other in beaten)]
    line = f"{when}{_called(site, first)} has the highest {figure}."
    rivals = listing(level, "or") if len(level) <= NAMED_RIVALS else f"{len(level)} other models"
    return [line, f"The data do not tell it from {rivals}."] if level else [line]


def _against_words(view: View) -> list[str]:
    first = view.board.ranked[0].score
    words = next((each.score for each in view.board.standings if each.entry.model.id == TFIDF), None)
    if not first or not words or "beyond" in view.board.rule.metric:
        return []
    verdict = {1: "which is lower", 0: "which is not shown to differ", -1: "which is higher still"}[side(first - words)]
    return [f"Word counts reach {words.value:z.3f}, {verdict}."]


def _firmness(site: Site, view: View) -> list[str]:
    firm = site.firmness(view)[0]
    if not firm or not view.board.ranked[1:]:
        return []
    line = (
        "It stays first whichever corpus is left out"
        if firm.worst == 1
        else f"With a corpus left out, it can fall to rank {firm.worst}"
    )
    if not firm.on_other_suite:
        return [f"{line}."]
    return ["{}; on the {} suite its rank is {} of {}.".format(line, OTHER_SUITE[view.suite], *firm.on_other_suite)]


def _more_labels(site: Site, view: View) -> list[str]:
    first, lines = view.board.ranked[0], []
    if gain := gain_from_doubling(first.entry, view.board.rule):
        helps = "More labels help" if side(gain) > 0 else "More labels are not shown to help"
        lines.append(f"{helps}: twice as many add {gain.in_prose()}.")
    described = site.beside(view).get("codebook", {}).get(site.name(first.entry.model))
    if described and first.score and side(described - first.score) > 0:
        lines.append(f"A codebook, which describes each class, lifts its score to {described.value:.3f}.")
    return lines


def _on_reading(site: Site, view: View) -> list[str]:
    rule = view.board.rule
    if rule.reading == "whole" or not rule.protocol.method.learner:
        return []
    has_whole = any(each.board.rule == replace(rule, reading="whole") for each in site.views + site.tess_views)
    return ["This is the last layer alone" + ("." if has_whole else ", since whole models have not been run here yet.")]


def answer(site: Site, view: View) -> list[str]:
    """The first sentence is the headline. Empty where no model is ranked."""
    if not view.board.ranked:
        return []
    more = _more_labels if view.board.rule.small_samples else _firmness
    protocol = view.board.rule.protocol
    version = (
        [f"These scores are from an earlier version of the {protocol.method.title} method."]
        if protocol.is_retired
        else []
    )
    return [*_leader(site, view), *more(site, view), *_against_words(view), *_on_reading(site, view), *version]
