"""The pilot of a fit that is not least squares, from its *working response*.

Near a first fit c, the estimate moves as the least-squares fit of z = c + (y − μ)/s would, with the
weights w·s, where the slope s is dμ/dc. So the ladder is fitted to z, and its errors times s are
judged as errors in y. For a quantile, y is whether a row lies above c.
"""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from fastsmooth._core.cache import SampleCache
from fastsmooth._core.families import Family
from fastsmooth._engine.automatic import SMALLEST_VARIANCE, Shape
from fastsmooth._engine.gaussian import Summary
from fastsmooth._engine.likelihood import fit_likelihood, likelihood_of
from fastsmooth._engine.ordering import sites_of
from fastsmooth._engine.problem import GAUSSIAN_RADIUS, Target, Window, read_only
from fastsmooth._engine.quantiles import pick_nodes
from fastsmooth._engine.runtime import Floats
from fastsmooth._engine.tolerances import WHOLE_COUNT_ROUNDING
from fastsmooth._engine.windows import kth_distances
from fastsmooth._selection.automatic.bundles import Bundles
from fastsmooth._selection.automatic.pilot import Pilot, pilot_of, settled_on
from fastsmooth._selection.automatic.rungs import Ladder

_EVENTS, _REACH = 7, 1.5  # A window has this many events within this many deviations.
_FEWEST_BUNDLES, _BUNDLES_REACH = 3, 2.0  # The first fit has these within this many deviations.
_LINE = Shape(Window(1.0, GAUSSIAN_RADIUS, True, 0, 0), 1.0, 1)
_ROUNDS = 2
_SURE = 2.5  # Noise is overdispersed if it exceeds the family's by this many standard errors.
_FAINTEST = 1e-9  # No slope counts for less than this share of the greatest.
_FAR, _NEAREST, _CLOSE = 1e6, 12.0, 1e-4  # See `by_deviance`.
_MANY_DF = 1e6
_RARER_QUARTER = 0.25
# Events say less than measurements do, so a degree of freedom costs less, and no rung is wider than
# this share of the range of x. Otherwise weak evidence of a bend would often give a straight line.
_PER_DF, _WIDEST = 1.0, 0.26


class Working(NamedTuple):
    """For each bundle: the first fit c, its μ and V(μ) in the units of y, and the slope dμ/dc."""

    centres: Floats
    means: Floats
    variances: Floats
    slopes: Floats


@dataclass(frozen=True, kw_only=True)
class WorkingPilot(Pilot):
    """Its noise and errors are still those of y. No bandwidth is below its `floors`."""

    working: Working
    floors: Floats
    family: Family

    @property
    def shared_noise(self) -> float:
        """Counts are never given less than their family's variance, so none is looked for."""
        return 0.0

    def linear_ladder(self, rungs: Floats, degree: int) -> Ladder:
        """Return the ladder of z, with its errors times s."""
        bundles, (centres, means, _, slopes) = self.bundles, self.working
        offsets = centres + (bundles.y_centre - means) / slopes  # z is this plus y/s.
        z = offsets + bundles.means.y * (bundles.y_unit / slopes)
        shares, folds = slopes / slopes.max(), bundles.folds
        if folds is not None:
            folds = shares * [folds[0], folds[0] * offsets + folds[1] * (bundles.y_unit / slopes)]
        fields = bundles.fields._replace(y=read_only(z), w=read_only(bundles.means.w * shares))
        ladder = Ladder(Bundles(fields, folds), rungs, degree, self.evidence)
        ladder.errors *= (slopes / bundles.y_unit)[:, None]
        return ladder

    def by_deviance(self, ladder: Ladder) -> Ladder:
        """Make each squared error V(μ) times the deviance, in place.

        Squares would take a chance run of rare events for a peak. A fit that has moved towards an
        end of the range is taken to near it exponentially, so that it stays inside.
        """
        if self.bundles.folds is not None:
            return ladder
        family, unit, y = self.family, self.bundles.y_unit, _means_of(self.bundles)[:, None]
        means, variances = self.working.means[:, None], self.working.variances[:, None]
        moves = y - means - unit * ladder.errors
        rooms = np.where(moves < 0, -means, np.minimum(family.highest - means, _FAR * means.max()))
        fits = means - rooms * np.expm1(-np.minimum(moves / rooms, _NEAREST))
        deviances = family.deviances(y.clip(0, family.highest), fits) * variances
        is_close = np.abs(y - fits) < _CLOSE * variances  # There rounding would spoil a deviance.
        np.copyto(ladder.errors, np.sqrt(np.abs(deviances)) / unit, where=~is_close)
        return ladder

    def ladder(self, rungs: Floats, degree: int) -> Ladder:
        return self.by_deviance(self.linear_ladder(rungs, degree))

    def bandwidths(self, degree: int) -> Floats:
        return np.maximum(super().bandwidths(degree), self.floors)


