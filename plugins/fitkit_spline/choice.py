"""The knots, the penalty and the size of a correlation, which REML chooses as it does the smoothing."""

from math import atanh, tanh

import numpy as np

from fitkit.plugin import FitError, Problem, Solution, pilot
from fitkit.plugin.report import named_rows
from fitkit_spline.basis import Basis, distinct, graded_stiffness, spread_knots
from fitkit_spline.curve import SplineCurve
from fitkit_spline.fitting import Disturbance, Setting, Settled, SplineFitter, Trial
from fitkit_spline.noise import FEWEST_FOR_NOISE, under_its_noise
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
"""The ratio of spacings, seldom reached by chance, from which a graded penalty is tried; and the fall
in deviance that it must bring."""
_CORRELATIONS = (0.3, 0.6, 0.8, 0.93, 0.98)
_MOST_CORRELATION = 0.995
_FEWEST_INDEPENDENT = 15
"""REML cannot tell slow swings from the curve, so a correlation must leave so many independent points."""
_ALWAYS_ALLOWED = 0.6
"""Up to this, a correlation is so common that it is allowed however short the series."""
_AS_STATED = Disturbance()


class Chooser:
    def __init__(self, fitter: SplineFitter) -> None:
        self.fitter, self.levels = fitter, distinct(fitter.places)
        is_constrained = fitter.options.signs or fitter.has_limits
        self.most_knots = min(_MOST_CONSTRAINED_KNOTS if is_constrained else _MOST_KNOTS, len(self.levels))
        self.first_knots = min(_FIRST_KNOTS, self.most_knots)
        self.bases: dict[tuple[int, bool], Basis] = {}

    def basis(self, count: int, is_graded: bool = False) -> Basis:
        if (count, is_graded) not in self.bases:
            knots = spread_knots(self.levels, count)
            stiffness = graded_stiffness(self.levels, knots) if is_graded else None
            self.bases[count, is_graded] = Basis(knots, self.fitter.places, stiffness)
        return self.bases[count, is_graded]

    def independent(self, working: Working, noise: Disturbance = _AS_STATED) -> Trial:
        """Points are often closer where the curve changes faster, so a graded penalty is tried too."""
        even = self._with_enough_knots(working, noise, is_graded=False)
        if self.fitter.options.smoothing or even.is_exact:
            return even
        low, high = np.quantile(graded_stiffness(self.levels, even.setting.basis.knots), [0.1, 0.9])
        if high <= _UNEVEN_SPACING**3 * low:
            return even
        graded = self._with_enough_knots(working, noise, is_graded=True)
        return graded if graded.deviance < even.deviance - _WORTH_GRADING else even

    def _trial(self, working: Working, setting: Setting, smoother: Smoother | None = None) -> Trial:
        smoother = smoother or self.fitter.smoother(working, setting)
        smooth = smoother.at(smoother.best[0])
        return Trial(
            setting,
            smoother,
            setting.basis.linear_predictor(smooth.coefficients),
            smooth.effective_parameters,
        )

    def _with_enough_knots(self, working: Working, noise: Disturbance, is_graded: bool) -> Trial:
        """More are tried while the spline uses most of them, or leaves a pattern that they might follow."""
        count = self.first_knots
        best = last = self._trial(working, Setting(self.basis(count, is_graded), noise))
        while count < self.most_knots and not last.is_exact:
            if last.used * _KNOTS_PER_PARAMETER < count and last.lag_score < 2:
                break
            count = min(count * _GROWTH, self.most_knots)
            last = self._trial(working, Setting(self.basis(count, is_graded), noise))
            best = last if last.deviance < best.deviance - _WORTH_MORE_KNOTS else best
        return best

    def _correlated(self, working: Working, setting: Setting, least: float, most: float) -> Trial:
        """At the likeliest lag-1 correlation within these limits."""
        tried: dict[float, Smoother] = {}

        def at(rho: float) -> Setting:
            return setting._replace(noise=setting.noise._replace(correlation=rho))

        def best_of(correlations: list[float]) -> float:
            for rho in set(np.clip(correlations, least, most).tolist()) - tried.keys():
                tried[rho] = self.fitter.smoother(working, at(rho))
            return min(tried, key=lambda rho: tried[rho].best[1])

        rho = best_of([*_CORRELATIONS, *((0.0, -0.3, -0.6, -0.9) if least < 0 else ())])
        for step in (0.27, 0.13, 0.06, 0.03):
            rho = best_of([tanh(atanh(rho) + side * step) for side in (-1, 1)])
        return self._trial(working, at(rho), tried[rho])

    def _best(self, working: Working) -> Trial:
        fitter, best = self.fitter, self.independent(working)
        if fitter.objective.covariance.parameter_count and not best.is_exact:
            serial = self._correlated(working, best.setting, -_MOST_CORRELATION, _MOST_CORRELATION)
            return self._with_fewer_knots(working, serial)
        if not fitter.is_open:
            return best
        best, is_correlated = under_its_noise(fitter, best, lambda noise: self.independent(working, noise))
        if not is_correlated or len(self.levels) < FEWEST_FOR_NOISE:
            return best
        share = _FEWEST_INDEPENDENT / len(self.levels)
        most = min(max((1 - share) / (1 + share), _ALWAYS_ALLOWED), _MOST_CORRELATION)
        return self._with_fewer_knots(working, self._correlated(working, best.setting, 0.0, most))

    def _with_fewer_knots(self, working: Working, trial: Trial) -> Trial:
        """Those that were added to follow correlated noise are needless once it is allowed for."""
        basis, count = trial.setting.basis, self.first_knots
        while count <= 2 * _KNOTS_PER_PARAMETER * trial.used:
            count *= _GROWTH
        if count >= len(basis.knots):
            return trial
        return self._trial(working, trial.setting._replace(basis=self.basis(count, basis.is_graded)))

    def setting(self, working: Working) -> tuple[Setting, Smoother]:
        """The best, with more knots if the user's smoothing needs them."""
        setting, smoother, _, _ = self._best(working)
        while self.fitter.options.smoothing:
            count = len(setting.basis.knots)
            used = smoother.at(self.fitter.smoothing(smoother)).effective_parameters
            larger = self.basis(min(count * _GROWTH, self.most_knots))
            if used * _KNOTS_PER_PARAMETER < count or len(larger.knots) <= count:
                break
            setting = setting._replace(basis=larger)
            smoother = self.fitter.smoother(working, setting)
        return setting, smoother


