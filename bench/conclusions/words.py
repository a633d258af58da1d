"""Which models know more about an author than word counts do, and on which tasks."""

from collections.abc import Mapping, Sequence

from bench.analysis.boards import Rule, suite_rule
from bench.analysis.bootstrap import Estimate, mean_of
from bench.conclusions.conclusion import Cell, Conclusion, Exhibit, Figure, Models, listing, measured
from bench.models.identity import TFIDF
from bench.protocols import registry

SUITES = ("lite", "authors")
BEYOND = "mdl_gain_beyond_words"
MEAN = "mean"
METHOD = (
    "Gain beyond words is what a model's last layer saves once word counts are known. A model can add to word counts "
    "and still be behind them on its own, so both are shown. A bold figure's 95% interval excludes 0. The intervals "
    "are not corrected for their number, so a few of those at the edge of 0 may be chance."
)

Scores = Mapping[str, Mapping[str, Estimate]]
"""[model][task], and the mean for a model that has every task."""


def _scores(models: Models, rule: Rule) -> Scores:
    found = {}
    for name, entry in models.items():
        by_task = {task: score for task in rule.tasks if (score := measured(entry, task, rule))}
        if len(by_task) == len(rule.tasks):
            by_task[MEAN] = mean_of(list(by_task.values()))
        if by_task and entry.model.id != TFIDF:
            found[name] = by_task
    return dict(sorted(found.items(), key=lambda item: -item[1][MEAN].value if MEAN in item[1] else float("inf")))


def _minus_words(models: Models, rule: Rule) -> Scores:
    words = next((entry for entry in models.values() if entry.model.id == TFIDF), None)
    theirs = {task: score for task in rule.tasks if words and (score := measured(words, task, rule))}
    if len(theirs) < len(rule.tasks):
        return {}
    theirs[MEAN] = mean_of(list(theirs.values()))
    return {
        name: {task: score - theirs[task] for task, score in by_task.items()}
        for name, by_task in _scores(models, rule).items()
    }


def _exhibit(caption: str, scores: Scores, tasks: Sequence[str], sign: str) -> Exhibit:
    def cell(score: Estimate | None) -> Cell:
        return Figure.of(score, sign, score.excludes_zero) if score else "–"

    columns = [MEAN, *tasks]
    rows = [[name, *(cell(by_task.get(task)) for task in columns)] for name, by_task in scores.items()]
    return Exhibit(caption, ["model", *columns], rows)


def _above_zero(scores: Scores) -> list[str]:
    """The models whose mean is significantly so."""
    return [name for name, by_task in scores.items() if MEAN in by_task and by_task[MEAN].interval[0] > 0]


def _adding(suite: str, beyond: Scores, tasks: Sequence[str]) -> str:
    adding = _above_zero(beyond)
    if not adding:
        return f"On {suite}, no model is shown to add to word counts on average."
    best = adding[0]
    line = (
        f"On {suite}, {len(adding)} of the {len(beyond)} models that have every task add to word counts on average. "
        f"The largest gain is that of {best}: {Figure.of(beyond[best][MEAN])}."
    )
    shown = {task: [by_task[task].interval[0] > 0 for by_task in beyond.values()] for task in tasks}
    if everywhere := [task for task in tasks if all(shown[task])]:
        line += f" All of them add on {listing(everywhere)}."
    if nowhere := [task for task in tasks if not any(shown[task])]:
        line += f" None is shown to add on {listing(nowhere)}."
    return line


def _untrained(suite: str, models: Models, beyond: Scores) -> list[str]:
    """A network with random weights can add to word counts too, and is then the floor to judge the models by."""
    return [
        f"On {suite}, even the untrained {name} adds {Figure.of(beyond[name][MEAN])}, so not all of a gain is learned."
        for name in _above_zero(beyond)
        if models[name].model.is_baseline
    ]


def _alone(suite: str, gaps: Scores) -> str:
    ahead = _above_zero(gaps)
    behind = [name for name, by_task in gaps.items() if by_task[MEAN].interval[1] < 0]
    return (
        f"Taken alone on {suite}, word counts are beaten by {listing(ahead) or 'no model'}, "
        f"and they beat {listing(behind) or 'no model'}."
    )


def _complete(models: Models, scores: Scores) -> Scores:
    return {name: its for name, its in scores.items() if MEAN in its and not models[name].model.is_baseline}


def beyond_words(models: Models) -> Conclusion | None:
    probe, answer, exhibits = registry.newest_probe(), [], []
    for suite in SUITES:
        rule = suite_rule(suite, probe, BEYOND)
        beyond, gaps = _scores(models, rule), _minus_words(models, suite_rule(suite, probe))
        if complete := _complete(models, beyond):
            answer += [_adding(suite, complete, rule.tasks), *_untrained(suite, models, beyond)]
            exhibits.append(_exhibit(f"Gain beyond words on {suite}, {probe} probe", beyond, rule.tasks, ""))
        if complete := _complete(models, gaps):
            answer.append(_alone(suite, complete))
            exhibits.append(_exhibit(f"MDL gain minus TF-IDF's on {suite}, {probe} probe", gaps, rule.tasks, "+"))
    question = "Which models know more about an author than word counts do?"
    return Conclusion("words", question, answer, exhibits, METHOD) if answer else None
