"""A noisy curve, and a smoother of each kind that suits it."""

import numpy as np

import fastsmooth as fs

RNG = np.random.default_rng(0)
X, W = RNG.random(400), RNG.uniform(0.5, 2, 400)
Y = np.sin(6 * X) + (0.1 + X) * RNG.normal(size=400)
CONTINUOUS = [
    fs.LocalPolynomial(0.05),
    fs.LocalPolynomial(0.2, 0, "triangular"),
    fs.LocalPolynomial(0.004, 1, "epanechnikov", 12, bridge_gaps=True),
    fs.Lowess(0.3, iterations=0),
    fs.Spline(7),
]
SMOOTHERS = [*CONTINUOUS, fs.Lowess(0.3, 2), fs.NearestNeighbors(25), fs.Regressogram(9)]
