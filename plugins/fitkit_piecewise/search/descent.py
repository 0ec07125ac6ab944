"""Exact moves of breakpoints: one at a time to its best place, and all together to where lines cross.

`knots` holds the breakpoints with the first and last x around them. Segment j owns the points above
knot j up to and including knot j + 1, but for `min_points` a point on a knot counts on both sides.
"""

from typing import NamedTuple

import numpy as np

from fitkit.plugin import Array, Indices
from fitkit_piecewise.range_sums import (
    EMPTY,
    RSS,
    LineFit,
    best_in_gap,
    count_upto,
    crossing,
    fill_suffixes,
    inner,
    load,
    merge,
    message,
    outer,
    short_span,
    span,
    store,
)

GAIN = 1e-13
"""A relative fall in RSS below this is rounding error."""
MOST_SWEEPS = 50

OWN, BEHIND, AHEAD = 0, 1, 2
UPTO, BELOW = 0, 1


class Chain(NamedTuple):
    """The points, and the space in which the kernels pass messages along the segments."""

    x: Array
    points: Array
    tree: Array
    least: int
    counts: Indices
    """How many points lie `UPTO` each knot, and strictly `BELOW` it."""
    lines: Array
    """Each segment's `OWN` line, and the messages that reach it from `BEHIND` and from `AHEAD`."""
    spare: Array


@inner
def locate(chain: Chain, knots: Array, j: int) -> None:
    upto = count_upto(chain.x, knots[j])
    chain.counts[UPTO, j] = upto if j else 0
    chain.counts[BELOW, j] = upto - 1 if upto > 0 and chain.x[upto - 1] == knots[j] else upto


@inner
def link(chain: Chain, knots: Array, loose: np.int64, held: int) -> float:
    """Pass messages both ways and return the RSS.

    With `loose` 1, lines need not meet at knots between points, other than knot `held`; with 2, at no knot.
    """
    last, counts, lines = len(knots) - 2, chain.counts, chain.lines
    behind, ahead = EMPTY, EMPTY
    for j in range(last + 1):
        back, end = last - j, last - j + 1
        if loose == 2 or (loose == 1 and counts[UPTO, j] == counts[BELOW, j] and j != held):
            behind = (0.0, 0.0, 0.0, 0.0, 0.0, behind[RSS])
        if loose == 2 or (loose == 1 and counts[UPTO, end] == counts[BELOW, end] and end != held):
            ahead = (0.0, 0.0, 0.0, 0.0, 0.0, ahead[RSS])
        store(lines[BEHIND], j, behind)
        store(lines[AHEAD], back, ahead)
        behind = message(merge(behind, load(lines[OWN], j)), knots[j + 1])
        ahead = message(merge(ahead, load(lines[OWN], back)), knots[back])
    return behind[RSS]


@inner
def measure(chain: Chain, knots: Array) -> float:
    """Fill the chain for these knots. The RSS, or infinity if a segment has too few points."""
    counts = chain.counts
    for j in range(len(knots)):
        locate(chain, knots, j)
    for j in range(len(knots) - 1):
        if counts[UPTO, j + 1] - counts[BELOW, j] < chain.least:
            return np.inf
        store(chain.lines[OWN], j, span(chain.points, chain.tree, counts[UPTO, j], counts[UPTO, j + 1]))
    return link(chain, knots, np.int64(0), len(knots))


@inner
def whole_line(lines: Array, j: int) -> LineFit:
    return merge(merge(load(lines[BEHIND], j), load(lines[OWN], j)), load(lines[AHEAD], j))


