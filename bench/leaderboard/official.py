"""Keeps the official board: it lists the evaluation jobs that are due, verifies what they upload, and publishes that.

An upload comes from a stranger's pull request, so none of it is trusted.
"""

import hashlib
import io
import subprocess
import zipfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from bench.errors import BenchError, InputError
from bench.leaderboard.submission import SUFFIXES, Submission
from bench.models.identity import BASELINE_REVISION, TFIDF, TYPING
from bench.probes import registry
from bench.probes.registry import Protocol
from bench.results import store
from bench.results.published import FILE_NAME, pack
from bench.results.ranking import Entry, Rule, few_labels_rule, gather
from bench.results.schema import READINGS, ModelInfo, Result
from bench.results.standard import why_unofficial
from bench.results.store import Stored
from bench.storage import write_text, writing
from bench.tasks.catalog import suite_tasks
from bench.tasks.task import Task, builtin_task, sharing_texts

BASELINES = {
    TFIDF: BASELINE_REVISION,
    TYPING: BASELINE_REVISION,
    "random:FacebookAI/roberta-base": "e2da8e2f811d1448a5b465c236feacd80ffbac7b",
}
RUN_BY = {"maintainers": "the maintainers", "ci": "the project's CI"}


def revisions(submissions: Iterable[Submission]) -> dict[str, str]:
    return BASELINES | {submission.model: submission.revision for submission in submissions}


def on_board(results: Iterable[Stored], submissions: Sequence[Submission]) -> list[Stored]:
    """Keeps the results of the baselines, of the submitted commits, and of sources that are made of those alone."""
    wanted = revisions(submissions)

    def is_submitted(model: ModelInfo) -> bool:
        # Match on the name in the submission's file, even if the Hub has since renamed the model.
        return wanted.get(model.id) == model.revision or (
            not model.source and model.checkpoints.items() <= wanted.items()
        )

    return [stored for stored in results if is_submitted(stored.result.model)]


def _trained_on(submissions: Sequence[Submission]) -> dict[str, Sequence[str]]:
    return {submission.model: submission.seen_tasks for submission in submissions if submission.trained_on}


def entries_of(results: Iterable[Stored], submissions: Sequence[Submission]) -> list[Entry]:
    return gather(on_board(results, submissions), _trained_on(submissions))


def published(leaderboard: Path) -> list[Stored]:
    return store.load_all(leaderboard / "results", may_be_empty=True)


STEPS_IN_A_BIT = 32


def rounded_bits(bits: np.ndarray, uniform: float) -> np.ndarray:
    """Rounds [seed][row] code lengths so that they compress well. Each seed's total stays, and so does every score.

    It rounds the running total, so that errors cancel. The rows of the first block cost `uniform`, and are left exact.
    """
    to_round = np.where(np.isclose(bits, uniform), 0, bits)
    totals = np.rint(np.cumsum(to_round, axis=1, dtype=float) * STEPS_IN_A_BIT) / STEPS_IN_A_BIT
    rounded = np.diff(totals, prepend=0) + (bits - to_round)
    rounded[np.arange(len(bits)), to_round.argmax(axis=1)] += (bits - rounded).sum(axis=1)
    return rounded.astype(np.float32)


def _compacted(stored: Stored) -> tuple[Result, bytes]:
    """Returns a result and its evidence as the repository keeps them. MDL evidence shrinks to a quarter."""
    result = stored.result
    if not result.score("codelength_bits"):
        return result, stored.evidence_bytes()
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w", zipfile.ZIP_BZIP2) as archive:
        for name, array in stored.evidence.items():
            is_in_bits = array.ndim == 2 and not name.endswith(".answer")
            with archive.open(f"{name}.npy", "w") as member:
                np.save(member, rounded_bits(array, np.log2(len(result.task.classes))) if is_in_bits else array)
    evidence = packed.getvalue()
    return result.model_copy(update={"evidence_sha256": hashlib.sha256(evidence).hexdigest()}), evidence


def publish(leaderboard: Path, submissions: Sequence[Submission], new: Sequence[Stored], run_by: str) -> int:
    """Adds new results, removes those of withdrawn models, and packs the board for the wheel.

    Returns how many it added.

    Results of an earlier card or protocol version stay: they are still comparable among themselves.
    """
    old = published(leaderboard)
    kept = on_board(old, submissions)
    have = {stored.result.key for stored in kept}
    added = [
        stored
        for stored in on_board(new, submissions)
        if stored.result.key not in have and not why_unofficial(stored.result)
    ]
    for stored in added:
        store.put(leaderboard / "results" / run_by, *_compacted(stored))
    for path in {stored.path for stored in old} - {stored.path for stored in kept}:
        store.load(path).evidence_path.unlink(missing_ok=True)
        path.unlink()
    official = [stored for stored in published(leaderboard) if not why_unofficial(stored.result)]
    with writing(leaderboard / FILE_NAME) as file:
        file.write(pack(official, _trained_on(submissions), leaderboard / FILE_NAME))
    return len(added)


