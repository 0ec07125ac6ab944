"""Measure a program at a supposed minimum."""

import math

import numpy as np

from fitkit.arrays import Array, Indices
from fitkit.compiling import kernel
from fitkit.kernels.factoring import dot, invert_triangle, triangulate_lanes
from fitkit.kernels.interpreter import BLOCK, lane_width, registers_for


@kernel(_nrt=False)
def measure(
    triangle: Array, values: Array, free: Indices, extent: float, root: Array, measures: Array
) -> None:
    """One member's `root` and `measures`, as `examine_batch` gives them. `extent` is the size of y."""
    invert_triangle(triangle, root)
    size, gain, inflation = len(root), 0.0, 0.0
    for j in range(len(free)):
        squares = 0.0
        for i in range(j + 1):
            squares += triangle[i, j] ** 2
        gain += triangle[j, size] ** 2
        extent += abs(values[free[j]]) * math.sqrt(squares)
        inflation += squares * dot(root[j], root[j], size)
    measures[0] = gain + triangle[size, size] ** 2
    measures[1], measures[2], measures[3] = gain, extent, inflation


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
    width = lane_width(spans[: len(values)])
    members = np.empty(BLOCK // width, np.int64)
    for first in range(0, len(values), len(members)):
        lanes = members[: len(values) - first]
        for lane in range(len(lanes)):
            lanes[lane] = first + lane
        triangulate_lanes(
            program, registers, values, x, y, root_weights, spans, lanes, width, triangles[first:]
        )
    for member in range(len(values)):
        in_y, count = spans[member, 1], spans[member, 2]
        triangle, root = triangles[member], roots[member]
        y_squares = 0.0
        for i in range(in_y, in_y + count):
            y_squares += (y[i] * root_weights[i]) ** 2 if len(root_weights) else y[i] ** 2
        measure(triangle, values[member], free, math.sqrt(y_squares), root, measures[member])


def examine_batch(
    program: Indices,
    values: Array,
    free: Indices,
    x: Array,
    y: Array,
    root_weights: Array,
    spans: Indices,
) -> tuple[Array, Array, Array]:
    """For each member of a batch: R, the inverse of its Jacobian part, and what the engine judges by.

    That is the cost, the Newton step's gain, the size of the terms, and the summed variance inflations.
    """
    members, size = len(values), int(program[0, 2])
    triangles, roots = np.empty((members, size, size)), np.empty((members, size - 1, size - 1))
    measures = np.empty((members, 4))
    _examine(program, values, free, x, y, root_weights, spans, triangles, roots, measures)
    return triangles, roots, measures


def factor(program: Indices, values: Array, x: Array, y: Array, root_weights: Array) -> Array:
    """R of the QR of the program's outputs."""
    none_free, span = np.empty(0, dtype=np.int64), np.array([[0, 0, len(y)]], dtype=np.int64)
    return np.asarray(examine_batch(program, values[None], none_free, x, y, root_weights, span)[0][0])
