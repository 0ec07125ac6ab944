"""Cross-validation, with the same folds for every model."""

import numpy as np

from fitkit.arrays import Array, Indices, Mask
from fitkit.core.pointwise import AtPoints
from fitkit.data.columns import Data
from fitkit.errors import FitError
from fitkit.inference.estimate import Estimate, Refit
from fitkit.plugin import Objective


def fold_numbers(data: Data, folds: int, seed: int) -> Indices:
    """The fold of each point, from 0. Every fold spans the range of the first predictor."""
    count = min(folds, data.n)
    runs = np.tile(np.arange(count), (-(-data.n // count), 1))
    numbers = np.empty(data.n, dtype=np.int64)
    numbers[np.lexsort((data.y, data.x[0]))] = (
        np.random.default_rng(seed).permuted(runs, axis=1).ravel()[: data.n]
    )
    return numbers


def held_out_error(data: Data, predicted: Array, objective: Objective) -> float:
    """The sum of the weighted errors: absolute under a robust loss, else squared, or the noise's deviance."""
    if objective.loss != "squared":
        total = float(np.abs(Objective().residuals(data, predicted)[0]).sum())
    else:
        residuals = Objective(noise=objective.noise).residuals(data, predicted)[0]
        with np.errstate(all="ignore"):
            total = float(residuals @ residuals)
    return total if total < np.inf else np.inf


def cross_validate(estimate: Estimate, refit: Refit, numbers: Indices) -> list[float]:
    """Each fold's part of the mean error per point. Every choice is made again without the fold."""
    data = estimate.data
    if data.n < 2:
        raise FitError("one point cannot be divided into folds")
    estimate.require_unchanged()
    errors = []
    for fold in range(numbers.max() + 1):
        try:
            predicted = _predicted(estimate, refit, numbers == fold)
        except FitError as error:
            raise FitError(f"it cannot be fitted with a fold left out: {error}") from None
        errors.append(held_out_error(data.take(numbers == fold), predicted, estimate.objective) / data.n)
    return errors


def _predicted(estimate: Estimate, refit: Refit, is_held_out: Mask) -> Array:
    data, kept = estimate.data, np.flatnonzero(~is_held_out)
    if estimate.is_pointwise:
        trained = refit.anew(data.take(kept))
        with np.errstate(all="ignore"):
            return trained.curve.predict(data.take(is_held_out).x, trained.values)
    curve = AtPoints(estimate.curve, data.x, kept)
    problem = estimate.problem.replace(data=data.take(kept), curve=curve, start=estimate.values)
    with np.errstate(all="ignore"):
        return estimate.curve.predict(data.x, problem.expand(refit.nearby(problem).values))[is_held_out]
