"""Robust losses and noise that follows the curve: least squares proposes, and the true cost decides."""

from typing import NamedTuple

import numpy as np

from fitkit.plugin import Array, Data, Objective
from fitkit_piecewise.problem import BreakpointProblem
from fitkit_piecewise.search.constrained import ConstrainedSearch
from fitkit_piecewise.search.free import FreeSearch


class Proposal(NamedTuple):
    cost: float
    knots: Array
    weights: Array
    """For each sorted row, such that least squares has the true cost's gradient."""


class ReweightedSearch:
    def __init__(self, problem: BreakpointProblem) -> None:
        self.problem, self.series, curve = problem, problem.series, problem.curve
        self.objective = problem.objective.independent
        self.data = problem.data.take(np.arange(problem.data.n)[self.series.order])
        self._zero = Data(self.data.names, self.data.x, np.zeros(self.data.n))
        self.is_free = problem.constraints.is_empty and curve.continuous and not curve.others
        self.is_free &= not problem.objective.links_points

    def weigh(self, fitted: Array, softness: float) -> tuple[float, Array]:
        """The cost of a scaled curve, and its weights.

        The absolute loss would give a point on the curve all the weight, so it is rounded off over
        `softness` times the typical residual.
        """
        y, objective = self.data.y, self.objective
        fitted = self.series.y_scale.outward(fitted)
        penalty = 0.0
        if objective.noise.keeps_sign:
            sign = -1.0 if y.mean() < 0 else 1.0
            least = 0.02 * np.maximum(
                np.abs(y), 0.1 * np.abs(y).mean() if objective.noise.is_discrete else 0.0
            )
            penalty = float((np.maximum(-sign * fitted, 0) / np.maximum(least, 1e-300)).sum()) * 0.1
            fitted = sign * np.maximum(sign * fitted, np.maximum(least, 1e-300))
        residuals = objective.squared.residuals(self.data, fitted)[0]
        weights = 1 / objective.deviation(self.data, fitted) ** 2
        if self.series.weights is not None:
            weights = weights * self.series.weights
        cost = np.abs(residuals)
        if not objective.loss.is_smooth:
            weights = weights / np.maximum(cost, softness * np.median(cost) + 1e-9 * cost.mean() + 1e-300)
        elif not objective.loss.is_robust:
            cost = cost**2
        else:
            changed = Objective(objective.loss)
            rooted, slopes = changed.residuals(self._zero, residuals, np.ones((1, len(y))))
            assert slopes is not None
            cost = rooted**2
            weights = weights * np.divide(
                rooted * slopes[0], residuals, out=np.ones(len(y)), where=residuals != 0
            )
        return float(cost.sum()) + penalty, np.maximum(weights / weights.max(), 1e-14)

    def _free(self, weights: Array) -> FreeSearch:
        sums = self.series.sums_of(self.series.y, weights)
        return FreeSearch(sums, self.problem.constraints.least, self.problem.curve.segments)

    def _step(self, knots: Array, weights: Array, move: bool) -> tuple[Array, Array] | None:
        """The weighted fit at these knots, or downhill from them: its knots and scaled curve."""
        if not self.is_free:
            search = ConstrainedSearch(self.problem, weights)
            found = search.descend(knots, far=False) if move else None
            knots = search.allowed(knots) if found is None else found.knots
            return None if found and found.rss == np.inf else (knots, search.fitted(knots))
        free = self._free(weights)
        if move:
            found = free.descend(knots)
            if found.rss == np.inf:
                return None
            knots = found.knots
        return knots, self.series.by_row(free.fitted(knots))

    def converge(self, knots: Array, weights: Array) -> Proposal:
        """Reweight until the cost settles. The knots wait at first, lest stale weights pull them away."""
        best = Proposal(np.inf, knots, weights)
        for step in range(30):
            found = self._step(knots, weights, move=step >= 2)
            if found is None:
                break
            knots = found[0]
            cost, weights = self.weigh(found[1], max(0.5**step, 0.003))
            settled = step > 2 and not cost < best.cost * (1 - 0.002 / len(weights))
            if cost < best.cost:
                best = Proposal(cost, knots, weights)
            if settled and (self.objective.loss.is_smooth or step > 7):
                break
        return best

    def propose(self, weights: Array, starts: list[Array], effort: int) -> list[Array]:
        if not self.is_free:
            found = ConstrainedSearch(self.problem, weights).search(starts, effort)
            return [placement.knots for placement in found]
        free, count = self._free(weights), self.problem.curve.segments
        free.sketch([count])
        if not effort:
            return [free.best(count).knots]
        free.refine(count)
        return [free.best(count).knots, *free.valleys(count, 4 * effort)]

    def _first_weights(self, effort: int) -> list[Array]:
        """Those of running medians, which no outlier drags; and for least squares, those of a level line."""
        y = self.series.y
        found = []
        for points in (5, max(9, len(y) // (4 * self.problem.curve.segments)))[: 2 if effort else 1]:
            width = min(points, len(y))
            windows = min(len(y), 20 * len(y) // width)
            starts = np.unique(np.linspace(0, len(y) - width, windows).astype(np.int64))
            medians = np.median(np.lib.stride_tricks.sliding_window_view(y, width)[starts], axis=1)
            found.append(self.weigh(np.interp(np.arange(len(y)), starts + (width - 1) / 2, medians), 1.0)[1])
        given = np.ones(len(y)) if self.series.weights is None else self.series.weights
        return [*found, given] if effort else found

    def search(self, starts: list[Array], fitted: Array | None, effort: int) -> list[Proposal]:
        """Proposals, the best first. `fitted` is the scaled curve of a refit's start."""
        found: list[Proposal] = []
        tried: set[bytes] = set()

        def explore(weights: Array, known: list[Array], effort: int) -> None:
            for knots in [*known, *self.propose(weights, known, effort)]:
                if (key := self.series.x.searchsorted(knots).tobytes()) not in tried:
                    tried.add(key)
                    found.append(self.converge(knots, weights))
            found.sort(key=lambda proposal: proposal.cost)

        for weights in self._first_weights(effort) if fitted is None else [self.weigh(fitted, 1.0)[1]]:
            explore(weights, starts, effort if self.is_free else 0)
        for _ in range(4 * effort * bool(found)):
            before = found[0].cost
            curve = self._step(found[0].knots, found[0].weights, move=False)
            assert curve is not None
            explore(self.weigh(curve[1], 1.0)[1], [found[0].knots], effort)
            if not found[0].cost < before * (1 - 0.01 / self.data.n):
                break
        return [proposal for proposal in found if proposal.cost < np.inf]
