"""Uneven scatter: the log variance as a broken line in the curve's size, the predictors or the weight.

It is fitted by restricted maximum likelihood (REML). `rows` are those of `Residuals`.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fitkit.arrays import Array, Indices
from fitkit.core.distributions import NORMAL
from fitkit.data.columns import Data
from fitkit.lazy import lazy
from fitkit.residuals.standardized import Residuals, random_points

_SIZE, _HEIGHT, _WEIGHT = -3, -2, -1
"""The sources other than the predictors, which are numbered from 0."""
_NUMBERS_SAMPLED, _SAMPLE_LIMITS = 200_000, (2000, 10_000)
_MANY_POINTS, _POINTS_PER_PARAMETER = 5000, 50
_MOST_LEVELS = 20
"""Of a category, the commonest so many may each have a variance of their own."""
_BENDS = (0.5, 0.2, 0.8, 0.05, 0.95)
"""The quantiles of a source at which the line may bend."""
_POINTS_BEYOND_BEND, _POINTS_PER_TERM, _MOST_TERMS = 5, 10, 8
_PROMISING = 0.3
"""A term is fitted only if its score test foretells this share of the gain that it needs."""
_SAME_HEIGHT = 1.234e-7
"""A share of the curve's range. It is no round number, so that round heights lie far from its midpoints."""
_IN_STEP = 0.8
_FOLLOWING = 3.0
"""The z at which weights and residuals go together too often for chance."""
_WIDEST = 20.0
"""In the logarithm of the variance. Where residuals vanish, the likelihood would grow without end."""
_GLANCED, _BINS, _UNLIKE_BINS = 2048, 8, 22.6
"""The points of a glance, their bins, and the chi-square that even scatter passes once in 500."""
_GOLDEN_RATIO = (1 + 5**0.5) / 2
_GROWTH_SHARE = 0.55
"""Of the false alarms, those spent on the commonest case: scatter that grows with the curve's size."""


def has_many_points(count: int, parameters: float) -> bool:
    """Whether the residuals are as good as the noise itself, so that the derivatives can be left out."""
    return count > max(_MANY_POINTS, _POINTS_PER_PARAMETER * parameters)


def is_plainly_even(data: Data, fitted: Array, residuals: Array) -> bool:
    """A glance at some of many points, which spares most the search. It sees variances of 1 and 1.5."""
    if data.n < 2 * _GLANCED or data.root_weights is not None:
        return False
    points = (np.arange(_GLANCED) * _GOLDEN_RATIO % 1 * data.n).astype(np.int64)  # in step with no design
    squares = residuals[points] ** 2
    for covariate in (fitted[points], *data.x[:, points]):
        means = squares[covariate.argsort()].reshape(_BINS, -1).mean(axis=1)
        if not means.var() * _GLANCED < _UNLIKE_BINS * squares.var():
            return False
    return True


class Covariates(NamedTuple):
    """What the scatter at some points may depend on."""

    x: Array
    fitted: Array
    root_weights: Array | None

    @classmethod
    def of(cls, data: Data, fitted: Array, points: Indices | slice = slice(None)) -> "Covariates":
        weights = data.root_weights
        return cls(data.x[:, points], fitted[points], None if weights is None else weights[points])

    def column(self, source: int, floor: float) -> Array:
        if source == _SIZE:
            return np.asarray(np.log(np.hypot(self.fitted, floor)))
        if source == _WEIGHT:
            return np.zeros(len(self.fitted)) if self.root_weights is None else np.log(self.root_weights)
        return self.fitted if source == _HEIGHT else np.asarray(self.x[source])


class _Source(NamedTuple):
    """A covariate: its `column` mapped from `levels` to `values`, and constant beyond them."""

    number: int
    floor: float
    levels: Array
    values: Array

    def at(self, points: Covariates) -> Array:
        column = points.column(self.number, self.floor)
        if self.number == _SIZE:  # a power of the curve's size may be carried on upwards
            return np.asarray(np.maximum(column, self.levels[0]))
        return np.asarray(np.interp(column, self.levels, self.values))


class _VarianceTerm(NamedTuple):
    source: _Source
    bend: float | None

    def of(self, covariate: Array) -> Array:
        if self.bend is None:
            return covariate
        return np.asarray(np.abs(np.minimum(covariate, self.source.values[-1]) - self.bend))


@dataclass(frozen=True, eq=False)
class VarianceFunction:
    terms: Sequence[_VarianceTerm]
    centres: Array
    coefficients: Array

    def at(self, points: Covariates) -> Array:
        """The relative variance of each point."""
        logs = np.full(len(points.fitted), -(self.coefficients @ self.centres))
        for term, coefficient in zip(self.terms, self.coefficients):
            logs += coefficient * term.of(term.source.at(points))
        return np.asarray(np.exp(np.clip(logs, -_WIDEST, _WIDEST)))

    @property
    def predictor(self) -> int | None:
        """The row of x that it chiefly follows; None if that is the curve itself, or the weights."""
        return number if (number := self.terms[0].source.number) >= 0 else None

    def grows(self, points: Covariates) -> bool:
        """Whether it rises with the curve's size at these points, whatever it is a function of."""
        ranks = np.abs(points.fitted).argsort().argsort()
        return bool(np.corrcoef(ranks, np.log(self.at(points)))[0, 1] > _IN_STEP)


