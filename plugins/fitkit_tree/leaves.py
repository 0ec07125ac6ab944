"""The linear model of one leaf: least squares, ridge or lasso."""

from dataclasses import dataclass
from math import log, sqrt

import numpy as np

from fitkit.plugin import Array, Data, Indices
from fitkit.plugin.numerics import EPSILON

_RANK_TOLERANCE = 1e-11


@dataclass(frozen=True, eq=False)
class Leaf:
    """A plane, held by its `level` at the `centre` of its points, so that an offset in x costs no digits."""

    centre: Array
    level: float
    coefficients: Array
    dof: float
    alpha: float = 0.0
    inseparable: tuple[int, ...] = ()
    """Predictors that vary in the leaf, but only together."""
    link: str = "identity"
    """The scale on which the plane lies."""
    separated: bool = False

    @property
    def intercept(self) -> float:
        return self.level - float(self.coefficients @ self.centre)

    def predict(self, x: Array) -> Array:
        # Summed point by point, so that a prediction does not depend on which others are asked for.
        result = np.full(x.shape[1], self.level)
        for row, centre, coefficient in zip(x, self.centre, self.coefficients):
            result += (row - centre) * coefficient
        return result


class Regression:
    """Some of the data's points, reduced to the singular values of their standardised predictors.

    Each predictor and the response are centred and scaled to unit length, weights included.
    """

    def __init__(self, data: Data, points: Indices) -> None:
        self.n = len(points)
        columns = np.empty((len(data.x) + 1, self.n))
        columns[:-1], columns[-1] = data.x.take(points, axis=1), data.y[points]
        roots = None if data.root_weights is None else data.root_weights[points]
        total = self.n if roots is None else float(roots @ roots)
        # Measured from its first value, a constant column becomes exactly 0.
        first = columns[:, 0].copy()
        columns -= first[:, None]
        shift = (columns.sum(axis=1) if roots is None else columns @ roots**2) / total
        columns -= shift[:, None]
        self._means = first + shift
        self._lost = shift - (self._means - first)
        self._centred = columns
        triangle = np.linalg.qr((columns if roots is None else columns * roots).T, mode="r")
        lengths = np.sqrt(np.einsum("ij,ij->j", triangle, triangle))
        self._varies = lengths[:-1] > 0
        self._lengths = np.where(lengths > 0, lengths, 1.0)
        triangle /= self._lengths
        # A large offset leaves a column few digits, and its rounding error must not pass for information.
        self._sizes = np.hypot(lengths, self._means * sqrt(total))
        coarseness = (self._sizes / self._lengths)[:-1] * self._varies
        left, singular, right = np.linalg.svd(triangle[:, :-1], full_matrices=False)
        kept = singular > np.maximum(_RANK_TOLERANCE, EPSILON * np.abs(right) @ coarseness)
        self._singular, self._right = singular[kept], right[kept] * self._varies
        self._reachable = triangle[:, -1] @ left[:, kept]
        beyond = triangle[:, -1] - left[:, kept] @ self._reachable
        self._unexplained = float(beyond @ beyond)
        self._standardised = self._reachable / self._singular @ self._right

        self.dof = len(self._singular) + 1
        self.weights: Array | float = 1.0 if roots is None else roots**2
        self.rss = self.working_rss = self._unexplained * float(self._lengths[-1]) ** 2
        size = self._sizes[-1] + np.abs(self._in_units(self._standardised)) @ self._sizes[:-1]
        self.rounding = float(4 * EPSILON * size) ** 2
        """An RSS that is only rounding error."""

    def _in_units(self, standardised: Array) -> Array:
        return np.asarray(standardised * self._lengths[-1] / self._lengths[:-1])

    def residuals(self) -> Array:
        """Of least squares, unweighted."""
        return np.asarray(self._centred[-1] - self._in_units(self._standardised) @ self._centred[:-1])

    def leaf(self, kind: str, alpha: float | None) -> Leaf:
        """The leaf of a kind. Where `alpha` is None it is chosen from the leaf's own points."""
        inseparable: tuple[int, ...] = ()
        if kind == "ols" or alpha == 0 or not self._reachable.any():
            standardised, dof, alpha = self._standardised, float(self.dof), 0.0
            partial = self._varies & ((self._right**2).sum(axis=0) < 1 - 1e-8)
            inseparable = tuple(np.flatnonzero(partial).tolist())
        elif kind == "ridge":
            alpha = self._ridge_alpha() if alpha is None else alpha
            kept = self._singular**2 / (self._singular**2 + alpha)
            standardised, dof = kept * self._reachable / self._singular @ self._right, 1 + float(kept.sum())
        else:
            alpha = self._lasso_alpha() if alpha is None else alpha
            standardised = self._lasso(alpha)
            dof = float(min(1 + int(np.count_nonzero(standardised)), self.dof))
        coefficients = self._in_units(standardised) + 0.0
        level = self._means[-1] + (self._lost[-1] - coefficients @ self._lost[:-1])
        return Leaf(self._means[:-1], float(level), coefficients, dof, alpha, inseparable)

    def _ridge_alpha(self) -> float:
        """By generalised cross-validation."""
        alphas = np.logspace(-16, 4, 201)
        removed = alphas[:, None] / (self._singular**2 + alphas[:, None])
        rss = self._unexplained + ((removed * self._reachable) ** 2).sum(axis=1)
        spare = self.n - self.dof + removed.sum(axis=1)
        # With next to no degree of freedom left, the score is a ratio of two rounding errors.
        return float(alphas[np.argmin(np.where(spare >= 0.5, rss / spare**2, np.inf))])

    def _lasso(self, alpha: float) -> Array:
        """Exactly: the lasso's dual is a least-distance problem, whose multipliers NNLS finds."""
        from scipy.optimize import nnls

        design = self._singular[:, None] * self._right
        signed = np.hstack([design, -design])
        excess = self._reachable @ signed - alpha
        if excess.max() <= 1e-12 * alpha:
            return np.zeros(design.shape[1])
        system = np.vstack([signed, excess])
        mix = nnls(system, np.eye(len(system))[-1], maxiter=50 * len(excess))[0]
        positive, negative = np.split(mix / (1 - excess @ mix), 2)
        return np.asarray(positive - negative)

    def _lasso_alpha(self) -> float:
        """The weakest penalty that keeps the set of predictors with the best BIC."""
        design = self._singular[:, None] * self._right
        floor = self.rounding / self._lengths[-1] ** 2
        scores: dict[bytes, float] = {}
        alphas = np.abs(self._reachable @ design).max() * np.logspace(0, -8, 65)
        best, least = float(alphas[0]), np.inf
        for alpha in alphas:
            used = self._lasso(alpha) != 0
            if (key := used.tobytes()) not in scores:
                missed = (
                    self._reachable - design[:, used] @ np.linalg.lstsq(design[:, used], self._reachable)[0]
                )
                fit = self.n * log(max(self._unexplained + missed @ missed, floor))
                spare = self.n - int(used.sum()) - 2
                scores[key] = fit + used.sum() * log(self.n) * self.n / spare if spare > 0 else np.inf
            if scores[key] <= least and scores[key] < np.inf:
                best, least = float(alpha), scores[key]
        return best
