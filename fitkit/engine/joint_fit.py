"""Several curves as one Fit: different models for different data, or all the curves of a batch."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from fitkit.core.curve import Curve
from fitkit.core.joint_curve import stacked
from fitkit.core.model import Model, ModelOptions
from fitkit.core.objective import Objective
from fitkit.core.parameters import constrained_names, matching, params_by_name
from fitkit.core.posing import problem_of
from fitkit.core.problem import Problem, Solution
from fitkit.data.arrays import from_arrays, named_columns
from fitkit.data.columns import Data
from fitkit.engine.fitting import (
    Refitter,
    Unsuitable,
    conclude,
    fit_posed,
    further_columns,
    pose,
    with_each_variance,
)
from fitkit.engine.joint_model import JointModel
from fitkit.engine.resolving import SolverLike, default_solver, resolve_model, resolve_solver
from fitkit.engine.result import Fit
from fitkit.errors import FitError, FitWarning, listing, suggest
from fitkit.inference.level_variances import level_details, on_one_scale
from fitkit.options import OptionError, checked_seed

MOST_PARAMETERS = 5000
"""The covariance of a joint fit is held whole."""
_UNCONSTRAINED = -1e300
_OBJECTIVE_OPTIONS = {"loss", "noise", "ordered_by"}


def fit_joint(
    parts: Mapping[str, Mapping[str, Any]], solver: SolverLike = "auto", seed: int = 0, **options: Any
) -> Fit:
    """Fit different models to different data. A name that two parts use is one parameter.

    parts: for each label, the arguments of `fitkit.fit`: model, x, y, and any of sigma, weights and the rest.
    options: params, derived, loss, noise, ordered_by and label, for the whole.
    """
    if not (
        isinstance(parts, Mapping) and parts and all(isinstance(part, Mapping) for part in parts.values())
    ):
        raise FitError('fit_joint takes a mapping such as {"cold": {"model": ..., "x": ..., "y": ...}, ...}.')
    whole = ModelOptions.parse(options, "fit_joint")
    common: dict[str, Any] = {key: value for key, value in options.items() if key in _OBJECTIVE_OPTIONS}
    models, datas = {}, []
    for label, part in parts.items():
        try:
            models[str(label)], data = _part({**common, **part})
            datas.append(data)
        except FitError as error:
            raise FitError(f"{label}: {error}") from None
    # A column of one part is no parameter of another, unless `params` says so.
    columns = tuple(name for data in datas for name in (*data.names, data.y_name) if name not in whole.params)
    known = [
        _curve_of(label, model, _beside(data, columns)).names
        for (label, model), data in zip(models.items(), datas)
    ]
    names = list(dict.fromkeys(name for own in known for name in own))
    for key in whole.params:
        if not matching(key, names):
            raise OptionError(f"params names {key!r}, which no part has. {suggest(key, names)}")
    given = params_by_name(whole.params, names)
    ties = {name: one for name, one in given.items() if one.equals is not None}
    shared = {name for name in names if sum(name in own for own in known) > 1}
    linked = shared | {*constrained_names(ties, names)}
    for (label, model), data, own in zip(models.items(), datas, known):
        params = {name: given[name] for name in own if name in given and name not in ties}
        model = resolve_model(model, {"params": model.options.params | params})
        models[label] = with_values_of_their_own(model, data, [name for name in own if name in linked])
    joint = JointModel(models, None, whole.model_copy(update={"params": ties}))
    result = _with_each_variance(joint, datas, resolve_solver(solver), checked_seed(seed))
    for message in result.warnings:
        warnings.warn(message, FitWarning, stacklevel=2)
    return result


def _part(given: dict[str, Any]) -> tuple[Model, Data]:
    if absent := [key for key in ("model", "x", "y") if key not in given]:
        raise FitError(f"it needs {listing(absent)}.")
    x, y, columns = given.pop("x"), given.pop("y"), further_columns(given)
    if named_columns(y) is not None:
        raise FitError("y must be one column. Give each response a part of its own.")
    data = from_arrays(x, y, missing=given.pop("missing", "error"), **columns)
    return resolve_model(given.pop("model"), given), data


def _beside(data: Data, columns: Sequence[str]) -> Data:
    return replace(data, other_columns=tuple(name for name in columns if name not in data.names))


def _curve_of(label: str, model: Model, data: Data) -> Curve:
    try:
        return joinable(pose(model, data, 0, shared=MOST_PARAMETERS)).curve
    except FitError as error:
        raise FitError(f"{label}: {error}") from None


def joinable(problems: Sequence[Problem]) -> Problem:
    if len(problems) > 1:
        raise Unsuitable(
            "Parameters can be shared only when the model's size is given, not chosen from the data."
        )
    if asked := problems[0].extension:
        raise Unsuitable(f"Curves with {asked} cannot be joined.")
    if obstacle := problems[0].obstacle():
        raise Unsuitable(f"Curves of this model cannot be joined: {obstacle}.")
    return problems[0]


def _stacked(datas: Sequence[Data], labels: Sequence[str], by: str) -> tuple[Data, list[list[int]]]:
    if any(data.correlations or data.is_complex for data in datas):
        raise FitError("Curves with a `covariance` or a complex y cannot be made one fit.")
    return stacked(datas, labels, by)


def with_values_of_their_own(model: Model, data: Data, shared: Sequence[str]) -> Model:
    """A curve may solve in coordinates of its own, but keeps a bounded parameter as it is; so bound these."""
    curve = model.candidates(data)[0]
    if curve.report(np.ones(len(curve.names)))[1] is None:
        return model
    known = params_by_name(model.options.params, curve.names)
    params = {name: one.model_dump(exclude_none=True) for name, one in known.items()}
    for name in shared:
        params[name] = {
            "min": max(curve.bounds.get(name, (-np.inf,))[0], _UNCONSTRAINED),
            **params.get(name, {}),
        }
    return resolve_model(model, {"params": params})


def _with_each_variance(model: JointModel, datas: list[Data], solver: Any, seed: int) -> Fit:
    labels = list(model.parts)
    objective = _one_objective([part.objective_for(data) for part, data in zip(model.parts.values(), datas)])
    curves = [_curve_of(*each) for each in zip(labels, model.parts.values(), datas)]

    data, predictors = _stacked(datas, labels, "part")
    problem = problem_of(model, model.joined(curves, predictors), data).replace(objective=objective)
    if len(problem.free) > data.n:
        raise Unsuitable(f"The parts have {len(problem.free)} free parameters, but only {data.n} points.")
    problem, known = problem.replace(seed=seed), [objective.scale_is_known(data) for data in datas]
    fit = fit_posed(model, [problem], solver, seed)
    fit = with_each_variance(fit, lambda weighted: problem.replace(data=weighted), solver, False, known)
    if fit.data.level_sigma:
        vars(fit)["_solver_details"] |= level_details(fit.data, "part", known)
    return fit


def _one_objective(objectives: Sequence[Objective]) -> Objective:
    if len(kinds := {f"{one.noise.name} noise with the {one.loss.name} loss" for one in objectives}) > 1:
        raise FitError(
            f"Curves that are fitted as one need the same noise and loss, not {listing(sorted(kinds))}."
        )
    if len(links := {one.link.name for one in objectives}) > 1:
        raise FitError(
            f"Curves that are fitted as one need the same link, not {listing(sorted(links))}. "
            "A formula has none, so write each part as a formula for its mean."
        )
    return typical_objective(objectives)


def typical_objective(objectives: Sequence[Objective]) -> Objective:
    """One set of nuisance values for all the curves."""
    first = objectives[0]
    if not first.has_nuisance or all(one is first for one in objectives):
        return first
    nuisance = {
        name: float(np.median([one.noise.nuisance[name] for one in objectives]))
        for name in first.noise.nuisance
    }
    return first._replace(
        loss=replace(first.loss, scale=float(np.median([one.loss.scale for one in objectives]))),
        noise=first.noise.with_nuisance(nuisance),
        covariance=first.covariance.typical_of([one.covariance for one in objectives]),
    )


def as_one(fits: Mapping[str, Fit], derived: Mapping[str, str], by: str = "curve") -> Fit:
    """The fits of a batch, by label. Those that failed are left out."""
    kept = {label: fit for label, fit in fits.items() if fit.n}
    if not kept:
        raise FitError("None of the curves could be fitted.")
    first, estimates = next(iter(kept.values())), [fit.estimate for fit in kept.values()]
    if (count := sum(len(one.values) for one in estimates)) > MOST_PARAMETERS:
        raise FitError(
            f"As one fit the curves have {count:,} parameters; the limit is {MOST_PARAMETERS:,}. "
            "Each curve's own fit has its errors and intervals, and fitkit.compare takes the whole batch."
        )
    for estimate in estimates:
        joinable([estimate.problem])
    shared, objective = first.details.get("shared", []), _one_objective([one.objective for one in estimates])
    own = first.model.options
    options = ModelOptions.parse(
        {"derived": dict(derived), "label": first.label, **own.model_dump(include=_OBJECTIVE_OPTIONS)},
        "joint",
    )
    model = JointModel(dict.fromkeys(kept, first.model), shared, options)
    datas = on_one_scale([one.data for one in estimates], [one.variance for one in estimates])
    data, predictors = _stacked(datas, list(kept), by)
    curve = model.joined([one.curve for one in estimates], predictors)
    values = np.empty(len(curve.names))
    for estimate, places in zip(estimates, curve.places):
        values[places] = estimate.values
    problem, refit = (
        problem_of(model, curve, data).replace(objective=objective),
        Refitter(model, first.seed, [curve]),
    )
    problem, solution = (
        problem.replace(seed=first.seed),
        Solution(values[problem.free], details={"shared": shared, "curves": len(kept)}),
    )
    if objective.has_nuisance and not shared:  # each curve had nuisance values of its own
        solution = solution._replace(values=refit.nearby(problem.replace(start=values)).values)
    remarks = [
        f"Left out {listing(lost)}, which could not be fitted."
        for lost in [[label for label in fits if label not in kept]]
        if lost
    ]
    return conclude(model, default_solver(model, problem), problem, solution, refit, remarks=remarks)
