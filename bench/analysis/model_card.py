"""One model's scores in the Hugging Face Hub's two formats."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

import yaml

from bench.analysis.export import HEADINGS
from bench.errors import InputError
from bench.results.names import Names
from bench.results.schema import Result, Score
from bench.results.standard import why_unofficial

METRICS = ("macro_f1", "mdl_gain", "mdl_gain_beyond_words", "mdl_gain_beyond_surface", "codelength_bits")


def _scores(results: Sequence[Result]) -> Iterator[tuple[Result, Score]]:
    """Of runs that keep to the protocol. Where one was repeated, the whole model or else the latest stands."""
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
        yield from ((result, score) for metric in METRICS if (score := result.score(metric)))


def _method(result: Result, score: Score) -> str:
    probe = f", {result.probe} probe" if result.probe else ""
    probe += ", whole model" if result.is_whole else ""
    return f"{result.settings.protocol}{probe}, {score.train_size} training rows"


def model_index(results: Sequence[Result]) -> str:
    """The older format: a block for the top of a model's README."""
    by_task: dict[str, list[dict[str, Any]]] = {}
    for result, score in _scores(results):
        name, model = f"{HEADINGS[score.metric]} ({_method(result, score)})", result.model.id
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
    """The current format: a file for the model's `.eval_results/` folder. Each of its tasks has one number."""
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
            "notes": f"sociobench: {_method(result, score)}, commit {result.model.revision[:12]}",
        }
        for result, score in _scores(results)
    ]
    return _as_yaml(entries)


def _as_yaml(value: Any) -> str:
    return yaml.safe_dump(value, sort_keys=False, allow_unicode=True, width=120).rstrip("\n")
