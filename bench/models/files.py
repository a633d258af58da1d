"""Says what can be known of a model from its files alone: which are needed, where they are, and how large it is.

It asks the Hugging Face Hub, and falls back on what this machine has.

`FIXES` lists corrections to some models' vectors. A correction is part of such a model's cache key and result keys, so
nothing made before it counts as done. Every other model keeps its keys.
"""

import json
import re
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from bench.console import notice
from bench.errors import BenchError, InputError, first_line
from bench.models.identity import COMMIT, Model
from bench.storage import recall, remember, remembered

HUB_TIMEOUT = 10
PAUSES = (0.5, 1, 2)
LISTING_VERSION = 2


class HubRefused(InputError):
    """The Hub answered, and will not give the model."""

    def __init__(self, name: str, error: Exception) -> None:
        from huggingface_hub.errors import GatedRepoError

        self.is_about_credentials = status_of(error) in (401, 403) and not isinstance(error, GatedRepoError)
        if isinstance(error, GatedRepoError):
            super().__init__(f"{name} is gated; ask for access on its Hub page, then run `hf auth login`.")
        else:
            super().__init__(
                f"{name} is not a folder, and the Hub does not offer it; check the spelling, "
                "or run `hf auth login` if it is private or gated."
            )


def status_of(error: Exception) -> int | None:
    return getattr(getattr(error, "response", None), "status_code", None)


def _ask(name: str, revision: str | None, token: bool | None) -> Any:
    """Asks the Hub for a model's record, and tries again while it is busy."""
    from huggingface_hub import HfApi
    from huggingface_hub.utils import parse_ratelimit_headers  # type: ignore[attr-defined]

    ask = partial(HfApi(token=token).model_info, name, revision=revision, timeout=HUB_TIMEOUT, files_metadata=True)
    for pause in PAUSES:
        try:
            return ask()
        except Exception as error:
            if status_of(error) == 429:
                notice("The Hugging Face Hub is limiting requests; waiting until it allows more.", once=True)
                limit = parse_ratelimit_headers(error.response.headers)  # type: ignore[attr-defined]
                time.sleep(limit.reset_in_seconds + 1 if limit else 10 * pause)
            elif status_of(error) in (500, 502, 503, 504):
                time.sleep(pause)
            else:
                raise
    return ask()


def hub_info(name: str, revision: str | None) -> Any:
    """Returns the Hub's record of a model. Raises InputError if it has none, BenchError if it cannot be asked."""
    from huggingface_hub import errors, get_token

    try:
        try:
            return _ask(name, revision, None)
        except Exception as error:
            if status_of(error) not in (401, 403) or not get_token():
                raise
            # An expired token is refused even for a public model.
            return _ask(name, revision, False)
    except Exception as error:
        if isinstance(error, errors.RevisionNotFoundError):
            raise InputError(f"{name} has no revision '{revision}'; check the commit on its Hub page.") from error
        if status_of(error) in (401, 403, 404) or isinstance(error, errors.HFValidationError):
            raise HubRefused(name, error) from error
        raise BenchError(
            f"Cannot reach the Hugging Face Hub for {name} ({first_line(error)}); "
            "check the connection, or pass a folder."
        ) from error


def look_up(name: str, revision: str | None) -> tuple[str, str, dict[str, int]]:
    """Returns the model's canonical id, its commit, and the size of each of its files."""
    known = recall("models", [LISTING_VERSION, name, revision])
    if known and re.fullmatch(COMMIT, revision or ""):
        return tuple(known)
    try:
        info = hub_info(name, revision)
    except BenchError as error:
        is_temporary = (
            error.is_about_credentials if isinstance(error, HubRefused) else not isinstance(error, InputError)
        )
        listing = (known or _in_hub_cache(name, revision)) if is_temporary else None
        if not listing:
            raise
        if isinstance(error, HubRefused):
            notice(f"The Hub refused the request for {name} (an expired token?); using the copy on this machine.")
        return tuple(listing)
    listing = info.id, info.sha, {file.rfilename: file.size or 0 for file in info.siblings}
    for key in ([name, revision], [info.id, info.sha]):
        remember("models", [LISTING_VERSION, *key], listing)
    return listing


