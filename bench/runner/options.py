"""A run's options, from the strings of a command line or the values of a Python call."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, get_args

from bench.errors import InputError, suggestion
from bench.results.schema import Layers, Protocol

MAX_LISTED = 1000
Numbers = str | int | Iterable[int]


@dataclass(frozen=True)
class Options:
    """None stands for what the protocol or the card says."""

    protocols: tuple[Protocol, ...] = ("classic", "mdl")
    layers: Layers = "last"
    seeds: list[int] | None = None
    train_sizes: list[int] | None = None
    max_tokens: int | None = None
    shuffle_labels: bool = False
    device: str | None = None
    precision: str = "auto"
    batch_tokens: int | None = None
    output: Path = Path("results")
    strict: bool = False

    def __post_init__(self) -> None:
        for protocol in self.protocols:
            if protocol not in get_args(Protocol):
                hint = suggestion(protocol, get_args(Protocol))
                raise InputError(f"There is no protocol '{protocol}'; use classic, mdl or finetune.{hint}")
        if self.precision not in ("auto", "fp32", "bf16"):
            raise InputError(f"--precision is auto, fp32 or bf16, not '{self.precision}'.")
        for name, value in (("--max-tokens", self.max_tokens), ("--batch-tokens", self.batch_tokens)):
            if value is not None and value < 1:
                raise InputError(f"{name} must be at least 1.")
        if self.train_sizes and self.train_sizes[0] < 2:
            raise InputError("--train-sizes must be at least 2.")


def parse_numbers(given: Numbers, option: str) -> list[int]:
    """`0-4`, `1,6,12` or a list, sorted and without repeats."""
    text = str(given) if isinstance(given, str) or not isinstance(given, Iterable) else ",".join(map(str, given))
    numbers: set[int] = set()
    for part in re.split(r"\s*,\s*|\s+", re.sub(r"\s*-\s*", "-", text).strip(", ")):
        span = re.fullmatch(r"(\d{1,9})(?:-(\d{1,9}))?", part)
        listed = range(int(span[1]), int(span[2] or span[1]) + 1) if span else range(0)
        if not listed:
            raise InputError(f"{option} takes whole numbers such as 1,6,12 or 0-4, not '{text}'.")
        if len(numbers) + len(listed) > MAX_LISTED:
            raise InputError(f"{option} lists more than the limit of {MAX_LISTED:,} numbers.")
        numbers.update(listed)
    return sorted(numbers)


def parse_options(
    protocols: Iterable[Any] = (),
    layers: Numbers = "last",
    seeds: Numbers | None = None,
    train_sizes: Numbers | None = None,
    output: Any = "results",
    **plain: Any,
) -> Options:
    word: Any = str(layers).lower()
    return Options(
        protocols=tuple(dict.fromkeys(protocols)) or Options.protocols,
        layers=word if word in ("last", "all") else parse_numbers(layers, "--layers (last, all or numbers)"),
        seeds=None if seeds is None else parse_numbers(seeds, "--seeds"),
        train_sizes=None if train_sizes is None else parse_numbers(train_sizes, "--train-sizes"),
        output=Path(output).expanduser(),
        **plain,
    )
