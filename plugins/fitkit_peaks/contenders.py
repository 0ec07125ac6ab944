"""From the search, which knows only weighted squares, to problems with their noise, loss, bounds and ties."""

from collections.abc import Sequence
from dataclasses import replace
from math import inf

import numpy as np
from scipy.ndimage import uniform_filter1d
from scipy.optimize import linear_sum_assignment

from fitkit.plugin import (
    Array,
    Data,
    Problem,
    Solution,
    WeighedNoises,
    default_for,
    is_only_noise_left,
    is_series,
    leaves_a_curve,
    pilot,
    score_of,
    weigh_noises,
    working_data,
)
from fitkit_peaks.curve import SIGNS
from fitkit_peaks.problem import Found, PeaksProblem
from fitkit_peaks.search import Path, search
from fitkit_peaks.shapes import CENTRE, FWHM, HEIGHT
from fitkit_peaks.spectrum import PeakFit, Spectrum

_NEIGHBOURS = 5
"""Points whose median or mean stands in for the curve before there is one."""
_WILD = 8.0
"""An outlier is this many median steps between neighbours away from their median."""
_LONG_PATIENCE = 8
"""How many peaks to add beyond the best count under correlated noise."""
_CLEAR = 4.0
"""Standard errors, for a lag-1 correlation."""
_UNDERSTATED = 1.5
"""A margin on the variance of correlated residuals, whose largest bumps have been fitted as peaks."""
_TRIAL_STEPS = 40
"""For each contender. A spare peak can crawl for thousands, and the engine solves the winner again."""
_HOPELESS = 10.0
"""A count that the search leaves this far behind in BIC cannot win by being finished."""


def solve(problems: Sequence[PeaksProblem]) -> list[Solution]:
    """The counts are consecutive. One that cannot win is left undefined."""
    with np.errstate(all="ignore"):
        if len(problems) == 1:
            return [_solve_one(problems[0])]
        contest = Contest(problems)
        wanted = contest.contenders()
        return [
            _finish(problem, contest.found(problem), _TRIAL_STEPS)
            if problem.untied.count in wanted
            else Solution(np.full(len(problem.free), np.nan))
            for problem in problems
        ]


def _solve_one(problem: PeaksProblem) -> Solution:
    solutions = [_descend(problem)] if problem.layout.all_started else []
    if not (solutions and is_only_noise_left(problem, solutions[0].values)):
        known = [found for found in problem.found if found.data is problem.data]
        solutions.append(_finish(problem, known[0] if known else Contest([problem]).found(problem)))
    return min(solutions, key=lambda solution: problem.cost(solution.values))


