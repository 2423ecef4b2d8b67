"""Splits series and data frames into contents and labels, and puts the labels back on results.

Narwhals handles any library, and is imported only once something other than a list or an array
turns up. Common pandas and polars columns use their own conversions, which are ten times as fast.
"""

import sys
from typing import Any, NamedTuple

import numpy as np
lazy import narwhals.stable.v2 as nw

from fastsmooth._engine.arrays import survey
from fastsmooth._io.times import Times

_PLAIN = np.ndarray, type(None), list, tuple, range, float, int, str, np.generic


class Columns(NamedTuple):
    """A table that no one array can hold. Each column is a part: an array or `Times`."""

    shape: tuple[int, ...]
    parts: list[Any]
    names: list[Any]


class Labels(NamedTuple):
    """What a series or a frame has besides its values."""

    names: Any  # one for each column
    is_table: bool  # false for a series
    library: Any  # Narwhals's name for it, or None if results are to be plain arrays
    index: Any = None  # only pandas has one
    packed_as: str | None = None  # the name of a polars Array series, whose rows hold the columns

    def attach(self, values: Any, index: Any, names: Any = None) -> Any:
        """Wrap a vector as a series, or a matrix as a frame, of the caller's library.

        The values are floats, durations or, in a matrix with columns of both, objects.
        """
        if names is None and values.ndim == 2 and self.packed_as is not None:
            return self.attach(values.ravel(), None, [self.packed_as]).reshape(values.shape)
        names = self.names if names is None else names
        if self.index is not None:
            pandas = nw.dependencies.get_pandas()
            if values.ndim == 1:
                return pandas.Series(values, index, name=names[0], copy=False)
            table = pandas.DataFrame(values, index, names, copy=False)
            return table.infer_objects() if values.dtype == object else table
        # In these libraries a missing value is null, and NaN is a number that spoils any sum.
        are_floats = values.dtype.kind == "f"
        has_nan = are_floats and values.size and survey(values.ravel()).has_nan
        if values.ndim == 1:
            series = nw.new_series(names[0], values, backend=self.library)
            return (series.fill_nan(None) if has_nan else series).to_native()
        if not are_floats:
            typed = (np.array([*each]) if each.dtype == object else each for each in values.T)
            frame = nw.from_dict(
                dict(zip(map(str, names), typed, strict=True)), backend=self.library
            )
            return frame.with_columns(nw.selectors.numeric().fill_nan(None)).to_native()
        frame = nw.from_numpy(values, [*map(str, names)], backend=self.library)
        return (frame.with_columns(nw.all().fill_nan(None)) if has_nan else frame).to_native()


class Opened(NamedTuple):
    """A container taken apart. Anything but a series or a frame is its own contents, unlabelled."""

    contents: Any  # for a series or a frame: an array, a range, `Times` or `Columns`
    labels: Labels | None


def _narwhals_part(series: Any) -> Any:
    """Return the values of a Narwhals series, as an array or `Times`."""
    dtype = series.dtype
    if dtype.is_integer() and series.null_count():  # as floats, they might lose digits
        return np.ma.array(series.fill_null(0).to_numpy(), mask=series.is_null().to_numpy())
    zone = getattr(dtype, "time_zone", None)
    return Times(series.to_numpy(), zone) if zone else series.to_numpy()


def _pandas_part(column: Any) -> Any:
    """Return the values of a pandas series or index, with no copy if NumPy holds them."""
    dtype = column.dtype
    if isinstance(dtype, np.dtype):
        is_range = type(column).__name__ == "RangeIndex"  # which may be too long to write out
        return range(column.start, column.stop, column.step) if is_range else column.values
    if hasattr(dtype, "freq"):  # Periods stand for their starts.
        return column.array.to_timestamp().to_numpy()
    if hasattr(dtype, "units"):  # Keep a pint column's unit, so that it is refused.
        return column.array.quantity
    if zone := getattr(dtype, "tz", None):
        return Times(column.to_numpy(dtype.base), zone)
    series = column if hasattr(column, "index") else column.to_series()
    return _narwhals_part(nw.from_native(series, series_only=True))


