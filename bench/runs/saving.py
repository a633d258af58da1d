"""Finds a job's result on disk, or makes it from a protocol's outcomes and saves it."""

from collections.abc import Sequence
from datetime import UTC, datetime
from importlib.metadata import version
from itertools import product
from pathlib import Path
from typing import Any, get_args

import numpy as np

from bench import __version__
from bench.console import notice
from bench.errors import InputError, NewerFormat
from bench.models.embedder import CUT, EMPTY, MUCH_CUT, OWN_TOKENS, UNKNOWN_TOKENS, EncodingRecord, Profile
from bench.models.identity import ENTAILS, Model
from bench.models.seen import count_seen, lacks_hashes
from bench.probes.problem import Examples, Outcome
from bench.results import store
from bench.results.names import named_weights
from bench.results.published import published_by_key
from bench.results.schema import Precision, Result, Score, Settings, TextCounts, result_key
from bench.results.standard import departures_in, describe_departures, is_cross_validated
from bench.runs.job import Job

LIBRARIES = ("torch", "transformers", "tokenizers", "numpy", "scikit-learn")


def _namesakes(model: Model, folder: Path) -> dict[str, list[str]]:
    """Says which other runs of this name are known to be of the same source, and which of another."""
    if model.vectors is None:
        return {}
    results = store.load_readable(folder / store.slug(model.name))
    others = {stored.result.model.revision for stored in results if stored.result.model.id == model.name} - {
        model.revision
    }
    verdicts = {other: model.vectors.is_same_source(model.revision, other) for other in sorted(others)}
    return {
        "same_as": [other for other, is_same in verdicts.items() if is_same],
        "differs_from": [other for other, is_same in verdicts.items() if is_same is False],
    }


def _model_info(model: Model, profile: Profile) -> dict[str, Any]:
    return {
        "id": model.name,
        "revision": model.revision,
        "origin": model.origin,
        "architecture": profile.architecture,
        "parameters": profile.parameters,
        "last_layer": len(profile.widths) - 1,
        "source": model.id if model.name != model.id else None,
        "file_sha256": model.file_sha256,
        "parts_have_one_layer": bool(model.parts) and not model.has_layers,
        "parts": [f"{part.id}@{part.revision}" for part in model.parts],
    }


def _check_name_is_free(model: Model, its_folder: Path) -> None:
    """Refuses a name that another model has.

    A model, its untrained copy and `entails:` of it share a revision, and differ only by name.
    """
    if (path := next(its_folder.glob("[!.]*.json"), None)) is None:
        return
    try:
        owner = store.load(path).result.model
    except InputError:
        return
    is_either_a_baseline = owner.is_baseline or model.is_baseline or model.untrained
    only_one_entails = owner.own_id.startswith(ENTAILS) != model.id.startswith(ENTAILS)
    if owner.id == model.name and owner.own_id != model.id and (is_either_a_baseline or only_one_entails):
        raise InputError(
            f"The name '{model.name}' stands for {owner.own_id} in these results; give {model.id} another."
        )


def _corpus_is_unchecked(job: Job) -> bool:
    """Whether an adapted model's corpus cannot be searched for the test rows.

    On a shipped task, a Hub model is taken at its author's word.
    """
    is_public = job.task.builtin and all(member.origin != "folder" for member in job.model.members)
    return not is_public and lacks_hashes(job.model)


def _test_rows_seen(job: Job) -> int | None:
    """Counts the test rows that the model was adapted on. `mdl` reads none, but its result gets the count too."""
    dataset = job.dataset
    are_all_tested = is_cross_validated(job.task.card, job.task.builtin, len(dataset.rows))
    tested = dataset.rows if are_all_tested and job.protocol.probe else dataset.splits["test"]
    return count_seen(job.model, [row.texts for row in tested])


def _is_reusable_for(result: Result, job: Job) -> bool:
    """Whether a result under one of the job's keys is what the job would give."""
    texts = result.texts
    if texts.corpus_is_unchecked and not _corpus_is_unchecked(job):
        return False
    was_never_checked = texts.scored_rows_seen is None and not texts.corpus_is_unchecked
    if was_never_checked and (_corpus_is_unchecked(job) or _test_rows_seen(job)):
        return False
    if not job.reads_whole_texts or result.settings.in_windows:
        return True
    # If no text is long, cutting and reading in windows give one and the same result.
    return texts.cut <= (MUCH_CUT * texts.total if job.protocol.method.trains_model else 0)


