"""A job is one model, task and protocol: its settings, its stored result if it has one, and how it is saved."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property
from importlib.metadata import version
from pathlib import Path

import numpy as np

from bench import __version__
from bench.cards.schema import Card
from bench.cards.task import Task
from bench.console import notice
from bench.data.dataset import Dataset
from bench.errors import InputError
from bench.models.identity import Model
from bench.protocols.examples import Examples, Outcome
from bench.protocols.folds import FOLDS, full_size
from bench.results import store
from bench.results.schema import (
    PROTOCOL_VERSION,
    SEEDS,
    ModelInfo,
    Protocol,
    Score,
    Settings,
    TaskInfo,
    TextCounts,
)
from bench.runner.options import Options
from bench.storage import digest

FINETUNE_MAX_TOKENS = 768
CROSS_VALIDATE_BELOW = 2000
OWN_DATA_SIZES = [50, 100, 200, 400, 800, 1600]


@dataclass(frozen=True)
class Job:
    model: Model
    task: Task
    dataset: Dataset
    protocol: Protocol
    options: Options

    @property
    def _card(self) -> Card:
        return self.task.card

    @property
    def seeds(self) -> list[int]:
        return self.options.seeds or SEEDS[self.protocol]

    @property
    def _protocol_max_tokens(self) -> int:
        return FINETUNE_MAX_TOKENS if self.protocol == "finetune" else self._card.max_tokens

    @property
    def max_tokens(self) -> int:
        return self.options.max_tokens or self._protocol_max_tokens

    @property
    def cross_validation(self) -> bool:
        own_and_small = not self.task.builtin and len(self.dataset.rows) < CROSS_VALIDATE_BELOW
        return self.protocol == "classic" and own_and_small and not self._card.published

    def _sizes(self, asked: Sequence[int] | None) -> list[int]:
        full = full_size(len(self.dataset.rows)) if self.cross_validation else self.dataset.sizes["train"]
        if self.protocol == "mdl":
            return [full]
        default = self._card.train_sizes or ([] if self.task.builtin else OWN_DATA_SIZES)
        smaller = sorted({size for size in asked or default if size < full})
        # Fine-tuning on every row costs more than all the samples, so naming sizes leaves it out.
        only_named = self.protocol == "finetune" and asked and max(asked) < full
        return smaller if only_named else [*smaller, full]

    @property
    def train_sizes(self) -> list[int]:
        return self._sizes(self.options.train_sizes)

    @property
    def departures(self) -> list[str]:
        found = {
            "shuffled labels": self.options.shuffle_labels,
            f"max-tokens {self.max_tokens}": self.max_tokens != self._protocol_max_tokens,
            f"tokenizer {self.model.tokenizer_name}": self.model.tokenizer,
            "other seeds": self.seeds != SEEDS[self.protocol],
            "other training sizes": self.train_sizes != self._sizes(None),
            "own data": not self.task.builtin,
        }
        return [name for name, departs in found.items() if departs]

    def settings(self, precision: str) -> Settings:
        return Settings(
            protocol=self.protocol,
            protocol_version=PROTOCOL_VERSION,
            layers="last" if self.protocol == "finetune" or self.model.origin == "baseline" else self.options.layers,
            seeds=self.seeds,
            train_sizes=self.train_sizes,
            max_tokens=self.max_tokens,
            cross_validation=self.cross_validation,
            shuffle_labels=self.options.shuffle_labels,
            tokenizer=self.model.tokenizer_name,
            trust_remote_code=self.model.trust_remote_code,
            precision=precision,
        )

    @cached_property
    def task_info(self) -> TaskInfo:
        return TaskInfo(
            id=self.task.id,
            builtin=self.task.builtin,
            card_version=self._card.version,
            role=self._card.role,
            fingerprint=self.dataset.fingerprint,
            groups_fingerprint=digest([row.group for row in self.dataset.rows]) if self._card.group else None,
            classes=self.dataset.classes,
            splits=self.dataset.sizes,
        )

    def examples(self) -> Examples:
        rows, sizes = self.dataset.rows, self.dataset.sizes
        number = {name: at for at, name in enumerate(self.dataset.classes)}
        labels = np.array([number[row.label] for row in rows])
        train, validation, test = np.split(np.arange(len(rows)), np.cumsum([sizes["train"], sizes["validation"]]))
        groups = np.unique([row.group for row in rows], return_inverse=True)[1] if self._card.group else None
        return Examples([row.key for row in rows], labels, len(number), train, validation, test, groups)

    def check(self) -> None:
        """Refuse what is sure to fail, before any model loads."""
        if self.protocol == "finetune" and self.model.origin == "baseline":
            raise InputError(f"{self.model.id} has no weights to fine-tune; use --protocol classic or mdl.")
        if self.protocol == "finetune" and self.options.shuffle_labels:
            raise InputError("--shuffle-labels is a control for probes; use --protocol classic or mdl.")
        if self.cross_validation and self._card.group and len({row.group for row in self.dataset.rows}) < FOLDS:
            raise InputError(f"{self.task.id}: cross-validation by group needs at least {FOLDS} groups.")

    def _path(self, precision: str) -> Path:
        model = self.model
        return store.result_path(
            self.options.output, model.id, model.revision, self.task_info, self.settings(precision)
        )

    def stored(self) -> store.Stored | None:
        """With `--precision auto` either precision will do, so a finished run needs no device at all."""
        asked = "auto" if self.model.origin == "baseline" else self.options.precision
        for path in map(self._path, ("fp32", "bf16") if asked == "auto" else (asked,)):
            if path.is_file():
                try:
                    found = store.load(path)
                    found.evidence_bytes()
                    return found
                except InputError:
                    notice(f"{path} or its evidence is damaged; scoring it again.")
        return None

    def save(
        self,
        outcomes: Sequence[Outcome],
        layers: Sequence[int | None],
        model: ModelInfo,
        precision: str,
        texts: TextCounts,
        device: str,
        seconds: dict[str, float],
    ) -> store.Stored:
        examples = self.examples().shuffled() if self.options.shuffle_labels else self.examples()
        rows = outcomes[0].rows
        evidence = {f"n{outcome.train_size}": outcome.evidence for outcome in outcomes}
        evidence["labels"] = examples.labels[rows].astype(np.uint8)
        if examples.groups is not None:
            evidence["groups"] = np.unique(examples.groups[rows], return_inverse=True)[1].astype(np.int32)
        libraries = ("torch", "transformers", "tokenizers", "numpy", "scikit-learn", "evaluate")
        fields = {
            "model": model,
            "task": self.task_info,
            "settings": self.settings(precision),
            "departures": self.departures,
            "texts": texts,
            "device": device,
            "versions": {"sociobench": __version__} | {name: version(name) for name in libraries},
            "seconds": {name: round(value, 1) for name, value in seconds.items()},
            "created": datetime.now(UTC).isoformat(timespec="seconds"),
            "scores": [
                Score(layer=layer, train_size=outcome.train_size, metric=metric, values=values[at].tolist())
                for outcome in outcomes
                for at, layer in enumerate(layers)
                for metric, values in outcome.metrics.items()
            ],
        }
        return store.save(self.options.output, fields, evidence)


def model_info(model: Model, architecture: str, parameters: int, last_layer: int) -> ModelInfo:
    return ModelInfo(
        id=model.id,
        revision=model.revision,
        origin=model.origin,
        architecture=architecture,
        parameters=parameters,
        last_layer=last_layer,
    )
