"""The compiled loops over subjects. Each subject's matrices have a row for each random effect.

`rows` are the weighted derivatives by the effects, then those by the fixed values, then the residuals. A
subject's points lie side by side in them, from `starts[subject]`. Its effects are `root @ modes[subject]`.
"""

import math

import numpy as np

from fitkit.arrays import Array, Indices, Mask
from fitkit.compiling import kernel
from fitkit.kernels.interpreter import BLOCK, registers_for, run_block, run_scalars

_RANK_TOLERANCE = 1e-22
"""Of squared lengths: what is left of a row that the earlier ones explain."""
_ROUNDING = 1e-13
_SHRINK, _MOST_SHRINKS = 0.3, 12
"""Of a step that raises its subject's cost. It is then a millionth of its length."""

_inner = kernel(internal=True, _nrt=False)


@kernel
def run_members(
    program: Indices,
    values: Array,
    is_active: Mask,
    members: Indices,
    places: Indices,
    targets: Indices,
    x: Array,
    points: Indices,
    out: Array,
) -> None:
    """Each member has its subject, and where its points begin and end. Output k goes to row `targets[k]`."""
    registers, own, zeros = registers_for(program), np.empty(places.shape[1]), np.zeros(BLOCK)
    for member in range(len(members)):
        subject, first, last = members[member, 0], members[member, 1], members[member, 2]
        if not is_active[subject]:
            continue
        for k in range(len(own)):
            own[k] = values[subject, places[member, k]]
        run_scalars(program, registers, own, last - first)
        for start in range(first, last, BLOCK):
            size = last - start if last - start < BLOCK else BLOCK
            run_block(program, registers, x, zeros, zeros, start, start - start, size)
            for k in range(targets.shape[1]):
                if targets[member, k] >= 0:
                    for i in range(size):
                        out[targets[member, k], points[start + i]] = registers[k, i]


@_inner
def _product(first: Array, second: Array, start: int, stop: int) -> float:
    total = 0.0
    for i in range(start, stop):
        total += first[i] * second[i]
    return total


@_inner
def _cholesky(matrix: Array) -> bool:
    """In place, in the lower triangle. False if it is not positive definite."""
    for j in range(len(matrix)):
        for i in range(j, len(matrix)):
            left = matrix[i, j]
            for k in range(j):
                left -= matrix[i, k] * matrix[j, k]
            if i == j and not 0.0 < left < np.inf:
                return False
            matrix[i, j] = math.sqrt(left) if i == j else left / matrix[j, j]
    return True


@_inner
def _solve_lower(factor: Array, columns: Array) -> None:
    for i in range(len(factor)):
        for j in range(columns.shape[1]):
            for k in range(i):
                columns[i, j] -= factor[i, k] * columns[k, j]
            columns[i, j] /= factor[i, i]


@_inner
def _penalised_curvature(root: Array, curvature: Array, out: Array) -> None:
    """I + root' curvature root."""
    size = len(root)
    for i in range(size):
        for j in range(i + 1):
            total = 1.0 if i == j else 0.0
            for a in range(size):
                for b in range(size):
                    total += root[a, i] * curvature[a, b] * root[b, j]
            out[i, j] = total


