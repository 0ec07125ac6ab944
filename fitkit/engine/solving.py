"""From posed problems to a solution: the nuisance values, the solver, and the ways to fit again."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from fitkit.arrays import Array
from fitkit.core.batch import Batch
from fitkit.core.curve import Curve
from fitkit.core.elimination import is_worth_eliminating
from fitkit.core.model import Model
from fitkit.core.problem import Problem, Solution
from fitkit.core.solver import GENERAL_NEEDS, Solver
from fitkit.core.splitting import split
from fitkit.data.columns import Data
from fitkit.engine.block_search import BlockDescent, search_by_blocks
from fitkit.engine.posing import Unsuitable, derived_of, pose
from fitkit.engine.resolving import default_for, default_solver
from fitkit.errors import FitError, listing, named_rows
from fitkit.inference.estimate import Estimate
from fitkit.inference.nuisance import calibration, with_part_variances
from fitkit.lazy import FrozenDict

_FEW_BOUNDED = 24
"""With no more values, direct refits take less time than loading the compiled solver."""


class Solved(NamedTuple):
    """What a solver claims. It has not been judged yet."""

    solver: Solver
    problem: Problem
    solution: Solution
    refit: "Refitter"
    details: Mapping[str, Any] = FrozenDict()
    warnings: Sequence[str] = ()


def solve(
    model: Model, problems: list[Problem], solver: Solver | None, seed: int, record: bool = False
) -> Solved:
    """`solver` None is `auto`, and `record` keeps the solver's path."""
    solved = _solve(model, problems, solver, seed, record)
    if not problems[0].data.parts:
        return solved
    weighted, values = with_part_variances(model, solved.problem, solved.solution.values, solved.refit)
    if weighted is solved.problem:
        return solved
    again = problems[0].replace(data=weighted.data, blocks=weighted.blocks, start=weighted.expand(values))
    return _solve(model, [again], solver, seed, record)


def _solve(model: Model, problems: list[Problem], solver: Solver | None, seed: int, record: bool) -> Solved:
    chosen = solver or default_solver(model, problems[-1])
    for problem in problems:
        if refusal := _refusal(solver, problem) if solver else chosen.refusal(problem):
            raise Unsuitable(refusal)
    refit = Refitter(model, seed, () if model.depends_on_y else [problem.curve for problem in problems])

    def run(candidates: Sequence[Problem]) -> list[Solution]:
        for candidate in candidates if record else ():
            candidate.work.history = []
        return refit.run(chosen, candidates)

    if len(problems) > 1:
        from fitkit.selection.candidates import choose

        def descend(problem: Problem) -> Solution:
            return refit.default_solver(problem).descend(problem) or default_for("refit").solve(problem)

        choice = choose(problems, model.criterion, run, refit, descend, chosen.is_local)
        return Solved(chosen, choice.problem, choice.solution, refit, choice.details, choice.warnings)

    whole = problems[0]
    pilot = whole.points.pilot(whole)
    problem, near = calibration(whole.replace(data=whole.data.take(pilot[0])) if pilot else whole, refit)
    finished = None if near is None or solver or record else _finished(problem, near, refit)
    solution = finished or run([problem])[0]
    if not problem.points.name:
        return Solved(chosen, problem, solution, refit)
    if pilot:
        problem = problem.with_block(pilot[1], data=whole.data, start=problem.expand(solution.values))
        solution = solution._replace(values=refit.nearby(problem).values)
    if not (solver and solver.is_local):
        solution = _lowest(problem, solution, refit)
    return Solved(chosen, *refined(problem, solution, refit), refit)


def _refusal(solver: Solver, problem: Problem) -> str | None:
    """Of a curve that has blocks, a solver need only take those."""
    if not (refusal := solver.refusal(problem)) or not problem.curve.has_blocks:
        return refusal
    return next(filter(None, (solver.refusal(group.problem) for group in split(problem).groups)), None)


def _finished(problem: Problem, near: Solution, refit: "Refitter") -> Solution | None:
    """The minimum beside `near`, if a local solver reaches it."""
    rest = problem.replace(start=problem.expand(near.values))
    solution = refit.nearby(rest)._replace(details=near.details)
    problem.evaluations += rest.evaluations
    is_sound = is_worth_eliminating(problem) or problem.check(solution).converged
    return solution if is_sound else None


def _lowest(problem: Problem, solution: Solution, refit: "Refitter") -> Solution:
    """The best of a solution and the other minima that its kind of points knows of."""
    with np.errstate(all="ignore"):
        for data in problem.points.other_minima(problem, solution.values):
            near = refit.search([problem.plain(data)])[0].values
            values = refit.nearby(problem.replace(start=problem.expand(near))).values
            if problem.cost(values) < (1 - 1e-9) * problem.cost(solution.values):
                solution = Solution(values)
    return solution