def _means_of(bundles: Bundles) -> Floats:
    """Return the mean y of each bundle, of which those within rounding of 0 or 1 are exact."""
    y = bundles.y_centre + bundles.y_unit * bundles.means.y
    rounding = 4 * np.spacing(abs(bundles.y_centre) + bundles.y_unit)
    return np.where(np.abs(y) <= rounding, 0, np.where(np.abs(y - 1) <= rounding, 1, y))


def _is_whole(values: Floats) -> bool:
    return bool((np.abs(values - values.round()) <= WHOLE_COUNT_ROUNDING * (1 + values)).all())


def _floors(bundles: Bundles, is_binomial: bool) -> Floats:
    """Return the least h that reaches a few events and, for the binomial, a few of the others."""
    x, y, floors = bundles.means.x, _means_of(bundles), np.zeros(len(bundles))
    for shares in (y, 1 - y) if is_binomial else (y,):
        events = np.ceil(np.minimum(shares / bundles.concentrations, _EVENTS) - 1e-9)
        if len(places := x.repeat(np.maximum(events, shares > 0).astype(int))):
            floors = np.maximum(floors, kth_distances(places, x, _EVENTS) / _REACH)
    return floors


def family_dispersions(bundles: Bundles, cache: SampleCache) -> list[tuple[Floats, float]]:
    """Return what V(μ) may be multiplied by for each bundle's variance, if y is of counts.

    Each comes with its precise share. Weights may be trials or exposures, or else a survey's.
    """
    sample, weights = cache.sample, bundles.means.w * (bundles.w_unit / cache.sample.weight_scale)
    as_trials = [(1 / weights, 1.0)] if _is_whole(weights * _means_of(bundles)) else []
    is_counted = _is_whole(sample.usable_part(sample.rows.y))
    return as_trials + ([(bundles.concentrations, 0.0)] if is_counted else [])


def _is_consistent(squares: Floats, dispersions: Floats, variances: Floats) -> bool:
    """Return whether squared Pearson errors are no greater than these dispersions would give.

    A bundle with under one expected event has that much say, as its square is nearly always small.
    """
    events = variances / dispersions
    says = np.minimum(events, 1)
    excess = (says * (squares / dispersions - 1)).sum()
    return bool(excess <= _SURE * math.sqrt((says**2 * (2 + 1 / events)).sum()))


def working_pilot(
    pilot: Pilot,
    family: Family,
    working: Working,
    floors: Floats,
    dispersions: list[tuple[Floats, float]],
    replicated: Floats,
) -> WorkingPilot:
    """Choose again on the working response. The noise is the first of `dispersions` that fits.

    If none does, it is pooled from the errors, in proportion to V(μ). `replicated` is the
    dispersion that replicates give, which counts only if they are trusted.
    """
    bundles = pilot.bundles
    # A rare event is no outlier, though its error is many deviations.
    events = np.quantile(working.variances / bundles.concentrations, _RARER_QUARTER)
    evidence = pilot.evidence._replace(
        tails=pilot.evidence.tails * (1 + 1 / float(events)), per_df=_PER_DF
    )
    widest = max(_WIDEST * np.ptp(bundles.means.x), pilot.rungs[0])
    rungs = pilot.rungs[pilot.rungs <= widest]
    changed = replace(pilot, rungs=rungs, evidence=evidence)
    found = WorkingPilot(**vars(changed), working=working, floors=floors, family=family)
    ladder, variances = found.linear_ladder(rungs, 1), working.variances
    deviations = (np.sqrt(variances) / bundles.y_unit)[:, None]
    ladder.errors /= deviations  # These are Pearson's, whose variance is the dispersion.
    fields = bundles.fields._replace(spread=0.0, negligible=bundles.negligible / deviations.max())
    settled, precise, df = settled_on(fields, evidence, replicated, ladder)
    squares = settled.errors**2 * (1 - settled.leverages)
    if pilot.evidence.trust == 1:
        squares, df = replicated, pilot.noise_df
    fitting = [each for each in dispersions if _is_consistent(squares, each[0], variances)]
    noise = settled.noise
    if fitting:
        (noise, precise), df = fitting[0], _MANY_DF
    elif dispersions:
        noise = np.maximum(noise, np.min([each for each, _ in dispersions], axis=0))
    judged = noise + max(fields.negligible**2, SMALLEST_VARIANCE)
    judged = np.maximum(judged * deviations.ravel() ** 2, SMALLEST_VARIANCE)
    ladder.errors *= deviations
    settled = settled._replace(
        noise=noise * deviations.ravel() ** 2,
        variances=judged,
        of_line=np.maximum(found.by_deviance(ladder).bandwidths(judged), floors),
        errors=settled.errors * deviations.ravel(),
    )
    return replace(found, settled=settled, precise=precise, noise_df=df)


