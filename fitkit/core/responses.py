"""Several responses of one model, held as stacked points whose last predictor names the response."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from fitkit.arrays import Array
from fitkit.core.joint_curve import data_of_part, stacked
from fitkit.data.arrays import from_arrays, named_columns, predictors_like
from fitkit.data.categories import with_labels
from fitkit.data.columns import Data
from fitkit.data.quantities import is_single
from fitkit.data.values import numbers
from fitkit.errors import FitError, listing

RESPONSE_COLUMN = "response"


def stacked_responses(responses: Mapping[str, Data | None], y_form: str = "mapping") -> Data:
    """None stands for a response that is blank throughout. It keeps its level, and so is predicted."""
    datas = [data for data in responses.values() if data is not None]
    if not datas:
        raise FitError(f"There are no points to fit in {listing(list(responses))}: all are blank.")
    if any(data.correlations or data.is_complex for data in datas):
        raise FitError("Several responses cannot have a `covariance`, or be complex.")
    for name in datas[0].levels or ():
        each = [(data.levels or {})[name] for data in datas]
        levels = tuple(dict.fromkeys(level for own in sorted(each, key=len, reverse=True) for level in own))
        datas = [_with_levels(data, name, levels) for data in datas]
    whole = stacked(datas, list(responses), RESPONSE_COLUMN)[0]
    present = np.flatnonzero([data is not None for data in responses.values()])
    whole.x[-1] = present[whole.x[-1].astype(np.int64)]
    whole.rows = np.concatenate([data.row_numbers for data in datas])
    whole.y_name, whole.y_unit, whole.y_form = listing(list(responses)), "", y_form
    return whole


def _with_levels(data: Data, name: str, levels: tuple[str, ...]) -> Data:
    x, row, own = data.x.copy(), data.names.index(name), data.levels or {}
    x[row] = np.array([levels.index(level) for level in own[name]])[x[row].astype(np.int64)]
    return replace(data, x=x, levels={**own, name: levels})


def from_responses(x: Any, y: Any, missing: str, columns: Mapping[str, Any]) -> Data:
    """As `from_arrays`, where y may name several responses, and so may each of the further `columns`."""
    if (named := named_columns(y)) is None:
        return from_arrays(x, y, missing=missing, **columns)
    by_response = {role: named_columns(given) for role, given in columns.items()}
    datas: dict[str, Data | None] = dict.fromkeys(named)
    for name, values in named.items():
        try:
            is_array = type(values) is np.ndarray and values.dtype.kind == "f"
            if np.isnan(values if is_array else numbers(values, name)[0]).all():
                continue
            if absent := [role for role, own in by_response.items() if own is not None and name not in own]:
                raise FitError(f"`{absent[0]}` has no entry for it. Give one for each response, or for none.")
            own = {role: columns[role] if each is None else each[name] for role, each in by_response.items()}
            if is_array and values.ndim == 1 and isinstance(own.get("sigma"), float):  # for the quick path
                own["sigma"] = np.full(len(values), own["sigma"])
            datas[name] = from_arrays(x, values, missing=missing, skips_blanks=True, **own)
        except FitError as error:
            raise FitError(f"{name}: {error}") from None
    return stacked_responses(datas, "frame" if hasattr(y, "iloc") else "mapping")


def without_response(data: Data) -> Data:
    """With the predictors that the user gave."""
    return data_of_part(data, np.arange(data.n), range(len(data.x) - 1))


def asks_for_every_response(data: Data, x: Any) -> bool:
    return bool(data.y_form) and data.names[-1] not in (named_columns(x) or ())


def for_each_response(data: Data, x: Any, compute: Callable[[dict[str, Any]], Any]) -> Any:
    """What `compute` gives at x for each response, in the form that y had; a tuple of those for a tuple."""
    plain = without_response(data)
    given, names = with_labels(plain, predictors_like(plain, x)), (data.levels or {})[data.names[-1]]
    found = [compute(given | {data.names[-1]: name}) for name in names]

    def in_kind(columns: Any) -> Any:
        if is_single(x):
            return {name: column[0].item() for name, column in zip(names, columns)}
        if data.y_form == "frame":
            import pandas as pd

            return pd.DataFrame(dict(zip(names, columns)), x.index if hasattr(x, "iloc") else None)
        return dict(zip(names, columns))

    return tuple(map(in_kind, zip(*found))) if isinstance(found[0], tuple) else in_kind(found)


def level_sigmas_at(data: Data, x: Array) -> Array:
    """The estimated deviation of each point's level; 1 if the levels have none of their own."""
    levels = np.nan_to_num(x[-1]).astype(np.int64) if data.level_sigma else np.zeros(x.shape[1], np.int64)
    return np.asarray(np.array(data.level_sigma or [1.0])[levels])


def with_level_sigma(data: Data, level_sigma: tuple[float, ...]) -> Data:
    """Weighted by a deviation for each level of the last predictor, in place of any that it had."""
    if level_sigma == data.level_sigma:
        return data
    new = replace(data, level_sigma=level_sigma)
    given = level_sigmas_at(data, data.x) * (1.0 if data.root_weights is None else data.root_weights)
    new.root_weights = given / level_sigmas_at(new, data.x)
    return new
