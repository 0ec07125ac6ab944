"""Levenberg-Marquardt's step logic, with Moré's trust region and native bounds.

It is written once, as a machine: put R of [Jacobian | residuals] at the trial point into it with
`advance`, and it names the next trial point or stops. `descend_batch` drives it in compiled code
for formulas; a Python loop drives it for any other curve.
"""

import math

import numpy as np

from fitkit.kernels import BLOCK, lane_width, registers_for, triangulate_lanes
from fitkit.plugin import Array, Indices
from fitkit.plugin.jit import kernel
from fitkit.plugin.numerics import EPSILON

# The rows of `vectors`. SCALARS holds the numbers below; each row has room for them.
POINT, TRIAL, STEP, SCALE, LENGTH, MOVING, SCRATCH, SCALARS = range(8)
COST, RADIUS, DAMPING, PREDICTED, NOISE, GAIN, ITERATIONS, STEP_SIZE, STALLS = range(9)
# The layers of `matrices`: R at the trial point, R at the current point, and R with damping.
AT_TRIAL, AT_POINT, DAMPED = range(3)
GOING, SETTLED, STUCK, UNDEFINED = range(4)

_inner = kernel(internal=True, _nrt=False)


def workspace(size: int) -> tuple[Array, Array]:
    """The `vectors` and `matrices` of a search over `size` values. Put the start in vectors[TRIAL]."""
    return np.zeros((SCALARS + 1, size + 1 + STALLS)), np.zeros((DAMPED + 1, size + 1, size + 1))


@kernel(_nrt=False)
def advance(vectors: Array, matrices: Array, lower: Array, upper: Array, tolerance: float) -> int:
    """Accept or reject the trial point, and choose the next. Returns GOING, or why it has stopped."""
    size = len(lower)
    state, trial = vectors[SCALARS], matrices[AT_TRIAL]
    total, gain = 0.0, 0.0
    for i in range(size):
        gain += trial[i, size] * trial[i, size]
        for j in range(i, size):
            total += trial[i, j] * trial[i, j]
    cost = gain + trial[size, size] * trial[size, size]
    if not cost + total < math.inf:
        cost = math.inf

    if state[ITERATIONS] == 0:
        state[COST] = cost
        for j in range(size):
            vectors[POINT, j] = vectors[TRIAL, j]
        if cost == math.inf:
            return UNDEFINED
        accepted = True
    else:
        accepted = _adjust_radius(state, cost, gain)
    if accepted:
        _move(vectors, matrices, cost, gain)
    elif state[STALLS] > 2 or state[PREDICTED] < EPSILON * state[NOISE]:
        return STUCK
    return _propose(vectors, matrices, lower, upper, tolerance)


@_inner
def _adjust_radius(state: Array, cost: float, gain: float) -> bool:
    """Whether the trial point is better. The radius follows how well its cost was predicted."""
    drop = state[COST] - cost
    if state[PREDICTED] <= state[NOISE] and abs(drop) <= state[NOISE]:
        # The costs differ only by rounding, but the gradient still tells which point is nearer.
        if gain < state[GAIN]:
            state[STALLS] += 0.0 if gain < 0.9 * state[GAIN] else 0.25
            return bool(state[STALLS] <= 2)
        state[STALLS] += 1
        state[RADIUS] = 0.4 * state[STEP_SIZE]
        return False
    ratio = drop / state[PREDICTED]
    if not ratio > 0.25:
        # The minimum of the parabola through both costs, kept between a tenth and a half.
        shrink = 0.5 if drop >= 0 else 1 / (2 - ratio)
        state[RADIUS] = (shrink if shrink > 0.1 else 0.1) * state[STEP_SIZE]
    elif (ratio > 0.75 or state[DAMPING] == 0) and state[RADIUS] < 2 * state[STEP_SIZE]:
        state[RADIUS] = 2 * state[STEP_SIZE]
    return bool(ratio > 1e-4)


