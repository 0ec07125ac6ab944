"""Revising a grown tree. A greedy split is chosen as if each side were one plane, which it seldom stays.

So each threshold moves to where its two subtrees really meet, and one that only parts two pieces of
the same plane is taken out. A boundary that was found too late shows on both sides of an earlier split,
and one that was missed by a few points leaves them a thin leaf: such a subtree is grown again with
that boundary first.
"""

from collections.abc import Callable, Iterator
from itertools import product
from typing import NamedTuple

import numpy as np

from fitkit.plugin import Array, Indices
from fitkit_tree.criterion import TIE, SplitCriterion
from fitkit_tree.leaves import Leaf
from fitkit_tree.model import TreeProblem
from fitkit_tree.tree import Node, Split, descend, predict

_MOST_LEAVES, _MOST_TRIES = 16, 4
"""Larger subtrees follow a smooth surface, whose thresholds agree only by chance."""
_REACH = 0.3
"""The share of a side's points that one move may hand over."""
_WORTHWHILE = 3
"""In variances of the noise. Smaller gains are mostly chance, and made predictions worse."""


class Window(NamedTuple):
    """Where a subtree's first split must lie."""

    predictor: int
    low: float
    high: float


Grow = Callable[[Indices, int, Window], Node]
"""Gives the revised subtree for some points, at a depth, with its first split in a window."""


