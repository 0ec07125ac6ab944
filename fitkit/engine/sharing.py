"""Fit curves together with parameters in common, in time linear in the number of curves.

For given shared values each curve's own parameters are a small fit of their own. What those fits
leave of the shared columns of each Jacobian is a problem in the shared values alone.
"""

from collections.abc import Sequence

import numpy as np

from fitkit.arrays import Array
from fitkit.engine.fits import Fits
from fitkit.engine.fitting import Refitter, Unsuitable, derived_of, fit_of, pose
from fitkit.engine.grouping import fit_group
from fitkit.engine.resolving import default_for, default_solver, resolve_model
from fitkit.engine.result import Fit, NoFit
from fitkit.errors import FitError, suggest
from fitkit.inference.pooling import SharedProblem, pooled_estimates
from fitkit.options import OptionError
from fitkit.plugin import Data, Model, Problem, Solution, Solver

_FAR = 1e300


def fit_shared(
    model: Model,
    datas: Sequence[Data | FitError],
    shared: Sequence[str],
    solver: Solver | None = None,
    seed: int = 0,
) -> Fits:
    """A Fit for each data set, all with the same value of each parameter in `shared`."""
    shared = list(dict.fromkeys(shared))
    separate = fit_group(model, datas, None, seed, threads=1)
    model = _with_shared_as_values(model, datas, shared, seed)
    name = solver.name if solver else "auto"
    fits: dict[int, Fit] = {}
    problems: dict[int, Problem] = {}
    for position, data in enumerate(datas):
        try:
            if isinstance(data, FitError):
                raise FitError(str(data))
            problems[position] = _pose(model, data, shared, solver, seed)
        except OptionError:
            raise
        except FitError as error:
            fits[position] = NoFit(
                model, name, "skipped" if isinstance(error, Unsuitable) else "failed", str(error)
            )
    known = [separate[position] for position in problems if not isinstance(separate[position], NoFit)]
    if not known:
        reason = "No curve could be fitted on its own, which a fit with shared parameters starts from."
        return Fits(
            len(datas), fits | {position: NoFit(model, name, "failed", reason) for position in problems}
        )

    table = np.array([list(fit.params.values()) for fit in known])
    typical = np.median(table, axis=0)
    objective = known[0].estimate.objective._replace(
        scale=float(np.median([fit.estimate.objective.scale for fit in known])),
        correlation=float(np.mean([fit.estimate.objective.correlation for fit in known])),
    )
    members = []
    for position, problem in list(problems.items()):
        own = separate[position]
        start = typical if isinstance(own, NoFit) else np.array(list(own.params.values()))
        members.append(problem.replace(objective=objective, start=problem.curve.values_for(start)))
    common = [members[0].curve.names.index(parameter) for parameter in shared]
    refit = Refitter(model, seed)
    is_global = solver is None or not (solver.is_local or solver.needs == "design")
    inner = refit.batch if solver is None or is_global else solver.solve_batch
    joint = SharedProblem(members, common, inner)
    values = _solve(joint, table[:, common], refit if is_global else None)

    solver = solver or default_solver(model, members[0])
    for position, estimate in zip(
        problems, pooled_estimates(joint, values, derived_of(model, members[0].curve))
    ):
        details = {"shared": shared, "joint_cost": joint.cost(values), "curves": len(members)}
        fits[position] = fit_of(
            model, solver.name, estimate, Solution(values, details=details), refit, joint.rounds
        )
    return Fits(len(datas), fits)


def _with_shared_as_values(
    model: Model, datas: Sequence[Data | FitError], shared: list[str], seed: int
) -> Model:
    """A curve may solve in coordinates of its own, but keeps a bounded parameter as it is; so bound these."""
    for data in datas:
        try:
            curve = model.candidates(data)[0] if isinstance(data, Data) else None
        except FitError:
            continue
        if curve is None:
            continue
        for name in shared:
            if name not in curve.names:
                message = (
                    f"shared names {name!r}, which the model does not have. {suggest(name, curve.names)}"
                )
                raise OptionError(message, ("shared",))
        if curve.report(np.ones(len(curve.names)))[1] is None:
            break
        params = {name: known.model_dump(exclude_none=True) for name, known in model.options.params.items()}
        for name in shared:
            params[name] = {"min": curve.bounds.get(name, (-_FAR,))[0], **params.get(name, {})}
            params[name]["min"] = max(params[name]["min"], -_FAR)
        return resolve_model(model, {"params": params})
    return model


def _pose(model: Model, data: Data, shared: list[str], solver: Solver | None, seed: int) -> Problem:
    problems = pose(model, data, seed, shared=len(shared))
    problem = problems[0]
    if len(problems) > 1:
        raise Unsuitable(
            "Parameters can be shared only when the model's size is given, not chosen from the data."
        )
    if problem.objective.loss == "absolute":
        raise Unsuitable("Parameters cannot be shared under the absolute loss. Use loss: huber.")
    if obstacle := problem.obstacle():
        raise Unsuitable(f"Parameters cannot be shared in this model: {obstacle}.")
    for name in shared:
        if problem.curve.names.index(name) not in problem.free:
            raise OptionError(
                f"{name} is fixed, so it is the same for all curves without being shared.", ("shared",)
            )
    if solver and (refusal := solver.refusal(problem)):
        raise Unsuitable(refusal)
    return problem


def _solve(joint: SharedProblem, separate: Array, searcher: Refitter | None) -> Array:
    """Descend from the most promising of the separate fits' values."""
    outer = default_for("refit")
    assert outer is not None
    starts = np.unique(np.quantile(separate, [0.5, 0.25, 0.75, 0.0, 1.0], axis=0, method="nearest"), axis=0)
    if searcher is None and joint.members[0].layout.all_started:
        starts = np.quantile(separate, [0.5], axis=0)
    values = min(starts, key=joint.cost_from_scratch)
    joint.cost_from_scratch(values)
    for _ in range(4):
        values = outer.solve(joint.replace(start=values)).values
        if searcher is None or not joint.search_members(values, searcher.search):
            break
    return np.asarray(values)
