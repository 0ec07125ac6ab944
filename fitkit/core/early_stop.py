"""Whether a fit leaves only noise, so that no other minimum or model can be much better.

A better curve must explain something that this one leaves. If the residuals show no pattern at any scale,
and so are as small as the scatter between neighbours, little can hide in them. If each term of the curve
explains more than that little, none would be better spent elsewhere.
"""

from dataclasses import replace
from enum import IntEnum
from functools import lru_cache

import numpy as np

from fitkit.arrays import Array, Indices, Mask
from fitkit.core.abstract_problem import Examined
from fitkit.core.batch import Batch
from fitkit.core.batch_evaluators import examine_batch
from fitkit.core.blocks import PLAIN_POINTS
from fitkit.core.evaluators import kernels
from fitkit.core.formula_curve import FormulaCurve
from fitkit.core.loss import Huber, robust_scale
from fitkit.core.problem import Problem
from fitkit.formula import Node, assemble, with_constants

_FAINT, _CLEAR = 2.8, 3.6
"""Patterns, in standard deviations, that noise shows about twice in 1,000 fits and once in 10,000."""
_ABSORBED, _FAINTEST = 0.15, 1.8
"""Each fitted value absorbs some of any pattern, noise's own too, and so lowers the limit, down to this."""
_LAGS, _CLEAR_PORTMANTEAU = 6, 20.5
"""Box and Pierce's test of what a correlation between neighbours leaves, at a level of 1 in 1,000."""
_MOST_CORRELATION = 0.93
"""Neighbours more alike than this are taken for a smooth misfit, and not for correlated noise."""
_ROUNDING = 1e-7
"""Residuals this small beside y may be the error of an integrator or of printed digits."""
_NONE = np.empty(0, dtype=np.int64)


class Leftover(IntEnum):
    """What residuals look like."""

    NOISE = 0
    CORRELATED = 1
    """A pattern that correlation between neighbours would explain, or too faint a one to be sure of."""
    STRUCTURE = 2


def leaves_only_noise(batch: Batch, examined: Examined | None = None, among_many: bool = False) -> Mask:
    """For each member, whose `values` are a minimum, whether a search for a better one would be futile.

    `examined` is what the problem's evaluator gives for this batch, if that is at hand.
    `among_many` allows the faint patterns that a few of many curves show by chance.
    """
    problem, compiled = batch.problem, kernels()
    if not problem.objective.loss.is_smooth:
        members = (batch.member(index) for index in range(len(batch)))
        return np.array([_with_huber(*pair) for pair in zip(members, batch.values[:, problem.free])])
    examined = examined or examine_batch(batch)
    values, spans = batch.values, batch.spans
    objective, passes = problem.objective, np.empty(len(values), bool)
    places = *_places(batch.x[: len(problem.data.x)], spans), objective.noise.is_additive
    limit = max(_FAINT - _ABSORBED * (len(problem.free) - 1), _FAINTEST)
    limit = _CLEAR if among_many else limit
    unknowns = spans, values, problem.free, problem.lower, problem.upper, *examined, limit, passes
    program = _program(problem)
    plain = program if problem.keeps_linear else _program(problem.plain())
    if program is not None and plain is not None:
        compiled.grade_program(program, plain, batch.x, batch.y, batch.root_weights, *places, *unknowns)
        return passes
    probes = np.empty((len(values), compiled.PROBES, values.shape[1]))
    if compiled.grade(_standardised(problem, batch, values, spans), *places, *unknowns, probes):
        (waiting,) = (probes[:, 0, 0] == probes[:, 0, 0]).nonzero()
        tried = probes.take(waiting, 0).reshape(-1, values.shape[1])
        residuals = _standardised(
            problem.plain(), batch, tried, spans.take(waiting.repeat(compiled.PROBES), 0)
        )
        compiled.keep_slopes(residuals, spans, waiting, len(problem.free), passes)
    return passes


def is_only_noise_left(problem: Problem, values: Array) -> bool:
    """The same for one problem, at some free values."""
    examined = problem.examine(values) if problem.objective.loss.is_smooth else None
    return bool(leaves_only_noise(Batch.of_one(problem, values), examined)[0])


def _with_huber(problem: Problem, values: Array) -> bool:
    """The absolute loss has no curvature by which to judge a term, so Huber's stands in."""
    squared = problem.objective.squared
    scale = robust_scale(problem.replace(objective=squared).residuals(values), len(values))
    objective = squared._replace(loss=Huber(scale)) if scale > 0 else squared
    return is_only_noise_left(problem.replace(objective=objective), values)


