"""Separation: counts that are all or none where the curve can say so, which leaves it no finite best fit."""

from math import inf

import numpy as np

from fitkit.arrays import Mask
from fitkit.core.curve import blocks_of
from fitkit.core.design import triangular_factor
from fitkit.core.objective import Objective
from fitkit.errors import listing, named_rows
from fitkit.inference.estimate import Estimate

_CERTAIN = 1e-5
"""A point is taken as certain when fewer counts than this are expected on its other side."""
_RANK_TOLERANCE = 1e-7


def separation(estimate: Estimate) -> str | None:
    """Names it, if some parameters rest only on points that the curve predicts with certainty."""
    data, objective = estimate.data, estimate.objective
    low, high = objective.noise.limits
    # A rate on its own scale reaches 0 at finite values.
    if not objective.noise.is_discrete or (objective.link.is_identity and high == inf):
        return None
    if objective.priors and estimate.verdict.converged and estimate.information.null is None:
        return None  # the usual remedy
    weights = 1.0 if data.root_weights is None else data.root_weights**2
    is_certain = np.abs(estimate.fitted - data.y) * weights < _CERTAIN
    if not (is_certain.any() and len(estimate.problem.free) and estimate.stands_alone):
        return None
    is_certain &= (data.y == low) | (data.y == high)
    advice = "Use fewer terms, merge levels, fix a parameter, or add data where the outcome is in doubt."
    if is_certain.all():
        return (
            f"Perfect separation: the curve predicts every {data.y_name} exactly, and fits better the "
            f"further its parameters go, so they have no finite estimates. {advice}"
        )
    if not is_certain.any() or not estimate.is_pointwise or not (lost := _lost(estimate, is_certain)):
        return None
    rows = named_rows(data.row_numbers[is_certain].tolist())
    return (
        f"Quasi-complete separation: the curve predicts {data.y_name} exactly in data {rows}, so there is no "
        f"finite estimate of {listing(lost, 30)}. {advice}"
    )


def _lost(estimate: Estimate, is_certain: Mask) -> list[str]:
    """The parameters that the points in doubt do not determine."""
    x, count = estimate.data.x[:, ~is_certain], len(estimate.problem.free)
    slopes = (
        estimate.height_slopes(np.ascontiguousarray(x[:, some])).T for some in blocks_of(x.shape[1], count)
    )
    triangle = triangular_factor((rows, np.zeros(rows.shape[1])) for rows in slopes)[:-1, :-1]
    if not np.isfinite(triangle).all():
        return []
    lengths = np.linalg.norm(triangle, axis=0)
    lengths[lengths == 0] = 1.0
    _, singular, directions = np.linalg.svd(triangle / lengths)
    null = directions[singular <= _RANK_TOLERANCE * singular[0]]
    redundant = estimate.verdict.null
    if estimate.curve.linear_in(estimate.problem.free) and redundant is not None:
        plain = estimate.problem.replace(objective=Objective()).design_in_blocks()
        if len(null) <= count - np.linalg.matrix_rank(plain.qr_inverse * plain.units[:, None]):
            return []  # terms that repeat each other, at all the points
    scaled = estimate.parameter_slopes / lengths
    is_lost = np.linalg.norm(scaled @ null.T, axis=1) > 1e-6 * np.linalg.norm(scaled, axis=1)
    return [name for name, lost in zip(estimate.curve.names, is_lost) if lost]
