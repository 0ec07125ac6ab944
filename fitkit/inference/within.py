"""A test of two fits that takes its noise from a third, which holds both, as an analysis of variance does."""

import numpy as np

from fitkit.arrays import Array
from fitkit.inference.estimate import Estimate
from fitkit.inference.examining import jacobian_rows


def shows_noise(whole: Estimate) -> bool:
    """Not if it leaves no residuals. Nor under `ar1`, where each fit's squares have another correlation."""
    return whole.dof > 0 and not whole.objective.covariance.parameter_count


def mean_square(estimate: Estimate) -> float:
    return max(estimate.verdict.cost, estimate.verdict.rounding, 1e-300) / estimate.dof


def untested_rows(whole: Estimate, simpler: Estimate, fuller: Estimate) -> Array:
    """The `jacobian_rows` of `whole`, less the directions that `fuller` adds to `simpler`."""
    rows = jacobian_rows(whole, whole.data, whole.fitted)
    small, large = (jacobian_rows(one, one.data, one.fitted) @ rows.T for one in (simpler, fuller))
    # The difference of two projections. Under a link, whose weights vary with the fit, it is nearly one.
    shares, directions = np.linalg.eigh(large.T @ large - small.T @ small)
    return np.asarray(directions[:, : max(len(shares) - len(large) + len(small), 0)].T @ rows)
