"""A curve's derivatives: its own if it has them, else by differences with steps found for the curve."""

from collections.abc import Callable
from functools import partial
from math import inf, isfinite, sqrt

import numpy as np

from fitkit.arrays import EPSILON, Array, Indices
from fitkit.core.curve import Curve
from fitkit.errors import FitError

_STEP = 6e-6  # the cube root of the precision balances rounding against curvature
_WIDENING, _JUMP = 300.0, 1e-4
"""A step that changes nothing widens so much. If the curve then moves by this share, it has jumped."""


def jacobian_of(
    curve: Curve,
    x: Array,
    values: Array,
    wanted: Indices,
    bounds: tuple[Array, Array] | None = None,
    centre: Array | None = None,
) -> tuple[Array, int]:
    """A row of derivatives for each wanted value, and the evaluations spent on differences.

    `bounds` has an entry for each wanted value; the curve is not evaluated outside them. `centre`
    is the curve at `values`, if it is known.
    """
    exact = curve.jacobian(x, values, wanted)
    if exact is not None:
        return exact, 0
    spent = 0
    centre = curve.predict(x, values) if centre is None else centre

    def moved(index: int, value: float) -> Array:
        nonlocal spent
        spent += 1
        changed = values.copy()
        changed[index] = value
        try:
            return curve.predict(x, changed)
        except FitError:  # a function that refuses the step has an edge to its domain there
            return np.full(x.shape[1], np.nan)

    rows = np.empty((len(wanted), x.shape[1]))
    with np.errstate(all="ignore"):
        for row, index in enumerate(wanted.tolist()):
            low, high = (-inf, inf) if bounds is None else (float(bounds[0][row]), float(bounds[1][row]))
            rows[row] = _slope(partial(moved, index), float(values[index]), centre, low, high)
    return rows, spent


def _slope(curve_at: Callable[[float], Array], value: float, centre: Array, low: float, high: float) -> Array:
    """A step in proportion to the value is too small near 0 and too large for a peak at 1e9, so adapt it."""
    rounding = EPSILON * sqrt(centre @ centre)
    step = _STEP * (abs(value) or 1.0)
    widest = max(abs(value), 1.0, 1e6 * rounding)  # a value with no effect may still make the curve slow
    best, least_error, is_level = np.zeros_like(centre), inf, False
    for _ in range(10):
        step = min(step, (high - low) / 4)
        near, far = value + step, value - step
        if far < low or near > high:
            near, far = (near, value + 2 * step) if far < low else (far, value - 2 * step)
        if value in (near, far):
            break
        first, second = (curve_at(near) - centre) / (near - value), (curve_at(far) - centre) / (far - value)
        # The slope at `value` of the parabola through the three points.
        bend = (second - first) / (far - near)
        slope = first - bend * (near - value)
        change, curvature = step * sqrt(slope @ slope), step**2 * sqrt(bend @ bend)
        if not isfinite(change + curvature):
            if least_error < inf or is_level:
                break
            if np.isfinite(first).all() != np.isfinite(second).all():  # at the edge of the curve's domain
                low, high = (value, high) if np.isfinite(first).all() == (near > value) else (low, value)
            else:
                best, step = slope, step / 1e3
            continue
        if is_level and change > _JUMP * rounding / EPSILON:
            break
        is_level = not change
        if is_level and step >= widest:
            break
        noise = rounding / change if change else inf
        truncation = min(curvature / change, 1e100) ** 2 if curvature > 8 * rounding and change else 0.0
        if noise + truncation < least_error:
            best, least_error = slope, noise + truncation
        elif least_error < 1e-3 or truncation > noise:
            break
        if least_error < 2e-9:
            break
        step *= (
            min(noise / 1e-11, _WIDENING if is_level else 1e6)
            if noise > truncation
            else sqrt(1e-10 / truncation)
        )
        step = min(step, widest) if is_level else step
        step = max(step, 16 * EPSILON * abs(value))
    return best
