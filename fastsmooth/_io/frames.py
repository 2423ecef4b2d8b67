"""Series and data frames: their contents as arrays, and their labels back on the results.

Narwhals is imported only once something other than a list or an array turns up. The usual columns
go by their own library's conversions, which take a tenth of the time.
"""

import sys
from typing import Any, NamedTuple

import numpy as np
lazy import narwhals.stable.v2 as nw

from fastsmooth._engine.arrays import survey
from fastsmooth._io.times import Times

_PLAIN = np.ndarray, type(None), list, tuple, range, float, int, str, np.generic


class Columns(NamedTuple):
    """Contents that no one array can hold. Each part is an array or `Times`."""

    shape: tuple[int, ...]
    parts: list[Any]
    names: list[Any]


class Labels(NamedTuple):
    names: Any  # of the columns
    is_table: bool
    library: Any  # as Narwhals calls it, if results are to be in its series and frames
    index: Any = None  # which only pandas has
    packed_as: str | None = None  # the name of a polars Array series, whose rows hold the columns

    def attach(self, values: Any, index: Any, names: Any = None) -> Any:
        """A series for values with one axis, and a table for two."""
        if names is None and values.ndim == 2 and self.packed_as is not None:
            return self.attach(values.ravel(), None, [self.packed_as]).reshape(values.shape)
        names = self.names if names is None else names
        if self.index is not None:
            pandas = nw.dependencies.get_pandas()
            if values.ndim == 1:
                return pandas.Series(values, index, name=names[0], copy=False)
            return pandas.DataFrame(values, index, names, copy=False)
        # In these libraries a missing value is null, and NaN is a number that spoils any sum.
        has_nan = values.size and survey(values.ravel()).has_nan
        if values.ndim == 1:
            series = nw.new_series(names[0], values, backend=self.library)
            return (series.fill_nan(None) if has_nan else series).to_native()
        frame = nw.from_numpy(values, [*map(str, names)], backend=self.library)
        return (frame.with_columns(nw.all().fill_nan(None)) if has_nan else frame).to_native()


class Opened(NamedTuple):
    """The contents are an array, `Times`, `Columns`, or else what was given."""

    contents: Any
    labels: Labels | None


def _narwhals_part(series: Any) -> Any:
    dtype = series.dtype
    if dtype.is_integer() and series.null_count():  # as floats, they might lose digits
        return np.ma.array(series.fill_null(0).to_numpy(), mask=series.is_null().to_numpy())
    zone = getattr(dtype, "time_zone", None)
    return Times(series.to_numpy(), zone) if zone else series.to_numpy()


def _pandas_part(column: Any) -> Any:
    """Of a series or an index."""
    dtype = column.dtype
    if isinstance(dtype, np.dtype):
        is_range = type(column).__name__ == "RangeIndex"  # which may be too long to write out
        return range(column.start, column.stop, column.step) if is_range else column.values
    if hasattr(dtype, "freq"):  # Periods stand for their starts.
        return column.array.to_timestamp().to_numpy()
    if hasattr(dtype, "units"):  # pint's, whose unit must not go unseen
        return column.array.quantity
    if zone := getattr(dtype, "tz", None):
        return Times(column.to_numpy(dtype.base), zone)
    series = column if hasattr(column, "index") else column.to_series()
    return _narwhals_part(nw.from_native(series, series_only=True))


def _open_pandas_table(table: Any) -> Opened:
    labels = Labels(table.columns, True, "pandas", table.index)
    if all(dtype == np.float64 for dtype in set(table.dtypes)):
        return Opened(table.to_numpy(), labels)
    parts = [_pandas_part(own) for _, own in table.items()]
    return Opened(Columns(table.shape, parts, [*table.columns]), labels)


def _open_other(values: Any) -> Opened:
    refuse_lazy(values)
    if (arrow := nw.dependencies.get_pyarrow()) and isinstance(values, arrow.Array):
        values = arrow.chunked_array([values])
    frame = nw.from_native(values, allow_series=True, pass_through=True)
    if frame is values:
        return Opened(values, None)
    if isinstance(frame, nw.LazyFrame):
        raise TypeError(f"the data must be in memory, got a {type(values).__name__}; collect it")
    if isinstance(frame, nw.Series):
        contents, labels = _narwhals_part(frame), Labels([frame.name], False, frame.implementation)
        if getattr(contents, "ndim", 1) == 2:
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
    """Whether any is a Dask array."""
    return (dask := sys.modules.get("dask.array")) is not None and dask.Array in map(type, values)


def refuse_lazy(*given: Any) -> None:
    """NumPy would load them whole, unasked."""
    for values in given:
        if not hasattr(type(values), "__dask_graph__") or values.__dask_graph__() is None:
            continue
        raise TypeError(
            f"this needs data in memory, got a lazy {type(values).__name__}; call .compute() on "
            "it. x, y and weights may instead be Dask arrays, from a series' .to_dask_array() or a "
            "DataArray's .data, for Gaussian local polynomials and the regressogram"
        )


def open_up(values: Any) -> Opened:
    """The contents, with no copy of floats, and the labels if there are any."""
    if isinstance(values, _PLAIN):
        return Opened(values, None)
    if pandas := nw.dependencies.get_pandas():
        if isinstance(values, pandas.Series):
            return Opened(
                _pandas_part(values), Labels([values.name], False, "pandas", values.index)
            )
        if isinstance(values, pandas.Index):
            return Opened(_pandas_part(values), Labels([values.name], False, None))
        if isinstance(values, pandas.DataFrame):
            return _open_pandas_table(values)
    polars = nw.dependencies.get_polars()
    if polars and isinstance(values, polars.Series) and values.dtype.is_float():
        return Opened(values.to_numpy(), Labels([values.name], False, "polars"))
    return _open_other(values)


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


def pick(values: Any, labels: Labels, names: list[Any]) -> Any:
    """These columns of a table, or these entries of a pandas series."""
    if labels.index is not None:
        return values[names]
    return nw.from_native(values)[names].to_native()


def with_none_for_missing(objects: Any) -> Any:
    """pandas has missing values of its own, which can be there only if it has been imported."""
    if (pandas := sys.modules.get("pandas")) is None:
        return objects
    return np.where(pandas.isna(np.ma.filled(objects, np.nan)), None, objects)
