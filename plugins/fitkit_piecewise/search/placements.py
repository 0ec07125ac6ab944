"""The least-squares cost of one placement of the knots, with constraints, further predictors and correlation.

The unknowns are each segment's values at its two ends, shared where segments are tied together,
then the further coefficients. Their normal equations come from sums over runs of points, which
are kept in a binary heap, each about its own first x so that none cancels.

A knot is "loose" if its two lines are fitted apart: always at a jump, and in a continuous line
while it lies between two `stops`, where the lines must then turn out to cross.
"""

from typing import NamedTuple

import numpy as np

from fitkit.plugin import Array, Indices
from fitkit_piecewise.rules import BEND, COEFFICIENT, CONTAINING, HEIGHT, JUMP, SLOPE
from fitkit_piecewise.search.lines import inner, outer
from fitkit_piecewise.search.quadratic import cholesky, dot, shortest_step, solve_lower, solve_upper

ANCHOR, S0, S1, S2, STIFFNESS, LINK, TARGETS = range(7)
"""The columns of `heap`: sums of w, w dx and w dx^2, two for correlation, then w t and w t dx per target."""
START, STOP, LEFT, RIGHT, LOOSE = range(5)
"""The rows of `layout`: each segment's points, its two unknowns, and whether its first knot is loose."""
FROM, TO, CROSSING = range(3)
"""The rows of `ends`: the x of each segment's two unknowns, and where it crosses the one before."""


class Setting(NamedTuple):
    """A problem in scaled units, and the space in which the kernels work on it."""

    x: Array
    stops: Array
    heap: Array
    products: Array
    """The weighted products of the targets, which are y and the further predictors."""
    rules: Array
    ranges: Array
    """The earliest and the latest place of each breakpoint."""
    equalities: int
    least: int
    continuous: bool
    layout: Indices
    ends: Array
    sums: Array
    gram: Array
    vectors: Array
    normals: Array
    needs: Array
    work: Array
    active: Indices


@inner
def upto(x: Array, value: float) -> int:
    low, high = 0, len(x)
    while low < high:
        middle = (low + high) >> 1
        if x[middle] <= value:
            low = middle + 1
        else:
            high = middle
    return low


@inner
def add_sums(total: Array, part: Array, linked: bool) -> None:
    shift = part[ANCHOR] - total[ANCHOR]
    total[S0] += part[S0]
    total[S1] += part[S1] + shift * part[S0]
    total[S2] += part[S2] + shift * (2 * part[S1] + shift * part[S0])
    if linked:
        total[STIFFNESS] += part[STIFFNESS]
    for column in range(TARGETS, len(total), 2):
        total[column] += part[column]
        total[column + 1] += part[column + 1] + shift * part[column]


