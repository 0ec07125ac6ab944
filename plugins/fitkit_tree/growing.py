"""The solver that grows a tree, and the criterion that stops it."""

from math import exp, inf, log

import numpy as np

from fitkit.plugin import Indices, Problem, Solution, Solver
from fitkit_tree.leaves import Regression
from fitkit_tree.model import TreeProblem
from fitkit_tree.tree import Node, Split, Tree

# In a small node the structure that a first split leaves over can hide that split's gain. So there,
# splits that do not pay are made on trial, and kept if those beneath them pay for all.
_MOST_POINTS_FOR_TRIALS = 500
_TRIAL_SPLITS = 2
_TIE = 1e-11


class SplitSearch(Solver):
    """Grow a linear tree from the root, taking at each node the best of all possible splits."""

    name = "split_search"
    needs = "tree"
    is_local = False
    default_for = ("tree",)

    def solve(self, problem: Problem) -> Solution:
        assert isinstance(problem, TreeProblem)
        return Solution(np.empty(0), curve=Tree(_Grower(problem).grow()))


class _Grower:
    def __init__(self, problem: TreeProblem) -> None:
        self.problem, self.data, self.options = problem, problem.data, problem.options
        data = self.data
        self.order = np.argsort(data.x, axis=1)
        medians = np.take_along_axis(data.x, self.order[:, [data.n // 2]], axis=1)
        self.rows = np.empty((data.n, len(data.x) + 2))
        self.rows[:, :-2] = (data.x - medians).T
        self.rows[:, -1] = 1.0 if data.root_weights is None else data.root_weights**2
        self.has_ties = (np.diff(np.take_along_axis(data.x, self.order, axis=1)) == 0).any(axis=1)
        self.goes_left = np.empty(data.n, dtype=bool)

    def grow(self) -> Node:
        return self._subtree(self.order, self._regression(self.order), 0, _TRIAL_SPLITS)[0]

    def _regression(self, order: Indices) -> Regression:
        self.problem.evaluations += 1
        return Regression(self.data, order[0])

    def _subtree(self, order: Indices, whole: Regression, depth: int, trials: int) -> tuple[Node, float]:
        """A node's subtree, and by how much its splits' gains exceed their prices."""
        if depth < self.options.max_depth and (found := self._split(order, whole, depth, trials)):
            return found
        alpha = self.options.alpha
        return whole.leaf(self.options.leaf, None if alpha == "auto" else alpha), 0.0

    def _split(self, order: Indices, whole: Regression, depth: int, trials: int) -> tuple[Node, float] | None:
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
        price = self._price(whole.dof, int(candidates))
        may_try = trials > 0 and whole.n <= _MOST_POINTS_FOR_TRIALS and depth + 1 < self.options.max_depth

        from fitkit_tree.scanning import best_split

        # Either side's plane absorbs the node's own, and the sums of what is left lose fewer digits.
        self.rows[order[0], -2] = whole.residuals()
        ceiling = whole.rss if may_try else self._rss_that_pays(whole, price)
        predictor, cut = best_split(self.rows, order, cuttable, ceiling, _TIE * whole.rss)
        if predictor < 0:
            return None

        points = order[predictor]
        self.goes_left[points[:cut]], self.goes_left[points[cut:]] = True, False
        is_left = self.goes_left[order.ravel()]
        orders = [order.compress(side).reshape(len(order), -1) for side in (is_left, ~is_left)]
        sides = [self._regression(side) for side in orders]
        surplus = self._gain(whole, max(sides[0].rss + sides[1].rss, whole.rounding)) - price
        if surplus <= 0 and not may_try:
            return None
        trials = _TRIAL_SPLITS if surplus > 0 else trials - 1
        (left, from_left), (right, from_right) = (
            self._subtree(side, regression, depth + 1, trials) for side, regression in zip(orders, sides)
        )
        surplus += from_left + from_right
        below, above = self.data.x[predictor][points[cut - 1 : cut + 1]].tolist()
        return (Split(predictor, below, above, left, right), surplus) if surplus > 0 else None

    def _price(self, coefficients: int, candidates: int) -> float:
        """What the criterion charges for one more leaf, whose threshold was the best of `candidates`."""
        if self.options.criterion == "ric":
            return 2 * coefficients + 3 * log(max(candidates, 20))
        return (coefficients + 2) * log(self.data.n) if self.options.criterion == "bic" else 0.0

    def _spare(self, whole: Regression) -> float:
        """Bartlett's count of the points, with which the gain of a small node is chi-square too."""
        return 1.0 if self.options.criterion == "none" else whole.n - 1.5 * whole.dof - 1

    def _gain(self, whole: Regression, rss: float) -> float:
        """The fall in deviance. The variance is the node's own, since noise may differ between regions."""
        if self.data.has_sigma:
            return whole.rss - rss
        if whole.n <= 2 * whole.dof and self.options.criterion != "none":
            return 0.0  # two planes can pass through all the points
        return self._spare(whole) * log(whole.rss / rss) if rss else inf

    def _rss_that_pays(self, whole: Regression, price: float) -> float:
        """The inverse of `_gain`."""
        if self.data.has_sigma:
            return whole.rss - price
        return whole.rss * exp(-price / max(self._spare(whole), 1.0))