def _in_hub_cache(name: str, revision: str | None) -> Any:
    from huggingface_hub import try_to_load_from_cache

    for marker in ("config.json", "adapter_config.json", "modules.json"):
        if isinstance(path := try_to_load_from_cache(name, marker, revision=revision), str):
            return name, Path(path).parent.name, sizes_in(Path(path).parent)
    return None


def sizes_in(folder: Path) -> dict[str, int]:
    """Returns the size of each file in a folder, and in the numbered folders of sentence-transformers' modules."""
    paths = [*folder.iterdir(), *folder.glob("*[0-9]_*/**/*")]
    return {
        path.relative_to(folder).as_posix(): path.stat().st_size
        for path in paths
        if path.is_file() and not path.name.startswith("._")
    }


ADAPTER_CONFIG = "adapter_config.json"
ADAPT_RECORD = "sociobench-adapt.json"
CORPUS_HASHES = "sociobench-corpus.u64"
"""The file of corpus hashes that a model's folder holds if version 0.2 adapted it."""
SAFE_LOADING = {"weights_only": True, "use_kernels": False}
"""For `from_pretrained`: a checkpoint runs no code, and transformers fetches none, as on a GPU it would by default."""
SUPPORT_FILES = (".json", ".txt", ".model", ".spm", ".codes", ".tiktoken", ".py")
MODULE_FOLDER = r"([^/]+_)?\d+_[^/]+"
"""Where sentence-transformers keeps a module: `1_Pooling`, or `query_1_Pooling` on one route of several."""
_WEIGHT_FILES = (r"model(.*-\d+-of-\d+)?\.safetensors", r"pytorch_model(-\d+-of-\d+)?\.bin")
_ADAPTER_FILES = (r"adapter_model\.safetensors", r"adapter_model\.bin")


def _first_format(names: Iterable[str], patterns: Iterable[str]) -> list[str]:
    """Returns the names that match a pattern, for the first pattern that matches any."""
    listed = list(names)
    by_format = ([name for name in listed if re.fullmatch(pattern, name)] for pattern in patterns)
    return next(filter(None, by_format), [])


def weight_files(names: Iterable[str]) -> list[str]:
    return _first_format(names, _WEIGHT_FILES)


def adapter_files(names: Iterable[str]) -> list[str]:
    return _first_format(names, _ADAPTER_FILES)


def needed_files(sizes: dict[str, int], with_modules: bool = False) -> dict[str, int]:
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
    return {name: sizes[name] for name in sorted(names)}


