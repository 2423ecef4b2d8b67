"""The usual search for h, guided by the sample and scored on all the rows."""

from typing import Any, NamedTuple

from fastsmooth._core.estimator import Scale, Scorer, Scoring
from fastsmooth._dask.chunks import Chunks
from fastsmooth._dask.model import ChunkedEstimator, ChunkedModel
from fastsmooth._dask.settling import TooFineError
from fastsmooth._selection.search import Choice, select, warn
from fastsmooth._smoothers.local_polynomial.estimator import LocalEstimator
from fastsmooth._smoothers.local_polynomial.on_dask.model import GaussianModel
from fastsmooth._smoothers.local_polynomial.on_dask.scorer import GaussianScorer, least_in_one_pass

_STEP_DOWN = 4  # The next search starts this many times below the least h that may be the best.


class _FromLeast(NamedTuple):
    """All the rows, for a search that goes no lower than `least_h`."""

    guide: LocalEstimator
    chunks: Chunks
    least_h: float

    def scale(self) -> Scale:
        scale = self.guide.scale()
        roughest = min(self.least_h or scale.roughest, scale.smoothest)
        return scale._replace(roughest=roughest, typical=max(scale.typical, roughest))

    def scorer(self, scoring: Scoring) -> Scorer:
        return GaussianScorer(self.chunks, self.guide.form, scoring.roughest, scoring.press)


class GaussianOnDask(ChunkedEstimator[LocalEstimator]):
    supports = frozendict(
        degree=range(4), kernel=["gaussian"], min_neighbors=[None, 0], bridge_gaps=[False]
    )

    def model(self, value: float) -> ChunkedModel:
        return GaussianModel(self.chunks, value, self.guide.form)

    def select(self, grid: Any, criterion: Any, df: Any) -> Choice:
        """Small bandwidths are dear, so they are tried only if scores or the sample call for it."""
        guide, chunks = self.guide, self.chunks

        def from_least(h: float) -> Choice:
            return select(guide, grid, criterion, df, all_rows=_FromLeast(guide, chunks, h))

        if grid is not None or df is not None:
            return from_least(least_in_one_pass(chunks))
        roughest = guide.scale().roughest
        chosen = from_least(least := max(least_in_one_pass(chunks), roughest))
        share = min(guide.sample.n / chunks.n, 1)
        has_ties = 2 * len(guide.cache.sites.distinct) < guide.sample.n
        lowest = roughest if has_ties else roughest * share  # More rows lie closer together.
        hint = select(guide).best
        while lowest < least and (wanted := min(hint, chosen.best)) <= least * 1.001:
            try:  # The best h falls as the fifth root of n.
                chosen = from_least(least := max(wanted * share**0.2 / _STEP_DOWN, lowest))
            except TooFineError:
                warn(
                    "the best h may be smaller than Dask arrays allow; "
                    "split the data by ranges of x"
                )
                break
        return chosen
