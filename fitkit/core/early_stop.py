"""Whether a minimum that was reached from a start needs a search to confirm it."""

from functools import lru_cache

import numpy as np

from fitkit.arrays import Array, Mask
from fitkit.core.batch import Batch
from fitkit.core.evaluators import COMPILED
from fitkit.core.formula_curve import FormulaCurve
from fitkit.core.problem import Problem
from fitkit.formula import Op, gradient, in_order


def shaping_values(problem: Problem) -> list[int] | None:
    """The free values that do not enter linearly; None if no minimum of this problem is beyond doubt.

    Only a search tells apart the aliases of a wave, the minima that a kink has between the points, or
    the ways in which several terms can share a shape among them, which the residuals hardly show.
    """
    if not isinstance(problem.curve, FormulaCurve) or problem.objective.links_points:
        return None
    return _shaping(problem.curve, problem.free.tobytes())


@lru_cache(maxsize=256)
def _shaping(curve: FormulaCurve, packed: bytes) -> list[int] | None:
    free = np.frombuffer(packed, dtype=np.int64).tolist()
    waves = [node for node in in_order([curve.formula.root]) if node.op in (Op.SIN, Op.COS, Op.TAN)]
    if not curve.smooth or {node.name for node in in_order(waves)} & {curve.names[index] for index in free}:
        return None
    linear = [index for index in free if curve.linear_in(np.array([index]))]
    shaping = [index for index in free if index not in linear]
    return shaping if len(shaping) <= 2 and _is_one_shape(curve, linear) else None


def _is_one_shape(curve: FormulaCurve, linear: list[int]) -> bool:
    """Whether the linear values only stretch and shift one shape, as an amplitude and a baseline do."""
    slopes = gradient(curve.formula.root, [curve.names[index] for index in linear])
    if sum(any(node.name in curve.predictors for node in in_order([slope])) for slope in slopes) <= 1:
        return True
    # A top and a bottom both vary with x, yet make one shape; numbers tell that more simply than algebra.
    x = np.random.default_rng(0).uniform(0.5, 2, (max(curve.predictors.values()) + 1, 8))
    rows = curve.jacobian(x, np.linspace(0.7, 1.3, len(curve.names)), np.array(linear))
    if not np.isfinite(rows).all() or not np.ptp(rows, axis=1).all():
        return False
    steps = np.diff(rows) / np.ptp(rows, axis=1, keepdims=True)
    return bool(np.linalg.matrix_rank(steps, tol=1e-9) == 1)


def beyond_doubt(batch: Batch) -> Mask:
    """Whether each member's `values` leave only noise along every predictor, and are sharply determined."""
    passes = [COMPILED.examine(_in_order_of(batch, row), 5).measures[:, 4] for row in range(len(batch.x))]
    return np.asarray(np.all(passes, axis=0))


def is_beyond_doubt(problem: Problem, values: Array) -> bool:
    """The same for one problem, at some free values."""
    batch = Batch.of_one(problem, values)
    if len(batch.x) > 1 or not _is_sorted(batch.x[0]):
        return bool(beyond_doubt(batch)[0])
    examined = COMPILED.examine(batch, 5)
    problem.remember(values, examined)  # the engine's own test needs the same pass over the data
    return bool(examined.measures[0, 4])


def _is_sorted(column: Array) -> bool:
    return not np.count_nonzero(column[1:] < column[:-1])


def _in_order_of(batch: Batch, row: int) -> Batch:
    column = batch.x[row]
    if _is_sorted(column):
        return batch
    counts = batch.spans[:, 2]
    firsts = np.cumsum(counts) - counts
    owner = np.repeat(np.arange(len(batch)), counts)
    within = np.arange(len(owner)) - firsts[owner]
    within = within[np.lexsort((column[batch.spans[owner, 0] + within], owner))]
    x, in_y = batch.x.take(batch.spans[owner, 0] + within, axis=1), batch.spans[owner, 1] + within
    root_weights = batch.root_weights[in_y] if len(batch.root_weights) else batch.root_weights
    spans = np.column_stack([firsts, firsts, counts])
    return Batch(batch.problem, batch.values, np.ascontiguousarray(x), batch.y[in_y], root_weights, spans)
