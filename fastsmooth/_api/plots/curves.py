"""The picture of a curve with its band."""

from collections.abc import Callable
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from fastsmooth._api.plots.drawing import (
    Style,
    axes_for,
    draw_band,
    draw_rows,
    set_up_axis,
    used_rows,
)
from fastsmooth._api.plots.surfaces import plot_two_columns
from fastsmooth._core.model import CurveModel, Model
from fastsmooth._engine.problem import read_only
from fastsmooth._engine.runtime import Floats
from fastsmooth._inference.intervals import KINDS, interval_at
from fastsmooth._io.arguments import as_choice, as_deriv, as_level

_CURVE_POINTS = 600  # This many points look smooth.
# A gap is left blank if it exceeds these multiples of the range of x, of the mean gap, and of the
# median of the gaps near it. Those are the `_GAPS_NEAR` on each side.
_GAP_OF_RANGE, _GAP_OF_MEAN, _GAP_OF_MEDIAN, _GAPS_NEAR = 0.005, 8, 15, 16
# In a tail of this many x, a calm curve goes beyond its ends by at most this share of its range.
_TAIL, _CALM = 6, 0.2


def _gaps(x: Floats, unfilled: Floats, curve_at: Callable[[Floats], Floats]) -> Floats:
    """Return the left ends and the right ends of the gaps in the sorted, distinct x to leave blank.

    Such a gap is unusually wide, or holds one of the `unfilled` holes. But the last few x of a tail
    stay joined to the rest if the curve between them is calm.
    """
    widths = np.diff(x)

    def is_unusual(i: int) -> bool:
        near = np.append(widths[max(i - _GAPS_NEAR, 0) : i], widths[i + 1 : i + 1 + _GAPS_NEAR])
        return len(near) > 1 and bool(widths[i] > _GAP_OF_MEDIAN * np.median(near))

    def is_calm(i: int) -> bool:
        curve = curve_at(read_only(np.linspace(x[i], x[i + 1], _GAPS_NEAR)))
        margin = _CALM * np.ptp(curve_at(read_only(x[:: -(-len(x) // _CURVE_POINTS)].copy())))
        low, high = sorted(curve[[0, -1]])
        return bool(low - margin <= curve.min() and curve.max() <= high + margin)

    def is_blank(i: int) -> bool:
        return is_unusual(i) and not (min(i, len(widths) - 1 - i) < _TAIL and is_calm(i))

    # Among few rows, a quarter of the range is wide whatever the mean gap is.
    least_share = max(_GAP_OF_RANGE, min(_GAP_OF_MEAN / len(x), 0.25))
    wide = np.flatnonzero(widths > np.ptp(x) * least_share)
    outages = x.searchsorted(unfilled[(x[0] < unfilled) & (unfilled < x[-1])]) - 1
    lefts = np.union1d(np.array([*filter(is_blank, wide.tolist())], np.int64), outages)
    return np.array([x[lefts], x[lefts + 1]])


def _curve_points(x: Floats, curve: Floats, gaps: Floats, at_rows: bool) -> tuple[Floats, Floats]:
    """Return the places to draw at, and a copy of them with NaN inside the gaps.

    `curve` is the fit at each distinct x. Beside evenly spread places, each run of x gives those
    of its highest and its lowest fit, so that no narrow peak is missed.
    """
    length = -(-len(x) // _CURVE_POINTS)
    runs = np.pad(curve, (0, -len(x) % length), "edge").reshape(-1, length)
    extremes = length * np.arange(len(runs)) + np.array([runs.argmin(axis=1), runs.argmax(axis=1)])
    even = np.linspace(x[0], x[-1], _CURVE_POINTS)
    even = x[x.searchsorted(even)] if at_rows else even
    places = np.unique(np.concatenate([even, *x[extremes], *gaps, gaps.mean(axis=0)]))
    in_gap = gaps[0].searchsorted(places) > gaps[1].searchsorted(places, "right")
    return places, read_only(np.where(in_gap, np.nan, places))


def places_for(
    model: CurveModel, curve_at: Callable[[Floats, Any], Floats], deriv: Any
) -> tuple[Floats, Floats]:
    """Return the places at which to draw a curve, and a copy of them with NaN inside the gaps."""
    distinct = read_only(model.stretch())
    gaps = _gaps(distinct, model.sample.x[model.unfilled], lambda at: curve_at(at, 0))
    return _curve_points(distinct, curve_at(distinct, deriv), gaps, model.jumps_at_rows)


def draw_curve(
    model: CurveModel, ax: Any, places: Floats, curve: Floats, style: Style
) -> tuple[Axes, Floats, Any]:
    """Draw any rows, and the curve. Return the axes, the places on them, and the line."""
    axes, conventions = axes_for(ax), model.sample.conventions
    to_axis = set_up_axis(axes.xaxis, 0, conventions, model.cache.sites.distinct)
    label = "fit" if style.label is None else style.label
    [line] = axes.plot(to_axis(places), curve, linewidth=1.8, label=label, color=style.color)
    if style.data:
        x, y = used_rows(model)
        is_one_of_several = style.label is not None or style.color is not None
        draw_rows(axes, to_axis(x), y, line.get_color() if is_one_of_several else None)
    axes.set_ylabel(conventions.y_name(), parse_math=False)
    return axes, to_axis(places), line


def _plot_curve(model: Model, ax: Any, deriv: Any, kind: Any, level: Any, style: Style) -> Axes:
    conventions, (places, points) = (
        model.sample.conventions,
        places_for(model, model.predict, deriv),
    )
    curve = conventions.in_units(model.predict(points, deriv), deriv)
    band = None if kind is None else interval_at(model, points, level, kind, deriv)
    axes, x, line = draw_curve(
        model, ax, places, curve, style._replace(data=style.data and not deriv)
    )
    if band is not None:
        lower, upper = (conventions.in_units(end, deriv) for end in band)
        draw_band(
            axes, x, lower, upper, color=line.get_color(), label=style.band_label(level, kind)
        )
    if deriv:
        per = ", per second" if conventions.has_times else ""
        axes.set_ylabel(f"derivative {deriv} of {conventions.y_name()}{per}", parse_math=False)
    return axes


def plot_model(model: Model, ax: Any, deriv: Any, kind: Any, level: Any, style: Style) -> Axes:
    """Draw what `Fit.plot` describes."""
    if (columns := model.sample.columns) > 2:
        raise ValueError(
            f"plot takes one or two columns of x, got {columns}; draw a slice from predict(at)"
        )
    kind, level = kind and as_choice(kind, "kind", KINDS), as_level(level)
    if columns == 1:
        return _plot_curve(model, ax, deriv, kind, level, style)
    as_deriv(deriv, 0, "for a plot of two columns")
    return plot_two_columns(model, ax, kind, level, style)
