"""Wald and profile limits for each parameter and derived quantity: a row of (low, high) for each.

`t` is how many standard errors the limits extend.
"""

from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import partial
from itertools import product
from math import inf, isfinite, sqrt

import numpy as np

from fitkit.arrays import Array, Indices
from fitkit.core.problem import Solution
from fitkit.inference.derived_profile import furthest, range_along
from fitkit.inference.estimate import Estimate, Refit
from fitkit.inference.profile import End, Profile
from fitkit.inference.ratio_profile import both_sides

_SAMPLE = 20_000
_MANY_PARAMETERS, _MOST_WORK, _MOST_LINEAR_WORK = 24, 2e6, 5e9
_MOST_COMBINED = 6
"""Values whose intervals are combined corner by corner."""
_SIDES = np.array([-1.0, 1.0])


def wald_limits(estimate: Estimate, t: float | Array) -> Array:
    limits = estimate.quantities[:, None] + (t * estimate.quantity_errors)[:, None] * _SIDES
    if estimate.information.null is not None:
        lost = np.setdiff1d(
            np.flatnonzero(estimate.undetermined_by(estimate.quantity_jacobian)), estimate.unsettled
        )
        limits[lost] = -inf, inf
        return within_bounds(estimate, limits, lost[lost < len(estimate.values)])
    return np.asarray(limits)


def within_bounds(estimate: Estimate, limits: Array, parameters: np.ndarray) -> Array:
    low, high = estimate.bounds
    limits[parameters] = np.clip(limits[parameters], low[parameters, None], high[parameters, None])
    return limits


def stretched(estimate: Estimate, limits: Array, level: float, is_symmetric: bool) -> Array:
    """The textbook's limits, moved out or in by the sandwich. An end that is closed so stays closed."""
    centres, count = estimate.quantities[:, None], len(estimate.values)
    stretch, arms = estimate.stretch(level, estimate.quantity_jacobian)[:, None], limits - centres
    if is_symmetric:
        return np.asarray(centres + stretch * arms)
    # Uneven arms show a scale like the logarithm's, on which a dose or a ratio must not pass its pole.
    nearest = limits / centres
    ratios = np.maximum(-arms / arms[:, ::-1], np.where(nearest < 1, nearest, 0.0))
    is_on_own_scale = np.isin(estimate.quantity_names, [*estimate.curve.landmarks, *estimate.derived])
    is_short = (is_on_own_scale | np.isinf(limits).any(axis=1))[:, None] & (ratios > 0) & (ratios < 1 - 1e-6)
    moved = centres + arms * np.where(is_short, (1 - ratios**stretch) / (1 - ratios), stretch)
    # A value that runs off has no centre to stretch from, and a limit at an edge can go no further.
    stays = np.asarray(limits == 0)
    stays[estimate.quantity_jacobian[:, np.isin(estimate.problem.free, estimate.unsettled)].any(axis=1)] = (
        True
    )
    stays[estimate.undetermined_by(estimate.quantity_jacobian)] = True
    stays[:count] |= limits[:count] == np.column_stack(estimate.bounds)
    return within_bounds(estimate, np.where(stays, limits, moved), estimate.problem.free)


def can_profile(estimate: Estimate) -> bool:
    """False where the rise in cost that is sought would be lost in rounding, as in an exact fit."""
    if estimate.verdict.has_jumps:  # no refit would move them, and their errors are the cost's own already
        return False
    cost, rounding = estimate.verdict.cost, estimate.verdict.rounding
    blur = rounding if not estimate.objective.loss.is_smooth else rounding + 2 * sqrt(rounding * cost)
    return estimate.cost_unit > 100 * blur and bool(np.isfinite(estimate.information.root).all())


def is_too_large_to_profile(estimate: Estimate) -> bool:
    """Each of p profiles takes many steps of n p^2, so dozens of parameters would take minutes."""
    size = len(estimate.problem.free)
    # A linear refit takes few steps, and a value on a bound has no other limits.
    most = _MOST_LINEAR_WORK if estimate.problem.is_linear and estimate.on_bound else _MOST_WORK
    return size > _MANY_PARAMETERS and estimate.data.n * size**3 > most and not estimate.curve.positions


