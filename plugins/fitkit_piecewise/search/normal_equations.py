"""The least-squares cost of one placement of the knots, with constraints, further predictors and correlation.

The unknowns are each segment's values at its two ends, shared where segments are tied together,
then the further coefficients. Their normal equations come from each segment's least-squares lines
through the "targets", which are y and the further predictors.

A knot is "loose" if its two lines are fitted apart: always at a jump, and in a continuous line
while it lies between two `stops`, where the lines must then turn out to cross.
"""

from typing import NamedTuple

import numpy as np

from fitkit.plugin import Array, Indices
from fitkit_piecewise.constrained_step import cholesky, dot, shortest_step, solve_lower, solve_upper
from fitkit_piecewise.range_sums import LineFit, count_upto, inner, load, merge, outer, span, store

START, STOP, LEFT, RIGHT, LOOSE, SUMMED_START, SUMMED_STOP = range(7)
"""The rows of `layout`: each segment's points, its two unknowns, whether its first knot is loose, and
the points that its `lines` go through."""
FROM, TO, CROSSING = range(3)
"""The rows of `ends`: the x of each segment's two unknowns, and where it crosses the one before."""


class Workspace(NamedTuple):
    """A problem in scaled units, and the space in which the kernels work on it."""

    x: Array
    stops: Array
    points: Array
    trees: Array
    """Range sums for each target; with correlated noise then for the links, and for any negative weights."""
    links: Array
    """The weight that correlated noise puts on the squared difference from each point to the next."""
    products: Array
    """The weighted products of the targets."""
    rows: Array
    bounds: Array
    through: Array
    origin: float
    ranges: Array
    """The earliest and the latest place of each breakpoint."""
    equalities: int
    least: int
    continuous: bool
    layout: Indices
    ends: Array
    lines: Array
    gram: Array
    vectors: Array
    normals: Array
    needs: Array
    work: Array
    active: Indices


@inner
def add_height(s: Workspace, row: Array, j: int, x: float, factor: float) -> None:
    share = (x - s.ends[FROM, j]) / (s.ends[TO, j] - s.ends[FROM, j])
    row[s.layout[LEFT, j]] += factor * (1 - share)
    row[s.layout[RIGHT, j]] += factor * share


@inner
def add_slope(s: Workspace, row: Array, j: int, factor: float) -> None:
    row[s.layout[LEFT, j]] -= factor / (s.ends[TO, j] - s.ends[FROM, j])
    row[s.layout[RIGHT, j]] += factor / (s.ends[TO, j] - s.ends[FROM, j])


@inner
def add_squares(gram: Array, a: int, line: LineFit, left: float, inverse: float, stiffness: float) -> None:
    """Add the points of `line`, and a weight on the squared slope, at the unknowns a and a + 1."""
    weight, share = line[0], (line[1] - left) * inverse
    # A faint pull towards level decides the slope of a segment with one point or none.
    tilt = (line[3] + stiffness) * inverse * inverse + 1e-13 * abs(weight) + 1e-30
    gram[a, a] += weight * (1 - share) * (1 - share) + tilt
    gram[a + 1, a] += weight * share * (1 - share) - tilt
    gram[a + 1, a + 1] += weight * share * share + tilt


