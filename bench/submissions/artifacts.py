"""Reads what an evaluation job uploaded, trusting none of it."""

import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from bench.analysis.boards import why_unofficial
from bench.analysis.bootstrap import protocol_of
from bench.cards.task import builtin_task
from bench.errors import BenchError, InputError
from bench.protocols.confusion import SCORES, confusion, tallies
from bench.protocols.mdl import code_metrics, cuts
from bench.results import store
from bench.results.schema import SEEDS, Result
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
    upload, files = (
        Upload(),
        [path for path in sorted(folder.rglob("*")) if path.is_symlink() or not path.is_dir()],
    )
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
    problem = why_unofficial(result) or _settings_problem(result)
    if not problem:
        try:
            problem = _evidence_problem(stored)
        except (ValueError, KeyError, IndexError, TypeError, MemoryError, EOFError, zipfile.BadZipFile):
            problem = "evidence that cannot be read"
    if problem:
        raise InputError(f"{stored.path.name} is rejected: {problem}.")
    return stored


def _settings_problem(result: Result) -> str | None:
    card, settings, splits = builtin_task(result.task.id).card, result.settings, result.task.splits
    if settings.protocol == "finetune" or len(splits) < 3 or not 2 <= len(result.task.classes) <= 255:
        return "not a probing result"
    sizes = [size for size in card.train_sizes if settings.protocol == "classic" and size < splits["train"]]
    if (
        (settings.seeds, settings.max_tokens) != (SEEDS[settings.protocol], card.max_tokens)
        or settings.train_sizes != [*sizes, splits["train"]]
        or any(
            (
                settings.shuffle_labels,
                settings.cross_validation,
                settings.tokenizer,
                settings.trust_remote_code,
            )
        )
        or any(getattr(card.expected, name) not in (None, count) for name, count in splits.items())
        or len(result.task.classes) != len(card.label.classes or card.label.ranges or ())
    ):
        return "settings that are not the protocol's"
    places = [(score.layer, score.train_size, score.metric) for score in result.scores]
    if len(set(places)) < len(places) or any(
        score.layer is None
        or len(score.values) != len(settings.seeds)
        or protocol_of(score.metric) != settings.protocol
        for score in result.scores
    ):
        return "scores of the wrong shape"
    return None


def _evidence_problem(stored: Stored) -> str | None:
    result, classes = stored.result, len(stored.result.task.classes)
    stored.evidence_bytes()
    with zipfile.ZipFile(stored.evidence_path) as archive:
        if sum(member.file_size for member in archive.infolist()) > MAX_FILE_BYTES:
            return "oversized evidence"
    is_mdl, labels = result.settings.protocol == "mdl", stored.evidence["labels"]
    rows = result.task.splits["train" if is_mdl else "test"]
    if labels.shape != (rows,) or labels.dtype != np.uint8 or labels.max() >= classes or "groups" in stored.evidence:
        return "evidence for other rows"
    for size in result.settings.train_sizes:
        evidence = stored.evidence[f"n{size}"]
        if evidence.shape != (len(result.settings.seeds), rows) or not (evidence >= 0).all():
            return "evidence for other rows"
        if is_mdl:
            if not np.allclose(evidence[:, : cuts(rows)[0]], np.log2(classes)):
                return "a first block that is not coded uniformly"
            found = code_metrics(evidence.sum(axis=1, dtype=float), labels, classes)
        else:
            counts = tallies(np.stack([confusion(each, labels, classes) for each in evidence]))
            found = {name: score(*counts) for name, score in SCORES.items()}
        for metric, values in found.items():
            claimed = result.score(metric, size)
            if not claimed or not np.allclose(claimed.values, values, rtol=1e-5, atol=1e-5):
                return f"a {metric} that its evidence does not give"
    return None