def find_stored(job: Job) -> store.Stored | None:
    """Finds the job's result, if it is stored. A study also takes a published one.

    With `--precision auto` either precision will do, so this needs no device.
    """
    model = job.model
    asked = job.options.precision
    has_precision = any(member.is_checkpoint and not member.entails for member in job.sources)
    possible = [
        job.settings(precision, in_windows)
        for in_windows in ((True, False) if job.reads_whole_texts else (False,))
        for precision in (get_args(Precision) if asked == "auto" or not has_precision else (asked,))
    ]
    paths = [
        store.result_path(job.options.output, model.name, model.revision, job.task_info, settings)
        for settings in possible
    ]
    if model.alias or model.is_checkpoint:
        _check_name_is_free(model, paths[0].parent)
    for path in paths:
        if path.is_file():
            try:
                stored = store.load(path)
                if not _is_reusable_for(stored.result, job):
                    continue
                stored.evidence_bytes()
                stored.lower_layers_bytes()
                return stored
            except NewerFormat:
                raise
            except InputError:
                notice(f"{path} or its evidence is damaged; scoring it again.")
    return _find_published(job, possible) if job.options.study_reads else None


def _find_published(job: Job, possible: Sequence[Settings]) -> store.Stored | None:
    """Finds a published result with the layers that the study reads. It may lack the gain beyond the surface."""
    published = published_by_key()
    layers = ("all", "last") if job.options.study_reads == "last" else (job.layers,)
    for with_surface, its_layers, settings in product((True, False), layers, possible):
        wanted = settings.model_copy(update={"layers": its_layers, "with_surface": with_surface})
        if stored := published.get(result_key(job.model.name, job.model.revision, job.task_info, wanted)):
            return stored
    return None


def _text_counts(job: Job, record: EncodingRecord) -> TextCounts:
    dataset = job.dataset
    counts = record.counts
    return TextCounts(
        total=len(dataset.rows if job.protocol.method.trains_model else dataset.texts),
        cut=counts[CUT],
        without_tokens=counts[EMPTY],
        cut_at=record.cut_at,
        in_windows=record.texts_in_windows,
        unknown_token_share=round(counts[UNKNOWN_TOKENS] / counts[OWN_TOKENS], 5) if counts[OWN_TOKENS] else None,
        scored_rows_seen=_test_rows_seen(job),
        corpus_is_unchecked=_corpus_is_unchecked(job),
    )


def save(
    job: Job,
    record: EncodingRecord,
    examples: Examples,
    outcomes: Sequence[Outcome],
    scores: Sequence[Score],
    device: str,
    seconds: dict[str, float],
) -> store.Stored:
    rows = outcomes[0].rows
    settings = job.settings(record.precision, bool(record.texts_in_windows))
    evidence: dict[str, np.ndarray] = {}
    lower_layers: dict[str, np.ndarray] = {}
    for outcome in outcomes:
        size = f"n{outcome.train_size}"
        arrays = {size: outcome.by_seed} | {f"{size}.{name}": array for name, array in outcome.beside.items()}
        for name, by_layer in arrays.items():
            compact = by_layer.astype(np.float32) if by_layer.dtype == float else by_layer
            evidence[name] = compact[-1]
            lower_layers |= {f"layer{layer}.{name}": compact[index] for index, layer in enumerate(record.layers[:-1])}
        evidence |= outcome.details
    labels, weights = examples.truth(rows, job.protocol.has_curve)
    evidence["labels"] = labels.astype(np.uint8)
    if weights is not None:
        evidence["weights"] = weights
    if examples.groups is not None:
        evidence["groups"] = np.unique(examples.groups[rows], return_inverse=True)[1].astype(np.int32)
    fields = {
        "model": _model_info(job.model, record.profile) | _namesakes(job.model, job.options.output),
        "task": job.task_info,
        "settings": settings,
        "departures": describe_departures(settings, job.standard),
        "departure_keys": [departure.key for departure in departures_in(settings, job.standard)],
        "texts": _text_counts(job, record),
        "device": device,
        "versions": {"sociobench": __version__} | {name: version(name) for name in LIBRARIES},
        "seconds": {name: round(value, 1) for name, value in seconds.items()},
        "created": datetime.now(UTC).isoformat(timespec="milliseconds"),
        "layer_weights": named_weights(job.model, outcomes[-1].layer_weights),
        "scores": scores,
    }
    return store.save(job.options.output, fields, evidence, lower_layers)
