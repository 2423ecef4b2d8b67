"""Running serial compiled functions on a pool of threads.

Numba's own parallel loops are unsafe when called from several threads or after a fork. Work is
cut at places that depend on the data alone, so the thread count never changes a result.
"""

import contextlib
import functools
import itertools
import operator
import os
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextvars import ContextVar, copy_context

import numba
lazy import joblib

# A pass that takes about a nanosecond per row needs this many rows to repay waking a thread.
STREAM_ROWS = 1 << 17
# Beyond this many rows, one task of the sort or the sweep can take a good part of a second.
LONG_ROWS = 1 << 24
_STREAM_TASKS = 64  # A quick pass has about this many tasks at most, as each has a fixed cost.

# The most threads that the current thread may use. A task may use none from the pool.
_INSIDE_TASK = 0
_limit: ContextVar[int] = ContextVar("fastsmooth_threads", default=sys.maxsize)


@functools.cache
def process_threads() -> int:
    """The most threads that this process is meant to keep busy."""
    if "NUMBA_NUM_THREADS" in os.environ:
        return int(numba.config.NUMBA_NUM_THREADS)
    # Only joblib's count allows for a container's quota, and only Python's for -X cpu_count.
    cores: int = min(joblib.cpu_count(), os.process_cpu_count() or 1)
    outermost = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    return min(int(outermost) or cores, cores) if outermost.isdecimal() else cores


def _allowed_threads() -> int:
    """The most threads for the current call, which may be running on a Dask worker."""
    allowed = min(_limit.get(), process_threads())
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
    """Limit the threads for the calls that the current thread makes inside a `with` block.

    The default, and the most that is ever used, is ``NUMBA_NUM_THREADS`` if that is set.
    Otherwise it is the number of cores that the process may use, within ``OMP_NUM_THREADS`` and a
    container's CPU quota. On a Dask worker, the worker's thread count is a limit too. Results do
    not depend on the number of threads.

    Parameters
    ----------
    n : int
        The most threads to use, at least 1.

    Returns
    -------
    context manager
        The limit holds only inside its block.

    Examples
    --------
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
    return ThreadPoolExecutor(process_threads(), thread_name_prefix="fastsmooth")


if hasattr(os, "register_at_fork"):  # A forked child has the pool but not its threads.
    os.register_at_fork(after_in_child=_pool.cache_clear)


def spans(count: int, most: int) -> list[slice]:
    """Cut range(count) into the fewest near-equal spans that are no longer than `most`."""
    if 0 < count <= most:
        return [slice(0, count)]
    parts = -(-count // most)
    return [slice(count * i // parts, count * (i + 1) // parts) for i in range(parts)]


def stream_spans(rows: int) -> list[slice]:
    """Cut range(rows) into the tasks of a quick pass, each long enough to be worth a thread."""
    return spans(rows, max(STREAM_ROWS, rows // _STREAM_TASKS))


def run[Task, Result](
    function: Callable[[Task], Result], tasks: Sequence[Task], long: bool = False
) -> list[Result]:
    """Return [function(task) for task in tasks], sharing the work with the pool.

    This thread takes tasks too, unless they are `long`. Then it only waits, so that it can answer
    Ctrl-C at once.
    """
    if len(tasks) == 1 and not long:
        return [function(tasks[0])]
    limit = _limit.get()
    if not tasks or limit == _INSIDE_TASK or (limit == 1 and not long):
        return [function(task) for task in tasks]
    waiting = deque(enumerate(tasks))
    results: dict[int, Result] = {}

    def work() -> None:
        with _limited(_INSIDE_TASK):
            while True:
                try:
                    index, task = waiting.popleft()
                except IndexError:
                    return
                try:
                    results[index] = function(task)
                except BaseException:
                    waiting.clear()  # The other threads stop at the end of their tasks.
                    raise

    futures = []
    try:
        with contextlib.suppress(RuntimeError):  # No thread can start once Python is exiting.
            workers = min(_allowed_threads(), len(tasks))
            for _ in range(workers if long else workers - 1):
                futures.append(_pool().submit(copy_context().run, work))
        if long:
            wait(futures)
        work()
    finally:
        waiting.clear()  # After Ctrl-C, the pool's threads stop at the end of their tasks.
    for future in futures:
        if not future.cancel():
            future.result()
    return [results[index] for index in range(len(tasks))]


def batches[T](candidates: Iterable[T], sizes: Sequence[int], most: int) -> list[list[T]]:
    """Split the candidates into runs that share a pass, whose sizes add up to about `most`."""
    numbered = zip(
        (total // most for total in itertools.accumulate(sizes)), candidates, strict=True
    )
    runs = itertools.groupby(numbered, lambda pair: pair[0])
    return [[candidate for _, candidate in run] for _, run in runs]
