"""The pilot: the bundles' noise and their bandwidths, each estimated in turn from the other."""

import math
from dataclasses import dataclass, replace

import numpy as np

from fastsmooth._core.cache import SampleCache
from fastsmooth._engine.runtime import LANES, Floats, Indices
from fastsmooth._selection.automatic.bundles import (
    Bundles,
    BundleSource,
    make_bundles,
    split,
    with_folds,
)
from fastsmooth._selection.automatic.cycles import leftover_period
from fastsmooth._selection.automatic.dependence import find_dependence
from fastsmooth._selection.automatic.noise import BundleNoise, estimate_noise, replicates_of
from fastsmooth._selection.automatic.rungs import Evidence, Ladder, rungs_for
from fastsmooth._selection.folds import cluster_folds

_PER_DF_OF_ONE = 1.0  # This is `Evidence.per_df` where one parameter serves all x.
# The first estimate of the noise is from fits with this leverage, or the second under dependence.
_FIRST_LEVERAGES = 0.15, 0.45
_OF_PERIOD = 0.15  # A fit follows a cycle if its h is at most this share of the period.
_ROUNDS = 2  # The noise and the bandwidths are each estimated from the other this many times.
_SMALLEST_VARIANCE = 1e-200
# Means of this many rows show dependence if they have this many times the variance expected.
_FULL, _LEAST_EXCESS = 3, 1.4
_MOST_REFINEMENTS = 4
_MOST_COSTS = 1 << 23  # Bundles times rungs stay below this, so that their tables take 300 MB.
_LEAST_BUNDLES = 3  # A bundle is split unless h spans this many of its width,
# or if its scatter exceeds that of this many around it, by this many times the 99th percentile.
_NEIGHBORS, _MOST_SCATTER = 33, 3
_MOST_PIECES = 31


@dataclass(frozen=True)
class Pilot:
    """The bundles with their noise, and the bandwidths and leverages of the line it came from."""

    bundles: Bundles
    rungs: Floats
    evidence: Evidence
    noise: BundleNoise
    variances: Floats  # These judge the errors. They are the noise's, but never 0.
    of_line: Floats
    leverages: Floats
    widest: float = math.inf  # No wider h would follow a cycle that was found.

    @property
    def dependence_length(self) -> float:
        """The length of x that holds as much as one independent row or bundle, if over one row.

        Among many rows, dependence may show only as means that vary more than their scatter says.
        """
        bundles, length = self.bundles, 0.0
        if self.evidence.dependence:
            length = self.evidence.long_run * float(np.median(np.diff(bundles.means.x)))
        is_full = (bundles.counts >= _FULL) & (bundles.widths > 0) & (bundles.scatters > 0)
        if not length and np.count_nonzero(is_full) > len(bundles) / 2:
            shares = bundles.concentrations[is_full]
            independent = bundles.scatters[is_full] * shares / np.maximum(1 - shares, 1e-9)
            ratio = self.noise.variances[is_full].sum() / independent.sum()
            spacing = np.median(bundles.widths[is_full] / (bundles.counts[is_full] - 1))
            length = float(ratio * spacing) if ratio > _LEAST_EXCESS else 0.0
        return length / bundles.x_scale

    @property
    def says(self) -> Floats:
        """Each bundle's share in a mean cost. A far outlier has none, as nothing can predict it."""
        says = (1 - (1 - self.evidence.trust) * self.leverages) ** 2 + _SMALLEST_VARIANCE
        return np.asarray(says / says.sum())

    def for_one_parameter(self) -> Pilot:
        """Return the pilot that judges one parameter for all x, which has less room to overfit."""
        return replace(self, evidence=self.evidence._replace(per_df=_PER_DF_OF_ONE))

    def ladder(self, rungs: Floats, degree: int) -> Ladder:
        return Ladder(self.bundles, rungs, degree, self.evidence)

    def bandwidths(self, degree: int) -> Floats:
        """Return the h at each bundle that suits a curve of this degree."""
        if degree == 1:
            return self.of_line
        ladder = self.ladder(self.rungs, degree)
        return ladder.bandwidths(ladder.chances(self.variances))


