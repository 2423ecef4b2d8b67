"""A method for plotnine's `geom_smooth`. It needs the extra `plotnine`."""

from typing import Any

import numpy as np

from fastsmooth._hosted import fit_group, smoother_for
from fastsmooth._io.extras import needs_extra

with needs_extra("plotnine"):
    import pandas

__all__ = ["smooth"]


def smooth(data: Any, xseq: Any, params: dict[str, Any]) -> Any:
    """Fit a local polynomial to one group, as `geom_smooth(method=smooth)` asks.

    The fit is made on the plot's scales, where dates count in days, and takes any `weight`
    aesthetic. A group with fewer than two distinct x draws nothing.

    Parameters
    ----------
    data : pandas.DataFrame
        The group's rows.
    xseq : array_like
        The points to draw.
    params : dict
        The layer's parameters. It follows `se` and `level`. `method_args` may hold the options of
        `fastsmooth.LocalPolynomial`, and the `kind` of `Fit.interval`.

    Returns
    -------
    pandas.DataFrame
        The curve as x and y and, with `se`, its standard error and its interval.

    Examples
    --------
    >>> from plotnine import aes, geom_smooth, ggplot
    >>> from plotnine.data import mpg
    >>> from fastsmooth.plotnine import smooth
    >>> plot = ggplot(mpg, aes("displ", "hwy")) + geom_smooth(method=smooth, method_args={"h": 0.5})
    """
    options, points = dict(params["method_args"]), np.asarray(xseq, float)
    kind = options.pop("kind", "pointwise")
    if not (found := fit_group(smoother_for(options), data, "x", "y")):
        return pandas.DataFrame()
    fit = found[0]
    columns = {"x": points, "y": fit.predict(points)}
    if params["se"]:
        lower, upper = fit.interval(points, level=params["level"], kind=kind)
        columns |= {"se": fit.se(points), "ymin": lower, "ymax": upper}
    return pandas.DataFrame(columns)
