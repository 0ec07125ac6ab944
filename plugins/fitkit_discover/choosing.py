"""From data to the formula that describes them most briefly, and the best one of each size."""

from functools import cache
from itertools import islice
from math import inf, log
from typing import Any, NamedTuple

import numpy as np

from fitkit.plugin import (
    Array,
    Data,
    FitError,
    FormulaCurve,
    Leftover,
    weigh_noises,
)
from fitkit_discover.grammar import (
    CURVED,
    TAN,
    Sum,
    base_of,
    evaluate,
    factors_in,
    is_straight,
    sites,
)
from fitkit_discover.sample import Contender, Sample
from fitkit_discover.scatter import is_proportional
from fitkit_discover.search import FormulaSearch
from fitkit_discover.writing import Written, written

_RUNNERS_UP = 5
_BEYOND_BEST = 15.0
_DOUBT = 2.0
"""Forms cost so many times more where odd ones gain by chance: if even the best formula leaves a pattern,
or a straight one leaves only what correlation would explain."""
_HIDDEN_BY_OVERFITTING = 60.0
_GRID = 1000
_LEAST_SINGULAR = 1e-7
_MOST_LEVERAGE = 0.99
"""A point with more is all but alone in setting some parameter."""


class Discovery(NamedTuple):
    formula: Written
    description_cost: float
    noise: str | None
    """The noise to fit under, if the residuals ask for another than the model's."""
    front: list[dict[str, Any]]
    leaves_structure: bool


def _spelled(formula: Sum, sample: Sample) -> Written:
    data = sample.data
    return written(formula, sample.units, data.names, {*data.names, *data.other_columns, data.y_name, "x"})


def _curve(formula: Written, data: Data) -> tuple[FormulaCurve, Array]:
    return FormulaCurve(formula.text, data.names, list(formula.values)), np.array([*formula.values.values()])


class _Finalist(NamedTuple):
    candidate: Contender
    formula: Written
    fitted: Array
    jacobian: Array


def chosen(search: FormulaSearch, data: Data) -> Discovery:
    sample, objective = search.sample, search.objective
    between, longest = _between(sample), search.total_penalty(*search.best[2:]) + _BEYOND_BEST
    front = [one for one in search.front() if search.total_penalty(*one[2:]) <= longest]
    ranked = search.ranked()
    by_size = {one.parameters: one for one in reversed(ranked) if one.parameters <= ranked[0].parameters + 1}
    examined = cache(lambda one: _examined(one, sample, between, data))
    wanted = dict.fromkeys([*front, *islice(filter(examined, ranked), _RUNNERS_UP), *by_size.values()])
    finalists = [found for one in wanted if (found := examined(one))]
    if not finalists:
        raise FitError(f"No formula is finite on these data. Change the units of {data.y_name} or of x.")
    scores = _scores(finalists, search)
    scores += [sample.chance_penalty(one.candidate) for one in finalists]
    straight = np.where([is_straight(one.candidate.formula) for one in finalists], scores, inf)
    is_rough = search.patterns.left_by(finalists[int(scores.argmin())].candidate) == Leftover.STRUCTURE
    if is_rough or search.patterns.left_by(finalists[int(straight.argmin())].candidate) == Leftover.CORRELATED:
        scores += (_DOUBT - 1) * np.array([max(one.candidate.penalty - CURVED, 0) for one in finalists])
    winner = finalists[int(scores.argmin())]
    rows = {}
    for index in np.argsort(-scores, kind="stable"):
        one = finalists[index]
        rows[one.candidate.parameters] = {
            "parameters": one.candidate.parameters,
            "formula": one.formula.text,
            "params": one.formula.values,
            "rmse": float(np.sqrt(np.mean((sample.y - one.fitted / sample.units.y_scale) ** 2)))
            * sample.units.y_scale,
            "score": float(scores[index] - scores.min()),
        }
    may_follow = objective.is_auto and objective.is_plain and data.root_weights is None and not is_rough
    follows = may_follow and is_proportional(sample, winner.fitted / sample.units.y_scale)
    return Discovery(
        winner.formula,
        winner.candidate.penalty,
        "proportional" if follows and (data.y.min() > 0 or data.y.max() < 0) else None,
        [rows[size] for size in sorted(rows)],
        is_rough,
    )


