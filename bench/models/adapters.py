"""LoRA adapters, through peft. The adapter is merged into its base, so it runs and trains as any other model."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch

from bench.errors import InputError, optional_library
from bench.models.files import ADAPTER_CONFIG, adapter_files, local_folder
from bench.models.identity import Model
from bench.models.tess import read_weights

_WRAPPED = "base_model.model."


def has_adapter(model: Model) -> bool:
    return ADAPTER_CONFIG in dict(model.files) and not model.untrained


@contextmanager
def base_folder(model: Model) -> Iterator[Path]:
    """The base model's files alone. transformers would apply an adapter that it saw, and not say if it did not fit."""
    if model.base or not has_adapter(model):
        yield local_folder(model.base or model)
        return
    folder = local_folder(model)
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        for name, _ in model.files:
            if not name.startswith("adapter_"):
                try:
                    (Path(scratch) / name).symlink_to(folder / name)
                except OSError:
                    shutil.copyfile(folder / name, Path(scratch) / name)
        yield Path(scratch)


def _is_spare(name: str) -> bool:
    """Of a table that was trained whole, peft also saves its inner copies, which it does not read back."""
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
    """Refuses an adapter unless it sets every LoRA weight that its config adds, and all of its own are used."""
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
    weights = read_weights(folder / adapter_files(dict(model.files))[0])
    holder, body = network, _WRAPPED
    if any(name.startswith(f"{_WRAPPED}{network.base_model_prefix}.") for name in weights):
        # It was trained with a task head, whose model holds this network under that name.
        holder, body = torch.nn.Module(), f"{_WRAPPED}{network.base_model_prefix}."
        holder.add_module(network.base_model_prefix, network)
        holder.get_input_embeddings = network.get_input_embeddings
    parts = tuple(f"{body}{name}." for name, _ in network.named_children())
    in_body = {name: weight for name, weight in weights.items() if name.startswith(parts) and not _is_spare(name)}
    _make_room_for_new_tokens(network, in_body, body)
    # The task head is not loaded, and initialisations such as PiSSA's must change the base as they did in training.
    config.task_type, config.base_model_name_or_path = None, None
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
