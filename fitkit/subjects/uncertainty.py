"""The intervals of a fit to subjects: Satterthwaite's, the profile's, and a bootstrap of whole subjects."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from math import copysign, expm1, inf, log1p, sqrt

import numpy as np

from fitkit.arrays import Array
from fitkit.core.distributions import beyond_t, critical_values
from fitkit.core.noise import Limits
from fitkit.errors import FitError
from fitkit.inference import bands, bootstrap, intervals, significance
from fitkit.inference.estimate import Estimate, Refit
from fitkit.inference.methods import Bootstrap, Wald
from fitkit.inference.options import Method
from fitkit.inference.uncertainty import Uncertainty, check_choice
from fitkit.lazy import lazy
from fitkit.subjects.estimate import MixedEstimate, SubjectEstimate
from fitkit.subjects.profiles import PenalisedProfile, deviation_limits


class Satterthwaite(Wald):
    """Wald's, with each quantity's own factor and degrees of freedom."""

    def _multiples(self, jacobian: Array) -> Array:
        factors, dofs = self.estimate.allowing(jacobian)
        return np.asarray(factors * critical_values(self.level, dofs))

    @lazy
    def textbook_limits(self) -> Array:
        estimate = self.estimate
        limits = intervals.wald_limits(estimate, self._multiples(estimate.quantity_jacobian))
        return intervals.within_bounds(estimate, limits, np.arange(len(estimate.values)))

    def p_values(self) -> dict[str, float]:
        estimate, found = self.estimate, significance.t_values(self.estimate)
        places = {name: at for at, name in enumerate(estimate.curve.names) if name in found}
        factors, dofs = estimate.allowing(estimate.parameter_jacobian[list(places.values())])
        t_values = dict(zip(found, np.array(list(found.values())) / factors)) | self.t_at_zero(places)
        return dict(zip(found, beyond_t(np.array(list(t_values.values())), dofs).tolist()))

    def textbook_band(self, x: Array, predicted: Array) -> Limits:
        multiples = self._multiples(self.estimate.predictor_jacobian(x))
        return bands.wald_band(self.estimate, x, predicted, multiples)


def deviance_at(t: float, factor: float, dof: float) -> float:
    """The likelihood ratio's statistic that goes with this t, as it does exactly in a balanced design.

    `factor` is the error of the restricted likelihood over that of maximum likelihood.
    """
    return dof * factor**2 * log1p(t**2 / dof)


def t_at(deviance: float, factor: float, dof: float) -> float:
    """The inverse of `deviance_at`."""
    return sqrt(dof * expm1(min(max(deviance, 0.0) / dof / factor**2, 700.0)))


class MixedProfiles(Satterthwaite):
    """Of maximum likelihood. The bands stay Satterthwaite's."""

    estimate: MixedEstimate

    def _profile(self, index: int) -> tuple[PenalisedProfile, float, float]:
        estimate = self.estimate.unrestricted
        (factor,), (dof,) = estimate.allowing(estimate.quantity_jacobian[[index]])

        def quantity(unknowns: Array) -> float:
            values = estimate.problem.expand(unknowns[estimate.mixed.layout.values])
            return float(estimate.quantities_at(values[None])[0, index])

        return (
            PenalisedProfile(estimate, quantity, float(estimate.quantity_errors[index])),
            float(factor),
            float(dof),
        )

    @lazy
    def textbook_limits(self) -> Array:
        estimate, limits = self.estimate, Satterthwaite(self.estimate, self.refit, self.level).textbook_limits
        for index in np.flatnonzero(estimate.quantity_errors > 0).tolist():
            profile, factor, dof = self._profile(index)
            rise = deviance_at(float(critical_values(self.level, dof)), factor, dof)
            edges = [side[index] for side in estimate.bounds] if index < len(estimate.values) else [-inf, inf]
            limits[index] = profile.limit(-1, rise, edges[0]), profile.limit(1, rise, edges[1])
        return limits

    def t_at_zero(self, tested: Mapping[str, int]) -> dict[str, float]:
        found = {}
        for name, index in tested.items():
            profile, factor, dof = self._profile(index)
            found[name] = (
                copysign(t_at(profile.rise_at(0.0), factor, dof), profile.best) if profile.best else 0.0
            )
        return found


def resampled_subjects(estimate: SubjectEstimate, refit: Refit, resamples: int, seed: int) -> Array:
    """A row of the curve's values for each refit that succeeded, to subjects drawn with replacement."""
    data, generator, found = estimate.data, np.random.default_rng(seed), []
    order = np.argsort(data.subject_codes, kind="stable")
    points = np.split(order, np.flatnonzero(np.diff(data.subject_codes[order])) + 1)
    for drawn in generator.integers(len(points), size=(resamples, len(points))).tolist():
        sample = data.take(np.concatenate([points[at] for at in drawn]))
        codes = np.repeat(np.arange(float(len(drawn))), [len(points[at]) for at in drawn])
        with suppress(FitError):
            values = estimate.refitted(
                replace(sample, extras={**(sample.extras or {}), "subject": codes}), refit
            )
            found += [] if values is None else [estimate.problem.expand(values)]
    values = bootstrap.enough(np.array(found), resamples)
    # Subjects that are drawn from their own sample vary less than it, by the share of one of them.
    return np.asarray(estimate.values + (values - estimate.values) * sqrt(1 + 1 / estimate.error_dof))


class SubjectUncertainty(Uncertainty):
    estimate: SubjectEstimate

    def method_for(self, level: float, method: Method) -> Method:
        check_choice("method", method, Method)
        self.critical(level)
        if method == "profile" and not isinstance(self.estimate, MixedEstimate):
            raise FitError("A pooled fit's profile would ignore the subjects. Use wald or bootstrap.")
        return "wald" if method == "auto" or not len(self.estimate.problem.free) else method

    def by(self, level: float, method: Method, resamples: int = 1000, seed: int | None = None) -> Wald:
        if (chosen := self.method_for(level, method)) == "bootstrap":
            values = self._resampled(resamples, self.seed if seed is None else seed)
            return Bootstrap(self.estimate, self.refit, level, values)
        kind = Satterthwaite if chosen == "wald" else MixedProfiles
        return self._once((chosen, level), lambda: kind(self.estimate, self.refit, level))

    def _refits(self, resamples: int, seed: int) -> Array:
        return resampled_subjects(self.estimate, self.refit, resamples, seed)

    def deviation_limits(self, level: float) -> dict[str, tuple[float, float]]:
        self.critical(level)
        estimate: Estimate = self.estimate
        if not isinstance(estimate, MixedEstimate):
            return super().deviation_limits(level)
        return self._once(("deviations", level), lambda: deviation_limits(estimate, level))
