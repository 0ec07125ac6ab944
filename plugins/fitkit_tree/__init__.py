"""Trees with a linear model in each leaf."""

from fitkit.plugin import Model, Solver, hookimpl
from fitkit_tree.model import LinearTree
from fitkit_tree.solver import SplitSearch


@hookimpl
def fitkit_models() -> list[type[Model]]:
    return [LinearTree]


@hookimpl
def fitkit_solvers() -> list[type[Solver]]:
    return [SplitSearch]
