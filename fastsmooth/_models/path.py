"""Following the path of ℓ/‖ℓ‖ along sorted sites, in steps as long as its turning allows.

As the point moves along x, ℓ/‖ℓ‖ traces a path on the unit sphere. A simultaneous band needs that
path's length, for the tube formula of Sun and Loader (1994). Where the path is short, ℓ changes
little, so the inverse df can be interpolated.
"""

import math
from collections.abc import Callable

import numpy as np

from fastsmooth._core.cache import SampleCache
from fastsmooth._engine.arrays import concatenated_ranges, interpolate, spread_picks
from fastsmooth._engine.careful import COSINE, INVERSE_DF
from fastsmooth._engine.problem import read_only
from fastsmooth._engine.runtime import Floats, OutFloats, OutTable
from fastsmooth._io.presentation import At

ShapesAt = Callable[[Floats, bool], OutTable]  # This is `Shapes.at`, with the widths supplied.

_FIRST_STEPS = 16  # The sites are first cut into about this many steps, which are then halved.
_LONGEST_ARC = 0.1  # Steps of this many radians miss 1% of the path, or up to 10% where h zigzags.
_MOST_STEPS = 1 << 12  # If more steps need halving, a sample of this many stands for them all.
_MOST_HALVINGS = 40  # A step that is still long after this many holds a jump.
_FEWEST_SITES = 16  # A step of fewer sites is not interpolated, and its points are worked out.
# A step is interpolated up to this angle, if angle²·(inverse df), which bounds the error, is small.
_WIDEST_ANGLE, _MOST_INTERPOLATION_ERROR = 0.8, 0.005


def _across(shapes_at: ShapesAt, lefts: Floats, rights: Floats) -> tuple[Floats, Floats]:
    """Return the inverse df at both ends of each step, and the angle between the ends' ℓ.

    The steps must be in increasing order, and must not overlap.
    """
    points, places = np.unique([lefts, rights], return_inverse=True)
    shapes, places = shapes_at(read_only(points), True), places.reshape(2, -1)
    return shapes[INVERSE_DF, places], np.arccos(shapes[COSINE, places[1]].clip(-1, 1))


def length_of_path(x: Floats, shapes_at: ShapesAt) -> float:
    """Return the path's length in radians, over the range of the sites' x.

    A jump counts as its angle, and a stretch with no fit as a right angle, half at each end.
    """
    marks = np.unique(x[np.linspace(0, len(x) - 1, _FIRST_STEPS + 1).astype(int)])
    lefts, rights, length, stands_for = marks[:-1], marks[1:], 0.0, 1.0
    for halvings in range(_MOST_HALVINGS, -1, -1):
        if not len(lefts):
            break
        ends, angles = _across(shapes_at, lefts, rights)
        has_no_fit = np.isnan(ends)
        angles = np.nan_to_num(angles) + math.pi / 4 * (has_no_fit[0] != has_no_fit[1])
        # A step is cut at its middle site, or halfway if it holds none.
        firsts, stops = x.searchsorted(lefts, "right"), x.searchsorted(rights)
        middles = np.where(firsts < stops, x[(firsts + stops - 1) // 2], lefts / 2 + rights / 2)
        long = (angles > _LONGEST_ARC) | (has_no_fit[0] & (firsts < stops))
        long &= (lefts < middles) & (middles < rights) & (halvings > 0)
        length += stands_for * angles[~long].sum()
        if len(kept := np.flatnonzero(long)) > _MOST_STEPS:
            sample = np.unique(spread_picks(len(kept), _MOST_STEPS))
            kept, stands_for = kept[sample], stands_for * len(kept) / len(sample)
        cuts = np.column_stack([lefts[kept], middles[kept], rights[kept]])
        lefts, rights = cuts[:, :2].ravel(), cuts[:, 1:].ravel()
    return length


def _inverse_df_table(x: Floats, points: Floats, shapes_at: ShapesAt) -> tuple[Floats, OutFloats]:
    """Return increasing places and their inverse df, to interpolate at these sorted points.

    Step j runs from site j·stride to site (j + 1)·stride. Steps that hold a point are halved until
    they are short. They are cut at sites, so a point's value does not depend on the other points.
    """
    stride, places, values = 1 << (len(x) // _FIRST_STEPS).bit_length(), [], []
    steps = np.arange(math.ceil((len(x) - 1) / stride))
    starts, stops = [0], [len(points)]  # These bound the runs of points that are not interpolated.
    while (stride := stride // 2) >= _FEWEST_SITES and len(steps):
        steps = (2 * steps[:, None] + np.arange(2)).ravel()
        ends = x[np.minimum(stride * np.array([steps, steps + 1]), len(x) - 1)]
        firsts, lasts = points.searchsorted(ends[0]), points.searchsorted(ends[1])
        needed = firsts < lasts
        steps, ends, firsts, lasts = steps[needed], ends[:, needed], firsts[needed], lasts[needed]
        found, angles = _across(shapes_at, *ends)
        errors = angles**2 * found.max(axis=0)
        short = (angles <= _WIDEST_ANGLE) & (errors <= _MOST_INTERPOLATION_ERROR)
        places.append(ends[:, short].ravel())
        values.append(found[:, short].ravel())
        starts, stops, steps = [*starts, *lasts[short]], [*stops, *firsts[short]], steps[~short]
    rest = read_only(np.unique(points[concatenated_ranges(np.sort(starts), np.sort(stops))]))
    table, firsts = np.unique(np.concatenate([rest, *places]), return_index=True)
    return table, np.concatenate([shapes_at(rest, False)[INVERSE_DF], *values])[firsts]


def inverse_df_at(cache: SampleCache, at: At, shapes_at: ShapesAt) -> OutFloats:
    """Return the inverse df at any points, or 1 where there is no fit."""
    out, ordered = cache.order_points(at)
    if len(ordered.x):
        places, values = _inverse_df_table(cache.sites.rows.x, ordered.x, shapes_at)
        interpolate(cache.sample.points(at), places, np.nan_to_num(values, nan=1), out)
    return out
