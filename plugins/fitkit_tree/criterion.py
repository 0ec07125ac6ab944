"""Whether a split is worth its penalty."""

from math import exp, inf, log

from fitkit_tree.leaves import Regression
from fitkit_tree.model import TreeProblem

TIE = 1e-11
"""Sums of squares that differ by less than this share are equal, so that rounding decides nothing."""


class SplitCriterion:
    """Gains and penalties are in units of deviance. `whole` is the node before it is split."""

    def __init__(self, problem: TreeProblem) -> None:
        data, objective = problem.data, problem.objective
        self.name, self.n, self.has_sigma = problem.options.criterion, data.n, objective.scale_is_known(data)
        self.dispersion = problem.dispersion

    def penalty(self, whole: Regression, candidates: int) -> float:
        """Of one more leaf, whose threshold was the best of `candidates`."""
        if self.name == "ric":
            return 2 * whole.dof + 3 * log(max(candidates, 20))
        return (whole.dof + 2) * log(self.n) if self.name == "bic" else 0.0

    def gain(self, whole: Regression, left: Regression, right: Regression) -> float:
        """The variance is the node's own, since noise may differ between regions."""
        rss = max(left.rss + right.rss, whole.rounding)
        if self.has_sigma:
            return (whole.rss - rss) / self.dispersion
        if whole.rss <= rss or (whole.n <= 2 * whole.dof and self.name != "none"):
            return 0.0  # the second: two planes can pass through all the points
        return self._effective_points(whole) * log(whole.rss / rss) if rss else inf

    def rss_that_pays(self, whole: Regression, penalty: float) -> float:
        """The inverse of `gain`."""
        if self.has_sigma:
            return whole.rss - penalty * self.dispersion
        return whole.rss * exp(-penalty / max(self._effective_points(whole), 1.0))

    def _effective_points(self, whole: Regression) -> float:
        """Bartlett's count of the points, with which the gain of a small node is chi-square too."""
        return 1.0 if self.name == "none" else whole.n - 1.5 * whole.dof - 1
