"""The knots and the noise that suit the data, chosen by the same restricted likelihood as the smoothing."""

from math import atanh, sqrt, tanh
from typing import NamedTuple

import numpy as np

from fitkit.plugin import (
    Array,
    Data,
    FitError,
    Problem,
    Solution,
    is_series,
    leaves_a_curve,
    pilot,
    weigh_noises,
)
from fitkit_spline.basis import Basis, distinct, graded_stiffness, spread_knots
from fitkit_spline.curve import SplineCurve
from fitkit_spline.fitting import EVEN, Setting, Settled, SplineFitter
from fitkit_spline.options import SplineOptions
from fitkit_spline.smoother import EVIDENCE, Smoother, Working

_FIRST_KNOTS, _GROWTH, _MOST_KNOTS = 40, 4, 2560
_MOST_CONSTRAINED_KNOTS = 320
"""Constraints take time in the cube of the knots."""
_KNOTS_PER_PARAMETER = 3
"""With fewer, the knots and not the penalty would set the smoothness."""
_WORTH_MORE_KNOTS = 1.0
"""The fall in deviance below which the smaller basis is kept."""
_UNEVEN_SPACING, _WORTH_GRADING = 4.0, 3.0
"""The ratio of spacings, seldom reached by chance, from which a graded penalty is tried; and its price."""
_CORRELATIONS = (0.3, 0.6, 0.8, 0.93, 0.98)
_MOST_CORRELATION = 0.995
_FEWEST_INDEPENDENT = 15
"""Noise that nobody asked for must be worth so many independent points. Slower swings are the curve's."""
_FEWEST_FOR_NOISE = 20
"""With fewer points, the noise cannot be told from the curve."""
_PROMISING = 1.5
"""The z of the lag-1 correlation below which its likelihood need not be maximised."""
_STRETCHES, _UNLIKE_STRETCHES, _NOTABLE = 8, 24.3, 0.3
"""Chi-square on 7 degrees of freedom passes that once in 1,000; and a range of correlations that matters."""
_SCATTER_PLACES = 60
_NEIGHBOURS, _STANDS_OUT = 21, 4.0
"""So many times the median size of so many neighbours is 2.7 standard deviations."""


class Trial(NamedTuple):
    """The smooth that REML chooses in one setting."""

    setting: Setting
    smoother: Smoother
    linear_predictor: Array
    used: float

    @property
    def deviance(self) -> float:
        return self.smoother.best[1]

    @property
    def residuals(self) -> Array:
        return (self.smoother.working.y - self.linear_predictor) * self.smoother.working.root_weights

    @property
    def lag_score(self) -> float:
        """The z of the residuals' lag-1 correlation."""
        residuals = self.residuals
        return float(residuals[1:] @ residuals[:-1] / (residuals @ residuals)) * sqrt(len(residuals))

    @property
    def is_exact(self) -> bool:
        return not self.residuals @ self.residuals > 1e4 * self.smoother.rounding * self.smoother.weight


