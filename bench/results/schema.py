"""The formats of a result file and of a study's notes. Fields may be added, and none is ever changed or removed."""

import statistics
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field, NonNegativeInt, PositiveInt, model_validator

from bench.models.identity import ASKS, COLUMN, ENTAILS, UNTRAINED, Origin
from bench.probes import registry
from bench.probes.metrics import Evidence
from bench.probes.registry import Method, Protocol
from bench.results.migrate import FIRST_METHODS, first_answer, migrated_result
from bench.schema import Written, read_versioned
from bench.storage import digest
from bench.tables.cells import Sha256
from bench.tables.printing import Table
from bench.tasks.card import PHRASINGS, Role

FORMAT_VERSION = 1

Precision = Literal["fp32", "fp16", "bf16"]
"""The most precise comes first. Only a model that a user passes in memory can be in fp16."""
Layers = Literal["whole", "last", "all"] | list[NonNegativeInt]
Reading = Literal["whole", "last"]
"""How the models of one ranking are read. The two are never ranked together."""
READINGS: dict[Reading, str] = {"whole": "whole model", "last": "last layer"}
Name = Annotated[str, Field(min_length=1, max_length=300)]


class ModelInfo(Written):
    id: Name
    revision: str = Field(pattern=r"^[0-9a-f]{1,64}$")
    origin: Origin
    architecture: Literal["encoder", "decoder", "encoder-decoder", "baseline", "vectors", "joined"]
    parameters: NonNegativeInt
    last_layer: NonNegativeInt
    source: Name | None = None
    """The model's own id, where `id` is a name that the user gave the run."""
    file_sha256: Sha256 | None = None
    """The checksum of a file of vectors, so that its path finds its results. It is no part of the key."""
    same_as: list[str] = []
    """For a source that is known by its vectors: the revisions of other runs that are known to be of the same source.
    """
    differs_from: list[str] = []
    parts: list[str] = []
    """For `A+B`, each source with its revision."""
    parts_have_one_layer: bool = False

    @property
    def has_one_layer(self) -> bool:
        """Whether the source has one layer.

        Its results then stand beside whole models as well as beside last layers.
        """
        if self.parts:
            return self.parts_have_one_layer or all(
                part.startswith(("baseline:", COLUMN, ENTAILS)) for part in self.parts
            )
        return self.last_layer == 0

    @property
    def own_id(self) -> str:
        return self.source or self.id

    @property
    def is_asked(self) -> bool:
        """Whether these are a model's own answers, which are never ranked."""
        return self.own_id.startswith(ASKS)

    @property
    def commit(self) -> str:
        """Its commit on the Hub. Empty for any other source."""
        return self.revision if self.origin == "hub" else ""

    @property
    def has_guesses(self) -> bool:
        """Whether it is a user's column of guesses, or is joined with one."""
        return self.origin == "column" or any(part.startswith(COLUMN) for part in self.parts)

    @property
    def needs_no_model(self) -> bool:
        """Whether it is a baseline such as word counts. An untrained model is a baseline, but not one of these."""
        return self.origin == "baseline"

    @property
    def checkpoints(self) -> dict[str, str]:
        """The revision of each model that it is made of, by its id."""
        members = [part.rsplit("@", 1) for part in self.parts] or [[self.own_id, self.revision]]
        return {name.removeprefix(ENTAILS).removeprefix(ASKS): revision for name, revision in members}

    @property
    def is_baseline(self) -> bool:
        """Whether it is a baseline. Joined sources are one if any is untrained, or if all are baselines."""
        names = self.checkpoints
        return any(name.startswith(UNTRAINED) for name in names) or all(name.startswith("baseline:") for name in names)


class ReadFrom(Written):
    """How a user's own rows were read. No part of the key, which has their fingerprint."""

    text: list[str]
    label: str
    group: list[str] = []
    kept_labels: list[str] = []
    missing: list[str] = []
    where: list[str] = []
    title: str = ""
    card: str | None = None
    """The card's file name. Like those in `files`, it is stored without its folder."""
    files: dict[str, str] = {}
    encodings: dict[str, str] = {}
    codebook: str | None = None
    votes: list[str] = []
    coder: str | None = None
    random_sample: bool = False
    id_column: str | None = None
    labels_changed_on_advice: NonNegativeInt = 0
    rows_dropped: NonNegativeInt = 0
    """How many rows had no text, label or group."""
    rows_removed: NonNegativeInt = 0
    """How many rows were removed as repeated texts, ties, or classes that could not be both learnt and tested."""

    def describe(self) -> str:
        parts = [f"text {' and '.join(map(repr, self.text))}", f"label {self.label!r}"]
        if self.group:
            parts.append(f"group {', '.join(map(repr, self.group))}")
        if self.kept_labels:
            parts.append(f"only {', '.join(self.kept_labels)}")
        return ", ".join([*parts, *(f"where {condition}" for condition in self.where)])


