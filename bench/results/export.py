"""Turns results into flat records, and those into a table, CSV, JSON or the Hub's two formats."""

import json
import math
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import yaml

from bench.errors import InputError
from bench.probes.registry import metrics
from bench.results.intervals import estimate_if_kept, with_interval
from bench.results.names import Names
from bench.results.schema import Result, Score
from bench.results.standard import marks_of, why_unofficial
from bench.results.store import Stored
from bench.tables.printing import Table, csv_text, render

Record = dict[str, Any]
FIELDS = (
    "model",
    "revision",
    "task",
    "protocol",
    "layer",
    "train_size",
    "metric",
    "mean",
    "std",
    "values",
    "probe",
    "low",
    "high",
)


def _conditions(result: Result) -> dict[str, str]:
    settings = result.settings
    control, _, revision = (settings.control or "").rpartition("@")
    return {
        # The run's marks name its control, but an edited column keeps its name.
        f"control {control} at": revision[:6],
        "seeds": ",".join(map(str, settings.seeds)),
        "precision": settings.precision,
        "cut at": "no length" if settings.in_windows else str(settings.max_tokens),
        "mean over": "tested classes" if settings.tested_classes_only else "all classes",
        "words": "iterative" if settings.iterative_words else "direct",
        "folds": "repeated" if settings.repeated_folds else "dealt once",
        "codebook": str(settings.codebook)[:6],
        "remote code": "on" if settings.trust_remote_code else "off",
        "base": str(settings.base_model),
        "fixes": ",".join(settings.vector_fixes) or "none",
    }


def _data_conditions(result: Result) -> dict[str, str]:
    task = result.task
    return {
        "label": task.read_from.label if task.read_from else "",
        "text": " and ".join(task.read_from.text) if task.read_from else "",
        "data": task.fingerprint[:8] + (task.groups_fingerprint or "")[:4],
        "card": f"v{task.card_version}" + ("" if task.builtin else " (own)"),
    }


def _marks_always_shown(result: Result) -> list[str]:
    settings = result.settings
    more = [f"protocol v{settings.protocol_version}"] if not result.protocol or result.protocol.is_retired else []
    more += ["on the training rows"] if result.ignores_its_test_file else []
    return [*marks_of(result), *more, *(f"{name} {value}" for name, value in (settings.model_extra or {}).items())]


def _run_key(result: Result) -> tuple[str, str, str, str]:
    return result.model.id, result.model.revision, result.task.id, result.settings.protocol


def variants(results: Sequence[Result]) -> list[str]:
    """Says how each result differs from the protocol, from its model's other runs, or from others on its task."""

    def conditions(result: Result) -> dict[tuple[object, str], str]:
        of_run = {((_run_key(result), result.probe), name): value for name, value in _conditions(result).items()}
        of_task = {(result.task.id, name): value for name, value in _data_conditions(result).items() if value}
        return {**of_run, **of_task}  # type: ignore[dict-item]

    seen: dict[tuple[object, str], set[str]] = defaultdict(set)
    for result in results:
        for key, value in conditions(result).items():
            seen[key].add(value)
    described = []
    for result in results:
        differing = [f"{key[1]} {value}" for key, value in conditions(result).items() if len(seen[key]) > 1]
        described.append("; ".join(_marks_always_shown(result) + differing))
    return described


def records(results: Iterable[Stored]) -> list[Record]:
    """Makes a record for each score.

    Where runs overlap (`--layers last`, then `all`), the one with more scores is used.
    """
    listed = list(results)
    chosen: dict[tuple[Any, ...], tuple[Stored, Score]] = {}
    for stored, variant in zip(listed, variants([stored.result for stored in listed]), strict=True):
        result = stored.result
        for score in result.scores:
            key = (*_run_key(result), score.layer, score.train_size, score.metric), result.probe, variant
            if key not in chosen or len(result.scores) > len(chosen[key][0].result.scores):
                chosen[key] = stored, score

    flat = []
    for (place, probe, variant), (stored, score) in chosen.items():
        kept = estimate_if_kept(stored, score)
        values = (*place, score.mean, score.std, score.values, probe, *(kept.interval if kept else (None, None)))
        extras = {"by_phrasing": score.by_phrasing, "variant": variant}
        flat.append(dict(zip(FIELDS, values, strict=True)) | {name: value for name, value in extras.items() if value})
    return flat


PAPER_METRICS = ("macro_f1", "mdl_gain")
"""The starts of the names of the metrics that a LaTeX table shows. The others would not fit a page."""
ROWS_A_PAGE = 40
HEADINGS = {name: metric.heading for name, metric in metrics().items()}


def _figure(record: Record) -> str:
    digits = metrics()[record["metric"]].digits
    if record["low"] is None:
        return f"{record['mean']:z.{digits}f}"
    return with_interval(record["mean"], record["low"], record["high"], digits=digits)


def without_control(variant: str) -> str:
    """Drops the mark of a --control, which adds a score to a run and changes none of its others."""
    return "; ".join(mark for mark in variant.split("; ") if not mark.startswith("control "))


