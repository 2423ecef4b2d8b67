"""Local likelihood, by Newton's method on all the rows of a window."""

import math
from collections.abc import Callable

import numpy as np
lazy from scipy.special import expit

from fastsmooth.reference._shared import Floats

_SHRINKAGE = 1e-6  # In a separated window, y moves this share of the way to its mean.
_DAMPING = 1e-14  # It keeps a step finite, and does not move the maximum.
_GREATEST_LINK = 700  # A Poisson curve stops at e to this power, so that it stays finite.
_MOST_STEPS, _MOST_HALVINGS = 2000, 200

# For weights, it returns a basis at the rows, and each function's derivatives at the point.
type Basis = Callable[[Floats], tuple[Floats, Floats]]


def _is_separated(x: Floats, y: Floats, degree: int, is_binomial: bool) -> bool:
    """Return whether the likelihood rises for ever along some polynomial of this degree.

    That polynomial is at most 0 at an x whose y are all 0, at least 0 where a binomial y is all 1,
    and 0 at any other x. So it needs a root at each of those, and at each change of sign.
    """
    sites = np.unique(x, return_inverse=True)[1]
    is_zero, is_one = (np.bincount(sites, y != value) == 0 for value in (0, 1))
    signs = (is_one & is_binomial) - 1 * is_zero
    flips = np.cumsum(signs == 0)
    wanted = (signs * (-1) ** flips)[signs != 0]
    return bool(flips[-1] + np.count_nonzero(np.diff(wanted)) <= degree)


def _mean_and_rest(links: Floats, is_binomial: bool) -> tuple[Floats, Floats]:
    """Return μ, and its variance over μ."""
    return (
        (expit(links), expit(-links))
        if is_binomial
        else (np.exp(np.minimum(links, _GREATEST_LINK)), 1 + 0 * links)
    )


def _maximise(events: Floats, others: Floats, basis_for: Basis, is_binomial: bool) -> Floats:
    """Return η and its derivatives at the point. `others` is w K (1 − y) or the Poisson's w K."""

    def loss(links: Floats) -> float:
        if is_binomial:
            return float(events @ np.logaddexp(0, -links) + others @ np.logaddexp(0, links))
        with np.errstate(over="ignore"):
            return float(others @ np.exp(links) - events @ links)

    links = np.full(len(events), math.log(events.sum() / others.sum()))
    at_point = np.array([links[0], 0, 0])
    for _ in range(_MOST_STEPS):
        means, rests = _mean_and_rest(links, is_binomial)
        residuals = events * rests - others * means
        curvatures = (others + events * is_binomial) * means * rests + _DAMPING * np.abs(residuals)
        basis, derivatives = basis_for(curvatures)
        step = np.linalg.solve((basis * curvatures) @ basis.T, basis @ residuals)
        for _ in range(_MOST_HALVINGS):
            moves = step @ basis
            if np.abs(moves).max() < 0.5 or loss(links + moves) <= loss(links) + 1e-13 * abs(
                loss(links)
            ):
                break
            step /= 2
        links, at_point = links + moves, at_point + step @ derivatives
        if (np.abs(moves) <= 1e-9 * (1 + np.abs(links))).all():
            break
    return at_point


def likelihood_estimate(
    x: Floats, y: Floats, w: Floats, basis_for: Basis, degree: int, deriv: int, is_binomial: bool
) -> float:
    """Return the curve or a derivative from the rows of a window, whose weights include K."""
    if not y.any() or (is_binomial and (y == 1).all()):
        return 0.0 if deriv else float(y[0])
    events, others = w * y, w * (1 - y) if is_binomial else w
    if _is_separated(x, y, degree, is_binomial):
        events, others = (
            (1 - _SHRINKAGE) * each + _SHRINKAGE * w * (each.sum() / w.sum())
            for each in (events, others)
        )
    link, slope, bend = _maximise(events, others, basis_for, is_binomial)
    with np.errstate(over="ignore", invalid="ignore"):
        mean, rest = _mean_and_rest(link, is_binomial)
        skew = rest - mean if is_binomial else 1
        return float(mean * [1, rest * slope, rest * (bend + skew * slope**2)][deriv])
