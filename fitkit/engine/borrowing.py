"""For which models a batch may start its curves from each other's solutions."""

from functools import lru_cache

import numpy as np

from fitkit.core.formula_curve import FormulaCurve
from fitkit.core.problem import Problem
from fitkit.formula import WAVES, gradient, in_order


def shaping_values(problem: Problem) -> list[int] | None:
    """The free values that do not enter linearly; None if each curve needs its own search.

    Only a search tells apart the aliases of a wave, the minima that a kink has between the points, or
    the ways in which several terms can share a shape among them, which the residuals hardly show.
    """
    if not isinstance(problem.curve, FormulaCurve) or problem.objective.links_points:
        return None
    return _shaping(problem.curve, problem.free.tobytes())


@lru_cache(maxsize=256)
def _shaping(curve: FormulaCurve, packed: bytes) -> list[int] | None:
    free = np.frombuffer(packed, dtype=np.int64).tolist()
    waves = [node for node in in_order([curve.formula.root]) if node.op in WAVES]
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