class _Weighted:
    """Least squares on `rows`, with the variances that `logs` give."""

    def __init__(self, rows: Array, logs: Array) -> None:
        basis, triangle = np.linalg.qr((rows * np.exp(-logs / 2)).T)
        lengths, dof = np.abs(triangle.diagonal()), rows.shape[1] - len(rows) + 1
        self.deviance = float(2 * (dof * np.log(lengths[-1]) + np.log(lengths[:-1]).sum()) + logs.sum())
        self.spare = 1 - np.einsum("ij,ij->i", basis[:, :-1], basis[:, :-1])
        """The share of the noise's variance that is left in each residual."""
        self.squares = dof * basis[:, -1] ** 2

    @property
    def tail_factor(self) -> float:
        """How much more a squared residual varies than under normal noise; at least 1."""
        return max(float(self.squares @ self.squares / (self.spare @ self.spare) - 1) / 2, 1.0)

    def centred(self, columns: Array) -> Array:
        return np.asarray(columns - (columns @ self.spare / self.spare.sum())[:, None])


class VarianceSearch:
    """The terms that may describe the scatter, on all the points or, of very many, a sample."""

    def __init__(self, residuals: Residuals) -> None:
        data, parameters = residuals.data, len(residuals.basis)
        self.sample: Indices | slice = slice(None)
        size = int(np.clip(_NUMBERS_SAMPLED // len(data.x), *_SAMPLE_LIMITS))
        if has_many_points(data.n, parameters) and data.n > size:
            self.sample = random_points(data, size)
        points = Covariates.of(data, residuals.fitted, self.sample)
        # Heights that differ by rounding alone must share a rank, as that depends on the order of the rows.
        unit = _SAME_HEIGHT * (float(np.ptp(points.fitted)) or 1.0)
        points = points._replace(fitted=np.rint(points.fitted / unit) * unit)
        self.count = count = len(points.fitted)
        self.most = min(max((count - parameters) // _POINTS_PER_TERM, 1), _MOST_TERMS)
        # Where the curve is smaller than its misses, its size says no more.
        smallest = np.abs(points.fitted) <= np.sort(np.abs(points.fitted))[max(count // 10, 2)]
        floor = float(np.abs(data.y[self.sample] - points.fitted)[smallest].mean()) or 1e-300
        numbers = [
            _SIZE,
            *data.numeric_rows,
            *[_HEIGHT] * (len(data.x) > 1),
            *[_WEIGHT] * _has_own_weights(points, residuals.values[self.sample]),
        ]
        self.sources = [found for number in numbers if (found := _source(points, number, floor))]
        for number in sorted({*range(len(data.x))} - {*data.numeric_rows}):
            counts = np.bincount(points.x[number].astype(int))
            for level in np.argsort(-counts, kind="stable")[: min(np.count_nonzero(counts), _MOST_LEVELS)]:
                source = _Source(number, floor, level + np.array([-1.0, 0.0, 1.0]), np.array([0.0, 1.0, 0.0]))
                self.sources.append((source, source.at(points), np.zeros(count)))

    def _pool(self, bends: Sequence[float]) -> tuple[list[_VarianceTerm], Array]:
        terms, columns = [], []
        for source, covariate, ordered in self.sources:
            places = {float(ordered[int(bend * self.count)]) for bend in bends}
            for place in [None, *sorted(place for place in places if ordered[0] < place < ordered[-1])]:
                terms.append(_VarianceTerm(source, place))
                columns.append(terms[-1].of(covariate))
        return terms, np.array(columns).reshape(len(terms), self.count)

    @lazy
    def _tested(self) -> tuple[list[_VarianceTerm], Array]:
        return self._pool(_BENDS[:1])

    def growth_score(self, residuals: Residuals) -> float:
        """The z of scatter that grows with the curve's size."""
        terms, columns = self._pool(())
        if not terms or terms[0].source.number != _SIZE:
            return 0.0
        even = _Weighted(residuals.rows[:, self.sample], np.zeros(self.count))
        return float(_scores(even, columns[:1], columns[:0])[0] / even.tail_factor**0.5)

    def clearest_term(self, residuals: Residuals, false_alarms: float) -> VarianceFunction | None:
        """If it passes the likelihood-ratio test, which heavy tails do not mislead."""
        terms, columns = self._tested
        rows = residuals.rows[:, self.sample]
        even = _Weighted(rows, np.zeros(self.count))
        scores = _scores(even, columns, columns[:0])
        for index in np.argsort(-np.abs(scores))[:3].tolist():
            term, score = terms[index], scores[index]
            is_growth = term.source.number == _SIZE and term.bend is None and score > 0
            share = _GROWTH_SHARE if is_growth else (1 - _GROWTH_SHARE) / (2 * len(terms) - 1)
            needed = NORMAL.inv_cdf(share * false_alarms) ** 2
            if score**2 > _PROMISING * needed:
                coefficients, found = _fitted(rows, columns[[index]], np.zeros(1), even)
                if even.deviance - found.deviance > needed * found.tail_factor:
                    return VarianceFunction([term], columns[[index]].mean(axis=1), coefficients)
        return None

    def best(
        self, residuals: Residuals, price: float, first_price: float, follows_size: bool = False
    ) -> VarianceFunction | None:
        """Add terms one by one while each takes its price off the deviance.

        With `follows_size`, a power of the curve's size is taken for granted.
        """
        terms, columns = self._pool(
            [bend for bend in _BENDS if min(bend, 1 - bend) * self.count >= _POINTS_BEYOND_BEND]
        )
        rows = residuals.rows[:, self.sample]
        even = current = _Weighted(rows, np.zeros(self.count))
        chosen: list[int] = []
        coefficients = np.zeros(0)
        if follows_size and terms and terms[0].source.number == _SIZE:
            chosen, (coefficients, current) = [0], _fitted(rows, columns[:1], np.zeros(1), even)
        while len(chosen) < self.most:
            needed = price if chosen else first_price
            scores = _scores(current, columns, columns[chosen]) ** 2
            trials = [
                (index, *_fitted(rows, columns[[*chosen, index]], np.append(coefficients, 0.0), current))
                for index in np.argsort(-scores)[: 2 if chosen else 3].tolist()
                if scores[index] > _PROMISING * needed
            ]
            if not trials:
                break
            index, trial, found = min(trials, key=lambda each: each[2].deviance)
            if not current.deviance - found.deviance > needed * found.tail_factor:
                break
            chosen, coefficients, current = [*chosen, index], trial, found
        if not chosen:
            return None
        centres = columns[chosen] @ current.spare / current.spare.sum()
        return VarianceFunction([terms[index] for index in chosen], centres, coefficients)


def _has_own_weights(points: Covariates, residuals: Array) -> bool:
    """A sigma such as the root of y follows its point's residual, and so would seem to foretell its size."""
    if points.root_weights is None:
        return False
    logs = np.log(points.root_weights)
    logs = logs - logs.mean()
    return bool(
        len(logs) * (logs @ residuals) ** 2 <= _FOLLOWING**2 * (logs @ logs) * (residuals @ residuals)
    )


def _source(points: Covariates, number: int, floor: float) -> tuple[_Source, Array, Array] | None:
    """With its value at each point, and those in order. All but logarithms are ranked."""
    column = points.column(number, floor)
    ordered = np.sort(column)
    if not ordered[-1] - ordered[0] > 1e-9 * max(abs(ordered[0]), abs(ordered[-1])):
        return None
    if number in (_SIZE, _WEIGHT):
        return _Source(number, floor, ordered[[0, -1]], ordered[[0, -1]]), column, ordered
    ranks = (ordered.searchsorted(ordered) + ordered.searchsorted(ordered, "right")) / len(ordered)
    return _Source(number, floor, ordered, ranks), np.interp(column, ordered, ranks), ranks


def _scores(fit: _Weighted, columns: Array, used: Array) -> Array:
    """The z of the score test for adding each column to those in use; 0 if it adds nothing."""
    columns = fit.centred(columns)
    before = columns**2 @ fit.spare
    if len(used):
        used = fit.centred(used)
        columns = (
            columns - np.linalg.solve((used * fit.spare) @ used.T, (used * fit.spare) @ columns.T).T @ used
        )
    information = columns**2 @ fit.spare
    is_new = information > 1e-6 * before + 1e-12
    return np.where(is_new, columns @ fit.squares / np.sqrt(2 * np.where(is_new, information, 1.0)), 0.0)


def _fitted(rows: Array, columns: Array, coefficients: Array, fit: _Weighted) -> tuple[Array, _Weighted]:
    """Fisher's scoring from `coefficients`, at which the fit is `fit`."""
    for _ in range(30):
        centred = fit.centred(columns)
        gradient = centred @ fit.squares
        step = np.linalg.lstsq((centred * fit.spare) @ centred.T, gradient)[0]
        if step @ gradient < 0.02:
            break
        step /= max(float(np.abs(step @ centred).max()) / 4, 1.0)
        for share in (1.0, 0.4, 0.1):
            trial = coefficients + share * step
            found = _Weighted(rows, np.clip(trial @ centred, -_WIDEST, _WIDEST))
            if found.deviance < fit.deviance:
                break
        else:
            break
        coefficients, fit = trial, found
    return coefficients, fit
