"""A stand-in for a CUDA or MPS device: the CPU's arithmetic, under a GPU's rules about where tensors are.

Inside `with pretend("cuda")`, torch has such a device. A tensor that is sent there stays in ordinary memory, and its
storage gets a mark. A marked tensor then fails as a real one would: it cannot meet an unmarked one or become a NumPy
array, and on MPS it cannot be fp64. On CUDA its fp32 products are rounded while TF32 is allowed.
"""

import os
from contextlib import ExitStack, contextmanager
from types import SimpleNamespace
from unittest import mock

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

PRODUCTS = {"mm", "bmm", "addmm", "baddbmm", "linear", "matmul"}
BOOKKEEPING = {"_parse_to", "__set__", "_has_compatible_shallow_copy_type", "untyped_storage"}
"""Functions that compute nothing."""
MAY_MIX_DEVICES = {"copy_", "backward", "expand_as", "view_as", "__getitem__"}


def tensors_in(*values):
    return [leaf for leaf in tree_leaves(values) if isinstance(leaf, Tensor)]


def is_marked(tensor):
    with torch._C.DisableTorchFunction():
        return getattr(tensor.untyped_storage(), "is_on_gpu", False)


def set_mark(tensor, is_on_gpu):
    with torch._C.DisableTorchFunction():
        if not tensor.is_meta:
            tensor.untyped_storage().is_on_gpu = is_on_gpu


def rounded_to_tf32(tensor):
    """TF32 keeps 10 of fp32's 23 bits of mantissa."""
    return (tensor.view(torch.int32) & ~0x1FFF).view(torch.float32) if tensor.dtype == torch.float32 else tensor


class Kernels(TorchDispatchMode):
    """Sees every kernel, those of a backward pass too. Its outputs are marked if an input is."""

    def __init__(self, kind):
        super().__init__()
        self.kind = kind
        self.products = 0
        """How many matrix products ran on the device."""

    def __torch_dispatch__(self, kernel, types, args=(), kwargs=None):
        inputs = tensors_in(args, kwargs)
        if not any(map(is_marked, inputs)):
            return kernel(*args, **kwargs or {})
        if kernel.overloadpacket.__name__ in PRODUCTS:
            self.products += 1
            if self.kind == "cuda" and torch.backends.cuda.matmul.allow_tf32:
                args = tree_map_only(Tensor, rounded_to_tf32, args)
        outputs = kernel(*args, **kwargs or {})
        for output in tensors_in(outputs):
            if not any(output is given for given in inputs):
                set_mark(output, True)
        return outputs


