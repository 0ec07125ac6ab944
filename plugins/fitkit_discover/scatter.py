"""The weights under which candidates are fitted, from the best one so far."""

from dataclasses import replace

import numpy as np

from fitkit.plugin import Array, Objective, working_data
from fitkit.plugin.numerics import without_outliers
from fitkit_discover.sample import Sample

_FLOORS = (0.3, 0.03, 1e-3, 1e-8)
"""Below such a share of the mean size of y, scatter that follows the curve may level off."""


def working_factors(sample: Sample, fitted: Array, objective: Objective) -> Array:
    """What each residual is multiplied by, beyond its given weight. Their geometric mean is 1."""
    residuals = (sample.y - fitted) * sample.given_weights
    factors = np.ones(sample.n)
    is_open = objective.is_auto and objective.noise.is_additive and sample.data.root_weights is None
    if is_open and residuals @ residuals > sample.floor:
        rivals = [factors, *(1 / np.hypot(fitted, floor) for floor in _FLOORS)]
        deviances = [sample.n * np.log(np.sum((residuals * _centred(one)) ** 2)) for one in rivals]
        deviances[0] -= np.log(sample.n) + 2
        factors = rivals[int(np.argmin(deviances))]
    if objective.keeps_linear:
        return _centred(factors)
    data, predicted = sample.data, fitted * sample.units.y_scale
    data = replace(data, root_weights=Objective().weigh(data, factors))
    data = working_data(objective.squared, data, predicted)
    roots = (without_outliers(data, predicted) if objective.loss.is_robust else data).root_weights
    return _centred(factors if roots is None else roots / sample.given_weights)


def _centred(factors: Array) -> Array:
    return np.asarray(factors / np.exp(np.log(factors).mean()))


def is_proportional(sample: Sample, fitted: Array) -> bool:
    """Whether scatter in proportion to the curve suits the residuals better than even scatter does."""
    if not (fitted * sample.y > 0).all() or np.ptp(np.sign(sample.y)):
        return False
    residuals = sample.y - fitted
    ratio = residuals @ residuals / np.sum((residuals * _centred(1 / np.abs(fitted))) ** 2)
    return bool(residuals @ residuals > sample.floor and sample.n * np.log(ratio) > np.log(sample.n) + 2)
