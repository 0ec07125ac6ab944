"""How many segments, peaks, leaves or terms: the best score under the noise that suits the data best."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from math import inf, isfinite
from typing import Any, NamedTuple

import numpy as np

from fitkit.arrays import Array
from fitkit.core.objective import Objective, sum_of_squares
from fitkit.data.columns import Data
from fitkit.errors import FitError, listing, named_rows
from fitkit.residuals.noise_models import EVEN, Deviance, NoiseModels, ScatterModel
from fitkit.residuals.rounding import rounding_cost
from fitkit.residuals.spikes import scale_of
from fitkit.residuals.variance_function import has_many_points
from fitkit.selection.score import Score

_PATIENCE = 4
"""A generator is left once so many sizes in a row have scored no better."""
_MOST_REFITS = 4
_FITS_MOST_POINTS = 2.0
"""A curve that has bent to the noisiest points hides how noisy they are. So the simplest one is read too
whose median residual is within this factor of the best one's."""
_HOPELESS = 100.0
"""A simpler curve that stays so far behind, even under the scatter that it shows, has shown misfit."""
_POINTS_PER_PARAMETER = 12
"""With more, leverage hardly shows in the residuals, and a curve that is refitted needs no Jacobian."""
_SIMPLER_READ = 3
"""So many simpler candidates are searched for the spikes that the best one may have bent to."""


@dataclass(frozen=True, eq=False)
class Candidate:
    """A model's fit at one size."""

    size: Mapping[str, Any]
    """Such as {"terms": 3}."""
    predicted: Array
    """The curve at each point, on the link's scale. NaN if there is no fit."""
    parameters: float
    search_penalty: float = 0.0
    """What picking its places or its form may gain from noise: about 2 ln of the number of alternatives."""
    fit: Any = None
    """Whatever the plugin needs back."""
    jacobian: Callable[[], Array | None] | None = None
    """Gives a row of the curve's derivatives for each parameter, by which few points are read better."""
    predict: Callable[[Array], Array] | None = None
    """The curve at any x, by which the rounding of x is told from misfit."""


class Choice(NamedTuple):
    candidate: Candidate
    details: Mapping[str, Any]
    """For `Fit.details`: the chosen size, each one's score, and the noise that they allow for."""
    warnings: Sequence[str]
    scatter: ScatterModel
    is_correlated: bool
    dispersion: float
    """Above 1 if the points clearly scatter more than their `sigma`, or than counts do."""
    deviance: Callable[[Array], float]
    """Of any other curve of that size, under the same noise."""


Candidates = Iterable[Candidate] | Callable[[Data], Iterable[Candidate]]


class _Row(NamedTuple):
    """The candidates' scores under one noise."""

    scatter: ScatterModel
    is_correlated: bool
    candidates: Sequence[Candidate]
    deviances: Sequence[Deviance]
    scores: Array

    @property
    def best(self) -> Candidate:
        return self.candidates[int(self.scores.argmin())]

    @property
    def lowest(self) -> float:
        return float(self.scores.min())


def choose_size(
    data: Data,
    objective: Objective,
    candidates: Candidates,
    criterion: str = "bic",
    *,
    are_smooths: bool = False,
) -> Choice:
    """The candidate with the best `bic`, `aic` or `aicc`, under the best of the noises that are open.

    `candidates` is a function that fits each size to the data that it is given, with no robust loss. It is
    called again with other weights if the scatter is uneven or has spikes. A list is never refitted.

    Candidates that `are_smooths` round a peak off, which would then pass for noise. So no spikes or uneven
    scatter are read from them, and correlation counts only if it leaves no peak or wave.
    """
    if criterion not in ("bic", "aic", "aicc"):
        raise FitError(f"choose_size takes the criterion bic, aic or aicc, not {criterion!r}.")
    with np.errstate(all="ignore"):
        return _Comparison(NoiseModels(data, objective, are_smooths), candidates, criterion).choice()