def _scores(finalists: list[_Finalist], search: FormulaSearch) -> Array:
    """Each one's deviance under the noise that suits it best, and its penalty."""
    sample, objective, data = search.sample, search.objective, search.sample.data
    costs = np.array([one.candidate.cost for one in finalists])
    total_penalties = np.array([search.total_penalty(*one.candidate[2:]) for one in finalists])
    deviances = sample.n * np.log(costs)
    is_serial = objective.covariance.parameter_count > 0
    is_open = (objective.is_auto and objective.is_plain) or (is_serial and not objective.loss.is_robust)
    if is_open and costs.min() > sample.floor:
        return _weighed(finalists, data, deviances + total_penalties, total_penalties)
    if data.has_sigma and objective.is_plain and data.root_weights is not None:
        known = costs * (data.root_weights.mean() * sample.units.y_scale) ** 2
        deviances = np.minimum(known, sample.n * (1 + np.log(known / sample.n)) + log(sample.n))
    return np.asarray(deviances + total_penalties)


def _weighed(finalists: list[_Finalist], data: Data, scores: Array, total_penalties: Array) -> Array:
    """The scores under even, uneven or correlated noise. A contender's scatter is offered to all."""
    deviances = np.full(len(scores), inf)
    # A curve that has bent to the noisiest points hides how noisy they are.
    simplest = int(np.where(scores < scores.min() + _HIDDEN_BY_OVERFITTING, total_penalties, inf).argmin())
    for turn, asked in enumerate(dict.fromkeys([int(scores.argmin()), simplest])):
        like = weigh_noises(data, finalists[asked].fitted, finalists[asked].jacobian)
        if not turn or like.variances is not None:
            found = [weigh_noises(data, one.fitted, one.jacobian, like).deviance for one in finalists]
            deviances = np.minimum(deviances, found)
    return np.asarray(deviances + total_penalties)


def _between(sample: Sample) -> Array:
    """Places among the points, at which a formula must also behave."""
    x = sample.x[:, np.lexsort(sample.x)]
    if len(x) == 1:
        return np.linspace(x.min(), x.max(), _GRID)[None]
    first, second = np.random.default_rng(0).integers(sample.n, size=(2, _GRID))
    return np.asarray(x[:, first] + (x[:, second] - x[:, first]) * np.linspace(0, 1, _GRID))


def _examined(candidate: Contender, sample: Sample, between: Array, data: Data) -> _Finalist | None:
    """None if it has a pole or a spike among the data, or a parameter that few points or none determine."""
    formula = candidate.formula
    linear = sample.linearised(formula)
    if linear is None:
        return None
    if any(factors_in(formula)) or len(sites(formula)[0].terms) > 2:
        sizes = np.linalg.norm(linear.jacobian, axis=1, keepdims=True)
        _, singular, basis = np.linalg.svd(linear.jacobian / np.where(sizes > 0, sizes, 1), full_matrices=False)
        is_many = sample.n > 8 * candidate.parameters and candidate.cost > sample.floor
        if singular[-1] < _LEAST_SINGULAR or (is_many and (basis**2).sum(axis=0).max() > _MOST_LEVERAGE):
            return None
    for factor in factors_in(formula):
        base = np.cos(evaluate(factor.inner, between)) if factor.kind == TAN else base_of(factor, between)
        if (factor.exponent < 0 or factor.kind == TAN) and not (np.min(base) > 0 or np.max(base) < 0):
            return None
    reach = np.abs(evaluate(formula, between) - (sample.y.max() + sample.y.min()) / 2)
    if not np.max(reach) <= (np.ptp(sample.y) * (1 if len(between) == 1 else 10) + 1e-6):
        return None
    spelled = _spelled(formula, sample)
    if not np.isfinite(list(spelled.values.values())).all():
        return None
    curve, values = _curve(spelled, data)
    fitted, jacobian = curve.predict(sample.data.x, values), linear.jacobian / sample.weights
    expected = sample.y - linear.residuals / sample.weights
    if not np.allclose(fitted / sample.units.y_scale, expected, 1e-5, 1e-5):
        return None
    return _Finalist(candidate, spelled, fitted, jacobian)
