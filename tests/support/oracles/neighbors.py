"""k-NN by its definition."""

from decimal import Decimal

import numpy as np

from tests.support.oracles.base import Oracle, normalised


class Neighbors(Oracle):
    def row(self, point, kept=1):
        k = min(self.smoother.k + (np.ndim(kept) > 0), len(self.x))
        distances, radius, near = self.kth(point, k)
        tied, nearer = abs(distances - radius) <= near, distances < radius - near
        share = Decimal(int(k - nearer.sum())) / int(tied.sum())
        return normalised(self.ws * kept * (nearer.astype(object) + share * tied))
