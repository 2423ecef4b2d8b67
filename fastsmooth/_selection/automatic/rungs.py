"""The tables of a ladder of bandwidths, with a row for each bundle and a column for each rung."""

import numpy as np

from fastsmooth._engine.automatic import (
    MOST_RUNGS,
    Evidence,
    fit_left_out,
    set_choice,
    set_costs,
    set_rungs,
    space_size,
)
from fastsmooth._engine.runtime import Floats, OutTable, Table
from fastsmooth._selection.automatic.bundles import Bundles


def costs_of(
    evidence: Evidence, errors: Table, leverages: Table, variances: Floats, tails: float
) -> OutTable:
    """Return −2 ln(likelihood), where errors follow Student's density with that many df."""
    costs = np.empty(errors.shape)
    set_costs(evidence, errors.ravel(), leverages.ravel(), variances, tails, costs.ravel())
    return costs


class Ladder:
    """The leave-out errors and leverages of the bundles."""

    def __init__(self, bundles: Bundles, rungs: Floats, degree: int, evidence: Evidence) -> None:
        self.rungs, self._x, self._evidence = rungs, bundles.means.x, evidence
        found = [fit_left_out(rows, rungs, degree) for rows in bundles.training_sets]
        self.errors, self.leverages = bundles.errors([fits for fits, _ in found]), found[0][1]

    def costs(self, variances: Floats, tails: float) -> OutTable:
        return costs_of(self._evidence, self.errors, self.leverages, variances, tails)

    def bandwidths(self, variances: Floats) -> Floats:
        h, space = np.empty(len(self._x)), np.empty(space_size(*self.errors.shape))
        tables = self.errors.ravel(), self.leverages.ravel()
        set_choice(self._x, self._evidence, self.rungs, *tables, variances, h, space)
        return h


def rungs_for(x: Floats, highest: float, ranges: float) -> Floats:
    """Return rungs from half a small gap up to that many ranges of x, but not past `highest`."""
    rungs = np.empty(MOST_RUNGS)
    return rungs[: set_rungs(x, highest, ranges, rungs, np.empty(len(x)))]