def wald_suffices(estimate: Estimate, t: float) -> bool:
    """Whether Wald's limits are the profile's: for a linear model, or to 1% with very many points."""
    problem, objective = estimate.problem, estimate.objective
    if problem.points.name and estimate.data.n <= 2 * _SAMPLE:
        return False
    is_linear = objective.noise.is_additive and objective.link.is_identity
    is_linear = is_linear and estimate.curve.linear_in(problem.free)
    can_sample = estimate.data.n > 2 * _SAMPLE and estimate.curve.continuous and estimate.is_pointwise
    if not (is_linear or can_sample):
        return False
    if problem.layout.bounded:
        limits = wald_limits(estimate, t)[problem.free]
        if not ((limits[:, 0] > problem.lower) & (limits[:, 1] < problem.upper)).all():
            return False
    if is_linear and not estimate.derived:
        return True
    spread = estimate.spread(estimate.quantity_jacobian)
    errors = np.hypot.reduce(np.abs(spread), axis=1)
    varying = np.flatnonzero(errors > 0)
    if not len(varying) or np.isnan(errors).any():
        return is_linear
    # From the best fit to the fit at Wald's upper end, for each quantity.
    steps = (spread[varying] / errors[varying, None]) @ estimate.spread(np.eye(len(problem.free))).T * t
    ends = np.array([problem.expand(estimate.free_values + step) for step in steps])
    reached = estimate.quantities_at(ends)[np.arange(len(varying)), varying] - estimate.quantities[varying]
    if not (np.abs(reached / (t * errors[varying]) - 1) < (1e-6 if is_linear else 0.01)).all():
        return False
    return is_linear or _is_nearly_linear(estimate, steps, ends, t)


def _is_nearly_linear(estimate: Estimate, steps: Array, ends: Array, t: float) -> bool:
    """Whether the curve follows its tangent as far as each end, on a sample that does the data justice."""
    sample = estimate.data.take(np.sort(np.random.default_rng(0).integers(estimate.data.n, size=_SAMPLE)))
    fitted = estimate.predict(sample.x)
    weights = estimate.objective.root_information(sample, fitted)
    expected = t**2 * estimate.variance * _SAMPLE / estimate.data.n
    for tangent, end in zip(steps @ estimate.curve_jacobian(sample.x).T * weights, ends):
        bend = (estimate.predict(sample.x, end) - fitted) * weights - tangent
        size = tangent @ tangent
        if not (size > expected / 2 and abs(bend @ tangent) < 0.01 * size and bend @ bend < 0.04 * size):
            return False
    return True


def profile_ends(
    estimate: Estimate, refit: Refit, t: float, only: Collection[int] = ()
) -> dict[int, list[End]]:
    """The two ends for each free value that the data determine, by its place among the free values."""
    free = estimate.problem.free
    allowed = t**2 * estimate.cost_unit
    tolerance = 1e-2 if not estimate.objective.loss.is_smooth else 3e-4
    lost = estimate.undetermined_by(np.eye(len(free))).tolist()

    def ends_of(profile: Profile) -> list[End]:
        if profile.index in estimate.unsettled:
            return [side.end for side in both_sides(profile)]
        return _unmirrored(estimate, profile.index, profile.ends(tolerance))

    return {
        row: ends_of(Profile(estimate, refit, index, allowed))
        for row, index in enumerate(free.tolist())
        if (not lost[row] or index in estimate.unsettled) and (not only or row in only)
    }


def _unmirrored(estimate: Estimate, index: int, ends: list[End]) -> list[End]:
    """A value whose sign does not matter, such as a width, ends at 0: beyond it the same curves return."""
    if not ends[0].place < 0 < ends[1].place:
        return ends
    curve, x, far = estimate.curve, estimate.data.x, int(estimate.values[index] < 0)
    signs = np.where(np.arange(len(estimate.values)) == index, -1.0, 1.0)
    fits = estimate.values, ends[1 - far].values
    if all(np.array_equal(curve.predict(x, values * signs), curve.predict(x, values)) for values in fits):
        ends[far] = ends[far]._replace(place=0.0)
    return ends


