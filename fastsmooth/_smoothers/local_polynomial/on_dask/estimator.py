"""The usual search for h, guided by the sample and scored on all the rows."""

from typing import Any, NamedTuple

from fastsmooth._core.estimator import Judge, Scale, Scorer, Scoring
from fastsmooth._dask.chunks import Chunks
from fastsmooth._dask.model import ANY, ChunkedEstimator, ChunkedModel, bundle_source, pilot_on_dask
from fastsmooth._selection.automatic.bundles import gaps_around
from fastsmooth._selection.automatic.single import PooledJudge
from fastsmooth._selection.search import Choice, select, warn
from fastsmooth._smoothers.local_polynomial.automatic import choose_profile
from fastsmooth._smoothers.local_polynomial.condensed.scorer import least_for_leaves
from fastsmooth._smoothers.local_polynomial.condensed.sources import TooFineError
from fastsmooth._smoothers.local_polynomial.estimator import LocalEstimator
from fastsmooth._smoothers.local_polynomial.on_dask.model import ChunkedScorer, GaussianModel
from fastsmooth._smoothers.local_polynomial.on_dask.source import ChunkedRows
from fastsmooth._smoothers.local_polynomial.varying import Bandwidth

_STEP_DOWN = 4  # The next search starts this many times below the least h that may be the best.


class _FromLeast(NamedTuple):
    """The `AllRows` of a search that goes no lower than `least_h`, unless that is 0."""

    guide: LocalEstimator
    chunks: Chunks
    least_h: float
    has_grid: bool
    judged: Judge | None

    def judge(self) -> Judge | None:
        return self.judged

    def scale(self) -> Scale:
        scale = self.guide.scale()
        roughest = min(self.least_h or scale.roughest, scale.smoothest)
        return scale._replace(roughest=roughest, typical=max(scale.typical, roughest))

    def scorer(self, scoring: Scoring) -> Scorer:
        smoothest = None if self.has_grid else self.scale().smoothest
        return ChunkedScorer(self.chunks, self.guide.degree, scoring, smoothest)


class GaussianOnDask(ChunkedEstimator[LocalEstimator]):
    supports = frozendict(
        degree=range(4),
        kernel=["gaussian"],
        min_neighbors=[None, 0],
        bridge_gaps=[False],
        profile=ANY,
        bounded=[None, False],
    )

    def model(self, value: Bandwidth) -> ChunkedModel:
        guide, places = self.guide, self.guide.bridges()
        gaps = gaps_around(bundle_source(self.chunks), places) if len(places) else None
        return GaussianModel(self.chunks, guide.bandwidth(value), guide.degree, gaps)

    def choose(self) -> dict[str, Any]:
        if self.guide.min_neighbors is not None:
            return {"h": self.select(None, "auto", None).best}
        axis = self.chunks.sample.conventions.axes[0]
        return choose_profile(pilot_on_dask(self.chunks), self.guide.form, axis)

    def select(self, grid: Any, criterion: Any, df: Any) -> Choice:
        """Search the bandwidths that one pass serves, and then smaller ones if need be.

        Those cost more passes. They are tried only while the best h, on all the rows or on the
        sample, is no greater than the least that has been searched.
        """
        guide, chunks, judge = self.guide, self.chunks, None
        if criterion == "auto" and df is None:
            judge = PooledJudge(pilot_on_dask(self.chunks), guide.form.deviation, guide.degree)
        is_known = grid is not None or judge is not None

        def from_least(h: float) -> Choice:
            return select(
                guide, grid, criterion, df, all_rows=_FromLeast(guide, chunks, h, is_known, judge)
            )

        least = least_for_leaves(ChunkedRows(chunks), guide.degree)
        if is_known or df is not None:
            return from_least(least)
        roughest = guide.scale().roughest
        least = max(least, roughest)
        chosen = from_least(least)
        share = min(guide.sample.n / chunks.n, 1)
        has_ties = 2 * len(guide.cache.sites.distinct) < guide.sample.n
        lowest = roughest if has_ties else roughest * share  # More rows lie closer together.
        hint = select(guide, criterion="aicc").best
        while lowest < least and (wanted := min(hint, chosen.best)) <= least * 1.001:
            least = max(wanted * share**0.2 / _STEP_DOWN, lowest)  # The best h goes as n^(−1/5).
            try:
                chosen = from_least(least)
            except TooFineError:
                warn(
                    "the best h may be smaller than Dask arrays allow; "
                    "split the data by ranges of x"
                )
                break
        return chosen
