"""Formulas and the named curves."""

from fitkit.plugin import Model, hookimpl
from fitkit_curves.expression import Expression


@hookimpl
def fitkit_models() -> list[type[Model]]:
    return [Expression]
