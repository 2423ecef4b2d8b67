"""Series and data frames: their contents as arrays, and their labels back on the results.

Narwhals is imported only once something other than a list or an array turns up. Plain pandas goes
by its own conversions, which take a twentieth of the time.
"""

import functools
import importlib
from typing import Any, NamedTuple

import numpy as np

from fastsmooth._times import Times

_PLAIN = np.ndarray, list, tuple, range, float, int, str, np.generic, type(None)


@functools.cache
def _narwhals() -> Any:
    return importlib.import_module("narwhals")


class Columns(NamedTuple):
    """Contents that no one array can hold. Each part is an array or `Times`."""

    shape: tuple[int, ...]
    parts: list[Any]


class Labels(NamedTuple):
    library: Any  # as Narwhals calls it
    names: Any  # of the columns
    is_table: bool
    index: Any = None  # which only pandas has

    def attach(self, values: Any, index: Any, names: Any = None) -> Any:
        """A series for values with one axis, and a table for two."""
        nw, names = _narwhals(), self.names if names is None else names
        if self.index is None:
            if values.ndim == 1:
                return nw.new_series(names[0], values, backend=self.library).to_native()
            return nw.from_numpy(values, [*map(str, names)], backend=self.library).to_native()
        pandas = nw.dependencies.get_pandas()
        if values.ndim == 1:
            return pandas.Series(values, index, name=names[0], copy=False)
        return pandas.DataFrame(values, index, names, copy=False)


def labels_of(values: Any) -> Labels | None:
    if isinstance(values, _PLAIN):
        return None
    nw = _narwhals()
    if nw.dependencies.is_pandas_series(values):
        return Labels("pandas", [values.name], False, values.index)
    if nw.dependencies.is_pandas_dataframe(values):
        return Labels("pandas", values.columns, True, values.index)
    if nw.dependencies.is_pandas_index(values):
        return Labels(None, [values.name], False)
    frame = nw.from_native(values, allow_series=True, pass_through=True)
    if isinstance(frame, nw.Series):
        return Labels(frame.implementation, [frame.name], False)
    if isinstance(frame, nw.LazyFrame):
        raise TypeError(
            f"the data must be in memory, got a lazy {type(values).__name__}; collect it"
        )
    return Labels(frame.implementation, frame.columns, True) if frame is not values else None


def refuse_unaligned(**inputs: Labels | None) -> None:
    """Rows are paired by position, which pandas users would not expect of different indexes."""
    first, index = "", None
    for name, labels in inputs.items():
        if labels is None or labels.index is None or labels.index is index:
            continue
        if index is None:
            first, index = name, labels.index
        elif not index.equals(labels.index):
            raise ValueError(
                f"{first} and {name} must have the same index, got different ones; align them, "
                f"or pass {name}.to_numpy() to pair the rows by position"
            )


def _series_contents(series: Any) -> Any:
    if series.dtype.is_integer() and series.null_count():  # as floats, they might lose digits
        return np.ma.array(series.fill_null(0).to_numpy(), mask=series.is_null().to_numpy())
    if zone := getattr(series.dtype, "time_zone", None):
        return Times(series.to_numpy(), zone)
    return series.to_numpy()


def _part(series: Any) -> Any:
    if _narwhals().dependencies.is_pandas_series(series) and isinstance(series.dtype, np.dtype):
        return series.values
    return _series_contents(_narwhals().from_native(series, series_only=True))


def contents(values: Any) -> Any:
    """A series or a frame as an array or as `Columns`; anything else as it is."""
    if (labels := labels_of(values)) is None:
        return values
    if not labels.is_table:
        part = _part(values.to_series() if labels.library is None else values)
        return Columns(part.values.shape, [part]) if isinstance(part, Times) else part
    if labels.index is not None:
        if all(dtype == np.float64 for dtype in set(values.dtypes)):
            return values.to_numpy()
        return Columns(values.shape, [_part(column) for _, column in values.items()])
    frame = _narwhals().from_native(values)
    if all(dtype.is_float() for dtype in frame.schema.values()):
        return frame.to_numpy()
    return Columns(frame.shape, [*map(_series_contents, frame.iter_columns())])


def with_none_for_missing(objects: Any) -> Any:
    """pandas has missing values of its own, which can be there only if it has been imported."""
    pandas = _narwhals().dependencies.get_pandas()
    if pandas is None:
        return objects
    return np.where(pandas.isna(np.ma.filled(objects, np.nan)), None, objects)
