"""Counts. y is held as a rate or a proportion, and its weight is the exposure or the trials."""

from collections.abc import Callable, Mapping
from math import exp, inf, log

import numpy as np

from fitkit.plugin import LINKS, Array, Data, FitError, Link, Mask, Noise
from fitkit_noise.deviance import deviance_factor

Limits = tuple[Array, Array]
_COUNT_SLACK, _MOST_COUNT_SLACK = 1e-4, 0.01
"""How far a count may be from whole, as a share and at most: instruments export 7 as 7.0001."""
_LARGEST_COUNT, _TINY = 1e15, 1e-300
_LEAST_MEAN = "(1e-8/w)"
"""A mean count of 0 would have infinite weight, so the cost is rounded off into a wall there."""
_MOST_SQUARED = 1e150
"""The square of a larger mean would overflow, and a count of 0 would then cost nothing there."""
_FAR_ABOVE = 100
"""With a mean so far above its count, the negative binomial's two curvatures begin to cancel."""
_LEAST_EXCESS, _MOST_DISPERSION = 1e-6, 1e4
"""The range of the negative binomial: from a variance this share above Poisson's at the largest count."""


def _curvature(y: str, f: str) -> str:
    """Poisson's deviance over (f - y)^2."""
    factor = deviance_factor(f"({f} - {y})/{y}", f"{f}/{y}")
    return f"where({y} > 0, {factor}/{y}, 2/sqrt(min(max({f}, 0), {_MOST_SQUARED})^2 + {_LEAST_MEAN}^2))"


class Counts(Noise):
    scale_is_known = is_discrete = is_exponential_family = True

    def prediction_limits(
        self, fitted: Array, confidence: Limits, scale: float, weights: Array, level: float, t: float
    ) -> Limits:
        """Whole counts, over their weight."""
        fitted = np.clip(fitted, *self.limits)
        low, high = (
            self.quantile((1 + side * level) / 2, fitted, np.abs(limit - fitted) / t, weights, scale)
            / weights
            for side, limit in zip((-1, 1), confidence)
        )
        return low, high

    def quantile(
        self, probability: float, fitted: Array, error: Array, weights: Array, scale: float
    ) -> Array:
        """Of a count whose mean is itself uncertain: a negative binomial of that mean and variance."""
        from scipy.special import betaincc

        mean = fitted * weights
        variance = (scale * self.deviation(fitted, weights)) ** 2 * weights + (error * weights) ** 2
        size = np.clip(mean**2 / np.maximum(variance - mean, 0.0), 1e-9, 1e9 * (1 + mean))
        high = np.where(mean == 0, 0.0, np.ceil(mean + np.sqrt(variance / (1 - probability))))
        found = _least_count(
            lambda count: betaincc(count + 1, size, mean / (size + mean)) >= probability, high
        )
        return np.where(np.isfinite(high) | (probability > 0.5), found, 0.0)


class Poisson(Counts):
    """Counts. With `exposure`, the curve is their rate."""

    name, variance, limits = "poisson", f"max(f, {_LEAST_MEAN})", (0, inf)
    residual = f"(f - y)*sqrt({_curvature('y', 'f')})"
    counted_by, canonical_link, is_convex = "exposure", LINKS["log"], True
    is_guessed = True

    def default_link(self, data: Data) -> Link:
        return LINKS["log"] if data.counted_by else LINKS["identity"]

    def canonical_deviances(self, y: Array, predicted: Array) -> Array:
        return np.asarray(2 * (y * (np.log(y + _TINY) - predicted - 1) + np.exp(predicted)))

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
        if data.root_weights is None and (data.y == np.rint(data.y)).all():
            return
        wrong, need = _is_fractional(_counts(data) if data.counted_by else data.y), "it"
        if wrong.any() and data.root_weights is not None and not data.counted_by:
            wrong, need = _is_fractional(_counts(data)), "it times its weight"
        advice = (
            "Fit the raw counts; for a rate, give the counts and their exposure; "
            "for other values, use noise: proportional or give sigma."
        )
        self.refuse(data, wrong, f"counts, but {need} is not a whole number", advice)


class NegativeBinomial(Poisson):
    """Counts that scatter more than Poisson's: a mean of m has the variance m + dispersion*m^2."""

    is_guessed = False  # any whole numbers that scatter widely would pass for it
    name, variance = "negative_binomial", f"max(f, {_LEAST_MEAN}) + dispersion*w*f^2"
    residual = (
        f"where(f > {_FAR_ABOVE}*(y + S),"
        " sqrt(2*((y + S)*log((f + S)/(y + S)) - where(y > 0, y*log(f/y), 0))),"
        f" (f - y)*sqrt({_curvature('y', 'f')}"
        f" - {deviance_factor('(f - y)/(y + S)', '(f + S)/(y + S)')}/(y + S)))"
    ).replace("S", "1/(dispersion*w)")
    canonical_link, is_convex = None, False  # type: ignore[assignment]
    nuisance: Mapping[str, float] = {"dispersion": 0.1}

    def default_link(self, data: Data) -> Link:
        return LINKS["log"]

    def log_density(self, y: Array, fitted: Array, dispersion: Array) -> Array:
        from scipy.special import betaln, xlogy

        counts, means, size = y / dispersion, fitted / dispersion, 1 / self.nuisance["dispersion"]
        ways = -betaln(counts + 1, size) - np.log(counts + size)
        return np.asarray(ways + xlogy(counts, means / (means + size)) - size * np.log1p(means / size))

    def sample(self, fitted: Array, dispersion: Array, random: np.random.Generator) -> Array:
        excess = self.nuisance["dispersion"]
        return super().sample(fitted * random.gamma(1 / excess, excess, fitted.shape), dispersion, random)

    def estimate(self, data: Data, fitted: Array) -> Mapping[str, float]:
        """By maximum likelihood: where the likelihood's slope in the dispersion is 0."""
        from scipy.optimize import brentq
        from scipy.special import digamma

        counts = _counts(data)
        means = np.maximum(fitted, 0.0) * (1.0 if data.root_weights is None else data.root_weights**2)

        def slope(log_dispersion: float) -> float:
            size = exp(-log_dispersion)
            if size < 1e3:
                steps = digamma(counts + size) - digamma(size) - np.log1p(counts / size)
            else:  # by the asymptotic series, as those cancel
                steps = counts / (2 * size * (counts + size)) + (size**-2 - (counts + size) ** -2.0) / 12
            gap = (counts - means) / (means + size)
            return -float((steps + np.log1p(gap) - gap).sum()) * size**2

        low, high = log(_LEAST_EXCESS / max(counts.max(), 1.0)), log(_MOST_DISPERSION)
        if not slope(low) > 0:
            return {"dispersion": exp(low)}
        return {"dispersion": exp(high if slope(high) > 0 else brentq(slope, low, high, xtol=1e-10))}


