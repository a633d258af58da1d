"""Chooses a run's device, and handles its memory and its cores."""

import ctypes
import os
import platform
import re
import shutil
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Any, TypeVar

import torch
from threadpoolctl import threadpool_limits

from bench.console import notice
from bench.errors import BenchError, InputError, first_line
from bench.models.files import count_parameters
from bench.models.identity import Model

SHARE_FOR_WEIGHTS = 0.7
OLDER_GPUS = (
    "For a V100 or an older GPU, install PyTorch's cu126 build, with `pip install --force-reinstall torch "
    "--index-url https://download.pytorch.org/whl/cu126`"
)
OUT_OF_MEMORY = re.compile(
    "out of memory|can't allocate memory|not enough memory|invalid buffer size|_status_alloc_failed|cusolver error",
    re.IGNORECASE,
)
"""The messages with which the CPU, MPS, cuBLAS and cuDNN run out of memory.

Any cuSOLVER error counts, since it names no cause when it cannot get its workspace.
"""
CGROUPS = Path("/sys/fs/cgroup")
OWN_CGROUPS = Path("/proc/self/cgroup")


def choose_device(name: str | None) -> torch.device:
    if name in (None, "auto"):
        name = "cuda" if torch.cuda.is_available() else "mps" if mps_works() else "cpu"
        if name == "cpu" and (advice := _why_no_gpu()):
            notice(advice, once=True)
    try:
        device = torch.device(str(name).lower())
        torch.zeros(1, device=device).item()
    except (RuntimeError, AssertionError, ImportError) as error:
        advice = OLDER_GPUS if "no kernel image" in str(error) else "Try --device cpu"
        raise InputError(f"The device '{name}' cannot be used ({first_line(error)[:120]}). {advice}.") from error
    return device


def mps_works() -> bool:
    """Whether Apple's GPU can be used. A virtual Mac can report one, and then fail to allocate on it."""
    try:
        return torch.backends.mps.is_available() and not torch.zeros(1, device="mps").item()
    except RuntimeError:
        return False


def _why_no_gpu() -> str | None:
    """Returns advice if NVIDIA's driver is installed and PyTorch cannot use it."""
    if not shutil.which("nvidia-smi") or "CUDA_VISIBLE_DEVICES" in os.environ:
        return None
    if torch.version.cuda:
        cause = f"this PyTorch is built for CUDA {torch.version.cuda}, which the driver or the GPU may be too old for"
        fix = f"{OLDER_GPUS}; for any other, update the driver, or install the build for its CUDA version"
    else:
        cause = "this PyTorch is the CPU build"
        fix = "Install a CUDA build"
    return (
        f"Running on the CPU although there is an NVIDIA driver: {cause}. {fix} "
        "(https://pytorch.org/get-started/locally/). --device cpu silences this."
    )


def describe_device(device: torch.device) -> str:
    if device.type == "cuda":
        return f"cuda ({torch.cuda.get_device_name(device)})"
    processor = platform.machine()
    with suppress(OSError, StopIteration):
        lines = Path("/proc/cpuinfo").read_text().splitlines()
        processor = next(line.split(":")[1].strip() for line in lines if line.startswith("model name"))
    capability = torch.backends.cpu.get_cpu_capability()
    return f"{device.type} ({processor}, {capability}, {torch.get_num_threads()} threads)"


def total_memory(device: torch.device) -> int:
    """Returns the bytes that may be used on a device. BENCH_MAX_MEMORY, such as 16GB, lowers that for a shared one."""
    asked = os.environ.get("BENCH_MAX_MEMORY", "").strip()
    if not asked:
        return _installed_memory(device)
    size = re.fullmatch(r"(\d+(?:\.\d+)?) *([KMG])B?", asked.upper())
    if not size:
        raise InputError(f"BENCH_MAX_MEMORY is a size such as 16GB or 500MB, not '{asked}'.")
    return min(_installed_memory(device), int(float(size[1]) * {"K": 1e3, "M": 1e6, "G": 1e9}[size[2]]))


def _installed_memory(device: torch.device) -> int:
    if device.type == "cuda":
        return torch.cuda.get_device_properties(device).total_memory
    import psutil

    return min([psutil.virtual_memory().total, *_memory_limits()])


