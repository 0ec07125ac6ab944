"""A fitted broken line in words and plain numbers."""

import math
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from fitkit.plugin import Array, Data, Indices, counted, listing

if TYPE_CHECKING:
    from fitkit_piecewise.curve import BrokenLine


def _knots(curve: "BrokenLine", values: Array, data: Data) -> Array:
    along, breaks = data.x[curve.along], np.sort(values[curve.breaks])
    return np.concatenate([[breaks.min(initial=along.min())], breaks, [breaks.max(initial=along.max())]])


def _straight(slopes: Array, knots: Array) -> Indices:
    widths, bends = knots[1:] - knots[:-1], np.abs(slopes[1:] - slopes[:-1])
    return np.flatnonzero(bends * (widths[1:] + widths[:-1]) <= 1e-11 * (np.abs(slopes) @ widths))


def straight_breaks(curve: "BrokenLine", values: Array, data: Data) -> Indices:
    """The breakpoints at which the slope changes only by rounding."""
    return _straight(values[curve.slopes], _knots(curve, values, data))


def _time_axis(curve: "BrokenLine", data: Data) -> Any:
    return (data.dates or {}).get(data.names[curve.along])


def _digits(knots: Array) -> int:
    """Six, and as many more as an offset in x takes up."""
    extent = knots[-1] - knots[0]
    return min(15, 6 + int(math.log10(max(1.0, np.abs(knots).max() / extent)))) if extent > 0 else 6


def _places(curve: "BrokenLine", knots: Array, data: Data) -> list[str]:
    axis, digits = _time_axis(curve, data), _digits(knots)
    return [f"{knot:.{digits}g}" if axis is None else _date(axis, knot) for knot in knots]


def _date(axis: Any, number: float) -> str:
    """On an axis of years, the time of day is noise."""
    text: str = axis.text(number)
    return text.partition("T")[0] if axis.unit == "year" else text


def _signed(coefficient: float, name: str, digits: int) -> str:
    return f" {'-' if coefficient < 0 else '+'} {abs(coefficient):.{digits}g}*{name}"


def _intercepts(curve: "BrokenLine", values: Array) -> Array:
    return curve.heights(values, np.zeros(curve.segments), np.arange(curve.segments))


def _segment_equations(curve: "BrokenLine", values: Array, data: Data) -> list[str]:
    name, knots = data.names[curve.along], _knots(curve, values, data)
    places, digits = _places(curve, knots, data), _digits(knots)
    others = zip(values[curve.coefficients], curve.names[curve.coefficients])
    rest = "".join(_signed(coefficient, other, 6) for coefficient, other in others)
    equations = []
    for j, (intercept, slope) in enumerate(zip(_intercepts(curve, values), values[curve.slopes])):
        text = f"{data.y_name} = {intercept:.{digits}g}{_signed(slope, name, digits)}{rest}"
        if curve.segments > 1:
            lower = f"{places[j]} < " if j else ""
            last = j == curve.segments - 1
            text += f"  for {name} > {places[j]}" if last else f"  for {lower}{name} <= {places[j + 1]}"
        equations.append(text)
    return equations


def equation(curve: "BrokenLine", values: Array, data: Data) -> str:
    lines = _segment_equations(curve, values, data)
    if axis := _time_axis(curve, data):
        lines.append(f"with {data.names[curve.along]} in {axis.description}, so slopes are per {axis.unit}")
    return "\n".join(lines)


def details(curve: "BrokenLine", values: Array, data: Data, stderr: Mapping[str, float]) -> dict[str, Any]:
    def errors(names: Any) -> list[float | None]:
        return [error if math.isfinite(error := stderr.get(name, math.nan)) else None for name in names]

    knots, count = _knots(curve, values, data), curve.segments
    if curve.continuous:
        corners, owners = knots, np.maximum(np.arange(count + 1) - 1, 0)
    else:
        corners, owners = np.repeat(knots, 2)[1:-1], np.repeat(np.arange(count), 2)
    facts = {
        "segments": count,
        "breakpoints": knots[1:-1].tolist(),
        "knots": np.column_stack([corners, curve.heights(values, corners, owners)]).tolist(),
        "slopes": values[curve.slopes].tolist(),
        "intercepts": _intercepts(curve, values).tolist(),
        "breakpoint_stderr": errors(curve.names[curve.breaks]),
        "slope_stderr": errors(curve.names[curve.slopes]),
        "intercept_stderr": errors(["intercept", *(f"intercept{j + 1}" for j in range(1, count))]),
        "equations": _segment_equations(curve, values, data),
        # A solver that has proved more says so in its own details.
        "optimality": "best_found",
    }
    if curve.min_points > curve.options.min_points:
        facts["note"] = (
            f"Each segment is held to {curve.min_points} points, as a narrower one would only reach for an "
            "outlier. Set min_points: 2 to allow that."
        )
    elif curve.is_chosen and curve.fewest == count > 1:
        facts["note"] = f"Fewer than {count} segments were not tried, since params names the last of them."
    if not curve.continuous:
        facts["jumps"] = values[curve.jumps].tolist()
    if axis := _time_axis(curve, data):
        facts["breakpoint_dates"] = [_date(axis, knot) for knot in knots[1:-1]]
        facts["slope_unit"] = f"{data.y_name} per {axis.unit}"
    return facts


def warnings(curve: "BrokenLine", values: Array, data: Data) -> list[str]:
    if curve.segments == 1 or not np.isfinite(values).all():
        return []
    along, knots = np.sort(data.x[curve.along]), _knots(curve, values, data)
    places, name = _places(curve, knots, data), data.names[curve.along]
    starts, stops = along.searchsorted(knots[:-1]), along.searchsorted(knots[1:], "right")
    if not curve.continuous:
        starts[1:] = stops[:-1]
    thin = []
    for j, (start, stop) in enumerate(zip(starts, stops)):
        inside = along[start:stop]
        distinct = int(np.count_nonzero(inside[1:] != inside[:-1])) + (stop > start)
        if distinct <= 2 or (len(inside) <= 3 and curve.searched):
            support = (
                counted(distinct, "point")
                if distinct == len(inside)
                else f"{counted(distinct, 'value')} of {name}"
            )
            support = f"only {support}" if distinct else "no points"
            thin.append(f"segment {j + 1} ({places[j]} to {places[j + 1]}) rests on {support}")
    found = []
    if thin:
        remedy = "Raise min_points or use fewer segments" if curve.searched else "Move or drop a breakpoint"
        text = listing(thin, most=4)
        found.append(f"S{text[1:]}, too few to tell a trend from noise or an outlier. {remedy}.")
    straight = _straight(values[curve.slopes], knots)
    if curve.searched and curve.continuous and len(straight):
        names = listing([f"break{j + 1}" for j in straight])
        found.append(
            f"The slope does not change at {names}, so that position is arbitrary. Use fewer segments."
        )
    return found
