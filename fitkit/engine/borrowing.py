"""Start curves from the solutions of others, and tell which then need no search of their own."""

import numpy as np

from fitkit.arrays import Array, Mask
from fitkit.engine.batching import Solved, in_tasks, judge_together, on_all_cores, solve_together
from fitkit.formula import Op, in_order
from fitkit.plugin import Batch, Curve, FormulaCurve, Problem, Solver

_BOWL_REACH = 6.0  # standard errors
_LEAST_EXPLAINED = 0.6


def solve_from_neighbours(batch: Batch, starts: Array, solver: Solver, threads: int | None) -> Solved:
    """Only members whose minimum is beyond doubt are `clean`. The rest try each further start."""
    count, size = len(batch), len(batch.problem.free)
    costs, roots = np.full(count, np.inf), np.zeros((count, size, size))
    best = Solved(batch.values.copy(), costs, roots, np.zeros(count), np.zeros(count, bool))
    shaping = _shaping(batch.problem)
    for start in starts:
        waiting = np.flatnonzero(~best.clean)
        if not len(waiting):
            break
        found = solve_together(batch.take(waiting, np.tile(start, (len(waiting), 1))), solver, threads)
        lower = found.costs < best.costs[waiting] * (1 + 1e-9)
        improved = waiting[lower]
        best.values[improved], best.costs[improved] = found.values[lower], found.costs[lower]
        best.roots[improved], best.roundings[improved] = found.roots[lower], found.roundings[lower]
        hopeful = waiting[lower & found.clean & _is_as_natural(found.values[:, shaping], start[shaping])]
        hopeful = hopeful[_is_conventional(batch.problem, best.values[hopeful])]
        if len(hopeful):
            best.clean[hopeful] = _beyond_doubt(
                batch.take(hopeful, best.values[hopeful]), best.costs[hopeful], best.roots[hopeful], threads
            )
    return best


def can_borrow(problem: Problem) -> bool:
    """Only a search tells apart the aliases of a wave, or the minima that a kink has between the points."""
    curve = problem.curve
    if not isinstance(curve, FormulaCurve) or not curve.smooth or problem.program() is None:
        return False
    waves = [node for node in in_order([curve.formula.root]) if node.op in (Op.SIN, Op.COS, Op.TAN)]
    return {node.name for node in in_order(waves)}.isdisjoint(curve.names[index] for index in problem.free)


def _shaping(problem: Problem) -> list[int]:
    """The free parameters that do not enter linearly."""
    return [index for index in problem.free.tolist() if not problem.curve.linear_in(np.array([index]))]


def _is_as_natural(values: Array, start: Array) -> Mask:
    """No width has changed sign, and no two like parts have changed places."""
    same_order = (np.argsort(values, axis=1) == np.argsort(start)).all(axis=1)
    return np.asarray(same_order & (np.sign(values) == np.sign(start)).all(axis=1))


def _is_conventional(problem: Problem, values: Array) -> Mask:
    """Whether a search would report these values, and not others that draw the same curve."""
    curve = problem.curve
    if type(curve).conventional is Curve.conventional or problem.layout.started.any():
        return np.ones(len(values), dtype=bool)
    return np.array([curve.conventional(row).tolist() == row.tolist() for row in values], dtype=bool)


def _beyond_doubt(batch: Batch, costs: Array, roots: Array, threads: int | None) -> Mask:
    """A better minimum would have to explain something that this one leaves over, or move a loose part."""

    def check(members: slice) -> Mask:
        part = batch.take(members)
        with np.errstate(all="ignore"):
            return _leaves_only_noise(part, costs[members]) & _sits_in_a_bowl(
                part, costs[members], roots[members]
            )

    return np.concatenate(on_all_cores(check, in_tasks(batch), threads))


def _leaves_only_noise(batch: Batch, costs: Array) -> Mask:
    """The curve explains most of the data, and neighbouring residuals are no more alike than by chance."""
    problem, counts = batch.problem, batch.spans[:, 2]
    firsts = np.cumsum(counts) - counts
    owner = np.repeat(np.arange(len(batch)), counts)
    within = np.arange(counts.sum()) - firsts[owner]
    x, in_y = batch.x[:, batch.spans[owner, 0] + within], batch.spans[owner, 1] + within
    y, weights = batch.y[in_y], batch.root_weights[in_y] if len(batch.root_weights) else np.ones(len(in_y))
    residuals = (y - problem.curve.predict(x, batch.values.T[:, owner])) * weights

    def total(terms: Array) -> Array:
        return np.add.reduceat(terms, firsts)

    squares = total(residuals**2)
    spread = total(((y - (total(y * weights**2) / total(weights**2))[owner]) * weights) ** 2)
    passes = (squares <= (1 - _LEAST_EXPLAINED) * spread) & (spread > 1e-24 * total((y * weights) ** 2))
    for column in x:
        is_sorted = (np.diff(column) >= 0)[within[1:] > 0].all()
        ordered = residuals if is_sorted else residuals[np.lexsort((column, owner))]
        alike = total(ordered * np.roll(ordered, 1) * (within > 0))
        passes &= (alike <= 3 * squares / np.sqrt(counts)) | (squares <= 1e-24 * spread)
    return np.asarray(passes)


def _sits_in_a_bowl(batch: Batch, costs: Array, roots: Array) -> Mask:
    """The cost keeps rising far out in every direction, as it does not for a part that fits only noise."""
    problem = batch.problem
    dof = batch.spans[:, 2] - len(problem.free)
    variance = costs / dof
    passes = dof >= 3
    for direction in np.moveaxis(roots, 2, 0):
        for side in (-1, 1):
            values = batch.values.copy()
            values[:, problem.free] += side * _BOWL_REACH * np.sqrt(variance)[:, None] * direction
            rise = judge_together(batch.take(slice(None), values)).costs - costs
            passes &= rise >= 0.4 * _BOWL_REACH**2 * variance
    return np.asarray(passes)
