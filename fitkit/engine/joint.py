"""Fit curves together with parameters in common, in time linear in the number of curves.

For given shared values each curve's own parameters are a small fit of their own. What those fits
leave of the shared columns of each Jacobian is a problem in the shared values alone.
"""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from fitkit.arrays import Array
from fitkit.engine.batch import fit_group
from fitkit.engine.batching import judge_together
from fitkit.engine.fits import Fits
from fitkit.engine.fitting import Refitter, Unsuitable, derived_of, fit_of, pose
from fitkit.engine.joint_search import SharedSearch
from fitkit.engine.resolving import default_solver, resolve_model
from fitkit.engine.result import Fit, NoFit
from fitkit.errors import FitError, suggest
from fitkit.inference.joint import SharedProblem, pooled_estimates
from fitkit.options import OptionError
from fitkit.plugin import Data, Model, Problem, Solution, Solver, Verdict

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
    # With a start for everything, a local solver stays local from the first.
    stays_local = solver is not None and solver.is_local and _is_started(model, datas, seed)
    separate = fit_group(model, datas, solver if stays_local else None, seed, threads=1)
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
    known = known or _on_all_points(model, list(problems.values()), seed)
    if not known:
        reason = "The model could be fitted neither to any one curve nor to all their points together."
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
    alone = np.array([_cost_alone(member, separate[position]) for position, member in zip(problems, members)])
    typicals = np.array([member.curve.values_for(typical) for member in members])
    started = next(iter(problems.values())).layout.started
    with np.errstate(all="ignore"):
        values = SharedSearch(joint, typicals, alone, refit if is_global else None, started).best_from(table)

    solver = solver or default_solver(model, members[0])
    details = {"shared": shared, "joint_cost": joint.cost(values), "curves": len(members)}
    derived = derived_of(model, members[0].curve)
    for position, estimate in zip(
        problems, pooled_estimates(joint, values, derived, _plain_verdicts(joint, values))
    ):
        fits[position] = fit_of(
            model, solver.name, estimate, Solution(values, details=details), refit, joint.rounds
        )
    return Fits(len(datas), fits)


def _is_started(model: Model, datas: Sequence[Data | FitError], seed: int) -> bool:
    for data in datas:
        with suppress(FitError):
            if isinstance(data, Data):
                return pose(model, data, seed)[0].layout.all_started
    return False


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


def _on_all_points(model: Model, problems: Sequence[Problem], seed: int) -> list[Fit]:
    """One curve through all the points: a start for curves that are too short to be fitted alone."""
    datas = [problem.data for problem in problems]
    if not datas:
        return []
    x, y = np.hstack([data.x for data in datas]), np.concatenate([data.y for data in datas])
    fit = fit_group(model, [Data(datas[0].names, x, y)], None, seed)[0]
    return [] if isinstance(fit, NoFit) else [fit]


def _cost_alone(member: Problem, separate: Fit) -> float:
    is_known = member.objective.is_plain and not isinstance(separate, NoFit)
    return separate.cost if is_known else member.cost(member.start)


def _plain_verdicts(joint: SharedProblem, shared: Array) -> dict[int, Verdict]:
    """For the members whose own values are plainly at a minimum, judged together."""
    values, verdicts = joint.settled(shared).values, {}
    for members, batch in joint.batches:
        if len(joint.own) and batch.problem.program() is not None:
            solved = judge_together(batch.take(slice(None), values[members]))
            for at in np.flatnonzero(solved.clean).tolist():
                cost, rounding = float(solved.costs[at]), float(solved.roundings[at])
                verdicts[members[at]] = Verdict(True, cost, solved.roots[at], rounding=rounding)
    return verdicts
