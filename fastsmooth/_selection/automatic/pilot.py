"""The pilot: the bundles' noise and their bandwidths, each estimated in turn from the other."""

import math
from dataclasses import dataclass, replace

import numpy as np
lazy from scipy.special import chdtri

from fastsmooth._core.cache import SampleCache
from fastsmooth._engine.automatic import (
    MANY_BUNDLES,
    PER_DF,
    SMALLEST_VARIANCE,
    TAILS,
    BundleFields,
    Evidence,
    Settled,
    find_dependence,
    from_replicates,
    long_run,
    settle,
    space_size,
)
from fastsmooth._engine.runtime import LANES, Flags, Floats, Indices, is_present
from fastsmooth._selection.automatic.bundles import (
    Bundles,
    BundleSource,
    make_bundles,
    split,
    with_folds,
)
from fastsmooth._selection.automatic.cycles import leftover_period
from fastsmooth._selection.automatic.rungs import Ladder, rungs_for
from fastsmooth._selection.design import copies_of
from fastsmooth._selection.folds import cluster_folds

_PER_DF_OF_ONE = 1.0  # This is `Evidence.per_df` where one parameter serves all x.
_OF_PERIOD = 0.15  # A fit follows a cycle if its h is at most this share of the period.
# Means of this many rows show dependence if they have this many times the variance expected.
_FULL, _LEAST_EXCESS = 3, 1.4
# Shared noise needs this confidence, where each error is worth this many degrees of freedom.
_SURE, _ERRORS_WORTH = 0.998, 0.7
_MOST_REFINEMENTS = 4
_MOST_COSTS = 1 << 23  # Bundles times rungs stay below this, so that their tables take 300 MB.
_LEAST_BUNDLES = 3  # A bundle is split unless h spans this many of its width,
# or if its scatter exceeds that of this many around it, by this many times the 99th percentile.
_NEIGHBORS, _MOST_SCATTER = 33, 3
_MOST_PIECES = 31


def _if_independent(bundles: Bundles, chosen: Flags) -> Floats:
    """Return the variance that the scatter in these bundles gives their means."""
    shares = bundles.concentrations[chosen]
    return np.asarray(bundles.scatters[chosen] * shares / np.maximum(1 - shares, 1e-9))


@dataclass(frozen=True)
class Pilot:
    """The bundles with their noise, and the bandwidths and leverages of the line it came from."""

    bundles: Bundles
    rungs: Floats
    evidence: Evidence
    settled: Settled
    precise: float  # This share of a row's own variance goes as 1/w.
    noise_df: float  # The noise is estimated with about these degrees of freedom.
    widest: float = math.inf  # No wider h would follow a cycle that was found.

    @property
    def dependence_length(self) -> float:
        """The length of x that holds as much as one independent row or bundle, if over one row.

        Among many rows, dependence may show only as means that vary more than their scatter says.
        """
        bundles, length = self.bundles, 0.0
        if is_present(self.evidence.dependence):
            length = long_run(self.evidence) * float(np.median(np.diff(bundles.means.x)))
        is_full = (bundles.counts >= _FULL) & (bundles.widths > 0) & (bundles.scatters > 0)
        if not length and np.count_nonzero(is_full) > len(bundles) / 2:
            ratio = self.settled.noise[is_full].sum() / _if_independent(bundles, is_full).sum()
            spacing = np.median(bundles.widths[is_full] / (bundles.counts[is_full] - 1))
            length = float(ratio * spacing) if ratio > _LEAST_EXCESS else 0.0
        return length / bundles.x_scale

    @property
    def shared_noise(self) -> float:
        """The variance that all the bundles' means share, over that of their own noise.

        If the same days or subjects recur at each x, their levels cancel from every error. They
        show only as tied rows that scatter far more than the errors of their means imply.
        """
        bundles, settled = self.bundles, self.settled
        is_tied = (bundles.counts > 1) & (bundles.widths == 0)
        if 2 * bundles.counts[is_tied].sum() < bundles.counts.sum():
            return 0.0
        ratio = _if_independent(bundles, is_tied).sum() / settled.variances[is_tied].sum()
        df = max(_ERRORS_WORTH * (1 - settled.leverages[is_tied]).sum(), 1)
        return float(ratio - 1) if ratio > max(df / chdtri(df, _SURE), _LEAST_EXCESS) else 0.0

    @property
    def says(self) -> Floats:
        """Each bundle's share in a mean cost. A far outlier has none, as nothing can predict it."""
        says = (1 - (1 - self.evidence.trust) * self.settled.leverages) ** 2 + SMALLEST_VARIANCE
        return np.asarray(says / says.sum())

    def for_one_parameter(self) -> Pilot:
        """Return the pilot that judges one parameter for all x, which has less room to overfit."""
        return replace(self, evidence=self.evidence._replace(per_df=_PER_DF_OF_ONE))

    def ladder(self, rungs: Floats, degree: int) -> Ladder:
        return Ladder(self.bundles, rungs, degree, self.evidence)

    def bandwidths(self, degree: int) -> Floats:
        """Return the h at each bundle that suits a curve of this degree."""
        if degree == 1:
            return self.settled.of_line
        return self.ladder(self.rungs, degree).bandwidths(self.settled.variances)


