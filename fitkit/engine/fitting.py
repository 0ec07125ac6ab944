"""One fit: pose the problems, run the solver, and mark its work."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache, partial
from math import isfinite
from typing import Any, Literal

import numpy as np

from fitkit.arrays import Array
from fitkit.core.batch import Batch
from fitkit.core.curve import Curve
from fitkit.core.joint import MOST_WALKED_WHOLE
from fitkit.core.model import Model
from fitkit.core.objective import Objective
from fitkit.core.posing import problems_of
from fitkit.core.problem import Problem, Solution
from fitkit.core.responses import from_responses
from fitkit.core.solver import Solver
from fitkit.data.arrays import from_arrays
from fitkit.data.columns import EXTRAS, WEIGHINGS, Data
from fitkit.engine.contest import hold_contest, open_options
from fitkit.engine.joint_search import solve_by_blocks
from fitkit.engine.resolving import (
    ModelLike,
    SolverLike,
    default_for,
    default_solver,
    resolve_model,
    resolve_solver,
)
from fitkit.engine.result import Fit
from fitkit.errors import FitError, FitWarning, counted, listing, named_rows, suggest
from fitkit.formula import Formula, parse, substitute
from fitkit.inference.estimate import Estimate
from fitkit.inference.fit_warnings import doubts
from fitkit.inference.infinite_minimum import infinite_minimum
from fitkit.inference.level_variances import weighted_by_level
from fitkit.inference.measured import lowest, refined
from fitkit.inference.nuisance import calibration
from fitkit.inference.rivals import told, with_rivals
from fitkit.inference.separation import allowing_for, separation
from fitkit.options import OptionError, checked_seed


class Unsuitable(FitError):
    """The model does not suit the data, or the solver the problem. In a grid this is a skipped row."""


def fit(
    model: ModelLike,
    x: Any,
    y: Any,
    solver: SolverLike = "auto",
    sigma: Any = None,
    weights: Any = None,
    missing: Literal["error", "drop"] = "error",
    seed: int = 0,
    **model_options: Any,
) -> Fit:
    """Fit a model to data.

    model: a name, a formula, a mapping as in YAML, a function f(x, a, b, ...), or `fitkit.model(...)`.
        "auto" chooses one, as `fitkit fit FILE` does.
    x: one column, a rows-by-columns array, or a mapping or data frame of named columns.
    solver: a name, or a mapping with its options.
    sigma: each point's known standard deviation; errors are then not rescaled by the scatter.
    weights: relative weights, in proportion to 1/variance.
    missing: "drop" leaves out rows with a missing value.
    model_options: params, loss, noise, derived, label, and the model's own; also the further
        columns trials, exposure, censored and sigma_x, and the matrix covariance.
    """
    columns = further_columns(model_options) if model_options else {}
    if (defaults := open_options(model, model_options)) is not None:
        data = from_arrays(x, y, sigma, weights, missing, **columns)
        model, model_options = chosen_for([data], defaults, resolve_solver(solver), checked_seed(seed)), {}
    prepared = (
        model if isinstance(model, Model) and not model_options else resolve_model(model, model_options)
    )
    if prepared.responses:
        data = from_responses(x, y, missing, further_columns({"sigma": sigma, "weights": weights}) | columns)
    else:
        data = from_arrays(x, y, sigma, weights, missing, **columns)
    result = fit_data(prepared, data, resolve_solver(solver), checked_seed(seed))
    for message in result.warnings:
        warnings.warn(message, FitWarning, stacklevel=2)
    return result


def chosen_for(
    curves: Sequence[Data],
    defaults: Mapping[str, Any],
    solver: Solver | None,
    seed: int,
    needed: Sequence[str] = (),
) -> Model:
    """The model that `auto` stands for."""
    outcome = hold_contest(curves, defaults, partial(fit_data, solver=solver, seed=seed), seed, needed=needed)
    winner = outcome.standings[0]
    return resolve_model(winner.options | {"label": defaults.get("label") or winner.label})


def further_columns(options: dict[str, Any]) -> dict[str, Any]:
    """Takes the arguments that hold columns out of `options`."""
    found = {role: options.pop(role) for role in (*WEIGHINGS, *EXTRAS, "covariance") if role in options}
    return {role: column for role, column in found.items() if column is not None}


def model(model: ModelLike, **model_options: Any) -> Model:
    """Validate and prepare a model once, to use in many fits."""
    return resolve_model(model, model_options)


def fit_data(
    model: Model, data: Data, solver: Solver | None = None, seed: int = 0, record: bool = False
) -> Fit:
    """Fit validated data. `solver` None is `auto`, and `record` keeps the solver's path."""
    problems = pose(model, data, seed)
    fit = fit_posed(model, problems, solver, seed, record)
    if not model.responses or data.level_sigma or not model.has_responses_in(problems[0].data):
        return fit
    return with_each_variance(fit, lambda data: pose(model, data, seed)[0], solver, record)


