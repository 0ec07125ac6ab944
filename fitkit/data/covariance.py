"""A known covariance of y, held as each point's sigma and the correlations between the points."""

from collections.abc import Callable, Sequence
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

    def take(self, points: Indices | Mask) -> "Correlations | None":
        return Correlations(self.matrix[np.ix_(points, points)])

    def whiten(self, rows: Array) -> Array:
        """Along the last axis."""
        from scipy.linalg import solve_triangular

        return np.asarray(solve_triangular(self.factor, rows.T, lower=True, check_finite=False).T)

    def colour(self, rows: Array) -> Array:
        return rows @ self.factor.T

    def times(self, rows: Array) -> Array:
        return rows @ self.matrix

    def log_determinant(self) -> float:
        return 2 * float(np.log(self.factor.diagonal()).sum())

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


class BlockCorrelations(Correlations):
    """Of runs of points that are independent of each other. None is for a run of independent points."""

    def __init__(self, blocks: Sequence[Correlations | None], counts: Sequence[int]) -> None:
        self.blocks, self.counts, self._stops = blocks, counts, np.cumsum(counts)

    @cached_property
    def matrix(self) -> Array:  # type: ignore[override]
        return self.times(np.eye(self._stops[-1]))

    def take(self, points: Indices | Mask) -> Correlations | None:
        points = np.flatnonzero(points) if points.dtype == bool else points
        runs = self._stops.searchsorted(points, "right")
        if (np.diff(runs) < 0).any():
            return super().take(points)
        numbers, firsts = np.unique(runs, return_index=True)
        own = np.split(points - self._stops[runs], firsts[1:])  # counted back from each run's end
        blocks = [self.blocks[number] for number in numbers.tolist()]
        blocks = [block and block.take(some) for block, some in zip(blocks, own)]
        return blocks[0] if len(blocks) == 1 else BlockCorrelations(blocks, list(map(len, own)))

    def _by_run(self, change: Callable[[Correlations, Array], Array], rows: Array) -> Array:
        runs = zip(self.blocks, np.split(rows, self._stops[:-1], axis=-1))
        return np.concatenate([change(block, own) if block else own for block, own in runs], axis=-1)

    def whiten(self, rows: Array) -> Array:
        return self._by_run(Correlations.whiten, rows)

    def colour(self, rows: Array) -> Array:
        return self._by_run(Correlations.colour, rows)

    def times(self, rows: Array) -> Array:
        return self._by_run(Correlations.times, rows)

    def log_determinant(self) -> float:
        return sum(block.log_determinant() for block in self.blocks if block)

    def __reduce__(self) -> tuple[Any, ...]:
        return BlockCorrelations, (self.blocks, self.counts)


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
