"""`Data` as plain JSON, and back exactly. The format is described in docs/data.md."""

from dataclasses import asdict
from typing import Any, get_origin

import numpy as np

from fitkit.arrays import Array
from fitkit.data.checks import all_finite
from fitkit.data.columns import EXTRAS, Cells, Data
from fitkit.data.covariance import Correlations
from fitkit.data.dates import SECONDS, TimeAxis
from fitkit.errors import FitError

_SPELLINGS = {"decimal": (".", ","), "clock": ("h:m", "m:s"), "date_order": ("dmy", "mdy", "ymd")}


def data_to_json(data: Data) -> dict[str, Any]:
    order: dict[str, Any] = {"by_point": True} if np.isfortran(data.x) else {}
    return order | {
        "names": list(data.names),
        "x": data.x.tolist(),
        "y_name": data.y_name,
        "y": data.y.tolist(),
        "root_weights": None if data.root_weights is None else data.root_weights.tolist(),
        "has_sigma": data.has_sigma,
        "rows": None if data.rows is None else data.rows.tolist(),
        "dropped": data.dropped,
        "other_columns": list(data.other_columns),
        "dates": {name: asdict(axis) for name, axis in (data.dates or {}).items()},
        **units_to_json(data),
        **({"correlations": data.correlations.matrix.tolist()} if data.correlations else {}),
        **(
            {"extras": {role: column.tolist() for role, column in data.extras.items()}} if data.extras else {}
        ),
    }


def units_to_json(data: Data) -> dict[str, Any]:
    """The keys that format 1 began without."""
    if not data.records_units:
        return {}
    keys: tuple[str, ...] = ("y_unit", "spelling", "predictors_as_rows", "computed", "counted_by", "levels")
    keys += ("y_form", "cells")
    optional = {key: getattr(data, key) for key in keys} | {"level_sigma": data.part_sigma}
    optional["parts"] = () if data.y_form and data.parts == data.names[-1:] else data.parts
    return {"units": dict(data.units or {})} | {key: value for key, value in optional.items() if value}


def restore_units(data: Data, saved: dict[str, Any]) -> None:
    units, spelling = saved.get("units", {}), saved.get("spelling", {})
    _require(isinstance(units, dict) and all(type(one) is str for one in units.values()), "units", "text")
    _require(isinstance(spelling, dict), "spelling", "an object")
    for key, allowed in _SPELLINGS.items():
        _require(spelling.get(key, allowed[0]) in allowed, key, f"one of {allowed}")
    _require(type(spelling.get("date_format", "")) is str, "date_format", "text")
    marks = spelling.get("missing_values", [])
    is_valid = isinstance(marks, list) and all(type(mark) in (str, int, float) for mark in marks)
    _require(is_valid, "missing_values", "a list of words and numbers")
    data.units, data.spelling, data.records_units = units or None, spelling or None, "units" in saved
    data.y_unit, data.predictors_as_rows = saved.get("y_unit", ""), saved.get("predictors_as_rows") is True
    _require(type(data.y_unit) is str, "y_unit", "text")
    data.computed = _texts(list(saved.get("computed", ())), "computed")
    data.counted_by, levels = saved.get("counted_by", ""), saved.get("levels", {})
    _require(data.counted_by in ("", "trials", "exposure"), "counted_by", "trials or exposure")
    _require(isinstance(levels, dict) and set(levels) <= set(data.names), "levels", "keyed by predictor")
    data.levels = {name: _texts(list(own), "levels") for name, own in levels.items()} or None
    for name, own in (data.levels or {}).items():
        _require(
            bool(np.isin(data.x[data.names.index(name)], range(len(own))).all()), "x", "positions of levels"
        )
    data.y_form, part_sigma = saved.get("y_form", ""), saved.get("level_sigma")
    data.parts = _texts(
        list(saved.get("parts", data.names[-1:] if data.y_form or part_sigma else ())), "parts"
    )
    _require(set(data.parts) <= set(levels), "parts" if "parts" in saved else "y_form", "for a category")
    _require(data.y_form in ("", "mapping", "frame"), "y_form", "mapping or frame")
    if part_sigma:
        data.part_sigma = tuple(_numbers(saved, "level_sigma", (len(data.part_labels),)).tolist())
    data.cells = saved.get("cells")
    _require(data.cells is None or _are_cells(data.cells), "cells", "a list of columns for each predictor")


