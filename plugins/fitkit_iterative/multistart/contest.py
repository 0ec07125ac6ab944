"""From searches to an answer.

Searches minimise weighted squares, on a sample if the data are large. Their best minima are then finished
on the problem itself, and compete: natural ones first, and the user's start with a head start.
"""

from dataclasses import dataclass, replace

import numpy as np

from fitkit.plugin import Array, Data, FitError, Problem, Solution, listing
from fitkit_iterative.levenberg_marquardt import LevenbergMarquardt
from fitkit_iterative.multistart.equivalents import Equivalents
from fitkit_iterative.multistart.flaws import Flaw
from fitkit_iterative.multistart.rounds import Search
from fitkit_iterative.multistart.samples import reweighted, without_outliers
from fitkit_iterative.multistart.terrain import Terrain

DECISIVE = 10.0
"""The chi-square by which a minimum must beat that of the user's start."""
CLOSE = 4.0
"""The chi-square within which another curve fits about as well."""
SAMPLE = 768
_MOST_FINISHED = 8

_local = LevenbergMarquardt()


@dataclass(eq=False)
class Finalist:
    """A minimum of the problem itself."""

    values: Array
    cost: float
    hits: int = 1
    flaw: Flaw | None = None
    message: str = ""

    @property
    def is_natural(self) -> bool:
        return self.flaw is None or self.flaw.is_asked


