"""Other ways to get every layer's pooled vector, each set up to be at its best, for the encoder to be timed against."""

import os
import sys
import warnings
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from torch import Tensor

from bench.models.devices import results_in_order
from bench.models.kernels import DTYPES

Inputs = tuple[Tensor, ...]
"""A padded batch's ids, its attention mask, and each token's weight in the mean."""
Peer = Callable[[Sequence[Inputs]], list[np.ndarray]]
"""For each batch, [layer][text][dimension]."""
INPUTS = ("ids", "mask", "weights")


class Pooled(torch.nn.Module):
    """The mean is part of the graph, so that an engine hands back vectors and not every token's state."""

    def __init__(self, folder: Path, precision: str = "fp32", **options: Any) -> None:
        super().__init__()
        self.network = transformers.AutoModel.from_pretrained(folder, dtype=DTYPES[precision], **options)
        self.network.config.use_cache = False
        self.eval()

    def forward(self, ids: Tensor, mask: Tensor, weights: Tensor) -> Tensor:
        states = self.network(input_ids=ids, attention_mask=mask, output_hidden_states=True).hidden_states
        return torch.stack([(weights[:, None] @ state.float())[:, 0] for state in states])


def plain_transformers(folder: Path, precision: str) -> Peer:
    pooled = torch.inference_mode()(Pooled(folder, precision))
    return lambda batches: [pooled(*inputs).numpy() for inputs in batches]


def export(folder: Path, path: Path) -> None:
    """A trace can fix a branch to its sample's shape, so the benchmark checks every batch's vectors."""
    mask = torch.ones(2, 160, dtype=torch.long)
    mask[1, 9:] = 0
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            Pooled(folder, attn_implementation="eager"),
            (5 * mask, mask, mask.float()),
            str(path),
            input_names=list(INPUTS),
            dynamic_axes={name: {0: "texts", 1: "tokens"} for name in INPUTS},
            dynamo=False,
        )


def onnx_runtime(path: Path, streams: int) -> Peer:
    # It reads this when it is imported, and otherwise reports to its maker.
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads() // streams
    # Or its idle threads would take time from the next contender.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])

    def run(inputs: Inputs) -> np.ndarray:
        return session.run(None, dict(zip(INPUTS, map(Tensor.numpy, inputs), strict=True)))[0]

    return lambda batches: list(results_in_order((partial(run, inputs) for inputs in batches), streams))


def open_vino(path: Path, precision: str, streams: int) -> Peer:
    # It runs without the package through which it reports.
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
    import openvino

    settings = {
        "INFERENCE_PRECISION_HINT": {"fp32": "f32", "bf16": "bf16"}[precision],
        "INFERENCE_NUM_THREADS": torch.get_num_threads(),
        "NUM_STREAMS": streams,
    }
    queue = openvino.AsyncInferQueue(openvino.Core().compile_model(path, "CPU", settings), streams)
    vectors: dict[int, np.ndarray] = {}
    queue.set_callback(lambda request, at: vectors.update({at: request.get_output_tensor().data.copy()}))

    def run(batches: Sequence[Inputs]) -> list[np.ndarray]:
        for at, inputs in enumerate(batches):
            queue.start_async([each.numpy() for each in inputs], at)
        queue.wait_all()
        return [vectors[at] for at in range(len(batches))]

    return run


def peers(folder: Path, precision: str, scratch: Path, left_out: Sequence[str]) -> list[tuple[str, Peer]]:
    """Each engine runs one batch on all cores, and also a batch on each. ONNX Runtime has no bf16 on a CPU."""
    graph = scratch / "pooled.onnx"
    if not graph.exists():
        export(folder, graph)
    makers: dict[str, Callable[[], Peer]] = {"transformers": partial(plain_transformers, folder, precision)}
    for streams in (1, torch.get_num_threads()):
        if precision == "fp32":
            makers[f"ONNX Runtime, {streams} at a time"] = partial(onnx_runtime, graph, streams)
        makers[f"OpenVINO, {streams} at a time"] = partial(open_vino, graph, precision, streams)
    return [(name, make()) for name, make in makers.items() if not any(part in name for part in left_out)]
