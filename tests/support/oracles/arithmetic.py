"""Arithmetic in Decimals, and the rules on rounding that all the oracles share."""

import math
from decimal import Decimal

import numpy as np

EPS = 2.0**-52


def distinct(x, most):
    count, counted = 0, -math.inf
    for value in np.unique(x):
        if count < most and (not count or value - counted > 4 * EPS * max(-counted, value)):
            count, counted = count + 1, value
    return count


def inverse(matrix):
    size = len(matrix)
    work = np.hstack([matrix, np.eye(size, dtype=int).astype(object)])
    for a in range(size):
        work[a] = work[a] / work[a, a]
        for b in set(range(size)) - {a}:
            work[b] = work[b] - work[b, a] * work[a]
    return work[:, size:]


def decimals(values):
    return np.array([*map(Decimal, values.tolist())])


def slack(point, radius):
    return min(4 * EPS * abs(point) + 1e-9 * radius, radius / 8)
