"""Whether minima that were reached from another curve's values are in the form that a search reports."""

import numpy as np

from fitkit.formula import evaluate
from fitkit.plugin import Array, FormulaCurve, Mask, Problem
from fitkit_iterative.multistart.early_stop import symmetries
from fitkit_iterative.multistart.equivalents import phase_slopes
from fitkit_iterative.multistart.plan import Role, plan_for

_NEAR_FREQUENCY = 0.25
"""The share by which a frequency may move. A longer leap may have landed on an alias."""


def keeps_form(problem: Problem, curve: FormulaCurve, start: Array, values: Array) -> Mask:
    """No width has changed sign, no like terms have changed places, and no phase has made a turn."""
    names, root, given = curve.names, curve.formula.root, problem.layout.given
    signed, _, pairs = symmetries(curve, problem.free.tobytes())
    kept = ((values[:, signed] < 0) == (start[signed] < 0)).all(axis=1)
    for one, other in pairs:
        kept &= (values[:, one] < values[:, other]) == (start[one] <= start[other])
    for index, slope in phase_slopes(root, names, tuple(curve.predictors)):
        aim, reach = (0.0, np.pi) if np.isnan(given[index]) else (given[index], np.pi / 2)
        kept &= np.abs((values[:, index] - aim) * evaluate([slope], dict(zip(names, values.T)))[0]) <= reach
    free = tuple(names[index] for index in problem.free)
    for step in plan_for(root, free, tuple(curve.predictors.items())).steps:
        if step.role is Role.FREQUENCY:
            index = names.index(step.name)
            kept &= np.abs(values[:, index] - start[index]) <= _NEAR_FREQUENCY * abs(start[index])
    return np.asarray(kept)
