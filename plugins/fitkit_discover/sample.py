"""The points on which candidates are fitted, in units in which everything is near 1."""

from dataclasses import replace
from functools import partial
from math import floor, inf, log1p, log10
from typing import NamedTuple

import numpy as np

from fitkit.plugin import Array, Candidate, Data, Indices, Objective, Score, choose_size, working_data
from fitkit.plugin.numerics import without_outliers
from fitkit_discover import kernels
from fitkit_discover.grammar import (
    CURVED,
    EXP,
    FITTED_EXPONENT,
    ROUND_EXPONENTS,
    TERM,
    Factor,
    Sum,
    Term,
    describe,
    describe_powers,
    is_held,
    is_straight,
    outer_penalty,
    predictor_penalty,
)
from fitkit_discover.kernels import FITTED, HELD, OUTER, ROUNDABLE
from fitkit_discover.plausibility import origin_penalty, period_penalty, pole_penalty

NONE, POWERS, OUTERMOST, ALL = range(4)
"""Which round exponents a fit may move: none, the outer terms' powers, also their factors', or all."""
_NARROW = 0.05
"""A predictor whose range is below this share of its size, as years are, is counted from near its start."""
_EXACT = 1e-8
"""Of the size of y: the smallest residual that the normal equations can tell from none."""
_CREDIBLE_SHARE = 0.2
"""Of the variance, to the power n. Six points vouch for 0.8% of y's spread, and ten for 0.03%."""
_PARAMETER_EXCESS = 3.0
"""A further parameter suggests that a shorter formula exists as much as a further term does."""
_REFITTING_STEPS = 10
_LOG_OF_ZERO = -60.0
_MOST_NODES, _MOST_VALUES = 64, 100


class Units(NamedTuple):
    """The search sees (x - origin) / scale and y / y_scale."""

    origins: Array
    scales: Array
    y_scale: float

    @classmethod
    def of(cls, data: Data) -> "Units":
        origins = np.zeros(len(data.x))
        for row, (low, high) in enumerate(zip(data.x.min(axis=1), data.x.max(axis=1))):
            if 0 < high - low < _NARROW * abs(low):
                digits = -floor(log10(high - low))
                origins[row] = round(floor(low * 10.0**digits) / 10.0**digits, digits)
        scales = np.abs(data.x - origins[:, None]).mean(axis=1)
        return cls(origins, np.where(scales > 0, scales, 1.0), float(np.abs(data.y).mean()) or 1.0)

    def applied(self, x: Array) -> Array:
        return np.asarray((x - self.origins[:, None]) / self.scales[:, None])


class Contender(NamedTuple):
    formula: Sum
    cost: float
    parameters: int
    penalty: float

    @property
    def excess(self) -> float:
        """How much longer it is than a product of powers, which cannot be shortened."""
        product = max(describe_powers(term.powers)[1] for term in self.formula)
        return max(self.penalty - CURVED - product, 0) + _PARAMETER_EXCESS * (self.parameters - 1)


class Linearised(NamedTuple):
    """A fit's weighted Jacobian and residuals. They last until the sample's next fit."""

    jacobian: Array
    strict: int
    """How many of the Jacobian's rows belong to its parameters. The rest are by round exponents."""
    residuals: Array
    effects: Array


