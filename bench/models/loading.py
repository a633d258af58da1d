"""Loads a model and its tokenizer, and lets through only what passes the check at load time.

A model that does not fit on one device goes on to other GPUs, then to memory, then to disk.
"""

import json
import shutil
import tempfile
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
import transformers

from bench.console import notice, readable_size
from bench.errors import BenchError, InputError, first_line
from bench.models.checkpoints import (
    SHARED_ATTENTION,
    base_folder,
    has_adapter,
    is_tess,
    load_tess,
    merge_adapter,
    tie_attention,
    untrained_tess,
)
from bench.models.checks import (
    check_blocks_use_their_weights,
    check_not_quantised,
    check_tokenizer,
    check_vectors,
    layer_notices,
)
from bench.models.devices import SHARE_FOR_WEIGHTS, copies_that_fit, is_out_of_memory, total_memory
from bench.models.embedder import Profile
from bench.models.encoder import Encoder
from bench.models.files import (
    BYTE_FALLBACK,
    SAFE_LOADING,
    count_parameters,
    local_folder,
    tokenizer_owner,
    without_weights,
)
from bench.models.identity import Model


def memory_for_weights(first: torch.device) -> dict[int | str, int]:
    """The bytes that a large model may take in each place, in the order in which accelerate fills them."""
    places: dict[int | str, torch.device] = {}
    if first.type == "cuda":
        # Naming one GPU, as `cuda:1` does, leaves the others alone.
        numbers = range(torch.cuda.device_count()) if first.index is None else [first.index]
        places = {number: torch.device("cuda", number) for number in numbers}
    places["mps" if first.type == "mps" else "cpu"] = torch.device("cpu")
    return {name: int(SHARE_FOR_WEIGHTS * total_memory(device)) for name, device in places.items()}


def place_parts(network: Any, first: torch.device) -> dict[str, int | str]:
    """Makes accelerate's device map, in which only the blocks and the word vectors leave the first device.

    The rest is small, and would not survive: DeBERTa reads its position table without the call that fetches an
    offloaded weight, and a pooler that the checkpoint lacks has nothing to fetch.
    """
    from accelerate import infer_auto_device_map

    memory = memory_for_weights(first)
    words = network.get_input_embeddings().weight
    first_place = next(iter(memory))
    large = tuple(
        f"{name}."
        for name, module in network.named_modules(remove_duplicate=False)
        if isinstance(module, torch.nn.ModuleList) or getattr(module, "weight", None) is words
    )

    def keeping_small_parts(name: str, place: int | str) -> Iterator[tuple[str, int | str]]:
        prefix = f"{name}." if name else ""
        if prefix.startswith(large):
            yield name, place
        elif any(part.startswith(prefix) for part in large):
            for child in dict.fromkeys(key.split(".")[0] for key in network.get_submodule(name).state_dict()):
                yield from keeping_small_parts(prefix + child, place)
        else:
            yield name, first_place

    # A residual sum needs its whole block on one device.
    inferred = infer_auto_device_map(network, memory, list(network._no_split_modules or ()))
    return dict(pair for name, place in inferred.items() for pair in keeping_small_parts(name, place))


UNTRAINED_SEED = 0
_OWN_CODE = "{} runs code of its own; read it, then pass --trust-remote-code."


@contextmanager
def loading(model: Model) -> Iterator[None]:
    """Keeps transformers quiet, and puts its failures into words."""
    # Its report of missing weights would only alarm: the checks here decide.
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    try:
        yield
    except BenchError:
        raise
    except Exception as error:
        # A stranger's checkpoint can fail inside transformers in any way at all.
        raise _explained(model, error) from error


def load_config(model: Model, folder: Path) -> Any:
    config = transformers.AutoConfig.from_pretrained(folder, trust_remote_code=model.trust_remote_code)
    if "AutoModel" in getattr(config, "auto_map", ()) and not model.trust_remote_code:
        # Its code may compute something else from the same weights, which no check here could see.
        raise InputError(_OWN_CODE.format(model.id))
    return config