@inner
def scan(
    chain: Chain, behind: LineFit, since: int, until: int, incumbent: tuple[float, float, int], rights: Array
) -> tuple[float, float]:
    """The cost and place of the best single knot between knots `since` and `until`.

    A split s puts the knot on point s - 1 or in the gap after it; the last split only on the point.
    Where there are more splits than `rights` has rows, every 4th, 16th, ... is tried, and the scan
    closes in on the best so far, which starts as `incumbent` (cost, place, split).
    """
    points, tree, counts = chain.points, chain.tree, chain.counts
    owned, ahead = (counts[UPTO, since], counts[UPTO, until]), load(chain.lines[AHEAD], until - 1)
    splits = counts[BELOW, since] + chain.least, owned[1] - chain.least + 1
    best, place, centre = incumbent
    low, high = splits
    while low <= high:
        stride = 1
        while (high - low) // stride >= len(rights):
            stride *= 4
        first = (low + stride - 1) // stride * stride
        steps = (high - first) // stride
        right = merge(ahead, span(points, tree, first + steps * stride, owned[1]))
        fill_suffixes(points, tree, first, stride, right, rights[: steps + 1])
        left = merge(behind, span(points, tree, owned[0], first))
        for step in range(steps + 1):
            split = first + step * stride
            if left[RSS] + rights[step, RSS] < best:
                start = points[split - 1, 0]
                end = points[split, 0] if split < splits[1] else start
                cost, knot = best_in_gap(left, load(rights, step), start, end)
                if cost < best:
                    best, place, centre = cost, knot, split
            if step < steps:
                left = merge(left, short_span(points, tree, split, stride))
        if stride == 1:
            break
        low, high = max(splits[0], centre - stride), min(splits[1], centre + stride)
    return best, place


@inner
def step_together(chain: Chain, knots: Array, cost: float, held: int) -> float:
    """Move all the knots that lie between points to where their lines, fitted freely, cross.

    This is a Gauss-Newton step, and lands on the exact minimum once no knot leaves its gap.
    """
    floor = link(chain, knots, np.int64(1), held)
    counts, origin, target = chain.counts, chain.spare[0], chain.spare[1]
    for j in range(1, len(knots) - 1):
        origin[j] = target[j] = knots[j]
        if counts[UPTO, j] == counts[BELOW, j] and j != held:
            knot = crossing(whole_line(chain.lines, j - 1), whole_line(chain.lines, j), knots[j])
            if knots[j - 1] < knot < knots[j + 1]:
                target[j] = knot
    for length in (1.0, 0.4, 0.0):
        for j in range(1, len(knots) - 1):
            knots[j] = origin[j] + length * (target[j] - origin[j])
        moved = measure(chain, knots)
        if moved < cost or moved <= floor * (1 + GAIN):
            break
    return moved


@outer
def descend(chain: Chain, knots: Array, rights: Array, goal: float, held: int) -> float:
    """Move `knots` downhill until no single one has a better place, and return the RSS.

    The descent gives up when its progress shows that it will not get below `goal`. Knot `held` stays.
    """
    points, tree, counts, own = chain.points, chain.tree, chain.counts, chain.lines[OWN]
    cost = measure(chain, knots)
    for _ in range(MOST_SWEEPS):
        if not cost < np.inf:
            break
        for _ in range(4):
            previous, cost = cost, step_together(chain, knots, cost, held)
            if previous - cost <= max(GAIN * cost, 0.02 * (cost - goal)):
                break
        behind, before = EMPTY, cost
        for j in range(1, len(knots) - 1):
            if j != held:
                incumbent = cost * (1 - GAIN), knots[j], counts[UPTO, j]
                lower, place = scan(chain, behind, j - 1, j + 1, incumbent, rights)
                if place != knots[j]:
                    cost, knots[j] = lower, place
                    locate(chain, knots, j)
                    for k in range(j - 1, j + 1):
                        store(own, k, span(points, tree, counts[UPTO, k], counts[UPTO, k + 1]))
            behind = message(merge(behind, load(own, j - 1)), knots[j])
        if before - cost <= max(GAIN * cost, 0.1 * (cost - goal)):
            break
    return cost


@outer
def survey(chain: Chain, knots: Array, rights: Array, found: Array) -> None:
    """For each segment j, write into `found[j]`: the RSS and place of one more knot in it; the RSS
    and place for the knot at its start, were the knots beside that free to follow; and the value there.

    With no rows in `rights`, only the values are found.
    """
    measure(chain, knots)
    last = len(knots) - 2
    for j in range(last + 1):
        line = whole_line(chain.lines, j)
        found[j, 4] = message(line, knots[j])[2]
        found[j + 1, 4] = message(line, knots[j + 1])[2]
    for moving in range(2 if len(rights) else 0):
        for j in range(moving, last + 1):
            since, column = j - moving, 2 * moving
            behind = load(chain.lines[BEHIND], since)
            incumbent = np.inf, knots[j], chain.counts[BELOW, since] + chain.least
            found[j, column], found[j, column + 1] = scan(chain, behind, since, j + 1, incumbent, rights)
        link(chain, knots, np.int64(2), len(knots))
