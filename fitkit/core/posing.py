"""From a model's curves to problems that hold all that the user knows of the parameters and the data."""

from collections.abc import Sequence

from fitkit.core.curve import Curve
from fitkit.core.model import Model
from fitkit.core.parameters import matching
from fitkit.core.problem import Problem
from fitkit.core.ties import tied
from fitkit.data.columns import Data
from fitkit.errors import FitError, listing
from fitkit.options import OptionError


def problems_of(model: Model, curves: Sequence[Curve], data: Data) -> list[Problem]:
    """A problem for each of a model's candidates."""
    for key in model.options.params:
        if "*" in key and not any(matching(key, curve.names) for curve in curves):
            message = f"params: {key!r} matches none of the parameters, {listing(curves[-1].names, 12)}."
            raise OptionError(message, ("params", key))
    return [problem_of(model, curve, data) for curve in curves]


def problem_of(model: Model, curve: Curve, data: Data) -> Problem:
    problem = model.problem(curve, data)
    if problem.layout.ties:
        problem = _general(model, problem, "ties (equals)").replace(curve=tied(curve, problem.layout.ties))
    return problem


def _general(model: Model, problem: Problem, asked: str) -> Problem:
    general = problem.as_general()
    if general is None:
        raise FitError(f"{model.name} cannot honour {asked} in its own search. Write the curve as a formula.")
    return general
