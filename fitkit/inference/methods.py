"""The three ways to a fit's intervals, p values and bands, each at one level: Wald, profile and bootstrap.

A method gives the textbook's limits. What the residuals show of the noise then stretches them all alike.
"""

from collections.abc import Mapping, Sequence
from math import nan

import numpy as np

from fitkit.arrays import Array
from fitkit.core.distributions import critical_value
from fitkit.core.noise import Limits
from fitkit.core.problem import Solution
from fitkit.inference import bands, bootstrap, intervals, significance
from fitkit.inference.estimate import Estimate, Refit
from fitkit.inference.options import BandKind
from fitkit.inference.profile import End
from fitkit.lazy import lazy


class Wald:
    """The other methods change `textbook_limits`, `t_at_zero` and `textbook_band`."""

    def __init__(self, estimate: Estimate, refit: Refit, level: float) -> None:
        self.estimate, self.refit, self.level = estimate, refit, level
        self.t = critical_value(level, estimate.error_dof)

    @lazy
    def textbook_limits(self) -> Array:
        """A row of (low, high) for each parameter, then each derived quantity."""
        return intervals.wald_limits(self.estimate, self.t)

    def t_at_zero(self, tested: Mapping[str, int]) -> dict[str, float]:
        """For parameters, each with its place, the t at which their limits reach zero."""
        return {}

    def textbook_band(self, x: Array, predicted: Array) -> Limits:
        """About the curve, on the link's scale."""
        return bands.wald_band(self._off_bounds, x, predicted, self.t)

    def limits(self, is_symmetric: bool = False) -> Array:
        if self.estimate.sandwich is None:
            return np.array(self.textbook_limits)
        return intervals.stretched(self.estimate, self.textbook_limits, self.level, is_symmetric)

    def p_values(self) -> dict[str, float]:
        """Against zero: one minus the level at which the limits reach zero."""
        estimate = self.estimate
        if not (found := significance.t_values(estimate)):
            return {}
        if estimate.sandwich:
            return significance.adjusted(estimate, found, self.t, self.textbook_limits)
        found |= self.t_at_zero({name: estimate.curve.names.index(name) for name in found})
        return significance.agreeing(found, estimate, self.t, self.textbook_limits)

    def band(self, x: Array, kind: BandKind, relative_variance: Array | None) -> Limits:
        estimate, fitted = self.estimate, self.estimate.linear_predictor_at(x)
        low, high = self.textbook_band(x, fitted)
        if estimate.sandwich:
            low, high = bands.stretched(estimate, x, fitted, (low, high), self.level)
        if kind != "confidence":
            low, high = estimate.for_new_subject(x, fitted, (low, high), self.level)
        fitted, low, high = map(estimate.objective.link.mean, (fitted, low, high))
        least, most = estimate.objective.noise.limits
        low, high = np.maximum(low, np.minimum(fitted, least)), np.minimum(high, np.maximum(fitted, most))
        if kind == "prediction":
            variance = bands.variance_at(estimate, x) if relative_variance is None else relative_variance
            low, high = bands.prediction_band(estimate, x, fitted, (low, high), variance, self.level)
        undefined = np.isnan(fitted)
        return np.where(undefined, nan, low), np.where(undefined, nan, high)

    @lazy
    def _off_bounds(self) -> Estimate:
        """A value on a bound has no standard error, but is no less unsure for that: a band must count it."""
        estimate = self.estimate
        if not estimate.verdict.on_bound or not estimate.stands_alone or estimate.problem.obstacle():
            return estimate
        problem, solution = estimate.problem.unbounded(), Solution(estimate.free_values)
        loose = Estimate.at(problem, solution)
        loose.variance = estimate.variance
        return loose if np.isfinite(loose.information.root).all() else estimate


class Profiles(Wald):
    """Of the likelihood. With `only`, the other quantities keep Wald's limits."""

    def __init__(self, estimate: Estimate, refit: Refit, level: float, only: Sequence[int] = ()) -> None:
        super().__init__(estimate, refit, level)
        self.only = only

    @lazy
    def ends(self) -> dict[int, list[End]]:
        rows = (
            np.flatnonzero(self.estimate.quantity_jacobian[self.only].any(axis=0)).tolist()
            if self.only
            else ()
        )
        return intervals.profile_ends(self.estimate, self.refit, self.t, rows)

    @lazy
    def textbook_limits(self) -> Array:
        return intervals.profile_limits(self.estimate, self.ends, self.t, self.only)

    def t_at_zero(self, tested: Mapping[str, int]) -> dict[str, float]:
        estimate, limits = self.estimate, self.textbook_limits
        return {
            name: significance.profile_t(estimate, self.refit, index, self.t, limits[index])
            for name, index in tested.items()
            if estimate.parameters[index] and limits[index].all()
        }

    @lazy
    def _curves_at_ends(self) -> list[tuple[Array, float]]:
        return bands.curves_at_ends(self.estimate, self.refit, self.ends, self.t)

    def textbook_band(self, x: Array, predicted: Array) -> Limits:
        wald = super().textbook_band(x, predicted)
        return bands.taking_in(self.estimate, x, predicted, wald, self._curves_at_ends)


class Bootstrap(Wald):
    """`resampled` has a row of all the curve's values for each refit."""

    def __init__(self, estimate: Estimate, refit: Refit, level: float, resampled: Array) -> None:
        super().__init__(estimate, refit, level)
        self.resampled = resampled

    @lazy
    def _quantities(self) -> Array:
        return self.estimate.quantities_at(self.resampled)

    @lazy
    def textbook_limits(self) -> Array:
        estimate, limits = self.estimate, bootstrap.percentiles(self._quantities, self.t)
        if estimate.information.null is not None:  # refits leave such a value where it started
            lost = estimate.undetermined_by(estimate.quantity_jacobian)
            limits[lost] = intervals.wald_limits(estimate, self.t)[lost]
        return limits

    def t_at_zero(self, tested: Mapping[str, int]) -> dict[str, float]:
        return {name: bootstrap.t_at_zero(self._quantities[:, index]) for name, index in tested.items()}

    def textbook_band(self, x: Array, predicted: Array) -> Limits:
        return bands.bootstrap_band(self.estimate, x, self.resampled, self.t)