class Contest:
    """A search for all the counts, under the weights that the noise calls for."""

    def __init__(self, problems: Sequence[PeaksProblem]) -> None:
        self.problems = {problem.untied.count: problem for problem in problems}
        self.least, self.most = min(self.problems), max(self.problems)
        self.first = first = problems[0]
        objective, data = first.objective, _as_squares(first)
        self.is_choice = len(problems) > 1
        is_open = objective.is_auto and objective.is_plain
        self.may_be_correlated = self.is_choice and (objective.links_points or (is_open and is_series(data)))
        self._search(data)
        if is_open and self.is_choice:
            fit = self.path.fits[self._best()]
            if fit.cost > self.spectrum.rounding:
                variances = weigh_noises(data, self._fitted(fit)).variances
                if variances is not None:
                    weights = variances**-0.5 * (1.0 if data.root_weights is None else data.root_weights)
                    self._search(replace(data, root_weights=weights, has_sigma=False))

    def _search(self, data: Data) -> None:
        curve, largest = self.first.untied, self.problems[self.most]
        self.spectrum = spectrum = Spectrum(data, curve.shape, curve.baseline)
        self.squares = self.first.plain(data)
        self._serial: dict[float, float] = {}
        signs: Sequence[int] = SIGNS[curve.sign]
        if self.most:  # The limits that all the peaks keep to hold for the search too.
            layout = largest.layout
            is_held = ~np.isin(np.arange(len(layout.given)), layout.free)
            is_held &= [name not in layout.ties for name in largest.untied.names]
            low = largest.untied.peaks(np.where(is_held, layout.given, layout.low)).min(axis=0)
            high = largest.untied.peaks(np.where(is_held, layout.given, layout.high)).max(axis=0)
            spectrum.low[1:], spectrum.high[1:] = np.clip([spectrum.low, spectrum.high], low, high)[:, 1:]
            signs = (1,) if low[HEIGHT] >= 0 else (-1,) if high[HEIGHT] <= 0 else signs
        self.path = search(spectrum, signs, self.least, self.most, self._score, self._is_futile)

    def _charge(self, count: int) -> float:
        """Counts that are no candidates are only steps on the way, and cost what a free peak does."""
        nearest = min(max(count, self.least), self.most)
        further = (count - nearest) * (self.spectrum.size + 1) * float(np.log(self.first.data.n))
        return score_of(self.problems[nearest], 1.0)._replace(deviance=0.0).value() + further

    def _score(self, fit: PeakFit) -> float:
        return score_of(self.squares, fit.cost).deviance + self._charge(len(fit.peaks))

    def _fitted(self, fit: PeakFit) -> Array:
        spectrum, fitted = self.spectrum, np.empty(len(fit.residuals))
        fitted[spectrum.order] = spectrum.y - fit.residuals / spectrum.weights
        return fitted

    def _best(self) -> int:
        return self.path.best(self.least, self.most)

    def _best_if_correlated(self, path: Path) -> int:
        scores = {}
        for count, fit in path.fits.items():
            if fit.cost <= path.spectrum.rounding:
                self._serial[fit.cost] = -inf
            elif fit.cost not in self._serial:
                even = WeighedNoises(0.0, 0.0, None, 0)
                self._serial[fit.cost] = weigh_noises(
                    path.spectrum.data, self._fitted(fit), None, even
                ).deviance
            scores[count] = self._serial[fit.cost] + self._charge(count) if count in self.problems else inf
        return min(scores, key=scores.__getitem__)

    def _is_futile(self, path: Path) -> bool:
        """Whether the last peaks have only followed correlated noise."""
        if not self.may_be_correlated or max(path.fits) < self.least + _LONG_PATIENCE:
            return False
        best = self._best_if_correlated(path)
        return max(path.fits) >= best + _LONG_PATIENCE and not leaves_a_curve(path.fits[best].residuals)

    def _ceiling(self) -> int:
        """Smoothed or interpolated noise is not lag-1, and looks like peaks: judge them by its own bumps."""
        path, best = self.path, self._best()
        left = path.fits[best].residuals
        is_correlated = left[1:] @ left[:-1] > _CLEAR * (left @ left) / np.sqrt(len(left))
        if not (self.may_be_correlated and is_correlated):
            return self.most
        while True:
            variance = _UNDERSTATED * self.spectrum.variance_as_peaks(path.fits[best])
            scores = [
                path.fits[count].cost + variance * self._charge(count)
                for count in range(self.least, best + 1)
            ]
            if (fewer := self.least + int(np.argmin(scores))) == best:
                return best
            best = fewer

    def contenders(self) -> set[int]:
        """The counts that may win. Where the search's cost is not the problem's own, so may those beside."""
        path, leaders = self.path, {self._best()}
        if self.may_be_correlated and path.fits[self._best()].cost > self.spectrum.rounding:
            leaders.add(self._best_if_correlated(path))
        is_faithful = self.spectrum.data is self.first.data and self.first.is_least_squares
        margin = _HOPELESS if is_faithful and self.problems[self.most].layout.all_free else inf
        near = {count + step for count in leaders for step in (-1, 1)} & path.fits.keys()
        near = {count for count in near if path.scores[count] < path.scores[self._best()] + margin}
        ceiling = self._ceiling()
        return {min(count, ceiling) for count in leaders | near}

    def found(self, problem: PeaksProblem) -> Found:
        count, layout = problem.untied.count, problem.layout
        low, high = np.clip(self.spectrum.limits(count, self.path.sign), layout.low, layout.high)
        return Found(problem.data, self.path.fits[count].values, low, high)


