"""Solve and judge a batch of curves at once, on all cores."""

import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from fitkit.arrays import Array, Mask
from fitkit.core.convergence import EXACT, PLAINLY_FULL_RANK, allowance, lost_in_rounding
from fitkit.plugin import Batch, Solver

Item = TypeVar("Item")
Result = TypeVar("Result")
_POINTS_IN_A_TASK = 50_000


@dataclass
class Solved:
    """Each array has a row for each member."""

    values: Array
    costs: Array
    roots: Array
    roundings: Array
    clean: Mask
    """A minimum inside the bounds and of full rank, by the test that `judge` makes for one fit."""


def core_count() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def on_all_cores(work: Callable[[Item], Result], items: Iterable[Item], threads: int | None) -> list[Result]:
    items = list(items)
    cores = core_count()
    workers = min(threads or cores, len(items))
    if workers <= 1:
        return list(map(work, items))
    with ThreadPoolExecutor(workers) as pool:
        return list(pool.map(work, items))


def in_tasks(batch: Batch) -> list[slice]:
    """Runs of members that are worth a thread's while. They do not depend on the number of threads."""
    size = max(1, int(_POINTS_IN_A_TASK / batch.spans[:, 2].mean()))
    return [slice(start, start + size) for start in range(0, len(batch), size)]


def can_judge_together(batch: Batch) -> bool:
    problem = batch.problem
    if problem.is_linear and problem.layout.all_free and batch.take(slice(1)).responses() is not None:
        return problem.design_in_blocks().cholesky is not None and batch.responses() is not None
    return problem.program() is not None


def solve_together(batch: Batch, solver: Solver, threads: int | None) -> Solved:
    def solve(members: slice) -> Solved:
        part = batch.take(members)
        return judge_together(part.take(slice(None), solver.solve_batch(part)[0]))

    # Only a solver with a batched form of its own does its work outside the interpreter's lock.
    is_batched = type(solver).solve_batch is not Solver.solve_batch
    parts = on_all_cores(solve, in_tasks(batch), threads if is_batched else 1)
    fields = zip(*[(part.values, part.costs, part.roots, part.roundings, part.clean) for part in parts])
    return Solved(*map(np.concatenate, fields))


def judge_together(batch: Batch) -> Solved:
    """Judge each member at its `values`."""
    problem = batch.problem
    free_values = batch.values[:, problem.free]
    with np.errstate(all="ignore"):
        roots, (costs, gains, sizes, inflations) = _measure(batch)
        allowed, rounding = allowance(costs, sizes, batch.spans[:, 2])
        clean = (gains <= allowed) & (allowed < np.inf) & (inflations < PLAINLY_FULL_RANK)
        clean &= ((problem.lower < free_values) & (free_values < problem.upper)).all(axis=1)
        if not problem.is_linear:
            exact = np.flatnonzero(costs <= EXACT * rounding)
            clean[exact] &= ~lost_in_rounding(free_values[exact], roots[exact], rounding[exact, None]).any(
                axis=1
            )
    return Solved(batch.values, np.where(costs < np.inf, costs, np.inf), roots, rounding, clean)


def _measure(batch: Batch) -> tuple[Array, Array]:
    problem = batch.problem
    responses = batch.responses() if problem.is_linear and problem.layout.all_free else None
    if responses is not None and (cholesky := problem.design_in_blocks().cholesky):
        matrix, targets = problem.design_in_blocks().for_responses(responses)
        residuals, lengths = batch.values @ matrix.T - targets, np.linalg.norm(matrix, axis=0)
        gains = ((residuals @ matrix @ cholesky[1]) ** 2).sum(axis=1)
        sizes = np.linalg.norm(targets, axis=1) + np.abs(batch.values) @ lengths
        roots = np.broadcast_to(cholesky[1], (len(batch), *cholesky[1].shape))
        return roots, np.array([(residuals**2).sum(axis=1), gains, sizes, np.ones(len(batch))])
    from fitkit.kernels import examine_batch

    program = problem.program()
    assert program is not None
    _, roots, measures = examine_batch(
        program, batch.values, problem.free, batch.x, batch.y, batch.root_weights, batch.spans
    )
    return roots, measures.T
