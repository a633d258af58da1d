"""`bench compare`: whether two models' scores differ."""

import os
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from bench.errors import InputError, NotRun
from bench.probes import registry
from bench.results.commands import Numbers, parse_layers
from bench.results.intervals import Estimate, estimate, judge, mean_of, span, together, word_for
from bench.results.names import is_known_to_be_one
from bench.results.pairing import Pair, Question, layers_in, pair_on, rules_for
from bench.results.published import Published, published_results
from bench.results.schema import READINGS, Reading, Result
from bench.results.select import DataChoice, find_results, named_among, one_model
from bench.results.standard import marks_of
from bench.results.store import Stored
from bench.tables.printing import render
from bench.tasks.catalog import suite_tasks

Comparison = dict[str, Any]


def _several(given: str | Iterable[str] | None) -> tuple[str, ...]:
    return (given,) if isinstance(given, str) else tuple(given or ())


def compare(
    a: Any,
    b: Any,
    *,
    results: str | os.PathLike[str] = "results",
    task: str | Iterable[str] | None = None,
    suite: str | None = None,
    metric: str | None = None,
    probe: str | Iterable[str] | None = None,
    protocol: str | None = None,
    layers: Numbers | Sequence[str] | None = None,
    train_size: int | None = None,
    mean_over_sizes: bool = False,
    label_column: str | None = None,
    text_column: str | Iterable[str] = (),
    fingerprint: str | None = None,
    chat: bool = False,
) -> Any:
    """Says whether A's score differs from B's. Returns what `bench compare --json` prints.

    Args:
        a, b: Each the `Results` of one model, or a model's name, `MODEL@REVISION`, or a folder.
        results: The folder in which names are looked up. A name that is not there is looked up on the published board.
        task: One task or several. By default, those that both have.
        suite: Compare on this suite's score instead.
        metric: By default `mdl_gain`, or `macro_f1` where there are no code lengths or the methods differ.
        probe: One method for both, or A's and then B's, such as `["linear", "finetune"]`.
        protocol: `classic`, `mdl` or `finetune`. By default, the metric's.
        layers: `whole` or `last`, or A's and then B's, such as `["whole", "last"]`. By default `whole` if both have
            it. `all` or several numbers give a list, whose intervals hold for all the layers together.
        train_size: Compare at this number of labels, in place of the largest.
        mean_over_sizes: Compare on the mean over the sample sizes.
        label_column, text_column, fingerprint: Which results are meant, if one file was run in several ways.
        chat: Take A's runs in its chat template, so that with one model on both sides they meet its plain runs.
    """
    tasks = tuple(dict.fromkeys(_several(task)))
    methods = tuple(name.lower() for name in _several(probe))
    data = DataChoice(label_column, _several(text_column), fingerprint)
    asked: Any = [] if layers is None else [layers] if isinstance(layers, str | int) else list(layers)
    readings: Any = tuple(str(word).lower() for word in asked)
    numbers = None
    if len(readings) > 2 or not set(readings) <= set(READINGS):
        readings, numbers = (), parse_layers(",".join(readings))
    question = Question(suite, tasks, metric, methods, protocol, train_size, mean_over_sizes, readings, numbers, data)
    folder = Path(results).expanduser()
    named = suite_tasks(suite) if suite else tasks
    first = [stored for stored in _results_of(a, folder, named) if stored.result.settings.is_chat or not chat]
    if not first:
        raise InputError("The first model has no results in its chat template; run it with --chat.")
    return _answer(first, _results_of(b, folder, named), question)


def _results_of(side: Any, folder: Path, named_tasks: Sequence[str]) -> list[Stored]:
    """Finds the user's results of a model.

    Published results are used only if the user has none of the model, or none on a task that is named.
    """
    try:
        own = one_model("Those results", side.stored) if hasattr(side, "stored") else find_results(str(side), folder)
    except NotRun:
        with suppress(NotRun):
            return one_model(str(side), named_among(str(side), published_results()))
        raise
    model = own[0].result.model
    already_run = {(stored.result.task.id, stored.result.is_whole) for stored in own}
    return own + [
        stored
        for stored in (published_results() if named_tasks else ())
        if stored.result.task.id in named_tasks
        # If the user ran it only whole, its published last layer is added, since the other side may have only that.
        and already_run.isdisjoint({(stored.result.task.id, False), (stored.result.task.id, stored.result.is_whole)})
        and (stored.result.model.id, stored.result.model.revision) == (model.id, model.revision)
    ]


def _answer(first: Sequence[Stored], second: Sequence[Stored], question: Question) -> Any:
    rules = rules_for(first, second, question)
    pairs = [pair_on(first, second, name, rules, question) for name in rules[0].tasks]
    if question.layers is None:
        controls: dict[str, Any] = {}
        for name in rules[0].controls:
            with suppress(InputError):
                controls |= _compare([pair_on(first, second, name, rules, question)], rules[0].metric, [None])[0][
                    "by_task"
                ]
        return _compare(pairs, rules[0].metric, [None])[0] | ({"controls": controls} if controls else {})
    numbers = _shared_layers(pairs) if isinstance(question.layers, str) else question.layers
    by_layer = _compare(pairs, rules[0].metric, numbers)
    return by_layer if question.layers == "all" or len(by_layer) > 1 else by_layer[0]


