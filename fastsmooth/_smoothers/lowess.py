"""LOWESS: a local polynomial over the nearest rows, refitted so as to ignore outliers."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, NamedTuple

import numpy as np

from fastsmooth._arguments import as_deriv, as_positive, as_whole
from fastsmooth._engine.apart import LeftOut
from fastsmooth._engine.compiled import Floats, Indices, OutFloats
from fastsmooth._engine.in_order import estimate_singly, estimate_span, sweep_tasks
from fastsmooth._engine.left_out import leave_out, may_hold_degree
from fastsmooth._engine.neighborhoods import NO_HOLES, set_means
from fastsmooth._engine.problem import FIT, LEVERAGE, VARIANCE, Target, Widths, Window
from fastsmooth._engine.robustness import History, gather_stage, reweigh
from fastsmooth._engine.sites import Sites, sites_of
from fastsmooth._engine.spacing import kth_widths
from fastsmooth._engine.threads import LONG_ROWS, run
from fastsmooth._engine.windows import own_edges
from fastsmooth._inputs import Data
from fastsmooth._matrices import Outline, outline_at
from fastsmooth._model import Model, RowModel
from fastsmooth._search import Scale
from fastsmooth._smoother import Smoother
from fastsmooth._units import in_units, refuse_extreme_x, rescale

_TRICUBE, _FLAT = Window(1.0, 1.0, False, 3, 3), Window(1.0, 1.0, False, 2, 0)
_MEDIANS = 6  # the size of a residual that gets no weight
_OF_MEAN, _OF_Y = 1e-7, 1e-13  # a cutoff this small would only chase rounding
_MOST_ITERATIONS = 1000
_FEW_SPARE = 3  # rows beyond the degree, up to which the sweep would doubt most windows


def _neighbors(span: float, n: int) -> int:
    return min(max(math.floor(min(span, 1) * n + 1e-7), 2), n)


def _median(values: Floats) -> float:
    """Twice as quick as NumPy's, which also looks for NaN."""
    half = len(values) // 2
    parted = np.partition(values, half)
    return float(parted[half] if len(values) % 2 else (parted[half] + parted[:half].max()) / 2)


def _flat_means(sites: Sites, points: Floats, widths: Widths) -> OutFloats:
    edges, means = own_edges(sites.members.x, points, widths.h, _FLAT)[0], np.empty(len(points))
    set_means(sites.ranges, edges[[0, 0, 2, 2], 1:].T.copy(), 0, NO_HOLES, means)
    return means


class _Case(NamedTuple):
    """The points `chosen` are fitted with the weights of this iteration, and this kernel."""

    chosen: Indices
    stage: int
    window: Window
    degree: int


