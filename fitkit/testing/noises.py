"""The checks of a noise model: its two formulas, its density and its sampler must be of one distribution."""

from functools import partial
from typing import Any

import numpy as np

from fitkit.arrays import Array
from fitkit.core.noise import Noise, parsed
from fitkit.registry import registry
from fitkit.testing.checks import Check, Outcome, agree, require, require_all

_DRAWS = 40_000
_STANDARD_ERRORS = 5
_STEP = 1e-4
"""Of a difference, in standard deviations."""
_WEIGHT = 50.0
"""Whole, as it may be a number of trials; and large, so that the scatter is small and nearly normal."""


def noise_checks(noise: str | type[Noise]) -> list[Check]:
    """The checks for a noise model, given by its name or as a class."""
    cls = registry().find("noise", noise) if isinstance(noise, str) else noise
    checks = (residual_matches_the_density, samples_match_the_variance, describes_itself)
    return [Check(check.__name__, partial(check, cls())) for check in checks]


def check_noise(noise: str | type[Noise]) -> list[Outcome]:
    """Run `noise_checks`, and raise an AssertionError that names each failure."""
    __tracebackhide__ = True
    return require_all(noise_checks(noise))


def _draws(noise: Noise, count: int) -> tuple[Array, Array, Array]:
    """The curve, the dispersion and y, at each of three heights within the noise's limits."""
    low, high = noise.limits
    low = max(low, min(0.0, high - 4))
    fitted = np.repeat(low + min(high - low, 4) * np.array([0.2, 0.45, 0.7]), count)
    dispersion = np.full(len(fitted), (1.0 if noise.scale_is_known else 0.5) / _WEIGHT)
    y = noise.sample(fitted.copy(), dispersion.copy(), np.random.default_rng(0))
    require(np.shape(y) == fitted.shape, "sample must return a y for each entry of `fitted`.")
    return fitted, dispersion, y


def residual_matches_the_density(noise: Noise) -> None:
    fitted, dispersion, y = _draws(noise, 20)
    known: dict[str, Any] = {"f": fitted, "q": 1 - fitted, "y": y, "w": _WEIGHT, **noise.nuisance}
    residuals = np.asarray(parsed(noise.residual).evaluate(known))
    fall = noise.log_density(y, y, dispersion) - noise.log_density(y, fitted, dispersion)
    require(
        agree(residuals**2, 2 * dispersion * fall, 1e-6),
        "The square of residual is not 2*dispersion times the fall in log_density from f = y.",
    )
    require((residuals * (fitted - y) >= 0).all(), "residual must have the sign of f - y.")


def samples_match_the_variance(noise: Noise) -> None:
    """By the slope of the log density in f, since the curve need not be the mean: it may be the median."""
    fitted, dispersion, y = _draws(noise, _DRAWS)
    step = _STEP * noise.deviation(fitted, _WEIGHT) * np.sqrt(dispersion)
    rise = noise.log_density(y, fitted + step, dispersion) - noise.log_density(y, fitted - step, dispersion)
    for scores in np.split(rise / (2 * _STEP), 3):
        for moment, excess in (("mean", scores), ("variance", scores**2 - 1)):
            require(
                abs(excess.mean()) <= _STANDARD_ERRORS * excess.std() / np.sqrt(_DRAWS),
                f"The {moment} of what sample draws is not that which log_density and `variance` imply.",
            )


def describes_itself(noise: Noise) -> None:
    require(type(noise).__doc__, "The class needs a docstring: it is the help text.")
