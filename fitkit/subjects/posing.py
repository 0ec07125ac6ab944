"""What cannot go with subjects."""

import numpy as np

from fitkit.core.model import Model
from fitkit.core.problem import Problem
from fitkit.errors import FitError
from fitkit.subjects.effects import named_effects


def refusal_by(name: str) -> FitError:
    return FitError(
        f"{name} does not take `subject`. Linear models, formulas, named curves, functions and ode do."
    )


def require_suited(model: Model, problems: list[Problem], stands_alone: bool) -> None:
    """`problems` are those of the pooled fit."""
    problem, options = problems[0], model.options
    curve, data, objective = problem.curve, problem.data, problem.objective
    if not curve.names or curve.searched or curve.hidden_parameters or problem.obstacle():
        raise refusal_by(model.name)
    if len(problems) > 1:
        raise FitError(f"With `subject`, {model.name} cannot choose its size from the data. Give it.")
    others = {
        f"loss: {objective.loss.name}": objective.loss.is_robust,
        f"noise: {objective.noise.name}": objective.covariance.parameter_count,
        "`covariance`": data.correlations,
        problem.points.name: problem.points.name and not problem.points.imputes,
        "a prior": problem.priors,
        "a complex y": data.is_complex,
        "several responses": model.stated_parts(data) is not None and len(data.part_labels) > 1,
    }
    if other := next((name for name, is_there in others.items() if is_there), None):
        raise FitError(f"`subject` cannot go with {other}.")
    codes = data.subject_codes
    if stands_alone and not np.ptp(codes):
        raise FitError(
            f"{data.subject_name!r} holds only one subject, {data.subjects[codes[0]]!r}, so nothing shows "
            "how subjects differ. Leave `subject` out."
        )
    if options.random != "auto":
        named_effects(options.random, options.correlated, problem)
