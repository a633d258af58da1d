"""Reads the lists of numbers on a command line, and writes the command lines that repeat stored results."""

import re
from collections.abc import Iterable, Sequence
from typing import Any

from bench.console import command_line
from bench.errors import InputError
from bench.models.identity import ASKS, ENTAILS
from bench.probes.registry import probing_names
from bench.results.schema import Layers, Result, TaskInfo
from bench.results.standard import departures_of, standard_of
from bench.results.store import Stored
from bench.tables.printing import csv_line
from bench.tasks.catalog import suites

MAX_LISTED = 1000
Numbers = str | int | Iterable[int]


def parse_numbers(given: Numbers, option: str) -> list[int]:
    """Reads `0-4`, `1,6,12` or a list. The numbers come sorted, without repeats."""
    text = str(given) if isinstance(given, str) or not isinstance(given, Iterable) else ",".join(map(str, given))
    numbers: set[int] = set()
    for part in re.split(r"\s*,\s*|\s+", re.sub(r"\s*-\s*", "-", text).strip(", ")):
        span = re.fullmatch(r"(\d{1,9})(?:-(\d{1,9}))?", part)
        listed = range(int(span[1]), int(span[2] or span[1]) + 1) if span else range(0)
        if not listed:
            raise InputError(f"{option} takes whole numbers such as 1,6,12 or 0-4, not '{text}'.")
        if len(numbers) + len(listed) > MAX_LISTED:
            raise InputError(f"{option} lists more than the limit of {MAX_LISTED:,} numbers.")
        numbers.update(listed)
    return sorted(numbers)


def parse_layers(given: Numbers) -> Layers:
    word: Any = str(given).lower()
    return word if word in ("whole", "last", "all") else parse_numbers(given, "--layers (whole, last, all or numbers)")


Words = tuple[str, ...]


def commands(results: Sequence[Stored]) -> list[str]:
    """Writes the commands that repeat these results. The user fills in a model's folder, since results hold no path."""
    protocols: dict[tuple[Words, Words], set[str]] = {}
    for stored in results:
        result = stored.result
        protocols.setdefault((_run_options(result), _task_options(result)), set()).add(result.settings.protocol)
    tasks: dict[Words, list[Words]] = {}
    for (options, task), names in protocols.items():
        probe = options[options.index("--probe") + 1] if "--probe" in options else ""
        named = [] if names == set(probing_names(probe)) else [f"--protocol={name}" for name in sorted(names)]
        if task[0] == "--task":
            tasks.setdefault((*options, *named), []).append(task)
        else:
            tasks[*options, *named, *task] = []
    return [command_line("bench", "run", *options, *_as_suite(named)) for options, named in tasks.items()]


def model_options(result: Result) -> list[str]:
    model = result.model
    to_fill_in = {"folder": "random:FOLDER" if model.is_baseline else "FOLDER", "vectors": "VECTORS.npz"}
    source = to_fill_in.get(model.origin, model.own_id)
    if model.origin == "folder":
        source = next((kind for kind in (ENTAILS, ASKS) if model.own_id.startswith(kind)), "") + source
    words = ["--model", f"{model.id}={source}" if model.source or model.origin == "vectors" else source]
    return [*words, "--revision", model.commit] if model.commit else words


def _run_options(result: Result) -> Words:
    model = result.model
    settings = result.settings
    words = model_options(result)
    if result.probe:
        words += ["--probe", result.probe]
    if result.task.read_from and result.task.read_from.codebook and not result.task.read_from.card:
        words += ["--codebook", result.task.read_from.codebook]
    if isinstance(settings.layers, list):
        words += ["--layers", ",".join(map(str, settings.layers))]
    elif settings.layers == "all" or (
        result.method and result.method.reads_whole_models and not result.is_read_as("whole")
    ):
        words += ["--layers", settings.layers]
    if model.origin in ("hub", "folder"):
        words += ["--precision", settings.precision]
    if settings.trust_remote_code:
        words.append("--trust-remote-code")
    for departure in departures_of(result):
        words += departure.options(settings)
    if not result.task.builtin and result.texts.cut and not settings.in_windows and "--max-tokens" not in words:
        words += ["--max-tokens", str(settings.max_tokens)]
    standard = standard_of(result)
    if standard and settings.train_sizes != standard.train_sizes() and "--train-sizes" not in words:
        words += ["--train-sizes", ",".join(map(str, settings.train_sizes))]
    return tuple(words)


def _task_options(result: Result) -> Words:
    return ("--task", result.task.id) if result.task.builtin else data_options(result.task)


def data_options(task: TaskInfo) -> Words:
    """The options that name a user's own rows, for a command run in their folder."""
    read = task.read_from
    if read is None:
        # The first release did not record the file and its columns.
        return "--data", "FILE", "--text-column", "TEXT", "--label-column", "LABEL"
    if read.card:
        return (f"--task={read.card}",)
    words = ["--data", read.files.get("train", "FILE")]
    for option, values in (
        ("--text-column", read.text),
        ("--vote-columns", [csv_line(read.votes)]) if read.votes else ("--label-column", [read.label]),
        ("--coder-column", [read.coder] if read.coder else []),
        ("--group-column", read.group),
        ("--id-column", [read.id_column] if read.id_column else []),
        ("--where", read.where),
    ):
        words += [word for value in values for word in (option, value)]
    if read.random_sample:
        words.append("--random-sample")
    if "test" in read.files:
        words += ["--test-data", read.files["test"]]
    if read.kept_labels:
        words += ["--keep-labels", csv_line(read.kept_labels)]
    if read.missing:
        words += ["--missing", csv_line(read.missing)]
    for split, encoding in read.encodings.items():
        words += [f"--{split}-encoding", encoding]
    return tuple(words)


def _as_suite(tasks: Sequence[Words]) -> list[str]:
    ids = {task for _, task in tasks}
    suite = next((name for name, members in suites().items() if set(members) == ids), None)
    return ["--suite", suite] if suite else [word for task in tasks for word in task]
