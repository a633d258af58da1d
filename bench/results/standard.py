"""What a protocol and a card prescribe, how a run can depart from that, and whether a result is official."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from bench.probes.folds import full_size
from bench.probes.registry import Protocol
from bench.results.schema import Result, Settings, TaskInfo
from bench.storage import text_digest
from bench.tasks.card import Card
from bench.tasks.catalog import card_files
from bench.tasks.task import builtin_task

CROSS_VALIDATE_BELOW = 2000
OWN_DATA_SIZES = [50, 100, 200, 400, 800, 1600]
OWN_DATA = "own data"


def is_cross_validated(card: Card, builtin: bool, rows: int) -> bool:
    return not builtin and not card.published and rows < CROSS_VALIDATE_BELOW


@dataclass(frozen=True)
class StandardSettings:
    """The settings of a run that names no option."""

    protocol: Protocol
    card: Card
    task: TaskInfo
    has_guesses: bool = False
    """Whether the source predicts classes without a label, so that its curve starts at 0 under any method."""

    @property
    def max_tokens(self) -> int:
        return self.protocol.max_tokens or self.card.max_tokens

    @property
    def cross_validation(self) -> bool:
        if not is_cross_validated(self.card, self.task.builtin, sum(self.task.splits.values())):
            return False
        # Training a whole model five times over would cost too much.
        return self.protocol.has_curve and not self.protocol.method.trains_model

    @property
    def smallest_sample(self) -> int:
        return 0 if self.has_guesses else self.protocol.method.smallest_sample

    def train_sizes(self, asked: Sequence[int] | None = None) -> list[int]:
        full = full_size(sum(self.task.splits.values())) if self.cross_validation else self.task.splits["train"]
        if not self.protocol.has_curve:
            return [full]
        usual = self.card.train_sizes or ([] if self.task.builtin else OWN_DATA_SIZES)
        smaller = sorted({size for size in asked or [0, *usual] if self.smallest_sample <= size < full})
        # Fine-tuning on every row costs more than all the samples, so naming sizes leaves it out.
        if self.protocol.sizes_stand_alone and asked and max(asked) < full:
            return smaller
        return [*smaller, full]

    def allows_sizes(self, sizes: Sequence[int]) -> bool:
        if self.protocol.sizes_stand_alone:
            return list(sizes) == [size for size in self.train_sizes() if size in sizes]
        return list(sizes) == self.train_sizes()


@dataclass(frozen=True)
class Departure:
    key: str
    """The name that a result stores in `departure_keys`."""
    applies: Callable[[Settings, StandardSettings], object]
    label: Callable[[Settings], str]
    options: Callable[[Settings], list[str]]
    """The words on a command line that ask for it."""
    shows_in_records: bool = False
    """Whether a record's own fields reveal it. If not, the record gets a `variant`."""


def _listed(numbers: Sequence[int]) -> str:
    return ",".join(map(str, numbers))


def _shortened(text: str) -> str:
    return repr(text) if len(text) <= 28 else f"{text[:28]!r}... ({text_digest(text)[:6]})"


def _replaces_the_cards_codebook(settings: Settings, standard: StandardSettings) -> bool:
    if not settings.codebook:
        return False
    from bench.tasks.guesses import codebook_of

    cards_own = codebook_of(standard.card)
    return standard.task.builtin and settings.codebook != (cards_own.digest if cards_own else None)


