"""Records as text: a terminal table, Markdown, LaTeX, HTML, CSV or JSON."""

import json
import math
from collections.abc import Sequence

from bench.analysis.bootstrap import with_interval
from bench.analysis.records import FIELDS, Record, records
from bench.methods.registry import metrics
from bench.results import escape
from bench.results.names import Names
from bench.results.store import Stored
from bench.results.tables import render

HEADINGS = {name: metric.heading for name, metric in metrics().items()}


def _figure(record: Record) -> str:
    digits = metrics()[record["metric"]].digits
    if record["low"] is None:
        return f"{record['mean']:z.{digits}f}"
    return with_interval(record["mean"], record["low"], record["high"], digits=digits)


def score_table(results: Sequence[Stored], style: str = "simple", with_model: bool = True) -> str:
    """Each figure has its 95% interval."""
    flat, names = records(results), Names(stored.result for stored in results)
    several_methods = len({record["probe"] for record in flat} - {None}) > 1
    cells: dict[tuple[str, str], dict[tuple[float, int], dict[str, str]]] = {}
    for record in (record for record in flat if record["metric"] in HEADINGS):
        marks = "; ".join(filter(None, [record["probe"] if several_methods else None, record.get("variant")]))
        run = names.at(record["model"], record["revision"]), record["task"] + (f" ({marks})" if marks else "")
        # A whole model's rows come after its layers', and a fine-tuned model's before them.
        without_layer = math.inf if record["probe"] else -1
        place = without_layer if record["layer"] is None else record["layer"], record["train_size"]
        cells.setdefault(run, {}).setdefault(place, {})[record["metric"]] = _figure(record)
    shown = [metric for metric in HEADINGS if any(record["metric"] == metric for record in flat)]
    rows = [
        [
            model,
            task,
            {-1: "tuned", math.inf: "whole"}.get(layer, str(layer)),
            str(size),
            *(row.get(name, "") for name in shown),
        ]
        for (model, task), places in cells.items()
        for (layer, size), row in sorted(places.items())
    ]
    header, skip = ["model", "task", "layer", "train", *(HEADINGS[name] for name in shown)], int(not with_model)
    return render(header[skip:], [row[skip:] for row in rows], style, names=2 - skip)


def _csv(flat: Sequence[Record]) -> str:
    fields: list[str] = list(FIELDS)
    if any("variant" in record for record in flat):
        fields.append("variant")
    rows = ([json.dumps(record[name]) if name == "values" else record.get(name) for name in fields] for record in flat)
    return escape.csv_text(fields, rows).rstrip("\n")


def export_records(flat: Sequence[Record], form: str) -> str:
    return _csv(flat) if form == "csv" else "[\n" + ",\n".join(map(json.dumps, flat)) + "\n]"


def export(results: Sequence[Stored], form: str) -> str:
    if form in ("json", "csv"):
        return export_records(records(results), form)
    return score_table(results, {"markdown": "pipe", "latex": "latex"}[form])
