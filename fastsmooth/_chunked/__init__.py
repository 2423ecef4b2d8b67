"""Fits and searches on Dask arrays. It is imported only once one turns up."""

from functools import partial
from typing import Any, NamedTuple

from fastsmooth._chunked.bins import BinsFit, BinsModel, reachable_counts, score_counts
from fastsmooth._chunked.chunks import Chunks
from fastsmooth._chunked.gaussian import GaussianModel
from fastsmooth._chunked.gaussian_scores import GaussianScorer, reachable_bandwidths
from fastsmooth._chunked.model import ChunkedFit, refuse
from fastsmooth._fit import Fit
from fastsmooth._search import Scale
from fastsmooth._selected import Selection
from fastsmooth._selection import check_options, select, warn
from fastsmooth._smoother import Smoother
from fastsmooth._smoothers.local_polynomial import LocalPolynomial
from fastsmooth._smoothers.regressogram import Regressogram, breaks_by_column
from fastsmooth._trials import Scorer


def _admit(smoother: Smoother) -> None:
    """Before any pass is made."""
    if isinstance(smoother, LocalPolynomial):
        if smoother.kernel != "gaussian":
            refuse(f"the {smoother.kernel} kernel")
        if smoother.min_neighbors or smoother.bridge_gaps:
            refuse("min_neighbors" if smoother.min_neighbors else "bridge_gaps")
    elif not isinstance(smoother, Regressogram):
        refuse(type(smoother).__name__)


class _Whole(NamedTuple):
    smoother: Smoother
    chunks: Chunks

    def scale(self, of_sample: Scale) -> Scale:
        reachable = reachable_counts if of_sample.whole else reachable_bandwidths
        return reachable(self.chunks, of_sample)

    def scorer(self, roughest: Any, press: bool) -> Scorer:
        if isinstance(self.smoother, LocalPolynomial):
            return GaussianScorer(self.chunks, self.smoother._form, roughest, press)
        return partial(score_counts, self.chunks, press)


def _select(
    smoother: Smoother, chunks: Chunks, grid: Any = None, criterion: Any = "auto", df: Any = None
) -> Selection:
    """Repeated rows are not looked for, so "auto" is plain AICc."""
    sample, whole = chunks.sample, _Whole(smoother, chunks)
    chosen = select(
        smoother, sample, grid, "aicc" if criterion == "auto" else criterion, df, None, whole
    )
    if grid is None and df is None:
        own = smoother._scale(sample)
        least = whole.scale(own).roughest
        if own.roughest < least >= 0.999 * smoother._smoothness(chosen.best):
            warn(
                "the best h is the least that a search of Dask arrays tries by itself; "
                "give a grid to try smaller ones"
            )
    return chosen._as_given(sample)


def select_chunks(
    smoother: Smoother, x: Any, y: Any, weights: Any, grid: Any, criterion: Any, df: Any, folds: Any
) -> Selection:
    _admit(smoother)
    if folds is not None:
        refuse("folds")
    check_options(criterion, df, folds)
    return _select(smoother, Chunks(x, y, weights), grid, criterion, df)


def refit_chunks(smoother: Smoother, chunks: Chunks) -> Fit:
    _admit(smoother)
    if smoother._value is None:
        smoother = _select(smoother, chunks).smoother
    measured = smoother._measured(chunks.sample)
    if isinstance(measured, LocalPolynomial):
        return ChunkedFit(smoother, GaussianModel(chunks, measured.h, measured._form))
    return BinsFit(smoother, BinsModel(chunks, breaks_by_column(measured._value, chunks.sample)[0]))


def fit_chunks(smoother: Smoother, x: Any, y: Any, weights: Any) -> Fit:
    _admit(smoother)
    return refit_chunks(smoother, Chunks(x, y, weights))
