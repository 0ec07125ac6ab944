"""The noise that several curves show together: variances of their own, and a common correlation or growth.

A short curve proves little alone, so each test adds up the evidence of them all.
"""

from collections.abc import Sequence
from dataclasses import replace
from math import inf, sqrt
from typing import NamedTuple

import numpy as np

from fitkit.arrays import Array
from fitkit.core.joint_curve import stacked
from fitkit.core.whitening import MOST_CORRELATION, SerialLikelihood
from fitkit.inference.correction import is_open, residual_rows
from fitkit.inference.distributions import NORMAL, beyond_f
from fitkit.inference.estimate import Estimate
from fitkit.inference.residual_noise import FALSE_ALARMS, ResidualNoise, excess_of_counts
from fitkit.inference.serial_correlation import Order, SerialNoise, orders
from fitkit.inference.variance_function import Points, VarianceFunction, VarianceSearch, Weighted

_ALARM = FALSE_ALARMS / 3
"""For each of the three tests."""
_LIKELY = 0.2
"""Once one test has refuted the assumed noise, the p value at which variances are taken to differ."""
_MOST_TESTED, _FEWEST_DOF = 60, 3
_CORRELATIONS = np.linspace(0, MOST_CORRELATION, 40)


class PooledNoise(NamedTuple):
    correlation: float
    grows: bool
    """Whether the scatter is a power of the curve's size."""
    scale: float
    dof: float
    are_unlike: bool
    """Whether each curve with points to spare has its own scale."""

    def of(self, estimate: Estimate) -> ResidualNoise:
        own = _Residuals.of(estimate)
        noise = own.noise(self.correlation, self.grows) if own else None
        if noise is None or not self.are_unlike:
            blank = ResidualNoise(self.scale, self.dof, 1.0, None, None)
            noise = replace(noise or blank, scale=self.scale, dof=self.dof)
        # Noise that is known may be added to, but its size is never talked down.
        points = Points(estimate.data.x, estimate.fitted, estimate.data.root_weights)
        size = float(noise.variance_at(points).mean()) if estimate.scale_is_known else 1.0
        return replace(noise, scale=noise.scale / min(size, 1.0))


class _Residuals(NamedTuple):
    estimate: Estimate
    rows: Array
    dof: int

    @classmethod
    def of(cls, estimate: Estimate) -> "_Residuals | None":
        found = residual_rows(estimate)
        return found and cls(estimate, found[1], estimate.data.n - len(found[1]) + 1)

    @property
    def order(self) -> Order | None:
        """None where there are replicates, which have no order."""
        found = orders(self.estimate.data) if self.dof >= _FEWEST_DOF else []
        return found[0] if found and len(found[0].starts) == self.estimate.data.n else None

    @property
    def search(self) -> VarianceSearch | None:
        estimate = self.estimate
        return (
            VarianceSearch(estimate.data, estimate.fitted, len(self.rows) - 1)
            if self.dof >= _FEWEST_DOF
            else None
        )

    def evened(self, grows: bool) -> tuple[Array, VarianceFunction | None]:
        search, data = self.search if grows else None, self.estimate.data
        uneven = search.best(self.rows, inf, inf, follows_size=True) if search else None
        points = Points(data.x, self.estimate.fitted, data.root_weights)
        return self.rows / np.sqrt(uneven.at(points)) if uneven else self.rows, uneven

    def noise(self, correlation: float, grows: bool) -> ResidualNoise:
        rows, uneven = self.evened(grows)
        order = self.order if correlation else None
        series = order and SerialNoise.given(order, correlation, self.dof)
        rss = (
            Weighted(series.whiten(rows) if series else rows, np.zeros(rows.shape[1])).rss
            if series or uneven
            else rows[-1] @ rows[-1]
        )
        return ResidualNoise(rss / self.dof, self.dof, 1.0, uneven, series)


def pooled_noise(estimates: Sequence[Estimate]) -> PooledNoise | None:
    """None unless the user left the noise open, or it is that of counts, and the residuals refute it."""
    if not is_open(estimates[0]):
        return None
    with np.errstate(all="ignore"):
        tested = [
            own for one in estimates[:: len(estimates) // _MOST_TESTED + 1] if (own := _Residuals.of(one))
        ]
        is_count = estimates[0].objective.noise.is_discrete
        if not tested or (is_count and not _excess(tested) < FALSE_ALARMS):
            return None
        scores = [search.growth_score(own.rows) for own in tested if (search := own.search)]
        grows = sum(scores) > -NORMAL.inv_cdf(_ALARM) * sqrt(len(scores))
        correlation = _common_correlation(tested, grows)
        noises = [own.noise(correlation, grows) for own in tested]
        scales, dofs = np.array([(noise.scale, noise.dof) for noise in noises]).T
        is_refuted = is_count or grows or correlation > 0
        are_unlike = bartlett(scales, dofs) < (_LIKELY if is_refuted else _ALARM)
    if not (is_refuted or are_unlike):
        return None
    return PooledNoise(
        correlation, bool(grows), float(scales @ dofs / dofs.sum()), float(dofs.sum()), are_unlike
    )


def bartlett(variances: Array, dofs: Array) -> float:
    """The p value against equal variances."""
    if len(dofs) < 2 or not ((dofs > 0) & (variances > 0)).all():
        return 1.0
    statistic = dofs.sum() * np.log(dofs @ variances / dofs.sum()) - dofs @ np.log(variances)
    statistic /= 1 + ((1 / dofs).sum() - 1 / dofs.sum()) / (3 * (len(dofs) - 1))
    return beyond_f(statistic / (len(dofs) - 1), len(dofs) - 1, inf)


def _common_correlation(tested: Sequence[_Residuals], grows: bool) -> float:
    """By REML, with a variance for each curve; 0 unless the likelihood ratio is significant."""
    misfits = np.zeros(len(_CORRELATIONS))
    for own in tested:
        if order := own.order:
            rows = np.linalg.qr(own.evened(grows)[0][:, order.points].T)[0]
            misfits += SerialLikelihood(rows, False).misfits(_CORRELATIONS)
    is_shown = misfits[0] - misfits.min() > NORMAL.inv_cdf(_ALARM) ** 2
    return float(_CORRELATIONS[misfits.argmin()]) if is_shown else 0.0


def _excess(tested: Sequence[_Residuals]) -> float:
    estimates = [own.estimate for own in tested]
    whole = stacked([one.data for one in estimates], [""] * len(estimates), "curve")[0]
    fitted = np.concatenate([one.fitted for one in estimates])
    residuals = np.concatenate([own.rows[-1] for own in tested])
    return excess_of_counts(
        estimates[0].objective.noise, whole, fitted, residuals, sum(own.dof for own in tested) / whole.n
    )
