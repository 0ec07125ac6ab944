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
        effort = self.options.effort
        settled = _module("shortcut").settled_from_start(problem) if effort <= 1 else None
        solution: Solution = settled or _module("contest").Contest(problem, effort).decide()
        return solution


@cache
def _module(name: str) -> Any:
    """Imported on first use, as numba is slow to load."""
    return import_module(f"fitkit_iterative.multistart.{name}")
