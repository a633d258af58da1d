"""A model's size, from its config, before its weights are downloaded."""

from dataclasses import dataclass
from typing import Any

from bench.models.files import local_file, read_config
from bench.models.identity import Model
from bench.storage import remembered


@dataclass(frozen=True)
class Size:
    """What one token passes through, which is enough to estimate time. Memory needs `count_parameters`."""

    layers: int
    width: int
    inner: int
    vocabulary: int
    gated: bool = False

    @property
    def flops_per_token(self) -> int:
        return 2 * self.layers * self.width * (4 * self.width + (3 if self.gated else 2) * self.inner)

    @property
    def parameters(self) -> int:
        return self.flops_per_token // 2 + self.vocabulary * self.width


def estimate_size(model: Model) -> Size:
    model = model.base or model
    if not _has_config(model):
        # Static word vectors, which have no layers to run.
        return Size(0, 256, 0, 30_000)
    config = read_config(model)
    if config.get("model_type") == "model2vec":
        return Size(0, config.get("hidden_dim", 256), 0, 30_000)
    config |= config.get("text_config") or {}

    def first(default: int, *names: str) -> int:
        return next((config[name] for name in names if isinstance(config.get(name), int)), default)

    width = first(768, "hidden_size", "d_model", "n_embd", "dim")
    return Size(
        first(12, "num_hidden_layers", "encoder_layers", "num_layers", "n_layer", "n_layers"),
        width,
        first(1, "num_experts_per_tok")
        * first(
            4 * width, "moe_intermediate_size", "intermediate_size", "d_ff", "encoder_ffn_dim", "ffn_dim", "hidden_dim"
        ),
        first(0, "vocab_size"),
        gated=config.get("hidden_act") == "silu" or config.get("model_type") == "modernbert",
    )


def without_weights(config: Any, auto_class: str = "AutoModel", **options: Any) -> Any:
    """The network on torch's meta device, where it takes no memory."""
    import torch
    import transformers

    with torch.device("meta"):
        return getattr(transformers, auto_class).from_config(config, **options)


def count_parameters(model: Model) -> int:
    """All that loading holds, a decoder and every expert included."""
    model = model.base or model
    if not _has_config(model):
        return estimate_size(model).parameters

    def count() -> int:
        import transformers

        transformers.logging.set_verbosity_error()
        try:
            config = transformers.AutoConfig.from_pretrained(local_file(model, "config.json"), trust_remote_code=False)
            return sum(weight.numel() for weight in without_weights(config, trust_remote_code=False).parameters())
        except Exception:
            # It has code of its own, or a flaw that loading will explain.
            return estimate_size(model).parameters

    return remembered("models", ["parameters", read_config(model)], count)


def _has_config(model: Model) -> bool:
    return "config.json" in dict(model.files)


def copies_that_fit(model: Model, device: Any) -> float:
    """How many times the model's fp32 weights fit in the device's memory, beside everything else."""
    from bench.models.devices import SHARE_FOR_WEIGHTS, total_memory

    return SHARE_FOR_WEIGHTS * total_memory(device) / (4 * count_parameters(model))
