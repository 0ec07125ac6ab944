"""One fit's residuals, with each test run once, and the noise that they show."""

from dataclasses import dataclass, replace
from math import inf
from typing import NamedTuple

import numpy as np

from fitkit.arrays import Array, Indices
from fitkit.core.covariance import AR1, BY_RANK
from fitkit.core.series import series_of
from fitkit.lazy import lazy
from fitkit.residuals.correlation import correlation_p_value, leaves_a_curve
from fitkit.residuals.misfit import misfit_p_value, smooth_terms
from fitkit.residuals.standardized import Residuals
from fitkit.residuals.variance_function import Covariates, VarianceFunction, VarianceSearch

FALSE_ALARMS = 0.015
"""The share of fits with plain noise whose intervals the tests change."""
RARE = 0.005
"""The level of a test that changes no interval, and only leads to a remark."""
LIKELY = 0.05
"""The level of a test once another has refuted the assumed noise."""
FEWEST_DOF = 4
_FEWEST_FOR_SCATTER = 10
"""Degrees of freedom. With fewer, a few residuals that are small by chance pass for a variance function."""
_TERM_PENALTY = 6.0
"""The fall in deviance that a further term of the variance function must bring."""
_LEAST_UNEVEN = 1.5
"""The largest variance over the smallest. Less changes no error by more than a few percent."""
_FEW_OUTLIERS, _BISECTIONS = 20, 12
_LONG_SERIES = 30
"""Among fewer places, a smooth misfit cannot be told from a correlation."""
_SMOOTH = 0.99
"""A correlation of neighbours beyond which residuals are a curve, however many they are."""
_MOST_INFLATION = 3.8
"""Of a variance, by a correlation that may be a misfit. It keeps an interval within twice its width."""


class ShownNoise(NamedTuple):
    """The covariance of the standardized residuals' noise, as far as they show it."""

    scale: float
    """The variance of a point at which `uneven` is 1."""
    dof: float
    """Of the scale."""
    uneven: VarianceFunction | None = None
    serial: AR1 = BY_RANK
    serial_share: float = 1.0
    """Of the variance. The rest counts as independent, as a misfit does in the textbook."""
    is_doubtful: bool = False
    """Whether the correlation may be a misfit. It then adds to the errors only so much, and as even noise."""
    raised_by: float = 1.0
    """How far `scale` is above that of the residuals, to reach a stated noise."""

    @property
    def dof_of_variances(self) -> float:
        """Each term of the variance function, and a correlation, makes a new point's variance less sure."""
        terms, rho = len(self.uneven.terms) if self.uneven else 0, self.serial.correlation
        return self.dof * (1 - rho**2) / (1 + rho**2) / (1 + terms)

    def variances(self, points: Covariates) -> Array:
        return self.scale * (self.uneven.at(points) if self.uneven else np.ones(len(points.fitted)))


class _Faults(NamedTuple):
    uneven: VarianceFunction | None = None
    serial: AR1 = BY_RANK

    @property
    def are_any(self) -> bool:
        return bool(self.uneven) or self.serial.links_points


