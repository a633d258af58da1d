"""A report's tables and figures."""

from collections.abc import Sequence

import matplotlib
import numpy as np
from matplotlib.colors import LinearSegmentedColormap

from bench.analysis.bootstrap import Estimate, estimate
from bench.analysis.classes import class_scores, classes_in_order, confusion_by_seed, scored_labels
from bench.analysis.curves import LABELS_ALONE, worth_of_codebook
from bench.analysis.figures import COLOURS, STYLE, Curve, Figure, draw_curves
from bench.analysis.forecast import Forecast
from bench.report.doubts import Doubt
from bench.report.runs import Run, Runs
from bench.results.tables import Table

NUMBERED_UP_TO = 25
"""With more classes the confusion matrix's counts would not be legible."""
LABEL_CHARACTERS = 32


def _ends(score: Estimate, digits: int = 3) -> list[str]:
    return [f"{value:z.{digits}f}" for value in (score.value, *score.interval)]


def models_table(runs: Runs) -> Table:
    best, rows = runs.ranked[0], []
    for run in runs.ranked:
        verdict = best.against(run)
        behind = ["", ""] if run is best else [f"{verdict.gap.value:z.3f}", verdict.word]
        rows.append([run.name, *_ends(run.score), f"{estimate(run.stored, 'accuracy').value:.3f}", *behind])
    header = ["model", "macro-F1", "from", "to", "accuracy", "behind the first", "real difference"]
    return Table("Each model's macro-F1 with its 95% interval", header, rows)


def _curves(runs: Runs) -> dict[str, dict[int, Estimate]]:
    return {
        run.name: {size: estimate(run.stored, "macro_f1", [size]) for size in run.sizes}
        for run in (*runs.ranked, *runs.partial)
    }


def curve_table(runs: Runs) -> Table:
    rows = [[name, str(size), *_ends(score)] for name, curve in _curves(runs).items() for size, score in curve.items()]
    return Table("Macro-F1 by the number of training labels", ["model", "labels", "macro-F1", "from", "to"], rows)


def curve_figure(runs: Runs, forecasts: Sequence[Forecast]) -> Figure:
    baselines = {run.name for run in runs.ranked if run.result.model.origin == "baseline"}
    curves = [
        Curve(name, [(size, score.value, *score.interval) for size, score in curve.items()], name in baselines)
        for name, curve in _curves(runs).items()
    ]
    if forecasts:
        expected = [(found.labels, found.score.value, *found.score.interval) for found in forecasts]
        curves.append(Curve("expected for the best, with more labels", expected, is_expected=True))
    return draw_curves({"": curves}, "training labels", "macro-F1, with its 95% interval")


def forecast_table(run: Run, forecasts: Sequence[Forecast]) -> Table:
    coded = len(run.stored.evidence["labels"]) if run.result.settings.cross_validation else run.sizes[-1]
    rows = [["now", str(coded), *_ends(run.score, 2), ""]]
    rows += [
        [name, str(coded * factor), *_ends(found.score, 2), f"{found.gain.value:.2f}"]
        for (name, factor), found in zip((("twice", 2), ("four times", 4)), forecasts, strict=True)
    ]
    return Table("What to expect from more labels", ["labels", "rows", "macro-F1", "from", "to", "gain"], rows)


def codebook_table(run: Run) -> Table:
    rows = [
        [
            str(size),
            f"{estimate(run.stored, 'macro_f1', [size]).value:.3f}",
            f"{estimate(run.stored, 'macro_f1', [size], instead=LABELS_ALONE).value:.3f}" if size else "",
            found.count,
            found.interval,
        ]
        for size, found in worth_of_codebook(run.stored).items()
    ]
    header = ["labels", "macro-F1 with it", "without it", "labels for that score without it", "95% interval"]
    return Table(f"What the codebook is worth to {run.name}", header, rows)


def class_table(run: Run) -> Table:
    scores, classes = class_scores(run.stored), run.result.task.classes
    counts = np.bincount(scored_labels(run.stored), minlength=len(classes))
    rows = [
        [name, str(counts[at]), *(f"{values[at]:.3f}" for values in scores.values())]
        for at, name in classes_in_order(run.stored)
        if counts[at]
    ]
    return Table(f"{run.name}, by class", ["class", "rows", *scores], rows)


def _confusion(run: Run) -> tuple[list[str], np.ndarray]:
    numbers, names = map(list, zip(*classes_in_order(run.stored), strict=True))
    return names, confusion_by_seed(run.stored).mean(axis=0)[np.ix_(numbers, numbers)]


def confusion_table(run: Run) -> Table:
    classes, counts = _confusion(run)
    rows = [[name, *(f"{round(count, 1):g}" for count in row)] for name, row in zip(classes, counts, strict=True)]
    return Table("Rows by coded class (down) and predicted class (across)", ["coded as", *classes], rows)


def _axis_labels(classes: Sequence[str]) -> list[str]:
    """Short and printable. Where two would then be alike, all are numbered as they stand in the tables."""
    printable = ("".join(letter if letter.isprintable() else " " for letter in name) for name in classes)
    short = [name if len(name) <= LABEL_CHARACTERS else f"{name[:20]}…{name[-11:]}" for name in printable]
    return short if len(set(short)) == len(short) else [f"{number}. {name}" for number, name in enumerate(short, 1)]


def confusion_figure(run: Run) -> Figure:
    classes, counts = _confusion(run)
    names = _axis_labels(classes)
    shares, side = counts / counts.sum(axis=1, keepdims=True).clip(min=1), min(9, 2.6 + 0.3 * len(names))
    with matplotlib.rc_context(STYLE):
        figure = Figure(figsize=(side + 1, side), layout="constrained")
        panel = figure.add_subplot(xlabel="predicted", ylabel="coded as")
        colours = LinearSegmentedColormap.from_list("", ["#ffffff", COLOURS[0]])
        cells = panel.pcolormesh(shares, cmap=colours, vmin=0, vmax=1, edgecolors="#e6e6e6", linewidth=0.3)
        panel.set(aspect="equal", ylim=(len(names), 0))
        size, middles = min(9, 200 / len(names)), np.arange(len(names)) + 0.5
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


def doubt_table(doubts: Sequence[Doubt]) -> Table:
    has_two_files = len({doubt.file for doubt in doubts}) > 1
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
