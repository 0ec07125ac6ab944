"""The points that lie further from the curve than the scatter of the others allows."""

from math import inf, sqrt
from typing import NamedTuple

import numpy as np

from fitkit.arrays import Array, Indices
from fitkit.core.distributions import beyond_t

_MOST_OUTLIERS = 1000


class Outliers(NamedTuple):
    points: Indices
    furthest: float
    """In standard deviations of the others."""


def outliers_in(
    residuals: Array, basis: Array, dof: float, least_variance: float, level: float
) -> Outliers | None:
    """The largest residuals, each against the scatter of all smaller ones, so that none hides another.

    `basis` is that of `Residuals`, or has no rows. `level` is the chance of naming any point of a good fit.
    """
    total, squares = float(residuals @ residuals), residuals**2
    if len(basis):
        squares /= np.maximum(1 - np.einsum("ij,ij->j", basis, basis), 1e-3)
    most = int(min(max(dof // 8, 1), _MOST_OUTLIERS))
    # Of normal points, more than `most` lie beyond this, and sorting only these is quick.
    suspects = np.flatnonzero(squares > max(2.0, np.log(len(squares) / most)) * total / len(squares))
    suspects = suspects[np.argsort(-squares[suspects])[:most]]
    dofs = dof - 1 - np.arange(len(suspects))
    gains = _deletion_gains(residuals[suspects], basis[:, suspects])
    variances = np.maximum(np.maximum(total - np.cumsum(gains), 0.0) / dofs, least_variance)
    beyond = np.flatnonzero(beyond_t(np.sqrt(gains / variances), dofs) < level / len(squares))
    if not len(beyond):
        return None
    variance = variances[beyond[-1]]
    return Outliers(suspects[: beyond[-1] + 1], sqrt(squares[suspects[0]] / variance) if variance else inf)


def _deletion_gains(residuals: Array, basis: Array) -> Array:
    """How far the sum of squares falls as each point in turn is left out and the curve is fitted again.

    Points that pull on the same part of the curve share their gain, so their own squares would overstate it.
    """
    if not basis.size:
        return residuals**2
    # The ridge is for points that alone determine a parameter.
    root = np.linalg.cholesky((1 + 1e-9) * np.eye(len(residuals)) - basis.T @ basis)
    return np.asarray(np.linalg.solve(root, residuals) ** 2)
