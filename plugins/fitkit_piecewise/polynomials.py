"""Arithmetic on many polynomials at once, with a column for each, and on their knots."""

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


def filled_evenly(first: float, breaks: Array, last: float) -> Array:
    """All the knots, with the breakpoints that are NaN spaced evenly between the others."""
    knots: Array = np.concatenate([[first], breaks, [last]])
    known = np.flatnonzero(~np.isnan(knots))
    knots = np.interp(np.arange(len(knots)), known, knots[known])
    knots[1:-1].sort()
    return knots
