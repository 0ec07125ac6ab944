"""Ordinary differential equations."""

from fitkit.plugin import Model, Solver, hookimpl
from fitkit_ode.model import Ode
from fitkit_ode.search import Shooting


@hookimpl
def fitkit_models() -> list[type[Model]]:
    return [Ode]


@hookimpl
def fitkit_solvers() -> list[type[Solver]]:
    return [Shooting]
