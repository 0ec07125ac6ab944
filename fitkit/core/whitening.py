"""Correlation between points, and how it is taken out of the residuals."""

from dataclasses import dataclass
from math import inf, log, sqrt
from typing import ClassVar

import numpy as np

from fitkit.arrays import Array, Indices
from fitkit.data.columns import Data

MOST_CORRELATION = 0.995


def series_order(data: Data) -> Indices:
    """The order in which points are neighbours: that of a single predictor, else that of the rows."""
    if not data.levels:
        return np.argsort(data.x[0], kind="stable") if len(data.x) == 1 else np.arange(data.n)
    return np.lexsort([_axis(data), *_series_codes(data)])


def _axis(data: Data) -> Array:
    numbers = data.x[np.isin(data.names, list(data.levels or ()), invert=True)]
    return numbers[0] if len(numbers) == 1 else np.arange(float(data.n))


def _series_codes(data: Data) -> Array:
    """The categories whose levels are series of their own, and not labels along one, as months are.

    Their levels are measured at the same x, or have their rows together.
    """
    codes = data.x[np.isin(data.names, list(data.levels or ()))]
    if len(codes) and len(np.unique(_axis(data))) == data.n:
        return codes[[np.count_nonzero(np.diff(row)) < len(np.unique(row)) for row in codes]]
    return codes


def _series_numbers(data: Data, order: Indices) -> Indices:
    """For the points in that order."""
    return np.concatenate([[0], np.cumsum(np.diff(_series_codes(data)[:, order]).any(axis=0))])


@dataclass(frozen=True)
class Whitening:
    """Independent points. Arrays have the points along their last axis."""

    parameter_count: ClassVar[int] = 0
    """How many values are estimated from the residuals."""

    correlation: float = 0.0
    """Between neighbouring points."""

    @property
    def links_points(self) -> bool:
        """Whether a residual depends on other points, so that the points cannot be taken in blocks."""
        return bool(self.correlation)

    def whiten(self, data: Data, rows: Array) -> Array:
        return rows

    def colour(self, data: Data, rows: Array) -> Array:
        """The inverse of `whiten`."""
        return rows

    def log_determinant(self, data: Data) -> float:
        """Of the correlation matrix of the points."""
        return 0.0

    def estimated(self, data: Data, residuals: Array, jacobian: Array) -> "Whitening":
        """With its values set by a fit's unwhitened residuals, and their Jacobian (a row for each point)."""
        return self

    def error_dof(self, dof: float, scale_is_known: bool) -> float:
        """The degrees of freedom of Student's t; infinite if the noise is known."""
        return inf if scale_is_known else dof


class AR1(Whitening):
    """Each point's noise is a share of its predecessor's, plus an independent part."""

    parameter_count = 1

    def whiten(self, data: Data, rows: Array) -> Array:
        if not self.correlation:
            return rows
        order, whitened = series_order(data), rows.copy()
        later, earlier = order[1:], order[:-1]
        if data.levels:
            is_linked = np.diff(_series_numbers(data, order)) == 0
            later, earlier = later[is_linked], earlier[is_linked]
        innovations = rows[..., later] - self.correlation * rows[..., earlier]
        whitened[..., later] = innovations / np.sqrt(1 - self.correlation**2)
        return whitened

    def colour(self, data: Data, rows: Array) -> Array:
        """By doubling the lag that has been summed. Independent draws have no order, so theirs is kept."""
        if not self.correlation:
            return rows
        order = series_order(data)
        numbers = _series_numbers(data, order)
        series = rows * np.where(np.diff(numbers, prepend=-1), 1.0, sqrt(1 - self.correlation**2))
        lag = 1
        while lag < data.n and abs(self.correlation) ** lag > 1e-17:
            series[..., lag:] += (
                self.correlation**lag * (numbers[lag:] == numbers[:-lag]) * series[..., :-lag]
            )
            lag *= 2
        coloured = np.empty_like(series)
        coloured[..., order] = series
        return coloured

    def log_determinant(self, data: Data) -> float:
        links = data.n - 1 - (_series_numbers(data, series_order(data))[-1] if data.levels else 0)
        return int(links) * log(1 - self.correlation**2)

    def estimated(self, data: Data, residuals: Array, jacobian: Array) -> "AR1":
        """By restricted maximum likelihood, which allows for the fitted curve."""
        order = series_order(data)
        residuals, jacobian = residuals[order], jacobian[order]
        lengths = np.linalg.norm(jacobian, axis=0)
        usable = np.isfinite(lengths) & (lengths > 0)
        basis, singular, _ = np.linalg.svd(jacobian[:, usable] / lengths[usable], full_matrices=False)
        basis = basis[:, singular > 1e-10]
        size = np.abs(residuals).max()
        residuals = residuals - basis @ (residuals @ basis)
        if data.n - basis.shape[1] < 2 or not np.abs(residuals).max() > 1e-6 * size:
            return AR1(0.0)
        unit = 1.0 if data.has_sigma else np.abs(residuals).max()
        likelihood = SerialLikelihood(np.column_stack([basis, residuals / unit]), data.has_sigma)
        low, high = -MOST_CORRELATION, MOST_CORRELATION
        for _ in range(5):
            grid = np.linspace(low, high, 33)
            best = int(likelihood.misfits(grid).argmin())
            low, high = grid[max(best - 1, 0)], grid[min(best + 1, 32)]
        return AR1(float(grid[best]))

    def error_dof(self, dof: float, scale_is_known: bool) -> float:
        """An estimated correlation makes the errors less sure themselves: Satterthwaite's approximation."""
        rho = self.correlation
        share = (1 - rho**2) / 2 if scale_is_known else (1 - rho) / (3 + rho)
        return max(dof * share, min(dof, 2.0))


class KnownCorrelation(Whitening):
    """That of a covariance matrix which came with the data, taken out by its Cholesky factor."""

    @property
    def links_points(self) -> bool:
        return True

    def whiten(self, data: Data, rows: Array) -> Array:
        from scipy.linalg import solve_triangular

        assert data.correlations
        return np.asarray(
            solve_triangular(data.correlations.factor, rows.T, lower=True, check_finite=False).T
        )

    def colour(self, data: Data, rows: Array) -> Array:
        assert data.correlations
        return rows @ data.correlations.factor.T


class SerialLikelihood:
    """Of a series under AR(1) noise. It is the last of `columns`; any others were fitted out of it."""

    def __init__(self, columns: Array, scale_is_known: bool) -> None:
        self.count, self.scale_is_known = len(columns), scale_is_known
        lagged = columns[1:].T @ columns[:-1]
        self._sums = columns.T @ columns, lagged + lagged.T, columns[1:-1].T @ columns[1:-1]

    def misfits(self, correlations: Array) -> Array:
        """-2 log likelihood at each correlation, but for a constant."""
        (every, lagged, inner), rho = self._sums, correlations[:, None, None]
        grams = (every - rho * lagged + rho**2 * inner) / (1 - rho**2)
        logs = 2 * np.log(np.linalg.cholesky(grams).diagonal(axis1=1, axis2=2))
        dof = self.count - len(every) + 1
        misfits = np.exp(logs[:, -1]) if self.scale_is_known else dof * (logs[:, -1] - log(dof))
        return np.asarray(misfits + logs[:, :-1].sum(axis=1) + (self.count - 1) * np.log(1 - correlations**2))


INDEPENDENT, KNOWN = Whitening(), KnownCorrelation()