class Placement(TorchFunctionMode):
    """Sees every call of a torch function, and applies the rules about devices."""

    def __init__(self, kind):
        super().__init__()
        self.device = torch.device(kind, 0)

    def __torch_function__(self, function, types, args=(), kwargs=None):
        name, kwargs = getattr(function, "__name__", ""), dict(kwargs or {})
        if name == "__get__":
            return self._attribute(function, args[0])
        if function is torch.device:
            return function(*map(self._device_named, args[:1]), *args[1:], **kwargs)
        if name in BOOKKEEPING:
            return function(*args, **kwargs)
        if name in ("numpy", "__array__") and is_marked(args[0]):
            raise TypeError(f"can't convert {self.device} device type tensor to numpy")
        if name == "cpu":
            return self._moved(args[0], False, None)
        if name in ("to", "type_as"):
            return self._to(function, *args, **kwargs)
        if self._is_gpu(kwargs.get("device")):
            return self._created(function, args, kwargs)
        if not any(map(is_marked, tensors_in(args, kwargs))):
            return function(*args, **kwargs)
        self._check_one_device(name, args, kwargs)
        outputs = function(*args, **kwargs)
        if kwargs.get("device") is not None:
            return self._placed(outputs, False)
        return outputs if name in ("copy_", "backward") else self._placed(outputs, True)

    def _device_named(self, device):
        """A bare number names a GPU."""
        return f"{self.device.type}:{device}" if type(device) is int else device

    def _is_gpu(self, device):
        return device is not None and torch.device(self._device_named(device)).type == self.device.type

    def _attribute(self, getter, tensor):
        name = getattr(getter.__self__, "__name__", "")
        if name not in ("device", "is_cpu", "is_cuda", "is_mps") or not is_marked(tensor):
            return getter(tensor)
        return self.device if name == "device" else name == f"is_{self.device.type}"

    def _placed(self, outputs, is_on_gpu):
        for tensor in tensors_in(outputs):
            if is_on_gpu and self.device.type == "mps" and tensor.dtype == torch.float64:
                raise TypeError("Cannot convert a MPS Tensor to float64 dtype")
            set_mark(tensor, is_on_gpu)
        return outputs

    def _moved(self, tensor, to_gpu, dtype, copy=False):
        return self._placed(tensor.to(dtype or tensor.dtype, copy=copy or to_gpu != is_marked(tensor)), to_gpu)

    def _to(self, function, tensor, *args, copy=False, **kwargs):
        if args and isinstance(args[0], Tensor):
            return self._moved(tensor, is_marked(args[0]), args[0].dtype, copy)
        if "device" in kwargs:
            kwargs["device"] = self._device_named(kwargs["device"])
        device, dtype, *_ = torch._C._nn._parse_to(*map(self._device_named, args), **kwargs)
        if tensor.is_meta or (device and device.type == "meta"):
            return function(tensor, *args, **kwargs)
        return self._moved(tensor, self._is_gpu(device) if device else is_marked(tensor), dtype, copy)

    def _created(self, function, args, kwargs):
        if kwargs.get("generator") is not None:
            raise RuntimeError(f"Expected a '{self.device.type}' device type for generator but found 'cpu'")
        tensor = function(*args, **kwargs | {"device": "cpu"})
        # These two may share their argument's memory, which must stay unmarked.
        return self._placed(tensor.clone() if function in (torch.as_tensor, torch.asarray) else tensor, True)

    def _check_one_device(self, name, args, kwargs):
        """A scalar or an index may come from the CPU, and so may what is assigned to a plain slice."""
        operands = args[:1] if name == "__getitem__" else [] if name in MAY_MIX_DEVICES else tensors_in(args, kwargs)
        if name == "__setitem__":
            indices = args[1] if isinstance(args[1], tuple) else [args[1]]
            is_slice = not any(isinstance(index, list) or hasattr(index, "shape") for index in indices)
            operands = [] if is_slice else tensors_in(args[0], args[2])
        if any(tensor.dim() and not tensor.is_meta and not is_marked(tensor) for tensor in operands):
            raise RuntimeError(f"Expected all tensors to be on the same device ({name})")


def _answers(kind, memory):
    """What torch says about the hardware, by the function that is asked."""
    if kind == "mps":
        return {"backends.mps.is_available": True, "mps.empty_cache": None, "mps.recommended_max_memory": memory}
    return {
        "cuda.get_device_name": "Pretend",
        "cuda.get_device_properties": SimpleNamespace(total_memory=memory, major=8, minor=0),
        "cuda.get_device_capability": (8, 0),
        "cuda.mem_get_info": (memory, memory),
        "cuda.memory_reserved": 0,
        "cuda.memory_allocated": 0,
        "cuda.is_bf16_supported": True,
        "cuda.device_count": 1,
        "cuda.current_device": 0,
        "cuda.set_device": None,
        "cuda.is_current_stream_capturing": False,
        "cuda.get_rng_state": None,
        "cuda.set_rng_state": None,
    }


@contextmanager
def pretend(kind, memory=16 * 10**9):
    """Yields the `Kernels`, which count the work that the device did."""
    start_autocast = torch.autocast.__init__
    with ExitStack() as stack:
        for name, answer in _answers(kind, memory).items():
            stack.enter_context(mock.patch(f"torch.{name}", lambda *_, answer=answer, **__: answer))
        stack.enter_context(
            mock.patch(
                "torch.autocast.__init__", lambda self, device_type, *a, **k: start_autocast(self, "cpu", *a, **k)
            )
        )
        # The rules hold in this thread alone, so transformers must not load weights in others.
        stack.enter_context(mock.patch.dict(os.environ, HF_DEACTIVATE_ASYNC_LOAD="1"))
        kernels = stack.enter_context(Kernels(kind))
        stack.enter_context(Placement(kind))
        yield kernels
