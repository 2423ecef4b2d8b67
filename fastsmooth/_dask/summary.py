"""Finding where a digest is not as good as the rows that it stands for.

Proxies give the right sums only over their whole stretch, so an edge that cuts through them is
*blurred*. A *mark* is a tiny range of x that holds such an edge, where the rows must be kept as
they are. Marks come as an array of shape (2, m), with their low ends and then their high ends.
"""

import math
from functools import cached_property

import numpy as np

from fastsmooth._dask.zones import RAW, Zones, around
from fastsmooth._engine.arrays import runs_of
from fastsmooth._engine.ordering import PROXY, Digest, Sites
from fastsmooth._engine.problem import FIT, LEVERAGE, Rows, Target, Window, read_only
from fastsmooth._engine.runtime import Flags, Floats, is_present
from fastsmooth._engine.sweep import allowed_error, estimate_span
from fastsmooth._engine.tolerances import DIGEST_WITNESS_LIMIT, EPS, HIGH_LEVERAGE
from fastsmooth._engine.windows import add_slack

NO_MARKS = np.empty((2, 0))
_SIDES = np.array([[-1.0], [1.0]])
# A stretch is at most this share of h. Its 16 proxies are exact to degree 15, of which the kernel
# needs 9 across so short a range, and that leaves 6 for the products of a cubic basis.
_STRETCH = 1 / 16


def stretch_for(h: float) -> float:
    """Return the width of the widest stretches that serve h, which is a power of two."""
    return math.ldexp(0.5, math.frexp(_STRETCH * h)[1])


def _moves(sites: Sites, points: Floats, window: Window, target: Target, allowed: float) -> Flags:
    """Return where an output moves by more than is `allowed` as the edges pass over two stretches.

    Proxies misplace only a small part of one stretch's weight, so the true error is well below that
    move. The leverage is watched too, as the change in a fit may cancel by chance.
    """
    step, watched = stretch_for(window.h), target._replace(last=LEVERAGE)

    def outputs(radius: float) -> Floats:
        values = estimate_span(sites, points, window._replace(radius=radius), watched)
        return values.reshape(-1, len(points))

    inner, outer = outputs(window.radius - step), outputs(window.radius + step)
    bounds = (DIGEST_WITNESS_LIMIT if target.last == FIT else allowed) * np.abs(outer)
    if target.first == FIT:  # The points in a stretch share the allowance of the first of them.
        counts = runs_of(np.floor(points / step))[1]
        firsts = points[counts.cumsum() - counts]
        bounds[FIT] = allowed_error(sites.rows, firsts, window, target, allowed).repeat(counts)
    is_steady = (np.abs(inner - outer) <= bounds) | (np.isnan(inner) & np.isnan(outer))
    return np.asarray(~is_steady.all(axis=0))


class Summary:
    """A digest, with the zones that it was made for. Its methods take sorted points."""

    def __init__(self, digested: Digest, zones: Zones) -> None:
        self._digest, self._zones = digested, zones

    def __reduce__(self) -> tuple[type, tuple[Digest, Zones]]:
        return Summary, (self._digest, self._zones)

    @cached_property
    def sites(self) -> Sites | None:
        return self._digest.sites() if len(self._digest.kinds) else None

    @cached_property
    def _proxies(self) -> Floats:
        return read_only(self._digest.rows.x[self._digest.kinds == PROXY])

    def _may_blur(self, points: Floats, window: Window) -> Flags:
        """Return which points have a proxy within two stretches of an edge. It is a quick test."""
        with np.errstate(over="ignore"):
            centres = np.sort(self._proxies + _SIDES * window.radius, axis=None)
        return around(centres, centres, 2 * stretch_for(window.h), RAW).holds(points)

    def _marks(self, points: Floats, radius: float | Floats) -> Floats:
        """Mark each edge at this radius that has a proxy within one stretch, in the same zone."""
        add_slack(points, radii := np.full(len(points), radius))
        with np.errstate(over="ignore", invalid="ignore"):
            edges, ends = points + _SIDES * radii, np.append(-math.inf, self._zones.uppers)
            zones = self._zones.uppers.searchsorted(edges)
            lows = np.fmax(edges - self._zones.widths[zones], ends[zones])
            highs = np.fmin(edges + self._zones.widths[zones], ends[zones + 1])
        before, after = self._proxies.searchsorted([lows, highs], "right")
        sides, which = np.nonzero(before < after)
        rounding = 16 * EPS * (np.abs(points[which]) + radii[which])
        return np.asarray(edges[sides, which] + _SIDES * rounding)

    def edge_marks(self, points: Floats, window: Window, target: Target, allowed: float) -> Floats:
        """Mark the blurred edges that would show in the outputs."""
        points = runs_of(points[self._may_blur(points, window)])[0]
        if self.sites and len(points):
            points = points[_moves(self.sites, points, window, target, allowed)]
        return self._marks(points, window.radius)

    def nearest_marks(self, points: Floats, radius: float) -> Floats:
        """Mark the blurred edges of the sites that have no other within the radius.

        A refit there is the mean of the nearest rows, so its edges lie at the distance of those.
        """
        x = np.pad(self._digest.rows.x, 1, constant_values=(-np.inf, np.inf))
        below, above = x[x.searchsorted(points) - 1], x[x.searchsorted(points, "right")]
        with np.errstate(over="ignore"):
            distances = np.minimum(points - below, above - points)
        lone = (radius < distances) & (distances < math.inf)
        return self._marks(points[lone], distances[lone])

    def refit_marks(self, rows: Rows, window: Window, degree: int) -> Floats:
        """Mark every blurred edge of the rows that get a refit: lone ones, and high leverages."""
        with np.errstate(over="ignore"):
            is_wide = np.diff(rows.x, prepend=-np.inf, append=np.inf) > window.radius
        nearest = self.nearest_marks(rows.x[is_wide[:-1] & is_wide[1:]], window.radius)
        x, _, w = rows.chosen(self._may_blur(rows.x, window))
        if self.sites and len(x):
            unit = estimate_span(self.sites, x, window, Target(degree, 0, LEVERAGE, LEVERAGE))
            x = x[unit * (w if is_present(w) else 1) > HIGH_LEVERAGE]
        return np.hstack([self._marks(x, window.radius), nearest])
