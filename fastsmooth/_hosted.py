"""The fit of one group for a plotting library, which has already turned its data into numbers."""

from typing import Any

import numpy as np

from fastsmooth._api.fit import Fit
from fastsmooth._io.durations import as_duration, nanoseconds_in, nanoseconds_of
from fastsmooth._smoothers.local_polynomial.public import LocalPolynomial


def _in_days(length: Any, name: str) -> Any:
    """Both libraries count dates in days. Anything but a duration is left as it is."""
    duration = None if length is None or callable(length) else as_duration(length, name)
    return length if duration is None else float(nanoseconds_of(duration) / nanoseconds_in("D"))


def smoother_for(options: dict[str, Any]) -> LocalPolynomial:
    lengths = {name: _in_days(options[name], name) for name in ("h", "period") if name in options}
    return LocalPolynomial(**options | lengths)


def fit_group(smoother: LocalPolynomial, data: Any, x: str, y: str) -> tuple[Fit, Any] | None:
    """Return the fit of a frame's rows and the range of their x, or None if that is no range.

    An infinite value is missing, as a logarithmic scale makes one of 0.
    """
    names = [x, y, "weight"] if "weight" in data else [x, y]
    columns = [data[name].to_numpy(float, na_value=np.nan) for name in names]
    is_usable = np.logical_and.reduce([*map(np.isfinite, columns), *(w != 0 for w in columns[2:])])
    places, values, *weights = columns if is_usable.all() else (c[is_usable] for c in columns)
    ends = places.min(initial=np.inf), places.max(initial=-np.inf)
    if not ends[0] < ends[1]:
        return None
    return smoother.fit(places, values, weights=weights[0] if weights else None), ends
