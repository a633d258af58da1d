"""Corrections to how some models' vectors are made.

A correction that applies to a model is named in its cache key and its results' keys, so that nothing made before it
counts as done. Every other model keeps its keys. To correct some models' vectors, add a line to `FIXES`.
"""

from collections.abc import Callable

from bench.models.files import ADAPTER_CONFIG, local_file, weight_files
from bench.models.identity import Model

BYTE_FALLBACK = "byte-fallback"


def _spells_with_bytes(model: Model) -> bool:
    """Whether its tokenizer is DeBERTa's kind, and has a piece for each byte."""
    owner = tokenizer_owner(model)
    if "spm.model" not in dict(owner.files):
        return False
    content = local_file(owner, "spm.model").read_bytes()
    return b"<0x00>" in content and b"<0xFF>" in content


def _has_adapter_beside_weights(model: Model) -> bool:
    return ADAPTER_CONFIG in dict(model.files) and bool(weight_files(dict(model.files)))


FIXES: dict[str, Callable[[Model], bool]] = {
    BYTE_FALLBACK: _spells_with_bytes,
    "adapter-applied": _has_adapter_beside_weights,
    "prefix-as-prompt": lambda model: model.pooling == "model" and bool(model.prefix),
}


def tokenizer_owner(model: Model) -> Model:
    """An adapter brings a tokenizer only if it changed its base's."""
    if model.tokenizer:
        return model.tokenizer
    return model.base if model.base and "tokenizer_config.json" not in dict(model.files) else model


def fixes_for(model: Model) -> tuple[str, ...]:
    return tuple(name for name, applies in FIXES.items() if applies(model))
