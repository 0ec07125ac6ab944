"""Any fitkit model as a scikit-learn regressor. It needs the `sklearn` extra."""

import warnings
from typing import Any, Self

import numpy as np

from fitkit.arrays import Array
from fitkit.core.model import Model
from fitkit.core.solver import Solver
from fitkit.data.arrays import from_arrays, named_columns
from fitkit.data.categories import Category, category_in, without_unused_levels
from fitkit.data.columns import Data
from fitkit.engine import Fit, Unsuitable, fit_data, resolve_model, resolve_solver
from fitkit.engine.fitting import Refitter, conclude
from fitkit.engine.resolving import ModelLike, SolverLike, default_solver
from fitkit.errors import FitError, FitWarning
from fitkit.options import checked_seed

try:
    from sklearn.base import BaseEstimator, RegressorMixin
    from sklearn.utils.validation import check_array, check_is_fitted, validate_data
except ImportError as error:
    raise ImportError(
        "fitkit.sklearn needs scikit-learn 1.6 or later: pip install 'scikit-learn>=1.6'"
    ) from error


class FitRegressor(RegressorMixin, BaseEstimator):  # type: ignore[misc]
    """A regressor made of `model`, `solver` and `seed`, as `fitkit.fit` takes them.

    Every other keyword is an option of the model, and a parameter that a grid search can set.
    After fitting, `fit_` is the `fitkit.Fit`, and `params_` its parameters.
    """

    def __init__(
        self, model: ModelLike = "linear", solver: SolverLike = "auto", seed: int = 0, **model_options: Any
    ) -> None:
        self.model, self.solver, self.seed = model, solver, seed
        self._options = model_options

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return {"model": self.model, "solver": self.solver, "seed": self.seed} | self._options

    def set_params(self, **params: Any) -> Self:
        """Which options exist depends on the model, so an unknown one is refused only by `fit`."""
        for name in params.keys() & {"model", "solver", "seed"}:
            setattr(self, name, params.pop(name))
        self._options = self._options | params
        return self

    def __getattr__(self, name: str) -> Any:
        try:
            return self.__dict__["_options"][name]
        except KeyError:
            raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}") from None

    def __setattr__(self, name: str, value: Any) -> None:
        if name in self.__dict__.get("_options", ()):
            self.set_params(**{name: value})
        else:
            super().__setattr__(name, value)

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """`sample_weight` holds relative weights; a row of weight 0 is left out."""
        model, solver = resolve_model(self.model, self._options), resolve_solver(self.solver)
        categories = _categories_of(X)
        X, y = validate_data(self, X, y, dtype=object if categories else np.float64, y_numeric=True)
        X = X.copy() if categories else X
        for at, category in categories.items():
            X[:, at] = category.positions
        weights = None if sample_weight is None else _checked_weights(sample_weight, len(y))
        kept = np.arange(len(y)) if weights is None else np.flatnonzero(weights)
        data = from_arrays(
            self._columns(X[kept]), y[kept], weights=None if weights is None else weights[kept]
        )
        data.rows = kept + 1
        data.levels = {data.names[at]: category.levels for at, category in categories.items()} or None
        data = without_unused_levels(data)
        try:
            fit = _fit(model, data, solver, checked_seed(self.seed))
        except Unsuitable as error:
            raise FitError(f"{error} (n_samples = {data.n}, n_features = {X.shape[1]})") from None
        for message in fit.warnings:
            warnings.warn(message, FitWarning, stacklevel=2)
        self.fit_, self.params_ = fit, dict(fit.params)
        return self

    def predict(self, X: Any) -> Array:
        check_is_fitted(self, "fit_")
        X = validate_data(self, X, dtype=object if self.fit_.data.levels else np.float64, reset=False)
        return np.asarray(self.fit_.predict(self._columns(X)))

    def _columns(self, X: Array) -> Any:
        """A data frame's names are kept, for formulas to use."""
        if hasattr(self, "feature_names_in_"):
            return dict(zip(self.feature_names_in_, X.T))
        return dict(enumerate(X.T)) if X.shape[0] == X.shape[1] else X  # a square's rows are the samples


def _categories_of(X: Any) -> dict[int, Category]:
    """By their positions among a data frame's columns."""
    columns = named_columns(X) if hasattr(X, "columns") else None
    found = (category_in(column, name) for name, column in (columns or {}).items())
    return {at: category for at, category in enumerate(found) if category}


def _checked_weights(given: Any, count: int) -> Array:
    given = np.full(count, given) if np.isscalar(given) else given
    weights: Array = check_array(given, ensure_2d=False, dtype=np.float64, input_name="sample_weight")
    if weights.shape != (count,):
        raise FitError(
            f"sample_weight needs a value for each of {count:,} rows; its shape is {weights.shape}."
        )
    if (weights < 0).any() or not weights.any():
        raise FitError("sample_weight must hold no negative weight, and must not be all zero.")
    return weights


def _fit(model: Model, data: Data, solver: Solver | None, seed: int) -> Fit:
    """scikit-learn expects a linear model to take more features than samples, which `fitkit.fit` refuses."""
    try:
        return fit_data(model, data, solver, seed)
    except Unsuitable as refusal:
        try:
            problem = model.problem(model.candidates(data)[0], data)
        except FitError:
            raise refusal from None
        solver = solver or default_solver(model, problem)
        is_wide = len(problem.free) > data.n and problem.is_linear and problem.objective.is_plain
        if not is_wide or data.levels or solver.refusal(problem):
            raise
        return conclude(model, solver, problem, solver.solve(problem), Refitter(model, seed))
