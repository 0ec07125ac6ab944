"""A third-party plugin: a model defined by differential equations."""

from fitkit.plugin import Model, hookimpl
from fitkit_example.sir import SIR

FITKIT_API_VERSION = 2


@hookimpl
def fitkit_models() -> list[type[Model]]:
    return [SIR]