DEPARTURES = (
    Departure(
        "shuffle_labels",
        lambda settings, _: settings.shuffle_labels,
        lambda _: "shuffled labels",
        lambda _: ["--shuffle-labels"],
    ),
    Departure(
        "max_tokens",
        lambda settings, standard: settings.max_tokens != standard.max_tokens,
        lambda settings: f"max-tokens {settings.max_tokens}",
        lambda settings: ["--max-tokens", str(settings.max_tokens)],
    ),
    Departure(
        "tokenizer",
        lambda settings, _: settings.tokenizer,
        lambda settings: f"tokenizer {settings.tokenizer}",
        lambda settings: ["--tokenizer", str(settings.tokenizer).rsplit("@", 1)[0]],
    ),
    Departure(
        "pooling",
        lambda settings, _: settings.pooling != "mean",
        lambda settings: f"pooling {settings.pooling}",
        lambda settings: ["--pooling", settings.pooling],
    ),
    Departure(
        "prefix",
        lambda settings, _: settings.prefix,
        lambda settings: f"prefix {_shortened(settings.prefix)}",
        lambda settings: ["--prefix", settings.prefix],
    ),
    Departure(
        "chat",
        lambda settings, _: settings.is_chat,
        lambda settings: f"chat, reply {_shortened(settings.reply)}" if settings.reply else "chat",
        lambda settings: ["--chat", *(["--reply", settings.reply] if settings.reply else [])],
    ),
    Departure(
        "control",
        lambda settings, _: settings.control,
        lambda settings: f"control {str(settings.control).rsplit('@', 1)[0]}",
        lambda settings: ["--control", str(settings.control).rsplit("@", 1)[0]],
    ),
    Departure(
        "codebook",
        _replaces_the_cards_codebook,
        lambda settings: f"another codebook {str(settings.codebook)[:6]}",
        lambda _: ["--codebook", "CODEBOOK"],
    ),
    Departure(
        "seeds",
        lambda settings, standard: tuple(settings.seeds) != standard.protocol.seeds,
        lambda _: "other seeds",
        lambda settings: ["--seeds", _listed(settings.seeds)],
        shows_in_records=True,
    ),
    Departure(
        "train_sizes",
        lambda settings, standard: not standard.allows_sizes(settings.train_sizes),
        lambda _: "other training sizes",
        lambda settings: ["--train-sizes", _listed(settings.train_sizes)],
        shows_in_records=True,
    ),
)


def departures_in(settings: Settings, standard: StandardSettings) -> list[Departure]:
    return [departure for departure in DEPARTURES if departure.applies(settings, standard)]


def describe_departures(settings: Settings, standard: StandardSettings) -> list[str]:
    labels = [departure.label(settings) for departure in departures_in(settings, standard)]
    return labels if standard.task.builtin else [*labels, OWN_DATA]


def departures_of(result: Result) -> list[Departure]:
    """Lists the departures that the run recorded. A user's card is not at hand, so they cannot be worked out again."""
    return [departure for departure in DEPARTURES if departure.key in result.departure_keys]


def marks_of(result: Result) -> list[str]:
    """Lists what changes a score's meaning, and would not show in a record's own fields."""
    marks = [departure.label(result.settings) for departure in departures_of(result) if not departure.shows_in_records]
    return [*marks, result.leak] if result.leak else marks


def standard_of(result: Result) -> StandardSettings | None:
    """Returns the standard settings for a result.

    None unless this release has its card and protocol, at their versions.
    """
    if not result.task.builtin or result.task.id not in card_files() or result.protocol is None:
        return None
    card = builtin_task(result.task.id).card
    return (
        StandardSettings(result.protocol, card, result.task, result.model.has_guesses)
        if card.version == result.task.card_version
        else None
    )


def why_unofficial(result: Result) -> str | None:
    """Says why a result cannot stand on a board, or returns None.

    It judges the settings, and not the stored departures.
    """
    if not result.task.builtin:
        return ", ".join(result.departures) or OWN_DATA
    if result.task.id not in card_files():
        return "a task that this version does not have"
    standard = standard_of(result)
    if standard is None:
        return "another card or protocol version"
    if result.settings.model_extra:
        return f"a setting that this version does not know ({', '.join(result.settings.model_extra)})"
    expected = standard.card.expected
    if (
        expected.fingerprint not in (None, result.task.fingerprint)
        or len(result.task.splits) < 3
        or any(getattr(expected, split) not in (None, count) for split, count in result.task.splits.items())
        or (result.task.groups_fingerprint is None) != (not standard.card.group)
    ):
        return "other data"
    if departures := describe_departures(result.settings, standard):
        return ", ".join(departures)
    if result.settings.cross_validation != standard.cross_validation:
        return "cross-validation"
    if result.settings.in_windows or result.settings.tested_classes_only or result.settings.iterative_words:
        return "a rule for a user's own data"
    if result.leak:
        return result.leak
    return None if result.has_last_layer else "no last layer"