def files_to_download(model: Model) -> dict[str, int]:
    from huggingface_hub import try_to_load_from_cache

    return {
        name: size
        for name, size in (model.files.items() if model.commit else ())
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
    """Downloads the model's files, and returns their folder. Loading from there keeps transformers off the network."""
    paths = [local_file(model, name) for name in model.files]
    return min((path.parent for path in paths), default=Path(model.location))


def read_config(model: Model, name: str = "config.json", kind: type = dict) -> Any:
    try:
        return kind(json.loads(local_file(model, name).read_bytes()))
    except (ValueError, TypeError) as error:
        raise InputError(f"{model.id} has a damaged {name}: {first_line(error)}.") from error


def entailment_output(model: Model) -> int:
    """Finds which of an NLI model's outputs means "entails". Models differ, so a guess would give a wrong score."""
    names = read_config(model).get("id2label") or {}
    outputs_that_entail = [
        int(index) for index, name in names.items() if str(name).lower() in ("entailment", "entails", "entailed")
    ]
    if len(outputs_that_entail) != 1 or len(names) < 2:
        outputs = ", ".join(map(str, list(names.values())[:5])) or "no names"
        raise InputError(
            f"{model.id} does not say which of its outputs means entailment (it has {outputs}); use a model that was "
            "trained for NLI, and whose config.json has 'entailment' in id2label."
        )
    return outputs_that_entail[0]


def module_kinds(model: Model) -> dict[str, str]:
    """Returns each sentence-transformers module's class, by its folder."""
    listed = read_config(model, "modules.json", list) if "modules.json" in model.files else []
    return {
        str(entry.get("path")): str(entry.get("type")).split(".")[-1] for entry in listed if isinstance(entry, dict)
    }


def chat_template(model: Model) -> str | None:
    """Reads the chat template from the tokenizer's files, so that a model can be refused before it is downloaded."""
    names = sizes_in(Path(model.location)) if model.origin == "folder" else look_up(model.location, model.revision)[2]
    if "chat_template.jinja" in names:
        return local_file(model, "chat_template.jinja").read_text(encoding="utf-8")
    config = read_config(model, "tokenizer_config.json") if "tokenizer_config.json" in names else {}
    template = config.get("chat_template")
    if isinstance(template, list):
        return {named["name"]: named["template"] for named in template}.get("default")
    return template


BYTE_FALLBACK = "byte-fallback"


def _spells_with_bytes(model: Model) -> bool:
    """Whether its tokenizer is DeBERTa's kind, and has a piece for each byte."""
    owner = tokenizer_owner(model)
    if "spm.model" not in owner.files:
        return False
    content = local_file(owner, "spm.model").read_bytes()
    return b"<0x00>" in content and b"<0xFF>" in content


def _has_adapter_beside_weights(model: Model) -> bool:
    return ADAPTER_CONFIG in model.files and bool(weight_files(model.files))


FIXES: dict[str, Callable[[Model], bool]] = {
    BYTE_FALLBACK: _spells_with_bytes,
    "adapter-applied": _has_adapter_beside_weights,
    "prefix-as-prompt": lambda model: model.pooling == "model" and bool(model.prefix),
}


def tokenizer_owner(model: Model) -> Model:
    """Returns the model whose tokenizer is used. An adapter brings one only if it changed its base's."""
    if model.tokenizer:
        return model.tokenizer
    return model.base if model.base and "tokenizer_config.json" not in model.files else model


def fixes_for(model: Model) -> tuple[str, ...]:
    return tuple(name for name, applies in FIXES.items() if applies(model))


@dataclass(frozen=True)
class Size:
    """The size of the layers that one token passes through, to estimate time. For memory, use `count_parameters`."""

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
        gated=config.get("hidden_act") == "silu"
        or config.get("model_type") == "modernbert"
        or "gated" in config.get("feed_forward_proj", ""),
    )


def without_weights(config: Any, auto_class: str = "AutoModel", **options: Any) -> Any:
    """Builds the network on torch's meta device, where it takes no memory."""
    import torch
    import transformers

    with torch.device("meta"):
        return getattr(transformers, auto_class).from_config(config, **options)


def count_weights(network: Any) -> int:
    return sum(weight.numel() for weight in network.parameters())


def count_parameters(model: Model) -> int:
    """Counts all the parameters that loading holds, a decoder and every expert included."""
    model = model.base or model
    if not _has_config(model):
        return estimate_size(model).parameters

    def count() -> int:
        import transformers

        transformers.logging.set_verbosity_error()
        try:
            config = transformers.AutoConfig.from_pretrained(local_file(model, "config.json"), trust_remote_code=False)
            return count_weights(without_weights(config, trust_remote_code=False))
        except Exception:
            # It has code of its own, or a flaw that loading will explain.
            return estimate_size(model).parameters

    return remembered("models", ["parameters", read_config(model)], count)


def _has_config(model: Model) -> bool:
    return "config.json" in model.files
