"""Timing a call, and timing a `bench` command in a process of its own."""

import os
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any


def seconds(work: Callable[..., object], *arguments: Any) -> float:
    start = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - start


@dataclass(frozen=True)
class Usage:
    seconds: float
    peak_gb: float


# A process inherits its parent's peak memory, so a small one in between does the starting and the counting.
_STARTER = (
    "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL); "
    "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
)


def run_bench(*arguments: object, cache: object) -> Usage:
    command = [sys.executable, "-c", _STARTER, sys.executable, "-m", "bench", *map(str, arguments)]
    start = time.perf_counter()
    peak = subprocess.check_output(command, env=os.environ | {"BENCH_CACHE_DIR": str(cache)})
    return Usage(time.perf_counter() - start, int(peak) * (1 if sys.platform == "darwin" else 1024) / 1e9)
