"""The choice between data in memory and Dask arrays, which is made here and nowhere else.

A backend holds the data of a call. Both kinds have the same methods, so no caller tells them apart.
"""

from functools import cached_property, partial
from typing import Any

import numpy as np

from fastsmooth._api.by import smooth_by
from fastsmooth._api.cubes import along_first, is_labelled, smooth_labelled
from fastsmooth._api.description import (
    Description,
    apply_in_memory,
    curves_of,
    estimator_of,
    left_open,
    measured_value,
    options_of,
    parameter_of,
    query_for,
    recipe_of,
    value_of,
    with_choice,
)
from fastsmooth._api.series import smooth_series
from fastsmooth._core.cache import SampleCache
from fastsmooth._core.model import Model
from fastsmooth._core.sample import Sample, read_sample, read_series
from fastsmooth._engine.runtime import Floats
from fastsmooth._io.arguments import as_deriv
from fastsmooth._io.frames import is_chunked, open_up, refuse_lazy, refuse_unaligned
from fastsmooth._io.presentation import Query
from fastsmooth._selection.automatic.pilot import Pilot, pilot_of
from fastsmooth._selection.search import Choice, check_options, read_candidates, select
lazy from fastsmooth._dask.chunks import Chunks
lazy from fastsmooth._dask.model import (
    ChunkedEstimator,
    ChunkedModel,
    pilot_on_dask,
    refuse_on_dask,
    require_supported,
)


class InMemory:
    """The backend for a sample in memory.

    If y has several columns, `table` is all of y and the sample has only the first.
    """

    def __init__(self, sample: Sample, table: Any = None) -> None:
        self.sample, self._table, self._cache = sample, table, SampleCache(sample)

    def apply[S: Description](self, smoother: S) -> tuple[S, Model]:
        """Return the smoother, with its parameter chosen if need be, and its model."""
        # A function call with its parameter given has one result to compute, so it keeps no sort.
        is_single_use = self.sample.is_borrowed and value_of(smoother) is not None
        cache = SampleCache(self.sample, is_shared=False) if is_single_use else self._cache
        return apply_in_memory(smoother, cache)

    def search(
        self, smoother: Description, grid: Any, criterion: Any, df: Any, folds: Any
    ) -> Choice:
        """Score the candidates and return the best, as `Smoother.select` describes."""
        conventions = self.sample.conventions
        refuse_unaligned(x=conventions.x, y=conventions.y, folds=open_up(folds).labels)
        return select(estimator_of(smoother, self._cache), grid, criterion, df, folds)

    def pilot(self) -> Pilot | None:
        return pilot_of(self._cache) if self.sample.columns == 1 else None

    def smooth(self, smoother: Description, at: Any, deriv: Any) -> Any:
        """Return the curve or a derivative, in the kind of container that y is."""
        query = query_for(smoother, self.sample, at)
        if self._table is not None:
            values = smooth_series(smoother, self.sample, self._table, query.points, deriv)
        else:
            values = self.apply(smoother)[1].curve(query.points, deriv)
        return query.present(values, deriv)

    def present_rows(self, values: Floats, deriv: Any = 0, like_y: bool = True) -> Any:
        """Label a value for each row. If it is `like_y`, it has any column axis that y had."""
        conventions = self.sample.conventions
        conventions = conventions if like_y else conventions._replace(y_columns=())
        return Query(conventions, None, self.sample.rows.x.shape).present(values, deriv)

    def present_lengths(self, values: Floats) -> Any:
        """Label a length in x for each row, which is a duration if x holds times."""
        return self.sample.query(None).present_lengths(values)


