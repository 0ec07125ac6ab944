"""The Noise contract: how a measurement scatters around the curve."""

from collections.abc import Mapping
from copy import copy
from functools import lru_cache
from math import e, exp, inf, log, pi
from typing import Any, ClassVar, Self

import numpy as np

from fitkit.arrays import Array, Mask
from fitkit.core.covariance import AR1, INDEPENDENT, Covariance
from fitkit.core.link import IDENTITY, Link
from fitkit.data.columns import Data
from fitkit.errors import FitError, listing, named_rows
from fitkit.formula import Formula, parse
from fitkit.lazy import FrozenDict
from fitkit.registry import Extension

Limits = tuple[Array, Array]
_DISPERSION_STEPS, _DISPERSION_PROBE = 4, 1e-3
"""Newton's steps in the dispersion's logarithm, from a start that is exact for normal noise."""


class Noise(Extension):
    """Set `name`, `residual` and `variance`, and supply `log_density` and `sample`.

    A point's `dispersion` is the noise's own over the point's weight: the variance, for normal noise.
    """

    role = "noise"
    residual: ClassVar[str] = ""
    """A formula in the curve `f` and the data `y`, with the sign of f - y, whose square is the deviance.

    It may use `q` for 1 - f, which a link supplies without cancellation.
    """
    variance: ClassVar[str] = "1"
    """A formula in `f`: 1/Fisher's information at a dispersion of 1. Both formulas may use the weight `w`."""
    limits: ClassVar[tuple[float, float]] = (-inf, inf)
    """What y and the curve can be."""
    scale_is_known: ClassVar[bool] = False
    """Whether the dispersion is 1, so that errors are not rescaled by the scatter."""
    is_discrete: ClassVar[bool] = False
    """Whether y times its weight is a count. Probabilities cannot be ranked against densities."""
    counted_by: ClassVar[str] = ""
    """`trials` or `exposure`, if its weights are these. The first built-in for each is implied by them."""
    is_additive: ClassVar[bool] = False
    """Whether the residual is f - y, which leaves a linear curve a linear problem."""
    is_convex: ClassVar[bool] = False
    """Whether the deviance is convex in the curve, so that a linear curve has one minimum."""
    is_exponential_family: ClassVar[bool] = False
    """Whether the deviance's slope is 2(f - y)/variance, so that Fisher scoring can minimise it."""
    canonical_link: ClassVar[Link | None] = None
    """The link under which the mean's slope is the variance."""
    resamples_residuals: ClassVar[bool] = False
    """Whether the bootstrap may draw from the residuals, and not from `sample`."""
    is_guessed: ClassVar[bool] = False
    """Whether it is tried when no model is named and the scatter is uneven."""
    covariance: ClassVar[Covariance] = INDEPENDENT
    nuisance: Mapping[str, float] = FrozenDict()
    """Further values that the formulas use, with their starts. `estimate` finds them."""

    def __init__(self) -> None:
        """A noise has no options, which spares each fit the building of their class."""
        for member, text, own in (("residual", self.residual, "fqyw"), ("variance", self.variance, "fw")):
            allowed = [*own, *self.nuisance]
            if not text or not set(parsed(text).names) <= set(allowed):
                raise FitError(
                    f"{type(self).__name__}.{member} must be a formula in {listing(allowed)}, not {text!r}."
                )

    def log_density(self, y: Array, fitted: Array, dispersion: Array) -> Array:
        raise NotImplementedError(f"{type(self).__name__} must define log_density.")

    def sample(self, fitted: Array, dispersion: Array, random: np.random.Generator) -> Array:
        """A y for each entry of `fitted`. `dispersion` has the same shape."""
        raise NotImplementedError(f"{type(self).__name__} must define sample.")

    def estimate(self, data: Data, fitted: Array) -> Mapping[str, float]:
        """The `nuisance` values that suit a fitted curve. Fitting and this take turns until they settle."""
        return self.nuisance

    def canonical_deviances(self, y: Array, predicted: Array) -> Array:
        """With a `canonical_link`: the squared residuals at a weight of 1, in a form that is quick."""
        raise NotImplementedError(f"{type(self).__name__} must define canonical_deviances.")

    def default_link(self, data: Data) -> Link:
        """For a model that takes a link, where the user names none."""
        return IDENTITY

    def check(self, data: Data) -> None:
        """Raise FitError for data that this noise cannot have produced."""
        low, high = self.limits
        if self.is_discrete:
            self.refuse(
                data, (data.y < low) | (data.y > high), f"values from {low:g} to {high:g}, but it does not"
            )
        else:
            self.refuse(
                data,
                (data.y <= low) | (data.y >= high),
                f"values between {low:g} and {high:g}, but it does not",
            )

    def refuse(self, data: Data, is_wrong: Mask, need: str, advice: str = "") -> None:
        if is_wrong.any():
            rows = named_rows(data.row_numbers[is_wrong].tolist())
            raise FitError(
                f"noise: {self.name} needs {data.y_name} to hold {need} in data {rows}. {advice}".strip()
            )

    # What follows is derived from the above, and is overridden only for accuracy or speed.

    @property
    def keeps_sign(self) -> bool:
        """Whether the curve must have the sign of the data."""
        return self.limits[0] == 0

    def with_nuisance(self, values: Mapping[str, float]) -> Self:
        changed = copy(self)
        changed.nuisance = FrozenDict({name: float(values[name]) for name in self.nuisance})
        return changed

    def deviation(self, fitted: Array, weights: Array | float = 1.0) -> Array:
        """How the standard deviation follows the curve."""
        known: dict[str, Any] = {"f": fitted, "w": weights, **self.nuisance}
        return np.sqrt(np.broadcast_to(parsed(self.variance).evaluate(known), np.shape(fitted)))

    def deviance(self, data: Data, cost: float) -> float:
        """-2 log likelihood of independent points with this sum of squared residuals."""
        spread = np.ones(1) if data.root_weights is None else data.root_weights**-2.0

        def at(log_dispersion: float) -> float:
            saturated = self.log_density(data.y, data.y, exp(log_dispersion) * spread)
            return cost * exp(-log_dispersion) - 2 * float(saturated.sum())

        if self.scale_is_known:
            return at(0.0)
        best = log(cost / data.n)
        for _ in range(_DISPERSION_STEPS):
            below, here, above = (at(best + side * _DISPERSION_PROBE) for side in (-1, 0, 1))
            step = _DISPERSION_PROBE * (below - above) / 2 / (below - 2 * here + above)
            if not 1e-6 < abs(step) < inf:
                return here
            best += max(-1.0, min(step, 1.0))
        return at(best)

    def confidence_limits(self, fitted: Array, margin: Array) -> Limits:
        """For a nonlinear curve, from its tangent's. One that keeps its sign goes by the logarithm."""
        if not self.keeps_sign:
            return fitted - margin, fitted + margin
        relative = margin / np.abs(fitted)
        inner = np.where(fitted == 0, 0.0, fitted * np.exp(-relative))
        # Linearly again where the exponential would explode.
        outer = np.where(relative < 1, fitted * np.exp(relative), np.where(fitted < 0, -e, e) * margin)
        return np.minimum(inner, outer), np.maximum(inner, outer)

    def prediction_limits(
        self, fitted: Array, confidence: Limits, scale: float, weights: Array, level: float, t: float
    ) -> Limits:
        """For a new measurement. `scale` is the root of the dispersion, and `t` the quantile of `level`."""
        margin = t * scale * self.deviation(fitted, weights) / np.sqrt(weights)
        low, high = (np.hypot(limit - fitted, margin) for limit in confidence)
        return np.maximum(fitted - low, self.limits[0]), np.minimum(fitted + high, self.limits[1])


