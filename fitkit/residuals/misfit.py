"""Whether the residuals hold a smooth pattern that the curve has missed."""

from math import sqrt

import numpy as np
from numpy.polynomial.legendre import legvander

from fitkit.arrays import Array
from fitkit.core.covariance import Covariance
from fitkit.core.distributions import beyond_f
from fitkit.core.series import axis_of
from fitkit.residuals.standardized import Residuals

_FURTHER_TERMS, _MOST_TERMS = 4, 40
_EVENLY_SPREAD = 0.25
"""Points further than this from even places between -1 and 1 are taken by their ranks."""
_NEW = 0.1
"""The share of a term's sum of squares that the curve must leave, for it to count as a further term."""
_LEAST_SHARE = 0.01
"""Of the residuals' variance. Less changes nothing, however certain it is."""


def smooth_terms(residuals: Residuals) -> Array:
    """A few polynomials beyond those that the curve can follow, along its axis or else its height."""
    data, axis = residuals.data, axis_of(residuals.data)
    along = residuals.fitted if axis is None else data.x[axis]
    ordered, tolerance = np.sort(along), 1e-9 * (span := np.ptp(along))
    ranks = ordered.searchsorted(along - tolerance) + ordered.searchsorted(along + tolerance, "right")
    places, scaled = ranks / data.n - 1, 2 * (along - ordered[0]) / (span or 1.0) - 1
    places = scaled if np.abs(scaled - places).max() < _EVENLY_SPREAD else places
    used = len(residuals.basis) if len(data.x) == 1 else 2
    count = min(used + _FURTHER_TERMS, _MOST_TERMS, max(used + 1, data.n // 3), data.n)
    terms = legvander(places, count - 1).T * np.sqrt(2 * np.arange(count) + 1)[:, None] / sqrt(data.n)
    terms -= (terms @ residuals.basis.T) @ residuals.basis
    strengths, axes = np.linalg.eigh(terms @ terms.T)
    return np.asarray((axes[:, strengths > _NEW] / np.sqrt(strengths[strengths > _NEW])).T @ terms)


def misfit_p_value(own: Residuals, beside: Residuals, covariance: Covariance) -> float:
    """The F test of the terms that `beside` has beyond `own`, under the noise that they leave."""
    terms = own.dof - beside.dof
    if not terms or beside.dof < 2 or beside.rss > (1 - _LEAST_SHARE) * own.rss:
        return 1.0
    before, after = own.whitened(covariance).rss, beside.whitened(covariance).rss
    ratio = (before - after) / terms * beside.dof / max(after, 1e-16 * before, 1e-300)
    return beyond_f(ratio, terms, covariance.error_dof(beside.dof, False))