def _finish(problem: PeaksProblem, found: Found, steps: int | None = None) -> Solution:
    layout = problem.layout

    def descend(start: Array) -> Solution:
        within = problem.with_layout(layout.changed(low=found.low, high=found.high))
        solution = _descend(within := within.replace(start=start), steps)
        problem.evaluations += within.evaluations
        return solution

    starts = [_as_told(problem, found.values, is_matched) for is_matched in (False, True)]
    solutions = [descend(start) for start in starts[: 2 - np.array_equal(starts[0], starts[1])]]
    solution = min(solutions, key=lambda one: problem.cost(one.values))
    if steps is None and not (solution.message or problem.check(solution).converged):
        solution = descend(problem.expand(solution.values))  # with a fresh trust region
    if not problem.found or problem.found[0].data is problem.data:
        problem.found[:] = [found._replace(values=problem.curve.report(problem.expand(solution.values))[0])]
    ordered = problem.curve.conventional(problem.expand(solution.values))
    is_same = np.array_equal(problem.expand(ordered[problem.free]), ordered) and not layout.started.any()
    if is_same and ((layout.low <= ordered) & (ordered <= layout.high)).all():
        solution = solution._replace(values=ordered[problem.free])
    problem.record(solution.values, problem.cost(solution.values))
    return solution


def _descend(problem: Problem, steps: int | None = None) -> Solution:
    solver = default_for("refit") if steps is None else default_for("refit", max_iterations=steps)
    return solver.solve(problem)


def _as_told(problem: PeaksProblem, found: Array, is_matched: bool) -> Array:
    """The found values under the user's own. If `is_matched`, a stated centre takes the nearest peak."""
    curve, layout, values = problem.untied, problem.layout, found.copy()
    given = np.where([name in layout.ties for name in curve.names], np.nan, layout.given)
    if is_matched and curve.count:
        peaks = curve.peaks(found)
        told, low, high = (curve.peaks(each)[:, [CENTRE]] for each in (given, layout.low, layout.high))
        moved = np.where(np.isnan(told), np.clip(peaks[:, CENTRE], low, high), told)
        ranks = np.subtract.outer(np.arange(curve.count), np.arange(curve.count))
        costs = np.abs(moved - peaks[:, CENTRE]) + 1e-9 * peaks[:, FWHM].min() * ranks**2
        curve.peaks(values)[:] = peaks[linear_sum_assignment(costs)[1]]
    values = np.clip(np.where(np.isnan(given), values, given), layout.low, layout.high)
    return problem.curve.feasible(values, problem.free, problem.lower, problem.upper)


def _as_squares(problem: Problem) -> Data:
    """Data whose least squares stand in for the problem's loss and noise."""
    data, objective = problem.data, problem.objective
    order = np.argsort(data.x[0], kind="stable")
    if objective.loss.is_robust:
        y, cleaned = data.y[order], data.y.copy()
        medians = pilot(objective, data.take(order), _NEIGHBOURS // 2)
        cleaned[order] = np.where(abs(y - medians) > _WILD * np.median(abs(np.diff(y))) / 2, medians, y)
        data = replace(data, y=cleaned)
    if objective.noise.is_additive:
        return data
    # Weights that followed each point's own noise would make peaks of it.
    means = np.empty(data.n)
    means[order] = uniform_filter1d(data.y[order], _NEIGHBOURS)
    return replace(working_data(objective.squared, data, means), has_sigma=False)
