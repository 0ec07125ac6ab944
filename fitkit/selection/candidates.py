"""Choosing among the problems that a model poses, one for each size, and fitting the winner as was asked."""

from collections.abc import Callable, Mapping, Sequence
from math import inf
from typing import Any, NamedTuple

import numpy as np

from fitkit.arrays import Array, Mask
from fitkit.core.covariance import BY_RANK
from fitkit.core.curve import Curve
from fitkit.core.noise import SerialNormal
from fitkit.core.objective import Objective
from fitkit.core.problem import Problem, Solution
from fitkit.data.columns import Data
from fitkit.inference.estimate import Refit
from fitkit.inference.nuisance import calibrate
from fitkit.residuals.correlation import has_strayed
from fitkit.residuals.rounding import rounding_cost
from fitkit.selection.cross_validation import Fold, fold_numbers, held_out_errors
from fitkit.selection.ranking import CLEAR_DIFFERENCE
from fitkit.selection.score import size_penalty
from fitkit.selection.sizes import Candidate, Choice, choose_size, score_row

Solve = Callable[[Sequence[Problem]], list[Solution]]

FOLDS = 10


class Chosen(NamedTuple):
    problem: Problem
    solution: Solution
    details: Mapping[str, Any]
    warnings: Sequence[str]


class _Solved(NamedTuple):
    number: int
    problem: Problem
    solution: Solution

    @property
    def values(self) -> Array:
        return self.problem.expand(self.solution.values)

    @property
    def curve(self) -> Curve:
        return self.solution.curve or self.problem.curve

    @property
    def size(self) -> Mapping[str, Any]:
        return self.curve.candidate or {"candidate": self.number + 1}

    @property
    def is_fitted(self) -> bool:
        """A solver leaves NaN for a candidate that cannot win."""
        return not np.isnan(self.solution.values).any()

    def predict(self, x: Array) -> Array:
        with np.errstate(all="ignore"):
            return self.curve.predict(x, self.values)

    def candidate(self, criterion: str) -> Candidate:
        problem, curve, x = self.problem, self.curve, self.problem.data.x
        return Candidate(
            self.size,
            self.predict(x),
            len(problem.free) + curve.hidden_parameters,
            size_penalty(curve, criterion, problem.data.n),
            self,
            lambda: curve.jacobian(x, self.values, problem.free),
            self.predict,
        )


def choose(
    problems: Sequence[Problem],
    criterion: str,
    solve: Solve,
    refit: Refit,
    descend: Callable[[Problem], Solution],
    is_local: bool = False,
) -> Chosen:
    """The problems come simplest first. If the user's solver `is_local`, it gets only the winner."""
    wanted = problems[0].objective
    search = refit.search if is_local or wanted.loss.is_robust else solve

    def solved(data: Data) -> list[_Solved]:
        plain = _plain(wanted)
        posed = [problem.replace(data=data, objective=plain) for problem in problems]
        fits = [_Solved(*one) for one in zip(range(len(posed)), posed, search(posed))]
        # A curve that saves nothing is restored by its place among the scores, so all those stay.
        return [one for one in fits if one.is_fitted or not one.problem.curve.save()] or fits

    def candidates(data: Data) -> list[Candidate]:
        return [one.candidate(criterion) for one in solved(data)]

    if wanted.noise.nuisance:  # the largest candidate leaves the least misfit to pass for noise
        largest = max(solved(problems[0].data), key=lambda one: (one.is_fitted, one.number))
        wanted = wanted._replace(noise=calibrate(problems[largest.number], refit).objective.noise)
        problems = [problem.replace(objective=wanted) for problem in problems]
    if criterion == "cv":
        return _by_cross_validation(problems, solve, refit, candidates)
    choice = choose_size(problems[0].data, wanted, candidates, criterion)
    found: _Solved = choice.candidate.fit
    problem = calibrate(problems[found.number], refit)
    is_largest = found.number == len(problems) - 1 and bool(problem.curve.warning_if_largest)
    # A solver may be brief with candidates.
    if (
        search is solve
        and choice.scatter.is_even
        and problem.objective == _plain(wanted)
        and not found.solution.message
    ):
        problem, solution = found.problem, found.solution
    else:
        solution = _final(problem, choice, solve, descend)
    warnings = [*choice.warnings, *[problem.curve.warning_if_largest] * is_largest]
    chosen = Chosen(problem, solution, choice.details, warnings)
    if choice.is_correlated and wanted.is_plain and not is_largest:
        serial = calibrate(
            problem.replace(objective=wanted._replace(noise=SerialNormal(), covariance=BY_RANK)), refit
        )
        return _allowing_for_correlation(chosen, serial, _final(serial, choice, solve, descend))
    return chosen


