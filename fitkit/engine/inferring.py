"""The part of a Fit that says how far to trust it. Nothing here is computed until it is asked for."""

from collections.abc import Mapping
from math import isfinite
from typing import TYPE_CHECKING, Any

import numpy as np

from fitkit.arrays import Array
from fitkit.data.arrays import in_unit_of_y, new_sigma, predictors_like
from fitkit.data.quantities import is_single
from fitkit.data.values import numbers
from fitkit.errors import FitError, listing
from fitkit.inference.estimate import Estimate, Refit
from fitkit.inference.options import BandKind, Method
from fitkit.lazy import FrozenDict, lazy
from fitkit.options import checked_seed

if TYPE_CHECKING:
    from fitkit.inference.breakpoint_test import BreakpointTest
    from fitkit.inference.inverse import Crossing
    from fitkit.inference.residual_checks import Finding
    from fitkit.inference.uncertainty import Uncertainty


class Inferring:
    """Intervals, bands, tests and diagnostics. Their modules load on first use."""

    seed: int
    refit: Refit

    @lazy
    def estimate(self) -> Estimate:
        """What inference and plots work from. A fit that is given none says why when it is needed."""
        facts = self.__dict__
        raise FitError(facts.get("_no_estimate") or f"There is no fitted curve: {facts.get('reason')}")

    @property
    def uncertainty(self) -> "Uncertainty":
        self.estimate.require_unchanged()
        return self._uncertainty

    @lazy
    def _uncertainty(self) -> "Uncertainty":
        from fitkit.inference.uncertainty import Uncertainty

        return Uncertainty(self.estimate, self.refit, self.seed)

    def _with_parameters(self, wanted: str) -> Estimate:
        from fitkit.inference.uncertainty import require_parameters

        require_parameters(self.estimate, wanted)
        return self.estimate

    def interval(
        self, level: float = 0.95, method: Method = "auto", *, resamples: int = 1000, seed: int | None = None
    ) -> Mapping[str, tuple[float, float]]:
        """(low, high) for each parameter and derived quantity; infinite where the data set no limit.

        method: wald, profile or bootstrap. auto is profile, which for a linear model is wald.
        resamples, seed: for the bootstrap. The seed is the fit's own by default.
        """
        limits = self.uncertainty.limits(
            level, method, resamples, seed if seed is None else checked_seed(seed)
        )
        return FrozenDict(zip(self.estimate.quantity_names, map(tuple, limits.tolist())))

    def band(
        self,
        x: Any,
        level: float = 0.95,
        kind: BandKind = "confidence",
        method: Method = "auto",
        *,
        sigma: Any = None,
        weights: Any = None,
        resamples: int = 1000,
        seed: int | None = None,
    ) -> tuple[Any, Any]:
        """(low, high) at each x, for the curve (`confidence`) or for a new measurement (`prediction`).

        sigma, weights: those of the new measurements; by default as the data have them near x.
        """
        rows = predictors_like(self.estimate.data, x)
        variance = self._relative_variance(kind, sigma, weights, rows.shape[1])
        seed = seed if seed is None else checked_seed(seed)
        low, high = self.uncertainty.band(rows, level, kind, method, variance, resamples, seed)
        return (float(low[0]), float(high[0])) if is_single(x) else (low, high)

    def _relative_variance(self, kind: str, sigma: Any, weights: Any, count: int) -> Array | None:
        if sigma is None and weights is None:
            return None
        name, other = ("sigma", weights) if self.estimate.data.has_sigma else ("weights", sigma)
        if kind != "prediction":
            raise FitError('sigma and weights describe new measurements, so they need kind="prediction".')
        if other is not None:
            raise FitError(
                f"This fit {'has' if name == 'sigma' else 'has no'} known sigma, so give {name} only."
            )
        given = numbers(weights, name)[0] if sigma is None else new_sigma(self.estimate.data, sigma)
        if given.size not in (1, count) or not (np.isfinite(given) & (given > 0)).all():
            raise FitError(f"{name} must be a positive number{', or one for each x' * (count > 1)}.")
        return np.broadcast_to((1 / given if sigma is None else given**2).ravel(), count)

    def invert(
        self,
        y: float,
        level: float = 0.95,
        kind: BandKind = "confidence",
        *,
        within: tuple[Any, Any] | None = None,
        sigma: float | None = None,
        weights: float | None = None,
    ) -> "list[Crossing]":
        """Each x at which the curve reaches `y`, with its interval, in ascending order.

        kind: `confidence` if y is exact, `prediction` if it is a new measurement.
        within: the range of x to search. By default the data's, then beyond it if y is not reached.
        sigma, weights: those of the measurement. For a mean of three plain readings, weights=3.
        """
        from fitkit.inference.inverse import Crossing, crossings

        data = self._with_parameters("inverse predictions").data
        if len(data.names) > 1:
            raise FitError(f"Only a fit with one predictor can be inverted; this has {listing(data.names)}.")
        target = in_unit_of_y(data, y)
        if target.ndim or not isfinite(target):
            raise FitError("y must be one finite number. For several, call invert for each.")
        limits = None if within is None else predictors_like(data, within)[0]
        if limits is not None and not (
            len(limits) == 2 and np.isfinite(limits).all() and limits[0] < limits[1]
        ):
            raise FitError(f"within must be two finite values of {data.names[0]}, the lower first.")
        variance = self._relative_variance(kind, sigma, weights, 1)

        uncertainty = self.uncertainty

        def band(x: Array) -> tuple[Array, Array]:
            return uncertainty.band(x, level, kind, "auto", variance)

        band(data.x[:, :1].copy())  # refuses a bad level or kind, also where y is never reached
        found = crossings(
            self.estimate, float(target), band, None if limits is None else (limits[0], limits[1])
        )
        return [Crossing(*map(self._place, (x, low, high)), beyond) for x, low, high, beyond in found]  # type: ignore[call-arg]

    def _place(self, x: float) -> Any:
        """A number on the x axis as the user knows it: a date if they gave dates."""
        data = self.estimate.data
        axis = (data.dates or {}).get(data.names[self.estimate.curve.along])
        return x if axis is None else axis.to_dates(x)[()]

    def extrapolates(self, x: Any) -> Any:
        """Whether each x lies outside the data's range, in any predictor."""
        from fitkit.inference.diagnostics import extrapolated

        outside = extrapolated(self.estimate.data, predictors_like(self.estimate.data, x))
        return bool(outside[0]) if is_single(x) else outside

    @property
    def covariance(self) -> Array:
        """Of the parameters, in the order of `params`."""
        from fitkit.inference.significance import covariance

        return covariance(self._with_parameters("covariance"))

    @property
    def correlation(self) -> Array:
        """Of the parameters, in the order of `params`; NaN for one that is fixed or has no error."""
        from fitkit.inference.significance import correlation

        return correlation(self._with_parameters("correlations"))

    @lazy
    def t_values(self) -> Mapping[str, float]:
        """Value over error, for the parameters that could meaningfully be zero."""
        from fitkit.inference.significance import t_values

        return FrozenDict(t_values(self._with_parameters("t values")))

    @lazy
    def p_values(self) -> Mapping[str, float]:
        """Two-sided, against zero, by the method of `interval()`: below 0.05 if that leaves zero out."""
        self._with_parameters("p values")
        return FrozenDict(self.uncertainty.p_values())

    def test_breakpoint(self, *, seed: int | None = None) -> "BreakpointTest":
        """Test this curve against one with a further breakpoint: k segments against k+1."""
        from fitkit.inference.breakpoint_test import another_breakpoint

        estimate = self._with_parameters("test for a breakpoint")
        estimate.require_unchanged()
        with np.errstate(all="ignore"):
            result = another_breakpoint(estimate, self.seed if seed is None else checked_seed(seed))
        return result._replace(position=self._place(result.position))

    def diagnose(self, x: Any = None) -> "list[Finding]":
        """What is amiss with the fit, and with predictions at `x`, each with what to do next."""
        from fitkit.inference.diagnostics import diagnose

        estimate = self.estimate
        limits = self.uncertainty.limits(0.95) if estimate.curve.hidden_parameters <= 0 else None
        return diagnose(estimate, limits, None if x is None else predictors_like(estimate.data, x))
