"""Scores that compare fits of any family: each under the same noises, and with a penalty for its search."""

from collections.abc import Iterable, Sequence
from functools import cached_property, partial
from math import log
from typing import NamedTuple

import numpy as np

from fitkit.arrays import Array, Mask
from fitkit.core.covariance import with_residuals
from fitkit.core.early_stop import Leftover, leftover_in
from fitkit.core.objective import Objective
from fitkit.data.columns import Data
from fitkit.inference.diagnostics import outlying_landmarks
from fitkit.inference.estimate import Estimate
from fitkit.inference.fit_warnings import undetermined
from fitkit.residuals.correlation import has_strayed
from fitkit.residuals.noise_models import EVEN, Deviance, NoiseModels, ScatterModel
from fitkit.residuals.rounding import rounding_cost
from fitkit.selection.criteria import counted_parameters, curve_parameters, deviance, is_straight
from fitkit.selection.faint_terms import faint_penalty
from fitkit.selection.ranking import CLEAR_DIFFERENCE
from fitkit.selection.score import Score, search_penalty

_BENT = 2.0
"""One of many bent curves beats a true line by chance more often than a single one would."""
_ONE_TERM = 6
"""The parameters of one peak or wave on a trend. Beside a first, a further faint one is no surprise."""
_HIGH_LEVERAGE = 0.6
_CLEAR_OF_ZERO = 3.3
"""In standard errors, which chance passes once in 1,000."""
_UNLIKE_COUNTS = 2.0
"""Whole numbers whose deviance for each point is off by this factor are not taken for counts."""
_EDGE = 0.02
"""The share of the points at each end of x, which show too little of a landmark among them."""


class NoiseFound(NamedTuple):
    """The noise that suits an entrant best."""

    score: Score
    scatter: ScatterModel = EVEN
    is_correlated: bool = False
    name: str | None = None
    """Of a noise model that was tried unasked."""


