"""What a run was asked to do: its `Options`, and the tasks that it covers."""

import os
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from bench.console import notice
from bench.errors import BenchError, DataUnavailable, InputError
from bench.models.identity import Model, ModelOptions
from bench.models.resolve import resolve_source
from bench.probes import registry
from bench.results.commands import Numbers, parse_layers, parse_numbers
from bench.results.schema import Layers
from bench.tasks.catalog import suite_tasks
from bench.tasks.dataset import Dataset, prepare
from bench.tasks.files import missing_sources, require_consent
from bench.tasks.guesses import Codebook, read_codebook
from bench.tasks.task import Task, builtin_task, load_task


@dataclass(frozen=True)
class Options:
    """A run's options. One that is None takes its value from the protocol or the card."""

    protocols: tuple[str, ...] = ()
    probe: str = registry.DEFAULT_PROBE
    layers: Layers | None = None
    seeds: list[int] | None = None
    train_sizes: list[int] | None = None
    max_tokens: int | None = None
    shuffle_labels: bool = False
    device: str | None = None
    precision: str = "auto"
    batch_tokens: int | None = None
    output: Path = Path("results")
    strict: bool = False
    codebook: Codebook | None = None
    control: Model | None = None
    study_reads: Literal["whole", "last", "all"] | None = None
    """If the run is for a study, the layers that the study reads. A published result that has them is not run again."""

    @property
    def protocol_names(self) -> Sequence[str]:
        return self.protocols or registry.probing_names(self.probe)

    def __post_init__(self) -> None:
        for protocol in self.protocols:
            registry.with_probe(protocol, self.probe)
        if self.layers == "whole" and not registry.probes()[self.probe].reads_whole_models:
            raise InputError(f"--probe {self.probe} reads one layer at a time; use --layers last, all or numbers.")
        if self.precision not in ("auto", "fp32", "bf16"):
            raise InputError(f"--precision is auto, fp32 or bf16, not '{self.precision}'.")
        for name, value in (("--max-tokens", self.max_tokens), ("--batch-tokens", self.batch_tokens)):
            if value is not None and value < 1:
                raise InputError(f"{name} must be at least 1.")
        if self.control and self.control.asks:
            raise InputError(f"{self.control.name} is scored once for each phrasing, so it cannot be a --control.")
        if self.control and any(member.entails for member in self.control.members):
            raise InputError(
                f"{self.control.name} needs a codebook, so it cannot be a --control; leave out `entails:`."
            )
        if self.codebook and not registry.probes()[self.probe].reads_codebook:
            raise InputError(f"--probe {self.probe} reads no codebook; leave out one of the two options.")


def parse_options(
    protocols: Iterable[Any] = (),
    layers: Numbers | None = None,
    seeds: Numbers | None = None,
    train_sizes: Numbers | None = None,
    output: Any = "results",
    probe: str | None = None,
    codebook: Any = None,
    codebook_encoding: str | None = None,
    models: Sequence[Model] = (),
    control: Any = None,
    **plain: Any,
) -> Options:
    needs_codebook = codebook is not None or any(member.entails for model in models for member in model.members)
    return Options(
        protocols=tuple(dict.fromkeys(protocols)),
        probe=registry.check_probe(probe or (registry.CODEBOOK.name if needs_codebook else registry.DEFAULT_PROBE)),
        codebook=None if codebook is None else read_codebook(codebook, codebook_encoding),
        control=None if control is None else resolve_source(control, ModelOptions()),
        layers=None if layers is None else parse_layers(layers),
        seeds=None if seeds is None else parse_numbers(seeds, "--seeds"),
        train_sizes=None if train_sizes is None else parse_numbers(train_sizes, "--train-sizes"),
        output=Path(output).expanduser(),
        **plain,
    )


DEFAULT_SUITE = "lite"


@dataclass(frozen=True)
class Selection:
    tasks: list[Task]
    required: set[str]
    """The ids of tasks named one by one, which may not be skipped."""


def select_tasks(
    suite: str | list[str] | None, names: Sequence[str | os.PathLike[str]], own: Task | None = None
) -> Selection:
    named = [*map(load_task, names), *([own] if own else [])]
    suites = [suite] if suite and isinstance(suite, str) else suite or ([] if named else [DEFAULT_SUITE])
    tasks: dict[str, Task] = {}
    for task in [*(builtin_task(name) for suite_name in suites for name in suite_tasks(suite_name)), *named]:
        if tasks.setdefault(task.id, task) != task:
            raise InputError(f"Two different tasks are named '{task.id}'; rename one's file or `id:`.")
    return Selection(list(tasks.values()), {task.id for task in named})


def prepare_all(selection: Selection, strict: bool) -> tuple[list[tuple[Task, Dataset]], dict[str, str]]:
    """The tasks with their data, and why each other task is skipped."""
    for task in selection.tasks:
        if any(source.url for source in missing_sources(task)):
            # The user is asked about all terms before the first download; a refusal is reported below.
            with suppress(DataUnavailable):
                require_consent(task)
    ready = []
    skipped = {}
    for task in selection.tasks:
        try:
            dataset = prepare(task)
        except DataUnavailable as error:
            if strict or task.id in selection.required:
                raise BenchError(f"{task.id}: {error}") from error
            skipped[task.id] = str(error)
            notice(f"Skipping {task.id}. {error}")
            continue
        ready.append((task, dataset))
        for note in [] if task.builtin else dataset.notes:
            notice(f"{task.id}: {note}")
    return ready, skipped


def about_age_or_gender(selection: Selection) -> Selection:
    """Keeps the tasks about age or gender. It refuses a user's own texts, since these studies guess at authors."""
    if any(not task.builtin for task in selection.tasks):
        raise InputError("This study is for the shipped tasks alone, since it would guess at your texts' authors.")
    tasks = [task for task in selection.tasks if task.card.attribute]
    unfit = [task.id for task in selection.tasks if task not in tasks and (task.id in selection.required or not tasks)]
    if unfit:
        raise InputError(f"{unfit[0]} asks for neither age nor gender, which is what this study is about.")
    return Selection(tasks, selection.required)
