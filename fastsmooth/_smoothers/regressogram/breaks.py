"""Reading `bins`, which may be a count or edges, for all the columns or for each."""

import math
from numbers import Integral
from typing import Any, cast

import numpy as np

from fastsmooth._core.sample import Sample
from fastsmooth._io.arguments import as_breaks, as_size, as_whole, is_listed, split_open_ends
from fastsmooth._io.arrays import as_array
from fastsmooth._smoothers.regressogram.bins import Breaks

MOST_BINS, _BIN_BYTES = 1 << 25, 64  # That many take 2 GB.
_MOST_COLUMNS = 64  # NumPy allows no more axes, so a longer list must be of edges.


def _is_counts(bins: Any) -> bool:
    """Whether a list could be a number of bins for each column, as well as edges."""
    return len(bins) > 1 and all(
        isinstance(entry, Integral)
        and not isinstance(entry, np.timedelta64)
        and 0 < int(entry) <= MOST_BINS
        for entry in bins
    )


def as_bin_count(value: Any, name: str) -> int:
    return as_size(value, name, 1, MOST_BINS, _BIN_BYTES)


def _as_breaks(bins: Any) -> Breaks:
    """Return one column's valid count or edges. The outer edges may be infinite."""
    if is_listed(bins) and not isinstance(bins, range):
        edges = bins if isinstance(bins, (list, tuple)) else as_array(bins, "bins")
        if isinstance(edges, np.ndarray) and edges.shape[1:] == (1,):
            edges = edges[:, 0]
        below, finite, above = split_open_ends(edges)
        if open_ends := len(below + above):
            places = as_breaks(finite, "bins", 2 - open_ends, MOST_BINS - open_ends, as_bin_count)
            return (*below, *cast(tuple[float, ...], places), *above)
    return as_breaks(bins, "bins", 2, MOST_BINS, as_bin_count)


def as_bins(bins: Any) -> Any:
    """Return valid `bins`. Whether a list of integers is of counts or edges waits for the data."""
    if not is_listed(bins) or len(bins) > _MOST_COLUMNS:
        return _as_breaks(bins)
    if any(is_listed(entry) and len(entry) > 1 for entry in bins):
        return tuple(map(_as_breaks, bins))
    return tuple(map(int, bins)) if _is_counts(bins) else _as_breaks(bins)


def breaks_by_column(bins: Any, sample: Sample) -> list[Breaks]:
    """Return each column's count or edges from valid `bins`, measured as the data's x is.

    Among several columns, one that never varies gets a single bin, unless its edges were given.
    """
    if isinstance(bins, int):
        listed: list[Breaks] = [bins] * sample.columns
    elif (len(bins) == sample.columns and _is_counts(bins)) or tuple in map(type, bins):
        listed = list(bins)
    else:
        listed = [_as_breaks(bins) if _is_counts(bins) else bins] * sample.columns
    if len(listed) != sample.columns:
        raise ValueError(
            f"bins must list each of the {sample.columns} columns of x, got {len(listed)}"
        )
    if sample.columns > 1:
        as_whole(sample.columns, "the columns of x", 1, _MOST_COLUMNS, " for a regressogram")
        pairs = zip(listed, sample.varying, strict=True)
        listed = [entry if varies or isinstance(entry, tuple) else 1 for entry, varies in pairs]
        total = math.prod(entry if isinstance(entry, int) else len(entry) - 1 for entry in listed)
        as_bin_count(min(total, 10**30), "the product of the columns' bins")
    measure = sample.conventions.measure_breaks
    return [measure(entry, "bins", column) for column, entry in enumerate(listed)]
