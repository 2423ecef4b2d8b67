"""The regressogram by its definition."""

import numpy as np

from tests.support.oracles.arithmetic import slack
from tests.support.oracles.base import Oracle, normalised


class Bins(Oracle):
    def __init__(self, *args):
        super().__init__(*args)
        self.edges = np.linspace(self.x.min(), self.x.max(), self.smoother.bins + 1)
        self.bins = np.array([*map(self.bin_of, self.x)])

    def bin_of(self, point):
        widths = np.diff(self.edges)
        slacks = np.array([*map(slack, self.edges, [widths[0], *widths], strict=True)])
        reached = np.count_nonzero((self.edges - point <= slacks)[:-1])
        return 0 if point - self.edges[-1] > slacks[-1] else reached

    def row(self, point, kept=1):
        return normalised(self.ws * kept * (self.bins == self.bin_of(point)))
