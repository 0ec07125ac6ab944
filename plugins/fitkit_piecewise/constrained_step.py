"""One exact step of a linearised fit under linear constraints, for the squared or the absolute loss.

Least squares is a quadratic program, solved by an active-set method on its dual.
"""

from typing import NamedTuple

import numpy as np

from fitkit.plugin import Array, FitError, Indices
from fitkit.plugin.numerics import least_absolute, triangular_factor
from fitkit_piecewise.range_sums import inner, outer

_NEARLY_SINGULAR = 1e-11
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


class Inequalities(NamedTuple):
    """rows @ values >= bounds, and equal in the first `equalities` rows."""

    rows: Array
    bounds: Array
    equalities: int


class ConstrainedStep(NamedTuple):
    change: Array
    gain: float
    """The fall in the linearised cost."""
    feasible: bool


def _whitener(triangle: Array) -> tuple[Array, Array]:
    """W and u such that the change W @ v leaves the cost |v - u|^2, plus a constant."""
    lengths = np.sqrt(np.einsum("ij,ij->j", triangle, triangle)[:-1])
    lengths[lengths == 0] = 1.0
    left, singular, right = np.linalg.svd(triangle[:-1, :-1] / lengths)
    determined = singular > _NEARLY_SINGULAR * singular[0]
    # What the data leave open may move to meet a constraint, almost free of charge.
    whitener = right.T / np.where(determined, singular, 1e-5) / lengths[:, None]
    return whitener, np.where(determined, -triangle[:-1, -1] @ left, 0.0)


def squared_step(jacobian: Array, residuals: Array, values: Array, limits: Inequalities) -> ConstrainedStep:
    """`jacobian` has a row for each value."""
    triangle = triangular_factor([(jacobian, residuals)])
    if not np.isfinite(triangle).all():
        return ConstrainedStep(np.zeros(len(values)), np.inf, False)
    whitener, free = _whitener(triangle)
    normals = limits.rows @ whitener
    lengths = np.sqrt(np.einsum("ij,ij->i", normals, normals))
    lengths[lengths == 0] = 1.0
    normals /= lengths[:, None]
    needs = (limits.bounds - limits.rows @ values) / lengths - normals @ free
    count, detour, feasible = len(needs), np.zeros(len(values)), True
    if limits.equalities or (needs > 0).any():
        active, work = np.empty(count, np.int64), np.empty((count + 2, count))
        held = shortest_step(normals, needs, limits.equalities, len(values), detour, work, active)
        binding = active[:held]
        detour = np.linalg.lstsq(normals[binding], needs[binding], rcond=1e-11)[0]
        missing = needs - normals @ detour
        missing[binding] = np.abs(missing[binding])
        rounding = (np.abs(limits.rows) @ np.abs(values) + np.abs(limits.bounds)) / lengths
        feasible = bool((missing <= 1e-7 * np.sqrt(detour @ detour + free @ free) + 1e-13 * rounding).all())
    return ConstrainedStep(whitener @ (free + detour), float(free @ free - detour @ detour), feasible)


def absolute_step(jacobian: Array, residuals: Array, values: Array, limits: Inequalities) -> ConstrainedStep:
    """From `values` that meet the limits, to within rounding."""
    whitener = _whitener(triangular_factor([(jacobian, residuals)]))[0]
    rows = np.concatenate([limits.rows, -limits.rows[: limits.equalities]]) @ whitener
    needs = np.minimum(limits.bounds - limits.rows @ values, 0.0)
    needs[: limits.equalities] = 0.0
    needs, unbounded = np.append(needs, np.zeros(limits.equalities)), np.full(len(values), np.inf)
    try:
        change = whitener @ least_absolute(
            jacobian.T @ whitener, residuals, -unbounded, unbounded, (rows, needs)
        )
    except FitError:
        return ConstrainedStep(np.zeros(len(values)), np.inf, False)
    gain = np.abs(residuals).sum() - np.abs(residuals + change @ jacobian).sum()
    return ConstrainedStep(change, float(gain), True)