def _are_cells(saved: Any) -> bool:
    kinds: dict[str, Any] = {key: get_origin(kind) or kind for key, kind in Cells.__annotations__.items()}
    try:
        return all(
            all(type(value) is kinds[key] for key, value in column.items())
            and all(type(cell) is str for cell in column.get("examples", ()))
            and {"name", "kind"} <= column.keys()
            for columns in saved.values()
            for column in columns
        )
    except (AttributeError, KeyError, TypeError):
        return False


def data_from_json(saved: Any) -> Data:
    """Only `names`, `x` and `y` are required. Unknown keys are ignored."""
    _require(isinstance(saved, dict), "data", "an object")
    names = _texts(saved.get("names"), "names")
    _require(0 < len(names) == len(set(names)), "names", "one or more distinct names")
    _require(isinstance(saved.get("y"), list) and len(saved["y"]) > 0, "y", "a list of numbers")
    n = len(saved["y"])
    data = Data(names, _numbers(saved, "x", (len(names), n)), _numbers(saved, "y", (n,)))
    if saved.get("by_point") is True:  # the last bits of a sum follow the order in memory
        data.x = np.asfortranarray(data.x)
    if saved.get("root_weights") is not None:
        data.root_weights = _numbers(saved, "root_weights", (n,))
        _require(bool((data.root_weights > 0).all()), "root_weights", "positive")
    if saved.get("rows") is not None:
        rows = _numbers(saved, "rows", (n,))
        _require(bool(((rows >= 1) & (rows < 2**53) & (rows % 1 == 0)).all()), "rows", "row numbers")
        data.rows = rows.astype(np.int64)
    for key, kind in (("has_sigma", bool), ("y_name", str), ("dropped", int)):
        value = saved.get(key, getattr(data, key))
        _require(type(value) is kind, key, f"of type {kind.__name__}")
        setattr(data, key, value)
    _require(data.root_weights is not None or not data.has_sigma, "root_weights", "given with has_sigma")
    data.other_columns = _texts(saved.get("other_columns", []), "other_columns")
    dates = saved.get("dates") or {}
    _require(isinstance(dates, dict) and set(dates) <= set(names), "dates", "keyed by predictor")
    data.dates = {name: _axis(axis) for name, axis in dates.items()} or None
    extras = saved.get("extras", {})
    _require(isinstance(extras, dict) and set(extras) <= set(EXTRAS), "extras", f"keyed by {EXTRAS}")
    data.extras = {role: _numbers(extras, role, (n,)) for role in extras} or None
    if "correlations" in saved:
        data.correlations = Correlations(_numbers(saved, "correlations", (n, n)))
    restore_units(data, saved)
    return data


def _require(holds: bool, key: str, wanted: str) -> None:
    if not holds:
        raise FitError(f"The saved data is damaged: {key!r} must be {wanted}.")


def _texts(given: Any, key: str) -> tuple[str, ...]:
    _require(isinstance(given, list) and all(isinstance(item, str) for item in given), key, "a list of names")
    return tuple(given)


def _numbers(saved: dict[str, Any], key: str, shape: tuple[int, ...]) -> Array:
    try:
        array = np.array(saved.get(key))
    except ValueError:
        array = np.array(None)
    wanted = f"{' lists of '.join(map(str, shape))} finite numbers"
    _require(array.shape == shape and array.dtype.kind in "fiu", key, wanted)
    values = array.astype(np.float64, copy=False)
    _require(all_finite(values), key, wanted)
    return values


def _axis(saved: Any) -> TimeAxis:
    try:
        axis = TimeAxis(saved["origin"], saved["unit"], bool(saved.get("utc")))
        is_valid = (
            axis.unit in SECONDS and axis.origin[:4].isdigit() and bool(np.datetime64(axis.origin, "s").dtype)
        )
    except (KeyError, TypeError, ValueError):
        is_valid = False
    _require(is_valid, "dates", "an ISO origin and a time unit for each predictor")
    return axis
