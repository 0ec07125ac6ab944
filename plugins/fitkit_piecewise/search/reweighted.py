"""Robust losses and noise that follows the curve: least squares proposes, and the true cost decides."""

from itertools import islice
from typing import NamedTuple

import numpy as np

from fitkit.plugin import Array, Data, irls, working_data
from fitkit.plugin.numerics import within_limits
from fitkit_piecewise.problem import BreakpointProblem
from fitkit_piecewise.search.constrained import ConstrainedSearch
from fitkit_piecewise.search.free import FreeSearch

_MOST_STEPS = 30


class Proposal(NamedTuple):
    cost: float
    knots: Array
    weights: Array
    """For each sorted row, such that least squares has the true cost's gradient."""
    fitted: Array


class ReweightedSearch:
    def __init__(self, problem: BreakpointProblem) -> None:
        self.problem, self.series, curve = problem, problem.series, problem.curve
        self.objective = problem.objective.independent
        self.data = problem.data.take(np.arange(problem.data.n)[self.series.order])
        self._limits = within_limits(self.objective, self.data)
        self._margin = np.abs(self._limits).min(axis=0)
        self.is_free = problem.constraints.is_empty and curve.continuous and not curve.others
        self.is_free &= not problem.objective.links_points

    def _weights(self, working: Data) -> Array:
        assert working.root_weights is not None
        return np.asarray(np.maximum((working.root_weights / working.root_weights.max()) ** 2, 1e-14))

    def _weights_at(self, fitted: Array) -> Array:
        return self._weights(working_data(self.objective, self.data, fitted, limits=self._limits))

    def _cost(self, fitted: Array) -> float:
        """A line that passes the noise's limits is kept in the running, at a penalty."""
        objective, penalty = self.objective, 0.0
        if objective.noise.keeps_sign:
            inside = np.minimum(np.maximum(fitted, self._limits[0]), self._limits[1])
            penalty = 0.1 * float(np.maximum(np.abs(fitted - inside) / self._margin - 1, 0).sum())
            fitted = inside
        if objective.loss.is_smooth:
            return objective.cost(self.data, fitted) + penalty
        return objective.loss.total(objective.squared.residuals(self.data, fitted)[0]) + penalty

    def _free(self, weights: Array) -> FreeSearch:
        sums = self.series.sums_of(self.series.y, weights)
        return FreeSearch(sums, self.problem.constraints.least, self.problem.curve.segments)

    def _step(self, knots: Array, weights: Array, move: bool) -> tuple[Array, Array]:
        """The weighted fit at these knots, or downhill from them if there is one: its knots and its curve."""
        if self.is_free:
            free = self._free(weights)
            knots = found.knots if move and (found := free.descend(knots)).rss < np.inf else knots
            fitted = self.series.by_row(free.fitted(knots))
        else:
            search = ConstrainedSearch(self.problem, weights)
            is_moved = move and (placed := search.descend(knots, far=False)).rss < np.inf
            knots = placed.knots if is_moved else search.allowed(knots)
            fitted = search.fitted(knots)
        return knots, self.series.y_scale.outward(fitted)

    def converge(self, knots: Array, weights: Array) -> Proposal:
        """Reweight until the cost settles. The knots wait at first, lest stale weights pull them away."""
        knots, start = self._step(knots, weights, move=False)
        best, number = Proposal(self._cost(start), knots, weights, start), 0
        is_smooth = self.objective.loss.is_smooth

        def solve(working: Data, _: Array) -> tuple[tuple[Array, Array], Array]:
            moved, fitted = self._step(knots, used := self._weights(working), move=number > 0)
            return (moved, used), fitted

        steps = irls(self.objective, self.data, solve, start)
        for (knots, weights), _, _, fitted in islice(steps, _MOST_STEPS):
            cost, number = self._cost(fitted), number + 1
            is_settled = number > 2 and not cost < best.cost * (1 - 0.002 / self.data.n)
            if cost < best.cost:
                best = Proposal(cost, knots, weights, fitted)
            if is_settled and (is_smooth or number > 7):
                break
        return best._replace(weights=self._weights_at(best.fitted)) if is_smooth else best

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
        y, n, found = self.data.y, self.data.n, []
        for points in (5, max(9, n // (4 * self.problem.curve.segments)))[: 2 if effort else 1]:
            width = min(points, n)  # wide windows are taken at every so many points
            starts = np.unique(np.linspace(0, n - width, min(n, 20 * n // width)).astype(np.int64))
            medians = np.median(np.lib.stride_tricks.sliding_window_view(y, width)[starts], axis=1)
            found.append(self._weights_at(np.interp(np.arange(n), starts + (width - 1) / 2, medians)))
        given = np.ones(n) if self.series.weights is None else self.series.weights
        return [*found, given] if effort else found

    def search(self, starts: list[Array], fitted: Array | None, effort: int) -> list[Proposal]:
        """Proposals, the best first. `fitted` is the curve of a refit's start."""
        found: list[Proposal] = []
        tried: set[bytes] = set()

        def explore(weights: Array, known: list[Array], effort: int) -> None:
            for knots in [*known, *self.propose(weights, known, effort)]:
                if (key := self.series.x.searchsorted(knots).tobytes()) not in tried:
                    tried.add(key)
                    found.append(self.converge(knots, weights))
            found.sort(key=lambda proposal: proposal.cost)

        for weights in self._first_weights(effort) if fitted is None else [self._weights_at(fitted)]:
            explore(weights, starts, effort if self.is_free else 0)
        for _ in range(4 * effort * bool(found)):
            before = found[0].cost
            explore(self._weights_at(found[0].fitted), [found[0].knots], effort)
            if not found[0].cost < before * (1 - 0.01 / self.data.n):
                break
        return [proposal for proposal in found if proposal.cost < np.inf]
