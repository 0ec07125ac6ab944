"""Links: the scale on which a curve is drawn, such as the logit of a probability.

A curve's `predict` gives the linear predictor on that scale. The mean of y follows by the link's inverse.
"""

from math import inf, log, pi, sqrt
from typing import Any, ClassVar, Literal

import numpy as np

from fitkit.arrays import Array
from fitkit.core.distributions import special

LinkName = Literal["identity", "log", "logit", "probit", "cloglog"]
_FURTHEST = 300
"""A logit beyond which the square of its exponential would overflow."""
_FURTHEST_PROBIT, _HIGHEST_CLOGLOG = sqrt(2 * _FURTHEST), log(_FURTHEST)
"""Where the other links come about as near to 0 or 1."""
_MOST_LOG_HAZARD = 100.0
"""The square of a higher hazard would make up for the least weight that a logit gives."""


class Link:
    """The identity: the curve is the mean."""

    name: ClassVar[str] = "identity"
    inverse: ClassVar[str] = "f"
    """The mean, as a formula in the curve `f`."""
    complement: ClassVar[str] = "1 - f"
    """One minus the mean, without cancellation."""
    limits: ClassVar[tuple[float, float]] = (-inf, inf)
    """What the mean can be."""
    counted_by: ClassVar[str] = ""
    """As `Noise.counted_by`, for the noise that this link implies where none is named."""
    is_identity: ClassVar[bool] = True
    needs_log_odds: ClassVar[bool] = False
    """Whether its mean is a probability, and its curve is not the log odds itself."""

    def mean(self, predicted: Array) -> Array:
        return predicted

    def of(self, means: Array) -> Array:
        return means

    def slope(self, predicted: Array, means: Array) -> Any:
        """The derivative of the mean by the curve's height."""
        return 1.0

    def log_odds(self, predicted: Array) -> tuple[Array, Array]:
        """If it `needs_log_odds`: the mean's logit and its derivative, also where the mean rounds to 1."""
        raise NotImplementedError

    def log_odds_bend(self, predicted: Array, slopes: Array) -> Array:
        """The second derivative of `log_odds`, given the first."""
        raise NotImplementedError

    def written(self, name: str) -> str:
        return name if self.is_identity else f"{self.name}({name})"


class Log(Link):
    name, inverse, complement, limits, is_identity = "log", "exp(f)", "1 - exp(f)", (0, inf), False

    def mean(self, predicted: Array) -> Array:
        with np.errstate(over="ignore"):
            return np.exp(predicted)

    def of(self, means: Array) -> Array:
        return np.log(means)

    def slope(self, predicted: Array, means: Array) -> Array:
        return means


class Logit(Link):
    name, limits, counted_by, is_identity = "logit", (0, 1), "trials", False
    inverse = f"1/(1 + exp(-max(f, -{_FURTHEST})))"
    complement = f"1/(1 + exp(min(f, {_FURTHEST})))"

    def mean(self, predicted: Array) -> Array:
        return np.asarray(1 / (1 + np.exp(np.minimum(-predicted, _FURTHEST))))

    def of(self, means: Array) -> Array:
        return np.log(means / (1 - means))

    def slope(self, predicted: Array, means: Array) -> Array:
        return np.asarray(means / (1 + np.exp(np.minimum(predicted, _FURTHEST))))


class Probit(Link):
    """The normal quantile of a probability."""

    name, limits, counted_by, is_identity, needs_log_odds = "probit", (0, 1), "trials", False, True
    inverse = f"ndtr(max(f, -{_FURTHEST_PROBIT}))"
    complement = f"ndtr(-min(f, {_FURTHEST_PROBIT}))"

    def mean(self, predicted: Array) -> Array:
        return np.asarray(special().ndtr(np.maximum(predicted, -_FURTHEST_PROBIT)))

    def of(self, means: Array) -> Array:
        return np.asarray(special().ndtri(means))

    def slope(self, predicted: Array, means: Array) -> Array:
        return np.asarray(np.exp(-(np.minimum(np.abs(predicted), _FURTHEST_PROBIT) ** 2) / 2) / sqrt(2 * pi))

    def log_odds(self, predicted: Array) -> tuple[Array, Array]:
        scaled_tail = special().erfcx(np.abs(predicted) / sqrt(2)) / 2
        log_tail = np.log(scaled_tail) - predicted**2 / 2
        rest = -np.expm1(log_tail)
        return np.copysign(np.log(rest) - log_tail, predicted), 1 / (sqrt(2 * pi) * scaled_tail * rest)

    def log_odds_bend(self, predicted: Array, slopes: Array) -> Array:
        return np.asarray(slopes * (slopes * special().erf(predicted / sqrt(2)) - predicted))


class ComplementaryLogLog(Link):
    """log(-log(1 - p)): the log of the hazard under which an event has the probability p."""

    name, limits, counted_by, is_identity, needs_log_odds = "cloglog", (0, 1), "trials", False, True
    inverse = f"-expm1(-exp(min(max(f, -{_FURTHEST}), {_HIGHEST_CLOGLOG})))"
    complement = f"exp(-exp(min(f, {_HIGHEST_CLOGLOG})))"

    def mean(self, predicted: Array) -> Array:
        return np.asarray(-np.expm1(-np.exp(np.clip(predicted, -_FURTHEST, _HIGHEST_CLOGLOG))))

    def of(self, means: Array) -> Array:
        return np.log(-np.log1p(-means))

    def slope(self, predicted: Array, means: Array) -> Array:
        held = np.clip(predicted, -_FURTHEST, _HIGHEST_CLOGLOG)
        return np.asarray(np.exp(held - np.exp(held)))

    def log_odds(self, predicted: Array) -> tuple[Array, Array]:
        hazard = np.exp(np.clip(predicted, -_FURTHEST, _MOST_LOG_HAZARD))
        means = -np.expm1(-hazard)
        return np.where(predicted < -_FURTHEST, predicted, hazard + np.log(means)), hazard / means

    def log_odds_bend(self, predicted: Array, slopes: Array) -> Array:
        return np.asarray(slopes * (1 - slopes * np.exp(-np.exp(np.minimum(predicted, _MOST_LOG_HAZARD)))))


IDENTITY, LOG, LOGIT = Link(), Log(), Logit()
LINKS = {link.name: link for link in (IDENTITY, LOG, LOGIT, Probit(), ComplementaryLogLog())}