class OnDask:
    """The backend for Dask arrays. It refuses mistakes before the passes that they would waste."""

    def __init__(self, x: Any, y: Any, weights: Any) -> None:
        self._given = x, y, weights

    @cached_property
    def _chunks(self) -> Chunks:
        return Chunks(*self._given)

    @property
    def sample(self) -> Sample:
        """Some of the rows, which have the axes and labels of all."""
        return self._chunks.sample

    @staticmethod
    def _estimator_class(smoother: Description) -> type[ChunkedEstimator]:
        """Return the class that runs this smoother on Dask, or refuse the smoother or an option."""
        if (on_dask := recipe_of(smoother).on_dask) is None:
            refuse_on_dask(type(smoother).__name__)
        kind: type[ChunkedEstimator] = on_dask()
        require_supported(options_of(smoother), kind.supports)
        return kind

    def _estimator(self, smoother: Description) -> ChunkedEstimator:
        kind = self._estimator_class(smoother)
        return kind(estimator_of(smoother, self._chunks.cache), self._chunks)

    def apply[S: Description](self, smoother: S) -> tuple[S, ChunkedModel]:
        if value_of(smoother) is None:
            smoother = left_open(smoother)
            smoother = with_choice(smoother, self._estimator(smoother).choose(), self.sample)
        return smoother, self._estimator(smoother).model(measured_value(smoother, self.sample))

    def search(
        self, smoother: Description, grid: Any, criterion: Any, df: Any, folds: Any
    ) -> Choice:
        self._estimator_class(smoother)
        if folds is not None:
            refuse_on_dask("folds")
        check_options(criterion, df, folds)
        read_candidates(grid, parameter_of(smoother), 1)
        return self._estimator(smoother).select(grid, criterion, df)

    def pilot(self) -> Pilot:
        return pilot_on_dask(self._chunks)

    def smooth(self, smoother: Description, at: Any, deriv: Any) -> Any:
        self._estimator_class(smoother)
        as_deriv(deriv, options_of(smoother).get("degree", 0))
        if at is None or at is self._given[0]:  # As documented, `at=x` fills every hole lazily.
            model = self.apply(smoother)[1]
            return self.present_rows(model.fill(deriv) if at is None else model.at_x(deriv), deriv)
        refuse_lazy(at)
        query = self.sample.query(at)
        return query.present(self.apply(smoother)[1].predict(query.points, deriv), deriv)

    def present_rows(self, values: Any, deriv: Any = 0, like_y: bool = True) -> Any:
        """Return a lazy array, given a function that has the values for any slice of the rows."""
        return self._chunks.lazy_array(values, deriv, like_y)

    def present_lengths(self, values: Any) -> Any:
        """Return a lazy array of lengths. The sample chooses one unit for all the durations."""
        floats, conventions = self.present_rows(values), self.sample.conventions
        if not conventions.has_times:
            return floats
        lengths = partial(conventions.axes[0].lengths, longest=values(self.sample.rows).max())
        return floats.map_blocks(lengths, meta=lengths(np.empty((0,) * floats.ndim)))


type Backend = InMemory | OnDask


def open_backend(
    x: Any, y: Any, weights: Any, cluster: Any = None, *, copy: bool = False, several: bool = False
) -> Backend:
    """Read the data. Arrays in memory are borrowed, unless they are to be kept as a `copy`.

    Only the functions that give a curve take `several` columns of y.
    """
    if is_chunked(x, y, weights, cluster):
        if cluster is not None:
            refuse_on_dask("cluster")
        return OnDask(x, y, weights)
    if several:
        return InMemory(*read_series(x, y, weights))
    sample = read_sample(x, y, weights)
    return InMemory((sample.copy() if copy else sample).in_clusters(cluster))


def smooth(
    smoother: Description, x: Any, y: Any, weights: Any, at: Any, by: Any, deriv: Any = 0
) -> Any:
    """Return the curve or a derivative, in the kind of container that y is."""
    is_cube = isinstance(y, np.ndarray) and y.ndim > 2
    if is_cube or (is_labelled(y) and (np.ndim(x) < 2 or y.chunks)):
        if deriv and np.ndim(x) > 1 and np.shape(x)[1] > 1:
            raise ValueError("a gradient takes a y of one or two dimensions; reshape y")
        smooth_plain = partial(smooth, smoother, weights=weights, by=by, deriv=deriv)
        if is_cube:
            return along_first(partial(smooth_plain, x, at=at), y)
        if by is None or at is None:
            found = smooth_labelled(smooth_plain, x, y, at, curves_of(smoother))
            if deriv:  # A derivative has other units.
                found.attrs = {key: value for key, value in y.attrs.items() if key != "units"}
            return found
    if by is not None:
        if is_chunked(x, y, weights, by):
            refuse_on_dask("by")
        return smooth_by(smoother, x, y, weights, at, by, deriv)
    return open_backend(x, y, weights, several=True).smooth(smoother, at, deriv)
