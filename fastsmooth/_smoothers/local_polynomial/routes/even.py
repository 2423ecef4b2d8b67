"""The outputs at many evenly spaced rows, which need no sort and no search for their windows."""

from collections.abc import Callable

import numpy as np

from fastsmooth._core.sample import Sample
from fastsmooth._engine.arrays import require_sorted
from fastsmooth._engine.narrow import (
    Lattice,
    apply_filter,
    apply_running_mean,
    filter_error,
    fit_on_lattice,
    lattice_of,
)
from fastsmooth._engine.ordering import sites_of
from fastsmooth._engine.problem import ABSENT, FIT, VARIANCE, Rows, Target, Window, read_only
from fastsmooth._engine.runtime import Floats, OutFloats, is_present
from fastsmooth._engine.sweep import outputs_in_order
from fastsmooth._engine.tolerances import VALUE_PROMISE

FEWEST_EVEN_ROWS = 1 << 11  # With fewer, the ends and the checks cost more than a lattice saves.
# Up to this many rows on each side, a filter is the quickest method. With holes or weights, each
# row costs more. The first figure is for a polynomial kernel, and the second for the Gaussian.
_FILTER_REACH, _WEIGHTED_REACH = (192, 560), (16, 56)
_SERIES_REACH = 80  # For many series, sparse factors are quicker beyond this.
_FLAT_REACH = 24  # From here on, a running sum is quicker than a flat filter.


def _on_sorted(x: Floats, y: Floats, points: Floats, window: Window, target: Target) -> OutFloats:
    return outputs_in_order(sites_of(x, y, ABSENT, tied=False), points, window, target).ravel()


def _taps(window: Window, reach: int, target: Target) -> Floats:
    """Return the taps for a step of 1. They are the response to a single 1 among zeros."""
    x = np.arange(-2.0 * reach, 2 * reach + 1)
    return read_only(
        _on_sorted(x, 1.0 * (x == 0), x[reach : 2 * reach], window, target)[::-1].copy()
    )


def _set_interior(
    y: Floats, lattice: Lattice, window: Window, target: Target, out: OutFloats
) -> bool:
    """Filter the rows whose windows fit, and return whether that kept the promise."""
    reach, most = lattice.reaches(window)
    is_flat = not (window.gaussian or window.outer or target.deriv) and target.degree <= 1
    if reach != most or not reach:
        return False
    if is_flat and reach >= _FLAT_REACH:
        error = 4 * lattice.jitter / lattice.step / reach  # This is `filter_error`, or more.
        return error <= VALUE_PROMISE and apply_running_mean(y, reach, out)
    if reach > _FILTER_REACH[window.gaussian]:
        return False
    in_steps = window._replace(h=window.h / lattice.step, radius=window.radius / lattice.step)
    taps = _taps(in_steps, reach, target)
    if not filter_error(taps, lattice, window, target) <= VALUE_PROMISE:
        return False
    return apply_filter(y, taps / lattice.step**target.deriv, target.deriv, out)


def _set_ends(rows: Rows, reach: int, window: Window, target: Target, out: OutFloats) -> bool:
    """Fit the rows whose windows are cut short, and return whether their values are finite."""
    x, y = (np.concatenate([column[: 2 * reach], column[-2 * reach :]]) for column in rows[:2])
    require_sorted(x)
    values = _on_sorted(x, y, np.concatenate([x[:reach], x[-reach:]]), window, target)
    out[:reach], out[-reach:] = values[:reach], values[reach:]
    return bool(np.isfinite(values).all())


def filter_series(x: Floats, y: Floats, window: Window, degree: int, out: OutFloats) -> int:
    """Filter series that lie end to end in y. Return the rows left at each end, or else 0."""
    lattice = lattice_of(x, window, min(len(x) / 5, _SERIES_REACH))
    is_filtered = lattice and _set_interior(y, lattice, window, Target(degree), out)
    return lattice.reaches(window)[1] if lattice and is_filtered else 0


def estimate_evenly(
    sample: Sample, window: Window, target: Target, elsewhere: Callable[[Floats], Floats]
) -> tuple[OutFloats, bool] | None:
    """Return the output at each row and whether there may be holes, or None if x is no lattice.

    Any points that are doubted are estimated `elsewhere`.
    """
    rows, n = sample.rows, len(sample.x)
    is_mean = not (window.gaussian or window.outer)
    most_steps = n / 5 if is_mean else min(n / 5, _FILTER_REACH[window.gaussian] + 1)
    if target.first == VARIANCE or not (lattice := lattice_of(rows.x, window, most_steps)):
        return None
    out, reach = np.empty(n), lattice.reaches(window)[1]
    is_plain = target.first == FIT and not is_present(rows.w)
    is_filtered = is_plain and _set_interior(rows.y, lattice, window, target, out)
    if is_filtered and _set_ends(rows, reach, window, target, out):
        return out, False
    if (
        reach > _WEIGHTED_REACH[window.gaussian]
        or not sample.weight_scale == sample.checked.y_scale == 1
    ):
        return None
    if len(doubted := np.flatnonzero(fit_on_lattice(rows, lattice, window, target, out))):
        out[doubted] = elsewhere(read_only(rows.x[doubted]))
    return out, True
