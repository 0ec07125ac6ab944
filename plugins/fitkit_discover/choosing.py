"""The verdict: which of a search's formulas are sound, which one is best, and the best one of each size."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache
from itertools import islice
from math import inf
from typing import Any, NamedTuple

import numpy as np

from fitkit.plugin import Array, Candidate, Choice, Data, FitError, FormulaCurve, choose_size
from fitkit.plugin.numerics import Leftover
from fitkit_discover.constants import with_simple_constants
from fitkit_discover.grammar import Sum, describe, evaluate, factors_in, sites
from fitkit_discover.plausibility import doubt, has_pole
from fitkit_discover.sample import Contender, Linearised, Sample
from fitkit_discover.search import FormulaSearch
from fitkit_discover.writing import Written, written

_RUNNERS_UP = 5
_TRIED_WITH_NUMBERS = 30
"""So many leaders are also tried with simple constants. It only limits the time."""
_BEYOND_BEST = 15.0
"""Formulas whose penalty exceeds the best one's by more are not worth showing."""
_LONGEST_LAW = 30.0
"""The penalty of a damped wave on a level. In one predictor, longer formulas mostly describe a wandering."""
_OVERSHOOT_ALONE, _OVERSHOOT = 0.2, 10.0
"""How far a curve may go beyond the range of y, as a share of it. Many predictors leave wide gaps."""
_GRID = 1000
_LEAST_SINGULAR = 1e-7
_MOST_LEVERAGE = 0.99
"""A point with more is all but alone in setting some parameter."""
_POINTS_PER_PARAMETER = 8
"""With fewer, even a true law may have such a point."""


class Discovery(NamedTuple):
    formula: Written
    description_cost: float
    noise: str | None
    """The noise to fit under, if the residuals ask for another than the model's."""
    front: list[dict[str, Any]]
    leaves_structure: bool
    warnings: list[str]


class _Finalist(NamedTuple):
    contender: Contender
    formula: Written
    description_cost: float


def chosen(search: FormulaSearch, data: Data) -> Discovery:
    sample, objective = search.sample, search.objective
    finalists = _finalists(search, data)
    if not finalists:
        raise FitError(f"No formula is finite on these data. Change the units of {data.y_name} or of x.")
    choice = choose_size(sample.data, objective, finalists)
    is_rough = search.patterns.left_by(choice.candidate.fit.contender) == Leftover.STRUCTURE
    is_long = len(sample.x) == 1 and choice.candidate.fit.description_cost > _LONGEST_LAW
    if is_rough or is_long or choice.is_correlated or len(choice.scatter.spikes):
        finalists = [_doubted(one, sample) for one in finalists]
        choice = choose_size(sample.data, objective, finalists)
        is_rough |= search.patterns.left_by(choice.candidate.fit.contender) == Leftover.STRUCTURE
    winner: _Finalist = choice.candidate.fit
    may_follow = objective.is_auto and objective.is_plain and data.root_weights is None and not is_rough
    return Discovery(
        winner.formula,
        winner.description_cost,
        "proportional" if may_follow and _is_proportional(choice, data) else None,
        _front(finalists, _scores(choice), sample.data),
        is_rough,
        list(choice.warnings),
    )


def _finalists(search: FormulaSearch, data: Data) -> list[Candidate]:
    """The sound ones among the leaders, the best of each size, and those that no shorter one beats."""
    sample, ranked = search.sample, search.ranked()
    longest = search.total_penalty(*ranked[0][2:]) + _BEYOND_BEST
    front = [one for one in search.front() if search.total_penalty(*one[2:]) <= longest]
    by_size = {one.parameters: one for one in reversed(ranked) if one.parameters <= ranked[0].parameters + 1}
    between = _between(sample)
    examined = cache(lambda one: _examined(one, sample, between, data))
    wanted = dict.fromkeys([*islice(filter(examined, ranked), _RUNNERS_UP), *front, *by_size.values()])
    sound = [one for one in wanted if examined(one)]
    # Exact fits differ only by rounding, so the shortest stands for all.
    needless = sorted((one for one in sound if one.cost <= sample.floor), key=search.score)[1:]
    finalists = [found for one in sound if one not in needless and (found := examined(one))]
    # With a lone predictor, the constants stand for all that was held fixed.
    if len(sample.x) > 1:
        for one in ranked[:_TRIED_WITH_NUMBERS]:
            # It can at most save the penalty of all its parameters but one.
            saving = sample.by_parameters[one.parameters] - sample.per_parameter
            if search.score(one) - saving < search.score(ranked[0]):
                finalists += _with_numbers(one, examined, search, data)
    return finalists


def _with_numbers(
    contender: Contender, examined: Callable[[Contender], Candidate | None], search: FormulaSearch, data: Data
) -> list[Candidate]:
    """Nothing unless simple constants give it a better score than fitted ones do."""
    sample = search.sample
    if (simple := with_simple_constants(contender.formula, sample, _taken_names(data))) is None:
        return []
    residuals = (sample.y - simple.predicted / sample.units.y_scale) * sample.weights
    cost, penalty = max(float(residuals @ residuals), sample.floor), contender.penalty + simple.penalty
    held = Contender(contender.formula, cost, 1, penalty)
    gain = search.score(contender) - search.score(held)
    if not gain > 0 or (fitted := examined(contender)) is None:
        return []
    if contender.parameters == 2:  # a lone constant speaks for its form, but may be simple by chance
        return [replace(fitted, search_penalty=fitted.search_penalty - gain)]
    finalist = _Finalist(contender, simple.formula, penalty)
    return [_candidate(finalist, held, sample, simple.predicted, simple.predicted[None])]


