"""From searches to an answer.

Searches minimise weighted squares, on a sample if the data are large. Their best minima are then refined
on the problem itself, and compete: natural ones first, and the user's start with a head start.
"""

from dataclasses import replace
from math import inf

import numpy as np

from fitkit.plugin import Array, Data, FitError, FormulaCurve, Objective, Problem, Solution
from fitkit.plugin.numerics import Leftover, leftover, without_outliers
from fitkit.plugin.report import named_rows
from fitkit_iterative.levenberg_marquardt import LevenbergMarquardt
from fitkit_iterative.multistart.blackbox.metering import Meter
from fitkit_iterative.multistart.constants import (
    CLOSE,
    DECISIVE,
    LARGEST_SAMPLE,
    MANY_TERMS,
    MOST_REFINED,
    POINTS_FOR_A_PARAMETER,
    SAME,
    SAMPLE,
    SAMPLING_ERROR,
    STANDS_OUT,
    WINDOWS,
)
from fitkit_iterative.multistart.doubts import doubts, shown
from fitkit_iterative.multistart.equivalents import Equivalents
from fitkit_iterative.multistart.minimum import Minimum
from fitkit_iterative.multistart.refinement import place_jumps, refine
from fitkit_iterative.multistart.rounds import Search
from fitkit_iterative.multistart.space import SearchSpace


