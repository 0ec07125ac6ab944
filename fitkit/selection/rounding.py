"""How finely a column was rounded."""

import numpy as np

from fitkit.arrays import EPSILON, Array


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
