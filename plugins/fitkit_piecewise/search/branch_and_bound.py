"""Branch and bound over every placement of the breakpoints, for small problems.

At the optimum each breakpoint lies on a point, or else the lines beside it, fitted with no tie
between them, cross in its gap. That leaves finitely many placements: position 2s is on point s - 1,
and 2s + 1 is in the gap after it. They are walked from the left, and a branch ends when its cost so far
and a lower bound for the points that remain exceed the best known.
"""

import numpy as np

from fitkit.plugin import Array, Indices
from fitkit_piecewise.range_sums import (
    EMPTY,
    RSS,
    RangeSums,
    best_in_gap,
    crossing,
    inner,
    load,
    merge,
    message,
    outer,
    point,
    store,
)
from fitkit_piecewise.search.descent import GAIN

OWN, BEHIND, LEFT = 0, 1, 2
"""The layers of `stack`: each segment's own line, the message that reaches it, and the two merged."""


@outer
def fill_floors(points: Array, tails: Array, floors: Array) -> None:
    """`floors[s, k]` is at most the RSS of k segments on the points from s on; `tails[s]` is their line.

    It is exact for one and two segments. Before the last two, lines need not meet.
    """
    size = len(points)
    for start in range(size - 1, -1, -1):
        store(tails, start, merge(load(tails, start + 1), point(points, start)))
        for k in range(1, floors.shape[1]):
            floors[start, k] = tails[start, RSS]
        line = EMPTY
        for split in range(start + 1, size):
            line = merge(line, point(points, split - 1))
            if line[RSS] >= floors[start, 2]:
                break
            if line[RSS] + tails[split, RSS] < floors[start, 2]:
                cost, _ = best_in_gap(line, load(tails, split), points[split - 1, 0], points[split, 0])
                floors[start, 2] = min(floors[start, 2], cost)
            for k in range(3, floors.shape[1]):
                floors[start, k] = min(floors[start, k], line[RSS] + floors[split, k - 1])


@inner
def lines_meet(points: Array, stack: Array, positions: Indices, knots: Array, last: int) -> bool:
    """Whether the run of joined segments that ends with `last` crosses the run before it in their gap."""
    first, line = last, load(stack[OWN], last)
    while first and positions[first] % 2 == 0:
        line = merge(message(line, knots[first]), load(stack[OWN], first - 1))
        first -= 1
    if first == 0:
        return True
    start, end = points[positions[first] // 2 - 1, 0], points[positions[first] // 2, 0]
    knots[first] = crossing(load(stack[LEFT], first - 1), line, start)
    return bool(start < knots[first] < end)


@outer
def branch(
    points: Array,
    tails: Array,
    floors: Array,
    least: int,
    best_knots: Array,
    best: float,
    budget: int,
    stack: Array,
    positions: Indices,
    knots: Array,
) -> tuple[float, bool]:
    """Improve `best_knots` if possible. Returns the RSS, and whether the walk ended within `budget`."""
    size, segments = len(points), len(best_knots) - 1
    j = 0
    positions[0], positions[1] = 1, 1
    while j >= 0:
        budget -= 1
        if budget < 0:
            return best, False
        positions[j + 1] += 1
        split, in_gap = positions[j + 1] // 2, positions[j + 1] % 2
        remaining = segments - j - 1
        if size - split - in_gap < remaining * (least - 1):
            j -= 1
            continue
        if not in_gap:
            store(stack[OWN], j, merge(load(stack[OWN], j), point(points, split - 1)))
            store(stack[LEFT], j, merge(load(stack[BEHIND], j), load(stack[OWN], j)))
        spent = stack[LEFT, j, RSS]
        if spent >= best:
            j -= 1
            continue
        if spent + floors[split, remaining] >= best * (1 - GAIN):
            positions[j + 1] |= 1
            continue
        if split - (positions[j] - 1) // 2 < least:
            continue
        knots[j + 1] = points[split - 1, 0]
        behind = (0.0, 0.0, 0.0, 0.0, 0.0, spent) if in_gap else message(load(stack[LEFT], j), knots[j + 1])
        if in_gap and not lines_meet(points, stack, positions, knots, j):
            continue
        if remaining > 1:
            j += 1
            store(stack[BEHIND], j, behind)
            store(stack[OWN], j, EMPTY)
            positions[j + 1] = positions[j] | 1
            continue
        store(stack[OWN], j + 1, load(tails, split))
        cost = merge(behind, load(tails, split))[RSS]
        if cost < best * (1 - GAIN) and lines_meet(points, stack, positions, knots, j + 1):
            best = cost
            for k in range(1, segments):
                best_knots[k] = knots[k]
    return best, True


class BranchAndBound:
    """The bounds that the proofs for up to `most` segments share. They take time quadratic in the points."""

    def __init__(self, sums: RangeSums, least: int, most: int) -> None:
        self.points, self.least = sums.points, least
        self.tails = np.zeros((len(sums) + 1, 6))
        self.floors = np.zeros((len(sums) + 1, max(3, most)))
        fill_floors(self.points, self.tails, self.floors)

    def prove(self, knots: Array, rss: float, budget: int) -> tuple[float, bool]:
        """Overwrite `knots` with any better ones. Returns the RSS, and whether it is the least possible."""
        work = np.zeros((3, len(knots), 6)), np.zeros(len(knots), np.int64), np.zeros(len(knots))
        return branch(self.points, self.tails, self.floors, self.least, knots, rss, budget, *work)
