"""The automatic fit's bandwidths for a batch of groups, each of which has a bundle for each x.

A group is left unsettled if its choice needs more: coarser bundles, units, or a count of the
data's copies.
"""

import math
from typing import NamedTuple

import numpy as np

from fastsmooth._engine.automatic.bundle_sums import RECORD_SIZE, add_row
from fastsmooth._engine.automatic.bundles import (
    FIELDS,
    BundleFields,
    fields_in,
    set_fields,
    x_scale_for,
)
from fastsmooth._engine.automatic.dependence import MEASURES_SIZE, fit_dependence, measure_scales
from fastsmooth._engine.automatic.gaps import Shape
from fastsmooth._engine.automatic.knots import bandwidth_at, joined
from fastsmooth._engine.automatic.ladder import (
    MOST_RUNGS,
    PER_DF,
    TAILS,
    Evidence,
    set_choice,
    set_rungs,
)
from fastsmooth._engine.automatic.left_out import fit_ladder
from fastsmooth._engine.automatic.noise import from_replicates
from fastsmooth._engine.automatic.noise_models import FIGURES_SIZE, NoiseModels, noise_models
from fastsmooth._engine.automatic.pilot import Settled, settle
from fastsmooth._engine.automatic.profiles import KNOTS_EACH, Blend, set_profile
from fastsmooth._engine.automatic.workspace import space_size, take
from fastsmooth._engine.groups.batches import Batch
from fastsmooth._engine.problem import Bounds, Rows, rows_between, weight_of
from fastsmooth._engine.runtime.array_types import Floats, Indices, OutFloats
from fastsmooth._engine.runtime.compiling import compiled, helper, inlined
from fastsmooth._engine.runtime.loops import steps
from fastsmooth._engine.runtime.simd import item, put
from fastsmooth._engine.windows.edges import first_near, is_distinct

_LEAST_UNIT = 1e-100  # A group whose y or weights are below this has squares that need scaling.
_OWN_SPACE = 2 * MOST_RUNGS + RECORD_SIZE + FIELDS + 2 * KNOTS_EACH + 8  # This is for each bundle.


class GroupChoices(NamedTuple):
    bandwidths: OutFloats  # There is one for each point.
    typical: OutFloats  # This is each group's median h, or NaN if it is unsettled.
    bridges: Indices  # These are its numbers of gaps to bridge
    sizes: Indices  # and of bundles,
    scaled_errors: OutFloats  # and their errors over their noise start at its first row.


@inlined
def _set_records(rows: Rows, x_scale: float, records: OutFloats) -> int:
    """Sum the rows at each distinct x, and return the number of those."""
    count, last_distinct = 0, 0.0
    for i in steps(len(rows.x)):
        if i == 0 or is_distinct(last_distinct, item(rows.x, i)):
            for at in steps(count * RECORD_SIZE, (count + 1) * RECORD_SIZE):
                put(records, at, 0.0)
            count, last_distinct = count + 1, item(rows.x, i)
        add_row(item(rows.x, i), item(rows.y, i), weight_of(rows, i), x_scale, records, count - 1)
    return count


@inlined
def _may_be_copies(rows: Rows) -> bool:
    """Return whether the counts of equal y, at the x where y differs, have a common factor."""
    copies = 0
    for i in steps(len(rows.x)):
        equal, tied, start = 0, 0, first_near(rows.x, i, item(rows.x, i))
        while start + tied < len(rows.x) and item(rows.x, start + tied) == item(rows.x, i):
            equal, tied = equal + (item(rows.y, start + tied) == item(rows.y, i)), tied + 1
        copies = math.gcd(copies, equal) if equal < tied else copies
        if copies == 1:
            return False
    return True


@helper
def _set_errors(
    bundles: BundleFields,
    rungs: Floats,
    degree: int,
    errors: OutFloats,
    leverages: OutFloats,
    space: OutFloats,
) -> None:
    x, y, w, width = bundles.x, bundles.y, bundles.w, len(rungs)
    fit_ladder(x, y, w, rungs, 0, width, degree, errors, leverages, space)
    for i in steps(len(x)):
        for at in steps(i * width, (i + 1) * width):
            put(errors, at, item(y, i) - item(errors, at))


@inlined
def _evidence(
    bundles: BundleFields, trust: float, models: NoiseModels, figures: OutFloats, space: OutFloats
) -> Evidence:
    measures, space = take(space, MEASURES_SIZE)
    scales = measure_scales(bundles.y, bundles.negligible, measures, space)
    is_dependent = scales > 0 and fit_dependence(
        measures, scales, len(bundles.x), models, figures, space
    )
    return Evidence(trust, figures[: FIGURES_SIZE * is_dependent], figures[:0], PER_DF, TAILS)


