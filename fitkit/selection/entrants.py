"""Scores that compare fits of any family: each under the same noises, and charged for its search."""

from collections.abc import Iterable, Mapping, Sequence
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
from fitkit.residuals.rival_noises import WeighedNoises, even_scatter, weigh_noises
from fitkit.residuals.rounding import rounding_cost
from fitkit.selection.criteria import (
    counted_parameters,
    deviance,
    is_straight,
)
from fitkit.selection.faint_terms import faint_penalty
from fitkit.selection.ranking import CLEAR_DIFFERENCE
from fitkit.selection.score import search_penalty, textbook_penalty

_PRICE_OF_BENDING = 2.0
"""One of many bent curves beats a true line by chance more often than a single one would."""
_LEAST_PRICE = 3.5
"""Of a parameter. BIC's own is too low for few points."""
_ONE_TERM = 6
"""The parameters of one peak or wave on a trend. Beside a first, a further faint one is no surprise."""
_MOST_DRIFT = 1.2
"""In the sum of squares."""
_SMOOTH = 0.7
"""A lag-1 correlation."""
_HIGH_LEVERAGE = 0.6


class NoiseFound(NamedTuple):
    """The noise that suits an entrant best."""

    deviance: float
    name: str | None = None
    """Of a noise model that was tried unasked."""
    variances: Array | None = None
    is_correlated: bool = False


class Entrant:
    """One model's fit of one curve."""

    def __init__(self, estimate: Estimate) -> None:
        self.estimate, self.data, self.curve = estimate, estimate.data, estimate.curve
        self.parameters = len(estimate.problem.free) + self.curve.hidden_parameters
        self.is_straight = is_straight(estimate)
        self.rivals: list[Entrant] = []
        """The same curve, fitted under further noise models."""
        self._weighed: dict[int, WeighedNoises] = {}

    @cached_property
    def slopes(self) -> Array | None:
        jacobian = self.estimate.curve_jacobian(self.data.x).T if self.curve.names else None
        return jacobian if jacobian is not None and np.isfinite(jacobian).all() else None

    @cached_property
    def own_noise(self) -> WeighedNoises:
        return weigh_noises(self.data, self.estimate.fitted, self.slopes)

    def under(self, like: WeighedNoises) -> WeighedNoises:
        """With the scatter of `like`, which the caller keeps alive."""
        key = id(like) if like.variances is not None else 0
        if key not in self._weighed:
            found = weigh_noises(self.data, self.estimate.fitted, None, like)
            if like.variances is not None:
                # The fit that is returned is not weighted, so what weighting would gain counts only so far.
                adapted = weigh_noises(self.data, self.estimate.fitted, self.slopes, like)
                credit = self.parameters * log(self.data.n)
                found = adapted._replace(
                    independent=max(adapted.independent, found.independent - credit),
                    correlated=max(adapted.correlated, found.correlated - credit),
                )
            self._weighed[key] = found
        return self._weighed[key]

    @cached_property
    def in_proportion(self) -> WeighedNoises | None:
        """Under its noise model's variance, if that is not the even one."""
        noise, fitted = self.estimate.objective.noise, self.estimate.fitted
        variances = noise.deviation(fitted) ** 2
        if noise.is_additive or not (variances > 0).all():
            return None
        like = even_scatter(self.data)._replace(variances=variances / variances.mean())
        return weigh_noises(self.data, fitted, None, like)

    def charge(self, criterion: str, is_open: bool) -> float:
        """If the noise `is_open`, its values are paid for with the deviance."""
        n = self.data.n
        is_estimated = not self.estimate.scale_is_known
        count = self.parameters + is_estimated if is_open else counted_parameters(self.estimate)
        if criterion != "bic":
            charge = textbook_penalty(criterion, count, n)
        else:
            # Bartlett's correction: with an estimated variance, noise gives the jth value n/(n - j - 1/2).
            worth = n * log(max(n - 1, 1) / max(n - count, 0.25)) if is_estimated else count
            charge = worth * max(log(n), _LEAST_PRICE)
        return charge + search_penalty(self.curve, criterion, n) + self._price_of_form

    @cached_property
    def _price_of_form(self) -> float:
        """A curve whose midpoint or centre lies beyond the data shows too little of itself to win a tie."""
        is_unseen = any(outlying_landmarks(self.estimate))
        # That charge is set for AIC, and BIC already asks more.
        faint = faint_penalty(self.estimate) / 2 if self.parameters <= _ONE_TERM else 0.0
        return _PRICE_OF_BENDING * (not self.is_straight) + CLEAR_DIFFERENCE * is_unseen + faint

    def flaw(self, noise: NoiseFound, others: Iterable["Entrant"]) -> str | None:
        """Why it must not be recommended, however well it scores."""
        estimate = self.estimate
        if not estimate.verdict.converged:
            return "it did not converge"
        if undetermined(estimate) or estimate.verdict.null is not None:
            return "the data do not determine its parameters"
        has_thin_part = self.curve.searched and self.curve.warnings(estimate.values, self.data)
        return (
            "it rests on a few points" if has_thin_part or self._owes_to_few_points(noise, others) else None
        )

    def _owes_to_few_points(self, noise: NoiseFound, others: Iterable["Entrant"]) -> bool:
        """Whether some points all but set a parameter, and without them a shorter curve does as well."""
        data, jacobian = self.data, self.slopes
        if self.is_straight or jacobian is None or data.levels or data.n < 4 * len(jacobian):
            return False
        weights = self.estimate.objective.root_information(data, self.estimate.fitted) * np.ones(data.n)
        if noise.variances is not None and self.estimate.objective.noise.is_additive:
            weights = weights / np.sqrt(noise.variances)
        kept = (with_residuals(jacobian * weights, weights)[:-1] ** 2).sum(axis=0) < _HIGH_LEVERAGE
        if kept.all():
            return False
        own = self._bic_of(kept, weights)
        shorter = (one for one in others if one.parameters < self.parameters and one.slopes is not None)
        return any(one._bic_of(kept, weights) < own for one in shorter)

    def _bic_of(self, kept: Mask, weights: Array) -> float:
        """On some of the points, after one Gauss-Newton step."""
        assert self.slopes is not None
        residuals = (self.data.y - self.estimate.fitted) * weights
        left = with_residuals((self.slopes * weights)[:, kept], residuals[kept])[-1]
        return float(len(left) * np.log(left @ left) + self.parameters * log(len(left)))

    def has_left(self, least_squares: "Entrant") -> bool:
        """Whether its noise model has let it stray from the points, as a curve of the wrong form does."""
        own, least = (self.data.y - one.estimate.fitted for one in (self, least_squares))
        return bool(own @ own > _MOST_DRIFT * (least @ least))

    def leftover(self, noise: NoiseFound) -> Leftover:
        """What its residuals look like, with any uneven scatter taken out."""
        if noise.name:
            best = next(one for one in self.rivals if one.estimate.objective.noise.name == noise.name)
            return best.leftover(NoiseFound(noise.deviance))
        data, objective = self.data, self.estimate.objective
        residuals = objective.standardised(data, self.estimate.linear_predictor)
        if noise.variances is not None and objective.noise.is_additive:
            residuals = residuals / np.sqrt(noise.variances)
        return leftover_in(residuals, data.x, round(self.parameters), objective.noise.is_additive)


