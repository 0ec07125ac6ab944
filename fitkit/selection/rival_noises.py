"""A fit's deviance under even, uneven and correlated noise, so that no choice mistakes noise for shape."""

from math import inf, log
from typing import NamedTuple

import numpy as np

from fitkit.arrays import Array
from fitkit.core.whitening import MOST_CORRELATION, SerialLikelihood, series_order
from fitkit.data.columns import Data
from fitkit.inference.serial_correlation import orthonormal
from fitkit.inference.variance_function import Points, VarianceSearch, has_many_points

CORRELATIONS = MOST_CORRELATION * np.sin(np.linspace(-np.pi / 2, np.pi / 2, 201))
_FEWEST_DOF = 6
_MOST_REPLICATES = 0.1
_WIDE_SWINGS = 0.7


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
    """Replicates are none: their order is the rows', on which a choice must not depend."""
    return len(data.x) == 1 and len(np.unique(data.x[0])) >= (1 - _MOST_REPLICATES) * data.n


def even_scatter(data: Data) -> WeighedNoises:
    """As `like`, it leaves only the correlation open."""
    return WeighedNoises(0.0, 0.0 if is_series(data) else inf, None, 0)


def weigh_noises(
    data: Data, fitted: Array, slopes: Array | None = None, like: WeighedNoises | None = None
) -> WeighedNoises:
    """Score a least-squares fit, which is not exact, under each rival noise.

    slopes: the curve's Jacobian, a row for each value. With it the fit is credited with the step that
        would adapt it to uneven scatter.
    like: another fit's result, whose scatter is then this one's too. Rivals that share it differ only in
        their curves, so take it from the best fit under even noise.
    """
    weights = 1.0 if data.root_weights is None else data.root_weights
    residuals = (data.y - fitted) * weights
    slopes = np.empty((0, data.n)) if slopes is None or not np.isfinite(slopes).all() else slopes
    variances, terms = (like.variances, like.terms) if like else _scatter(data, fitted, slopes, residuals)
    rivals = [(residuals, data.has_sigma, 0.0)]
    if variances is not None:
        # Beside a known sigma, the size of the scatter is one more value.
        charge = (
            float(np.log(variances).sum()) + terms * log(data.n) + data.has_sigma * (data.n + log(data.n))
        )
        rivals.append((_rows(slopes * weights, residuals, variances**-0.5)[-1], False, charge))
    order = series_order(data) if (like.correlated < inf if like else is_series(data)) else None
    independent, correlated = [], [inf]
    for left, is_known, charge in rivals:
        cost = max(float(left @ left), 1e-300)
        independent.append(charge + (cost if is_known else data.n * log(cost / data.n)))
        if order is not None:
            correlated.append(charge + serial_misfit(left[order], is_known, CORRELATIONS[CORRELATIONS > 0]))
    return WeighedNoises(min(independent), min(correlated), variances, terms)


def serial_misfit(series: Array, scale_is_known: bool, correlations: Array) -> float:
    """Under the best of these lag-1 correlations, which is charged for."""
    misfits = SerialLikelihood(series[:, None], scale_is_known).misfits(correlations)
    return float(misfits.min()) + log(len(series))


def _rows(slopes: Array, residuals: Array, factors: Array | float = 1.0) -> Array:
    rows = np.vstack([slopes, residuals]) * factors
    rows[:-1] /= np.maximum(np.abs(rows[:-1]).max(axis=1, keepdims=True), 1e-300)
    return orthonormal(rows)


def _scatter(data: Data, fitted: Array, slopes: Array, residuals: Array) -> tuple[Array | None, int]:
    if has_many_points(data.n, len(slopes)):
        slopes = slopes[:0]
    rows = _rows(slopes if data.root_weights is None else slopes * data.root_weights, residuals)
    if data.n - len(rows) + 1 < _FEWEST_DOF or not rows[-1].any():
        return None, 0
    found = VarianceSearch(data, fitted, len(rows) - 1).best(rows, log(data.n) + 2, log(data.n))
    return (found.at(Points(data.x, fitted, data.root_weights)), len(found.terms)) if found else (None, 0)


def leaves_a_curve(series: Array, is_cut_short: bool = False) -> bool:
    """Whether residuals swing widely, and not as lag-1 noise does, whose earlier lags add nothing.

    Their gain is chi-square on 5 degrees of freedom. Less evidence will do if the candidates ran out.
    """
    lags = 6
    if len(series) < 4 * lags or series[1:] @ series[:-1] < _WIDE_SWINGS * (series @ series):
        return False
    windows = np.lib.stride_tricks.sliding_window_view(series, lags + 1)
    # With the lags from the nearest back and then the value, each adds its own square to what is explained.
    parts = np.asarray(np.linalg.qr(np.roll(windows[:, ::-1], -1, axis=1), mode="r"))[:, -1] ** 2
    return bool(
        parts[1:].sum() > parts[-1] * np.exp((11.0 if is_cut_short else 20.0) / (len(windows) - lags))
    )