class Entrant:
    """One model's fit of one curve."""

    def __init__(self, estimate: Estimate) -> None:
        self.estimate, self.data, self.curve = estimate, estimate.data, estimate.curve
        self.parameters = len(estimate.problem.free) + self.curve.hidden_parameters
        self.is_straight = is_straight(estimate)
        self.refits: list[Entrant] = []
        """The same curve, fitted under further noise models."""

    @cached_property
    def jacobian(self) -> Array | None:
        jacobian = self.estimate.curve_jacobian(self.data.x).T if self.curve.names else None
        return jacobian if jacobian is not None and np.isfinite(jacobian).all() else None

    @cached_property
    def stated_scatter(self) -> ScatterModel | None:
        """As its noise model has it. None if that has points with no variance, or is refuted by its size."""
        noise, fitted = self.estimate.objective.noise, self.estimate.fitted
        logs = 2 * np.log(noise.deviation(fitted))
        if noise.scale_is_known:
            ratio = self.estimate.verdict.cost / max(self.data.n - self.parameters, 1)
            if not 1 / _UNLIKE_COUNTS < ratio < _UNLIKE_COUNTS:
                return None
        return ScatterModel(np.exp(logs - logs.mean())) if np.isfinite(logs).all() else None

    @property
    def is_polynomial(self) -> bool:
        """Whether it bends by a sum of fixed terms, which can mimic any law."""
        is_linear = bool(self.curve.names) and self.curve.linear_in(self.estimate.problem.free)
        return is_linear and not (self.is_straight or self.curve.description_cost or self.curve.searched)

    @cached_property
    def needed_parameters(self) -> float:
        """Without an offset that is as good as 0. A named curve is no worse for having one."""
        estimate, jacobian = self.estimate, self.jacobian
        if jacobian is None or self.curve.linear_in(estimate.problem.free) or not estimate.verdict.converged:
            return self.parameters
        errors = np.sqrt((estimate.verdict.root**2).sum(axis=1) * estimate.variance)
        is_idle = (jacobian == 1).all(axis=1) & (np.abs(estimate.free_values) < _CLEAR_OF_ZERO * errors)
        return self.parameters - bool(is_idle.any())

    @cached_property
    def log_signal_to_noise(self) -> float:
        """Of the variances, for each parameter. ln F is this much more than ln n."""
        weigh, fitted = partial(Objective().weigh, self.data), self.estimate.fitted
        signal, noise = weigh(fitted - fitted.mean()), weigh(self.data.y - fitted)
        return log(max(float(signal @ signal) / max(self.parameters * float(noise @ noise), 1e-300), 1.0))

    @cached_property
    def is_unseen(self) -> bool:
        """A curve whose midpoint or centre lies beyond the data shows too little of itself to win a tie."""
        return any(outlying_landmarks(self.estimate, _EDGE))

    @cached_property
    def penalty_of_form(self) -> float:
        # That penalty is set for AIC, and BIC already asks more.
        faint = faint_penalty(self.estimate) / 2 if self.parameters <= _ONE_TERM else 0.0
        return _BENT * (not self.is_straight) + CLEAR_DIFFERENCE * self.is_unseen + faint

    def flaw(self, scatter: ScatterModel, others: Iterable["Entrant"]) -> str | None:
        """Why it must not be recommended, however well it scores."""
        estimate = self.estimate
        if not estimate.verdict.converged:
            return "it did not converge"
        if undetermined(estimate) or estimate.verdict.null is not None:
            return "the data do not determine its parameters"
        if unseen := self.curve.unseen(estimate.values, self.data):
            return unseen
        has_thin_part = self.curve.searched and self.curve.warnings(estimate.values, self.data)
        is_thin = has_thin_part or self._owes_to_few_points(scatter, others)
        return "it rests on a few points" if is_thin else None

    def _owes_to_few_points(self, scatter: ScatterModel, others: Iterable["Entrant"]) -> bool:
        """Whether some points all but set a parameter, and without them a shorter curve does as well."""
        data, jacobian = self.data, self.jacobian
        if self.is_straight or jacobian is None or data.levels or data.n < 4 * len(jacobian):
            return False
        weights = self.estimate.objective.root_information(data, self.estimate.fitted) * np.ones(data.n)
        if scatter.variances is not None and self.estimate.objective.noise.is_additive:
            weights = weights / np.sqrt(scatter.variances)
        kept = (with_residuals(jacobian * weights, weights)[:-1] ** 2).sum(axis=0) < _HIGH_LEVERAGE
        if kept.all():
            return False
        own = self._score_on(kept, weights)
        shorter = (one for one in others if one.parameters < self.parameters and one.jacobian is not None)
        return any(one._score_on(kept, weights) < own for one in shorter)

    def _score_on(self, kept: Mask, weights: Array) -> float:
        """On some of the points, after one Gauss-Newton step."""
        assert self.jacobian is not None
        residuals = (self.data.y - self.estimate.fitted) * weights
        left = with_residuals((self.jacobian * weights)[:, kept], residuals[kept])[-1]
        deviance, n = float(len(left) * np.log(left @ left)), len(left)
        return Score(deviance, self.parameters, n, self.curve.description_cost).value()


