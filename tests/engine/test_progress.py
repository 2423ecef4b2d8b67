"""When progress bars show."""

import io
import itertools
import sys
from unittest import mock

import numpy as np
import pytest

import fastsmooth as fs
from fastsmooth._engine.runtime import compiling, meters, run
from fastsmooth._engine.runtime.compiling import compiled, helper

X = np.random.default_rng(0).random((300, 2))
CALLS = {
    "fitting": lambda: fs.loclin(X, X[:, 0], 0.1),
    "finding neighbours": lambda: fs.knn(X, X[:, 0], 5),
    "choosing h": lambda: fs.select_bandwidth(*X.T),
    "choosing span": lambda: fs.Lowess().select(*X.T, [0.5], folds=np.arange(300) % 3),
}


class Terminal(io.StringIO):
    def isatty(self):
        return True


def shown(call, monkeypatch, stream=Terminal, delay=-1):
    monkeypatch.setattr(meters, "_DELAY", delay)
    monkeypatch.setattr(sys, "stderr", stream())
    call()
    return sys.stderr.getvalue()


def compile_something():
    @helper
    def twice(value: float) -> float:
        return 2 * value

    @compiled
    def four_times(value: float) -> float:
        return twice(twice(value))

    with mock.patch.object(compiling, "DiskCache", side_effect=RuntimeError):
        assert four_times(1.0) == 4


@pytest.mark.parametrize(
    ("stream", "delay", "show", "times"),
    [
        (Terminal, 0, True, 1),
        (io.StringIO, 0, True, 0),
        (Terminal, 0, False, 0),
        (Terminal, 3600, True, 0),
    ],
)
def test_long_compiling_is_announced_once_where_bars_go(stream, delay, show, times, monkeypatch):
    def call():
        with fs.progress(show):
            run(lambda _: compile_something(), range(3), long=True)

    monkeypatch.setattr(compiling, "_NOTICE", meters.CompileNotice())
    lines = shown(call, monkeypatch, stream, delay).split("\n")
    assert sum("python -m fastsmooth compile" in line for line in lines) == times


@pytest.mark.parametrize("label", CALLS)
def test_only_long_work_on_a_terminal_has_a_bar(label, monkeypatch):
    assert label in shown(CALLS[label], monkeypatch)
    assert not shown(CALLS[label], monkeypatch, stream=io.StringIO)
    assert not shown(CALLS[label], monkeypatch, delay=3600)


def test_bars_can_be_switched_off(monkeypatch):
    with fs.progress(False):
        assert not any(shown(call, monkeypatch) for call in CALLS.values())
    assert shown(CALLS["fitting"], monkeypatch)
    with pytest.raises(TypeError, match="show must be True or False"):
        fs.progress("off")


def test_long_work_with_no_bar_gets_one_early_warning(monkeypatch):
    clock = itertools.count()  # Each look at it takes a second.
    monkeypatch.setattr(meters.time, "monotonic", lambda: next(clock))
    monkeypatch.setattr(sys, "stderr", io.StringIO())

    def work(total):
        with meters.Meter("fitting", total) as meter:
            for _ in range(20):
                meter.advance()

    with pytest.warns(UserWarning, match=r"fitting will take about 1\d\d more minutes") as caught:
        work(6000)
    assert len(caught) == 1
    work(30)
    with fs.progress(False):
        work(6000)
