"""Settings under which a hundred rows take the routes that a million would."""

import contextlib
import math
from unittest import mock

from fastsmooth._engine.gaussian import plans
from fastsmooth._engine.sweep import in_order
from fastsmooth._smoothers.local_polynomial.condensed import curves, refining, sources
from fastsmooth._smoothers.local_polynomial.routes import estimates


@contextlib.contextmanager
def as_if_wide():
    """No window counts as narrow, so the cells and the sweep get them all."""
    with (
        mock.patch.object(in_order, "is_narrow", return_value=False),
        mock.patch.object(estimates, "_FEW_PAIRS", (0, 0)),
    ):
        yield


@contextlib.contextmanager
def condensing(with_cells=True):
    """Nothing falls back on sorting all the rows, as on Dask."""
    limits = sources.Limits(leaves=1000, raw_rows=math.inf, work=math.inf)
    with contextlib.ExitStack() as stack:
        for patch in (
            mock.patch.multiple(sources, FEW_ROWS_TO_SORT=1, _LEAST_PICKS=40, _MOSTLY_HOLES=100),
            mock.patch.multiple(estimates, _FEW_ROWS=0),
            mock.patch.multiple(refining, FEW_ROWS_TO_SORT=1),
            mock.patch.multiple(plans, _LEAST_ROWS=0.2, _LEAST_LEAVES=4, _MOST_RAW_LEAF=6),
            mock.patch.multiple(curves, _FEW_POINTS=(8, 8), _POINTS_PER_PANEL=(3, 3)),
            mock.patch.object(sources.InMemoryRows, "limits", limits),
        ):
            stack.enter_context(patch)
        if not with_cells:
            stack.enter_context(mock.patch.object(sources, "place_cells", return_value=None))
        yield
