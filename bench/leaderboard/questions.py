"""Answers the questions of the Findings page from the board's results, anew at each build."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import combinations, takewhile

import numpy as np

from bench.console import NAMED_AT_MOST, listing
from bench.leaderboard.conclusion import Conclusion, IntervalCell, Models, mean_on, measured
from bench.leaderboard.socioprobe import socioprobe
from bench.models.identity import TFIDF, UNTRAINED
from bench.probes import registry
from bench.results.details import LabelsNeeded, LearningCurve, labels_to_reach, learning_curve, mean_curve
from bench.results.intervals import Estimate, Verdict, side
from bench.results.names import Names, in_prose, short_names
from bench.results.ranking import (
    OTHER_SUITE,
    Entry,
    Rule,
    author_tasks,
    few_labels_rule,
    rank,
    readings_under,
    run_only_under,
    suite_rule,
    survival,
    tasks_to_rank_fine_tuning,
    with_results,
)
from bench.results.schema import READINGS, Reading
from bench.tables.printing import Table
from bench.tasks.task import builtin_task

WORDS_METHOD = (
    "The surface of a text is its words, spelling and punctuation. A gain beyond something is "
    "what a model saves once that is known. A model can add to word counts and still be behind them on "
    "its own. A claim holds whichever tasks are used if it is shown on the lite suite, on that suite without each "
    "corpus in turn, and on the authors suite. A bold figure's 95% interval excludes 0; the intervals are not "
    "corrected for their number."
)

Gap = Callable[[Entry, Sequence[str]], Estimate | None]
"""Gives a model's mean gain, or its lead over word counts, on the given tasks. None if it lacks one of them."""


Scores = Mapping[str, Estimate]


def _scores(models: Models, gap: Gap, tasks: Sequence[str]) -> Scores:
    """Returns the figure of each model that has these tasks and is no baseline."""
    return {
        name: score for name, entry in models.items() if not entry.model.is_baseline and (score := gap(entry, tasks))
    }


def _gain(metric: str, reading: Reading) -> Gap:
    rule = replace(suite_rule("lite", registry.DEFAULT_PROBE, metric), reading=reading)
    return lambda entry, tasks: mean_on(entry, tasks, rule)


def _lead_over(tfidf: Entry | None, gain: Gap) -> Gap:
    def gap(entry: Entry, tasks: Sequence[str]) -> Estimate | None:
        own, theirs = (rival and gain(rival, tasks) for rival in (entry, tfidf))
        return own - theirs if isinstance(own, Estimate) and isinstance(theirs, Estimate) else None

    return gap


def _claim(what: str, models: Models, gap: Gap, direction: int) -> list[str]:
    """Says for which models a claim holds whichever tasks are used, and for which it is shown on lite alone.

    `what` is the claim in words. It is shown where `gap` is significantly above 0, or below if `direction` is −1.
    """
    tasks = author_tasks()
    on_lite = _scores(models, gap, tasks)
    shown = sorted(
        (name for name in on_lite if side(on_lite[name]) == direction), key=lambda name: -abs(on_lite[name].value)
    )
    outcomes = {name: survival(partial(gap, models[name]), tasks) for name in shown}
    if any(gap(models[name], author_tasks("authors")) for name in on_lite):
        scope = "whichever tasks are used"
        firm = [name for name in shown if outcomes[name].is_firm]
    else:
        scope = "on the lite suite with any one corpus left out"
        firm = [name for name in shown if not outcomes[name].fails]
    if len(firm) == len(on_lite) > 1:
        line = f"All {len(firm)} models {what}, {scope}."
    else:
        line = f"{len(firm) or 'None'} of {len(on_lite)} models {what}, {scope}"
        line += f": {listing(firm)}." if firm else "."
    for name in (name for name in shown if name not in firm):
        fails = outcomes[name].fails
        but = f"but not {listing(fails, 'or')}" if fails else "and was not run on the authors suite"
        line += f" {name} does on the lite suite, {but}."
    return [line] if on_lite else []


