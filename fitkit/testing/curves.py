"""The checks of a curve's values and derivatives, against nothing but its own `predict`."""

from collections.abc import Callable
from itertools import combinations

import numpy as np

from fitkit.arrays import EPSILON, Array
from fitkit.errors import listing
from fitkit.testing.checks import NotApplicable, agree, require
from fitkit.testing.specimens import Specimen


def predicts_point_by_point(specimen: Specimen) -> None:
    """Plots, bands and cross-validation ask for other points than were fitted, in any order."""
    curve, values, data = specimen.truth
    require(np.shape(data.y) == (data.x.shape[1],), "predict must return one number for each point.")
    ascending = np.argsort(data.x[0])
    for points in (ascending[::-1], ascending[data.n // 2 :], ascending[[-2]], ascending[[3, 1, 3]]):
        found = curve.predict(data.take(points).x, values.copy())
        require(
            np.shape(found) == points.shape
            and np.abs(found - data.y[points]).max() <= 1e-7 * np.abs(data.y).max(),
            "The curve at a point depends on which other points are asked for, or on their order.",
        )


def jacobian_is_right(specimen: Specimen) -> None:
    curve, truth, data = specimen.truth
    every = np.arange(len(truth))
    if not len(truth) or curve.jacobian(data.x.copy(), truth.copy(), every) is None:
        raise NotApplicable("it has no jacobian")
    # Off the truth, where a factor may happen to be 0 or 1, or a kink to lie on a point.
    for values in (_nudged(truth, 0.01), _nudged(truth, -0.03)):
        slopes = np.array(curve.jacobian(data.x.copy(), values.copy(), every))
        shape = (len(values), data.n)
        require(
            slopes.shape == shape, f"jacobian must have a row for each value: {shape}, not {slopes.shape}."
        )
        for index, name in enumerate(curve.names):
            error = _slope_error(lambda at: curve.predict(data.x.copy(), at), values, index, slopes[index])
            require(
                error < 1e-4, f"The derivative by {name} differs from differences of predict by {error:.2%}."
            )
        for wanted in (every[-1:], every[::2]):
            some = np.array(curve.jacobian(data.x.copy(), values.copy(), wanted))
            require(agree(some, slopes[wanted], 1e-7), "jacobian must give just the rows in `wanted`.")


def _nudged(values: Array, share: float) -> Array:
    return values * (1 + share * np.linspace(0.5, 1, len(values)))


def _slope_error(function: Callable[[Array], Array], values: Array, index: int, claimed: Array) -> float:
    """The least relative disagreement with central differences, over steps of many sizes."""
    least = np.inf
    has_changed = False
    for share in 10.0 ** np.arange(-9, 1, 1.5):
        for size in {abs(float(values[index])) or 1.0, 1.0}:
            up, down = values.copy(), values.copy()
            up[index] += share * size
            down[index] -= share * size
            slope = (function(up) - function(down)) / (up[index] - down[index])
            # A step too small to change anything would agree with a derivative that is wrongly 0.
            if np.isfinite(slope).all() and slope.any():
                has_changed = True
                least = min(least, np.abs(slope - claimed).max() / np.abs(slope).max())
        if least < 1e-6:
            break
    return float(least) if has_changed or claimed.any() else 0.0


def is_linear_where_it_says(specimen: Specimen) -> None:
    curve, values, data = specimen.truth
    every = tuple(range(len(values)))
    singles = [index for index in every if curve.linear_in(np.array([index]))]
    groups = [*combinations(singles, 1), *combinations(singles[:8], 2), tuple(singles), every]
    claimed = [
        np.array(group) for group in dict.fromkeys(groups) if group and curve.linear_in(np.array(group))
    ]
    if not claimed:
        raise NotApplicable("it is linear in no parameter")
    for group in claimed:
        names = listing([curve.names[index] for index in group])
        slopes = curve.jacobian(data.x.copy(), values.copy(), group)
        require(slopes is not None, f"It says that it is linear in {names}, and so needs a jacobian.")
        step = np.zeros(len(values))
        step[group] = (np.abs(values[group]) + 0.1) * np.linspace(0.3, 0.6, len(group))
        low, high = (curve.predict(data.x.copy(), values + sign * step) for sign in (-1, 1))
        bend, size = np.abs(low + high - 2 * data.y).max(), np.abs([low, high]).max()
        require(bend <= 1e6 * EPSILON * size, f"It says that it is linear in {names}, but it is not.")


def report_is_consistent(specimen: Specimen) -> None:
    curve, truth, _ = specimen.truth
    values = _nudged(truth, 0.01)
    parameters, slopes = curve.report(values.copy())
    if (
        slopes is None
        and np.array_equal(parameters, values)
        and np.array_equal(curve.values_for(values), values)
    ):
        raise NotApplicable("its values are its parameters")
    require(agree(curve.values_for(parameters), values, 1e-7), "values_for does not undo report.")
    slopes = np.eye(len(values)) if slopes is None else slopes
    for index, name in enumerate(curve.names):
        error = _slope_error(lambda at: curve.report(at)[0], values, index, slopes[:, index])
        require(
            error < 1e-4,
            f"report's derivatives by the value for {name} are wrong, and so the errors will be.",
        )
