"""A model's size: as found on loading it, and as estimated from its config before any download."""

from dataclasses import dataclass

from bench.models.identity import Model, read_config


@dataclass(frozen=True)
class Profile:
    """What a result says about a model."""

    architecture: str
    parameters: int
    widths: list[int]
    limit: int | None


@dataclass(frozen=True)
class Size:
    layers: int
    width: int
    inner: int
    vocabulary: int

    @property
    def flops_per_token(self) -> int:
        return 2 * self.layers * self.width * (4 * self.width + 2 * self.inner)

    @property
    def parameters(self) -> int:
        return self.flops_per_token // 2 + self.vocabulary * self.width


def estimate_size(model: Model) -> Size:
    if model.origin == "baseline":
        return Size(0, 768, 0, 0)
    config = read_config(model)
    config |= config.get("text_config") or {}

    def first(default: int, *names: str) -> int:
        return next((config[name] for name in names if isinstance(config.get(name), int)), default)

    width = first(768, "hidden_size", "d_model", "n_embd", "dim")
    return Size(
        first(12, "num_hidden_layers", "encoder_layers", "num_layers", "n_layer", "n_layers"),
        width,
        first(4 * width, "intermediate_size", "d_ff", "encoder_ffn_dim", "ffn_dim", "hidden_dim"),
        first(0, "vocab_size"),
    )
