"""Passes over rows that are held in Dask arrays. No other file imports Dask.

A pass reads each chunk once, a slice at a time. It either merges a result from each, or maps them
to a lazy array. Dask reduces only arrays, so each result goes in a box: an array of one object.
"""

import functools
import math
import pickle
import reprlib
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import cloudpickle
import dask
import dask.array as da
import numpy as np

from fastsmooth._engine.problem import ABSENT, Rows, read_only
from fastsmooth._engine.runtime import Floats, OutFloats, spans, threads
from fastsmooth._io.arrays import as_array, real_floats
from fastsmooth._io.axis import Axis, TimeAxis
from fastsmooth._io.frames import Columns, is_chunked, open_up, refuse_unaligned
from fastsmooth._io.reading import NO_Y
from fastsmooth._io.times import Times

_SLICE_ROWS = 1 << 21  # A slice has at most this many, so work space does not grow with the chunks.
_FAN_IN = 4  # One task holds and merges this many results, which may be 100 MB each.


def _plain(values: Any, name: str) -> Any:
    """Return an argument in memory as a NumPy array, which Dask can wrap."""
    array = as_array(values, name)
    if not isinstance(array, Columns):
        return array
    if any(isinstance(part, Times) for part in array.parts):
        raise TypeError(
            f"beside Dask arrays, {name} cannot have a time zone; use .tz_convert(None) for UTC"
        )
    return array.parts[0] if len(array.parts) == 1 else real_floats(array, name)


def _as_dask_column(values: Any, name: str) -> Any:
    array = values if is_chunked(values) else da.asarray(_plain(values, name), chunks=-1)
    if array.ndim == 1:
        return array
    if not array.ndim:
        raise ValueError(f"{name} must have one value for each row, got {reprlib.repr(values)}")
    if array.shape[1:] != (1,):
        raise ValueError(
            f"with Dask arrays, {name} must have one column, got shape {array.shape}; "
            "pass one column at a time, or call .compute() on data that fits in memory"
        )
    return array[:, 0]


class MisalignedError(ValueError):
    """Chunks of unknown sizes have turned out to differ."""


def _aligned(given: dict[str, Any], measure: bool) -> list[Any]:
    """Return the arguments as Dask arrays, all in the chunks of the first that was chunked.

    Finding unknown sizes takes a pass. So arrays with equally many chunks are assumed to agree,
    unless the caller has seen otherwise and says to `measure` them.
    """
    arrays = {name: _as_dask_column(values, name) for name, values in given.items()}
    in_memory = {name: values for name, values in given.items() if not is_chunked(values)}
    refuse_unaligned(**{name: open_up(values).labels for name, values in in_memory.items()})
    first = next(name for name in given if name not in in_memory)
    if any(math.isnan(array.size) for array in arrays.values()):
        if not measure and len({array.numblocks for array in arrays.values()}) == 1:
            return [*arrays.values()]
        for name, array in arrays.items():
            arrays[name] = array.copy().compute_chunk_sizes() if math.isnan(array.size) else array
    for name, array in arrays.items():
        if array.size != arrays[first].size:
            raise ValueError(
                f"{name} must have one value for each of the {arrays[first].size} rows of "
                f"{first}, got {array.size}"
            )
    return [array.rechunk(arrays[first].chunks) for array in arrays.values()]


def _scaled(column: Any, name: str, scale: float) -> Floats:
    floats = real_floats(column, name)
    return floats if scale == 1 else read_only(floats * scale)


class Reader(NamedTuple):
    """The origin and scales that turn every chunk into rows in the same units."""

    axis: Axis | TimeAxis
    y_scale: float
    w_scale: float

    def slices(self, x: Any, y: Any, *weights: Any) -> Iterator[Rows]:
        for span in spans(len(x), _SLICE_ROWS):
            measured = self.axis.measure(as_array(x[span], "x"), "x")
            w = _scaled(weights[0][span], "weights", self.w_scale) if weights else ABSENT
            yield Rows(measured, _scaled(y[span], "y", self.y_scale), w)


