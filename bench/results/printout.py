"""What `bench run` prints when it ends."""

from collections.abc import Mapping, Sequence
from itertools import combinations

import numpy as np

from bench.console import command_line
from bench.models.embedder import MUCH_CUT
from bench.probes.folds import FOLDS
from bench.results.board import provisional_places
from bench.results.details import (
    best_layer,
    by_layer,
    class_scores,
    classes_in_order,
    scored_labels,
    untested_classes,
    weights_table,
)
from bench.results.export import HEADINGS, score_table
from bench.results.intervals import NO_SIGN, estimate, judge, shows_signal, span
from bench.results.names import ModelKey, Names, marked
from bench.results.schema import Result
from bench.results.select import in_one_reading
from bench.results.store import Stored
from bench.tables.printing import render
from bench.tasks.card import PHRASINGS
from bench.tasks.labels import listed

MAIN_METRICS = ("mdl_gain", "mdl_gain_beyond_surface", "mdl_gain_beyond_control", "answer_auc", "macro_f1")
SELECTIVITIES = ("mdl_gain_selectivity", "macro_f1_selectivity")
MANY_UNKNOWN = 0.1
FAILED_COMPRESSION = 0.5


def report(results: Sequence[Stored], with_details: bool = False) -> str:
    """Writes each model's scores, the tables of any own data, and last of all the answer."""
    names = Names(stored.result for stored in results)
    by_model: dict[ModelKey, list[Stored]] = {}
    own: dict[tuple[str, str], list[Stored]] = {}
    for stored in results:
        result = stored.result
        by_model.setdefault(names.key(result.model), []).append(stored)
        if _has_own_tables(result):
            own.setdefault((result.task.id, result.settings.protocol), []).append(stored)
    sections = [
        _model_section(runs, with_details)
        for runs in by_model.values()
        # On own data, the baselines have their rows in the task's own tables.
        if not runs[0].result.model.needs_no_model or not all(_has_own_tables(stored.result) for stored in runs)
    ]
    sections += [_own_data_section(in_one_reading(runs), names) for runs in own.values()]
    closing = provisional_places(results) or _next_steps([stored.result for stored in results])
    return "\n\n".join(filter(None, [*sections, "\n".join(closing)]))


def _next_steps(results: Sequence[Result]) -> list[str]:
    """Says what to do after a run that has no place on a board."""
    if own := [result for result in results if _has_own_tables(result)]:
        return [
            f"Next: `{command_line('bench', 'report', '--task', own[0].task.id)}` writes these results up as a page."
        ]
    if any(result.departures or result.model.is_baseline or result.settings.phrasings for result in results):
        return []
    return ["A place on the board needs every task of a ranked suite. Next: run again with `--suite lite`."]


def _main_scores(results: Sequence[Stored]) -> str:
    """Makes a row for each task, with the scores that matter most at the largest training size."""
    rows: dict[tuple[str, str], dict[str, str]] = {}
    # Where a model was read both ways, the whole model's scores come last, and so replace the last layer's.
    for stored in sorted(results, key=lambda stored: stored.result.is_whole):
        result = stored.result
        row = rows.setdefault((result.task.id, "" if result.probe else " (fine-tuned)"), {})
        row |= {
            HEADINGS[metric]: estimate(stored, metric).describe() for metric in MAIN_METRICS if result.score(metric)
        }
        row |= {HEADINGS[name]: f"{score.mean:z.3f}" for name in SELECTIVITIES if (score := result.score(name))}
        if len(by_layer(result, "mdl_gain")) > 1 and (best := best_layer(result)):
            row["best layer (its gain)"] = f"{best.layer} of {result.model.last_layer} ({best.mean:z.3f})"
    headings = [*(HEADINGS[metric] for metric in (*MAIN_METRICS, *SELECTIVITIES)), "best layer (its gain)"]
    headings = [heading for heading in headings if any(heading in row for row in rows.values())]
    body = [["".join(task), *(row.get(heading, "") for heading in headings)] for task, row in rows.items()]
    return render(["task", *headings], body)