def with_each_variance(
    fit: Fit,
    posed: Callable[[Data], Problem],
    solver: Solver | None,
    record: bool,
    known: Sequence[bool] = (),
) -> Fit:
    """`fit` again, if the levels of the last predictor need variances of their own."""
    model, seed = fit.model, fit.seed

    def again(data: Data, values: Array) -> Estimate:
        problem = posed(data).replace(start=values)
        local = solver if solver and solver.is_local else Refitter(model, seed).local_solver(problem)
        return fit_posed(model, [problem], local, seed).estimate

    asked = model.objective if model.responses else fit.estimate.objective
    is_open = asked.is_auto or not asked.squared.is_plain  # only `normal` says that one variance serves
    if not isfinite(fit.cost) or (found := weighted_by_level(fit.estimate, again, is_open, known)) is None:
        return fit
    return fit_posed(model, [posed(found[0]).replace(start=found[1])], solver, seed, record)


def fit_posed(
    model: Model, problems: list[Problem], solver: Solver | None, seed: int, record: bool = False
) -> Fit:
    chosen = solver or default_solver(model, problems[-1])
    for problem in problems:
        if refusal := chosen.refusal(problem):
            raise Unsuitable(refusal)
    refit = Refitter(model, seed, () if model.depends_on_y else [problem.curve for problem in problems])

    def solve(candidates: Sequence[Problem]) -> list[Solution]:
        if record:
            for candidate in candidates:
                candidate.work.history = []
        return _run(chosen, candidates)

    if len(problems) == 1:
        whole = problems[0]
        pilot = whole.points.pilot(whole)
        problem, near = calibration(whole.replace(data=whole.data.take(pilot[0])) if pilot else whole, refit)
        finished = None if near is None or solver or record else _finished(problem, near, refit)
        solution = finished or solve([problem])[0]
        if pilot:
            problem = problem.with_block(pilot[1], data=whole.data, start=problem.expand(solution.values))
            solution = solution._replace(values=refit.nearby(problem).values)
        if problem.extension and not (solver and solver.is_local):
            solution = lowest(problem, solution, refit)
        return conclude(model, chosen, *refined(problem, solution, refit), refit)

    from fitkit.selection.candidates import choose

    choice = choose(problems, model.criterion, solve, refit, chosen.is_local)
    return conclude(model, chosen, choice.problem, choice.solution, refit, choice.details, choice.warnings)


def _finished(problem: Problem, near: Solution, refit: "Refitter") -> Solution | None:
    """The minimum beside `near`, if a local solver reaches it."""
    rest = problem.replace(start=problem.expand(near.values))
    solution = refit.nearby(rest)._replace(details=near.details)
    problem.evaluations += rest.evaluations
    return solution if problem.check(solution).converged else None


def pose(model: Model, data: Data, seed: int, shared: int = 0, curves: Sequence[Curve] = ()) -> list[Problem]:
    """A problem for each of the model's candidates. Other data help to determine `shared` parameters."""
    data = model.view_of(data) if data.levels or model.grouping else data
    if data.levels and len(data.levels) > data.is_complex and not model.takes_categories:
        raise Unsuitable(
            f"{model.name} takes only numbers, but {next(iter(data.levels))!r} is a category. "
            "Fit a curve for each level (`by`, or fit_many), or use a model that takes categories."
        )
    if data.is_complex and not model.takes_complex:
        raise Unsuitable(f"{model.name} cannot fit a complex y. Write a formula with 1j, or a function.")
    try:
        problems = problems_of(model, curves or model.candidates(data), data)
    except OptionError:
        raise
    except FitError as error:
        raise Unsuitable(str(error)) from error.__cause__
    objective = problems[0].objective
    if shared and problems[0].extension:
        raise Unsuitable(f"Parameters cannot be shared in a fit with {problems[0].extension}.")
    problems = [problem.replace(seed=seed) for problem in problems] if seed else problems
    # A searched position that the points leave open is reported as undetermined.
    shared += len(problems[0].layout.priors)
    if len(problems[0].free) - shared - problems[0].curve.searched > data.n:
        raise Unsuitable(
            f"The model has {counted(len(problems[0].free), 'free parameter')}, "
            f"but the data have only {counted(data.n, 'point')}."
        )
    noise = problems[0].objective.noise
    if not noise.is_additive and data.has_sigma:
        raise FitError(f"sigma and noise: {noise.name} both say how the points scatter. Give one of them.")
    noise.check(data)
    if not objective.link.is_identity and not (data.y > 0).any() and not noise.is_discrete:
        raise FitError(
            f"link: {objective.link.name} makes a positive curve, but no {data.y_name} is positive."
        )
    return problems


