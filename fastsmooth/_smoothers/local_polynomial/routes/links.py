"""The outputs of local likelihood on the link scale, by the routes that least squares takes."""

import contextlib
from dataclasses import dataclass, field

import numpy as np

from fastsmooth._core.families import Family
from fastsmooth._core.noise import Noise
from fastsmooth._core.units import in_units, rescale
from fastsmooth._engine.gaussian import Summary, reach_of
from fastsmooth._engine.likelihood import fit_likelihood, likelihood_of
from fastsmooth._engine.problem import ABSENT, Target, read_only
from fastsmooth._engine.runtime import Floats, OutFloats, OutTable
from fastsmooth._io.presentation import At
from fastsmooth._smoothers.local_polynomial.condensed.curves import Curve
from fastsmooth._smoothers.local_polynomial.condensed.on_summary import Asked, refine_windows
from fastsmooth._smoothers.local_polynomial.condensed.refining import Refiner
from fastsmooth._smoothers.local_polynomial.condensed.sources import (
    InMemoryRows,
    RowSource,
    TooFineError,
)
from fastsmooth._smoothers.local_polynomial.routes.estimates import Estimates, LocalProblem
from fastsmooth._smoothers.local_polynomial.varying import Bandwidth, scaled_by, typical_of

# If the middle half of x spans this many h, nodes are many and η changes little across a leaf. The
# leaves are then this much wider than for least squares.
_MANY_H, _WIDER_LEAVES = 20, 1.4
_FEW_POINTS = 1 << 8  # A point costs so much that panels pay from here on.


@dataclass(frozen=True)
class LinkCurve(Curve):
    """A `Curve` of η. It has no cells, as Newton's method needs each point's own window."""

    family: Family = field(kw_only=True)

    @property
    def few_points(self) -> int:
        return _FEW_POINTS

    @property
    def sizes_guide(self) -> None:
        return None

    def solve_on(self, summary: Summary, asked: Asked, blurs: Floats | None) -> OutTable:
        data, margins = likelihood_of(summary, self.family.is_binomial), 0 * asked.h
        margins = margins if blurs is None else blurs
        table = fit_likelihood(data, asked.x, asked.h, margins, asked.window, self.target)
        reach = reach_of(asked.x, asked.h) + margins
        is_mixed = np.less(*summary.spread_within(asked.x - reach, asked.x + reach))
        if (failed := is_mixed & np.isnan(table[0])).any():
            refine_windows(summary, asked.part(failed), None if blurs is None else blurs[failed])
        return table


def link_curve(
    source: RowSource, h: Bandwidth, target: Target, family: Family, exact: Summary | None = None
) -> LinkCurve:
    x = ABSENT if exact else source.guide.x
    is_narrow = len(x) and _MANY_H * typical_of(h) < x[-len(x) // 4] - x[len(x) // 4]
    refiner = Refiner(source, scaled_by(h, _WIDER_LEAVES if is_narrow else 1), target.degree, exact)
    return LinkCurve(h, target, None, refiner, family=family)


class LinkProblem(LocalProblem):
    """A `LocalProblem` whose form has a family. Its noise is that of the Pearson residuals."""

    def _on_sites(self, at: At, target: Target, noise: Noise | None, family: Family) -> OutFloats:
        cache, form, h = self.cache, self.form, self.h
        summary = Summary.of_sites(noise.on(cache.sites) if noise else cache.sites)
        target, exponent = in_units(cache.sample, target, typical_of(h))

        def at_sorted(x: Floats) -> Floats:
            if form.is_analytic and not form.neighbors:
                source = InMemoryRows(cache, typical_of(h))
                with contextlib.suppress(TooFineError):
                    return np.asarray(link_curve(source, h, target, family, summary).outputs(x)[0])
            is_first = np.append(True, x[1:] != x[:-1])
            points, data = read_only(x[is_first]), likelihood_of(summary, family.is_binomial)
            widths = form.widths(cache.sites, points, h).h
            [values] = fit_likelihood(data, points, widths, 0 * widths, form.window(h), target)
            return np.asarray(values[is_first.cumsum() - 1])

        return rescale(cache.in_sorted_spans(at, at_sorted, lambda x: [slice(0, len(x))]), exponent)

    def estimate(self, at: At, target: Target, noise: Noise | None = None) -> Estimates:
        sample, form = self.cache.sample, self.form
        assert form.family
        if form.is_analytic and not form.neighbors:
            with contextlib.suppress(TooFineError):
                source = InMemoryRows(self.cache, typical_of(self.h), noise)
                curve = link_curve(source, self.h, target, form.family)
                return Estimates(curve.outputs(sample.points(at))[0])
        return Estimates(self._on_sites(at, target, noise, form.family))
