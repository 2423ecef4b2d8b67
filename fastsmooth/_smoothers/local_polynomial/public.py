"""Local polynomial regression."""

import statistics
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

from fastsmooth._api.smoother import Smoother
from fastsmooth._core.model import Model
from fastsmooth._core.sample import Data
from fastsmooth._engine.columns import basis_size
from fastsmooth._io.arguments import (
    as_bandwidths,
    as_count,
    as_degree,
    as_flag,
    as_kernel,
    as_whole,
    for_each_column,
    one_for_each,
)
from fastsmooth._io.frames import open_up
from fastsmooth._selection.columns import minimise_columns
from fastsmooth._selection.ladder import Scale
from fastsmooth._selection.search import select
from fastsmooth._selection.trials import Scorer, Smoothness, Trials
from fastsmooth._smoothers.local_polynomial.bridges import BridgedModel
from fastsmooth._smoothers.local_polynomial.columns import ColumnsModel
from fastsmooth._smoothers.local_polynomial.estimates import Form
from fastsmooth._smoothers.local_polynomial.inspection import find_flaws
from fastsmooth._smoothers.local_polynomial.lengths import (
    bandwidth_scale,
    column_lengths,
    in_proportion,
    usual_neighbors,
)
from fastsmooth._smoothers.local_polynomial.model import LocalModel
from fastsmooth._smoothers.local_polynomial.scorer import SharedScorer
from fastsmooth.kernels import KERNELS, Kernel

_FEWER_NEIGHBORS = 8, 6, 4, 3, 2, 1  # to try in turn; each step down makes a sparse tail noisier
_MOST_TERMS = 256  # whose equations take 20 MB for each thread

Bandwidth = float | tuple[float, ...]  # once it has been measured


