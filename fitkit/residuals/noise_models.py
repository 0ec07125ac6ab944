"""The noises under which rival curves are compared, so that no choice mistakes noise for shape.

Uneven scatter and spikes are found in one curve's residuals, and then held for all its rivals. The noise's
size and its correlation are found for each curve.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from math import inf, log
from typing import NamedTuple

import numpy as np

from fitkit.arrays import Array, Indices
from fitkit.core.covariance import AR1, with_residuals
from fitkit.core.objective import Objective
from fitkit.core.series import Series, series_of
from fitkit.data.columns import Data
from fitkit.lazy import lazy
from fitkit.residuals.correlation import is_unlike_lag_one, leaves_a_curve, leaves_a_trend, serial_gain
from fitkit.residuals.dispersion import dispersion_of
from fitkit.residuals.features import has_a_feature
from fitkit.residuals.rounding import last_digit
from fitkit.residuals.spikes import (
    isolated,
    least_spike,
    middle_of_neighbours,
    penalty_for,
    scale_of,
    spikes_in,
)
from fitkit.residuals.standardized import FURTHEST, Residuals, winsorized
from fitkit.residuals.variance_function import Covariates, VarianceSearch, has_many_points, is_plainly_even

_FEWEST_DOF = 6
"""With fewer, the residuals show nothing of the noise's form."""
_LEVEL = 0.05
"""Of the test for overdispersion in a good fit."""
_ROOT_WEIGHT_OF_SPIKE = 0.01
_SEARCHED_TERM = 2.0
"""Beyond BIC's penalty, since each term of a variance function is the best of several."""
_ALIKE = 0.01
"""Replicates whose variance is a smaller share of the residuals' are as good as one row entered twice."""
_SAME_SCATTER = 0.3
"""Log variances that differ by less lose about 4% of the information when one stands for the other."""


@dataclass(frozen=True, eq=False)
class ScatterModel:
    """How far each point may lie from the curve. By default, as the stated noise and the weights have it."""

    variances: Array | None = None
    """Relative to that, with a geometric mean of 1."""
    terms: int = 0
    """How many values describe `variances`."""
    spikes: Indices = field(default_factory=lambda: np.empty(0, np.int64))
    stand_ins: Array = field(default_factory=lambda: np.empty(0))
    """For each spike, a y near the curve."""

    @property
    def is_even(self) -> bool:
        return self.variances is None and not len(self.spikes)

    def is_near(self, other: "ScatterModel") -> bool:
        own, others = (
            np.zeros(1) if one.variances is None else np.log(one.variances) for one in (self, other)
        )
        return np.array_equal(self.spikes, other.spikes) and bool(np.std(own - others) < _SAME_SCATTER)

    def weighted(self, data: Data) -> Data:
        """The data whose plain fit is the fit under this scatter."""
        if self.is_even:
            return data
        y, roots = data.y.copy(), np.ones(data.n) if self.variances is None else self.variances**-0.5
        y[self.spikes] = self.stand_ins
        roots[self.spikes] *= _ROOT_WEIGHT_OF_SPIKE
        has_sigma = data.has_sigma and self.variances is None
        return replace(data, y=y, root_weights=Objective().weigh(data, roots), has_sigma=has_sigma)


EVEN = ScatterModel()


class Deviance(NamedTuple):
    value: float
    noise_penalty: float
    n: int
    """The points; or the places, if replicates share their error."""
    dispersion: float = 1.0
    """Above 1 if the points clearly scatter more than their known noise allows."""


UNDEFINED = Deviance(inf, 0.0, 1)


