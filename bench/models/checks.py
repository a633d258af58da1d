"""Checks at load time that a model's vectors can be trusted.

The checks test behaviour, so they also cover architectures not yet written.
"""

import re
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import torch

from bench.errors import InputError
from bench.models.encoder import ANY_LENGTH, Encoder, starts_after_first_block
from bench.models.kernels import Kernel
from bench.models.tokens import Tokens
from bench.models.unpadded import UnpaddedStack, stack_for

SAMPLE_TEXTS = (
    "Thanks!",
    "The parcel came two days late, but the shop answered every question.",
    "Not later than 90 days after enactment, the Secretary shall submit a report on each grant to Congress.",
    "ran 5k this morning and my legs hurt lol",
    "We met at the town hall to talk about schools, roads and the price of water, and we will meet again in "
    "May, when the council has read the letters that so many of you have taken the time to write.",
)
MIN_VOCABULARY = 5
PADDING_TOLERANCE = {torch.float32: 5e-4, torch.bfloat16: 5e-2, torch.float16: 5e-2}
BF16_TOLERANCE = 0.05
UNPADDED_TOLERANCE = 1e-4
LONG_TEXT_TOKENS = 300
QUANTISATION_PART = re.compile(
    r"weight[._](scale|zero_point|absmax|packed|quant)|[._](scale_weight|scales|qweight|SCB)$"
)


def check_tokenizer(tokenizer: Any, name: str) -> None:
    # Without its files a tokenizer still loads, with only its special tokens, and reads every text alike.
    ordinary = set(tokenizer.get_vocab()) - {*tokenizer.all_special_tokens, *tokenizer.get_added_vocab()}
    if len(ordinary) < MIN_VOCABULARY:
        raise InputError(f"{name} has no usable tokenizer files; name its tokenizer with --tokenizer.")


def sample_tokens(encoder: Encoder) -> list[Tokens]:
    return encoder.tokenize(SAMPLE_TEXTS, ANY_LENGTH)


def check_vectors(encoder: Encoder, missing: Sequence[str], name: str) -> list[int]:
    """Refuses a model whose vectors cannot be trusted. Returns each layer's width."""
    weights = encoder.network.state_dict() if missing else {}
    # An absent weight is made NaN, so it spoils the vectors if, and only if, they depend on it.
    for key in missing:
        if weights[key].is_floating_point():
            weights[key].fill_(float("nan"))
    # An offloaded weight cannot be made NaN, so there any absence counts.
    offloaded = any(weights[key].is_meta and "pooler" not in key for key in missing)
    tokens = sample_tokens(encoder)
    together = [] if offloaded else encoder.pool(tokens)
    if offloaded or not all(np.isfinite(layer).all() for layer in together):
        if needed := [key for key in missing if "pooler" not in key]:
            more = f" and {len(needed) - 4} more" if len(needed) > 4 else ""
            raise InputError(
                f"The checkpoint of {name} lacks weights that the model needs ({', '.join(needed[:4])}{more}); "
                "check that its config.json belongs to these weights."
            )
        raise InputError(f"{name} gives values that are not finite; its weights are damaged.")
    tolerance = PADDING_TOLERANCE.get(encoder.network.dtype, PADDING_TOLERANCE[torch.float32])
    for position in (0, 1):
        for padded, alone in zip(together, encoder.pool([tokens[position]]), strict=True):
            if np.linalg.norm(padded[position] - alone[0]) > tolerance * np.linalg.norm(alone[0]):
                raise InputError(
                    f"{name} gives a text another vector when it is padded, so its scores would depend "
                    "on batching; it cannot be measured."
                )
    return [layer.shape[1] for layer in together]


@torch.no_grad()
def agreeing_stack(encoder: Encoder) -> type[UnpaddedStack] | None:
    """Returns the fast path for this network, if there is one and it gives the network's own figures.

    It is tried on short texts at every layer, and on a long one at the second.
    """
    stack = stack_for(encoder.network) if encoder.device.type == "cpu" else None
    if stack is None:
        return None
    short = sample_tokens(encoder)[:2]
    long = encoder.tokenize([" ".join(SAMPLE_TEXTS * 4)], max(LONG_TEXT_TOKENS, len(short[1])))

    def vectors() -> list[np.ndarray]:
        return encoder.pool(short) + encoder.pool(long, [min(2, encoder.network.config.num_hidden_layers)])

    own = vectors()
    try:
        encoder.unpadded = stack(encoder.network, Kernel())
        agrees = all(
            np.linalg.norm(layer - truth) <= UNPADDED_TOLERANCE * np.linalg.norm(truth)
            for layer, truth in zip(vectors(), own, strict=True)
        )
        return stack if agrees else None
    except (AttributeError, IndexError, KeyError, RuntimeError, TypeError, ValueError):
        # Another release of transformers may have renamed or reshaped a part.
        return None
    finally:
        encoder.unpadded = None


def check_not_quantised(unused: Iterable[str], name: str) -> None:
    """Refuses a checkpoint whose quantisation scales would be dropped.

    Quantised weights are meaningless without their scales, which transformers drops unless it knows the scheme.
    """
    if scales := sorted(key for key in unused if QUANTISATION_PART.search(key)):
        raise InputError(
            f"{name} is quantised in a way that this transformers does not load ({scales[0]} would be dropped), "
            "so its vectors would be wrong; use the unquantised checkpoint."
        )


def check_blocks_use_their_weights(body: Any, encoder: Any, unused: Iterable[str], name: str) -> None:
    """Refuses a checkpoint with a weight that a block would leave unused, since that block computes something else.

    An unused head is harmless.
    """
    stacks = [module for module in encoder.modules() if isinstance(module, torch.nn.ModuleList)]
    blocks = tuple(
        f"{prefix}{path}.{number}."
        for path, module in body.named_modules()
        if module in stacks
        for number in range(len(module))
        for prefix in ("", f"{body.base_model_prefix}.")
    )
    if dropped := sorted(key for key in unused if key.startswith(blocks) and key.endswith(".weight")):
        raise InputError(
            f"The checkpoint of {name} has weights inside its blocks that this transformers would leave unused "
            f"({dropped[0]}), so its vectors would be wrong. Make them with a release that supports the model, and "
            "pass them as an .npz file."
        )


@torch.no_grad()
def layer_notices(encoder: Encoder, name: str) -> list[str]:
    """Returns a notice if layer 0 is not the embeddings, and another if the last layer is not the model's output."""
    forward = encoder.forward_pass(sample_tokens(encoder)[:1])
    notices = []
    output = forward(output_hidden_states=True)
    final = getattr(output, "last_hidden_state", None)
    last = output.hidden_states[-1]
    if starts_after_first_block(encoder.network, forward, output.hidden_states):
        notices.append(f"In {name}, layer 0 is the first block's output, not the embeddings; layer N is block N + 1's.")
    if final is not None and final.shape == last.shape and not torch.allclose(final.to(last), last, atol=1e-5):
        notices.append(f"In {name}, the last layer is the last block's output before the model's final norm.")
    return notices


def close_to_fp32(vectors: Sequence[np.ndarray], exact: Sequence[np.ndarray]) -> bool:
    """Whether vectors are close to fp32's.

    The error is compared with the spread between texts, since a large offset that all vectors share would hide it.
    """
    return all(
        np.linalg.norm(layer - truth) <= BF16_TOLERANCE * np.linalg.norm(truth - truth.mean(0))
        for layer, truth in zip(vectors, exact, strict=True)
    )


def bf16_refusal(name: str) -> InputError:
    return InputError(f"{name} strays too far from its fp32 vectors in bf16; use --precision fp32.")
