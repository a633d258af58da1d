"""Results as the flat records that `--json`, `bench export` and `to_pandas` give."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from bench.results.schema import Result

Record = dict[str, Any]
FIELDS = ("model", "revision", "task", "protocol", "layer", "train_size", "metric", "mean", "std", "values")


def _changed_meaning(result: Result) -> list[str]:
    """Departures that a record's own fields would not reveal."""
    return [each for each in result.departures if each.startswith(("shuffled", "max-tokens", "tokenizer"))]


def _conditions(result: Result) -> dict[str, str]:
    settings = result.settings
    return {
        "seeds": ",".join(map(str, settings.seeds)),
        "precision": settings.precision,
        "cut at": str(settings.max_tokens),
        "remote code": "on" if settings.trust_remote_code else "off",
        "data": result.task.fingerprint[:8] + (result.task.groups_fingerprint or "")[:4],
        "card": f"v{result.task.card_version}" + ("" if result.task.builtin else " (own)"),
        "protocol": f"v{settings.protocol_version}",
    }


def variants(results: list[Result]) -> list[str]:
    """For each result, what sets it apart from the protocol, or from another of its model and task."""
    seen: dict[tuple[Any, ...], set[str]] = defaultdict(set)

    def place(result: Result, condition: str) -> tuple[Any, ...]:
        return result.model.id, result.model.revision, result.task.id, result.settings.protocol, condition

    for result in results:
        for name, value in _conditions(result).items():
            seen[place(result, name)].add(value)
    return [
        "; ".join(
            _changed_meaning(result)
            + [f"{name} {value}" for name, value in _conditions(result).items() if len(seen[place(result, name)]) > 1]
        )
        for result in results
    ]


def records(results: Iterable[Result]) -> list[Record]:
    """One record a score. Where runs overlap (`--layers last`, then `all`), the one with more scores stands."""
    listed = list(results)
    found: dict[tuple[Any, ...], tuple[int, Record]] = {}
    for result, variant in zip(listed, variants(listed), strict=True):
        start = result.model.id, result.model.revision, result.task.id, result.settings.protocol
        for score in result.scores:
            place = (*start, score.layer, score.train_size, score.metric)
            record = dict(zip(FIELDS, (*place, score.mean, score.std, score.values), strict=True))
            if len(result.scores) > found.get((*place, variant), (0, {}))[0]:
                found[(*place, variant)] = (
                    len(result.scores),
                    record | ({"variant": variant} if variant else {}),
                )
    return [record for _, record in found.values()]