_RUNGS = ("design", "residuals", "cost")
"""What a general solver needs. It is never given a problem that has no free value."""


def _run(solver: Solver, problems: Sequence[Problem]) -> list[Solution]:
    if len(problems) > 1:
        if all(len(problem.free) for problem in problems) or solver.needs not in _RUNGS:
            return solver.solve_candidates(problems)
        movable = [problem for problem in problems if len(problem.free)]
        found = iter(_run(solver, movable) if movable else ())
        return [next(found) if len(problem.free) else Solution(np.empty(0)) for problem in problems]
    problem = problems[0]
    if not len(problem.free) and solver.needs in _RUNGS:
        return [Solution(np.empty(0))]
    is_short_walk = solver.is_local and problem.layout.all_started and len(problem.free) <= MOST_WALKED_WHOLE
    if problem.curve.has_blocks and problem.kind != "joint" and not is_short_walk:
        return [_by_blocks(solver, problem)]
    try:
        return [solver.solve(problem)]
    except FitError:
        raise
    except (ValueError, ArithmeticError):
        if solver.is_local:
            _require_finite(problem, problem.start)
        raise


def _by_blocks(solver: Solver, problem: Problem) -> Solution:
    refit, objective = Refitter(Model(), problem.seed), problem.objective
    if objective.loss.is_smooth and not problem.links_points:
        return solve_by_blocks(problem, refit, solver.is_local)
    # A corner of the cost, or a correlation across blocks, defeats elimination, which only leads near.
    plain = objective.squared if problem.has_blocks else Objective(noise=objective.noise, link=objective.link)
    near = solve_by_blocks(problem.plain(objective=plain), refit, solver.is_local).values
    return refit.local_solver(problem).solve(problem.replace(start=problem.expand(near)))


def _require_finite(problem: Problem, values: Array) -> None:
    undefined = ~np.isfinite(problem.residuals(values)[: problem.data.n])
    if not np.isfinite(problem.cost(values)):
        curve, rows = problem.curve, problem.data.row_numbers[undefined].tolist()
        parameters = curve.report(problem.expand(values))[0]
        at = listing([f"{name}={value:.6g}" for name, value in zip(curve.names, parameters)])
        where = f" in data {named_rows(rows)}" if rows else ""
        sign = "" if problem.keeps_linear else ", or of a sign that the noise model forbids,"
        raise FitError(
            f"The model is undefined or too large{sign}{where} at {at or 'its fixed values'}. "
            "Check the formula, or give starts or bounds under params at which it is finite."
        )


def conclude(
    model: Model,
    solver: Solver,
    problem: Problem,
    solution: Solution,
    refit: "Refitter",
    details: Mapping[str, Any] | None = None,
    remarks: Sequence[str] = (),
) -> Fit:
    """Judge a solution and make it a Fit. A solver's word alone never makes it converged."""
    evaluations, history = problem.evaluations, problem.history
    values = np.array(solution.values, dtype=np.float64)
    if values.shape != problem.free.shape:
        raise FitError(f"{solver.name} returned values of shape {values.shape}, not {problem.free.shape}.")
    solution = Solution(values, *solution[1:])
    if solution.curve is not None:
        problem = problem.replace(curve=solution.curve, objective=solution.objective)
    if answers := with_rivals(problem, values, refit):
        solution = solution._replace(values=answers[0])
    verdict = problem.check(solution)
    if not isfinite(verdict.cost) and solver.needs in ("residuals", "cost"):
        _require_finite(problem, problem.start)
    estimate = Estimate(problem, solution, verdict, derived_of(model, problem.curve))
    if len(answers) > 1 and not separation(estimate):  # values that run off can change places
        warning, rivals = told(estimate, answers)
        details, remarks = {**(details or {}), "rivals": rivals}, [*remarks, warning]
    return fit_of(model, solver.name, estimate, solution, refit, evaluations, history, details, remarks)


