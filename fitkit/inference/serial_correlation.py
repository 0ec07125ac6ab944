"""Correlated residuals: a lag-1 series in the points, and in the sums of ever longer runs of them.

Replicates have no order, so they count as one run. The longer runs follow a slow drift that lies
beneath independent noise, of which the lag-1 correlation alone would show too little.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from math import inf, sqrt
from typing import NamedTuple

import numpy as np

from fitkit.arrays import Array, Indices
from fitkit.core.whitening import MOST_CORRELATION, SerialLikelihood
from fitkit.data.columns import Data
from fitkit.inference.distributions import NORMAL, beyond_f

_FEWEST_DOF = 4
_RUN_GROWTH, _FEWEST_RUNS = 4, 16
_MANY_RUNS = 200
"""Fewer may vary too little by chance, and must not narrow the intervals."""
_DRIFT_RUNS, _POINTS_FOR_DRIFT = 32, 256
"""A long series is also tested for a slow drift, in so many runs."""
_DRIFT_SHARE, _PREDICTORS_SHARE = 0.3, 0.4
"""Of the false alarms, those spent on a drift, and on orders other than that of the rows."""
_MOST_SORTED = 200_000
"""Points times predictors, beyond which several predictors are not each sorted."""
_LIKELY, _CLEAR = 0.1, 0.02
"""Once correlation is shown, the p values at which it is taken to link runs, and longer runs too."""
_FEW_MEANS = 12
"""Among no more means of replicates, any smooth misfit gives a correlation near 1, and so errors that are
many times the residuals. Their excess scatter then serves alone."""
_PROMISING = 1.0
"""The z of the lag-1 correlation below which a test need not maximise the likelihood."""


class Order(NamedTuple):
    """The points as neighbours, and where each run of replicates starts."""

    points: Indices
    starts: Indices

    @property
    def has_few_means(self) -> bool:
        return len(self.starts) <= min(_FEW_MEANS, len(self.points) / 2)

    def runs(self, length: float) -> Indices:
        return self.starts.take(np.arange(0, len(self.starts) - length / 2, length).astype(np.int64))


@dataclass(frozen=True, eq=False)
class _Runs:
    """The sums of runs as a lag-1 series. Arrays have the points in order along their last axis."""

    starts: Indices
    correlation: float = 0.0
    innovation: float = 1.0
    """The variance of what is new in each sum, against that of the scatter within the runs."""
    dof: float = inf
    p_value: float = 1.0
    """Against independent points."""

    def sums(self, rows: Array) -> Array:
        """Scaled so that those of independent points have the points' variance."""
        if len(self.starts) == rows.shape[1]:
            return rows
        counts = np.diff(self.starts, append=rows.shape[1])
        return np.asarray(np.add.reduceat(rows, self.starts, axis=1) / np.sqrt(counts))

    def _with_sums(self, rows: Array, old: Array, new: Array) -> Array:
        if old is rows:
            return new
        counts = np.diff(self.starts, append=rows.shape[1])
        return np.asarray(rows + np.repeat((new - old) / np.sqrt(counts), counts, axis=1))

    def whiten(self, rows: Array) -> Array:
        sums = self.sums(rows)
        new = sums.copy()
        new[:, 1:] -= self.correlation * sums[:, :-1]
        new[:, 0] *= sqrt(1 - self.correlation**2)
        return self._with_sums(rows, sums, new / sqrt(self.innovation))

    def loadings(self, rows: Array) -> Array:
        """The transposed inverse of `whiten`."""
        sums = self.sums(rows)
        new, lag = sums * sqrt(self.innovation), 1
        while lag < new.shape[1] and abs(self.correlation) ** lag > 1e-6:
            new[:, :-lag] += self.correlation**lag * new[:, lag:]
            lag *= 2
        new[:, 0] /= sqrt(1 - self.correlation**2)
        return self._with_sums(rows, sums, new)


