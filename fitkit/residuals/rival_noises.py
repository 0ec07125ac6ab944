"""A fit's deviance under even, uneven and correlated noise, so that no choice mistakes noise for shape."""

from math import inf, log
from typing import NamedTuple

import numpy as np

from fitkit.arrays import Array
from fitkit.core.covariance import with_residuals
from fitkit.core.series import series_of
from fitkit.data.columns import Data
from fitkit.residuals.correlation import serial_deviance
from fitkit.residuals.standardized import Residuals
from fitkit.residuals.variance_function import Covariates, VarianceSearch, has_many_points

_FEWEST_DOF = 6


class WeighedNoises(NamedTuple):
    """Deviances as `misfit` gives them, with ln n added for each value that the noise has beyond its size."""

    independent: float
    """The better of even and uneven scatter."""
    correlated: float
    """The same with lag-1 correlation; infinite if the points are no series."""
    variances: Array | None
    """Of the points, relative to their weights, if uneven scatter pays for itself."""
    terms: int
    """How many values describe `variances`."""

    @property
    def deviance(self) -> float:
        return min(self.independent, self.correlated)


def is_series(data: Data) -> bool:
    """Whether the points follow each other along one predictor, with next to no replicates."""
    series = series_of(data) if len(data.x) == 1 else None
    return series is not None and not series.has_replicates


def even_scatter(data: Data) -> WeighedNoises:
    """As `like`, it leaves only the correlation open."""
    return WeighedNoises(0.0, 0.0 if is_series(data) else inf, None, 0)


def weigh_noises(
    data: Data, fitted: Array, jacobian: Array | None = None, like: WeighedNoises | None = None
) -> WeighedNoises:
    """Score a least-squares fit, which is not exact, under each rival noise.

    slopes: the curve's Jacobian, a row for each value. With it the fit is credited with the step that
        would adapt it to uneven scatter.
    like: another fit's result, whose scatter is then this one's too. Rivals that share it differ only in
        their curves, so take it from the best fit under even noise.
    """
    weights = 1.0 if data.root_weights is None else data.root_weights
    residuals = (data.y - fitted) * weights
    jacobian = np.empty((0, data.n)) if jacobian is None or not np.isfinite(jacobian).all() else jacobian
    variances, terms = (like.variances, like.terms) if like else _scatter(data, fitted, jacobian, residuals)
    rivals = [(residuals, data.has_sigma, 0.0)]
    if variances is not None:
        roots = variances**-0.5
        # Beside a known sigma, the size of the scatter is one more value.
        charge = (
            float(np.log(variances).sum()) + terms * log(data.n) + data.has_sigma * (data.n + log(data.n))
        )
        rivals.append((with_residuals(jacobian * weights * roots, residuals * roots)[-1], False, charge))
    series = series_of(data) if (like.correlated < inf if like else is_series(data)) else None
    independent, correlated = [], [inf]
    for left, is_known, charge in rivals:
        cost = max(float(left @ left), 1e-300)
        independent.append(charge + (cost if is_known else data.n * log(cost / data.n)))
        if series is not None:
            correlated.append(charge + serial_deviance(series, left, is_known))
    return WeighedNoises(min(independent), min(correlated), variances, terms)


def _scatter(data: Data, fitted: Array, jacobian: Array, residuals: Array) -> tuple[Array | None, int]:
    if has_many_points(data.n, len(jacobian)):
        jacobian = jacobian[:0]
    rows = with_residuals(jacobian if data.root_weights is None else jacobian * data.root_weights, residuals)
    if (left := Residuals(data, fitted, rows)).dof < _FEWEST_DOF or not left.values.any():
        return None, 0
    found = VarianceSearch(left).best(left, log(data.n) + 2, log(data.n))
    return (found.at(Covariates.of(data, fitted)), len(found.terms)) if found else (None, 0)
