"""Start curves from the solutions of others, and tell which then need no search of their own."""

import numpy as np

from fitkit.arrays import Array, Mask
from fitkit.engine.batching import Solved, in_tasks, on_all_cores, solve_together
from fitkit.plugin import Batch, Curve, Problem, Solver, beyond_doubt, shaping_values


def solve_from_neighbours(batch: Batch, starts: Array, solver: Solver, threads: int | None) -> Solved:
    """Only members whose minimum is beyond doubt are `clean`. The rest try each further start."""
    count, size = len(batch), len(batch.problem.free)
    costs, roots = np.full(count, np.inf), np.zeros((count, size, size))
    best = Solved(batch.values.copy(), costs, roots, np.zeros(count), np.zeros(count, bool))
    shaping = shaping_values(batch.problem) or []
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
            best.clean[hopeful] = _beyond_doubt(batch.take(hopeful, best.values[hopeful]), threads)
    return best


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


def _beyond_doubt(batch: Batch, threads: int | None) -> Mask:
    return np.concatenate(on_all_cores(beyond_doubt, map(batch.take, in_tasks(batch)), threads))
