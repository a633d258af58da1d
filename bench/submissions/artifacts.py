"""Reads what an evaluation job uploaded, trusting none of it."""

import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from bench.cards.task import builtin_task
from bench.errors import BenchError, InputError
from bench.methods.method import Protocol
from bench.results import store
from bench.results.schema import Result
from bench.results.standard import why_unofficial
from bench.results.store import Stored
from bench.storage import write_text

FAILURE_FILE = "failure.txt"
MAX_FILES = 5000
MAX_FILE_BYTES = 5_000_000


@dataclass
class Upload:
    results: list[Stored] = field(default_factory=list)
    rejected: list[str] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)
    """What the jobs themselves reported."""


@contextmanager
def recording_failure(folder: Path) -> Iterator[None]:
    """Leave the cause of a failure in the artifact, where the comment can find it."""
    try:
        yield
    except BenchError as error:
        write_text(folder / FAILURE_FILE, str(error))
        raise


def read_upload(folder: Path) -> Upload:
    upload = Upload()
    # The lower layers' evidence is not published, so it is never opened, and its size does not matter.
    paths = [path for path in sorted(folder.rglob("*")) if not path.name.endswith(store.LOWER_LAYERS_SUFFIX)]
    files = [path for path in paths if path.is_symlink() or not path.is_dir()]
    if len(files) > MAX_FILES or any(path.is_symlink() or path.stat().st_size > MAX_FILE_BYTES for path in files):
        return Upload(rejected=["The artifact holds a link, an oversized file or too many files."])
    for path in files:
        if path.name == FAILURE_FILE:
            upload.failures.append(path.read_text(encoding="utf-8", errors="replace")[:500])
        elif store.RESULT_NAME.fullmatch(path.name):
            try:
                upload.results.append(verified(store.load(path)))
            except InputError as error:
                upload.rejected.append(str(error).replace(f"{path.parent}/", "")[:500])
    return upload


def verified(stored: Stored) -> Stored:
    """The result, if it keeps to the protocol and its scores are the ones that its evidence gives."""
    result = stored.result
    problem = why_unofficial(result)
    if not problem and result.protocol:
        try:
            problem = _shape_problem(result, result.protocol) or _evidence_problem(stored, result.protocol)
        except (ValueError, KeyError, IndexError, TypeError, MemoryError, EOFError, zipfile.BadZipFile):
            problem = "evidence that cannot be read"
    if problem:
        raise InputError(f"{stored.path.name} is rejected: {problem}.")
    return stored


def _shape_problem(result: Result, protocol: Protocol) -> str | None:
    label = builtin_task(result.task.id).card.label
    if result.settings.trust_remote_code or len(result.task.classes) != len(label.classes or label.ranges or ()):
        return "settings that are not the protocol's"
    places = [(score.layer, score.train_size, score.metric) for score in result.scores]
    if len(set(places)) < len(places) or any(
        (score.layer is None) != (protocol.method.trains_model or result.is_whole)
        or len(score.values) != len(result.settings.seeds)
        or score.train_size not in result.settings.train_sizes
        or not protocol.metric(score.metric)
        for score in result.scores
    ):
        return "scores of the wrong shape"
    return None


def _has_the_tasks_rows(stored: Stored, rows: int) -> bool:
    task, labels, groups = stored.result.task, stored.evidence["labels"], stored.evidence.get("groups")
    if labels.shape != (rows,) or labels.dtype != np.uint8 or labels.max() >= len(task.classes):
        return False
    if groups is None:
        return task.groups_fingerprint is None
    numbered = groups.shape == (rows,) and groups.dtype == np.int32 and 0 <= groups.min() <= groups.max() < rows
    return numbered and task.groups_fingerprint is not None


def _evidence_problem(stored: Stored, protocol: Protocol) -> str | None:
    result = stored.result
    stored.evidence_bytes()
    with zipfile.ZipFile(stored.evidence_path) as archive:
        if sum(member.file_size for member in archive.infolist()) > MAX_FILE_BYTES:
            return "oversized evidence"
    rows = result.task.splits[protocol.scored_split]
    if not _has_the_tasks_rows(stored, rows):
        return "evidence for other rows"
    for size in result.settings.train_sizes:
        evidence = stored.evidence_at(size)
        shapes = {array.shape for array in (evidence.by_seed, *evidence.beside.values())}
        if shapes != {(evidence.phrasings * len(result.settings.seeds), rows)} or not (evidence.by_seed >= 0).all():
            return "evidence for other rows"
        if flaw := protocol.find_flaw(evidence):
            return flaw
        given = protocol.score(evidence)
        if any(result.score(each.name, size) for each in protocol.metrics if each.compute and each.name not in given):
            return "a score without evidence"
        for metric, values in given.items():
            claimed = result.score(metric, size)
            if not claimed or not np.allclose(claimed.values, values, rtol=1e-5, atol=1e-5):
                return f"a {metric} that its evidence does not give"
    return None