def _untrained_gains_in_words(models: Models, what: str, gap: Gap) -> list[str]:
    """Says where an untrained model adds something too, since that is the floor to judge the others by."""
    return [
        f"On the {suite} suite, even {in_prose(name)} adds {gain.in_prose()} to {what}, so not all of a gain is learnt."
        for name, entry in models.items()
        for suite in OTHER_SUITE
        if entry.model.own_id.startswith(UNTRAINED) and (gain := gap(entry, author_tasks(suite))) and side(gain) > 0
    ]


def _words_table(models: Models, suite: str, reading: Reading, gaps: dict[str, Gap]) -> list[Table]:
    def cell(score: Estimate | None) -> str:
        return IntervalCell.of(score, "+", bool(side(score))) if score else "–"

    tasks = author_tasks(suite)
    scores = {
        name: [gap(entry, tasks) for gap in gaps.values()] for name, entry in models.items() if entry.model.id != TFIDF
    }
    order = sorted(
        (name for name in scores if any(scores[name])),
        key=lambda name: [-score.value for score in scores[name][1:] if score],
    )
    rows = [[name, *map(cell, scores[name])] for name in order]
    caption = f"Mean MDL gain on the {suite} suite, linear probe, {READINGS[reading]}"
    has_a_model = any(not models[name].model.is_baseline for name in order)
    return [Table(caption, ["model", *gaps], rows)] if has_a_model else []


def _readings_on_lite(models: Models) -> list[Reading]:
    return readings_under(models.values(), suite_rule("lite", registry.DEFAULT_PROBE))


def beyond_words(models: Models) -> Conclusion | None:
    question = "Which models know more about an author than a text's surface gives away?"
    return _beyond_words(models, _readings_on_lite(models)[0], "words", question)


def beyond_words_at_the_last_layer(models: Models) -> Conclusion | None:
    """Repeats `beyond_words` for the last layer alone, as in the papers. None unless lite has both readings."""
    if len(_readings_on_lite(models)) == 1:
        return None
    return _beyond_words(models, "last", "words-last", "Does the last layer alone know more than a text's surface?")


def _beyond_words(models: Models, reading: Reading, anchor: str, question: str) -> Conclusion | None:
    surface = _gain("mdl_gain_beyond_surface", reading)
    words = _gain("mdl_gain_beyond_words", reading)
    lead_over_words = _lead_over(
        next((entry for entry in models.values() if entry.model.id == TFIDF), None), _gain("mdl_gain", reading)
    )
    answer = [
        *_claim(
            "know something about authors that a text's words, spelling and punctuation do not give", models, surface, 1
        ),
        *_claim("add something to word counts", models, words, 1),
        *_claim("beat word counts on their own", models, lead_over_words, 1),
        *_claim("lose to word counts on their own", models, lead_over_words, -1),
        *_untrained_gains_in_words(models, "word counts", words),
        *_untrained_gains_in_words(models, "words, spelling and punctuation", surface),
    ]
    gaps = {"beyond the surface": surface, "beyond words": words, "alone, minus word counts": lead_over_words}
    tables = [table for suite in OTHER_SUITE for table in _words_table(models, suite, reading, gaps)]
    return Conclusion(anchor, question, answer, tables, WORDS_METHOD) if answer else None


FEWEST_MODELS = 3
ORDER_METHOD = (
    "The score is mean MDL gain. The correlation is Spearman's. Its interval comes from resampling rows and seeds, and "
    "so holds for these models, not for models at large. A pair changes places significantly if each of the two is "
    "above the other on one suite, by a difference whose 95% interval excludes 0. Every pair is tested, and the "
    "intervals are not corrected for their number."
)


def rank_correlation(first: Scores, second: Scores) -> Estimate | None:
    """Returns Spearman's correlation between two suites' scores. None if all the models tie on a suite."""
    from scipy.stats import rankdata

    def centred_ranks(scores: Scores) -> np.ndarray:
        """Returns [model][column] ranks. Column 0 ranks the scores, and each later one a bootstrap draw."""
        ranks = rankdata([[scores[name].value, *scores[name].draws] for name in first], axis=0)
        return ranks - ranks.mean(axis=0)

    a = centred_ranks(first)
    b = centred_ranks(second)
    spread = np.sqrt((a**2).sum(axis=0) * (b**2).sum(axis=0))
    if not spread.all():
        return None
    correlations = (a * b).sum(axis=0) / spread
    return Estimate(float(correlations[0]), correlations[1:], (-1, 1))