@_inner
def _move(vectors: Array, matrices: Array, cost: float, gain: float) -> None:
    size = matrices.shape[1] - 1
    state = vectors[SCALARS]
    extent = 0.0
    for j in range(size + 1):
        squares = 0.0
        for i in range(j + 1):
            matrices[AT_POINT, i, j] = matrices[AT_TRIAL, i, j]
            squares += matrices[AT_TRIAL, i, j] * matrices[AT_TRIAL, i, j]
        if j < size:
            vectors[POINT, j] = vectors[TRIAL, j]
            vectors[LENGTH, j] = math.sqrt(squares)
            if vectors[LENGTH, j] > vectors[SCALE, j]:
                vectors[SCALE, j] = vectors[LENGTH, j]
            extent += abs(vectors[POINT, j]) * vectors[LENGTH, j]
    if state[ITERATIONS] == 0:
        state[RADIUS] = extent if extent > 1e-3 * math.sqrt(cost) else math.sqrt(cost)
    rounding = 2 * EPSILON * extent
    state[NOISE] = rounding * (rounding + math.sqrt(cost)) + 16 * EPSILON * cost
    state[COST], state[GAIN] = cost, gain
    state[ITERATIONS] += 1


@_inner
def _propose(vectors: Array, matrices: Array, lower: Array, upper: Array, tolerance: float) -> int:
    size = len(lower)
    state, point, step, moving = vectors[SCALARS], vectors[POINT], vectors[STEP], vectors[MOVING]
    factor = matrices[AT_POINT]
    for j in range(size):
        gradient = 0.0
        for i in range(j + 1):
            gradient += factor[i, j] * factor[i, size]
        held = (point[j] <= lower[j] and gradient >= 0) or (point[j] >= upper[j] and gradient <= 0)
        moving[j] = 0.0 if held or vectors[LENGTH, j] == 0 else 1.0

    blocked = True
    while blocked:  # the step of the others can push a value outwards although its own gradient does not
        _solve_within_radius(vectors, matrices)
        blocked = False
        for j in range(size):
            if (point[j] <= lower[j] and step[j] < 0) or (point[j] >= upper[j] and step[j] > 0):
                moving[j], blocked = 0.0, True

    share, first = 1.0, -1
    for j in range(size):
        room = (upper[j] if step[j] > 0 else lower[j]) - point[j]
        if abs(step[j]) * share > abs(room):
            share, first = room / step[j], j
    is_small, moves = True, False
    for j in range(size):
        target = point[j] + share * step[j]
        if j == first or target > upper[j] or target < lower[j]:
            target = upper[j] if step[j] > 0 else lower[j]
        vectors[TRIAL, j] = target
        moves = moves or target != point[j]
        is_small = is_small and abs(step[j]) <= tolerance * abs(point[j])
    predicted = 0.0
    for i in range(size):
        change = 0.0
        for j in range(i, size):
            change += factor[i, j] * step[j] * share
        predicted -= change * (2 * factor[i, size] + change)
    state[PREDICTED] = predicted
    if not (moves and predicted > 0):
        return STUCK
    if state[DAMPING] == 0 and first < 0:
        relative = math.sqrt(predicted / state[COST])
        if relative < 0.01 * tolerance or (is_small and relative < 100 * tolerance):
            for j in range(size):  # so small a step needs no trial
                point[j] = vectors[TRIAL, j]
            return SETTLED
    return GOING


@_inner
def _solve_within_radius(vectors: Array, matrices: Array) -> None:
    """The Gauss-Newton step if it fits the region; else the damped step that reaches its edge."""
    size = matrices.shape[1] - 1
    state, scale, scratch = vectors[SCALARS], vectors[SCALE], vectors[SCRATCH]
    radius, damping = state[RADIUS], 0.0
    low, high = 0.0, math.sqrt(size * state[GAIN]) / radius
    for _ in range(30):
        length = _solve_damped(vectors, matrices, damping)
        state[DAMPING], state[STEP_SIZE] = damping, length
        if length <= 1.1 * radius and (damping == 0 or length >= 0.9 * radius):
            return
        if length > radius:
            low = damping
        else:
            high = damping
        # Newton's method on 1/length, which is nearly linear in the damping.
        slope = 0.0
        for j in range(size):
            total = scale[j] * scale[j] * vectors[STEP, j] / length
            for i in range(j):
                total -= matrices[DAMPED, i, j] * scratch[i]
            scratch[j] = total / matrices[DAMPED, j, j] if matrices[DAMPED, j, j] != 0 else 0.0
            slope += scratch[j] * scratch[j]
        damping += (length - radius) / radius / slope
        if not (damping > low and damping < high):
            damping = math.sqrt(low * high) if low > 1e-6 * high else 1e-3 * high


