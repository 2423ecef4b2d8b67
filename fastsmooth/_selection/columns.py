"""Searching a bandwidth for each column, on logarithmic scales.

A ladder shrinks all the bandwidths together, in proportion to the columns' spreads. From its best
rung a coordinate search follows, in rounds that move each column in turn to its best bandwidth.
"""

import math

import numpy as np

from fastsmooth._core.estimator import ColumnScales, Smoothness
from fastsmooth._engine.runtime import Floats
from fastsmooth._selection.ladder import vertex
from fastsmooth._selection.trials import Trials

_TOP_RUNG = 2.0  # The ladder starts at this many times the spreads.
_FEW_ROWS = 10_000  # Up to here trials are cheap, so ν grows fourfold a rung and not eightfold.
# The ladder ends at the first ν/n if the rung is not the best so far, and at the second if it is.
_HOPELESS, _ROUGHEST = 1 / 16, 0.9
_ALWAYS_TRIED = 8  # Both limits are raised by this many times the ν of one global polynomial.
_STALLED = 1.05  # If ν grows by less, h is between the scales of the design and the step doubles.
_FIRST_STEP, _LEAST_STEP = math.log(2), 0.03  # A step in one column's ln h stays between these.
_MOST_ROUNDS = 12
# A round is the last unless its gain in risk is over this share of the cost of ν, or over the cap.
_ENOUGH_GAIN, _ENOUGH_GAIN_CAP = 0.005, 1e-4


class _Search:
    def __init__(self, trials: Trials, scales: ColumnScales, n: int) -> None:
        self._trials, self._scales, self._n = trials, scales, n

    def _try(self, h: Floats) -> Smoothness:
        return self._trials.add_values([self._scales.clip(h)])[0]

    @property
    def _best(self) -> Floats:
        return np.array(self._trials.values[self._trials.best()])

    def climb_down(self) -> None:
        """Try the smoothest fit, and then ever rougher rungs until ν is too great."""
        trials, (roughest, spreads, smoothest, _) = self._trials, self._scales
        usual = step = math.log(4 if self._n <= _FEW_ROWS else 8) / min(len(spreads), 6)
        h, df = _TOP_RUNG * spreads, trials.totals[self._try(smoothest)].df
        least_df = df
        while True:
            key, before = self._try(h), df
            df, is_best = trials.totals[key].df, trials.risk(key) <= trials.risk(trials.best())
            most_df = self._n * (_ROUGHEST if is_best else _HOPELESS) + _ALWAYS_TRIED * least_df
            if df > most_df or np.all(h <= roughest):
                return
            step = 2 * step if 2 * least_df < df < _STALLED * before else usual
            h = h * math.exp(-min(step, 20))

    def _along(self, direction: Floats, step: float) -> float:
        """Search a line in ln h through the best trial, and return how far the best has moved.

        Steps double until the risk rises, and a parabola through the last three gives one more.
        """
        start, risks = self._best, dict[float, float]()

        def risk(place: float) -> float:
            key = self._try(start * np.exp(place * direction))
            return risks.setdefault(place, self._trials.risk(key))

        before, here = step, 0.0
        if risk(step) < risk(0.0):
            before, here = 0.0, step
        while risk(after := here + (here - before) * (2 if here else 1)) < risk(here):
            before, here = here, after
        places = [before, here, after]
        if min(places) < (least := vertex(places, [*map(risk, places)])) < max(places):
            risk(least)
        return abs(min(risks, key=lambda place: (risks[place], abs(place))))

    def _jump(self, column: int) -> None:
        """Try smoothing a column out, or bringing it back. Small steps stall on the plateau."""
        _, spreads, smoothest, _ = self._scales
        is_smooth = self._best[column] > spreads[column]
        for value in spreads[column] / np.array([2, 8]) if is_smooth else [smoothest[column]]:
            h = self._best
            h[column] = value
            self._try(h)

    def refine(self, jumping_rounds: int) -> None:
        """Search each column in turn until a round gains little. The first rounds also jump."""
        trials, (roughest, _, smoothest, _) = self._trials, self._scales
        varied = np.flatnonzero(roughest < smoothest)
        directions, steps = np.eye(len(self._best))[varied], np.full(len(varied), _FIRST_STEP)
        for attempt in range(_MOST_ROUNDS):
            before = trials.risk(trials.best())
            for column in varied.tolist() if attempt < jumping_rounds else ():
                self._jump(column)
            for k, direction in enumerate(directions):
                moved = self._along(direction, steps[k])
                steps[k] = min(max(moved, steps[k] / 3, _LEAST_STEP), _FIRST_STEP)
            best = trials.best()
            enough = min(_ENOUGH_GAIN * (trials.totals[best].df + 10) / self._n, _ENOUGH_GAIN_CAP)
            if attempt + 1 >= jumping_rounds and not before - trials.risk(best) > enough:
                return


def minimise_columns(trials: Trials, scales: ColumnScales, n: int) -> None:
    """Try the bandwidths that it takes to find the least score, or the least near a `start`."""
    search, start = _Search(trials, scales, n - trials.repeats), scales.start
    with np.errstate(over="ignore", under="ignore"):
        if start is None:
            search.climb_down()
        else:
            trials.add_values([scales.clip(start)])
        search.refine(jumping_rounds=2 if start is None else 0)
