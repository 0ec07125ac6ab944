"""Solve and judge a batch of curves at once, on all cores, from their own starts or from each other's."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

import numpy as np

from fitkit.arrays import Array, Mask
from fitkit.core.batch import Batch
from fitkit.core.convergence import BatchVerdict, judge_batch
from fitkit.core.early_stop import leaves_only_noise
from fitkit.core.problem import Problem
from fitkit.core.solver import Solver
from fitkit.engine.borrowing import shaping_values

Result = TypeVar("Result")
_POINTS_IN_A_TASK = 50_000


def core_count() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _on_all_cores(work: Callable[[Batch], Result], batch: Batch, threads: int | None) -> list[Result]:
    """In parts that are worth a thread's while. They do not depend on the number of threads."""
    size = max(1, int(_POINTS_IN_A_TASK / batch.spans[:, 2].mean()))
    parts = [batch.take(slice(start, start + size)) for start in range(0, len(batch), size)]
    workers = min(threads or core_count(), len(parts))
    if workers <= 1:
        return list(map(work, parts))
    with ThreadPoolExecutor(workers) as pool:
        return list(pool.map(work, parts))


def solve_together(batch: Batch, solver: Solver, threads: int | None) -> tuple[Array, BatchVerdict]:
    """A row of all the curve's values for each member, and the verdicts."""

    def solve(part: Batch) -> tuple[Any, ...]:
        values = solver.solve_batch(part)[0]
        return values, *judge_batch(part.take(slice(None), values))

    parts = _on_all_cores(solve, batch, threads if solver.batches_in_parallel else 1)
    values, *verdicts = map(np.concatenate, zip(*parts))
    return values, BatchVerdict(*verdicts)


def solve_from_neighbours(
    batch: Batch, starts: Array, solver: Solver, threads: int | None
) -> tuple[Array, BatchVerdict]:
    """Only a minimum that leaves only noise counts as one. The other members try each further start."""
    count, size, values = len(batch), len(batch.problem.free), batch.values.copy()
    best = BatchVerdict(
        np.full(count, np.inf), np.zeros((count, size, size)), np.zeros(count), np.zeros(count, bool)
    )
    shaping = shaping_values(batch.problem) or []
    for start in starts:
        waiting = np.flatnonzero(~best.is_minimum)
        if not len(waiting):
            break
        reached, found = solve_together(
            batch.take(waiting, np.tile(start, (len(waiting), 1))), solver, threads
        )
        lower = found.costs < best.costs[waiting] * (1 + 1e-9)
        for kept, new in zip((values, *best[:3]), (reached, *found[:3])):
            kept[waiting[lower]] = new[lower]
        hopeful = waiting[lower & found.is_minimum & _is_as_natural(reached[:, shaping], start[shaping])]
        hopeful = hopeful[_is_conventional(batch.problem, values[hopeful])]
        if len(hopeful):
            passes = _on_all_cores(leaves_only_noise, batch.take(hopeful, values[hopeful]), threads)
            best.is_minimum[hopeful] = np.concatenate(passes)
    return values, best


def _is_as_natural(values: Array, start: Array) -> Mask:
    """No width has changed sign, and no two like parts have changed places."""
    same_order = (np.argsort(values, axis=1) == np.argsort(start)).all(axis=1)
    return np.asarray(same_order & (np.sign(values) == np.sign(start)).all(axis=1))


def _is_conventional(problem: Problem, values: Array) -> Mask:
    """Whether a search would report these values, and not others that draw the same curve."""
    curve = problem.curve
    if not curve.is_ordered or problem.layout.started.any():
        return np.ones(len(values), dtype=bool)
    return np.array([curve.conventional(row).tolist() == row.tolist() for row in values], dtype=bool)
