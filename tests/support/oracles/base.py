"""What the oracles of the regressogram, k-NN, LOWESS and the spline share.

An oracle's `row` gives ℓ at a point, as Decimals, or None where the curve is NaN.
"""

from decimal import Decimal

import numpy as np

from tests.support.oracles.arithmetic import decimals, slack


def normalised(weights):
    return weights / weights.sum() if weights.any() else None


class Oracle:
    def __init__(self, smoother, x, y, w):
        self.smoother, self.x, self.y = smoother, x, y
        self.xs, self.ys, self.ws = decimals(x), decimals(y), decimals(w)
        self.doubt = 0.0  # of the weights, where they come from residuals in float64

    def others(self, i):
        return (np.arange(len(self.x)) != i).astype(object)

    def kth(self, point, k):
        distances = abs(self.xs - Decimal(point))
        radius = np.sort(distances)[k - 1]
        return distances, radius, Decimal(slack(point, float(radius)))

    def nearest(self, i, weights):
        distances, weights = abs(self.xs - self.xs[i]), weights * self.others(i)
        least = distances[weights > 0].min()
        return normalised(weights * (distances <= least + Decimal(slack(self.x[i], float(least)))))

    def without(self, i):
        row = self.row(self.x[i], self.others(i))
        return self.nearest(i, self.ws) if row is None else row

    def near(self, point, row):
        """The y that the tolerance at a point is measured in."""
        return self.y[row != 0]
