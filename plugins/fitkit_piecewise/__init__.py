"""Broken lines: the `piecewise` model and its solver, `breakpoint_search`."""

from fitkit.plugin import Model, Solver, hookimpl
from fitkit_piecewise.model import Piecewise
from fitkit_piecewise.solver import BreakpointSearch


@hookimpl
def fitkit_models() -> list[type[Model]]:
    return [Piecewise]


@hookimpl
def fitkit_solvers() -> list[type[Solver]]:
    return [BreakpointSearch]
