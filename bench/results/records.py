"""Results as the flat records that `--json`, `bench export` and `to_pandas` give."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from bench.results.schema import Result
from bench.results.standard import departures_of

Record = dict[str, Any]
FIELDS = ("model", "revision", "task", "protocol", "layer", "train_size", "metric", "mean", "std", "values", "probe")


def _conditions(result: Result) -> dict[str, str]:
    settings = result.settings
    return {
        "seeds": ",".join(map(str, settings.seeds)),
        "precision": settings.precision,
        "cut at": "no length" if settings.in_windows else str(settings.max_tokens),
        "mean over": "tested classes" if settings.tested_classes_only else "all classes",
        "words": "iterative" if settings.iterative_words else "direct",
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


def _always_named(result: Result) -> list[str]:
    """What changes a score's meaning, and would not show in a record's own fields."""
    settings = result.settings
    names = [departure.label(settings) for departure in departures_of(result) if not departure.shows_in_records]
    if result.leak:
        names.append(result.leak)
    if result.protocol is None:
        names.append(f"protocol v{settings.protocol_version}")
    return names + [f"{name} {value}" for name, value in (settings.model_extra or {}).items()]


def _run(result: Result) -> tuple[str, str, str, str]:
    return result.model.id, result.model.revision, result.task.id, result.settings.protocol


def variants(results: list[Result]) -> list[str]:
    """For each result, what sets it apart from the protocol, from its model's other runs, or from its task's."""

    def conditions(result: Result) -> dict[tuple[object, str], str]:
        of_run = {((_run(result), result.probe), name): value for name, value in _conditions(result).items()}
        of_task = {(result.task.id, name): value for name, value in _data_conditions(result).items() if value}
        return {**of_run, **of_task}  # type: ignore[dict-item]

    seen: dict[tuple[object, str], set[str]] = defaultdict(set)
    for result in results:
        for key, value in conditions(result).items():
            seen[key].add(value)
    described = []
    for result in results:
        differing = [f"{key[1]} {value}" for key, value in conditions(result).items() if len(seen[key]) > 1]
        described.append("; ".join(_always_named(result) + differing))
    return described


def records(results: Iterable[Result]) -> list[Record]:
    """One record a score. Where runs overlap (`--layers last`, then `all`), the one with more scores stands."""
    listed = list(results)
    found: dict[tuple[Any, ...], Record] = {}
    scores_beside: dict[tuple[Any, ...], int] = {}
    for result, variant in zip(listed, variants(listed), strict=True):
        for score in result.scores:
            place = (*_run(result), score.layer, score.train_size, score.metric)
            key = place, result.probe, variant
            if len(result.scores) > scores_beside.get(key, 0):
                scores_beside[key] = len(result.scores)
                found[key] = dict(zip(FIELDS, (*place, score.mean, score.std, score.values, result.probe), strict=True))
                if variant:
                    found[key]["variant"] = variant
    return list(found.values())
