"""Unknowns read off a standard curve, at the rows of a table."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from math import isfinite, nan
from pathlib import Path
from typing import Any

import numpy as np

from fitkit.data.arrays import predictors_like
from fitkit.data.columns import Data
from fitkit.engine import Fit
from fitkit.errors import FitError, listing, suggest
from fitkit.readers.controls import as_percent
from fitkit.readers.source import Source, load_predictors
from fitkit.runs.predicting import apart_from, fits_in

_ADDED = ("estimate", "low", "high", "note")


@dataclass(frozen=True)
class Unknowns:
    header: list[str]
    rows: list[list[Any]]
    remarks: list[str]


def invert_table(
    path: Path,
    labels: Mapping[str, str | None],
    source: Source,
    level: float,
    y: Sequence[str] = (),
    sample: Sequence[str] = (),
    dilution: str | None = None,
) -> Unknowns:
    """The columns `y` are replicates, and so are the rows that agree in the columns `sample`."""
    fits, by = fits_in(path, labels)
    first = next(fit for fit in fits.values() if fit is not None)
    data, count = first.data, max(len(y), 1)
    _require_plain(data, y, dilution)
    names = (data.y_name,) * count + ("dilution",) * bool(dilution)
    like = Data(
        names,
        data.x,
        data.y,
        units={data.y_name: data.y_unit} if data.y_unit else None,
        spelling=data.spelling,
    )
    chosen = [*(y or [data.y_name]), dilution] if dilution else list(y) or None
    table = load_predictors(
        source.model_copy(update={"x": chosen}),
        Path(),
        like,
        by=[] if labels.get("group") else by,
        keeps_all=True,
    )
    readings, factors = table.x[:count], table.x[-1] if dilution else np.ones(table.x.shape[1])
    if table.groups is None and len(fits) > 1:
        raise FitError(
            f"The run has several curves. Choose one with --group: {listing(list(map(repr, fits)))}."
        )
    curves: list[str | None] = [None if table.groups else next(iter(fits))] * len(factors)
    for label, members in (table.groups or {}).items():
        for row in members.tolist():
            curves[row] = label

    @cache
    def read_off(label: str | None, mean: float, replicates: int) -> tuple[Any, Any, Any, str]:
        fit = fits.get(label)
        return (
            (nan, nan, nan, "no standard curve") if fit is None else _read_off(fit, mean, replicates, level)
        )

    columns, lines = table.cells, []
    for rows in _replicates(columns, sample, curves, factors.tolist()):
        known, factor = readings[:, rows][np.isfinite(readings[:, rows])], factors[rows[0]]
        *places, note = (
            read_off(curves[rows[0]], known.mean(), known.size)
            if known.size
            else (nan, nan, nan, "no reading")
        )
        if dilution:
            places, note = (
                ([place * factor for place in places], note) if factor > 0 else ([nan] * 3, "no dilution")
            )
        kept = [" / ".join(dict.fromkeys(cells[row] for row in rows)) for _, cells in columns]
        averaged = [float(known.mean()) if known.size else None, known.size] * (bool(sample) or count > 1)
        lines.append([*kept, *averaged, *map(_as_cell, places), note])
    added = ["mean", "replicates"] * (bool(sample) or count > 1) + [*_ADDED]
    used = [fit for label in dict.fromkeys(curves) if (fit := fits.get(label))]
    remarks = [f"Reading {data.names[0]} off {fit.label}, a curve of {fit.data.y_name}." for fit in used] + [
        one for fit in used for one in fit.warnings
    ]
    if data.subjects:
        remarks.append("The curve is the population's, and each reading is taken for a new subject's.")
    return Unknowns(
        [*apart_from([name for name, _ in columns], added), *added], lines, list(dict.fromkeys(remarks))
    )


def _require_plain(data: Data, y: Sequence[str], dilution: str | None) -> None:
    if data.counted_by and not y:
        raise FitError(f"The curve is of {data.y_label}. Give that with -y, as an expression or a column.")
    raw = {name for name in data.other_columns if as_percent(name) == data.y_name != name}
    if raw and (not y or raw.intersection(y)):
        raise FitError(
            f"The curve is of {data.y_name}, not of raw readings. "
            "Give percentages with -y, as a column or an expression such as '100*signal/control'."
        )
    for name in y:
        if (
            name != data.y_name
            and name in data.other_columns
            and re.search(rf"\b{re.escape(name)}\b", data.y_name)
        ):
            raise FitError(f"The curve is of {data.y_name}, not of {name}. Give that with -y.")
    if dilution and (data.computed or data.dates or data.x.min() < 0):
        raise FitError(f"A dilution multiplies a concentration, which {data.names[0]!r} is not.")


def _replicates(
    columns: Sequence[tuple[str, list[str]]],
    sample: Sequence[str],
    curves: Sequence[str | None],
    factors: Sequence[float],
) -> Iterator[list[int]]:
    """Rows of one sample, on one curve and at one dilution. A row with no sample stands alone."""
    named, found = dict(columns), dict[object, list[int]]()
    for name in sample:
        if name not in named:
            raise FitError(f"There is no column {name!r}. {suggest(name, named)}")
    for row, (curve, factor) in enumerate(zip(curves, factors)):
        labels = tuple(named[name][row] for name in sample)
        found.setdefault((labels, curve, factor) if any(labels) else row, []).append(row)
    return iter(found.values())


def _read_off(fit: Fit, y: float, replicates: int, level: float) -> tuple[Any, Any, Any, str]:
    data, fitted, precision = fit.data, fit.estimate.population_fitted, dict[str, float]()
    if replicates > 1:
        nearest = int(np.abs(fitted - y).argmin())
        weight = replicates * (1.0 if data.root_weights is None else float(data.root_weights[nearest]) ** 2)
        precision = {"sigma": weight**-0.5} if data.has_sigma else {"weights": weight}
    found = fit.invert(y, level, "prediction", within=None, **precision)
    if not found:
        side = "above" if y > fitted.max() else "below" if y < fitted.min() else "in a jump of"
        return nan, nan, nan, f"{side} the curve"
    if len(found) > 1:
        places = [f"{one.x:.6g}" if isinstance(one.x, float) else str(one.x) for one in found]
        return nan, nan, nan, f"the curve is there more than once: at {listing(places, most=5)}"
    x, low, high, is_outside = found[0]
    is_low = predictors_like(data, x)[0, 0] < data.x.min()
    return (
        x,
        low,
        high,
        ("below the lowest standard" if is_low else "above the highest standard") * is_outside,
    )


def _as_cell(place: Any) -> Any:
    if isinstance(place, np.datetime64):
        return None if np.isnat(place) else str(place)
    return float(place) if isfinite(place) else None
