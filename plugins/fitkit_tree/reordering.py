"""A boundary that was found too late shows on both sides of an earlier split, and costs a leaf.

So does one that was missed by a few points, which then get a thin leaf. Such a subtree is grown again
with that boundary first.
"""

from collections.abc import Callable, Iterator
from itertools import product
from typing import NamedTuple

import numpy as np

from fitkit.plugin import Array, Indices
from fitkit_tree.criterion import Criterion
from fitkit_tree.leaves import Leaf, Regression
from fitkit_tree.model import TreeProblem
from fitkit_tree.tree import Node, Split, descend

_MOST_LEAVES, _MOST_TRIES = 16, 4
"""Larger subtrees follow a smooth surface, whose thresholds agree only by chance."""


class Window(NamedTuple):
    """Where a subtree's first split must lie."""

    predictor: int
    low: float
    high: float


class Reorderer:
    """`grow` gives the revised subtree for some points, at a depth, with its first split in a window."""

    def __init__(self, problem: TreeProblem, grow: Callable[[Indices, int, Window], Node]) -> None:
        self.data, self.criterion, self.grow = problem.data, Criterion(problem), grow
        self.least, self.tries = problem.min_points, _MOST_TRIES

    def visit(self, node: Node, points: Indices, depth: int) -> Node:
        if isinstance(node, Leaf) or not self.tries:
            return node
        along = self.data.x[node.predictor][points]
        is_small = len(_splits(node)) < _MOST_LEAVES
        for window in [*_repeated(node), *self._slivers(node, along)] if is_small else ():
            if self.tries:
                self.tries -= 1
                if self._is_better(rival := self.grow(points, depth, window), node, points):
                    return self.visit(rival, points, depth)
        goes_left = along <= node.threshold
        return node._replace(
            left=self.visit(node.left, points[goes_left], depth + 1),
            right=self.visit(node.right, points[~goes_left], depth + 1),
        )

    def _slivers(self, node: Split, along: Array) -> Iterator[Window]:
        """The stretches beside the threshold that another split leaves as thin as `min_points` allows."""
        for child in (node.left, node.right):
            if isinstance(child, Split) and child.predictor == node.predictor:
                low, high = (child.below, node.below) if child is node.left else (node.above, child.above)
                if np.count_nonzero((low < along) & (along <= high)) <= self.least + 2:
                    yield Window(node.predictor, low, high)

    def _is_better(self, rival: Node, node: Node, points: Indices) -> bool:
        """Whether the rival has fewer leaves, and the others do not pay for themselves."""
        new, old = (
            [Regression(self.data, reached) for each, _, reached in walk if isinstance(each, Leaf)]
            for walk in (descend(root, self.data.x, points) for root in (rival, node))
        )
        if len(new) >= len(old):
            return False
        before, after = (sum(max(leaf.rss, leaf.rounding) for leaf in leaves) for leaves in (old, new))
        variance = 1.0 if self.criterion.has_sigma else before / len(points)
        price = self.criterion.price(old[0], len(self.data.x) * len(points))
        rounding = sum(leaf.rounding for leaf in new)
        return after - before <= (len(old) - len(new)) * price * variance + rounding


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