def _taken_names(data: Data) -> set[str]:
    return {*data.names, *data.other_columns, data.y_name, "x"}


def _candidate(
    finalist: _Finalist, scored: Contender, sample: Sample, predicted: Array, jacobian: Array
) -> Candidate:
    penalty = scored.penalty + scored.parameters * sample.precision_penalty + sample.chance_penalty(scored)
    size = {"formula": finalist.formula.text}
    return Candidate(size, predicted, scored.parameters, penalty, finalist, lambda: jacobian)


def _scores(choice: Choice) -> Array:
    return np.array([inf if row["score"] is None else row["score"] for row in choice.details["scores"]])


def _is_proportional(choice: Choice, data: Data) -> bool:
    """Whether the scatter that the choice allows for is nearer to proportional than to even."""
    variances, predicted = choice.scatter.variances, choice.candidate.predicted
    if variances is None or np.ptp(np.sign([data.y.min(), data.y.max(), predicted.min(), predicted.max()])):
        return False
    return bool(np.log(variances / predicted**2).std() < np.log(variances).std())


def _doubted(one: Candidate, sample: Sample) -> Candidate:
    finalist: _Finalist = one.fit
    extra = doubt(finalist.contender.formula, finalist.contender.penalty, sample.x)
    finalist = finalist._replace(description_cost=finalist.description_cost + extra)
    return replace(one, search_penalty=one.search_penalty + extra, fit=finalist)


def _front(finalists: Sequence[Candidate], scores: Array, data: Data) -> list[dict[str, Any]]:
    rows: dict[float, dict[str, Any]] = {}
    for index in np.argsort(scores, kind="stable"):
        one = finalists[index]
        if one.parameters not in rows and (scores[index] < inf or not rows):
            rows[one.parameters] = {
                "parameters": one.parameters,
                "formula": one.fit.formula.text,
                "params": one.fit.formula.values,
                "rmse": float(np.hypot.reduce(data.y - one.predicted) / np.sqrt(data.n)),
                "score": float(scores[index] - scores.min()) if rows else 0.0,
            }
    return [rows[size] for size in sorted(rows)]


def _between(sample: Sample) -> Array:
    """Places among the points, at which a formula must also behave."""
    x = sample.x[:, np.lexsort(sample.x)]
    if len(x) == 1:
        return np.linspace(x.min(), x.max(), _GRID)[None]
    first, second = np.random.default_rng(0).integers(sample.n, size=(2, _GRID))
    return np.asarray(x[:, first] + (x[:, second] - x[:, first]) * np.linspace(0, 1, _GRID))


def _examined(contender: Contender, sample: Sample, between: Array, data: Data) -> Candidate | None:
    """None if it is unsound, or cannot be written in the data's own units."""
    linear = sample.linearised(contender.formula)
    if linear is None or not _is_determined(contender, linear, sample):
        return None
    if not _is_tame(contender.formula, between, sample.y):
        return None
    formula = written(contender.formula, sample.units, data.names, _taken_names(data))
    values = np.array([*formula.values.values()])
    if not np.isfinite(values).all():
        return None
    curve = FormulaCurve(formula.text, data.names, list(formula.values))
    predicted, expected = curve.predict(sample.data.x, values), sample.y - linear.residuals / sample.weights
    if not np.allclose(predicted / sample.units.y_scale, expected, 1e-5, 1e-5):
        return None
    finalist = _Finalist(contender, formula, contender.penalty)
    return _candidate(finalist, contender, sample, predicted, linear.jacobian / sample.weights)


def _is_determined(contender: Contender, linear: Linearised, sample: Sample) -> bool:
    """Whether each parameter is set by more than one point. One or two plain terms always pass."""
    if len(contender.formula) <= 2 and not any(factors_in(contender.formula)):
        return True
    if contender.cost > sample.floor and _has_local_term(contender, linear):
        return False
    jacobian = linear.jacobian
    sizes = np.linalg.norm(jacobian, axis=1, keepdims=True)
    _, singular, basis = np.linalg.svd(jacobian / np.where(sizes > 0, sizes, 1), full_matrices=False)
    is_many = sample.n > _POINTS_PER_PARAMETER * contender.parameters and contender.cost > sample.floor
    return singular[-1] >= _LEAST_SINGULAR and not (is_many and (basis**2).sum(axis=0).max() > _MOST_LEVERAGE)


def _has_local_term(contender: Contender, linear: Linearised) -> bool:
    """Whether a term rises above the noise at no more points than it has parameters: a spike."""
    noise = np.sqrt(contender.cost / len(linear.residuals))
    return any(
        np.count_nonzero(np.abs(linear.effects[node]) > noise) <= describe((term,))[0]
        for site in sites(contender.formula)
        for term, node in zip(site.terms, site.term_nodes)
        if term.factors and len(site.terms) > 1
    )


def _is_tame(formula: Sum, between: Array, y: Array) -> bool:
    """Whether it has no pole and no spike among the data."""
    curve = evaluate(formula, between)
    beyond = np.max(np.maximum(curve - y.max(), y.min() - curve))
    most = np.ptp(y) * (_OVERSHOOT_ALONE if len(between) == 1 else _OVERSHOOT)
    return bool(beyond <= most + 1e-6) and not has_pole(formula, between)
