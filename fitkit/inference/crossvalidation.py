"""Cross-validation, with the same folds for every model."""

import numpy as np

from fitkit.arrays import Array, Indices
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
    errors = []
    for fold in range(numbers.max() + 1):
        held_out = data.take(numbers == fold)
        try:
            trained = refit.anew(data.take(numbers != fold))
        except FitError as error:
            raise FitError(f"it cannot be fitted with a fold left out: {error}") from None
        with np.errstate(all="ignore"):
            predicted = trained.curve.predict(held_out.x, trained.values)
        errors.append(held_out_error(held_out, predicted, estimate.objective) / data.n)
    return errors
