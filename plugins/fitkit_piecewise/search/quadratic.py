"""Small dense least squares under linear constraints, by an active-set method on the dual."""

import numpy as np

from fitkit.plugin import Array, Indices
from fitkit_piecewise.search.lines import inner, outer

SOFTNESS = 1e-13
"""Constraints yield this much, so that repeated ones do no harm and contradictory ones just cost a lot."""


@inner
def cholesky(matrix: Array, size: int) -> None:
    """Overwrite the lower triangle with its factor. A pivot lost to rounding is kept just above 0."""
    for row in range(size):
        floor = 1e-14 * matrix[row, row] + 1e-200
        for column in range(row + 1):
            total = matrix[row, column]
            for k in range(column):
                total -= matrix[row, k] * matrix[column, k]
            matrix[row, column] = (
                total / matrix[column, column] if column < row else np.sqrt(max(total, floor))
            )


@inner
def solve_lower(factor: Array, vector: Array, size: int) -> None:
    for row in range(size):
        total = vector[row]
        for k in range(row):
            total -= factor[row, k] * vector[k]
        vector[row] = total / factor[row, row]


@inner
def solve_upper(factor: Array, vector: Array, size: int) -> None:
    for row in range(size - 1, -1, -1):
        total = vector[row]
        for k in range(row + 1, size):
            total -= factor[k, row] * vector[k]
        vector[row] = total / factor[row, row]


@inner
def dot(one: Array, other: Array, size: int) -> float:
    total = 0.0
    for k in range(size):
        total += one[k] * other[k]
    return total


@outer
def shortest_step(
    normals: Array, needs: Array, equalities: int, size: int, step: Array, work: Array, active: Indices
) -> int:
    """The shortest `step` with normals @ step >= needs, and equal in the first `equalities` rows.

    The normals have unit length, in `size` columns. Returns how many rows bind, and lists them in
    `active`. `work` has two rows more than there are constraints; its last is left with their multipliers.
    """
    count, held = len(needs), equalities
    trial, multipliers = work[count], work[count + 1]
    tolerance = 0.0
    for row in range(count):
        active[row], multipliers[row] = row, 0.0
    for _ in range(10 * count + 10):
        for a in range(held):
            for b in range(a + 1):
                work[a, b] = dot(normals[active[a]], normals[active[b]], size)
            work[a, a] += SOFTNESS
            trial[a] = needs[active[a]]
        cholesky(work, held)
        solve_lower(work, trial, held)
        solve_upper(work, trial, held)
        length, leaving = 1.0, -1
        for a in range(equalities, held):
            if trial[a] < 0.0 and multipliers[a] < length * (multipliers[a] - trial[a]):
                length, leaving = multipliers[a] / (multipliers[a] - trial[a]), a
        for a in range(held):
            multipliers[a] += length * (trial[a] - multipliers[a])
        if leaving >= 0:
            held -= 1
            active[leaving], active[held] = active[held], active[leaving]
            multipliers[leaving] = multipliers[held]
            continue
        for k in range(size):
            step[k] = 0.0
            for a in range(held):
                step[k] += multipliers[a] * normals[active[a], k]
        tolerance = 1e-11 * np.sqrt(dot(step, step, size))
        entering = -1
        for a in range(held, count):
            shortfall = needs[active[a]] - dot(normals[active[a]], step, size)
            if shortfall > tolerance:
                tolerance, entering = shortfall, a
        if entering < 0:
            break
        active[entering], active[held] = active[held], active[entering]
        multipliers[held] = 0.0
        held += 1
    return held
