"""Fits and searches on Dask arrays. It is imported only once one turns up."""

from typing import Any

from fastsmooth._api.fit import Fit
from fastsmooth._api.selection import Selection
from fastsmooth._api.smoother import Smoother
from fastsmooth._dask.chunks import Chunks
from fastsmooth._dask.model import ChunkedFit, refuse
from fastsmooth._io.arguments import as_deriv
from fastsmooth._io.frames import refuse_lazy
from fastsmooth._selection.search import candidates_in, check_options
from fastsmooth._smoothers.local_polynomial.on_dask.estimator import search
from fastsmooth._smoothers.local_polynomial.on_dask.model import GaussianModel
from fastsmooth._smoothers.local_polynomial.public import LocalPolynomial
from fastsmooth._smoothers.regressogram.on_dask import BinsFit, BinsModel
from fastsmooth._smoothers.regressogram.public import Regressogram, breaks_by_column


def _admit(smoother: Smoother) -> None:
    """Before any pass is made."""
    if isinstance(smoother, LocalPolynomial):
        if smoother.kernel != "gaussian":
            refuse(f"the {smoother.kernel} kernel")
        if smoother.min_neighbors or smoother.bridge_gaps:
            refuse("min_neighbors" if smoother.min_neighbors else "bridge_gaps")
    elif not isinstance(smoother, Regressogram):
        refuse(type(smoother).__name__)


def select_chunks(
    smoother: Smoother, x: Any, y: Any, weights: Any, grid: Any, criterion: Any, df: Any, folds: Any
) -> Selection:
    _admit(smoother)
    if folds is not None:
        refuse("folds")
    check_options(criterion, df, folds)
    candidates_in(grid, smoother, 1)
    return search(smoother, Chunks(x, y, weights), grid, criterion, df)


def refit_chunks(smoother: Smoother, chunks: Chunks) -> ChunkedFit:
    _admit(smoother)
    if smoother._value is None:
        smoother = search(smoother, chunks).smoother
    measured = smoother._measured(chunks.sample)
    if isinstance(measured, LocalPolynomial):
        return ChunkedFit(smoother, GaussianModel(chunks, measured.h, measured._form))
    return BinsFit(smoother, BinsModel(chunks, breaks_by_column(measured._value, chunks.sample)[0]))


def fit_chunks(smoother: Smoother, x: Any, y: Any, weights: Any) -> Fit:
    _admit(smoother)
    return refit_chunks(smoother, Chunks(x, y, weights))


def smooth_chunks(smoother: Smoother, x: Any, y: Any, weights: Any, at: Any, deriv: Any) -> Any:
    """Mistakes are refused before the passes that they would waste."""
    _admit(smoother)
    as_deriv(deriv, getattr(smoother, "degree", 0))
    if at is x:
        return refit_chunks(smoother, Chunks(x, y, weights)).predict_at_x(deriv)
    refuse_lazy(at)
    (chunks := Chunks(x, y, weights)).sample.points(at)
    return refit_chunks(smoother, chunks).predict(at, deriv)