class _LowessModel(RowModel):
    """Stage j is the fit after j robust iterations."""

    def __init__(self, data: Data, span: float, degree: int, iterations: int) -> None:
        super().__init__(data)
        self._k, self._degree, self._iterations = _neighbors(span, data.count), degree, iterations
        self._known_sites: dict[tuple[int, bool], Sites] = {}

    def _tasks(self, points: Floats) -> list[slice]:
        return sweep_tasks(self._rows.x, points, self._k)

    def _widths(self, points: Floats) -> Widths:
        return kth_widths(self._rows.x, points, self._k)

    def _gather(self, history: History, stage: int, power: int = 1) -> Sites:
        columns, plain = np.empty((3, self.n)), self.data.in_order()[0]
        count = gather_stage(self._rows, history, stage, power, *columns)
        x, y, w = columns[:, :count]
        return sites_of(x, y, w, tied=len(plain.rows.x) < self.n)

    def _sweeper(self, points: Floats) -> Callable[[Sites, Target], OutFloats]:
        """A function that gives a row for each output, with NaN where the window is empty."""
        if (repeats := points[1:] == points[:-1]).any():
            firsts = np.flatnonzero(np.append(True, ~repeats))
            once, counts = self._sweeper(points[firsts]), np.diff(firsts, append=len(points))
            return lambda sites, target: once(sites, target).repeat(counts, axis=1)
        widths = self._widths(points)
        method = estimate_span if self._k > self._degree + _FEW_SPARE else estimate_singly
        return lambda sites, target: method(sites, points, _TRICUBE, target, widths).reshape(
            target.outputs, -1
        )

    def _iterate(self) -> tuple[History, int]:
        x, y, w = self._rows
        history, sites = (
            History(np.zeros(self.n, np.uint32), np.ones(self.n)),
            self.data.in_order()[0],
        )
        sizes, roots = np.empty(self.n), np.sqrt(w)
        rounding = _OF_Y * np.abs(y * roots if len(w) else y).max()

        tasks, long = self._tasks(x), self.n > LONG_ROWS
        sweepers = run(lambda span: self._sweeper(x[span]), tasks, long)

        def set_sizes(k: int) -> None:
            span = tasks[k]
            new = np.abs(y[span] - sweepers[k](sites, Target(self._degree))[0])
            new = new * roots[span] if len(w) else new
            np.copyto(sizes[span], new, where=new == new)  # an emptied window keeps its fit

        for stage in range(self._iterations):
            sites = self._gather(history, stage) if stage else sites
            run(set_sizes, range(len(tasks)), long)
            cutoff = _MEDIANS * _median(sizes)
            if cutoff <= max(_OF_MEAN * sizes.mean(), rounding):
                return history, stage
            reweigh(sizes, cutoff, stage + 1, history)
        return history, self._iterations

    @cached_property
    def _robustness(self) -> tuple[History, int]:
        """The rows' weights, and the last stage."""
        refuse_extreme_x(self._rows.x[0], self._rows.x[-1])
        if self._iterations:
            return self._iterate()
        return History(np.empty(0, np.uint32), np.empty(0)), 0

    def _sites(self, stage: int, target: Target) -> Sites:
        """Those of the last stage. For an earlier one, they are right wherever it still applies."""
        history, last = self._robustness
        key = stage, target.last == VARIANCE
        if not last:
            return self.data.in_order()[0]
        if key not in self._known_sites:
            sites = self._gather(history, stage)
            sites.twin = self._gather(history, stage, power=2) if key[1] else None
            self._known_sites[key] = sites
        return self._known_sites[key]

    def _cases(self, points: Floats, widths: Widths) -> Iterator[_Case]:
        """Each point goes to the last stage that has weight inside its window.

        If all its rows are on the edge, it gets their mean.
        """

        def has_rows(sites: Sites, chosen: Indices, window: Window) -> Any:
            edges = own_edges(sites.rows.x, points[chosen], widths.h[chosen], window)[0]
            return edges[0, 1:] < edges[2, 1:]

        inside = has_rows(self.data.in_order()[0], np.arange(len(points)), _TRICUBE)
        for kind, window, degree in (inside, _TRICUBE, self._degree), (~inside, _FLAT, 0):
            waiting, stage = kind.nonzero()[0], self._robustness[1]
            while len(waiting) and stage >= 0:
                found = has_rows(self._sites(stage, Target(0)), waiting, window)
                if found.any():
                    yield _Case(waiting[found], stage, window, degree)
                waiting, stage = waiting[~found], stage - 1

    def _estimator(self, target: Target) -> Callable[[Floats], tuple[OutFloats, Indices]]:
        """A function that gives the outputs at sorted points, and the stage that each is from."""
        last, target = self._robustness[1], target._replace(degree=self._degree)
        sites = self._sites(last, target)

        def estimate(points: Floats) -> tuple[OutFloats, Indices]:
            values, stages = self._sweeper(points)(sites, target), np.full(len(points), last)
            if len(empty := np.isnan(values[0]).nonzero()[0]):
                x, widths = points[empty], self._widths(points[empty])
                for chosen, stage, window, _ in self._cases(x, widths):
                    where, own = (x[chosen], widths.part(chosen)), self._sites(stage, target)
                    stages[empty[chosen]] = stage
                    if window is _TRICUBE:
                        found = estimate_singly(own, where[0], window, target, where[1])
                        values[:, empty[chosen]] = found.reshape(len(values), -1)
                    elif (
                        not target.deriv
                    ):  # no row's own window is like this, so only FIT is wanted
                        values[FIT, empty[chosen]] = _flat_means(own, *where)
            return values, stages

        return estimate

    def _at_rows(self, target: Target) -> Callable[[slice], OutFloats]:
        estimate, (history, last) = self._estimator(target), self._robustness

        def at_rows(span: slice) -> OutFloats:
            values, stages = estimate(self._rows.x[span])
            if last:
                values[LEVERAGE] *= np.where(
                    history.stages[span] == stages, history.factors[span], 0
                )
            return values.reshape(-1)

        return at_rows

    def _for_scores(self, target: Target) -> Callable[[slice], OutFloats]:
        at_rows, sites = self._at_rows(target), self._sites(self._robustness[1], target)

        def marked(span: slice) -> OutFloats:
            values, x = at_rows(span), self._rows.x[span]
            unit = values.reshape(-1, len(x))[LEVERAGE]
            unit[may_hold_degree(sites, x, self._widths(x).h, self._degree) & (unit > 0)] = math.inf
            return values

        return marked if sites.near_tie_reach else at_rows

    def _leave_out(self, chosen: Indices, target: Target) -> LeftOut:
        (history, last), left = self._robustness, np.empty((len(LeftOut._fields), len(chosen)))
        stages = history.stages[chosen] if last else np.zeros(len(chosen), int)
        for stage in np.unique(stages).tolist():
            x, own = self._rows.x[chosen[stages == stage]], target._replace(degree=self._degree)
            sites = self._sites(stage, target)
            left[:, stages == stage] = leave_out(sites, x, self._widths(x), _TRICUBE, own)
        return LeftOut(*left)

    def predict(self, points: Floats, deriv: Any) -> OutFloats:
        target, exponent = in_units(self.data, Target(0, as_deriv(deriv, self._degree)))
        estimate = self._estimator(target)
        return rescale(self._in_sorted_spans(points, lambda x: estimate(x)[0][0]), exponent)

    def matrix(self, points: Floats) -> Any:
        from scipy.sparse import csr_array

        (history, last), whole = self._robustness, outline_at(self.data, points)
        x, result = points[whole.order], None
        widths = self._widths(x)
        for chosen, stage, window, degree in self._cases(x, widths):
            columns = whole.columns[history.stages >= stage] if last else whole.columns
            outline, sites = (
                Outline(whole.shape, whole.order[chosen], columns),
                self._sites(stage, Target(0)),
            )
            part = outline.fill_windows(sites, x[chosen], widths.part(chosen), window, degree)
            result = part if result is None else result + part
        return csr_array(whole.shape) if result is None else result


