"""A known covariance of y, held as each point's sigma and the correlations between the points."""

from functools import cached_property
from typing import Any

import numpy as np

from fitkit.arrays import Array, Indices, Mask
from fitkit.errors import FitError, named_rows

_ASYMMETRY = 1e-6
"""Between two correlations that are one number, printed or computed twice."""
_LEAST_PIVOT = 1e-7
"""A point with less than this share of its sigma to itself is a mix of the others, but for rounding."""


class Correlations:
    def __init__(self, matrix: Array) -> None:
        self.matrix = matrix

    def take(self, points: Indices | Mask) -> "Correlations":
        return Correlations(self.matrix[np.ix_(points, points)])

    @cached_property
    def factor(self) -> Array:
        """Cholesky's lower triangle."""
        try:
            lower = np.linalg.cholesky(self.matrix)
            if lower.diagonal().min() > _LEAST_PIVOT:
                return np.asarray(lower, dtype=np.float64)
        except np.linalg.LinAlgError:
            pass
        raise FitError(
            "`covariance` is not positive definite: some mix of the points would have no error. "
            "If the points have a fixed sum, leave one out; if the matrix was rounded, give more digits."
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return Correlations, (self.matrix,)


def split_covariance(matrix: Array, count: int) -> tuple[Array, Correlations]:
    """Sigma and the correlations. A point whose variance is missing gets a missing sigma."""
    if matrix.shape != (count, count):
        raise FitError(
            f"`covariance` needs a row and a column for each of the {count:,} points, "
            f"but its shape is {matrix.shape}."
        )
    variances = matrix.diagonal()
    if len(rows := np.flatnonzero(variances <= 0) + 1):
        raise FitError(f"`covariance` has a variance of zero or less in {named_rows(rows.tolist())}.")
    sigma, is_known = np.sqrt(variances), np.isfinite(variances)
    with np.errstate(all="ignore"):
        correlations = np.where(np.outer(is_known, is_known), matrix / sigma / sigma[:, None], 0.0)
        is_wrong = ~(np.abs(correlations - correlations.T) <= _ASYMMETRY)
    if is_wrong.any():
        row, column = np.argwhere(is_wrong)[0] + 1
        raise FitError(
            f"`covariance` must be finite and symmetric, but is not in row {row}, column {column}."
        )
    correlations = (correlations + correlations.T) / 2
    np.fill_diagonal(correlations, 1.0)
    return sigma, Correlations(correlations)
