"""Links: the scale on which a curve is drawn, such as the logit of a probability.

A curve's `predict` gives the linear predictor on that scale. The mean of y follows by the link's inverse.
"""

from math import inf
from typing import Any, ClassVar, Literal

import numpy as np

from fitkit.arrays import Array

LinkName = Literal["identity", "log", "logit"]
_FURTHEST = 300
"""A logit beyond which the square of its exponential would overflow."""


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

    def mean(self, predicted: Array) -> Array:
        return predicted

    def of(self, means: Array) -> Array:
        return means

    def slope(self, predicted: Array, means: Array) -> Any:
        """The derivative of the mean by the curve's height."""
        return 1.0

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


IDENTITY, LOG, LOGIT = Link(), Log(), Logit()
LINKS = {link.name: link for link in (IDENTITY, LOG, LOGIT)}