def load_weights(
    model: Model, folder: Path, config: Any, auto_class: str, device: torch.device, dtype: torch.dtype
) -> tuple[Any, list[str], list[str]]:
    """Loads a checkpoint. Returns the network, the weights that the checkpoint lacks, and those that it has to spare.

    Weights go straight to the device. What does not fit there goes to the other GPUs, then to memory, then to disk.
    """
    options = {"dtype": dtype, "trust_remote_code": model.trust_remote_code}
    placement: dict[str, Any] = {} if device.type == "cpu" else {"device_map": {"": device}}
    if is_spread := not _fits(model, device, dtype):
        notice("It does not fit on one device, so part of it goes to other GPUs, to memory or to disk.")
        placement = {
            "device_map": place_parts(without_weights(config, auto_class, **options), device),
            "offload_folder": tempfile.mkdtemp(prefix="sociobench-offload-"),
        }
    network, report = getattr(transformers, auto_class).from_pretrained(
        folder,
        config=config,
        output_loading_info=True,
        ignore_mismatched_sizes=True,
        **SAFE_LOADING,
        **options,
        **placement,
    )
    if is_spread:
        # The folder is deleted with the encoder, since an encoder-decoder's other parts are dropped before it.
        weakref.finalize(text_encoder(network.base_model), shutil.rmtree, placement["offload_folder"], True)
    unused = list(report["unexpected_keys"])
    check_not_quantised(unused, model.id)
    check_blocks_use_their_weights(network.base_model, text_encoder(network.base_model), unused, model.id)
    return network, [*report["missing_keys"], *(mismatch[0] for mismatch in report["mismatched_keys"])], unused


def _fits(model: Model, device: torch.device, dtype: torch.dtype) -> bool:
    return copies_that_fit(model, device) >= dtype.itemsize / 4


def check_fits_for_training(model: Model, device: torch.device) -> None:
    """Refuses a model that is too large to train.

    Training holds each weight, its gradient and Adam's two moments, and none of them can be offloaded.
    """
    needed = 16 * count_parameters(model)
    available = total_memory(device)
    if needed > available:
        raise BenchError(
            f"Training {model.id} takes at least {readable_size(needed)}, and it may use {readable_size(available)} on "
            f"{device}. Use a smaller model or a larger device, or raise BENCH_MAX_MEMORY if you have set it."
        )


def load_encoder(model: Model, device: torch.device, dtype: torch.dtype) -> tuple[Encoder, Profile]:
    with loading(model):
        with base_folder(model) as folder, torch.random.fork_rng(devices=[]):
            config = load_config(model, folder)
            tokenizer = load_tokenizer(model)
            torch.default_generator.manual_seed(UNTRAINED_SEED)
            whole, missing = _load_network(model, folder, config, device, dtype)
        network = text_encoder(whole)
        missing = _missing_in(network, whole, missing)
        limit = length_limit(network, tokenizer)
        encoder = Encoder(
            network.eval(), tokenizer, limit, pooling=model.pooling, prefix=model.prefix, chat=model.chat, device=device
        )
        return encoder, describe_network(encoder, network is not whole, missing, model.id)


def describe_network(encoder: Encoder, has_decoder: bool, missing: list[str], name: str) -> Profile:
    """Returns the network's profile. It refuses a network that fails `check_vectors`."""
    parameters = sum(
        weight.numel()
        for key, weight in encoder.network.named_parameters()
        if key not in missing and not key.startswith("pooler.")
    )
    # The checks use mean pooling with no prefix or chat template, whatever the run asks for.
    plain = Encoder(encoder.network, encoder.tokenizer, encoder.limit, device=encoder.device)
    widths = check_vectors(plain, missing, name)
    architecture = "encoder-decoder" if has_decoder else _encoder_or_decoder(plain)
    return Profile(architecture, parameters, widths, encoder.limit, layer_notices(plain, name))


def text_encoder(whole: Any) -> Any:
    return whole.get_encoder() if _has_two_halves(whole) else whole


def _missing_in(network: Any, whole: Any, missing: list[str]) -> list[str]:
    """Returns the absent weights that are part of the network, under the names that they have there."""
    absent = {id(weight) for name, weight in whole.state_dict(keep_vars=True).items() if name in missing}
    return [name for name, weight in network.state_dict(keep_vars=True).items() if id(weight) in absent]


