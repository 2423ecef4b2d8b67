"""Compiling, vectors, threads and progress bars. Nothing here knows about smoothing."""

from fastsmooth._engine.runtime.array_types import (
    DoubleDoubles,
    Flags,
    Floats,
    IndexTable,
    Indices,
    Numbers,
    OutFloats,
    OutTable,
    Table,
)
from fastsmooth._engine.runtime.meters import Meter, progress
from fastsmooth._engine.runtime.optional import is_present
from fastsmooth._engine.runtime.pool import (
    LONG_ROWS,
    STREAM_ROWS,
    batches,
    run,
    spans,
    stream_spans,
    threads,
)
from fastsmooth._engine.runtime.vector_type import LANES
lazy from fastsmooth._engine.runtime.precompiling import compile_all

__all__ = [
    "LANES",
    "LONG_ROWS",
    "STREAM_ROWS",
    "DoubleDoubles",
    "Flags",
    "Floats",
    "IndexTable",
    "Indices",
    "Meter",
    "Numbers",
    "OutFloats",
    "OutTable",
    "Table",
    "batches",
    "compile_all",
    "is_present",
    "progress",
    "run",
    "spans",
    "stream_spans",
    "threads",
]
