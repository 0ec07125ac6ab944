"""The Fit: an immutable result that computes what is asked of it."""

from collections.abc import Mapping
from dataclasses import replace
from math import nan
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np

from fitkit.arrays import Array
from fitkit.data.arrays import predictors_like
from fitkit.data.columns import Data
from fitkit.data.quantities import is_single
from fitkit.engine.inferring import Inferring
from fitkit.lazy import FrozenDict, lazy, plain
from fitkit.selection import criteria

if TYPE_CHECKING:
    from fitkit.plugin import Model

FIGURES = ("rss", "cost", "r_squared", "aic", "aicc", "bic")
NAMED_FIGURES = ("params", "stderr", "derived", "derived_stderr")
_DOWNWEIGHTED = 0.5


class Fit(Inferring):
    """A fitted model. It owns a copy of its data, and nothing that is asked of it changes it."""

    model: "Model"
    solver: str
    """The solver that ran, also where `auto` was asked for."""
    status: str
    """`converged` or `not_converged`; in a batch also `skipped` or `failed`."""
    reason: str | None
    """Why the status is not `converged`."""
    warnings: tuple[str, ...]
    evaluations: int
    _path: list[tuple[int, float, Array]] | None
    _solver_details: Mapping[str, Any]

    def __init__(self, **facts: Any) -> None:
        self.__dict__.update(facts)

    def __setattr__(self, name: str, value: Any = None) -> NoReturn:
        raise AttributeError("A fit cannot be changed.")

    __delattr__ = __setattr__

    @lazy
    def params(self) -> Mapping[str, float]:
        return FrozenDict(zip(self.estimate.curve.names, self.estimate.parameters.tolist()))

    @lazy
    def stderr(self) -> Mapping[str, float]:
        """0 for a fixed parameter; NaN for one that is on a bound or that the data do not determine."""
        return FrozenDict(zip(self.estimate.curve.names, self.estimate.stderr))

    @lazy
    def derived(self) -> Mapping[str, float]:
        return FrozenDict(zip(self.estimate.derived, self.estimate.derived_values.tolist()))

    @lazy
    def derived_stderr(self) -> Mapping[str, float]:
        return FrozenDict(zip(self.estimate.derived, self.estimate.derived_stderr) if self.derived else ())

    @lazy
    def fixed(self) -> tuple[str, ...]:
        """The parameters that were held."""
        free = self.estimate.problem.free
        return tuple(name for index, name in enumerate(self.params) if index not in free)

    @lazy
    def rss(self) -> float:
        """The weighted sum of squared residuals; chi-square when `sigma` was given."""
        return self.estimate.rss

    @lazy
    def cost(self) -> float:
        """What was minimised."""
        return self.estimate.verdict.cost

    @lazy
    def n(self) -> int:
        return self.estimate.data.n

    @lazy
    def dof(self) -> float:
        return self.estimate.dof

    @lazy
    def r_squared(self) -> float:
        return criteria.r_squared(self.estimate)

    @lazy
    def aic(self) -> float:
        return criteria.information_criterion(self.estimate, "aic")

    @lazy
    def aicc(self) -> float:
        return criteria.information_criterion(self.estimate, "aicc")

    @lazy
    def bic(self) -> float:
        return criteria.information_criterion(self.estimate, "bic")

    @lazy
    def equation(self) -> str:
        return self.estimate.curve.equation(self.estimate.values, self.estimate.data)

    @lazy
    def _data(self) -> Data:
        return self.estimate.data

    @property
    def data(self) -> Data:
        """The points that were fitted, read-only."""
        arrays = {name: getattr(self._data, name) for name in ("x", "y", "root_weights", "rows")}
        views = {
            name: np.broadcast_to(array, array.shape) for name, array in arrays.items() if array is not None
        }
        return replace(self._data, **views)  # type: ignore[arg-type]

    @property
    def residuals(self) -> Array:
        """Data minus curve, unweighted."""
        return self.estimate.data.y - self.estimate.fitted

    @lazy
    def _details(self) -> Mapping[str, Any]:
        estimate, objective = self.estimate, self.estimate.objective
        errors = {**self.stderr, **self.derived_stderr}
        details = {**estimate.curve.details(estimate.values, estimate.data, errors), **self._solver_details}
        if estimate.data.dropped:
            details["dropped"] = estimate.data.dropped
        if objective.noise == "ar1":
            details["lag1_correlation"] = objective.correlation
        if objective.loss != "squared":
            weights = estimate.robust_weights
            low = weights < _DOWNWEIGHTED
            details["downweighted"] = estimate.data.row_numbers[low]
            details["downweighted_to"] = weights[low]
            if objective.loss != "absolute":
                details["scale"] = objective.scale
        return details

    @property
    def details(self) -> Mapping[str, Any]:
        """Facts particular to the model and the solver."""
        return FrozenDict(plain(self._details, ...))

    @lazy
    def history(self) -> tuple[Mapping[str, Any], ...]:
        """In an experiment, an iterative solver's path: the `iteration`, `cost` and `params` of each step."""
        if not self._path:
            return ()
        curve, expand = self.estimate.curve, self.estimate.problem.expand
        with np.errstate(all="ignore"):
            steps = [
                (step, cost, curve.report(expand(values))[0].tolist()) for step, cost, values in self._path
            ]
        return tuple(
            FrozenDict(iteration=step, cost=cost, params=FrozenDict(zip(curve.names, parameters)))
            for step, cost, parameters in steps
        )

    def predict(self, x: Any) -> Any:
        """The curve at `x`, given as it was for the fit. A number for a number, else an array."""
        estimate = self.estimate
        estimate.require_unchanged()
        with np.errstate(all="ignore"):
            predicted = estimate.predict(predictors_like(estimate.data, x))
        return float(predicted[0]) if is_single(x) else predicted

    def to_dict(self) -> dict[str, Any]:
        """The result in strict JSON's types, with None for a number that is not finite."""
        fields = ("solver", "status", "reason", *NAMED_FIGURES, "fixed", *FIGURES, "n", "dof", "equation")
        facts = {field: getattr(self, field) for field in (*fields, "warnings", "evaluations", "history")}
        return dict(plain({"model": self.label} | facts | {"details": self._details}))

    @lazy
    def label(self) -> str:
        return self.model.options.label or self.model.name

    def save(self, path: str | Path) -> None:
        """Write the fit and its data as JSON, for `fitkit.load`."""
        from fitkit.engine.saving import save

        save(self, Path(path))

    def plot(self, **options: Any) -> Any:
        """Draw the fit, and return the matplotlib figure. See `fitkit.plots.plot_fit` for the options."""
        from fitkit.plots import plot_fit

        return plot_fit(self, **options)

    def __str__(self) -> str:
        from fitkit.display import fit_text

        return fit_text(self)

    def _repr_html_(self) -> str:
        from fitkit.display import fit_html

        return fit_html(self)

    def __repr__(self) -> str:
        return f"<Fit {self.label}: {self.status}; {self.reason or self.equation}>"


class NoFit(Fit):
    """The place in a batch of a curve that was skipped or failed. Its numbers are NaN."""

    def __init__(
        self, model: "Model", solver: str, status: str, reason: str, names: tuple[str, ...] = ()
    ) -> None:
        unknown = FrozenDict(dict.fromkeys(names, nan))
        super().__init__(
            model=model, solver=solver, status=status, reason=reason, params=unknown, stderr=unknown
        )
        super().__init__(derived=FrozenDict(), derived_stderr=FrozenDict(), _details={}, equation="", seed=0)
        super().__init__(
            n=0, dof=0, evaluations=0, warnings=(), history=(), fixed=(), **dict.fromkeys(FIGURES, nan)
        )
