"""The picture of quantile curves."""

from collections.abc import Callable
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from fastsmooth._api.plots.curves import draw_curve, places_for
from fastsmooth._api.plots.drawing import (
    Style,
    draw_band,
)
from fastsmooth._core.model import CurveModel
from fastsmooth._engine.runtime import Floats

_SHADE = 0.14  # Each pair of levels adds this much colour between them.


def plot_fan(
    model: CurveModel,
    levels: Floats,
    interval: Callable[[Floats, float], tuple[Floats, Floats]],
    ax: Any,
    level: float,
    style: Style,
) -> Axes:
    """Draw what `QuantileFit.plot` describes. The level nearest the median has the heavy line."""
    order = levels.argsort()
    levels, middle = levels[order], np.abs(levels[order] - 0.5).argmin()

    def curves_at(points: Floats) -> Floats:
        return model.predict(points, 0).reshape(len(points), -1).T[order]

    places, points = places_for(model, lambda at, _: curves_at(at)[middle], 0)
    curves = curves_at(points)
    axes, x, line = draw_curve(model, ax, places, curves[middle], style)
    color, names = line.get_color(), [f"{100 * each:g}%" for each in levels]
    if len(levels) == 1:
        lower, upper = map(np.ravel, interval(points, level))
        draw_band(axes, x, lower, upper, color=color, label=style.band_label(level, "pointwise"))
        line.set_label(names[0] if style.label is None else style.label)
        return axes
    line.remove()
    for k, (curve, name) in enumerate(zip(curves, names, strict=True)):
        if style.label is not None:
            name = style.label if k == middle else "_nolegend_"
        dashes = (None, None) if k == middle else (8 / abs(k - middle), 2)
        axes.plot(
            x, curve, color=color, linewidth=1.8 if k == middle else 1, dashes=dashes, label=name
        )
    for k in range(len(levels) // 2):
        axes.fill_between(x, curves[k], curves[-1 - k], color=color, alpha=_SHADE, linewidth=0)
    if style.label is None:
        axes.legend(reverse=True)
    return axes