class Contestants:
    """The entrants for one curve, and the kinds of scatter that the best of them have shown."""

    def __init__(self, data: Data, objective: Objective, criterion: str) -> None:
        self.data, self.criterion, self.noises = data, criterion, NoiseModels(data, objective)
        self.is_open = objective.is_auto and objective.squared.is_plain and data.correlations is None
        """Whether the noise is for the contest to name."""
        self.entrants: dict[str, Entrant] = {}
        self.scatters = [EVEN]
        self._read: dict[str, ScatterModel] = {}
        self._weighed: dict[tuple[Entrant, ScatterModel], NoiseFound | None] = {}

    @property
    def is_uneven(self) -> bool:
        return any(scatter.variances is not None for scatter in self.scatters)

    def is_exact(self, label: str) -> bool:
        residuals = self.noises.residuals(self.entrants[label].estimate.linear_predictor)
        return bool(residuals @ residuals <= self.noises.floor)

    def leaves_only_noise(self, label: str) -> bool:
        """Under the scatter that it shows, without which a pattern among the quiet points is missed."""
        if self.is_exact(label):
            return True
        entrant, noise = self.entrants[label], self.noise_of(label)
        entrant = next(
            (one for one in entrant.refits if one.estimate.objective.noise.name == noise.name), entrant
        )
        scatter = self._read.get(label, EVEN) if noise.scatter.is_even else noise.scatter
        residuals = self.noises.objective.standardised(self.data, entrant.estimate.linear_predictor)
        residuals, is_symmetric = (
            self.noises.standardized(residuals, scatter),
            entrant.estimate.objective.noise.is_additive,
        )
        return leftover_in(residuals, self.data.x, round(entrant.parameters), is_symmetric) == Leftover.NOISE

    def survey(self, labels: Sequence[str]) -> None:
        """Learn the scatter from the best of these, and from the best of the straight ones.

        A curve that has bent to the noisiest points hides how noisy they are.
        """
        if not self.noises.may_have_spikes or not labels:
            return
        noises, closest = self.noises, min(map(self.entrants.__getitem__, labels), key=self._cost)
        predict, pieces = (
            partial(closest.curve.predict, values=closest.estimate.values),
            closest.parameters + 1,
        )
        noises.floor = rounding_cost(self.data, noises.objective, self._cost(closest), round(pieces), predict)
        noises.calibrate(closest.estimate.linear_predictor, closest.parameters)
        self._weighed.clear()
        for among in (labels, [label for label in labels if self.entrants[label].is_straight]):
            best = min(among, key=self.value, default=None)
            if best is not None and best not in self._read:
                source = self.entrants[best]
                predicted = source.estimate.linear_predictor
                scatter = noises.scatter_in(predicted, source.parameters, self._jacobian(source))
                self._read[best] = scatter
                if not any(map(scatter.is_near, self.scatters)):
                    self.scatters.append(scatter)

    def _cost(self, entrant: Entrant) -> float:
        return self.noises.objective.cost(self.data, entrant.estimate.linear_predictor)

    def _jacobian(self, entrant: Entrant) -> Array | None:
        if entrant.jacobian is None:
            return None
        return self.noises.objective.residuals(
            self.data, entrant.estimate.linear_predictor, entrant.jacobian
        )[1]

    def value(self, label: str) -> float:
        return self.noise_of(label).score.value(self.criterion)

    def _score(self, entrant: Entrant, found: Deviance) -> Score:
        searched = search_penalty(entrant.curve, self.criterion, self.data.n) + entrant.penalty_of_form
        return Score(found.value, entrant.parameters, found.n, searched, found.noise_penalty)

    def _under(self, entrant: Entrant, scatter: ScatterModel) -> NoiseFound | None:
        """None if the scatter would excuse misfit."""
        if (entrant, scatter) in self._weighed:
            return self._weighed[entrant, scatter]
        noises, n, count = self.noises, self.data.n, entrant.parameters
        residuals = noises.residuals(entrant.estimate.linear_predictor)
        pair = noises.deviances(residuals, scatter, count)
        if not scatter.is_even and (jacobian := self._jacobian(entrant)) is not None:
            # The fit that is returned is not weighted, so what weighting would gain counts only so far.
            adapted = noises.deviances(residuals, scatter, count, jacobian)
            first, second = (
                new._replace(value=max(new.value, old.value - count * log(n)))
                for old, new in zip(pair, adapted)
            )
            pair = first, second
        rivals = [NoiseFound(self._score(entrant, one), scatter, bool(at)) for at, one in enumerate(pair)]
        found = None if noises.is_scatter_misfit(residuals, scatter, count) else self._best(rivals)
        return self._weighed.setdefault((entrant, scatter), found)

    def _best(self, noises: Iterable[NoiseFound | None]) -> NoiseFound:
        return min(filter(None, noises), key=lambda one: one.score.value(self.criterion))

    def noise_of(self, label: str) -> NoiseFound:
        entrant = self.entrants[label]
        if not self.noises.may_have_spikes:
            estimate = entrant.estimate
            values = counted_parameters(estimate) - curve_parameters(estimate) - (not estimate.scale_is_known)
            return NoiseFound(
                self._score(entrant, Deviance(deviance(estimate), values * log(self.data.n), self.data.n))
            )
        best = self._best(self._under(entrant, scatter) for scatter in self.scatters)
        even = self._best([self._under(entrant, EVEN)]).score.value(self.criterion)
        for refit in entrant.refits:
            own = self._under(refit, refit.stated_scatter) if refit.stated_scatter else None
            if own is None or own.score.value(self.criterion) >= even:
                continue
            found = self._best([own, *(self._under(refit, scatter) for scatter in self.scatters[1:])])
            if (
                found.is_correlated
                and found.score.n == self.data.n
                and has_strayed(self.data, refit.estimate.fitted, entrant.estimate.fitted)
            ):
                continue
            # A noise with a name wins a tie with a variance that was fitted.
            behind = found.score.value(self.criterion) - best.score.value(self.criterion)
            if behind < CLEAR_DIFFERENCE * (best.name is None):
                score = found.score if behind < 0 else best.score
                best = found._replace(score=score, name=refit.estimate.objective.noise.name)
        return best
