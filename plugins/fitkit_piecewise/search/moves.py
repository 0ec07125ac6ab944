"""Exact moves of breakpoints: one at a time to its best place, and all together to where lines cross.

`knots` holds the breakpoints with the first and last x around them. Segment j owns the points above
knot j up to and including knot j + 1, but for `min_points` a point on a knot counts on both sides.
"""

import numpy as np

from fitkit.plugin import Array, Indices
from fitkit_piecewise.search.lines import (
    EMPTY,
    RSS,
    Line,
    best_in_gap,
    count_upto,
    crossing,
    inner,
    load,
    merge,
    message,
    outer,
    point,
    span,
    store,
)

GAIN = 1e-13
"""A relative fall in RSS below this is rounding error."""
MOST_SWEEPS = 50

OWN, BEHIND, AHEAD = 0, 1, 2
"""The layers of `chain`: each segment's own line, and the messages that reach its two ends."""
UPTO, BELOW = 0, 1
"""The rows of `counts`: how many points lie up to each knot, and strictly below it."""


@inner
def locate(points: Array, knots: Array, counts: Indices, j: int) -> None:
    upto = count_upto(points, knots[j])
    counts[UPTO, j] = upto if j else 0
    counts[BELOW, j] = upto - 1 if upto > 0 and points[upto - 1, 0] == knots[j] else upto


@inner
def link(knots: Array, counts: Indices, chain: Array, loose: np.int64, held: int) -> float:
    """Pass messages both ways and return the RSS.

    With `loose` 1, lines need not meet at knots between points, other than knot `held`; with 2, at no knot.
    """
    last = len(knots) - 2
    behind, ahead = EMPTY, EMPTY
    for j in range(last + 1):
        back = last - j
        if loose == 2 or (loose == 1 and counts[UPTO, j] == counts[BELOW, j] and j != held):
            behind = (0.0, 0.0, 0.0, 0.0, 0.0, behind[RSS])
        if loose == 2 or (
            loose == 1 and counts[UPTO, back + 1] == counts[BELOW, back + 1] and back + 1 != held
        ):
            ahead = (0.0, 0.0, 0.0, 0.0, 0.0, ahead[RSS])
        store(chain[BEHIND], j, behind)
        store(chain[AHEAD], back, ahead)
        behind = message(merge(behind, load(chain[OWN], j)), knots[j + 1])
        ahead = message(merge(ahead, load(chain[OWN], back)), knots[back])
    return behind[RSS]


@inner
def measure(points: Array, tree: Array, knots: Array, least: int, counts: Indices, chain: Array) -> float:
    """Fill `counts` and `chain` for these knots. The RSS, or infinity if a segment has too few points."""
    for j in range(len(knots)):
        locate(points, knots, counts, j)
    for j in range(len(knots) - 1):
        if counts[UPTO, j + 1] - counts[BELOW, j] < least:
            return np.inf
        store(chain[OWN], j, span(points, tree, counts[UPTO, j], counts[UPTO, j + 1]))
    return link(knots, counts, chain, np.int64(0), len(knots))


@inner
def whole_line(chain: Array, j: int) -> Line:
    return merge(merge(load(chain[BEHIND], j), load(chain[OWN], j)), load(chain[AHEAD], j))


@inner
def scan(
    points: Array,
    tree: Array,
    behind: Line,
    ahead: Line,
    owned: tuple[int, int],
    splits: tuple[int, int],
    incumbent: tuple[float, float, int],
    rights: Array,
) -> tuple[float, float]:
    """The cost and place of the best single knot among the `owned` points.

    A split s puts the knot on point s - 1 or in the gap after it; the last of `splits` only on the point.
    Where there are more splits than `rights` has rows, every 4th, 16th, ... is tried, and the scan
    closes in on the best so far, which starts as `incumbent` (cost, place, split).
    """
    best, place, centre = incumbent
    low, high = splits
    while low <= high:
        stride = 1
        while (high - low) // stride >= len(rights):
            stride *= 4
        first = (low + stride - 1) // stride * stride
        steps = (high - first) // stride
        right = merge(ahead, span(points, tree, first + steps * stride, owned[1]))
        for step in range(steps, -1, -1):
            store(rights, step, right)
            if step:
                split = first + step * stride
                run = point(points, split - 1) if stride == 1 else span(points, tree, split - stride, split)
                right = merge(right, run)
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
                run = point(points, split) if stride == 1 else span(points, tree, split, split + stride)
                left = merge(left, run)
        if stride == 1:
            break
        low, high = max(splits[0], centre - stride), min(splits[1], centre + stride)
    return best, place