class TaskInfo(Written):
    id: Name
    builtin: bool
    card_version: PositiveInt
    role: Role
    fingerprint: Sha256
    groups_fingerprint: Sha256 | None
    classes: list[str]
    splits: dict[Literal["train", "validation", "test"], PositiveInt]
    read_from: ReadFrom | None = None

    @property
    def title(self) -> str:
        """The title on a user's card, or else the task's id."""
        return (self.read_from and self.read_from.title) or self.id

    @property
    def data_id(self) -> str:
        """An id that is equal only for results on the same rows, labels and groups."""
        return self.fingerprint[:12] + (self.groups_fingerprint or "")[:4]


class Settings(Written):
    method: Name | None = None
    protocol: str = Field(pattern=r"^[a-z]+$")
    protocol_version: PositiveInt
    layers: Layers
    seeds: list[NonNegativeInt] = Field(min_length=1)
    train_sizes: list[NonNegativeInt] = Field(min_length=1)
    max_tokens: PositiveInt
    cross_validation: bool
    shuffle_labels: bool
    tokenizer: Name | None
    trust_remote_code: bool
    precision: Precision
    vector_fixes: list[Name] = []
    """The corrections to this model's vectors that the run had; see `FIXES` in `bench.models.files`."""
    base_model: Name | None = None
    pooling: str = "mean"
    prefix: str = ""
    chat_template: str | None = None
    """The hash of the template that the texts were put in."""
    reply: str = ""
    phrasings: str | None = None
    """The hash of the questions that the model was asked."""
    in_windows: bool = False
    """Whether some text was longer than `max_tokens`, and was read whole."""
    tested_classes_only: bool = False
    """Whether some class had no test row, and macro-F1 left it out."""
    iterative_words: bool = False
    """Whether a user's rows were so many that word counts were fitted by leaving out a fifth at a time, not one row."""
    repeated_folds: bool = False
    """Whether each seed dealt its own folds."""
    with_surface: bool = False
    """Whether the code length was also compared with that of word counts, spelling and punctuation together."""
    control: Name | None = None
    """A further control of the user's choice, with its revision."""
    codebook: str | None = None
    """The hash of the descriptions."""
    uncoded_classes: NonNegativeInt = 0
    """How many classes only the codebook has. They can be predicted, and macro-F1 leaves them out."""

    @property
    def leaves_out_untested_classes(self) -> bool:
        return self.tested_classes_only or self.uncoded_classes > 0

    def evidence(
        self,
        labels: np.ndarray,
        weights: np.ndarray | None,
        classes: int,
        by_seed: np.ndarray,
        beside: dict[str, np.ndarray],
    ) -> Evidence:
        phrasings = PHRASINGS if self.phrasings else 1
        return Evidence(labels, classes, by_seed, beside, self.leaves_out_untested_classes, weights, phrasings)

    @property
    def is_chat(self) -> bool:
        """Whether it was run with --chat. A chat model that is asked a question gets its template in any case."""
        return bool(self.chat_template and not self.phrasings)

    @property
    def way_of_scoring(self) -> tuple[bool, bool, bool]:
        """How the rows were scored. Two scores are compared only if this is equal."""
        return self.cross_validation, self.repeated_folds, self.tested_classes_only


class Score(Written):
    layer: NonNegativeInt | None
    train_size: NonNegativeInt
    metric: str = Field(pattern=r"^[a-z0-9_]+$")
    values: list[float] = Field(min_length=1)
    by_phrasing: list[float] = []
    """For a model's own answers: the mean over seeds under each phrasing. `values` are means over the phrasings."""

    @property
    def mean(self) -> float:
        return statistics.fmean(self.values)

    @cached_property
    def std(self) -> float:
        return statistics.stdev(self.values) if len(set(self.values)) > 1 else 0.0


class TextCounts(Written):
    total: PositiveInt
    cut: NonNegativeInt
    without_tokens: NonNegativeInt
    cut_at: PositiveInt | None
    in_windows: NonNegativeInt = 0
    unknown_token_share: float | None = None
    scored_rows_seen: NonNegativeInt | None = None
    """How many of the scored rows were in the corpus that `bench adapt` trained the model on."""
    corpus_is_unchecked: bool = False
    """Whether that could not be found out, since the model was adapted on another machine."""


