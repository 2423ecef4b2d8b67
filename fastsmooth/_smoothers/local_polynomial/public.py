"""The class that describes a local polynomial."""

from dataclasses import dataclass
from typing import Any

from fastsmooth._api.description import Recipe
from fastsmooth._api.smoother import Smoother
from fastsmooth._core.families import FAMILIES, HIGHEST_WITH_FAMILY
from fastsmooth._io.arguments import (
    as_bandwidth,
    as_choice,
    as_count,
    as_degree,
    as_flag,
    as_kernel,
    as_whole,
)
from fastsmooth._smoothers.local_polynomial.automatic import Profile
from fastsmooth._smoothers.local_polynomial.bandwidths import read_h
from fastsmooth._smoothers.local_polynomial.estimator import LocalEstimator
from fastsmooth._smoothers.local_polynomial.form import SIDES
from fastsmooth.kernels import Kernel
lazy from fastsmooth._smoothers.local_polynomial.on_dask.estimator import GaussianOnDask

# A repr leaves these out while they have their defaults.
_QUIET = frozendict(profile=None, bounded=None, family=None, period=None, side="both")
_RECIPE = Recipe(LocalEstimator, on_dask=lambda: GaussianOnDask)


@dataclass(frozen=True, init=False)
class LocalPolynomial(Smoother, recipe=_RECIPE):
    """A local polynomial smoother: an immutable description that `fit` and `select` apply to data.

    Parameters
    ----------
    h : float, duration, array_like or callable, optional
        The bandwidth, as in `locpoly`. With None, `fit` chooses it.
    degree : int, optional
        As in `locpoly`.
    kernel : str or Kernel, optional
        As in `locpoly`.
    min_neighbors : int, optional
        Widens the kernel where x is sparse, so that its standard deviation at a point is at least
        half the distance to the `min_neighbors`-th nearest distinct x, in units of h. None means 0,
        except that `fit` chooses it along with h for several columns or `bridge_gaps`. If it is
        given, `fit` chooses a single h. It must be None or 0 if h varies.
    bridge_gaps : bool, optional
        Makes the curve a straight line across each gap in x that is wider than three of the
        kernel's standard deviations, or than a tenth of the range. It is for one column of x, and a
        single h.
    profile : optional
        How the bandwidth varies along x, as a multiple of h. The automatic fit sets it in
        `fit.smoother`, which therefore reproduces that fit.
    bounded : bool, optional
        Keeps a surface in several columns within the range of the y nearby, and makes it NaN far
        from the rows. None means False, except that the automatic fit turns it on.
    family : {"normal", "binomial", "poisson"}, optional
        As in `locpoly`.
    period : float or duration, optional
        As in `locpoly`.
    side : {"both", "past", "future"}, optional
        As in `locpoly`.

    Examples
    --------
    >>> import fastsmooth as fs
    >>> fit = fs.LocalPolynomial(2.0, degree=0, kernel="boxcar").fit([1, 2, 3, 4], [0, 3, 0, 6])
    >>> fit.fitted.round(6), round(fit.loocv, 6)
    (array([1.5, 1. , 3. , 3. ]), 18.5625)
    """

    h: Any
    degree: int
    kernel: str
    min_neighbors: int | None
    bridge_gaps: bool
    profile: Profile | None
    bounded: bool | None
    family: str | None
    period: Any
    side: str

    def __init__(
        self,
        h: Any = None,
        degree: int = 1,
        kernel: str | Kernel = "gaussian",
        min_neighbors: int | None = None,
        *,
        bridge_gaps: bool = False,
        profile: Profile | None = None,
        bounded: bool | None = None,
        family: str | None = None,
        period: Any = None,
        side: str = "both",
    ) -> None:
        if not (profile is None or isinstance(profile, Profile)):
            raise TypeError(
                f"profile must be that of an automatic fit's smoother, or None, got {profile!r}"
            )
        if min_neighbors is not None:
            min_neighbors = as_count(min_neighbors, "min_neighbors")
        vars(self).update(
            h=read_h(h),
            degree=as_degree(degree),
            kernel=as_kernel(kernel).name,
            min_neighbors=min_neighbors,
            bridge_gaps=as_flag(bridge_gaps, "bridge_gaps"),
            profile=profile,
            bounded=None if bounded is None else as_flag(bounded, "bounded"),
            family=None if family is None else as_choice(family, "family", FAMILIES),
            period=None if period is None else as_bandwidth(period, "period"),
            side=as_choice(side, "side", SIDES),
        )
        if period is not None and side != "both":
            raise ValueError(
                f"side={side!r} cannot go with period, as a circle has no past; leave one out"
            )
        if (period is not None or side != "both") and (min_neighbors or bridge_gaps):
            raise ValueError(
                "min_neighbors and bridge_gaps cannot go with period or side; leave them out, and "
                "give h as a function to widen the kernel where x is sparse"
            )
        if family and FAMILIES[family]:
            as_whole(degree, "degree", 0, HIGHEST_WITH_FAMILY, f" for family={family!r}")
        if profile and (callable(h) or min_neighbors or bridge_gaps):
            raise ValueError(
                "a profile cannot go with a function h, min_neighbors or bridge_gaps; "
                "set profile=None"
            )
        if callable(h) and (min_neighbors or bridge_gaps):
            option = f"min_neighbors={min_neighbors}" if min_neighbors else "bridge_gaps=True"
            raise ValueError(
                f"{option} needs a fixed h, got a function; leave it out, and let the function "
                "widen the kernel where x is sparse"
            )

    def __repr__(self) -> str:
        shown = {
            name: value
            for name, value in vars(self).items()
            if name not in _QUIET or value != _QUIET[name]
        }
        return f"{type(self).__name__}({', '.join(f'{k}={v!r}' for k, v in shown.items())})"
