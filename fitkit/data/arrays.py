"""The arguments of the Python API, as `Data`."""

from collections.abc import Mapping
from math import sqrt
from typing import Any, TypeGuard

import numpy as np

from fitkit.arrays import Array
from fitkit.data.checks import SMALLEST, Spread, all_finite, checked
from fitkit.data.columns import Data
from fitkit.data.dates import TimeAxis
from fitkit.data.values import Moments, as_array, convert, is_pandas, numbers
from fitkit.errors import FitError, counted, listing, suggest

_DOUBLE = np.dtype(np.float64)
_JUST_X = ("x",)
# The dispatch to array subclasses, which cannot reach the fast path, costs as much as the product.
_vdot = getattr(np.vdot, "__wrapped__", np.vdot)


def from_arrays(x: Any, y: Any, sigma: Any = None, weights: Any = None, missing: str = "error") -> Data:
    """Check and copy what a user passed to `fitkit.fit`."""
    if _is_clean(x) and _is_clean(y) and len(x) == len(y) and missing in ("error", "drop"):
        if sigma is weights is None:
            return Data(_JUST_X, x[None].copy(), y.copy())
        given = weights if sigma is None else sigma if weights is None else None
        if _is_clean(given) and len(given) == len(y) and given.min() > SMALLEST:
            root_weights = np.sqrt(given) if sigma is None else 1 / given
            if _is_clean(y * root_weights):
                return Data(_JUST_X, x[None].copy(), y.copy(), root_weights, sigma is not None)

    if not isinstance(missing, str) or missing not in ("error", "drop"):
        raise FitError(f"`missing` must be 'error' or 'drop'; got {missing!r}.")
    if sigma is not None and weights is not None:
        raise FitError("Give `sigma` (known standard deviations) or `weights` (relative), not both.")
    names, predictors, dates = _predictors(x)
    y_name = _own_name(y, "y")
    response = _vector(numbers(y, y_name), y_name)
    if predictors.shape[1] != len(response):
        is_turned = len(names) == len(response) > 1
        hint = " Give x a row for each point and a column for each predictor (try x.T)." * is_turned
        raise FitError(f"x has {counted(predictors.shape[1], 'row')} but y has {len(response):,}.{hint}")
    data = Data(names, predictors, response, y_name=y_name, dates=dates or None)
    spread = None
    if sigma is not None or weights is not None:
        spread = _spread(weights if sigma is None else sigma, sigma is not None, data.n)
    if not all_finite(response):
        filled = ~(np.isnan(response) & np.isnan(predictors).all(axis=0))
        data = data.take(filled)
        spread = spread and Spread(spread.name, spread.values[filled], spread.is_sigma)
    return checked(data, spread, drop=missing == "drop")


def _is_clean(column: Any) -> TypeGuard[Array]:
    """Plain doubles of an ordinary size. Any NaN or infinity spoils the sum."""
    is_plain = type(column) is np.ndarray and column.dtype is _DOUBLE and column.ndim == 1
    return is_plain and SMALLEST < sqrt(_vdot(column, column) / (len(column) or 1)) < 1e100


def predictors_like(data: Data, x: Any) -> Array:
    """What a user passed to `predict`, in the layout of `data.x`: k by m. It may hold NaN."""
    names, axes = data.names, data.dates or {}
    if (named := _named_columns(x)) is not None:
        return _stacked(names, [_on_axis(_find(named, name, names), name, axes.get(name)) for name in names])
    if len(names) == 1:
        values = _on_axis(x, names[0], axes.get(names[0]))
        return _vector(values if values.ndim else values[None], names[0])[None]
    array = as_array(x, "x")
    if array.ndim not in (1, 2) or array.shape[-1] != len(names):
        raise FitError(
            f"This fit has {len(names)} predictors ({listing(names)}), so x needs a column for each, "
            f"or their names; its shape is {array.shape}."
        )
    if not axes:
        return np.atleast_2d(numbers(array, "x")).T
    columns = array.reshape(-1, len(names)).T
    return _stacked(names, [_on_axis(column, name, axes.get(name)) for name, column in zip(names, columns)])


