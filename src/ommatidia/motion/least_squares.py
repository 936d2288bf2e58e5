"""Robust linear least squares in up to six unknowns, inside kernels.

Equations come in pairs, one for each axis of a facet's flow, as (M, 2, 8) float32: the factors of
the unknowns, zeros, and at `TARGET` the value that they should make.
"""

import math
from typing import Any

import numpy as np

from ommatidia.kernels.compiled import helper, lean
from ommatidia.kernels.lanes import load, store, total, zeros

TARGET = 7
LEAST_SCALE = 0.05
"""No fit takes its squared residuals to be smaller than this share of the flow's variance."""


def equations(pairs: int, unknowns: int) -> tuple[Any, Any, Any]:
    """Room for the pairs, for `robust_normal` to work in, and for the K×(K+1) normal equations."""
    rows = np.zeros((pairs + 4, 2, 8), np.float32)
    return rows[4:], rows[:4].reshape(8, 8), np.empty((unknowns, unknowns + 1))


@helper
def whiten(xx: float, xy: float, yy: float, pair: Any) -> None:
    """Mix two equations whose errors have this covariance into two with errors of 1."""
    first, second = load(pair, 0, 8), load(pair, 8, 8)
    store(pair, 0, first * (1 / math.sqrt(xx)))
    store(pair, 8, (second - first * (xy / xx)) * math.sqrt(xx / (xx * yy - xy * xy)))


@lean
def robust_normal(
    rows: Any, count: int, unknowns: Any, scale: float, work: Any, normal: Any
) -> float:
    """Fill the normal equations for the change of the unknowns, from the first `count` pairs.

    Gives a better scale of the squared residuals than the one that the weights took.
    """
    for k in range(8):
        work[7, k] = -unknowns[k] if k < len(unknowns) else 1.0 * (k == TARGET)
    against, share = load(work, 56, 8), 0.0
    s0 = s1 = s2 = s3 = s4 = s5 = right = zeros(8)
    for index in range(count):
        first, second = load(rows, 16 * index, 8), load(rows, 16 * index + 8, 8)
        a, b = total(first * against), total(second * against)
        square = (a * a + b * b) / 2
        share += square / (square + scale)
        weight = (4 * scale / (4 * scale + square)) ** 2
        first, second = first * weight, second * weight
        s0 = s0 + first * rows[index, 0, 0] + second * rows[index, 1, 0]
        s1 = s1 + first * rows[index, 0, 1] + second * rows[index, 1, 1]
        s2 = s2 + first * rows[index, 0, 2] + second * rows[index, 1, 2]
        s3 = s3 + first * rows[index, 0, 3] + second * rows[index, 1, 3]
        s4 = s4 + first * rows[index, 0, 4] + second * rows[index, 1, 4]
        s5 = s5 + first * rows[index, 0, 5] + second * rows[index, 1, 5]
        right = right + first * a + second * b
    for row, sums in enumerate((s0, s1, s2, s3, s4, s5, right)):
        store(work, 8 * row, sums)
    for row in range(len(normal)):
        for column in range(len(normal)):
            normal[row, column] = work[row, column] * (1 + 1e-6 * (row == column))
        normal[row, row] += 1e-12
        normal[row, len(normal)] = work[6, row]
    change = 1.3 * share / (count - share + 1e-9)
    return max(scale * min(max(change, 0.1), 10.0) ** 1.3, LEAST_SCALE)


@lean
def factor(normal: Any) -> None:
    """Cholesky's factor of K equations in a K×(K+1) array, in place of their lower half."""
    for column in range(len(normal)):
        for row in range(column, len(normal)):
            value = normal[row, column]
            for k in range(column):
                value -= normal[row, k] * normal[column, k]
            if row == column:
                normal[row, column] = 1 / math.sqrt(max(value, 1e-7 * normal[row, row]))
            else:
                normal[row, column] = value * normal[column, column]


@lean
def solve(normal: Any) -> float:
    """Replace the last column with the solution, given the factor. Gives the squares it saves."""
    last, saved = len(normal), 0.0
    for row in range(last):
        for k in range(row):
            normal[row, last] -= normal[row, k] * normal[k, last]
        normal[row, last] *= normal[row, row]
        saved += normal[row, last] * normal[row, last]
    for row in range(last - 1, -1, -1):
        for k in range(row + 1, last):
            normal[row, last] -= normal[k, row] * normal[k, last]
        normal[row, last] *= normal[row, row]
    return saved


@helper
def invert(normal: Any, inverse: Any) -> None:
    """Fill in the K×K inverse of the normal equations, given their factor."""
    last = len(normal)
    for column in range(last):
        for row in range(last):
            normal[row, last] = row == column
        solve(normal)
        for row in range(last):
            inverse[row, column] = normal[row, last]


@lean
def gauss_newton_step(normal: Any, unknowns: Any) -> None:
    """Solve the normal equations, which become their factor, and add the change."""
    factor(normal)
    solve(normal)
    for k in range(len(unknowns)):
        unknowns[k] += normal[k, len(unknowns)]
