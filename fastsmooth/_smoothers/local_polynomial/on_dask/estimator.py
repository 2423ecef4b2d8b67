"""The usual search, guided by the sample and scored on all the rows."""

from functools import partial
from typing import Any, NamedTuple

from fastsmooth._api.selection import Selection
from fastsmooth._api.smoother import Smoother
from fastsmooth._dask.chunks import Chunks
from fastsmooth._dask.settling import TooFineError
from fastsmooth._selection.ladder import Scale
from fastsmooth._selection.search import select, warn
from fastsmooth._selection.trials import Scorer
from fastsmooth._smoothers.local_polynomial.on_dask.scorer import GaussianScorer, least_in_one_pass
from fastsmooth._smoothers.local_polynomial.public import LocalPolynomial
from fastsmooth._smoothers.regressogram.on_dask import MOST_BINS, score_counts

_STRIDE = 12  # counts of bins in a pass, which is three octaves
_STEP_DOWN = 4  # from the least h that may be the best, to where the next search starts


class _Whole(NamedTuple):
    smoother: Smoother
    chunks: Chunks
    least_h: float

    def scale(self, of_sample: Scale) -> Scale:
        if of_sample.whole:
            return of_sample._replace(stride=_STRIDE, limits=(1 / MOST_BINS, 1))
        roughest = min(self.least_h, of_sample.smoothest)
        return of_sample._replace(roughest=roughest, typical=max(of_sample.typical, roughest))

    def scorer(self, roughest: Any, press: bool) -> Scorer:
        if isinstance(self.smoother, LocalPolynomial):
            return GaussianScorer(self.chunks, self.smoother._form, roughest, press)
        return partial(score_counts, self.chunks, press)


def _best_bandwidth(smoother: Smoother, chunks: Chunks, criterion: str) -> Selection:
    """Small bandwidths are dear, so they are tried only if the scores or the sample call for it."""

    def from_least(h: float) -> Selection:
        return select(smoother, sample, None, criterion, whole=_Whole(smoother, chunks, h))

    sample, roughest = chunks.sample, smoother._scale(chunks.sample).roughest
    chosen = from_least(least := max(least_in_one_pass(chunks), roughest))
    share = min(sample.count / chunks.n, 1)
    has_ties = 2 * len(sample.in_order()[0].distinct) < sample.count
    lowest = roughest if has_ties else roughest * share  # as more rows lie closer together
    hint = select(smoother, sample).best
    while lowest < least and (wanted := min(hint, chosen.best)) <= least * 1.001:
        try:  # the best h falls as the fifth root of n
            chosen = from_least(least := max(wanted * share**0.2 / _STEP_DOWN, lowest))
        except TooFineError:
            warn("the best h may be smaller than Dask arrays allow; split the data by ranges of x")
            break
    return chosen


def search(
    smoother: Smoother, chunks: Chunks, grid: Any = None, criterion: Any = "auto", df: Any = None
) -> Selection:
    """Repeated rows are not looked for, so "auto" is plain AICc."""
    sample, criterion = chunks.sample, "aicc" if criterion == "auto" else criterion
    if isinstance(smoother, LocalPolynomial) and grid is None and df is None:
        return _best_bandwidth(smoother, chunks, criterion)._as_given(sample)
    whole = _Whole(smoother, chunks, least_in_one_pass(chunks) or smoother._scale(sample).roughest)
    return select(smoother, sample, grid, criterion, df, whole=whole)._as_given(sample)