def _curves_by_task(results: Sequence[Stored]) -> list[str]:
    """Makes the table of macro-F1 by number of labels, for the shipped tasks that have several sizes."""
    curves = {
        stored.result.task.id + ("" if stored.result.probe else " (fine-tuned)"): stored
        for stored in in_one_reading(results)
        if stored.result.task.builtin and stored.result.score("macro_f1") and stored.result.settings.train_sizes[1:]
    }
    return ["", _learning_curve(curves)] if curves else []


def _every_score(stored_results: Sequence[Stored]) -> list[str]:
    lines = []
    for title, has_curve in (("On held-out rows", True), ("Measured on the training rows", False)):
        runs = [run for run in stored_results if run.result.protocol and run.result.protocol.has_curve == has_curve]
        lines += ["", f"{title}:", score_table(runs, with_model=False)] if runs else []
    if weights := weights_table([stored.result for stored in stored_results]):
        lines += ["", f"{weights.caption}:", weights.as_text()]
    return lines


def _how_it_was_read(results: Sequence[Result]) -> str:
    if any(result.is_whole for result in results):
        return ", whole model"
    layers = {result.top_layer for result in results if result.model.last_layer and result.probe}
    return f", layer {max(map(int, filter(None, layers)), default=0)}" if layers else ""


def _has_own_tables(result: Result) -> bool:
    return not result.task.builtin and result.score("macro_f1") is not None


def _reads_validation(result: Result) -> bool:
    return bool(result.method and result.method.reads_validation)


def _model_section(stored_results: Sequence[Stored], with_details: bool) -> str:
    results = [stored.result for stored in stored_results]
    model = results[0].model
    precisions = "/".join(sorted({result.settings.precision for result in results}))
    methods = "".join(dict.fromkeys(f", {result.method.title}" for result in results if result.method))
    reading = "" if with_details else _how_it_was_read(results)
    lines = [f"{model.id} @ {model.revision[:8]}, {precisions}{methods}{reading}, with 95% intervals"]
    lines += (
        _every_score(stored_results)
        if with_details
        else ["", _main_scores(stored_results), *_curves_by_task(stored_results)]
    )
    if rows := [
        [result.task.id, HEADINGS[name], *(f"{value:z.3f}" for value in score.by_phrasing)]
        for result in results
        for name in (("macro_f1",) if result.score("macro_f1") else ("mdl_gain", "answer_auc"))
        if (score := result.score(name)) and score.by_phrasing
    ]:
        header = ["task", "score", *(f"phrasing {number + 1}" for number in range(PHRASINGS))]
        lines += [
            "",
            "Each score above is the mean over these phrasings of the question:",
            render(header, rows, names=2),
        ]
    if synthetic := {result.task.id for result in results if result.task.role == "synthetic"}:
        lines.append(f"Synthetic and never ranked: {', '.join(sorted(synthetic))}.")
    validation_rows = {
        result.task.id: result.task.splits["validation"]
        for result in results
        if _reads_validation(result)
        and result.settings.train_sizes[0] < result.task.splits["train"]
        and not result.settings.cross_validation
    }
    lines += [
        f"{task}: {count:,} validation labels come on top of each training size."
        for task, count in validation_rows.items()
    ]
    if departures := list(dict.fromkeys(departure for result in results for departure in result.departures)):
        lines.append(f"Not for the leaderboard: {', '.join(departures)}.")
    return "\n".join(lines)


def _own_data_section(results: Sequence[Stored], names: Names) -> str:
    ordered = sorted(results, key=lambda stored: stored.result.model.needs_no_model)
    named = {marked(names.of(stored.result.model), stored.result): stored for stored in ordered}
    first = ordered[0].result
    labels = scored_labels(ordered[0])
    by_group = " by group" if first.task.groups_fingerprint else ""
    method = f"{FOLDS}-fold cross-validation{by_group}" if first.settings.cross_validation else "the test split"
    columns = f" ({first.task.read_from.describe()})" if first.task.read_from else ""
    overall = []
    for name, stored in named.items():
        score = estimate(stored, "macro_f1")
        texts = stored.result.texts
        overall.append([name, f"{score.value:.3f}", span(*score.interval), f"{texts.cut / texts.total:.1%}"])
    f1 = [class_scores(stored)["F1"] for stored in named.values()]
    by_class = [
        [label, str(np.sum(labels == index)), *(f"{scores[index]:.3f}" for scores in f1)]
        for index, label in classes_in_order(ordered[0])
        if index in labels
    ]
    parts = [
        f"{first.task.id}{columns}, {first.settings.protocol}: {len(labels):,} rows scored by {method}\n"
        + render(["model", "macro-F1", "95% interval", "texts cut"], overall),
        render(["F1 by class", "rows", *named], by_class),
        _learning_curve(named),
        _differences(named),
    ]
    return "\n\n".join(filter(None, parts))


