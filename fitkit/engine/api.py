"""The functions that a Python user calls for one fit."""

import warnings
from typing import Any, Literal

from fitkit.data.arrays import from_arrays
from fitkit.engine.fitting import fit_data
from fitkit.engine.resolving import ModelLike, SolverLike, resolve_model, resolve_solver
from fitkit.engine.result import Fit
from fitkit.errors import FitWarning
from fitkit.options import checked_seed
from fitkit.plugin import Model


def fit(
    model: ModelLike,
    x: Any,
    y: Any,
    solver: SolverLike = "auto",
    sigma: Any = None,
    weights: Any = None,
    missing: Literal["error", "drop"] = "error",
    seed: int = 0,
    **model_options: Any,
) -> Fit:
    """Fit a model to data.

    model: a name, a formula, a mapping as in YAML, a function f(x, a, b, ...), or `fitkit.model(...)`.
    x: one column, a rows-by-columns array, or a mapping or data frame of named columns.
    solver: a name, or a mapping with its options.
    sigma: each point's known standard deviation; errors are then not rescaled by the scatter.
    weights: relative weights, in proportion to 1/variance.
    missing: "drop" leaves out rows with a missing value.
    model_options: params, loss, noise, derived, label, and the model's own.
    """
    prepared = (
        model if isinstance(model, Model) and not model_options else resolve_model(model, model_options)
    )
    data = from_arrays(x, y, sigma, weights, missing)
    result = fit_data(prepared, data, resolve_solver(solver), checked_seed(seed))
    for message in result.warnings:
        warnings.warn(message, FitWarning, stacklevel=2)
    return result


def model(model: ModelLike, **model_options: Any) -> Model:
    """Validate and prepare a model once, to use in many fits."""
    return resolve_model(model, model_options)
