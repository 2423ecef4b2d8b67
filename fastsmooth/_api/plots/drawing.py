"""What all the pictures share: their axes, rows and bands."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import matplotlib.pyplot as plt
import numpy as np
from matplotlib import dates
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap, LogNorm, is_color_like, to_rgba
from scipy.ndimage import uniform_filter

from fastsmooth._core.model import CurveModel
from fastsmooth._engine.runtime import Floats
from fastsmooth._io.arguments import as_flag
from fastsmooth._io.axis import TimeAxis
from fastsmooth._io.durations import readable_unit
from fastsmooth._io.presentation import Conventions

MOST_MARKERS = 5000  # More rows than this would overlap, so they are shaded by their density.
_SHADED_PIXELS = 320, 200  # The shading is a histogram with this many pixels across and up.
_SPARSE_PIXELS, _THICKNESS = 8, 4  # Values are few if they use one line of pixels in the first.
# Shading would hide lone rows, so they keep markers if a square of this side holds under this many.
_LONE_SQUARE, _LONE_ROWS = 9, 5.5


# A range below this share of its origin would be lost in floats, so it is drawn as offsets.
_FINEST_RANGE = 1e-10
_BAND_MARGIN = (
    0.25  # A band may add this share of the view's height to it on each side, or its own.
)


class Style(NamedTuple):
    """How one curve is told from others on the same axes."""

    label: str | None
    color: Any
    data: bool

    @classmethod
    def read(cls, label: Any, color: Any, data: Any) -> Style:
        if not (color is None or is_color_like(color)):
            raise ValueError(f"color must be a matplotlib colour, such as 'C1', got {color!r}")
        plain = None if label is None else str(label).replace("$", r"\$")
        return cls(plain, color, as_flag(data, "data"))

    def band_label(self, level: float, kind: str) -> str | None:
        """A labelled curve is one of several, and its band then needs no entry in the legend."""
        return f"{100 * level:g}% {kind} interval" if self.label is None else None


def axes_for(ax: Any) -> Axes:
    if ax is None:
        return plt.subplots(layout="constrained")[1]
    if not isinstance(ax, Axes):
        raise TypeError(f"ax must be a matplotlib Axes or None, got {type(ax).__name__}")
    return ax


def set_up_axis(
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


def used_rows(model: CurveModel) -> tuple[Floats, Floats]:
    return model.sample.usable_part(model.sample.x), model.sample.usable_part(model.sample.rows.y)


def draw_rows(ax: Axes, x: Floats, y: Floats, color: Any = None) -> None:
    """Draw a marker for each row or, if there are many, shade them and mark only the lone ones."""
    if len(x) <= MOST_MARKERS:
        size = np.clip(250 / np.sqrt(len(x)), 4, 20)
        ax.scatter(
            x,
            y,
            size,
            color="0.45" if color is None else color,
            alpha=0.6 if color is None else 0.35,
            linewidths=0,
        )
        return
    counts, *edges = np.histogram2d(x, y, _SHADED_PIXELS)
    # A few values, such as 0 and 1, would be hairlines, so they get thicker pixels.
    used = np.array([np.count_nonzero(counts.any(axis=other)) for other in (1, 0)])
    if (is_few := used * _SPARSE_PIXELS <= _SHADED_PIXELS).any():
        counts, *edges = np.histogram2d(x, y, _SHADED_PIXELS // np.where(is_few, _THICKNESS, 1))
    norm = LogNorm(1, max(counts.max(), 2))
    tints = ["0.88", "0.5"] if color is None else [to_rgba(color, 0.1), to_rgba(color, 0.5)]
    shades = LinearSegmentedColormap.from_list("rows", tints)
    mesh = ax.pcolormesh(*edges, np.ma.masked_equal(counts.T, 0), cmap=shades, norm=norm)
    mesh.set_rasterized(True)
    mesh.sticky_edges.x.clear()
    mesh.sticky_edges.y.clear()
    is_sparse = uniform_filter(counts, _LONE_SQUARE) * _LONE_SQUARE**2 < _LONE_ROWS
    pixels = np.nonzero(is_sparse & (counts > 0))
    across, up = (ends[k] / 2 + ends[k + 1] / 2 for ends, k in zip(edges, pixels, strict=True))
    ax.scatter(across, up, 3, color="0.65" if color is None else tints[1], linewidths=0)


def draw_band(ax: Axes, x: Floats, lower: Floats, upper: Floats, **style: Any) -> None:
    """Draw a band. It can be far taller than the data where rows are few, so it may leave view."""
    view = ax.dataLim.frozen()
    ax.fill_between(x, lower, upper, alpha=0.3, linewidth=0, **style)
    if view.height > 0:
        usual = np.ma.median(np.ma.masked_invalid(upper - lower)) or 0.0
        margin = max(_BAND_MARGIN * view.height, usual)
        low, high = view.y0 - margin, view.y1 + margin
        ax.dataLim.intervaly = ax.dataLim.intervaly.clip(low, high)
