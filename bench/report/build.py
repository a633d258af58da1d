"""Puts a report's folder together."""

import base64
from pathlib import Path

import jinja2

from bench import __version__
from bench.analysis.forecast import forecast, why_no_forecast
from bench.analysis.printout import warnings
from bench.cards.task import Task
from bench.data.dataset import prepare
from bench.data.reading import files_of
from bench.errors import InputError
from bench.outputs import Output, OutputFolder
from bench.report import exhibits, prose
from bench.report.doubts import has_probabilities, record_doubts, rows_to_check, workbook_beside, write_workbook
from bench.report.runs import Run, Runs
from bench.results.escape import latex
from bench.storage import shipped

PAGE = "index.html"


def _judge(runs: Runs) -> Run:
    judges = [run for run in runs.ranked if has_probabilities(run.stored)]
    if not judges:
        raise InputError("Doubted labels need the linear probe's results on your own file; run with --probe linear.")
    return judges[0]


def write_report(runs: Runs, own_rows: Task | None, doubts: int, folder: Path) -> list[str]:
    """Returns the answer. With `own_rows`, it lists the doubted labels, and their texts go in a workbook beside it."""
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
    doubted = rows_to_check(_judge(runs).stored, own_rows, doubts) if own_rows else []
    if own_rows:
        tables["doubted-labels"] = exhibits.doubt_table(doubted)
    figures = {"confusion": exhibits.confusion_figure(best)}
    if any(len(run.sizes) > 1 for run in runs.ranked):
        figures["learning-curves"] = exhibits.curve_figure(runs, forecasts)

    drawn = {f"{name}.{form}": figure.as_bytes(form) for name, figure in figures.items() for form in ("svg", "pdf")}
    answer, methods, bibtex = prose.answer(runs), prose.methods(runs), prose.bibtex(best)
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
        answer=answer,
        notes=runs.notes + warnings([run.stored for run in runs.ranked]) + about_the_rows,
        more_coding=prose.more_coding(best, forecasts) if forecasts else f"No figure can be given: {why_not}.",
        tables=tables,
        has_signal=any(run.has_signal for run in runs.ranked),
        figures={name: base64.b64encode(drawn[f"{name}.svg"]).decode() for name in figures},
        methods=methods,
        bibtex=bibtex,
        version=__version__,
        workbook=workbook_beside(folder).name,
    )
    files: dict[str, str | bytes] = {PAGE: page, **drawn, "references.bib": bibtex + "\n"}
    files |= {"methods.txt": methods + "\n", "methods.tex": latex(methods) + "\n"}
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
    return answer