def _reading_of(result: Result) -> Reading | None:
    """Says whether a result is of the whole model or of a layer. None if it counts as both."""
    readings = [reading for reading in READINGS if result.is_read_as(reading)]
    return readings[0] if len(readings) == 1 else None


def _has_one_layer(stored: Stored) -> bool:
    """Whether the source has one layer, as a baseline has. It then stands beside each layer of the other."""
    return stored.result.model.last_layer == 0


def _shared_layers(pairs: Sequence[Pair]) -> list[int]:
    sides = [stored for pair in pairs for stored in (pair.first, pair.second) if not _has_one_layer(stored)]
    shared = set.intersection(*(layers_in(stored.result) for stored in sides)) if sides else {0}
    if not shared:
        raise InputError("The two runs have no layer in common; run both with --layers all.")
    return sorted(shared)


def _compare(pairs: Sequence[Pair], metric: str, layers: Sequence[int | None]) -> list[Comparison]:
    def scores(pair: Pair, layer: int | None) -> list[Estimate]:
        return [estimate(run, metric, pair.sizes, None if _has_one_layer(run) else layer) for run in pair.runs]

    def verdicts(among: Sequence[Pair]) -> list[dict[str, Any]]:
        gaps = [mean_of([a - b for a, b in (scores(pair, layer) for pair in among)]) for layer in layers]
        runs = [pair.runs for pair in among]
        gaps = together(gaps) if len(gaps) > 1 else gaps
        return [judge(gap, metric, runs, layer).record for gap, layer in zip(gaps, layers, strict=True)]

    def both_scores(pair: Pair, layer: int | None) -> dict[str, float]:
        return {name: score.value for name, score in zip("ab", scores(pair, layer), strict=True)}

    def side(index: int, layer: int | None) -> dict[str, Any]:
        result = pairs[0].runs[index].result
        score = mean_of([scores(pair, layer)[index] for pair in pairs]).value
        return {
            "model": result.model.id,
            "revision": result.model.revision,
            "method": result.settings.method,
            "layers": _reading_of(result) if layer is None else None,
            "score": score,
        } | ({"chat": True} if result.settings.is_chat else {})

    tasks = [pair.first.result.task for pair in pairs]
    by_task = [verdicts([pair]) for pair in pairs]
    return [
        verdict
        | {
            "metric": metric,
            "tasks": [task.id for task in tasks],
            "a": side(0, layer),
            "b": side(1, layer),
            "notes": _notes(pairs, layer),
            "probe": pairs[0].first.result.probe,
            "train_sizes": {task.id: pair.sizes for task, pair in zip(tasks, pairs, strict=True)},
            "by_task": {
                task.id: on_task[index] | both_scores(pair, layer)
                for task, pair, on_task in zip(tasks, pairs, by_task, strict=True)
            },
            "columns": {task.id: task.read_from.describe() for task in tasks if task.read_from},
        }
        | ({} if layer is None else {"layer": layer})
        for index, (layer, verdict) in enumerate(zip(layers, verdicts(pairs), strict=True))
    ]


def _notes(pairs: Sequence[Pair], layer: int | None) -> list[str]:
    notes = set()
    for side in ([pair.first.result for pair in pairs], [pair.second.result for pair in pairs]):
        if not is_known_to_be_one(side):
            notes.add(f"only the name {side[0].model.id} says that its runs on these tasks are of one source")
    for pair in pairs:
        a = pair.first.result
        b = pair.second.result
        only_one_is_whole = a.settings.in_windows != b.settings.in_windows and a.texts.cut + b.texts.cut > 0
        if a.settings.max_tokens != b.settings.max_tokens or only_one_is_whole:
            notes.add("the texts were cut at different lengths")
        if pair.other_data:
            notes.add(pair.other_data)
        depths_differ = a.model.last_layer != b.model.last_layer
        if layer is not None and depths_differ and not any(map(_has_one_layer, pair.runs)):
            notes.add(f"layers are matched by number, and the last are {a.model.last_layer} and {b.model.last_layer}")
        if a.method and b.method and a.method.reads_validation != b.method.reads_validation:
            reader = a.method if a.method.reads_validation else b.method
            if not a.settings.cross_validation:
                notes.add(f"the method {reader.name} also reads the validation split's labels")
        if a.ignores_its_test_file:
            notes.add(f"a code is measured on the training rows of {a.task.id}, and says nothing of its test file")
        published = (run.result.model.id for run in pair.runs if isinstance(run, Published))
        notes.update(f"the scores of {name} are from the published board" for name in published)
        for result in (a, b):
            notes.update(f"{result.model.id}: {mark}" for mark in marks_of(result))
            if layer is None and not result.has_last_layer:
                notes.add(f"{result.model.id} is scored at layer {result.top_layer}")
            if result.protocol and result.protocol.is_retired:
                notes.add(f"the {result.settings.method} scores are from an earlier version of the method")
            if len(result.settings.seeds) == 1:
                notes.add(f"{result.model.id} has one seed, so seed noise is left out")
    return sorted(notes)


