"""Makes a report's tables and figures, and lists the rows whose labels the probe most doubts."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

import matplotlib
import numpy as np
from matplotlib.colors import LinearSegmentedColormap

from bench.console import notice
from bench.errors import InputError
from bench.outputs import Output
from bench.results.details import (
    LABELS_ALONE,
    Forecast,
    Point,
    class_scores,
    classes_in_order,
    confusion_by_seed,
    points_by_size,
    scored_labels,
    worth_of_codebook,
)
from bench.results.export import HEADINGS
from bench.results.figures import COLOURS, STYLE, Curve, Figure, draw_curves
from bench.results.intervals import Estimate, estimate, shows_signal
from bench.results.store import Stored
from bench.results.summary import NamedResult, TaskResults
from bench.tables.printing import Table
from bench.tables.writing import write_table
from bench.tasks.dataset import Dataset, prepare
from bench.tasks.design import Advice, record_advice
from bench.tasks.reader import Reader
from bench.tasks.rows import key_of
from bench.tasks.task import Task

SHOWN_CHARACTERS = 4000


@dataclass(frozen=True)
class Doubt:
    file: str
    line: int
    texts: tuple[str, ...]
    label: str
    why: str
    likelier: str = ""
    label_probability: float | None = None
    likelier_probability: float | None = None


def has_probabilities(stored: Stored) -> bool:
    return "probabilities" in stored.evidence


def _most_doubted(stored: Stored, dataset: Dataset) -> dict[str, np.ndarray]:
    """Orders the doubted texts by the ratio of the top class's probability to their label's.

    Returns probabilities by key.
    """
    rows = dataset.rows
    p = stored.evidence["probabilities"]
    if not stored.result.settings.cross_validation:
        # The validation rows are never read, and so have no probabilities.
        rows = dataset.splits["test"] + dataset.splits["train"]
        p = np.vstack([p, stored.evidence["train_probabilities"]])
    p_of_label = p[np.arange(len(rows)), [stored.result.task.classes.index(row.label) for row in rows]]
    order = np.argsort(p_of_label / p.max(axis=1), kind="stable")
    return {rows[index].key: p[index] for index in order if p_of_label[index] < p[index].max()}


def rows_to_check(stored: Stored, task: Task, count: int) -> tuple[list[Doubt], int]:
    """Lists every copy of the `count` most doubted texts, and of those that were coded in two ways.

    It also returns how many texts the probe doubts in all.
    """
    dataset = prepare(task)
    classes = stored.result.task.classes
    if dataset.fingerprint != stored.result.task.fingerprint:
        raise InputError(
            f"These data are not the rows that {stored.result.task.id} was scored on. If you have edited the file, "
            "repeat `bench run` first; otherwise give the same file and options as to that run."
        )
    # A probe that has learnt nothing doubts at random.
    all_doubted = _most_doubted(stored, dataset) if shows_signal(stored) else {}
    doubted = dict(islice(all_doubted.items(), count))
    copies = defaultdict[str, list[Doubt]](list)
    for _, name, line, row in Reader(task).located_rows():
        copies[row.key].append(Doubt(name, line, row.texts, row.label, "doubted"))
    disputed = dict.fromkeys(key for key, same_text in copies.items() if len({copy.label for copy in same_text}) > 1)

    def described(key: str, copy: Doubt) -> Doubt:
        copy = replace(copy, why="coded two ways") if key in disputed else copy
        if key not in doubted:
            return copy
        p = doubted[key]
        own = float(p[classes.index(copy.label)]) if copy.label in classes else None
        return replace(copy, likelier=classes[p.argmax()], label_probability=own, likelier_probability=float(p.max()))

    listed = [described(key, copy) for key in dict.fromkeys([*doubted, *disputed]) for copy in copies[key]]
    return listed, len(all_doubted)


def workbook_beside(report: Path) -> Path:
    """Names the workbook of doubts.

    It holds texts, so it lies outside the report's folder, which is made to be shared.
    """
    return report.resolve().with_name(f"{report.resolve().name}-labels-to-check.xlsx")


def write_workbook(table: Table, doubts: Sequence[Doubt], output: Output) -> None:
    """The table of doubts, with each row's texts."""
    sides = ["text", "second text"][: len(doubts[0].texts)]
    rows = (
        [row[0], *(text[:SHOWN_CHARACTERS] for text in doubt.texts), *row[1:]]
        for row, doubt in zip(table.rows, doubts, strict=True)
    )
    write_table(output, [[table.header[0], *sides, *table.header[1:]], *rows], is_for_people=True)
    notice(f"The rows to check are in {output.path}, with their texts. The report itself holds none.")


