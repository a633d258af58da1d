"""Many small jobs on a CPU: one on each core is faster than all cores on each."""

from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import nullcontext
from typing import TypeVar

import torch
from threadpoolctl import threadpool_limits

T = TypeVar("T")
WORKING_BYTES = 2_000_000_000


def count_workers(jobs: int, bytes_each: int, device: torch.device) -> int:
    if device.type != "cpu":
        return 1
    return max(1, min(torch.get_num_threads(), jobs, WORKING_BYTES // max(1, bytes_each)))


def in_parallel(
    work: Iterable[Callable[[], T]], count: int, bytes_each: int, device: torch.device
) -> Generator[T, None, None]:
    """The calls' results, in order. At most `count` run at once."""
    workers = count_workers(count, bytes_each, device)
    # NumPy's own threads would only compete: its products here are small, or already one to a core.
    with threadpool_limits(1, user_api="blas") if workers > 1 else nullcontext():
        yield from results_in_order(work, workers)


def results_in_order(work: Iterable[Callable[[], T]], workers: int) -> Iterator[T]:
    """The workers share torch's threads. Calls are drawn from `work` only shortly before they start."""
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
