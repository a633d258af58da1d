"""Whether two models' scores differ."""

from collections.abc import Sequence
from typing import Any

from bench.analysis.boards import Rule
from bench.analysis.bootstrap import Estimate, estimate, mean_of
from bench.analysis.pairing import Pair, Question, Results, layers_in, pair_on, rule_for
from bench.analysis.signal import NO_SIGN, shows_signal, why_no_verdict
from bench.errors import InputError
from bench.results.export import render
from bench.results.names import is_known_to_be_one
from bench.results.standard import departures_of
from bench.results.store import Stored

Comparison = dict[str, Any]


def compare_models(first: Results, second: Results, question: Question) -> Comparison | list[Comparison]:
    """A list, with one for each layer, where the question names several."""
    rule = rule_for(first, second, question)
    pairs = [pair_on(first, second, task, rule, question) for task in rule.tasks]
    if question.layers == "last":
        return _compare(pairs, rule, None)
    layers = _shared_layers(pairs) if isinstance(question.layers, str) else question.layers
    by_layer = [_compare(pairs, rule, layer) | {"layer": layer} for layer in layers]
    return by_layer if question.layers == "all" or len(by_layer) > 1 else by_layer[0]


def _has_one_layer(stored: Stored) -> bool:
    """As a baseline has. It then stands beside each layer of the other."""
    return stored.result.model.last_layer == 0


def _its_layer(stored: Stored, layer: int | None) -> int | None:
    return None if _has_one_layer(stored) else layer


def _shared_layers(pairs: Sequence[Pair]) -> list[int]:
    sides = [stored for pair in pairs for stored in (pair.first, pair.second) if not _has_one_layer(stored)]
    shared = set.intersection(*(layers_in(stored.result) for stored in sides)) if sides else {0}
    if not shared:
        raise InputError("The two runs have no layer in common; run both with --layers all.")
    return sorted(shared)


def _compare(pairs: Sequence[Pair], rule: Rule, layer: int | None) -> Comparison:
    def score(stored: Stored, sizes: list[int]) -> Estimate:
        return estimate(stored, rule.metric, sizes, _its_layer(stored, layer))

    firsts, seconds = ([score(getattr(pair, side), pair.sizes) for pair in pairs] for side in ("first", "second"))
    a, b, notes = mean_of(firsts), mean_of(seconds), _notes(pairs, layer)
    model_a, model_b = pairs[0].first.result.model, pairs[0].second.result.model
    difference = _difference(a - b)
    if rule.metric == "macro_f1" and all(_is_noise(pair, layer) for pair in pairs):
        difference["significant"], notes = False, [*notes, f"there is {NO_SIGN}"]
    by_task = {task: _difference(x - y) for task, x, y in zip(rule.tasks, firsts, seconds, strict=True)}
    for task, pair in zip(rule.tasks, pairs, strict=True):
        if withheld := why_no_verdict(pair.first.result, pair.second.result):
            difference |= {"significant": False, "withheld": withheld}
            by_task[task] |= {"significant": False, "withheld": withheld}
    tasks = [pair.first.result.task for pair in pairs]
    return difference | {
        "metric": rule.metric,
        "tasks": list(rule.tasks),
        "a": {"model": model_a.id, "revision": model_a.revision, "score": a.value},
        "b": {"model": model_b.id, "revision": model_b.revision, "score": b.value},
        "notes": notes,
        "probe": rule.protocol.probe_name,
        "train_sizes": {task: pair.sizes for task, pair in zip(rule.tasks, pairs, strict=True)},
        "by_task": by_task,
        "columns": {task.id: task.read_from.describe() for task in tasks if task.read_from},
    }


def _difference(gap: Estimate) -> dict[str, Any]:
    return {"difference": gap.value, "low": gap.interval[0], "high": gap.interval[1], "significant": gap.excludes_zero}


def _is_noise(pair: Pair, layer: int | None) -> bool:
    signs = (shows_signal(side, _its_layer(side, layer)) for side in (pair.first, pair.second))
    return not pair.first.result.task.builtin and not any(signs)


