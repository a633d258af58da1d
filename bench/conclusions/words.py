"""Which models know more about an author than words and typing do, whichever tasks are used."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from bench.analysis.boards import Entry, suite_rule
from bench.analysis.bootstrap import Estimate
from bench.analysis.firmness import OTHER_SUITE, survival
from bench.analysis.verdict import side
from bench.conclusions.conclusion import Cell, Conclusion, Exhibit, Figure, Models, mean_on, reading_of
from bench.console import listing
from bench.methods import registry
from bench.models.identity import TFIDF, UNTRAINED
from bench.results.schema import READINGS, Reading

METHOD = (
    "The surface of a text is its words and its typing: capitals, spacing and punctuation. A gain beyond something is "
    "what a model saves once that is known. A model can add to word counts and still be behind them on "
    "its own. A claim is firm if it is shown on lite, on lite without each corpus in turn, and on authors. A bold "
    "figure's 95% interval excludes 0; the intervals are not corrected for their number."
)

Gap = Callable[[Entry, Sequence[str]], Estimate | None]
"""A model's figure on a choice of tasks."""


def _tasks(suite: str = "lite") -> Sequence[str]:
    return suite_rule(suite, registry.DEFAULT_PROBE).tasks


def _gain(metric: str, reading: Reading) -> Gap:
    rule = replace(suite_rule("lite", registry.DEFAULT_PROBE, metric), reading=reading)
    return lambda entry, tasks: mean_on(entry, tasks, rule)


def _minus(words: Entry | None, gain: Gap) -> Gap:
    def gap(entry: Entry, tasks: Sequence[str]) -> Estimate | None:
        own, theirs = (each and gain(each, tasks) for each in (entry, words))
        return own - theirs if isinstance(own, Estimate) and isinstance(theirs, Estimate) else None

    return gap


def _claim(what: str, models: Models, gap: Gap, direction: int) -> list[str]:
    """For whom it is firm, and for whom it is shown on lite and does not survive."""
    tasks = _tasks()
    on_lite = {
        name: found for name, entry in models.items() if not entry.model.is_baseline and (found := gap(entry, tasks))
    }
    shown = sorted(
        (name for name in on_lite if side(on_lite[name]) == direction), key=lambda name: -abs(on_lite[name].value)
    )
    outcomes = {name: survival(partial(gap, models[name]), tasks) for name in shown}
    firm = [name for name in shown if outcomes[name].is_firm]
    whom = "all" if len(firm) == len(on_lite) > 1 else listing(firm) or "none"
    line = f"{what}: of {len(on_lite)} models measured, this is firm for {whom}."
    for name in (name for name in shown if name not in firm):
        fails = outcomes[name].fails
        line += f" For {name} it is shown on lite, " + (
            f"but not {listing(fails, 'or')}." if fails else "and authors was not run."
        )
    return [line] if on_lite else []


def _untrained(models: Models, what: str, gap: Gap) -> list[str]:
    """A network with random weights can add something too, and is then the floor to judge the models by."""
    return [
        f"On {suite}, even the untrained {name} adds {found.in_prose()} to {what}, so not all of a gain is learnt."
        for name, entry in models.items()
        for suite in OTHER_SUITE
        if entry.model.own_id.startswith(UNTRAINED) and (found := gap(entry, _tasks(suite))) and side(found) > 0
    ]


def _exhibit(models: Models, suite: str, gaps: dict[str, Gap]) -> list[Exhibit]:
    def cell(score: Estimate | None) -> Cell:
        return Figure.of(score, "+", bool(side(score))) if score else "–"

    tasks = _tasks(suite)
    scores = {
        name: [gap(entry, tasks) for gap in gaps.values()] for name, entry in models.items() if entry.model.id != TFIDF
    }
    order = sorted(
        (name for name in scores if any(scores[name])),
        key=lambda name: [-each.value for each in scores[name][1:] if each],
    )
    rows = [[name, *map(cell, scores[name])] for name in order]
    return (
        [Exhibit(f"Mean MDL gain on {suite}, linear probe, {READINGS[reading_of(models)]}", ["model", *gaps], rows)]
        if rows
        else []
    )


def beyond_words(models: Models) -> Conclusion | None:
    reading = reading_of(models)
    surface = _gain("mdl_gain_beyond_surface", reading)
    words = _gain("mdl_gain_beyond_words", reading)
    alone = _minus(
        next((entry for entry in models.values() if entry.model.id == TFIDF), None), _gain("mdl_gain", reading)
    )
    answer = [
        *_claim("Adding to words and typing together", models, surface, 1),
        *_claim("Adding to word counts", models, words, 1),
        *_claim("Beating word counts on its own", models, alone, 1),
        *_claim("Losing to word counts on its own", models, alone, -1),
        *_untrained(models, "word counts", words),
        *_untrained(models, "words and typing", surface),
    ]
    gaps = {"beyond the surface": surface, "beyond words": words, "alone, minus word counts": alone}
    exhibits = [exhibit for suite in OTHER_SUITE for exhibit in _exhibit(models, suite, gaps)]
    question = "Which models know more about an author than words and typing do?"
    return Conclusion("words", question, answer, exhibits, METHOD) if answer else None
