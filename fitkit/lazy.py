"""Small tools for results that never change and compute only what is read."""

from collections.abc import Callable, Mapping
from math import isfinite
from typing import Any, Generic, NoReturn, TypeVar

import numpy as np

Value = TypeVar("Value")


class lazy(Generic[Value]):
    """`functools.cached_property` without the lock that slows it in Python 3.11."""

    def __init__(self, compute: Callable[[Any], Value]) -> None:
        self.compute, self.name, self.__doc__ = compute, compute.__name__, compute.__doc__

    def __get__(self, instance: Any, owner: Any = None) -> Value:
        if instance is None:
            return self  # type: ignore[return-value]
        value = instance.__dict__[self.name] = self.compute(instance)
        return value


class FrozenDict(dict[str, Value]):
    """A dict that refuses changes. Unlike a mapping proxy it prints, pickles and dumps as a dict."""

    def _refuse(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise TypeError("A fit cannot be changed. Use dict(...) for a copy that can.")

    __setitem__ = __delitem__ = __ior__ = clear = pop = popitem = setdefault = update = _refuse

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (dict(self),)


def plain(value: Any, missing: Any = None) -> Any:
    """A copy made of JSON's types. NaN and infinity become `missing`, or stay if that is `...`."""
    if isinstance(value, float):
        return float(value) if isfinite(value) or missing is ... else missing
    if isinstance(value, str | int | None):
        return value
    if isinstance(value, Mapping):
        return {str(key): plain(entry, missing) for key, entry in value.items()}
    if isinstance(value, np.ndarray | np.generic):
        return plain(value.tolist(), missing)
    if isinstance(value, list | tuple):
        return [plain(entry, missing) for entry in value]
    return str(value)
