"""A job is one model, task and protocol, and the settings that follow from them and the run's options."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from bench.cards.task import Task
from bench.data.dataset import Dataset
from bench.errors import InputError
from bench.models.identity import TFIDF, Model
from bench.protocols import registry
from bench.protocols.examples import Examples
from bench.protocols.folds import FOLDS
from bench.protocols.problem import EXACT_WORD_ROWS, Problem
from bench.protocols.protocol import Protocol
from bench.results.schema import ReadFrom, Settings, TaskInfo
from bench.results.standard import Standard
from bench.runner.options import Options
from bench.storage import digest


@dataclass(frozen=True)
class Job:
    model: Model
    task: Task
    dataset: Dataset
    protocol_name: str
    options: Options

    @property
    def protocol(self) -> Protocol:
        return registry.with_probe(self.protocol_name, self.options.probe)

    @cached_property
    def task_info(self) -> TaskInfo:
        card = self.task.card
        return TaskInfo(
            id=self.task.id,
            builtin=self.task.builtin,
            card_version=card.version,
            role=card.role,
            fingerprint=self.dataset.fingerprint,
            groups_fingerprint=digest([row.group for row in self.dataset.rows]) if self.dataset.has_groups else None,
            classes=self.dataset.classes,
            splits=self.dataset.sizes,
            read_from=None if self.task.builtin else read_from(self.task),
        )

    @property
    def standard(self) -> Standard:
        return Standard(self.protocol, self.task.card, self.task_info)

    @property
    def seeds(self) -> list[int]:
        return self.options.seeds or list(self.protocol.seeds)

    @property
    def max_tokens(self) -> int:
        return self.options.max_tokens or self.standard.max_tokens

    @property
    def train_sizes(self) -> list[int]:
        return self.standard.train_sizes(self.options.train_sizes)

    @property
    def reads_whole_texts(self) -> bool:
        return self.task.reads_whole_texts and not self.options.max_tokens

    @property
    def tested_classes_only(self) -> bool:
        """The shipped cards keep their rule, by which a class without test rows counts as 0."""
        if not self.task.is_own or not self.protocol.has_curve or self.standard.cross_validation:
            return False
        return len({row.label for row in self.dataset.splits["test"]}) < len(self.dataset.classes)

    @property
    def iterative_words(self) -> bool:
        if not self.task.is_own or len(self.task.card.text) > 1 or self.protocol.probe_name != "linear":
            return False
        if self.protocol.has_curve:
            return self.model.id == TFIDF and self.train_sizes[-1] > EXACT_WORD_ROWS
        # Every code is set beside that of the words, whose largest fit is on half of the rows.
        return self.train_sizes[-1] // 2 > EXACT_WORD_ROWS

    def settings(self, precision: str, in_windows: bool = False) -> Settings:
        has_layers = self.protocol.probe is not None and not self.model.is_baseline
        return Settings(
            protocol=self.protocol.name,
            protocol_version=self.protocol.version,
            layers=self.options.layers if has_layers else "last",
            seeds=self.seeds,
            train_sizes=self.train_sizes,
            max_tokens=self.max_tokens,
            cross_validation=self.standard.cross_validation,
            shuffle_labels=self.options.shuffle_labels,
            tokenizer=self.model.tokenizer_name,
            trust_remote_code=self.model.trust_remote_code,
            precision=precision,
            vector_fixes=list(self.model.fixes),
            base_model=self.model.base_name,
            pooling=self.model.pooling,
            prefix=self.model.prefix,
            in_windows=in_windows,
            tested_classes_only=self.tested_classes_only,
            iterative_words=self.iterative_words,
        )

    def problem(self, device: str = "cpu") -> Problem:
        dataset = self.dataset
        return Problem(
            self.task.id,
            examples_of(dataset),
            dataset.texts,
            sides_of(dataset),
            self.seeds,
            self.train_sizes,
            cross_validation=self.standard.cross_validation,
            own_data=not self.task.builtin,
            device=device,
            is_pinned=not self.task.is_own,
        )


def read_from(task: Task) -> ReadFrom:
    card = task.card
    return ReadFrom(
        text=card.text,
        label=card.label.column,
        group=card.group_columns,
        kept_labels=card.kept_labels,
        missing=card.label.missing,
        where=[f"{test.column}={test.equals}" for test in card.filters if test.equals is not None],
        card=task.card_path.name if task.card_path else None,
        files={source.split: Path(source.file).name for source in card.sources if source.file},
        encodings={source.split: source.encoding for source in card.sources if source.encoding},
    )


def sides_of(dataset: Dataset) -> np.ndarray:
    position = {text: at for at, text in enumerate(dataset.texts)}
    return np.array([[position[text] for text in row.texts] for row in dataset.rows])


def examples_of(dataset: Dataset) -> Examples:
    rows, sizes = dataset.rows, dataset.sizes
    number = {name: at for at, name in enumerate(dataset.classes)}
    labels = np.array([number[row.label] for row in rows])
    train, validation, test = np.split(np.arange(len(rows)), np.cumsum([sizes["train"], sizes["validation"]]))
    groups, names = None, None
    if dataset.has_groups:
        names = sorted({row.group for row in rows})
        group_number = {name: at for at, name in enumerate(names)}
        groups = np.array([group_number[row.group] for row in rows])
    return Examples([row.key for row in rows], labels, len(number), train, validation, test, groups, names)


def identified(job: Job) -> Job:
    """A source that is known by its vectors gets its revision from those of the job's texts."""
    if job.model.vectors is None:
        return job
    revision = job.model.vectors.revision(job.dataset.texts, job.max_tokens, job.reads_whole_texts)
    return replace(job, model=replace(job.model, revision=revision))


def check(job: Job) -> None:
    """Refuse what is sure to fail, before any model loads."""
    if job.options.max_tokens and job.model.vectors and job.model.vectors.cut_at(job.max_tokens) is None:
        raise InputError(f"{job.model.name} gives finished vectors, so --max-tokens cannot apply to it.")
    if job.protocol.probe is None:
        instead = f"use --protocol {' or '.join(registry.probing_names())}"
        if not job.model.is_checkpoint:
            raise InputError(f"{job.model.name} has no weights to fine-tune in a folder or on the Hub; {instead}.")
        if job.model.pooling == "model":
            raise InputError(f"A model's own pooling cannot be fine-tuned; leave out --pooling model, or {instead}.")
        if job.options.shuffle_labels:
            raise InputError(f"--shuffle-labels is a control for probes; {instead}.")
    if job.tested_classes_only and len({row.label for row in job.dataset.splits["test"]}) < 2:
        raise InputError(f"{job.task.id}: all test rows are of one class, so no score would mean anything; add others.")
    groups = {row.group for row in job.dataset.rows}
    if job.standard.cross_validation and job.dataset.has_groups and len(groups) < FOLDS:
        raise InputError(f"{job.task.id}: cross-validation by group needs at least {FOLDS} groups.")