def swaps(first: Scores, second: Scores) -> list[tuple[str, str]]:
    """Lists the pairs of models of which one is significantly above on the first suite, and the other on the second."""
    return [
        (upper, lower)
        for upper, lower in combinations(_best_first(first), 2)
        if second[upper].value < second[lower].value
        and side(first[upper] - first[lower]) > 0
        and side(second[upper] - second[lower]) < 0
    ]


def _best_first(scores: Scores) -> list[str]:
    return sorted(scores, key=lambda name: -scores[name].value)


def swaps_in_words(lite: Scores, authors: Scores) -> list[str]:
    """How many pairs change places, then a sentence for each."""
    pairs = swaps(lite, authors)
    how_many = {0: "No pair changes", 1: "One pair changes"}.get(len(pairs), f"{len(pairs)} pairs change")
    lines = [f"{how_many} places significantly."]
    for upper, lower in pairs[:NAMED_AT_MOST]:
        lead = IntervalCell.of(lite[upper] - lite[lower])
        lag = IntervalCell.of(authors[lower] - authors[upper])
        lines.append(f"{upper} leads {lower} by {lead} on the lite suite, and trails by {lag} on the authors suite.")
    if len(pairs) > NAMED_AT_MOST:
        lines[0] += f" These are the first {NAMED_AT_MOST}, in the order of lite."
    return lines


def _order_table(lite: Scores, authors: Scores, method: str) -> Table:
    def cells(scores: Scores, name: str) -> list[str]:
        return [
            str(1 + sum(other.value > scores[name].value for other in scores.values())),
            IntervalCell.of(scores[name]),
        ]

    rows = [[name, *cells(lite, name), *cells(authors, name)] for name in _best_first(lite)]
    header = ["model", "place, lite suite", "its score", "place, authors suite", "its score"]
    return Table(f"The models that have both suites, {method}", header, rows)


def order_across_suites(models: Models) -> Conclusion | None:
    for probe in registry.BOARD_PROBES:
        reading = readings_under(models.values(), suite_rule("authors", probe))[0]
        rules = [replace(suite_rule(suite, probe), reading=reading) for suite in ("lite", "authors")]
        on_lite, on_authors = (_scores(models, partial(mean_on, rule=rule), rule.tasks) for rule in rules)
        lite = {name: score for name, score in on_lite.items() if name in on_authors}
        authors = {name: on_authors[name] for name in lite}
        if len(lite) >= FEWEST_MODELS and (correlation := rank_correlation(lite, authors)):
            verdict = "Largely" if correlation.value > 0.8 else "Partly" if side(correlation) > 0 else "Not visibly"
            answer = [
                f"{verdict}: over the {len(lite)} models that have both suites, the rank correlation is "
                f"{IntervalCell.of(correlation, digits=2)} for the {READINGS[reading]}, where 1 is the same order.",
                *swaps_in_words(lite, authors),
            ]
            question = "Does the order on the lite suite hold for other authors?"
            return Conclusion("order", question, answer, [_order_table(lite, authors, rules[0].title)], ORDER_METHOD)
    return None


TARGET_SIZE = 800
MEAN = "mean curve"
LABELS_METHOD = (
    "A learning curve is macro-F1 at the card's sample sizes and at the whole training split, joined by straight lines "
    "on a logarithmic axis. The figure is where it first reaches TF-IDF's score, and its 95% interval comes from doing "
    "the same in each draw of the bootstrap. No curve is extended past the labels that were measured, and the mean "
    f"curve ends with the smallest task. A bold figure is significantly below {TARGET_SIZE}. "
    f"Tasks with fewer than {TARGET_SIZE} training rows are left out."
)


