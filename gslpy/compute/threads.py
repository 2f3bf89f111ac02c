"""Thread-level parallelism. Kernels release the GIL, and work is cut the same way for any thread count."""

import os
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable
from contextlib import AbstractContextManager
from contextvars import copy_context
from functools import cache
from queue import SimpleQueue
from typing import Any

_state = threading.local()


def thread_count() -> int:
    """`OMP_NUM_THREADS` if it is set, else the cores that this process may use."""
    asked = os.environ.get("OMP_NUM_THREADS", "")
    if asked.isdigit() and int(asked):
        return int(asked)
    return os.process_cpu_count() or 1


@cache
def _pool(threads: int, process: int) -> Any:
    """One pool a process: a forked child inherits none of its parent's threads."""
    from concurrent.futures import ThreadPoolExecutor

    return ThreadPoolExecutor(threads, initializer=lambda: setattr(_state, "worker", True))


def _submit[T, R](function: Callable[[T], R], item: T) -> Any:
    return _pool(thread_count(), os.getpid()).submit(copy_context().run, function, item)


@cache
def _blas() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


def serial_blas() -> AbstractContextManager[Any]:
    """Keep BLAS to one thread, so that it neither competes with ours nor changes its order of summation."""
    return _blas().limit(limits=1)


def parallel_map[T, R](function: Callable[[T], R], items: Iterable[T], ahead: int | None = None) -> Generator[R]:
    """`map` on threads, in order, with at most `ahead` results pending. Nested calls run in place."""
    items, threads = list(items), thread_count()
    if len(items) < 2 or threads < 2 or ahead == 1 or hasattr(_state, "worker"):
        yield from map(function, items)
        return
    pending: deque[Any] = deque()
    try:
        for item in items:
            if len(pending) >= (ahead or 4 * threads):
                yield pending.popleft().result()
            pending.append(_submit(function, item))
        while pending:
            yield pending.popleft().result()
    finally:
        for future in pending:
            future.cancel()


def parallel_stream[T, R](function: Callable[[T], R], items: Iterable[T], ahead: int) -> Generator[R]:
    """As `parallel_map`, for items that may be slow to come. A thread waits for them, so that no result has to."""
    if thread_count() < 2 or ahead == 1 or hasattr(_state, "worker"):
        yield from map(function, items)
        return
    pending: SimpleQueue[Any] = SimpleQueue()
    room = threading.Semaphore(ahead - 1)
    stopped = threading.Event()

    def submit() -> None:
        try:
            for item in items:
                pending.put(_submit(function, item))
                if room.acquire() and stopped.is_set():
                    break
            pending.put(None)
        except Exception as error:
            pending.put(error)

    threading.Thread(target=copy_context().run, args=(submit,), daemon=True).start()
    try:
        for future in iter(pending.get, None):
            if isinstance(future, Exception):
                raise future
            yield future.result()
            room.release()
    finally:
        stopped.set()
        room.release()


def parallel_ranges[R](function: Callable[[int, int], R], count: int, grain: int) -> list[R]:
    """Call `function(first, last)` over 0..count in pieces of at least `grain`."""
    pieces = max(1, min(count // max(grain, 1), 1 if hasattr(_state, "worker") else 4 * thread_count()))
    bounds = [count * piece // pieces for piece in range(pieces + 1)]
    return list(parallel_map(lambda piece: function(bounds[piece], bounds[piece + 1]), range(pieces)))
