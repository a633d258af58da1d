"""Recognises what a user passes in place of a model's name: a function, a model in memory or a file of vectors."""

import os
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from bench.errors import InputError
from bench.models.arrays import FileEmbedder, FunctionEmbedder, KnownByVectors
from bench.models.embedder import Embedder
from bench.models.identity import Chat, Model, no_template
from bench.storage import file_digest

if TYPE_CHECKING:
    from bench.models.identity import ModelOptions


def _is_a(thing: Any, class_name: str) -> bool:
    """Whether a thing is of this class. It goes by the name, so that no library is imported to ask."""
    return any(kind.__name__ == class_name for kind in type(thing).__mro__)


def _is_pair(source: Any) -> bool:
    return isinstance(source, tuple | list) and len(source) == 2 and _is_a(source[1], "PreTrainedTokenizerBase")


def is_one_source(source: Any) -> bool:
    return isinstance(source, str | os.PathLike) or callable(source) or _is_pair(source)


def model_of_vector_file(path: Path, options: "ModelOptions", name: str | None) -> Model:
    if options.prefix or options.pooling not in (None, "mean"):
        raise InputError(f"{path.name} holds finished vectors, so --pooling and --prefix cannot apply to it.")
    model = _known_by_vectors(FileEmbedder(name or path.stem, path), "mean", options)
    return replace(model, file_sha256=file_digest(path))


def model_of_object(source: Any, options: "ModelOptions", name: str | None) -> Model:
    if _is_pair(source):
        from bench.models.in_memory import PairEmbedder

        if options.pooling == "model":
            raise InputError("A (model, tokenizer) pair has no pooling of its own; pass a SentenceTransformer.")
        network, tokenizer = source
        name = name or Path(getattr(network, "name_or_path", "")).name or type(network).__name__
        pooling = options.pooling or "mean"
        if options.chat and not tokenizer.chat_template:
            raise no_template(name)
        chat = Chat(tokenizer.get_chat_template(), options.reply) if options.chat else None
        embedder = PairEmbedder(name, network, tokenizer, pooling, options.prefix, chat)
        return _known_by_vectors(embedder, pooling, options, chat)
    if _is_a(source, "SentenceTransformer"):
        from bench.models.in_memory import SentenceEmbedder

        if options.pooling not in (None, "model"):
            raise InputError("A SentenceTransformer pools in its own way; leave out `pooling`, or pass its folder.")
        return _known_by_vectors(
            SentenceEmbedder(name or "SentenceTransformer", source, options.prefix), "model", options
        )
    if _is_a(source, "PreTrainedModel") or _is_a(source, "PeftModel"):
        raise InputError("A model in memory needs its tokenizer: pass the pair (model, tokenizer).")
    function = getattr(source, "encode", source)
    if not callable(function) or isinstance(source, bytes) or _is_a(source, "PreTrainedTokenizerBase"):
        raise InputError(
            f"A {type(source).__name__} is no source of vectors. Pass a model's name or folder, a (model, tokenizer) "
            "pair, a SentenceTransformer, an .npz file or a function from a list of texts to an array."
        )
    name = name or getattr(source, "__name__", type(source).__name__).strip("<>")
    if options.pooling not in (None, "mean"):
        raise InputError(f"{name} gives finished vectors, so `pooling` cannot apply to it.")
    return _known_by_vectors(FunctionEmbedder(name, function, options.prefix), "mean", options)


def _known_by_vectors(embedder: Embedder, pooling: str, options: "ModelOptions", chat: Chat | None = None) -> Model:
    """Makes a model that is known by its vectors.

    It gets a revision for each task, once that task's texts are encoded.
    """
    if options.revision or options.tokenizer:
        raise InputError(f"--revision and --tokenizer are for Hub models and folders, and {embedder.name} is neither.")
    if options.chat and not chat:
        raise no_template(embedder.name)
    return Model(
        embedder.name,
        "",
        "vectors",
        pooling=pooling,
        prefix=options.prefix,
        chat=chat,
        vectors=KnownByVectors(embedder),
    )