def record_doubts(task: Task, doubts: Sequence[Doubt]) -> None:
    column = task.card.label.column
    advised = [doubt for doubt in doubts if doubt.likelier not in ("", doubt.label)]
    record_advice(task, [Advice(key_of(doubt.texts), column, doubt.label, doubt.likelier) for doubt in advised])


NUMBERED_UP_TO = 25
"""With more classes the confusion matrix's counts would not be legible."""
LABEL_CHARACTERS = 32


def _value_and_interval(score: Estimate, digits: int = 3) -> list[str]:
    return [f"{value:z.{digits}f}" for value in (score.value, *score.interval)]


def models_table(runs: TaskResults) -> Table:
    best = runs.ranked[0]
    rows = []
    for run in runs.ranked:
        verdict = best.against(run)
        behind = ["", ""] if run is best else [f"{verdict.gap.value:z.3f}", verdict.word]
        rows.append(
            [run.name, *_value_and_interval(run.score), f"{estimate(run.stored, 'accuracy').value:.3f}", *behind]
        )
    header = ["model", "macro-F1", "from", "to", "accuracy", "behind the best by", "is that real?"]
    return Table("Each model's macro-F1 with its 95% interval", header, rows)


def gains_table(runs: TaskResults) -> Table:
    metrics = [name for name in HEADINGS if name.startswith("mdl_gain") and runs.mdl_runs[0].result.score(name)]
    rows = [
        [run.name, *(estimate(run.stored, name).describe() if run.result.score(name) else "" for name in metrics)]
        for run in runs.mdl_runs
    ]
    return Table("Each model's MDL gain, with 95% intervals", ["model", *(HEADINGS[name] for name in metrics)], rows)


def curve_table(runs: TaskResults) -> Table:
    rows = [
        [run.name, str(size), *(f"{value:z.3f}" for value in values)]
        for run in (*runs.ranked, *runs.partial)
        for size, *values in points_by_size(run.stored)
    ]
    return Table("Macro-F1 by the number of training labels", ["model", "labels", "macro-F1", "from", "to"], rows)


def curve_figure(runs: TaskResults, forecasts: Sequence[Forecast]) -> Figure:
    curves = [
        Curve(run.name, points_by_size(run.stored), run.result.model.needs_no_model)
        for run in (*runs.ranked, *runs.partial)
    ]
    if forecasts:
        expected = [Point.of(predicted.labels, predicted.score) for predicted in forecasts]
        curves.append(Curve("expected for the best, with more labels", expected, is_expected=True))
    return draw_curves({"": curves}, "training labels", "macro-F1, with its 95% interval")


def forecast_table(run: NamedResult, forecasts: Sequence[Forecast]) -> Table:
    coded = len(run.stored.evidence["labels"]) if run.result.settings.cross_validation else run.sizes[-1]
    rows = [["now", str(coded), str(run.sizes[-1]), *_value_and_interval(run.score, 2), ""]]
    rows += [
        [
            name,
            str(coded * factor),
            str(expected.labels),
            *_value_and_interval(expected.score, 2),
            f"{expected.gain.value:.2f}",
        ]
        for (name, factor), expected in zip((("twice", 2), ("four times", 4)), forecasts, strict=True)
    ]
    return Table(
        "What to expect from more labels",
        ["coding", "coded rows", "training labels", "macro-F1", "from", "to", "gain"],
        rows,
    )


