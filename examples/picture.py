"""Draw the README's picture: a million rows, the automatic fit, and two kinds of interval.

Install the `plot` extra, and give a folder for the picture.
"""

import sys
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

import fastsmooth as fs

rng = np.random.default_rng(0)
x = rng.random(1_000_000)
x = np.where(x > 0.6, x + 0.1, x)  # a gap
skewed = (rng.gamma(9, size=len(x)) - 9) / 3
y = np.sin(9 * x) + (0.12 + 0.3 * x) * skewed

_, (few, many) = plt.subplots(1, 2, figsize=(10, 3.3), sharey=True, layout="constrained")
fs.LocalPolynomial().fit(x[:300], y[:300]).plot(few).set(title="300 rows")
fs.LocalPolynomial().fit(x, y).plot(many, kind="prediction").set(title="A million rows", ylabel="")
few.set(ylim=(-2, 3))
for ax in few, many:
    ax.legend(loc="upper left", frameon=False)
plt.savefig(Path(sys.argv[1] if len(sys.argv) > 1 else ".") / "picture.png", dpi=100)
