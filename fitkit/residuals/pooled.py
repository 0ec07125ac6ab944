"""The noise that several curves show together: variances of their own, and a common correlation or growth.

A short curve proves little alone, so each test adds up the evidence of them all.
"""

from collections.abc import Sequence
from dataclasses import replace
from math import sqrt
from typing import NamedTuple

import numpy as np

from fitkit.core.covariance import BY_RANK, MOST_CORRELATION, SerialLikelihood
from fitkit.core.distributions import NORMAL
from fitkit.core.series import series_of
from fitkit.residuals.analysis import FALSE_ALARMS, FEWEST_DOF, Analysis, ShownNoise, evened, noise_of
from fitkit.residuals.correlation import lag_one
from fitkit.residuals.dispersion import bartlett
from fitkit.residuals.standardized import Residuals

_LEVEL = FALSE_ALARMS / 3
"""Of each of the three tests."""
_UNLIKE = 0.2
"""Once one test has refuted the assumed noise, the p value at which variances are taken to differ."""
_FEWEST_DOF = FEWEST_DOF - 1
_CORRELATIONS = np.linspace(0, MOST_CORRELATION, 40)


class PooledNoise(NamedTuple):
    correlation: float
    grows: bool
    """Whether the scatter is a power of the curve's size."""
    scale: float
    dof: float
    are_unlike: bool
    """Whether each curve with points to spare has its own scale."""

    def of(self, curve: Analysis | None) -> ShownNoise:
        """None stands for a curve whose residuals show nothing."""
        noise = _noise(curve, self.correlation, self.grows) if curve else ShownNoise(self.scale, self.dof)
        return noise if self.are_unlike else noise._replace(scale=self.scale, dof=self.dof)


def _is_series(residuals: Residuals) -> bool:
    """Curves with replicates are left out of the common correlation."""
    series = series_of(residuals.data)
    return series is not None and series.starts is None and residuals.dof >= _FEWEST_DOF


def _noise(curve: Analysis, correlation: float, grows: bool) -> ShownNoise:
    own = curve.residuals
    uneven = curve.growth() if grows and own.dof >= _FEWEST_DOF else None
    return noise_of(own, uneven, replace(BY_RANK, correlation=correlation * _is_series(own)))


def pooled_noise(curves: Sequence[Analysis], is_refuted: bool) -> PooledNoise | None:
    """None unless the residuals refute the assumed noise, or their excess scatter `is_refuted` already."""
    scores = [curve.growth_score() for curve in curves if curve.residuals.dof >= _FEWEST_DOF]
    grows = bool(sum(scores) > -NORMAL.inv_cdf(_LEVEL) * sqrt(len(scores)))
    correlation = _common_correlation(
        [
            evened(one.residuals, one.growth() if grows else None)
            for one in curves
            if _is_series(one.residuals)
        ]
    )
    scales, dofs = np.array([_noise(curve, correlation, grows)[:2] for curve in curves]).T
    is_refuted = is_refuted or grows or correlation > 0
    are_unlike = bartlett(scales, dofs) < (_UNLIKE if is_refuted else _LEVEL)
    if not (is_refuted or are_unlike):
        return None
    return PooledNoise(correlation, grows, float(scales @ dofs / dofs.sum()), float(dofs.sum()), are_unlike)


def _common_correlation(curves: Sequence[Residuals]) -> float:
    """By REML, with a variance for each curve; 0 unless their lag-1 correlations together show one."""
    scores = [(own / variance, 1 / variance) for own, variance in map(lag_one, curves) if variance > 1e-12]
    total, information = np.sum(scores, axis=0) if scores else (0.0, 0.0)
    if not total > -NORMAL.inv_cdf(_LEVEL) * sqrt(information):
        return 0.0
    deviances = np.zeros(len(_CORRELATIONS))
    for own in curves:
        series = BY_RANK.series(own.data)
        deviances += SerialLikelihood(series.sums(own.rows), series, BY_RANK).deviances(_CORRELATIONS)
    return float(_CORRELATIONS[deviances.argmin()])
