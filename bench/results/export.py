"""Records as text: a terminal table, Markdown, LaTeX, HTML, CSV or JSON."""

import json
from collections.abc import Sequence

from tabulate import tabulate

from bench.protocols.registry import metrics
from bench.results import escape
from bench.results.names import Names
from bench.results.records import FIELDS, Record, records
from bench.results.schema import Result

HEADINGS = {name: metric.heading for name, metric in metrics().items()}
_ESCAPES = {"pipe": escape.markdown, "latex": escape.latex}


def render(header: Sequence[str], rows: Sequence[Sequence[str]], style: str = "simple", names: int = 1) -> str:
    """A table whose first `names` columns are text, and the rest figures."""
    # tabulate escapes HTML itself.
    escaped = _ESCAPES.get(style, lambda text: " ".join(text.split()))
    header, *rows = [list(map(escaped, row)) for row in (header, *rows)]
    align = ["left"] * names + ["right"] * (len(header) - names)
    if style == "latex":
        head, *body = (" & ".join(row) + r" \\" for row in (header, *rows))
        start = r"\begin{tabular}{" + "".join(side[0] for side in align) + "}"
        return "\n".join([start, r"\toprule", head, r"\midrule", *body, r"\bottomrule", r"\end{tabular}"])
    return tabulate(rows, header, style, disable_numparse=True, colalign=align if rows else None)


def _figure(record: Record) -> str:
    digits = metrics()[record["metric"]].digits
    spread = f" ± {record['std']:.{digits}f}" if len(record["values"]) > 1 else " (1 seed)"
    return f"{record['mean']:z.{digits}f}{spread}"


def score_table(results: Sequence[Result], style: str = "simple", with_model: bool = True) -> str:
    return record_table(records(results), Names(results), style, with_model)


def record_table(flat: Sequence[Record], names: Names, style: str, with_model: bool = True) -> str:
    cells: dict[tuple[str, str], dict[tuple[int, int], dict[str, str]]] = {}
    for record in (record for record in flat if record["metric"] in HEADINGS):
        model = names.at(record["model"], record["revision"])
        task = record["task"] + (f" ({record['variant']})" if "variant" in record else "")
        place = -1 if record["layer"] is None else record["layer"], record["train_size"]
        cells.setdefault((model, task), {}).setdefault(place, {})[record["metric"]] = _figure(record)
    shown = [metric for metric in HEADINGS if any(record["metric"] == metric for record in flat)]
    rows = [
        [
            model,
            task,
            "tuned" if layer < 0 else str(layer),
            str(size),
            *(row.get(name, "") for name in shown),
        ]
        for (model, task), places in cells.items()
        for (layer, size), row in sorted(places.items())
    ]
    header, skip = (
        ["model", "task", "layer", "train", *map(HEADINGS.__getitem__, shown)],
        int(not with_model),
    )
    return render(header[skip:], [row[skip:] for row in rows], style, names=2 - skip)


def _csv(flat: Sequence[Record]) -> str:
    fields: list[str] = list(FIELDS)
    if any("variant" in record for record in flat):
        fields.append("variant")
    rows = ([json.dumps(record[name]) if name == "values" else record.get(name) for name in fields] for record in flat)
    return escape.csv_text(fields, rows).rstrip("\n")


def export_records(flat: Sequence[Record], form: str) -> str:
    return _csv(flat) if form == "csv" else "[\n" + ",\n".join(map(json.dumps, flat)) + "\n]"


def export(results: Sequence[Result], form: str) -> str:
    if form in ("json", "csv"):
        return export_records(records(results), form)
    return score_table(results, {"markdown": "pipe", "latex": "latex"}[form])