def _predictors(x: Any) -> tuple[tuple[str, ...], Array, dict[str, TimeAxis]]:
    named = _named_columns(x)
    if named is None:
        array = x if is_pandas(x, "Series", "Index") or isinstance(x, list) else as_array(x, "x")
        shape = as_array(array, "x").shape if isinstance(array, list) else array.shape
        if len(shape) != 2:
            named = {_own_name(x, "x"): array}
        else:
            array = as_array(array, "x")
            names = tuple(f"x{index + 1}" for index in range(shape[1]))
            if names and array.dtype.kind in "fiub":
                return names, numbers(array, "x").T, {}
            named = dict(zip(names, (array if array.dtype.kind != "U" else np.array(x, dtype=object)).T))
    if not named:
        raise FitError("x has no columns.")
    columns, axes = [], {}
    for name, given in named.items():
        values = convert(given, name)
        if isinstance(values, Moments):
            axes[name] = TimeAxis.spanning(values.dates.ravel(), values.utc)
            values = axes[name].to_numbers(values.dates)
        columns.append(_vector(values, name))
    return tuple(named), _stacked(tuple(named), columns, repeat_scalars=False), axes


def _named_columns(x: Any) -> dict[str, Any] | None:
    """The columns of a mapping, a structured array or a data frame of any library."""
    if isinstance(x, np.ndarray):
        return {name: x[name] for name in x.dtype.names} if x.dtype.names else None
    keys = x if isinstance(x, Mapping) else getattr(x, "column_names", getattr(x, "columns", None))
    if keys is None:
        return None
    keys = list(keys)
    is_numbered = keys == list(range(len(keys)))
    names = [f"x{key + 1}" if is_numbered else str(key) for key in keys]
    if len(set(names)) < len(names):
        repeated = next(name for name in names if names.count(name) > 1)
        raise FitError(f"x has more than one column named {repeated!r}.")
    return {name: x[key] for name, key in zip(names, keys)}


def _own_name(given: Any, default: str) -> str:
    name = getattr(given, "name", None)
    return name if isinstance(name, str) and name else default


def _vector(values: Array, name: str) -> Array:
    if values.ndim == 2 and values.shape[1] == 1:
        return values[:, 0]
    if values.ndim != 1:
        found = f"its shape is {values.shape}" if values.ndim else "it is a single value"
        hint = " For several curves, use fitkit.fit_many." if name == "y" and values.ndim == 2 else ""
        raise FitError(f"{name!r} must have one value for each point, but {found}.{hint}")
    return values


def _stacked(names: tuple[str, ...], columns: list[Array], repeat_scalars: bool = True) -> Array:
    if repeat_scalars:
        longest = max((len(column) for column in columns if column.ndim), default=1)
        columns = [_vector(c, name) if c.ndim else np.full(longest, c) for name, c in zip(names, columns)]
    if len({len(column) for column in columns}) > 1:
        lengths = [f"{name!r} has {len(column):,}" for name, column in zip(names, columns)]
        raise FitError(f"The columns of x differ in length: {listing(lengths)}.")
    return columns[0][None] if len(columns) == 1 else np.stack(columns)


def _spread(given: Any, is_sigma: bool, n: int) -> Spread:
    option = "sigma" if is_sigma else "weights"
    name = _own_name(given, option)
    values = numbers(given, name)
    if values.ndim == 2 and values.shape == (n, n) and n > 1:
        raise FitError(f"`{option}` takes one value for each point, not a covariance matrix.")
    values = _vector(values, name) if values.ndim else np.full(n, values)
    if len(values) != n:
        raise FitError(f"`{option}` has {counted(len(values), 'value')} but y has {n:,}.")
    return Spread(name, values, is_sigma)


def _find(named: dict[str, Any], name: str, names: tuple[str, ...]) -> Any:
    if name in named:
        return named[name]
    alike = [key for key in named if key.strip().casefold() == name.strip().casefold() and key not in names]
    if len(alike) == 1:
        return named[alike[0]]
    if len(names) == 1 and ("x" in named or (name == "x" and len(named) == 1)):
        return named.get("x", next(iter(named.values())))
    raise FitError(f"x has no column {name!r}, which this fit needs. {suggest(name, named)}")


def _on_axis(given: Any, name: str, axis: TimeAxis | None) -> Array:
    """Dates, or ISO text, go onto the fit's time axis; numbers are taken to be on it already."""
    if axis is not None and not is_pandas(given, "Series", "Index"):
        given = as_array(given, name)
        if given.dtype.kind == "U":
            given = np.array([_iso_date(str(text), name) for text in given.ravel()]).reshape(given.shape)
    values = convert(given, name)
    if not isinstance(values, Moments):
        return values
    if axis is None:
        raise FitError(f"{name!r} held numbers when this fit was made, so it cannot be given dates.")
    if values.utc and not axis.utc:
        raise FitError(f"{name!r} had no time zone when this fit was made. Give its dates without one.")
    return axis.to_numbers(values.dates)


def _iso_date(text: str, name: str) -> object:
    from datetime import datetime

    try:
        return datetime.fromisoformat(text.strip())
    except ValueError:
        raise FitError(f"{name!r} needs dates such as '2024-03-01 12:30'; got {text[:40]!r}.") from None
