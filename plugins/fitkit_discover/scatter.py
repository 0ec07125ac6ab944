"""The weights under which candidates are fitted, from the best one so far."""

import numpy as np

from fitkit.plugin import Array, Objective
from fitkit_discover.sample import Sample

_FLOORS = (0.3, 0.03, 1e-3, 1e-8)
"""Below such a share of the mean size of y, scatter that follows the curve may level off."""
_CAUCHY_WIDTH, _MEDIAN_OF_NORMAL = 2.385, 0.6745


def working_factors(sample: Sample, fitted: Array, objective: Objective) -> Array:
    """What each residual is multiplied by, beyond its given weight. Their geometric mean is 1."""
    residuals = (sample.y - fitted) * sample.given_weights
    factors = np.ones(sample.n)
    if not objective.noise.is_additive:
        size = np.maximum(np.abs(fitted), _FLOORS[-2] * np.abs(sample.y).mean()) * sample.units.y_scale
        deviations = objective.noise.deviation(size)
        is_usable = deviations > 0
        factors = 1 / np.where(is_usable, deviations, deviations[is_usable].min(initial=size.max()))
    elif objective.is_auto and sample.data.root_weights is None and residuals @ residuals > sample.floor:
        rivals = [factors, *(1 / np.hypot(fitted, floor) for floor in _FLOORS)]
        deviances = [sample.n * np.log(np.sum((residuals * _centred(one)) ** 2)) for one in rivals]
        deviances[0] -= np.log(sample.n) + 2
        factors = rivals[int(np.argmin(deviances))]
    if objective.loss.is_robust:
        scale = np.median(np.abs(residuals * factors)) / _MEDIAN_OF_NORMAL
        factors = factors / np.hypot(1, residuals * factors / (_CAUCHY_WIDTH * scale or np.inf))
    return _centred(factors)


def _centred(factors: Array) -> Array:
    return np.asarray(factors / np.exp(np.log(factors).mean()))


def is_proportional(sample: Sample, fitted: Array) -> bool:
    """Whether scatter in proportion to the curve suits the residuals better than even scatter does."""
    if not (fitted * sample.y > 0).all() or np.ptp(np.sign(sample.y)):
        return False
    residuals = sample.y - fitted
    ratio = residuals @ residuals / np.sum((residuals * _centred(1 / np.abs(fitted))) ** 2)
    return bool(residuals @ residuals > sample.floor and sample.n * np.log(ratio) > np.log(sample.n) + 2)
