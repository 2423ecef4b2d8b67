"""Choosing among the models of a local polynomial, and searching its bandwidth."""

import statistics
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np

from fastsmooth._core.estimator import (
    ColumnScales,
    Estimator,
    Parameter,
    Scale,
    Scorer,
    Scoring,
    Smoothness,
)
from fastsmooth._core.model import Model
from fastsmooth._engine.columns import basis_size
from fastsmooth._io.arguments import as_bandwidths, as_whole, for_each_column
from fastsmooth._selection.search import select
from fastsmooth._smoothers.local_polynomial.bandwidths import measure_h, present_h
from fastsmooth._smoothers.local_polynomial.bridges import BridgedModel
from fastsmooth._smoothers.local_polynomial.columns import (
    HIGHEST_IN_COLUMNS,
    MOST_BASIS_SIZE,
    ColumnsModel,
)
from fastsmooth._smoothers.local_polynomial.form import Form
from fastsmooth._smoothers.local_polynomial.inspection import find_flaws
from fastsmooth._smoothers.local_polynomial.lengths import (
    bandwidth_scale,
    column_scales,
    in_proportion,
    usual_neighbors,
)
from fastsmooth._smoothers.local_polynomial.model import LocalModel
from fastsmooth._smoothers.local_polynomial.scorer import SharedScorer
from fastsmooth._smoothers.local_polynomial.varying import VaryingBandwidth
from fastsmooth.kernels import KERNELS

# The automatic fit tries these in turn. Each step down makes a sparse tail noisier.
_FEWER_NEIGHBORS = 8, 6, 4, 3, 2, 1

_Value = float | tuple[float, ...]


@dataclass(frozen=True)
class LocalEstimator(Estimator):
    parameter: ClassVar[Parameter] = Parameter("h", as_bandwidths, measure_h, present_h)
    degree: int
    kernel: str
    min_neighbors: int | None
    bridge_gaps: bool

    def __post_init__(self) -> None:
        if (columns := self.sample.columns) == 1:
            return
        if self.bridge_gaps:
            self.sample.refuse_columns("bridge_gaps")
        as_whole(self.degree, "degree", 0, HIGHEST_IN_COLUMNS, " for several columns of x")
        if (terms := basis_size(columns, self.degree)) > MOST_BASIS_SIZE:
            raise ValueError(
                f"a local polynomial may have at most {MOST_BASIS_SIZE} terms, but degree "
                f"{self.degree} in {columns} columns of x has {terms}; lower either"
            )

    @property
    def form(self) -> Form:
        return Form(self.degree, KERNELS[self.kernel], self.min_neighbors or 0)

    def model(self, value: _Value | VaryingBandwidth) -> Model:
        if isinstance(value, VaryingBandwidth):
            return LocalModel(self.cache, value, self.form)
        if self.sample.columns == 1 and isinstance(value, float):
            return (BridgedModel if self.bridge_gaps else LocalModel)(self.cache, value, self.form)
        return ColumnsModel(self.cache, for_each_column(value, self.sample.columns), self.form)

    def choose(self) -> dict[str, Any]:
        """Choose h and, unless it was given, `min_neighbors`.

        In one column, the first draft that behaves at its rows is taken, or else the very first.
        Its gaps are bridged if the curve misbehaves in them.
        """
        if self.min_neighbors is not None:
            return {"h": select(self).best}
        usual = replace(self, min_neighbors=usual_neighbors(self.cache))
        if self.sample.columns > 1:
            return {"h": select(usual).best, "min_neighbors": usual.min_neighbors}
        drafts = []
        for h, neighbors in usual._drafts():
            flaws = find_flaws(self.cache, h, self.form._replace(neighbors=neighbors))
            bridge_gaps = self.bridge_gaps or flaws.in_gaps
            drafts.append({"h": h, "min_neighbors": neighbors, "bridge_gaps": bridge_gaps})
            if not flaws.at_rows:
                return drafts[-1]
        return drafts[0]

    def _drafts(self) -> Iterator[tuple[float, int]]:
        """Yield the h and `min_neighbors` of automatic fits, in order of preference."""
        h, neighbors = select(self).best, self.form.neighbors
        yield h, neighbors
        if neighbors > 1:  # A far outlier's kernel may have taken in the bulk, and its slope.
            yield from ((h, fewer) for fewer in _FEWER_NEIGHBORS if fewer < neighbors)
            yield select(replace(self, min_neighbors=1)).best, 1

    def scale(self) -> Scale:
        return bandwidth_scale(self.cache, self.form.kernel)

    def value_at(self, smoothness: float) -> _Value:
        if self.sample.columns == 1:
            return smoothness
        return in_proportion(self.cache, self.form.kernel, smoothness)

    def smoothness(self, value: _Value) -> Smoothness:
        """Return h itself or, for several bandwidths, their geometric mean and then each."""
        return (statistics.geometric_mean(value), *value) if isinstance(value, tuple) else value

    def column_scales(self) -> ColumnScales | None:
        if self.sample.columns == 1:
            return None
        scales = column_scales(self.cache, self.form.kernel)
        if not self.min_neighbors:
            return scales
        # Once every row is widened, a score says little about any column's own bandwidth.
        return scales._replace(start=np.array(select(replace(self, min_neighbors=None)).best))

    def scorer(self, scoring: Scoring) -> Scorer:
        if self.sample.columns > 1:
            return super().scorer(scoring)
        return SharedScorer(self.cache, self.form, scoring)
