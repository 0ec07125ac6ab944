"""Direct least squares: the normal equations or QR, refined as far as the estimated error asks."""

from abc import abstractmethod

import numpy as np

from fitkit.plugin import Array, Batch, Problem, Solution, Solver
from fitkit.plugin.numerics import Design
from fitkit_linear.refinement import refine


class DirectSolver(Solver):
    needs = "design"
    handles_bounds = batches_in_parallel = True
    is_local = False

    @abstractmethod
    def factorize(self, design: Design) -> tuple[Array, Array, dict[str, str]]:
        """A first solution, the inverse of R, and what to tell the user about the method."""

    def solve(self, problem: Problem) -> Solution:
        solution = self._solve_unbounded(problem)
        if not problem.layout.bounded or _is_within(problem, solution.values):
            return solution
        values, sides = _solve_within_bounds(problem)
        if sides.all():
            return Solution(values, details=solution.details)
        # Now that it is known which bounds hold, the rest is an unbounded problem that can be refined.
        held = {int(problem.free[index]): values[index] for index in np.flatnonzero(sides)}
        rest = problem.replace(hold=held, start=problem.expand(values))
        refined = self._solve_unbounded(rest).values
        if _is_within(rest, refined):
            values[sides == 0] = refined
        return Solution(values, details=solution.details)

    def solve_batch(self, batch: Batch) -> tuple[Array, Array]:
        """Members that differ only in y share one factorisation."""
        problem, design = batch.problem, batch.problem.design_in_blocks()
        if problem.layout.bounded or not (
            problem.layout.all_free and batch.has_one_design and design.cholesky
        ):
            return super().solve_batch(batch)
        matrix, targets = design.for_responses(batch.responses())
        inverse = self.factorize(design)[1]
        values = targets @ matrix @ inverse @ inverse.T
        values += (targets - values @ matrix.T) @ matrix @ inverse @ inverse.T
        problem.evaluations += len(batch)
        return values, ((targets - values @ matrix.T) ** 2).sum(axis=1)

    def _solve_unbounded(self, problem: Problem) -> Solution:
        values, inverse, details = self.factorize(problem.design_in_blocks())
        values, remainder = refine(problem, values, inverse)
        problem.evaluations += 1
        return Solution(values, details=details, remainder=remainder)


class QR(DirectSolver):
    """Householder QR of the design matrix, refined. Slower than the normal equations, and never worse."""

    name = "qr"

    def factorize(self, design: Design) -> tuple[Array, Array, dict[str, str]]:
        inverse = design.qr_inverse
        return inverse @ design.qr[:-1, -1], inverse, {"method": "qr"}


class NormalEquation(QR):
    """Cholesky on the scaled normal equations, refined. It turns to QR where they would lose the answer."""

    name = "normal_equation"
    default_for = ("linear",)

    def factorize(self, design: Design) -> tuple[Array, Array, dict[str, str]]:
        if design.cholesky is None:
            values, inverse, details = super().factorize(design)
            return (
                values,
                inverse,
                details | {"note": "The normal equations were ill-conditioned, so QR was used."},
            )
        inverse = design.cholesky[1]
        return inverse.dot(design.normal_equations[1].dot(inverse)), inverse, {"method": "cholesky"}


def _is_within(problem: Problem, values: Array) -> bool:
    return bool(((problem.lower <= values) & (values <= problem.upper)).all())


def _solve_within_bounds(problem: Problem) -> tuple[Array, Array]:
    """The bounded minimum, and for each value -1, 0 or 1: at its lower bound, inside, or at its upper."""
    from scipy.optimize import lsq_linear

    origin = np.clip(problem.design_in_blocks().solve(), problem.lower, problem.upper)
    factor = problem.design_in_blocks().factor(origin)
    lengths = np.linalg.norm(factor, axis=0)
    lengths[lengths == 0] = 1.0
    scaled, units = factor / lengths, lengths[-1] / lengths[:-1]
    bounds = (problem.lower - origin) / units, (problem.upper - origin) / units
    result = lsq_linear(
        scaled[:-1, :-1], -scaled[:-1, -1], bounds, method="bvls", tol=1e-15, max_iter=30 * len(origin)
    )
    sides = result.active_mask
    inside = np.clip(origin + result.x * units, problem.lower, problem.upper)
    return np.where(sides < 0, problem.lower, np.where(sides > 0, problem.upper, inside)), sides
