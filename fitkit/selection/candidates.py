"""Choosing among one model's candidates, such as the numbers of segments of a broken line.

A candidate's curve may have `candidate`, the facts that tell it from the others, and `last_candidate`,
the warning to give if the most complex one wins. Its problem may set `may_be_correlated`, to have
lag-1 correlated noise weighed as a rival explanation of what the complex candidates follow.
"""

from collections.abc import Callable, Mapping, Sequence
from math import inf, isfinite, log
from typing import Any, NamedTuple

import numpy as np

from fitkit.arrays import EPSILON, Array
from fitkit.core.objective import series_order
from fitkit.inference.estimate import Refit
from fitkit.inference.nuisance import MOST_CORRELATION, calibrate
from fitkit.inference.robust import robust_scale
from fitkit.plugin import Data, Objective, Problem, Solution
from fitkit.selection.criteria import penalty, search_charge
from fitkit.selection.cross_validation import fold_numbers, held_out_error
from fitkit.selection.rounding import last_digit

Solve = Callable[[Sequence[Problem]], list[Solution]]

FOLDS = 10
_OUTLIER_COST = 8.0
_WIDE_SWINGS = 0.7
_FURTHER_KINK = 8.0
"""Under BIC, each kink after the first costs at most this more than one parameter does."""
_CORRELATIONS = MOST_CORRELATION * np.sin(np.linspace(-np.pi / 2, np.pi / 2, 201))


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
            residuals = problem.objective.residuals(problem.data, self.fitted(problem.data))[0]
            cost = float(residuals @ residuals)
        self.cost = cost if cost < inf else inf

    def fitted(self, data: Data) -> Array:
        with np.errstate(all="ignore"):
            return self.curve.predict(data.x, self.values)

    def standardized(self) -> Array:
        """The residuals with the weights and the noise's spread taken out, but not its correlation."""
        data = self.problem.data
        return Objective(noise=self.problem.objective.noise).residuals(data, self.fitted(data))[0]


def choose(
    problems: Sequence[Problem], criterion: str, solve: Solve, refit: Refit, is_local: bool = False
) -> Choice:
    """Solve the candidates, which come simplest first, and pick one. `is_local` describes the solver."""
    wanted, rival = problems[0].objective, None
    if wanted.loss == "squared":
        if is_local and criterion != "cv":
            candidates = _solved_while_hopeful(problems, criterion, solve, refit)
        else:
            candidates = _solved(problems, wanted, solve)
        scores = _scores(candidates, criterion, solve)
        is_series = wanted.is_plain and getattr(candidates[0].problem, "may_be_correlated", False)
        if criterion != "cv" and (wanted.noise == "ar1" or is_series):
            rival = _correlated_scores(candidates, criterion, assumed=not is_series)
    else:
        candidates, scores = _robust_scores(problems, criterion, solve, refit)
    index = _winner(scores, criterion)
    preferred = rival is not None and _prefers_correlation(candidates, scores, rival)
    details: dict[str, Any] = {"criterion": criterion}
    warnings = []
    if rival is not None and (preferred or wanted.noise == "ar1"):
        independent, index, scores = index, int(rival.argmin()), rival
    problem, solution = candidates[index].problem, candidates[index].solution
    if preferred or wanted.noise == "ar1" or wanted.loss in ("huber", "cauchy"):
        problem = calibrate(
            problems[index].replace(objective=wanted._replace(noise="ar1") if preferred else wanted), refit
        )
        solution = solve([problem])[0]
    if preferred and wanted.noise != "ar1":
        details["noise"] = "ar1"
        warnings.append(_correlation_warning(problem, candidates, index, independent))
    if index == len(problems) - 1:
        warnings.append(
            getattr(problem.curve, "last_candidate", "The best candidate is the most complex one tried.")
        )
    shown = scores if criterion != "cv" else scores.mean(axis=1)
    details["scores"] = [
        {**_facts(candidates, each), "score": _plain(shown[each]), "cost": _plain(candidates[each].cost)}
        for each in range(len(candidates))
    ]
    return Choice(problem, solution, details, warnings)


