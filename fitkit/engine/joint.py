"""Fit curves together, as the blocks of one problem in which equal names are one parameter."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from fitkit.core.joint import Block, JointProblem, SolveBatch
from fitkit.core.model import Model
from fitkit.core.objective import Objective
from fitkit.core.parameters import params_by_name
from fitkit.core.problem import Problem, Solution
from fitkit.core.solver import Solver
from fitkit.data.columns import Data
from fitkit.engine.batch import fit_group
from fitkit.engine.fits import Fits
from fitkit.engine.fitting import Refitter, Unsuitable, derived_of, fit_of, pose
from fitkit.engine.joint_search import JointSearch
from fitkit.engine.resolving import default_solver, resolve_model
from fitkit.engine.result import Fit, NoFit
from fitkit.errors import FitError, suggest
from fitkit.inference.joint import SolvedJoint
from fitkit.options import OptionError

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
    typical, objective = (
        np.median(table, axis=0),
        _typical_objective([fit.estimate.objective for fit in known]),
    )
    members, names, costs_alone = [], [], []
    for position, problem in problems.items():
        own = separate[position]
        start = typical if isinstance(own, NoFit) else np.array(list(own.params.values()))
        member = problem.replace(objective=objective, start=problem.curve.values_for(start))
        members.append(member)
        names.append([name if name in shared else f"{name}[{position + 1}]" for name in problem.curve.names])
        costs_alone.append(own.cost if objective.is_plain and own.n else member.cost(member.start))
    refit = Refitter(model, seed)
    is_global = solver is None or not (solver.is_local or solver.needs == "design")
    joint = _joined(
        members, names, shared, refit.batch if solver is None or is_global else solver.solve_batch
    )
    starts = [joint.best.values, joint.best.values.copy()]
    for member, index in joint.blocks:
        starts[1][index[member.free]] = member.curve.values_for(typical)[member.free]
    started = next(iter(problems.values())).layout.started
    search = JointSearch(joint, starts, np.array(costs_alone), refit, is_global, started)
    with np.errstate(all="ignore"):
        common = search.best_from(table[:, [members[0].curve.names.index(name) for name in shared]])

    solved = SolvedJoint(joint, common, [derived_of(model, members[0].curve)] * len(members))
    solver = solver or default_solver(model, members[0])
    solution = Solution(
        common, details={"shared": shared, "joint_cost": joint.cost(common), "curves": len(members)}
    )
    for position, estimate in zip(problems, solved.estimates):
        fits[position] = fit_of(model, solver.name, estimate, solution, refit, joint.sweeps[0])
    return Fits(len(datas), fits)


def _joined(
    problems: Sequence[Problem], names: Sequence[Sequence[str]], common: Sequence[str], solve: SolveBatch
) -> JointProblem:
    """`names` has the joint name of each value of each problem. The `common` ones come first."""
    places = {name: place for place, name in enumerate(common)}
    blocks = [
        Block(problem, np.array([places.setdefault(name, len(places)) for name in own]))
        for problem, own in zip(problems, names)
    ]
    start = np.empty(len(places))
    for problem, index in blocks:
        start[index] = problem.expand(problem.start)
    return JointProblem(blocks, tuple(places), np.arange(len(common)), start, solve)


def _typical_objective(objectives: Sequence[Objective]) -> Objective:
    """One set of nuisance values for all the curves."""
    loss, noise, whitening, is_auto, link = objectives[0]
    if not objectives[0].has_nuisance:
        return objectives[0]
    nuisance = {
        name: float(np.median([one.noise.nuisance[name] for one in objectives])) for name in noise.nuisance
    }
    return Objective(
        replace(loss, scale=float(np.median([one.loss.scale for one in objectives]))),
        noise.with_nuisance(nuisance),
        replace(whitening, correlation=float(np.mean([one.whitening.correlation for one in objectives]))),
        is_auto,
        link,
    )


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
        params = {
            name: one.model_dump(exclude_none=True)
            for name, one in params_by_name(model.options.params, curve.names).items()
        }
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
    if not problem.objective.loss.is_smooth:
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
    fit = fit_group(model, [Data(datas[0].names, x, y, levels=datas[0].levels)], None, seed)[0]
    return [] if isinstance(fit, NoFit) else [fit]
