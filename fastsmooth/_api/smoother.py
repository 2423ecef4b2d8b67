"""What users can do with any smoother."""

from typing import Self

from numpy.typing import ArrayLike

from fastsmooth._api.backends import open_backend
from fastsmooth._api.description import Description, left_open, parameter_of, value_of
from fastsmooth._api.fit import Fit, make_fit
from fastsmooth._api.selection import Selection
from fastsmooth._io.arguments import as_choice
from fastsmooth._selection.trials import CRITERIA


def _is_automatic(criterion: str, df: float | None, folds: ArrayLike | None) -> bool:
    return as_choice(criterion, "criterion", CRITERIA) == "auto" and df is folds is None


class Smoother(Description):
    """An immutable description of a linear smoother with one smoothing parameter."""

    def fit(
        self,
        x: ArrayLike,
        y: ArrayLike,
        *,
        weights: ArrayLike | None = None,
        criterion: str = "auto",
        df: float | None = None,
        folds: ArrayLike | None = None,
        cluster: ArrayLike | None = None,
    ) -> Fit[Self]:
        """Apply the smoother to a copy of the data. A parameter left as None is chosen for it.

        Parameters
        ----------
        x, y : array_like
            The rows, as in `locpoly`, with one column of y.
        weights : array_like, optional
            As in `locpoly`.
        criterion, df, folds : optional
            As in `select`, which then chooses the parameter. With none of them, a local polynomial
            gets the automatic fit, whose bandwidth varies along x.
        cluster : array_like, optional
            A label for each row, such as its subject. Rows with one label may share their noise.
            Whole clusters are then left out in choosing, and errors are the cluster sandwich's.

        Returns
        -------
        Fit
            The curve, with its residuals, scores and intervals.

        Examples
        --------
        >>> import numpy as np, fastsmooth as fs
        >>> x = np.linspace(0, 1, 200)
        >>> y = np.sin(9 * x) + np.random.default_rng(0).normal(0, 0.3, 200)
        >>> fs.Spline().fit(x, y).smoother
        Spline(knots=3)
        """
        is_automatic = _is_automatic(criterion, df, folds)
        if not (is_automatic or value_of(self) is None):
            name = parameter_of(self).name
            raise ValueError(
                f"criterion, df and folds are ways to choose {name}, but it was given; "
                f"leave them out, or set {name} to None"
            )
        backend = open_backend(x, y, weights, cluster, copy=True)
        if is_automatic:
            return make_fit(self, backend)
        smoother = left_open(self)
        choice = backend.search(smoother, None, criterion, df, folds)
        return make_fit(Selection(smoother, choice, backend.sample).smoother, backend)

    def select(
        self,
        x: ArrayLike,
        y: ArrayLike,
        grid: ArrayLike | None = None,
        *,
        criterion: str = "auto",
        weights: ArrayLike | None = None,
        df: float | None = None,
        folds: ArrayLike | None = None,
        cluster: ArrayLike | None = None,
    ) -> Selection:
        """Choose the smoothing parameter, whatever this smoother's own is.

        Parameters
        ----------
        x, y : array_like
            The rows, as in `fit`.
        grid : array_like, optional
            The candidates: numbers, or rows with a bandwidth or a number of bins for each column.
            The default searches from the roughest that makes sense for these x to the smoothest,
            and refines the best.
        criterion : {"auto", "aicc", "loocv", "gcv", "cp"}, optional
            The score to minimise. In one column, "auto" is the automatic fit's, which allows for
            ties and for unequal or dependent noise. In several it is AICc, with repeated rows
            counted once.
        weights : array_like, optional
            As in `fit`.
        df : float, optional
            Choose the parameter, in `grid` if there is one, that comes nearest to these degrees of
            freedom.
        folds : array_like, optional
            A label for each row. The score is then the mean squared error of predicting the rows of
            each label from all the others.
        cluster : array_like, optional
            As in `fit`. It needs the criterion "auto", and no `df` or `folds`.

        Returns
        -------
        Selection
            The best value and the smoother that has it, with every candidate's score.

        Warns
        -----
        UserWarning
            If the best value may lie beyond an end of `grid`.

        Examples
        --------
        >>> import numpy as np, fastsmooth as fs
        >>> x = np.linspace(0, 1, 200)
        >>> y = np.sin(9 * x) + np.random.default_rng(0).normal(0, 0.3, 200)
        >>> fs.NearestNeighbors().select(x, y, [3, 15, 75], criterion="loocv").best
        15
        >>> fs.Spline().select(x, y, df=10).smoother
        Spline(knots=6)
        """
        if cluster is not None and not _is_automatic(criterion, df, folds):
            raise ValueError(
                'cluster only changes the criterion "auto", so leave out criterion, df and folds; '
                "to leave out each cluster in turn, pass it as folds"
            )
        backend, smoother = open_backend(x, y, weights, cluster), left_open(self)
        choice = backend.search(smoother, grid, criterion, df, folds)
        return Selection(smoother, choice, backend.sample)
