"""Any fitkit model as a scikit-learn regressor or classifier. It needs the `sklearn` extra."""

import warnings
from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from fitkit.arrays import Array
from fitkit.core.model import Model
from fitkit.core.solver import Solver
from fitkit.data.arrays import from_arrays, named_columns
from fitkit.data.categories import Category, category_in, without_unused_levels
from fitkit.data.columns import Data
from fitkit.engine import Fit, Unsuitable, fit_data, resolve_model, resolve_solver
from fitkit.engine.fitting import conclude
from fitkit.engine.resolving import ModelLike, SolverLike, default_solver
from fitkit.engine.solving import Refitter, Solved
from fitkit.errors import FitError, FitWarning
from fitkit.inference.separation import separation
from fitkit.options import checked_seed

try:
    from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
    from sklearn.utils.multiclass import check_classification_targets
    from sklearn.utils.validation import check_array, check_is_fitted, validate_data
except ImportError as error:
    raise ImportError(
        "fitkit.sklearn needs scikit-learn 1.6 or later: pip install 'scikit-learn>=1.6'"
    ) from error

_FEWEST_COUNTS = 1000
"""A few distinct rows may stand for many, so half a count never moves a probability by more than 0.0005."""


class _Estimator(BaseEstimator):  # type: ignore[misc]
    """What the regressor and the classifier have in common."""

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

    def _validated(self, X: Any, y: Any, sample_weight: Any, is_numeric: bool) -> tuple[Data, Any]:
        """The data and y as given, without the rows of weight 0. Labels leave the data's own y at 0."""
        categories = _categories_of(X)
        X, y = validate_data(self, X, y, dtype=object if categories else np.float64, y_numeric=is_numeric)
        X = X.copy() if categories else X
        for at, category in categories.items():
            X[:, at] = category.positions
        weights = None if sample_weight is None else _checked_weights(sample_weight, len(y))
        kept = np.arange(len(y)) if weights is None else np.flatnonzero(weights)
        response = y[kept] if is_numeric else np.zeros(len(kept))
        if weights is not None and not is_numeric:
            weights = weights / weights[kept].mean()  # binomial noise would take their sum for a count
        data = from_arrays(
            self._columns(X[kept]), response, weights=None if weights is None else weights[kept]
        )
        data.rows = kept + 1
        data.levels = {data.names[at]: category.levels for at, category in categories.items()} or None
        return without_unused_levels(data), y[kept]

    def _fitted(self, data: Data, **implied: Any) -> Fit:
        if "subject" in self._options or self._options.get("random") not in (None, "auto", []):
            raise FitError(
                "A scikit-learn estimator takes no `subject` or `random`, as a split of X would leave the "
                "subjects behind. Use fitkit.fit."
            )
        model, solver = resolve_model(self.model, implied | self._options), resolve_solver(self.solver)
        try:
            fit = _fit(model, data, solver, checked_seed(self.seed))
        except Unsuitable as error:
            raise FitError(f"{error} (n_samples = {data.n}, n_features = {len(data.x)})") from None
        messages = fit.warnings
        if separated := separation(fit.estimate):
            fit = _made_finite(fit, self._short_of_limits(fit))
            messages = (
                f"{separated.warning} Half a count of each outcome was added to keep them finite.",
                *fit.warnings,
            )
        for message in messages:
            warnings.warn(message, FitWarning, stacklevel=3)
        return fit

    def _short_of_limits(self, fit: Fit) -> Data:
        """Separated counts with half a count more of each outcome."""
        return fit.estimate.objective.short_of_limits(fit.estimate.problem.data)

    def _predicted(self, X: Any, fits: Sequence[Fit]) -> list[Array]:
        X = validate_data(self, X, dtype=object if fits[0].data.levels else np.float64, reset=False)
        return [np.asarray(fit.predict(self._columns(X))) for fit in fits]

    def _columns(self, X: Array) -> Any:
        """A data frame's names are kept, for formulas to use."""
        if hasattr(self, "feature_names_in_"):
            return dict(zip(self.feature_names_in_, X.T))
        return dict(enumerate(X.T)) if X.shape[0] == X.shape[1] else X  # a square's rows are the samples


class FitRegressor(RegressorMixin, _Estimator):  # type: ignore[misc]
    """A regressor made of `model`, `solver` and `seed`, as `fitkit.fit` takes them.

    Every other keyword is an option of the model, and a parameter that a grid search can set.
    After fitting, `fit_` is the `fitkit.Fit`, and `params_` its parameters.
    """

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """`sample_weight` holds relative weights; a row of weight 0 is left out."""
        self.fit_ = self._fitted(self._validated(X, y, sample_weight, is_numeric=True)[0])
        self.params_ = dict(self.fit_.params)
        return self

    def predict(self, X: Any) -> Array:
        check_is_fitted(self, "fit_")
        return self._predicted(X, [self.fit_])[0]


class FitClassifier(ClassifierMixin, _Estimator):  # type: ignore[misc]
    """As `FitRegressor`, for the probability of a class under binomial noise.

    With two classes, `fit_` and `params_` are those of the second. With more, each class is fitted
    against the rest. `fits_` holds all the fits.
    """

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """`sample_weight` holds relative weights; a row of weight 0 is left out."""
        data, labels = self._validated(X, y, sample_weight, is_numeric=False)
        check_classification_targets(labels)
        classes = np.unique(labels)
        if len(classes) < 2:
            raise FitError(f"A classifier needs two classes or more, but y has only one class, {classes[0]}.")
        fitted = classes[1:] if len(classes) == 2 else classes
        self.fits_ = [self._fitted(data.with_y(1.0 * (labels == one)), noise="binomial") for one in fitted]
        self.classes_, self.fit_, self.params_ = classes, self.fits_[-1], dict(self.fits_[-1].params)
        return self

    def _short_of_limits(self, fit: Fit) -> Data:
        """Distinct rows are counted, so that neither the weights' scale nor repeating rows matters."""
        data = fit.estimate.problem.data
        count = max(np.unique(np.vstack([data.x, data.y]), axis=1).shape[1], _FEWEST_COUNTS)
        return data.with_y((data.y * count + 0.5) / (count + 1))

    def predict_proba(self, X: Any) -> Array:
        check_is_fitted(self, "fits_")
        columns = np.clip(self._predicted(X, self.fits_), np.finfo(float).tiny, 1.0)
        columns = np.vstack([1 - columns, columns]) if len(columns) == 1 else columns
        return np.asarray(columns / columns.sum(axis=0)).T

    def predict(self, X: Any) -> Any:
        likeliest = self.predict_proba(X).argmax(axis=1)
        return self.classes_[likeliest]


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
            problem = model.problem(model.candidates(data)[0], data).replace(
                objective=model.objective_for(data)
            )
        except FitError:
            raise refusal from None
        solver = solver or default_solver(model, problem)
        is_linear = problem.is_generalised_linear or (problem.is_linear and problem.objective.is_plain)
        is_wide = len(problem.free) > data.n and is_linear
        if not is_wide or data.levels or solver.refusal(problem):
            raise
        return conclude(model, Solved(solver, problem, solver.solve(problem), Refitter(model, seed)))


def _made_finite(fit: Fit, data: Data) -> Fit:
    """A fit of separated counts, made again with `data` that cannot be separated."""
    problem = fit.estimate.problem
    start = np.zeros(len(problem.curve.names)) if problem.is_generalised_linear else None
    problem = problem.replace(data=data, start=start)
    solver = default_solver(fit.model, problem)
    return conclude(fit.model, Solved(solver, problem, solver.solve(problem), Refitter(fit.model, fit.seed)))
