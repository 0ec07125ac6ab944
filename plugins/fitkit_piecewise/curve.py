"""The broken line as a function of its values."""

import re
from collections.abc import Iterable, Mapping, Sequence
from copy import copy
from functools import cache, lru_cache
from typing import Any

import numpy as np

from fitkit.formula import Formula, Node, Op, apply, by_pieces, combination, parse, quote, table, write_sum
from fitkit.plugin import Array, Coding, Data, FitError, Indices
from fitkit.plugin.report import listing, suggest
from fitkit_piecewise import describe
from fitkit_piecewise.options import MOST_CONSTRAINED, MOST_SEGMENTS, PiecewiseOptions
from fitkit_piecewise.segmented import Segmented

_MOST_WRITTEN_OUT = 5
"""More segments are exported as a lookup table."""
_NUMBERED = re.compile(r"(slope|break|jump|intercept|percent_change)([1-9]\d{0,3})")


def segments_needed(name: str) -> int:
    """The fewest segments of a line that has this parameter."""
    found = _NUMBERED.fullmatch(name)
    return int(found[2]) + (found[1] in ("break", "jump")) if found else 1


def fewest_segments(options: PiecewiseOptions, predictors: tuple[str, ...]) -> int:
    return max((segments_needed(name) for name in options.params if name not in predictors), default=1)


def segmented_predictor(options: PiecewiseOptions, data: Data) -> str:
    numeric = [data.names[row] for row in data.numeric_rows]
    name = options.along or next(iter(numeric), data.names[0])
    if name not in data.names:
        raise FitError(f"along names {name!r}, which is no predictor. {suggest(name, data.names)}")
    if name not in numeric:
        raise FitError(f"{name!r} is a category, and a line can only break along numbers or dates.")
    return name


@cache
def own_names(segments: int, continuous: bool) -> tuple[str, ...]:
    numbered = [("slope", segments + 1), ("break", segments), ("jump", 0 if continuous else segments)]
    return ("intercept", *(f"{name}{j}" for name, stop in numbered for j in range(1, stop)))


@cache
def _later_intercepts(segments: int, continuous: bool) -> dict[str, Formula]:
    formulas, text = {}, "intercept"
    for j in range(1, segments):
        text += f" + ((slope{j} - slope{j + 1})*break{j}{'' if continuous else f' + jump{j}'})"
        formulas[f"intercept{j + 1}"] = parse(text)
    return formulas


@lru_cache(maxsize=64)
def _percent_changes(segments: int, first: float, last: float) -> dict[str, Formula]:
    """For each unit of x. The average weighs each segment's slope by its share of the range."""
    texts = {f"percent_change{j}": f"slope{j}" for j in range(1, segments + 1)}
    knots = [f"({first!r})", *(f"break{j}" for j in range(1, segments)), f"({last!r})"]
    rises = [f"slope{j}*({knots[j]} - {knots[j - 1]})" for j in range(1, segments + 1)]
    texts["average_percent_change"] = f"({' + '.join(rises)})/{last - first!r}" if segments > 1 else "slope1"
    return {name: parse(f"100*(exp({text}) - 1)") for name, text in texts.items()}


