"""`bench report`. It writes one task's stored results as a page with a methods paragraph, and loads no model."""

import base64
from collections.abc import Sequence
from pathlib import Path

import jinja2

from bench import __version__, citations
from bench.coding import exhibits
from bench.coding.exhibits import (
    Doubt,
    has_probabilities,
    record_doubts,
    rows_to_check,
    workbook_beside,
    write_workbook,
)
from bench.console import listing
from bench.errors import InputError
from bench.outputs import Output, OutputFolder
from bench.results.details import (
    Forecast,
    forecast,
    why_no_forecast,
)
from bench.results.names import in_prose, whole_model_in_prose
from bench.results.printout import warnings
from bench.results.schema import TaskInfo
from bench.results.summary import (
    NamedResult,
    TaskResults,
    about_design,
    answer,
    how_scored,
    kind_of_groups,
    name_in_prose,
    quoted,
)
from bench.storage import shipped
from bench.tables.printing import latex
from bench.tasks.dataset import prepare
from bench.tasks.reader import OTHER, files_of
from bench.tasks.rows import class_name
from bench.tasks.task import Task

USEFUL_F1_GAIN = 0.02


def advice_on_more_labels(run: NamedResult, forecasts: Sequence[Forecast]) -> str:
    twice = forecasts[0]
    if twice.gain.interval[1] < USEFUL_F1_GAIN:
        verdict = "Hardly: the curve has flattened."
    elif twice.gain.interval[0] > 0 and twice.gain.value >= USEFUL_F1_GAIN:
        verdict = "Probably: the curve is still climbing."
    elif round(twice.gain.value, 2) == 0:
        verdict = "No gain is expected, though the curve is too unsteady to rule one out."
    else:
        verdict = "Perhaps a little: the curve climbs slowly or unsteadily."
    return (
        f"{verdict} With twice the labels, expect a macro-F1 of about {twice.score.value:.2f} from "
        f"{name_in_prose(run)}, and with four times about {forecasts[1].score.value:.2f}, against "
        f"{run.score.value:.2f} now."
    )


def _source(run: NamedResult) -> str:
    model = run.result.model
    if model.parts:
        return listing([in_prose(part.rsplit("@", 1)[0]) for part in model.parts])
    return in_prose(model.own_id, model.commit)


def _representation(run: NamedResult) -> str:
    model = run.result.model
    settings = run.result.settings
    texts = run.result.texts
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
    kept = [f"coded as {quoted(read.kept_labels, 'or')}"] if read.kept_labels and not pools_others else []
    kept += ["whose {} was “{}”".format(*condition.split("=", 1)) for condition in read.where]
    codes = f" (or marked {quoted(read.missing, 'or')})" if read.missing else ""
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


def methods(runs: TaskResults) -> str:
    best = runs.ranked[0]
    result = runs.ranked[0].result
    task = result.task
    several_methods = len({run.result.method for run in runs.ranked}) > 1

    def described(run: NamedResult) -> str:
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
        *about_design(best),
        f"The model was {result.leak}, which may flatter it." if result.leak else "",
    ]
    if others := list(dict.fromkeys(map(described, runs.ranked[1:]))):
        sentences.append(f"It scored highest of {len(runs.ranked)} tried on those texts, against {listing(others)}.")
    sentences.append(
        f"Intervals are from 2,000 resamples of the {kind_of_groups(best) or 'texts'} "
        f"and of {len(result.settings.seeds)} seed{'s' if result.settings.seeds[1:] else ''}."
    )
    return " ".join(filter(None, sentences))


def bibtex(run: NamedResult) -> str:
    method = run.result.method
    return "\n\n".join([citations.software(run.result.created[:4]), *(method.citations if method else ())])


PAGE = "index.html"


def _best_run_with_probabilities(runs: TaskResults) -> NamedResult:
    with_probabilities = [run for run in runs.ranked if has_probabilities(run.stored)]
    if not with_probabilities:
        raise InputError("Doubted labels need the linear probe's results on your own file; run with --probe linear.")
    return with_probabilities[0]


def write_report(runs: TaskResults, own_rows: Task | None, doubts: int, folder: Path) -> list[str]:
    """Writes the report, and returns its answer. Given the user's task, it lists the doubted labels too."""
    best = runs.ranked[0]
    why_not = why_no_forecast(best.stored, best.sizes)
    forecasts = [] if why_not else forecast(best.stored, best.sizes)
    tables = {
        "models": exhibits.models_table(runs),
        "learning-curves": exhibits.curve_table(runs),
        "classes": exhibits.class_table(best),
        "confusion": exhibits.confusion_table(best),
    }
    if forecasts:
        tables["more-labels"] = exhibits.forecast_table(best, forecasts)
    if described := runs.with_codebook:
        tables["codebook"] = exhibits.codebook_table(described)
    if runs.mdl_runs:
        tables["gains"] = exhibits.gains_table(runs)
    # A "likelier" age or gender beside a person's text would be profiling.
    is_about_authors = best.result.task.role == "sociodemographic" or bool(
        own_rows and own_rows.card.role == "sociodemographic"
    )
    doubted: list[Doubt] = []
    doubted_in_all = 0
    if own_rows and not is_about_authors:
        doubted, doubted_in_all = rows_to_check(_best_run_with_probabilities(runs).stored, own_rows, doubts)
        tables["doubted-labels"] = exhibits.doubt_table(doubted, len(own_rows.card.sources) > 1)
    figures = {"confusion": exhibits.confusion_figure(best)}
    if any(len(run.sizes) > 1 for run in runs.ranked):
        figures["learning-curves"] = exhibits.curve_figure(runs, forecasts)

    drawn = {f"{name}.{form}": figure.as_bytes(form) for name, figure in figures.items() for form in ("svg", "pdf")}
    sentences = answer(runs)
    paragraph = methods(runs)
    references = bibtex(best)
    about_the_rows = [f"{own_rows.id}: {note}." for note in prepare(own_rows).notes] if own_rows else []
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(shipped("leaderboard") / "templates"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
    )
    page = templates.get_template("report.html").render(
        task=best.result.task,
        best=best,
        answer=sentences,
        notes=runs.notes + warnings([run.stored for run in runs.ranked]) + about_the_rows,
        more_coding=advice_on_more_labels(best, forecasts) if forecasts else f"No figure can be given: {why_not}.",
        tables=tables,
        is_about_authors=is_about_authors,
        doubts_listed=min(doubts, doubted_in_all),
        doubted_in_all=doubted_in_all,
        has_signal=any(run.has_signal for run in runs.ranked),
        figures={name: base64.b64encode(drawn[f"{name}.svg"]).decode() for name in figures},
        methods=paragraph,
        bibtex=references,
        version=__version__,
        workbook=workbook_beside(folder).name,
    )
    files: dict[str, str | bytes] = {PAGE: page, **drawn, "references.bib": references + "\n"}
    files |= {"methods.txt": paragraph + "\n", "methods.tex": latex(paragraph) + "\n"}
    for name, table in tables.items():
        files |= {
            f"{name}.csv": table.as_csv(),
            f"{name}.tex": table.as_text("latex") + "\n",
        }
    if own_rows:
        record_doubts(own_rows, doubted)
    OutputFolder(folder, "report").write(files)
    workbook = Output(workbook_beside(folder), "labels to check", files_of(own_rows) if own_rows else ())
    # An earlier report's workbook must not pass for this one's.
    workbook.clear()
    if doubted:
        write_workbook(tables["doubted-labels"], doubted, workbook)
    return sentences
