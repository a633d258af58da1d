"""A run's options, from the strings of a command line or the values of a Python call."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bench.data.codebook import Codebook, read_codebook
from bench.errors import InputError
from bench.methods import registry
from bench.methods.codebook import METHOD as CODEBOOK
from bench.models.identity import Model
from bench.models.resolve import ModelOptions, resolve_source
from bench.results.numbers import Numbers, parse_layers, parse_numbers
from bench.results.schema import Layers


@dataclass(frozen=True)
class Options:
    """None stands for what the protocol or the card says."""

    protocols: tuple[str, ...] = ()
    probe: str = registry.DEFAULT_PROBE
    layers: Layers | None = None
    seeds: list[int] | None = None
    train_sizes: list[int] | None = None
    max_tokens: int | None = None
    shuffle_labels: bool = False
    device: str | None = None
    precision: str = "auto"
    batch_tokens: int | None = None
    output: Path = Path("results")
    strict: bool = False
    codebook: Codebook | None = None
    control: Model | None = None
    adds_whole: bool = True
    """Whether `all` layers bring the whole model with them. A study of layers has no use for it."""

    @property
    def protocol_names(self) -> Sequence[str]:
        return self.protocols or registry.probing_names(self.probe)

    def __post_init__(self) -> None:
        for protocol in self.protocols:
            registry.with_probe(protocol, self.probe)
        if self.layers == "whole" and not registry.probes()[self.probe].learner:
            raise InputError(f"--probe {self.probe} reads one layer at a time; use --layers last, all or numbers.")
        if self.precision not in ("auto", "fp32", "bf16"):
            raise InputError(f"--precision is auto, fp32 or bf16, not '{self.precision}'.")
        for name, value in (("--max-tokens", self.max_tokens), ("--batch-tokens", self.batch_tokens)):
            if value is not None and value < 1:
                raise InputError(f"{name} must be at least 1.")
        if self.control and self.control.asks:
            raise InputError(f"{self.control.name} is scored once for each phrasing, so it cannot be a --control.")
        if self.codebook and not registry.probes()[self.probe].reads_codebook:
            raise InputError(f"--probe {self.probe} reads no codebook; leave out one of the two options.")


def parse_options(
    protocols: Iterable[Any] = (),
    layers: Numbers | None = None,
    seeds: Numbers | None = None,
    train_sizes: Numbers | None = None,
    output: Any = "results",
    probe: str | None = None,
    codebook: Any = None,
    codebook_encoding: str | None = None,
    models: Sequence[Model] = (),
    control: Any = None,
    **plain: Any,
) -> Options:
    needs_codebook = codebook is not None or any(member.entails for model in models for member in model.members)
    return Options(
        protocols=tuple(dict.fromkeys(protocols)),
        probe=registry.check_probe(probe or (CODEBOOK.name if needs_codebook else registry.DEFAULT_PROBE)),
        codebook=None if codebook is None else read_codebook(codebook, codebook_encoding),
        control=None if control is None else resolve_source(control, ModelOptions()),
        layers=None if layers is None else parse_layers(layers),
        seeds=None if seeds is None else parse_numbers(seeds, "--seeds"),
        train_sizes=None if train_sizes is None else parse_numbers(train_sizes, "--train-sizes"),
        output=Path(output).expanduser(),
        **plain,
    )
