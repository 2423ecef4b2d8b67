"""The picture of a search."""

from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes

from fastsmooth._api.plots.drawing import (
    axes_for,
)
from fastsmooth._engine.runtime import Floats
from fastsmooth._io.durations import nanoseconds_of, readable_unit
from fastsmooth._io.presentation import as_text

_SCORE_LABELS = {
    "auto": "score",
    "aicc": "AICc",
    "cp": "Cp",
    "folds": "mean squared error of the folds",
}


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
    axes = axes_for(ax)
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
