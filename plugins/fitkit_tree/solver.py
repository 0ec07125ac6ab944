"""The solver that grows a tree."""

import numpy as np

from fitkit.plugin import Indices, Problem, Solution, Solver
from fitkit_tree.criterion import TIE, SplitCriterion
from fitkit_tree.leaves import Leaf, Regression
from fitkit_tree.model import TreeProblem
from fitkit_tree.pruning import dispersion, pruned
from fitkit_tree.revision import Reviser, Window
from fitkit_tree.tree import Node, Split, Tree

# In a small node the structure that a first split leaves over can hide that split's gain. So there,
# splits that do not pay are made on trial, and kept if those beneath them pay for all.
_MOST_POINTS_FOR_TRIALS = 500
_TRIAL_SPLITS = 2
_MOST_REGROWTHS, _SETTLED = 3, 1.1


class SplitSearch(Solver):
    """Grow a linear tree by the best of all splits at each node, then revise its thresholds."""

    name = "split_search"
    needs = "tree"
    is_local = False
    default_for = ("tree",)

    def solve(self, problem: Problem) -> Solution:
        assert isinstance(problem, TreeProblem)
        coding, given = problem.curve.coding, problem
        problem = problem.replace(data=coding.applied(problem.data) if coding else problem.data)
        points, root = np.arange(problem.data.n), _grown(problem)
        if problem.objective.is_open and problem.options.criterion != "none":
            # A tree that has followed the excess scatter hides some of it.
            for _ in range(_MOST_REGROWTHS):
                if (found := dispersion(problem, root)) <= problem.dispersion * _SETTLED:
                    break
                problem.dispersion = found
                root = _grown(problem)
            root = pruned(problem, root, points)
        if problem.options.leaf != "ols":
            root = _penalised(problem, root, points)
        given.evaluations = problem.evaluations
        return Solution(np.empty(0), curve=Tree(root, coding))


def _grown(problem: TreeProblem) -> Node:
    grower, points = _Grower(problem), np.arange(problem.data.n)
    root = grower.grow(points)
    if problem.options.revise and problem.options.criterion != "none":
        return grower.reviser.regrow(root, points, 0, grower.grow)
    return root


class _Grower:
    def __init__(self, problem: TreeProblem) -> None:
        self.problem, self.data, self.options = problem, problem.data, problem.options
        self.criterion, self.reviser, data = SplitCriterion(problem), Reviser(problem), self.data
        self.order = np.argsort(data.x, axis=1)
        medians = np.take_along_axis(data.x, self.order[:, [data.n // 2]], axis=1)
        self.rows = np.empty((data.n, len(data.x) + 2))
        self.rows[:, :-2] = (data.x - medians).T
        self.has_ties = (np.diff(np.take_along_axis(data.x, self.order, axis=1)) == 0).any(axis=1)
        self.goes_left = np.empty(data.n, dtype=bool)

    def grow(self, points: Indices, depth: int = 0, first: Window | None = None) -> Node:
        order = self.order
        if len(points) < self.data.n:
            order = order[np.isin(order, points)].reshape(len(order), -1)
        root = self._subtree(order, self._regression(order), depth, _TRIAL_SPLITS, first)[0]
        return self.reviser.move_thresholds(root, points) if self.options.revise else root

    def _regression(self, order: Indices) -> Regression:
        self.problem.evaluations += 1
        return self.problem.regression(order[0])

    def _subtree(
        self, order: Indices, whole: Regression, depth: int, trials: int, first: Window | None = None
    ) -> tuple[Node, float]:
        """A node's subtree, and by how much its splits' gains exceed their penalties."""
        if depth < self.options.max_depth and (found := self._split(order, whole, depth, trials, first)):
            return found
        return whole.leaf("ols", None), 0.0

    def _split(
        self, order: Indices, whole: Regression, depth: int, trials: int, first: Window | None
    ) -> tuple[Node, float] | None:
        least = self.problem.min_points
        if whole.n < 2 * least or whole.rss <= whole.rounding:
            return None
        cuttable = np.zeros(order.shape, dtype=bool)
        cuttable[:, least : whole.n - least + 1] = True
        for predictor in np.flatnonzero(self.has_ties).tolist():
            values = self.data.x[predictor][order[predictor]]
            cuttable[predictor, 1:] &= values[1:] > values[:-1]
        if not (candidates := np.count_nonzero(cuttable)):
            return None
        penalty = self.criterion.penalty(whole, int(candidates))
        if first is not None:
            values = self.data.x[first.predictor][order[first.predictor]]
            cuttable &= (np.arange(len(order)) == first.predictor)[:, None]
            cuttable &= (first.low < values) & (values <= first.high)
        may_try = trials > 0 and whole.n <= _MOST_POINTS_FOR_TRIALS and depth + 1 < self.options.max_depth

        from fitkit_tree.best_split import best_split

        # Either side's plane absorbs the node's own, and the sums of what is left lose fewer digits.
        self.rows[order[0], -2], self.rows[order[0], -1] = whole.residuals(), whole.weights
        is_exact = self.problem.objective.link.is_identity  # else the best cut is that of the score test
        ceiling = (
            self.criterion.rss_that_pays(whole, penalty) if is_exact and not may_try else whole.working_rss
        )
        predictor, cut = best_split(self.rows, order, cuttable, ceiling, TIE * whole.working_rss)
        if predictor < 0:
            return None

        points = order[predictor]
        self.goes_left[points[:cut]], self.goes_left[points[cut:]] = True, False
        is_left = self.goes_left[order.ravel()]
        orders = [order.compress(side).reshape(len(order), -1) for side in (is_left, ~is_left)]
        sides = [self._regression(side) for side in orders]
        surplus = self.criterion.gain(whole, *sides) - penalty
        if surplus <= 0 and not may_try:
            return None
        trials = _TRIAL_SPLITS if surplus > 0 else trials - 1
        (left, from_left), (right, from_right) = (
            self._subtree(side, regression, depth + 1, trials) for side, regression in zip(orders, sides)
        )
        surplus += from_left + from_right
        below, above = self.data.x[predictor][points[cut - 1 : cut + 1]].tolist()
        return (Split(predictor, below, above, left, right), surplus) if surplus > 0 else None


def _penalised(problem: TreeProblem, node: Node, points: Indices) -> Node:
    """The same splits, with leaves of the kind that was asked for."""
    if isinstance(node, Leaf):
        alpha = None if problem.options.alpha == "auto" else problem.options.alpha
        return Regression(problem.data, points).leaf(problem.options.leaf, alpha)
    goes_left = problem.data.x[node.predictor][points] <= node.threshold
    left = _penalised(problem, node.left, points[goes_left])
    return node._replace(left=left, right=_penalised(problem, node.right, points[~goes_left]))
