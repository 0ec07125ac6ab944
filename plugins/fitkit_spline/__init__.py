"""A penalised spline whose smoothness is chosen by REML."""

from fitkit.plugin import Model, Solver, hookimpl
from fitkit_spline.model import Reml, Spline


@hookimpl
def fitkit_models() -> list[type[Model]]:
    return [Spline]


@hookimpl
def fitkit_solvers() -> list[type[Solver]]:
    return [Reml]
