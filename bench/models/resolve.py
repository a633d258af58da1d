"""Turns what a user typed or passed into one exact model."""

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from bench.console import notice
from bench.errors import BenchError, InputError
from bench.models.files import (
    ADAPTER_CONFIG,
    CORPUS_HASHES,
    MODULE_FOLDER,
    SUPPORT_FILES,
    adapter_files,
    chat_template,
    entailment_output,
    fixes_for,
    look_up,
    module_kinds,
    needed_files,
    read_config,
    sizes_in,
    tokenizer_owner,
    weight_files,
)
from bench.models.identity import (
    ASKS,
    BASELINE_REVISION,
    BASELINES,
    COLUMN,
    ENTAILS,
    HUB_ID,
    MAJORITY,
    UNTRAINED,
    Chat,
    Model,
    ModelOptions,
    no_template,
)
from bench.storage import digest, file_digest, remembered

MAX_NAME = 200
MAX_JOINED = 8


def resolve_models(given: Any, options: ModelOptions) -> list[Model]:
    """Resolves one source, several, or `{name: source}`."""
    from bench.models.passed import is_one_source

    if isinstance(given, Mapping):
        models = [resolve_source(source, options, str(name)) for name, source in given.items()]
    elif is_one_source(given) or not isinstance(given, Iterable):
        models = [resolve_source(given, options)]
    else:
        models = [resolve_source(source, options) for source in given]
    if not models:
        raise InputError("Name at least one model.")
    for model in models:
        rivals = [other for other in models if other.name == model.name and other != model]
        if rivals and (model.alias or model.vectors):
            raise InputError(
                f"Two models are named '{model.name}'; give each its own with NAME=MODEL or {{name: source}}."
            )
    return models


def resolve_source(source: Any, options: ModelOptions, alias: str | None = None) -> Model:
    from bench.models.passed import model_of_object

    if not isinstance(source, str | os.PathLike):
        return model_of_object(source, options, _checked_name(alias))
    text = str(source)
    if alias is None:
        alias, text = split_name(text)
    parts = _split_at_plus(text)
    if len(parts) == 1:
        return _resolve_one(text, options, _checked_name(alias))
    if options.revision or options.tokenizer:
        raise InputError(f"--revision and --tokenizer are for one model, and {text} joins several.")
    members = [_resolve_one(part.strip(), options, None) for part in parts]
    if any(member.asks for member in members):
        raise InputError(f"{ASKS}MODEL is scored once for each phrasing of a question, so it cannot be joined with +.")
    if len(set(members)) < len(members) or any(member.id == MAJORITY for member in members):
        raise InputError(f"In {text}, each source must add something; name each once, and leave out {MAJORITY}.")
    return replace(joined(members), alias=_checked_name(alias))


def joined(members: Sequence[Model]) -> Model:
    name = "+".join(member.id for member in members)
    revision = digest([member.key for member in members])
    read_as = next((member for member in members if member.gives_vectors), members[0])
    return Model(
        name,
        revision,
        "joined",
        pooling=read_as.pooling,
        prefix=read_as.prefix,
        chat=read_as.chat,
        parts=tuple(members),
    )


def _is_a_path(text: str) -> bool:
    return os.path.exists(os.path.expanduser(text.removeprefix(UNTRAINED).removeprefix(ENTAILS).removeprefix(ASKS)))  # noqa: PTH110, PTH111


def _split_at_plus(text: str) -> list[str]:
    """Splits `A+B` into its sources. A plus in the name of an existing file or folder joins nothing."""
    pieces = text.split("+")
    parts = []
    if len(pieces) == 1 or _is_a_path(text):
        return [text]
    if len(pieces) > 4 * MAX_JOINED or not all(map(str.strip, pieces)):
        raise InputError(f"'{text[:100]}' is neither a folder nor sources joined as A+B.")
    while pieces:
        length = next((count for count in range(len(pieces), 1, -1) if _is_a_path("+".join(pieces[:count]))), 1)
        parts.append("+".join(pieces[:length]))
        del pieces[:length]
    if len(parts) > MAX_JOINED:
        raise InputError(f"At most {MAX_JOINED} sources can be joined with +.")
    return parts


def _resolve_one(text: str, options: ModelOptions, alias: str | None) -> Model:
    from bench.models.passed import model_of_vector_file

    if text.lower().startswith(COLUMN):
        if not (name := text[len(COLUMN) :].strip()):
            raise InputError("Name a column of your table, as in --model column:guess.")
        return Model(COLUMN + name, "", "column", location=name, alias=alias)
    if text.lower().startswith(ENTAILS):
        return replace(_entailment_model(text[len(ENTAILS) :], options), alias=alias)
    if text.lower().startswith(ASKS):
        return replace(_answering_model(text[len(ASKS) :], options), alias=alias)
    if text.lower().endswith(".npz") and not Path(text).expanduser().is_dir():
        return model_of_vector_file(Path(text).expanduser(), options, alias)
    return replace(resolve_model(text, options), alias=alias)