class Chooser:
    def __init__(self, fitter: SplineFitter) -> None:
        self.fitter, self.levels = fitter, distinct(fitter.places)
        is_constrained = fitter.options.signs or fitter.has_limits
        self.most_knots = min(_MOST_CONSTRAINED_KNOTS if is_constrained else _MOST_KNOTS, len(self.levels))
        self.is_graded = False
        self.bases: dict[int, Basis] = {}

    def basis(self, count: int) -> Basis:
        if count not in self.bases:
            knots = spread_knots(self.levels, count)
            stiffness = graded_stiffness(self.levels, knots) if self.is_graded else None
            self.bases[count] = Basis(knots, self.fitter.places, stiffness)
        return self.bases[count]

    def _with_better_penalty(self, working: Working) -> Trial:
        """Points are often closer where the curve changes faster. Once chosen, a graded penalty is kept."""
        best, bases = self._with_enough_knots(working, EVEN), self.bases
        if self.is_graded or self.fitter.options.smoothing or best.is_exact:
            return best
        low, high = np.quantile(graded_stiffness(self.levels, best.setting.basis.knots), [0.1, 0.9])
        if high > _UNEVEN_SPACING**3 * low:
            self.is_graded, self.bases = True, {}
            graded = self._with_enough_knots(working, EVEN)
            if graded.deviance < best.deviance - _WORTH_GRADING:
                return graded
            self.is_graded, self.bases = False, bases
        return best

    def _trial(self, working: Working, setting: Setting, smoother: Smoother | None = None) -> Trial:
        smoother = smoother or self.fitter.smoother(working, setting)
        smooth = smoother.at(smoother.best[0])
        return Trial(
            setting,
            smoother,
            setting.basis.linear_predictor(smooth.coefficients),
            smooth.effective_parameters,
        )

    def _with_enough_knots(self, working: Working, scatter: Array) -> Trial:
        """More are tried while the spline uses most of them, or leaves a pattern that they might follow."""
        count = min(_FIRST_KNOTS, self.most_knots)
        best = last = self._trial(working, Setting(self.basis(count), 0.0, scatter))
        while count < self.most_knots and not last.is_exact:
            if last.used * _KNOTS_PER_PARAMETER < count and last.lag_score < 2:
                break
            count = min(count * _GROWTH, self.most_knots)
            last = self._trial(working, Setting(self.basis(count), 0.0, scatter))
            best = last if last.deviance < best.deviance - _WORTH_MORE_KNOTS else best
        return best

    def _correlated(self, working: Working, setting: Setting, is_asked: bool) -> Trial:
        tried: dict[float, Smoother] = {}
        share = _FEWEST_INDEPENDENT / len(working.y)
        most = _MOST_CORRELATION if is_asked else min(max((1 - share) / (1 + share), 0.6), _MOST_CORRELATION)

        def best_of(correlations: list[float]) -> float:
            for rho in set(np.clip(correlations, -most * is_asked, most).tolist()) - tried.keys():
                tried[rho] = self.fitter.smoother(working, setting._replace(correlation=rho))
            return min(tried, key=lambda rho: tried[rho].best[1])

        rho = best_of([*_CORRELATIONS, *((0.0, -0.3, -0.6, -0.9) if is_asked else ())])
        for step in (0.27, 0.13, 0.06, 0.03):
            rho = best_of([tanh(atanh(rho) + side * step) for side in (-1, 1)])
        return self._trial(working, setting._replace(correlation=rho), tried[rho])

    def _uneven(self, working: Working, trial: Trial) -> Array | None:
        """The scatter, if it is uneven both in the residuals and in their differences.

        A sharp feature that the spline rounds off shows in the first alone, and must not be weighted down.
        """
        fitter, residuals = self.fitter, trial.residuals
        for form in (np.asarray, _roughness):
            noise = form(residuals)
            y = trial.linear_predictor + noise / working.root_weights
            data = Data(fitter.data.names, fitter.data.x, y, fitter.data.root_weights)
            if (variances := weigh_noises(data, trial.linear_predictor).variances) is None:
                return None
            logs = np.log(variances)
        places = spread_knots(self.levels, _SCATTER_PLACES)
        logs = np.interp(places, fitter.places, logs)
        return np.array([places, logs - np.log(np.exp(np.interp(fitter.places, places, logs)).mean())])

    def setting(self, working: Working) -> Setting:
        fitter, objective, n = self.fitter, self.fitter.objective, len(working.y)
        best = self._with_better_penalty(working)
        if best.is_exact:
            return self._for_given_smoothing(working, best.setting)
        is_open = fitter.is_open and n >= _FEWEST_FOR_NOISE
        is_asked = bool(objective.covariance.parameter_count)
        rival = self._correlated_rival(working, best) if is_open and not is_asked else None
        if is_open and objective.keeps_linear and (scatter := self._uneven(working, best)) is not None:
            weighted = self._with_enough_knots(working, scatter)
            if rival or self._weights_pay(working, weighted, best):
                # Either fault can pass for the other, so correlation must show with and without weights.
                best, rival = weighted, rival and self._correlated_rival(working, weighted)
        if is_asked:
            best = self._correlated(working, best.setting, is_asked=True)
        return self._for_given_smoothing(working, self._with_fewer_knots(rival or best))

    def _weights_pay(self, working: Working, weighted: Trial, even: Trial) -> bool:
        """They must gain more than the plain fit loses by them, or they may have hidden part of the curve."""
        logs = np.interp(self.fitter.places, *weighted.setting.scatter)
        lost = len(logs) * np.log(_variance(working, weighted) / _variance(working, even))
        return bool(even.deviance - weighted.deviance - logs.sum() > max(lost, 0.0) + EVIDENCE)

    def _correlated_rival(self, working: Working, independent: Trial) -> Trial | None:
        # Smoothing takes about twice its share of the points off the residuals' correlation.
        score = independent.lag_score + 2 * independent.used / sqrt(len(working.y))
        if not (score > _PROMISING and is_series(self.fitter.data)):
            return None
        rival = self._correlated(working, independent.setting, is_asked=False)
        is_better = rival.deviance < independent.deviance - EVIDENCE
        return rival if is_better and self._leaves_noise(rival, independent) else None

    def _leaves_noise(self, rival: Trial, independent: Trial) -> bool:
        """Waves, peaks and steps also pass for correlation, but not for that of a normal lag-1 series."""
        is_smoother = rival.used <= min(independent.used, rival.setting.basis.size - 1)
        if not is_smoother or leaves_a_curve(rival.residuals):
            return False
        innovations = self.fitter.innovations(rival.smoother, rival.linear_predictor)
        most = max(_kurtosis(independent.residuals), 3.0) * (
            1 + sqrt(24 / len(innovations))
        )  # 3 errors above
        is_normal = _kurtosis(innovations) < most and _kurtosis(rival.residuals) < 2 * most
        return is_normal and _is_stationary(rival.residuals)

    def _with_fewer_knots(self, trial: Trial) -> Setting:
        """Those that were added to follow correlated noise are needless once it is allowed for."""
        enough = [count for count in self.bases if count > 2 * _KNOTS_PER_PARAMETER * trial.used]
        if enough and len(self.bases[min(enough)].knots) < len(trial.setting.basis.knots):
            return trial.setting._replace(basis=self.bases[min(enough)])
        return trial.setting

    def _for_given_smoothing(self, working: Working, setting: Setting) -> Setting:
        while self.fitter.options.smoothing:
            smoother, count = self.fitter.smoother(working, setting), len(setting.basis.knots)
            used = smoother.at(self.fitter.smoothing(smoother)).effective_parameters
            larger = self.basis(min(count * _GROWTH, self.most_knots))
            if used * _KNOTS_PER_PARAMETER < count or len(larger.knots) <= count:
                break
            setting = setting._replace(basis=larger)
        return setting


