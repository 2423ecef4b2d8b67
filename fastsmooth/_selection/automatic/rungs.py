"""A ladder of bandwidths, and what the bundles say about each rung.

A rung's cost at a bundle is its squared leave-out error over the noise, plus its leverage. That is
taken as −2 ln(likelihood) for a Markov chain that moves between the rungs along x, and the choice
is the posterior mean of ln h. Here h is the kernel's standard deviation in scaled x.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from fastsmooth._engine.automatic import fit_left_out, posterior_of
from fastsmooth._engine.runtime import Floats, OutTable, Table
from fastsmooth._selection.automatic.bundles import Bundles
from fastsmooth._selection.automatic.dependence import Dependence

_STEP, _MOST_RUNGS = math.sqrt(2), 128
_RISE = 0.8  # See `posterior_of`.
_PER_DF = 2.0  # Leaving out already charges 2 for each degree of freedom, and this is added.
_TAILS = 25.0  # Errors are judged by Student's density with this many degrees of freedom.
_TALL = 16  # A squared error of this many variances is hardly ever noise.


class Evidence(NamedTuple):
    """How much a bundle's error says: the `trust` in replicates, any dependence, and its folds."""

    trust: float
    dependence: Dependence | None
    folds_each: Floats | None
    per_df: float = _PER_DF

    @property
    def long_run(self) -> float:
        """This many bundles say as much as one independent one."""
        return self.dependence.long_run if self.dependence else 1.0

    @property
    def leak(self) -> Dependence | None:
        """The dependence through which a bundle's noise reaches its own fit. Folds stop that."""
        return self.dependence if self.folds_each is None else None

    def costs(self, errors: Any, leverages: Any, variances: Floats, tails: float) -> OutTable:
        """Return −2 ln(likelihood), for errors and leverages with a row for each bundle."""
        costs: OutTable = errors**2
        if self.trust:  # Trusted replicates stay in the fit, and are charged for directly.
            kept = 1 - leverages
            costs *= (kept / (kept + self.trust * leverages)) ** 2
        costs /= (tails * self.long_run) * variances[:, None]
        if self.dependence:  # No run of noise is this tall, so such errors count in full.
            costs += (self.long_run - 1) * np.maximum(costs - _TALL / (tails * self.long_run), 0)
        np.log1p(costs, out=costs)
        costs *= tails + 1 if self.folds_each is None else (tails + 1) * self.folds_each[:, None]
        costs += (self.per_df + 2 * self.trust) * leverages
        if leak := self.leak:  # The neighbours predict part of a bundle's noise, which is no merit.
            costs += (2 / self.long_run) * leak.optimism(leverages)
        return costs


class Ladder:
    """The leave-out errors and leverages of the bundles, with a column for each rung."""

    def __init__(self, bundles: Bundles, rungs: Floats, degree: int, evidence: Evidence) -> None:
        self.rungs, self._x, self._evidence = rungs, bundles.means.x, evidence
        found = [fit_left_out(rows, rungs, degree) for rows in bundles.training_sets]
        self.errors, self.leverages = bundles.errors([fits for fits, _ in found]), found[0][1]

    def costs(self, variances: Floats, tails: float = _TAILS) -> OutTable:
        return self._evidence.costs(self.errors, self.leverages, variances, tails)

    def chances(self, variances: Floats) -> OutTable:
        return posterior_of(self._x, self.costs(variances), self.rungs, _RISE)

    def bandwidths(self, chances: Table) -> Floats:
        return np.asarray(np.exp(np.einsum("ik,k->i", chances, np.log(self.rungs))))


def rungs_for(x: Floats, highest: float, ranges: float) -> Floats:
    """Return rungs from half a small gap up to that many ranges of x, but not past `highest`."""
    if len(x) == 1:
        return np.ones(1)
    gaps, top = np.sort(np.diff(x)), min(ranges * (x[-1] - x[0]), highest)
    lowest = max(gaps[max(len(gaps) - 20, 0) // 4] / 2, 1e-100)
    steps = max(math.log(top / lowest) / math.log(_STEP), 1)
    step = max(_STEP, (top / lowest) ** (1 / _MOST_RUNGS))
    return np.asarray(top / step ** np.arange(min(math.ceil(steps), _MOST_RUNGS), -1, -1))
