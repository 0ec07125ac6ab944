"""Cross-validation, with the same folds for every model."""

from collections.abc import Callable

import numpy as np

from fitkit.arrays import Array, Indices, Mask
from fitkit.core.loss import Absolute
from fitkit.core.objective import Objective
from fitkit.core.pointwise import AtPoints, is_pointwise
from fitkit.core.problem import Problem, Solution
from fitkit.data.columns import Data
from fitkit.errors import FitError
from fitkit.inference.estimate import Estimate, Refit
from fitkit.inference.joint import BlockEstimate


def fold_numbers(data: Data, folds: int, seed: int) -> Indices:
    """The fold of each point, from 0. Every fold spans the levels and the range of the first predictor.

    No model can predict a level that it has not seen, so a point whose level would go with it gets -1.
    """
    if data.subjects:
        return _folds_of_subjects(data, folds, seed)
    count = min(folds, data.n)
    runs = np.tile(np.arange(count), (-(-data.n // count), 1))
    numbers = np.empty(data.n, dtype=np.int64)
    categories = [row for row in range(len(data.x)) if row not in data.numeric_rows] if data.levels else []
    order = np.lexsort((data.y, *data.x[[*data.numeric_rows[:1], *categories]]))
    numbers[order] = np.random.default_rng(seed).permuted(runs, axis=1).ravel()[: data.n]
    return _keeping_levels(data, numbers, count) if categories else numbers


def _folds_of_subjects(data: Data, folds: int, seed: int) -> Indices:
    """Whole subjects are left out, and are predicted by the population's curve."""
    _, firsts, subjects = np.unique(data.subject_codes, return_index=True, return_inverse=True)
    categories = np.delete(data.x, data.numeric_rows, axis=0)[:, firsts]
    order = np.lexsort([np.random.default_rng(seed).permutation(len(firsts)), *categories])
    count = min(folds, len(firsts))
    return _keeping_levels(data, (order.argsort() % count)[subjects], count)


def _keeping_levels(data: Data, numbers: Indices, count: int) -> Indices:
    for row in sorted({*range(len(data.x))} - {*data.numeric_rows}):
        positions = data.x[row].astype(np.int64)
        cells = positions * (count + 1) + numbers + 1
        numbers[np.bincount(cells)[cells] == np.bincount(positions)[positions]] = -1
    if (numbers < 0).all():
        raise FitError("no level has enough points to be divided into folds")
    return np.where(numbers < 0, -1, np.unique(numbers, return_inverse=True)[1] - (numbers.min() < 0))


def held_out_errors(problem: Problem, numbers: Indices, predict: Callable[[Mask], list[Array]]) -> Array:
    """For each rival, the sum of its errors on each fold. `predict` is told which points are held out.

    Errors are absolute under a robust loss, and else the noise's deviance.
    """
    objective, errors = problem.objective, []
    for fold in range(numbers.max() + 1):
        held_out = problem.data.take(numbers == fold)
        with np.errstate(all="ignore"):
            predictions = predict(numbers == fold)
            if objective.loss.is_robust:
                errors.append(
                    [Objective(Absolute(), link=objective.link).cost(held_out, each) for each in predictions]
                )
            else:
                errors.append([objective.independent.cost(held_out, each) for each in predictions])
    return np.transpose(errors)


class Fold:
    """A problem without some of its points. A curve that needs all of x is still given them."""

    def __init__(self, whole: Problem, values: Array, is_held_out: Mask, rest: Data) -> None:
        self.whole, self.is_held_out, kept = whole, is_held_out, np.flatnonzero(~is_held_out)
        self.problem = whole.replace(data=rest, start=values if whole.kind == "joint" else None)
        self.is_pointwise = is_pointwise(whole.curve, whole.data.x, values)
        if not self.is_pointwise:
            self.problem = self.problem.replace(curve=AtPoints(whole.curve, whole.data.x, kept), start=values)

    def predicted(self, solution: Solution) -> Array:
        values, x = self.problem.expand(solution.values), self.whole.data.x
        if not self.is_pointwise:
            return self.whole.curve.predict(x, values)[self.is_held_out]
        return (solution.curve or self.whole.curve).predict(
            np.ascontiguousarray(x[:, self.is_held_out]), values
        )


def cross_validate(estimate: Estimate, refit: Refit, numbers: Indices) -> list[float]:
    """Each fold's part of the mean error per point. Every choice is made again without the fold."""
    data = estimate.data
    if data.n < 2:
        raise FitError("one point cannot be divided into folds")
    if asked := estimate.problem.points.name:
        raise FitError(f"cross-validation cannot allow for {asked}; rank by aicc")
    estimate.require_unchanged()
    view = estimate if isinstance(estimate, BlockEstimate) and estimate.joint else None
    marginal = view and view.with_others_following()  # the other curves keep all their points

    def predict(is_held_out: Mask) -> list[Array]:
        rest = data.take(~is_held_out)
        try:
            if (estimate.is_pointwise or data.subjects) and estimate.stands_alone:
                trained = refit.anew(rest)
                return [trained.curve.predict(data.take(is_held_out).x, trained.values)]
            if view and not marginal:
                return [_predicted_in_whole(view, is_held_out)]
            fold = Fold((marginal or estimate).problem, estimate.values, is_held_out, rest)
            return [fold.predicted(refit.nearby(fold.problem))]
        except FitError as error:
            raise FitError(f"it cannot be fitted with a fold left out: {error}") from None

    return list((held_out_errors(estimate.problem, numbers, predict)[0] / data.n).tolist())


def _predicted_in_whole(view: BlockEstimate, is_held_out: Mask) -> Array:
    """For one curve of many whose cost is no sum over them."""
    joint = view.joint
    assert joint is not None
    whole, is_kept = joint.data, np.ones(joint.data.n, dtype=bool)
    is_kept[whole.x[whole.names.index(whole.parts[-1])] == view.number] = ~is_held_out
    problem = joint.problem.replace(data=whole.take(is_kept), start=joint.values)
    values = problem.expand(joint.refit.nearby(problem).values)[joint.verdicts.blocks.places(view.number)]
    return view.linear_predictor_at(np.ascontiguousarray(view.data.x[:, is_held_out]), values)