class _Comparison:
    def __init__(self, noises: NoiseModels, candidates: Candidates, criterion: str) -> None:
        self.noises, self.data, self.criterion = noises, noises.data, criterion
        self.refit = candidates if callable(candidates) else None
        self._residuals: dict[Candidate, Array] = {}
        self._jacobians: dict[Candidate, Array | None] = {}
        self.first = self._taken(candidates(self.data) if callable(candidates) else candidates, EVEN)
        if not self.first:
            raise FitError("choose_size was given no candidate.")
        closest = min(self.first, key=self._cost)
        if (cost := self._cost(closest)) < inf:
            noises.floor = rounding_cost(self.data, noises.objective, cost, len(self.first), closest.predict)
            noises.calibrate(closest.predicted, closest.parameters)

    def residuals(self, candidate: Candidate) -> Array:
        if candidate not in self._residuals:
            if not isinstance(candidate.size, Mapping) or np.shape(candidate.predicted) != (self.data.n,):
                raise FitError(
                    f"A Candidate needs a mapping as its size, and {self.data.n} predicted values."
                )
            self._residuals[candidate] = self.noises.residuals(candidate.predicted)
        return self._residuals[candidate]

    def _cost(self, candidate: Candidate) -> float:
        return sum_of_squares(self.residuals(candidate))

    def _jacobian(self, candidate: Candidate) -> Array | None:
        """That of its residuals."""
        if candidate not in self._jacobians:
            rows = candidate.jacobian() if candidate.jacobian and self._cost(candidate) < inf else None
            if rows is not None:
                rows = self.noises.objective.residuals(self.data, candidate.predicted, rows)[1]
            self._jacobians[candidate] = rows
        return self._jacobians[candidate]

    def _taken(self, fits: Iterable[Candidate], scatter: ScatterModel) -> list[Candidate]:
        if not isinstance(fits, Iterator):
            return list(fits)
        taken, lowest, idle = [], np.full(2, inf), 0
        for candidate in fits:
            taken.append(candidate)
            scores = [row.lowest for row in self._rows(scatter, [candidate])]
            lowest, idle = np.minimum(lowest, scores), 0 if (scores < lowest).any() else idle + 1
            if idle == _PATIENCE:
                break
        return taken

    def _rows(self, scatter: ScatterModel, candidates: Sequence[Candidate]) -> list[_Row]:
        """For independent points, and for correlated ones."""
        is_credited = not (self.refit or scatter.is_even)
        pairs = [
            self.noises.deviances(
                self.residuals(one), scatter, one.parameters, self._jacobian(one) if is_credited else None
            )
            for one in candidates
        ]
        return [
            _Row(scatter, bool(side), candidates, row, np.array([*map(self._score, candidates, row)]))
            for side, row in enumerate(zip(*pairs))
        ]

    def _score(self, candidate: Candidate, deviance: Deviance) -> float:
        score = Score(
            deviance.value, candidate.parameters, deviance.n, candidate.search_penalty, deviance.noise_penalty
        )
        return score.value(self.criterion)

    def _better(self, independent: _Row, correlated: _Row) -> _Row:
        """Correlation may not stand in for a curve that its candidate has missed."""
        if self.noises.is_serial:
            return correlated
        if not correlated.lowest < independent.lowest:
            return independent
        if correlated.best.parameters > independent.best.parameters:
            return correlated
        has_white_rival = independent.lowest < correlated.scores[independent.scores.argmin()]
        residuals = self.residuals(correlated.best)
        is_misfit = self.noises.is_correlation_misfit(residuals, correlated.scatter, has_white_rival)
        return independent if is_misfit else correlated

    def _scatter_in(self, source: Candidate) -> ScatterModel:
        is_large = has_many_points(self.data.n, source.parameters)
        is_large |= bool(self.refit) and self.data.n > _POINTS_PER_PARAMETER * source.parameters
        jacobian = None if is_large or not self.noises.is_open else self._jacobian(source)
        curves = []
        if source in self.first:  # a fit under weights has bent to no spike that those hold
            simpler = [
                one for one in self.first if one.parameters < source.parameters and self._cost(one) < inf
            ]
            curves = [one.predicted for one in simpler[:: len(simpler) // _SIMPLER_READ + 1]]
            curves.append(np.full(self.data.n, source.predicted.mean()))
        scatter = self.noises.scatter_in(source.predicted, source.parameters, jacobian, curves)
        if len(scatter.spikes) and self.noises.is_scatter_misfit(self.residuals(source), scatter):
            return replace(scatter, variances=None, terms=0)  # the spikes may be what spoils the fit
        return scatter

    def _simplest_near(self, row: _Row) -> Candidate:
        def scale(candidate: Candidate) -> float:
            return scale_of(self.noises.standardized(self.residuals(candidate), row.scatter), 0)

        most = _FITS_MOST_POINTS * scale(row.best)
        simpler = [one for one in row.candidates if one.parameters < row.best.parameters]
        simpler.sort(key=lambda one: one.parameters)
        return next((one for one in simpler if scale(one) <= most), row.best)

    def choice(self) -> Choice:
        """Fit, read the scatter in the residuals, and fit again under it, until nothing new shows."""
        stated, correlated = self._rows(EVEN, self.first)
        best = latest = self._better(stated, correlated)
        tried, read = [EVEN], set()
        while self.noises.may_have_spikes and best.lowest < inf and len(tried) <= _MOST_REFITS:
            if (source := latest.best) in read and (source := self._simplest_near(best)) in read:
                break
            read.add(source)
            scatter = self._scatter_in(source)
            if scatter.is_even or any(map(scatter.is_near, tried)):
                continue
            own = min(row.lowest for row in self._rows(scatter, [source]))
            if source is latest.best or own < best.lowest + _HOPELESS:
                tried.append(scatter)
                refitted = self._taken(self.refit(scatter.weighted(self.data)), scatter) if self.refit else []
                candidates = refitted or self.first
                latest = self._better(*self._rows(scatter, candidates))
                if latest.lowest < best.lowest and not self.noises.is_scatter_misfit(
                    self.residuals(latest.best), scatter
                ):
                    best = latest
        return self._told(best, stated.best)

    def _told(self, row: _Row, as_stated: Candidate) -> Choice:
        noises, scatter, chosen = self.noises, row.scatter, row.best
        dispersion = row.deviances[int(row.scores.argmin())].dispersion
        found = {
            "uneven scatter": scatter.variances is not None,
            "correlation": row.is_correlated,
            "overdispersion": dispersion > 1,
            "spikes": len(scatter.spikes) > 0,
        }
        allowed = [name for name in found if found[name]]
        spikes = self.data.row_numbers[scatter.spikes].tolist()
        scores = [
            score_row(one.size, score, self._cost(one)) for one, score in zip(row.candidates, row.scores)
        ]
        details = {"criterion": self.criterion, "scores": scores, **chosen.size}
        details |= {"scores_allow_for": allowed} if allowed else {}
        details |= {"spikes": spikes} if spikes else {}
        warnings = []
        if chosen.size != as_stated.size and noises.is_open and (spikes or row.is_correlated):
            warnings.append(_warning(row.is_correlated, spikes, as_stated, noises.objective))

        def deviance(predicted: Array) -> float:
            pair = noises.deviances(noises.residuals(predicted), scatter, chosen.parameters)
            return pair[row.is_correlated].value

        return Choice(chosen, details, warnings, scatter, row.is_correlated, dispersion, deviance)


def score_row(size: Mapping[str, Any], score: float, cost: float) -> dict[str, Any]:
    """One entry of `details["scores"]`, as plain JSON."""
    numbers = {"score": score, "cost": cost}
    return {**size, **{key: float(number) if isfinite(number) else None for key, number in numbers.items()}}


def _warning(is_correlated: bool, spikes: Sequence[int], as_stated: Candidate, stated: Objective) -> str:
    causes = ["the likeness of neighbouring points"] * is_correlated
    causes += [f"the spike{'s' * (len(spikes) > 1)} in data {named_rows(spikes)}"] if spikes else []
    size = listing([f"{name}: {value}" for name, value in as_stated.size.items()])
    remedy = "set noise: normal" if stated.noise.is_additive else "give that size"
    return (
        f"The choice takes {' and '.join(causes)} for noise, and would otherwise give {size}. "
        f"If that is part of the curve, {remedy}."
    )
