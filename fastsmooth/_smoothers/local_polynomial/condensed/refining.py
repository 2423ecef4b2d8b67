"""Making a summary when it is first needed, and refining it until the guard is content.

Work on a summary raises `TooCoarseError` with the leaves that it needs in more detail. A `Refiner`
then makes another pass over the rows. Threads and Dask's workers cannot, so they get its
`snapshot`, and send their errors back to `until_settled`.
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
from fastsmooth._engine.runtime import Floats, Indices, Table, is_present
from fastsmooth._smoothers.local_polynomial.condensed.sources import (
    FEW_ROWS_TO_SORT,
    RowSource,
    TooFineError,
    merge_each,
)
from fastsmooth._smoothers.local_polynomial.varying import Bandwidth

_MOST_REFINEMENTS = 64  # Each divides a leaf's width by 16, so only x of wild scales needs a dozen.
_MOST_OF = 7 / 8  # To copy out the other rows pays only if this share of them can be skipped.
_NO_EDGES = np.empty((0, 2))


class TooCoarseError(Exception):
    """It lists leaves to refine, and ranges where windows end. With none, it wants a summary."""

    def __init__(self, leaves: Indices = NO_ROWS, edges: Table = _NO_EDGES) -> None:
        super().__init__(leaves, edges)
        self.leaves, self.edges = leaves, edges

    @classmethod
    def of_all(cls, errors: Sequence[TooCoarseError]) -> TooCoarseError:
        leaves = np.unique(np.concatenate([error.leaves for error in errors]))
        return cls(leaves, np.concatenate([error.edges for error in errors]))


def leaf_width(degree: int) -> float:
    """Return a leaf's greatest width, in units of h. Higher degrees leave fewer powers for K."""
    return CELL if degree < 2 else CELL / 2


def refuse_many(count: float, most: float) -> None:
    if count > most:
        raise TooFineError(
            f"on Dask arrays, at most {most:,.0f} rows may be brought together, and this fit needs "
            "more: x has too few rows to a bandwidth, or spans over 120,000 of them; smooth more, "
            "split the data by ranges of x, or call .compute() on it"
        )


class Snapshot(NamedTuple):
    """A refiner's summary as it stands, if any, with what else a curve needs of the source."""

    summary: Summary | None
    guide: Rows
    most_work: float
    is_exact: bool

    def settle[T](self, work: Callable[[Summary], T], lows: Floats, highs: Floats) -> T:
        if self.summary is None:
            raise TooCoarseError
        return work(self.summary)


