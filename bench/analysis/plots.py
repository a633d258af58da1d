"""Figures of stored results, with 95% intervals: by layer, by number of labels, and of a comparison."""

from collections.abc import Callable, Sequence

from bench.analysis.bootstrap import estimate
from bench.analysis.compare import Comparison, side_names, what_is_compared
from bench.analysis.export import HEADINGS
from bench.analysis.figures import Curve, Figure, draw_curves
from bench.analysis.pairing import layers_in
from bench.analysis.records import variants
from bench.errors import InputError
from bench.results.names import Names
from bench.results.store import Stored

Point = tuple[float, float, float, float]


def _panels(results: Sequence[Stored], metric: str, points: Callable[[Stored], list[Point]]) -> dict[str, list[Curve]]:
    having = [stored for stored in results if stored.result.score(metric)]
    if not having:
        raise InputError(f"None of these results has the metric '{metric}'.")
    listed = [stored.result for stored in having]
    several_methods = len({result.method for result in listed}) > 1
    has_layers = not all(result.is_read_as("whole") for result in listed)
    names, panels = Names(listed), dict[str, list[Curve]]()
    for stored, variant in zip(having, variants(listed), strict=True):
        result = stored.result
        notes = ", ".join(
            filter(
                None,
                [
                    variant,
                    result.method.title if result.method and several_methods else "",
                    "whole" if result.is_whole and has_layers else "",
                ],
            )
        )
        name = names.of(result.model) + (f" ({notes})" if notes else "")
        panels.setdefault(result.task.id, []).append(Curve(name, points(stored), result.model.origin == "baseline"))
    return panels


def layer_curves(results: Sequence[Stored], metric: str) -> Figure:
    def points(stored: Stored) -> list[Point]:
        scores = {layer: estimate(stored, metric, layer=layer) for layer in layers_in(stored.result)}
        return [(layer, score.value, *score.interval) for layer, score in scores.items()]

    if all(len(layers_in(stored.result)) < 2 for stored in results):
        raise InputError('These results have one layer each; run with layers="all".')
    probed = [stored for stored in results if layers_in(stored.result)]
    return draw_curves(_panels(probed, metric, points), "layer", f"{HEADINGS[metric]}, with its 95% interval")


def learning_curves(results: Sequence[Stored], metric: str) -> Figure:
    def points(stored: Stored) -> list[Point]:
        scores = {size: estimate(stored, metric, [size]) for size in stored.result.settings.train_sizes}
        return [(size, score.value, *score.interval) for size, score in scores.items()]

    curves = [stored for stored in results if len(stored.result.settings.train_sizes) > 1]
    if not curves:
        raise InputError("These results have one training size each; run with train_sizes=[50, 200, 800].")
    return draw_curves(_panels(curves, metric, points), "labels", f"{HEADINGS[metric]}, with its 95% interval")


def difference_by_layer(by_layer: Sequence[Comparison]) -> Figure:
    first = by_layer[0]
    points = [(row["layer"], row["difference"], row["low"], row["high"]) for row in by_layer]
    panels = {what_is_compared(first): [Curve(" minus ".join(side_names(first)), points)]}
    return draw_curves(panels, "layer", f"difference in {HEADINGS[first['metric']]}, 95% interval", about_zero=True)
