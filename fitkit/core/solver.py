"""The Solver contract."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, NamedTuple

import numpy as np

from fitkit.arrays import Array
from fitkit.core.batch import Batch
from fitkit.core.curve import Curve
from fitkit.core.problem import Problem
from fitkit.errors import FitError
from fitkit.lazy import FrozenDict
from fitkit.options import Options as BaseOptions


class Solution(NamedTuple):
    """Where a solver stopped. The engine decides whether that is a minimum."""

    values: Array
    """The free values."""
    message: str = ""
    """Why the solver gave up, if it did. Shown when the fit has not converged."""
    details: Mapping[str, Any] = FrozenDict()
    """Plain JSON facts for `Fit.details`."""
    warnings: Sequence[str] = ()
    remainder: Array | None = None
    """What rounding took from `values`, if the solver found more digits than a double holds."""
    curve: Curve | None = None
    """The curve, if the solver had to build it, as for a tree."""


class Solver:
    """Problem in, solution out, with no state. Set `name` and supply `solve`; the docstring is its help."""

    name: ClassVar[str]
    Options: ClassVar[type[BaseOptions]] = BaseOptions
    needs: ClassVar[str] = "residuals"
    """A rung of the ladder (`design`, `residuals` or `cost`), or the `kind` of a plugin's problem."""
    handles_bounds: ClassVar[bool] = False
    handles_absolute_loss: ClassVar[bool] = False
    """That loss has a kink wherever a residual is 0, which defeats derivatives."""
    is_local: ClassVar[bool] = True
    """Whether it walks from `problem.start`, which the engine then checks first."""
    default_for: ClassVar[tuple[str, ...]] = ()
    """The kinds of problem for which `auto` means this solver. Only built-ins are asked.

    The kind `refit` is a search from a good start, as profiles and the bootstrap make.
    """

    def __init__(self, options: BaseOptions | None = None) -> None:
        self.options = self.Options() if options is None else options

    def refusal(self, problem: Problem) -> str | None:
        """Why this solver cannot take the problem, or None if it can."""
        if self.needs not in ("design", "residuals", "cost"):
            if problem.kind != self.needs:
                return f"{self.name} solves only {self.needs} problems"
        elif obstacle := problem.obstacle():
            return obstacle
        elif self.needs == "design" and not problem.is_linear:
            if problem.objective.keeps_linear:
                return f"{self.name} needs a model that is linear in its parameters"
            return f"{self.name} needs the squared loss, and noise that does not follow the curve"
        if problem.layout.bounded and not self.handles_bounds:
            return f"{self.name} cannot keep to bounds"
        if problem.objective.loss == "absolute" and not (self.handles_absolute_loss or self.needs == "cost"):
            return f"{self.name} cannot minimise the absolute loss"
        return None

    def solve(self, problem: Problem) -> Solution:
        raise NotImplementedError(f"{type(self).__name__} must define solve(self, problem).")

    def solve_candidates(self, problems: Sequence[Problem]) -> list[Solution]:
        """Solve one model's candidates. Override this if they can share work."""
        return [self.solve(problem) for problem in problems]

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

    def to_dict(self) -> dict[str, Any]:
        """The solver as an experiment file names it."""
        return {"name": self.name} | self.options.model_dump(
            mode="json", exclude_defaults=True, by_alias=True
        )
