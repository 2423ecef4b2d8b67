"""What is worked out from a sample once and then shared: its order, and its tree."""

from collections.abc import Callable, Hashable
from functools import cached_property
from typing import Any, NamedTuple, cast

import numpy as np

from fastsmooth._core.sample import Sample
from fastsmooth._engine.arrays import require_unchanged, survey
from fastsmooth._engine.columns import Cloud, first_duplicates
from fastsmooth._engine.ordering import (
    Points,
    Sites,
    may_have_ties,
    order_points,
    order_rows,
    sites_of,
)
from fastsmooth._engine.problem import read_only
from fastsmooth._engine.runtime import Floats, OutFloats
from fastsmooth._io.presentation import At


class Ordered(NamedTuple):
    sites: Sites
    points: Points  # The x of the sites' members, with their way back to the caller's order.


def _sorted(sample: Sample, members: bool) -> Ordered:
    rows, checked = sample.rows, sample.checked
    x_survey, scales = checked.x, (checked.y_scale, sample.weight_scale)
    if sample.columns > 1 and may_have_ties(read_only(sample.x[:, 0].copy()), checked.usable):
        rows = rows._replace(x=read_only(first_duplicates(sample.x)))
        x_survey = survey(rows.x)
    return Ordered(*order_rows(rows, x_survey, checked.usable, scales, members, sample.is_borrowed))


class SampleCache:
    """A sample with its sorted sites and, for several columns, their cloud.

    Each is made on first use. Nothing can ask whether it has been made, so what was computed before
    never changes a route or a result.

    A cache `is_shared` if several results will be drawn from it, as in a `Fit` or a search. A cache
    that is `like` this one has the same x and holes, and lends its order and tree.
    """

    def __init__(
        self, sample: Sample, is_shared: bool = True, like: SampleCache | None = None
    ) -> None:
        self.sample, self._is_shared, self._like = sample, is_shared, like
        self._made: dict[Hashable, Any] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return SampleCache, (self.sample,)

    def once[T](self, kind: Hashable, make: Callable[[], T]) -> T:
        """Return the sample's one object of a kind that a higher layer defines."""
        if kind not in self._made:
            self._made[kind] = make()
        return cast(T, self._made[kind])

    @cached_property
    def order(self) -> Ordered:
        """All the rows that take part, in order of x and in the engine's units."""
        checked = self.sample.checked
        if self._like is None:
            return _sorted(self.sample, members=True)
        sites, points = self._like.order
        require_unchanged(bool(np.all(checked.usable == self._like.sample.checked.usable)))
        x, _, w = sites.members
        y = points.arrange(self.sample.rows.y)
        y = y if checked.y_scale == 1 else y * checked.y_scale
        return Ordered(sites_of(x, y, w, tied=len(sites.rows.x) < len(x)), points)

    @property
    def sites(self) -> Sites:
        return self.order.sites

    @cached_property
    def cloud(self) -> Cloud:
        """The sites of several columns."""
        return Cloud(self.sample.x, self.sites, self._like.cloud if self._like else None)

    def order_to_sweep(self) -> Ordered:
        """Return the order for work that has no use for the sites' members.

        A call that is made once then saves their memory, and keeps nothing.
        """
        if self._is_shared or self._like is not None:
            return self.order
        return _sorted(self.sample, members=False)

    def order_points(self, at: At) -> tuple[OutFloats, Points]:
        """Return room for a value at each point, NaN at missing ones, and the others in order."""
        if at is None and self.sample.checked.usable is None:
            return np.empty(len(self.sample.x)), self.order.points
        return order_points(self.sample.points(at))

    def in_sorted_spans(
        self, at: At, curve: Callable[[Floats], Floats], tasks: Callable[[Floats], list[slice]]
    ) -> OutFloats:
        """Apply a function of sorted points at any points. The result is NaN at missing ones."""
        out, ordered = self.order_points(at)
        if len(x := ordered.x):
            ordered.restore(lambda span: curve(x[span]), tasks(x), out)
        return out
