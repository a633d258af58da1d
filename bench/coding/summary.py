"""Gathers and words what `bench label` reports. It withholds any figure that the sample cannot support."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from bench.coding.coded import HOW_TO_GET_SHARES, CodedRows
from bench.coding.corpus import Corpus
from bench.coding.labeller import VariableProbe
from bench.coding.shares import (
    FEWEST_IN_A_GROUP,
    Accuracy,
    CodedSample,
    Shares,
    Tally,
    accuracy_of,
    how_unlike,
    shares_of,
)
from bench.probes.problem import HELD_OUT_PARTS
from bench.results.intervals import mean_of, with_interval
from bench.results.names import natural_order, weights_in_words
from bench.tables.printing import Table
from bench.tasks.coders import agreement, describe_agreement, describe_disputes, describe_model_agreement
from bench.tasks.labels import MIN_ROWS, YES, listed

Summary = dict[str, Any]
"""What `bench label --json` prints."""
ROWS_PRINTED = 60


@dataclass(frozen=True)
class VariableFigures:
    """Every figure about one variable."""

    probe: VariableProbe
    verdicts: Tally
    why_no_shares: str | None
    accuracy: Accuracy | None
    shares: Shares | None
    shares_by_group: list[Shares | None]

    @property
    def agreement(self) -> dict[str, Any] | None:
        dataset = self.probe.coded.dataset
        held_out = zip(dataset.rows, self.probe.held_out.classes, strict=True)
        return agreement(self.probe.coded.units, {row.texts: dataset.classes[index] for row, index in held_out})


def _why_no_shares(probe: VariableProbe, verdicts: Tally) -> str | None:
    """Says why the shares are withheld, or returns None.

    No test can show that rows were drawn at random, though some show that they were not.
    """
    coded = probe.coded
    if coded.why_no_shares not in (None, HOW_TO_GET_SHARES):
        return coded.why_no_shares
    can_be_tested = not coded.draw and coded.is_drawn.sum() >= MIN_ROWS and coded.documents != 1
    if can_be_tested and (unlike := how_unlike(CodedSample.of(probe).where(coded.is_drawn), verdicts)):
        return (
            f"The corpus's texts are unlike the coded ones: {unlike}. Expect a lower macro-F1 there; for shares, "
            "code a sheet that `bench sample` draws from this corpus."
        )
    return coded.why_no_shares


def measure(probe: VariableProbe, verdicts: Tally) -> VariableFigures:
    coded = probe.coded
    sizes = verdicts.predicted.sum(axis=1).tolist()
    if why_not := _why_no_shares(probe, verdicts):
        accuracy = accuracy_of(probe, None) if coded.dataset.rows else None
        return VariableFigures(probe, verdicts, why_not, accuracy, None, [None] * len(sizes))
    sample = CodedSample.of(probe).where(coded.is_drawn)
    sums = verdicts.probability_sums
    shares = shares_of(sample, sample, sums.sum(axis=0), verdicts.labelled, coded.skipped_weights.sum())
    by_group = [
        shares_of(
            sample.where(sample.groups == index),
            sample,
            sums[index],
            size,
            coded.skipped_weights[coded.skipped_groups == index].sum(),
        )
        for index, size in enumerate(sizes)
    ]
    accuracy = accuracy_of(probe, None if len(coded.skipped_weights) else verdicts.expected_confusion)
    return VariableFigures(probe, verdicts, None, accuracy, shares, by_group)


Shown = dict[str, tuple[VariableFigures, int]]
"""The classes of the tables. For each: its variable, and its number there."""


def _shown(variables: Sequence[VariableFigures]) -> Shown:
    """Lists the classes to show: all of a single variable's, or each label's class `yes`."""
    shown = {}
    for variable in variables:
        coded = variable.probe.coded
        for index, name in enumerate(coded.dataset.classes):
            if coded.label is None or name == YES:
                shown[coded.label or name] = variable, index
    return shown


def _figures(shares: Shares | None, index: int) -> dict[str, float | None]:
    values = [float(by_class[index]) for by_class in (shares.value, shares.low, shares.high)] if shares else [None] * 3
    return dict(zip(("share", "low", "high"), values, strict=True))


def _of_class(variable: VariableFigures, index: int) -> Summary:
    f1 = variable.accuracy.by_class.get(index) if variable.accuracy else None
    record: Summary = _figures(variable.shares, index) | {
        "coded": int(variable.probe.known.counts[index]),
        "predicted": int(variable.verdicts.predicted[:, index].sum()),
        "f1": f1.record if f1 else None,
    }
    if variable.probe.coded.label:
        record |= {"agreement": variable.agreement, "why_no_shares": variable.why_no_shares}
    return record


def _by_group(shown: Shown, corpus: Corpus) -> Summary:
    names = corpus.groups.names
    groups = []
    for number, group in enumerate(names):
        for name, (variable, index) in shown.items():
            coded = variable.probe.coded
            rows = int(variable.verdicts.predicted[number].sum())
            counts = {"rows": rows, "coded": int((coded.groups[coded.is_drawn] == number).sum())}
            groups.append(
                {"group": group, "class": name, **_figures(variable.shares_by_group[number], index), **counts}
            )
    contrasts = []
    for a, b in corpus.groups.pairs():
        for name, (variable, index) in shown.items():
            first = variable.shares_by_group[a]
            second = variable.shares_by_group[b]
            gap, low, high = first.minus(second)[index].tolist() if first and second else [None] * 3
            contrasts.append({"a": names[a], "b": names[b], "class": name, "difference": gap, "low": low, "high": high})
    return {"by": [column.name for column in corpus.groups.columns], "groups": groups, "contrasts": contrasts}


def _design(variables: Sequence[VariableFigures], corpus: Corpus) -> Summary:
    """Describes the sample's design.

    Where labels differ, the counts are those of the label that is coded on the most rows.
    """
    coded: CodedRows = max((variable.probe.coded for variable in variables), key=lambda variable: len(variable.weights))
    rows = coded.dataset.rows
    return {
        "is_random": any(variable.shares for variable in variables),
        "strata": [column.name for column in corpus.strata.columns],
        "drawn_rows": int(coded.is_drawn.sum()),
        "documents": coded.documents,
        "whole_documents": bool(coded.draw and coded.draw.document_column),
        "near_duplicates_kept_together": coded.dataset.has_groups and not coded.has_documents,
        "teaching_rows": int((~coded.is_drawn).sum()),
        "skipped_rows": max(len(variable.probe.coded.skipped_weights) for variable in variables),
        "changed_labels": sum(row.label != first for row, first in zip(rows, coded.first_labels, strict=True)),
    }


def summarise(variables: Sequence[VariableFigures], corpus: Corpus) -> Summary:
    first = variables[0]
    shown = _shown(variables)
    design = _design(variables, corpus)
    has_several_labels = first.probe.coded.label is not None
    if has_several_labels:
        scores = [variable.accuracy.by_class[index] for variable, index in shown.values() if variable.accuracy]
        macro_f1 = mean_of(scores) if scores else None
    else:
        macro_f1 = first.accuracy.macro_f1 if first.accuracy else None
    rows_alone = [min(variable.shares.rows_alone, 1e9) for variable in variables if variable.shares]
    summary = {
        "coded_rows": design["drawn_rows"] + design["teaching_rows"],
        "code_next_rows": design["teaching_rows"],
        "rows": first.verdicts.rows,
        "labelled_rows": first.verdicts.labelled,
        "design": design,
        "several_labels": has_several_labels,
        "macro_f1": macro_f1.record if macro_f1 else None,
        "classes": {name: _of_class(*place) for name, place in shown.items()},
        "rows_for_the_same_precision": round(np.median(rows_alone)) if rows_alone else None,
        "why_no_shares": None if rows_alone else first.why_no_shares,
        "agreement": None if has_several_labels else first.agreement,
    }
    return summary | _by_group(shown, corpus) if corpus.groups.columns else summary


def _percentages(record: Summary, value: str = "share", sign: str = "") -> list[str]:
    return ["" if record[value] is None else f"{100 * record[key]:{sign}z.1f}" for key in (value, "low", "high")]


def _score(record: Summary | None) -> str:
    return with_interval(**record, digits=2) if record else ""


def tables(summary: Summary) -> dict[str, Table]:
    """Makes the tables, under the names that they have in a write-up."""
    has_shares = not summary["why_no_shares"]
    ends = ["95% interval from", "to"]
    kind = "label" if summary["several_labels"] else "class"
    classes = sorted(summary["classes"].items(), key=lambda item: natural_order(item[0]))
    header = [kind, *(["share (%)", *ends] if has_shares else ()), "rows predicted", "rows coded"]
    rows = [
        [name, *(_percentages(of_class) if has_shares else ()), str(of_class["predicted"]), str(of_class["coded"])]
        for name, of_class in classes
    ]
    further = {
        "F1": [_score(of_class["f1"]) for _, of_class in classes],
        "coders' alpha": [_score((of_class.get("agreement") or {}).get("alpha")) for _, of_class in classes],
    }
    for heading, cells in further.items():
        if any(cells):
            header.append(heading)
            rows = [[*row, cell] for row, cell in zip(rows, cells, strict=True)]
    made = {"shares": Table(f"Each {kind} in the whole corpus", header, rows)}
    if has_shares and "groups" in summary:
        rows = [
            [of_group["class"], of_group["group"], *_percentages(of_group), str(of_group["coded"])]
            for of_group in _by_class(summary, "groups")
        ]
        header = [kind, ", ".join(summary["by"]), "share (%)", *ends, "rows coded"]
        made["groups"] = Table(f"Each {kind}'s share in each group", header, rows, names=2)
        rows = [
            [contrast["class"], contrast["a"], contrast["b"], *_percentages(contrast, "difference", "+")]
            for contrast in _by_class(summary, "contrasts")
        ]
        header = [kind, "A", "B", "A minus B (points)", *ends]
        made["contrasts"] = Table("Differences between groups, not corrected for their number", header, rows, names=3)
    return made


def _by_class(summary: Summary, key: str) -> Sequence[Summary]:
    return sorted(summary[key], key=lambda record: natural_order(record["class"]))


def how_held_out(summary: Summary) -> str:
    design = summary["design"]
    unit = (
        "document"
        if design["documents"]
        else "set of near-duplicates"
        if design["near_duplicates_kept_together"]
        else "text"
    )
    if summary["layer_weights"] and (design["documents"] or summary["coded_rows"]) > HELD_OUT_PARTS:
        return "leaving out a twentieth at a time" + ("" if unit == "text" else f", with each {unit} kept whole")
    return f"leaving out one {unit} at a time"


def f1_in_words(summary: Summary) -> str:
    return with_interval(**summary["macro_f1"], named="95% interval")


def is_f1_of_corpus(summary: Summary) -> bool:
    """Whether the F1 is about the corpus. Skipped rows may be the hard ones, so with any it is about the coded rows."""
    return summary["design"]["is_random"] and not summary["design"]["skipped_rows"]


def what_intervals_are_about(summary: Summary) -> str:
    documents = summary["design"]["documents"]
    allowing = f", and allow for the coded texts coming from {documents:,} documents" if documents else ""
    return f"The intervals are about this corpus{allowing}. They say nothing of other documents like these."


def _about_f1(summary: Summary) -> str:
    score = "mean F1 over the labels" if summary["several_labels"] else "macro-F1"
    if is_f1_of_corpus(summary):
        rows = summary["design"]["drawn_rows"]
        return f"Expect a {score} of {f1_in_words(summary)}, from {rows:,} random rows, {how_held_out(summary)}."
    return f"Measured on the coded rows, {how_held_out(summary)}, {score} is {f1_in_words(summary)}."


def describe(summary: Summary) -> str:
    blank = summary["rows"] - summary["labelled_rows"]
    lines = [f"{summary['labelled_rows']:,} rows labelled by {summary['model']}"]
    lines[0] += f", and {blank:,} left blank." if blank else "."
    if summary["layer_weights"] and summary["coded_rows"]:
        lines.append(f"It was read whole, with these weights: {weights_in_words(summary['layer_weights'])}.")
    if summary["macro_f1"]:
        lines.append(_about_f1(summary))
    if agreed := summary["agreement"]:
        lines.append(f"{describe_agreement(agreed)}; {describe_disputes(agreed)}.")
        lines += [describe_model_agreement(agreed, "the model")] if agreed["model_with_coder"] is not None else []

    for name, table in tables(summary).items():
        if name != "shares" and len(table.rows) > ROWS_PRINTED:
            lines += ["", f"{table.caption}: {len(table.rows):,} rows, which --write-up FOLDER and --json give."]
        else:
            lines += ["", f"{table.caption}:", table.as_text()]
    lines.append("")
    if summary["why_no_shares"]:
        return "\n".join([*lines, f"Counts of predictions are not shares. {summary['why_no_shares']}"])
    groups = summary.get("groups", ())
    with_shares = {group["group"] for group in groups if group["share"] is not None}
    if few := list(dict.fromkeys(group["group"] for group in groups if group["group"] not in with_shares)):
        need = f"{FEWEST_IN_A_GROUP} coded rows" + (" from two documents" if summary["design"]["documents"] else "")
        lines.append(f"A group needs {need} for its shares, and {listed(few)} lack them.")
    if summary["several_labels"]:
        lines.append("A text can have several labels or none, so the shares need not add up to 100%.")
    lines.append(what_intervals_are_about(summary))
    alone = summary["rows_for_the_same_precision"]
    return "\n".join([*lines, f"Without the model, shares this precise would take about {alone:,} random coded rows."])