@dataclass(frozen=True, eq=False)
class SerialNoise:
    order: Order
    scales: Sequence[_Runs]
    """The shortest runs first."""

    @classmethod
    def given(cls, order: Order, correlation: float, dof: float) -> "SerialNoise":
        return cls(order, [_Runs(order.starts, correlation, 1.0, dof)])

    def whiten(self, rows: Array) -> Array:
        ordered = rows[:, self.order.points]
        for runs in self.scales:
            ordered = runs.whiten(ordered)
        whitened = np.empty_like(ordered)
        whitened[:, self.order.points] = ordered
        return whitened

    def loadings(self, rows: Array) -> Array:
        """For rows that multiply the points' noise, those that multiply its independent parts."""
        ordered = rows[:, self.order.points]
        for runs in self.scales:
            ordered = runs.loadings(ordered)
        return ordered

    @cached_property
    def variance(self) -> float:
        """Of one point, if the independent parts have a variance of 1."""
        count = len(self.order.points)
        point = np.zeros((1, count))
        point[0, self.order.points[count // 2]] = 1.0
        return float((self.loadings(point) ** 2).sum())

    @property
    def long_run_dof(self) -> float:
        """Satterthwaite's, for the variance of the mean: each scale's innovation over (1 - rho)^2."""
        return 2 / sum(
            (2 + 4 * (1 + one.correlation) / (1 - one.correlation)) / one.dof for one in self.scales
        )

    def nudged(self, step: float) -> Iterator["SerialNoise"]:
        """With each estimated value in turn lowered by `step` standard errors."""
        for index, runs in enumerate(self.scales):
            rho = runs.correlation
            changed = [replace(runs, correlation=rho - step * sqrt((1 - rho**2) / runs.dof))] * (rho > 0)
            if len(runs.starts) < len(self.order.points):
                changed.append(replace(runs, innovation=runs.innovation * (1 - step * sqrt(2 / runs.dof))))
            for one in changed:
                yield replace(self, scales=[*self.scales[:index], one, *self.scales[index + 1 :]])


def orders(data: Data) -> list[Order]:
    """Along a single predictor. With several, that of the rows unless y sorts them, and along each."""
    found = []
    if len(data.x) > 1 and (steps := np.diff(data.y)).min() < 0 < steps.max():
        found.append(Order(np.arange(data.n), np.arange(data.n)))
    for row in data.numeric_rows if len(data.x) == 1 or data.x.size <= _MOST_SORTED else ():
        x = data.x[row]
        points = np.argsort(x)
        starts = np.flatnonzero(np.concatenate([[True], x[points[1:]] != x[points[:-1]]]))
        if len(starts) > _FEWEST_DOF and not (found and np.array_equal(points, found[0].points)):
            found.append(Order(points, starts))
    return found


def clearest_order(rows: Array, candidates: Sequence[Order]) -> tuple[Order | None, float]:
    """The order along which the residuals are most clearly alike, and a p value that pays for the search."""
    best, least, others = None, inf, len(candidates) - 1
    for number, order in enumerate(candidates):
        ordered = rows[:, order.points]
        p_value = _estimated(ordered, order.starts, roughly=True).p_value
        if len(order.starts) >= _POINTS_FOR_DRIFT:
            drift = _estimated(ordered, order.runs(len(order.starts) / _DRIFT_RUNS), roughly=True)
            p_value = min(p_value / (1 - _DRIFT_SHARE), drift.p_value / _DRIFT_SHARE)
        if others:
            p_value /= _PREDICTORS_SHARE / others if number else 1 - _PREDICTORS_SHARE
        if p_value < least:
            best, least = order, p_value
    return best, least


def series_along(order: Order, rows: Array) -> SerialNoise:
    ordered = rows[:, order.points]
    scales, length = [_estimated(ordered, order.starts, unlinked=order.has_few_means)], _RUN_GROWTH
    ordered = scales[0].whiten(ordered)
    while len(order.starts) >= _FEWEST_RUNS * length:
        runs = _estimated(ordered, order.runs(length), either_way=len(order.starts) >= _MANY_RUNS * length)
        if runs.p_value < _CLEAR:
            scales.append(runs)
            ordered = runs.whiten(ordered)
        length *= _RUN_GROWTH
    return SerialNoise(order, scales)


def orthonormal(rows: Array) -> Array:
    """The derivatives made orthonormal, without any that add nothing, and the residuals less their share."""
    gram = rows[:-1] @ rows[:-1].T
    strengths, axes = np.linalg.eigh(gram)
    kept = strengths > 1e-12 * strengths.max(initial=0.0)
    basis = (axes[:, kept] / np.sqrt(strengths[kept])).T @ rows[:-1]
    return np.vstack([basis, rows[-1] - (basis @ rows[-1]) @ basis])


def _estimated(
    ordered: Array, starts: Indices, roughly: bool = False, either_way: bool = False, unlinked: bool = False
) -> _Runs:
    """By REML. Its p value is that of the likelihood ratio, and of the F test between and within the runs.

    With `roughly`, only a small p value is of use. With `either_way`, sums may also vary too little.
    """
    runs = _Runs(starts)
    has_runs = len(starts) < ordered.shape[1]
    sums = orthonormal(runs.sums(ordered)) if has_runs or not roughly else ordered
    dof, between = len(starts) - len(sums) + 1, float(sums[-1] @ sums[-1])
    if dof < _FEWEST_DOF or not between > 1e-20 * (ordered[-1] @ ordered[-1]):
        return runs
    correlation, p_value = 0.0, 0.5
    lagged = np.einsum("ij,ij->i", sums[:, 1:], sums[:, :-1])
    if not roughly or (lagged[-1] / between + lagged[:-1].sum() / dof) * sqrt(dof) > _PROMISING:
        likelihood, low, high = SerialLikelihood(sums.T, False), 0.0, MOST_CORRELATION
        independent = likelihood.misfits(np.zeros(1))[0]
        for _ in range(3):
            grid = np.linspace(low, high, 13)
            misfits = likelihood.misfits(grid)
            best = int(misfits.argmin())
            correlation, low, high = float(grid[best]), grid[max(best - 1, 0)], grid[min(best + 1, 12)]
        p_value = NORMAL.cdf(-sqrt(max(independent - misfits[best], 0.0)))
    if not has_runs:
        return _Runs(starts, correlation, 1.0, dof, p_value)
    within_dof = ordered.shape[1] - len(ordered) + 1 - dof
    total = float((orthonormal(ordered)[-1] ** 2).sum())
    within = max(total - between, 1e-12 * total) / max(within_dof, 1)
    above = beyond_f(between / dof / within, dof, within_dof) if within_dof > 0 else 0.5
    if unlinked or p_value > _LIKELY:  # replicates may share an error that their neighbours do not
        correlation = 0.0
    p_value = 2 * min(p_value, above, 1 - above if either_way else 1.0)
    new = orthonormal(_Runs(np.arange(len(starts)), correlation).whiten(sums))[-1]
    return _Runs(starts, correlation, float(new @ new) / dof / within, dof, p_value)
