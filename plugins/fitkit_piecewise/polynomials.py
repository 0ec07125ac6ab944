"""Arithmetic on many polynomials at once, with a column for each."""

import numpy as np

from fitkit.plugin import Array


def horner(coefficients: Array, offsets: Array) -> Array:
    """Each polynomial at its own offset. `coefficients` has a row for each power, from 0 up."""
    heights = np.zeros(len(offsets))
    for row in coefficients[::-1]:
        heights = heights * offsets + row
    return heights


def derivative(coefficients: Array) -> Array:
    return np.asarray(coefficients[1:] * np.arange(1, len(coefficients))[:, None])
