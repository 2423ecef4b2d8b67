"""A stat for `seaborn.objects`. It needs the extra `seaborn`."""

from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np

from fastsmooth._hosted import fit_group, smoother_for
from fastsmooth._inference.intervals import KINDS
from fastsmooth._io.arguments import as_choice, as_level, as_whole
from fastsmooth._io.extras import needs_extra

with needs_extra("seaborn"):
    import pandas
    from seaborn.objects import Stat

__all__ = ["Smooth"]

_MOST_POINTS = 10**6


@dataclass
class Smooth(Stat):  # type: ignore[misc]
    """A local polynomial for each group: its curve for `Line`, and its interval for `Band`.

    The fit is made on the plot's scales, and takes any `weight` variable. A group with fewer than
    two distinct x draws nothing.

    Parameters
    ----------
    h : float, duration or callable, optional
        As in `fastsmooth.LocalPolynomial`, on the scale of the plot, where dates count in days.
    degree, kernel, family, period, side : optional
        As in `fastsmooth.LocalPolynomial`.
    level, kind : optional
        As in `Fit.interval`. A level of None gives only the curve, which is quicker for `Line`.
    gridsize : int, optional
        How many points to draw.

    Examples
    --------
    >>> import seaborn.objects as so
    >>> from fastsmooth.seaborn import Smooth
    >>> plot = so.Plot(x=range(9), y=[0, 3, 1, 6, 4, 5, 9, 7, 8])
    >>> plot = plot.add(so.Line(), Smooth()).add(so.Band(), Smooth(level=0.9))
    """

    h: Any = None
    degree: int = 1
    kernel: str = "gaussian"
    _: KW_ONLY
    family: str | None = None
    period: Any = None
    side: str = "both"
    level: float | None = 0.95
    kind: str = "pointwise"
    gridsize: int = 200

    def __post_init__(self) -> None:
        """Refuse a mistake now, as seaborn would only meet it while drawing."""
        self._smoother()
        if self.level is not None:
            as_level(self.level)
        as_choice(self.kind, "kind", KINDS)
        as_whole(self.gridsize, "gridsize", 2, _MOST_POINTS)

    def _smoother(self) -> Any:
        names = "h", "degree", "kernel", "family", "period", "side"
        return smoother_for({name: getattr(self, name) for name in names})

    def _of_group(self, data: Any, along: str, across: str) -> Any:
        names = along, across, f"{across}min", f"{across}max"
        if not (found := fit_group(self._smoother(), data, along, across)):
            return pandas.DataFrame(columns=names, dtype=float)
        fit, (low, high) = found
        points = np.linspace(low, high, self.gridsize)
        columns = [points, fit.predict(points)]
        if self.level is not None:
            columns += fit.interval(points, level=self.level, kind=self.kind)
        return pandas.DataFrame(dict(zip(names, columns, strict=False)))

    def __call__(self, data: Any, groupby: Any, orient: str, scales: Any) -> Any:
        return groupby.apply(data, self._of_group, orient, "y" if orient == "x" else "x")
