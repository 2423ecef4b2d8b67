"""A y of three or more dimensions, or an xarray, as a table of series and back."""

import sys
from collections.abc import Callable, Hashable
from functools import partial
from typing import Any

import numpy as np
lazy import xarray

from fastsmooth._io.frames import refuse_lazy


def is_labelled(values: Any) -> bool:
    """Tell whether this is an xarray, without importing that library."""
    return "xarray" in sys.modules and isinstance(values, xarray.DataArray)


def along_first(smooth: Callable[[Any], Any], y: Any) -> Any:
    """Smooth y as one table, which is no copy if its first axis is first or last in memory."""
    rolled = np.moveaxis(y, 0, -1)
    table = rolled.reshape(-1, len(y)).T if rolled.flags.c_contiguous else y.reshape(len(y), -1)
    # A lone series is doubled, so that it is NaN if it is empty, as it would be among others.
    found = smooth(table) if table.shape[1] != 1 else smooth(table.repeat(2, axis=1))[..., :1]
    return found.reshape(*found.shape[:-1], *y.shape[1:])


def _along_last(smooth: Callable[[Any], Any], y: Any) -> Any:
    """Smooth as `apply_ufunc` asks. One series goes as it is, so it may give several curves."""
    return (
        smooth(y) if y.ndim == 1 else np.moveaxis(along_first(smooth, np.moveaxis(y, -1, 0)), 0, -1)
    )


def _coordinate(x: Any, y: Any) -> tuple[Hashable, Hashable, Any]:
    """Return the dimension that x names, or else y's first, and the name and the values of x."""
    if isinstance(x, str):
        if x not in y.coords and x not in y.dims:
            raise ValueError(f"x must name a dimension of y, one of {y.dims}, got {x!r}")
        x = y[x]
    if not is_labelled(x):
        return y.dims[0], y.dims[0], x
    if x.ndim != 1 or x.dims[0] not in y.dims:
        raise ValueError(f"x must lie along one of y's dimensions, {y.dims}, got {x.dims}")
    if x.name not in y.coords:
        refuse_lazy(x.variable)
    xarray.align(x, y, join="exact", copy=False)
    return x.dims[0], x.name or x.dims[0], x.to_index() if x.name in x.indexes else x.to_numpy()


def smooth_labelled(
    smooth: Callable[..., Any], x: Any, y: Any, at: Any, levels: tuple[Any, ...]
) -> Any:
    """Return an xarray like y, given a function of x, y and `at`. Any `levels` add a dimension."""
    dimension, name, values = _coordinate(x, y)
    points = at if at is None or np.ndim(at) else [at]
    sizes = {dimension: y.sizes[dimension] if at is None else len(points)}
    sizes |= {"quantile": len(levels)} if levels else {}
    smooth_one = partial(smooth, values, at=points)
    if y.chunks:  # Mistakes are refused now, and not when the result is computed.
        smooth_one(np.zeros((y.sizes[dimension], min(y.ndim, 2))))
    found = xarray.apply_ufunc(
        partial(_along_last, smooth_one),
        y.chunk({dimension: -1}) if y.chunks else y,
        input_core_dims=[[dimension]],
        output_core_dims=[[*sizes]],
        exclude_dims=set() if at is None else {dimension},
        dask="parallelized",
        output_dtypes=[float],
        dask_gufunc_kwargs={"output_sizes": sizes},
        keep_attrs=True,
    ).transpose(*y.dims, ...)
    if levels:
        found = found.assign_coords(quantile=[*levels])
    if at is None:
        return found
    places = np.asarray(points, values.dtype if isinstance(points[0], str) else None)
    found = found.assign_coords({name: (dimension, places)})
    return found if np.ndim(at) else found.squeeze(dimension)
