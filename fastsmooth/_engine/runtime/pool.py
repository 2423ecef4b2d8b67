"""Running serial compiled functions on a pool of threads.

Numba's own parallel loops are unsafe when called from several threads or after a fork. Work is
cut at places that depend on the data alone, so the thread count never changes a result.
"""

import contextlib
import functools
import operator
import os
import sys
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextvars import ContextVar

import numba
lazy import joblib

# Rows in a task that takes a nanosecond or so per row: enough to repay waking a thread.
STREAM_ROWS = 1 << 17
# Rows from which a single task of the sort or the sweep can take a good part of a second.
LONG_ROWS = 1 << 24

_limit: ContextVar[int] = ContextVar("fastsmooth_threads", default=sys.maxsize)


@functools.cache
def _process_threads() -> int:
    """The most threads that this process is meant to keep busy."""
    if "NUMBA_NUM_THREADS" in os.environ:
        return int(numba.config.NUMBA_NUM_THREADS)
    # Only joblib's count allows for a container's quota, and only Python's for -X cpu_count.
    cores: int = min(joblib.cpu_count(), os.process_cpu_count() or 1)
    outermost = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    return min(int(outermost) or cores, cores) if outermost.isdecimal() else cores


def _allowed_threads() -> int:
    """For the current thread, which may be running a task on a Dask worker."""
    allowed = min(_limit.get(), _process_threads())
    if get_worker := getattr(sys.modules.get("distributed"), "get_worker", None):
        with contextlib.suppress(ValueError):  # This thread is not a worker's.
            allowed = min(allowed, get_worker().state.nthreads)
    return allowed


@contextlib.contextmanager
def _limited(count: int) -> Iterator[None]:
    token = _limit.set(count)
    try:
        yield
    finally:
        _limit.reset(token)


def threads(n: int) -> contextlib.AbstractContextManager[None]:
    """Use at most `n` threads for the calls that this thread makes inside the block.

    The default, and the most that is ever used, is ``NUMBA_NUM_THREADS`` if that is set.
    Otherwise it is the number of cores that the process may use, within ``OMP_NUM_THREADS`` and a
    container's CPU quota. A Dask worker's own threads limit it too. Results do not depend on it.

    >>> import fastsmooth as fs
    >>> with fs.threads(1):
    ...     fs.loclin([0, 1, 2], [1, 3, 5], 1.0).round(9)
    array([1., 3., 5.])
    """
    try:
        count = operator.index(n)
    except TypeError:
        raise TypeError(f"n must be a whole number of threads, got {n!r}") from None
    if count < 1:
        raise ValueError(f"n must be at least 1 thread, got {n!r}")
    return _limited(count)


@functools.cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(_process_threads(), thread_name_prefix="fastsmooth")


if hasattr(os, "register_at_fork"):  # a forked child has the pool but not its threads
    os.register_at_fork(after_in_child=_pool.cache_clear)


def spans(count: int, most: int) -> list[slice]:
    """Cut range(count) into equal spans of at most `most`."""
    if 0 < count <= most:
        return [slice(0, count)]
    parts = -(-count // most)
    return [slice(count * i // parts, count * (i + 1) // parts) for i in range(parts)]


def stream_spans(rows: int) -> list[slice]:
    """Spans for a quick pass over the rows: each worth a thread, and about 64 at most."""
    return spans(rows, max(STREAM_ROWS, rows // 64))


def run[Task, Result](
    function: Callable[[Task], Result], tasks: Sequence[Task], long: bool = False
) -> list[Result]:
    """[function(task) for task in tasks], shared between this thread and the pool.

    `long` tasks are all left to the pool, so that this thread can answer Ctrl-C at once.
    """
    if len(tasks) == 1 and not long:
        return [function(tasks[0])]
    if not tasks or _limit.get() <= (not long):
        return [function(task) for task in tasks]
    waiting = deque(enumerate(tasks))
    results: dict[int, Result] = {}

    def work() -> None:
        with _limited(0):  # a task does its own runs by itself
            while True:
                try:
                    index, task = waiting.popleft()
                except IndexError:
                    return
                results[index] = function(task)

    futures = []
    try:
        with contextlib.suppress(RuntimeError):  # No thread can start once Python is exiting.
            for _ in range(min(_allowed_threads(), len(tasks)) - (not long)):
                futures.append(_pool().submit(work))
        if long:
            wait(futures)
        work()
    finally:
        waiting.clear()  # after Ctrl-C, helpers stop at the end of their task
    for future in futures:
        if not future.cancel():
            future.result()
    return [results[index] for index in range(len(tasks))]
