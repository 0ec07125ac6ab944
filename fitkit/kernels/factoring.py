"""Reduce a program's outputs over all points to a small triangle, by Householder QR, block by block."""

import math
from functools import lru_cache

import numpy as np

from fitkit.arrays import Array, Indices
from fitkit.compiling import kernel
from fitkit.kernels.interpreter import BLOCK, registers_for, run_block, run_scalars

_inner = kernel(internal=True, _nrt=False)


@kernel(internal=True, _nrt=False, fastmath={"contract", "reassoc"})
def dot(first: Array, second: Array, count: int) -> float:
    total = 0.0
    for i in range(count):
        total += first[i] * second[i]
    return total


@kernel(internal=True, _nrt=False, fastmath={"contract"})
def absorb(triangle: Array, columns: Array, count: int) -> None:
    """Update R of a QR for `count` more rows, given as the first entries of `columns`, which are spoilt."""
    size = len(triangle)
    for j in range(size):
        pivot = columns[j]
        squares = dot(pivot, pivot, count)
        if squares < 1e-290:  # nothing here; NaN goes on, and spreads
            continue
        corner = triangle[j, j]
        length = math.sqrt(corner * corner + squares)
        head = corner + length
        triangle[j, j] = length
        over_length, over_head = 1.0 / length, 1.0 / head
        for k in range(j + 1, size):
            column = columns[k]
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
def invert_triangle(triangle: Array, inverse: Array) -> None:
    """Invert as many of the leading rows and columns as `inverse` has."""
    size = len(inverse)
    for column in range(size):
        for row in range(size - 1, -1, -1):
            total = 1.0 if row == column else 0.0
            for k in range(row + 1, column + 1):
                total -= triangle[row, k] * inverse[k, column]
            inverse[row, column] = total / triangle[row, row] if row <= column else 0.0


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
    size = program[0, 2] - 1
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


def examine_batch(
    program: Indices, values: Array, free: Indices, x: Array, y: Array, root_weights: Array, spans: Indices
) -> tuple[Array, Array, Array]:
    """For each member of a batch: R, the inverse of its Jacobian part, and what the engine judges by.

    That is the cost, the Newton step's gain, the size of the terms, and the summed variance inflations.
    """
    members, size = len(values), int(program[0, 2])
    triangles, roots = np.empty((members, size, size)), np.empty((members, size - 1, size - 1))
    measures = np.empty((members, 4))
    _examine(program, values, free, x, y, root_weights, spans, triangles, roots, measures)
    return triangles, roots, measures


@lru_cache(maxsize=64)
def whole_span(count: int) -> Indices:
    """The spans of a batch of one."""
    return np.array([[0, 0, count]], dtype=np.int64)


def examine(
    program: Indices, values: Array, free: Indices, x: Array, y: Array, root_weights: Array
) -> tuple[Array, list[float]]:
    """The inverse and the measures of `examine_batch`, for one problem."""
    _, roots, measures = examine_batch(program, values[None], free, x, y, root_weights, whole_span(len(y)))
    return roots[0], measures.tolist()[0]


def factor(program: Indices, values: Array, x: Array, y: Array, root_weights: Array) -> Array:
    """R of the QR of the program's outputs."""
    none_free = np.empty(0, dtype=np.int64)
    return np.asarray(
        examine_batch(program, values[None], none_free, x, y, root_weights, whole_span(len(y)))[0][0]
    )
