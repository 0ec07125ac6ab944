"""The multistart solver."""

from functools import cache
from importlib import import_module
from typing import Any

from pydantic import Field

from fitkit.plugin import Options, Problem, Solution, Solver


class MultistartOptions(Options):
    effort: float = Field(1.0, ge=0.1, le=100, description="Multiplies the number of starts that are tried.")


class Multistart(Solver):
    """A seeded global search that needs no starting values, finished by Levenberg-Marquardt."""

    name = "multistart"
    Options = MultistartOptions
    options: MultistartOptions
    handles_bounds = True
    handles_absolute_loss = True
    is_local = False
    default_for = ("nonlinear",)

    def solve(self, problem: Problem) -> Solution:
        solution: Solution = _contest().Contest(problem, self.options.effort).decide()
        return solution


@cache
def _contest() -> Any:
    """Imported on first use, as numba is slow to load."""
    return import_module("fitkit_iterative.multistart.contest")
