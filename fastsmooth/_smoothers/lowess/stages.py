"""LOWESS's robust iterations. *Stage* j has the weights after j of them."""

from functools import cached_property

import numpy as np

from fastsmooth._engine.arrays import median_of_many, survey
from fastsmooth._engine.ordering import Sites, sites_of
from fastsmooth._engine.problem import FIT, Target
from fastsmooth._engine.runtime import LONG_ROWS, Flags, Floats, is_present, run, stream_spans
from fastsmooth._engine.solving import History, cutoff_for, gather_stage, reweigh
from fastsmooth._smoothers.lowess.windows import SpanWindows


class Stages:
    """The iterations on some `plain` sites, which are run at once, and the sites of each stage.

    `last` is the last stage that was reached. The `history` is of the sites' members, and is empty
    unless iterations were asked for.
    """

    def __init__(self, plain: Sites, windows: SpanWindows, iterations: int) -> None:
        size = len(windows.x) if iterations else 0
        self.history = History(np.zeros(size, np.uint32), np.ones(size))
        self._plain, self._known = plain, dict[tuple[int, bool], Sites]()
        self._has_ties = len(plain.rows.x) < len(plain.members.x)
        self.last = self._iterate(windows, iterations) if iterations else 0

    def _gather(self, stage: int, power: int = 1) -> Sites:
        """Return the sites of `members_of(stage)`, with the weights w·factor^power."""
        rows = self._plain.members
        parts = stream_spans(len(rows.x))
        counts = run(lambda span: np.count_nonzero(self.history.stages[span] >= stage), parts)
        bounds = np.cumsum([0, *counts])
        columns = np.empty((3, len(rows.x)))  # At the same size, each stage reuses freed memory.

        def gather_part(k: int) -> None:
            history, to = self.history.part(parts[k]), columns[:, bounds[k] : bounds[k + 1]]
            gather_stage(rows.part(parts[k]), history, stage, power, *to)

        run(gather_part, range(len(parts)))
        x, y, w = columns[:, : bounds[-1]]
        return sites_of(x, y, w, self._has_ties)

    def _reweigh(self, sizes: Floats, cutoff: float, stage: int) -> None:
        run(
            lambda span: reweigh(sizes[span], cutoff, stage, self.history.part(span)),
            stream_spans(len(sizes)),
        )

    def _iterate(self, windows: SpanWindows, iterations: int) -> int:
        """Reweigh by the sizes √w·|residual|, and return the last stage.

        The iterations stop early once the cutoff is so small that they would only chase rounding.
        """
        (x, y, w), sites = self._plain.members, self._plain
        sizes, roots = np.zeros(len(x)), np.sqrt(w)
        greatest_y = survey(y * roots if is_present(w) else y).greatest
        tasks, long = windows.tasks(x), len(x) > LONG_ROWS
        fitters = run(lambda span: windows.fitter(x[span]), tasks, long)

        def set_sizes(task: int) -> None:
            span = tasks[task]
            new = np.abs(y[span] - fitters[task](sites, Target(windows.degree))[FIT])
            new = new * roots[span] if is_present(w) else new
            np.copyto(sizes[span], new, where=new == new)  # An emptied window keeps its last fit.

        for stage in range(iterations):
            sites = self._gather(stage) if stage else sites
            run(set_sizes, range(len(tasks)), long)
            if not (cutoff := cutoff_for(median_of_many(sizes), float(sizes.mean()), greatest_y)):
                return stage
            self._reweigh(sizes, cutoff, stage + 1)
        return iterations

    @cached_property
    def latest_first(self) -> list[int]:
        """The stages that were some row's last with any weight."""
        return np.bincount(self.history.stages).nonzero()[0][::-1].tolist() or [0]

    def feedback(self) -> Sites:
        """Return sites whose local mean is the share of a fit's error that passes to the next fit.

        A residual r has the influence ψ = r·f for its factor f, and that share is 1 − Σ ψ′/Σ f. For
        the biweight, 1 − ψ′/f is 4/√f − 4.
        """
        x, _, w = self.sites(self.last).members
        shares = 4 / np.sqrt(self.history.factors[self.members_of(self.last)]) - 4
        return sites_of(x, shares, w, self._has_ties)

    def members_of(self, stage: int) -> Flags | None:
        """Mark the sorted rows that had weight at this stage or later. None stands for all."""
        return self.history.stages >= stage if self.last else None

    def sites(self, stage: int, with_variance: bool = False) -> Sites:
        """Return a stage's sites, with the variance weights w·factor² if they are asked for.

        Before the last stage, they are right only in the windows that the later stages emptied.
        """
        if not self.last:
            return self._plain
        if (stage, with_variance) not in self._known:
            sites = self._gather(stage)
            sites.variance_sites = self._gather(stage, power=2) if with_variance else None
            self._known[stage, with_variance] = sites
        return self._known[stage, with_variance]