@kernel
def step_modes(
    rows: Array,
    deviances: Array,
    starts: Indices,
    root: Array,
    bends: Array,
    tolerance: float,
    modes: Array,
    steps: Array,
    costs: Array,
    shrinks: Indices,
    is_active: Mask,
) -> int:
    """Judge each active subject's step, at whose end `rows` were computed, and take Newton's next.

    `bends` are what the curve's second derivatives add to Gauss and Newton's curvature. A subject is left
    where its rows were last computed. The result is the number that are still active.
    """
    size, active = len(root), 0
    gram, bent, factor = np.empty((size, size)), np.empty((size, size)), np.empty((size, size))
    scores, step = np.empty(size), np.empty((size, 1))
    for subject in range(len(modes)):
        if not is_active[subject]:
            continue
        start, stop, cost = starts[subject], starts[subject + 1], 0.0
        for i in range(start, stop):
            cost += deviances[i]
        for a in range(size):
            cost += (modes[subject, a] + steps[subject, a]) ** 2
            scores[a] = _product(rows[a], rows[-1], start, stop)
            for b in range(a + 1):
                gram[a, b] = gram[b, a] = _product(rows[a], rows[b], start, stop)
                bent[a, b] = bent[b, a] = gram[a, b] + bends[subject, a, b]
        _penalised_curvature(root, bent, factor)
        is_defined = _cholesky(factor)
        if not is_defined:
            _penalised_curvature(root, gram, factor)
            is_defined = _cholesky(factor)
        is_stuck = shrinks[subject] >= _MOST_SHRINKS
        if not (is_stuck or (is_defined and cost < np.inf and cost <= costs[subject] * (1 + _ROUNDING))):
            shrinks[subject] += 1
            for a in range(size):
                steps[subject, a] *= _SHRINK if shrinks[subject] < _MOST_SHRINKS else 0.0
            active += 1
            continue
        costs[subject], shrinks[subject], gain = cost if is_defined else np.inf, 0, 0.0
        for a in range(size):
            modes[subject, a] += steps[subject, a]
            step[a, 0] = -modes[subject, a]
            for b in range(size):
                step[a, 0] -= root[b, a] * scores[b]
        _solve_lower(factor, step)
        for a in range(size - 1, -1, -1):
            gain += step[a, 0] ** 2
            steps[subject, a] = step[a, 0]
            for b in range(a + 1, size):
                steps[subject, a] -= factor[b, a] * steps[subject, b]
            steps[subject, a] /= factor[a, a]
        if is_stuck or not gain > tolerance:
            is_active[subject] = False
            for a in range(size):
                steps[subject, a] = 0.0
        else:
            active += 1
    return active


@kernel(_nrt=False)
def triangulate_subjects(rows: Array, starts: Indices, triangles: Array) -> None:
    """The first rows of each subject's QR, by Gram and Schmidt. `rows` keep what the effects leave."""
    size = triangles.shape[1]
    for subject in range(len(triangles)):
        start, stop, triangle = starts[subject], starts[subject + 1], triangles[subject]
        for a in range(size):
            left, explained = _product(rows[a], rows[a], start, stop), 0.0
            for b in range(a):
                explained += triangle[b, a] ** 2
            if left <= _RANK_TOLERANCE * explained:
                continue
            triangle[a, a] = length = math.sqrt(left)
            for b in range(a + 1, len(rows)):
                share = _product(rows[a], rows[b], start, stop) / left
                triangle[a, b] = share * length
                for i in range(start, stop):
                    rows[b, i] -= share * rows[a, i]


@kernel
def whiten_subjects(triangles: Array, root: Array, whitened: Array) -> float:
    """Divide each triangle by the factor of its covariance, I + R D R'. Returns their log determinants."""
    size, total = len(root), 0.0
    spread, factor = np.empty((size, size)), np.empty((size, size))
    for subject in range(len(triangles)):
        triangle = triangles[subject]
        for i in range(size):
            for j in range(size):
                spread[i, j] = 0.0
                for k in range(i, size):
                    spread[i, j] += triangle[i, k] * root[k, j]
            for j in range(i + 1):
                factor[i, j] = (i == j) + _product(spread[i], spread[j], size - size, size)
            for j in range(triangle.shape[1]):
                whitened[subject, i, j] = triangle[i, j]
        if not _cholesky(factor):
            return np.inf
        _solve_lower(factor, whitened[subject])
        for i in range(size):
            total += 2 * math.log(factor[i, i])
    return total


@kernel
def add_differences(
    rows: Array,
    moved: Array,
    starts: Indices,
    effect: int,
    sizes: Array,
    covariances: Array,
    curvatures: Array,
    slopes: Array,
) -> None:
    """From the rows after one effect was `moved` by each subject's size: a row of the exact `curvatures`.

    `slopes` gain that effect's part of the log determinant's derivatives. `covariances` are the effects'
    given the subject's points. Second derivatives commute, so one move tells of every fixed value too.
    """
    for subject in range(len(sizes)):
        for i in range(starts[subject], starts[subject + 1]):
            weight = 0.0
            for a in range(covariances.shape[1]):
                weight += 2 * covariances[subject, effect, a] * rows[a, i]
            for k in range(len(rows) - 1):
                change = moved[k, i] * moved[-1, i] - rows[k, i] * rows[-1, i]
                curvatures[subject, effect, k] += change / sizes[subject]
                slopes[subject, k] += weight * (moved[k, i] - rows[k, i]) / sizes[subject]