class Contest:
    def __init__(self, problem: Problem, effort: float) -> None:
        self.problem, self.effort = problem, effort
        self.dof = max(problem.data.n - len(problem.free), 1)
        self.finalists: list[Finalist] = []
        self.started: Finalist | None = None
        self.searches: list[Search] = []

    def decide(self) -> Solution:
        problem = self.problem
        if problem.curve.linear_in(problem.free):
            return _local.solve(problem)
        with np.errstate(all="ignore"):
            self.terrain = terrain = Terrain(problem)
            if problem.layout.all_started:
                self.started = self._finish(terrain.template)
            self._explore()
            if self.started is None and not self.finalists:
                raise terrain.failure or self._nowhere_finite()
            return self._answer()

    def _explore(self) -> None:
        terrain, objective = self.terrain, self.problem.objective
        data, is_robust = terrain.data, objective.loss != "squared"
        self._search(without_outliers(data) if is_robust else data)
        if is_robust:
            # Neighbours cannot tell an outlier from a sharp feature, nor see a run of outliers; a fit can.
            self._search(data)
            if best := self._best():
                self._search(without_outliers(data, terrain.curve_at(best.values)))
        for _ in range(3):
            lowest = min(self.finalists, key=lambda one: one.cost, default=None)
            if lowest is None or lowest.flaw is None or lowest.flaw.place is None:
                break
            # One wild point draws every descent to itself, so look again without it.
            data = reweighted(data, np.where(data.x[0] == lowest.flaw.place, 1e-6, 1.0))
            lowest.flaw = lowest.flaw._replace(place=None)
            self._search(data)

    def _search(self, data: Data) -> None:
        terrain = self.terrain
        size, can_average = SAMPLE, not terrain.may_oscillate
        while True:
            search = terrain.search(data, size, can_average)
            self._run(search)
            if search.landscape.data.n == data.n or not self._sample_misled(search):
                return
            if terrain.survey is not None and size == SAMPLE and not can_average:
                can_average = True
            elif size < 64 * SAMPLE:
                size, can_average = 8 * size, not terrain.may_oscillate
            else:
                return

    def _run(self, search: Search) -> None:
        terrain, layout = self.terrain, self.problem.layout
        is_first = not self.searches
        self.searches.append(search)
        if not len(terrain.nonlinear):
            values = terrain.template[None].copy()
            search.landscape.screen(values)
            self.finalists += filter(None, [self._finish(values[0], hits=2)])
            return
        started = np.intersect1d(self.problem.free[layout.started], terrain.nonlinear) if is_first else []
        if self.started is None and len(started):
            values = search.from_partial_start(np.asarray(started), self.effort)
            self.started = None if values is None else self._finish(values)
        elif leader := self._best() or self.started:
            search.descend(leader.values[None])
        search.run(self.effort)
        self._promote(search)

    def _promote(self, search: Search) -> None:
        """Finish those of a search's minima that may win, rival the winner, or deserve a mention."""
        is_faithful = self.problem.objective.is_plain and search.landscape.data is self.terrain.data
        margin = (2 * CLOSE if is_faithful else 50.0) / search.landscape.dof + (0.0 if is_faithful else 0.2)
        limit, finished = np.inf, 0
        for rank, minimum in enumerate(search.minima):
            if minimum.cost > limit or finished >= (_MOST_FINISHED if limit < np.inf else 3 * _MOST_FINISHED):
                break
            if rank and not search.judged(minimum).is_natural:
                continue
            finished += 1
            if limit < np.inf and not self._differs(search, minimum.values):
                continue
            finalist = self._finish(minimum.values, minimum.hits)
            if finalist is None:
                continue
            nonlinear = self.terrain.nonlinear
            has_stayed = np.abs(finalist.values - minimum.values) <= 1e-3 * np.abs(minimum.values)
            finalist.flaw = minimum.flaw if has_stayed[nonlinear].all() else search.flaw_of(finalist.values)
            self._enter(finalist)
            if finalist.is_natural and limit == np.inf:
                limit = minimum.cost * (1 + margin)

    def _differs(self, search: Search, values: Array) -> bool:
        """Whether a minimum draws another curve than the best, and is not just a slow descent towards it."""
        best = self._best()
        if best is None:
            return True
        residuals = search.landscape.residuals(best.values)
        change = search.landscape.residuals(values) - residuals
        return bool(change @ change > 0.1 * (residuals @ residuals) / search.landscape.dof)

    def _enter(self, finalist: Finalist) -> None:
        for known in self.finalists:
            if known.is_natural == finalist.is_natural and abs(self._lead(finalist, known)) < 1e-3:
                known.hits += finalist.hits
                return
        self.finalists.append(finalist)

    def _finish(self, values: Array, hits: int = 1) -> Finalist | None:
        problem = self.problem
        nearby = problem.replace(start=values)
        try:
            if not problem.objective.keeps_linear and nearby.cost(nearby.start) == np.inf:
                nearby = problem.replace(start=self._of_the_right_sign(values))
            solution = _local.solve(nearby)
            cost = nearby.cost(solution.values)
        except (ArithmeticError, ValueError):
            return None
        finally:
            problem.evaluations += nearby.evaluations
        if cost == np.inf:
            return None
        return Finalist(problem.expand(solution.values), cost, hits, None, solution.message)

    def _of_the_right_sign(self, values: Array) -> Array:
        """Least squares may leave a curve below 0 where counts are few. Pull those points up until it is not."""
        terrain = self.terrain
        data = terrain.data
        for _ in range(8):
            is_wrong = terrain.curve_at(values) * data.y <= 0
            is_wrong &= data.y != 0
            if not is_wrong.any():
                break
            data = reweighted(data, np.where(is_wrong, 4.0, 1.0))
            values = terrain.search(data, data.n, False).landscape.descend(values[None], 10)[0][0]
        return values

    def _sample_misled(self, search: Search) -> bool:
        """Whether the whole data hold something that the best fit misses, and that the sample hid."""
        best = self._best()
        if best is None:
            return True
        data, sample = self.terrain.data, search.landscape
        residuals = self.terrain.curve_at(best.values) - data.y
        if data.root_weights is not None:
            residuals *= data.root_weights
        if best.hits < 2:
            return True
        if not self.terrain.may_oscillate:
            return False
        # A fit that explains little more than the noise of a sample would is no finding.
        explained = np.var(data.y if data.root_weights is None else data.y * data.root_weights)
        return bool((explained / np.mean(residuals**2) - 1) * sample.data.n < 100)

    def _best(self) -> Finalist | None:
        return min(self.finalists, key=lambda one: (not one.is_natural, one.cost), default=None)

    def _variance(self, cost: float) -> float:
        """The cost that counts as 1 in chi-square."""
        problem = self.problem
        objective = problem.objective
        if objective.loss == "absolute":
            return 0.6 * cost / self.dof + 1e-12 * float(np.abs(self.searches[0].landscape.target).mean())
        if objective.loss != "squared":
            return 1.0 if problem.data.has_sigma else objective.scale**2
        if problem.data.has_sigma or objective.noise == "poisson":
            return 1.0
        return cost / self.dof + 1e4 * self.searches[0].landscape.floor or 1.0

    def _lead(self, one: Finalist, other: Finalist) -> float:
        """By how much `one` is the better, in chi-square."""
        return (other.cost - one.cost) / self._variance(min(one.cost, other.cost))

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
            else:
                best = replace(started, hits=best.hits if abs(lead) < 1e-2 else 1)
        is_users = started is not None and best.values is started.values
        search = self.searches[0]
        values = Equivalents(search.landscape, search.drawer.parts, best.values).natural()
        if values is not best.values and (moved := self._finish(values)) and self._lead(best, moved) < 1e-4:
            best = replace(best, values=moved.values, cost=moved.cost)
        warnings += self._doubts(best, is_users)
        problem.record(best.values[problem.free], best.cost)
        descents = max(sum(search.descents for search in self.searches), best.hits)
        details = {"search": {"starts": descents, "times_found": best.hits}}
        return Solution(best.values[problem.free], best.message, details, warnings)

    def _doubts(self, best: Finalist, is_users: bool) -> list[str]:
        doubts = []
        if best.flaw is not None and not best.is_natural:
            if not self.problem.layout.bounded:
                doubts.append(f"The search found no other minimum than this curve with {best.flaw.text}.")
        elif best.hits < 2 and not is_users:
            doubts.append(
                "The search reached this minimum only once, so a better one may exist. "
                "Give starts or bounds, or raise the effort of the solver multistart."
            )
        others = sorted((one for one in self.finalists if one is not best), key=lambda one: one.cost)
        for other in others:
            if other.flaw is not None and not other.is_natural and self._lead(other, best) > 2.5 * DECISIVE:
                doubts.append(
                    f"A curve with {other.flaw.text} fits better, by {self._lead(other, best):.3g} in "
                    f"chi-square, and was set aside. If you mean it, start from {self._shown(other)}."
                )
                break
        for other in others:
            if other.is_natural and self._is_rival(best, other):
                doubts.append(
                    f"A different curve fits about as well (chi-square differs by {self._lead(best, other):+.2g}), "
                    f"at {self._shown(other)}. The errors do not allow for it; bounds can rule one out."
                )
                break
        return doubts

    def _is_rival(self, best: Finalist, other: Finalist) -> bool:
        lead = self._lead(best, other)
        if lead > CLOSE or other.cost == best.cost:
            return False
        problem = self.problem
        squared = problem.replace(objective=problem.objective._replace(loss="squared"))
        here, there = (squared.residuals(one.values[problem.free]) for one in (best, other))
        variance = self._variance(best.cost)
        if problem.objective.loss == "absolute":
            variance = (1.48 * float(np.median(np.abs(here)))) ** 2
        # Within one basin the curves' distance equals the difference in chi-square.
        return bool((here - there) @ (here - there) > variance * (CLOSE + 2 * max(lead, 0)))

    def _shown(self, finalist: Finalist) -> str:
        curve = self.problem.curve
        parameters = curve.report(finalist.values)[0]
        return listing([f"{curve.names[index]}={parameters[index]:.6g}" for index in self.problem.free], 12)

    def _nowhere_finite(self) -> FitError:
        problem = self.problem
        tried = [
            self.terrain.template,
            *[one.values for search in self.searches for one in search.minima[:3]],
        ]
        always = np.logical_and.reduce([~np.isfinite(problem.residuals(row[problem.free])) for row in tried])
        rows = problem.data.row_numbers[always].tolist()
        where = (
            f" Look at data row{'s' * (len(rows) > 1)} {listing(rows)}."
            if 0 < len(rows) < len(always)
            else ""
        )
        sign = "" if problem.objective.keeps_linear else ", and of the sign that the noise model needs,"
        return FitError(
            f"The search found no parameters at which the model is finite{sign} for every point.{where} "
            "Check the model and its bounds, or give starts under params."
        )