@inlined
def _settled(
    bundles: BundleFields,
    evidence: Evidence,
    replicated: Floats,
    blend: Blend,
    of_other: OutFloats,
    space: OutFloats,
) -> tuple[Settled, OutFloats]:
    """Return the pilot and the rest of the space, and set the bandwidths of the blend's degree."""
    m, x = len(bundles.x), bundles.x
    own, rest = take(space, 5 * m)
    settled = Settled(own[:m], own[m : 2 * m], own[2 * m : 3 * m], own[3 * m : 4 * m], own[4 * m :])
    rungs, space = take(rest, set_rungs(x, math.inf, 1.0, rest, rest[MOST_RUNGS:]))
    errors, space = take(space, m * len(rungs))
    leverages, space = take(space, m * len(rungs))
    _set_errors(bundles, rungs, 1, errors, leverages, space)
    settle(bundles, evidence, replicated, rungs, errors, leverages, settled, space)
    if blend.other_degree != 1:
        _set_errors(bundles, rungs, blend.other_degree, errors, leverages, space)
        set_choice(x, evidence, rungs, errors, leverages, settled.variances, of_other, space)
    return settled, rest


@inlined
def _set_bandwidths(
    knots: OutFloats,
    values: OutFloats,
    x_scale: float,
    shape: Shape,
    points: Floats,
    out: OutFloats,
    space: OutFloats,
) -> None:
    """Set h at the points, from deviations at knots in scaled x."""
    for k in steps(len(knots)):
        put(knots, k, item(knots, k) / x_scale)
        put(values, k, item(values, k) / shape.deviation / x_scale)
    curve, k = joined(knots, values, shape.deviation, shape.window.radius, space), 0
    for q in steps(len(points)):
        k = first_near(knots, k, item(points, q))
        put(out, q, bandwidth_at(curve, k, item(points, q)))


@compiled
def _choose_each(
    rows: Rows,
    points: Floats,
    bounds: Bounds,
    x_scales: Floats,
    most_bundles: int,
    shape: Shape,
    blend: Blend,
    models: NoiseModels,
    choices: GroupChoices,
    room: OutFloats,
) -> None:
    for group in steps(len(x_scales)):
        first, x_scale = item(bounds.rows, group), item(x_scales, group)
        own = rows_between(rows, first, item(bounds.rows, group + 1))
        m = _set_records(own, x_scale, room)
        if m > most_bundles:
            continue
        records, space = take(room, m * RECORD_SIZE)
        fields, space = take(space, m * FIELDS)
        bundles = fields_in(fields, x_scale, set_fields(records, x_scale, fields, space))
        replicated, space = take(space, m)
        trust = from_replicates(bundles, 1, replicated)[0]
        if min(bundles.y_unit, bundles.w_unit) < _LEAST_UNIT or (trust and _may_be_copies(own)):
            continue
        figures, space = take(space, FIGURES_SIZE)
        of_other, space = take(space, m)
        evidence = _evidence(bundles, trust, models, figures, space)
        settled, space = _settled(bundles, evidence, replicated, blend, of_other, space)
        for i in steps(m):
            scaled = item(settled.errors, i) / math.sqrt(item(settled.variances, i))
            put(choices.scaled_errors, first + i, scaled)
        knots, space = take(space, KNOTS_EACH * m)
        values, space = take(space, KNOTS_EACH * m)
        count, bridges, typical = set_profile(
            bundles, settled, trust, shape, blend, of_other, knots, values, records, space
        )
        start, stop = item(bounds.points, group), item(bounds.points, group + 1)
        out = choices.bandwidths[start:stop]
        _set_bandwidths(
            knots[:count], values[:count], x_scale, shape, points[start:stop], out, space
        )
        put(choices.typical, group, typical / shape.deviation / x_scale)
        put(choices.bridges, group, bridges)
        put(choices.sizes, group, m)


def choose_in_groups(batch: Batch, shape: Shape, deriv: int, most_bundles: int) -> GroupChoices:
    """Choose for each group that has up to that many distinct x. The others' points get h = 1."""
    x, starts = batch.rows.x, batch.bounds.rows
    x_scales, most = x_scale_for(x[starts[:-1]], x[starts[1:] - 1]), int(np.diff(starts).max())
    bridges, sizes = np.zeros((2, batch.groups), np.int64)
    bandwidths, typical = np.ones(len(batch.points)), np.full(batch.groups, math.nan)
    choices = GroupChoices(bandwidths, typical, bridges, sizes, np.empty(len(x)))
    room = np.empty(space_size(most, MOST_RUNGS) + most * _OWN_SPACE)
    how = most_bundles, shape, Blend.for_target(shape.degree, deriv), noise_models()
    _choose_each(batch.rows, batch.points, batch.bounds, x_scales, *how, choices, room)
    return choices
