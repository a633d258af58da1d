"""Loads two kinds of checkpoint that transformers alone would load wrongly.

TESS is an ALBERT with one attention block for all layers and a feed-forward block for each. A LoRA adapter is merged
into its base model, so that it runs and trains as any other model does.
"""

import copy
import re
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file
from transformers import AlbertModel

from bench.errors import InputError, optional_library
from bench.models.files import ADAPTER_CONFIG, adapter_files, local_folder, weight_files
from bench.models.identity import Model

SHARED_ATTENTION = "sociobench_shared_attention"
"""In the config of an ALBERT that `bench adapt` saved with a copy of the attention block for each layer."""
_BLOCK = re.compile(r"encoder\.tess_layer_groups\.(\d+)\.(attentions\.0|ffn_group\.(\d+))\.(.+)")


def read_weights(path: Path) -> dict[str, torch.Tensor]:
    return torch.load(path, "cpu", weights_only=True) if path.suffix == ".bin" else load_file(path)


def is_tess(weight_names: Iterable[str]) -> bool:
    return any("tess_layer_groups" in name for name in weight_names)


def albert_layers(network: Any) -> list[Any]:
    return [group.albert_layers[0] for group in network.encoder.albert_layer_groups]


def tie_attention(network: Any) -> bool:
    """Makes the layers' copies of a shared attention block one block again, and returns whether it did.

    Copies that training elsewhere has let drift apart are left as they are.
    """
    if not getattr(network.config, SHARED_ATTENTION, False):
        return False
    first, *others = albert_layers(network)
    for layer in others:
        pairs = zip(first.attention.parameters(), layer.attention.parameters(), strict=True)
        if not all(torch.equal(*pair) for pair in pairs):
            return False
    for layer in others:
        layer.attention = first.attention
    return True


def untrained_tess(config: Any) -> Any:
    groups = 1 if getattr(config, SHARED_ATTENTION, False) else config.num_hidden_groups
    layers_per_group = config.num_hidden_layers // groups
    config = copy.deepcopy(config)
    config.num_hidden_groups = config.num_hidden_layers
    config.inner_group_num = 1
    network = AlbertModel(config, add_pooling_layer=False)
    layers = albert_layers(network)
    for number, layer in enumerate(layers):
        layer.attention = layers[number - number % layers_per_group].attention
    return network


def load_tess(folder: Path, config: Any) -> tuple[Any, list[str]]:
    """Returns the network, and the names of the weights that its checkpoint lacks."""
    network = untrained_tess(config)
    layers_per_group = config.num_hidden_layers // config.num_hidden_groups
    weights: dict[str, torch.Tensor] = {}
    for file in weight_files([path.name for path in folder.iterdir()]):
        for name, weight in read_weights(folder / file).items():
            weights |= dict.fromkeys(_albert_names(name.removeprefix("tess."), layers_per_group), weight)
    return network, network.load_state_dict(weights, strict=False).missing_keys


def _albert_names(name: str, layers_per_group: int) -> list[str]:
    block = _BLOCK.fullmatch(name)
    if not block:
        return [name]
    first = int(block[1]) * layers_per_group
    own_layer = block[3]
    rest = block[4]
    if own_layer is None:
        numbers = list(range(first, first + layers_per_group))
        rest = f"attention.{rest}"
    else:
        numbers = [first + int(own_layer)]
    return [f"encoder.albert_layer_groups.{number}.albert_layers.0.{rest}" for number in numbers]


_PEFT_PREFIX = "base_model.model."


def has_adapter(model: Model) -> bool:
    return ADAPTER_CONFIG in model.files and not model.untrained


@contextmanager
def base_folder(model: Model) -> Iterator[Path]:
    """Yields a folder of the base model's files alone.

    transformers would apply an adapter that it saw, even a wrong one.
    """
    if model.base or not has_adapter(model):
        yield local_folder(model.base or model)
        return
    folder = local_folder(model)
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        for name in model.files:
            if not name.startswith("adapter_"):
                try:
                    (Path(scratch) / name).symlink_to(folder / name)
                except OSError:
                    shutil.copyfile(folder / name, Path(scratch) / name)
        yield Path(scratch)


def _is_peft_copy(name: str) -> bool:
    """Whether this weight is one of peft's inner copies of an embedding matrix that was fully trained.

    peft never reads them back.
    """
    return name.endswith((".modules_to_save.weight", ".original_module.weight"))


def _make_room_for_new_tokens(network: Any, weights: dict[str, torch.Tensor], body: str) -> None:
    table = network.get_input_embeddings()
    names = [name for name, module in network.named_modules(remove_duplicate=False) if module is table]
    for key in (
        f"{body}{name}{part}.weight" for name in names for part in ("", ".base_layer", ".token_adapter.base_layer")
    ):
        if key in weights and len(weights[key]) != len(table.weight):
            table = network.resize_token_embeddings(len(weights[key]), mean_resizing=False)


def merge_adapter(network: Any, model: Model) -> None:
    """Merges the model's LoRA adapter into the network, in place.

    It refuses an adapter that leaves one of its config's LoRA weights unset, or has a weight that would go unused.
    """
    peft = optional_library("peft", "sources", f"the adapter {model.id}")
    folder = local_folder(model)
    config = peft.PeftConfig.from_pretrained(str(folder))
    if config.peft_type != peft.PeftType.LORA:
        raise InputError(
            f"{model.id} is not a LoRA adapter; load it with peft, and pass (model, tokenizer) to bench.run."
        )
    if config.layer_replication or config.alora_invocation_tokens:
        why = "repeats layers that share their weights" if config.layer_replication else "acts only after some tokens"
        raise InputError(
            f"{model.id} {why}, so it cannot be merged; load it with peft, and pass (model, tokenizer) to bench.run."
        )
    weights = read_weights(folder / adapter_files(model.files)[0])
    holder = network
    body = _PEFT_PREFIX
    if any(name.startswith(f"{_PEFT_PREFIX}{network.base_model_prefix}.") for name in weights):
        # It was trained with a task head, whose model holds this network under that name.
        holder = torch.nn.Module()
        body = f"{_PEFT_PREFIX}{network.base_model_prefix}."
        holder.add_module(network.base_model_prefix, network)
        holder.get_input_embeddings = network.get_input_embeddings
    parts = tuple(f"{body}{name}." for name, _ in network.named_children())
    in_body = {name: weight for name, weight in weights.items() if name.startswith(parts) and not _is_peft_copy(name)}
    _make_room_for_new_tokens(network, in_body, body)
    # Without a task type peft adds no head. The initialisation stays, since one such as PiSSA's changes the base too.
    config.task_type = None
    config.base_model_name_or_path = None
    saved_whole = [name for name in config.modules_to_save or () if any(f".{name}." in key for key in in_body)]
    config.modules_to_save = saved_whole or None
    adapted = peft.get_peft_model(holder, config)
    report = peft.set_peft_model_state_dict(adapted, in_body)
    # Neither a pooler nor a decoder is ever run here.
    unused = (f"{body}pooler.", f"{body}decoder.") if hasattr(network, "encoder") else ()
    unset = [name for name in report.missing_keys if "lora_" in name and not name.startswith(unused)]
    if not in_body or unset or report.unexpected_keys:
        example = next(iter([*report.unexpected_keys, *unset, *weights]), "it has no weights")
        raise InputError(f"The adapter {model.id} does not fit its base model ({example}); check its {ADAPTER_CONFIG}.")
    adapted.merge_and_unload()
    network.requires_grad_(True)