def _checkpoint_with_head(kind: str, name: str, options: ModelOptions) -> Model:
    """Resolves the model of `entails:` or `asks:`.

    Options about a text's vector apply only to the run's other sources.
    """
    model = resolve_model(name, replace(options, pooling="mean", prefix="", chat=False, reply=""))
    if not model.is_checkpoint or model.untrained or ADAPTER_CONFIG in model.files:
        raise InputError(f"{kind} takes a whole model with its trained head, which {name} is not; merge any adapter.")
    return model


def _entailment_model(name: str, options: ModelOptions) -> Model:
    model = _checkpoint_with_head(ENTAILS, name, options)
    entailment_output(model)
    return replace(model, id=ENTAILS + model.id)


def _answering_model(name: str, options: ModelOptions) -> Model:
    model = _checkpoint_with_head(ASKS, name, options)
    template = None if read_config(model).get("is_encoder_decoder") else chat_template(tokenizer_owner(model))
    return replace(model, id=ASKS + model.id, chat=Chat(template) if template else None)


def split_name(text: str) -> tuple[str | None, str]:
    """Splits `NAME=MODEL`, unless the equals sign is in a path, as in `lr=0.1/final` or `lr=0.1/final+OTHER`."""
    name, has_name, model = text.partition("=")
    around_the_sign = f"{name.split('+')[-1]}={model.split('+')[0]}"
    if not has_name or _is_a_path(text) or _is_a_path(around_the_sign) or name.lower().startswith(COLUMN):
        return None, text
    return name, model


def _checked_name(name: str | None) -> str | None:
    if name is None:
        return None
    if not name.strip() or len(name) > MAX_NAME or not name.isprintable():
        raise InputError(f"A run's name is one line of 1 to {MAX_NAME} characters, not {name[:40]!r}.")
    if name.strip().lower().startswith(("baseline:", UNTRAINED)):
        raise InputError(f"Names that start like '{name}' are kept for the baselines; choose another.")
    return name.strip()


def resolve_model(name: str, options: ModelOptions | None = None) -> Model:
    """Resolves a Hub id, a folder or a baseline."""
    options = options or ModelOptions()
    if name.lower().startswith("baseline:"):
        if name.lower() not in BASELINES:
            raise InputError(f"There is no '{name}'; the baselines are {', '.join(BASELINES)} and random:MODEL.")
        return Model(name.lower(), BASELINE_REVISION, "baseline")
    location = name.removeprefix(UNTRAINED)
    model = _locate(location, options.revision)
    pooling = options.pooling or ("model" if _is_static(model) else "mean")
    if pooling == "model":
        model = _with_own_modules(name, options)
    elif ADAPTER_CONFIG in model.files and not name.startswith(UNTRAINED):
        model = _with_base(model)
    else:
        model = _plain_checkpoint(name, model)
    if options.pooling is None and pooling == "mean":
        _mention_own_modules(model)
    tokenizer = _without_weights(_locate(options.tokenizer, None)) if options.tokenizer else None
    model = replace(
        model, tokenizer=tokenizer, trust_remote_code=options.trust_remote_code, pooling=pooling, prefix=options.prefix
    )
    if options.chat:
        template = None if pooling == "model" else chat_template(tokenizer_owner(model))
        if not template:
            raise no_template(model.id)
        model = replace(model, chat=Chat(template, options.reply))
    return replace(model, fixes=fixes_for(model))


def _plain_checkpoint(name: str, model: Model) -> Model:
    if _is_static(model):
        raise InputError(f"{name} is a static model, which has no hidden states to pool; leave out --pooling.")
    if "config.json" not in model.files:
        raise InputError(f"{name} has no config.json, so it is not a transformers model.")
    if name.startswith(UNTRAINED):
        return replace(_without_weights(model), id=UNTRAINED + model.id)
    if not weight_files(model.files):
        raise InputError(f"{name} has no PyTorch weights (model.safetensors or pytorch_model.bin).")
    return model


