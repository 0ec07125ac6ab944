"""What a peak or a wave costs if it barely stands out of the noise.

The best of many places or frequencies gains more from noise than its parameters pay for. A clear term
has no such choice of places, so it keeps the textbook price.
"""

from math import log

import numpy as np

from fitkit.arrays import Array
from fitkit.inference.estimate import Estimate

_CLEAR = 25.0
"""The chi-square, beyond what the best frequency in noise gains, at which a term is clear."""
_MOST_POINTS = 2000


def faint_penalty(estimate: Estimate) -> float:
    """What AIC and AICc add: log(n) for each faint peak or step, and about twice that for a faint wave."""
    problem, curve, data = estimate.problem, estimate.curve, estimate.data
    if curve.searched or len(data.x) != 1 or not estimate.stands_alone or curve.linear_in(problem.free):
        return 0.0
    charge, faint = 0.0, (2 * log(data.n) + _CLEAR) * estimate.variance
    with np.errstate(all="ignore"):
        # Dropping a linear term costs at least its t squared, so a clear one needs no pass over the data.
        variances = (estimate.verdict.root**2).sum(axis=1)
        is_clear = (estimate.free_values**2 >= faint * variances) & (variances > 0)
        is_clear &= problem.keeps_linear and estimate.verdict.null is None
        for position in np.flatnonzero(~is_clear).tolist():
            if curve.linear_in(problem.free[[position]]):
                without = estimate.free_values.copy()
                without[position] = 0.0
                if problem.cost(without) - estimate.verdict.cost < faint:
                    charge += _price(estimate, problem.expand(without))
    return charge


def _price(estimate: Estimate, without: Array) -> float:
    """Of the term that is missing from the values `without`."""
    curve, free, n = estimate.curve, estimate.problem.free, estimate.data.n
    x, order = estimate.data.x, np.argsort(estimate.data.x[0, :: n // _MOST_POINTS + 1])
    order *= n // _MOST_POINTS + 1
    x, order = (x[:, order], np.arange(len(order))) if estimate.is_pointwise else (x, order)
    before, after = (curve.jacobian(x, values, free) for values in (estimate.values, without))
    if before is None or after is None:
        return 0.0
    own = int((before.any(axis=1) & ~after.any(axis=1)).sum())  # the parameters that shape only this term
    steps = np.diff((curve.predict(x, estimate.values) - curve.predict(x, without))[order])
    rises = steps[np.abs(steps) > 1e-3 * np.abs(steps).max(initial=0.0)] > 0
    turns = int((rises[1:] != rises[:-1]).sum())
    if own and turns > 2:
        return 2 * log(n) - 2
    return log(n) if own > 1 else 0.0