class Result(Written):
    format_version: Literal[1]
    model: ModelInfo
    task: TaskInfo
    settings: Settings
    departures: list[Name]
    """How the run left the protocol. A result with any is never ranked."""
    departure_keys: list[Name] = []
    texts: TextCounts
    device: Name
    versions: dict[Name, Name]
    seconds: dict[Name, float]
    created: Name
    evidence_sha256: Sha256
    lower_layers_sha256: Sha256 | None = None
    """The checksum of the evidence for the layers below the highest, where that was kept."""
    layer_weights: dict[Name, dict[NonNegativeInt, float]] = {}
    """Of a whole model, by source: each layer's mean weight, over a code's rows or at the largest training size."""
    scores: list[Score] = Field(min_length=1)

    @model_validator(mode="before")
    @classmethod
    def _migrate(cls, fields: Any) -> Any:
        return migrated_result(fields)

    @cached_property
    def protocol(self) -> Protocol | None:
        """The result's protocol. None if that is from a later release."""
        return registry.at_version(self.settings.method, self.settings.protocol, self.settings.protocol_version)

    @property
    def method(self) -> Method | None:
        return self.protocol.method if self.protocol else None

    @property
    def is_tuned(self) -> bool:
        return bool(self.method and self.method.trains_model)

    @property
    def probe(self) -> str | None:
        return None if self.is_tuned else self.settings.method

    @property
    def ignores_its_test_file(self) -> bool:
        """Whether it is an `mdl` result on data with a test file.

        MDL is measured on the training labels alone, and so says nothing of the test file.
        """
        has_test_file = self.task.read_from is not None and "test" in self.task.read_from.files
        return has_test_file and self.settings.protocol == "mdl"

    @property
    def is_whole(self) -> bool:
        return self.settings.layers == "whole"

    def is_read_as(self, reading: Reading) -> bool:
        """Whether it stands among whole models, or among single layers. With no layer to choose, it stands in both."""
        return self.is_tuned or self.model.has_one_layer or self.is_whole == (reading == "whole")

    @property
    def has_last_layer(self) -> bool:
        return self.top_layer in (None, self.model.last_layer)

    @property
    def leak(self) -> str | None:
        """Says how the model may have seen the test rows, which rules out any verdict. None if it has not."""
        if self.texts.corpus_is_unchecked:
            return "adapted on a corpus that may hold the test rows"
        seen = self.texts.scored_rows_seen
        return f"adapted on {seen:,} of the test rows" if seen else None

    @property
    def key(self) -> str:
        return result_key(self.model.id, self.model.revision, self.task, self.settings)

    @cached_property
    def top_layer(self) -> int | None:
        return max((score.layer for score in self.scores if score.layer is not None), default=None)

    def score(self, metric: str, train_size: int | None = None) -> Score | None:
        """Returns a metric at the top layer, by default at the largest training size."""
        wanted = metric, self.top_layer, self.settings.train_sizes[-1] if train_size is None else train_size
        return next((score for score in self.scores if (score.metric, score.layer, score.train_size) == wanted), None)


def readings_in(results: Sequence[Result]) -> list[Reading]:
    """Lists the readings that these results must be ranked in. Every command and page opens on the first."""
    if not any(result.is_whole for result in results):
        return ["last"]
    return ["whole"] if all(result.is_read_as("whole") for result in results) else ["whole", "last"]


def result_key(model_id: str, revision: str, task: TaskInfo, settings: Settings) -> str:
    # Without defaults, so that a field added later leaves the keys of stored results as they are.
    parts = [part.model_dump(exclude_defaults=True, exclude={"read_from"}) for part in (task, settings)]
    if settings.method == FIRST_METHODS.get((settings.protocol, settings.protocol_version)):
        parts[1].pop("method", None)
    return digest([model_id, revision, *parts])[:16]


FILE_NAME = "study.json"


class StudyNotes(Written):
    format_version: Literal[1]
    question: str
    figures: list[str]
    """Names without a suffix. The folder may also hold figures of an earlier run."""
    tables: list[Table]
    probe: str = "mlp"
    """The first release had no other probe, and did not write this."""
    answer: list[str] = []
    y_prefix: str = ""
    """What stands before a metric's name where the figures show a change in it."""


def load_notes(folder: Path) -> StudyNotes | None:
    """Reads a study's notes. None for a folder that holds figures alone."""
    path = folder / FILE_NAME
    if not path.is_file():
        return None
    fields = read_versioned(path, 1, "repeat the study that made it, or delete it")
    notes = StudyNotes.parse(fields, str(path))
    if not notes.answer and (answer := first_answer(notes.tables)):
        return notes.model_copy(update={"answer": answer})
    return notes