def codebook_table(run: NamedResult) -> Table:
    rows = [
        [
            str(size),
            f"{estimate(run.stored, 'macro_f1', [size]).value:.3f}",
            f"{estimate(run.stored, 'macro_f1', [size], instead=LABELS_ALONE).value:.3f}" if size else "",
            needed.count,
            needed.interval,
        ]
        for size, needed in worth_of_codebook(run.stored).items()
    ]
    header = ["labels", "macro-F1 with it", "without it", "labels for that score without it", "95% interval"]
    return Table(f"What the codebook is worth to {run.name}", header, rows)


def class_table(run: NamedResult) -> Table:
    scores = class_scores(run.stored)
    classes = run.result.task.classes
    counts = np.bincount(scored_labels(run.stored), minlength=len(classes))
    rows = [
        [name, str(counts[index]), *(f"{values[index]:.3f}" for values in scores.values())]
        for index, name in classes_in_order(run.stored)
        if counts[index]
    ]
    return Table(f"{run.name}, by class", ["class", "rows", *scores], rows)


def _confusion(run: NamedResult) -> tuple[list[str], np.ndarray]:
    numbers, names = map(list, zip(*classes_in_order(run.stored), strict=True))
    return names, confusion_by_seed(run.stored).mean(axis=0)[np.ix_(numbers, numbers)]


def confusion_table(run: NamedResult) -> Table:
    classes, counts = _confusion(run)
    rows = [[name, *(f"{round(count, 1):g}" for count in row)] for name, row in zip(classes, counts, strict=True)]
    return Table("Rows by coded class (down) and predicted class (across)", ["coded as", *classes], rows)


def _axis_labels(classes: Sequence[str]) -> list[str]:
    """Shortens class names for an axis. If two would then be alike, all are numbered as in the tables."""
    printable = ("".join(letter if letter.isprintable() else " " for letter in name) for name in classes)
    short = [name if len(name) <= LABEL_CHARACTERS else f"{name[:20]}…{name[-11:]}" for name in printable]
    return short if len(set(short)) == len(short) else [f"{number}. {name}" for number, name in enumerate(short, 1)]


def confusion_figure(run: NamedResult) -> Figure:
    classes, counts = _confusion(run)
    names = _axis_labels(classes)
    shares = counts / counts.sum(axis=1, keepdims=True).clip(min=1)
    side = min(9, 2.6 + 0.3 * len(names))
    with matplotlib.rc_context(STYLE):
        figure = Figure(figsize=(side + 1, side), layout="constrained")
        panel = figure.add_subplot(xlabel="predicted", ylabel="coded as")
        colours = LinearSegmentedColormap.from_list("", ["#ffffff", COLOURS[0]])
        cells = panel.pcolormesh(shares, cmap=colours, vmin=0, vmax=1, edgecolors="#e6e6e6", linewidth=0.3)
        panel.set(aspect="equal", ylim=(len(names), 0))
        size = min(9, 200 / len(names))
        middles = np.arange(len(names)) + 0.5
        panel.set_xticks(middles, names, rotation=45, ha="right", rotation_mode="anchor", fontsize=size)
        panel.set_yticks(middles, names, fontsize=size)
        for row, column in np.argwhere(counts >= 0.5) if len(names) <= NUMBERED_UP_TO else ():
            ink = "white" if shares[row, column] > 0.6 else "black"
            panel.text(
                column + 0.5,
                row + 0.5,
                f"{counts[row, column]:.0f}",
                ha="center",
                va="center",
                color=ink,
                size=size - 1,
            )
        figure.colorbar(cells, label="share of the coded class", shrink=0.6)
    return figure


def doubt_table(doubts: Sequence[Doubt], has_two_files: bool) -> Table:
    rows = [
        [
            f"{doubt.file}, {doubt.line}" if has_two_files else str(doubt.line),
            doubt.label,
            doubt.likelier,
            doubt.why,
            *("" if p is None else f"{p:.2f}" for p in (doubt.label_probability, doubt.likelier_probability)),
        ]
        for doubt in doubts
    ]
    header = ["line", "coded as", "likelier", "why", "p coded", "p likelier"]
    return Table("Labels to check. A line is a row as your spreadsheet numbers it", header, rows, names=4)
