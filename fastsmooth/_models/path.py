"""Following the path of ℓ/‖ℓ‖ along sorted sites, in steps as long as its turning allows."""

import math
from collections.abc import Callable

import numpy as np

from fastsmooth._core.cache import SampleCache
from fastsmooth._engine.arrays import concatenated_ranges, interpolate, spread_picks
from fastsmooth._engine.careful import COSINE, INVERSE_DF
from fastsmooth._engine.problem import read_only
from fastsmooth._engine.runtime import Floats, OutFloats, OutTable
from fastsmooth._io.presentation import At

ShapesAt = Callable[[Floats, bool], OutTable]  # as `Shapes.at`, with the smoother's own widths

_FIRST_STEPS = 16
_LONGEST_ARC = 0.1  # radians; chords then miss 1% of the path, or up to 10% where h zigzags
_MOST_STEPS, _MOST_HALVINGS = 1 << 12, 40  # beyond the first, a sample of the steps stands for all
_FEWEST_SITES = 16  # in a step; among fewer, each point is worked out for itself
_WIDEST_ANGLE, _INTERPOLATION = 0.8, 0.005  # the second bounds the error in the inverse_df


def _across(shapes_at: ShapesAt, lefts: Floats, rights: Floats) -> tuple[Floats, Floats]:
    """For steps in increasing order: the inverse_df at each end, and the angle between them."""
    points, places = np.unique([lefts, rights], return_inverse=True)
    shapes, places = shapes_at(read_only(points), True), places.reshape(2, -1)
    return shapes[INVERSE_DF, places], np.arccos(shapes[COSINE, places[1]].clip(-1, 1))


def length_of_path(x: Floats, shapes_at: ShapesAt) -> float:
    """A jump counts as its angle, and a stretch with no fit as a right angle."""
    marks = np.unique(x[np.linspace(0, len(x) - 1, _FIRST_STEPS + 1).astype(int)])
    lefts, rights, length, repeats = marks[:-1], marks[1:], 0.0, 1.0
    for halvings in range(_MOST_HALVINGS, -1, -1):
        if not len(lefts):
            break
        ends, angles = _across(shapes_at, lefts, rights)
        angles = np.nan_to_num(angles) + math.pi / 4 * np.isnan(ends).sum(axis=0) % (math.pi / 2)
        firsts, stops = x.searchsorted(lefts, "right"), x.searchsorted(rights)
        middles = np.where(firsts < stops, x[(firsts + stops - 1) // 2], lefts / 2 + rights / 2)
        long = (angles > _LONGEST_ARC) | (np.isnan(ends[0]) & (firsts < stops))
        long &= (lefts < middles) & (middles < rights) & (halvings > 0)
        length += repeats * angles[~long].sum()
        if len(kept := np.flatnonzero(long)) > _MOST_STEPS:
            sample = np.unique(spread_picks(len(kept), _MOST_STEPS))
            kept, repeats = kept[sample], repeats * len(kept) / len(sample)
        cuts = np.column_stack([lefts[kept], middles[kept], rights[kept]])
        lefts, rights = cuts[:, :2].ravel(), cuts[:, 1:].ravel()
    return length


def _inverse_df_table(x: Floats, points: Floats, shapes_at: ShapesAt) -> tuple[Floats, OutFloats]:
    """Places and values to interpolate between, for these sorted points.

    The steps are cut at sites, and so a point's value does not depend on the other points.
    """
    stride, places, values = 1 << (len(x) // _FIRST_STEPS).bit_length(), [], []
    steps = np.arange(-(-(len(x) - 1) // stride))
    starts, stops = [0], [len(points)]  # of the runs of points that are not interpolated
    while (stride := stride // 2) >= _FEWEST_SITES and len(steps):
        steps = (2 * steps[:, None] + np.arange(2)).ravel()
        ends = x[np.minimum(stride * np.array([steps, steps + 1]), len(x) - 1)]
        firsts, lasts = points.searchsorted(ends[0]), points.searchsorted(ends[1])
        needed = firsts < lasts
        steps, ends, firsts, lasts = steps[needed], ends[:, needed], firsts[needed], lasts[needed]
        found, angles = _across(shapes_at, *ends)
        short = (angles <= _WIDEST_ANGLE) & (angles**2 * found.max(axis=0) <= _INTERPOLATION)
        places.append(ends[:, short].ravel())
        values.append(found[:, short].ravel())
        starts, stops, steps = [*starts, *lasts[short]], [*stops, *firsts[short]], steps[~short]
    rest = read_only(np.unique(points[concatenated_ranges(np.sort(starts), np.sort(stops))]))
    table, firsts = np.unique(np.concatenate([rest, *places]), return_index=True)
    return table, np.concatenate([shapes_at(rest, False)[INVERSE_DF], *values])[firsts]


def inverse_df_at(cache: SampleCache, at: At, shapes_at: ShapesAt) -> OutFloats:
    """At any points, or 1 where there is no fit."""
    out, ordered = cache.order_points(at)
    if len(ordered.x):
        places, values = _inverse_df_table(cache.sites.rows.x, ordered.x, shapes_at)
        interpolate(cache.sample.points(at), places, np.nan_to_num(values, nan=1), out)
    return out