def fit_of(
    model: Model,
    solver: str,
    estimate: Estimate,
    solution: Solution,
    refit: "Refitter",
    evaluations: int,
    history: list[tuple[int, float, Array]] | None = None,
    details: Mapping[str, Any] | None = None,
    remarks: Sequence[str] = (),
) -> Fit:
    problem, verdict = estimate.problem, estimate.verdict
    reason, at_infinity = None, None
    if separated := separation(estimate):
        at_infinity, estimate = separated.warning, allowing_for(estimate, separated)
    elif endless := infinite_minimum(estimate, refit):
        at_infinity, details = endless.warning, {**(details or {}), "limits": endless.limits}
        estimate = Estimate(problem, solution, verdict, estimate.derived)
        estimate.unsettled = tuple(map(problem.curve.names.index, endless.limits))
    if not problem.curve.pointwise:
        with np.errstate(all="ignore"):
            _ = estimate.grid  # now, so that a later change to what the curve reads is noticed
    found = [*doubts(estimate), *solution.warnings, *remarks]
    if at_infinity:
        found.insert(0, at_infinity)
    if not verdict.converged and at_infinity:
        reason = at_infinity
    elif not verdict.converged:
        reason = "; ".join(filter(None, [solution.message, verdict.reason]))
        found.insert(0, f"{solver} did not converge: {reason}. Do not trust these values.")
    found += problem.curve.warnings(estimate.values, problem.data)
    if absent := [name for name in model.options.derived if name not in estimate.derived]:
        size = listing([f"{key}: {value}" for key, value in problem.curve.candidate.items()])
        found.append(
            f"The best fit ({size}) lacks a parameter that derived needs for {listing(absent)}, "
            "which is left out. To have it, set a larger number."
        )
    return Fit(
        model=model,
        solver=solver,
        seed=problem.seed,
        status="converged" if verdict.converged else "not_converged",
        reason=reason,
        warnings=tuple(found),
        evaluations=evaluations,
        estimate=estimate,
        refit=refit,
        _path=history,
        _solver_details={**solution.details, **details} if details else dict(solution.details),
    )


def derived_of(model: Model, curve: Curve) -> Mapping[str, Formula]:
    """The curve's own derived quantities, then the user's, each as a formula in the parameters alone."""
    if not model.options.derived:
        return curve.derived
    asked: dict[str, str] = {}
    absent: set[str] = set()
    for name, text in model.options.derived.items():
        if any(used in absent or curve.lacks(used) for used in _names_in(text)):
            absent.add(name)
        else:
            asked[name] = text
    return _derived(tuple(asked.items()), curve.names, tuple(curve.derived.items()))


@lru_cache(maxsize=256)
def _names_in(text: str) -> tuple[str, ...]:
    return parse(text).names


@lru_cache(maxsize=256)
def _derived(
    asked: tuple[tuple[str, str], ...], names: tuple[str, ...], own: tuple[tuple[str, Formula], ...]
) -> dict[str, Formula]:
    formulas = dict(own)
    for name, text in asked:
        if name in names:
            raise OptionError(f"derived: {name!r} is already a parameter.", ("derived", name))
        known = [*names, *formulas]
        formula = parse(text, declared=known)
        for used in formula.names:
            if used not in known:
                message = f"derived: {name} uses {used!r}, which is not a parameter. {suggest(used, known)}"
                raise OptionError(message, ("derived", name))
        root = substitute(formula.root, {earlier: formulas[earlier].root for earlier in formulas})
        formulas[name] = Formula(text, root, names)
    return formulas


_FEW_BOUNDED = 24
"""With no more values, direct refits take less time than loading the compiled solver."""


class Refitter:
    """The `Refit` that inference is given. `curves` are kept where they did not come from y."""

    def __init__(self, model: Model, seed: int, curves: Sequence[Curve] = ()) -> None:
        self.model, self.seed, self.curves = model, seed, curves

    def local_solver(self, problem: Problem) -> Solver:
        solver = default_solver(self.model, problem)
        if problem.kind == "joint":
            return default_for("refit") or solver
        if solver.needs in ("residuals", "cost") and not solver.is_local:
            return default_for("refit") or solver
        return solver

    def nearby(self, problem: Problem) -> Solution:
        return _run(self.local_solver(problem), [problem])[0]

    def batch(self, batch: Batch) -> tuple[Array, Array]:
        problem = batch.problem
        solver = self.local_solver(problem)
        # Where held values differ, a linear problem's members share no factor; compiled code is quicker.
        are_unlike = batch.y is problem.data.y or not problem.layout.all_free
        # A direct solver would find anew which bounds hold, and the starts nearly tell.
        has_many_bounds = problem.layout.bounded and len(problem.free) > _FEW_BOUNDED
        if solver.needs == "design" and (has_many_bounds or (are_unlike and problem.program() is not None)):
            solver = default_for("refit") or solver
        return solver.solve_batch(batch)

    def search(self, problems: Sequence[Problem]) -> list[Solution]:
        return _run(default_solver(self.model, problems[-1]), problems)

    def accepts(self, estimate: Estimate, options: Mapping[str, Any]) -> bool:
        if options.items() <= estimate.objective.saved().items():
            return False
        try:
            changed = self.model.with_options(options)
            pose(
                changed,
                estimate.data,
                self.seed,
                len(estimate.values) * (not estimate.stands_alone),
                [estimate.curve],
            )
        except FitError:
            return False
        return True

    def anew(self, data: Data) -> Estimate:
        return fit_posed(
            self.model, pose(self.model, data, self.seed, curves=self.curves), None, self.seed, False
        ).estimate
