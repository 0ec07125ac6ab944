"""The whole extension surface: three hooks that return classes."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

import pluggy

if TYPE_CHECKING:
    from fitkit.plugin import Model, Noise, Solver

API_VERSION = 1
"""A plugin module may set FITKIT_API_VERSION; it is refused if that differs from this."""

hookimpl = pluggy.HookimplMarker("fitkit")
hookspec = pluggy.HookspecMarker("fitkit")


@hookspec
def fitkit_models() -> Iterable[type["Model"]]:
    """The model classes that this plugin provides."""
    return ()


@hookspec
def fitkit_solvers() -> Iterable[type["Solver"]]:
    """The solver classes that this plugin provides."""
    return ()


@hookspec
def fitkit_noises() -> Iterable[type["Noise"]]:
    """The noise classes that this plugin provides."""
    return ()
