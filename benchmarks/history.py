"""The asv suite: the time and memory of every workload, and start-up, commit by commit."""

import contextlib
import functools
import re

import fastsmooth as fs
from benchmarks.designs import MILLION
from benchmarks.measure import cold, ignore_grid_warnings, peak_bytes
from benchmarks.workloads import (
    FIRST_CALLS,
    NOT_YET_THERE,
    SIZES,
    USUAL_DESIGNS,
    WORKLOADS,
    sample_for,
)

# asv reads these for every benchmark in the module.
timeout = 600  # whichever comes first has to compile
rounds = 1
version = "1"  # otherwise any edit to this file would discard the history


@functools.cache  # asv sets up again before every timed call
def _ready(name, design, n):
    ignore_grid_warnings()
    call = functools.partial(WORKLOADS[name].call, fs, sample_for(name, design, n))
    try:
        call()
    except NOT_YET_THERE as error:
        raise NotImplementedError(error) from None  # which asv records as n/a
    return call


class _OfWorkload:
    param_names = ("design", "n")

    def setup(self, design, n):
        self.call = _ready(self.workload, design, n)


class _Time(_OfWorkload):
    params = (USUAL_DESIGNS, SIZES)
    repeat = (3, 200, 0.3)  # the fewest calls, the most, and the seconds to spend

    def time_call(self, design, n):
        self.call()


class _Memory(_OfWorkload):
    params = (USUAL_DESIGNS, (MILLION,))
    unit = "bytes"

    def track_peak_memory(self, design, n):
        """`peakmem_` would count the data, the compiler and the interpreter too."""
        return peak_bytes(self.call)


for _name in WORKLOADS:
    for _kind in _Time, _Memory:
        _label = re.sub(r"\W+", "_", _name) + _kind.__name__.lower()
        globals()[_label] = type(_label, (_kind,), {"workload": _name})


class Process:
    """A whole program that makes one call."""

    params = (list(FIRST_CALLS),)
    param_names = ("call",)
    warmup_time = 0

    def setup_cache(self):
        """Compile in a process apart, so that only the cold start pays for it."""
        for script in FIRST_CALLS.values():
            with contextlib.suppress(*NOT_YET_THERE):
                exec(script)

    def peakmem_process(self, call):
        exec(FIRST_CALLS[call])

    def timeraw_warm_start(self, call):
        return FIRST_CALLS[call]

    def timeraw_cold_start(self, call):
        return cold(FIRST_CALLS[call])

    timeraw_warm_start.repeat = 3
    timeraw_cold_start.repeat = timeraw_cold_start.min_run_count = 1
