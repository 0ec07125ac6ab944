"""The linear mixed model that a curve is, or that touches it at the subjects' modes.

With X and Z the derivatives by the fixed values and by a subject's effects, that subject's covariance is
V = I + Z D Z' times the noise's variance. D is `root @ root`, for a symmetric root: every such matrix is a
covariance, so a variance of 0 or a correlation of 1 is an ordinary minimum, and needs no bounds.
"""

from typing import NamedTuple

import numpy as np

from fitkit.arrays import Array, Indices
from fitkit.lazy import lazy
from fitkit.subjects.curves import kernels

_RANK_TOLERANCE = 1e-13
"""Of the eigenvalues of a Gram matrix with a unit diagonal."""


class LinearMixedModel(NamedTuple):
    """The residuals are X (values - origin) + Z effects + e."""

    triangles: Array
    """For each subject, the first rows of the QR of [Z X e]."""
    within: Array
    """The Gram matrix of what the subjects' Z leave of [X e]."""
    origin: Array

    @classmethod
    def of(cls, rows: Array, starts: Indices, origin: Array, effects: Array) -> "LinearMixedModel":
        """From the standardized rows at some effects."""
        size, left = effects.shape[1], rows.copy()
        triangles = np.zeros((len(effects), size, len(rows)))
        kernels().triangulate_subjects(left, starts, triangles)
        triangles[:, :, -1] -= (triangles[:, :, :size] @ effects[:, :, None])[:, :, 0]
        return cls(triangles, left[size:] @ left[size:].T, origin)


class Inverse(NamedTuple):
    """Of a Gram matrix, as far as it has one."""

    root: Array
    log_determinant: float
    null: Array
    lengths: Array

    @classmethod
    def of(cls, gram: Array) -> "Inverse":
        lengths = np.sqrt(gram.diagonal())
        scales = np.where(lengths > 0, lengths, 1.0)
        strengths, directions = np.linalg.eigh(gram / scales / scales[:, None])
        kept, directions = strengths > _RANK_TOLERANCE, directions / scales[:, None]
        logs = float(np.log(strengths[kept]).sum() + 2 * np.log(scales).sum())
        return cls(directions[:, kept] / np.sqrt(strengths[kept]), logs, directions[:, ~kept], lengths)


class Marginal:
    """At one covariance of the effects. Derivatives are by the entries of D, as one flat vector."""

    def __init__(self, model: LinearMixedModel, root: Array) -> None:
        self.model, self.root, self.size = model, root, len(root)
        self._whitened = whitened = np.empty(model.triangles.shape)
        self.log_determinant: float = kernels().whiten_subjects(model.triangles, root, whitened)

    @lazy
    def gram(self) -> Array:
        """[X e]' V^-1 [X e], summed over the subjects."""
        between = self._whitened[:, :, self.size :].reshape(-1, len(self.model.within))
        return np.asarray(self.model.within + between.T @ between)

    @lazy
    def inverse(self) -> Inverse:
        """Of the information on the fixed values."""
        return Inverse.of(self.gram[:-1, :-1])

    @lazy
    def products(self) -> Array:
        """For each subject, Z' V^-1 [Z X e]."""
        return np.asarray(self._whitened[:, :, : self.size].transpose(0, 2, 1) @ self._whitened)

    @lazy
    def precisions(self) -> Array:
        """For each subject, Z' V^-1 Z."""
        return np.ascontiguousarray(self.products[:, :, : self.size])

    @lazy
    def grams(self) -> Array:
        """For each subject, Z'Z."""
        upper = self.model.triangles[:, :, : self.size]
        return np.asarray(upper.transpose(0, 2, 1) @ upper)

    @lazy
    def covariances(self) -> Array:
        """Of each subject's effects, given its points."""
        root = self.root
        return np.asarray(root @ np.linalg.inv(np.eye(self.size) + root @ self.grams @ root) @ root)

    def best_values(self) -> Array:
        root = self.inverse.root
        return np.asarray(self.model.origin - root @ (self.gram[:-1, -1] @ root))

    def _combination(self, values: Array) -> Array:
        weights = np.ones(len(values) + 1)
        np.subtract(values, self.model.origin, out=weights[:-1])
        return weights

    def cost(self, values: Array) -> float:
        """The penalised sum of squares."""
        weights = self._combination(values)
        return float(weights @ self.gram @ weights)

    def gradient(self, values: Array) -> Array:
        """Half that of `cost`."""
        return np.asarray(self.gram[:-1] @ self._combination(values))

    def scores(self, values: Array) -> Array:
        """For each subject, Z' V^-1 r. Its best effects are -D times this."""
        return np.asarray(self.products[:, :, self.size :] @ self._combination(values))

    def paired(self, first: Array, second: Array) -> Array:
        """The sum over the subjects of tr(E first F second), for each pair of entries E and F of D."""
        size = self.size
        products = first.reshape(-1, size * size).T @ second.reshape(-1, size * size)
        return np.asarray(products.reshape((size,) * 4).transpose(0, 2, 1, 3).reshape(size * size, -1))

    @lazy
    def _standardized(self) -> Array:
        """For each subject, Z' V^-1 X in units of the fixed values' errors."""
        return np.asarray(self.products[:, :, self.size : -1] @ self.inverse.root)

    @lazy
    def shares(self) -> Array:
        """For each entry of D, the derivative of the fixed values' covariance in those units."""
        count, size, rank = self._standardized.shape
        flat = self._standardized.reshape(count, -1)
        products = (flat.T @ flat).reshape(size, rank, size, rank)
        return np.asarray(products.transpose(0, 2, 1, 3).reshape(size * size, rank, rank))

    @lazy
    def restricted(self) -> tuple[Array, Array]:
        """The gradient and the Hessian of the log determinant of the fixed values' information."""
        own = self._standardized @ self._standardized.transpose(0, 2, 1)
        shares = self.shares.reshape(self.size**2, -1)
        return -own.sum(axis=0).ravel(), 2 * self.paired(self.precisions, own) - shares @ shares.T

    def information(self, is_restricted: bool) -> tuple[Array, Array]:
        """The slopes of the log determinants, and twice Fisher's information on D."""
        slopes, information = self.precisions.sum(axis=0).ravel(), self.paired(*[self.precisions] * 2)
        if is_restricted:
            return slopes + self.restricted[0], information - self.restricted[1]
        return slopes, information
