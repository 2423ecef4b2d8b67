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

_MOST_MARKERS = 5000  # beyond which the rows are shaded by their density
_SHADED_CELLS = 320, 200
_NEAR_CELLS, _FEW_ROWS = 9, 5.5  # in a square of that side, so few rows still get markers
_GREYS = LinearSegmentedColormap.from_list("rows", ["0.88", "0.5"])
_CURVE_POINTS, _SURFACE_POINTS = 600, 120  # spread evenly along each axis

# A gap is blank if it is wide beside the range of x, the mean gap and the median of those near it.
_OF_RANGE, _OF_MEAN, _OF_MEDIAN, _AROUND = 0.005, 8, 15, 16
_FINEST = 1e-10  # of the origin, for a range that can be drawn in place
_SCORES = {
    "auto": "AICc, with repeated rows once",
    "aicc": "AICc",
    "cp": "Cp",
    "folds": "mean squared error of the folds",
}
_BAND_MARGIN = 0.25  # of the height of the rest, that a band may add to the view on each side


def _axes(ax: Any) -> Axes:
    if ax is None:
        return plt.subplots(layout="constrained")[1]
    if not isinstance(ax, Axes):
        raise TypeError(f"ax must be a matplotlib Axes or None, got {type(ax).__name__}")
    return ax


def _on_axis(
    ax: Axes, which: int, conventions: Conventions, x: Floats
) -> Callable[[Floats], Floats]:
    """Label the x or y axis for that column of x. Returns what puts its measured values there."""
    drawn, axis, name = (
        (ax.xaxis, ax.yaxis)[which],
        conventions.axes[which],
        conventions.x_name(which),
    )
    label = partial(drawn.set_label_text, parse_math=False)
    is_fine = 0 < np.ptp(x) < _FINEST * abs(axis.origin)  # floats would lose it beside its origin
    if not isinstance(axis, TimeAxis):
        label(f"{name} − {int(axis.origin)}" if is_fine else name)
        return np.asarray if is_fine else axis.places
    [origin], nanoseconds = axis.places(np.zeros(1)), 1e9 / axis.per_second
    if is_fine or axis.kind == "m":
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
    if len(x) <= _MOST_MARKERS:
        size = np.clip(250 / np.sqrt(len(x)), 4, 20)
        ax.scatter(x, y, size, "0.45", alpha=0.6, linewidths=0)
        return
    counts, *edges = np.histogram2d(x, y, _SHADED_CELLS)
    norm = LogNorm(1, max(counts.max(), 2))
    mesh = ax.pcolormesh(*edges, np.ma.masked_equal(counts.T, 0), cmap=_GREYS, norm=norm)
    mesh.set_rasterized(True)
    mesh.sticky_edges.x.clear()
    mesh.sticky_edges.y.clear()
    sparse = uniform_filter(counts, _NEAR_CELLS) * _NEAR_CELLS**2 < _FEW_ROWS
    cells = np.nonzero(sparse & (counts > 0))
    across, up = (own[k] / 2 + own[k + 1] / 2 for own, k in zip(edges, cells, strict=True))
    ax.scatter(across, up, 3, "0.65", linewidths=0)


def _gaps(x: Floats, unfilled: Floats) -> Floats:
    """The left and the right ends, among sorted, distinct x, of the wide or unfilled ones."""
    widths = np.diff(x)

    def is_unusual(i: int) -> bool:
        around = np.append(widths[max(i - _AROUND, 0) : i], widths[i + 1 : i + 1 + _AROUND])
        return len(around) > 1 and bool(widths[i] > _OF_MEDIAN * np.median(around))

    wide = np.flatnonzero(widths > np.ptp(x) * max(_OF_RANGE, min(_OF_MEAN / len(x), 0.25)))
    outages = x.searchsorted(unfilled[(x[0] < unfilled) & (unfilled < x[-1])]) - 1
    lefts = np.union1d(np.array([*filter(is_unusual, wide.tolist())], np.int64), outages)
    return np.array([x[lefts], x[lefts + 1]])


