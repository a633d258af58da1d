"""What every source is asked, and what it answers."""

import typing
from collections.abc import Sequence
from dataclasses import dataclass

from bench.cards.schema import Phrasing
from bench.models.source import Account
from bench.protocols.learning import Subject


def described(name: str, description: str) -> str:
    """A class's description as a text to set beside the others."""
    return f"{name}: {description}" if description else ""


@dataclass(frozen=True)
class Request:
    task: str
    texts: Sequence[str]
    max_tokens: int
    layers: str | list[int] = "last"
    in_windows: bool = False
    """Whether a longer text is read in windows."""
    classes: Sequence[str] = ()
    descriptions: Sequence[str] = ()
    """With a codebook, one for each class; empty for a class that has none."""
    phrasings: Sequence[Phrasing] = ()
    """For `asks:MODEL`, with their words in the order of the classes."""

    @property
    def described_classes(self) -> tuple[str, ...]:
        return tuple(described(name, text) for name, text in zip(self.classes, self.descriptions, strict=False))


class Source(typing.Protocol):
    def read(self, request: Request) -> tuple[Subject, Account]: ...