def _variance(working: Working, trial: Trial) -> float:
    """Of the residuals, under the given weights alone."""
    residuals = (working.y - trial.linear_predictor) * working.root_weights
    return float(residuals @ residuals) / (len(residuals) - trial.used)


def _roughness(residuals: Array) -> Array:
    """Second differences, with any that stands out from its neighbours, as at a step, cut down."""
    from scipy.ndimage import median_filter

    bends = np.pad(np.diff(residuals, 2), 1, mode="edge")
    limit = _STANDS_OUT * median_filter(np.abs(bends), _NEIGHBOURS, mode="mirror")
    return np.asarray(np.clip(bends, -limit, limit))


def _is_stationary(series: Array) -> bool:
    """Whether the lag-1 correlation is the same in each stretch, by a chi-square test."""
    stretches = np.array_split(series, _STRETCHES)
    lagged = np.array(
        [2 * (each[1:] @ each[:-1]) / (each[1:] @ each[1:] + each[:-1] @ each[:-1]) for each in stretches]
    )
    # The variance of an estimated correlation is (1 - rho^2)/n, which the arcsine makes even.
    return bool(np.arcsin(lagged).var() * len(series) < _UNLIKE_STRETCHES or np.ptp(lagged) < _NOTABLE)


def _kurtosis(values: Array) -> float:
    squares = values**2 / np.mean(values**2)
    return float(np.mean(squares**2))


def best_spline(problem: Problem, options: SplineOptions) -> Solution:
    fitter = SplineFitter(problem, options)
    chooser, predicted = Chooser(fitter), pilot(fitter.objective, fitter.data)
    if len(chooser.levels) < 3:
        raise FitError(f"All but the extremes of {fitter.data.names[0]} lie too close together for a spline.")
    if fitter.objective.keeps_linear:
        return _solution(fitter, fitter.settle(chooser.setting(fitter.working(predicted)), predicted))
    settled = fitter.settle(Setting(chooser.basis(min(_FIRST_KNOTS, chooser.most_knots))), predicted)
    for _ in range(2):
        setting = chooser.setting(fitter.working(settled.linear_predictor))
        if setting[:2] == settled.setting[:2]:
            break
        settled = fitter.settle(setting, settled.linear_predictor)
    return _solution(fitter, settled)


def _solution(fitter: SplineFitter, settled: Settled) -> Solution:
    (setting, smoothing, smooth, predicted), objective = settled, fitter.objective
    smoother = fitter.smoother(fitter.working(predicted), setting)
    innovations, known = fitter.innovations(smoother, predicted), smoother.working.least_scale
    dof = max(len(predicted) - smooth.effective_parameters, 1e-9)
    scale = float(innovations @ innovations) / dof
    if known and not (
        fitter.is_open and scale > known and dof * (scale / known - 1 - np.log(scale / known)) > EVIDENCE
    ):
        scale = known
    is_given = fitter.options.smoothing is not None
    curve = SplineCurve(
        origin=fitter.origin,
        span=fitter.span,
        knots=setting.basis.knots,
        stiffness=setting.basis.stiffness,
        coefficients=smooth.coefficients,
        covariance=smooth.covariance * scale if is_given else smoother.averaged_covariance(smoothing, scale),
        effective_parameters=smooth.effective_parameters,
        smoothing=smoothing,
        scale=scale,
        excess=scale / known if known else 1.0,
        correlation=0.0 if objective.covariance.parameter_count else setting.correlation,
        scatter=setting.scatter,
    )
    warnings = []
    if objective.covariance.parameter_count:
        objective = objective._replace(covariance=smoother.serial)
    elif setting.correlation:
        warnings.append(
            f"Neighbouring points are alike (lag-1 correlation {setting.correlation:.2f}), and the spline "
            "takes that for noise. Set noise: normal to make it follow them, or noise: ar1 to accept this."
        )
    return Solution(np.empty(0), warnings=warnings, curve=curve, objective=objective)