class NoiseModels:
    """Those that an objective leaves open on some data."""

    def __init__(self, data: Data, objective: Objective, are_smooths: bool = False) -> None:
        self.are_smooths = are_smooths
        self.data, self.objective = data, objective.squared
        covariance = objective.covariance
        self.is_serial = covariance.parameter_count > 0
        """Whether the user said that the noise is correlated."""
        self.is_open = objective.is_open and data.correlations is None
        self.may_have_spikes = (self.is_open or objective.loss.is_robust) and data.correlations is None
        self.may_have_spikes &= not are_smooths
        self.is_known = objective.scale_is_known(data)
        self.floor = 1e-300
        """The sum of squares that rounding explains."""
        self.information = float(data.n)
        """How many normal residuals would tell as much of a change in the cost as these do."""
        self._is_counting_noise = False
        """Whether these are counts, and a good fit leaves them no more scatter than counting explains."""
        self._least_among_replicates = 1e-300
        self.series: Series | None = None
        """None if the points cannot be correlated."""
        if isinstance(covariance, AR1):
            self.series = covariance.series(data)
            self.objective = self.objective.independent
        elif self.is_open:
            self.series = series_of(data)

    def residuals(self, predicted: Array) -> Array:
        """Their squares add up to the cost."""
        return self.objective.residuals(self.data, predicted)[0]

    def calibrate(self, predicted: Array, parameters: float) -> None:
        """From a good fit. Sparse counts, and points within an overstated sigma, tell less than n would."""
        data, objective, residuals = self.data, self.objective, self.residuals(predicted)
        dof = max(data.n - parameters, 1.0)
        variance = max(float(residuals @ residuals), self.floor) / dof
        self._least_among_replicates = _ALIKE * variance
        if self.is_known and self.is_open:
            # One count where next to none is expected is no sign that all scatter more.
            furthest = least_spike(data.n) * max(variance, 1.0) ** 0.5
            pearson = np.clip(objective.standardised(data, predicted), -furthest, furthest)
            found = dispersion_of(objective.noise, data, objective.link.mean(predicted), pearson, dof)
            self.information = data.n * variance / max(found.ratio if found else 1.0, 1.0)
            self._is_counting_noise = objective.noise.is_discrete and not (
                found and found.is_excessive(_LEVEL)
            )

    def deviances(
        self, residuals: Array, scatter: ScatterModel, parameters: float, jacobian: Array | None = None
    ) -> tuple[Deviance, Deviance]:
        """Of independent points, and of correlated ones.

        With the curve's Jacobian, it is credited with the Gauss-Newton step that adapts it to the scatter.
        """
        n, spikes = self.data.n, len(scatter.spikes)
        left = self.standardized(residuals, scatter, jacobian)
        squares = float(left @ left)
        if not squares < inf:
            return UNDEFINED, UNDEFINED
        cost, penalty = max(squares * n / (n - spikes), self.floor), scatter.terms * (log(n) + _SEARCHED_TERM)
        # Among tied values, weights would otherwise make a curve through each of the rest seem exact.
        is_floored = not (scatter.is_even or self.is_known) and cost > self.floor
        cost = max(cost, n * self._least_variance) if is_floored else cost
        if spikes:
            penalty += float(penalty_for(spikes, n)) * n / max(n - parameters - spikes, 1)
        independent = self._deviance(cost, 0.0, penalty, n, scatter)
        if self.series is None or squares <= self.floor:
            return independent, independent if self.is_serial else UNDEFINED
        if spikes:
            left[scatter.spikes] = self._between_neighbours(left, scatter.spikes)
        gain, values, places = serial_gain(self.series, left, self._least_among_replicates, self.is_serial)
        if is_floored and places == n:
            gain = min(gain, n * log(cost / (n * self._least_variance)))
        if places < n and parameters > places - 2:
            return independent, UNDEFINED
        return independent, self._deviance(cost, gain, penalty + values * log(n), places, scatter)

    def _deviance(
        self, cost: float, gain: float, penalty: float, places: int, scatter: ScatterModel
    ) -> Deviance:
        n, count = self.data.n, self.information
        if not self.is_known:
            return Deviance(n * log(cost / n) - gain, penalty, places)
        if not self.is_open:
            return Deviance(cost - gain * min(cost / n, 1.0), penalty, places)
        if self._is_counting_noise:
            # A worse curve expects counts in the empty bins, which then tell against it.
            count = max(count, min(cost, n))
        # With the dispersion as one more value, this is the extended quasi-likelihood.
        estimated = count * (1 + log(cost / count) - gain / n)
        if self._is_counting_noise:  # a run of empty bins is no correlation: only the excess can be
            estimated = max(estimated, min(cost, count))
        is_overdispersed = cost > count and count * (1 + log(cost / count)) + log(n) < cost
        if gain or scatter.variances is not None or is_overdispersed:
            return Deviance(estimated, penalty + log(n), places, cost / count if is_overdispersed else 1.0)
        return Deviance(cost, penalty, places)

    def standardized(self, residuals: Array, scatter: ScatterModel, jacobian: Array | None = None) -> Array:
        """With the scatter taken out, and 0 for a spike."""
        if scatter.is_even:
            return residuals
        roots = np.ones(self.data.n) if scatter.variances is None else scatter.variances**-0.5
        roots[scatter.spikes] = 0.0
        if jacobian is None:
            return residuals * roots
        return np.array(with_residuals(jacobian * roots, residuals * roots)[-1])

    def _in_series(self, residuals: Array, scatter: ScatterModel) -> Array:
        assert self.series is not None
        left = self.standardized(residuals, scatter)
        if len(scatter.spikes):
            left[scatter.spikes] = self._between_neighbours(left, scatter.spikes)
        return self.series.sums(left)

    def is_correlation_misfit(self, residuals: Array, scatter: ScatterModel, has_white_rival: bool) -> bool:
        """Whether what passes for correlation is a curve. Less proves that if a rival leaves none."""
        assert self.series is not None
        series = self._in_series(residuals, scatter)
        if has_white_rival and (self._is_counting_noise or is_unlike_lag_one(series)):
            return True
        if self.series.has_replicates and leaves_a_trend(series):
            return True
        # A smooth pays all along x for following one feature, so its score cannot be left to find that.
        return leaves_a_curve(series) or (self.are_smooths and has_a_feature(series))

    def is_scatter_misfit(self, residuals: Array, scatter: ScatterModel, parameters: float = 0) -> bool:
        """Whether they are smooth. Misfit must not be excused as scatter where it happens to be large."""
        if scatter.variances is None or self.series is None:
            return False
        series, unweighted = self._in_series(residuals, scatter), self.series.sums(residuals)
        return leaves_a_trend(series, parameters) or leaves_a_curve(series) or leaves_a_curve(unweighted)

    @lazy
    def _order(self) -> Indices | None:
        """Of the points along the series, if they have neighbours. Replicates are in the order of y."""
        series, n = self.series or series_of(self.data), self.data.n
        if series is None or n < 5:
            return None
        order = np.arange(n)[series.order]
        if series.starts is None:
            return order
        places = np.repeat(np.arange(len(series.starts)), np.diff(series.starts, append=n))
        return np.asarray(order[np.lexsort([self.data.y[order], places])])

    def _between_neighbours(self, values: Array, points: Indices) -> Array:
        if not len(points) or (order := self._order) is None:
            return np.zeros(len(points))
        places = np.empty(len(order), np.int64)
        places[order] = np.arange(len(order))
        return np.asarray(middle_of_neighbours(values[order], places[points]).mean(axis=0))

    @lazy
    def _least_variance(self) -> float:
        """No point scatters less than its known noise, or than the rounding of y."""
        if self.is_known:
            return 1.0
        data = self.data
        steps = last_digit(data.y, inf) * self.objective.root_information(data, data.y)
        return max(float(np.median(steps)) ** 2 / 12, self.floor / data.n)

    def scatter_in(
        self, predicted: Array, parameters: float, jacobian: Array | None, simpler: Sequence[Array] = ()
    ) -> ScatterModel:
        """What one curve's residuals show. Those of `simpler` ones show the spikes that it has bent to."""
        residuals, n = self.residuals(predicted), self.data.n
        if not self.may_have_spikes or n - parameters < _FEWEST_DOF or not residuals @ residuals < inf:
            return EVEN
        fitted = self.objective.link.mean(predicted)

        def with_spikes(variances: Array | None, terms: int) -> ScatterModel:
            scaled = self.standardized(residuals, ScatterModel(variances), jacobian)
            return ScatterModel(variances, terms, self._found(partial(spikes_in, scaled, parameters)))

        is_exact = residuals @ residuals <= self.floor
        rivals = [EVEN if is_exact else with_spikes(None, 0)]
        versions = [residuals] * (self.is_open and not is_exact)
        if self.is_open and len(rivals[0].spikes):
            # Spikes can hide uneven scatter or feign it, and it can pass for spikes.
            clipped = winsorized(residuals, fitted, parameters)
            versions.append(np.where(clipped == residuals, residuals, clipped / FURTHEST))
        for version in versions:
            if (found := self._variances(version, fitted, jacobian))[1]:
                rivals.append(with_spikes(*found))
        if len(rivals) > 1 and not len(rivals[0].spikes):
            del rivals[0]
        elif len(rivals) > 1:
            rivals.sort(key=lambda one: sum(self.deviances(residuals, one, parameters, jacobian)[0][:2]))
        spikes = np.union1d(rivals[0].spikes, self._isolated(residuals, parameters, rivals[0], simpler))
        stand_ins = fitted[spikes] if self._order is None else self._between_neighbours(self.data.y, spikes)
        return replace(rivals[0], spikes=spikes, stand_ins=stand_ins)

    def _found(self, find: Callable[[float], Indices]) -> Indices:
        """Most data have no spikes at any variance, and are spared the look at their digits."""
        return find(self._least_variance) if len(spikes := find(self.floor / self.data.n)) else spikes

    def _isolated(
        self, residuals: Array, parameters: float, scatter: ScatterModel, curves: Sequence[Array]
    ) -> Indices:
        """The points that stand out from their neighbours in the residuals of any of these curves."""
        found, roots = [scatter.spikes[:0]], 1.0 if scatter.variances is None else scatter.variances**-0.5
        if curves and (order := self._order) is not None:
            scale = scale_of(residuals * roots, parameters)
            for predicted in curves:
                series = (self.residuals(predicted) * roots)[order]
                found.append(order[self._found(partial(isolated, series, scale))])
        return np.concatenate(found)

    def _variances(self, residuals: Array, fitted: Array, jacobian: Array | None) -> tuple[Array | None, int]:
        if is_plainly_even(data := self.data, fitted, residuals):
            return None, 0
        if jacobian is None or has_many_points(data.n, len(jacobian)):
            jacobian = np.empty((0, data.n))
        left = Residuals(data, fitted, with_residuals(jacobian, -residuals))
        if left.dof < _FEWEST_DOF or not left.values.any():
            return None, 0
        if (found := VarianceSearch(left).best(left, log(data.n) + _SEARCHED_TERM, log(data.n))) is None:
            return None, 0
        variances = found.at(Covariates.of(data, fitted))
        # Empty bins and tied values hardly scatter, and are no surer for that.
        variances = np.maximum(variances * np.mean(residuals**2) / np.mean(variances), self._least_variance)
        return variances / np.exp(np.log(variances).mean()), len(found.terms)
