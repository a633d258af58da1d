"""Loads a model and its tokenizer, and lets through only what passes the general check."""

from pathlib import Path
from typing import Any

import torch
import transformers

from bench.errors import BenchError, InputError, first_line
from bench.models.checks import check_tokenizer, check_vectors
from bench.models.devices import is_out_of_memory
from bench.models.encoder import Encoder
from bench.models.identity import Model, local_folder
from bench.models.size import Profile
from bench.models.tess import is_tess, load_tess, untrained_tess

UNTRAINED_SEED = 0
_OWN_CODE = "{} runs code of its own; read it, then pass --trust-remote-code."


def load_encoder(model: Model, device: torch.device, dtype: torch.dtype) -> tuple[Encoder, Profile]:
    folder = local_folder(model)
    tokenizer_folder = local_folder(model.tokenizer) if model.tokenizer else folder
    # Its report of missing weights would only alarm: the check below decides.
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    try:
        config = transformers.AutoConfig.from_pretrained(folder, trust_remote_code=model.trust_remote_code)
        if "AutoModel" in getattr(config, "auto_map", ()) and not model.trust_remote_code:
            # Its code may compute something else from the same weights, which no check here could see.
            raise InputError(_OWN_CODE.format(model.id))
        tokenizer = _load_tokenizer(model, tokenizer_folder)
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(UNTRAINED_SEED)
            whole, missing = _load_network(model, folder, config, dtype)
        network = whole.get_encoder() if _has_two_halves(whole) else whole
        absent = {weight.data_ptr() for name, weight in whole.state_dict().items() if name in missing}
        missing = [name for name, weight in network.state_dict().items() if weight.data_ptr() in absent]
        parameters = sum(
            weight.numel()
            for name, weight in network.named_parameters()
            if name not in missing and not name.startswith("pooler.")
        )
        encoder = Encoder(network.to(device).eval(), tokenizer, _length_limit(network, tokenizer))
        widths = check_vectors(encoder, missing, model.id)
        architecture = "encoder-decoder" if network is not whole else _direction(encoder)
    except BenchError:
        raise
    except Exception as error:
        # A stranger's checkpoint can fail inside transformers in any way at all.
        raise _explained(model, error) from error
    return encoder, Profile(architecture, parameters, widths, encoder.limit)


def _load_tokenizer(model: Model, folder: Path) -> Any:
    try:
        tokenizer = transformers.AutoTokenizer.from_pretrained(folder, trust_remote_code=model.trust_remote_code)
    except Exception as error:
        if "trust_remote_code" in str(error):
            raise
        raise InputError(
            f"{model.id} has no usable tokenizer ({first_line(error)[:150]}); name one with --tokenizer."
        ) from error
    check_tokenizer(tokenizer, model.tokenizer.id if model.tokenizer else model.id)
    return tokenizer


def _load_network(model: Model, folder: Path, config: Any, dtype: torch.dtype) -> tuple[Any, list[str]]:
    options = {"dtype": dtype, "trust_remote_code": model.trust_remote_code}
    if model.untrained:
        # Without weights to go by, only its name tells TESS from the ALBERT that its config describes.
        if config.model_type == "albert" and "tess" in f"{model.id} {config.architectures}".lower():
            return untrained_tess(config).to(dtype), []
        return transformers.AutoModel.from_config(config, **options), []
    network, report = transformers.AutoModel.from_pretrained(
        folder,
        config=config,
        weights_only=True,
        output_loading_info=True,
        ignore_mismatched_sizes=True,
        **options,
    )
    if is_tess(report["unexpected_keys"]):
        network, missing = load_tess(folder, config)
        return network.to(dtype), missing
    return network, [*report["missing_keys"], *(mismatch[0] for mismatch in report["mismatched_keys"])]


def _has_two_halves(network: Any) -> bool:
    # Not `get_encoder`, which RoBERTa has too, nor the config, which an encoder-only T5 rewrites.
    return isinstance(getattr(network, "encoder", None), transformers.PreTrainedModel) and hasattr(network, "decoder")


@torch.inference_mode()
def _direction(encoder: Encoder) -> str:
    """In a decoder, the first token's state does not depend on the second token."""
    first, second, third = (encoder.vocabulary_size // 2 + step for step in range(3))
    ids = torch.tensor([[first, second], [first, third]], device=encoder.device)
    states = encoder.network(input_ids=ids, attention_mask=torch.ones_like(ids))[0][:, 0]
    return "decoder" if torch.allclose(states[0], states[1], rtol=1e-5, atol=1e-6) else "encoder"


def _length_limit(network: Any, tokenizer: Any) -> int | None:
    positions = getattr(network.config, "max_position_embeddings", None)
    if not positions or positions < 0:
        return tokenizer.model_max_length if tokenizer.model_max_length < 10**9 else None
    # RoBERTa and its kin number their positions from just after the padding index.
    table = getattr(getattr(network, "embeddings", None), "position_embeddings", None)
    padding = getattr(table, "padding_idx", None)
    return positions if padding is None else min(positions, table.weight.shape[0] - padding - 1)  # type: ignore[union-attr]


def _explained(model: Model, error: Exception) -> BenchError:
    if is_out_of_memory(error):
        return BenchError(f"{model.id} does not fit in this device's memory; use a larger one (--device).")
    if "trust_remote_code" in str(error):
        return InputError(_OWN_CODE.format(model.id))
    if "weights_only" in str(error):
        return InputError(f"The .bin file of {model.id} is damaged or holds more than weights, so it is not opened.")
    return InputError(
        f"Cannot use {model.id} as a text encoder ({first_line(error)[:200]}); "
        "check that its files are whole and that this version of transformers knows its architecture."
    )
