"""A local polynomial for each of a batch of small groups."""

import numpy as np

from fastsmooth._engine.groups import (
    Batch,
    Fitted,
    GroupChoices,
    blank_unfilled,
    choose_in_groups,
    fit_local,
)
from fastsmooth._engine.problem import ABSENT, Target, read_only
from fastsmooth._engine.runtime import Flags
from fastsmooth._io.axis import Axis, TimeAxis
from fastsmooth._selection.automatic.bundles import ENOUGH_BUNDLES
from fastsmooth._selection.automatic.cycles import leftover_period
from fastsmooth._smoothers.local_polynomial.form import Form
from fastsmooth._smoothers.local_polynomial.varying import Bandwidth


def given_in_groups(form: Form, deriv: int, h: Bandwidth, batch: Batch) -> Fitted:
    bandwidths, window = (
        (ABSENT, form.window(h)) if isinstance(h, float) else (h(batch.points), form.window(1.0))
    )
    found = fit_local(batch, bandwidths, window, Target(form.degree, deriv))
    if form.is_cut:  # Its holes have a rule of their own.
        return Fitted(found.values, np.append(found.unsettled, batch.groups_of(batch.holes)))
    return blank_unfilled(batch, bandwidths, window, form.deviation, form.degree, found)


def _needs_more(batch: Batch, choices: GroupChoices) -> Flags:
    """Return which groups have no choice yet, have a cycle to follow, or may need a bridge."""
    starts, stops = (
        batch.bounds.rows[:-1].tolist(),
        (batch.bounds.rows[:-1] + choices.sizes).tolist(),
    )
    errors = [choices.scaled_errors[start:stop] for start, stop in zip(starts, stops, strict=True)]
    needs_more = np.isnan(choices.typical) | [bool(leftover_period(each)) for each in errors]
    if batch.points is not batch.rows.x:  # Otherwise no point is in a gap.
        may_be_in_gap = np.full(batch.groups, not len(batch.holes))
        may_be_in_gap[batch.groups_of(batch.holes)] = True
        needs_more |= may_be_in_gap & (choices.bridges > 0)
    return np.asarray(needs_more)


def _are_binary(batch: Batch) -> Flags:
    """Return which groups have a y of both 0 and 1, and nothing else."""
    y, starts = batch.rows.y, batch.bounds.rows[:-1]
    zeros, ones = (np.add.reduceat(y == value, starts) for value in (0, 1))
    return np.asarray((zeros + ones == np.diff(batch.bounds.rows)) & (zeros > 0) & (ones > 0))


def automatic_in_groups(
    form: Form, deriv: int, axis: Axis | TimeAxis, may_be_binomial: bool, batch: Batch
) -> Fitted:
    """Fit each group with its own profile. A derivative has another, but the curve's holes."""
    is_binary = _are_binary(batch) & may_be_binomial
    if is_binary.all():
        return Fitted(np.empty(len(batch.points)), np.arange(batch.groups))
    of_curve = own = choose_in_groups(batch, form.shape, 0, ENOUGH_BUNDLES - 1)
    if deriv:
        own = choose_in_groups(batch, form.shape, deriv, ENOUGH_BUNDLES - 1)
    unsettled, factors = (
        np.flatnonzero(_needs_more(batch, of_curve) | is_binary),
        np.ones(batch.groups),
    )
    if len(unsettled) == batch.groups:
        return Fitted(np.empty(len(batch.points)), unsettled)
    if isinstance(axis, TimeAxis):  # A group alone has its typical h rounded to a duration.
        typical = np.nan_to_num(of_curve.typical, nan=1).tolist()
        factors[:] = [axis.measure_length(axis.length(h), "h") / h for h in typical]
    factors, window = factors.repeat(np.diff(batch.bounds.points)), form.window(1.0)
    found = fit_local(
        batch, read_only(own.bandwidths * factors), window, Target(form.degree, deriv)
    )
    values, more = blank_unfilled(
        batch, of_curve.bandwidths * factors, window, form.deviation, form.degree, found
    )
    return Fitted(values, np.append(unsettled, more))
