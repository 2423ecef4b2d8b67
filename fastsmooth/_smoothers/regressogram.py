"""The mean of y in bins of x."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, cast

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fastsmooth._arguments import as_breaks, as_deriv, as_size
from fastsmooth._engine.bins import bin_means, look_up, set_uppers
from fastsmooth._engine.compiled import Floats, IndexTable, OutFloats, Table
from fastsmooth._engine.intervals import intervals_to, slots_for
from fastsmooth._engine.ordering import Points
from fastsmooth._engine.problem import ABSENT, Rows, Target, read_only
from fastsmooth._engine.survey import survey
from fastsmooth._engine.threads import run, stream_spans
from fastsmooth._fit import Fit
from fastsmooth._inputs import Data
from fastsmooth._model import Model
from fastsmooth._search import Scale
from fastsmooth._smoother import Smoother
from fastsmooth._smoothers.means import MeanModel
from fastsmooth._units import in_units, refuse_extreme_x, rescale

_MOST_BINS, _BIN_BYTES = 1 << 25, 64


class Bins(MeanModel):
    """It needs no sort. Intervals 0 and −1 are those below and above the bins."""

    def __init__(self, data: Data, bins: int | tuple[float, ...]) -> None:
        super().__init__(data)
        checked = data.check()
        low, high, *_ = checked.x if checked.usable is None else survey(data.rows.x[checked.usable])
        if isinstance(bins, int):
            refuse_extreme_x(low, high)
            self.edges = np.linspace(low, high, bins + 1)
        else:
            self.edges = np.array(bins)
        self._uppers = np.empty(len(self.edges) + 1)
        set_uppers(self.edges, self._uppers)
        self._holds_all = self._uppers[0] < low and high <= self._uppers[-2]
        self._intervals = intervals_to(self._uppers, slots_for(len(self._uppers), len(data.rows.x)))

    @cached_property
    def _arranged(self) -> tuple[Rows, Points]:
        """Rows outside the edges take no part."""
        x, kept = self.data.rows.x, self.data.check().usable
        if not self._holds_all:
            kept = self.data.usable_among((self._uppers[0] < x) & (x <= self._uppers[-2]))
        rows = self.data.scaled_rows(kept)
        return rows, Points(x) if kept is None else Points(
            rows.x, kept.nonzero()[0].astype(np.uint32)
        )

    @cached_property
    def _means_and_weights(self) -> tuple[OutFloats, OutFloats]:
        return bin_means(self._rows, self._intervals)

    def _read(self, points: Floats, table: Table) -> OutFloats:
        out = np.empty(len(table) * len(points))
        look_up(points, self._intervals, table, out)
        return out

    def _at_rows(self, target: Target) -> Callable[[slice], OutFloats]:
        means, weights = self._means_and_weights
        with np.errstate(divide="ignore"):
            table = np.array([means, *[1 / weights] * target.last])
        return lambda span: self._read(self._rows.x[span], table)

    def _neighborhoods(self, points: Floats) -> IndexTable:
        bins = self._uppers.searchsorted(points)
        inside = (bins > 0) & (bins < len(self.edges))
        ends = self._ranges.rows.x.searchsorted(self._uppers[[bins - 1, bins]], "right") * inside
        return np.ascontiguousarray(ends.T.repeat(2, axis=1))

    def means(self) -> OutFloats:
        """In the caller's units, for every interval."""
        return rescale(self._means_and_weights[0].copy(), in_units(self.data, Target(0))[1])

    def counts(self) -> NDArray[np.int64]:
        return bin_means(self._rows._replace(w=ABSENT), self._intervals)[1].astype(np.int64)

    def predict(self, points: Floats, deriv: Any) -> OutFloats:
        as_deriv(deriv, 0, "for a step function")
        table, out = self.means()[None], np.empty(len(points))
        run(
            lambda span: look_up(points[span], self._intervals, table, out[span]),
            stream_spans(len(points)),
        )
        return out


class RegressogramFit(Fit):
    """A `Fit` that also shows its bins."""

    @property
    def _bins(self) -> Bins:
        return cast(Bins, self._model)

    @cached_property
    def edges(self) -> NDArray[np.float64]:
        """One more than there are bins."""
        return read_only(self._bins.edges + self._data.origin)

    @cached_property
    def counts(self) -> NDArray[np.int64]:
        """The number of rows that take part in each bin."""
        counts = self._bins.counts()[1:-1]
        counts.setflags(write=False)
        return counts

    @cached_property
    def means(self) -> NDArray[np.float64]:
        """The weighted mean of y in each bin, or NaN if it is empty."""
        return read_only(self._bins.means()[1:-1])


@dataclass(frozen=True, init=False)
class Regressogram(Smoother):
    """The weighted mean of y in each bin of x, as an immutable description.

    Parameters
    ----------
    bins
        A number of equal bins over the range of x, or their increasing edges. Each holds its left
        edge, and the last its right edge too. With None, `fit` chooses the number.

    Examples
    --------
    >>> import fastsmooth as fs
    >>> fit = fs.Regressogram(3).fit([0, 1, 5, 6], [1, 2, 7, 9])
    >>> fit.edges, fit.counts, fit.means
    (array([0., 2., 4., 6.]), array([2, 0, 2]), array([1.5, nan, 8. ]))
    """

    bins: int | tuple[float, ...] | None

    _parameter: ClassVar[str] = "bins"
    _fit_type: ClassVar[type[Fit]] = RegressogramFit

    def __init__(self, bins: int | ArrayLike | None = None) -> None:
        if bins is not None:
            bins = as_breaks(bins, "bins", 2, _MOST_BINS, self._as_parameter)
        vars(self).update(bins=bins)

    def _as_parameter(self, value: Any, name: str) -> int:
        return as_size(value, name, 1, _MOST_BINS, _BIN_BYTES)

    def _smoothness(self, value: int) -> float:
        return 1 / value

    def _from_smoothness(self, smoothness: float, data: Data) -> int:
        return min(max(round(1 / smoothness), 1), _MOST_BINS)

    def _scale(self, data: Data) -> Scale:
        m = len(data.in_order()[0].distinct)
        return Scale(1 / (4 * m), m ** (-1 / 3), 1, (1 / (64 * m), 1), whole=True, ragged=True)

    def _apply(self, data: Data) -> Model:
        return Bins(data, data.from_origin(self._value))
