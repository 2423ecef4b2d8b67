"""Choosing a bandwidth at each bundle from a ladder, together with the noise.

A rung's cost at a bundle is its squared leave-out error over the noise, plus its leverage. That is
taken as −2 ln(likelihood) for a Markov chain that moves between the rungs along x, and the choice
is the posterior mean of ln h. Here h is the kernel's standard deviation in scaled x.
"""

import math
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from fastsmooth._core.cache import SampleCache
from fastsmooth._engine.automatic import fit_left_out, posterior_of
from fastsmooth._engine.runtime import LANES, Floats, Indices, OutTable, Table
from fastsmooth._selection.automatic.bundles import (
    Bundles,
    BundleSource,
    make_bundles,
    split,
    with_folds,
)
from fastsmooth._selection.automatic.dependence import Dependence, find_dependence
from fastsmooth._selection.automatic.noise import BundleNoise, estimate_noise, replicates_of
from fastsmooth._selection.folds import cluster_folds

_STEP, _MOST_RUNGS = math.sqrt(2), 128
_RISE = 0.8  # See `posterior_of`.
_PER_DF = 2.0  # Leaving out already charges 2 for each degree of freedom, and this is added.
_PER_DF_OF_ONE = 1.0
_TAILS = 25.0  # Errors are judged by Student's density with this many degrees of freedom.
# The first estimate of the noise is from fits with this leverage, or the second under dependence.
_FIRST_LEVERAGES = 0.15, 0.45
_TALL = 16  # A squared error of this many variances is hardly ever noise.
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


def rungs_for(x: Floats, highest: float, ranges: float) -> Floats:
    """Return rungs from half a small gap up to that many ranges of x, but not past `highest`."""
    if len(x) == 1:
        return np.ones(1)
    gaps, top = np.sort(np.diff(x)), min(ranges * (x[-1] - x[0]), highest)
    lowest = max(gaps[max(len(gaps) - 20, 0) // 4] / 2, 1e-100)
    steps = max(math.log(top / lowest) / math.log(_STEP), 1)
    step = max(_STEP, (top / lowest) ** (1 / _MOST_RUNGS))
    return np.asarray(top / step ** np.arange(min(math.ceil(steps), _MOST_RUNGS), -1, -1))


def _choose(bundles: Bundles, cache: SampleCache, folds: Indices | None, highest: float) -> Pilot:
    replicates, rungs = replicates_of(bundles, cache), rungs_for(bundles.means.x, highest, 1)
    if folds is None or replicates.trust:
        evidence = Evidence(replicates.trust, find_dependence(bundles), None)
    else:
        bundles = with_folds(bundles, cache.sample, folds)
        evidence = Evidence(0.0, find_dependence(bundles), bundles.folds_each)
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
    of_line = ladder.bandwidths(chances)
    return Pilot(bundles, rungs, evidence, *estimated(), of_line, leverages)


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
        pilot = _choose(split(source, pilot.bundles, pieces), source.cache, folds, highest)
    return pilot


def pilot_of(cache: SampleCache) -> Pilot:
    """Return the pilot of a sample in memory, which is made only once."""
    return cache.once(Pilot, lambda: make_pilot(BundleSource.in_memory(cache)))
