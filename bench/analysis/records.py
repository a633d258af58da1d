"""Results as the flat records that `--json`, `bench export` and `to_pandas` give."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

from bench.analysis.bootstrap import estimate_if_kept
from bench.results.schema import Result, Score
from bench.results.standard import marks_of
from bench.results.store import Stored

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
    return {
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


def _always_named(result: Result) -> list[str]:
    settings = result.settings
    more = [f"protocol v{settings.protocol_version}"] if not result.protocol or result.protocol.is_retired else []
    more += ["on the training rows"] if result.is_code_beside_a_test_file else []
    return [*marks_of(result), *more, *(f"{name} {value}" for name, value in (settings.model_extra or {}).items())]


def _run(result: Result) -> tuple[str, str, str, str]:
    return result.model.id, result.model.revision, result.task.id, result.settings.protocol


def variants(results: Sequence[Result]) -> list[str]:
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


def records(results: Iterable[Stored]) -> list[Record]:
    """One record a score. Where runs overlap (`--layers last`, then `all`), the one with more scores stands."""
    listed = list(results)
    standing: dict[tuple[Any, ...], tuple[Stored, Score]] = {}
    for stored, variant in zip(listed, variants([each.result for each in listed]), strict=True):
        result = stored.result
        for score in result.scores:
            key = (*_run(result), score.layer, score.train_size, score.metric), result.probe, variant
            if key not in standing or len(result.scores) > len(standing[key][0].result.scores):
                standing[key] = stored, score

    flat = []
    for (place, probe, variant), (stored, score) in standing.items():
        kept = estimate_if_kept(stored, score)
        values = (*place, score.mean, score.std, score.values, probe, *(kept.interval if kept else (None, None)))
        extras = {"by_phrasing": score.by_phrasing, "variant": variant}
        flat.append(dict(zip(FIELDS, values, strict=True)) | {name: its for name, its in extras.items() if its})
    return flat
