"""Loads a masked language model, can give an ALBERT the shape of TESS, and saves either for plain transformers."""

import copy
from functools import partial
from pathlib import Path
from typing import Any

import torch
import transformers

from bench.errors import InputError
from bench.models.checkpoints import SHARED_ATTENTION, albert_layers, has_adapter, is_tess, load_tess, tie_attention
from bench.models.files import local_folder
from bench.models.identity import Model
from bench.models.loading import check_fits_for_training, load_tokenizer, load_weights, loading

TESS_POSITIONS = 768


def load_masked_model(model: Model, as_tess: bool, device: torch.device) -> tuple[Any, Any]:
    """The network with its head, and its tokenizer."""
    if not model.is_checkpoint or model.untrained or has_adapter(model) or model.pooling != "mean":
        raise InputError(f"{model.id} is not a plain checkpoint; name a masked language model's Hub id or folder.")
    with loading(model):
        network = _load(model, local_folder(model), device)
        tokenizer = load_tokenizer(model)
    if tokenizer.mask_token_id is None or not tokenizer.is_fast:
        raise InputError(
            f"The tokenizer of {model.id} has no mask token or cannot find words, so it cannot be adapted."
        )
    if not tie_attention(network.base_model):
        vars(network.config).pop(SHARED_ATTENTION, None)
        network = _as_tess(network, model) if as_tess else network
    if is_shared(network):
        tokenizer.model_max_length = network.config.max_position_embeddings
        _register_shared_attention_once(network)
    # Nothing here trains a pooler. It is kept, so that the folder loads as its parent did.
    for name, weight in network.base_model.named_parameters():
        weight.requires_grad_(weight.requires_grad and not name.startswith("pooler."))
    return network.to(device), tokenizer


def is_shared(network: Any) -> bool:
    return getattr(network.config, SHARED_ATTENTION, False)


def _load(model: Model, folder: Path, device: torch.device) -> Any:
    config = transformers.AutoConfig.from_pretrained(folder, trust_remote_code=False)
    if type(config) not in transformers.MODEL_FOR_MASKED_LM_MAPPING or config.is_encoder_decoder:
        raise InputError(f"{model.id} is a {config.model_type} model, and only a masked language model can be adapted.")
    if getattr(config, "auto_map", None):
        raise InputError(f"{model.id} runs code of its own, so it cannot be adapted.")
    check_fits_for_training(model, device)
    load = partial(load_weights, model, folder, config, device=device, dtype=torch.float32)
    network, missing, unused = load("AutoModelForMaskedLM")
    if missing and any(name.startswith("lm_predictions.") for name in unused):
        # Microsoft's DeBERTas have the head that transformers builds only on request.
        config.legacy = False
        network, missing, unused = load("AutoModelForMaskedLM")
    if is_tess(unused):
        network.albert, lacking = load_tess(folder, config)
        network.config = network.albert.config
        setattr(network.config, SHARED_ATTENTION, True)
        network.tie_weights()
        missing = [*lacking, *(name for name in missing if not name.startswith("albert."))]
    elif any(name.startswith(f"{network.base_model_prefix}.pooler.") for name in unused):
        body = load("AutoModel")[0]
        for part in ("pooler", "pooler_activation"):
            if hasattr(body, part):
                setattr(network.base_model, part, getattr(body, part))
    if config.model_type == "albert" and not network.predictions.decoder.bias.any():
        # Published ALBERTs hold zeros as `decoder.bias`, and transformers then leaves the real bias unused.
        network.predictions.decoder.bias = network.predictions.bias
    if missing:
        raise InputError(
            f"{model.id} was not saved as a masked language model (it lacks {min(missing)}), so it cannot go on "
            "pre-training; name the model that it was made from."
        )
    return network


def _as_tess(network: Any, model: Model) -> Any:
    config = network.config
    body = network.base_model
    if config.model_type != "albert" or (config.num_hidden_groups, config.inner_group_num) != (1, 1):
        raise InputError(
            f"--architecture tess starts from an ALBERT whose layers share one block, such as albert/albert-base-v2, "
            f"and {model.id} is not one."
        )
    (group,) = body.encoder.albert_layer_groups
    shared = {id(group.albert_layers[0].attention): group.albert_layers[0].attention, id(config): config}
    body.encoder.albert_layer_groups.extend(
        copy.deepcopy(group, dict(shared)) for _ in range(config.num_hidden_layers - 1)
    )
    learned = body.embeddings.position_embeddings.weight.detach()
    positions = config.max_position_embeddings
    config.num_hidden_groups = config.num_hidden_layers
    config.max_position_embeddings = max(TESS_POSITIONS, positions)
    setattr(config, SHARED_ATTENTION, True)
    embeddings = type(body.embeddings)(config)
    repeated = learned[torch.arange(config.max_position_embeddings) % positions]
    embeddings.load_state_dict(body.embeddings.state_dict() | {"position_embeddings.weight": repeated})
    # The head is tied to this very table.
    embeddings.word_embeddings = body.embeddings.word_embeddings
    body.embeddings = embeddings
    return network


def _register_shared_attention_once(network: Any) -> None:
    """Makes the first layer the only owner of the shared attention block. Safetensors refuses a weight named twice."""
    first, *others = albert_layers(network.base_model)
    for layer in others:
        del layer.attention
        vars(layer)["attention"] = first.attention


def save_for_transformers(network: Any, tokenizer: Any, folder: Path) -> None:
    """Saves the network and its tokenizer in a form that plain transformers loads.

    Each layer first gets its own copy of a shared attention block, so this network cannot be trained afterwards.
    """
    for layer in albert_layers(network.base_model)[1:] if is_shared(network) else ():
        layer.attention = copy.deepcopy(vars(layer).pop("attention"))
    network.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
