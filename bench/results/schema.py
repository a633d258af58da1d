"""The result file: one model, one task, one protocol. Fields may be added; none is changed or removed."""

import statistics
from functools import cached_property
from typing import Annotated, Literal

from pydantic import Field, NonNegativeInt, PositiveInt

from bench.cards.schema import Role, Sha256
from bench.schema import Schema
from bench.storage import digest

FORMAT_VERSION = 1
PROTOCOL_VERSION = 1
SEEDS = {"classic": [0, 1, 2, 3, 4], "mdl": [0, 1, 2, 3, 4], "finetune": [0, 1, 2]}

Protocol = Literal["classic", "mdl", "finetune"]
Precision = Literal["fp32", "bf16"]
Layers = Literal["last", "all"] | list[NonNegativeInt]
Name = Annotated[str, Field(min_length=1, max_length=300)]


class ModelInfo(Schema):
    id: Name
    revision: str = Field(pattern=r"^[0-9a-f]{1,64}$")
    origin: Literal["hub", "folder", "baseline"]
    architecture: Literal["encoder", "decoder", "encoder-decoder", "baseline"]
    parameters: NonNegativeInt
    last_layer: NonNegativeInt

    @property
    def is_baseline(self) -> bool:
        return self.origin == "baseline" or self.id.startswith("random:")


class TaskInfo(Schema):
    id: Name
    builtin: bool
    card_version: PositiveInt
    role: Role
    fingerprint: Sha256
    groups_fingerprint: Sha256 | None
    classes: list[str]
    splits: dict[Literal["train", "validation", "test"], PositiveInt]


class Settings(Schema):
    protocol: Protocol
    protocol_version: PositiveInt
    layers: Layers
    seeds: list[NonNegativeInt] = Field(min_length=1)
    train_sizes: list[PositiveInt] = Field(min_length=1)
    max_tokens: PositiveInt
    cross_validation: bool
    shuffle_labels: bool
    tokenizer: Name | None
    trust_remote_code: bool
    precision: Precision


class Score(Schema):
    layer: NonNegativeInt | None
    train_size: PositiveInt
    metric: str = Field(pattern=r"^[a-z0-9_]+$")
    values: list[float] = Field(min_length=1)

    @property
    def mean(self) -> float:
        return statistics.fmean(self.values)

    @cached_property
    def std(self) -> float:
        return statistics.stdev(self.values) if len(self.values) > 1 else 0.0


class TextCounts(Schema):
    total: PositiveInt
    cut: NonNegativeInt
    without_tokens: NonNegativeInt
    cut_at: PositiveInt | None


class Result(Schema):
    format_version: Literal[1]
    model: ModelInfo
    task: TaskInfo
    settings: Settings
    departures: list[Name]
    """How the run left the protocol. A result with any is never ranked."""
    texts: TextCounts
    device: Name
    versions: dict[Name, Name]
    seconds: dict[Name, float]
    created: Name
    evidence_sha256: Sha256
    scores: list[Score] = Field(min_length=1)

    @property
    def key(self) -> str:
        return result_key(self.model.id, self.model.revision, self.task, self.settings)

    @property
    def top_layer(self) -> int | None:
        """The layer that the evidence is for."""
        return max((score.layer for score in self.scores if score.layer is not None), default=None)

    def score(self, metric: str, train_size: int | None = None) -> Score | None:
        """A metric at the top layer, by default at the largest training size."""
        wanted = metric, self.top_layer, train_size or self.settings.train_sizes[-1]
        return next((each for each in self.scores if (each.metric, each.layer, each.train_size) == wanted), None)


def result_key(model_id: str, revision: str, task: TaskInfo, settings: Settings) -> str:
    # Without defaults, so that a field added later leaves the keys of stored results as they are.
    parts = [part.model_dump(exclude_defaults=True) for part in (task, settings)]
    return digest([model_id, revision, *parts])[:16]
