"""Solve and judge a batch of curves at once, on all cores."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from fitkit.arrays import Array
from fitkit.core.batch import Batch
from fitkit.core.batch_evaluators import BatchVerdict, judge_batch
from fitkit.core.solver import Solver

_POINTS_IN_A_TASK = 50_000


def core_count() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def on_all_cores(work: Callable[[Batch], tuple[Any, ...]], batch: Batch, threads: int | None) -> list[Any]:
    """Join the arrays that `work` gives for parts of a batch. The parts do not depend on `threads`."""
    size = max(1, int(_POINTS_IN_A_TASK / batch.spans[:, 2].mean()))
    parts = [batch.take(slice(start, start + size)) for start in range(0, len(batch), size)]
    workers = min(threads or core_count(), len(parts))
    if workers <= 1:
        return list(map(np.concatenate, zip(*map(work, parts))))
    with ThreadPoolExecutor(workers) as pool:
        return list(map(np.concatenate, zip(*pool.map(work, parts))))


def solve_together(batch: Batch, solver: Solver, threads: int | None) -> tuple[Array, BatchVerdict]:
    """A row of all the curve's values for each member, and the verdicts."""

    def solve(part: Batch) -> tuple[Any, ...]:
        values = solver.solve_batch(part)[0]
        return values, *judge_batch(part.take(slice(None), values))

    values, *verdicts = on_all_cores(solve, batch, threads if solver.batches_in_parallel else 1)
    return values, BatchVerdict(*verdicts)