def _prefers_correlation(candidates: Sequence[Candidate], independent: Array, correlated: Array) -> bool:
    winner, rival, n = int(independent.argmin()), int(correlated.argmin()), candidates[0].problem.data.n
    # Where even the most complex candidate leaves a pattern, that is misfit and not noise.
    if not correlated[rival] < independent[winner] or rival == len(correlated) - 1:
        return False
    if rival < winner and _leaves_a_curve(candidates[rival], is_cut_short=winner == len(candidates) - 1):
        return False
    # Nor does correlation overrule a far better curve that leaves none in its residuals.
    leaves_none = independent[winner] - (correlated[winner] - log(n)) < 2
    return not (leaves_none and independent[rival] - independent[winner] > 20)


def _leaves_a_curve(candidate: Candidate, is_cut_short: bool) -> bool:
    """Whether the residuals swing widely, and not as lag-1 noise does, whose earlier lags add nothing.

    Their gain is chi-square on 5 degrees of freedom. Less evidence will do if the candidates ran out.
    """
    series, lags = candidate.standardized()[series_order(candidate.problem.data)], 6
    if len(series) < 4 * lags or series[1:] @ series[:-1] < _WIDE_SWINGS * (series @ series):
        return False
    windows = np.lib.stride_tricks.sliding_window_view(series, lags + 1)
    # With the lags from the nearest back and then the value, each adds its own square to what is explained.
    parts = np.asarray(np.linalg.qr(np.roll(windows[:, ::-1], -1, axis=1), mode="r"))[:, -1] ** 2
    return bool(
        parts[1:].sum() > parts[-1] * np.exp((11.0 if is_cut_short else 20.0) / (len(windows) - lags))
    )


def _plain(number: float) -> float | None:
    return float(number) if isfinite(number) else None


def _facts(candidates: Sequence[Candidate], index: int) -> Mapping[str, Any]:
    return getattr(candidates[index].curve, "candidate", {"candidate": index + 1})