def refined(problem: Problem, solution: Solution, refit: "Refitter") -> tuple[Problem, Solution]:
    """Go on with ever more exact points, until they are exact enough at the solution."""
    while finer := problem.points.refined(problem, solution.values):
        problem = problem.with_block(finer, start=problem.expand(solution.values))
        solution = solution._replace(values=refit.nearby(problem).values)
    return problem, solution


def require_finite(problem: Problem, values: Array) -> None:
    undefined = ~np.isfinite(problem.residuals(values)[: problem.data.n])
    if not np.isfinite(problem.cost(values)):
        curve, rows = problem.curve, problem.data.row_numbers[undefined].tolist()
        parameters = curve.parameters_of(problem.expand(values))
        at = listing([f"{name}={value:.6g}" for name, value in zip(curve.names, parameters)])
        where = f" in data {named_rows(rows)}" if rows else ""
        sign = "" if problem.keeps_linear else ", or of a sign that the noise model forbids,"
        raise FitError(
            f"The model is undefined or too large{sign}{where} at {at or 'its fixed values'}. "
            "Check the formula, or give starts or bounds under params at which it is finite."
        )


class Refitter:
    """The `Refit` that inference is given. `curves` are kept where they did not come from y."""

    def __init__(self, model: Model, seed: int, curves: Sequence[Curve] = ()) -> None:
        self.model, self.seed, self.curves = model, seed, curves

    def default_solver(self, problem: Problem) -> Solver:
        return default_solver(self.model, problem)

    def local_solver(self, problem: Problem) -> Solver:
        if problem.curve.has_blocks and is_worth_eliminating(problem):
            return BlockDescent(self)
        solver = self.default_solver(problem)
        if problem.kind == "joint" or (solver.needs in ("residuals", "cost") and not solver.is_local):
            return default_for("refit")
        return solver

    def nearby(self, problem: Problem) -> Solution:
        return self._solved_by(self.local_solver(problem), problem)

    def batch(self, batch: Batch) -> tuple[Array, Array]:
        problem = batch.problem
        solver = self.local_solver(problem)
        # Where held values differ, a linear problem's members share no factor; compiled code is quicker.
        are_unlike = batch.y is problem.data.y or not problem.layout.all_free
        # A direct solver would find anew which bounds hold, and the starts nearly tell.
        has_many_bounds = problem.layout.bounded and len(problem.free) > _FEW_BOUNDED
        if solver.needs == "design" and (has_many_bounds or (are_unlike and problem.program() is not None)):
            solver = default_for("refit")
        return solver.solve_batch(batch)

    def search(self, problems: Sequence[Problem]) -> list[Solution]:
        return self.run(self.default_solver(problems[-1]), problems)

    def run(self, solver: Solver, problems: Sequence[Problem]) -> list[Solution]:
        """By any solver. A curve that has blocks is searched block by block."""
        if len(problems) > 1:
            if all(len(problem.free) for problem in problems) or solver.needs not in GENERAL_NEEDS:
                return solver.solve_candidates(problems)
            movable = [problem for problem in problems if len(problem.free)]
            found = iter(self.run(solver, movable) if movable else ())
            return [next(found) if len(problem.free) else Solution(np.empty(0)) for problem in problems]
        (problem,) = problems
        if problem.curve.has_blocks and len(problem.free):
            is_walk = solver.is_local and problem.layout.all_started and not is_worth_eliminating(problem)
            if not is_walk or solver.refusal(problem):
                return [search_by_blocks(problem, solver, self)]
        return [self._solved_by(solver, problem)]

    @staticmethod
    def _solved_by(solver: Solver, problem: Problem) -> Solution:
        if not len(problem.free) and solver.needs in GENERAL_NEEDS:
            return Solution(np.empty(0))
        try:
            return solver.solve(problem)
        except FitError:
            raise
        except (ValueError, ArithmeticError):
            if solver.is_local:
                require_finite(problem, problem.start)
            raise

    def accepts(self, estimate: Estimate, options: Mapping[str, Any]) -> bool:
        if options.items() <= estimate.objective.saved().items():
            return False
        try:
            changed = self.model.with_options(options)
            pose(changed, estimate.data, self.seed, [estimate.curve], stands_alone=estimate.stands_alone)
        except FitError:
            return False
        return True

    def anew(self, data: Data) -> Estimate:
        _, problem, solution, *_ = solve(
            self.model, pose(self.model, data, self.seed, self.curves), None, self.seed
        )
        if solution.curve is not None:
            problem = problem.replace(curve=solution.curve, objective=solution.objective)
        estimate = Estimate.at(problem, solution, derived_of(self.model, problem.curve))
        if not data.subjects:
            return estimate
        from fitkit.subjects.fitting import allowing_for_subjects

        return allowing_for_subjects(self.model.options, estimate, self)[0]
