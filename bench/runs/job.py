"""A job is one model, task and protocol. This works out its settings, and refuses one that is sure to fail."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from bench.errors import InputError
from bench.models.identity import MAJORITY, TFIDF, TYPING, Model
from bench.models.resolve import joined
from bench.probes import registry
from bench.probes.folds import FOLDS
from bench.probes.problem import EXACT_WORD_ROWS, Examples, Problem, ReadRequest, each_text_once
from bench.probes.registry import Protocol
from bench.results.schema import Layers, ReadFrom, Settings, TaskInfo
from bench.results.standard import StandardSettings
from bench.runs.options import Options
from bench.storage import digest
from bench.tasks.card import Phrasing
from bench.tasks.dataset import Dataset
from bench.tasks.guesses import (
    Codebook,
    ColumnValues,
    codebook_for,
    control_in,
    digest_of,
    guesses_in,
    phrasings_for,
    uncoded_classes,
)
from bench.tasks.reader import read_rows
from bench.tasks.task import Task


@dataclass(frozen=True)
class Job:
    model: Model
    task: Task
    dataset: Dataset
    protocol_name: str
    options: Options
    codebook: Codebook | None = None
    control: Model | None = None

    @property
    def protocol(self) -> Protocol:
        return registry.with_probe(self.protocol_name, self.options.probe)

    @property
    def sources(self) -> list[Model]:
        """Every single source that the job reads, its control's too."""
        return [*self.model.members, *(self.control.members if self.control else ())]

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
            read_from=None if self.task.builtin else read_from(self.task, self.dataset, self.options.codebook),
        )

    @property
    def standard(self) -> StandardSettings:
        return StandardSettings(self.protocol, self.task.card, self.task_info, self.model.has_guesses)

    @property
    def layers(self) -> Layers:
        """The layers to read.

        A source of one layer has the same result whether it is read whole or at its last layer.
        """
        asked = self.options.layers or "whole"
        method = self.protocol.method
        if asked == "whole":
            return "whole" if method.reads_whole_models and self.model.has_layers else "last"
        return asked if self.model.gives_vectors and not method.trains_model else "last"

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

    @cached_property
    def tested_classes(self) -> set[str]:
        """The classes of the rows that count in macro-F1. A row of weight 0 only teaches the probe."""
        dataset = self.dataset
        rows = dataset.rows if self.standard.cross_validation else dataset.splits["test"]
        return {dataset.first_labels.get(row.key, row.label) for row in rows if dataset.weights.get(row.key, 1) > 0}

    @property
    def tested_classes_only(self) -> bool:
        """Whether macro-F1 leaves out the classes without test rows. On the shipped cards, such a class counts as 0."""
        if not self.task.is_own or not self.protocol.has_curve:
            return False
        return len(self.tested_classes) < len(self.dataset.classes) - len(self.dataset.uncoded_classes)

    @property
    def iterative_words(self) -> bool:
        if not self.task.is_own or len(self.task.card.text) > 1 or not self.protocol.method.reads_whole_models:
            return False
        if self.protocol.has_curve:
            has_terms = any(member.id in (TFIDF, TYPING) for member in self.model.members)
            return has_terms and self.train_sizes[-1] > EXACT_WORD_ROWS
        # Every `mdl` run also fits word counts as a control, and their largest fit is on half of the rows.
        return self.train_sizes[-1] // 2 > EXACT_WORD_ROWS

    @property
    def phrasings(self) -> list[Phrasing]:
        return phrasings_for(self.task.card, self.dataset.classes) if self.model.asks else []

    def settings(self, precision: str, in_windows: bool = False) -> Settings:
        chat = self.model.chat
        return Settings(
            method=self.protocol.method.name,
            protocol=self.protocol.name,
            protocol_version=self.protocol.version,
            layers=self.layers,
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
            chat_template=digest(chat.template)[:16] if chat else None,
            reply=chat.reply if chat else "",
            phrasings=digest_of(self.phrasings) if self.model.asks else None,
            in_windows=in_windows,
            tested_classes_only=self.tested_classes_only,
            iterative_words=self.iterative_words,
            repeated_folds=self.standard.cross_validation,
            with_surface=bool(self.protocol.metric("mdl_gain_beyond_surface")),
            control=f"{self.control.name[:250]}@{digest(self.control.key)[:16]}" if self.control else None,
            codebook=self.codebook.digest if self.codebook else None,
            uncoded_classes=len(self.dataset.uncoded_classes),
        )

    @property
    def request(self) -> ReadRequest:
        dataset = self.dataset
        descriptions = self.codebook.of(dataset.classes) if self.codebook else ()
        return ReadRequest(
            self.task.id,
            dataset.texts,
            self.max_tokens,
            self.layers,
            self.reads_whole_texts,
            dataset.classes,
            descriptions,
            self.phrasings,
        )

    def problem(self, device: str = "cpu") -> Problem:
        dataset = self.dataset
        return Problem(
            self.task.id,
            examples_of(dataset),
            *each_text_once([row.texts for row in dataset.rows]),
            self.seeds,
            self.train_sizes,
            cross_validation=self.standard.cross_validation,
            own_data=not self.task.builtin,
            device=device,
            is_pinned=not self.task.is_own,
        )


