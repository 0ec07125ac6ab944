"""The arithmetic of `fitkit.core.early_stop`: patterns in residuals, and terms too weak to trust."""

import math

import numpy as np

from fitkit.arrays import Array, Indices
from fitkit.compiling import kernel
from fitkit.kernels.factoring import dot
from fitkit.kernels.interpreter import BLOCK, registers_for, run_block, run_scalars

PROBES = 4
"""A minimum, its copy with the insignificant values at 0, and a small step from each."""
_EXACT = 1e-20
"""A cost below this share of the data's squares is rounding, whose pattern means nothing."""
_FEWEST_BLOCKS = 4
_SIGNIFICANT = 12.0
"""The chi-square that a term may gain from noise alone, if the size of that noise is known."""
_MOST_UNEVEN = 3.0
"""The most by which uneven noise may raise a statistic's variance. A misfit in one place raises it too."""
_COARSENESS = 0.2
"""Taken off a count of signs, in standard deviations, so that it adds few false alarms."""
_FULL_RANK = 1e12
_MOST_CHANGE = 0.5
"""The share of one Jacobian column's squares by which all may change where a harmless value is set to 0."""

_inner = kernel(internal=True, _nrt=False)


@kernel
def outputs_of(
    program: Indices, values: Array, x: Array, y: Array, root_weights: Array, spans: Indices
) -> Array:
    """A program's first output at all the points of each member, end to end."""
    total = 0
    for member in range(len(values)):
        total += spans[member, 2]
    outputs, registers, done = np.empty(total), registers_for(program), 0
    for member in range(len(values)):
        in_x, in_y, count = spans[member, 0], spans[member, 1], spans[member, 2]
        run_scalars(program, registers, values[member], count)
        for start in range(0, count, BLOCK):
            size = count - start if count - start < BLOCK else BLOCK
            run_block(program, registers, x, y, root_weights, in_x + start, in_y + start, size)
            for i in range(size):
                outputs[done + i] = registers[0, i]
            done += size
    return outputs


@kernel(_nrt=False)
def z_order(x: Array, keys: Array) -> None:
    """Morton's keys for points of several predictors: sorted by them, neighbours are near in all."""
    rows = len(x) if len(x) < 52 else 52
    bits = 52 // rows if rows > 4 else 12
    for row in range(rows):
        low = high = x[row, 0]
        for value in x[row]:
            low, high = value if value < low else low, value if value > high else high
        scale = ((1 << bits) - 0.5) / (high - low) if high > low else 0.0
        for i in range(len(keys)):
            cell, spread = int((x[row, i] - low) * scale), 0
            for bit in range(bits):
                spread |= (cell >> bit & 1) << (bit * rows + row)
            keys[i] += spread


@kernel(_nrt=False, fastmath={"contract", "reassoc"})
def pattern(
    residuals: Array, keys: Array, order: Indices, is_symmetric: bool, work: Array
) -> tuple[float, float]:
    """The strongest pattern in standard deviations, and the most squares that one block's mean holds.

    Points are taken in `order` (empty if they are in it), and those with equal keys count as one.
    Neighbours are tested for likeness, and then blocks of 2, 4, 8... for means that are too large beside
    the scatter within them. Each statistic is a sum of products of different residuals, and is divided by
    its spread under random signs, so it holds for noise of any shape and of a size that varies.
    """
    sums, squares, sizes = work[0], work[1], work[2]
    count, total, fourths, last = -1, 0.0, 0.0, math.nan
    for rank in range(len(residuals)):
        i = order[rank] if len(order) else rank
        if keys[i] != last:
            count, last = count + 1, keys[i]
            sums[count] = squares[count] = sizes[count] = 0.0
        square = residuals[i] * residuals[i]
        sums[count] += residuals[i]
        squares[count] += square
        sizes[count] += 1.0
        total, fourths = total + square, fourths + square * square
    count += 1
    alike = spread = largest = agreeing = 0.0
    for k in range(count - 1):
        product = sums[k] * sums[k + 1]
        alike, spread = alike + product, spread + product * product
        agreeing += int(product > 0) - int(product < 0)
    spread = min(spread, _MOST_UNEVEN * total * total / count)
    strongest = alike / math.sqrt(spread) if spread > 0 else 0.0
    if is_symmetric:  # runs of one sign, which a few large residuals cannot drown
        strongest = max(strongest, agreeing / math.sqrt(count) - _COARSENESS)
    while count >= _FEWEST_BLOCKS:
        between = within = even = 0.0
        for k in range(count):
            between += sums[k] * sums[k]
            within += squares[k] * squares[k]
            even += sizes[k] * (sizes[k] - 1)
            if sums[k] * sums[k] > largest * sizes[k]:
                largest = sums[k] * sums[k] / sizes[k]
        variance = 2 * min((within - fourths) / (total * total), _MOST_UNEVEN * even / len(residuals) ** 2)
        if variance > 1e-12:  # the ratio is like a chi-square's, which Wilson and Hilferty make normal
            score = (math.pow(between / total, 1 / 3) - 1 + variance / 9) * 3 / math.sqrt(variance)
            strongest = score if score > strongest else strongest
        for row in range(3):
            for k in range(count >> 1):
                work[row, k] = work[row, 2 * k] + work[row, 2 * k + 1]
            if count & 1:
                work[row, count >> 1] = work[row, count - 1]
        count = (count + 1) >> 1
    return strongest if total < math.inf else math.inf, largest


