"""Least-squares lines through runs of points, and how two of them combine.

A `LineFit` is (weight, mean x, mean y, spread of x, slope, RSS). Differences of cumulative sums would
cancel on clustered x or nearly exact y, so lines are only ever merged, by sums of squares.

All that the data on one side of a knot say about the value there is a quadratic in that value. It
is the cost of one weighted point, so it is a `LineFit` too (a "message"), and continuity is a merge.

`points` has a row (x, mean y, weight) for each distinct x, ascending. `tree` is a binary heap of the
lines through aligned runs of `LEAF`, 2 `LEAF`, ... points.
"""

import numpy as np

from fitkit.plugin import Array, Indices
from fitkit.plugin.jit import kernel

LineFit = tuple[float, float, float, float, float, float]

EMPTY = (0.0, 0.0, 0.0, 0.0, 0.0, 0.0)
RSS = 5
LEAF = 4

# Without numba's runtime a kernel cannot allocate, but neither does it count references to arrays.
inner = kernel(internal=True, _nrt=False)
outer = kernel(_nrt=False)


@inner
def merge(one: LineFit, other: LineFit) -> LineFit:
    """The line through both sets of points."""
    w1, x1, y1, spread1, slope1, rss1 = one
    w2, x2, y2, spread2, slope2, rss2 = other
    if w1 == 0.0:
        return w2, x2, y2, spread2, slope2, rss1 + rss2
    weight = w1 + w2
    share = w2 / weight
    between = w1 * share
    dx, dy = x2 - x1, y2 - y1
    spread = spread1 + spread2 + between * dx * dx
    slope = (spread1 * slope1 + spread2 * slope2 + between * dx * dy) / spread if spread > 0.0 else 0.0
    miss1, miss2, miss = slope1 - slope, slope2 - slope, dy - slope * dx
    rss = rss1 + rss2 + spread1 * miss1 * miss1 + spread2 * miss2 * miss2 + between * miss * miss
    return weight, x1 + share * dx, y1 + share * dy, spread, slope, rss


@inner
def message(line: LineFit, knot: float) -> LineFit:
    """What the points of `line` say about its value at `knot`."""
    weight, x, y, spread, slope, rss = line
    lever = weight * (knot - x) * (knot - x)
    precision = weight * spread / (spread + lever) if lever > 0.0 else weight
    return precision, knot, y + slope * (knot - x), 0.0, 0.0, rss


@inner
def disagreement(precision1: float, precision2: float, apart: float) -> float:
    """What it costs to make two messages about one knot agree."""
    both = precision1 * precision2
    return both / (precision1 + precision2) * apart * apart if both > 0.0 else 0.0


@inner
def crossing(left: LineFit, right: LineFit, near: float) -> float:
    """Where two lines cross; not finite if they never do. `near` only serves to keep digits."""
    apart = (left[2] + left[4] * (near - left[1])) - (right[2] + right[4] * (near - right[1]))
    return near + apart / (right[4] - left[4])


@inner
def best_in_gap(left: LineFit, right: LineFit, start: float, end: float) -> tuple[float, float]:
    """The cost and place of the best knot from `start` up to, but not on, the next point `end`."""
    knot = crossing(left, right, start)
    if start < knot < end and left[3] > 0.0 and right[3] > 0.0:
        return left[RSS] + right[RSS], knot
    one, other = message(left, start), message(right, start)
    return left[RSS] + right[RSS] + disagreement(one[0], other[0], one[2] - other[2]), start


@inner
def load(table: Array, row: int) -> LineFit:
    return table[row, 0], table[row, 1], table[row, 2], table[row, 3], table[row, 4], table[row, 5]


@inner
def store(table: Array, row: int, line: LineFit) -> None:
    table[row, 0], table[row, 1], table[row, 2], table[row, 3], table[row, 4], table[row, 5] = line


@inner
def point(points: Array, index: int) -> LineFit:
    return points[index, 2], points[index, 0], points[index, 1], 0.0, 0.0, 0.0


@inner
def span(points: Array, tree: Array, start: int, stop: int) -> LineFit:
    """The line through points `start` to `stop - 1`."""
    head, tail = EMPTY, EMPTY
    while start < stop and start % LEAF:
        head = merge(head, point(points, start))
        start += 1
    while start < stop and stop % LEAF:
        stop -= 1
        tail = merge(tail, point(points, stop))
    low, high = start // LEAF + len(tree) // 2, stop // LEAF + len(tree) // 2
    while low < high:
        if low & 1:
            head = merge(head, load(tree, low))
        if high & 1:
            tail = merge(tail, load(tree, high - 1))
        low, high = (low + 1) >> 1, high >> 1
    return merge(head, tail)


@inner
def short_span(points: Array, tree: Array, start: int, length: int) -> LineFit:
    return point(points, start) if length == 1 else span(points, tree, start, start + length)


@inner
def fill_suffixes(points: Array, tree: Array, first: int, stride: int, rest: LineFit, lines: Array) -> None:
    """Row k of `lines` gets the line from point `first + k * stride` on. `rest` is that of the last row."""
    for row in range(len(lines) - 1, -1, -1):
        store(lines, row, rest)
        if row:
            rest = merge(rest, short_span(points, tree, first + (row - 1) * stride, stride))


@inner
def count_upto(x: Array, value: float) -> int:
    """How many of the ascending `x` lie at or below `value`."""
    low, high = 0, len(x)
    while low < high:
        middle = (low + high) >> 1
        if x[middle] <= value:
            low = middle + 1
        else:
            high = middle
    return low


@outer
def fill_tree(points: Array, tree: Array) -> None:
    leaves = len(tree) // 2
    for leaf in range(leaves):
        line = EMPTY
        for index in range(leaf * LEAF, leaf * LEAF + LEAF):
            line = merge(line, point(points, index))
        store(tree, leaves + leaf, line)
    for node in range(leaves - 1, 0, -1):
        store(tree, node, merge(load(tree, 2 * node), load(tree, 2 * node + 1)))


@outer
def fill_spans(points: Array, tree: Array, edges: Indices, lines: Array) -> None:
    for run in range(len(lines)):
        store(lines, run, span(points, tree, edges[run], edges[run + 1]))


class RangeSums:
    """Sorted, distinct, weighted points, ready to give the line through any run of them."""

    def __init__(self, x: Array, y: Array, weights: Array | float) -> None:
        self.x = x
        self.points = np.empty((len(x), 3))
        self.points[:, 0], self.points[:, 1], self.points[:, 2] = x, y, weights
        self.tree = np.zeros((2 * (len(x) // LEAF), 6))
        fill_tree(self.points, self.tree)

    def __len__(self) -> int:
        return len(self.x)

    def lines(self, edges: Indices) -> Array:
        """A row for each run of points between consecutive `edges`."""
        lines = np.empty((len(edges) - 1, 6))
        fill_spans(self.points, self.tree, edges, lines)
        return lines
