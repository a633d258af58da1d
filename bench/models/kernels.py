"""Faster matrix products for a frozen model's linear layers, chosen by timing them on this machine."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor

from bench.models.devices import default_batch_tokens, full_precision

DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16}
FASTER_KERNEL = 1.05
"""How many times as fast as the usual kernel another must be to be chosen.

Kernels differ only in rounding, so the lead need only be above the noise of timing.
"""
TIMED_SECONDS = 0.7

KERNELS = ("plain", "onednn")
ACTIVATIONS = {"gelu": torch.ops.aten.gelu_, "silu": torch.ops.aten.silu_}
ONEDNN_ACTIVATIONS: dict[str | None, Any] = {
    None: ("none", [], ""),
    "gelu": ("gelu", [], "none"),
    "silu": ("swish", [], ""),
}

Product = Callable[[Tensor], Tensor]


@dataclass(frozen=True)
class Kernel:
    """A way to multiply by a linear layer's weights: PyTorch's plain one or oneDNN's, at one precision."""

    name: str = "plain"
    precision: str = "fp32"

    @property
    def dtype(self) -> torch.dtype:
        return DTYPES[self.precision]

    def product(self, weight: Tensor, bias: Tensor | None, activation: str | None = None) -> Product:
        weight = weight.detach().to(self.dtype)
        bias = None if bias is None else bias.detach().to(self.dtype)
        if self.name == "onednn":
            packed = torch.ops.mkldnn._reorder_linear_weight(weight.contiguous(), 1024)
            fused = ONEDNN_ACTIVATIONS[activation]
            return lambda inputs: torch.ops.mkldnn._linear_pointwise(inputs, packed, bias, *fused)
        linear = partial(torch.nn.functional.linear, weight=weight, bias=bias)
        return (lambda inputs: ACTIVATIONS[activation](linear(inputs))) if activation else linear


def supports_bf16(device: torch.device) -> bool:
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return _has_onednn(device) and torch.ops.mkldnn._is_mkldnn_bf16_supported()


def _has_onednn(device: torch.device) -> bool:
    """Whether torch has oneDNN's operators, which are private. Without them, the plain product runs in fp32."""
    names = ("_linear_pointwise", "_reorder_linear_weight", "_is_mkldnn_bf16_supported")
    return device.type == "cpu" and all(hasattr(torch.ops.mkldnn, name) for name in names)


@full_precision()
@torch.inference_mode()
def measure_kernels(device: torch.device, precision: str, rows: int | None = None) -> dict[str, float]:
    """Measures each usable kernel's best rate, in FLOP/s, on a feed-forward layer's product."""
    if precision == "bf16" and not supports_bf16(device):
        return {}
    rows = rows or default_batch_tokens(device)
    noise = torch.Generator().manual_seed(0)
    inputs, weight, bias = (
        torch.randn(shape, generator=noise).to(device, DTYPES[precision])
        for shape in ((rows, 768), (3072, 768), (3072,))
    )
    names = list(KERNELS) if _has_onednn(device) else ["plain"]
    products = {name: Kernel(name, precision).product(weight, bias) for name in names}
    rates = dict.fromkeys(names, 0.0)
    # A processor that was idle takes a moment to reach its speed.
    until = time.perf_counter() + TIMED_SECONDS
    rounds = 0
    while rounds < 6 or time.perf_counter() < until:
        rounds += 1
        for name, product in products.items():
            start = time.perf_counter()
            product(inputs)[0, 0].item()
            rates[name] = max(rates[name], 2 * rows * weight.numel() / (time.perf_counter() - start))
    return rates


def choose_kernel(rates: dict[str, float], precision: str) -> Kernel:
    # On a CPU the plain bf16 product is oneDNN's too, but packs the weights again on every call.
    usual = "onednn" if precision == "bf16" and "onednn" in rates else "plain"
    faster = (name for name, rate in rates.items() if rate > FASTER_KERNEL * rates[usual])
    return Kernel(next(faster, usual), precision)


def use_kernel(network: Any, kernel: Kernel) -> None:
    """Makes the linear layers run at the kernel's precision.

    Everything between them, residuals included, stays fp32.
    """
    from transformers.pytorch_utils import Conv1D

    for module in network.modules():
        # Not subclasses: they have a forward pass of their own.
        if type(module) in (torch.nn.Linear, Conv1D):
            vars(module).pop("forward", None)
            if kernel.name != "plain" or kernel.dtype != module.weight.dtype:
                weight = module.weight if type(module) is torch.nn.Linear else module.weight.T
                module.forward = partial(_cast_around, kernel.product(weight, module.bias), kernel.dtype)


def _cast_around(product: Product, dtype: torch.dtype, inputs: Tensor) -> Tensor:
    return product(inputs.to(dtype).contiguous()).to(inputs.dtype)
