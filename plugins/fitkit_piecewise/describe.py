"""Fitted segments in words and plain numbers."""

import math
from collections.abc import Mapping
from itertools import pairwise
from typing import Any

import numpy as np

from fitkit.formula import quote, write_shifted, write_sum
from fitkit.plugin import Array, Data
from fitkit.plugin.report import counted, listing
from fitkit_piecewise.polynomials import horner
from fitkit_piecewise.segmented import Segmented


def all_knots(curve: Segmented, values: Array, data: Data) -> Array:
    along, breaks = data.x[curve.along], np.sort(values[curve.breaks])
    return np.concatenate([[breaks.min(initial=along.min())], breaks, [breaks.max(initial=along.max())]])


def _time_axis(curve: Segmented, data: Data) -> Any:
    return (data.dates or {}).get(data.names[curve.along])


def digits_for(knots: Array) -> int:
    """Six, and as many more as an offset in x takes up."""
    extent = knots[-1] - knots[0]
    return min(15, 6 + int(math.log10(max(1.0, np.abs(knots).max() / extent)))) if extent > 0 else 6


def _places(curve: Segmented, knots: Array, data: Data) -> list[str]:
    axis, digits = _time_axis(curve, data), digits_for(knots)
    return [f"{knot:.{digits}g}" if axis is None else _date(axis, knot) for knot in knots]


def _date(axis: Any, number: float) -> str:
    """On an axis of years, the time of day is noise."""
    text: str = axis.text(number)
    return text.partition("T")[0] if axis.unit == "year" else text


def with_ranges(curve: Segmented, formulas: list[str], knots: Array, data: Data) -> list[str]:
    name, places = quote(data.names[curve.along]), _places(curve, knots, data)
    ranges = [f"{low} < {name} <= {high}" for low, high in pairwise(places)]
    ranges[0], ranges[-1] = f"{name} <= {places[1]}", f"{name} > {places[-2]}"
    return [
        f"{data.y_name} = {formula}" + f"  for {where}" * (curve.segments > 1)
        for formula, where in zip(formulas, ranges)
    ]


def piece_equations(curve: Segmented, values: Array, data: Data) -> list[str]:
    knots, (starts, coefficients) = all_knots(curve, values, data), curve.polynomials(values)
    formulas, digits = [], digits_for(knots)
    for start, piece in zip(starts.tolist(), coefficients.T.tolist()):
        x = write_shifted(quote(data.names[0]), start, digits)
        formulas.append(write_sum(piece, ("", x, f"{x}^2", f"{x}^3")))
    return with_ranges(curve, formulas, knots, data)


def equation(curve: Segmented, lines: list[str], data: Data) -> str:
    if axis := _time_axis(curve, data):
        told = f"with {data.names[curve.along]} in {axis.description}, so slopes are per {axis.unit}"
        lines = lines + [told] * (curve.degree > 0)
    return "\n".join(lines)


def errors_of(stderr: Mapping[str, float], names: Any) -> list[float | None]:
    return [error if math.isfinite(error := stderr.get(name, math.nan)) else None for name in names]


def outline(curve: Segmented, values: Array, data: Data, stderr: Mapping[str, float]) -> dict[str, Any]:
    knots, count = all_knots(curve, values, data), curve.segments
    if curve.continuous:
        corners, owners = knots, np.maximum(np.arange(count + 1) - 1, 0)
    else:
        corners, owners = np.repeat(knots, 2)[1:-1], np.repeat(np.arange(count), 2)
    starts, coefficients = curve.polynomials(values)
    heights = horner(coefficients[:, owners], corners - starts[owners])
    facts = {
        "segments": count,
        "breakpoints": knots[1:-1].tolist(),
        "knots": np.column_stack([corners, heights]).tolist(),
        "breakpoint_stderr": errors_of(stderr, curve.names[curve.breaks]),
        # A solver that has proved more says so in its own details.
        "optimality": "best_found",
    }
    if axis := _time_axis(curve, data):
        facts["breakpoint_dates"] = [_date(axis, knot) for knot in knots[1:-1]]
        facts["slope_unit"] = f"{data.y_name} per {axis.unit}"
    return facts


def piece_details(curve: Segmented, values: Array, data: Data, stderr: Mapping[str, float]) -> dict[str, Any]:
    coefficients = curve.polynomials(values)[1]
    own = {"coefficients": coefficients.T.tolist()} if curve.degree else {"levels": coefficients[0].tolist()}
    return outline(curve, values, data, stderr) | own | {"equations": piece_equations(curve, values, data)}


def thin_segments(curve: Segmented, values: Array, data: Data) -> list[str]:
    if curve.segments == 1 or curve.options.max_error or not np.isfinite(values).all():
        return []
    along, knots = data.x[curve.along], all_knots(curve, values, data)
    along = np.sort(along) if (along[1:] < along[:-1]).any() else along
    starts, stops = along.searchsorted(knots[:-1]), along.searchsorted(knots[1:], "right")
    if not curve.continuous:
        starts[1:] = stops[:-1]
    ties = np.flatnonzero(along[1:] == along[:-1])
    sizes, name = stops - starts, data.names[curve.along]
    distincts = sizes - np.maximum(ties.searchsorted(stops - 1) - ties.searchsorted(starts), 0)
    is_thin = (distincts <= curve.degree + 1) | ((sizes <= curve.degree + 2) & (curve.searched > 0))
    places, thin = _places(curve, knots, data) if is_thin.any() else [], []
    for j in np.flatnonzero(is_thin).tolist():
        distinct = int(distincts[j])
        support = (
            counted(distinct, "point") if distinct == sizes[j] else f"{counted(distinct, 'value')} of {name}"
        )
        support = f"only {support}" if distinct else "no points"
        thin.append(f"segment {j + 1} ({places[j]} to {places[j + 1]}) rests on {support}")
    found = []
    if thin:
        remedy = "Raise min_points or use fewer segments" if curve.searched else "Move or drop a breakpoint"
        text = listing(thin, most=4)
        found.append(f"S{text[1:]}, too few to tell a trend from noise or an outlier. {remedy}.")
    return found