@dataclass(eq=False)
class Analysis:
    residuals: Residuals
    is_refuted: bool = False
    """Whether another test has found excess scatter."""
    is_whitened: bool = False
    """Whether the fit has a correlation of its own."""
    is_count: bool = False
    """Low counts have tiny residuals and a rare large one, which is no sign of uneven scatter."""

    @lazy
    def _search(self) -> VarianceSearch:
        return VarianceSearch(self.residuals)

    def _uneven(self, residuals: Residuals, level: float) -> VarianceFunction | None:
        """A variance function of one term, if the scatter is uneven."""
        if residuals.dof < _FEWEST_FOR_SCATTER or (self.is_count and not self.is_refuted):
            return None
        found = self._search.clearest_term(residuals, level)
        variances = relative_variances(residuals, found)
        return found if variances is not None and variances.max() > _LEAST_UNEVEN * variances.min() else None

    def _refined(self, uneven: VarianceFunction | None, residuals: Residuals) -> VarianceFunction | None:
        """With as many terms as pay."""
        return uneven and (self._search.best(residuals, _TERM_PENALTY, 0.0) or uneven)

    def _is_serial(self, residuals: Residuals, level: float) -> bool:
        return not self.is_whitened and correlation_p_value(residuals) < level

    def _faults_in(self, residuals: Residuals, is_refuted: bool) -> _Faults:
        """Either fault can pass for the other, so each is judged with the other taken out."""
        if residuals.dof < FEWEST_DOF or not residuals.rss > 1e-20 * self.residuals.rss:
            return _Faults()
        uneven = self._uneven(residuals, LIKELY if is_refuted else FALSE_ALARMS / 2)
        if not ((is_refuted or uneven) and self._is_serial(even := evened(residuals, uneven), LIKELY)):
            return _Faults(self._refined(uneven, residuals))
        whitened = residuals.whitened(_serial(even))
        uneven = self._refined(self._uneven(whitened, LIKELY), whitened)
        return _Faults(uneven, _serial(evened(residuals, uneven)))

    @lazy
    def _are_alike(self) -> bool:
        """Whether neighbours are, whatever the cause."""
        return self._is_serial(self.residuals, FALSE_ALARMS / 2)

    @lazy
    def _own(self) -> _Faults:
        return self._faults_in(self.residuals, self.is_refuted or self._are_alike)

    @property
    def _is_amiss(self) -> bool:
        return self._are_alike or self._own.are_any

    @lazy
    def _beside(self) -> Residuals:
        return self.residuals.beside(smooth_terms(self.residuals))

    @lazy
    def _faults_beside_misfit(self) -> _Faults | None:
        """None unless smooth terms explain more than the noise that is left beside them would."""
        faults = self._faults_in(self._beside, True) if self._is_amiss else _Faults()
        own, left = (evened(one, faults.uneven) for one in (self.residuals, self._beside))
        # A correlation that is too weak to be shown still makes smooth terms look real.
        serial = _serial(left) if self._are_alike or self._own.serial.links_points else BY_RANK
        return faults if misfit_p_value(own, left, serial) < RARE else None

    @lazy
    def _is_long_series(self) -> bool:
        series = series_of(self.residuals.data)
        if series is None or series.length < _LONG_SERIES:
            return False
        return not series.has_replicates or series.is_balanced

    @lazy
    def has_misfit(self) -> bool:
        """Whether the residuals are a pattern rather than noise."""
        own, beside = self.residuals, self._beside
        if self._faults_beside_misfit or not self._own.serial.links_points:
            return self._faults_beside_misfit is not None
        serial = self._own.serial
        if serial.correlation > _SMOOTH or _left_by_fit(own, serial) < own.dof / 2:
            return True
        if self._is_long_series:
            return leaves_a_curve(serial.series(own.data).sums(own.values))
        return misfit_p_value(own, beside, BY_RANK) < RARE

    @lazy
    def noise(self) -> ShownNoise | None:
        """None if the residuals are even and independent, beside any misfit."""
        own = self.residuals
        if self._is_amiss and (faults := self._faults_beside_misfit):
            share = min(self._beside.rss / self._beside.dof * own.dof / own.rss, 1.0)
        else:
            faults, share = self._own, 1.0
        if not (self.is_refuted or faults.are_any):
            return None
        if self._is_long_series or not faults.serial.links_points:
            return noise_of(own, faults.uneven, faults.serial, share)
        largest = float(np.linalg.eigvalsh(faults.serial.of_sums(own.data, own.basis)).max(initial=1.0))
        share = min(share, (_MOST_INFLATION - 1) / max(largest - 1, 1e-9))
        return noise_of(own, faults.uneven, BY_RANK)._replace(
            serial=faults.serial, serial_share=share, is_doubtful=True
        )

    def is_uneven_without(self, points: Indices | None) -> bool:
        """Whether the scatter is uneven even if these few points are left out. None stands for many."""
        if points is None or len(points) > _FEW_OUTLIERS:
            return True
        indicators = np.arange(self.residuals.data.n) == points[:, None]
        return self._uneven(self.residuals.beside(indicators * 1.0), LIKELY) is not None

    def growth_score(self) -> float:
        """The z of scatter that grows with the curve, for a test across several curves."""
        return self._search.growth_score(self.residuals)

    def growth(self) -> VarianceFunction | None:
        """The variance as a power of the curve's size, where other curves have shown that it is one."""
        return self._search.best(self.residuals, inf, inf, follows_size=True)


def relative_variances(residuals: Residuals, uneven: VarianceFunction | None) -> Array | None:
    return uneven.at(Covariates.of(residuals.data, residuals.fitted)) if uneven else None


def evened(residuals: Residuals, uneven: VarianceFunction | None) -> Residuals:
    return residuals.weighted(relative_variances(residuals, uneven))


def _serial(residuals: Residuals) -> AR1:
    return BY_RANK.estimated(residuals.data, residuals.rows, is_stated=False)


def _left_by_fit(residuals: Residuals, serial: AR1) -> float:
    """The expected sum of squares of the residuals of such noise, at unit variance."""
    return residuals.data.n - float(serial.of_sums(residuals.data, residuals.basis).trace())


def noise_of(
    residuals: Residuals, uneven: VarianceFunction | None, serial: AR1, share: float = 1.0
) -> ShownNoise:
    """With the scale that gives these residuals.

    Under a correlation near 1 the fit may have absorbed any amount of noise. The correlation is therefore
    lowered until the fit absorbs no more than it leaves, which bounds every error.
    """
    even = evened(residuals, uneven)
    if not serial.links_points:
        return ShownNoise(even.rss / even.dof, even.dof, uneven)

    bounded, left, low, high = serial, _left_by_fit(even, serial), 0.0, 1.0
    for _ in range(_BISECTIONS if left < even.dof / 2 else 0):
        middle = (low + high) / 2
        bounded = replace(serial, correlation=middle * serial.correlation, excess=serial.excess**middle)
        left = _left_by_fit(even, bounded)
        low, high = (low, middle) if left < even.dof / 2 else (middle, high)
    return ShownNoise(even.rss / (share * left + (1 - share) * even.dof), even.dof, uneven, bounded, share)
