"""LOWESS by its definition."""

from decimal import Decimal

import numpy as np

from tests.support.oracles.arithmetic import EPS, distinct, inverse
from tests.support.oracles.base import Oracle


class Lowess(Oracle):
    def __init__(self, *args):
        super().__init__(*args)
        n, roots = len(self.x), np.array([w.sqrt() for w in self.ws])
        self.k, self.stages = min(max(int(self.smoother.span * n + 1e-7), 2), n), [self.ws]
        for _ in range(self.smoother.iterations):
            sizes = roots * abs(self.ys - [self.row(point) @ self.ys for point in self.x])
            cutoff = 3 * (np.sort(sizes)[n // 2] + np.sort(sizes)[(n - 1) // 2])
            if cutoff <= max(sizes.sum() / n / 10**7, abs(roots * self.ys).max() / 10**13):
                break
            self.doubt += 1e4 * EPS * float(abs(roots * self.ys).max() / cutoff)
            self.stages.append(self.ws * (1 - np.minimum(sizes / cutoff, 1) ** 2) ** 2)

    def window(self, point):
        """The kernel, the weights of the last iteration that has any there, and the degree."""
        distances, h, near = self.kth(point, self.k)
        kernel, degree = (distances <= h + near).astype(object), 0
        if (inside := distances < h - near).any():
            kernel, degree = inside * (1 - (distances / h) ** 3) ** 3, self.smoother.degree
        return kernel, next(w for w in self.stages[::-1] if (w * kernel).any()), degree

    def row(self, point, kept=1):
        kernel, w, degree = self.window(point)
        if not (weights := kernel * w * kept).any():
            return None
        offsets, size = self.xs - Decimal(point), distinct(self.x[weights > 0], degree + 1)
        design = np.array([[d**j if j else Decimal(1) for d in offsets] for j in range(size)])
        return inverse((design * weights) @ design.T)[0] @ (design * weights)

    def without(self, i):
        row = self.row(self.x[i], self.others(i))
        if row is not None:
            return row
        stage = next(j for j, w in enumerate(self.stages) if w is self.window(self.x[i])[1])
        latest = self.stages[stage]
        for later in self.stages[stage + 1 :]:
            latest = np.where(later > 0, later, latest)
        return self.nearest(i, latest)

    def near(self, point, row):
        distances, h, _ = self.kth(point, self.k)
        return self.y if len(self.stages) > 1 else self.y[distances <= 2 * h]
