"""Second thoughts. A greedy split is chosen as if each side were one plane, which it seldom stays.

So, once the tree stands, each threshold moves to where its two subtrees really meet, and one that
only parts two pieces of the same plane is taken out.
"""

import numpy as np

from fitkit.plugin import Array, Indices
from fitkit_tree.criterion import TIE, Criterion
from fitkit_tree.leaves import Leaf, Regression
from fitkit_tree.model import TreeProblem
from fitkit_tree.tree import Node, Split, descend, predict

_REACH = 0.3
"""The share of a side's points that one move may hand over."""
_WORTHWHILE = 3
"""In variances of the noise. Smaller gains are mostly chance, and made predictions worse."""


def revise(problem: TreeProblem, root: Node, points: Indices) -> Node:
    """`root` and the result have least-squares leaves. No pass deepens the tree or breaks `min_points`."""
    reviser = _Reviser(problem)
    # The first two passes bring most of the gain; small data can afford to settle fully.
    for _ in range(min(max(2, 50_000 // problem.data.n), 30)):
        reviser.has_changed = False
        root = reviser.visit(root, points, is_stale=False)
        if not reviser.has_changed:
            break
    return root


class _Reviser:
    def __init__(self, problem: TreeProblem) -> None:
        self.data, self.least, self.criterion = problem.data, problem.min_points, Criterion(problem)
        self.has_changed = False

    def visit(self, node: Node, points: Indices, is_stale: bool) -> Node:
        """`is_stale` says that other points reach the node than it was fitted to."""
        if isinstance(node, Leaf):
            return Regression(self.data, points).leaf("ols", None) if is_stale else node
        along = self.data.x[node.predictor][points]
        threshold = self._better_threshold(node, points, along)
        if threshold is not None:
            self.has_changed = is_stale = True
        goes_left = along <= (node.threshold if threshold is None else threshold)
        below, above = float(along.compress(goes_left).max()), float(along.compress(~goes_left).min())
        left = self.visit(node.left, points.compress(goes_left), is_stale)
        right = self.visit(node.right, points.compress(~goes_left), is_stale)
        return self._without_seam(Split(node.predictor, below, above, left, right), points, along)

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
        left, right = (((predict(side, x) - y) * roots) ** 2 for side in (split.left, split.right))
        # Each side is summed from its own end: a subtree can be wildly wrong beyond its region.
        costs = np.cumsum(left)[:-1] + np.cumsum(right[::-1])[-2::-1]
        now = float(costs[np.searchsorted(values, split.threshold, side="right") - 1])
        rounding = (1e-13 * float(np.linalg.norm(y * roots))) ** 2
        enough = now * (1 - _WORTHWHILE / len(near)) - rounding
        costs[values[1:] == values[:-1]] = np.inf
        if not costs.min() < enough:
            return None
        lowest, highest = self._room(split, points)
        costs[(values[:-1] < lowest) | (values[:-1] >= highest)] = np.inf
        if not costs.min() < enough:
            return None
        return float(values[np.argmax(costs <= costs.min() + TIE * now)])

    def _room(self, split: Split, points: Indices) -> tuple[float, float]:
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

    def _without_seam(self, split: Split, points: Indices, along: Array) -> Node:
        """Join the leaves on each side of a threshold, if they make one box and parting them does not pay."""
        lefts, rights = _spine(split.left, "right"), _spine(split.right, "left")
        if any(other.predictor != split.predictor for other in (*lefts, *rights)):
            return split
        if not (lefts or rights):
            return split
        low, high = lefts[-1].threshold if lefts else -np.inf, rights[-1].threshold if rights else np.inf
        inside, goes_left = (low < along) & (along <= high), along <= split.threshold
        whole, left, right = (
            Regression(self.data, points.compress(inside & side)) for side in (True, goes_left, ~goes_left)
        )
        candidates = len(self.data.x) * (whole.n - 2 * self.least + 1)
        if self.criterion.gain(whole, left, right) > self.criterion.price(whole, candidates):
            return split
        self.has_changed = True
        joined = _rebuilt(lefts, "right", whole.leaf("ols", None))
        if not rights:
            return joined
        return rights[-1]._replace(left=joined, right=_rebuilt(rights[:-1], "left", rights[-1].right))


def _spine(node: Node, side: str) -> list[Split]:
    """The splits on the way to the outermost leaf on one side."""
    return [node, *_spine(getattr(node, side), side)] if isinstance(node, Split) else []


def _rebuilt(spine: list[Split], side: str, end: Node) -> Node:
    for split in reversed(spine):
        end = split._replace(left=end) if side == "left" else split._replace(right=end)
    return end