@_inner
def _place_probes(
    values: Array,
    free: Indices,
    lower: Array,
    upper: Array,
    triangle: Array,
    root: Array,
    variance: float,
    needed: float,
    probes: Array,
) -> bool:
    """Whether any value is within a chi-square of `needed` from 0."""
    is_any = False
    for probe in range(PROBES):
        for j in range(len(values)):
            probes[probe, j] = values[j]
    for j in range(len(free)):
        value, squares = values[free[j]], 0.0
        for i in range(j + 1):
            squares += triangle[i, j] * triangle[i, j]
        moved = value
        if not value * value > needed * variance * dot(root[j], root[j], len(free)):
            is_any, moved = True, lower[j] if lower[j] > 0 else upper[j] if upper[j] < 0 else 0.0
        step = 0.1 * math.sqrt(variance / squares)
        if value + step > upper[j] or moved + step > upper[j]:
            step = -step if value - step >= lower[j] and moved - step >= lower[j] else 0.0
        probes[1, free[j]], probes[2, free[j]], probes[3, free[j]] = value + step, moved, moved + step
    return is_any


@kernel
def grade(
    residuals: Array,
    keys: Array,
    order: Indices,
    is_symmetric: bool,
    spans: Indices,
    values: Array,
    free: Indices,
    lower: Array,
    upper: Array,
    triangles: Array,
    roots: Array,
    measures: Array,
    limit: float,
    passes: Array,
    probes: Array,
) -> int:
    """Mark the members that leave no pattern above `limit`. Returns how many of them still need `probes`.

    The others' probes are NaN. `keys` and `order` are laid out as x, and `residuals` as by `outputs_of`.
    """
    longest = done = waiting = 0
    for member in range(len(values)):
        longest = spans[member, 2] if spans[member, 2] > longest else longest
    work = np.empty((3, longest))
    for member in range(len(values)):
        in_x, count = spans[member, 0], spans[member, 2]
        own, cost, floor = (
            residuals[done : done + count],
            measures[member, 0],
            _EXACT * measures[member, 2] ** 2,
        )
        done += count
        dof = count - len(free) if count > len(free) else 1
        strongest, largest = pattern(
            own, keys[in_x : in_x + count], order[in_x : in_x + count], is_symmetric, work
        )
        passes[member] = dof >= 3 and measures[member, 3] < _FULL_RANK and (strongest < limit or cost < floor)
        # A term must explain more than may hide in the residuals: in one place, or thinly in all.
        needed = dof * math.expm1(_SIGNIFICANT / dof) + math.sqrt(count)
        if cost > floor and 2 * largest * dof > needed * dot(own, own, count):
            needed = 2 * largest * dof / dot(own, own, count)
        place = values[member], free, lower, upper, triangles[member], roots[member]
        if passes[member] and _place_probes(*place, (cost + floor) / dof, needed, probes[member]):
            waiting += 1
        else:
            probes[member, 0, 0] = math.nan
    return waiting


@kernel(_nrt=False)
def keep_slopes(residuals: Array, spans: Indices, members: Indices, columns: int, passes: Array) -> None:
    """For each of `members`, whether the same step changes the curve alike from both its probes.

    A value that may be 0 is harmless, as a baseline or a phase is, unless others lose their effect there.
    """
    done = 0
    for member in members:
        count, first, second = spans[member, 2], 0.0, 0.0
        for i in range(done, done + count):
            here = residuals[i + count] - residuals[i]
            change = residuals[i + 3 * count] - residuals[i + 2 * count] - here
            first, second = first + here * here, second + change * change
        passes[member] = second * columns * math.sqrt(columns) < _MOST_CHANGE * first
        done += PROBES * count


@kernel
def grade_program(
    program: Indices,
    plain: Indices,
    x: Array,
    y: Array,
    root_weights: Array,
    keys: Array,
    order: Indices,
    is_symmetric: bool,
    spans: Indices,
    values: Array,
    free: Indices,
    lower: Array,
    upper: Array,
    triangles: Array,
    roots: Array,
    measures: Array,
    limit: float,
    passes: Array,
) -> None:
    """`grade` by a program's residuals, then `keep_slopes` by those of the `plain` sum of squares."""
    residuals = outputs_of(program, values, x, y, root_weights, spans)
    probes = np.empty((len(values), PROBES, values.shape[1]))
    rest = values, free, lower, upper, triangles, roots, measures, limit, passes, probes
    grade(residuals, keys, order, is_symmetric, spans, *rest)
    repeated, one = np.empty((PROBES, 3), np.int64), np.empty(1, np.int64)
    for member in range(len(values)):
        if not math.isnan(probes[member, 0, 0]):
            for entry in range(3 * PROBES):
                repeated[entry // 3, entry % 3] = spans[member, entry % 3]
            one[0], residuals = member, outputs_of(plain, probes[member], x, y, root_weights, repeated)
            keep_slopes(residuals, spans, one, len(free), passes)


@kernel(_nrt=False)
def is_sorted(keys: Array) -> bool:
    falls = 0
    for i in range(len(keys) - 1):
        falls += keys[i + 1] < keys[i]
    return falls == 0
