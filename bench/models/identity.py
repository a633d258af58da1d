"""Says exactly which model is meant: a Hub commit, a folder's content, a baseline, a user's values, or several joined.

It also holds the options that say how a model is read, such as its chat template.
"""

from dataclasses import dataclass, field
from datetime import date
from typing import TYPE_CHECKING, Any, Literal

from bench.errors import InputError, first_line

if TYPE_CHECKING:
    from bench.models.arrays import KnownByVectors


TEMPLATE_DATE = date(2025, 1, 1)
"""What a template gets for today's date, so that a score is the same on every day."""
DATE_CODES = {f"%{code}": TEMPLATE_DATE.strftime(f"%{code}") for code in "aAbBcdeDFHIjmMpSTuwxXyY"} | {
    "%-d": "1",
    "%-m": "1",
}
# Templates get the date from `strftime_now`. transformers lets only plain data be passed in, so a macro overrides it.
FIXED_CLOCK = (
    "{% macro strftime_now(format) %}{% set date = namespace(text=format) %}{% for code, value in date_codes.items() %}"
    "{% set date.text = date.text | replace(code, value) %}{% endfor %}{{ date.text }}{% endmacro %}\n"
)


@dataclass(frozen=True)
class Chat:
    template: str
    reply: str = ""
    """The first words of the model's own turn."""

    def render(self, tokenizer: Any, text: str) -> str:
        messages = [{"role": "user", "content": text}]
        if self.reply:
            messages.append({"role": "assistant", "content": self.reply})
        try:
            return tokenizer.apply_chat_template(
                messages,
                chat_template=FIXED_CLOCK + self.template,
                tokenize=False,
                add_generation_prompt=not self.reply,
                continue_final_message=bool(self.reply),
                date_codes=DATE_CODES,
            )
        except Exception as error:
            # A template is a program, and can fail in any way.
            raise InputError(
                f"The model's chat template fails on a user's turn ({first_line(error)[:200]})."
            ) from error


def no_template(name: str) -> InputError:
    return InputError(
        f"{name} has no chat template, so --chat cannot apply to it; name a chat model, or leave that out."
    )


TFIDF = "baseline:tfidf"
TYPING = "baseline:typing"
LENGTH = "baseline:length"
MAJORITY = "baseline:majority"
BASELINES = (TFIDF, TYPING, LENGTH, MAJORITY)
BASELINE_REVISION = "1"
UNTRAINED = "random:"
ENTAILS = "entails:"
ASKS = "asks:"
COLUMN = "column:"
COMMIT = r"[0-9a-f]{40}"
HUB_ID = r"[A-Za-z0-9_][A-Za-z0-9_.-]*(/[A-Za-z0-9_][A-Za-z0-9_.-]*)?"
POOLINGS = ("mean", "first", "last", "model")

Origin = Literal["hub", "folder", "baseline", "vectors", "column", "joined"]


@dataclass(frozen=True)
class Model:
    id: str
    revision: str
    origin: Origin
    location: str = ""
    files: dict[str, int] = field(default_factory=dict, hash=False)
    """The names and sizes of the files that loading needs."""
    tokenizer: "Model | None" = None
    trust_remote_code: bool = False
    fixes: tuple[str, ...] = ()
    """The corrections that apply to its vectors. See `FIXES` in `bench.models.files`."""
    base: "Model | None" = None
    """The model that this one's files adapt."""
    pooling: str = "mean"
    prefix: str = ""
    chat: Chat | None = None
    alias: str | None = None
    """A name that the user gave the run."""
    vectors: "KnownByVectors | None" = field(default=None, repr=False)
    file_sha256: str | None = None
    parts: "tuple[Model, ...]" = ()
    """The sources that `A+B` joins."""
    column: Any = field(default=None, repr=False, compare=False)
    """For `column:NAME`: the column's values for a task's rows, once those are known."""

    @property
    def members(self) -> "tuple[Model, ...]":
        return self.parts or (self,)

    @property
    def entails(self) -> bool:
        return self.is_checkpoint and self.id.startswith(ENTAILS)

    @property
    def asks(self) -> bool:
        return self.is_checkpoint and self.id.startswith(ASKS)

    @property
    def gives_vectors(self) -> bool:
        """Whether it is one source with a vector for each text, at each of its layers."""
        return self.origin == "vectors" or (self.is_checkpoint and not self.entails and not self.asks)

    @property
    def has_layers(self) -> bool:
        """Whether it has several layers. A source that is known by its vectors can tell only once it has given some."""
        if self.parts:
            return any(part.has_layers for part in self.parts)
        if self.vectors:
            return len(self.vectors.profile.widths) > 1
        return self.gives_vectors and self.pooling != "model"

    @property
    def has_guesses(self) -> bool:
        """Whether it says something about the classes before it has seen a label."""
        return any(member.entails or member.is_column for member in self.members)

    @property
    def is_column(self) -> bool:
        return self.origin == "column"

    @property
    def commit(self) -> str:
        """Its commit on the Hub. Empty for any other source."""
        return self.revision if self.origin == "hub" else ""

    @property
    def name(self) -> str:
        return self.alias or self.id

    @property
    def untrained(self) -> bool:
        return self.id.startswith(UNTRAINED)

    @property
    def is_checkpoint(self) -> bool:
        """Whether sociobench loads its weights, and so chooses their precision and can train them."""
        return self.origin in ("hub", "folder")

    @property
    def is_baseline(self) -> bool:
        return self.origin == "baseline"

    @property
    def tokenizer_name(self) -> str | None:
        return f"{self.tokenizer.id}@{self.tokenizer.revision}" if self.tokenizer else None

    @property
    def base_name(self) -> str | None:
        return f"{self.base.id}@{self.base.revision}" if self.base else None

    @property
    def key(self) -> list[Any]:
        """Everything about it that changes a vector. Later parts count only where they differ from the default."""
        key: list[Any] = [self.id, self.revision, self.tokenizer_name, self.trust_remote_code, *self.fixes]
        if self.base or self.prefix or self.pooling != "mean":
            key.append([self.base_name, self.pooling, self.prefix])
        if self.chat:
            key.append(["chat", self.chat.template, self.chat.reply])
        return key


MAX_PREFIX = 2000


@dataclass(frozen=True)
class ModelOptions:
    """The options that say how a model is read. They apply to every model of a run."""

    revision: str | None = None
    tokenizer: str | None = None
    trust_remote_code: bool = False
    pooling: str | None = None
    prefix: str = ""
    chat: bool = False
    reply: str = ""

    def __post_init__(self) -> None:
        if self.pooling not in (None, *POOLINGS):
            raise InputError(f"--pooling is {', '.join(POOLINGS)}, not '{self.pooling}'.")
        for option, words in (("--prefix", self.prefix), ("--reply", self.reply)):
            if len(words) > MAX_PREFIX:
                raise InputError(f"{option} is over the limit of {MAX_PREFIX:,} characters.")
        if self.reply and not self.chat:
            raise InputError("--reply begins the model's turn in a chat; add --chat.")
        if self.chat and self.pooling in ("first", "model"):
            raise InputError("With --chat, --pooling is mean, for the user's tokens, or last, for the template's last.")
