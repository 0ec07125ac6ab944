"""Reduce a program's outputs over all points to a small triangle, by Householder QR, block by block."""

import math

from fitkit.arrays import Array, Indices
from fitkit.compiling import kernel
from fitkit.kernels.interpreter import BLOCK, run_block, run_scalars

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