def load_tokenizer(model: Model) -> Any:
    owner = tokenizer_owner(model)
    folder = local_folder(owner)
    try:
        tokenizer = transformers.AutoTokenizer.from_pretrained(folder, trust_remote_code=model.trust_remote_code)
    except Exception as error:
        if "trust_remote_code" in str(error):
            raise
        raise InputError(
            f"{model.id} has no usable tokenizer ({first_line(error)[:150]}); name one with --tokenizer."
        ) from error
    check_tokenizer(tokenizer, owner.id)
    if BYTE_FALLBACK in model.fixes:
        spell_with_bytes(tokenizer)
    return tokenizer


def spell_with_bytes(tokenizer: Any) -> None:
    """Makes the tokenizer spell an unknown character in bytes, as sentencepiece does and transformers does not."""
    from tokenizers.models import Unigram

    pieces = json.loads(tokenizer.backend_tokenizer.to_str())["model"]
    if pieces["type"] == "Unigram":
        vocabulary = [(piece, score) for piece, score in pieces["vocab"]]
        tokenizer.backend_tokenizer.model = Unigram(vocabulary, pieces["unk_id"], byte_fallback=True)


def _load_network(
    model: Model, folder: Path, config: Any, device: torch.device, dtype: torch.dtype
) -> tuple[Any, list[str]]:
    fits = _fits(model, device, dtype)
    if not fits and (model.untrained or has_adapter(model)):
        raise BenchError(
            f"{model.id} does not fit in this device's memory, and only a plain checkpoint can be spread or offloaded; "
            "use a larger device, or save the model with its adapter merged."
        )
    if model.untrained:
        # Its weights are drawn on the CPU, so that they are the same for every device.
        # Without weights to go by, only its name tells TESS from the ALBERT that its config describes.
        is_named_tess = "tess" in f"{model.id} {config.architectures}".lower()
        if config.model_type == "albert" and (is_named_tess or getattr(config, SHARED_ATTENTION, False)):
            return untrained_tess(config).to(device, dtype), []
        network = transformers.AutoModel.from_config(config, dtype=dtype, trust_remote_code=model.trust_remote_code)
        return network.to(device), []
    network, missing, unused = load_weights(model, folder, config, "AutoModel", device, dtype)
    if is_tess(unused):
        network, missing = load_tess(folder, config)
        network.to(device, dtype)
    if has_adapter(model):
        merge_adapter(network, model)
    if fits:
        tie_attention(network)
    return network, missing


def _has_two_halves(network: Any) -> bool:
    # Not `get_encoder`, which RoBERTa has too, nor the config, which an encoder-only T5 rewrites.
    return isinstance(getattr(network, "encoder", None), transformers.PreTrainedModel) and hasattr(network, "decoder")


@torch.no_grad()
def _encoder_or_decoder(encoder: Encoder) -> str:
    """Says whether a network is an encoder or a decoder.

    In a decoder, the first token's state ignores the second token.
    """
    first, second, third = (encoder.vocabulary_size // 2 + step for step in range(3))
    ids = torch.tensor([[first, second], [first, third]], device=encoder.device)
    states = encoder.network(input_ids=ids, attention_mask=torch.ones_like(ids))[0][:, 0]
    return "decoder" if torch.allclose(states[0], states[1], rtol=1e-5, atol=1e-6) else "encoder"


def length_limit(network: Any, tokenizer: Any) -> int | None:
    positions = getattr(network.config, "max_position_embeddings", None)
    if not positions or positions < 0:
        return tokenizer.model_max_length if tokenizer.model_max_length < 10**9 else None
    # RoBERTa and its kin number their positions from just after the padding index.
    table = getattr(getattr(network, "embeddings", None), "position_embeddings", None)
    padding = getattr(table, "padding_idx", None)
    return positions if padding is None else min(positions, table.weight.shape[0] - padding - 1)  # type: ignore[union-attr]


def _explained(model: Model, error: Exception) -> BenchError:
    if is_out_of_memory(error):
        return BenchError(
            f"{model.id} does not fit in this device's free memory; set BENCH_MAX_MEMORY to what is free."
        )
    if "trust_remote_code" in str(error):
        return InputError(_OWN_CODE.format(model.id))
    if "weights_only" in str(error):
        return InputError(f"The .bin file of {model.id} is damaged or holds more than weights, so it is not opened.")
    return InputError(
        f"Cannot use {model.id} as a text encoder ({first_line(error)[:200]}); "
        "check that its files are whole and that this version of transformers knows its architecture."
    )