def _allowing_for_correlation(plain: Chosen, serial: Problem, solution: Solution) -> Chosen:
    """The fit under correlated noise, unless it has drifted from the points."""
    fitted, least_squares = (
        _Solved(0, *one).predict(serial.data.x) for one in ((serial, solution), plain[:2])
    )
    if has_strayed(serial.data, fitted, least_squares):
        return plain
    warning = (
        f"Correlated noise explains the data better than independent noise (lag-1 correlation "
        f"{serial.objective.covariance.correlation:.2f}), so the fit and its errors allow for it. "
        "Set noise: normal if the points are independent, or noise: ar1 to accept this."
    )
    return Chosen(serial, solution, {**plain.details, "noise": SerialNormal.name}, [*plain.warnings, warning])


def _plain(objective: Objective) -> Objective:
    """That under which the candidates are solved."""
    return objective.squared.independent if objective.covariance.parameter_count else objective.squared


def _final(
    problem: Problem, choice: Choice, solve: Solve, descend: Callable[[Problem], Solution]
) -> Solution:
    """The best fit of the chosen size; or, if that bends to the noise, the minimum beside the candidate."""
    best, found = solve([problem])[0], choice.candidate.fit
    if choice.scatter.is_even:
        return best

    def deviance(solution: Solution) -> float:
        return choice.deviance(_Solved(found.number, problem, solution).predict(problem.data.x))

    if deviance(best) < choice.deviance(choice.candidate.predicted) + CLEAR_DIFFERENCE:
        return best
    near = descend(problem.replace(start=found.values))
    is_better = deviance(near) < deviance(best) - CLEAR_DIFFERENCE and problem.check(near).converged
    return near if is_better else best


def _by_cross_validation(
    problems: Sequence[Problem], solve: Solve, refit: Refit, candidates: Callable[[Data], list[Candidate]]
) -> Chosen:
    """The simplest within one standard error of the lowest error on points that were held out."""
    data, objective = problems[0].data, problems[0].objective
    if objective.loss.is_robust:  # its costs compare only at one scale
        pilot = choose_size(data, objective, candidates).candidate.fit
        objective = calibrate(problems[pilot.number], refit).objective
    posed = [problem.replace(objective=objective) for problem in problems]
    fits = [_Solved(*one) for one in zip(range(len(posed)), posed, solve(posed))]
    costs = np.array([objective.cost(data, one.predict(data.x)) for one in fits])

    def predict(is_held_out: Mask) -> list[Array]:
        rest = data.take(~is_held_out)
        folds = [Fold(one.problem, one.values, is_held_out, rest) for one in fits]
        return [fold.predicted(found) for fold, found in zip(folds, solve([fold.problem for fold in folds]))]

    numbers = fold_numbers(data, FOLDS, problems[0].seed)
    errors = held_out_errors(posed[0], numbers, predict) / np.bincount(numbers)
    if not objective.loss.is_robust and costs.min() < inf:
        closest = fits[int(costs.argmin())]
        errors[costs <= rounding_cost(data, objective, costs.min(), len(fits), closest.predict)] = 0.0
    means = errors.mean(axis=1)
    with np.errstate(invalid="ignore"):
        margin = errors[means.argmin()].std(ddof=1) / np.sqrt(errors.shape[1])
    number, problem, solution = fits[int(np.argmax(means <= means.min() + margin))]
    if objective.has_nuisance or solution.message:
        problem = calibrate(problems[number], refit)
        solution = solve([problem])[0]
    scores = [score_row(one.size, mean, cost) for one, mean, cost in zip(fits, means, costs)]
    warnings = [problem.curve.warning_if_largest] * (number == len(fits) - 1)
    return Chosen(problem, solution, {"criterion": "cv", "scores": scores, **fits[number].size}, warnings)


def labels_of(details: Mapping[str, Any]) -> tuple[str, list[Any], int]:
    """From a fit's details: what its candidates differ in, each one's label, and the chosen one's index."""
    labels = [{key: row[key] for key in row if key not in ("score", "cost")} for row in details["scores"]]
    matching = [label for label in labels if label.items() <= details.items()]
    chosen = labels.index(max(matching, key=len, default=labels[0]))
    if len(keys := {key for label in labels for key in label}) == 1:
        name = keys.pop()
        return name, [label.get(name) for label in labels], chosen
    texts = [" ".join(f"{key}={value}" for key, value in label.items()) for label in labels]
    return "candidate", texts, chosen
