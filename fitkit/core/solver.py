"""The Solver contract."""

from collections.abc import Sequence
from typing import ClassVar

import numpy as np

from fitkit.arrays import Array, Mask
from fitkit.core.batch import Batch
from fitkit.core.problem import Problem, Solution
from fitkit.errors import FitError
from fitkit.registry import Extension

GENERAL_NEEDS = ("design", "residuals", "cost")
"""What a solver may need that is not for one kind of problem. It is given none without a free value."""


class Solver(Extension):
    """Problem in, solution out, with no state. Set `name` and supply `solve`; the docstring is its help."""

    role = "solver"
    needs: ClassVar[str] = "residuals"
    """`design`, `residuals` or `cost`, or the `kind` of a plugin's problem."""
    handles_bounds: ClassVar[bool] = False
    handles_absolute_loss: ClassVar[bool] = False
    """That loss has a kink wherever a residual is 0, which defeats derivatives."""
    handles_maximum_loss: ClassVar[bool] = False
    is_local: ClassVar[bool] = True
    """Whether it walks from `problem.start`, which the engine then checks first."""
    batches_in_parallel: ClassVar[bool] = False
    """Whether `solve_batch` works outside the interpreter's lock, so that threads are worth starting."""
    default_for: ClassVar[tuple[str, ...]] = ()
    """The kinds of problem for which `auto` means this solver. Only built-ins are asked.

    The kind `refit` is a search from a good start, as profiles and the bootstrap make.
    """

    def refusal(self, problem: Problem) -> str | None:
        """Why this solver cannot take the problem, or None if it can."""
        if self.needs not in GENERAL_NEEDS:
            if problem.kind != self.needs:
                return f"{self.name} solves only {self.needs} problems"
        elif obstacle := problem.obstacle():
            return obstacle
        elif self.needs == "design" and not problem.is_linear:
            if problem.keeps_linear:
                return f"{self.name} needs a model that is linear in its parameters"
            return f"{self.name} needs the squared loss, no link, and noise that does not follow the curve"
        if problem.layout.bounded and not self.handles_bounds:
            return f"{self.name} cannot keep to bounds"
        loss = problem.objective.loss
        handles = self.handles_maximum_loss if loss.is_worst_case else self.handles_absolute_loss
        if not loss.is_smooth and not (handles or self.needs == "cost"):
            return f"{self.name} cannot minimise the {loss.name} loss"
        return None

    def solve(self, problem: Problem) -> Solution:
        raise NotImplementedError(f"{type(self).__name__} must define solve(self, problem).")

    def solve_candidates(self, problems: Sequence[Problem]) -> list[Solution]:
        """Solve one model's candidates. Override this if they can share work."""
        return [self.solve(problem) for problem in problems]

    def descend(self, problem: Problem) -> Solution | None:
        """The minimum nearest to `problem.start`, however poor; None if derivatives lead there."""
        return None

    def keeps_form(self, problem: Problem, start: Array, values: Array) -> Mask:
        """For a search: whether it would report each row as it is, and not in another form of the same curve.

        The rows hold all of the curve's values, and were reached by descent from `start`, which is in form.
        By default, no free value may have changed its sign or its rank.
        """
        start, values = start[problem.free], values[:, problem.free]
        same_order = (np.argsort(values, axis=1) == np.argsort(start)).all(axis=1)
        return np.asarray(same_order & ((values < 0) == (start < 0)).all(axis=1))

    def solve_batch(self, batch: Batch) -> tuple[Array, Array]:
        """All of the curve's values and the cost for each member; infinite where it failed.

        Override this to be faster than a loop.
        """
        values, costs = batch.values.copy(), np.full(len(batch), np.inf)
        for index in range(len(batch)):
            member = batch.member(index)
            try:
                solution = self.solve(member)
            except FitError:
                continue
            values[index], costs[index] = member.expand(solution.values), member.cost(solution.values)
            batch.problem.evaluations += member.evaluations
        return values, costs
