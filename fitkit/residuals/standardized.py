"""The residuals that every test reads, and the sample that stands for very many."""

from dataclasses import dataclass, replace

import numpy as np

from fitkit.arrays import Array, Indices
from fitkit.core.covariance import Covariance, orthonormal, with_residuals
from fitkit.core.loss import robust_scale
from fitkit.core.series import part_of_series, series_of
from fitkit.data.columns import Data
from fitkit.lazy import lazy

_SAMPLE_SIZE = 10_000
"""So many points show any fault that would change an error by a few percent."""
_RUNS, _SHORTEST_RUN = 20, 50
"""A series is sampled in runs of neighbouring places, spread from end to end."""
FURTHEST = 3.0
"""In robust standard deviations, beyond which a residual is an outlier."""
_SHORTEST_STRETCH, _MOST_STRETCHES = 15, 8
"""Of points of like height, whose own robust scale a few outliers cannot move."""


@dataclass(frozen=True, eq=False)
class Residuals:
    data: Data
    fitted: Array
    rows: Array
    """An orthonormal basis of the curve's Jacobian, then the standardized residuals, orthogonal to it."""

    @property
    def basis(self) -> Array:
        return self.rows[:-1]

    @property
    def values(self) -> Array:
        return np.asarray(self.rows[-1])

    @property
    def dof(self) -> int:
        return self.data.n - len(self.basis)

    @lazy
    def rss(self) -> float:
        return float(self.values @ self.values)

    def beside(self, terms: Array) -> "Residuals":
        """What is left if the curve has these further terms."""
        return replace(self, rows=with_residuals(np.vstack([self.basis, terms]), self.values))

    def weighted(self, variances: Array | None) -> "Residuals":
        """What a fit under these variances would leave."""
        return self if variances is None else replace(self, rows=orthonormal(self.rows / np.sqrt(variances)))

    def whitened(self, covariance: Covariance) -> "Residuals":
        """The same under a correlation."""
        if not covariance.links_points:
            return self
        return replace(self, rows=orthonormal(covariance.whiten(self.data, self.rows)))


def winsorized(residuals: Array, fitted: Array, parameters: float) -> Array:
    """With outliers drawn in, for a fit that resists them. Where the scatter is large, less so."""
    scales = np.full(len(residuals), robust_scale(residuals, parameters))
    stretches = min(len(residuals) // _SHORTEST_STRETCH, _MOST_STRETCHES)
    edges = np.quantile(fitted, np.arange(1, stretches) / stretches) if stretches else np.zeros(0)
    numbers = (edges + 1e-9 * np.ptp(fitted)).searchsorted(fitted)
    for own in (numbers == number for number in np.unique(numbers)):
        scales[own] = np.maximum(scales[own], robust_scale(residuals[own], 0))
    return np.clip(residuals, -FURTHEST * scales, FURTHEST * scales)


def sample_of(data: Data, may_be_split: bool) -> tuple[Indices | slice, Data]:
    """Which points stand for all, and their data. A series keeps its neighbours."""
    if data.n <= 2 * _SAMPLE_SIZE or not may_be_split:
        return slice(None), data
    if (series := series_of(data)) is None:
        return (points := random_points(data, _SAMPLE_SIZE)), data.take(points)
    if (length := len(series.gaps) * _SAMPLE_SIZE // data.n // _RUNS) < _SHORTEST_RUN:
        return slice(None), data  # a few places with many replicates
    firsts = np.linspace(0, len(series.gaps) - length, _RUNS).astype(np.int64)
    return part_of_series(data, "", (firsts[:, None] + np.arange(length)).ravel())


def random_points(data: Data, size: int) -> Indices:
    """The same points in whatever order the rows are."""
    if "canonical order" not in data.memo:
        keys = data.y.copy()
        for number, row in enumerate(data.x):
            keys += row * np.e ** (1 / (number + 2))  # irrational, so that unlike rows do not tie
        data.memo["canonical order"] = keys.argsort()
    return np.asarray(
        data.memo["canonical order"][np.random.default_rng(0).choice(data.n, size, replace=False)]
    )