def _curves(entry: Entry, rule: Rule) -> dict[str, LearningCurve]:
    """Returns a model's learning curve on each task and, if it has them all, their mean under `MEAN`."""
    runs = {task: entry.find(task, rule) for task in rule.tasks if task not in entry.trained_on}
    curves = {task: learning_curve(stored) for task, stored in runs.items() if stored}
    return {MEAN: mean_curve(list(curves.values())), **curves} if len(curves) == len(rule.tasks) else curves


def _labels_cell(needed: LabelsNeeded) -> IntervalCell:
    return IntervalCell(needed.count, needed.interval, needed.high < TARGET_SIZE)


def _labels_answer(on_average: dict[str, LabelsNeeded], task_count: int) -> list[str]:
    least = next(iter(on_average.values()))
    best, *tied = (name for name, needed in on_average.items() if needed.labels == least.labels)
    who = f"{listing([best, *tied])} share the fewest" if tied else f"{best} needs the fewest"
    fewer = [name for name, needed in on_average.items() if needed.high < TARGET_SIZE]
    more = [name for name, needed in on_average.items() if needed.low > TARGET_SIZE]
    return [
        f"On the mean of {task_count} coding tasks, {who} labels: {least.count}"
        + ("." if tied else f" (95% interval {least.interval})."),
        f"Significantly fewer than {TARGET_SIZE} are enough for {listing(fewer) or 'no model'}. "
        + (f"More are needed by {listing(more)}." if more else "No trained model is shown to need more."),
    ]