class _Parcel:
    """A wrapper whose contents travel between processes as one pickle.

    That keeps each array aligned, and as writable as it was. Compiled functions need both, and
    Dask's own transport keeps neither.
    """

    def __init__(self, contents: Any) -> None:
        self.contents = contents

    def __getstate__(self) -> bytes:
        return bytes(cloudpickle.dumps(self.contents, protocol=5))  # It can take the caller's h(x).

    def __setstate__(self, state: bytes) -> None:
        self.contents = pickle.loads(state)


def _boxed(value: Any) -> Any:
    return np.array([_Parcel(value)])


def _merged[T](merge: Callable[[T, T], T], parts: Any) -> T | None:
    """Merge the parts from left to right. None, as a part or as the result, stands for no rows."""
    parts = (part for part in parts if part is not None)
    first = next(parts, None)
    return None if first is None else functools.reduce(merge, parts, first)


def _summarise(function: Callable[..., Any], *columns: Any) -> Any:
    with threads(1):  # Dask already runs a task on each thread.
        return _boxed(function(*columns))


def _merge_boxes[T](merge: Callable[[T, T], T], boxes: Any, axis: Any, keepdims: bool) -> Any:
    """Merge what Dask passes, which may be a list of boxes or a single one."""
    with threads(1):
        return _boxed(_merged(merge, (parcel.contents for parcel in np.ravel(boxes))))


def _same_box(box: Any, axis: Any, keepdims: bool) -> Any:
    return box


def _by_slices[T](
    reader: Reader, function: Callable[[Rows], T], merge: Callable[[T, T], T], *columns: Any
) -> T | None:
    return _merged(merge, map(function, reader.slices(*columns)))


def _values(reader: Reader, function: Callable[[Rows], Floats], *columns: Any) -> OutFloats:
    with threads(1):
        parts = [*map(function, reader.slices(*columns))]
    return parts[0] if len(parts) == 1 else np.concatenate([ABSENT, *parts])


def _zeros(column: Any) -> OutFloats:
    return np.zeros(len(column))


def _call(task: _Parcel, *arguments: Any) -> Any:
    return task.contents(*arguments)


class Passes:
    """x, y and perhaps weights, in the same chunks. Nothing is kept from one pass to the next."""

    def __init__(self, x: Any, y: Any, weights: Any, measure: bool) -> None:
        given = {"x": x, "y": x if y is NO_Y else y}
        self._arrays = _aligned(given if weights is None else given | {"weights": weights}, measure)
        if y is NO_Y:
            self._arrays[1] = self._arrays[0].map_blocks(_zeros, meta=np.empty(0))

    def _blocks(self, task: Callable[..., Any], dtype: Any, **options: Any) -> Any:
        """Return the lazy array of task(x, y, …) for each chunk.

        The task is one node of the graph, so what it holds is sent to each worker only once.
        """
        shared = dask.delayed(_Parcel(task), traverse=False)
        arguments = [each for array in self._arrays for each in (array, "i")]
        return da.blockwise(
            _call,
            "i",
            *(shared, None, *arguments),
            token="fastsmooth",
            meta=np.empty(0, dtype),
            align_arrays=False,
            **options,
        )

    def summarise[T](self, function: Callable[..., T | None], merge: Callable[[T, T], T]) -> Any:
        """Merge a function of each chunk's raw columns, in an order that never varies."""
        task = functools.partial(_summarise, function)
        boxes = self._blocks(task, object, adjust_chunks={"i": 1})
        merging = functools.partial(_merge_boxes, merge)
        options = {
            "keepdims": True,
            "dtype": object,
            "concatenate": False,
            "meta": np.empty(0, object),
        }
        merged = da.reduction(boxes, _same_box, merging, split_every=_FAN_IN, **options)
        return merged.compute()[0].contents

    def reduce[T](
        self, reader: Reader, function: Callable[[Rows], T], merge: Callable[[T, T], T]
    ) -> Any:
        return self.summarise(functools.partial(_by_slices, reader, function, merge), merge)

    def map(self, reader: Reader, function: Callable[[Rows], Floats]) -> Any:
        return self._blocks(functools.partial(_values, reader, function), np.float64)
