"""A search for a short formula."""

from fitkit.plugin import Model, hookimpl
from fitkit_discover.model import Discover


@hookimpl
def fitkit_models() -> list[type[Model]]:
    return [Discover]