class Sample:
    def __init__(self, data: Data, units: Units, whole: Data) -> None:
        self.data, self.units, self.whole, self.n = data, units, whole, data.n
        self.x, self.y = units.applied(data.x), data.y / units.y_scale
        self.is_signed = (whole.x.min(axis=1) < units.origins).tolist()
        self.crosses_zero = ((whole.x.max(axis=1) >= units.origins) & self.is_signed).tolist()
        self._shifted = np.flatnonzero(units.origins).tolist()
        self._distinct = np.array([len(np.unique(column)) for column in whole.x])
        self._scattered = data.root_weights
        """The root weights under the scatter that the engine last found."""
        self.given_weights = np.ones(data.n) if data.root_weights is None else data.root_weights
        self.given_weights = self.given_weights / self.given_weights.mean()
        logs = np.maximum(np.log(np.abs(self.x)), _LOG_OF_ZERO)
        rows = [logs, np.where(self.x < 0, -1.0, 1.0), self.y, self.given_weights]
        self.points = np.ascontiguousarray(np.vstack(rows))
        self.reweigh(np.ones(data.n))
        self.penalise_parameters(0.0)
        self._places = np.empty((_MOST_VALUES, 2), dtype=np.int64)
        self._saved = np.empty((2, _MOST_NODES, len(self.x) + 1))
        self._work, self._rows = np.empty((4, _MOST_NODES, data.n)), np.empty((_MOST_VALUES + 1, data.n))
        self._inverse = np.empty((_MOST_VALUES + 2, _MOST_VALUES + 2))

    def allows(self, powers: tuple[float, ...]) -> bool:
        """Whether a product of powers is defined wherever the data lie."""
        return not any(
            (is_signed and power % 1) or (crosses and power < 0)
            for power, is_signed, crosses in zip(powers, self.is_signed, self.crosses_zero)
        )

    def most_cycles(self, argument: Term) -> int:
        """The fastest wave along it that the data could show."""
        is_used = np.array(argument.powers) != 0
        return min(int(self._distinct[is_used].max()) // 2, self.n) if is_used.any() else self.n // 2

    def reweigh(self, factors: Array) -> None:
        self.factors = factors
        self.weights = self.points[-1] = self.given_weights * factors
        self.total = float(
            np.sum(((self.y - np.average(self.y, weights=self.weights**2)) * self.weights) ** 2)
        )
        self.floor = max(_EXACT**2 * float(np.sum((self.y * self.weights) ** 2)), 1e-200)

    def chance_penalty(self, candidate: Contender) -> float:
        """Some curve will fit a few points by chance, so a cost counts as no less than they vouch for."""
        credible = self.total * _CREDIBLE_SHARE**self.n
        if credible < self.floor or candidate.cost <= self.floor or self.data.has_sigma:
            return 0.0
        return 0.0 if is_straight(candidate.formula) else self.n * log1p(credible / candidate.cost)

    def penalise_parameters(self, extra: float) -> None:
        """Each costs what BIC says, and this."""
        self.precision_penalty = extra
        self.by_parameters = [
            Score(0.0, count, self.n, count * extra).value() for count in range(_MOST_VALUES + 1)
        ]
        self.per_parameter = self.by_parameters[1]
        rows = [
            (exponent, FITTED_EXPONENT - penalty, outer_penalty(inf) - outer_penalty(exponent))
            for exponent, penalty in ROUND_EXPONENTS.items()
        ]
        self._savings = np.array([(0.0, FITTED_EXPONENT + predictor_penalty(len(self.x)), -inf), *rows])
        self._savings[:, 1:] += self.per_parameter

    def fit(self, formula: Sum, steps: int, loosened: int = NONE, worth: float = 0.0) -> Contender | None:
        """With `worth`, exponents are then rounded where that pays. None if the formula is undefined."""
        cost, values, _ = self._solve(formula, steps, loosened, worth)
        return self.candidate(formula, values, cost) if cost < inf else None

    def screen(self, formula: Sum, steps: int, loosened: int) -> tuple[float, Array]:
        """The cost, and the values from which `candidate` can make the fitted formula."""
        return self._solve(formula, steps, loosened, 0.0)[:2]

    def candidate(self, formula: Sum, values: Array, cost: float) -> Contender:
        rows = iter(values[1:].tolist())

        def filled(terms: Sum) -> Sum:
            found = []
            for term in terms:
                row, factors = next(rows), []
                for factor in term.factors:
                    exponent = next(rows)[0]
                    factors.append(Factor(factor.kind, filled(factor.inner), exponent))
                found.append(Term(row[0], tuple(row[1:]), tuple(factors)))
            return tuple(found)

        formula = filled(formula)
        parameters, penalty = describe(formula)
        penalty += period_penalty(formula, self.x) + pole_penalty(formula, self.x, not self._shifted)
        penalty += sum(origin_penalty(formula, row) for row in self._shifted)
        return Contender(formula, cost, parameters, penalty)

    def linearised(self, formula: Sum, loosened: int = NONE) -> Linearised | None:
        cost, values, roles = self._solve(formula, 0, loosened, 0.0)
        if cost == inf:
            return None
        size = int(np.count_nonzero(roles))
        places = self._places[:size]
        exponents = values[places[:, 0], places[:, 1]].tolist()
        is_loose = (roles[places[:, 0], places[:, 1]] == ROUNDABLE) & np.array(
            [not exponent or exponent in ROUND_EXPONENTS for exponent in exponents]
        )
        jacobian = self._rows[np.argsort(is_loose, kind="stable")]
        if not np.isfinite(jacobian).all():
            return None
        return Linearised(jacobian, size - int(is_loose.sum()), self._rows[size], self._work[kernels.EFFECT])

    def working_factors(self, contender: Contender, objective: Objective, is_rough: bool) -> Array:
        """What each residual is multiplied by, beyond its given weight. Their geometric mean is 1.

        Among several predictors the engine cannot tell misfit from scatter, so a rough fit changes nothing.
        """
        if (linear := self.linearised(contender.formula)) is None:
            return self.factors
        predicted = (self.y - linear.residuals / self.weights) * self.units.y_scale
        if not is_rough or len(self.x) == 1:
            choice = choose_size(self.data, objective, partial(self._refitted, contender.formula))
            self._scattered = choice.scatter.weighted(self.data).root_weights
        data = replace(self.data, root_weights=self._scattered)
        data = working_data(objective.squared, data, predicted)
        roots = (without_outliers(data, predicted) if objective.loss.is_robust else data).root_weights
        factors = np.ones(self.n) if roots is None else roots / self.given_weights
        return np.asarray(factors / np.exp(np.log(factors).mean()))

    def _refitted(self, formula: Sum, weighted: Data) -> list[Candidate]:
        other = Sample(weighted, self.units, self.whole)
        found = other.fit(formula, _REFITTING_STEPS)
        if found is None or (linear := other.linearised(found.formula)) is None:
            return [Candidate({}, np.full(self.n, np.nan), 1)]
        predicted = (other.y - linear.residuals / other.weights) * self.units.y_scale
        return [Candidate({}, predicted, found.parameters, jacobian=lambda: linear.jacobian / other.weights)]

    def _solve(self, formula: Sum, steps: int, loosened: int, worth: float) -> tuple[float, Array, Indices]:
        blank = [HELD] * len(self.x)
        nodes, values, roles = [(-1, 0)], [(0.0, *blank)], [[HELD, *blank]]
        is_allowed = True

        def add(terms: Sum, parent: int, kind: int | None) -> None:
            nonlocal is_allowed
            for index, term in enumerate(terms):
                node, is_loose = len(nodes), loosened == ALL or (loosened != NONE and not parent)
                row = [HELD if is_held(terms, index, kind) else FITTED if parent else OUTER]
                is_loose = is_loose and not (parent and term.is_constant)
                for power, is_signed, crosses in zip(term.powers, self.is_signed, self.crosses_zero):
                    if is_signed and (power % 1 or (crosses and power < 0)):
                        is_allowed = False
                    moves = not is_signed and (is_loose or (power and power not in ROUND_EXPONENTS))
                    row.append(ROUNDABLE if moves else HELD)
                nodes.append((TERM, parent))
                values.append((term.coefficient, *term.powers))
                roles.append(row)
                for own, inner, exponent in term.factors:
                    moves = exponent not in ROUND_EXPONENTS or (
                        is_loose and loosened != POWERS and own != EXP and (exponent < 0 or exponent % 1)
                    )
                    nodes.append((own, node))
                    values.append((exponent, *blank))
                    roles.append([ROUNDABLE if moves else HELD, *blank])
                    add(inner, len(nodes) - 1, own)

        add(formula, 0, None)
        table, states = np.array(values, dtype=np.float64), np.array(roles)
        if not is_allowed or len(nodes) > _MOST_NODES or np.count_nonzero(states) > _MOST_VALUES:
            return inf, table, states
        room = self._places, self._saved, self._work, self._rows, self._inverse
        cost = kernels.fit(
            np.array(nodes), table, states, self.points, steps, self.floor, self._savings, float(worth), room
        )
        return cost, table, states


def spread_sample(data: Data, size: int) -> Data:
    """So many points, with each predictor's extremes. The order of the rows does not affect which."""
    if data.n <= size:
        return data
    random = np.random.default_rng(0)
    order = np.lexsort((data.y, *data.x[::-1]))
    # One from each of equal runs: even steps would alias a wave.
    picked = order[((np.arange(size) + random.random(size)) * (data.n / size)).astype(np.int64)]
    ends = [order[end(column[order])] for column in data.x for end in (np.argmin, np.argmax)]
    return data.take(np.unique([*picked, *ends]))