class Reviser:
    def __init__(self, problem: TreeProblem) -> None:
        self.data, self.least, self.criterion = problem.data, problem.min_points, SplitCriterion(problem)
        self.problem = problem
        self.tries, self.has_changed = _MOST_TRIES, False

    def move_thresholds(self, root: Node, points: Indices) -> Node:
        """The leaves are by least squares. No pass deepens the tree or breaks `min_points`."""
        # The first two passes bring most of the gain; small data can afford to settle fully.
        for _ in range(min(max(2, 50_000 // self.data.n), 30)):
            self.has_changed = False
            root = self._visit(root, points, is_stale=False)
            if not self.has_changed:
                break
        return root

    def _visit(self, node: Node, points: Indices, is_stale: bool) -> Node:
        """`is_stale` says that other points reach the node than it was fitted to."""
        if isinstance(node, Leaf):
            return self.problem.regression(points).leaf("ols", None) if is_stale else node
        along = self.data.x[node.predictor][points]
        threshold = self._better_threshold(node, points, along)
        if threshold is not None:
            self.has_changed = is_stale = True
        goes_left = along <= (node.threshold if threshold is None else threshold)
        below, above = float(along.compress(goes_left).max()), float(along.compress(~goes_left).min())
        left = self._visit(node.left, points.compress(goes_left), is_stale)
        right = self._visit(node.right, points.compress(~goes_left), is_stale)
        return self._merged_leaves(Split(node.predictor, below, above, left, right), points, along)

    def _better_threshold(self, split: Split, points: Indices, along: Array) -> float | None:
        """With the leaves as they are, the best value of the predictor to be the last on the left."""
        on_left = int(np.count_nonzero(along <= split.threshold))
        ends = [int(on_left * (1 - _REACH)) - 1, on_left + int((len(along) - on_left) * _REACH)]
        low, high = np.sort(along)[np.clip(ends, 0, len(along) - 1)]
        band = np.flatnonzero((low <= along) & (along <= high))
        band = band[np.argsort(along[band])]
        values, near = along[band], points[band]
        x, y = self.data.x.take(near, axis=1), self.data.y[near]
        roots = 1.0 if self.data.root_weights is None else self.data.root_weights[near]
        left, right = (self.problem.squares(near, predict(side, x)) for side in (split.left, split.right))
        # Each side is summed from its own end: a subtree can be wildly wrong beyond its region.
        costs = np.cumsum(left)[:-1] + np.cumsum(right[::-1])[-2::-1]
        now = float(costs[np.searchsorted(values, split.threshold, side="right") - 1])
        rounding = (1e-13 * float(np.linalg.norm(y * roots))) ** 2
        enough = now * (1 - _WORTHWHILE / len(near)) - rounding
        costs[values[1:] == values[:-1]] = np.inf
        if not costs.min() < enough:
            return None
        lowest, highest = self._allowed(split, points)
        costs[(values[:-1] < lowest) | (values[:-1] >= highest)] = np.inf
        if not costs.min() < enough:
            return None
        return float(values[np.argmax(costs <= costs.min() + TIE * now)])

    def _allowed(self, split: Split, points: Indices) -> tuple[float, float]:
        """The thresholds, from the first up to the second, that leave every leaf its `min_points`."""
        lowest, highest = -np.inf, np.inf
        for node, path, reached in descend(split, self.data.x, points):
            if isinstance(node, Leaf):
                along = np.sort(self.data.x[split.predictor][reached])
                if path[0][1]:
                    lowest = max(lowest, along[self.least - 1])
                else:
                    highest = min(highest, along[-self.least])
        return lowest, highest

    def _merged_leaves(self, split: Split, points: Indices, along: Array) -> Node:
        """Join the leaves on each side of a threshold, if they make one box and parting them does not pay."""
        lefts, rights = _spine(split.left, "right"), _spine(split.right, "left")
        if {other.predictor for other in (*lefts, *rights)} != {split.predictor}:
            return split
        low, high = lefts[-1].threshold if lefts else -np.inf, rights[-1].threshold if rights else np.inf
        inside, goes_left = (low < along) & (along <= high), along <= split.threshold
        whole, left, right = (
            self.problem.regression(points.compress(inside & side)) for side in (True, goes_left, ~goes_left)
        )
        candidates = len(self.data.x) * (whole.n - 2 * self.least + 1)
        if self.criterion.gain(whole, left, right) > self.criterion.penalty(whole, candidates):
            return split
        self.has_changed = True
        joined = _rebuilt(lefts, "right", whole.leaf("ols", None))
        if not rights:
            return joined
        return rights[-1]._replace(left=joined, right=_rebuilt(rights[:-1], "left", rights[-1].right))

    def regrow(self, node: Node, points: Indices, depth: int, grow: Grow) -> Node:
        """Replace the subtrees that take fewer leaves when `grow` makes them with another split first."""
        if isinstance(node, Leaf) or not self.tries:
            return node
        along = self.data.x[node.predictor][points]
        is_small = len(_splits(node)) < _MOST_LEAVES
        for window in [*_repeated(node), *self._thin_leaves(node, along)] if is_small else ():
            if self.tries:
                self.tries -= 1
                if self._is_better(rival := grow(points, depth, window), node, points):
                    return self.regrow(rival, points, depth, grow)
        goes_left = along <= node.threshold
        return node._replace(
            left=self.regrow(node.left, points[goes_left], depth + 1, grow),
            right=self.regrow(node.right, points[~goes_left], depth + 1, grow),
        )

    def _thin_leaves(self, node: Split, along: Array) -> Iterator[Window]:
        """The stretches beside the threshold that another split leaves as thin as `min_points` allows."""
        for child in (node.left, node.right):
            if isinstance(child, Split) and child.predictor == node.predictor:
                low, high = (child.below, node.below) if child is node.left else (node.above, child.above)
                if np.count_nonzero((low < along) & (along <= high)) <= self.least + 2:
                    yield Window(node.predictor, low, high)

    def _is_better(self, rival: Node, node: Node, points: Indices) -> bool:
        """Whether the rival has fewer leaves, and the others do not pay for themselves."""
        new, old = (
            [self.problem.regression(reached) for each, _, reached in walk if isinstance(each, Leaf)]
            for walk in (descend(root, self.data.x, points) for root in (rival, node))
        )
        if len(new) >= len(old):
            return False
        before, after = (sum(max(leaf.rss, leaf.rounding) for leaf in leaves) for leaves in (old, new))
        variance = self.criterion.dispersion if self.criterion.has_sigma else before / len(points)
        penalty = self.criterion.penalty(old[0], len(self.data.x) * len(points))
        rounding = sum(leaf.rounding for leaf in new)
        return after - before <= (len(old) - len(new)) * penalty * variance + rounding


def _spine(node: Node, side: str) -> list[Split]:
    """The splits on the way to the outermost leaf on one side."""
    return [node, *_spine(getattr(node, side), side)] if isinstance(node, Split) else []


def _rebuilt(spine: list[Split], side: str, end: Node) -> Node:
    for split in reversed(spine):
        end = split._replace(left=end) if side == "left" else split._replace(right=end)
    return end


def _splits(node: Node) -> list[Split]:
    return [node, *_splits(node.left), *_splits(node.right)] if isinstance(node, Split) else []


def _repeated(node: Split) -> list[Window]:
    """Where splits on both sides agree, to within the gaps in which they lie."""
    windows = []
    for one, other in product(_splits(node.left), _splits(node.right)):
        ends = [one.below, one.above, other.below, other.above]
        gaps = one.above - one.below + other.above - other.below
        if one.predictor == other.predictor and np.ptp(ends) <= 3 * gaps:
            low, high = max(one.below, other.below), min(one.above, other.above)
            windows.append(Window(one.predictor, *((low, high) if low < high else (min(ends), max(ends)))))
    return windows