@dataclass(frozen=True, init=False)
class LocalPolynomial(Smoother):
    """A local polynomial smoother: an immutable description that `fit` and `select` apply to data.

    Parameters
    ----------
    h
        The bandwidth, as in `locpoly`. With None, `fit` chooses it.
    degree, kernel
        As in `locpoly`.
    min_neighbors
        Widens the kernel where x is sparse, so that its standard deviation at a point is at least
        half the distance to the `min_neighbors`-th nearest distinct x, in units of h. None means 0,
        except that `fit` chooses it together with h.
    bridge_gaps
        Makes the curve a straight line across each gap in x that is wider than three of the
        kernel's standard deviations, or than a tenth of the range. When `fit` chooses both h and
        `min_neighbors`, it turns this on if the curve would stray in such a gap. It is for
        one column of x.

    Examples
    --------
    >>> import fastsmooth as fs
    >>> fit = fs.LocalPolynomial(2.0, degree=0, kernel="boxcar").fit([1, 2, 3, 4], [0, 3, 0, 6])
    >>> fit.fitted.round(6), round(fit.loocv, 6)
    (array([1.5, 1. , 3. , 3. ]), 18.5625)
    """

    h: Any
    degree: int
    kernel: str
    min_neighbors: int | None
    bridge_gaps: bool

    _parameter: ClassVar[str] = "h"
    _names: ClassVar[list[Any]] = []  # an instance has its own, if h was a pandas series

    def __init__(
        self,
        h: Any = None,
        degree: int = 1,
        kernel: str | Kernel = "gaussian",
        min_neighbors: int | None = None,
        *,
        bridge_gaps: bool = False,
    ) -> None:
        if min_neighbors is not None:
            min_neighbors = as_count(min_neighbors, "min_neighbors")
        vars(self).update(
            h=None if h is None else as_bandwidths(h),
            degree=as_degree(degree),
            kernel=as_kernel(kernel).name,
            min_neighbors=min_neighbors,
            bridge_gaps=as_flag(bridge_gaps, "bridge_gaps"),
        )
        if type(h) is not float and (labels := open_up(h).labels) and labels.index is not None:
            vars(self).update(_names=[*labels.index])

    @property
    def _form(self) -> Form:
        return Form(self.degree, KERNELS[self.kernel], self.min_neighbors or 0)

    def _as_parameter(self, value: Any, name: str) -> Any:
        return as_bandwidths(value, name)

    def _measured(self, data: Data) -> Self:
        if type(self.h) is float and not data.terms.has_times:
            return self
        lengths = zip(data.terms.axes, one_for_each(self._value, data.columns), strict=True)
        return self._with([axis.measure_length(h, "h") for axis, h in lengths])

    def _as_given(self, data: Data) -> Self:
        if not data.terms.has_times:
            return self
        lengths = zip(data.terms.axes, one_for_each(self._value, data.columns), strict=True)
        return self._with([axis.length(h) for axis, h in lengths])

    def _admit(self, data: Data) -> None:
        if data.columns == 1:
            return
        names = [*data.terms.x.names] if data.terms.x else []
        if self._names != names and not set(names).isdisjoint(self._names):
            raise ValueError(f"h must follow the columns of x, {names}, got one for {self._names}")
        if self.bridge_gaps:
            data.refuse_columns("bridge_gaps")
        as_whole(self.degree, "degree", 0, 2, " for several columns of x")
        if (terms := basis_size(data.columns, self.degree)) > _MOST_TERMS:
            raise ValueError(
                f"a local polynomial may have at most {_MOST_TERMS} terms, but degree "
                f"{self.degree} in {data.columns} columns of x has {terms}; lower either"
            )

    def _automatic(self, data: Data) -> Smoother:
        if self.min_neighbors is not None:
            return super()._automatic(data)
        data.keep_order()
        usual = replace(self, min_neighbors=usual_neighbors(data))
        if data.columns > 1:
            return usual._automatic(data)
        drafts = []
        for draft in usual._drafts(data):
            flaws = find_flaws(data, draft._value, draft._form)
            drafts.append(replace(draft, bridge_gaps=self.bridge_gaps or flaws.in_gaps))
            if not flaws.at_rows:
                return drafts[-1]
        return drafts[0]

    def _drafts(self, data: Data) -> Iterator[LocalPolynomial]:
        """Automatic fits, in order of preference."""
        h, narrow = self._automatic(data)._value, replace(self, min_neighbors=1)
        yield self._with(h)
        if self != narrow:  # a far outlier's kernel may have taken in the bulk, and its slope
            fewer = (k for k in _FEWER_NEIGHBORS if k < self._form.neighbors)
            yield from (replace(self, h=h, min_neighbors=k) for k in fewer)
            yield narrow._with(narrow._automatic(data)._value)

    def _scale(self, data: Data) -> Scale:
        return bandwidth_scale(data, self._form.kernel)

    def _smoothness(self, value: Bandwidth) -> Smoothness:
        return (statistics.geometric_mean(value), *value) if isinstance(value, tuple) else value

    def _from_smoothness(self, smoothness: float, data: Data) -> Bandwidth:
        if data.columns == 1:
            return smoothness
        return in_proportion(data, self._form.kernel, smoothness)

    def _valid_for(self, value: Bandwidth, data: Data) -> Bandwidth:
        return value

    def _scorer(self, data: Data, roughest: Any, press: bool) -> Scorer:
        if data.columns > 1:
            return super()._scorer(data, roughest, press)
        return SharedScorer(data, self._form, roughest, press)

    def _minimise(self, data: Data, trials: Trials, scale: Scale) -> None:
        if data.columns > 1:
            # Once every row is widened, a score says little about any column's own bandwidth.
            plain = replace(self, min_neighbors=None)
            start = select(plain, data).best if self.min_neighbors else None
            minimise_columns(trials, column_lengths(data, self._form.kernel), data.count, start)
        else:
            super()._minimise(data, trials, scale)

    def _less_biased(self, data: Data) -> Smoother:
        highest = 3 if data.columns == 1 else 2
        if (
            self.degree < highest
            and basis_size(data.columns, min(self.degree + 1, 2)) > _MOST_TERMS
        ):
            raise ValueError(
                f"bias_correction needs degree {self.degree + 1}, which has over {_MOST_TERMS} "
                f"terms in {data.columns} columns of x; set it to False"
            )
        return replace(self, degree=min(self.degree + 1, highest))

    def _apply(self, data: Data) -> Model:
        if data.columns == 1 and isinstance(self.h, float):
            return (BridgedModel if self.bridge_gaps else LocalModel)(data, self.h, self._form)
        return ColumnsModel(data, for_each_column(self._value, data.columns), self._form)
