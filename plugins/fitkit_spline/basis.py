"""Cubic B-splines on knots that run from 0 to 1, at points in ascending order."""

from functools import cached_property

import numpy as np

from fitkit.plugin import Array
from fitkit_spline.banded import WIDTH, b_splines, combined, penalised

_NEAREST_KNOTS = 1e-9
"""Places closer than this count as one: the penalty between them would swamp all else."""
_SPACING_WINDOWS, _MOST_SPACINGS = 20, 41
"""The spacing is the median of up to so many steps, within one such part of the points to each side."""


def distinct(places: Array) -> Array:
    levels = places[np.diff(np.floor(places / (2 * _NEAREST_KNOTS)), prepend=-1.0) > 0]
    levels = levels[np.diff(levels, prepend=-1.0) > _NEAREST_KNOTS]
    levels[-1] = 1.0
    return np.asarray(levels)


def spread_knots(levels: Array, count: int) -> Array:
    """About so many of the levels, halfway between even spacing and equal numbers of points."""
    if count >= len(levels):
        return levels
    blend = (levels + np.linspace(0, 1, len(levels))) / 2
    return levels[np.unique(blend.searchsorted(np.linspace(0, 1, count)))]


def graded_stiffness(levels: Array, knots: Array) -> Array:
    """For each piece, the cube of the levels' local spacing, relative to its typical value.

    The curve may then bend as much from one point to the next wherever it is.
    """
    steps, reach = np.diff(levels), max(len(levels) // _SPACING_WINDOWS, 1)
    own = levels.searchsorted((knots[:-1] + knots[1:]) / 2) - 1
    offsets = np.linspace(-reach, reach, min(2 * reach + 1, _MOST_SPACINGS)).round().astype(int)
    spacings = np.maximum(np.median(steps.take(own[:, None] + offsets, mode="clip"), axis=1), steps[own])
    return np.asarray((spacings / np.median(spacings)) ** 3)


def derivative_rows(knots: Array) -> tuple[Array, Array]:
    """What turns neighbouring coefficients into the slope's coefficients, and into each knot's curvature."""
    padded = np.concatenate([[0.0, 0.0], knots, [1.0, 1.0]])
    first, second = 3 / (padded[3:] - padded[:-3]), 2 / (padded[3:-1] - padded[1:-3])
    curvatures = np.column_stack([first[:-1], -first[:-1] - first[1:], first[1:]]) * second[:, None]
    return np.column_stack([-first, first]), curvatures


def dense(rows: Array, columns: int) -> Array:
    """The matrix in which each row starts one column after the last."""
    count, width = rows.shape
    matrix = np.zeros((count, count + width))
    matrix[np.arange(count)[:, None], np.arange(count)[:, None] + np.arange(width)] = rows
    return matrix[:, :columns]


class Basis:
    def __init__(self, knots: Array, places: Array, stiffness: Array | None = None) -> None:
        """`stiffness` weights the penalty on each piece."""
        self.stiffness = np.ones(len(knots) - 1) if stiffness is None else stiffness
        self.is_graded = stiffness is not None
        self.knots, self.size = knots, len(knots) + 2
        self.starts, self.rows = b_splines(knots, places)
        curvatures, widths = derivative_rows(knots)[1], (np.diff(knots) * self.stiffness)[:, None]
        left, right = np.zeros((2, len(widths), 4))
        left[:, :3], right[:, 1:] = curvatures[:-1], curvatures[1:]
        self.penalty = np.stack(
            [(left + right) * np.sqrt(widths / 4), (left - right) * np.sqrt(widths / 12)], 1
        )
        """Two rows for each piece, whose squares sum to the integral of its squared second derivative."""

    def linear_predictor(self, coefficients: Array) -> Array:
        return combined(self.starts, self.rows, coefficients)

    def roughness(self, coefficients: Array) -> float:
        """The penalty at unit smoothing."""
        windows = np.lib.stride_tricks.sliding_window_view(coefficients, 4)
        return float((np.einsum("ijk,ik->ij", self.penalty, windows) ** 2).sum())

    @cached_property
    def log_determinant(self) -> float:
        """Of the penalty with both ends held, which makes restricted likelihoods of any knots comparable."""
        ends = np.zeros((self.size, WIDTH + 1))
        ends[[0, -1], 0] = 1.0
        return float(penalised(ends, self.penalty, 1.0)[2])
