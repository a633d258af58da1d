"""The schema of a task card: what it may say, and what is refused."""

import math
from itertools import combinations
from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, PositiveInt, model_validator

from bench.schema import OneOrMore, Schema
from bench.tables.cells import _ANY_CASE, Sha256, TableSource

SPLITS = ("train", "validation", "test")
DEFAULT_MAX_TOKENS = 300
PHRASINGS = 3
Role = Literal["sociodemographic", "control", "tess", "coding", "synthetic", "other"]


class Range(Schema):
    """The numbers strictly between two bounds."""

    above: float | None = None
    below: float | None = None

    @property
    def bounds(self) -> tuple[float, float]:
        return -math.inf if self.above is None else self.above, math.inf if self.below is None else self.below


class Label(Schema):
    column: str
    classes: list[str] | None = None
    ranges: dict[str, Range] | None = None
    missing: OneOrMore[str] = []
    """Values that stand for no label, such as NA."""
    meanings: dict[str, str] = {}
    descriptions: dict[str, str] = {}
    """The codebook, where it is not `meanings`: a statement that is true of each class's texts."""
    votes: list[str] = []
    """A column for each coder, of which `column` is the first."""
    coder: str | None = None
    """Where each coder has a row of their own: the column that names them."""
    separator: str | None = Field(None, min_length=1, max_length=10)
    """Where a cell can hold several labels: what stands between them."""
    columns: list[str] = []
    """Where each label has a column of 0 and 1: those columns, of which `column` is the first."""

    @property
    def is_several(self) -> bool:
        return bool(self.separator or self.columns)

    @model_validator(mode="after")
    def _is_one_rule(self) -> Self:
        if self.votes and (self.coder or self.column not in self.votes):
            raise ValueError("'votes' must list 'column' too, and takes no 'coder'")
        if self.columns and (self.votes or self.separator or self.column not in self.columns):
            raise ValueError("'columns' must list 'column' too, and takes no 'votes' or 'separator'")
        if self.is_several and self.ranges:
            raise ValueError("several labels take no 'ranges'")
        named = [
            name.strip().casefold() for name in (*(self.votes or self.columns or [self.column]), self.coder) if name
        ]
        if len(set(named)) < len(named):
            raise ValueError(
                "the columns of labels and of coders must all be different, in more than their letter case"
            )
        if self.classes and self.ranges:
            raise ValueError("give 'classes' or 'ranges', not both")
        for (name, first), (other, second) in combinations((self.ranges or {}).items(), 2):
            if max(first.bounds[0], second.bounds[0]) < min(first.bounds[1], second.bounds[1]):
                raise ValueError(f"the ranges '{name}' and '{other}' overlap")
        return self


class Filter(Schema):
    column: str
    equals: str | None = None
    one_of: OneOrMore[str] | None = None
    none_of: OneOrMore[str] | None = None
    words_below: PositiveInt | None = None

    @model_validator(mode="after")
    def _is_one_test(self) -> Self:
        tests = (self.equals, self.one_of, self.none_of, self.words_below)
        if sum(test is not None for test in tests) != 1:
            raise ValueError("give one of 'equals', 'one_of', 'none_of' and 'words_below'")
        return self


class Expected(Schema):
    rows: PositiveInt | None = None
    train: PositiveInt | None = None
    validation: PositiveInt | None = None
    test: PositiveInt | None = None
    fingerprint: Sha256 | None = None


class Consent(Schema):
    """Terms that a user must accept before a download."""

    name: str = Field(pattern=r"^[a-z0-9-]+$")
    url: str = Field(pattern=r"^https?://")


class Attribute(Schema):
    """Something about an author that several tasks ask for, each under its own class names."""

    name: str
    classes: dict[str, str] = Field(min_length=2, max_length=2)
    """This task's own name for each class, under the name that those tasks share."""


class Phrasing(Schema):
    """One way to ask a model about a text's author."""

    question: str
    reply: str
    """How a decoder's reply is begun. An encoder-decoder begins with the word itself."""
    words: dict[str, str] = Field(min_length=2, max_length=2)
    """The answer that means each class. Where the card has an attribute, the classes have that attribute's names."""
    reply_alone: bool = False
    """Whether a decoder gets no question, so that the reply follows the text as it would in a conversation."""


class Card(Schema):
    id: str = Field(min_length=1, max_length=200)
    version: PositiveInt = 1
    title: str = ""
    description: str = ""
    role: Annotated[Role, _ANY_CASE] = "other"
    collected: str = ""
    """Who gathered the texts, and who gave them their labels."""
    citation: str = ""
    link: str | None = Field(None, pattern=r"^https?://")
    terms: str = ""
    consent: Consent | None = None
    hub_names: list[str] = []
    corpus: str = ""
    """Where its texts come from. Tasks of one corpus are left out together, to see whether a rank holds."""
    same_texts_as: str | None = None
    """Another task whose texts include this one's, though in other files."""
    attribute: Attribute | None = None
    phrasings: list[Phrasing] = []
    """The questions that `asks:MODEL` puts to a model."""
    caveat: str = ""
    """Why a score may not mean what it seems to. It is shown with the task's scores."""
    sources: list[TableSource] = Field(min_length=1)
    text: OneOrMore[str] = Field(min_length=1, max_length=2)
    label: Annotated[Label, BeforeValidator(lambda rule: {"column": rule} if isinstance(rule, str) else rule)]
    group: str | list[str] | None = None
    random_sample: bool = False
    """Whether the rows were drawn at random from a corpus. A sheet from `bench sample` says so itself."""
    id_column: str | None = None
    """Says which row of the corpus each row is. Rows with one id are several coders' votes."""
    filters: list[Filter] = []
    subsample: PositiveInt | None = None
    validation_share: float = Field(0.1, gt=0, lt=0.9)
    max_tokens: PositiveInt = DEFAULT_MAX_TOKENS
    train_sizes: list[PositiveInt] = []
    mean_characters: PositiveInt = 200
    """About how long a text is, for the plan of a run whose data are not downloaded yet."""
    expected: Expected = Expected()

    @model_validator(mode="after")
    def _is_coherent(self) -> Self:
        if not any(source.split == "train" for source in self.sources):
            raise ValueError("one source must have 'split: train'")
        columns = [name.strip().lower() for name in (*self.text, self.label.column)]
        if len(set(columns)) < len(columns):
            raise ValueError("the text and label columns must all be different")
        if len(self.phrasings) not in (0, PHRASINGS):
            raise ValueError(f"give {PHRASINGS} phrasings, or none")
        return self

    @property
    def codebook(self) -> dict[str, str]:
        return self.label.descriptions or self.label.meanings

    @property
    def group_columns(self) -> list[str]:
        return [self.group] if self.group and isinstance(self.group, str) else list(self.group or ())

    @property
    def kept_labels(self) -> list[str]:
        return [name for test in self.filters if test.column == self.label.column for name in test.one_of or ()]

    @property
    def text_source(self) -> str:
        """A key that is equal for cards that read the same texts, such as one set of reviews' age and gender."""
        # Keeping or leaving out some classes leaves the texts largely the same.
        filters = [test for test in self.filters if not (test.one_of or test.none_of)]
        return repr(([source.file or source.dataset for source in self.sources], self.text, filters))

    @property
    def published(self) -> set[str]:
        """The splits that are kept as their files give them."""
        given: set[str] = {source.split for source in self.sources}
        return given if len(given) == len(SPLITS) else given - {"train"}