def read_from(task: Task, dataset: Dataset, codebook: Codebook | None) -> ReadFrom:
    card = task.card
    return ReadFrom(
        text=card.text,
        label=card.label.column,
        group=[dataset.document_column] if dataset.document_column else card.group_columns,
        random_sample=card.random_sample,
        id_column=card.id_column,
        labels_changed_on_advice=len(dataset.first_labels),
        kept_labels=card.kept_labels,
        missing=card.label.missing,
        where=[f"{test.column}={test.equals}" for test in card.filters if test.equals is not None],
        title=card.title,
        card=task.card_path.name if task.card_path else None,
        files={source.split: Path(source.file or "FILE").name for source in card.sources},
        encodings={source.split: source.encoding for source in card.sources if source.encoding},
        codebook=codebook.name if codebook else None,
        votes=card.label.votes,
        coder=card.label.coder,
        rows_dropped=dataset.dropped,
        rows_removed=max(0, sum(dataset.label_counts.values()) - len(dataset.rows)),
    )


def examples_of(dataset: Dataset) -> Examples:
    rows = dataset.rows
    sizes = dataset.sizes
    number = {name: index for index, name in enumerate(dataset.classes)}
    labels = np.array([number[row.label] for row in rows], int)
    train, validation, test = np.split(np.arange(len(rows)), np.cumsum([sizes["train"], sizes["validation"]]))
    groups = None
    names = None
    if dataset.has_groups:
        names = sorted({row.group for row in rows})
        group_number = {name: index for index, name in enumerate(names)}
        groups = np.array([group_number[row.group] for row in rows])
    keys = [row.key for row in rows]
    weights = np.array([dataset.weights.get(key, 1.0) for key in keys]) if dataset.weights else None
    first_labels = np.array([number[dataset.first_labels.get(row.key, row.label)] for row in rows], int)
    return Examples(keys, labels, len(number), train, validation, test, groups, names, weights, first_labels)


def make_job(model: Model, task: Task, dataset: Dataset, protocol: str, options: Options) -> Job:
    job = Job(model, task, dataset, protocol, options)
    if job.protocol.method.reads_codebook:
        codebook = codebook_for(task, options.codebook)
        dataset = replace(dataset, uncoded_classes=uncoded_classes(codebook, task, dataset.classes))
        job = replace(job, dataset=dataset, codebook=codebook)
        if task.is_own:
            # Reading the file again refuses a class that the codebook lacks, by line number, which prepared rows lack.
            read_rows(task, described=codebook.descriptions)
    _check(job)
    control = options.control if job.protocol.metric("mdl_gain_beyond_control") else None
    rows = [row.texts for row in dataset.rows]
    # Columns are read for all jobs before any vector is made, so that a bad cell costs nothing.
    return replace(
        job,
        model=with_columns(model, lambda name: guesses_in(task, name, dataset.classes, rows)),
        control=control and with_columns(control, lambda name: control_in(task, name, rows)),
    )


