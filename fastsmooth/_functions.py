"""Arrays in, array out."""

from fastsmooth._engine.problem import Target
from fastsmooth._inputs import Data, as_bandwidth, as_kernel, as_order, as_points
from fastsmooth._local_polynomial import estimate, leverages


def locpoly(x, y, h, *, degree=1, deriv=0, at=None, kernel="gaussian", weights=None):
    degree = as_order(degree, "degree", 3)
    target = Target(degree, as_order(deriv, "deriv", degree), False)
    h, kernel, data = as_bandwidth(h), as_kernel(kernel), Data(x, y, weights)
    points, scalar = (data.rows.x, False) if at is None else as_points(at)
    values = estimate(data, points, h, kernel, target)
    return values.item() if scalar else values


def loclin(x, y, h, *, at=None, kernel="gaussian", weights=None):
    return locpoly(x, y, h, degree=1, at=at, kernel=kernel, weights=weights)


def nadaraya_watson(x, y, h, *, at=None, kernel="gaussian", weights=None):
    return locpoly(x, y, h, degree=0, at=at, kernel=kernel, weights=weights)


def leverage(x, h, *, degree=1, kernel="gaussian", weights=None):
    degree = as_order(degree, "degree", 3)
    return leverages(Data(x, x, weights), as_bandwidth(h), as_kernel(kernel), degree)