@outer
def fill_heap(heap: Array) -> None:
    for node in range(len(heap) // 2 - 1, 0, -1):
        heap[node, ANCHOR] = heap[2 * node, ANCHOR]
        for child in range(2 * node, 2 * node + 2):
            add_sums(heap[node], heap[child], node > 0)


@inner
def gather(heap: Array, start: int, stop: int, anchor: float, total: Array) -> None:
    """The sums over points `start` to `stop - 1`; the link from the last one leads out of the segment."""
    for column in range(len(total)):
        total[column] = 0.0
    total[ANCHOR] = anchor
    low, high = start + len(heap) // 2, stop - 1 + len(heap) // 2
    if start < stop:
        add_sums(total, heap[high], start > stop)
    while low < high:
        if low & 1:
            add_sums(total, heap[low], low < high)
        if high & 1:
            add_sums(total, heap[high - 1], low < high)
        low, high = (low + 1) >> 1, high >> 1


@inner
def add_height(s: Setting, row: Array, j: int, x: float, factor: float) -> None:
    share = (x - s.ends[FROM, j]) / (s.ends[TO, j] - s.ends[FROM, j])
    row[s.layout[LEFT, j]] += factor * (1 - share)
    row[s.layout[RIGHT, j]] += factor * share


@inner
def add_slope(s: Setting, row: Array, j: int, factor: float) -> None:
    row[s.layout[LEFT, j]] -= factor / (s.ends[TO, j] - s.ends[FROM, j])
    row[s.layout[RIGHT, j]] += factor / (s.ends[TO, j] - s.ends[FROM, j])


@inner
def assemble(s: Setting, knots: Array) -> int:
    """Write the normal equations into `gram` and `vectors[0]`, and return how many heights they have."""
    count, others = len(knots) - 1, len(s.products) - 1
    heights = 0
    for j in range(count):
        start, stop = s.layout[START, j], s.layout[STOP, j]
        left = s.x[start] if s.layout[LOOSE, j] and start < stop else knots[j]
        right = s.x[stop - 1] if s.layout[LOOSE, j + 1] and start < stop else knots[j + 1]
        if right <= left:
            left, right = knots[j], knots[j + 1]
        s.ends[FROM, j], s.ends[TO, j] = left, right
        heights += s.layout[LOOSE, j] + 1
        s.layout[LEFT, j], s.layout[RIGHT, j] = heights - 2, heights - 1
        # A segment's sums have no link, so that place notes which points they are for.
        if s.sums[j, ANCHOR] != left or s.sums[j, LINK] != start * len(s.heap) + stop:
            gather(s.heap, start, stop, left, s.sums[j])
            s.sums[j, LINK] = start * len(s.heap) + stop
    gram, moments, row = s.gram, s.vectors[0], s.vectors[1]
    for a in range(heights + others):
        moments[a] = s.products[a - heights + 1, 0] if a >= heights else 0.0
        for b in range(a + 1):
            gram[a, b] = s.products[a - heights + 1, b - heights + 1] if b >= heights else 0.0
    for j in range(count):
        sums, a, b = s.sums[j], s.layout[LEFT, j], s.layout[RIGHT, j]
        inverse = 1 / (s.ends[TO, j] - s.ends[FROM, j])
        first, second = sums[S1] * inverse, (sums[S2] + sums[STIFFNESS]) * inverse * inverse
        faint = 1e-13 * abs(sums[S0]) + 1e-30
        gram[a, a] += sums[S0] - 2 * first + second + faint
        gram[b, a] += first - second - faint
        gram[b, b] += second + faint
        for target in range(others + 1):
            into = gram[heights + target - 1] if target else moments
            tilted = sums[TARGETS + 2 * target + 1] * inverse
            into[a] += sums[TARGETS + 2 * target] - tilted
            into[b] += tilted
        start = s.layout[START, j]
        if (
            j
            and s.layout[START, j - 1] < start < s.layout[STOP, j]
            and s.heap[len(s.x) + start - 1, LINK] != 0.0
        ):
            lowest = s.layout[LEFT, j - 1]
            for p in range(lowest, b + 1):
                row[p] = 0.0
            add_height(s, row, j, s.x[start], 1.0)
            add_height(s, row, j - 1, s.x[start - 1], -1.0)
            for p in range(lowest, b + 1):
                for q in range(lowest, p + 1):
                    gram[p, q] += s.heap[len(s.x) + start - 1, LINK] * row[p] * row[q]
    return heights


@inner
def solve(s: Setting, knots: Array, ceiling: float) -> float:
    """The cost, with the unknowns left in `vectors[0]`; or a lower bound that is already above `ceiling`."""
    heights = assemble(s, knots)
    size, solution = heights + len(s.products) - 1, s.vectors[0]
    cholesky(s.gram, size)
    solve_lower(s.gram, solution, size)
    cost = s.products[0, 0] - dot(solution, solution, size)
    if cost >= ceiling:
        return float(cost)
    for r in range(len(s.rules)):
        quantity, j, x, sign, row = (
            s.rules[r, 1],
            int(s.rules[r, 2]),
            s.rules[r, 3],
            s.rules[r, 4],
            s.normals[r],
        )
        for a in range(size):
            row[a] = 0.0
        if j == CONTAINING:
            j = 0
            while j < len(knots) - 2 and x > knots[j + 1]:
                j += 1
        if quantity == COEFFICIENT:
            row[heights + j] = sign
        for side in range(2):
            factor = sign if side or quantity in (HEIGHT, SLOPE) else -sign
            if quantity == JUMP or (quantity == HEIGHT and not side):
                add_height(s, row, j + side, knots[j + 1] if quantity == JUMP else x, factor)
            elif quantity == BEND or (quantity == SLOPE and not side):
                add_slope(s, row, j + side, factor)
        solve_lower(s.gram, row, size)
        length = np.sqrt(dot(row, row, size)) + 1e-300
        s.needs[r] = (s.rules[r, 5] - dot(row, solution, size)) / length
        for a in range(size):
            row[a] /= length
    if len(s.rules):
        for a in range(shortest_step(s.normals, s.needs, s.equalities, size, s.vectors[1], s.work, s.active)):
            cost += s.work[-1, a] * s.needs[s.active[a]]
        for a in range(size):
            solution[a] += s.vectors[1, a]
    solve_upper(s.gram, solution, size)
    return float(cost)


@inner
def slope_of(s: Setting, j: int) -> float:
    return float(
        (s.vectors[0, s.layout[RIGHT, j]] - s.vectors[0, s.layout[LEFT, j]])
        / (s.ends[TO, j] - s.ends[FROM, j])
    )


@outer
def settle(s: Setting, knots: Array, ceiling: float) -> float:
    """Move each knot to its best place in its gap, and return the cost; infinite if not allowed.

    A loose knot whose lines cross outside the gap is tied to the nearer end.
    `ends[CROSSING]` says where they crossed.
    """
    count, below = len(knots) - 1, 0
    for j in range(count + 1):
        s.layout[LOOSE, j], s.ends[CROSSING, j] = 1, knots[j]
        if j == 0:
            s.layout[START, 0] = 0
            continue
        reached = upto(s.x, knots[j])
        pinned = j < count and s.ranges[0, j - 1] == s.ranges[1, j - 1]
        given = (j == count or pinned) and (j == 1 or s.ranges[0, j - 2] == s.ranges[1, j - 2])
        if knots[j] <= knots[j - 1] or (reached - below < s.least and not given):
            return np.inf
        s.layout[STOP, j - 1] = s.layout[START, j] = reached
        below = reached - 1 if s.continuous and s.x[reached - 1] == knots[j] else reached
        if j == count:
            break
        if not s.ranges[0, j - 1] <= knots[j] <= s.ranges[1, j - 1] or reached == len(s.x):
            return np.inf
        if s.continuous and (pinned or s.stops[upto(s.stops, knots[j]) - 1] == knots[j]):
            s.layout[LOOSE, j] = 0
    for attempt in range(count):
        cost, valid = solve(s, knots, ceiling), True
        if cost >= ceiling or not s.continuous:
            break
        for j in range(1, count):
            if s.layout[LOOSE, j]:
                before, after, above = slope_of(s, j - 1), slope_of(s, j), upto(s.stops, knots[j])
                apart = s.vectors[0, s.layout[RIGHT, j - 1]] + before * (knots[j] - s.ends[TO, j - 1])
                apart -= s.vectors[0, s.layout[LEFT, j]] + after * (knots[j] - s.ends[FROM, j])
                crossing = knots[j] + apart / (after - before)
                if attempt == 0 and knots[j - 1] < crossing < knots[j + 1]:
                    s.ends[CROSSING, j] = crossing
                if s.stops[above - 1] < crossing < s.stops[above]:
                    knots[j] = crossing
                else:
                    knots[j] = s.stops[above] if crossing > knots[j] else s.stops[above - 1]
                    s.layout[LOOSE, j], valid = 0, False
                    if knots[j] <= knots[j - 1] or knots[j] >= knots[j + 1]:
                        return np.inf
        if valid:
            break
    return cost
