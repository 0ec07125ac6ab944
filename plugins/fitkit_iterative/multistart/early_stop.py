"""Descend first: a start's own minimum is the answer if it leaves only noise."""

from collections.abc import Callable
from functools import lru_cache
from itertools import combinations
from math import pi
from typing import NamedTuple

import numpy as np

from fitkit.formula import Node, Op, evaluate, gradient
from fitkit.plugin import Array, FormulaCurve, Problem, Solution, is_only_noise_left
from fitkit_iterative.multistart.equivalents import phase_slopes
from fitkit_iterative.multistart.forms import names_in
from fitkit_iterative.multistart.plan import Role, plan_for


def is_settled(problem: Problem, solution: Solution) -> bool:
    return is_only_noise_left(problem, solution.values) and problem.check(solution).converged


def may_have_turned(problem: Problem, values: Array) -> bool:
    """Whether the descent may have ended at a mirror image, another period or another order of the terms."""
    curve, every = problem.curve, problem.expand(values)
    ended, began = every.tolist(), problem.layout.given.tolist()
    if not isinstance(curve, FormulaCurve):
        turned = problem.free[values * problem.start < 0].tolist()
        return any(_is_mirrored(problem, every, some) for some in {tuple(turned), *zip(turned)} if some)
    signed, phases, pairs = symmetries(curve, problem.free.tobytes())
    for index in signed:
        if (ended[index] < 0) != (began[index] < 0):
            return True
    for index, slope in phases:
        if abs((ended[index] - began[index]) * slope(ended)) > pi / 2:
            return True
    return bool(pairs) and any(
        (ended[one] < ended[other]) != (began[one] <= began[other]) for one, other in pairs
    )


def _is_mirrored(problem: Problem, every: Array, turned: tuple[int, ...]) -> bool:
    fitted, mirrored = problem.heights(every), every.copy()
    mirrored[list(turned)] *= -1
    problem.evaluations += 1
    return bool(
        np.abs(problem.curve.predict(problem.data.x, mirrored) - fitted).max() <= 1e-9 * np.ptp(fitted)
    )


class _Symmetries(NamedTuple):
    signed: list[int]
    """The nonlinear values that are no shifts, such as widths, and the amplitudes of waves."""
    phases: list[tuple[int, Callable[[list[float]], float]]]
    """Each phase, and what gives the radians for a unit of it."""
    pairs: list[tuple[int, int]]
    """The leading values of terms that might change places."""


@lru_cache(maxsize=256)
def symmetries(curve: FormulaCurve, packed: bytes) -> _Symmetries:
    names, root = curve.names, curve.formula.root
    free = tuple(names[index] for index in np.frombuffer(packed, dtype=np.int64))
    plan = plan_for(root, free, tuple(curve.predictors.items()))
    phases = [
        (index, _as_function(slope, names))
        for index, slope in phase_slopes(root, names, tuple(curve.predictors))
    ]
    shifts = {step.name for step in plan.steps if step.role is Role.POSITION} | {
        names[at] for at, _ in phases
    }
    pairs = [(one[0], other[0]) for one, other in combinations(plan.parts, 2) if len(one) == len(other)]
    angles = {names[index] for index, _ in phases}
    columns = zip(plan.linear, gradient(root, plan.linear))
    amplitudes = [name for name, column in columns if angles & names_in(column)]
    return _Symmetries(
        [names.index(name) for name in (*plan.nonlinear, *amplitudes) if name not in shifts],
        phases,
        [(names.index(one), names.index(other)) for one, other in pairs],
    )


def _as_function(node: Node, names: tuple[str, ...]) -> Callable[[list[float]], float]:
    if node.op is Op.CONSTANT:
        return lambda _: node.value
    return lambda values: float(evaluate([node], dict(zip(names, np.array(values))))[0])
