"""Where the parts of a model go when it does not fit on one device: other GPUs, then memory, then disk."""

from collections.abc import Iterator
from typing import Any

import torch

from bench.models.devices import SHARE_FOR_WEIGHTS, total_memory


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
    """accelerate's device map, except that only the blocks and the word vectors leave the first device.

    The rest is small, and would not survive: DeBERTa reads its position table without the call that fetches an
    offloaded weight, and a pooler that the checkpoint lacks has nothing to fetch.
    """
    from accelerate import infer_auto_device_map

    memory, words = memory_for_weights(first), network.get_input_embeddings().weight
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
