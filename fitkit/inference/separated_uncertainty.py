"""The intervals, p values and bands of separated counts."""

from functools import partial
from math import inf, isfinite, sqrt

import numpy as np

from fitkit.arrays import Array
from fitkit.core.link import LOG, LOGIT
from fitkit.core.noise import Limits
from fitkit.inference import bands, intervals, significance
from fitkit.inference.options import BandKind, Method
from fitkit.inference.profile import End
from fitkit.inference.separated_profile import LikelihoodRegion, QuantityProfile
from fitkit.inference.separation import SeparatedEstimate
from fitkit.inference.uncertainty import Uncertainty
from fitkit.lazy import lazy

_TOLERANCE, _BAND_TOLERANCE = 2e-4, 1e-2
_MOST_WORK = 1e8
"""Profiles times free values cubed: some seconds' worth. Beyond it, `auto` leaves such limits open."""
_MOST_PLACES = 12
"""A band is profiled at so many of the certain points, and between them follows the curves found there."""

_Walked = dict[int, tuple[QuantityProfile, list[End]]]
"""For each quantity, by its index, its profile and the two ends."""


class SeparatedUncertainty(Uncertainty):
    """What has no standard error is profiled even in a fit so large that `auto` means Wald's limits."""

    estimate: SeparatedEstimate

    def _profiles(self, level: float, method: Method) -> "_Profiles | None":
        is_whole = self.method_for(level, method) == "profile"
        if not (is_whole or method == "auto"):
            return None

        def profiles() -> _Profiles:
            estimate, t = self.estimate, self.critical(level)
            allowed = t**2 * estimate.cost_unit
            # A value that runs off has no centre to stretch from, so its threshold is raised instead.
            is_lost = estimate.undetermined_by(estimate.quantity_slopes)
            raised = np.where(is_lost, t * estimate.stretch(level, estimate.quantity_slopes), t)
            return _Profiles(LikelihoodRegion(self.estimate, allowed), raised, is_whole)

        return self._once(("profiles", level, is_whole), profiles)

    def _textbook_limits(self, level: float, method: Method, resamples: int, seed: int | None) -> Array:
        if (profiles := self._profiles(level, method)) is None:
            return super()._textbook_limits(level, method, resamples, seed)
        with np.errstate(all="ignore"):
            return np.array(profiles.limits)

    def p_values(
        self, level: float = 0.95, method: Method = "auto", resamples: int = 1000
    ) -> dict[str, float]:
        if (profiles := self._profiles(level, method)) is None:
            return super().p_values(level, method, resamples)
        with np.errstate(all="ignore"):
            estimate, t = self.estimate, self.critical(level)
            found = {
                name: one * t / profiles.t[estimate.curve.names.index(name)]
                for name, one in profiles.t_at_zero.items()
            }
            p_values = significance.agreeing(found, estimate, t, profiles.limits)
            with_errors = list(significance.t_values(estimate))
            return p_values | (
                significance.adjusted(estimate, with_errors, t, profiles.limits) if estimate.sandwich else {}
            )

    def band(
        self,
        x: Array,
        level: float = 0.95,
        kind: BandKind = "confidence",
        method: Method = "auto",
        relative_variance: Array | None = None,
        resamples: int = 1000,
        seed: int | None = None,
    ) -> Limits:
        estimate, profiles = self.estimate, self._profiles(level, method)
        if profiles and profiles.is_blind:
            least, most = estimate.objective.noise.limits
            return np.full(x.shape[1], least), np.full(x.shape[1], most)
        if profiles is None or not profiles.wanted:
            return super().band(x, level, kind, method, relative_variance, resamples, seed)
        wald = super().band(x, level, kind, "wald", relative_variance)
        with np.errstate(all="ignore"):
            fitted = low = high = estimate.predict(x)
            for values in profiles.outermost:
                curve = np.clip(estimate.predict(x, values), *estimate.objective.noise.limits)
                low, high = np.fmin(low, curve), np.fmax(high, curve)
            if kind == "prediction":  # a mean that is all but 0 has no spread to widen, so go from its limits
                variance = bands.variance_at(estimate, x) if relative_variance is None else relative_variance
                low, high = (
                    bands.prediction_band(estimate, x, mean, (mean, mean), variance, level)[side]
                    for side, mean in enumerate((low, high))
                )
            is_open = np.isnan(estimate.curve_errors(x)) & ~np.isnan(fitted)
        return (
            np.where(is_open, low, np.minimum(low, wald[0])),
            np.where(is_open, high, np.maximum(high, wald[1])),
        )


class _Profiles:
    """Those of one level. `t` has an entry for each quantity."""

    def __init__(self, region: LikelihoodRegion, t: Array, is_whole: bool) -> None:
        self.region, self.t, self.estimate = region, t, region.estimate
        self.at_best = region.estimate_at(region.best)
        slopes = self.at_best.quantity_slopes
        # The slope of an odds ratio can underflow at the best fit.
        self.depends = (slopes != 0) | (region.estimate_at(np.ones(len(region.best))).quantity_slopes != 0)
        is_wanted = self.depends.any(axis=1) if is_whole else self.estimate.undetermined_by(slopes)
        self.wanted: list[int] = np.flatnonzero(is_wanted).tolist()
        # Data of one outcome show no direction: the mirrored curve fits too, and no walk leads to it.
        is_blind = not np.ptp(self.estimate.data.y) and len(region.best) > 1
        self.is_blind: bool = is_blind and not self.estimate.curve.linear_in(self.estimate.problem.free)
        if self.is_blind or (not is_whole and len(self.wanted) * len(region.best) ** 3 > _MOST_WORK):
            self.wanted = []

    def _quantity(self, index: int, values: Array) -> tuple[float, Array]:
        there = self.region.estimate_at(values)
        if index < len(there.values):
            return float(there.parameters[index]), there.parameter_slopes[index]
        return float(there.quantities[index]), there.quantity_slopes[index]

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
            allowed = float(self.t[index]) ** 2 * self.estimate.cost_unit
            known = [] if index < len(low) else _at_finite_ends(found)
            profile = QuantityProfile(self.region, partial(self._quantity, index), allowed, bounds, known)
            found[index] = profile, profile.ends(_TOLERANCE)
        return found

    @lazy
    def limits(self) -> Array:
        estimate, problem = self.estimate, self.estimate.problem
        limits = intervals.wald_limits(estimate, sqrt(self.region.allowed / estimate.cost_unit))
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

    @lazy
    def t_at_zero(self) -> dict[str, float]:
        """The root of the likelihood ratio, which needs no finite estimate."""
        found = significance.t_values(self.estimate)
        for name in significance.t_values(self.at_best):
            if (index := self.estimate.curve.names.index(name)) in self._walked:
                profile = self._walked[index][0]
                found[name] = profile.rise_at(0.0) * float(self.t[index])
        return found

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
        height, slopes = there.heights_at(x), there.height_slopes(x)[0]
        if objective.link.is_identity:
            link = LOG if objective.noise.limits[1] == inf else LOGIT
            mean, height = height, link.of(height)
            slopes = slopes / link.slope(height, mean)
        return float(height[0]), slopes


def _at_finite_ends(walked: _Walked) -> list[Array]:
    return [end.values[:-1] for _, ends in walked.values() for end in ends if isfinite(end.place)]