def _with_each_member(model: Model, change: Callable[[Model], Model]) -> Model:
    return replace(joined(list(map(change, model.parts))), alias=model.alias) if model.parts else change(model)


def with_columns(model: Model, read: Callable[[str], ColumnValues]) -> Model:
    def filled(member: Model) -> Model:
        if not member.is_column:
            return member
        column = read(member.location)
        return replace(member, column=column, revision=digest([column.kind, column.values.round(6).tolist()]))

    return _with_each_member(model, filled)


def with_vectors_known(model: Model, request: ReadRequest) -> Model:
    """Gives each source that is known by its vectors a revision, from its vectors of the request's texts."""
    texts = list(dict.fromkeys([*request.texts, *request.codebook_texts]))

    def known(member: Model) -> Model:
        if member.vectors is None:
            return member
        return replace(member, revision=member.vectors.revision(texts, request.max_tokens, request.in_windows))

    return _with_each_member(model, known)


def identified(job: Job) -> Job:
    """Fills in the revisions of the job's sources that are known only by their vectors."""
    control = job.control and with_vectors_known(job.control, job.request)
    return replace(job, model=with_vectors_known(job.model, job.request), control=control)


def _check(job: Job) -> None:
    """Refuses what is sure to fail, before any model loads."""
    model = job.model
    method = job.protocol.method
    if job.options.max_tokens and model.vectors and model.vectors.cut_at(job.max_tokens) is None:
        raise InputError(f"{model.name} gives finished vectors, so --max-tokens cannot apply to it.")
    if model.asks:
        _check_can_ask(job)
    if method.trains_model:
        instead = f"use --protocol {' or '.join(registry.probing_names())}"
        if model.chat:
            raise InputError(f"Fine-tuning reads plain text; leave out --chat, or {instead}.")
        if not model.is_checkpoint or model.entails:
            raise InputError(f"{model.name} has no weights to fine-tune in a folder or on the Hub; {instead}.")
        if model.pooling == "model":
            raise InputError(f"A model's own pooling cannot be fine-tuned; leave out --pooling model, or {instead}.")
        if job.options.shuffle_labels:
            raise InputError(f"--shuffle-labels is a control for probes; {instead}.")
    elif not method.reads_whole_models and not model.gives_vectors and model.id not in (TFIDF, MAJORITY):
        raise InputError(
            f"The {method.title} reads one model's vectors, and cannot read {model.name}; leave out --probe."
        )
    if any(member.entails for member in model.members) and not job.codebook:
        raise InputError(f"{model.name} reads each text with a codebook's descriptions; use --probe codebook.")
    if model.parts and job.options.layers not in (None, "whole", "last"):
        raise InputError(f"{model.name} joins sources whose layers need not match; use --layers whole or last.")
    if job.tested_classes_only and len(job.tested_classes) < 2:
        raise InputError(f"{job.task.id}: all test rows are of one class, so no score would mean anything; add others.")
    groups = {row.group for row in job.dataset.rows}
    if job.standard.cross_validation and job.dataset.has_groups and len(groups) < FOLDS:
        raise InputError(f"{job.task.id}: cross-validation by group needs at least {FOLDS} groups.")


def _check_can_ask(job: Job) -> None:
    name = job.model.name
    if not job.task.builtin:
        raise InputError(f"{name} is for the shipped tasks alone, since it would guess at your texts' authors.")
    if not job.task.card.phrasings:
        raise InputError(f"{job.task.id} is not about authors, so it has no question for {name}.")
    if job.protocol.probe != registry.DEFAULT_PROBE:
        raise InputError(f"{name} is scored with the linear probe; leave out --probe and --protocol finetune.")
