"""Reduce a program's outputs over all points to a small triangle, by Householder QR, block by block."""

import math

from fitkit.arrays import Array, Indices
from fitkit.compiling import kernel
from fitkit.kernels.interpreter import BLOCK, run_block, run_lanes, run_scalars

_inner = kernel(internal=True, _nrt=False)


@kernel(internal=True, _nrt=False, fastmath={"contract", "reassoc"})
def dot(first: Array, second: Array, count: int) -> float:
    total = 0.0
    for i in range(count):
        total += first[i] * second[i]
    return total


@_inner
def absorb(triangle: Array, columns: Array, count: int) -> None:
    """Update R of a QR for `count` more rows, given as the first entries of `columns`, which are spoilt."""
    _absorb(triangle, columns, count - count, count)  # a literal 0 would have it compiled a second time


@kernel(internal=True, _nrt=False, fastmath={"contract"})
def _absorb(triangle: Array, columns: Array, first: int, count: int) -> None:
    size = len(triangle)
    for j in range(size):
        pivot = columns[j, first:]
        squares = dot(pivot, pivot, count)
        if squares < 1e-290:  # nothing here; NaN goes on, and spreads
            continue
        corner = triangle[j, j]
        length = math.sqrt(corner * corner + squares)
        head = corner + length
        triangle[j, j] = length
        over_length, over_head = 1.0 / length, 1.0 / head
        for k in range(j + 1, size):
            column = columns[k, first:]
            # The reflection's sign is turned over, so the diagonal stays positive.
            entry = (corner * triangle[j, k] + dot(pivot, column, count)) * over_length
            share = (entry + triangle[j, k]) * over_head
            triangle[j, k] = entry
            for i in range(count):
                column[i] -= share * pivot[i]


@_inner
def triangulate(
    program: Indices,
    registers: Array,
    values: Array,
    x: Array,
    y: Array,
    root_weights: Array,
    in_x: int,
    in_y: int,
    count: int,
    triangle: Array,
) -> None:
    """Fill `triangle` with R of the QR of the program's outputs, for `count` points."""
    for j in range(len(triangle)):
        for k in range(len(triangle)):
            triangle[j, k] = 0.0
    run_scalars(program, registers, values, count)
    for start in range(0, count, BLOCK):
        size = count - start if count - start < BLOCK else BLOCK
        absorb(
            triangle,
            registers,
            run_block(program, registers, x, y, root_weights, in_x + start, in_y + start, size),
        )


@_inner
def triangulate_lanes(
    program: Indices,
    registers: Array,
    values: Array,
    x: Array,
    y: Array,
    root_weights: Array,
    spans: Indices,
    members: Indices,
    width: int,
    triangles: Array,
) -> None:
    """The same for `members` of a batch: one, or as many as a block holds at their `lane_width`."""
    if len(members) == 1:
        in_x, in_y, count = spans[members[0], 0], spans[members[0], 1], spans[members[0], 2]
        triangulate(
            program, registers, values[members[0]], x, y, root_weights, in_x, in_y, count, triangles[0]
        )
        return
    run_lanes(program, registers, values, x, y, root_weights, spans, members, width)
    for lane in range(len(members)):
        triangle = triangles[lane]
        for j in range(len(triangle)):
            for k in range(len(triangle)):
                triangle[j, k] = 0.0
        _absorb(triangle, registers, lane * width, (spans[members[lane], 2] + 7) & ~7)


@_inner
def invert_triangle(triangle: Array, inverse: Array) -> None:
    """Invert as many of the leading rows and columns as `inverse` has."""
    size = len(inverse)
    for column in range(size):
        for row in range(size - 1, -1, -1):
            total = 1.0 if row == column else 0.0
            for k in range(row + 1, column + 1):
                total -= triangle[row, k] * inverse[k, column]
            inverse[row, column] = total / triangle[row, row] if row <= column else 0.0


@kernel(_nrt=False, fastmath={"contract", "reassoc"})
def squares_of(heights: Array, y: Array, root_weights: Array) -> float:
    total = 0.0
    for i in range(len(y)):
        total += ((heights[i] - y[i]) * (root_weights[i] if len(root_weights) else 1.0)) ** 2
    return total


@kernel(_nrt=False)
def difference(
    rows: Array,
    steps: Array,
    y: Array,
    root_weights: Array,
    keeps_slopes: bool,
    slopes: Array,
    lengths: Array,
    triangle: Array,
) -> None:
    """R from a curve's heights after each step and, last, before them. `rows` are spoilt."""
    size, count = len(steps), len(y)
    for j in range(size):
        if not keeps_slopes:
            scale = 1.0 / steps[j]
            for i in range(count):
                slopes[j, i] = (rows[j, i] - rows[size, i]) * scale
            for i in range(len(root_weights)):
                slopes[j, i] *= root_weights[i]
            lengths[j] = math.sqrt(dot(slopes[j], slopes[j], count))
        for i in range(count):
            rows[j, i] = slopes[j, i]
    for i in range(count):
        rows[size, i] = (rows[size, i] - y[i]) * (root_weights[i] if len(root_weights) else 1.0)
    for j in range(size + 1):
        for k in range(size + 1):
            triangle[j, k] = 0.0
    absorb(triangle, rows, count)


@kernel(_nrt=False)
def place_steps(
    values: Array,
    free: Indices,
    lower: Array,
    upper: Array,
    lengths: Array,
    share: float,
    least: float,
    most: float,
    points: Array,
    steps: Array,
) -> None:
    """A row of `points` with each free value moved by a `share` of itself, and a last with none moved.

    If the `lengths` of the slopes are known, the curve is to change by between `least` and `most`.
    """
    for row in range(len(points)):
        for j in range(len(values)):
            points[row, j] = values[j]
    for j in range(len(free)):
        value = values[free[j]]
        step = share * (abs(value) if value else 1.0)
        if lengths[j] > 0:  # but never so wide that a value with little effect is sent far away
            step = min(max(step, least / lengths[j]), most / lengths[j], 1e6 * step)
        points[j, free[j]] = value + step if value + step <= upper[j] else max(value - step, lower[j])
        steps[j] = points[j, free[j]] - value