def labels_needed(models: Models) -> Conclusion | None:
    for probe in registry.BOARD_PROBES:
        rule = few_labels_rule("coding", registry.measuring("macro_f1", probe), TARGET_SIZE)
        rule = with_results(models.values(), rule)
        tfidf_curves = next((_curves(entry, rule) for entry in models.values() if entry.model.id == TFIDF), {})
        needs = {
            name: {
                task: labels_to_reach(curve, tfidf_curves[task].at(TARGET_SIZE))
                for task, curve in _curves(entry, rule).items()
            }
            for name, entry in models.items()
            if entry.model.id != TFIDF and MEAN in tfidf_curves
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
        rows = [
            [name, *(_labels_cell(needs[name][task]) if task in needs[name] else "–" for task in columns)]
            for name in order
        ]
        rows.append(["TF-IDF's macro-F1", *(f"{tfidf_curves[task].at(TARGET_SIZE)[0]:.3f}" for task in columns)])
        caption = f"Labels needed to reach TF-IDF's macro-F1 at {TARGET_SIZE}, {rule.title}"
        question = f"How many labels does a model need to match word counts with {TARGET_SIZE}?"
        answer = _labels_answer(on_average, len(rule.tasks))
        missing = run_only_under(models.values(), rule, replace(rule, reading="last"))
        if names := listing([name for name, entry in models.items() if entry in missing]):
            answer.append(f"Only the last layer has been run for {names}.")
        return Conclusion("labels", question, answer, [Table(caption, ["model", *columns], rows)], LABELS_METHOD)
    return None


TUNING_METHOD = (
    "Both learn from samples of the same size and are scored on the same test rows. Fine-tuning also reads the "
    "validation split's labels, to choose its learning rate and epoch, and the linear probe does not. It follows "
    "TESS's grid of five epochs, which gives a small sample few steps; a longer schedule might do better. "
    "A bold difference's 95% interval excludes 0."
)
RANKING_METHOD = (
    "A suite's board needs every task, and fine-tuning on them all is slow. This order is on the tasks that at least "
    "two models were fine-tuned on, and leaves out a model that lacks one. Models share a rank range where the 95% "
    "interval of their difference holds 0."
)


def fine_tuned_order(models: Models) -> Conclusion | None:
    tasks = tasks_to_rank_fine_tuning(models.values())
    protocol = registry.with_probe("finetune", registry.DEFAULT_PROBE)
    answer = []
    name_of = {entry: name for name, entry in models.items()}
    rows = []
    for size in sorted({size for task in tasks for size in builtin_task(task).card.train_sizes}):
        board = rank(list(models.values()), Rule(tasks, "macro_f1", protocol, train_size=size))
        places = [(name_of[standing.entry], standing.score, standing) for standing in board.ranked if standing.score]
        if len(places) < 2:
            continue
        (first, best, _), (second, next_best, _) = places[:2]
        answer.append(f"With {size:,} labels: {Verdict(best - next_best).sentence(first, second)}")
        for name, score, standing in places:
            by_task = (IntervalCell.of(standing.by_task[task]) for task in tasks)
            rows.append([f"{size:,}", name, standing.range_in_words, IntervalCell.of(score), *by_task])
    table = Table("Macro-F1 after fine-tuning", ["labels", "model", "rank range", "mean", *tasks], rows, names=2)
    question = "Which model is best when it is fine-tuned?"
    return Conclusion("fine-tuned-order", question, answer, [table], RANKING_METHOD) if answer else None


def _frozen_and_tuned(entry: Entry, task: str, probe: str, reading: Reading) -> dict[int, tuple[Estimate, Estimate]]:
    """Returns the frozen and the fine-tuned score, at each of the card's sizes that has both."""
    protocols = [registry.with_probe(name, probe) for name in ("classic", "finetune")]
    scores = {}
    for size in builtin_task(task).card.train_sizes:
        rules = [Rule((task,), "macro_f1", protocol, train_size=size, reading=reading) for protocol in protocols]
        frozen, tuned = (measured(entry, task, rule) for rule in rules)
        if frozen and tuned:
            scores[size] = frozen, tuned
    return scores


def overtaking(gaps: Mapping[int, Estimate]) -> str:
    """Says where fine-tuning overtakes the probe. `gaps` are fine-tuned minus frozen, by size."""
    sizes = sorted(gaps)
    ahead = list(takewhile(lambda size: side(gaps[size]) > 0, reversed(sizes)))
    behind = [f"{size:,}" for size in sizes if side(gaps[size]) < 0]
    if ahead:
        line = f"fine-tuning is ahead from {ahead[-1]:,} labels, there by {IntervalCell.of(gaps[ahead[-1]])}"
    else:
        last = IntervalCell.of(gaps[sizes[-1]], "+")
        line = f"fine-tuning has not overtaken the probe at {sizes[-1]:,} labels, where the difference is {last}"
    return line + (f". It is behind at {listing(behind)}" if behind else "")


def fine_tuning(models: Models) -> Conclusion | None:
    probe = registry.DEFAULT_PROBE
    answer = []
    rows = []
    tasks = tuple({task for entry in models.values() for task in entry.fine_tuned_tasks})
    reading = readings_under(models.values(), Rule(tasks, "macro_f1", registry.with_probe("classic", probe)))[0]
    for name, entry in models.items():
        for task in entry.fine_tuned_tasks:
            scores = _frozen_and_tuned(entry, task, probe, reading)
            gaps = {size: tuned - frozen for size, (frozen, tuned) in scores.items()}
            if gaps:
                answer.append(f"For {name} on {task}, {overtaking(gaps)}.")
            for size, gap in gaps.items():
                difference = IntervalCell.of(gap, "+", bool(side(gap)))
                rows.append([name, task, f"{size:,}", *map(IntervalCell.of, scores[size]), difference])
    header = ["model", "task", "labels", "frozen", "fine-tuned", "difference"]
    table = Table(
        f"Macro-F1 of the {probe} probe on the {READINGS[reading]}, and of fine-tuning", header, rows, names=2
    )
    question = "Where does fine-tuning overtake the frozen probe?"
    return Conclusion("fine-tuning", question, answer, [table], TUNING_METHOD) if answer else None


QUESTIONS = (
    beyond_words,
    beyond_words_at_the_last_layer,
    order_across_suites,
    labels_needed,
    fine_tuned_order,
    fine_tuning,
    socioprobe,
)


def conclude(entries: Sequence[Entry], names: Names) -> list[Conclusion]:
    """Returns a conclusion for each question that these results can answer. `asks:` models are left out."""
    by_name = {names.of(entry.model): entry for entry in entries if not entry.model.is_asked}
    short = short_names({name: name for name in by_name})
    models = {short[name]: entry for name, entry in by_name.items()}
    return [conclusion for question in QUESTIONS if (conclusion := question(models))]
