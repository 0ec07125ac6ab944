"""A minimum on a fold, where two like terms meet, as absorption and elimination do at equal rates.

The curve does not change to first order as they part, so a Newton step promises a gain that is not there.
"""

import numpy as np

from fitkit.arrays import Array
from fitkit.core.abstract_problem import AbstractProblem

_FAINT, _OPENING = 1e-3, 20.0
"""A fold's singular value is below this share of the largest, and grows this many times over a probe.

Along a valley, which also has a faint one, it stays as it is.
"""
_PROBE, _PARTED = 0.02, 0.3
"""The share by which values are moved, and the share of the direction from which a value counts."""
_SETTLED = 1e-5
"""The share of the cost that the other directions may still offer. No solver gets as near as elsewhere."""


def root_at_fold(problem: AbstractProblem, values: Array) -> Array | None:
    """The covariance's root, by the cost's own curvature across the fold; None if this is no such minimum."""
    factor = problem.factor(values)
    lengths, cost = np.linalg.norm(factor[:, :-1], axis=0), float(factor[:, -1] @ factor[:, -1])
    if len(values) < 2 or not (np.isfinite(factor).all() and lengths.all()):
        return None

    def parts(factor: Array) -> tuple[Array, Array, float]:
        """The singular values and directions, and the cost that is left after a step in all but the last."""
        left, singular, right = np.linalg.svd(factor[:-1, :-1] / lengths)
        return singular, right / lengths, float(factor[-1, -1] ** 2 + (factor[:-1, -1] @ left[:, -1]) ** 2)

    singular, directions, least = parts(factor)
    if not (singular[-1] < _FAINT * singular[0] and _OPENING * singular[-1] < singular[-2]):
        return None
    if cost - least > _SETTLED * cost:
        return None
    step = directions[-1] * _PROBE * (np.abs(values * lengths) @ np.abs(directions[-1] * lengths))
    # A probe that is long beside the values that it parts would leave a bent valley too.
    if (np.abs(step) > np.abs(values))[np.abs(directions[-1] * lengths) > _PARTED].any():
        return None
    rises = []
    for probe in (values - step, values + step):
        if (probe < problem.lower).any() or (probe > problem.upper).any():
            return None
        if not np.isfinite(beside := problem.factor(probe)).all():
            return None
        opened, _, left = parts(beside)
        if not (opened[-1] > _OPENING * singular[-1] and left > cost):
            return None
        rises.append(left - least)
    return np.column_stack([*(directions[:-1] / singular[:-1, None]), step / np.sqrt(np.mean(rises))])
