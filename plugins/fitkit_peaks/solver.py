"""The solver of `peaks`: one search serves every candidate, and its fits are finished on their problems."""

from collections.abc import Sequence
from functools import cache
from importlib import import_module
from typing import Any

from fitkit.plugin import Problem, Solution, Solver
from fitkit_peaks.problem import PeaksProblem


class PeakSearch(Solver):
    """Adds peaks where the residuals call for them, drops needless ones, and fits them all together."""

    name = "peak_search"
    handles_bounds = handles_absolute_loss = True
    is_local = False
    default_for = ("peaks",)

    def refusal(self, problem: Problem) -> str | None:
        return None if isinstance(problem, PeaksProblem) else f"{self.name} solves only peaks problems"

    def solve(self, problem: Problem) -> Solution:
        return self.solve_candidates([problem])[0]

    def solve_candidates(self, problems: Sequence[Problem]) -> list[Solution]:
        return list(_finishing().solve(problems))


@cache
def _finishing() -> Any:
    """Imported on first use, as numba and SciPy are slow to load."""
    return import_module("fitkit_peaks.finishing")