def _memory_limits() -> Iterator[int]:
    """Yields the memory limits of a container or a cluster's job, and of any group that encloses it."""
    for line in OWN_CGROUPS.read_text().splitlines() if OWN_CGROUPS.exists() else ():
        _, controllers, group = line.split(":", 2)
        if controllers in ("", "memory"):
            name = "memory.limit_in_bytes" if controllers else "memory.max"
            own = Path(group.lstrip("/"))
            for folder in (own, *own.parents):
                # No limit is written as "max".
                with suppress(OSError, ValueError):
                    yield int((CGROUPS / controllers / folder / name).read_text())
    # Slurm may watch a job's memory without a group.
    per_node, per_cpu, cpus = (
        int(os.environ.get(f"SLURM_{name}") or 0) for name in ("MEM_PER_NODE", "MEM_PER_CPU", "CPUS_ON_NODE")
    )
    if megabytes := per_node or per_cpu * cpus:
        yield megabytes * 2**20


@contextmanager
def full_precision() -> Iterator[None]:
    """Makes fp32 products exact, and then restores the user's settings. NVIDIA's containers round them to TF32."""
    backends: Any = torch.backends
    # From PyTorch 2.9 each backend has its own setting, and the overall one cannot be read if they disagree.
    operations = (
        [backends.cuda.matmul, backends.cudnn.conv, backends.mkldnn.matmul]
        if hasattr(backends, "fp32_precision")
        else []
    )
    with ExitStack() as restore:
        for backend in operations:
            restore.callback(setattr, backend, "fp32_precision", backend.fp32_precision)
        with suppress(RuntimeError):
            restore.callback(torch.set_float32_matmul_precision, torch.get_float32_matmul_precision())
        torch.set_float32_matmul_precision("highest")
        for backend in operations:
            backend.fp32_precision = "ieee"
        yield


def release_memory() -> None:
    """Hands back the freed memory that is kept for reuse.

    cuBLAS and cuSOLVER cannot use memory that PyTorch keeps. On Linux, the C library can hold gigabytes in scattered
    pieces.
    """
    torch.cuda.empty_cache()
    if torch.backends.mps.is_available():
        torch.mps.empty_cache()
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)


def is_out_of_memory(error: BaseException) -> bool:
    return isinstance(error, MemoryError | torch.OutOfMemoryError) or bool(OUT_OF_MEMORY.search(str(error)))


def halved(error: Exception, batch: int, unit: str, smallest: int = 1) -> int:
    """The size of batch to try next, if the error says that memory ran out. Any other error is raised again."""
    if not is_out_of_memory(error):
        raise error
    if batch <= smallest:
        raise BenchError("Out of memory on one text; lower --max-tokens or use a device with more memory.") from error
    release_memory()
    notice(f"Out of memory; going on with {batch // 2:,} {unit} at a time.")
    return batch // 2


def default_batch_tokens(device: torch.device) -> int:
    # A CPU is fastest while a batch's activations stay in its cache.
    return {"cpu": 1024, "cuda": 16384}.get(device.type, 4096)


def copies_that_fit(model: Model, device: Any) -> float:
    """How many times the model's fp32 weights fit in the device's memory, beside everything else."""
    return SHARE_FOR_WEIGHTS * total_memory(device) / (4 * count_parameters(model))


T = TypeVar("T")
WORKING_BYTES = 2_000_000_000


def count_workers(jobs: int, bytes_each: int, device: torch.device) -> int:
    if device.type != "cpu":
        return 1
    return max(1, min(torch.get_num_threads(), jobs, WORKING_BYTES // max(1, bytes_each)))


def in_parallel(
    work: Iterable[Callable[[], T]], count: int, bytes_each: int, device: torch.device
) -> Generator[T, None, None]:
    """Runs the calls, at most `count` at once, and yields their results in order."""
    workers = count_workers(count, bytes_each, device)
    # NumPy's own threads would only compete: its products here are small, or already one to a core.
    with threadpool_limits(1, user_api="blas") if workers > 1 else nullcontext():
        yield from results_in_order(work, workers)


def results_in_order(work: Iterable[Callable[[], T]], workers: int) -> Iterator[T]:
    """Runs the calls on several threads, and yields their results in order.

    The workers share torch's threads. Calls are drawn from `work` only shortly before they start.
    """
    if workers == 1:
        yield from (call() for call in work)
        return
    threads = torch.get_num_threads()
    pool = ThreadPoolExecutor(workers, initializer=torch.set_num_threads, initargs=(threads // workers,))
    started: deque[Future[T]] = deque()
    try:
        for call in work:
            started.append(pool.submit(call))
            if len(unfinished := [future for future in started if not future.done()]) > workers:
                wait(unfinished, return_when=FIRST_COMPLETED)
            while started and started[0].done():
                yield started.popleft().result()
        while started:
            yield started.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
        # A worker's setting is also the default for every later thread.
        torch.set_num_threads(threads)
