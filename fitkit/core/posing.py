"""From a model's curves to problems that hold all that the user knows of the parameters and the data."""

from collections.abc import Sequence

import numpy as np

from fitkit.core.censoring import Censoring
from fitkit.core.covariance import AR1, KNOWN
from fitkit.core.curve import Curve
from fitkit.core.model import Model
from fitkit.core.objective import Objective
from fitkit.core.orthogonal import Orthogonal
from fitkit.core.parameters import matching, params_by_name
from fitkit.core.priors import Priors
from fitkit.core.problem import Problem
from fitkit.core.ties import tied
from fitkit.data.columns import Data
from fitkit.errors import FitError, listing
from fitkit.options import OptionError

_MEASUREMENTS: dict[str, type[Censoring | Orthogonal]] = {kind.name: kind for kind in (Censoring, Orthogonal)}


def problems_of(model: Model, curves: Sequence[Curve], data: Data) -> list[Problem]:
    """A problem for each of a model's candidates."""
    for key in model.options.params:
        if "*" in key and not any(matching(key, curve.names) for curve in curves):
            message = f"params: {key!r} matches none of the parameters, {listing(curves[-1].names, 12)}."
            raise OptionError(message, ("params", key))
    objective = model.objective_for(data)
    if isinstance(objective.covariance, AR1):
        objective.covariance.series(data)  # refuses points that have no order
    problems = [problem_of(model, curve, data, objective) for curve in curves]
    if len(problems) > 1 and (asked := problems[-1].objective.extension):
        raise FitError(f"With {asked}, {model.name} cannot choose its size from the data. Give it.")
    if objective.loss.is_worst_case:
        if len(problems) > 1:
            raise FitError(f"With loss: {objective.loss.name}, {model.name} cannot choose its size. Give it.")
        if not objective.noise.is_additive or objective.covariance.parameter_count:
            raise FitError(f"loss: {objective.loss.name} cannot go with noise: {objective.noise.name}.")
    return problems


def problem_of(model: Model, curve: Curve, data: Data, objective: Objective | None = None) -> Problem:
    """`objective` is the model's own by default."""
    problem = model.problem(curve, data)
    objective = objective or model.objective
    if objective is not model.objective:
        problem = problem.replace(objective=objective)
    if problem.layout.ties:
        problem = _general(model, problem, "ties (equals)").replace(curve=tied(curve, problem.layout.ties))
    if data.is_complex:
        if not objective.squared.is_plain:
            raise FitError(
                f"A complex y cannot go with noise: {objective.noise.name}. Give sigma or weights."
            )
        problem = problem.replace(objective=objective._replace(is_auto=False))
    if data.extras or data.correlations:
        problem = _as_measured(model, problem)
    return _with_priors(model, problem) if problem.layout.has_priors else problem


def _general(model: Model, problem: Problem, asked: str) -> Problem:
    general = problem.as_general()
    if general is None:
        raise FitError(f"{model.name} cannot honour {asked} in its own search. Write the curve as a formula.")
    return general


def _as_measured(model: Model, problem: Problem) -> Problem:
    data, objective = problem.data, problem.objective
    roles = [role for role, column in (data.extras or {}).items() if np.count_nonzero(column)]
    roles += ["covariance"] * bool(data.correlations)
    if not roles:
        return problem
    if len(roles) > 1:
        raise FitError(f"`{roles[0]}` and `{roles[1]}` cannot be used in one fit.")
    if not objective.is_plain:
        other = (
            f"link: {objective.link.name}"
            if objective.noise.is_additive and not objective.link.is_identity
            else f"noise: {objective.noise.name}"
        )
        other = f"loss: {objective.loss.name}" if objective.loss.is_robust else other
        raise FitError(f"`{roles[0]}` needs normal noise and the squared loss, so it cannot go with {other}.")
    problem = _general(model, problem, f"`{roles[0]}`")
    if data.correlations:
        return problem.replace(objective=Objective(covariance=KNOWN))
    return problem.replace(objective=Objective(measurement=_MEASUREMENTS[roles[0]].of(problem)))


def _with_priors(model: Model, problem: Problem) -> Problem:
    problem, objective, names = _general(model, problem, "a prior"), problem.objective, problem.curve.names
    is_known = objective.scale_is_known(problem.data)
    if not objective.loss.is_smooth:
        raise FitError(f"A prior cannot go with the {objective.loss.name} loss. Use loss: huber.")
    if not is_known and problem.data.n <= len(problem.free):
        raise FitError("A prior is weighed against the scatter, which needs more points. Or give sigma.")
    given = params_by_name(model.options.params, names).items()
    places, means, deviations = map(
        np.array,
        zip(*((names.index(name), one.prior.mean, one.prior.sd) for name, one in given if one.prior)),
    )
    priors = Priors(places, means, deviations, not is_known, float(is_known), len(places) * is_known)
    return problem.replace(objective=objective._replace(priors=priors, is_auto=False))
