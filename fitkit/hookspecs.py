"""The whole extension surface: three hooks that return classes."""

from collections.abc import Iterable

import pluggy

API_VERSION = 2
"""Raised whenever a name leaves `fitkit.plugin`. A plugin that sets a later FITKIT_API_VERSION is refused."""

hookimpl = pluggy.HookimplMarker("fitkit")
hookspec = pluggy.HookspecMarker("fitkit")


@hookspec
def fitkit_models() -> Iterable[type]:
    """The subclasses of `Model` that this plugin provides."""
    return ()


@hookspec
def fitkit_solvers() -> Iterable[type]:
    """The subclasses of `Solver` that this plugin provides."""
    return ()


@hookspec
def fitkit_noises() -> Iterable[type]:
    """The subclasses of `Noise` that this plugin provides."""
    return ()
