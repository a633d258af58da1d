"""A run's options, from the strings of a command line or the values of a Python call."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bench.errors import InputError
from bench.protocols import registry
from bench.results.numbers import Numbers, parse_layers, parse_numbers
from bench.results.schema import Layers


@dataclass(frozen=True)
class Options:
    """None stands for what the protocol or the card says."""

    protocols: tuple[str, ...] = tuple(registry.probing_names())
    probe: str = registry.newest_probe()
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
            registry.with_probe(protocol, self.probe)
        if self.precision not in ("auto", "fp32", "bf16"):
            raise InputError(f"--precision is auto, fp32 or bf16, not '{self.precision}'.")
        for name, value in (("--max-tokens", self.max_tokens), ("--batch-tokens", self.batch_tokens)):
            if value is not None and value < 1:
                raise InputError(f"{name} must be at least 1.")
        if self.train_sizes and self.train_sizes[0] < 2:
            raise InputError("--train-sizes must be at least 2.")


def parse_options(
    protocols: Iterable[Any] = (),
    layers: Numbers = "last",
    seeds: Numbers | None = None,
    train_sizes: Numbers | None = None,
    output: Any = "results",
    probe: str | None = None,
    **plain: Any,
) -> Options:
    return Options(
        protocols=tuple(dict.fromkeys(protocols)) or Options.protocols,
        probe=registry.check_probe(probe) if probe else Options.probe,
        layers=parse_layers(layers),
        seeds=None if seeds is None else parse_numbers(seeds, "--seeds"),
        train_sizes=None if train_sizes is None else parse_numbers(train_sizes, "--train-sizes"),
        output=Path(output).expanduser(),
        **plain,
    )