def _open_pandas_table(table: Any) -> Opened:
    labels = Labels(table.columns, True, "pandas", table.index)
    if all(dtype == np.float64 for dtype in set(table.dtypes)):
        return Opened(table.to_numpy(), labels)
    parts = [_pandas_part(column) for _, column in table.items()]
    return Opened(Columns(table.shape, parts, [*table.columns]), labels)


def as_chunked(values: Any) -> Any:
    """Wrap a plain Arrow array, as Narwhals knows only chunked ones."""
    arrow = nw.dependencies.get_pyarrow()
    return arrow.chunked_array([values]) if arrow and isinstance(values, arrow.Array) else values


def _open_other(values: Any) -> Opened:
    """Open a container through Narwhals, or pass it on if Narwhals does not know it."""
    refuse_lazy(values)
    values = as_chunked(values)
    frame = nw.from_native(values, allow_series=True, pass_through=True)
    if frame is values:
        return Opened(values, None)
    if isinstance(frame, nw.LazyFrame):
        raise TypeError(f"the data must be in memory, got a {type(values).__name__}; collect it")
    if isinstance(frame, nw.Series):
        contents, labels = _narwhals_part(frame), Labels([frame.name], False, frame.implementation)
        if getattr(contents, "ndim", 1) == 2:  # a polars Array series
            names = [f"{frame.name}[{column}]" for column in range(contents.shape[1])]
            labels = labels._replace(names=names, packed_as=frame.name)
        return Opened(contents, labels)
    labels = Labels(frame.columns, True, frame.implementation)
    if all(dtype.is_float() for dtype in frame.schema.values()):
        return Opened(frame.to_numpy(), labels)
    for name, dtype in frame.schema.items():
        if dtype.is_nested():
            raise TypeError(
                f"a frame must have one value in each cell, but column {name!r} has the type "
                f"{dtype}; pass that column on its own, or unpack it into several"
            )
    parts = [*map(_narwhals_part, frame.iter_columns())]
    return Opened(Columns(frame.shape, parts, frame.columns), labels)


def is_chunked(*values: Any) -> bool:
    """Tell whether any of the values is a Dask array, without importing Dask."""
    return (dask := sys.modules.get("dask.array")) is not None and dask.Array in map(type, values)


def refuse_lazy(*given: Any) -> None:
    """Refuse Dask collections, which NumPy would silently load whole."""
    for values in given:
        if not hasattr(type(values), "__dask_graph__") or values.__dask_graph__() is None:
            continue
        raise TypeError(
            f"this needs data in memory, got a lazy {type(values).__name__}; call .compute() on "
            "it. x, y and weights may instead be Dask arrays, from a series' .to_dask_array() or a "
            "DataArray's .data, for Gaussian local polynomials and the regressogram"
        )


def open_up(values: Any) -> Opened:
    """Split a container into its contents and its labels, with no copy of a column of floats."""
    if isinstance(values, _PLAIN):
        return Opened(values, None)
    if pandas := nw.dependencies.get_pandas():
        if isinstance(values, pandas.Series):
            labels = Labels([values.name], False, "pandas", values.index)
            return Opened(_pandas_part(values), labels)
        if isinstance(values, pandas.Index):
            return Opened(_pandas_part(values), Labels([values.name], False, None))
        if isinstance(values, pandas.DataFrame):
            return _open_pandas_table(values)
    polars = nw.dependencies.get_polars()
    if polars and isinstance(values, polars.Series) and values.dtype.is_float():
        return Opened(values.to_numpy(), Labels([values.name], False, "polars"))
    return _open_other(values)


def refuse_unaligned(**inputs: Labels | None) -> None:
    """Refuse different indexes, as rows are paired by position and pandas would align them."""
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


def pick(values: Any, labels: Labels, names: list[Any]) -> Any:
    """Select the named columns of a table, or the named entries of a pandas series."""
    if labels.index is not None:
        return values[names]
    return nw.from_native(values)[names].to_native()


def with_none_for_missing(objects: Any) -> Any:
    """Replace pandas's NA and NaT with None. They can exist only if pandas has been imported."""
    if (pandas := sys.modules.get("pandas")) is None:
        return objects
    return np.where(pandas.isna(np.ma.filled(objects, np.nan)), None, objects)
