"""Choosing among one model's candidates, by a criterion or by cross-validation."""

from collections.abc import Callable, Mapping, Sequence
from math import inf, isfinite, log
from typing import Any, NamedTuple

import numpy as np

from fitkit.arrays import Array, Mask
from fitkit.core.covariance import AR1, BY_RANK
from fitkit.core.loss import robust_scale
from fitkit.core.noise import SerialNormal
from fitkit.core.objective import Objective
from fitkit.core.problem import Problem, Solution
from fitkit.inference.estimate import Refit
from fitkit.inference.nuisance import calibrate
from fitkit.residuals.correlation import leaves_a_curve, serial_deviance
from fitkit.residuals.rival_noises import weigh_noises
from fitkit.residuals.variance_function import has_many_points
from fitkit.selection.criteria import candidate_penalty, misfit
from fitkit.selection.cross_validation import Fold, fold_numbers, held_out_errors
from fitkit.selection.rounding import rounding_cost

Solve = Callable[[Sequence[Problem]], list[Solution]]

FOLDS = 10
_OUTLIER_COST = 8.0
_HIDDEN_BY_OVERFITTING = 100.0
"""The simplest candidate within this much of the best score may yet win under the scatter that it shows."""


class Choice(NamedTuple):
    problem: Problem
    solution: Solution
    details: Mapping[str, Any]
    warnings: Sequence[str]


class Candidate:
    """A solved problem. Its cost is infinite if the solver found nothing."""

    def __init__(self, problem: Problem, solution: Solution) -> None:
        self.problem, self.solution = problem, solution
        self.curve = solution.curve or problem.curve
        self.parameters = len(problem.free) + self.curve.hidden_parameters
        self.values = problem.expand(solution.values)
        with np.errstate(all="ignore"):
            self.fitted = self.curve.predict(problem.data.x, self.values)
        self.cost = problem.objective.cost(problem.data, self.fitted)

    def slopes(self) -> Array | None:
        with np.errstate(all="ignore"):
            return self.curve.jacobian(self.problem.data.x, self.values, self.problem.free)

    def residuals(self) -> Array:
        """Less the weights and the noise's spread, but not its correlation."""
        return self.problem.objective.squared.independent.residuals(self.problem.data, self.fitted)[0]


def choose(
    problems: Sequence[Problem], criterion: str, solve: Solve, refit: Refit, is_local: bool = False
) -> Choice:
    """Solve the candidates, which come simplest first, and pick one. `is_local` describes the solver."""
    wanted, rival, even_winner = problems[0].objective, None, None
    if wanted.noise.nuisance:  # the largest candidate leaves the least misfit to pass for noise
        wanted = wanted._replace(noise=calibrate(problems[-1], refit).objective.noise)
        problems = [problem.replace(objective=wanted) for problem in problems]
    is_serial = wanted.covariance.parameter_count > 0
    if not wanted.loss.is_robust:
        if is_local and criterion != "cv":
            candidates = _solved_while_hopeful(problems, criterion, solve, refit)
        else:
            candidates = _solved(problems, wanted, solve)
        scores = _scores(candidates, criterion, solve)
        if criterion != "cv" and is_serial:
            rival = _correlated_scores(candidates, criterion)
        elif criterion != "cv" and wanted.is_auto and wanted.is_plain:
            even_winner = int(scores.argmin())
            scores, rival = _weighed_scores(candidates, criterion, scores)
    else:
        candidates, scores = _robust_scores(problems, criterion, solve, refit)
    index = _winner(scores, criterion)
    preferred = rival is not None and _prefers_correlation(candidates, scores, rival)
    details: dict[str, Any] = {"criterion": criterion}
    warnings = []
    if rival is not None and (preferred or is_serial):
        independent, index, scores = index, int(rival.argmin()), rival
    problem, solution = candidates[index].problem, candidates[index].solution
    is_unasked = preferred and not is_serial
    if is_unasked or wanted.has_nuisance:
        final = wanted._replace(noise=SerialNormal(), covariance=BY_RANK) if is_unasked else wanted
        problem = calibrate(problems[index].replace(objective=final), refit)
        solution = solve([problem])[0]
    elif even_winner not in (None, index) or solution.message:  # a solver may be brief with candidates
        solution = solve([problem])[0]
    if is_unasked:
        details["noise"] = problem.objective.noise.name
        warnings.append(_correlation_warning(problem, candidates, index, independent))
    if index == len(problems) - 1:
        warnings.append(problem.curve.warning_if_largest)
    shown = scores if criterion != "cv" else scores.mean(axis=1)
    details["scores"] = [
        {**_facts(candidates, each), "score": _plain(shown[each]), "cost": _plain(candidates[each].cost)}
        for each in range(len(candidates))
    ]
    return Choice(problem, solution, {**details, **_facts(candidates, index)}, warnings)