def _with_own_modules(name: str, options: ModelOptions) -> Model:
    if name.startswith(UNTRAINED) or options.tokenizer:
        raise InputError("--pooling model runs a model as it was saved, so it takes neither random: nor --tokenizer.")
    model = _locate(name, options.revision, with_modules=True)
    if "modules.json" not in model.files:
        raise InputError(
            f"{name} has no modules.json, so it has no pooling of its own; use --pooling mean, first or last."
        )
    if (kind := _sentence_config(model).get("model_type", "SentenceTransformer")) != "SentenceTransformer":
        raise InputError(
            f"{name} is a {kind}, which does not give one dense vector for a text; use --pooling mean for its hidden "
            "states, or pass its vectors as a function or a file."
        )
    if odd := [path for path in module_kinds(model) if path not in ("", ".") and not re.fullmatch(MODULE_FOLDER, path)]:
        raise InputError(
            f"{name} keeps a module in '{odd[0]}', where a change would go unseen; load it with sentence-transformers, "
            "and pass that to bench.run."
        )
    return _with_base(model) if ADAPTER_CONFIG in model.files else model


def _with_base(adapter: Model) -> Model:
    files = adapter.files
    if not adapter_files(files):
        raise InputError(f"{adapter.id} has an {ADAPTER_CONFIG} but no adapter_model.safetensors or .bin.")
    if weight_files(files) and "config.json" in files:
        return adapter
    config = read_config(adapter, ADAPTER_CONFIG)
    named = config.get("base_model_name_or_path")
    if not named:
        raise InputError(f"The {ADAPTER_CONFIG} of {adapter.id} names no base model; set base_model_name_or_path.")
    try:
        is_folder = Path(named).expanduser().is_dir()
        base = _plain_checkpoint(named, _locate(named, None if is_folder else config.get("revision")))
    except InputError as error:
        raise InputError(f"{adapter.id} is an adapter, and its base model cannot be had. {error}") from error
    revision = digest([adapter.revision, base.revision]) if adapter.origin == "folder" else adapter.revision
    return replace(adapter, base=base, revision=revision)


def _sentence_config(model: Model) -> dict[str, Any]:
    name = "config_sentence_transformers.json"
    return read_config(model, name) if name in model.files else {}


def _is_static(model: Model) -> bool:
    return "StaticEmbedding" in module_kinds(model).values()


def _mention_own_modules(model: Model) -> None:
    kinds = module_kinds(model)
    extras = []
    if model.untrained or not kinds:
        return
    for folder in (folder for folder, kind in kinds.items() if kind == "Pooling"):
        if _has_pooling_other_than_mean(model, f"{folder}/config.json"):
            extras.append("another pooling than the mean")
    extras += [f"a {kind} module" for kind in kinds.values() if kind not in ("Transformer", "Pooling", "Normalize")]
    if config := _sentence_config(model):
        prompts = config.get("prompts") or {}
        if prompts.get(config.get("default_prompt_name")):
            extras.append("a prompt")
        elif example := next(filter(None, prompts.values()), None):
            notice(
                f"{model.id} has a prompt, {str(example)[:60]!r}, that neither the protocol nor --pooling model puts "
                "before a text, since it is not the model's default; --prefix does."
            )
    if extras:
        notice(
            f"{model.id} is a sentence-transformers model with {' and '.join(extras)}. The protocol takes the mean "
            "of its hidden states; for the model's own vectors, pass --pooling model."
        )


def _has_pooling_other_than_mean(model: Model, name: str) -> bool:
    try:
        config = read_config(model, name)
    except (BenchError, OSError):
        # This file decides only whether there is a notice, which must not stop a run without a network.
        return False
    modes = [key for key, chosen in config.items() if key.startswith("pooling_mode_") and chosen]
    return config.get("pooling_mode", "mean") not in ("mean", ["mean"]) or modes not in (
        [],
        ["pooling_mode_mean_tokens"],
    )


def _without_weights(model: Model) -> Model:
    return replace(model, files={name: size for name, size in model.files.items() if name.endswith(SUPPORT_FILES)})


def _locate(name: str, revision: str | None, with_modules: bool = False) -> Model:
    folder = Path(name).expanduser()
    if name and folder.is_dir():
        if revision:
            raise InputError(f"--revision is for Hub models, and {name} is a folder.")
        files = needed_files(sizes_in(folder), with_modules)
        content = digest([(file, _content_id(folder / file)) for file in files if file != CORPUS_HASHES])
        return Model(Path(os.path.abspath(folder)).name, content, "folder", str(folder.resolve()), files)  # noqa: PTH100
    if not re.fullmatch(HUB_ID, name):
        raise InputError(f"'{name}' is neither a folder nor a Hub model id such as FacebookAI/roberta-base.")
    canonical, commit, sizes = look_up(name, revision)
    return Model(canonical, commit, "hub", canonical, needed_files(sizes, with_modules))


def _content_id(path: Path) -> str:
    status = path.stat()
    if status.st_size < 50_000_000:
        return file_digest(path)
    # Every write changes ctime, so a remembered hash is safe, and gigabytes of weights are hashed once.
    key = str(path.resolve()), status.st_size, status.st_ino, status.st_mtime_ns, status.st_ctime_ns
    return remembered("models", key, lambda: file_digest(path))