class Contestants:
    """The entrants for one curve, and the kinds of scatter that the best of them have shown."""

    def __init__(self, data: Data, objective: Objective, criterion: str) -> None:
        self.data, self.criterion = data, criterion
        self.is_open = objective.is_auto and objective.is_plain and data.correlations is None
        """Whether the noise is for the contest to find."""
        self.entrants: dict[str, Entrant] = {}
        self.scatters = [even_scatter(data)]
        self.floor = 0.0
        """Fits with no more than this sum of squares are exact."""
        self._asked: set[str] = set()

    @property
    def is_uneven(self) -> bool:
        return len(self.scatters) > 1

    def is_exact(self, label: str) -> bool:
        return self.entrants[label].estimate.rss <= self.floor

    def survey(self, labels: Sequence[str]) -> None:
        """Learn the scatter from the best of these, and from the best of the straight ones.

        A curve that has bent to the noisiest points hides how noisy they are.
        """
        if not self.is_open or not labels:
            return
        closest = min((self.entrants[label].estimate for label in labels), key=lambda one: one.rss)
        predict = partial(closest.curve.predict, values=closest.values)
        self.floor = rounding_cost(self.data, Objective(), closest.rss, len(closest.values) + 1, predict)
        scores = self.scores(labels)
        for among in (labels, [label for label in labels if self.entrants[label].is_straight]):
            best = min(among, key=scores.__getitem__, default=None)
            if best is not None and best not in self._asked and not self.is_exact(best):
                self._asked.add(best)
                if (found := self.entrants[best].own_noise).variances is not None:
                    self.scatters.append(found)

    def scores(self, labels: Sequence[str]) -> Mapping[str, float]:
        return {
            label: self.noise_of(label).deviance + self.entrants[label].charge(self.criterion, self.is_open)
            for label in labels
        }

    def _is_smooth(self, weighed: WeighedNoises) -> bool:
        """Such residuals are misfit, which must not be excused as scatter where it happens to be large."""
        gain = weighed.independent - weighed.correlated + log(self.data.n)
        return gain > -self.data.n * log(1 - _SMOOTH**2)

    def noise_of(self, label: str) -> NoiseFound:
        entrant, n = self.entrants[label], self.data.n
        if not self.is_open:
            return NoiseFound(deviance(entrant.estimate))
        if self.is_exact(label) and not self.data.has_sigma:
            return NoiseFound(n * log(self.floor / n))
        even = _found(entrant.under(self.scatters[0]))
        best = min([even, *self._uneven(entrant)], key=lambda one: one.deviance)
        for rival in entrant.rivals:
            own = rival.in_proportion
            if own and own.deviance < even.deviance and not self._is_smooth(own):
                found = min([_found(own), *self._uneven(rival)], key=lambda one: one.deviance)
                if found.is_correlated and rival.has_left(entrant):
                    continue
                # A noise with a name wins a tie with a variance that was fitted.
                if found.deviance < best.deviance + CLEAR_DIFFERENCE:
                    name = rival.estimate.objective.noise.name
                    best = found._replace(deviance=min(found.deviance, best.deviance), name=name)
        return best

    def _uneven(self, entrant: Entrant) -> list[NoiseFound]:
        return [_found(one) for one in map(entrant.under, self.scatters[1:]) if not self._is_smooth(one)]


def _found(weighed: WeighedNoises) -> NoiseFound:
    return NoiseFound(weighed.deviance, None, weighed.variances, weighed.correlated < weighed.independent)
