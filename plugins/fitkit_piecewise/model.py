"""The `piecewise` model: which broken lines to offer for some data, and which requests to refuse."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from fitkit.plugin import LINKS, Array, Coding, Curve, Data, FitError, Model, Objective, Problem, score_of
from fitkit.plugin.report import Facts, Part, Record, counted, listing
from fitkit_piecewise.checked import CheckedBreakpointProblem, CheckedPiecesProblem
from fitkit_piecewise.curve import BrokenLine, fewest_segments, own_names, segmented_predictor
from fitkit_piecewise.options import ALL_TRIED, MOST_CONSTRAINED, MOST_SEGMENTS, PiecewiseOptions
from fitkit_piecewise.pieces import PolynomialPieces
from fitkit_piecewise.segmented import Segmented
from fitkit_piecewise.windows import WindowedProblem

_MOST_COLUMNS_TO_GUESS = 20
"""With more levels than this the search would hold up the other guesses."""


def _distinct(x: Array, enough: int) -> int:
    """How many distinct values there are, or at least `enough` of them."""
    found = len(np.unique(x[: 4 * enough]))
    return found if found >= enough or len(x) <= 4 * enough else len(np.unique(x))


def _check_order(named: Mapping[str, Any], shown: Callable[[float], str]) -> None:
    """Breakpoints are numbered from the left, and the limits in `params` must allow for that."""
    earlier, floor = "", -np.inf
    for name in sorted(named, key=lambda name: (len(name), name)):
        known = named[name]
        least, most = (known.min, known.max) if known.fixed is None else (known.fixed, known.fixed)
        if most is not None and most <= floor:
            raise FitError(
                f"{name} must lie to the right of {earlier}, but params keeps {earlier} at or above "
                f"{shown(floor)} and {name} at or below {shown(most)}."
            )
        if least is not None and least > floor:
            earlier, floor = name, least


class Piecewise(Model):
    """Straight segments, steps or curved pieces, with the best breakpoints or with given ones."""

    name = "piecewise"
    takes_subjects = False
    guess_round = 2
    Options = PiecewiseOptions
    default_solver = "breakpoint_search"
    takes_categories = True
    options: PiecewiseOptions

    @property
    def criterion(self) -> str:
        return self.options.criterion

    @cached_property
    def objective(self) -> Objective:
        objective = super().objective
        is_bounded = self.options.max_error is not None
        return objective._replace(loss=Objective.named("maximum", "auto").loss) if is_bounded else objective

    @classmethod
    def guesses(cls, data: Data) -> Iterable[Mapping[str, Any]]:
        rows, columns = data.numeric_rows, Coding.size(data)
        suits = len(rows) == 1 and columns <= _MOST_COLUMNS_TO_GUESS and data.n >= 7 + columns
        # With no limit, segments would trace any smooth curve, and crowd out the models that explain it.
        return (
            [{"segments": "auto", "max_segments": ALL_TRIED, **steps} for steps in ({}, {"degree": 0})]
            if suits and _distinct(data.x[rows[0]], 4) >= 4
            else []
        )

    def as_found(self, guess: Mapping[str, Any], curve: Curve) -> dict[str, Any]:
        return {key: value for key, value in super().as_found(guess, curve).items() if key != "max_segments"}

    @classmethod
    def summary(cls, record: Record) -> Sequence[Part]:
        details = record["details"]
        pairs = [("segments", f"{details['segments']:,}")] * (details["segments"] >= ALL_TRIED)
        pairs += [("optimum", details["optimality"].replace("_", " "))] * bool(details["breakpoints"])
        return [Facts(pairs)] if pairs else []

    def curves(self, data: Data) -> Sequence[Curve]:
        options = self.options
        name = segmented_predictor(options, data)
        x = data.x[data.names.index(name)]
        if self.objective.loss.is_worst_case and options.breakpoints is None:
            return [self._minimax(data)]
        counts = self._counts(x, name, data)
        given = self._given_breakpoints(data, name)
        self._check_breakpoints(data, name, given)
        if axis := (data.dates or {}).get(name):
            for place, _ in options.through:
                axis.refuse_year(place, float(x.max()), "through")
        taken = {
            *own_names(counts[-1], options.continuous),
            *(f"intercept{j + 1}" for j in range(1, counts[-1])),
        }
        if clashes := [other for other in data.names if other != name and other in taken]:
            raise FitError(
                f"The predictor {listing(clashes)} is named like a parameter of piecewise. Rename it."
            )
        constrained = options.constrained(own_names(counts[-1], options.continuous))
        origin = 0.0 if "intercept" in constrained else float(x.min())
        if options.degree != 1 or counts[-1] > MOST_CONSTRAINED:
            self._require_plain(data)
        if long := self._long_series(data, counts):
            return [long]
        return [self._curve(data, count, origin, given) for count in counts]

    def _beyond_plain(self, data: Data, is_searched: bool = True) -> list[str]:
        """What is asked for that only the search for up to `MOST_CONSTRAINED` straight segments honours."""
        options, objective = self.options, self.objective_for(data)
        asked = [name for name in ("shape", "through") if getattr(options, name)]
        asked += ["further predictors"] * (len(data.names) > 1)
        if is_searched:
            is_limited = any(known.is_constrained for known in options.params.values())
            asked += ["limits in params"] * is_limited
            asked += [f"loss: {objective.loss.name}"] * (
                objective.loss.is_robust and not objective.loss.is_worst_case
            )
            asked += [f"noise: {objective.noise.name}"] * (not objective.noise.is_additive)
            asked += [f"link: {objective.link.name}"] * (not objective.link.is_identity)
        return asked

    def _require_plain(self, data: Data) -> None:
        options = self.options
        is_given = options.breakpoints is not None or options.segments == 1
        if asked := self._beyond_plain(data, is_searched=not is_given or options.degree == 1):
            what = f"Over {MOST_CONSTRAINED} segments" if options.degree == 1 else f"degree: {options.degree}"
            helps = options.degree != 1 and not self._beyond_plain(data, is_searched=False)
            raise FitError(
                f"{what} cannot go with {listing(asked)}{' unless breakpoints are given' * helps}."
            )

    def _minimax(self, data: Data) -> Segmented:
        from fitkit_piecewise.long.minimax import Corridor

        options, x = self.options, data.x[0]
        asked = self._beyond_plain(data) + [f"degree: {options.degree}"] * (options.degree > 1)
        asked += ["min_points"] * (
            options.min_points > 1 + options.degree and "min_points" in options.model_fields_set
        )
        asked += ["sigma or weights"] * (options.max_error is not None and data.root_weights is not None)
        if asked:
            what = "max_error" if options.max_error else "Without given breakpoints, loss: maximum"
            raise FitError(f"{what} cannot go with {listing(asked)}.")
        if options.max_error is not None:
            count = Corridor(data, options).fewest(options.max_error)
        elif options.segments == "auto":
            raise FitError("Under loss: maximum no criterion chooses the count. Give segments or max_error.")
        else:
            count = self._counts(x, data.names[0], data)[0]
        curve = self._curve(data, count, float(x.min()), ())
        curve.is_long = True
        return curve

    def _long_series(self, data: Data, counts: range) -> Segmented | None:
        """The one candidate of a series that needs too many segments for every count to be tried."""
        options = self.options
        is_open = options.max_segments is None or options.max_segments > MOST_CONSTRAINED
        if not (is_open and counts[0] == 1 and counts[-1] >= ALL_TRIED):
            return None
        if options.criterion != "bic" or self._beyond_plain(data) or self.objective.has_nuisance:
            return None
        from fitkit_piecewise.long.counting import long_series

        origin, most = float(data.x[0].min()), min(self._affordable(data), MOST_SEGMENTS)
        few, more = (
            score_of(self.problem(self._curve(data, count, origin, ()), data), 1.0) for count in (2, 3)
        )
        if (sketch := long_series(data, options, self.objective_for(data), few, more, most)) is None:
            return None
        curve = self._curve(data, min(len(sketch.breaks) + 1, options.max_segments or most), origin, ())
        curve.is_long, curve.sketch = True, sketch if curve.segments > len(sketch.breaks) else None
        return curve

    def _curve(self, data: Data, segments: int, origin: float, given: tuple[float, ...]) -> Segmented:
        if self.options.degree != 1:
            return PolynomialPieces(self.options, segments, origin, given)
        line = self._line(data, segments, origin, given)
        line.is_long = segments > MOST_CONSTRAINED
        return line

    def _line(self, data: Data, segments: int, origin: float, given: tuple[float, ...]) -> BrokenLine:
        options, link = self.options, self.objective_for(data).link
        if options.through and not link.is_identity:
            x, y = np.transpose(options.through)
            if not ((link.limits[0] < y) & (y < link.limits[1])).all():
                raise FitError(
                    f"With link: {link.name}, each y in through must lie strictly between "
                    f"{link.limits[0]:g} and {link.limits[1]:g}."
                )
            options = options.model_copy(update={"through": tuple(zip(x.tolist(), link.of(y).tolist()))})
        line = BrokenLine(options, segments, data, origin, given)
        if link is LINKS["log"]:
            line.log_range = float(data.x[line.along].min()), float(data.x[line.along].max())
        return line

    def curve(self, data: Data) -> Curve:
        return self.curves(data)[0]

    def restore(self, saved: Mapping[str, Any], data: Data) -> Curve:
        segments = int(saved["segments"])
        if not 1 <= segments <= MOST_SEGMENTS:
            raise FitError(f"A saved piecewise fit cannot have {segments} segments.")
        given = self._given_breakpoints(data, segmented_predictor(self.options, data))
        curve = self._curve(data, segments, float(saved["origin"]), given)
        curve.is_long = bool(saved.get("long"))
        curve.min_points = max(int(saved.get("min_points", 0)), curve.min_points)
        return curve

    def problem(self, curve: Curve, data: Data) -> Problem:
        assert isinstance(curve, Segmented)
        is_pieces = curve.is_long or curve.degree != 1
        if is_pieces and not (curve.searched or curve.is_chosen):
            return super().problem(curve, data)
        if not is_pieces and self.objective.loss.is_worst_case:  # the breakpoints are given
            if asked := ["through"] * bool(self.options.through) + ["shape"] * bool(self.options.curvature):
                raise FitError(f"loss: maximum cannot go with {listing(asked)}.")
            return super().problem(curve, data)
        problem = (CheckedPiecesProblem if is_pieces else CheckedBreakpointProblem)(
            curve, data, self.layout(curve), self.objective
        )
        if isinstance(problem, CheckedPiecesProblem) and curve.sketch:
            problem.known = curve.sketch.pieces
        if not self._beyond_plain(data, is_searched=False) and not self.options.params:
            problem.shorter = self._stretch
        return problem

    def _stretch(self, data: Data, segments: int) -> WindowedProblem:
        problem = self.problem(self._curve(data, segments, float(data.x[0].min()), ()), data)
        assert isinstance(problem, WindowedProblem)
        return problem

    def layout(self, curve: Curve) -> Any:
        """The user's `params`, with the given breakpoints held and the direction as bounds."""
        assert isinstance(curve, Segmented)
        layout, options = super().layout(curve), self.options
        if options.breakpoints is None and not options.direction:
            return layout
        given, low, high, free = layout.given.copy(), layout.low.copy(), layout.high.copy(), layout.free
        if options.breakpoints is not None:
            given[curve.breaks] = curve.given
            free = free[(free < curve.breaks.start) | (free >= curve.breaks.stop)]
        for index in (
            np.r_[curve.slopes, curve.jumps] if options.direction and isinstance(curve, BrokenLine) else ()
        ):
            least, most = (low[index], high[index]) if index in free else (given[index], given[index])
            if most < 0 if options.direction > 0 else least > 0:
                way = "increasing" if options.direction > 0 else "decreasing"
                raise FitError(
                    f"The line cannot be {way} with the limits that params sets on {curve.names[index]}."
                )
            if options.direction > 0:
                low[index] = max(low[index], 0.0)
            else:
                high[index] = min(high[index], 0.0)
            given[index] = np.clip(given[index], low[index], high[index])
            if low[index] == high[index]:
                given[index], free = low[index], free[free != index]
        return replace(layout, given=given, low=low, high=high, free=free)

    def to_dict(self) -> dict[str, Any]:
        """`min_points` means more when it is written out, even with its default value."""
        written = self.options.model_fields_set & {"min_points"}
        return super().to_dict() | {name: getattr(self.options, name) for name in sorted(written)}

    def _affordable(self, data: Data) -> int:
        """The most segments that leave enough points to judge them by."""
        options, spare = self.options, data.n - Coding.size(data) + 1
        return max(2 if spare >= 6 else 1, (spare - 2) // (options.degree + 3 - options.is_joined))

    def _counts(self, x: Array, name: str, data: Data) -> range:
        options = self.options
        # Neighbours in a continuous line may share the point on their breakpoint.
        shared = int(options.is_joined)
        each = options.least - shared
        if options.breakpoints is not None:
            fewest = most = len(options.breakpoints) + 1
        elif options.segments != "auto":
            fewest = most = options.segments
        else:
            fewest = fewest_segments(options, data.names)
            limit = min(options.max_segments or MOST_CONSTRAINED, MOST_CONSTRAINED)
            most = max(fewest, min(options.max_segments or ALL_TRIED, limit, self._affordable(data)))
            if fewest > limit:
                raise FitError(f"params needs {fewest} segments, but at most {limit} are allowed.")
        distinct = _distinct(x, most * each + shared)
        possible = (distinct - shared) // each
        if possible < fewest:
            raise FitError(
                f"{counted(fewest, 'segment')} cannot be fitted: {name} has only "
                f"{counted(distinct, 'distinct value')}, and with min_points: {options.least} "
                f"that takes {fewest * each + shared}."
                + (f" Use at most {counted(possible, 'segment')}." if possible else "")
            )
        return range(fewest, min(most, possible) + 1)

    def _given_breakpoints(self, data: Data, name: str) -> tuple[float, ...]:
        """In ascending order, with dates as numbers on the data's time axis."""
        axis, found = (data.dates or {}).get(name), []
        for place in self.options.breakpoints or ():
            if not isinstance(place, str):
                found.append(place)
            elif axis is not None:
                found.append(float(axis.to_numbers(place)))
            else:
                raise FitError(f"The breakpoint {place} is a date, but {name} holds numbers.")
            if found[-1] in found[:-1]:
                shown = place if isinstance(place, str) else f"{place:.15g}"
                raise FitError(f"The breakpoint {shown} is listed twice. For a jump, set continuous: false.")
        return tuple(sorted(found))

    def _check_breakpoints(self, data: Data, name: str, given: tuple[float, ...]) -> None:
        options = self.options
        named = {key: known for key, known in options.params.items() if re.fullmatch(r"break\d+", key)}
        if not named and not options.breakpoints:
            return
        if named and options.breakpoints is not None:
            raise FitError(f"breakpoints already fixes {listing(list(named))}; leave it out of params.")
        x, axis = data.x[data.names.index(name)], (data.dates or {}).get(name)
        first, last = x.min(), x.max()
        shown = "{:.15g}".format if axis is None else axis.text
        places = [
            value for known in named.values() for value in (known.fixed, known.start) if value is not None
        ]
        places += [known.min for known in named.values() if known.min is not None and known.min >= last]
        places += [known.max for known in named.values() if known.max is not None and known.max <= first]
        if outside := [shown(place) for place in (*places, *given) if not first < place < last]:
            raise FitError(
                f"A breakpoint must lie strictly inside the data, where {name} runs from "
                f"{shown(first)} to {shown(last)}; {listing(outside)} "
                f"{'does' if len(outside) == 1 else 'do'} not."
            )
        _check_order(named, shown)
        if options.breakpoints and "min_points" in options.model_fields_set:
            levels, knots = np.unique(x), np.array([first, *given, last])
            stops = levels.searchsorted(knots[1:], "right")
            starts = levels.searchsorted(knots[:-1]) if options.is_joined else np.r_[0, stops[:-1]]
            j = int(np.argmin(stops - starts))
            if stops[j] - starts[j] < options.min_points:
                raise FitError(
                    f"The segment from {shown(knots[j])} to {shown(knots[j + 1])} holds "
                    f"{counted(stops[j] - starts[j], 'distinct value')} of {name}, "
                    f"but min_points is {options.min_points}."
                )