def labels_used(sizes_by_task: Sequence[Sequence[int]]) -> str:
    sizes = sorted({size for listed in sizes_by_task for size in listed})
    if any(len(listed) > 1 for listed in sizes_by_task):
        return f"the mean over samples of {', '.join(map(str, sizes))} labels"
    return f"at {sizes[0]:,} training labels" if len(sizes) == 1 else "at each task's largest training size"


def _titles(comparison: Comparison) -> list[str]:
    """Names each side's method, and how it read the model. A side without layers is read as the other is."""
    titles = []
    for side, other in ((comparison["a"], comparison["b"]), (comparison["b"], comparison["a"])):
        method = registry.methods()[side["method"]]
        reading = side["layers"] or other["layers"]
        titles.append(
            method.title
            + (f", {READINGS[reading]}" if reading and method.reads_whole_models else "")
            + (", in chat" if "chat" in side else "")
        )
    return titles


def what_is_compared(comparison: Comparison) -> str:
    method = " against ".join(dict.fromkeys(_titles(comparison)))
    tasks = [
        task + (f" [{comparison['columns'][task]}]" if task in comparison["columns"] else "")
        for task in comparison["tasks"]
    ]
    labels = labels_used(list(comparison["train_sizes"].values()))
    return f"{comparison['metric']} on {', '.join(tasks)} ({method}, {labels})"


def side_names(comparison: Comparison) -> list[str]:
    a = comparison["a"]
    b = comparison["b"]
    if len(set(_titles(comparison))) > 1:
        return [f"{side['model']} ({title})" for side, title in zip((a, b), _titles(comparison), strict=True)]
    return [side["model"] + (f"@{side['revision'][:8]}" if a["model"] == b["model"] else "") for side in (a, b)]


def _cells(gap: Comparison) -> list[str]:
    return [f"{gap['difference']:+z.4f}", span(gap["low"], gap["high"], "+", 4), word_for(gap)]


def _notes_by_layer(comparisons: Sequence[Comparison]) -> list[str]:
    lines = []
    for note in dict.fromkeys(note for row in comparisons for note in row["notes"]):
        layers = [str(row["layer"]) for row in comparisons if note in row["notes"]]
        lines.append(f"Note: {note}{'' if len(layers) == len(comparisons) else ' at layer ' + ', '.join(layers)}.")
    return lines


def describe(comparison: Comparison | list[Comparison]) -> str:
    gap_header = ["A - B", "95% interval", "is it real?"]
    if isinstance(comparison, list):
        rows = [
            [str(row["layer"]), *(f"{row[side]['score']:.4f}" for side in "ab"), *_cells(row)] for row in comparison
        ]
        a, b = side_names(comparison[-1])
        lines = [what_is_compared(comparison[-1]), f"A  {a}", f"B  {b}", render(["layer", "A", "B", *gap_header], rows)]
        withheld = [
            f"No verdict at layer {', '.join(str(row['layer']) for row in comparison if row.get('withheld') == why)}, "
            f"since {why}."
            for why in dict.fromkeys(row["withheld"] for row in comparison if "withheld" in row)
        ]
        return "\n".join(
            [*lines, "The intervals hold for all layers together.", *withheld, *_notes_by_layer(comparison)]
        )
    side = "higher" if comparison["difference"] > 0 else "lower"
    verdict = f"A is {side}; the difference is real" if comparison["significant"] else "no difference is shown"
    if "withheld" in comparison:
        verdict = f"no verdict, since {comparison['withheld']}"
    lines = [
        what_is_compared(comparison) + (f", layer {comparison['layer']}" if "layer" in comparison else ""),
        *(
            f"{key.upper()}  {comparison[key]['score']:.4f}  {name}"
            for key, name in zip("ab", side_names(comparison), strict=True)
        ),
        "A - B = {difference:+z.4f}, 95% interval {low:+z.4f} to {high:+z.4f}: {0}.".format(verdict, **comparison),
        *(f"Note: {note}." for note in comparison["notes"]),
    ]
    by_task = comparison["by_task"] | {f"{task} (control)": gap for task, gap in comparison.get("controls", {}).items()}
    if len(by_task) > 1:
        rows = [[task, *(f"{gap[side]:.4f}" for side in "ab"), *_cells(gap)] for task, gap in by_task.items()]
        lines += ["", render(["task", "A", "B", *gap_header], rows)]
    return "\n".join(lines)
