"""Measure a program at a supposed minimum."""

import math

import numpy as np

from fitkit.arrays import Array, Indices
from fitkit.compiling import kernel
from fitkit.kernels.factoring import dot, invert_triangle, triangulate
from fitkit.kernels.interpreter import BLOCK, registers_for, run_block

_LEAST_EXPLAINED = 0.6
_LEAST_REACH = 6.0  # standard errors

_inner = kernel(internal=True, _nrt=False)


@_inner
def _leaves_only_noise(
    program: Indices, registers: Array, x: Array, in_x: int, y: Array, root_weights: Array, y_squares: float
) -> bool:
    """The curve explains most of the data, and neighbouring residuals are no more alike than by chance.

    The registers must hold the program's scalars.
    """
    squares = alike = previous = total_weight = mean = spread = 0.0
    for start in range(0, len(y), BLOCK):
        count = len(y) - start if len(y) - start < BLOCK else BLOCK
        run_block(program, registers, x, y, root_weights, in_x + start, start, count)
        for i in range(count):
            residual = registers[program[0, 2] - 1, i]
            squares += residual * residual
            alike += residual * previous
            previous = residual
    for i in range(len(y)):
        weight = root_weights[i] ** 2 if len(root_weights) else 1.0
        total_weight += weight
        mean += weight * y[i]
    mean /= total_weight
    for i in range(len(y)):
        spread += (root_weights[i] ** 2 if len(root_weights) else 1.0) * (y[i] - mean) ** 2
    explains = squares <= (1 - _LEAST_EXPLAINED) * spread and spread > 1e-24 * y_squares
    return explains and (alike <= 3 * squares / math.sqrt(len(y)) or squares <= 1e-24 * spread)


@_inner
def _sits_in_a_bowl(
    program: Indices,
    registers: Array,
    values: Array,
    free: Indices,
    x: Array,
    in_x: int,
    y: Array,
    root_weights: Array,
    root: Array,
    cost: float,
    moved: Array,
    triangle: Array,
) -> bool:
    """The cost keeps rising in every direction, as it does not for a part that is as weak as the noise."""
    size, in_y = len(free), min(0, len(y))  # a literal 0 would have the callee compiled a second time
    expected = cost * max(1.0, _LEAST_REACH**2 / (len(y) - size))
    for probe in range(2 * size):
        reach = math.sqrt(expected) if probe & 1 else -math.sqrt(expected)
        for j in range(len(values)):
            moved[j] = values[j]
        for j in range(size):
            moved[free[j]] += reach * root[j, probe >> 1]
        triangulate(program, registers, moved, x, y, root_weights, in_x, in_y, len(y), triangle)
        rise = -cost
        for j in range(size + 1):
            rise += triangle[j, size] ** 2
        if rise < 0.4 * expected:
            return False
    return True


@kernel
def _examine(
    program: Indices,
    values: Array,
    free: Indices,
    x: Array,
    y: Array,
    root_weights: Array,
    spans: Indices,
    triangles: Array,
    roots: Array,
    measures: Array,
) -> None:
    registers = registers_for(program)
    size, moved = program[0, 2] - 1, np.empty(values.shape[1])
    for member in range(len(values)):
        in_x, in_y, count = spans[member, 0], spans[member, 1], spans[member, 2]
        triangle, root = triangles[member], roots[member]
        triangulate(program, registers, values[member], x, y, root_weights, in_x, in_y, count, triangle)
        invert_triangle(triangle, root)
        y_squares = 0.0
        for i in range(in_y, in_y + count):
            y_squares += (y[i] * root_weights[i]) ** 2 if len(root_weights) else y[i] ** 2
        gain, extent, inflation = 0.0, math.sqrt(y_squares), 0.0
        for j in range(len(free)):
            squares = 0.0
            for i in range(j + 1):
                squares += triangle[i, j] ** 2
            gain += triangle[j, size] ** 2
            extent += abs(values[member, free[j]]) * math.sqrt(squares)
            inflation += squares * dot(root[j], root[j], size)
        measures[member, 0] = gain + triangle[size, size] ** 2
        measures[member, 1], measures[member, 2], measures[member, 3] = gain, extent, inflation
        if measures.shape[1] > 4:
            y_here, weights_here, cost = (
                y[in_y : in_y + count],
                root_weights[in_y : in_y + count],
                measures[member, 0],
            )
            measures[member, 4] = (
                count - size >= 3
                and gain <= 1e-9 * cost + 1e-30 * extent**2
                and _leaves_only_noise(program, registers, x, in_x, y_here, weights_here, y_squares)
                and _sits_in_a_bowl(
                    program,
                    registers,
                    values[member],
                    free,
                    x,
                    in_x,
                    y_here,
                    weights_here,
                    root,
                    cost,
                    moved,
                    triangle,
                )
            )


def examine_batch(
    program: Indices,
    values: Array,
    free: Indices,
    x: Array,
    y: Array,
    root_weights: Array,
    spans: Indices,
    width: int = 4,
) -> tuple[Array, Array, Array]:
    """For each member of a batch: R, the inverse of its Jacobian part, and what the engine judges by.

    That is the cost, the Newton step's gain, the size of the terms, and the summed variance inflations.
    A `width` of 5 adds 1 for a minimum that no search would better, if the points are in order: a better
    one would have to explain something that this one leaves over, or move a loose part.
    """
    members, size = len(values), int(program[0, 2])
    triangles, roots = np.empty((members, size, size)), np.empty((members, size - 1, size - 1))
    measures = np.empty((members, width))
    _examine(program, values, free, x, y, root_weights, spans, triangles, roots, measures)
    return triangles, roots, measures


def factor(program: Indices, values: Array, x: Array, y: Array, root_weights: Array) -> Array:
    """R of the QR of the program's outputs."""
    none_free, span = np.empty(0, dtype=np.int64), np.array([[0, 0, len(y)]], dtype=np.int64)
    return np.asarray(examine_batch(program, values[None], none_free, x, y, root_weights, span)[0][0])
