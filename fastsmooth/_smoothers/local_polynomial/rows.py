"""What needs the weights ℓ_i of single rows: the matrix, its shape, and leaving a row out."""

from typing import Any

from fastsmooth._core.sample import Data
from fastsmooth._core.scores import scoring_target
from fastsmooth._engine.careful import Shapes, may_hold_degree
from fastsmooth._engine.ordering import Sites
from fastsmooth._engine.problem import Target
from fastsmooth._engine.runtime import Flags, Floats, OutFloats
from fastsmooth._engine.sweep import errors_left_out
from fastsmooth._models.matrices import outline_at
from fastsmooth._models.path import ShapesAt
from fastsmooth._smoothers.local_polynomial.estimates import Form


def refit_rows(data: Data, chosen: Flags, h: float, form: Form, errors: OutFloats) -> None:
    """Set the errors when left out of the rows of high leverage, and of any others that need it."""
    if not (chosen.any() or data.has_sorted_some):
        return  # the cells gave every leverage, so none is needed
    (sites, ordered), window = data.in_order(), form.window(h)
    if window.radius <= sites.near_tie_reach:
        chosen = chosen.copy()
        needed = may_hold_degree(sites, ordered.x, window.radius, form.degree)
        chosen[ordered.places(len(chosen))] |= needed
    if len(rows := chosen.nonzero()[0]):
        rows = rows[data.rows.x[rows].argsort()]
        x, target = data.rows.x[rows], scoring_target(degree=form.degree)
        scaled = errors_left_out(sites, x, form.widths(sites, x, h), window, target)
        errors[rows] = scaled / data.check().y_scale


def matrix(data: Data, points: Floats, h: float, form: Form) -> Any:
    """ℓ at each point, as the rows of a sparse array."""
    outline, sites = outline_at(data, points), data.in_order()[0]
    return outline.fill_windows(
        sites, form.widths(sites, outline.x, h), form.window(h), form.degree
    )


def shapes_of(sites: Sites, h: float, form: Form, target: Target) -> ShapesAt:
    shapes = Shapes(sites, form.window(h), target)
    return lambda points, cosines: shapes.at(points, form.widths(sites, points, h), cosines)
