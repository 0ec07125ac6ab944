"""Fit curves together, as the blocks of one problem in which equal names are one parameter."""

from collections.abc import Mapping, Sequence
from contextlib import suppress

import numpy as np

from fitkit.core.joint import JointProblem
from fitkit.core.joint_curve import JointCurve, stacked
from fitkit.core.model import Model
from fitkit.core.problem import Part, Problem, Solution
from fitkit.core.solver import Solver
from fitkit.data.columns import Data
from fitkit.engine.batch import fit_group
from fitkit.engine.fits import Fits
from fitkit.engine.fitting import Refitter, Unsuitable, derived_of, fit_of, pose
from fitkit.engine.joint_fit import joinable, typical_objective, with_values_of_their_own
from fitkit.engine.joint_search import JointSearch
from fitkit.engine.resolving import default_solver, resolve_model
from fitkit.engine.result import Fit, NoFit
from fitkit.errors import FitError, suggest
from fitkit.formula import parse
from fitkit.inference.joint import SolvedJoint
from fitkit.inference.level_variances import on_one_scale
from fitkit.options import OptionError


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
    model = _sharing(model, datas, shared)
    datas = _with_own_variances(datas, separate) if model.responses else datas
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
        typical_objective([fit.estimate.objective for fit in known]),
    )
    members, names, costs_alone = [], [], []
    for position, problem in problems.items():
        own = separate[position]
        start = typical if isinstance(own, NoFit) else np.array(list(own.params.values()))
        member = problem.replace(objective=objective, start=problem.curve.values_for(start))
        members.append(member)
        names.append([name if name in shared else f"{name}[{position + 1}]" for name in problem.curve.names])
        is_same_cost = objective.is_plain and own.n and not member.data.level_sigma
        costs_alone.append(own.cost if is_same_cost else member.cost(member.start))
    refit = Refitter(model, seed)
    is_global = solver is None or not (solver.is_local or solver.needs == "design")
    labels = [str(position + 1) for position in problems]
    data, predictors = stacked([member.data for member in members], labels, "curve")
    curve = JointCurve([member.curve for member in members], labels, names, predictors)
    blocks, starts = list(map(Part, members, curve.places)), np.empty((2, len(curve.names)))
    for member, places in blocks:
        starts[:, places] = member.expand(member.start)
        starts[1, places[member.free]] = member.curve.values_for(typical)[member.free]
    places = np.array([curve.names.index(name) for name in shared])
    joint = JointProblem(
        blocks,
        curve,
        data,
        places,
        starts[0],
        refit.batch if solver is None or is_global else solver.solve_batch,
    )
    started = next(iter(problems.values())).layout.started
    search = JointSearch(joint, list(starts), np.array(costs_alone), refit, is_global, started)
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


def _with_own_variances(datas: Sequence[Data | FitError], separate: Fits) -> list[Data | FitError]:
    """The responses of each curve keep the weights that they got alone."""
    usable = {
        at: separate[at].data if separate[at].n else data
        for at, data in enumerate(datas)
        if isinstance(data, Data)
    }
    variances = [separate[at].estimate.variance if separate[at].dof >= 2 else np.nan for at in usable]
    weighted = dict(zip(usable, on_one_scale(list(usable.values()), variances)))
    return [weighted.get(at, data) for at, data in enumerate(datas)]


def joint_derived(derived: Mapping[str, str]) -> dict[str, str]:
    """The quantities that name curves, as ec50[B]/ec50[A] does."""
    across: dict[str, str] = {}
    for name, text in derived.items():
        if any(used in across or used.endswith("]") for used in parse(text).names):
            across[name] = text
    return across


def without_joint_derived(model: Model) -> tuple[Model, dict[str, str]]:
    """The model of each curve, and its `joint_derived`."""
    across = {} if model.grouping else joint_derived(model.options.derived)
    own = {name: text for name, text in model.options.derived.items() if name not in across}
    return resolve_model(model, {"derived": own}) if across else model, across


def _is_started(model: Model, datas: Sequence[Data | FitError], seed: int) -> bool:
    for data in datas:
        with suppress(FitError):
            if isinstance(data, Data):
                return pose(model, data, seed)[0].layout.all_started
    return False


def _sharing(model: Model, datas: Sequence[Data | FitError], shared: list[str]) -> Model:
    for data in datas:
        try:
            names = model.candidates(data)[0].names if isinstance(data, Data) else None
        except FitError:
            continue
        if names is None or not isinstance(data, Data):
            continue
        for name in shared:
            if name not in names:
                raise OptionError(
                    f"shared names {name!r}, which the model does not have. {suggest(name, names)}",
                    ("shared",),
                )
        return with_values_of_their_own(model, data, shared)
    return model


def _pose(model: Model, data: Data, shared: list[str], solver: Solver | None, seed: int) -> Problem:
    problem = joinable(pose(model, data, seed, shared=len(shared)))
    if not (loss := problem.objective.loss).is_smooth:
        raise Unsuitable(f"Parameters cannot be shared under the {loss.name} loss. Use loss: huber.")
    for name in shared:
        if problem.curve.names.index(name) not in problem.free:
            raise OptionError(f"{name} is fixed or tied, so it cannot be shared.", ("shared",))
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