class Normal(Noise):
    """Independent scatter of one size, or as sigma or the weights say."""

    name, residual = "normal", "f - y"
    is_additive = is_convex = is_exponential_family = resamples_residuals = True

    def log_density(self, y: Array, fitted: Array, dispersion: Array) -> Array:
        return -((y - fitted) ** 2 / dispersion + np.log(2 * pi * dispersion)) / 2

    def sample(self, fitted: Array, dispersion: Array, random: np.random.Generator) -> Array:
        return fitted + np.sqrt(dispersion) * random.standard_normal(fitted.shape)

    def check(self, data: Data) -> None:
        pass

    def deviation(self, fitted: Array, weights: Array | float = 1.0) -> Array:
        return np.ones_like(fitted)

    def deviance(self, data: Data, cost: float) -> float:
        """Chi-square alone if sigma is known."""
        if data.has_sigma:
            return cost
        stretch = 0.0 if data.root_weights is None else -2 * float(np.log(data.root_weights).sum())
        return data.n * (log(2 * pi * cost / data.n) + 1) + stretch


class SerialNormal(Normal):
    """Normal scatter in which each point resembles the one before it."""

    name, covariance = "ar1", AR1()


@lru_cache(maxsize=256)
def parsed(text: str) -> Formula:
    return parse(text)


NORMAL = Normal()
