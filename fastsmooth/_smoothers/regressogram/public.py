"""The mean of y in bins of x."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from numbers import Integral
from typing import Any, ClassVar, cast

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fastsmooth._api.fit import Fit
from fastsmooth._api.smoother import Smoother
from fastsmooth._core.model import Model
from fastsmooth._core.sample import Data
from fastsmooth._engine.problem import read_only
from fastsmooth._io.arguments import as_breaks, as_size, as_whole, is_listed, split_open_ends
from fastsmooth._io.arrays import as_array
from fastsmooth._selection.ladder import Scale
from fastsmooth._selection.trials import Smoothness
from fastsmooth._smoothers.regressogram.bins import Bins, Breaks
from fastsmooth._smoothers.regressogram.crossed_bins import CrossedBins

_MOST_BINS, _BIN_BYTES = 1 << 25, 64
_SEARCHED_CELLS = 1 << 20  # at least, as correlated columns leave most of theirs empty
_MOST_COLUMNS = 64  # as NumPy has no more axes; a longer list is of edges


def _is_counts(bins: Any) -> bool:
    """Whether a list could be a number of bins for each column, as well as edges."""
    return len(bins) > 1 and all(
        isinstance(own, Integral)
        and not isinstance(own, np.timedelta64)
        and 0 < int(own) <= _MOST_BINS
        for own in bins
    )


def _as_count(value: Any, name: str) -> int:
    return as_size(value, name, 1, _MOST_BINS, _BIN_BYTES)


def _as_breaks(bins: Any) -> Breaks:
    """The outer edges may be infinite."""
    if is_listed(bins) and not isinstance(bins, range):
        edges = bins if isinstance(bins, (list, tuple)) else as_array(bins, "bins")
        if isinstance(edges, np.ndarray) and edges.shape[1:] == (1,):
            edges = edges[:, 0]
        below, finite, above = split_open_ends(edges)
        if open_ends := len(below + above):
            places = as_breaks(finite, "bins", 2 - open_ends, _MOST_BINS - open_ends, _as_count)
            return (*below, *cast(tuple[float, ...], places), *above)
    return as_breaks(bins, "bins", 2, _MOST_BINS, _as_count)


def _as_bins(bins: Any) -> Any:
    if not is_listed(bins) or len(bins) > _MOST_COLUMNS:
        return _as_breaks(bins)
    if any(is_listed(own) and len(own) > 1 for own in bins):
        return tuple(map(_as_breaks, bins))
    return tuple(map(int, bins)) if _is_counts(bins) else _as_breaks(bins)


def breaks_by_column(bins: Any, data: Data) -> list[Breaks]:
    """Of valid `bins`, measured as the data's x is."""
    if isinstance(bins, int):
        listed: list[Breaks] = [bins] * data.columns
    elif (len(bins) == data.columns and _is_counts(bins)) or tuple in map(type, bins):
        listed = list(bins)
    else:
        listed = [_as_breaks(bins) if _is_counts(bins) else bins] * data.columns
    if len(listed) != data.columns:
        raise ValueError(
            f"bins must list each of the {data.columns} columns of x, got {len(listed)}"
        )
    if data.columns > 1:
        as_whole(data.columns, "the columns of x", 1, _MOST_COLUMNS, " for a regressogram")
        pairs = zip(listed, data.varying, strict=True)
        listed = [own if varies or isinstance(own, tuple) else 1 for own, varies in pairs]
        cells = math.prod(own if isinstance(own, int) else len(own) - 1 for own in listed)
        _as_count(min(cells, 10**30), "the product of the columns' bins")
    return [data.from_origin(own, "bins", column) for column, own in enumerate(listed)]


def _dimensions(data: Data) -> int:
    return 1 if data.columns == 1 else max(sum(data.varying), 1)


class RegressogramFit(Fit):
    """A `Fit` that also shows its bins."""

    @property
    def _bins(self) -> Bins:
        return cast(Bins, self._model)

    def _by_bin(self, values: NDArray[Any]) -> Any:
        """From a value for every interval."""
        return read_only(values[1:-1].reshape(self._bins.shape))

    @cached_property
    def edges(self) -> Any:
        """One more than there are bins. For several columns, a tuple with the edges of each."""
        layouts = zip(self._bins.layouts, self._data.terms.axes, strict=True)
        edges = tuple(read_only(axis.places(layout.edges)) for layout, axis in layouts)
        return edges if len(edges) > 1 else edges[0]

    @cached_property
    def counts(self) -> NDArray[np.int64]:
        """The number of rows that take part in each bin, with an axis for each column."""
        return cast(NDArray[np.int64], self._by_bin(self._bins.counts()))

    @cached_property
    def means(self) -> NDArray[np.float64]:
        """The weighted mean of y in each bin, or NaN if it is empty."""
        return cast(NDArray[np.float64], self._by_bin(self._bins.means()))


@dataclass(frozen=True, init=False)
class Regressogram(Smoother):
    """The weighted mean of y in each bin of x, as an immutable description.

    Parameters
    ----------
    bins
        A number of equal bins over the range of x, or their increasing edges, of which the outer
        two may be infinite. Each holds its left edge, and the last its right edge too. For d
        columns, either serves them all, or a list gives each its own: so d integers are counts,
        not edges. With None, `fit` chooses one number.

    Examples
    --------
    >>> import fastsmooth as fs
    >>> fit = fs.Regressogram(3).fit([0, 1, 5, 6], [1, 2, 7, 9])
    >>> fit.edges, fit.counts, fit.means
    (array([0., 2., 4., 6.]), array([2, 0, 2]), array([1.5, nan, 8. ]))
    """

    bins: Breaks | tuple[Breaks, ...] | None

    _parameter: ClassVar[str] = "bins"
    _fit_type: ClassVar[type[Fit]] = RegressogramFit

    def __init__(self, bins: int | ArrayLike | Sequence[ArrayLike] | None = None) -> None:
        vars(self).update(bins=None if bins is None else _as_bins(bins))

    def _as_parameter(self, value: Any, name: str) -> int | tuple[int, ...]:
        if isinstance(value, list):
            return tuple(_as_count(own, name) for own in value)
        return _as_count(value, name)

    def _smoothness(self, value: int | tuple[int, ...]) -> Smoothness:
        return (1 / math.prod(value), *value) if isinstance(value, tuple) else 1 / value

    def _from_smoothness(self, smoothness: float, data: Data) -> int:
        return min(max(round(1 / smoothness), 1), int(_MOST_BINS ** (1 / _dimensions(data))))

    def _valid_for(self, value: Any, data: Data) -> Any:
        return value

    def _scale(self, data: Data) -> Scale:
        m, d = len(data.in_order()[0].distinct), _dimensions(data)
        cells = 4 * m if d == 1 else max(4 * m, _SEARCHED_CELLS)
        roughest, limits = max(cells ** (-1 / d), 1 / (4 * m)), ((16 * cells) ** (-1 / d), 1)
        return Scale(roughest, m ** (-1 / (2 + d)), 1, limits, whole=True, ragged=True)

    def _apply(self, data: Data) -> Model:
        breaks = breaks_by_column(self._value, data)
        return Bins(data, breaks[0]) if data.columns == 1 else CrossedBins(data, breaks)
