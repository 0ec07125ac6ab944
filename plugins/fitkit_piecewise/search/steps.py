"""One exact step of a linearised fit under linear constraints, for the squared or the absolute loss."""

from typing import NamedTuple

import numpy as np

from fitkit.plugin import Array, FitError, least_absolute, triangular_factor
from fitkit_piecewise.search.quadratic import shortest_step

_NEARLY_SINGULAR = 1e-11


class Limits(NamedTuple):
    """rows @ values >= bounds, and equal in the first `equalities` rows."""

    rows: Array
    bounds: Array
    equalities: int


class Step(NamedTuple):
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


def squared_step(jacobian: Array, residuals: Array, values: Array, limits: Limits) -> Step:
    """`jacobian` has a row for each value."""
    triangle = triangular_factor([(jacobian, residuals)])
    if not np.isfinite(triangle).all():
        return Step(np.zeros(len(values)), np.inf, False)
    whitener, free = _whitener(triangle)
    normals = limits.rows @ whitener
    lengths = np.sqrt(np.einsum("ij,ij->i", normals, normals))
    lengths[lengths == 0] = 1.0
    normals /= lengths[:, None]
    needs = (limits.bounds - limits.rows @ values) / lengths - normals @ free
    count, detour, feasible = len(needs), np.zeros(len(values)), True
    if limits.equalities or (needs > 0).any():
        active = np.empty(count, np.int64)
        work = np.empty((count + 2, count))
        binding = active[
            : shortest_step(normals, needs, limits.equalities, len(values), detour, work, active)
        ]
        detour = np.linalg.lstsq(normals[binding], needs[binding], rcond=1e-11)[0]
        missing = needs - normals @ detour
        missing[binding] = np.abs(missing[binding])
        rounding = (np.abs(limits.rows) @ np.abs(values) + np.abs(limits.bounds)) / lengths
        feasible = bool((missing <= 1e-7 * np.sqrt(detour @ detour + free @ free) + 1e-13 * rounding).all())
    return Step(whitener @ (free + detour), float(free @ free - detour @ detour), feasible)


def absolute_step(jacobian: Array, residuals: Array, values: Array, limits: Limits) -> Step:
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
        return Step(np.zeros(len(values)), np.inf, False)
    return Step(change, float(np.abs(residuals).sum() - np.abs(residuals + change @ jacobian).sum()), True)
