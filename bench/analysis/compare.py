"""Whether two models' scores differ."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from bench.analysis.boards import SMALL_SAMPLE_BELOW, Rule, preference, suite_rule, tess_rule
from bench.analysis.bootstrap import estimate, mean_of, protocol_of
from bench.errors import InputError, suggestion
from bench.models.identity import resolve_model
from bench.results.store import Stored, load_all


def find_results(name: str, folder: Path) -> list[Stored]:
    """One model's results, from `MODEL`, `MODEL@REVISION` or a folder of them."""
    found = load_all(Path(name), may_be_empty=True) if Path(name).is_dir() else []
    if not found:
        everything = load_all(folder)
        model, _, revision = name.partition("@")
        if (Path(name).expanduser() / "config.json").is_file():
            # Two checkpoints can have one folder name, so a folder is matched by its content.
            resolved = resolve_model(name)
            model, revision = resolved.id, resolved.revision
        model = model.lower()
        ids = {each.result.model.id for each in everything}
        # `roberta-base` is how people name FacebookAI/roberta-base.
        matching = {each for each in ids if each.lower() == model} or {
            each for each in ids if each.lower().endswith(f"/{model}") and ":" not in each
        }
        found = [
            each
            for each in everything
            if each.result.model.id in matching and each.result.model.revision.startswith(revision.lower())
        ]
        if not found:
            raise InputError(f"{folder} has no results of '{name}'.{suggestion(model, ids)}")
    # A run on own data leaves its baselines in the folder too.
    found = [each for each in found if each.result.model.origin != "baseline"] or found
    models = sorted({f"{each.result.model.id}@{each.result.model.revision[:12]}" for each in found})
    if len(models) > 1:
        raise InputError(f"'{name}' could be any of {', '.join(models)}; name one of them.")
    return found


def _is_comparable(first: Stored, second: Stored, rule: Rule) -> bool:
    a, b = first.result, second.result
    return (
        (a.task.fingerprint, a.task.groups_fingerprint) == (b.task.fingerprint, b.task.groups_fingerprint)
        and a.settings.cross_validation == b.settings.cross_validation
        and a.settings.protocol_version == b.settings.protocol_version
        and rule.sizes(a) == rule.sizes(b) != []
    )


def _candidates(results: Sequence[Stored], task: str, protocol: str) -> list[Stored]:
    found = [each for each in results if (each.result.task.id, each.result.settings.protocol) == (task, protocol)]
    return sorted((each for each in found if not each.result.settings.shuffle_labels), key=preference, reverse=True)


def _pair(first: Sequence[Stored], second: Sequence[Stored], task: str, rule: Rule) -> tuple[Stored, Stored]:
    sides = [_candidates(results, task, rule.protocol) for results in (first, second)]
    for results, side in zip((first, second), sides, strict=True):
        if not side:
            raise InputError(f"{results[0].result.model.id} has no {rule.protocol} result on {task}; run it first.")
    pair = next(((a, b) for a in sides[0] for b in sides[1] if _is_comparable(a, b, rule)), None)
    if pair is None:
        raise InputError(
            f"The two results on {task} differ in data fingerprint, training sizes or protocol version, "
            "so they cannot be compared; run both with one command."
        )
    return pair


def _rule(
    first: Sequence[Stored], second: Sequence[Stored], suite: str | None, task: str | None, metric: str | None
) -> Rule:
    if suite and task:
        raise InputError("Give --suite or --task, not both.")
    if suite and not suite_rule(suite).tasks:
        rule = tess_rule(suite)
        return (
            replace(rule, metric=metric, protocol=protocol_of(metric), small_samples=metric == "macro_f1")
            if metric
            else rule
        )
    metric = metric or "mdl_gain"
    if suite:
        return suite_rule(suite, metric)
    protocol = protocol_of(metric)
    if task:
        return Rule((task,), metric, protocol)
    roles = {each.result.task.id: each.result.task.role for each in first}
    shared = [
        name for name in sorted(roles) if _candidates(first, name, protocol) and _candidates(second, name, protocol)
    ]
    if not shared:
        raise InputError(f"The two models have no task with {protocol} results in common; try another --metric.")
    return Rule(tuple([name for name in shared if roles[name] == "sociodemographic"] or shared), metric, protocol)


def compare_models(
    first: Sequence[Stored], second: Sequence[Stored], suite: str | None, task: str | None, metric: str | None
) -> dict[str, Any]:
    rule = _rule(first, second, suite, task, metric)
    pairs = [_pair(first, second, name, rule) for name in rule.tasks]
    a, b = (
        mean_of([estimate(each, rule.metric, rule.sizes(each.result)) for each in side])
        for side in zip(*pairs, strict=True)
    )
    used = [each.result for pair in pairs for each in pair]
    notes = {
        f"{each.model.id} is scored at layer {each.top_layer}"
        for each in used
        if each.top_layer != each.model.last_layer
    }
    notes |= {
        f"{each.model.id} has one seed, so seed noise is left out" for each in used if len(each.settings.seeds) == 1
    }
    notes |= {
        "the texts were cut at different lengths"
        for x, y in pairs
        if x.result.settings.max_tokens != y.result.settings.max_tokens
    }
    notes |= {f"the score is the mean over sample sizes below {SMALL_SAMPLE_BELOW:,}"} if rule.small_samples else set()
    difference = a - b
    return {
        "difference": difference.value,
        "low": difference.interval[0],
        "high": difference.interval[1],
        "significant": difference.excludes_zero,
        "metric": rule.metric,
        "tasks": list(rule.tasks),
        "a": {"model": used[0].model.id, "revision": used[0].model.revision, "score": a.value},
        "b": {"model": used[1].model.id, "revision": used[1].model.revision, "score": b.value},
        "notes": sorted(notes),
    }


def describe(found: dict[str, Any]) -> str:
    side = "higher" if found["difference"] > 0 else "lower"
    verdict = f"A is {side}; the difference is real" if found["significant"] else "no difference is shown"
    return "\n".join(
        [
            f"{found['metric']} on {', '.join(found['tasks'])}",
            *(f"{name.upper()}  {found[name]['score']:.4f}  {found[name]['model']}" for name in "ab"),
            "A − B = {difference:+.4f}, 95% interval {low:+.4f} to {high:+.4f}: {0}.".format(verdict, **found),
            *(f"Note: {note}." for note in found["notes"]),
        ]
    )