class BrokenLine(Segmented):
    """The values are the first segment's height at `origin`, then slopes, breakpoints, jumps and the
    coefficients of further predictors.
    """

    log_range: tuple[float, float] | None = None
    """The first and last x, if the line is drawn on a log scale, where each slope is a percent change."""

    def __init__(
        self,
        options: PiecewiseOptions,
        segments: int,
        data: Data,
        origin: float,
        given: tuple[float, ...],
    ) -> None:
        super().__init__(options, segments, origin, given)
        self.fewest = fewest_segments(options, data.names)
        self.along = data.names.index(segmented_predictor(options, data))
        self._coding = Coding(data) if data.levels else None
        predictors = self._coding.names if self._coding else data.names
        self.others = [row for row, name in enumerate(predictors) if name != data.names[self.along]]
        own = own_names(segments, self.continuous)
        self.names = own + tuple(predictors[row] for row in self.others)
        self.slopes, self.breaks = slice(1, segments + 1), slice(segments + 1, 2 * segments)
        self.positions = tuple(range(segments + 1, 2 * segments))
        self.jumps, self.coefficients = slice(2 * segments, len(own)), slice(len(own), len(self.names))
        held = [name for name, known in options.params_for(own).items() if known.fixed is not None]
        sought = sum(name not in held for name in own[self.breaks])
        self.searched = 0 if options.breakpoints is not None else sought

    @property
    def derived(self) -> Mapping[str, Formula]:  # type: ignore[override]
        if self.segments > MOST_CONSTRAINED:  # their formulas would grow as the square of the count
            return {}
        changes = _percent_changes(self.segments, *self.log_range) if self.log_range else {}
        return _later_intercepts(self.segments, self.continuous) | changes

    @property
    def may_widen(self) -> bool:
        """Whether the width of the segments is left to the search."""
        return "min_points" not in self.options.model_fields_set

    def widened(self, min_points: int) -> "BrokenLine":
        wider = copy(self)
        wider.min_points = min_points
        return wider

    def lacks(self, name: str) -> bool:
        if not self.is_chosen or name in self.names:
            return False
        is_possible = not (self.continuous and name.startswith("jump"))
        is_possible &= self.log_range is not None or not name.startswith("percent_change")
        most = self.options.max_segments or MOST_SEGMENTS
        return is_possible and self.segments < segments_needed(name) <= most

    @property
    def hidden_parameters(self) -> float:
        """Each point to pass through gives one degree of freedom back."""
        return -min(len(set(self.options.through)), 2 * self.segments)

    def predict(self, x: Array, values: Array) -> Array:
        from fitkit_piecewise.evaluate import evaluate

        fitted = np.empty(x.shape[1])
        along, values = np.require(x[self.along], np.float64, ["C", "W"]), np.array(values, dtype=np.float64)
        values[self.breaks].sort()
        evaluate(along, self.origin, values[: self.jumps.stop], self.segments, fitted)
        return fitted + values[self.coefficients] @ self.further(x) if self.others else fitted

    def closed_forms(self, x: Sequence[Node], values: Array) -> Iterable[Node]:
        starts, (heights, slopes) = self.polynomials(values)
        along, breaks = x[self.along], starts[1:]
        lines = [
            combination([height, slope], [1.0, along - start])
            for height, slope, start in zip(heights, slopes, starts)
        ]
        if self.continuous and len(lines) > _MOST_WRITTEN_OUT and (np.diff(breaks) > 0).all():
            lines[1:-1] = [apply(Op.INTERP, along, table(np.array([breaks, heights[1:]])))]
            breaks = breaks[[0, -1]]
        columns = self._coding.graphs(x) if self._coding else x
        further = combination(values[self.coefficients], [columns[row] for row in self.others])
        return [by_pieces(along, breaks, lines) + further]

    def further(self, x: Array) -> Array:
        """A row for each of the `coefficients`: the other predictors, with categories coded."""
        return (self._coding.dense(x) if self._coding else x)[self.others]

    def terms(self, x: Array, breaks: Array, segment: Indices) -> Array:
        """What the height, each slope and each jump contribute at each x, on the line of its `segment`."""
        count = self.segments
        starts = np.concatenate([[self.origin], breaks])
        terms = np.empty((2 * count, len(x)))
        terms[0] = 1.0
        beyond = terms[count + 1 :]
        np.greater(segment, np.arange(count - 1)[:, None], out=beyond)
        np.multiply(beyond, (starts[1:] - starts[:-1])[:, None], out=terms[1:count])
        terms[count] = 0.0
        terms[segment + 1, np.arange(len(x))] = x - starts[segment]
        return terms

    def jacobian(self, x: Array, values: Array, wanted: Indices, segment: Indices | None = None) -> Array:
        """`segment` overrules the side to which a point on a breakpoint belongs."""
        count, along = self.segments, x[self.along]
        order = self._order(values)
        breaks, slopes = values[order][self.breaks], values[self.slopes]
        terms = self.terms(along, breaks, breaks.searchsorted(along) if segment is None else segment)
        beyond = terms[count + 1 :]
        rows = [terms[: count + 1], beyond * (slopes[:-1] - slopes[1:])[:, None]]
        rows += [self.further(x)] if self.continuous else [beyond, self.further(x)]
        return np.concatenate(rows)[np.argsort(order)[wanted]]

    def _order(self, values: Array) -> Indices:
        """A general solver may walk one breakpoint past another; they are always read in ascending order."""
        order = np.arange(len(values))
        order[self.breaks] = self.breaks.start + np.argsort(values[self.breaks], kind="stable")
        return order

    def polynomials(self, values: Array) -> tuple[Array, Array]:
        starts, slopes = np.append(self.origin, np.sort(values[self.breaks])), values[self.slopes]
        rises = slopes[:-1] * np.diff(starts) + (0.0 if self.continuous else values[self.jumps])
        return starts, np.array([np.cumsum([values[0], *rises]), slopes])

    def values_from(self, starts: Array, coefficients: Array) -> Array:
        levels, slopes = coefficients
        jumps = np.empty(0) if self.continuous else np.diff(levels) - slopes[:-1] * np.diff(starts)
        return np.concatenate([levels[:1], slopes, starts[1:], jumps])

    def changes(self, values: Array, local: Array) -> Array:
        count = self.segments
        rows = [local[:1], local[count:]]
        if not self.continuous:
            starts, (_, slopes) = self.polynomials(values)
            widening = np.diff(local[2 * count :], axis=0, prepend=0.0) * slopes[:-1, None]
            tilting = local[count : 2 * count - 1] * np.diff(starts)[:, None]
            rows.append(np.diff(local[:count], axis=0) - tilting - widening)
        return np.concatenate(rows)

    def report(self, values: Array, remainder: Array | None = None) -> tuple[Array, Array | None]:
        order = self._order(values)
        parameters, slopes = values[order], np.eye(len(values))[order]
        parameters[0] -= self.origin * values[1]
        slopes[0, 1] = -self.origin
        return parameters, slopes

    def values_for(self, parameters: Array) -> Array:
        values = np.array(parameters, dtype=np.float64)
        values[0] += self.origin * values[1]
        return values

    def _intercepts(self, values: Array) -> Array:
        starts, (levels, slopes) = self.polynomials(values)
        return np.asarray(levels - slopes * starts)

    def straight_breaks(self, values: Array, data: Data) -> Indices:
        """The breakpoints at which the slope changes only by rounding."""
        slopes, knots = values[self.slopes], describe.all_knots(self, values, data)
        widths, bends = knots[1:] - knots[:-1], np.abs(slopes[1:] - slopes[:-1])
        return np.flatnonzero(bends * (widths[1:] + widths[:-1]) <= 1e-11 * (np.abs(slopes) @ widths))

    def _equations(self, values: Array, data: Data) -> list[str]:
        knots, further = describe.all_knots(self, values, data), values[self.coefficients].tolist()
        # The column of a category's level, such as g[b], is spelt as a formula has it already.
        others = [quote(name) if name in data.names else name for name in self.names[self.coefficients]]
        terms = ["", quote(data.names[self.along]), *others]
        digits = [describe.digits_for(knots)] * 2 + [6] * len(others)
        lines = zip(self._intercepts(values), values[self.slopes])
        return describe.with_ranges(
            self, [write_sum([*line, *further], terms, digits) for line in lines], knots, data
        )

    def equation(self, values: Array, data: Data) -> str:
        return describe.equation(self, self._equations(values, data), data)

    def details(self, values: Array, data: Data, stderr: Mapping[str, float]) -> Mapping[str, Any]:
        count = self.segments
        intercepts = ["intercept", *(f"intercept{j + 1}" for j in range(1, count))]
        facts = describe.outline(self, values, data, stderr) | {
            "slopes": values[self.slopes].tolist(),
            "intercepts": self._intercepts(values).tolist(),
            "slope_stderr": describe.errors_of(stderr, self.names[self.slopes]),
            "intercept_stderr": describe.errors_of(stderr, intercepts),
            "equations": self._equations(values, data),
        }
        if self.min_points > self.options.min_points:
            facts["note"] = (
                f"Each segment is held to {self.min_points} points, as a narrower one would only reach for "
                "an outlier. Set min_points: 2 to allow that."
            )
        elif self.is_chosen and self.fewest == count > 1:
            facts["note"] = (
                f"Fewer than {count} segments were not tried, since params names the last of them."
            )
        if not self.continuous:
            facts["jumps"] = values[self.jumps].tolist()
        return facts

    def warnings(self, values: Array, data: Data) -> list[str]:
        found, straight = describe.thin_segments(self, values, data), self.straight_breaks(values, data)
        if self.searched and self.continuous and len(straight):
            names = listing([f"break{j + 1}" for j in straight])
            found.append(
                f"The slope does not change at {names}, so that position is arbitrary. Use fewer segments."
            )
        return found

    def save(self) -> dict[str, Any]:
        widened = {} if self.min_points == self.options.min_points else {"min_points": self.min_points}
        return super().save() | widened
