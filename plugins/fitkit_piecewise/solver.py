"""The solver `breakpoint_search`."""

from collections.abc import Sequence

import numpy as np
from pydantic import Field

from fitkit.plugin import Array, Batch, Options, Problem, Solution, Solver
from fitkit_piecewise.long.problem import PiecesProblem
from fitkit_piecewise.problem import BreakpointProblem


class SearchOptions(Options):
    effort: int = Field(
        1, ge=1, le=100, description="How many times longer than usual to search and to try for a proof."
    )


class BreakpointSearch(Solver):
    """Finds the best breakpoints of a piecewise line, with no start and no randomness."""

    name = "breakpoint_search"
    Options = SearchOptions
    needs = "breakpoints"
    handles_bounds = True
    handles_absolute_loss = handles_maximum_loss = True
    is_local = False
    default_for = ("breakpoints",)
    options: SearchOptions

    def solve(self, problem: Problem) -> Solution:
        return self.solve_candidates([problem])[0]

    def solve_candidates(self, problems: Sequence[Problem]) -> list[Solution]:
        if pieces := [problem for problem in problems if isinstance(problem, PiecesProblem)]:
            from fitkit_piecewise.long.solving import solve_pieces

            return solve_pieces(pieces, self.options.effort)

        from fitkit_piecewise.search.driver import solve_all

        return solve_all(
            [problem for problem in problems if isinstance(problem, BreakpointProblem)], self.options.effort
        )

    def descend(self, problem: Problem) -> Solution:
        from fitkit_piecewise.long import solving
        from fitkit_piecewise.search import driver

        assert isinstance(problem, PiecesProblem | BreakpointProblem)
        return solving.descend(problem) if isinstance(problem, PiecesProblem) else driver.descend(problem)

    def solve_batch(self, batch: Batch) -> tuple[Array, Array]:
        from fitkit_piecewise.search.batches import solve_alike

        values, costs = solve_alike(batch)
        if len(rest := np.flatnonzero(costs == np.inf)):
            values[rest], costs[rest] = super().solve_batch(batch.take(rest))
        return values, costs
