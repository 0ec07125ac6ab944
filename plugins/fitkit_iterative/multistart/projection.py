"""Variable projection on batches of triangles: solve the linear parameters, and step the others.

Each triangle is R of [columns | residuals], with the linear parameters' columns first.
"""

import math

import numpy as np

from fitkit.kernels import absorb, dot
from fitkit.plugin import Array, Indices
from fitkit.plugin.jit import kernel
from fitkit_iterative.trust_region import (
    AT_TRIAL,
    COST,
    GAIN,
    GOING,
    ITERATIONS,
    SCALARS,
    STALLS,
    TRIAL,
    advance,
)

_inner = kernel(internal=True, _nrt=False)
_DEPENDENT = 1e-24
"""A column is a mix of the earlier ones when no more than this share of its squares is its own."""
_CRAWLS = STALLS + 1  # an unused place among the trust region's scalars


@_inner
def _without(triangle: Array, dropped: Array, shifts: Array, columns: Array, result: Array) -> None:
    """R once the dropped columns have left, each after `shifts` times itself is added to the residuals."""
    last = len(triangle) - 1
    for i in range(last + 1):
        columns[last, i] = triangle[i, last]
        result[i, last] = 0.0
        for j in range(last):
            result[i, j] = 0.0
            columns[j, i] = 0.0 if dropped[j] else triangle[i, j]
            if dropped[j]:
                columns[last, i] += triangle[i, j] * shifts[j]
    absorb(result, columns, last + 1)


@_inner
def _back_substitute(triangle: Array, held: Array, solution: Array) -> None:
    size = len(triangle) - 1
    for j in range(size - 1, -1, -1):
        if not held[j]:
            squares, total = 0.0, triangle[j, size]
            for i in range(j + 1):
                squares += triangle[i, j] * triangle[i, j]
            for k in range(j + 1, size):
                total += triangle[j, k] * solution[k]
            is_own = triangle[j, j] * triangle[j, j] > _DEPENDENT * squares
            solution[j] = -total / triangle[j, j] if is_own else 0.0


@kernel(_nrt=False)
def solve_linear(
    triangles: Array, values: Array, linear: Indices, low: Array, high: Array, room: Array, costs: Array
) -> None:
    """Put the best linear parameters within their bounds into `values`, and fill in `costs`."""
    size = len(linear)
    held, solution, residuals = room[2, 0], room[3, 0], room[4, 0]
    for member in range(len(triangles)):
        triangle = current = triangles[member]
        for j in range(size):
            held[j] = 0.0
        for attempt in range(3 * size + 1):
            _back_substitute(current, held, solution)
            changed = False
            for j in range(size):
                if solution[j] < low[linear[j]] or solution[j] > high[linear[j]]:
                    solution[j] = low[linear[j]] if solution[j] < low[linear[j]] else high[linear[j]]
                    held[j], changed = 1.0, True
            for i in range(size + 1):
                residuals[i] = triangle[i, size]
                for j in range(i, size):
                    residuals[i] += triangle[i, j] * solution[j]
            for j in range(size):
                if held[j] and not changed and attempt < 2 * size:
                    gradient = 0.0
                    for i in range(j + 1):
                        gradient += triangle[i, j] * residuals[i]
                    if gradient < 0 if solution[j] == low[linear[j]] else gradient > 0:
                        held[j], changed = 0.0, True
            if not changed:
                break
            current = room[1]
            _without(triangle, held, solution, room[0], current)
        cost = dot(residuals, residuals, size + 1)
        costs[member] = cost if cost < math.inf else math.inf
        for j in range(size):
            values[member, linear[j]] = solution[j]


@_inner
def _project(triangle: Array, count: int, dropped: Array, noise: float, room: Array, result: Array) -> None:
    """R of what the first `count` columns leave of the others, which is Kaufman's Jacobian."""
    last = len(triangle) - 1
    for _ in range(2):
        changed = False
        for j in range(last):
            changed = changed or dropped[j] != 0
        if changed:
            _without(triangle, dropped, room[3, 0], room[0], room[1])
            triangle = room[1]
        changed = False
        for j in range(last):
            squares, own = 0.0, 0.0
            for i in range(j + 1):
                squares += triangle[i, j] * triangle[i, j]
                own += triangle[i, j] * triangle[i, j] if i >= count or i == j else 0.0
            if own < noise * squares:  # what is left is rounding, and would draw a huge step
                dropped[j], changed = 1.0, True
        if not changed:
            break
    unsolved = triangle[last, last] * triangle[last, last]
    for i in range(count):
        unsolved += triangle[i, last] * triangle[i, last]
    for i in range(count, last + 1):
        for j in range(count, last + 1):
            result[i - count, j - count] = triangle[i, j]
    result[last - count, last - count] = math.sqrt(unsolved)


@kernel(_nrt=False)
def step_all(
    triangles: Array,
    trials: Array,
    owners: Indices,
    order: Indices,
    low: Array,
    high: Array,
    lower: Array,
    upper: Array,
    vectors: Array,
    matrices: Array,
    room: Array,
    points: Array,
    costs: Array,
    noise: float,
    floor: float,
    tolerance: float,
) -> int:
    """One trust-region step for each descent. Those still going move to the front; returns how many.

    `order` lists the linear parameters and then the others, whose bounds are `lower` and `upper`.
    Descent `owners[row]` is trying `trials[row]`, and keeps its best in `points` and `costs`.
    """
    count, going = len(order) - len(lower), 0
    dropped = room[2, 0]
    for row in range(len(triangles)):
        member, trial = owners[row], trials[row]
        for j in range(len(order)):
            at_bound = trial[order[j]] <= low[order[j]] or trial[order[j]] >= high[order[j]]
            dropped[j] = 1.0 if j < count and at_bound else 0.0
        _project(triangles[row], count, dropped, noise, room, matrices[member, AT_TRIAL])
        state = vectors[member, SCALARS]
        iterations, before = state[ITERATIONS], state[COST]
        is_going = advance(vectors[member], matrices[member], lower, upper, 1e-8) == GOING
        if state[ITERATIONS] > iterations:
            costs[member] = cost = state[COST]
            for j in range(len(trial)):
                points[member, j] = trial[j]
            state[_CRAWLS] = state[_CRAWLS] + 1 if iterations and before - cost < tolerance * cost else 0.0
            is_going = is_going and state[GAIN] > tolerance * cost and cost > floor and state[_CRAWLS] < 3
        if is_going:
            owners[going] = member
            for j in range(len(trial)):
                trials[going, j] = trial[j]
            for j in range(len(lower)):
                trials[going, order[count + j]] = vectors[member, TRIAL, j]
            going += 1
    return going


def room_for(size: int) -> Array:
    """Working memory for triangles of `size` columns before the residuals."""
    return np.zeros((5, size + 1, size + 1))
