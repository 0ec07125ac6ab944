"""The built-in noise models."""

from math import inf, pi

import numpy as np

from fitkit.plugin import Array, Data, FitError, Mask, Noise, Normal, SerialNormal, hookimpl

_COUNT_SLACK, _MOST_COUNT_SLACK = 1e-4, 0.01
"""How far a count may be from whole, as a share and at most: instruments export 7 as 7.0001."""
_LARGEST_COUNT = 1e15
_LEAST_MEAN = 1e-8
"""A mean count of 0 would have infinite weight, so the cost is rounded off into a wall there."""
_LARGE_SHAPE = 1e3
"""Beyond it Stirling's series is exact to rounding, and the closed form cancels."""


def _deviance_factor(u: str, ratio: str) -> str:
    """2*(u - log(ratio))/u^2 for ratio = 1 + u, by its series where the closed form cancels."""
    series = "1 - u*(2/3 - u*(1/2 - u*(2/5 - u*(1/3 - u*(2/7 - u*(1/4 - u*2/9))))))"
    return f"where(abs(u) < 0.01, {series}, 2*(u - log({ratio}))/u^2)".replace("u", f"({u})")


class Poisson(Noise):
    """Counts. With weights, y is a rate and its weight the exposure."""

    name, variance, limits = "poisson", f"max(f, {_LEAST_MEAN})", (0, inf)
    residual = (
        f"where(y > 0, ((f - y)/y)*sqrt(y*{_deviance_factor('(f - y)/y', 'f/y')}),"
        f" f*sqrt(2/(max(f, 0) + {_LEAST_MEAN})))"
    )
    scale_is_known = is_discrete = is_convex = True
    counted_by = "exposure"

    def log_density(self, y: Array, fitted: Array, dispersion: Array) -> Array:
        from scipy.special import gammaln, xlogy

        counts, means = y / dispersion, fitted / dispersion
        return np.asarray(xlogy(counts, means) - means - gammaln(counts + 1))

    def sample(self, fitted: Array, dispersion: Array, random: np.random.Generator) -> Array:
        if (fitted / dispersion).max() > _LARGEST_COUNT:
            raise FitError(f"Counts need a curve between 0 and {_LARGEST_COUNT:g}.")
        return np.asarray(random.poisson(np.maximum(fitted, 0.0) / dispersion) * dispersion)

    def check(self, data: Data) -> None:
        self.refuse(data, data.y < 0, "counts, but it is negative")
        wrong, need = _is_fractional(data.y), "counts, but it is not a whole number"
        if wrong.any() and data.root_weights is not None:
            wrong = _is_fractional(data.y * data.root_weights**2)
            need = "counts, but it times its weight is not a whole number"
        advice = (
            "Fit the raw counts; for a rate, give the exposure as weights; "
            "for other values, use noise: proportional or give sigma."
        )
        self.refuse(data, wrong, need, advice)

    def prediction_limits(
        self,
        fitted: Array,
        confidence: tuple[Array, Array],
        scale: float,
        weights: Array,
        level: float,
        t: float,
    ) -> tuple[Array, Array]:
        mean = np.maximum(fitted, 0.0) * weights
        low, high = (
            _count_quantile((1 + side * level) / 2, mean, np.abs(limit - fitted) / t * weights) / weights
            for side, limit in zip((-1, 1), confidence)
        )
        return low, high


def _is_fractional(counts: Array) -> Mask:
    return np.asarray(
        np.abs(counts - np.round(counts)) > np.minimum(_COUNT_SLACK * counts, _MOST_COUNT_SLACK)
    )


def _count_quantile(probability: float, mean: Array, error: Array) -> Array:
    """Of a count whose mean is itself uncertain: a negative binomial, searched by bisection."""
    from scipy.special import betaincc

    size = np.clip((mean / error) ** 2, 1e-9, 1e9 * (1 + mean))
    low, high = np.full(len(mean), -1.0), np.ceil(mean + np.sqrt((mean + error**2) / (1 - probability)))
    settled = ~np.isfinite(high) | (mean == 0)
    low[settled] = high[settled] = np.where(mean == 0, 0.0, high if probability > 0.5 else 0 * mean)[settled]
    for _ in range(64):
        if not (high - low > 1).any():
            break
        middle = np.ceil((low + high) / 2)
        enough = betaincc(middle + 1, size, mean / (size + mean)) >= probability
        low, high = np.where(enough | settled, low, middle), np.where(enough & ~settled, middle, high)
    return np.abs(high)


class Proportional(Noise):
    """Scatter in proportion to the curve. The cost is the gamma deviance, which weights by 1/f^2."""

    name, variance = "proportional", "f^2"
    residual = f"-((y - f)/f)*sqrt({_deviance_factor('(y - f)/f', 'y/f')})"
    keeps_sign = resamples_residuals = True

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


@hookimpl
def fitkit_noises() -> list[type[Noise]]:
    return [Normal, Poisson, Proportional, SerialNormal]
