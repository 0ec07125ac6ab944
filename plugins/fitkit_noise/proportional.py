"""Scatter in proportion to the curve."""

from math import pi

import numpy as np

from fitkit.plugin import Array, Data, Noise
from fitkit_noise.deviance import deviance_factor

_LARGE_SHAPE = 1e3
"""Beyond it Stirling's series is exact to rounding, and the closed form cancels."""


class Proportional(Noise):
    """Scatter in proportion to the curve. The cost is the gamma deviance, which weights by 1/f^2."""

    name, variance = "proportional", "f^2"
    residual = f"-((y - f)/f)*sqrt({deviance_factor('(y - f)/f', 'y/f')})"
    keeps_sign = is_exponential_family = resamples_residuals = is_guessed = True

    def log_density(self, y: Array, fitted: Array, dispersion: Array) -> Array:
        from scipy.special import gammaln

        shape, ratio = 1 / dispersion, y / fitted
        stirling = np.log(2 * pi / shape) / 2 + 1 / (12 * shape)
        constant = np.where(shape > _LARGE_SHAPE, stirling, gammaln(shape) - shape * np.log(shape) + shape)
        return np.asarray(shape * (np.log(ratio) - (ratio - 1)) - constant - np.log(np.abs(y)))

    def sample(self, fitted: Array, dispersion: Array, random: np.random.Generator) -> Array:
        return np.asarray(
            fitted + np.sqrt(dispersion) * np.abs(fitted) * random.standard_normal(fitted.shape)
        )

    def check(self, data: Data) -> None:
        wrong = data.y * np.median(data.y) <= 0
        self.refuse(data, wrong, "values of one sign, but it is zero or of the other sign")

    def deviation(self, fitted: Array, weights: Array | float = 1.0) -> Array:
        return np.abs(fitted)  # f^2 could overflow