@_inner
def _solve_damped(vectors: Array, matrices: Array, damping: float) -> float:
    """Minimise |R step + q|^2 + damping |scale * step|^2 over the moving values. Returns |scale * step|."""
    size = matrices.shape[1] - 1
    step, row, damped = vectors[STEP], vectors[SCRATCH], matrices[DAMPED]
    for i in range(size):
        for j in range(i, size + 1):
            damped[i, j] = matrices[AT_POINT, i, j] if j == size or vectors[MOVING, j] else 0.0
    for j in range(size):
        # Row j leaves the triangle if its value is held, or is a mix of earlier ones to rounding.
        drops = abs(damped[j, j]) <= 64 * EPSILON * vectors[LENGTH, j] and (
            damping == 0 or not vectors[MOVING, j]
        )
        if not drops and damping == 0:
            continue
        for k in range(j, size + 1):
            row[k] = damped[j, k] if drops else 0.0
            if drops:
                damped[j, k] = 0.0
        row[j] = 0.0 if drops else math.sqrt(damping) * vectors[SCALE, j]
        for i in range(j, size):  # Givens rotations fold the extra row in
            if row[i] != 0:
                length = math.sqrt(damped[i, i] * damped[i, i] + row[i] * row[i])
                if length == 0:
                    continue
                cosine, sine = damped[i, i] / length, row[i] / length
                for k in range(i, size + 1):
                    damped[i, k], row[k] = (
                        cosine * damped[i, k] + sine * row[k],
                        cosine * row[k] - sine * damped[i, k],
                    )
    squares = 0.0
    for j in range(size - 1, -1, -1):
        total = damped[j, size]
        for k in range(j + 1, size):
            total += damped[j, k] * step[k]
        step[j] = -total / damped[j, j] if damped[j, j] != 0 else 0.0
        squares += (step[j] * vectors[SCALE, j]) * (step[j] * vectors[SCALE, j])
    return math.sqrt(squares)


@kernel
def descend_batch(
    program: Indices,
    values: Array,
    free: Indices,
    lower: Array,
    upper: Array,
    x: Array,
    y: Array,
    root_weights: Array,
    spans: Indices,
    most_evaluations: int,
    tolerance: float,
    costs: Array,
) -> int:
    """Move each row of `values` to its minimum and fill in `costs`. Returns the evaluations spent."""
    size, width, registers = len(free), lane_width(spans), registers_for(program)
    lanes = BLOCK // width if BLOCK // width < len(values) else len(values)
    vectors = np.empty((lanes, SCALARS + 1, size + 1 + STALLS))
    matrices, triangles = (
        np.empty((lanes, DAMPED + 1, size + 1, size + 1)),
        np.empty((lanes, size + 1, size + 1)),
    )
    # For each member that is descending: its row of `values`, its workspace, and the evaluations it has had.
    members, rooms, spent = np.empty(lanes, np.int64), np.empty(lanes, np.int64), np.empty(lanes, np.int64)
    for lane in range(lanes):
        rooms[lane] = lane
    going = begun = evaluations = 0
    while going or begun < len(values):
        while going < lanes and begun < len(values):
            members[going], spent[going], own = begun, 0, vectors[rooms[going]]
            for j in range(own.shape[1]):
                own[SCALE, j] = own[SCALARS, j] = 0.0
            for j in range(size):
                own[TRIAL, j] = values[begun, free[j]]
            going, begun = going + 1, begun + 1
        triangulate_lanes(
            program, registers, values, x, y, root_weights, spans, members[:going], width, triangles
        )
        evaluations += going
        for lane in range(going - 1, -1, -1):
            member, room = members[lane], rooms[lane]
            own, factors = vectors[room], matrices[room]
            for j in range(size + 1):
                for k in range(size + 1):
                    factors[AT_TRIAL, j, k] = triangles[lane, j, k]
            spent[lane] += 1
            is_done = (
                advance(own, factors, lower, upper, tolerance) != GOING or spent[lane] == most_evaluations
            )
            for j in range(size):
                values[member, free[j]] = own[POINT if is_done else TRIAL, j]
            if is_done:  # the last lane takes its place
                costs[member], going = own[SCALARS, COST], going - 1
                members[lane], spent[lane], rooms[lane], rooms[going] = (
                    members[going],
                    spent[going],
                    rooms[going],
                    room,
                )
    return evaluations
