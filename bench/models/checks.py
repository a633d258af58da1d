"""The general check at load time. It tests behaviour, so it also covers architectures not yet written."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from bench.errors import InputError
from bench.models.encoder import Encoder, Tokens

SAMPLE_TEXTS = (
    "Thanks!",
    "The parcel came two days late, but the shop answered every question.",
    "Not later than 90 days after enactment, the Secretary shall submit a report on each grant to Congress.",
    "ran 5k this morning and my legs hurt lol",
    "We met at the town hall to talk about schools, roads and the price of water, and we will meet again in "
    "May, when the council has read the letters that so many of you have taken the time to write.",
)
MIN_VOCABULARY = 5
PADDING_TOLERANCE = {torch.float32: 5e-4, torch.bfloat16: 5e-2}
BF16_TOLERANCE = 0.05


def check_tokenizer(tokenizer: Any, name: str) -> None:
    # Without its files a tokenizer still loads, with only its special tokens, and reads every text alike.
    ordinary = set(tokenizer.get_vocab()) - {*tokenizer.all_special_tokens, *tokenizer.get_added_vocab()}
    if len(ordinary) < MIN_VOCABULARY:
        raise InputError(f"{name} has no usable tokenizer files; name its tokenizer with --tokenizer.")


def sample_tokens(encoder: Encoder) -> list[Tokens]:
    return encoder.tokenize(SAMPLE_TEXTS, 64)


def check_vectors(encoder: Encoder, missing: Sequence[str], name: str) -> list[int]:
    """Refuse a model whose vectors cannot be trusted; otherwise return each layer's width."""
    weights = encoder.network.state_dict()
    # An absent weight is made NaN, so it spoils the vectors if, and only if, they depend on it.
    for key in missing:
        if weights[key].is_floating_point():
            weights[key].fill_(float("nan"))
    tokens = sample_tokens(encoder)
    together = encoder.pool(tokens)
    if not all(np.isfinite(layer).all() for layer in together):
        if needed := [key for key in missing if "pooler" not in key]:
            more = f" and {len(needed) - 4} more" if len(needed) > 4 else ""
            raise InputError(
                f"The checkpoint of {name} lacks weights that the model needs ({', '.join(needed[:4])}{more}); "
                "check that its config.json belongs to these weights."
            )
        raise InputError(f"{name} gives values that are not finite; its weights are damaged.")
    tolerance = PADDING_TOLERANCE[encoder.network.dtype]
    for position in (0, 1):
        for padded, alone in zip(together, encoder.pool([tokens[position]]), strict=True):
            if np.linalg.norm(padded[position] - alone[0]) > tolerance * np.linalg.norm(alone[0]):
                raise InputError(
                    f"{name} gives a text another vector when it is padded, so its scores would depend "
                    "on batching; it cannot be measured."
                )
    return [layer.shape[1] for layer in together]


def close_to_fp32(vectors: Sequence[np.ndarray], exact: Sequence[np.ndarray]) -> bool:
    """Errors count against what tells texts apart, since a large shared offset would hide them."""
    return all(
        np.linalg.norm(layer - truth) <= BF16_TOLERANCE * np.linalg.norm(truth - truth.mean(0))
        for layer, truth in zip(vectors, exact, strict=True)
    )


def bf16_refusal(name: str) -> InputError:
    return InputError(f"{name} strays too far from its fp32 vectors in bf16; use --precision fp32.")
