"""From searches to an answer.

Searches minimise weighted squares, on a sample if the data are large. Their best minima are then finished
on the problem itself, and compete: natural ones first, and the user's start with a head start.
"""

from dataclasses import replace

import numpy as np

from fitkit.plugin import Array, Data, FitError, Objective, Problem, Solution, listing, named_rows
from fitkit_iterative.levenberg_marquardt import LevenbergMarquardt
from fitkit_iterative.multistart.axes import looks_like_noise
from fitkit_iterative.multistart.equivalents import Equivalents
from fitkit_iterative.multistart.refinement import Finalist, refine
from fitkit_iterative.multistart.rounds import Search
from fitkit_iterative.multistart.samples import without_outliers
from fitkit_iterative.multistart.space import SearchSpace

DECISIVE = 10.0
"""The chi-square by which a minimum must beat that of the user's start."""
CLOSE = 4.0
"""The chi-square within which another curve fits about as well."""
SAMPLE, LARGEST_SAMPLE = 768, 50_000
_MOST_FINISHED = 6


class GlobalSearch:
    def __init__(self, problem: Problem, effort: float) -> None:
        self.problem, self.effort = problem, effort

        self.sample = max(SAMPLE, 40 * len(problem.free))
        self.finalists: list[Finalist] = []
        self.started: Finalist | None = None
        self.searches: list[Search] = []

    def decide(self, first: Solution | None) -> Solution:
        problem = self.problem
        if problem.is_linear or problem.kind == "absolute" or not problem.objective.link.is_identity:
            return LevenbergMarquardt().solve(problem)
        with np.errstate(all="ignore"):
            self.space = space = SearchSpace(problem)
            if first is not None:
                self.started = refine(space, problem.expand(first.values))
            if not problem.objective.loss.is_robust:
                self._explore()
            else:
                self._explore_robustly()
            if self.started is None and not self.finalists:
                raise space.failure or self._nowhere_finite()
            self._settle()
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
        data = self.space.data
        self._search(data, self.effort)
        lowest = min(self.finalists, key=lambda one: one.cost, default=None)
        if lowest is not None and lowest.artefact is not None and lowest.artefact.is_spike:
            # A wild point draws most descents to itself, so look again without it.
            self._search(without_outliers(data), self.effort / 2)

    def _explore_robustly(self) -> None:
        space, data = self.space, self.space.data
        self._search(without_outliers(data), self.effort)
        # Neighbours cannot tell an outlier from a sharp feature, nor see a run of outliers; a fit can.
        best = self._best()
        if best is not None and best.is_natural and best.hits > 2:
            residuals = self._residuals(best)
            limit = 6 * np.median(np.abs(residuals))
            is_far = np.abs(residuals) > limit
            has_run = (is_far[2:] & is_far[1:-1] & is_far[:-2]).any()
            if not has_run and looks_like_noise(np.clip(residuals, -limit, limit), space.axes):
                return
        self._search(data, self.effort / 3)
        if best := self._best():
            self._search(without_outliers(data, space.curve_at(best.values)), self.effort / 2)

    def _residuals(self, finalist: Finalist) -> Array:
        data = self.space.data
        return Objective().weigh(data, self.space.curve_at(finalist.values) - data.y)

    def _search(self, data: Data, effort: float) -> None:
        """Search all the points if they are few, else samples that keep what the data hold."""
        space = self.space
        if data.n <= self.sample:
            self._run(space.search(data, self.sample, False), effort)
        elif len(data.x) == 1 and (space.structure is None or space.structure.is_pointwise):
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
            if finalist := refine(space, values[0]):
                self._enter(replace(finalist, hits=2))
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
        """Finish those of a search's minima that may win, rival the winner, or deserve a mention."""
        is_plain = self.problem.objective.is_plain
        is_faithful = is_plain and search.reduced.data is self.space.data
        margin = (2 * CLOSE if is_faithful else 40.0) / search.reduced.dof + (0.0 if is_plain else 0.2)
        limit, finished = np.inf, 0
        for rank, minimum in enumerate(search.minima):
            if minimum.cost > limit or finished >= (_MOST_FINISHED if limit < np.inf else 3 * _MOST_FINISHED):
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
                finalist: Finalist | None = replace(self.started)
            else:
                finalist = refine(self.space, minimum.values, is_brief=True)
            if finalist is None:
                continue
            has_stayed = np.abs(finalist.values - minimum.values) <= 1e-4 * np.abs(minimum.values)
            finalist.hits = minimum.hits
            finalist.artefact = (
                minimum.artefact if has_stayed.all() else search.finder.artefact(finalist.values)
            )
            self._enter(finalist)
            if finalist.is_natural and limit == np.inf:
                limit = minimum.cost * (1 + margin)

    def _settle(self) -> None:
        """Complete the descents that were cut short, if they lead or nearly lead."""
        for _ in range(4):
            best = self._best()
            if best is None:
                return
            rough = [one for one in self.finalists if not one.is_final and one.is_natural == best.is_natural]
            nearest = min(rough, key=lambda one: one.cost, default=None)
            if nearest is None or self._lead(best, nearest) > 0.5:
                return
            nearest.is_final = True
            if final := refine(self.space, nearest.values):
                final.hits, final.artefact = nearest.hits, self.searches[0].finder.artefact(final.values)
                self.finalists.remove(nearest)
                self._enter(final)

    def _differs(self, search: Search, values: Array) -> bool:
        """Whether a minimum draws another curve than the best, and is not just a slow descent towards it."""
        best = self._best()
        if best is None:
            return True
        residuals = search.reduced.residuals(best.values)
        change = search.reduced.residuals(values) - residuals
        return bool(change @ change > 0.1 * (residuals @ residuals) / search.reduced.dof)

    def _enter(self, finalist: Finalist) -> None:
        for index, known in enumerate(self.finalists):
            if known.is_natural == finalist.is_natural and abs(self._lead(finalist, known)) < 1e-3:
                kept = finalist if finalist.cost < known.cost * (1 - 1e-9) else known
                self.finalists[index] = replace(kept, hits=known.hits + finalist.hits)
                return
        self.finalists.append(finalist)

    def _is_clear(self, search: Search) -> bool:
        """Whether every term of the best fit stands well out of the noise in this sample."""
        best, sample = self._best(), search.reduced
        if best is None or best.hits < 2:
            return False
        residuals = sample.residuals(best.values)
        return bool(search.finder.weakest_term(best.values) > 200 * (residuals @ residuals) / sample.dof)

    def _best(self) -> Finalist | None:
        return min(self.finalists, key=lambda one: (not one.is_natural, one.cost), default=None)

    def _lead(self, one: Finalist, other: Finalist) -> float:
        """By how much `one` is the better, in chi-square."""
        return (other.cost - one.cost) / (one if one.cost < other.cost else other).unit

    def _answer(self) -> Solution:
        problem, started = self.problem, self.started
        best = self._best() or started
        assert best is not None
        warnings = []
        if started is not None and started is not best:
            lead = self._lead(best, started)
            if lead > DECISIVE and best.is_natural:
                warnings.append(
                    f"The given start leads to a minimum at {self._shown(started)} that is worse by "
                    f"{lead:.3g} in chi-square, so the better one is reported. "
                    "To stay near the start, use the solver levenberg_marquardt or set bounds."
                )
            elif lead < 1e-3 or not best.is_natural or self._is_minimum(started):
                best = replace(started, hits=best.hits if abs(lead) < 1e-2 else 1)
        is_users = started is not None and best.values is started.values
        search = self.searches[0]
        values = Equivalents(search.reduced, search.sampler.parts, best.values).natural()
        if (
            values is not best.values
            and (moved := refine(self.space, values))
            and self._lead(best, moved) < 1e-4
        ):
            best = replace(best, values=moved.values, cost=moved.cost)
        warnings += self._doubts(best, is_users)
        problem.record(best.values[problem.free], best.cost)
        descents = max(sum(search.descents for search in self.searches), best.hits)
        details = {"search": {"starts": descents, "times_found": best.hits}}
        return Solution(best.values[problem.free], best.message, details, warnings)

    def _is_minimum(self, finalist: Finalist) -> bool:
        return self.problem.check(Solution(finalist.values[self.problem.free])).converged

    def _doubts(self, best: Finalist, is_users: bool) -> list[str]:
        doubts = []
        if best.artefact is not None and not best.is_natural:
            if not self.problem.layout.bounded:
                doubts.append(f"The search found no other minimum than this curve with {best.artefact.text}.")
        elif best.hits < 2 and not is_users:
            doubts.append(
                "The search reached this minimum only once, so a better one may exist. "
                "Give starts or bounds, or raise the effort of the solver multistart."
            )
        others = sorted((one for one in self.finalists if one is not best), key=lambda one: one.cost)
        expects_outliers = self.problem.objective.loss.is_robust
        for other in others:
            if other.artefact is not None and other.artefact.is_spike and expects_outliers:
                continue
            if (
                other.artefact is not None
                and not other.is_natural
                and self._lead(other, best) > 2.5 * DECISIVE
            ):
                doubts.append(
                    f"A curve with {other.artefact.text} fits better, by {self._lead(other, best):.3g} in "
                    f"chi-square, and was set aside. If you mean it, start from {self._shown(other)}."
                )
                break
        for other in others:
            if other.is_natural and self._is_rival(best, other):
                doubts.append(
                    "A different curve fits about as well "
                    f"(chi-square differs by {self._lead(best, other):+.2g}), "
                    f"at {self._shown(other)}. The errors do not allow for it; bounds can rule one out."
                )
                break
        return doubts

    def _is_rival(self, best: Finalist, other: Finalist) -> bool:
        lead = self._lead(best, other)
        if lead > CLOSE or other.cost == best.cost:
            return False
        problem = self.problem
        squared = problem.replace(objective=problem.objective.squared)
        here, there = (squared.residuals(one.values[problem.free]) for one in (best, other))
        # Within one basin the curves' distance equals the difference in chi-square.
        return bool((here - there) @ (here - there) > best.variance * (CLOSE + 2 * max(lead, 0)))

    def _shown(self, finalist: Finalist) -> str:
        curve = self.problem.curve
        parameters = curve.report(finalist.values)[0]
        return listing([f"{curve.names[index]}={parameters[index]:.6g}" for index in self.problem.free], 12)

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
        sign = "" if problem.objective.keeps_linear else ", and of the sign that the noise model needs,"
        return FitError(
            f"The search found no parameters at which the model is finite{sign} for every point.{where} "
            "Check the model and its bounds, or give starts under params."
        )