def leftover(problem: Problem, values: Array) -> Leftover:
    """What the residuals at some free values look like, be they a minimum or not."""
    batch, data = Batch.of_one(problem, values), problem.data
    residuals = _standardised(problem, batch, batch.values, batch.spans)
    if not np.abs(residuals).max() > _ROUNDING * problem.objective.size_of_y(data) / data.n**0.5:
        return Leftover.NOISE
    return leftover_in(residuals, data.x, len(values), problem.objective.noise.is_additive)


def leftover_in(residuals: Array, x: Array, fitted: int, is_symmetric: bool = True) -> Leftover:
    """The same for any residuals at the points `x`, to which so many values were `fitted`."""
    count = len(residuals)
    keys, order = _places(x, np.array([[0, 0, count]]))
    residuals, work = residuals / (np.abs(residuals).max() or 1.0), np.empty((3, count))
    if kernels().pattern(residuals, keys, order, is_symmetric, work)[0] < _FAINT:
        return Leftover.NOISE
    if len(order):
        residuals, keys = residuals[order], keys[order]
    firsts = np.flatnonzero(np.diff(keys, prepend=-np.inf))
    series = np.add.reduceat(residuals, firsts) / np.sqrt(np.diff(firsts, append=count))
    if len(series) <= _LAGS + 1:  # too few places to tell
        return Leftover.CORRELATED
    correlation = series[1:] @ series[:-1] / (series @ series)
    innovations = series[1:] - correlation * series[:-1]
    strongest = kernels().pattern(innovations, keys[firsts[1:]], _NONE, False, work)[0]
    products = [innovations[lag:] * innovations[:-lag] for lag in range(1, _LAGS + 1)]
    portmanteau = sum(one.sum() ** 2 / (one @ one or 1.0) for one in products)
    is_smooth = correlation + (fitted + 2) / len(series) > _MOST_CORRELATION  # fitting lowers it
    is_clear = is_smooth or strongest > _CLEAR or portmanteau > _CLEAR_PORTMANTEAU
    return Leftover.STRUCTURE if is_clear else Leftover.CORRELATED


def _standardised(problem: Problem, batch: Batch, values: Array, spans: Indices) -> Array:
    """Residuals whose mean is 0 under the problem's noise, for each row of `values`, end to end."""
    if (program := _program(problem)) is not None:
        return np.asarray(kernels().outputs_of(program, values, batch.x, batch.y, batch.root_weights, spans))
    laid_out = batch if spans is batch.spans else replace(batch, spans=spans)
    found = []
    for index, row in enumerate(values):
        data = laid_out.data(index)
        if problem.points is not PLAIN_POINTS:
            found.append(problem.points.residuals(problem.replace(data=data), row[problem.free]))
            continue
        is_own = data is problem.data and not index
        fitted = batch.problem.linear_predictor(row) if is_own else problem.curve.predict(data.x, row)
        found.append(problem.objective.standardised(data, fitted))
    return found[0] if len(found) == 1 else np.concatenate(found)


def _program(problem: Problem) -> Indices | None:
    """The one that gives `_standardised`, if the curve has any."""
    curve, objective, weighted = problem.curve, problem.objective, problem.data.root_weights is not None
    if problem.points is not PLAIN_POINTS:
        return problem.program(_NONE)
    if not isinstance(curve, FormulaCurve) or problem.links_points:
        return None
    if objective.noise.is_additive:
        return curve.program(_NONE, objective, weighted)
    node = objective.standardised_node(curve.formula.root, weighted)
    return with_constants(_assembled(curve, node, *objective.constants), objective.constants.values())


@lru_cache(maxsize=64)
def _assembled(curve: FormulaCurve, node: Node, *blanks: str) -> Indices:
    return assemble([node], curve.names, curve.predictors, blanks)


def _places(x: Array, spans: Indices) -> tuple[Array, Indices]:
    """A key for each column of x, and the order of the keys in each span; empty if they are in order."""
    if len(x) == 1:
        keys = np.ascontiguousarray(x[0])
    else:
        keys = np.zeros(x.shape[1])
        kernels().z_order(np.ascontiguousarray(x), keys)
    if kernels().is_sorted(keys):
        return keys, _NONE
    if spans[0, 2] == len(keys):
        return keys, keys.argsort()
    order = np.empty(len(keys), dtype=np.int64)
    for first, count in dict(spans[:, ::2].tolist()).items():
        order[first : first + count] = keys[first : first + count].argsort()
    return keys, order