class Refiner:
    """The summary of a source for bandwidths from h up. An `exact` one may be given."""

    def __init__(
        self, source: RowSource, h: Bandwidth, degree: int, exact: Summary | None = None
    ) -> None:
        self.source, self._h, self._degree, self._exact = source, h, degree, exact
        self.summary: Summary | None = None
        self.is_wanted, self._refinements = False, 0
        self.skipped: tuple[float, float] | None = None  # The summary lacks the rows in this range.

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
        rows_each = self.source.n / len(x)
        if self.skipped:
            x = np.concatenate([x[x < self.skipped[0]], self.skipped, x[x > self.skipped[1]]])
        h = self._h if isinstance(self._h, float) else self._h.where_valid(x)
        if self.skipped and rows_each * len(x) <= 2 * FEW_ROWS_TO_SORT:
            h = 0.0  # So few rows all stay raw, and the sweep can take every window.
        return self._affordable(draw_plan(x, rows_each, leaf_width(self._degree) * h))

    def _affordable(self, plan: Plan) -> Plan:
        refuse_many(max(plan.raw_rows, len(plan.uppers)), self.source.limits.raw_rows)
        return plan

    def want(self) -> None:
        """Have the next pass make the summary, unless there is one."""
        self.is_wanted, self.summary = True, self.summary or self._exact or self.source.exact

    def refine(self, error: TooCoarseError) -> None:
        self.want()
        if self.summary is None or not len(marked := error.leaves):
            return
        self._refinements += 1
        if self._refinements > _MOST_REFINEMENTS:
            refuse_many(math.inf, self.source.limits.raw_rows)
        leaves = self.summary.leaves
        extents = leaves.lows[marked], leaves.highs[marked], leaves.facts(COUNT)[marked]
        self.plan = self._affordable(refine_plan(self.plan, *extents, error.edges))
        self.summary = None

    def snapshot(self) -> Snapshot:
        return Snapshot(self.summary, self.guide, self.most_work, self.is_exact)

    def _cover(self, lows: Floats, highs: Floats) -> None:
        """Let a first summary skip the bulk of the rows if it lies outside all these ranges."""
        if self.skipped and ((lows <= self.skipped[1]) & (self.skipped[0] <= highs)).any():
            self.skipped = self.summary = None
            del self.plan
        elif not (self.is_wanted or self.is_exact):
            x = self.guide.x
            middle = x.item(len(x) // 2)
            low = np.nextafter(highs[lows <= middle].max(initial=x[0]), math.inf)
            high = np.nextafter(lows[lows > middle].min(initial=x[-1]), -math.inf)
            if x.searchsorted(high) - x.searchsorted(low) > _MOST_OF * len(x):
                self.skipped = float(low), float(high)
                vars(self).pop("plan", None)

    def settle[T](self, work: Callable[[Summary], T], lows: Floats, highs: Floats) -> T:
        """Return the work's result on a summary that is fine enough. It needs only these ranges."""
        self._cover(lows, highs)
        self.want()
        while True:
            make_summaries([self])
            try:
                return work(cast(Summary, self.summary))
            except TooCoarseError as error:
                self.refine(error)


def _condense_each(
    jobs: list[tuple[Plan, tuple[float, float] | None]], variance_weights: Floats, rows: Rows
) -> list[Condensed]:
    return [condense(plan, rows, variance_weights, skipped) for plan, skipped in jobs]


def _merge(most_raw: float, first: Condensed, second: Condensed) -> Condensed:
    refuse_many(len(first.raw.x) + len(second.raw.x), most_raw)
    return merged_leaves(first, second)


def make_summaries(refiners: Sequence[Refiner]) -> None:
    """Make all the summaries that are wanted of one source, in one pass."""
    if not (stale := [*dict.fromkeys(r for r in refiners if r.is_wanted and r.summary is None)]):
        return
    source, jobs = stale[0].source, [(refiner.plan, refiner.skipped) for refiner in stale]
    merge = partial(merge_each, partial(_merge, source.limits.raw_rows))
    found = source.reduce(partial(_condense_each, jobs, source.variance_weights), merge)
    for refiner, condensed in zip(stale, found, strict=True):
        refiner.summary = summarise(condensed, is_present(source.variance_weights))


def attempt[T](work: Callable[..., T], *arguments: Any) -> T | TooCoarseError:
    try:
        return work(*arguments)
    except TooCoarseError as error:
        return error.with_traceback(None)  # The traceback would keep the work's arrays alive.


def merge_attempts[T](
    merge: Callable[[T, T], T], first: T | TooCoarseError, second: T | TooCoarseError
) -> T | TooCoarseError:
    if isinstance(first, TooCoarseError):
        return (
            TooCoarseError.of_all([first, second]) if isinstance(second, TooCoarseError) else first
        )
    return second if isinstance(second, TooCoarseError) else merge(first, second)


def until_settled[Key, T](
    refiners: dict[Key, Refiner],
    attempt_all: Callable[[dict[Key, Snapshot]], Sequence[T | TooCoarseError]],
) -> dict[Key, T]:
    """Attempt each job on its refiner's snapshot, in shared passes, until none asks for more."""
    results: dict[Key, T] = {}
    while waiting := {key: each for key, each in refiners.items() if key not in results}:
        make_summaries([*waiting.values()])
        outcomes = attempt_all({key: each.snapshot() for key, each in waiting.items()})
        errors = defaultdict(list)
        for key, outcome in zip(waiting, outcomes, strict=True):
            if isinstance(outcome, TooCoarseError):
                errors[waiting[key]].append(outcome)
            else:
                results[key] = outcome
        for refiner, its_errors in errors.items():
            refiner.refine(TooCoarseError.of_all(its_errors))
    return results
