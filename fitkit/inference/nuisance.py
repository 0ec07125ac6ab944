"""A robust loss's scale and a series' correlation: estimated once, then held for every solver."""

from typing import TYPE_CHECKING

import numpy as np

from fitkit.arrays import EPSILON, Array, Mask
from fitkit.core.objective import TUNING, series_order
from fitkit.errors import FitError, named_rows
from fitkit.inference.robust import robust_scale
from fitkit.plugin import Objective, Problem

if TYPE_CHECKING:
    from fitkit.inference.estimate import Refit

MOST_CORRELATION = 0.995
_COUNT_SLACK, _MOST_COUNT_SLACK = 1e-4, 0.01
"""How far a count may be from whole, as a share and at most: instruments export 7 as 7.0001."""


def check_noise(problem: Problem) -> None:
    """Refuse data that the noise model cannot have produced."""
    data, noise = problem.data, problem.objective.noise
    if noise not in ("poisson", "proportional"):
        return
    if data.has_sigma:
        raise FitError(f"sigma and noise: {noise} both say how the points scatter. Give one of them.")
    if noise == "poisson":
        wrong, need = data.y < 0, "counts, but it is negative"
    else:
        wrong, need = (
            data.y * np.median(data.y) <= 0,
            "values of one sign, but it is zero or of the other sign",
        )
    if wrong.any():
        rows = data.row_numbers[wrong].tolist()
        place = f"data {named_rows(rows)}"
        raise FitError(f"noise: {noise} needs {data.y_name} to hold {need} in {place}.")
    if noise == "poisson" and (wrong := _fractional(data.y)).any():
        if data.root_weights is not None:  # y is then a rate, and its weight the exposure
            wrong = _fractional(data.y * data.root_weights**2)
        if wrong.any():
            counts = data.y_name + " times its weight" * (data.root_weights is not None)
            raise FitError(
                f"noise: poisson needs {counts} to hold counts, but it is not a whole number in data "
                f"{named_rows(data.row_numbers[wrong].tolist())}. Fit the raw counts; for a rate, give the "
                "exposure as weights; for other values, use noise: proportional or give sigma."
            )


def _fractional(counts: Array) -> Mask:
    slack = np.minimum(_COUNT_SLACK * counts, _MOST_COUNT_SLACK)
    return np.asarray(np.abs(counts - np.round(counts)) > slack)


def calibrate(problem: Problem, refit: "Refit") -> Problem:
    """The problem with its objective's nuisance values set. They do not depend on the solver asked for."""
    wanted = problem.objective
    if wanted.loss not in TUNING and wanted.noise != "ar1":
        return problem
    current = problem.replace(objective=_pilot(problem))
    # A better objective can favour another minimum, so search again whenever it has moved far.
    for _ in range(4):
        searched = current.objective
        solution = refit.search([current])[0]
        current = current.replace(curve=solution.curve)
        values = solution.values
        for _ in range(30):
            before, objective = current.objective, _reestimate(wanted, current, values)
            current = current.replace(objective=objective)
            if _is_near(before, objective, 1e-3):
                break
            values = refit.nearby(current.replace(start=current.expand(values))).values
        if problem.curve.linear_in(problem.free) or _is_near(searched, current.objective, 0.25):
            break
    # Cauchy's loss gives even a line several minima, and a linear model gets no search for the best.
    is_unled = wanted.loss == "cauchy" and problem.kind == "reweighted" and not problem.layout.started.any()
    return problem.replace(objective=current.objective, start=current.expand(values) if is_unled else None)


def _pilot(problem: Problem) -> Objective:
    """The objective of the first search. Under least squares, gross outliers make it long and futile."""
    data, wanted = problem.data, problem.objective
    if problem.kind == "nonlinear" and wanted.noise == "normal" and len(data.x) == 1 and data.n > 1:
        order = series_order(data)
        jumps = np.diff(data.y[order]) * (1.0 if data.root_weights is None else data.root_weights[order[1:]])
        if scale := robust_scale(jumps / np.sqrt(2), 0):
            return wanted._replace(scale=scale)
    return Objective(noise=wanted.noise)


def _is_near(one: Objective, other: Objective, tolerance: float) -> bool:
    same_scale = one.loss == other.loss and abs(one.scale - other.scale) <= tolerance * other.scale
    return same_scale and abs(one.correlation - other.correlation) <= tolerance


def _reestimate(wanted: Objective, problem: Problem, values: Array) -> Objective:
    data = problem.data
    correlation = 0.0
    independent = problem.replace(objective=Objective(noise=wanted.noise))
    if not np.isfinite(independent.cost(values)):
        raise FitError("No parameters were found at which the model is finite for every point.")
    if wanted.noise == "ar1":
        residuals, jacobian = independent.linearize(values)
        if wanted.loss != "squared":
            limit = 3 * robust_scale(residuals, len(values))
            residuals = np.clip(residuals, -limit, limit)
        order = series_order(data)
        correlation = best_correlation(residuals[order], jacobian[order], data.has_sigma)
    if wanted.loss not in TUNING:
        return wanted._replace(correlation=correlation)
    residuals = problem.replace(objective=Objective(noise=wanted.noise, correlation=correlation)).residuals(
        values
    )
    # Where most points lie exactly on the curve the scale tends to 0, which no loss can divide by.
    size = (
        float(np.median(np.abs(Objective().weigh(data, data.y))))
        if independent.objective.keeps_linear
        else 1.0
    )
    least = max(1e-9 * float(np.abs(residuals).mean()), 64 * EPSILON * size) or 1.0
    return wanted._replace(scale=max(robust_scale(residuals, len(values)), least), correlation=correlation)


def best_correlation(residuals: Array, jacobian: Array, scale_is_known: bool = False) -> float:
    """The lag-1 correlation by restricted maximum likelihood, which allows for the fitted curve."""
    count = len(residuals)
    lengths = np.linalg.norm(jacobian, axis=0)
    usable = np.isfinite(lengths) & (lengths > 0)
    basis, singular, _ = np.linalg.svd(jacobian[:, usable] / lengths[usable], full_matrices=False)
    basis = basis[:, singular > 1e-10]
    size = np.abs(residuals).max()
    residuals = residuals - basis @ (residuals @ basis)
    dof = count - basis.shape[1]
    if dof < 2 or not np.abs(residuals).max() > 1e-6 * size:
        return 0.0
    columns = np.column_stack([basis, residuals if scale_is_known else residuals / np.abs(residuals).max()])
    every, inner, lagged = columns.T @ columns, columns[1:-1].T @ columns[1:-1], columns[1:].T @ columns[:-1]

    low, high = -MOST_CORRELATION, MOST_CORRELATION
    for _ in range(5):
        grid = np.linspace(low, high, 33)
        rho = grid[:, None, None]
        grams = (every - rho * (lagged + lagged.T) + rho**2 * inner) / (1 - rho**2)
        logs = 2 * np.log(np.linalg.cholesky(grams).diagonal(axis1=1, axis2=2))
        misfit = np.exp(logs[:, -1]) if scale_is_known else dof * logs[:, -1]
        best = int(np.argmin(misfit + logs[:, :-1].sum(axis=1) + (count - 1) * np.log(1 - grid**2)))
        low, high = grid[max(best - 1, 0)], grid[min(best + 1, 32)]
    return float(grid[best])
