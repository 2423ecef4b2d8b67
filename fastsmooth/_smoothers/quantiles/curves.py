"""One level's curve: the exact line of least check loss at each node, joined by straight lines."""

import math
from typing import NamedTuple

import numpy as np

from fastsmooth._core.cache import SampleCache
from fastsmooth._engine.arrays import indices_outside, interpolate
from fastsmooth._engine.problem import read_only
from fastsmooth._engine.quantiles import fit_nodes, pick_nodes
from fastsmooth._engine.runtime import Floats, OutFloats
from fastsmooth._smoothers.local_polynomial.automatic import ProfiledBandwidth
from fastsmooth._smoothers.local_polynomial.form import Form
from fastsmooth._smoothers.local_polynomial.varying import Bandwidth, bandwidths_at
from fastsmooth.kernels import gaussian

LINE = Form(1, gaussian, neighbors=0)  # This is the fit by least squares with the same windows.
_NEARBY = 1.25  # Rows are nearby within this many h.


def nodes_for(cache: SampleCache, h: Bandwidth) -> Floats:
    x = cache.sites.distinct
    return read_only(pick_nodes(x, h if isinstance(h, float) else h(x)))


class QuantileCurve(NamedTuple):
    """The heights at the nodes, in the caller's units, and the slopes beyond the two ends."""

    nodes: Floats
    heights: Floats
    end_slopes: Floats

    def __call__(self, points: Floats) -> OutFloats:
        out, (low, high) = np.empty(len(points)), self.nodes[[0, -1]]
        interpolate(points, self.nodes, self.heights, out)
        if len(beyond := indices_outside(points, low, high)):
            end = np.where(points[beyond] < low, 0, -1)
            with np.errstate(over="ignore", invalid="ignore"):
                rises = self.end_slopes[end] * (points[beyond] - self.nodes[end])
            out[beyond] = np.where(
                points[beyond] == points[beyond], self.heights[end] + rises, math.nan
            )
        return out


def curve_at_nodes(
    cache: SampleCache, nodes: Floats, h: Bandwidth, levels: float | Floats
) -> QuantileCurve:
    """Fit at these nodes, each of which may have a level of its own."""
    each = np.broadcast_to(levels, nodes.shape).copy()
    heights, slopes = fit_nodes(cache.sites.members, nodes, bandwidths_at(h, nodes), each)
    y_scale = cache.sample.checked.y_scale
    with np.errstate(over="ignore"):
        return QuantileCurve(nodes, heights / y_scale, slopes[[0, -1]] / y_scale)


def fit_curve(cache: SampleCache, h: Bandwidth, level: float) -> QuantileCurve:
    """Under an automatic h, each height stays within the range of the y nearby."""
    curve = curve_at_nodes(cache, nodes := nodes_for(cache, h), h, level)
    if isinstance(h, ProfiledBandwidth):
        (x, y, _), reach = cache.sites.members, _NEARBY * h(nodes)
        ends = np.column_stack(
            [x.searchsorted(nodes - reach), x.searchsorted(nodes + reach, "right")]
        )
        padded = np.append(y, 0.0) / cache.sample.checked.y_scale
        lows, highs = (
            each.reduceat(padded, ends.ravel())[::2] for each in (np.minimum, np.maximum)
        )
        curve.heights.clip(lows, highs, out=curve.heights)
    return curve
