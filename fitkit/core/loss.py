"""How a residual counts: least squares, and the losses that resist outliers."""

from dataclasses import dataclass
from math import isnan, nan, pi, sqrt
from statistics import NormalDist
from typing import ClassVar, Literal

import numpy as np

from fitkit.arrays import Array
from fitkit.core.least_absolute import least_absolute, least_maximum

LossName = Literal["squared", "absolute", "huber", "cauchy", "maximum"]

_NORMAL = NormalDist()
_QUARTILE = _NORMAL.inv_cdf(0.75)


def robust_scale(residuals: Array, parameters: float) -> float:
    """The median absolute residual, as a normal standard deviation.

    A fit can bring as many residuals to zero as it has parameters, so the smallest are left out.
    """
    left_out = min(max(int(parameters) - 1, 0), len(residuals) - 1)
    sizes = np.sort(np.abs(residuals))[left_out:]
    median = float(sizes[(len(sizes) - 1) // 2]) / 2 + float(sizes[len(sizes) // 2]) / 2
    return nan if isnan(sizes[-1]) else median / _QUARTILE


@dataclass(frozen=True)
class Loss:
    """Least squares. Each other loss changes the residuals whose squares are summed."""

    name: ClassVar[str] = "squared"
    residual: ClassVar[str] = "r"
    """The changed residual, as a formula in the plain one, `r`, and the threshold, `c`."""
    is_robust: ClassVar[bool] = False
    """True of all but least squares, whose likelihood and errors they lack."""
    is_worst_case: ClassVar[bool] = False
    """True if only the largest residual counts, so that the cost is no sum over the points."""
    is_smooth: ClassVar[bool] = True
    """False if the cost has a corner wherever a residual is 0, so that it needs a linear program."""
    is_convex: ClassVar[bool] = True
    has_scale: ClassVar[bool] = False
    tuning: ClassVar[float] = 1.0
    """The threshold in standard deviations."""
    efficiency: ClassVar[float] = 1.0
    """Under normal noise, beside least squares."""

    scale: float = 1.0
    """The robust standard deviation of the weighted residuals, if the loss `has_scale`."""

    @property
    def threshold(self) -> float:
        return self.tuning * self.scale

    def weights(self, residuals: Array, parameters: float) -> Array:
        """Each point's weight in the fit, against 1 for a point near the curve."""
        return np.ones(len(residuals))

    def smoothed(self, residuals: Array, share: float) -> "Loss":
        """If it has a corner, Huber's loss with its threshold at a share of the median residual."""
        if self.is_smooth:
            return self
        least = 1e-9 * float(np.abs(residuals).sum()) / len(residuals) + 1e-300
        return Huber((share * _QUARTILE * robust_scale(residuals, 0) + least) / Huber.tuning)

    def scores(self, residuals: Array) -> Array:
        """Half the slope of each point's cost: psi, in the textbooks of robust fitting."""
        return residuals * self.weights(residuals, 0) if self.is_robust else residuals

    def variance(self, residuals: Array, dof: float) -> float:
        """What stands for the noise's variance in the covariance."""
        return float(residuals @ residuals) / dof

    def cost_unit(self, residuals: Array, variance: float) -> float:
        """The rise in cost at one standard error."""
        return variance

    def total(self, residuals: Array) -> float:
        """The cost of these plain residuals, for a loss that is not smooth."""
        raise NotImplementedError

    def best_step(self, jacobian: Array, residuals: Array, lower: Array, upper: Array) -> Array:
        """The step within bounds with the least `total` of residuals + jacobian @ step."""
        raise NotImplementedError


class Huber(Loss):
    # Each side apart, as the interpreter computes `sign` one point at a time.
    name, residual = "huber", "where(r > c, sqrt(c*(2*r - c)), where(r < -c, -sqrt(c*(-2*r - c)), r))"
    is_robust = has_scale = True
    tuning, efficiency = 1.345, 0.95

    def _distances(self, residuals: Array) -> Array:
        with np.errstate(all="ignore"):
            return np.where(residuals == 0, 0.0, np.abs(residuals) / self.threshold)

    def weights(self, residuals: Array, parameters: float) -> Array:
        return 1 / np.maximum(self._distances(residuals), 1)

    def _curvatures(self, weights: Array) -> Array:
        """The loss's second derivative at each point, against 1 for least squares."""
        return np.asarray(weights == 1, dtype=np.float64)

    def variance(self, residuals: Array, dof: float) -> float:
        weights = self.weights(residuals, 0)
        scores, curvatures = weights * residuals, self._curvatures(weights)
        if (mean := float(curvatures.sum()) / len(scores)) <= 0:
            return nan
        # Huber's correction for few points.
        correction = 1 + (1 - dof / len(scores)) * (curvatures @ curvatures / len(scores) / mean**2 - 1)
        return float(correction**2 * (scores @ scores) / dof / mean**2)

    def cost_unit(self, residuals: Array, variance: float) -> float:
        curvature = float(self._curvatures(self.weights(residuals, 0)).mean())
        return variance * curvature if curvature > 0 else nan


class Cauchy(Huber):
    name, residual = "cauchy", "r*sqrt(where((r/c)^2 < 1e-8, 1 - (r/c)^2/2, log1p((r/c)^2)/(r/c)^2))"
    is_convex = False
    tuning = 2.385

    def weights(self, residuals: Array, parameters: float) -> Array:
        with np.errstate(all="ignore"):
            return 1 / (1 + self._distances(residuals) ** 2)

    def _curvatures(self, weights: Array) -> Array:
        return weights * (2 * weights - 1)


class Absolute(Loss):
    name, residual = "absolute", "sign(r)*sqrt(abs(r))"
    is_robust, is_smooth = True, False
    efficiency = 2 / pi

    def weights(self, residuals: Array, parameters: float) -> Array:
        """Its own are infinite on the curve, so Huber's stand in."""
        return Huber(robust_scale(residuals, parameters)).weights(residuals, parameters)

    def scores(self, residuals: Array) -> Array:
        return np.asarray(
            np.sign(residuals) * (np.abs(residuals) > 1e-8 * np.abs(residuals).mean(-1)[..., None])
        )

    def variance(self, residuals: Array, dof: float) -> float:
        """1 / (2 * density at 0)^2, with the density from quantiles at Hall and Sheather's bandwidth."""
        residuals = residuals[np.argsort(np.abs(residuals))[int(len(residuals) - dof) :]]
        half_width = min((_NORMAL.inv_cdf(0.975) ** 2 * 1.5 / (2 * pi) / len(residuals)) ** (1 / 3), 0.35)
        low, high = np.quantile(residuals, [0.5 - half_width, 0.5 + half_width], method="median_unbiased")
        if (
            high - low <= 1e-9 * np.abs(residuals).mean()
        ):  # a single residual, or many ties, as in rounded data
            return float(np.mean(residuals**2)) * pi / 2
        # Not high - low over the width, which is a tenth too large even for normal noise.
        return float((high - low) / (2 * _NORMAL.inv_cdf(0.5 + half_width))) ** 2 * pi / 2

    def cost_unit(self, residuals: Array, variance: float) -> float:
        return sqrt(variance) / 2

    def total(self, residuals: Array) -> float:
        return float(np.abs(residuals).sum())

    def best_step(self, jacobian: Array, residuals: Array, lower: Array, upper: Array) -> Array:
        return least_absolute(jacobian, residuals, lower, upper)


class Maximum(Loss):
    """Its estimates rest on a few extreme points, and have no standard errors."""

    name, residual = "maximum", Absolute.residual
    is_robust, is_worst_case, is_smooth = True, True, False
    efficiency = nan

    def variance(self, residuals: Array, dof: float) -> float:
        return nan

    def total(self, residuals: Array) -> float:
        return float(np.abs(residuals).max())

    def best_step(self, jacobian: Array, residuals: Array, lower: Array, upper: Array) -> Array:
        return least_maximum(jacobian, residuals, lower, upper)


LOSSES = {loss.name: loss for loss in (Loss, Absolute, Huber, Cauchy, Maximum)}
SQUARED = Loss()
