"""The noise that a fit's residuals show, where it is clearly not what the fit assumed."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from math import sqrt

import numpy as np

from fitkit.arrays import Array
from fitkit.core.noise import Noise
from fitkit.data.columns import Data
from fitkit.inference.distributions import special
from fitkit.inference.serial_correlation import SerialNoise, clearest_order, orders, orthonormal, series_along
from fitkit.inference.variance_function import Points, VarianceFunction, VarianceSearch, Weighted

FALSE_ALARMS = 0.015
"""The share of fits with plain noise in which the tests together may find something."""
_CORRELATION_SHARE = 0.55
"""Of those. Uneven scatter has the rest."""
_LIKELY, _FIRST_PRICE, _PRICE = 0.05, 5.0, 6.0
"""Once the assumed noise is refuted, less evidence will do: a p value, and falls in the deviance."""
_OVERSTATED = 3.0
"""A variance so many times that of the residuals is more than a few means give by chance."""
_FEW_POINTS = 100
"""With more, a correlation that matters is clear, so that p value falls."""


@dataclass(frozen=True, eq=False)
class ResidualNoise:
    """Relative to the weights and the noise model of the fit."""

    scale: float
    """The variance of the independent parts."""
    dof: float
    """Of the scale."""
    tail_factor: float
    uneven: VarianceFunction | None
    series: SerialNoise | None

    def variance_at(self, points: Points) -> Array:
        variances = self.uneven.at(points) if self.uneven else np.ones(len(points.fitted))
        return variances * (self.scale * (self.series.variance if self.series else 1.0))

    def covariance(self, rows: Array, points: Points) -> Array:
        """Of the sums that `rows` make of the noise. A series needs all its points at once."""
        rows = rows * np.sqrt(self.uneven.at(points)) if self.uneven else rows
        rows = self.series.loadings(rows) if self.series else rows
        return np.asarray(rows @ rows.T * self.scale)

    def nudged(self, step: float) -> Iterator["ResidualNoise"]:
        """With each estimated value but the scale in turn moved by `step` standard errors."""
        for uneven in self.uneven.nudged(step * sqrt(self.tail_factor)) if self.uneven else ():
            yield replace(self, uneven=uneven)
        for series in self.series.nudged(step) if self.series else ():
            yield replace(self, series=series)


def residual_noise(
    data: Data,
    fitted: Array,
    rows: Array,
    reweighted: Callable[[Array], Array],
    is_overdispersed: bool = False,
) -> ResidualNoise | None:
    """None unless a test of correlation or evenness refutes the assumed noise, or counts already have.

    `rows` are orthonormal derivatives and then the standardized residuals. Where they lack the derivatives,
    `reweighted` gives the residuals that a fit under some variances would leave.
    The excess scatter of counts nearly always grows with their mean, so that needs no proof.
    """
    search, neighbours = VarianceSearch(data, fitted, len(rows) - 1), orders(data)
    is_serial = clearest_order(rows, neighbours)[1] < FALSE_ALARMS * _CORRELATION_SHARE
    is_uneven = not is_serial and search.is_shown(rows, FALSE_ALARMS * (1 - _CORRELATION_SHARE))
    if not (is_overdispersed or is_serial or is_uneven):
        return None

    # Either fault can pass for the other, so each is estimated with the other taken out.
    points, dof = Points(data.x, fitted, data.root_weights), data.n - len(rows) + 1

    def evened(uneven: VarianceFunction | None) -> Array:
        return rows / np.sqrt(uneven.at(points)) if uneven else rows

    def noise_of(uneven: VarianceFunction | None, series: SerialNoise | None) -> ResidualNoise:
        left = Weighted(series.whiten(evened(uneven)) if series else evened(uneven), np.zeros(data.n))
        return ResidualNoise(left.rss / dof, dof / left.tail_factor, left.tail_factor, uneven, series)

    uneven = search.best(rows, _PRICE, 0.0 if is_uneven else _FIRST_PRICE, is_overdispersed)
    if uneven and len(rows) == 1:  # where the scatter is small, the fit's own error would pass for a drift
        rows = reweighted(uneven.at(points))[None]
    order, p_value = clearest_order(orthonormal(evened(uneven)), neighbours)
    if order is None or not p_value < max(_LIKELY * min(_FEW_POINTS / data.n, 1.0), FALSE_ALARMS / 2):
        return noise_of(uneven, None) if is_overdispersed or uneven else None
    within = search.best(
        series_along(order, evened(uneven)).whiten(rows), _PRICE, _FIRST_PRICE, is_overdispersed
    )
    # The misses of means need not follow the scatter within them. Scaled by it, they can come out huge.
    most = _OVERSTATED * (rows[-1] @ rows[-1]) / dof
    for variances in (within, uneven, None):
        noise = noise_of(variances, series_along(order, evened(variances)))
        if not order.has_few_means or noise.variance_at(points).mean() <= most:
            break
    return noise


def excess_of_counts(noise: Noise, data: Data, fitted: Array, residuals: Array, spare: float) -> float:
    """The p value of overdispersion, by Farrington's form of Pearson's chi-square.

    It takes out what a count's skewness adds to its square, after which 0/1 data have nothing left to show.
    `spare` is the share of the variance that the fit leaves in the residuals.
    """
    weights = np.ones(1) if data.root_weights is None else data.root_weights**2
    step = np.minimum(fitted - noise.limits[0], noise.limits[1] - fitted).clip(max=np.abs(fitted) + 1) / 2
    below, here, above = (noise.deviation(fitted + side * step, weights) ** 2 for side in (-1, 0, 1))
    skewness = (above - below) / (2 * step) / np.sqrt(here * weights)
    variances = 2 + (above - 2 * here + below) / step**2 / weights
    # One count where next to none is expected must not swamp the rest.
    usable = (variances > 0.1) & (np.abs(skewness) < 30)
    skewness, variances, residuals = skewness[usable], variances[usable], residuals[usable]
    shares = 1 / (1 + skewness**2)
    spread = spare * float(shares**2 @ variances)
    if not spread > 0:
        return 1.0
    total = float(shares @ (residuals**2 - skewness * residuals) - shares @ (1 - (1 - spare) * variances / 2))
    third = spare * float(shares**3 @ (variances * (2 * variances + 2 * skewness**2)))
    shape = 8 * spread**3 / third**2  # the chi-square of the same skewness
    return float(special().chdtrc(shape, max(shape + total * sqrt(2 * shape / spread), 0.0)))