def _replicates(bundles: Bundles, cache: SampleCache) -> tuple[Floats, float, float]:
    """Return the variances that replicates give, how far to trust them, and their df."""
    variances, copies = np.empty(len(bundles)), 1
    if len(bundles) >= MANY_BUNDLES or not bundles.scatters.any():
        return variances, 0.0, 0.0
    if np.gcd.reduce(bundles.counts.astype(int)) > 1:
        copies = copies_of(cache.sites)
    return variances, *from_replicates(bundles.fields, copies, variances)


def settled_on(
    fields: BundleFields, evidence: Evidence, replicated: Floats, ladder: Ladder
) -> tuple[Settled, float, float]:
    """Return what the rounds on a line's ladder arrive at, the precise share, and the df."""
    settled = Settled(*np.empty((len(Settled._fields), len(fields.x))))
    tables = ladder.rungs, ladder.errors.ravel(), ladder.leverages.ravel()
    space = np.empty(space_size(*ladder.errors.shape))
    return settled, *settle(fields, evidence, replicated, *tables, settled, space)


def _choose(bundles: Bundles, cache: SampleCache, folds: Indices | None, highest: float) -> Pilot:
    (replicated, trust, replicated_df), folds_each = _replicates(bundles, cache), np.empty(0)
    if folds is not None and not trust:
        bundles = with_folds(bundles, cache.sample, folds)
        folds_each = bundles.folds_each
    x, y, _ = bundles.means
    evidence = Evidence(trust, find_dependence(y, bundles.negligible), folds_each, PER_DF, TAILS)
    rungs = rungs_for(x, highest, 1)
    settled, precise, df = settled_on(
        bundles.fields, evidence, replicated, Ladder(bundles, rungs, 1, evidence)
    )
    if period := leftover_period(settled.errors / np.sqrt(settled.variances)):
        following = _OF_PERIOD * period * float(np.median(np.diff(x)))
        if following < rungs[-1] / 2:
            return replace(_choose(bundles, cache, folds, following), widest=following)
    return Pilot(bundles, rungs, evidence, settled, precise, df + trust * (replicated_df - df))


def _pieces(pilot: Pilot, may_hide_peaks: bool) -> Floats:
    """Return into how many pieces to cut each bundle, so that it hides nothing from the choice."""
    bundles = pilot.bundles
    crowding = _LEAST_BUNDLES * bundles.widths / pilot.settled.of_line
    pieces = np.where(crowding > 1, np.minimum(3 * crowding, _MOST_PIECES), 1.0)
    if may_hide_peaks:
        padded = np.pad(bundles.scatters, _NEIGHBORS // 2, "reflect")
        usual = (
            np.convolve(padded, np.ones(_NEIGHBORS) / _NEIGHBORS, "valid") + bundles.negligible**2
        )
        excess = bundles.scatters / (usual + SMALLEST_VARIANCE) - 1
        pieces[excess > _MOST_SCATTER * max(np.quantile(excess, 0.99), 0.1)] = _MOST_PIECES
    return np.where(bundles.widths > 0, pieces, 1.0)


def _was_needed(pilot: Pilot, finer: Pilot) -> bool:
    """Return whether either choice finds a bundle too wide.

    If not, any great scatter came from outliers. Alone in their bundles, they would count for too
    much in the noise.
    """
    widths, holders = pilot.bundles.widths, pilot.bundles.highs.searchsorted(finer.bundles.lows)
    least = np.minimum(pilot.settled.of_line[holders], finer.settled.of_line)
    return bool((_LEAST_BUNDLES * widths[holders] > least).any())


def make_pilot(source: BundleSource) -> Pilot:
    """Choose on the bundles, and again on finer ones wherever they prove too coarse."""
    sample = source.cache.sample
    folds = None if sample.clusters is None else cluster_folds(sample, sample.clusters)
    pilot = _choose(make_bundles(source), source.cache, folds, math.inf)
    for refinement in range(_MOST_REFINEMENTS):
        if not pilot.bundles.widths.any():
            break
        pieces = _pieces(pilot, may_hide_peaks=refinement < 2)
        highest = _MOST_PIECES * float(pilot.settled.of_line.max())
        rungs = np.count_nonzero(pilot.rungs <= highest) + LANES
        rungs *= len(pilot.bundles.training_sets)
        if pieces.max() == 1 or min(pieces.sum(), source.n) * rungs > _MOST_COSTS:
            break
        finer = _choose(split(source, pilot.bundles, pieces), source.cache, folds, highest)
        if not _was_needed(pilot, finer):
            break
        pilot = finer
    return pilot


def with_other_y(pilot: Pilot, cache: SampleCache) -> Pilot:
    """Return the pilot with the same bundles of another y, and nothing estimated again."""
    sample = cache.sample
    bundles = split(BundleSource.in_memory(cache), pilot.bundles, np.ones(len(pilot.bundles)))
    if pilot.bundles.folds is not None and sample.clusters is not None:
        bundles = with_folds(bundles, sample, cluster_folds(sample, sample.clusters))
    return replace(pilot, bundles=bundles)


def pilot_of(cache: SampleCache) -> Pilot:
    """Return the pilot of a sample in memory, which is made only once."""
    return cache.once(Pilot, lambda: make_pilot(BundleSource.in_memory(cache)))
