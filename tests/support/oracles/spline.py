"""The regression spline by its definition."""

from decimal import Decimal
from itertools import pairwise

import numpy as np

from tests.support.oracles.arithmetic import decimals, inverse
from tests.support.oracles.base import Oracle


class Spline(Oracle):
    """In truncated powers, with a weight of 1e-250 on ∫ f″²."""

    def __init__(self, *args, knots):
        super().__init__(*args)
        self.low, self.range = self.xs.min(), self.xs.max() - self.xs.min()
        self.knots = (decimals(knots) - self.low) / self.range
        self.design = np.array([*map(self.basis, self.x)]).T
        gram, ends = (self.design * self.ws) @ self.design.T, [0, *self.knots, 1]
        for a, b in pairwise(ends):
            left, right = (
                np.array([0, 0, 2, 6 * t, *(6 * max(t - k, 0) for k in self.knots)], object)
                for t in (a, b)
            )
            bends = (
                np.outer(left, left) + np.outer(right, right) + np.outer(left + right, left + right)
            )
            gram = gram + bends * (Decimal(b - a) * Decimal("1e-250") * self.ws.max())
        self.hat = inverse(gram) @ (self.design * self.ws)

    def basis(self, point):
        t = (Decimal(point) - self.low) / self.range
        return np.array([Decimal(1), t, t * t, t**3, *(max(t - k, 0) ** 3 for k in self.knots)])

    def row(self, point):
        return self.basis(point) @ self.hat if self.x.min() <= point <= self.x.max() else None

    def without(self, i):
        if len(np.unique(np.delete(self.x, i))) == 1 and self.x[i] != self.x[i - 1]:
            return self.nearest(i, self.ws)
        row = self.row(self.x[i]) * self.others(i)
        return row / row.sum()

    def near(self, point, row):
        return self.y
