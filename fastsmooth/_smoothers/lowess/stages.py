"""LOWESS's robust iterations. Stage j has the weights after j of them."""

from functools import cached_property

import numpy as np

from fastsmooth._engine.ordering import Sites, sites_of
from fastsmooth._engine.problem import Target
from fastsmooth._engine.runtime import LONG_ROWS, Flags, Floats, is_present, run
from fastsmooth._engine.solving import History, gather_stage, reweigh
from fastsmooth._engine.tolerances import LEAST_CUTOFF_OF_MEAN, LEAST_CUTOFF_OF_Y
from fastsmooth._smoothers.lowess.windows import SpanWindows

_MEDIANS = 6  # the size of a residual that gets no weight


def _median(values: Floats) -> float:
    """NumPy's partitions at three places, which is not vectorised."""
    half = len(values) // 2
    parted = np.partition(values, half)
    return float(parted[half] if len(values) % 2 else (parted[half] + parted[:half].max()) / 2)


class Stages:
    """The `history` is of the sites' members, and is empty unless there were iterations."""

    def __init__(self, plain: Sites, windows: SpanWindows, iterations: int) -> None:
        size = len(windows.x) if iterations else 0
        self.history = History(np.zeros(size, np.uint32), np.ones(size))
        self._plain, self._known = plain, dict[tuple[int, bool], Sites]()
        self.last = self._iterate(windows, iterations) if iterations else 0

    def _gather(self, stage: int, power: int = 1) -> Sites:
        rows = self._plain.members
        columns = np.empty((3, len(rows.x)))
        count = gather_stage(rows, self.history, stage, power, *columns)
        x, y, w = columns[:, :count]
        return sites_of(x, y, w, tied=len(self._plain.rows.x) < len(rows.x))

    def _iterate(self, windows: SpanWindows, iterations: int) -> int:
        (x, y, w), sites = self._plain.members, self._plain
        sizes, roots = np.zeros(len(x)), np.sqrt(w)
        rounding = LEAST_CUTOFF_OF_Y * np.abs(y * roots if is_present(w) else y).max()
        tasks, long = windows.tasks(x), len(x) > LONG_ROWS
        fitters = run(lambda span: windows.fitter(x[span]), tasks, long)

        def set_sizes(k: int) -> None:
            new = np.abs(y[tasks[k]] - fitters[k](sites, Target(windows.degree))[0])
            new = new * roots[tasks[k]] if is_present(w) else new
            np.copyto(sizes[tasks[k]], new, where=new == new)  # an emptied window keeps its fit

        for stage in range(iterations):
            sites = self._gather(stage) if stage else sites
            run(set_sizes, range(len(tasks)), long)
            cutoff = _MEDIANS * _median(sizes)
            if not cutoff > max(LEAST_CUTOFF_OF_MEAN * sizes.mean(), rounding):
                return stage
            reweigh(sizes, cutoff, stage + 1, self.history)
        return iterations

    @cached_property
    def latest_first(self) -> list[int]:
        """The stages that were some row's last with any weight."""
        return [*np.bincount(self.history.stages).nonzero()[0][::-1].tolist()] or [0]

    def feedback(self) -> Sites:
        """Sites whose local mean is the share of a fit's error that its weights pass to the next.

        A residual r has the influence ψ = r·f for its factor f, and that share is 1 − Σ ψ′/Σ f.
        """
        x, _, w = self.sites(self.last).members
        shares = 4 / np.sqrt(self.history.factors[self.members_of(self.last)]) - 4
        return sites_of(x, shares, w, tied=len(self._plain.rows.x) < len(self._plain.members.x))

    def members_of(self, stage: int) -> Flags | None:
        """Among the sorted rows, unless all are."""
        return self.history.stages >= stage if self.last else None

    def sites(self, stage: int, squared: bool = False) -> Sites:
        """For a stage before the last, they are right in the windows that later ones emptied."""
        if not self.last:
            return self._plain
        if (stage, squared) not in self._known:
            sites = self._gather(stage)
            sites.variance_sites = self._gather(stage, power=2) if squared else None
            self._known[stage, squared] = sites
        return self._known[stage, squared]
