"""A curve's derivatives: its own if it has them, else by differences with steps found for the curve."""

from collections.abc import Callable
from math import inf, isfinite, sqrt

import numpy as np

from fitkit.arrays import EPSILON, Array, Indices
from fitkit.plugin.curve import Curve

_STEP = 6e-6  # the cube root of the precision balances rounding against curvature


def slopes_of(
    curve: Curve, x: Array, values: Array, wanted: Indices, bounds: tuple[Array, Array] | None = None
) -> tuple[Array, int]:
    """A row of derivatives for each wanted value, and the evaluations spent on differences.

    `bounds` has an entry for each wanted value; the curve is not evaluated outside them.
    """
    exact = curve.jacobian(x, values, wanted)
    if exact is not None:
        return exact, 0
    spent = 1
    centre = curve.predict(x, values)
    rows = np.empty((len(wanted), x.shape[1]))
    for row, index in enumerate(wanted):

        def moved_to(value: float, index: int = index) -> Array:
            nonlocal spent
            spent += 1
            moved = values.copy()
            moved[index] = value
            return curve.predict(x, moved)

        low, high = (-inf, inf) if bounds is None else (bounds[0][row], bounds[1][row])
        with np.errstate(all="ignore"):
            rows[row] = _slope(moved_to, values[index], centre, low, high)
    return rows, spent


def _slope(curve_at: Callable[[float], Array], value: float, centre: Array, low: float, high: float) -> Array:
    """A step in proportion to the value is too small near 0 and too large for a peak at 1e9, so adapt it."""
    rounding = EPSILON * sqrt(centre @ centre)
    step = _STEP * (abs(value) or 1.0)
    best, least_error = np.zeros_like(centre), inf
    for _ in range(8):
        step = min(step, (high - low) / 4)
        near, far = value + step, value - step
        if far < low or near > high:
            near, far = (near, value + 2 * step) if far < low else (far, value - 2 * step)
        first, second = ((curve_at(point) - centre) / (point - value) for point in (near, far))
        # The slope at `value` of the parabola through the three points.
        bend = (second - first) / (far - near)
        slope = first - bend * (near - value)
        change, curvature = step * sqrt(slope @ slope), step**2 * sqrt(bend @ bend)
        if not isfinite(change + curvature):
            if least_error < inf:
                break
            if np.isfinite(first).all() != np.isfinite(second).all():  # at the edge of the curve's domain
                low, high = (value, high) if np.isfinite(first).all() == (near > value) else (low, value)
            else:
                best, step = slope, step / 1e3
            continue
        noise = rounding / change if change else inf
        truncation = (curvature / change) ** 2 if curvature > 8 * rounding and change else 0.0
        if noise + truncation < least_error:
            best, least_error = slope, noise + truncation
        elif least_error < 1e-3 or truncation > noise:
            break
        if least_error < 2e-9:
            break
        step *= min(1e-11**-1 * noise, 1e6) if noise > truncation else sqrt(1e-10 / truncation)
        step = max(step, 16 * EPSILON * abs(value))
    return best