def _curve_points(x: Floats, curve: Floats, gaps: Floats) -> tuple[Floats, Floats]:
    """Places to draw at, given the curve at each distinct x, and the same with NaN in each gap."""
    # The highest and the lowest of each run of rows, so that no narrow peak is missed.
    length = -(-len(x) // _CURVE_POINTS)
    runs = np.pad(curve, (0, -len(x) % length), "edge").reshape(-1, length)
    extremes = length * np.arange(len(runs)) + np.array([runs.argmin(axis=1), runs.argmax(axis=1)])
    even = np.linspace(x[0], x[-1], _CURVE_POINTS)
    places = np.unique(np.concatenate([even, *x[extremes], *gaps, gaps.mean(axis=0)]))
    in_gap = gaps[0].searchsorted(places) > gaps[1].searchsorted(places, "right")
    return places, read_only(np.where(in_gap, np.nan, places))


def _draw_band(ax: Axes, x: Floats, lower: Floats, upper: Floats, **style: Any) -> None:
    """A band can be far taller than the data where rows are few, so it may run out of view."""
    view = ax.dataLim.frozen()
    ax.fill_between(x, lower, upper, alpha=0.3, linewidth=0, **style)
    if view.height > 0:
        low, high = view.y0 - _BAND_MARGIN * view.height, view.y1 + _BAND_MARGIN * view.height
        ax.dataLim.intervaly = ax.dataLim.intervaly.clip(low, high)


def _plot_curve(model: Model, ax: Any, deriv: Any, kind: Any, level: Any) -> Axes:
    distinct, conventions = read_only(model.cache.sites.distinct), model.sample.conventions
    gaps = _gaps(distinct, model.sample.x[model.unfilled])
    places, points = _curve_points(distinct, model.predict(distinct, deriv), gaps)
    curve = conventions.in_units(model.predict(points, deriv), deriv)
    band = None if kind is None else interval_at(model, points, level, kind, deriv)
    axes = _axes(ax)
    placed = _on_axis(axes, 0, conventions, distinct)
    if not deriv:
        x, y = _used_rows(model)
        _draw_rows(axes, placed(x), y)
    [line] = axes.plot(placed(places), curve, linewidth=1.8, label="fit")
    if band is not None:
        label = f"{100 * float(level):g}% {kind} interval"
        lower, upper = (conventions.in_units(end, deriv) for end in band)
        _draw_band(axes, placed(places), lower, upper, color=line.get_color(), label=label)
    label = f"derivative {deriv} of {conventions.y_name()}" if deriv else conventions.y_name()
    axes.set_ylabel(
        label + ", per second" * bool(deriv and conventions.has_times), parse_math=False
    )
    return axes


def _plot_surface(model: Model, ax: Any) -> Axes:
    x, conventions = _used_rows(model)[0], model.sample.conventions
    counts, *edges = np.histogram2d(x[:, 0], x[:, 1], _SURFACE_POINTS)
    # Only the cells that are about as near a row as evenly scattered rows would leave them.
    shown = distance_transform_edt(counts == 0) <= _SURFACE_POINTS * max(2 / len(x) ** 0.5, 0.025)
    nodes = [np.linspace(own[0], own[-1], _SURFACE_POINTS) for own in edges]
    grid, surface = np.stack(np.meshgrid(*nodes, indexing="ij"), -1), np.full(shown.shape, np.nan)
    surface[shown] = model.predict(read_only(grid[shown]), 0)
    axes = _axes(ax)
    across, up = (_on_axis(axes, k, conventions, x[:, k]) for k in range(2))
    if np.isfinite(surface).any():
        # A few wild values at the fringe are not to use up the colours.
        levels = MaxNLocator(14).tick_values(*np.nanquantile(surface, [0.005, 0.995]))
        contours = axes.contourf(across(nodes[0]), up(nodes[1]), surface.T, levels, extend="both")
        axes.figure.colorbar(contours, ax=axes).set_label(conventions.y_name(), parse_math=False)
    if len(x) <= _MOST_MARKERS:
        axes.scatter(across(x[:, 0]), up(x[:, 1]), 4, "k", alpha=0.4, linewidths=0)
    return axes


def plot_model(model: Model, ax: Any, deriv: Any, kind: Any, level: Any) -> Axes:
    if (columns := model.sample.columns) > 2:
        raise ValueError(
            f"plot takes one or two columns of x, got {columns}; draw a slice from predict(at)"
        )
    kind, level = kind and as_choice(kind, "kind", KINDS), as_level(level)
    if columns == 1:
        return _plot_curve(model, ax, deriv, kind, level)
    as_deriv(deriv, 0, "for a contour map")
    return _plot_surface(model, ax)


class Tried(NamedTuple):
    """The candidates of a search, as a `Selection` shows them."""

    criterion: str
    grid: Any
    scores: Floats
    df: Floats


def plot_search(tried: Tried, name: str, best: Any, ax: Any) -> Axes:
    grid, label = tried.grid, f"{name} = {as_text(best)}"
    axis_name = name if grid.ndim == 1 else "degrees of freedom"
    if grid.dtype.kind == "m":
        size, unit = readable_unit(nanoseconds_of(best))
        grid = np.array([nanoseconds_of(own) / size for own in grid])
        best, axis_name = nanoseconds_of(best) / size, f"{name} ({unit})"
    chosen = (grid == best).reshape(len(grid), -1).all(axis=1).argmax()
    places, axes = grid if grid.ndim == 1 else tried.df, _axes(ax)
    scores, order = np.ma.masked_invalid(tried.scores), places.argsort()
    axes.plot(places[order], scores[order], ".-" if grid.ndim == 1 else ".", label="tried")
    axes.plot(places[[chosen]], scores[[chosen]], "o", color="C3", label=label)
    axes.axvline(places[chosen], color="C3", linewidth=0.8, zorder=0)
    if places.max() > 10 * places.min() > 0:
        axes.set_xscale("log")
        axes.tick_params("x", which="minor", labelbottom=False)
    if scores.count() > 1:  # a few huge scores would flatten the rest
        low, usual, high = np.quantile(scores.compressed(), [0, 0.75, 1])
        top = max(low + 5 * (usual - low), tried.scores[chosen] + (usual - low))
        if low < top < high:
            axes.set_ylim(low - (top - low) / 20, top)
    axes.set(xlabel=axis_name, ylabel=_SCORES.get(tried.criterion, tried.criterion.upper()))
    axes.legend()
    return axes
