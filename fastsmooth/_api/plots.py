"""Pictures of fits and searches. This is the only module that imports matplotlib."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy.ndimage import distance_transform_edt, uniform_filter

from fastsmooth._core.model import Model
from fastsmooth._engine.problem import read_only
from fastsmooth._engine.runtime import Floats
from fastsmooth._inference.intervals import KINDS, interval_at
from fastsmooth._io.arguments import as_choice, as_deriv, as_level
from fastsmooth._io.axis import TimeAxis
from fastsmooth._io.durations import nanoseconds_of, readable_unit
from fastsmooth._io.extras import needs_extra
from fastsmooth._io.presentation import Conventions, as_text

with needs_extra("plot"):
    import matplotlib.pyplot as plt
    from matplotlib import dates
    from matplotlib.axes import Axes
    from matplotlib.colors import LinearSegmentedColormap, LogNorm
    from matplotlib.ticker import MaxNLocator

_MOST_MARKERS = 5000  # More rows than this would overlap, so they are shaded by their density.
_SHADED_PIXELS = 320, 200  # The shading is a histogram with this many pixels across and up.
# Shading would hide lone rows, so they keep markers if a square of this side holds under this many.
_LONE_SQUARE, _LONE_ROWS = 9, 5.5
_GREYS = LinearSegmentedColormap.from_list("rows", ["0.88", "0.5"])
_CURVE_POINTS, _SURFACE_POINTS = 600, 120  # This many points along an axis look smooth.
_MOST_CURVES = 8  # A column with up to this many values gets a curve for each.

# A gap is left blank if it exceeds these multiples of the range of x, of the mean gap, and of the
# median of the gaps near it. Those are the `_GAPS_NEAR` on each side.
_GAP_OF_RANGE, _GAP_OF_MEAN, _GAP_OF_MEDIAN, _GAPS_NEAR = 0.005, 8, 15, 16
# In a tail of this many x, a calm curve goes beyond its ends by at most this share of its range.
_TAIL, _CALM = 6, 0.2
# A range below this share of its origin would be lost in floats, so it is drawn as offsets.
_FINEST_RANGE = 1e-10
_BAND_MARGIN = 0.25  # A band may add this share of the view's height to it, above and below.
_SCORE_LABELS = {
    "auto": "score",
    "aicc": "AICc",
    "cp": "Cp",
    "folds": "mean squared error of the folds",
}


def _axes(ax: Any) -> Axes:
    if ax is None:
        return plt.subplots(layout="constrained")[1]
    if not isinstance(ax, Axes):
        raise TypeError(f"ax must be a matplotlib Axes or None, got {type(ax).__name__}")
    return ax


def _set_up_axis(
    drawn: Any, column: int, conventions: Conventions, x: Floats
) -> Callable[[Floats], Floats]:
    """Label an axis for this column of x. Return the map from measured x to its coordinates."""
    axis, name = conventions.axes[column], conventions.x_name(column)
    label = partial(drawn.set_label_text, parse_math=False)
    is_fine = 0 < np.ptp(x) < _FINEST_RANGE * abs(axis.origin)
    if not isinstance(axis, TimeAxis):
        label(f"{name} − {int(axis.origin)}" if is_fine else name)
        return np.asarray if is_fine else axis.places
    [origin] = axis.places(np.zeros(1))
    nanoseconds = 1e9 / axis.per_second
    if is_fine or axis.kind == "m":  # Durations are drawn as numbers of a readable unit.
        shift = 0 if is_fine else axis.origin
        size, unit = readable_unit(np.abs(x + shift).max() * nanoseconds)
        label(f"{name} ({unit}{f' after {origin}' if is_fine else ''})")
        return lambda values: (values + shift) * (nanoseconds / size)
    label(name)
    drawn.axis_date(axis.zone)
    drawn.set_major_formatter(dates.ConciseDateFormatter(drawn.get_major_locator(), axis.zone))
    return lambda values: dates.date2num(origin) + values / axis.per_second / dates.SEC_PER_DAY


def _used_rows(model: Model) -> tuple[Floats, Floats]:
    return model.sample.usable_part(model.sample.x), model.sample.usable_part(model.sample.rows.y)


def _draw_rows(ax: Axes, x: Floats, y: Floats) -> None:
    """Draw a marker for each row or, if there are many, shade them and mark only the lone ones."""
    if len(x) <= _MOST_MARKERS:
        size = np.clip(250 / np.sqrt(len(x)), 4, 20)
        ax.scatter(x, y, size, "0.45", alpha=0.6, linewidths=0)
        return
    counts, *edges = np.histogram2d(x, y, _SHADED_PIXELS)
    norm = LogNorm(1, max(counts.max(), 2))
    mesh = ax.pcolormesh(*edges, np.ma.masked_equal(counts.T, 0), cmap=_GREYS, norm=norm)
    mesh.set_rasterized(True)
    mesh.sticky_edges.x.clear()
    mesh.sticky_edges.y.clear()
    is_sparse = uniform_filter(counts, _LONE_SQUARE) * _LONE_SQUARE**2 < _LONE_ROWS
    pixels = np.nonzero(is_sparse & (counts > 0))
    across, up = (ends[k] / 2 + ends[k + 1] / 2 for ends, k in zip(edges, pixels, strict=True))
    ax.scatter(across, up, 3, "0.65", linewidths=0)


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


def _curve_points(x: Floats, curve: Floats, gaps: Floats) -> tuple[Floats, Floats]:
    """Return the places to draw at, and a copy of them with NaN inside the gaps.

    `curve` is the fit at each distinct x. Beside evenly spread places, each run of x gives those
    of its highest and its lowest fit, so that no narrow peak is missed.
    """
    length = -(-len(x) // _CURVE_POINTS)
    runs = np.pad(curve, (0, -len(x) % length), "edge").reshape(-1, length)
    extremes = length * np.arange(len(runs)) + np.array([runs.argmin(axis=1), runs.argmax(axis=1)])
    even = np.linspace(x[0], x[-1], _CURVE_POINTS)
    places = np.unique(np.concatenate([even, *x[extremes], *gaps, gaps.mean(axis=0)]))
    in_gap = gaps[0].searchsorted(places) > gaps[1].searchsorted(places, "right")
    return places, read_only(np.where(in_gap, np.nan, places))


def _draw_band(ax: Axes, x: Floats, lower: Floats, upper: Floats, **style: Any) -> None:
    """Draw a band. It can be far taller than the data where rows are few, so it may leave view."""
    view = ax.dataLim.frozen()
    ax.fill_between(x, lower, upper, alpha=0.3, linewidth=0, **style)
    if view.height > 0:
        low, high = view.y0 - _BAND_MARGIN * view.height, view.y1 + _BAND_MARGIN * view.height
        ax.dataLim.intervaly = ax.dataLim.intervaly.clip(low, high)


def _plot_curve(model: Model, ax: Any, deriv: Any, kind: Any, level: Any) -> Axes:
    distinct, conventions = read_only(model.cache.sites.distinct), model.sample.conventions
    gaps = _gaps(distinct, model.sample.x[model.unfilled], lambda at: model.predict(at, 0))
    places, points = _curve_points(distinct, model.predict(distinct, deriv), gaps)
    curve = conventions.in_units(model.predict(points, deriv), deriv)
    band = None if kind is None else interval_at(model, points, level, kind, deriv)
    axes = _axes(ax)
    to_axis = _set_up_axis(axes.xaxis, 0, conventions, distinct)
    if not deriv:
        x, y = _used_rows(model)
        _draw_rows(axes, to_axis(x), y)
    [line] = axes.plot(to_axis(places), curve, linewidth=1.8, label="fit")
    if band is not None:
        label = f"{100 * float(level):g}% {kind} interval"
        lower, upper = (conventions.in_units(end, deriv) for end in band)
        _draw_band(axes, to_axis(places), lower, upper, color=line.get_color(), label=label)
    label = f"derivative {deriv} of {conventions.y_name()}" if deriv else conventions.y_name()
    if deriv and conventions.has_times:
        label += ", per second"
    axes.set_ylabel(label, parse_math=False)
    return axes


def _plot_surface(model: Model, ax: Any) -> Axes:
    """Draw a contour map of a fit to two columns, which is blank far from the rows."""
    x, conventions = _used_rows(model)[0], model.sample.conventions
    counts, *edges = np.histogram2d(x[:, 0], x[:, 1], _SURFACE_POINTS)
    # A pixel is shown if it is about as near a row as evenly scattered rows would leave it.
    # A column of whole numbers, say, also gets the pixels between its values.
    steps = [np.median(np.diff(each)) / np.ptp(each) for each in model.cache.cloud.distinct_values]
    reaches = _SURFACE_POINTS * np.maximum(max(2 / len(x) ** 0.5, 0.025), steps)
    shown = distance_transform_edt(counts == 0, sampling=1 / reaches) <= 1
    nodes = [np.linspace(ends[0], ends[-1], _SURFACE_POINTS) for ends in edges]
    grid = np.stack(np.meshgrid(*nodes, indexing="ij"), -1)
    surface = np.full(shown.shape, np.nan)
    surface[shown] = model.predict(read_only(grid[shown]), 0)
    axes = _axes(ax)
    across, up = (
        _set_up_axis(drawn, k, conventions, x[:, k])
        for k, drawn in enumerate([axes.xaxis, axes.yaxis])
    )
    if np.isfinite(surface).any():
        # A few wild values at the fringe are not to use up the colours.
        heights = MaxNLocator(14).tick_values(*np.nanquantile(surface, [0.005, 0.995]))
        contours = axes.contourf(across(nodes[0]), up(nodes[1]), surface.T, heights, extend="both")
        axes.figure.colorbar(contours, ax=axes).set_label(conventions.y_name(), parse_math=False)
    if len(x) <= _MOST_MARKERS:
        axes.scatter(across(x[:, 0]), up(x[:, 1]), 4, "k", alpha=0.4, linewidths=0)
    return axes


def _plot_levels(model: Model, ax: Any, column: int, kind: Any, level: float) -> Axes:
    """Draw a curve along one column for each of the few values that the other `column` has."""
    (x, y), conventions, along = _used_rows(model), model.sample.conventions, 1 - column
    values, curves = model.cache.cloud.distinct_values[column], []
    nearest = np.abs(x[:, column, None] - values).argmin(axis=1)
    for k, value in enumerate(values.tolist()):
        own, points = x[nearest == k, along], np.full((_SURFACE_POINTS, 2), value)
        points[:, along] = np.linspace(own.min(), own.max(), _SURFACE_POINTS)
        band = None if kind is None else interval_at(model, read_only(points), level, kind, 0)
        curves.append((points[:, along], model.predict(read_only(points), 0), band))
    axes = _axes(ax)
    to_axis = _set_up_axis(axes.xaxis, along, conventions, x[:, along])
    _draw_rows(axes, to_axis(x[:, along]), y)
    for name, (places, curve, band) in zip(
        conventions.axes[column].places(values), curves, strict=True
    ):
        label = f"{name:g}" if isinstance(name, float) else str(name)
        [line] = axes.plot(to_axis(places), curve, linewidth=1.8, label=label)
        if band is not None:
            _draw_band(axes, to_axis(places), *band, color=line.get_color())
    axes.legend(title=conventions.x_name(column)).get_title().set_parse_math(False)
    axes.set_ylabel(conventions.y_name(), parse_math=False)
    return axes


def plot_model(model: Model, ax: Any, deriv: Any, kind: Any, level: Any) -> Axes:
    """Draw what `Fit.plot` describes."""
    if (columns := model.sample.columns) > 2:
        raise ValueError(
            f"plot takes one or two columns of x, got {columns}; draw a slice from predict(at)"
        )
    kind, level = kind and as_choice(kind, "kind", KINDS), as_level(level)
    if columns == 1:
        return _plot_curve(model, ax, deriv, kind, level)
    as_deriv(deriv, 0, "for a plot of two columns")
    counts = [*map(len, model.cache.cloud.distinct_values)]
    if min(counts) <= _MOST_CURVES:
        return _plot_levels(model, ax, int(counts[1] <= counts[0]), kind, level)
    return _plot_surface(model, ax)


class Tried(NamedTuple):
    """The candidates of a search, as a `Selection` shows them."""

    criterion: str
    grid: Any
    scores: Floats
    df: Floats


def plot_search(tried: Tried, name: str, best: Any, ax: Any) -> Axes:
    """Draw what `Selection.plot` describes, for the parameter with this name."""
    grid, label = tried.grid, f"{name} = {as_text(best)}"
    axis_name = name if grid.ndim == 1 else "degrees of freedom"
    if grid.dtype.kind == "m":
        size, unit = readable_unit(nanoseconds_of(best))
        grid = np.array([nanoseconds_of(value) / size for value in grid])
        best, axis_name = nanoseconds_of(best) / size, f"{name} ({unit})"
    chosen = (grid == best).reshape(len(grid), -1).all(axis=1).argmax()
    places = grid if grid.ndim == 1 else tried.df
    axes = _axes(ax)
    scores, order = np.ma.masked_invalid(tried.scores), places.argsort()
    axes.plot(places[order], scores[order], ".-" if grid.ndim == 1 else ".", label="tried")
    axes.plot(places[[chosen]], scores[[chosen]], "o", color="C3", label=label)
    axes.axvline(places[chosen], color="C3", linewidth=0.8, zorder=0)
    if places.max() > 10 * places.min() > 0:
        axes.set_xscale("log")
        axes.tick_params("x", which="minor", labelbottom=False)
    if scores.count() > 1:  # A few huge scores would flatten the rest, so they may leave view.
        low, usual, high = np.quantile(scores.compressed(), [0, 0.75, 1])
        top = max(low + 5 * (usual - low), tried.scores[chosen] + (usual - low))
        if low < top < high:
            axes.set_ylim(low - (top - low) / 20, top)
    axes.set_xlabel(axis_name)
    axes.set_ylabel(_SCORE_LABELS.get(tried.criterion, tried.criterion.upper()))
    axes.legend()
    return axes