FAILURE_FILE = "failure.txt"
MAX_FILES = 5000
MAX_FILE_BYTES = 5_000_000


@dataclass
class Upload:
    results: list[Stored] = field(default_factory=list)
    rejected: list[str] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)
    """The errors that the evaluation jobs left in their failure files."""


@contextmanager
def recording_failure(folder: Path) -> Iterator[None]:
    """Leaves the cause of a failure in the artifact, where the comment can find it."""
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
    """Returns the result, if it keeps to the protocol and its scores are the ones that its evidence gives."""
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
    task = stored.result.task
    labels = stored.evidence["labels"]
    groups = stored.evidence.get("groups")
    if labels.shape != (rows,) or labels.dtype != np.uint8 or labels.max() >= len(task.classes):
        return False
    if groups is None:
        return task.groups_fingerprint is None
    has_valid_groups = groups.shape == (rows,) and groups.dtype == np.int32 and 0 <= groups.min() <= groups.max() < rows
    return has_valid_groups and task.groups_fingerprint is not None


def _evidence_problem(stored: Stored, protocol: Protocol) -> str | None:
    result = stored.result
    stored.evidence_bytes()  # Raises if the file does not match its checksum.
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
        recomputed = protocol.score(evidence)
        if any(
            result.score(metric.name, size)
            for metric in protocol.metrics
            if metric.compute and metric.name not in recomputed
        ):
            return "a score without evidence"
        for metric, values in recomputed.items():
            claimed = result.score(metric, size)
            if not claimed or not np.allclose(claimed.values, values, rtol=1e-5, atol=1e-5):
                return f"a {metric} that its evidence does not give"
    return None


MAX_MODELS_IN_A_PULL_REQUEST = 5
MAX_JOBS = 256
"""GitHub's limit for a matrix. What is left waits for the next run."""


def changed_files(folder: Path, base: str) -> list[Path]:
    command = [
        "git",
        "diff",
        "--name-only",
        "--relative",
        "--no-renames",
        "--diff-filter=d",
        "-z",
        "--end-of-options",
        base,
        "HEAD",
    ]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    if done.returncode:
        raise InputError(f"git cannot compare with '{base}': {done.stderr.strip()[:200]}")
    files = [folder / name for name in done.stdout.split("\0") if name]
    for path in files:
        if path.parent != folder or path.suffix not in SUFFIXES or path.is_symlink():
            raise InputError(f"{path}: a submission is a .yaml file directly in {folder}.")
    if len(files) > MAX_MODELS_IN_A_PULL_REQUEST:
        raise InputError(f"A pull request may submit at most {MAX_MODELS_IN_A_PULL_REQUEST} models.")
    return files


def downloadable_tasks(suites: Sequence[str]) -> list[Task]:
    tasks = map(builtin_task, dict.fromkeys(name for suite in suites for name in suite_tasks(suite)))
    return [task for task in tasks if all(source.url for source in task.card.sources)]


def is_on_codebook_board(task: Task) -> bool:
    board = few_labels_rule("coding", registry.measuring("macro_f1", "codebook"))
    return bool(task.card.codebook) and task.id in board.tasks


def lacking(entries: Sequence[Entry], model: str, tasks: Sequence[Task]) -> list[Task]:
    """Lists the tasks on which a model lacks some result that an evaluation gives."""
    own = [entry for entry in entries if entry.model.id == model]
    metrics = ("macro_f1", "mdl_gain_beyond_surface")
    rules = [Rule((), metric, registry.measuring(metric, registry.DEFAULT_PROBE)) for metric in metrics]
    with_codebook = Rule((), "macro_f1", registry.measuring("macro_f1", "codebook"))

    def is_done(task: Task) -> bool:
        wanted = [*rules, with_codebook] if is_on_codebook_board(task) else rules
        in_each_reading = (replace(rule, reading=reading) for rule in wanted for reading in READINGS)
        return all(any(entry.find(task.id, rule) for entry in own) for rule in in_each_reading)

    return [task for task in tasks if not is_done(task)]


def jobs(revisions: Mapping[str, str], suites: Sequence[str], done: Sequence[Entry]) -> list[dict[str, str]]:
    def every_job() -> Iterator[dict[str, str]]:
        for model, revision in revisions.items():
            for group in sharing_texts(lacking(done, model, downloadable_tasks(suites))):
                yield {"model": model, "revision": revision, "tasks": " ".join(task.id for task in group)}

    return list(every_job())[:MAX_JOBS]
