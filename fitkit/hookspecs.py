"""The whole extension surface: two hooks that return classes."""

from collections.abc import Iterable

import pluggy

from fitkit.plugin import Model, Solver

hookspec = pluggy.HookspecMarker("fitkit")


@hookspec
def fitkit_models() -> Iterable[type[Model]]:
    """The model classes that this plugin provides."""
    return ()


@hookspec
def fitkit_solvers() -> Iterable[type[Solver]]:
    """The solver classes that this plugin provides."""
    return ()