def best_spline(problem: Problem, options: SplineOptions) -> Solution:
    fitter = SplineFitter(problem, options)
    chooser, predicted = Chooser(fitter), pilot(fitter.objective, fitter.data)
    if len(chooser.levels) < 3:
        raise FitError(f"All but the extremes of {fitter.data.names[0]} lie too close together for a spline.")
    if fitter.objective.keeps_linear:
        setting, smoother = chooser.setting(fitter.working(predicted))
        return _solution(fitter, fitter.solved(setting, smoother, fitter.smoothing(smoother)))
    settled = fitter.settle(Setting(chooser.basis(chooser.first_knots)), predicted)
    for _ in range(2):
        predicted = settled.linear_predictor
        setting = chooser.setting(fitter.working(predicted))[0]
        if setting.basis is settled.setting.basis and setting.noise.is_like(settled.setting.noise):
            break
        settled = fitter.settle(setting, predicted)
    return _solution(fitter, settled)


def _solution(fitter: SplineFitter, settled: Settled) -> Solution:
    ((basis, noise), smoother, smoothing, smooth, predicted), objective = settled, fitter.objective
    innovations, known = fitter.innovations(smoother, predicted), smoother.working.least_scale
    dof = max(smoother.n - smooth.effective_parameters, 1e-9)
    scale = float(innovations @ innovations) / dof
    if known and not (
        fitter.is_open and scale > known and dof * (scale / known - 1 - np.log(scale / known)) > EVIDENCE
    ):
        scale = known
    if objective.covariance.parameter_count:
        objective, noise = objective._replace(covariance=smoother.serial), _AS_STATED
    is_given = fitter.options.smoothing is not None
    curve = SplineCurve(
        origin=fitter.origin,
        span=fitter.span,
        knots=basis.knots,
        stiffness=basis.stiffness,
        coefficients=smooth.coefficients,
        covariance=smooth.covariance * scale if is_given else smoother.averaged_covariance(smoothing, scale),
        effective_parameters=smooth.effective_parameters,
        smoothing=smoothing,
        scale=scale,
        excess=scale / known if known else 1.0,
        **noise._asdict(),
    )
    spikes = sorted(fitter.data.row_numbers[noise.spikes].tolist())
    details = {"spikes": spikes} if spikes else {}
    warnings = _warnings(noise, spikes, objective.noise.is_additive)
    return Solution(np.empty(0), details=details, warnings=warnings, curve=curve, objective=objective)


def _warnings(noise: Disturbance, spikes: list[int], is_additive: bool) -> list[str]:
    warnings = []
    if noise.correlation:
        remedy = " Set noise: normal to make it follow them, or noise: ar1 to accept this."
        warnings.append(
            f"Neighbouring points are alike (lag-1 correlation {noise.correlation:.2f}), and the spline "
            f"takes that for noise.{remedy * is_additive}"
        )
    if noise.shared:
        remedy = " If their means are the curve, set noise: normal."
        warnings.append(
            "Points at the same x lie closer to each other than to the spline, which takes that for an "
            f"error that they share.{remedy * is_additive}"
        )
    if spikes:
        remedy = " If that is part of the curve, set noise: normal."
        warnings.append(
            f"The spline leaves out the spike{'s' * (len(spikes) > 1)} in data {named_rows(spikes)}."
            f"{remedy * is_additive}"
        )
    return warnings