@dataclass(frozen=True, init=False)
class Lowess(Smoother):
    """Cleveland's LOWESS, computed at every point, as an immutable description.

    Parameters
    ----------
    span
        The share of the rows in each window, whose tricube kernel reaches to the farthest of them.
        With None, `fit` chooses it.
    degree
        0, 1 or 2.
    iterations
        How many times to refit with less weight on the rows that have large residuals. Leverages
        and scores take the last weights as fixed.

    Examples
    --------
    >>> import fastsmooth as fs
    >>> x, y = range(9), [0, 1.1, 1.9, 3, 90, 5.1, 5.9, 7, 8]
    >>> round(fs.Lowess(1).fit(x, y).predict(4), 1)
    4.0
    """

    span: float | None
    degree: int
    iterations: int

    _parameter: ClassVar[str] = "span"

    def __init__(self, span: float | None = 2 / 3, degree: int = 1, iterations: int = 3) -> None:
        vars(self).update(
            span=None if span is None else as_positive(span, "span"),
            degree=as_whole(degree, "degree", 0, 2),
            iterations=as_whole(iterations, "iterations", 0, _MOST_ITERATIONS),
        )

    def _as_parameter(self, value: Any, name: str) -> float:
        return as_positive(value, name)

    def _from_smoothness(self, smoothness: float, data: Data) -> float:
        return _neighbors(smoothness, data.count) / data.count

    def _scale(self, data: Data) -> Scale:
        least = min(2 / data.count, 1)
        return Scale(least, data.count**-0.2, 1, limits=(least, 1), whole=True)

    def _apply(self, data: Data) -> Model:
        return _LowessModel(data, self._value, self.degree, self.iterations)