def _choose(bundles: Bundles, cache: SampleCache, folds: Indices | None, highest: float) -> Pilot:
    replicates, rungs = replicates_of(bundles, cache), rungs_for(bundles.means.x, highest, 1)
    folds_each = None
    if folds is not None and not replicates.trust:
        bundles = with_folds(bundles, cache.sample, folds)
        folds_each = bundles.folds_each
    evidence = Evidence(replicates.trust, find_dependence(bundles), folds_each)
    dependence = evidence.leak
    ladder = Ladder(bundles, rungs, 1, evidence)
    # A smooth start would take a narrow peak for noise, and then never see it.
    best = (np.abs(ladder.errors).mean(axis=0) * np.exp(ladder.leverages.mean(axis=0))).argmin()
    first = np.minimum((ladder.leverages > _FIRST_LEVERAGES[bool(dependence)]).sum(axis=1), best)
    each = np.arange(len(bundles))
    errors, leverages = ladder.errors[each, first], ladder.leverages[each, first]

    def estimated() -> tuple[BundleNoise, Floats]:
        squares = errors**2 * (1 - leverages)  # An error's variance is the noise's over 1 − S.
        squares /= dependence.error(leverages) if dependence else 1
        spent = float(leverages.sum())
        noise = estimate_noise(bundles, squares, spent, replicates, evidence.long_run)
        return noise, noise.variances + max(bundles.negligible**2, _SMALLEST_VARIANCE)

    for _ in range(_ROUNDS):
        chances = ladder.chances(estimated()[1])
        errors = np.einsum("ik,ik->i", chances, ladder.errors)
        leverages = np.einsum("ik,ik->i", chances, ladder.leverages)
    pilot = Pilot(bundles, rungs, evidence, *estimated(), ladder.bandwidths(chances), leverages)
    if period := leftover_period(errors / np.sqrt(pilot.variances)):
        following = _OF_PERIOD * period * float(np.median(np.diff(bundles.means.x)))
        if following < rungs[-1] / 2:
            return replace(_choose(bundles, cache, folds, following), widest=following)
    return pilot


def _pieces(pilot: Pilot, may_hide_peaks: bool) -> Floats:
    """Return into how many pieces to cut each bundle, so that it hides nothing from the choice."""
    bundles = pilot.bundles
    crowding = _LEAST_BUNDLES * bundles.widths / pilot.of_line
    pieces = np.where(crowding > 1, np.minimum(3 * crowding, _MOST_PIECES), 1.0)
    if may_hide_peaks and bundles.widths.any():
        padded = np.pad(bundles.scatters, _NEIGHBORS // 2, "reflect")
        usual = (
            np.convolve(padded, np.ones(_NEIGHBORS) / _NEIGHBORS, "valid") + bundles.negligible**2
        )
        excess = bundles.scatters / (usual + _SMALLEST_VARIANCE) - 1
        pieces[excess > _MOST_SCATTER * max(np.quantile(excess, 0.99), 0.1)] = _MOST_PIECES
    return np.where(bundles.widths > 0, pieces, 1.0)


def _was_needed(pilot: Pilot, finer: Pilot) -> bool:
    """Return whether either choice finds a bundle too wide.

    If not, any great scatter came from outliers. Alone in their bundles, they would count for too
    much in the noise.
    """
    widths, holders = pilot.bundles.widths, pilot.bundles.highs.searchsorted(finer.bundles.lows)
    least = np.minimum(pilot.of_line[holders], finer.of_line)
    return bool((_LEAST_BUNDLES * widths[holders] > least).any())


def make_pilot(source: BundleSource) -> Pilot:
    """Choose on the bundles, and again on finer ones wherever they prove too coarse."""
    sample = source.cache.sample
    folds = None if sample.clusters is None else cluster_folds(sample, sample.clusters)
    pilot = _choose(make_bundles(source), source.cache, folds, math.inf)
    for refinement in range(_MOST_REFINEMENTS):
        pieces = _pieces(pilot, may_hide_peaks=refinement < 2)
        highest = _MOST_PIECES * float(pilot.of_line.max())
        rungs = np.count_nonzero(pilot.rungs <= highest) + LANES
        rungs *= len(pilot.bundles.training_sets)
        if pieces.max() == 1 or min(pieces.sum(), source.n) * rungs > _MOST_COSTS:
            break
        finer = _choose(split(source, pilot.bundles, pieces), source.cache, folds, highest)
        if not _was_needed(pilot, finer):
            break
        pilot = finer
    return pilot


def pilot_of(cache: SampleCache) -> Pilot:
    """Return the pilot of a sample in memory, which is made only once."""
    return cache.once(Pilot, lambda: make_pilot(BundleSource.in_memory(cache)))
