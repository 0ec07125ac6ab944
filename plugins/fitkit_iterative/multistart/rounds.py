"""The search proper: draw, screen and descend, with more effort until the best minimum repeats."""

from itertools import combinations

import numpy as np

from fitkit.plugin import Array, Indices
from fitkit.plugin.numerics import Leftover, leftover_in
from fitkit_iterative.multistart.artefacts import ArtefactFinder
from fitkit_iterative.multistart.constants import (
    CALM_MOVES,
    DRAWS,
    GROWTH,
    MANY_TERMS,
    MOST_GROWTH,
    MOST_MOVES,
    REDRAWS,
    REPEATS,
    SAME,
    STEPS,
    TERM_DRAWS,
)
from fitkit_iterative.multistart.draws import FormulaSampler, Sampler
from fitkit_iterative.multistart.minimum import Minimum


class Search:
    """One search of a reduced problem. `thrift` scales how many candidates are screened for each descent."""

    def __init__(self, sampler: Sampler, finder: ArtefactFinder, template: Array, thrift: float) -> None:
        self.sampler, self.reduced, self.rng = sampler, sampler.reduced, sampler.rng
        self.finder, self.template, self.thrift = finder, template, thrift
        self.minima: list[Minimum] = []
        self.descents = 0
        self.dimensions = len(self.reduced.nonlinear)

    def run(self, effort: float) -> None:
        """Go on until some rounds have brought nothing better; more of them if there is cause for doubt."""
        size, several = self.dimensions, len(self.sampler.parts) > 1
        if len(self.sampler.parts) > MANY_TERMS:
            self._move_terms(effort)
            return
        is_kinked = isinstance(self.sampler, FormulaSampler) and not self.reduced.problem.curve.smooth
        given = leader = self.leader()
        calm, growth, exchanged = 0, effort, None
        if given is not None and self.leftover(given) < Leftover.STRUCTURE:
            growth = effort / 2
        for round_ in range(16 + 2 * size):
            chosen = [self._fresh(growth, round_)]
            if leader is not None and (size > 1 or is_kinked):
                self.sampler.follow(leader.values)
                chosen.append(self._varied(leader, growth))
                if leader is not exchanged:
                    chosen.append(self._exchanged(leader))
                    exchanged = leader
            before = np.inf if leader is None else leader.cost
            self.descend(
                np.vstack(chosen),
                before * (1.05 + 20 / self.reduced.dof) if leader and leader.is_natural else np.inf,
            )
            leader = self.leader()
            if leader is None:
                if round_ > 5:
                    return
                growth *= GROWTH
                continue
            calm = calm + 1 if leader.cost > before - 50 * self.tolerance(leader.cost) else 0
            if leader.cost <= 1e4 * self.reduced.floor and leader.hits > 1:
                return
            patience = (size > 1) + (size > 3) + (size > 5) + several + 2 * is_kinked
            left = self.leftover(leader) if leader.is_natural else Leftover.STRUCTURE
            if left is Leftover.STRUCTURE:
                patience += 1 + (size > 1) + several
            elif left is Leftover.CORRELATED:
                patience += (size > 1) + several
            elif leader is given:
                patience //= 2
            if calm >= patience + 2 * max(REPEATS - leader.hits, 0):
                return
            if calm:
                growth = min(GROWTH * growth, MOST_GROWTH * effort * self.thrift**2)
            self.sampler.follow(leader.values)

    def _move_terms(self, effort: float) -> None:
        """Among many terms: draw each again, and descend from the best such moves and some others."""
        parts, rng, calm = self.sampler.parts, self.rng, 0
        self.descend(self._fresh(effort / MANY_TERMS))
        for round_ in range(int(MOST_MOVES * effort) + 1):
            if (leader := self.leader()) is None:
                return
            # In turn from the lowest, as an artefact in one term does not undo the progress of the others.
            parent, before = self.minima[0] if round_ % 2 else leader, leader.cost * self.minima[0].cost
            values = np.tile(parent.values, (len(parts), TERM_DRAWS, 1))
            wanted = np.zeros(values.shape, dtype=bool)
            for row, part in zip(wanted, parts):
                row[:, part] = True
            self.sampler.follow(parent.values)
            self.sampler.draw(flat := values.reshape(-1, values.shape[2]), wanted.reshape(flat.shape))
            costs = self.reduced.screen(flat).reshape(len(parts), TERM_DRAWS)
            ranked = np.argsort(costs.min(axis=1))
            for term in [*ranked[:3], *rng.permutation(ranked[3:])[:5]]:
                start = parent.values.copy()
                # Once single moves fail, two terms that prop each other up may have to go together.
                for moved in [term, *rng.integers(len(parts), size=int(rng.random() < calm / CALM_MOVES))]:
                    start[parts[moved]] = values[moved, costs[moved].argmin(), parts[moved]]
                self.descend(start[None], leader.cost, STEPS // 2, SAME / 10)
                leader = self.leader() or leader
                parent = self.minima[0] if round_ % 2 else leader
            calm = calm + 1 if leader.cost * self.minima[0].cost > before * (1 - 2 * SAME) else 0
            if calm > (CALM_MOVES if self.leftover(leader) is Leftover.STRUCTURE else CALM_MOVES // 4):
                break
        if leader is not None:
            self.descend(leader.values[None])
            leader = self.leader() or leader
            leader.hits = max(leader.hits, calm)  # each calm round led back to it

    def from_partial_start(self, started: Indices, effort: float) -> Array | None:
        """The best minimum reached with the started parameters at their starts and the rest drawn."""
        values = np.tile(self.template, (int(DRAWS * self.dimensions * effort) + 8, 1))
        wanted = np.ones(values.shape, dtype=bool)
        wanted[:, started] = False
        self.sampler.draw(values, wanted)
        costs = self.reduced.screen(values)
        points, costs = self.descend(values[np.argsort(costs)[:4]])
        ranked = [points[index] for index in np.argsort(costs) if np.isfinite(costs[index])]
        return next(
            (point for point in ranked if not self.finder.artefact(point)), ranked[0] if ranked else None
        )

    def tolerance(self, cost: float) -> float:
        """The difference below which two costs are those of one minimum."""
        return cost * min(SAME / self.reduced.dof, 1e-5) + 1e4 * self.reduced.floor

    def descend(
        self, starts: Array, bar: float = np.inf, steps: int = STEPS, settled: float = 1e-8
    ) -> tuple[Array, Array]:
        if not len(starts):
            return starts, np.empty(0)
        points, costs = self.reduced.descend(starts, steps, bar, settled)
        self.descents += len(starts)
        for index in np.argsort(costs).tolist():
            if costs[index] < np.inf:
                self.add(points[index], float(costs[index]))
        return points, costs

    def add(self, values: Array, cost: float) -> None:
        tolerance = self.tolerance(cost)
        for known in self.minima:
            if abs(known.cost - cost) <= tolerance:
                known.hits += 1
                known.twins.append(values)
                return
        self.minima.append(Minimum(values, cost))

    def judged(self, minimum: Minimum) -> Minimum:
        if not minimum.is_judged:
            minimum.artefact, minimum.is_judged = self.finder.artefact(minimum.values), True
        if minimum.artefact is not None and minimum.artefact.excess:
            self._take_slowest_alias(minimum)
        return minimum

    def _take_slowest_alias(self, minimum: Minimum) -> None:
        while minimum.artefact is not None and minimum.artefact.excess and minimum.twins:
            twin = minimum.twins.pop()
            artefact = self.finder.artefact(twin)
            if artefact is None or artefact.excess < minimum.artefact.excess:
                minimum.values, minimum.artefact = twin, artefact

    def leader(self) -> Minimum | None:
        """The best natural minimum, or else the best."""
        self.minima.sort(key=lambda minimum: minimum.cost)
        dof, best = self.reduced.dof, None
        for minimum in self.minima:
            if best is not None and (False, minimum.cost) >= best.rank(dof):
                break
            best = min(best or minimum, self.judged(minimum), key=lambda one: one.rank(dof))
        return best

    def leftover(self, minimum: Minimum) -> Leftover:
        """One wild point counts as structure here, as it may be a narrow peak."""
        if self.reduced.problem.data.subjects and minimum.hits > REPEATS:
            return Leftover.NOISE  # subjects leave a pattern about the best curve too
        if minimum.leftover is None:
            reduced, residuals = self.reduced, self.reduced.residuals(minimum.values)
            largest = np.abs(residuals).max() ** 2 * len(residuals) / (minimum.cost or 1.0)
            if largest > 2 * np.log(len(residuals)) + 6:
                minimum.leftover = Leftover.STRUCTURE
            else:
                minimum.leftover = leftover_in(residuals, reduced.data.x, len(reduced.order), False)
        return minimum.leftover

    def _fresh(self, growth: float, turn: int = 0) -> Array:
        """New draws, screened. Each `turn` stratifies them by another parameter."""
        keep = int((3 + min(self.dimensions, 6)) * growth) + 1
        values = np.tile(self.template, (int(DRAWS * self.dimensions * growth * self.thrift) + 8, 1))
        wanted = np.ones(values.shape, dtype=bool)
        wanted[-1] = bool(self.descents)  # the curve's own guess runs once
        self.sampler.draw(values, wanted)
        costs = self.reduced.screen(values)
        best = _best_of_strata(values[:, self.reduced.nonlinear[turn % self.dimensions]], costs, keep)
        return values[best[costs[best] < np.inf]]

    def _varied(self, leader: Minimum, growth: float) -> Array:
        """Good minima with a group of parameters drawn again, or with a few at random, or moved part way."""
        groups, nonlinear, rng = self.sampler.groups, self.reduced.nonlinear, self.rng
        each = int(REDRAWS * growth * self.thrift) + 4
        count = each * (len(groups) + 2)
        others = [minimum.values for minimum in self.minima[:6] if minimum.is_natural]
        parents = np.array([leader.values] * max(2 * len(others), 1) + others)
        bases = parents[rng.integers(len(parents), size=count)]
        wanted = np.zeros(bases.shape, dtype=bool)
        for block, group in enumerate(groups):
            wanted[block * each : (block + 1) * each, group] = True
        loose = np.arange(len(groups) * each, count)
        wanted[loose[:, None], nonlinear] = rng.random((len(loose), len(nonlinear))) < 1 / len(nonlinear)
        wanted[loose, rng.choice(nonlinear, len(loose))] = True
        values = bases.copy()
        self.sampler.draw(values, wanted)
        values[-each:] = self._part_way(bases[-each:], values[-each:])
        costs = self.reduced.screen(values)
        ranked = np.argsort(costs.reshape(-1, each)) + np.arange(0, count, each)[:, None]
        best = np.append(ranked[:-1, : int(2.5 * growth) + 1], ranked[-1, 0])
        return np.asarray(values[best[costs[best] < np.inf]])

    def _part_way(self, bases: Array, drawn: Array) -> Array:
        """Short moves shift a jump, which no descent does."""
        return bases + (drawn - bases) * self.sampler.decades(len(drawn), -2.5, 0)[:, None]

    def _exchanged(self, leader: Minimum) -> Array:
        """Unlike parts, such as two shapes of peak, may each have settled on the other's feature."""
        candidates = []
        pairs = list(combinations(self.sampler.parts, 2))
        for first, second in pairs:
            for count in {1, min(len(first), len(second))}:
                values = leader.values.copy()
                values[first[:count]], values[second[:count]] = values[second[:count]], values[first[:count]]
                candidates.append(values)
        reduced = self.reduced
        values = np.clip(np.reshape(candidates, (-1, len(self.template))), reduced.low, reduced.high)
        if not len(values):
            return values
        costs = reduced.screen(values)
        costs[np.abs(costs - leader.cost) <= self.tolerance(leader.cost)] = np.inf
        best = np.argsort(costs)[:6]
        return values[best[costs[best] < np.inf]]


def _best_of_strata(keys: Array, costs: Array, count: int) -> Indices:
    """The best candidate in each range of `keys`, as one wide basin would supply all the best."""
    strata = np.array_split(np.argsort(keys), min(count, len(keys)))
    return np.array([stratum[costs[stratum].argmin()] for stratum in strata])