def _prefers_correlation(candidates: Sequence[Candidate], independent: Array, correlated: Array) -> bool:
    winner, rival, n = int(independent.argmin()), int(correlated.argmin()), candidates[0].problem.data.n
    # Where even the most complex candidate leaves a pattern, that is misfit and not noise.
    if not correlated[rival] < independent[winner] or rival == len(correlated) - 1:
        return False
    in_order = BY_RANK.series(candidates[0].problem.data).sums(candidates[rival].residuals())
    if rival < winner and leaves_a_curve(in_order, is_cut_short=winner == len(candidates) - 1):
        return False
    # Nor does correlation overrule a far better curve that leaves none in its residuals.
    leaves_none = independent[winner] - (correlated[winner] - log(n)) < 2
    return not (leaves_none and independent[rival] - independent[winner] > 20)


def _plain(number: float) -> float | None:
    return float(number) if isfinite(number) else None


def _facts(candidates: Sequence[Candidate], index: int) -> Mapping[str, Any]:
    return candidates[index].curve.candidate or {"candidate": index + 1}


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


def _correlation_warning(problem: Problem, candidates: Sequence[Candidate], chosen: int, other: int) -> str:
    facts = ", ".join(f"{name}: {value}" for name, value in _facts(candidates, other).items())
    facts += ", the largest tried" * (other == len(candidates) - 1)
    return (
        f"Correlated noise explains the data better than independent noise (lag-1 correlation "
        f"{problem.objective.covariance.correlation:.2f}), so the fit and its errors allow for it. "
        + (f"Independent noise would have led to {facts}. " if other != chosen else "")
        + "Set noise: normal if the points are independent, or noise: ar1 to accept this."
    )


def _solved(problems: Sequence[Problem], objective: Objective, solve: Solve) -> list[Candidate]:
    posed = [problem.replace(objective=objective) for problem in problems]
    return [Candidate(*pair) for pair in zip(posed, solve(posed))]


def _solved_while_hopeful(
    problems: Sequence[Problem], criterion: str, solve: Solve, refit: Refit
) -> list[Candidate]:
    """A local solver is slow, so it is spared the candidates that lose even at their best minimum."""
    floors = _scores(_solved(problems, problems[0].objective, refit.search), criterion, solve)
    candidates: list[Candidate] = []
    for problem, floor in zip(problems, floors):
        if candidates and floor > _scores(candidates, criterion, solve).min():
            candidates.append(Candidate(problem, Solution(np.full(len(problem.free), np.nan))))
        else:
            candidates += _solved([problem], problem.objective, solve)
    return candidates


def _winner(scores: Array, criterion: str) -> int:
    """The lowest score; by cross-validation, the simplest within one standard error of it."""
    if criterion != "cv":
        return int(scores.argmin())
    means = scores.mean(axis=1)
    with np.errstate(invalid="ignore"):
        error = scores[means.argmin()].std(ddof=1) / np.sqrt(scores.shape[1])
    return int(np.argmax(means <= means.min() + error))


def _charges(candidates: Sequence[Candidate], criterion: str) -> Array:
    return np.array([candidate_penalty(each.problem, criterion, each.curve) for each in candidates])


def _scores(candidates: Sequence[Candidate], criterion: str, solve: Solve) -> Array:
    """A score for each candidate; by cross-validation, a row of one for each fold."""
    problem, costs = candidates[0].problem, np.array([each.cost for each in candidates])
    floor = _rounding(candidates)
    if criterion == "cv":
        return np.where(costs[:, None] <= floor, 0.0, _held_out(candidates, solve))
    return np.asarray(misfit(problem, np.maximum(costs, floor)) + _charges(candidates, criterion))


def _rounding(candidates: Sequence[Candidate]) -> float:
    best = min(candidates, key=lambda candidate: candidate.cost)
    return rounding_cost(best.problem, best.curve, best.values, best.cost, len(candidates))


def _correlated_scores(candidates: Sequence[Candidate], criterion: str) -> Array:
    """The scores if each candidate's residuals are a series with lag-1 correlation."""
    problem, floor = candidates[0].problem, _rounding(candidates)
    is_known = problem.objective.scale_is_known(problem.data)
    stated, misfits = problem.objective.covariance, np.full(len(candidates), inf)
    assert isinstance(stated, AR1)
    series = stated.series(problem.data)
    for index, candidate in enumerate(candidates):
        if candidate.cost <= floor:
            misfits[index] = misfit(problem, floor) + log(problem.data.n)
        elif candidate.cost < inf:
            misfits[index] = serial_deviance(series, candidate.residuals(), is_known, is_positive=False)
    return np.asarray(misfits + _charges(candidates, criterion))


