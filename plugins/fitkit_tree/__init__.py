"""Trees with a linear model in each leaf."""

from fitkit.plugin import Model, Solver, hookimpl
from fitkit_tree.growing import SplitSearch
from fitkit_tree.model import LinearTree


@hookimpl
def fitkit_models() -> list[type[Model]]:
    return [LinearTree]


@hookimpl
def fitkit_solvers() -> list[type[Solver]]:
    return [SplitSearch]