@inner
def step_together(
    points: Array,
    tree: Array,
    knots: Array,
    least: int,
    counts: Indices,
    chain: Array,
    spare: Array,
    cost: float,
    held: int,
) -> float:
    """Move all the knots that lie between points to where their lines, fitted freely, cross.

    This is a Gauss-Newton step, and lands on the exact minimum once no knot leaves its gap.
    """
    floor = link(knots, counts, chain, np.int64(1), held)
    origin, target = spare[0], spare[1]
    for j in range(1, len(knots) - 1):
        origin[j] = target[j] = knots[j]
        if counts[UPTO, j] == counts[BELOW, j] and j != held:
            knot = crossing(whole_line(chain, j - 1), whole_line(chain, j), knots[j])
            if knots[j - 1] < knot < knots[j + 1]:
                target[j] = knot
    for length in (1.0, 0.4, 0.0):
        for j in range(1, len(knots) - 1):
            knots[j] = origin[j] + length * (target[j] - origin[j])
        moved = measure(points, tree, knots, least, counts, chain)
        if moved < cost or moved <= floor * (1 + GAIN):
            break
    return moved


@outer
def descend(
    points: Array,
    tree: Array,
    knots: Array,
    least: int,
    counts: Indices,
    chain: Array,
    spare: Array,
    rights: Array,
    goal: float,
    held: int,
) -> float:
    """Move `knots` downhill until no single one has a better place, and return the RSS.

    The descent gives up when its progress shows that it will not get below `goal`. Knot `held` stays.
    """
    cost = measure(points, tree, knots, least, counts, chain)
    for _ in range(MOST_SWEEPS):
        if not cost < np.inf:
            break
        for _ in range(4):
            previous, cost = cost, step_together(points, tree, knots, least, counts, chain, spare, cost, held)
            if previous - cost <= max(GAIN * cost, 0.02 * (cost - goal)):
                break
        behind, before = EMPTY, cost
        for j in range(1, len(knots) - 1):
            owned = counts[UPTO, j - 1], counts[UPTO, j + 1]
            splits = counts[BELOW, j - 1] + least, owned[1] - least + 1
            incumbent = cost * (1 - GAIN), knots[j], counts[UPTO, j]
            lower, place = cost, knots[j]
            if j != held:
                lower, place = scan(
                    points, tree, behind, load(chain[AHEAD], j), owned, splits, incumbent, rights
                )
            if place != knots[j]:
                cost, knots[j] = lower, place
                locate(points, knots, counts, j)
                store(chain[OWN], j - 1, span(points, tree, owned[0], counts[UPTO, j]))
                store(chain[OWN], j, span(points, tree, counts[UPTO, j], owned[1]))
            behind = message(merge(behind, load(chain[OWN], j - 1)), knots[j])
        if before - cost <= max(GAIN * cost, 0.1 * (cost - goal)):
            break
    return cost


@outer
def survey(
    points: Array,
    tree: Array,
    knots: Array,
    least: int,
    counts: Indices,
    chain: Array,
    rights: Array,
    found: Array,
) -> None:
    """For each segment j, write into `found[j]`: the RSS and place of one more knot in it; the RSS
    and place for the knot at its start, were the knots beside that free to follow; and the value there.

    With no rows in `rights`, only the values are found.
    """
    measure(points, tree, knots, least, counts, chain)
    last = len(knots) - 2
    for j in range(last + 1):
        line = whole_line(chain, j)
        found[j, 4] = message(line, knots[j])[2]
        found[j + 1, 4] = message(line, knots[j + 1])[2]
    for moving in range(2 if len(rights) else 0):
        for j in range(moving, last + 1):
            owned = counts[UPTO, j - moving], counts[UPTO, j + 1]
            splits = counts[BELOW, j - moving] + least, owned[1] - least + 1
            behind, ahead = load(chain[BEHIND], j - moving), load(chain[AHEAD], j)
            incumbent = np.inf, knots[j], splits[0]
            found[j, 2 * moving], found[j, 2 * moving + 1] = scan(
                points, tree, behind, ahead, owned, splits, incumbent, rights
            )
        link(knots, counts, chain, np.int64(2), len(knots))
