"""The evaluation jobs of a workflow run: one for each model and group of tasks that share texts."""

import subprocess
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from bench.analysis.boards import Entry, Rule, few_labels_rule
from bench.cards.catalog import suite_tasks
from bench.cards.task import Task, builtin_task, sharing_texts
from bench.errors import InputError
from bench.methods import registry
from bench.results.schema import READINGS
from bench.submissions.files import SUFFIXES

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
    """The tasks on which it has no result with everything that an evaluation gives."""
    own = [entry for entry in entries if entry.model.id == model]
    metrics = ("macro_f1", "mdl_gain_beyond_surface")
    rules = [Rule((), metric, registry.measuring(metric, registry.DEFAULT_PROBE)) for metric in metrics]
    with_codebook = Rule((), "macro_f1", registry.measuring("macro_f1", "codebook"))

    def is_done(task: Task) -> bool:
        wanted = [*rules, with_codebook] if is_on_codebook_board(task) else rules
        both = (replace(rule, reading=reading) for rule in wanted for reading in READINGS)
        return all(any(entry.find(task.id, rule) for entry in own) for rule in both)

    return [task for task in tasks if not is_done(task)]


def jobs(revisions: Mapping[str, str], suites: Sequence[str], done: Sequence[Entry]) -> list[dict[str, str]]:
    def every_job() -> Iterator[dict[str, str]]:
        for model, revision in revisions.items():
            for group in sharing_texts(lacking(done, model, downloadable_tasks(suites))):
                yield {"model": model, "revision": revision, "tasks": " ".join(task.id for task in group)}

    return list(every_job())[:MAX_JOBS]
