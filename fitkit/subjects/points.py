"""The likelihood of the points, given each subject's curve."""

from math import exp, log, pi

import numpy as np

from fitkit.arrays import Array
from fitkit.core.censoring import hazard
from fitkit.core.distributions import special
from fitkit.core.objective import LEAST_SQUARES, Objective
from fitkit.data.columns import Data

_LEAST_WEIGHT = 1e-200
_LEAST_LOG, _MOST_LOG = -18.0, 9.0
"""Of a noise's own value. A dispersion that would be 0 stops there."""


class PointLikelihood:
    """`nuisance` are the logarithms of the noise's own values, other than a variance that scales it all."""

    def __init__(self, data: Data, objective: Objective) -> None:
        self.data, self.objective = data, objective
        self.has_scale = not objective.scale_is_known(data)
        self.is_normal = objective.is_plain
        self.start = np.log(np.array(list(objective.noise.nuisance.values())))
        self.limits = _LEAST_LOG, _MOST_LOG

    def objective_at(self, nuisance: Array) -> Objective:
        if not (noise := self.objective.noise).nuisance:
            return self.objective
        return self.objective._replace(noise=noise.with_nuisance(dict(zip(noise.nuisance, np.exp(nuisance)))))

    def standardize(self, rows: Array, nuisance: Array) -> Array:
        """Weight the derivatives, and turn the linear predictor into Pearson's residuals, all in place.

        Returns each point's deviance.
        """
        data, predicted = self.data, rows[-1]
        if self.is_normal:
            predicted -= data.y
            if data.root_weights is not None:
                rows *= data.root_weights
            return np.asarray(predicted * predicted)
        deviances, scores, weights = self._terms(predicted, nuisance)
        roots = np.sqrt(np.maximum(weights, _LEAST_WEIGHT))
        rows[:-1] *= roots
        rows[-1] = scores / roots
        return deviances

    def _terms(self, predicted: Array, nuisance: Array) -> tuple[Array, Array, Array]:
        """The deviances, half their slopes, and the information."""
        data, objective = self.data, self.objective_at(nuisance)
        return objective.residuals(data, predicted)[0] ** 2, *objective.scores(data, predicted)

    def constant(self, nuisance: Array) -> float:
        """What -2 log likelihood has beyond the deviances, as far as it changes with `nuisance`."""
        return self.deviance(0.0, nuisance) if len(nuisance) else 0.0

    def deviance(self, cost: float, nuisance: Array) -> float:
        """-2 log likelihood at this sum of the deviances, and at the best scale for it."""
        return self.objective_at(nuisance).noise.deviance(self.data, cost)

    def scale(self, nuisance: Array) -> float:
        """The standard deviation that `standardize` has divided by."""
        return 1.0


class CensoredLikelihood(PointLikelihood):
    """Tobit's. An unknown scale is its `nuisance`."""

    def __init__(self, data: Data, scale: float) -> None:
        super().__init__(data, LEAST_SQUARES)
        self.has_scale = self.is_normal = False
        self.start = np.empty(0) if data.has_sigma else np.array([log(scale)])
        self.limits = log(scale) + _LEAST_LOG, log(scale) + _MOST_LOG
        self._censored = np.flatnonzero(data.extra("censored"))
        self._roots = LEAST_SQUARES.weigh(data, np.ones(data.n))

    def scale(self, nuisance: Array) -> float:
        return exp(nuisance.sum())

    def _terms(self, predicted: Array, nuisance: Array) -> tuple[Array, Array, Array]:
        roots, at = self._roots / self.scale(nuisance), self._censored
        gaps, sides = (predicted - self.data.y) * roots, self.data.extra("censored")[at]
        deviances, scores, weights = gaps**2, gaps * roots, roots**2
        ratio, bend = hazard(sides * gaps[at])
        deviances[at], scores[at] = -2 * special().log_ndtr(sides * gaps[at]), -sides * ratio * roots[at]
        weights[at] *= bend
        return deviances, scores, weights

    def deviance(self, cost: float, nuisance: Array) -> float:
        if self.data.has_sigma:
            return cost
        roots = np.delete(self._roots, self._censored) / self.scale(nuisance)
        return cost + len(roots) * log(2 * pi) - 2 * float(np.log(roots).sum())
