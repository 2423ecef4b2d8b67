"""The bandwidth that the automatic fit chooses: a typical h, times a profile along x."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from fastsmooth._core.families import Family
from fastsmooth._engine.automatic import bandwidths_between, join_knots
from fastsmooth._engine.problem import read_only
from fastsmooth._engine.runtime import Floats
from fastsmooth._io.arguments import LARGEST_H, SMALLEST_H
from fastsmooth._io.axis import Axis, TimeAxis, remeasured
from fastsmooth._selection.automatic.bundles import Bundles
from fastsmooth._selection.automatic.pilot import Pilot
from fastsmooth._selection.automatic.profiles import Chosen, choose_knots
from fastsmooth._selection.automatic.working import links_at
from fastsmooth._smoothers.local_polynomial.cycles.circle import Circle
from fastsmooth._smoothers.local_polynomial.form import Form

# On a circle, a kernel's deviation is at most this share of the period, so that the curve hardly
# jumps as a row passes the far side. For many rows it is the second, at which no window is cut.
_WIDEST_ON_CIRCLE, _MANY_ROWS = (1 / 6, 1 / 16.5), 20_000
_FEWEST_KNOTS = 4
_ACROSS_GAP = np.linspace(0, 1, 9)
# A swing moves η this far beyond both ends of its gap, and μ by this share of the spread of y.
_LINK_SWING, _MEAN_SWING = 0.25, 0.03


class Profile:
    """How the automatic fit's bandwidth varies along x, as a multiple of its typical h.

    Each derivative has a profile of its own, which is chosen when it is first needed. The curve's
    also marks the gaps that no bandwidth crosses calmly, and which get a straight line.
    """

    def __init__(self, axis: Axis | TimeAxis, degree: int, curves: Callable[[int], Chosen]) -> None:
        self._axis, self._degree, self._curves = axis, degree, cache(curves)

    def _measured(self, x: Floats, axis: Axis | TimeAxis) -> Floats:
        return x if axis == self._axis else remeasured(x, self._axis, axis, "the profile")

    def on(self, axis: Axis | TimeAxis, deriv: int) -> tuple[Floats, Floats]:
        """Return the knots as measured on another axis, and the multiple at each."""
        x, multiples, _ = self._curves(min(deriv, self._degree))
        x = self._measured(x, axis)
        is_new = np.append(True, x[1:] > x[:-1])  # Rounding may have made two knots equal.
        return x[is_new], multiples[is_new]

    def bridges(self, axis: Axis | TimeAxis) -> Floats:
        """Return a place in each gap to bridge."""
        places = self._curves(0).bridges
        return self._measured(places, axis) if len(places) else places

    def _key(self) -> tuple[Any, ...]:
        return self._axis, self._degree, *(column.tobytes() for column in self._curves(0))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Profile) and self._key() == other._key()

    def __hash__(self) -> int:
        return hash(self._key())

    def __reduce__(self) -> tuple[Any, ...]:
        curves = tuple(map(self._curves, range(self._degree + 1)))
        return Profile, (self._axis, self._degree, curves.__getitem__)

    def __repr__(self) -> str:
        multiples = self._curves(0).h
        return f"<{multiples.min():.3g} to {multiples.max():.3g} times h>"


class ProfiledBandwidth:
    """A `Bandwidth` that is h times a profile, and is smooth between its `breaks`."""

    def __init__(
        self, h: float, profile: Profile, axis: Axis | TimeAxis, form: Form, deriv: int = 0
    ) -> None:
        self.typical, self._given = h, (h, profile, axis, form)
        self.breaks, multiples = profile.on(axis, deriv)
        with np.errstate(over="ignore"):
            values = (h * multiples).clip(SMALLEST_H, LARGEST_H)
        self._knots = join_knots(self.breaks, values, form.deviation, form.kernel.radius)

    def __call__(self, points: Floats) -> Floats:
        return read_only(bandwidths_between(self._knots, points, LARGEST_H))

    def where_valid(self, points: Floats) -> Floats:
        return self(read_only(points))

    def for_deriv(self, deriv: int) -> ProfiledBandwidth:
        return ProfiledBandwidth(*self._given, deriv)


def _with_swings(chosen: Chosen, bundles: Bundles, form: Form, family: Family) -> Chosen:
    """Also bridge each gap in which the link would swing far from both its ends."""
    knots = join_knots(chosen.x, chosen.h, form.deviation, form.kernel.radius)
    ends = np.array([bundles.highs[:-1], bundles.lows[1:]])
    least = bandwidths_between(knots, ends.ravel(), LARGEST_H).reshape(2, -1).min(axis=0)
    lefts, rights = ends[:, ends[1] / 2 - ends[0] / 2 > least * form.deviation / 2]
    points = np.outer(lefts, 1 - _ACROSS_GAP) + np.outer(rights, _ACROSS_GAP)
    h = bandwidths_between(knots, points.ravel(), LARGEST_H) * (form.deviation * bundles.x_scale)
    links = links_at(bundles, family, points.ravel() * bundles.x_scale, h, form.shape)
    links = links.reshape(points.shape)
    calm = links.clip(*np.sort(links[:, [0, -1]]).T[..., None])
    means, calm_means = (
        family.means(each.flatten()).reshape(points.shape) for each in (links, calm)
    )
    is_swing = (np.abs(links - calm) > _LINK_SWING) & (
        np.abs(means - calm_means) > _MEAN_SWING * bundles.y_unit
    )
    places = np.append(chosen.bridges, (lefts / 2 + rights / 2)[is_swing.any(axis=1)])
    return chosen._replace(bridges=places[np.unique(bundles.lows.searchsorted(places), True)[1]])


def _knots_on_circle(pilot: Pilot, form: Form, deriv: int, circle: Circle) -> tuple[Chosen, float]:
    """Repeat the knots of the middle cycle of an unrolled pilot, so that h joins up."""
    is_many = pilot.bundles.counts.sum() > 2 * _MANY_ROWS
    widest = circle.period * _WIDEST_ON_CIRCLE[bool(is_many)]
    chosen, h = choose_knots(pilot, form.shape, deriv, widest)
    places = circle.start + circle.period * np.linspace(0, 1, _FEWEST_KNOTS, endpoint=False)
    is_inside = (circle.start <= chosen.x) & (chosen.x < circle.start + circle.period)
    x = chosen.x[is_inside] if is_inside.sum() >= _FEWEST_KNOTS else places
    knots = circle.repeated(x, circle.start)
    values = np.resize(np.interp(x, chosen.x, chosen.h), len(knots))
    bridges = chosen.bridges[
        (circle.start <= chosen.bridges) & (chosen.bridges < circle.start + circle.period)
    ]
    return Chosen(knots, values, bridges), h


def choose_profile(
    pilot: Pilot, form: Form, axis: Axis | TimeAxis, circle: Circle | None = None
) -> dict[str, Any]:
    """Return the `profile`, and the `h` that is its median over the rows."""

    def knots_for(deriv: int) -> tuple[Chosen, float]:
        if circle:
            return _knots_on_circle(pilot, form, deriv, circle)
        return choose_knots(pilot, form.shape, deriv)

    of_curve, h = knots_for(0)
    if form.family and not circle:
        of_curve = _with_swings(of_curve, pilot.bundles, form, form.family)

    def curves(deriv: int) -> Chosen:
        chosen = knots_for(deriv)[0] if deriv else of_curve
        return chosen._replace(h=chosen.h / h)

    return {"h": h, "profile": Profile(axis, form.degree, curves)}