def links_at(bundles: Bundles, family: Family, points: Floats, h: Floats, shape: Shape) -> Floats:
    """Return η at sorted, scaled points from the bundles' means, with these deviations."""
    x, y = bundles.means.x, read_only(_means_of(bundles).clip(0, family.highest))
    summary = Summary.of_sites(sites_of(x, y, bundles.means.w, tied=True))
    data, h = likelihood_of(summary, family.is_binomial), h / shape.deviation
    return fit_likelihood(data, points, h, 0 * h, shape.window, Target(shape.degree)).ravel()


def _first_fit(bundles: Bundles, h: Floats, family: Family) -> Working:
    """Return the local line of the likelihood of the bundles' means."""
    x, y = bundles.means.x, _means_of(bundles)
    h = np.maximum(h, kth_distances(x, x, _FEWEST_BUNDLES) / _BUNDLES_REACH)
    nodes = pick_nodes(x, h)
    links = links_at(bundles, family, nodes, h[x.searchsorted(nodes)], _LINE)
    lowest = math.log(_FAINTEST * (1 if family.is_binomial else y.max() or 1))
    links = np.interp(x, nodes, links.clip(lowest, -lowest if family.is_binomial else None))
    variances = family.variances(links)
    return Working(links, family.means(links.copy()), variances, variances)


def _replicated(bundles: Bundles, family: Family) -> Floats:
    """Return each bundle's dispersion, as the scatter within all the bundles gives it."""
    y = _means_of(bundles).clip(0, family.highest)
    expected = (bundles.counts - 1) @ family.variances(family.links(y))
    found = bundles.counts @ bundles.scatters * bundles.y_unit**2
    return np.asarray(bundles.concentrations * (found / expected if expected else 1.0))


def likelihood_pilot(pilot: Pilot, cache: SampleCache, family: Family) -> WorkingPilot:
    """Go on from the pilot of least squares."""
    bundles, dispersions = pilot.bundles, family_dispersions(pilot.bundles, cache)
    floors, replicated = _floors(bundles, family.is_binomial), _replicated(bundles, family)
    h = np.maximum(pilot.settled.of_line, floors)
    for _ in range(_ROUNDS):
        working = _first_fit(bundles, h, family)
        found = working_pilot(pilot, family, working, floors, dispersions, replicated)
        h = found.settled.of_line
    return found


def likelihood_pilot_of(cache: SampleCache, family: Family) -> WorkingPilot:
    """Return that of the cache's own pilot, which is made only once."""
    return cache.once((Pilot, family), lambda: likelihood_pilot(pilot_of(cache), cache, family))


def dispersion_cache(cache: SampleCache, pilot: WorkingPilot) -> SampleCache:
    """Return a cache of the same sample, whose pilot has the noise of the Pearson residuals."""
    noise, variances = (each / pilot.working.variances for each in pilot.settled[:2])
    settled, other = (
        pilot.settled._replace(noise=noise, variances=variances),
        SampleCache(cache.sample),
    )
    other.once(Pilot, lambda: replace(pilot, settled=settled))
    return other
