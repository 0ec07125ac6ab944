"""Compiled least squares on banded rows, by Givens rotations.

A row is the column at which it starts, `WIDTH` entries from there, and its target. A triangle has such a
row for each column. The normal equations would lose the straight line beside a heavy penalty.
"""

from math import log, sqrt

import numpy as np

from fitkit.plugin import Array, Indices
from fitkit.plugin.jit import kernel

WIDTH = 5
"""Four cubic B-splines overlap at a point, and whitening mixes in the point before."""


@kernel
def b_splines(knots: Array, places: Array) -> tuple[Indices, Array]:
    """The first B-spline that reaches each place, and the heights of the four. Straight beyond 0 and 1."""
    starts, rows, last = np.empty(len(places), np.int64), np.zeros((len(places), 4)), len(knots) - 1
    first = 0
    for point in range(len(places)):
        place, row = places[point], rows[point]
        if not knots[first] <= place < knots[first + 1]:
            first, above = 0, last
            while above - first > 1:
                middle = (first + above) // 2
                first, above = (middle, above) if knots[middle] <= place else (first, middle)
        starts[point] = first
        if place < 0:
            row[1] = 3 * place / knots[1]
            row[0] = 1 - row[1]
        elif place > 1:
            row[2] = 3 * (1 - place) / (1 - knots[last - 1])
            row[3] = 1 - row[2]
        else:
            row[0] = 1.0
            for degree in range(1, 4):
                carried = 0.0
                for index in range(degree):
                    low, high = knots[max(first + index + 1 - degree, 0)], knots[min(first + index + 1, last)]
                    share = row[index] / (high - low)
                    row[index], carried = carried + (high - place) * share, (place - low) * share
                row[degree] = carried
    return starts, rows


@kernel
def combined(starts: Indices, rows: Array, coefficients: Array) -> Array:
    """The curve at each place, from what `b_splines` gave."""
    found = np.zeros(len(rows))
    for point in range(len(rows)):
        for index in range(4):
            found[point] += rows[point, index] * coefficients[starts[point] + index]
    return found


@kernel(internal=True)
def _fold(
    triangle: Array, start: int, a: float, b: float, c: float, d: float, e: float, target: float
) -> float:
    """Rotate a row into the triangle, and return the square that is left. No earlier row may start later."""
    for column in range(start, min(start + WIDTH, len(triangle))):
        length = sqrt(triangle[column, 0] ** 2 + a * a)
        if length == 0 or a == 0:
            a, b, c, d, e = b, c, d, e, 0.0
            continue
        cosine, sine = triangle[column, 0] / length, a / length
        triangle[column, 0] = length
        p, q, r, s = triangle[column, 1], triangle[column, 2], triangle[column, 3], triangle[column, 4]
        triangle[column, 1], a = cosine * p + sine * b, cosine * b - sine * p
        triangle[column, 2], b = cosine * q + sine * c, cosine * c - sine * q
        triangle[column, 3], c = cosine * r + sine * d, cosine * d - sine * r
        triangle[column, 4], d = cosine * s + sine * e, cosine * e - sine * s
        held, e = triangle[column, WIDTH], 0.0
        triangle[column, WIDTH], target = cosine * held + sine * target, cosine * target - sine * held
    return target * target


@kernel
def triangle_of_points(
    starts: Indices, rows: Array, y: Array, root_weights: Array, links: Array
) -> tuple[Array, float]:
    """For points in order, each whitened of its correlation with the one before; and the squares left."""
    triangle, left = np.zeros((starts[-1] + 4, WIDTH + 1)), 0.0
    row = np.zeros(WIDTH)
    for point in range(len(y)):
        before = max(point - 1, 0)
        stretch = 1 / sqrt(1 - links[point] ** 2) if links[point] else 1.0
        own, earlier = root_weights[point] * stretch, root_weights[before] * links[point] * stretch
        shift = starts[point] - starts[before] if earlier else 0
        row[4] = 0.0
        for index in range(4):
            row[index] = -earlier * rows[before, index]
        for index in range(4):
            row[index + shift] += own * rows[point, index]
        target = own * y[point] - earlier * y[before]
        left += _fold(triangle, starts[point] - shift, row[0], row[1], row[2], row[3], row[4], target)
    return triangle, left


@kernel
def penalised(data: Array, penalty: Array, smoothing: float) -> tuple[Array, float, float]:
    """The triangle with the penalty's rows, the squares that they leave, and its Gram's log determinant."""
    triangle, left, root, log_determinant = np.zeros(data.shape), 0.0, sqrt(smoothing), 0.0
    for column in range(len(data)):
        for index in range(2 if column < len(penalty) else 0):
            row = penalty[column, index]
            left += _fold(
                triangle, column, root * row[0], root * row[1], root * row[2], root * row[3], 0.0, 0.0
            )
        row = data[column]
        left += _fold(triangle, column, row[0], row[1], row[2], row[3], row[4], row[WIDTH])
        log_determinant += 2 * log(max(triangle[column, 0], 1e-300))
    return triangle, left, log_determinant


@kernel
def solved(triangle: Array) -> tuple[Array, Array]:
    """The least-squares coefficients, and the band of their covariance by Takahashi's recurrence."""
    count = len(triangle)
    values, band = np.zeros(count), np.zeros((count, WIDTH))
    for row in range(count - 1, -1, -1):
        reach, total = min(WIDTH, count - row), triangle[row, WIDTH]
        for step in range(1, reach):
            total -= triangle[row, step] * values[row + step]
        values[row] = total / triangle[row, 0]
        for offset in range(reach - 1, -1, -1):
            total = 0.0 if offset else 1 / triangle[row, 0]
            for step in range(1, reach):
                total -= triangle[row, step] * band[row + min(step, offset), abs(step - offset)]
            band[row, offset] = total / triangle[row, 0]
    return values, band


@kernel
def variances_of(starts: Indices, rows: Array, band: Array) -> Array:
    """Of each row's sum of coefficients, given the band of their covariance."""
    found = np.zeros(len(rows))
    for point in range(len(rows)):
        reach = min(rows.shape[1], len(band) - starts[point])
        for one in range(reach):
            for other in range(one, reach):
                term = rows[point, one] * rows[point, other] * band[starts[point] + one, other - one]
                found[point] += term if one == other else 2 * term
    return found