def _notes(pairs: Sequence[Pair], layer: int | None) -> list[str]:
    notes = set()
    for side in ([pair.first.result for pair in pairs], [pair.second.result for pair in pairs]):
        if not is_known_to_be_one(side):
            notes.add(f"only the name {side[0].model.id} says that its runs on these tasks are of one source")
    for pair in pairs:
        a, b = pair.first.result, pair.second.result
        only_one_is_whole = a.settings.in_windows != b.settings.in_windows and a.texts.cut + b.texts.cut > 0
        if a.settings.max_tokens != b.settings.max_tokens or only_one_is_whole:
            notes.add("the texts were cut at different lengths")
        if pair.other_data:
            notes.add(pair.other_data)
        if layer is not None and 0 != a.model.last_layer != b.model.last_layer != 0:
            notes.add(f"layers are matched by number, and the last are {a.model.last_layer} and {b.model.last_layer}")
        for result in (a, b):
            if result.leak:
                notes.add(f"{result.model.id} was {result.leak}")
            if layer is None and not result.has_last_layer:
                notes.add(f"{result.model.id} is scored at layer {result.top_layer}")
            if len(result.settings.seeds) == 1:
                notes.add(f"{result.model.id} has one seed, so seed noise is left out")
            for departure in departures_of(result):
                if not departure.shows_in_records:
                    notes.add(f"{result.model.id} was run with {departure.label(result.settings)}")
    return sorted(notes)


def labels_used(sizes_by_task: Sequence[Sequence[int]]) -> str:
    sizes = sorted({size for listed in sizes_by_task for size in listed})
    if any(len(listed) > 1 for listed in sizes_by_task):
        return f"the mean over samples of {', '.join(map(str, sizes))} labels"
    return f"at {sizes[0]:,} training labels" if len(sizes) == 1 else "at each task's largest training size"


def what_is_compared(found: Comparison) -> str:
    method = f"{found['probe']} probe" if found["probe"] else "fine-tuned"
    tasks = [task + (f" [{found['columns'][task]}]" if task in found["columns"] else "") for task in found["tasks"]]
    return f"{found['metric']} on {', '.join(tasks)} ({method}, {labels_used(list(found['train_sizes'].values()))})"


def side_names(found: Comparison) -> list[str]:
    are_alike = found["a"]["model"] == found["b"]["model"]
    return [found[side]["model"] + (f"@{found[side]['revision'][:8]}" if are_alike else "") for side in "ab"]


def _cells(gap: Comparison) -> list[str]:
    interval = "{low:+z.4f} to {high:+z.4f}".format(**gap)
    return [
        f"{gap['difference']:+z.4f}",
        interval,
        "no verdict" if "withheld" in gap else "yes" if gap["significant"] else "not shown",
    ]


def _notes_by_layer(found: Sequence[Comparison]) -> list[str]:
    lines = []
    for note in dict.fromkeys(note for row in found for note in row["notes"]):
        layers = [str(row["layer"]) for row in found if note in row["notes"]]
        lines.append(f"Note: {note}{'' if len(layers) == len(found) else ' at layer ' + ', '.join(layers)}.")
    return lines


def describe(found: Comparison | list[Comparison]) -> str:
    gap_header = ["A - B", "95% interval", "real difference"]
    if isinstance(found, list):
        rows = [[str(row["layer"]), *(f"{row[side]['score']:.4f}" for side in "ab"), *_cells(row)] for row in found]
        a, b = side_names(found[-1])
        lines = [what_is_compared(found[-1]), f"A  {a}", f"B  {b}", render(["layer", "A", "B", *gap_header], rows)]
        return "\n".join([*lines, *_notes_by_layer(found)])
    side = "higher" if found["difference"] > 0 else "lower"
    verdict = f"A is {side}; the difference is real" if found["significant"] else "no difference is shown"
    if "withheld" in found:
        verdict = f"no verdict, since {found['withheld']}"
    lines = [
        what_is_compared(found) + (f", layer {found['layer']}" if "layer" in found else ""),
        *(
            f"{key.upper()}  {found[key]['score']:.4f}  {name}"
            for key, name in zip("ab", side_names(found), strict=True)
        ),
        "A - B = {difference:+z.4f}, 95% interval {low:+z.4f} to {high:+z.4f}: {0}.".format(verdict, **found),
        *(f"Note: {note}." for note in found["notes"]),
    ]
    if len(found["tasks"]) > 1:
        lines += ["", render(["task", *gap_header], [[task, *_cells(gap)] for task, gap in found["by_task"].items()])]
    return "\n".join(lines)
