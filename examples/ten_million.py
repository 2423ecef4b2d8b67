"""Smooth ten million points, and check the result against the naive formula."""

import time

import numpy as np

import fastsmooth as fs

rng = np.random.default_rng(0)
x = rng.random(10_000_000)
y = np.sin(20 * x) + rng.normal(size=len(x))

for label in "first call, which compiles on a new install", "second call":
    start = time.perf_counter()
    fitted = fs.loclin(x, y, h=0.01)
    print(f"{label}: {time.perf_counter() - start:.3f} s for {len(x):,} points")

sampled = [x.argmin(), x.argmax(), *rng.integers(len(x), size=8)]
expected = fs.reference.loclin(x, y, h=0.01, at=x[sampled])
error = np.abs(fitted[sampled] - expected).max()
print(f"greatest error against the reference at {len(sampled)} points: {error:.1e}")
