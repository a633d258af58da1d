"""What a report says in words."""

from collections.abc import Sequence

import numpy as np

from bench import citations
from bench.analysis.bootstrap import estimate
from bench.analysis.classes import class_scores, classes_in_order, scored_labels, untested_classes
from bench.analysis.curves import worth_of_codebook
from bench.analysis.forecast import Forecast
from bench.analysis.verdict import NO_SIGN
from bench.console import listing
from bench.data.reading import OTHER
from bench.data.rows import class_name
from bench.models.identity import TFIDF
from bench.protocols.folds import FOLDS
from bench.report.runs import Run, Runs
from bench.results.names import in_prose, whole_model_in_prose
from bench.results.schema import TaskInfo

WORTH_IT = 0.02


def _called(run: Run) -> str:
    """Its name in the tables, with a baseline's id put into words."""
    model = run.result.model
    return run.name.replace(model.id, in_prose(model.id), 1) if model.origin == "baseline" else run.name


def _quoted(classes: Sequence[str], word: str = "and") -> str:
    return listing([f"“{name}”" for name in classes], word)


def _groups(run: Run) -> str | None:
    """Without a column of groups, they are sets of near-duplicates."""
    task = run.result.task
    if not task.groups_fingerprint:
        return None
    return "sets of near-duplicate texts" if task.read_from and not task.read_from.group else "groups"


def how_scored(run: Run) -> str:
    rows, whole = len(scored_labels(run.stored)), f", with {_groups(run)} kept whole" if _groups(run) else ""
    if run.result.settings.cross_validation:
        times = len(run.result.settings.seeds) if run.result.settings.repeated_folds else 1
        repeated = f", repeated {times} times" if times > 1 else ""
        return f"{FOLDS}-fold cross-validation on {rows:,} coded texts{repeated}{whole}"
    return f"a test on {rows:,} held-out texts, after training on {run.sizes[-1]:,}"


def _about_design(run: Run) -> list[str]:
    """How the sample's design entered the score."""
    weights, read = run.stored.evidence.get("weights", np.ones(1)), run.result.task.read_from
    sentences = []
    if np.ptp(weights[weights > 0]) > 0:
        sentences.append("Each text was weighted by the inverse of its chance of being drawn.")
    if (weights == 0).any():
        sentences.append("Texts that were not drawn at random served only for training.")
    if read and read.labels_changed_on_advice:
        sentences.append(
            f"Where a label was changed on a model's advice ({read.labels_changed_on_advice:,} texts), the first label "
            "was the one scored."
        )
    return sentences


def _about_classes(run: Run) -> str:
    f1, untested = class_scores(run.stored)["F1"], untested_classes(run.stored)
    tested = {name: f1[at] for at, name in classes_in_order(run.stored) if name not in untested}
    if untested and run.result.settings.leaves_out_untested_classes:
        return f"The mean is over {_quoted(list(tested))}, since no test row has the class {_quoted(untested, 'or')}."
    if untested:
        return f"The score is too low, since no test row has the class {_quoted(untested, 'or')}, whose F1 counts as 0."
    if len(never := [name for name, score in tested.items() if score == 0]) > 1:
        return f"{len(never)} of the {len(tested)} classes are never predicted rightly: {_quoted(never)}."
    hardest = min(tested, key=tested.__getitem__)
    if tested[hardest] == 1:
        return "Every text is predicted rightly."
    return f"The hardest class is “{hardest}”, with an F1 of {tested[hardest]:.2f}."


def _about_codebook(run: Run) -> str:
    size, found = next(iter(worth_of_codebook(run.stored).items()))
    return (
        f"With the codebook and {size or 'no'} labels, {_called(run)} reaches a macro-F1 of "
        f"{estimate(run.stored, 'macro_f1', [size]).value:.2f}. Without the codebook, that takes {found.count} labels "
        f"(95% interval {found.interval})."
    )


def answer(runs: Runs) -> list[str]:
    """The first sentence is the headline."""
    best, *rest = runs.ranked
    if not any(run.has_signal for run in runs.ranked):
        return [
            f"There is {NO_SIGN}.",
            f"The highest macro-F1 is {best.score.value:.3f}, by {how_scored(best)}, and guessing can reach that. "
            "Check the coding, merge classes that are hard to tell apart, or code more rows.",
        ]
    rivals = [run for run in rest if not run.is_majority]
    lines = [
        f"The best is {_called(best)}, with a macro-F1 of {best.score.in_prose()}."
        if rivals
        else f"With {_called(best)}, you get a macro-F1 of {best.score.in_prose()}.",
        f"That is by {how_scored(best)}. Macro-F1 is the mean of the classes' F1, and 1 is perfect.",
        *_about_design(best),
    ]
    words = [run for run in rivals if run.is_words and not best.is_words]
    for rival in {run.name: run for run in (*rivals[:1], *words[:1])}.values():
        lines.append(best.against(rival).sentence(_called(best), _called(rival)))
    if not words and not best.is_words:
        lines.append(f"Word counts were not run; add --model {TFIDF} to see whether a model is needed at all.")
    return [*lines, _about_classes(best), *([_about_codebook(runs.with_codebook)] if runs.with_codebook else [])]