class GlobalSearch:
    def __init__(self, problem: Problem, effort: float) -> None:
        self.given = self.problem = problem
        self.effort, self.meter = effort, None
        if not isinstance(problem.curve, FormulaCurve):
            self.meter = Meter(problem.curve, problem.layout.all_started)
            self.problem = problem.replace(curve=self.meter.curve)
        self.sample = max(SAMPLE, POINTS_FOR_A_PARAMETER * len(problem.free))
        self.dof = max(problem.data.n - len(problem.free), 1)
        self.minima: list[Minimum] = []
        self.started: Minimum | None = None
        self.searches: list[Search] = []

    def decide(self, first: Solution | None) -> Solution:
        problem = self.problem
        if problem.is_linear or problem.kind == "absolute" or not problem.objective.link.is_identity:
            return first or LevenbergMarquardt().solve(self.given)
        with np.errstate(all="ignore"):
            self.space = space = SearchSpace(problem)
            self.effort *= self.meter.thrift if self.meter else 1.0
            if first is not None:
                self.started = refine(space, problem.expand(first.values), is_brief=bool(first.message))
            if not problem.objective.loss.is_robust:
                self._explore()
            else:
                self._explore_robustly()
            if self.started is None and not self.minima:
                raise space.failure or self._nowhere_finite()
            self._settle()
            self._place_jumps()
            return self._answer()

    def as_started(self, values: Array) -> Array:
        """The free values that draw the same curve with the signs, phases and order of the start."""
        problem = self.problem
        with np.errstate(all="ignore"):
            space = SearchSpace(problem)
            search = space.search(space.data, self.sample, False)
            every = problem.expand(values)
            turned = Equivalents(search.reduced, search.sampler.parts, every).natural()
            moved = None if turned is every else refine(space, turned)
        is_same = moved is not None and moved.cost <= problem.cost(values) + 1e-4 * moved.unit
        return moved.values[problem.free] if moved and is_same else values

    def _explore(self) -> None:
        self._search(self.space.data, self.effort)
        lowest = min(self.minima, key=lambda one: one.cost, default=None)
        if lowest is not None and lowest.artefact is not None and lowest.artefact.is_spike:
            self._search_past_spike()
        best, may_drift = self._best(), self.space.may_oscillate and len(self.space.nonlinear) > 1
        if best and may_drift and self.space.is_series and self._leftover(best) > Leftover.NOISE:
            self._follow_outwards(best)
        best, is_blind = self._best(), self.space.structure is not None and len(self.space.nonlinear) > 2
        if best and is_blind and self._leftover(best) is Leftover.STRUCTURE:
            self._restart()

    def _search_past_spike(self) -> None:
        """A wild point draws most descents to itself, so look again without it."""
        self._search(without_outliers(self.space.data), self.effort / 2)

    def _restart(self) -> None:
        """Draws for unknown roles learn from the best fit, and so from a wrong one. Begin again."""
        self.searches.append(search := self.space.search(self.space.data, self.sample, False))
        search.run(self.effort)
        self._promote(search)

    def _explore_robustly(self) -> None:
        self._search(without_outliers(self.space.data), self.effort)
        best = self._best()
        if best is None or not best.is_natural or best.hits <= 2 or self._leftover(best) > Leftover.NOISE:
            self._search_all_points()
            self._search_reweighted()

    def _search_all_points(self) -> None:
        """Neighbours cannot tell an outlier from a sharp feature."""
        self._search(self.space.data, self.effort / 3)

    def _search_reweighted(self) -> None:
        """Neighbours cannot see a run of outliers; a fit can."""
        if best := self._best():
            self._search(without_outliers(self.space.data, self.space.curve_at(best.values)), self.effort / 2)

    def _leftover(self, minimum: Minimum) -> Leftover:
        return leftover(self.problem, minimum.values[self.problem.free])

    def _follow_outwards(self, best: Minimum) -> None:
        """A wave whose frequency drifts has no peak in the periodogram, but has one in a short stretch."""
        space, data = self.space, self.space.data
        shares = [share for share in WINDOWS if data.n // share >= 4 * len(self.problem.free)]
        centre, starts = int(np.argsort(data.y)[-1]), best.values[None]
        for share in shares:
            first = min(max(centre - data.n // share // 2, 0), data.n - data.n // share)
            search = space.search(data.take(np.arange(first, first + data.n // share)), self.sample, False)
            search.descend(starts)
            if share == shares[0]:
                search.run(self.effort / 2)
            search.leader()
            starts = np.array([best.values, *[one.values for one in search.minima[:MOST_REFINED]]])
        search = space.search(data, self.sample, False)
        if search.descend(starts)[1].min() < 0.9 * search.descend(starts[:1])[1].min():
            self.searches.append(search)
            search.run(self.effort / 2)
            self._promote(search)

    def _search(self, data: Data, effort: float) -> None:
        """Search all the points if they are few, else samples that keep what the data hold."""
        space = self.space
        if data.n <= self.sample:
            self._run(space.search(data, self.sample, False), effort)
        elif space.is_series:
            self._search_series(data, effort)
        else:
            for size in (self.sample, 8 * self.sample, LARGEST_SAMPLE):
                search = space.search(data, size, False)
                self._run(search, effort)
                if data.n <= size or self._is_clear(search):
                    break
                effort /= 2

    def _search_series(self, data: Data, effort: float) -> None:
        """Means of bins keep a faint signal but lose a fast wave, which needs single points, and enough."""
        space, tried = self.space, 0
        size = self._size_for_wave(data, space.axes[0].detrended(data.y)) if space.may_oscillate else None
        is_averaged = False
        for _ in range(3):
            if size is None and not is_averaged:
                self._run(space.search(data, self.sample, True), effort)
                is_averaged = True
            elif size is not None and size > 2 * tried:
                search, tried = space.search(data, size, False), size
                self._run(search, effort * (self.sample / size) ** 0.25)
                if self._is_clear(search):
                    return
            else:
                return
            best = self._best()
            if not space.may_oscillate or best is None:
                return
            size = self._size_for_wave(data, data.y - space.curve_at(best.values))

    def _size_for_wave(self, data: Data, signal: Array) -> int | None:
        """A sample in which the strongest wave that bins would blur stands out; None if there is none."""
        axis = self.space.axes[0]
        strength = axis.wave_strength(
            Objective().weigh(data, signal), 2 * np.pi * self.sample / 40 / (axis.span or 1.0)
        )
        if strength < 2 * np.log(data.n) + 12:
            return None
        return int(min(max(150 * data.n / strength, self.sample), LARGEST_SAMPLE))

    def _run(self, search: Search, effort: float) -> None:
        space, layout = self.space, self.problem.layout
        is_first = not self.searches
        self.searches.append(search)
        if not len(space.nonlinear):
            values = space.template[None].copy()
            search.reduced.screen(values)
            if refined := refine(space, values[0]):
                self._enter(replace(refined, hits=2))
            return
        started = [index for index in self.problem.free[layout.started] if index in space.nonlinear]
        if is_first and self.started is None and started:
            found = search.from_partial_start(np.array(started), effort)
            self.started = None if found is None else refine(space, found)
        elif leader := self._best() or self.started:
            search.descend(leader.values[None])
        search.run(effort)
        self._promote(search)

    def _promote(self, search: Search) -> None:
        """Refine those of a search's minima that may be the best, come close to it, or deserve a mention."""
        is_plain = self.problem.is_least_squares
        is_faithful = is_plain and search.reduced.data is self.space.data
        margin = (2 * CLOSE if is_faithful else SAMPLING_ERROR) / search.reduced.dof + (
            0.0 if is_plain else 0.2
        )
        limit, finished = np.inf, 0
        margin *= len(search.sampler.parts) <= MANY_TERMS  # its other minima are steps on the way
        for rank, minimum in enumerate(search.minima):
            if minimum.cost > limit or finished >= (MOST_REFINED if limit < np.inf else 3 * MOST_REFINED):
                break
            if rank and not search.judged(minimum).is_natural:
                continue
            finished += 1
            if limit < np.inf and not self._differs(search, minimum.values):
                continue
            if (
                is_faithful
                and self.started
                and abs(minimum.cost - self.started.cost) <= search.tolerance(minimum.cost)
            ):
                refined: Minimum | None = replace(self.started)
            else:
                refined = refine(self.space, minimum.values, is_brief=True)
            if refined is None:
                continue
            has_stayed = np.abs(refined.values - minimum.values) <= 1e-4 * np.abs(minimum.values)
            refined.hits = minimum.hits
            refined.artefact = (
                minimum.artefact if has_stayed.all() else search.finder.artefact(refined.values)
            )
            self._enter(refined)
            if refined.is_natural and limit == np.inf:
                limit = minimum.cost * (1 + margin) * np.exp(refined.penalty / search.reduced.dof)

    def _settle(self) -> None:
        """Complete the descents that were cut short, if they lead or nearly lead."""
        for _ in range(4):
            best = self._best()
            if best is None:
                return
            rough = [one for one in self.minima if not one.is_final and one.is_natural == best.is_natural]
            nearest = min(rough, key=lambda one: one.cost, default=None)
            if nearest is None or best.lead_over(nearest) > 0.5:
                return
            nearest.is_final = True
            if final := refine(self.space, nearest.values):
                final.hits, final.artefact = nearest.hits, self.searches[0].finder.artefact(final.values)
                self.minima.remove(nearest)
                self._enter(final)

    def _place_jumps(self) -> None:
        """No descent moves a jump, so the best few minima may each be short of their own lowest cost."""
        if self.problem.curve.smooth:
            return
        ranked = sorted(self.minima, key=lambda one: one.rank(self.dof))[:2]
        for minimum in filter(None, [*ranked, self.started]):
            if not place_jumps(self.space, minimum):
                return
        placed, self.minima = self.minima, []
        for minimum in placed:
            self._enter(minimum)

    def _differs(self, search: Search, values: Array) -> bool:
        """Whether a minimum draws another curve than the best, and is not just a slow descent towards it."""
        best = self._best()
        if best is None:
            return True
        residuals = search.reduced.residuals(best.values)
        change = search.reduced.residuals(values) - residuals
        return bool(change @ change > 0.1 * (residuals @ residuals) / search.reduced.dof)

    def _enter(self, refined: Minimum) -> None:
        for index, known in enumerate(self.minima):
            if known.is_natural == refined.is_natural and abs(refined.lead_over(known)) < SAME:
                kept = refined if refined.cost < known.cost * (1 - 1e-9) else known
                self.minima[index] = replace(kept, hits=known.hits + refined.hits)
                return
        self.minima.append(refined)

    def _is_clear(self, search: Search) -> bool:
        """Whether every term of the best fit stands well out of the noise in this sample."""
        best, sample = self._best(), search.reduced
        if best is None or best.hits < 2:
            return False
        residuals = sample.residuals(best.values)
        return bool(
            search.finder.weakest_term(best.values) > STANDS_OUT * (residuals @ residuals) / sample.dof
        )

    def _best(self) -> Minimum | None:
        return min(self.minima, key=lambda one: one.rank(self.dof), default=None)

    def _answer(self) -> Solution:
        problem, started = self.problem, self.started
        best = self._best() or started
        assert best is not None
        warnings: list[str] = []
        if started is not None and started is not best:
            best, warnings = self._against_start(started, best)
        is_users = started is not None and best.values is started.values
        search = self.searches[0]
        values = Equivalents(search.reduced, search.sampler.parts, best.values).natural()
        if (
            values is not best.values
            and (moved := refine(self.space, values, is_brief=bool(best.message)))
            and best.lead_over(moved) < 1e-4
        ):
            best = replace(best, values=moved.values, cost=moved.cost)
        warnings += doubts(problem, best, self.minima, is_users)
        self.given.evaluations += problem.evaluations * (problem is not self.given)
        self.given.record(best.values[problem.free], best.cost)
        descents = max(sum(search.descents for search in self.searches), best.hits)
        details = {"search": {"starts": descents, "times_found": best.hits}}
        return Solution(best.values[problem.free], best.message, details, warnings)

    def _against_start(self, started: Minimum, best: Minimum) -> tuple[Minimum, list[str]]:
        """The start's minimum gives way only to one that is clearly better, and no less sound."""
        lead = best.lead_over(started) - best.penalty * best.is_natural
        kept = replace(started, hits=best.hits if abs(lead) < 10 * SAME else 1)
        if lead < SAME or not best.is_natural:
            return kept, []
        problem, faults = self.problem, self._faults(started)
        if lead <= DECISIVE:
            return kept if faults < inf else best, []
        better = [one for one in self.minima if one.lead_over(started) > DECISIVE + one.penalty]
        better.sort(key=lambda one: one.rank(self.dof))
        if sound := next((one for one in better if faults == inf or self._faults(one) <= faults), None):
            return sound, [
                f"The given start leads to a minimum at {shown(problem, started)} that is worse by "
                f"{sound.lead_over(started):.3g} in chi-square, so the better one is reported. "
                "To stay near the start, use the solver levenberg_marquardt or set bounds."
            ]
        return kept, [
            f"The cost is lower, by {lead:.3g} in chi-square, near {shown(problem, best)}. "
            "That is no well-determined minimum, so the one that the given start leads to is reported."
        ]

    def _faults(self, minimum: Minimum) -> float:
        """How many directions the data leave open there; infinite if it is no minimum."""
        verdict = self.problem.check(Solution(minimum.values[self.problem.free]))
        if not verdict.converged:
            return inf
        return verdict.is_nearly_singular if verdict.null is None else verdict.null.shape[1]

    def _nowhere_finite(self) -> FitError:
        problem = self.problem
        tried = [
            self.space.template,
            *[one.values for search in self.searches for one in search.minima[:3]],
        ]
        always = np.logical_and.reduce(
            [~np.isfinite(problem.residuals(row[problem.free])[: problem.data.n]) for row in tried]
        )
        rows = problem.data.row_numbers[always].tolist()
        where = f" Look at data {named_rows(rows)}." if 0 < len(rows) < len(always) else ""
        sign = "" if problem.keeps_linear else ", and of the sign that the noise model needs,"
        return FitError(
            f"The search found no parameters at which the model is finite{sign} for every point.{where} "
            "Check the model and its bounds, or give starts under params."
        )
