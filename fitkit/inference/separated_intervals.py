"""The intervals, p values and bands of separated counts."""

from functools import partial
from math import inf, isfinite

import numpy as np

from fitkit.arrays import Array
from fitkit.core.link import LOG, LOGIT
from fitkit.core.noise import Limits
from fitkit.inference import bands, intervals, significance
from fitkit.inference.estimate import Refit
from fitkit.inference.methods import Wald
from fitkit.inference.options import BandKind
from fitkit.inference.profile import End
from fitkit.inference.separated_profile import LikelihoodRegion, QuantityProfile
from fitkit.inference.separation import SeparatedEstimate
from fitkit.lazy import lazy

_TOLERANCE, _BAND_TOLERANCE = 2e-4, 1e-2
_MOST_WORK = 1e8
"""Profiles times free values cubed: some seconds' worth. Beyond it, `auto` leaves such limits open."""
_MOST_PLACES = 12
"""A band is profiled at so many of the certain points, and between them follows the curves found there."""

_Walked = dict[int, tuple[QuantityProfile, list[End]]]
"""For each quantity, by its index, its profile and the two ends."""


class SeparatedProfiles(Wald):
    """What has no standard error is profiled even where the rest keeps Wald's limits; all, if `is_whole`."""

    estimate: SeparatedEstimate

    def __init__(self, estimate: SeparatedEstimate, refit: Refit, level: float, is_whole: bool) -> None:
        super().__init__(estimate, refit, level)
        self.region = region = LikelihoodRegion(estimate, self.t**2 * estimate.cost_unit)
        # A value that runs off has no centre to stretch from, so its threshold is raised instead.
        is_lost = estimate.undetermined_by(estimate.quantity_jacobian)
        self.raised = self.t * np.where(is_lost, estimate.stretch(level, estimate.quantity_jacobian), 1.0)
        """The t of each quantity."""
        self.at_best = region.estimate_at(region.best)
        jacobian = self.at_best.quantity_jacobian
        # The slope of an odds ratio can underflow at the best fit.
        self.depends = (jacobian != 0) | (
            region.estimate_at(np.ones(len(region.best))).quantity_jacobian != 0
        )
        is_wanted = self.depends.any(axis=1) if is_whole else self.estimate.undetermined_by(jacobian)
        self.wanted: list[int] = np.flatnonzero(is_wanted).tolist()
        # Data of one outcome show no direction: the mirrored curve fits too, and no walk leads to it.
        is_blind = not np.ptp(self.estimate.data.y) and len(region.best) > 1
        self.is_blind: bool = is_blind and not self.estimate.curve.linear_in(self.estimate.problem.free)
        if self.is_blind or (not is_whole and len(self.wanted) * len(region.best) ** 3 > _MOST_WORK):
            self.wanted = []

    def _quantity(self, index: int, values: Array) -> tuple[float, Array]:
        there = self.region.estimate_at(values)
        if index < len(there.values):
            return float(there.parameters[index]), there.parameter_jacobian[index]
        return float(there.quantities[index]), there.quantity_jacobian[index]

    def _sole_parameter(self, index: int) -> int:
        """The one parameter that a quantity is a function of, or else the quantity itself."""
        rows = np.flatnonzero(self.depends[index])
        return (
            int(self.estimate.problem.free[rows[0]])
            if len(rows) == 1 and self.at_best.reports_values
            else index
        )

    @lazy
    def _walked(self) -> _Walked:
        """The parameters come first, and the fits at their ends are starts for what is derived from them."""
        found: _Walked = {}
        low, high = self.estimate.bounds
        for index in sorted(set(map(self._sole_parameter, self.wanted))):
            bounds = (float(low[index]), float(high[index])) if index < len(low) else (-inf, inf)
            allowed = float(self.raised[index]) ** 2 * self.estimate.cost_unit
            known = [] if index < len(low) else _at_finite_ends(found)
            profile = QuantityProfile(self.region, partial(self._quantity, index), allowed, bounds, known)
            found[index] = profile, profile.ends(_TOLERANCE)
        return found

    @lazy
    def textbook_limits(self) -> Array:
        estimate, problem = self.estimate, self.estimate.problem
        limits = intervals.wald_limits(estimate, self.t)
        for index in self.wanted:
            ends = self._walked[sole := self._sole_parameter(index)][1]
            if sole == index:
                limits[index] = [end.place for end in ends]
            else:
                ends = [End(end.place, problem.expand(end.values[:-1])) for end in ends]
                limits[index] = intervals.mapped(
                    self.at_best, index, int(problem.free.searchsorted(sole)), ends
                )
        soaring = [row for profile, _ in self._walked.values() for row in profile.soaring]
        opened = np.flatnonzero(self.depends[:, soaring].any(axis=1))
        limits[opened] = -inf, inf
        return intervals.within_bounds(estimate, limits, opened[opened < len(estimate.values)])

    def p_values(self) -> dict[str, float]:
        """By the root of the likelihood ratio, which needs no finite estimate."""
        estimate, t, limits = self.estimate, self.t, self.textbook_limits
        with_errors = significance.t_values(estimate)
        found = dict(with_errors)
        for name in significance.t_values(self.at_best):
            if (index := estimate.curve.names.index(name)) in self._walked:
                found[name] = self._walked[index][0].rise_at(0.0) * t
        adjusted = significance.adjusted(estimate, with_errors, t, limits) if estimate.sandwich else {}
        return significance.agreeing(found, estimate, t, limits) | adjusted

    def band(self, x: Array, kind: BandKind, relative_variance: Array | None) -> Limits:
        estimate, (least, most) = self.estimate, self.estimate.objective.noise.limits
        if self.is_blind:
            return np.full(x.shape[1], least), np.full(x.shape[1], most)
        wald = super().band(x, kind, relative_variance)
        if not self.wanted:
            return wald
        fitted = low = high = estimate.predict(x)
        for values in self.outermost:
            curve = np.clip(estimate.predict(x, values), least, most)
            low, high = np.fmin(low, curve), np.fmax(high, curve)
        if kind == "prediction":  # a mean that is all but 0 has no spread to widen, so go from its limits
            variance = bands.variance_at(estimate, x) if relative_variance is None else relative_variance
            low, high = (
                bands.prediction_band(estimate, x, mean, (mean, mean), variance, self.level)[side]
                for side, mean in enumerate((low, high))
            )
        is_open = np.isnan(estimate.curve_errors(x)) & ~np.isnan(fitted)
        return np.where(is_open, low, np.minimum(low, wald[0])), np.where(
            is_open, high, np.maximum(high, wald[1])
        )

    @lazy
    def outermost(self) -> list[Array]:
        """The fits at the ends of the intervals, and those that are least sure of the certain points."""
        estimate = self.estimate
        ends = [end for _, both in self._walked.values() for end in both]
        certain = np.flatnonzero(estimate.separation.is_certain if estimate.is_pointwise else [])
        certain = certain[np.unique(estimate.data.x[:, certain], axis=1, return_index=True)[1]]
        for point in certain[:: -(-len(certain) // _MOST_PLACES) or 1].tolist():
            height = partial(self._height, estimate.data.x[:, [point]])
            profile = QuantityProfile(
                self.region, height, self.region.allowed, known=_at_finite_ends(self._walked)
            )
            ends += profile.ends(_BAND_TOLERANCE, sides=[-1 if estimate.data.y[point] else 1])
        return [estimate.problem.expand(end.values[:-1]) for end in ends]

    def _height(self, x: Array, values: Array) -> tuple[float, Array]:
        """The curve at one point, on the scale of a link, which has no limits."""
        there, objective = self.region.estimate_at(values), self.estimate.objective
        height, jacobian = there.linear_predictor_at(x), there.predictor_jacobian(x)[0]
        if objective.link.is_identity:
            link = LOG if objective.noise.limits[1] == inf else LOGIT
            mean, height = height, link.of(height)
            jacobian = jacobian / link.slope(height, mean)
        return float(height[0]), jacobian


def _at_finite_ends(walked: _Walked) -> list[Array]:
    return [end.values[:-1] for _, ends in walked.values() for end in ends if isfinite(end.place)]