def _correlation_warning(problem: Problem, candidates: Sequence[Candidate], chosen: int, other: int) -> str:
    facts = ", ".join(f"{name}: {value}" for name, value in _facts(candidates, other).items())
    facts += ", the largest tried" * (other == len(candidates) - 1)
    return (
        f"Correlated noise explains the data better than independent noise (lag-1 correlation "
        f"{problem.objective.correlation:.2f}), so the fit and its errors allow for it. "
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


def _charge(candidate: Candidate, criterion: str) -> float:
    """The penalty, with searched positions counted twice, and for BIC a term for small samples."""
    n, count = candidate.problem.data.n, candidate.parameters + (not _scale_is_known(candidate.problem))
    charge = penalty(criterion, count, n) + search_charge(candidate.curve, criterion, n)
    if criterion != "bic":
        return charge
    if candidate.curve.continuous:
        # What noise offers a further kink hardly grows with n, and kinks that bend one way hide each other.
        charge -= max(candidate.curve.searched - 1, 0) * max(2 * log(n) - _FURTHER_KINK, 0.0)
    return charge + 3 * count * (count + 1) / max(n - count - 1, 0.5)


def _scale_is_known(problem: Problem) -> bool:
    return problem.data.has_sigma or problem.objective.noise == "poisson"


def _charges(candidates: Sequence[Candidate], criterion: str) -> Array:
    return np.array([_charge(candidate, criterion) for candidate in candidates])


def _scores(candidates: Sequence[Candidate], criterion: str, solve: Solve) -> Array:
    """A score for each candidate; by cross-validation, a row of one for each fold."""
    problem, costs = candidates[0].problem, np.array([each.cost for each in candidates])
    floor = _rounding(candidates)
    exact = costs <= floor
    if criterion == "cv":
        scores = _held_out(candidates, solve)
    elif _scale_is_known(problem):
        scores = np.maximum(costs, floor) + _charges(candidates, criterion)
    else:
        scores = problem.data.n * np.log(np.maximum(costs, floor) / problem.data.n) + _charges(
            candidates, criterion
        )
    if exact.any() and criterion == "cv":
        scores[exact] = 0.0
    return scores


def _rounding(candidates: Sequence[Candidate]) -> float:
    """A sum of squared residuals that the digits of the data account for, which no candidate can beat."""
    best = min(candidates, key=lambda candidate: candidate.cost)
    data, objective = best.problem.data, best.problem.objective
    spread = float(np.ptp(data.y))
    # A curve of this size moves that much when x is rounded.
    reach = max((np.abs(x).max() / np.ptp(x) for x in data.x if np.ptp(x)), default=1.0)
    errors = np.full(data.n, 16 * EPSILON * (np.abs(data.y).max() + spread * reach * len(candidates)))
    with np.errstate(all="ignore"):
        weights = Objective().weigh(data, 1 / objective.relative_deviation(data.y)) ** 2
    if best.cost < 1e-6 * spread**2 * weights.sum():
        errors = np.maximum(errors, last_digit(data.y, 1e-3 * spread) / np.sqrt(6))
        # Steps near the spacing of x are a grid, and a fit far closer than the steps allow shows x is exact.
        steps = np.array([last_digit(x, np.ptp(x) / (20 * data.n)) for x in data.x])
        shifts = (best.curve.predict(data.x + steps, best.values) - best.fitted(data)) / np.sqrt(6)
        if weights @ shifts**2 < 500 * best.cost:
            errors = np.hypot(errors, shifts)
    return max(float(weights @ errors**2), 1e-300)


def _correlated_scores(candidates: Sequence[Candidate], criterion: str, assumed: bool) -> Array:
    """The scores if each candidate's residuals are a series with lag-1 correlation, which is charged for."""
    problem, floor = candidates[0].problem, _rounding(candidates)
    n, order = problem.data.n, series_order(problem.data)
    rho = _CORRELATIONS if assumed else _CORRELATIONS[_CORRELATIONS > 0]
    deviances = np.full(len(candidates), inf)
    for index, candidate in enumerate(candidates):
        if candidate.cost < inf:
            series = candidate.standardized()[order]
            inner = series[1:-1] @ series[1:-1]
            costs = (series @ series - 2 * rho * (series[1:] @ series[:-1]) + rho**2 * inner) / (1 - rho**2)
            misfit = costs if _scale_is_known(problem) else n * np.log(np.maximum(costs, floor) / n)
            exact = candidate.cost <= floor and not _scale_is_known(problem)
            deviances[index] = n * log(floor / n) if exact else (misfit + (n - 1) * np.log(1 - rho**2)).min()
    return np.asarray(deviances + _charges(candidates, criterion) + log(n))


def _robust_scores(
    problems: Sequence[Problem], criterion: str, solve: Solve, refit: Refit
) -> tuple[list[Candidate], Array]:
    """Costs under a robust loss compare only at one scale, which is that of the winner's residuals."""
    wanted = problems[0].objective
    pilot = _solved(problems, Objective(noise=wanted.noise), refit.search)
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
            abs(objective.scale / before.scale - 1) < 0.2
            and abs(objective.correlation - before.correlation) < 0.1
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
            np.minimum(objective.residuals(data, each.fitted(data))[0] ** 2 / unit, _OUTLIER_COST).sum()
            if each.cost < inf
            else inf
            for each in candidates
        ]
        return np.asarray(costs + charges)

    if objective.loss != "absolute":
        return scores_at(max(objective.scale, least) ** 2)
    winner = [each for each in candidates if each.cost < inf][-1]
    for _ in range(3):
        residuals = objective._replace(loss="squared").residuals(data, winner.fitted(data))[0]
        scores = scores_at(max(robust_scale(residuals, winner.parameters), least) * np.sqrt(2 * np.pi) / 4)
        winner = candidates[int(scores.argmin())]
    return scores


def _held_out(candidates: Sequence[Candidate], solve: Solve) -> Array:
    """Each candidate's mean cost on each fold, when fitted without it."""
    problem = candidates[0].problem
    data, folds = problem.data, fold_numbers(problem.data, FOLDS, problem.seed)
    scores = np.empty((len(candidates), folds.max() + 1))
    for fold in range(scores.shape[1]):
        rest, held = data.take(folds != fold), data.take(folds == fold)
        posed = [candidate.problem.replace(data=rest) for candidate in candidates]
        for index, pair in enumerate(zip(posed, solve(posed))):
            scores[index, fold] = (
                held_out_error(held, Candidate(*pair).fitted(held), problem.objective) / held.n
            )
    return scores