@inner
def assemble(s: Workspace, knots: Array) -> int:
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
        summed = s.layout[SUMMED_STOP, j]
        # Scans move to the right, so a segment has often only gained a point.
        grown = s.layout[SUMMED_START, j] == start < summed <= stop
        for k in range(0 if grown and summed == stop else len(s.points)):
            short = k == others + 1  # the link from the last point leads out of the segment
            line = span(s.points[k], s.trees[k], summed - short if grown else start, stop - short)
            store(s.lines[j], k, merge(load(s.lines[j], k), line) if grown else line)
        s.layout[SUMMED_START, j], s.layout[SUMMED_STOP, j] = start, stop
    gram, moments, row = s.gram, s.vectors[0], s.vectors[1]
    for a in range(heights + others):
        moments[a] = s.products[a - heights + 1, 0] if a >= heights else 0.0
        for b in range(a + 1):
            gram[a, b] = s.products[a - heights + 1, b - heights + 1] if b >= heights else 0.0
    for j in range(count):
        lines, start, a, b = s.lines[j], s.layout[START, j], s.layout[LEFT, j], s.layout[RIGHT, j]
        left, inverse = s.ends[FROM, j], 1 / (s.ends[TO, j] - s.ends[FROM, j])
        add_squares(gram, a, load(lines, 0), left, inverse, lines[others + 1, 0])
        if lines[others + 2, 0]:
            add_squares(gram, a, load(lines, others + 2), left, inverse, 0.0)
        for target in range(others + 1):
            into = gram[heights + target - 1] if target else moments
            weight, x, y, spread, slope, _ = load(lines, target)
            tilted = (weight * y * (x - left) + spread * slope) * inverse
            into[a] += weight * y - tilted
            into[b] += tilted
        if j and s.layout[START, j - 1] < start < s.layout[STOP, j] and s.links[start - 1] != 0.0:
            lowest = s.layout[LEFT, j - 1]
            for p in range(lowest, b + 1):
                row[p] = 0.0
            add_height(s, row, j, s.x[start], 1.0)
            add_height(s, row, j - 1, s.x[start - 1], -1.0)
            for p in range(lowest, b + 1):
                for q in range(lowest, p + 1):
                    gram[p, q] += s.links[start - 1] * row[p] * row[q]
    return heights


@inner
def solve(s: Workspace, knots: Array, ceiling: float) -> float:
    """The cost, with the unknowns left in `vectors[0]`; or a lower bound that is already above `ceiling`."""
    count, heights = len(knots) - 1, assemble(s, knots)
    size, solution = heights + len(s.products) - 1, s.vectors[0]
    cholesky(s.gram, size)
    solve_lower(s.gram, solution, size)
    cost = s.products[0, 0] - dot(solution, solution, size)
    if cost >= ceiling:
        return float(cost)
    for r in range(len(s.rows)):
        given, row = s.rows[r], s.normals[r]
        for a in range(size):
            row[a] = given[2 * count + a - heights] if a >= heights else 0.0
        if given[0]:
            j, x = 0, s.through[r] if r < len(s.through) else s.origin
            while r < len(s.through) and j < count - 1 and x > knots[j + 1]:
                j += 1
            add_height(s, row, j, x, given[0])
        for j in range(count):
            if given[1 + j]:
                add_slope(s, row, j, given[1 + j])
            if j and given[count + j]:
                add_height(s, row, j - 1, knots[j], -given[count + j])
                add_height(s, row, j, knots[j], given[count + j])
        solve_lower(s.gram, row, size)
        length = np.sqrt(dot(row, row, size)) + 1e-300
        s.needs[r] = (s.bounds[r] - dot(row, solution, size)) / length
        for a in range(size):
            row[a] /= length
    if len(s.rows):
        for a in range(shortest_step(s.normals, s.needs, s.equalities, size, s.vectors[1], s.work, s.active)):
            cost += s.work[-1, a] * s.needs[s.active[a]]
        for a in range(size):
            solution[a] += s.vectors[1, a]
    solve_upper(s.gram, solution, size)
    return float(cost)


@inner
def slope_of(s: Workspace, j: int) -> float:
    rise = s.vectors[0, s.layout[RIGHT, j]] - s.vectors[0, s.layout[LEFT, j]]
    return float(rise / (s.ends[TO, j] - s.ends[FROM, j]))


@outer
def settle(s: Workspace, knots: Array, ceiling: float) -> float:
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
        reached = count_upto(s.x, knots[j])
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
        if s.continuous and (pinned or s.stops[count_upto(s.stops, knots[j]) - 1] == knots[j]):
            s.layout[LOOSE, j] = 0
    for attempt in range(count):
        cost, valid = solve(s, knots, ceiling), True
        if cost >= ceiling or not s.continuous:
            break
        for j in range(1, count):
            if s.layout[LOOSE, j]:
                before, after, above = slope_of(s, j - 1), slope_of(s, j), count_upto(s.stops, knots[j])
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