def _weighed_scores(
    candidates: Sequence[Candidate], criterion: str, even: Array
) -> tuple[Array, Array | None]:
    """The scores under independent noise, even or not, and under correlated noise if the points are a series.

    Each scatter that a contender's residuals show is offered to all the candidates.
    """
    data, floor = candidates[0].problem.data, _rounding(candidates)
    if not floor < min(each.cost for each in candidates) < inf:
        return even, None
    charges, scores = _charges(candidates, criterion), np.array([even, np.full(len(even), inf)])

    def offer(source: Candidate, is_first: bool = False) -> None:
        like = weigh_noises(
            data, source.fitted, None if has_many_points(data.n, source.parameters) else source.slopes()
        )
        for index, each in enumerate(candidates if is_first or like.variances is not None else ()):
            if each.cost < inf:
                found = weigh_noises(
                    data, each.fitted, None if like.variances is None else each.slopes(), like
                )
                scores[:, index] = np.minimum(scores[:, index], np.array(found[:2]) + charges[index])

    tried = {int(even.argmin())}
    offer(candidates[min(tried)], is_first=True)
    # A curve that has bent to the noisiest points hides how noisy they are.
    for reach in (_HIDDEN_BY_OVERFITTING, 0.0):
        if (index := int(np.argmax(scores[0] <= scores[0].min() + reach))) not in tried:
            tried.add(index)
            offer(candidates[index])
    return scores[0], scores[1] if scores[1].min() < inf else None


def _robust_scores(
    problems: Sequence[Problem], criterion: str, solve: Solve, refit: Refit
) -> tuple[list[Candidate], Array]:
    """Costs under a robust loss compare only at one scale, which is that of the winner's residuals."""
    wanted = problems[0].objective
    pilot = _solved(problems, wanted.squared.independent, refit.search)
    index = int(_scores(pilot, "bic", solve).argmin())
    objective, floor = calibrate(problems[index], refit).objective, _rounding(pilot)
    for _ in range(4):
        candidates = _solved(problems, objective, solve)
        scores = (
            _held_out(candidates, solve) if criterion == "cv" else _at_one_scale(candidates, criterion, floor)
        )
        if (winner := _winner(scores, criterion)) == index:
            break
        index, before, objective = winner, objective, calibrate(problems[winner], refit).objective
        if (
            abs(objective.loss.scale / before.loss.scale - 1) < 0.2
            and abs(objective.covariance.correlation - before.covariance.correlation) < 0.1
        ):
            break
    return candidates, scores


def _at_one_scale(candidates: Sequence[Candidate], criterion: str, floor: float) -> Array:
    """Costs in units in which, under normal noise, they fall as chi-square does.

    Each point's is capped, or a far enough outlier would pay for a candidate that bends to meet it.
    """
    data, objective = candidates[0].problem.data, candidates[0].problem.objective
    charges, least = _charges(candidates, criterion), np.sqrt(floor / data.n)

    def scores_at(unit: float) -> Array:
        costs = [
            np.minimum(objective.residuals(data, each.fitted)[0] ** 2 / unit, _OUTLIER_COST).sum()
            if each.cost < inf
            else inf
            for each in candidates
        ]
        return np.asarray(costs + charges)

    if objective.loss.is_smooth:
        return scores_at(max(objective.loss.scale, least) ** 2)
    winner = [each for each in candidates if each.cost < inf][-1]
    for _ in range(3):
        residuals = objective.squared.residuals(data, winner.fitted)[0]
        scores = scores_at(max(robust_scale(residuals, winner.parameters), least) * np.sqrt(2 * np.pi) / 4)
        winner = candidates[int(scores.argmin())]
    return scores


def _held_out(candidates: Sequence[Candidate], solve: Solve) -> Array:
    """Each candidate's mean cost on each fold, when fitted without it."""
    problem = candidates[0].problem

    def predict(is_held_out: Mask) -> list[Array]:
        rest = problem.data.take(~is_held_out)
        folds = [Fold(each.problem, each.values, is_held_out, rest) for each in candidates]
        return [fold.predicted(found) for fold, found in zip(folds, solve([fold.problem for fold in folds]))]

    numbers = fold_numbers(problem.data, FOLDS, problem.seed)
    return np.asarray(held_out_errors(problem, numbers, predict) / np.bincount(numbers))
