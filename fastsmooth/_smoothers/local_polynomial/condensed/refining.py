"""Making a summary when it is first needed, and refining it until the guard is content.

Work on a summary raises `TooCoarseError` with the leaves that it needs in more detail. A `Refiner`
then makes another pass over the rows. Threads and Dask's workers cannot, so they get its `snapshot`,
and send their errors back to `until_settled`.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import Any, NamedTuple, cast

import numpy as np

from fastsmooth._engine.arrays import NO_ROWS
from fastsmooth._engine.gaussian import (
    CELL,
    COUNT,
    Condensed,
    Plan,
    Summary,
    condense,
    draw_plan,
    merged_leaves,
    refine_plan,
    summarise,
)
from fastsmooth._engine.problem import Rows
from fastsmooth._engine.runtime import Floats, Indices, is_present
from fastsmooth._smoothers.local_polynomial.condensed.sources import (
    RowSource,
    TooFineError,
    merge_each,
)
from fastsmooth._smoothers.local_polynomial.varying import Bandwidth

_MOST_REFINEMENTS = 64  # Each divides a leaf's width by 32, so only x of wild scales needs a dozen.


class TooCoarseError(Exception):
    """Its argument lists the leaves to refine. If it lists none, there is no summary yet."""


def leaf_width(degree: int) -> float:
    """Return the greatest width of a leaf, in units of h. Higher degrees leave fewer powers for K."""
    return CELL if degree < 2 else CELL / 2


def refuse_many(count: float, most: float) -> None:
    if count > most:
        raise TooFineError(
            f"on Dask arrays, at most {most:,.0f} rows may be brought together, and this fit needs "
            "more: x has too few rows to a bandwidth, or spans over 120,000 of them; smooth more, "
            "split the data by ranges of x, or call .compute() on it"
        )


class Snapshot(NamedTuple):
    """A refiner's summary as it stands, if it has one, with what else a curve needs of the source."""

    summary: Summary | None
    guide: Rows
    most_work: float
    is_exact: bool

    def settle[T](self, work: Callable[[Summary], T]) -> T:
        if self.summary is None:
            raise TooCoarseError(NO_ROWS)
        return work(self.summary)


class Refiner:
    """The summary of a source for bandwidths from h up. An `exact` one may be given."""

    def __init__(
        self, source: RowSource, h: Bandwidth, degree: int, exact: Summary | None = None
    ) -> None:
        self.source, self._h, self._degree, self._exact = source, h, degree, exact
        self.summary: Summary | None = None
        self.is_wanted, self._refinements = False, 0

    @property
    def is_exact(self) -> bool:
        return bool(self._exact or self.source.exact)

    @property
    def guide(self) -> Rows:
        return self.source.guide

    @property
    def most_work(self) -> float:
        return self.source.limits.work

    @cached_property
    def plan(self) -> Plan:
        x = self.guide.x
        h = self._h if isinstance(self._h, float) else self._h.where_valid(x) / 2
        return self._affordable(draw_plan(x, self.source.n, leaf_width(self._degree) * h))

    def _affordable(self, plan: Plan) -> Plan:
        refuse_many(max(plan.raw_rows, len(plan.uppers)), self.source.limits.raw_rows)
        return plan

    def refine(self, marked: Indices) -> None:
        """Ask for a summary with these leaves in more detail, or with none for the first one."""
        self.is_wanted = True
        if self.summary is not None and len(marked):
            self._refinements += 1
            if self._refinements > _MOST_REFINEMENTS:
                refuse_many(math.inf, self.source.limits.raw_rows)
            leaves, marked = self.summary.leaves, np.unique(marked)
            extents = leaves.lows[marked], leaves.highs[marked], leaves.facts(COUNT)[marked]
            self.plan, self.summary = self._affordable(refine_plan(self.plan, *extents)), None
        elif self.summary is None:
            self.summary = self._exact or self.source.exact

    def snapshot(self) -> Snapshot:
        return Snapshot(self.summary, self.guide, self.most_work, self.is_exact)

    def settle[T](self, work: Callable[[Summary], T]) -> T:
        """Return the work's result on the first summary that is fine enough for it."""
        marked = NO_ROWS
        while True:
            self.refine(marked)
            make_summaries([self])
            try:
                return work(cast(Summary, self.summary))
            except TooCoarseError as error:
                [marked] = error.args


def _condense_each(plans: list[Plan], variance_weights: Floats, rows: Rows) -> list[Condensed]:
    return [condense(plan, rows, variance_weights) for plan in plans]


def _merge(most_raw: float, first: Condensed, second: Condensed) -> Condensed:
    refuse_many(len(first.raw.x) + len(second.raw.x), most_raw)
    return merged_leaves(first, second)


def make_summaries(refiners: Sequence[Refiner]) -> None:
    """Make all the summaries that are wanted of one source, in one pass."""
    if not (stale := [*dict.fromkeys(r for r in refiners if r.is_wanted and r.summary is None)]):
        return
    source, plans = stale[0].source, [refiner.plan for refiner in stale]
    merge = partial(merge_each, partial(_merge, source.limits.raw_rows))
    found = source.reduce(partial(_condense_each, plans, source.variance_weights), merge)
    for refiner, condensed in zip(stale, found, strict=True):
        refiner.summary = summarise(condensed, is_present(source.variance_weights))


def attempt[T](work: Callable[..., T], *arguments: Any) -> T | TooCoarseError:
    try:
        return work(*arguments)
    except TooCoarseError as error:
        return TooCoarseError(*error.args)  # This drops the traceback, and the arrays it holds.


def merge_attempts[T](
    merge: Callable[[T, T], T], first: T | TooCoarseError, second: T | TooCoarseError
) -> T | TooCoarseError:
    errors = [each.args[0] for each in (first, second) if isinstance(each, TooCoarseError)]
    return TooCoarseError(np.unique(np.concatenate(errors))) if errors else merge(first, second)  # type: ignore[arg-type]


def until_settled[Key, T](
    refiners: dict[Key, Refiner],
    attempt_all: Callable[[dict[Key, Snapshot]], Sequence[T | TooCoarseError]],
) -> dict[Key, T]:
    """Attempt each job on its refiner's snapshot, until none asks for more. They share each pass."""
    results: dict[Key, T] = {}
    while waiting := {key: each for key, each in refiners.items() if key not in results}:
        make_summaries([*waiting.values()])
        outcomes = attempt_all({key: each.snapshot() for key, each in waiting.items()})
        marks = defaultdict(list)
        for key, outcome in zip(waiting, outcomes, strict=True):
            if isinstance(outcome, TooCoarseError):
                marks[waiting[key]].append(outcome.args[0])
            else:
                results[key] = outcome
        for refiner, marked in marks.items():
            refiner.refine(np.concatenate(marked))
    return results
