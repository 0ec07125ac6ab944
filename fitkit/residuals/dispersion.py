"""Whether the points scatter as much as known noise says, and whether curves scatter alike."""

from math import inf, sqrt
from typing import NamedTuple

import numpy as np

from fitkit.arrays import Array
from fitkit.core.distributions import beyond_f, special
from fitkit.core.noise import Noise
from fitkit.data.columns import Data

_LEAST_EXCESS = 1.1
"""Less changes an error by under 5%, however certain it is."""


class Dispersion(NamedTuple):
    ratio: float
    """Pearson's chi-square for each degree of freedom."""
    p_value: float
    """Of a ratio this large. Near 1, the points scatter too little."""

    def is_excessive(self, level: float) -> bool:
        return self.ratio > _LEAST_EXCESS and self.p_value < level

    def is_too_small(self, level: float) -> bool:
        return self.ratio < 1 / _LEAST_EXCESS and self.p_value > 1 - level


def dispersion_of(noise: Noise, data: Data, fitted: Array, residuals: Array, dof: float) -> Dispersion | None:
    """For counts, by Farrington's form of the test.

    It takes out what a count's skewness adds to its square, after which 0/1 data have nothing left to show.
    """
    if dof < 1:
        return None
    chi_square, share = float(residuals @ residuals), dof / data.n
    if not noise.is_discrete:
        return Dispersion(chi_square / dof, float(special().chdtrc(dof, chi_square)))
    weights = np.ones(1) if data.root_weights is None else data.root_weights**2
    step = np.minimum(fitted - noise.limits[0], noise.limits[1] - fitted).clip(max=np.abs(fitted) + 1) / 2
    below, here, above = (noise.deviation(fitted + side * step, weights) ** 2 for side in (-1, 0, 1))
    skewness = (above - below) / (2 * step) / np.sqrt(here * weights)
    variances = 2 + (above - 2 * here + below) / step**2 / weights
    # One count where next to none is expected must not swamp the rest.
    usable = (variances > 0.1) & (np.abs(skewness) < 30)
    skewness, variances, residuals = skewness[usable], variances[usable], residuals[usable]
    weights = 1 / (1 + skewness**2)
    spread = share * float(weights**2 @ variances)
    if not spread > 0:
        return None
    total = float(weights @ (residuals**2 - skewness * residuals - 1 + (1 - share) * variances / 2))
    third = share * float(weights**3 @ (variances * (2 * variances + 2 * skewness**2)))
    shape = 8 * spread**3 / third**2  # the chi-square of the same skewness
    p_value = float(special().chdtrc(shape, max(shape + total * sqrt(2 * shape / spread), 0.0)))
    return Dispersion(float(residuals @ residuals) / (share * len(residuals)), p_value)


def bartlett(variances: Array, dofs: Array) -> float:
    """The p value against equal variances."""
    if len(dofs) < 2 or not ((dofs > 0) & (variances > 0)).all():
        return 1.0
    statistic = dofs.sum() * np.log(dofs @ variances / dofs.sum()) - dofs @ np.log(variances)
    statistic /= 1 + ((1 / dofs).sum() - 1 / dofs.sum()) / (3 * (len(dofs) - 1))
    return beyond_f(statistic / (len(dofs) - 1), len(dofs) - 1, inf)
