"""How many labels a model needs to do what word counts do with 800."""

import math
from dataclasses import replace

from bench.analysis.boards import Entry, Rule, few_labels_rule
from bench.analysis.curves import LearningCurve, Need, learning_curve, mean_curve, need
from bench.conclusions.conclusion import Cell, Conclusion, Exhibit, Figure, Models, reading_of
from bench.console import listing
from bench.methods import registry
from bench.models.identity import TFIDF

TARGET_SIZE = 800
MEAN = "mean curve"
METHOD = (
    "A learning curve is macro-F1 at the card's sample sizes and at the whole training split, joined by straight lines "
    "on a logarithmic axis. The figure is where it first reaches TF-IDF's score, and its 95% interval comes from doing "
    "the same in each draw of the bootstrap. No curve is extended past the labels that were measured, and the mean "
    f"curve ends with the smallest task. A bold figure is significantly below {TARGET_SIZE}. "
    f"Tasks with fewer than {TARGET_SIZE} training rows are left out."
)


def _curves(entry: Entry, rule: Rule) -> dict[str, LearningCurve]:
    runs = {task: entry.find(task, rule) for task in rule.tasks if task not in entry.trained_on}
    curves = {task: learning_curve(stored) for task, stored in runs.items() if stored}
    return {MEAN: mean_curve(list(curves.values())), **curves} if len(curves) == len(rule.tasks) else curves


def _figure(found: Need) -> Figure:
    return Figure(found.count, found.interval, found.high < TARGET_SIZE)


def _answer(on_average: dict[str, Need], tasks: int) -> list[str]:
    best = next(iter(on_average))
    fewer = [name for name, found in on_average.items() if found.high < TARGET_SIZE]
    more = [name for name, found in on_average.items() if found.low > TARGET_SIZE]
    return [
        f"On the mean of {tasks} coding tasks, {best} needs the fewest labels: "
        f"{on_average[best].count} (95% interval {on_average[best].interval}).",
        f"Significantly fewer than {TARGET_SIZE} are enough for {listing(fewer) or 'no model'}. "
        + (f"More are needed by {listing(more)}." if more else "No trained model is shown to need more."),
    ]


def labels_needed(models: Models) -> Conclusion | None:
    for probe in registry.BOARD_PROBES:
        rule = few_labels_rule("coding", registry.measuring("macro_f1", probe), TARGET_SIZE)
        rule = replace(rule, reading=reading_of(models)) if rule.protocol.method.learner else rule
        words = next((_curves(entry, rule) for entry in models.values() if entry.model.id == TFIDF), {})
        needs = {
            name: {task: need(curve, words[task].at(TARGET_SIZE)) for task, curve in _curves(entry, rule).items()}
            for name, entry in models.items()
            if entry.model.id != TFIDF and MEAN in words
        }
        order = sorted(
            (name for name in needs if needs[name]),
            key=lambda name: needs[name][MEAN].labels if MEAN in needs[name] else math.inf,
        )
        on_average = {
            name: needs[name][MEAN] for name in order if MEAN in needs[name] and not models[name].model.is_baseline
        }
        if not on_average:
            continue
        columns = [MEAN, *rule.tasks]
        rows: list[list[Cell]] = [
            [name, *(_figure(needs[name][task]) if task in needs[name] else "–" for task in columns)] for name in order
        ]
        rows.append(["TF-IDF's macro-F1", *(f"{words[task].at(TARGET_SIZE)[0]:.3f}" for task in columns)])
        caption = f"Labels needed to reach TF-IDF's macro-F1 at {TARGET_SIZE}, {rule.title}"
        question = f"How many labels does a model need to match word counts with {TARGET_SIZE}?"
        answer = _answer(on_average, len(rule.tasks))
        return Conclusion("labels", question, answer, [Exhibit(caption, ["model", *columns], rows)], METHOD)
    return None
