"""`bench.embed`."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from bench.api.arguments import Name, as_name
from bench.console import notice
from bench.errors import InputError
from bench.models.resolve import ModelOptions, resolve_source
from bench.runner.options import Options


def embed(
    model: Any,
    texts: Sequence[str],
    precision: str = "auto",
    *,
    revision: str | None = None,
    tokenizer: Name | None = None,
    trust_remote_code: bool = False,
    pooling: str | None = None,
    prefix: str = "",
    chat: bool = False,
    reply: str = "",
    max_tokens: int = 300,
    device: str | None = None,
    batch_tokens: int | None = None,
) -> np.ndarray:
    """The vectors that the probes read: [layer][text][dimension], layer 0 first.

    Where a model's layers differ in width, the outer array holds one array for each layer.

    Args:
        model: One source of vectors, as for `run`.
        texts: A list of strings.
        max_tokens: Cut texts here.
        precision, revision, tokenizer, trust_remote_code, device, batch_tokens: As for `run`.
        pooling, prefix, chat, reply: As for `run`.
    """
    from bench.models.devices import choose_device, full_precision
    from bench.sources.opening import open_embedder

    Options(precision=precision, max_tokens=max_tokens, batch_tokens=batch_tokens)
    listed = [] if isinstance(texts, str) else list(texts)
    if isinstance(texts, str) or not all(isinstance(text, str) for text in listed):
        raise InputError("`texts` must be a list of strings.")
    resolved = resolve_source(
        model, ModelOptions(revision, as_name(tokenizer), trust_remote_code, pooling, prefix or "", chat, reply or "")
    )
    if not resolved.gives_vectors:
        raise InputError(f"{resolved.id} is fitted to a task, so it has no vectors of its own.")
    embedder = open_embedder(resolved, choose_device(device and str(device)), precision, batch_tokens)
    vectors = None
    with full_precision():
        for batch in embedder.encode(listed, None, max_tokens):
            if vectors is None:
                vectors = _room_for(len(listed), embedder.profile.widths)
            for layer, values in zip(vectors, batch.vectors, strict=True):
                layer[batch.positions] = values
    for line in embedder.profile.notices:
        notice(line)
    return _room_for(0, embedder.profile.widths) if vectors is None else vectors


def _room_for(texts: int, widths: Sequence[int]) -> np.ndarray:
    if len(set(widths)) == 1:
        return np.zeros((len(widths), texts, widths[0]), dtype=np.float32)
    return np.fromiter((np.zeros((texts, width), np.float32) for width in widths), dtype=object)
