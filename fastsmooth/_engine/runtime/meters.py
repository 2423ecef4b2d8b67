"""Progress bars for work that turns out to take a while."""

import contextlib
import threading
import time
import warnings
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from typing import Any, Self

import numpy as np
lazy from tqdm.auto import tqdm

from fastsmooth._engine.runtime.pool import run

_DELAY = 1.0  # Seconds before a bar appears. Quicker work does not even import tqdm.
# With no bar, work gets a warning if this many periods in a row each foretell these seconds more.
# One period would not do, as it may have gone on compiling.
_PERIODS, _LONG = 3, 120.0
_WITH_TOTAL = "{l_bar}{bar}| {elapsed}<{remaining}"
_WITHOUT_TOTAL = "{desc}: {n:.0f} tried [{elapsed}]"

_COMPILING = (
    "fastsmooth is compiling, which takes some seconds and is then cached; "
    "`python -m fastsmooth compile` does it all ahead of time"
)
_wanted: ContextVar[bool] = ContextVar("fastsmooth_progress", default=True)


def progress(show: bool) -> contextlib.AbstractContextManager[Any]:
    """Switch progress bars on or off for the current thread.

    Bars are on by default. They appear only on a terminal or in a notebook, after a second of work.
    Elsewhere, work that will take over two minutes gets a warning, which this also switches.

    Parameters
    ----------
    show : bool
        Whether to show them. The setting takes effect at once.

    Returns
    -------
    context manager
        Used in a `with` statement, it restores the earlier setting at the end of the block.
        Otherwise the new setting stays.

    Examples
    --------
    >>> import fastsmooth as fs
    >>> with fs.progress(False):
    ...     fs.loclin([0, 1, 2], [1, 3, 5]).round(9)
    array([1., 3., 5.])
    """
    if not isinstance(show, (bool, np.bool_)):
        raise TypeError(f"show must be True or False, got {show!r}")
    block = contextlib.ExitStack()
    block.callback(_wanted.reset, _wanted.set(bool(show)))
    return block


class CompileNotice:
    """A line that says, once in a process, why a call is slow to start. It goes where bars do."""

    def __init__(self) -> None:
        self._seconds, self._since, self._depth, self._is_said = 0.0, 0.0, 0, False

    def __enter__(self) -> None:
        """Begin to compile a function. The caller holds the compiler's lock."""
        self._count(1)
        if self._seconds > _DELAY and _wanted.get() and not self._is_said:
            self._is_said = True
            tqdm(desc=_COMPILING, bar_format="{desc}", ncols=len(_COMPILING), disable=None).close()

    def __exit__(self, *error: object) -> None:
        self._count(-1)

    def _count(self, change: int) -> None:
        now = time.monotonic()
        self._seconds += now - self._since if self._depth else 0.0
        self._since, self._depth = now, self._depth + change


class Meter:
    """A count of finished work that any thread may advance, within a `with` block.

    A bar appears once the work has taken _DELAY seconds. With no `total` it shows only the count.
    The work may be the first of about that many like `rounds`.
    """

    def __init__(self, label: str, total: int | None, wanted: bool = True, rounds: int = 1) -> None:
        self._label, self._total, self._done, self._rounds = label, total, 0.0, rounds
        self._start, self._lock = time.monotonic(), threading.Lock()
        self._wanted = wanted and _wanted.get()
        self._bar: Any = None
        self._period, self._slow_periods = (self._start, 0.0), 0

    @property
    def is_bounded(self) -> bool:
        return self._total is not None

    def advance(self, amount: float = 1) -> None:
        with self._lock:
            self._done += amount
            if self._bar is not None:
                self._bar.update(min(amount, (self._total or self._done) - self._bar.n))
            elif self._wanted and time.monotonic() - self._start > _DELAY:
                self._bar = tqdm(
                    desc=self._label,
                    total=self._total,
                    initial=min(self._done, self._total or self._done),
                    bar_format=_WITH_TOTAL if self._total else _WITHOUT_TOTAL,
                    leave=False,
                    disable=None,
                )
            if self._bar is not None and self._bar.disable and self._total:
                self._warn_if_long(self._total)

    def _warn_if_long(self, total: int) -> None:
        (start, done), now = self._period, time.monotonic()
        if now - start < _DELAY or self._done <= done:
            return
        remaining = (self._rounds * total - self._done) * (now - start) / (self._done - done)
        self._period = now, self._done
        if remaining > _LONG or self._slow_periods >= _PERIODS:
            self._slow_periods += 1
        else:
            self._slow_periods = 0
        if self._slow_periods == _PERIODS:
            warnings.warn(
                f"{self._label} will take about {remaining / 60:.0f} more minutes; use fewer rows, "
                "points or folds, or call fastsmooth.progress(False) to hide this",
                stacklevel=1,
            )

    def counting[Task, Result](
        self, function: Callable[[Task], Result]
    ) -> Callable[[Task], Result]:
        """Wrap the function so that each finished call advances the meter by one."""

        def counted(task: Task) -> Result:
            result = function(task)
            self.advance()
            return result

        return counted

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        with self._lock:
            if self._bar is not None:
                self._bar.close()
            self._bar, self._wanted = None, False  # After Ctrl-C, a task may still report.


def run_shown[Task, Result](
    function: Callable[[Task], Result], tasks: Sequence[Task], label: str, long: bool = False
) -> list[Result]:
    """Do as `run` does, with a progress bar. The tasks should be of about equal length."""
    with Meter(label, len(tasks)) as meter:
        return run(meter.counting(function), tasks, long)
