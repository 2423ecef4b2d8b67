"""Pictures of a fit to two columns."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator
from scipy.ndimage import distance_transform_edt

from fastsmooth._api.plots.drawing import (
    MOST_MARKERS,
    Style,
    axes_for,
    draw_band,
    draw_rows,
    set_up_axis,
    used_rows,
)
from fastsmooth._core.model import Model
from fastsmooth._engine.problem import read_only
from fastsmooth._inference.intervals import interval_at

_SURFACE_POINTS = 120  # This many points along an axis look smooth.
_MOST_CURVES = 8  # A column with up to this many values gets a curve for each.


def _plot_surface(model: Model, ax: Any, style: Style) -> Axes:
    """Draw a contour map of a fit to two columns, which is blank far from the rows."""
    x, conventions = used_rows(model)[0], model.sample.conventions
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
    axes = axes_for(ax)
    across, up = (
        set_up_axis(drawn, k, conventions, x[:, k])
        for k, drawn in enumerate([axes.xaxis, axes.yaxis])
    )
    if np.isfinite(surface).any():
        # A few wild values at the fringe are not to use up the colours.
        heights = MaxNLocator(14).tick_values(*np.nanquantile(surface, [0.005, 0.995]))
        contours = axes.contourf(across(nodes[0]), up(nodes[1]), surface.T, heights, extend="both")
        axes.figure.colorbar(contours, ax=axes).set_label(conventions.y_name(), parse_math=False)
    if style.data and len(x) <= MOST_MARKERS:
        axes.scatter(across(x[:, 0]), up(x[:, 1]), 4, "k", alpha=0.4, linewidths=0)
    return axes


def _plot_levels(model: Model, ax: Any, column: int, kind: Any, level: float, style: Style) -> Axes:
    """Draw a curve along one column for each of the few values that the other `column` has."""
    (x, y), conventions, along = used_rows(model), model.sample.conventions, 1 - column
    values, curves = model.cache.cloud.distinct_values[column], []
    nearest = np.abs(x[:, column, None] - values).argmin(axis=1)
    for k, value in enumerate(values.tolist()):
        own, points = x[nearest == k, along], np.full((_SURFACE_POINTS, 2), value)
        points[:, along] = np.linspace(own.min(), own.max(), _SURFACE_POINTS)
        band = None if kind is None else interval_at(model, read_only(points), level, kind, 0)
        curves.append((points[:, along], model.predict(read_only(points), 0), band))
    axes = axes_for(ax)
    to_axis = set_up_axis(axes.xaxis, along, conventions, x[:, along])
    if style.data:
        draw_rows(axes, to_axis(x[:, along]), y)
    for name, (places, curve, band) in zip(
        conventions.axes[column].places(values), curves, strict=True
    ):
        label = f"{name:g}" if isinstance(name, float) else str(name)
        [line] = axes.plot(to_axis(places), curve, linewidth=1.8, label=label)
        if band is not None:
            draw_band(axes, to_axis(places), *band, color=line.get_color())
    axes.legend(title=conventions.x_name(column)).get_title().set_parse_math(False)
    axes.set_ylabel(conventions.y_name(), parse_math=False)
    return axes


def plot_two_columns(model: Model, ax: Any, kind: Any, level: float, style: Style) -> Axes:
    if style.label is not None or style.color is not None:
        raise ValueError("label and color are for one column of x; leave them out")
    counts = [*map(len, model.cache.cloud.distinct_values)]
    if min(counts) <= _MOST_CURVES:
        return _plot_levels(model, ax, int(counts[1] <= counts[0]), kind, level, style)
    return _plot_surface(model, ax, style)