def profile_limits(
    estimate: Estimate, ends: dict[int, list[End]], t: float, only: Sequence[int] = ()
) -> Array:
    """With `only`, the other quantities keep Wald's limits."""
    limits, smooth = wald_limits(estimate, t), estimate
    allowed = t**2 * estimate.cost_unit
    if not estimate.objective.loss.is_smooth:  # its cost has corners, which no linearised step can follow
        verdict = replace(estimate.information, cost=0.0)
        smooth = Estimate(estimate.as_squares(), Solution(estimate.free_values), verdict, estimate.derived)
        allowed = t**2 * estimate.variance
    depends = estimate.quantity_jacobian != 0
    for quantity in only or np.flatnonzero(depends.any(axis=1) & ~np.isinf(limits).any(axis=1)).tolist():
        rows = np.flatnonzero(depends[quantity]).tolist()
        if len(rows) == 1 and rows[0] in ends:
            limits[quantity] = mapped(estimate, quantity, rows[0], ends[rows[0]])
            continue
        if estimate.problem.obstacle() is None:
            limits[quantity] = [furthest(smooth, quantity, side, allowed) for side in (-1, 1)]
        # Past a pole the quantity comes back from the other infinity, which no interval can show.
        if not np.isinf(limits[quantity]).any():
            for row in filter(ends.__contains__, rows):
                _widen_to(estimate, limits, quantity, ends[row])
    # A value that runs off with another may still have limits, and then so has what is derived from it.
    for quantity in () if only else np.flatnonzero(np.isinf(limits).all(axis=1)).tolist():
        rows = np.flatnonzero(depends[quantity]).tolist()
        places = [[end.place for end in ends[row]] for row in rows if row in ends]
        is_limited = 0 < len(places) == len(rows) <= _MOST_COMBINED and np.isfinite(places).all()
        if is_limited and np.isin(estimate.problem.free[rows], estimate.unsettled).any():
            limits[quantity] = _over_box(estimate, quantity, estimate.problem.free[rows], places)
    return limits


def _over_box(
    estimate: Estimate, quantity: int, indices: Indices, places: list[list[float]]
) -> tuple[float, float]:
    """The range of a quantity as the values go to each corner of their intervals: on the wide side."""

    def heights_at(corner: Sequence[float], shares: Array) -> Array:
        values = np.tile(estimate.values, (len(shares), 1))
        values[:, indices] += shares[:, None] * (corner - estimate.values[indices])
        return estimate.quantities_at(values)[:, quantity]

    path, reached = np.linspace(0, 1, 17), []
    for corner in product(*places):
        first, second = heights_at(corner, np.array([0, 1e-6]))
        reached += range_along(partial(heights_at, corner), path, 1 if second >= first else -1)
    return min(reached), max(reached)


def mapped(estimate: Estimate, quantity: int, row: int, ends: list[End]) -> tuple[float, float]:
    """The limits of a function of one value: its range over that value's interval."""
    index = estimate.problem.free[row]
    if quantity == index and estimate.reports_values:
        return ends[0].place, ends[1].place

    def heights_at(places: Array) -> Array:
        values = np.tile(estimate.values, (len(places), 1))
        values[:, index] = places
        return estimate.quantities_at(values)[:, quantity]

    best, reached = estimate.values[index], []
    for side, end in zip((-1, 1), ends):
        if isfinite(end.place):
            path = np.linspace(best, end.place, 17)
        else:
            walked = end.values[index] - best
            path = np.concatenate([[best], best + walked * np.geomspace(1e-6, 1e3, 46), [end.place]])
        reached += range_along(heights_at, path, side * np.sign(estimate.quantity_jacobian[quantity, row]))
    return min(reached), max(reached)


def _widen_to(estimate: Estimate, limits: Array, quantity: int, ends: list[End]) -> None:
    """Take in the fits at the ends of a value's own interval, which may lie in other valleys."""
    predicted = estimate.quantities_at(np.array([end.values for end in ends]))[:, quantity]
    centre, error = estimate.quantities[quantity], estimate.quantity_errors[quantity]
    for end, height in zip(ends, predicted):
        side = int(height > centre)
        if not isfinite(end.place) and abs(height - centre) > 20 * error:
            height = inf if side else -inf
        limits[quantity, side] = (np.fmax if side else np.fmin)(limits[quantity, side], height)
