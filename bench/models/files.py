"""Which of a model's files are needed, and where they are on this machine."""

import json
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from bench.errors import BenchError, InputError, first_line
from bench.models.hub import HubRefused, look_up, sizes_in, status_of
from bench.models.identity import Files, Model

ADAPTER_CONFIG = "adapter_config.json"
ADAPT_RECORD = "sociobench-adapt.json"
CORPUS_HASHES = "sociobench-corpus.u64"
"""In the folders of models that were adapted by version 0.2."""
SAFE_LOADING = {"weights_only": True, "use_kernels": False}
"""For `from_pretrained`: a checkpoint runs no code, and transformers fetches none, as on a GPU it would by default."""
SUPPORT_FILES = (".json", ".txt", ".model", ".spm", ".codes", ".tiktoken", ".py")
MODULE_FOLDER = r"([^/]+_)?\d+_[^/]+"
"""Where sentence-transformers keeps a module: `1_Pooling`, or `query_1_Pooling` on one route of several."""
_WEIGHT_FILES = (r"model(.*-\d+-of-\d+)?\.safetensors", r"pytorch_model(-\d+-of-\d+)?\.bin")
_ADAPTER_FILES = (r"adapter_model\.safetensors", r"adapter_model\.bin")


def _first_format(names: Iterable[str], patterns: Iterable[str]) -> list[str]:
    listed = list(names)
    found = ([name for name in listed if re.fullmatch(pattern, name)] for pattern in patterns)
    return next(filter(None, found), [])


def weight_files(names: Iterable[str]) -> list[str]:
    return _first_format(names, _WEIGHT_FILES)


def adapter_files(names: Iterable[str]) -> list[str]:
    return _first_format(names, _ADAPTER_FILES)


def needed_files(sizes: dict[str, int], with_modules: bool = False) -> Files:
    names = [name for name in sizes if "/" not in name and name.endswith(SUPPORT_FILES)] + weight_files(sizes)
    if CORPUS_HASHES in sizes:
        names.append(CORPUS_HASHES)
    if ADAPTER_CONFIG in sizes:
        names += adapter_files(sizes)
    if with_modules:
        # sentence-transformers puts a text into the chat template, where there is one.
        names += [name for name in sizes if name == "chat_template.jinja"]
        in_modules = [name for name in sizes if re.fullmatch(f"{MODULE_FOLDER}/.+", name)]
        names += [name for name in in_modules if name.endswith((*SUPPORT_FILES, ".jinja", ".safetensors", ".bin"))]
    return tuple((name, sizes[name]) for name in sorted(names))


def files_to_download(model: Model) -> dict[str, int]:
    from huggingface_hub import try_to_load_from_cache

    return {
        name: size
        for name, size in (model.files if model.origin == "hub" else ())
        if not isinstance(try_to_load_from_cache(model.location, name, revision=model.revision), str)
    }


def local_file(model: Model, name: str) -> Path:
    if model.origin == "folder":
        return Path(model.location) / name
    from huggingface_hub import hf_hub_download

    try:
        try:
            return Path(hf_hub_download(model.location, name, revision=model.revision))
        except Exception as error:
            if status_of(error) not in (401, 403):
                raise
            # An expired token is refused even for a public model.
            return Path(hf_hub_download(model.location, name, revision=model.revision, token=False))
    except Exception as error:
        if status_of(error) in (401, 403):
            raise HubRefused(model.location, error) from error
        raise BenchError(
            f"Could not download {name} of {model.location}: {first_line(error)}; "
            "check the connection and the free disk space, then repeat the command."
        ) from error


def local_folder(model: Model) -> Path:
    """The model's files on disk. Loading from here keeps transformers itself off the network."""
    paths = [local_file(model, name) for name, _ in model.files]
    return min((path.parent for path in paths), default=Path(model.location))


def read_config(model: Model, name: str = "config.json", kind: type = dict) -> Any:
    try:
        return kind(json.loads(local_file(model, name).read_bytes()))
    except (ValueError, TypeError) as error:
        raise InputError(f"{model.id} has a damaged {name}: {first_line(error)}.") from error


def entailment_output(model: Model) -> int:
    """Which of an NLI model's outputs means "entails". Models differ, so a guess would be a wrong score."""
    names = read_config(model).get("id2label") or {}
    found = [int(at) for at, name in names.items() if str(name).lower() in ("entailment", "entails", "entailed")]
    if len(found) != 1 or len(names) < 2:
        outputs = ", ".join(map(str, list(names.values())[:5])) or "no names"
        raise InputError(
            f"{model.id} does not say which of its outputs means entailment (it has {outputs}); use a model that was "
            "trained for NLI, and whose config.json has 'entailment' in id2label."
        )
    return found[0]


def chat_template(model: Model) -> str | None:
    """Read from the tokenizer's files, so that a model without one is refused before its weights are downloaded."""
    names = sizes_in(Path(model.location)) if model.origin == "folder" else look_up(model.location, model.revision)[2]
    if "chat_template.jinja" in names:
        return local_file(model, "chat_template.jinja").read_text(encoding="utf-8")
    config = read_config(model, "tokenizer_config.json") if "tokenizer_config.json" in names else {}
    template = config.get("chat_template")
    if isinstance(template, list):
        return {each["name"]: each["template"] for each in template}.get("default")
    return template
