"""The misfit that the digits of the data account for, which no candidate can beat."""

from collections.abc import Callable

import numpy as np

from fitkit.arrays import EPSILON, Array
from fitkit.core.objective import Objective
from fitkit.data.columns import Data


def rounding_cost(
    data: Data, objective: Objective, cost: float, pieces: int, predict: Callable[[Array], Array] | None
) -> float:
    """A sum of squared residuals. `cost` and `predict` are those of the closest fit, of up to `pieces`."""
    if objective.noise.is_discrete:  # counts are not rounded
        return data.n * EPSILON
    spread = float(np.ptp(data.y))
    # A curve of this size moves that much when x is rounded.
    reach = max((np.abs(x).max() / np.ptp(x) for x in data.x if np.ptp(x)), default=1.0)
    errors = np.full(data.n, 16 * EPSILON * (np.abs(data.y).max() + spread * reach * pieces))
    weights = np.nan_to_num(objective.root_information(data, data.y) ** 2, posinf=0.0)
    if cost < 1e-6 * spread**2 * weights.sum():
        errors = np.maximum(errors, last_digit(data.y, 1e-3 * spread) / np.sqrt(6))
        # Steps near the spacing of x are a grid, and a fit far closer than the steps allow shows x is exact.
        steps = np.zeros(data.x.shape)
        for row in data.numeric_rows:
            steps[row] = last_digit(data.x[row], np.ptp(data.x[row]) / (20 * data.n))
        with np.errstate(all="ignore"):
            shifts = (predict(data.x + steps) - predict(data.x)) / np.sqrt(6) if predict else 0 * errors
        if weights @ shifts**2 < 500 * cost:
            errors = np.hypot(errors, shifts)
    return max(float(weights @ errors**2), 1e-300)


def last_digit(y: Array, largest: float) -> Array:
    """The step to which y was rounded (to digits, decimals or single precision), if below `largest`."""
    sizes = 10.0 ** np.floor(np.log10(np.maximum(np.abs(y), 1e-290)))
    with np.errstate(all="ignore"):
        single = np.spacing(np.abs(y).astype(np.float32)).astype(np.float64)
        shifts = 10.0 ** -np.arange(14.0)[:, None]
        sample = slice(None, None, len(y) // 200 + 1)
        found = np.zeros(len(y))
        for base, factors in (
            (sizes, shifts),
            (np.full(len(y), sizes.max()), shifts),
            (single, shifts[:1]),
        ):
            multiples = y[sample] / (base[sample] * factors)
            whole = (np.abs(multiples - np.rint(multiples)) <= 8 * EPSILON * np.abs(multiples)).all(axis=1)
            if whole.any():
                steps = base * factors[whole.argmax()]
                if np.median(steps[sample]) > largest:
                    return np.zeros(len(y))
                found = np.maximum(found, steps)
    return np.minimum(found, largest)