def latex_tables(results: Sequence[Stored]) -> str:
    """Makes tables that fit a page: for each model, one of its gains and one of its macro-F1."""
    names = Names(stored.result for stored in results)
    by_table: dict[tuple[str, bool], dict[tuple[str, str, str], dict[str, Record]]] = {}
    for record in records(results):
        if record["metric"].startswith(PAPER_METRICS):
            table = by_table.setdefault((names.at(record["model"], record["revision"]), "f1" in record["metric"]), {})
            task = record["task"] + (f" ({record['variant']})" if "variant" in record else "")
            layer = record["layer"] if record["layer"] is not None else "whole" if record["probe"] else "tuned"
            table.setdefault((task, str(layer), str(record["train_size"])), {})[record["metric"]] = record
    tables = []
    for (model, _), by_row in by_table.items():
        shown = [metric for metric in HEADINGS if any(metric in row for row in by_row.values())]
        rows = []
        for start, row in by_row.items():
            cells = (
                _figure(row[metric]).rstrip(")").partition(" (") if metric in row else ("", "", "") for metric in shown
            )
            values, _, intervals = zip(*cells, strict=True)
            rows += [[*start, *values], ["", "", "", *intervals]] if any(intervals) else [[*start, *values]]
        header = ["task", "layer", "train", *(HEADINGS[metric] for metric in shown)]
        for first in range(0, len(rows), ROWS_A_PAGE):
            tables.append(
                Table(f"{model}, with 95% intervals", header, rows[first : first + ROWS_A_PAGE]).as_latex_float()
            )
    return "\n\n".join(tables)


def score_table(results: Sequence[Stored], style: str = "simple", with_model: bool = True) -> str:
    """Makes the table of all scores, each with its 95% interval."""
    flat = records(results)
    names = Names(stored.result for stored in results)
    several_methods = len({record["probe"] for record in flat} - {None}) > 1
    controls = {stored.result.settings.control for stored in results} - {None}
    cells: dict[tuple[str, str], dict[tuple[float, int], dict[str, str]]] = {}
    for record in (record for record in flat if record["metric"] in HEADINGS):
        variant = without_control(record.get("variant", "")) if len(controls) == 1 else record.get("variant")
        marks = "; ".join(filter(None, [record["probe"] if several_methods else None, variant]))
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
    header = ["model", "task", "layer", "train", *(HEADINGS[name] for name in shown)]
    skip = int(not with_model)
    return render(header[skip:], [row[skip:] for row in rows], style, names=2 - skip)


def _csv(flat: Sequence[Record]) -> str:
    fields: list[str] = list(FIELDS)
    if any("variant" in record for record in flat):
        fields.append("variant")
    rows = ([json.dumps(record[name]) if name == "values" else record.get(name) for name in fields] for record in flat)
    return csv_text(fields, rows).rstrip("\n")


def export_records(flat: Sequence[Record], form: str) -> str:
    return _csv(flat) if form == "csv" else "[\n" + ",\n".join(map(json.dumps, flat)) + "\n]"


def export(results: Sequence[Stored], form: str) -> str:
    if form in ("json", "csv"):
        return export_records(records(results), form)
    return latex_tables(results) if form == "latex" else score_table(results, "pipe")


HUB_METRICS = ("macro_f1", "mdl_gain", "mdl_gain_beyond_words", "mdl_gain_beyond_surface", "codelength_bits")


def _hub_scores(results: Sequence[Result]) -> Iterator[tuple[Result, Score]]:
    """Yields the scores of runs that keep to the protocol.

    Of repeated runs it takes the whole model, or else the latest.
    """
    kept = [result for result in results if not why_unofficial(result)]
    kept = [result for result in kept if not result.model.is_baseline] or kept
    if not kept:
        raise InputError("A model card shows runs that keep to the protocol, and there are none here.")
    names = Names(kept)
    if len(models := sorted({names.of(result.model) for result in kept})) > 1:
        raise InputError(f"A model card is about one model; choose one of {', '.join(models[:8])} with --model.")
    latest = {
        (result.task.id, result.settings.protocol): result
        for result in sorted(kept, key=lambda run: (run.is_whole, run.created))
    }
    for _, result in sorted(latest.items()):
        yield from ((result, score) for metric in HUB_METRICS if (score := result.score(metric)))


def _method_in_words(result: Result, score: Score) -> str:
    probe = f", {result.probe} probe" if result.probe else ""
    probe += ", whole model" if result.is_whole else ""
    return f"{result.settings.protocol}{probe}, {score.train_size} training rows"


def model_index(results: Sequence[Result]) -> str:
    """Writes the Hub's older format: a block for the top of a model's README."""
    by_task: dict[str, list[dict[str, Any]]] = {}
    for result, score in _hub_scores(results):
        name = f"{HEADINGS[score.metric]} ({_method_in_words(result, score)})"
        model = result.model.id
        by_task.setdefault(result.task.id, []).append(
            {"type": score.metric, "name": name, "value": round(score.mean, 4)}
        )
    listed = [
        {
            "task": {"type": "text-classification"},
            "dataset": {"type": f"sociobench/{task}", "name": f"sociobench {task}"},
            "metrics": metrics,
        }
        for task, metrics in by_task.items()
    ]
    return f"---\n{_as_yaml({'model-index': [{'name': model, 'results': listed}]})}\n---"


def eval_results(results: Sequence[Result], benchmark: str | None) -> str:
    """Writes the Hub's current format: a file for `.eval_results/`. Each score is a task of its own there."""
    if not re.fullmatch(r"[\w.-]+/[\w.-]+", benchmark or ""):
        raise InputError(
            "The Hub files these results under a data set that is registered there as a benchmark; "
            "name it with --hub-benchmark OWNER/NAME."
        )
    entries = [
        {
            "dataset": {
                "id": benchmark,
                "task_id": f"{result.task.id}_{score.metric}_{result.probe or 'finetune'}"
                + ("_whole" if result.is_whole else ""),
            },
            "value": round(score.mean, 4),
            "date": result.created,
            "notes": f"sociobench: {_method_in_words(result, score)}, commit {result.model.revision[:12]}",
        }
        for result, score in _hub_scores(results)
    ]
    return _as_yaml(entries)


def _as_yaml(value: Any) -> str:
    return yaml.safe_dump(value, sort_keys=False, allow_unicode=True, width=120).rstrip("\n")