def more_coding(run: Run, forecasts: Sequence[Forecast]) -> str:
    twice = forecasts[0]
    if twice.gain.interval[1] < WORTH_IT:
        verdict = "Hardly: the curve has flattened."
    elif twice.gain.interval[0] > 0 and twice.gain.value >= WORTH_IT:
        verdict = "Probably: the curve is still climbing."
    else:
        verdict = "Perhaps a little: the curve climbs slowly or unsteadily."
    return (
        f"{verdict} With twice the labels, expect a macro-F1 of about {twice.score.value:.2f} from {_called(run)}, "
        f"and with four times about {forecasts[1].score.value:.2f}, against {run.score.value:.2f} now."
    )


def _source(run: Run) -> str:
    model = run.result.model
    if model.parts:
        return listing([in_prose(part.rsplit("@", 1)[0]) for part in model.parts])
    return in_prose(model.own_id, model.revision if model.origin == "hub" else "")


def _representation(run: Run) -> str:
    model, settings, texts = run.result.model, run.result.settings, run.result.texts
    if run.is_words:
        return "Texts were represented by the TF-IDF weights of their words and word pieces."
    if run.result.is_tuned:
        return f"We started from {_source(run)}."
    if model.origin == "vectors" or settings.pooling == "model":
        return f"Texts were represented by the vectors of {_source(run)}."
    if not model.last_layer:
        return f"The classifier read {_source(run)}."
    pooled = "the mean of its tokens' hidden states"
    if settings.pooling != "mean":
        pooled = f"its {settings.pooling} token's hidden state"
    layers = "several layers" if run.result.is_whole else f"layer {run.result.top_layer}"
    line = f"Each text was represented by {pooled} at {layers} of the frozen model {_source(run)}"
    if settings.is_chat:
        line += ", which read it as a user's turn in its chat template"
        line += f" with the reply begun “{settings.reply}”" if settings.reply else ""
    line += f", after the prefix “{settings.prefix}”." if settings.prefix else "."
    if texts.in_windows:
        windows = f"windows of up to {texts.cut_at} tokens"
        return f"{line} For {texts.in_windows:,} long texts, that was averaged over {windows}."
    return f"{line} Of the texts, {texts.cut:,} were cut at {texts.cut_at} tokens." if texts.cut else line


def _left_out(task: TaskInfo) -> list[str]:
    if not (read := task.read_from):
        return []
    pools_others = OTHER in task.classes and OTHER not in map(class_name, read.kept_labels)
    kept = [f"coded as {_quoted(read.kept_labels, 'or')}"] if read.kept_labels and not pools_others else []
    kept += ["whose {} was “{}”".format(*condition.split("=", 1)) for condition in read.where]
    codes = f" (or marked {_quoted(read.missing, 'or')})" if read.missing else ""
    gone = [
        f"{count:,} {'row' if count == 1 else 'rows'} {why}"
        for count, why in (
            (read.rows_dropped, f"without a text or label{codes}"),
            (read.rows_removed, "that repeated a text, had tied labels, or had a class too small to test"),
        )
        if count
    ]
    return [
        f"We {verb} {' and '.join(parts)}."
        for verb, parts in (("kept only the rows", kept), ("left out", gone))
        if parts
    ]


def methods(runs: Runs) -> str:
    best, result = runs.ranked[0], runs.ranked[0].result
    task, several_methods = result.task, len({run.result.method for run in runs.ranked}) > 1

    def described(run: Run) -> str:
        method = run.result.method
        return _source(run) + (f" ({method.title})" if method and several_methods and not run.is_majority else "")

    sentences = [
        f"We classified {sum(task.splits.values()):,} coded texts into {len(task.classes)} classes with "
        f"sociobench {result.versions.get('sociobench', '')}.",
        *_left_out(task),
        _representation(best),
        result.method.sentence if result.method else "",
        whole_model_in_prose(result.layer_weights) if result.layer_weights else "",
        f"By {how_scored(best)}, macro-F1 was {best.score.in_prose()}.",
        *_about_design(best),
        f"The model was {result.leak}, which may flatter it." if result.leak else "",
    ]
    if others := list(dict.fromkeys(map(described, runs.ranked[1:]))):
        sentences.append(f"It scored highest of {len(runs.ranked)} tried on those texts, against {listing(others)}.")
    sentences.append(
        f"Intervals are from 2,000 resamples of the {_groups(best) or 'texts'} "
        f"and of {len(result.settings.seeds)} seeds."
    )
    return " ".join(filter(None, sentences))


def bibtex(run: Run) -> str:
    method = run.result.method
    return "\n\n".join([citations.software(run.result.created[:4]), *(method.citations if method else ())])