def _learning_curve(named: Mapping[str, Stored]) -> str:
    results = [stored.result for stored in named.values()]
    first = results[0]
    heading = "macro-F1 by labels"
    if _reads_validation(first):
        heading += " (validation included)" if first.settings.cross_validation else " (plus validation)"
    rows = [
        [str(size), *(f"{score.mean:.3f}" if (score := result.score("macro_f1", size)) else "" for result in results)]
        for size in sorted({size for result in results for size in result.settings.train_sizes})
    ]
    return render([heading, *named], rows) if len(rows) > 1 else ""


def _differences(named: Mapping[str, Stored]) -> str:
    if not any(map(shows_signal, named.values())):
        return f"There is {NO_SIGN}: nothing here does better than guessing, which beats baseline:majority too."
    scores = {name: estimate(stored, "macro_f1") for name, stored in named.items()}
    rows = []
    for a, b in combinations(named, 2):
        verdict = judge(scores[a] - scores[b], "macro_f1", [(named[a], named[b])])
        rows.append([a, b, f"{verdict.gap.value:+.3f}", span(*verdict.gap.interval, "+"), verdict.word])
    return render(["A", "B", "A - B", "95% interval", "is it real?"], rows, names=2) if rows else ""


def warnings(results: Sequence[Stored]) -> list[str]:
    lines = []
    for stored in results:
        result = stored.result
        texts = result.texts
        where = f"{result.model.id} on {result.task.id}"
        untested = untested_classes(stored) if result.score("macro_f1") else []
        if untested and result.settings.leaves_out_untested_classes:
            tested = [name for name in result.task.classes if name not in untested]
            lines.append(
                f"{result.task.id}: no test row has the class {listed(untested)}, so macro-F1 is the mean over "
                f"{listed(tested, 30)}."
            )
        elif untested:
            lines.append(
                f"{result.task.id}: no test row has the class {listed(untested)}. It still counts in macro-F1, as 0, "
                f"so the best possible score is {1 - len(untested) / len(result.task.classes):.2f}. Add test rows of "
                "it, or leave it out with --keep-labels."
            )
        if texts.cut / texts.total > (MUCH_CUT if result.task.builtin else 0):
            fix = "--max-tokens sets the cut" if texts.cut_at == result.settings.max_tokens else "the model's limit"
            lines.append(
                f"{where}: {texts.cut / texts.total:.1%} of the texts were cut at {texts.cut_at} tokens ({fix})."
            )
        if (texts.unknown_token_share or 0) > MANY_UNKNOWN:
            lines.append(
                f"{where}: {texts.unknown_token_share:.0%} of the tokens are unknown to the tokenizer, so the model "
                "cannot read much of these texts. Is it made for their language?"
            )
        if texts.scored_rows_seen:
            lines.append(
                f"{where}: {texts.scored_rows_seen:,} of the test rows were in the corpus that the model was adapted "
                "on, so its score gets no verdict. Adapt on other texts (`bench data texts --split train`, with "
                "--test-data)."
            )
        if texts.corpus_is_unchecked:
            lines.append(
                f"{where}: the model was adapted on another machine, so its score gets no verdict. Repeat its `bench "
                "adapt` command here with this folder as --output, which trains nothing, and then this run."
            )
        if texts.without_tokens:
            lines.append(f"{where}: {texts.without_tokens:,} texts have no tokens, and got the zero vector.")
        failed = [score for score in result.scores if score.metric == "compression" and score.mean < FAILED_COMPRESSION]
        if failed and _reads_validation(result):
            lines.append(
                f"{where}: the probe's code is over twice as long as blind guessing's at layer "
                f"{', '.join(str(score.layer or 0) for score in failed)}. The mlp probe is sensitive to the "
                "scale of vectors, so this does not show that the layer lacks the information; try --probe linear."
            )
    return list(dict.fromkeys(lines))
