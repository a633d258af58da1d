"""Other ways to get every layer's pooled vector in fp32, for the encoder to be timed against."""

import os
import sys
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from torch import Tensor

Peer = Callable[[Tensor, Tensor, Tensor], np.ndarray]
"""From a padded batch's ids, its attention mask and each token's weight in the mean, to [layer][text][dimension]."""
INPUTS = ("ids", "mask", "weights")


class Pooled(torch.nn.Module):
    """The mean is part of the graph, so that an engine hands back vectors and not every token's state."""

    def __init__(self, folder: Path, **options: Any) -> None:
        super().__init__()
        self.network = transformers.AutoModel.from_pretrained(folder, dtype=torch.float32, **options)
        self.eval()

    def forward(self, ids: Tensor, mask: Tensor, weights: Tensor) -> Tensor:
        states = self.network(input_ids=ids, attention_mask=mask, output_hidden_states=True).hidden_states
        return torch.stack([(weights[:, None] @ state)[:, 0] for state in states])


def plain_transformers(folder: Path) -> Peer:
    pooled = torch.inference_mode()(Pooled(folder))
    return lambda *inputs: pooled(*inputs).numpy()


def export(folder: Path, path: Path) -> None:
    """A trace can fix a branch to its sample's shape, so the benchmark checks every batch's vectors."""
    mask = torch.ones(2, 16, dtype=torch.long)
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


def onnx_runtime(path: Path) -> Peer:
    # It reads this when it is imported, and otherwise reports to its maker.
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    # Or its idle threads would take time from the next contender.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    return lambda *inputs: session.run(None, dict(zip(INPUTS, map(Tensor.numpy, inputs), strict=True)))[0]


def open_vino(path: Path) -> Peer:
    # It runs without the package through which it reports.
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
    import openvino

    settings = {"INFERENCE_PRECISION_HINT": "f32", "INFERENCE_NUM_THREADS": torch.get_num_threads()}
    compiled = openvino.Core().compile_model(path, "CPU", settings)
    return lambda *inputs: compiled([each.numpy() for each in inputs])[0]


def load_peers(folder: Path, scratch: Path) -> dict[str, Peer]:
    export(folder, graph := scratch / "pooled.onnx")
    return {
        "transformers": plain_transformers(folder),
        "ONNX Runtime": onnx_runtime(graph),
        "OpenVINO": open_vino(graph),
    }