class Binomial(Counts):
    """Successes out of `trials`, or a y of 0 and 1. The curve is the probability."""

    name, variance, limits = "binomial", f"max(f*(1 - f), {_LEAST_MEAN})", (0, 1)
    residual = f"(f - y)*sqrt({_curvature('y', 'f')} + {_curvature('(1 - y)', 'q')})"
    counted_by, canonical_link, is_convex = "trials", LINKS["logit"], True

    def default_link(self, data: Data) -> Link:
        return LINKS["logit"]

    def canonical_deviances(self, y: Array, predicted: Array) -> Array:
        halves = np.log1p(np.exp(-np.abs(predicted))) + np.maximum(predicted, 0.0) - y * predicted
        if (y * (1 - y)).any():
            halves += y * np.log(y + _TINY) + (1 - y) * np.log(1 - y + _TINY)
        return np.asarray(2 * halves)

    def log_density(self, y: Array, fitted: Array, dispersion: Array) -> Array:
        from scipy.special import betaln, xlogy

        successes, failures = y / dispersion, (1 - y) / dispersion
        ways = -betaln(successes + 1, failures + 1) - np.log1p(1 / dispersion)
        return np.asarray(ways + xlogy(successes, fitted) + xlogy(failures, 1 - fitted))

    def sample(self, fitted: Array, dispersion: Array, random: np.random.Generator) -> Array:
        trials = np.maximum(np.rint(1 / dispersion), 1).astype(np.int64)
        return np.asarray(random.binomial(trials, np.clip(fitted, 0, 1)) / trials)

    def check(self, data: Data) -> None:
        if data.root_weights is None:
            advice = "For counts of successes, give their `trials`; for other values, set noise: normal."
            self.refuse(data, (data.y != 0) & (data.y != 1), "0 or 1, but it does not", advice)
            return
        self.refuse(data, data.y < 0, "counts, but it is negative")
        self.refuse(data, data.y > 1, "no more than its trials, but it is more")
        wrong = _is_fractional(_counts(data)) | _is_fractional(data.root_weights**2)
        if not data.counted_by:  # an outcome of 0 or 1 may have any weight
            wrong &= (data.y != 0) & (data.y != 1)
        advice = "Give the number of successes, not their proportion or percentage."
        self.refuse(data, wrong, "whole counts out of whole trials, but it does not", advice)

    def confidence_limits(self, fitted: Array, margin: Array) -> Limits:
        """By the logit, but no further than a rate's from either end."""
        inside = np.clip(fitted, 1e-300, 1 - 1e-16)
        reach = margin / (inside * (1 - inside))
        low, high = (LINKS["logit"].mean(LINKS["logit"].of(inside) + side * reach) for side in (-1, 1))
        least = 1 - super().confidence_limits(1 - fitted, margin)[1]
        most = super().confidence_limits(fitted, margin)[1]
        return np.minimum(np.maximum(low, least), fitted), np.maximum(np.minimum(high, most), fitted)

    def quantile(
        self, probability: float, fitted: Array, error: Array, weights: Array, scale: float
    ) -> Array:
        """A binomial with fewer trials, each of more weight, has the variance that the curve's error adds."""
        from scipy.special import betaincc

        added = np.nan_to_num(error**2 / (fitted * (1 - fitted)), nan=0.0)
        worth = np.maximum(1 / (scale**2 / weights + added * (1 - 1 / weights).clip(0)), 1e-9) / weights

        def is_enough(count: Array) -> Mask:
            below = betaincc(
                (count + 0.5) * worth + 0.5, (weights - count - 0.5).clip(0) * worth + 0.5, fitted
            )
            return np.asarray(below >= probability)

        return _least_count(is_enough, np.ceil(weights - _MOST_COUNT_SLACK))


def _counts(data: Data) -> Array:
    return data.y if data.root_weights is None else data.y * data.root_weights**2


def _is_fractional(counts: Array) -> Mask:
    return np.asarray(
        np.abs(counts - np.round(counts)) > np.minimum(_COUNT_SLACK * counts, _MOST_COUNT_SLACK)
    )


def _least_count(is_enough: Callable[[Array], Mask], most: Array) -> Array:
    """By bisection, from 0 to `most`."""
    high = most.copy()
    low = np.where(np.isfinite(high), -1.0, high)
    for _ in range(64):
        if not (is_open := high - low > 1).any():
            break
        middle = np.ceil((low + high) / 2)
        enough = is_enough(middle)
        low, high = np.where(is_open & ~enough, middle, low), np.where(is_open & enough, middle, high)
    return np.abs(high)
