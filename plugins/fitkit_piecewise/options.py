"""The options of `piecewise`."""

import re
from collections.abc import Iterable, Mapping
from datetime import date
from numbers import Real
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import Field, field_validator, model_validator

from fitkit.plugin import Objective, ShapeOptions, not_a_boolean
from fitkit.plugin.report import counted, listing

ALL_TRIED = 12
"""`auto` fits every count up to this one, unless a penalised search finds that many or more."""
MOST_CONSTRAINED = 100
"""Beyond this count, only the searches whose time is linear in it are quick enough."""
MOST_SEGMENTS = 3000
"""The covariance of the parameters then takes some hundred megabytes."""

Count = Annotated[int, Field(ge=1, le=MOST_SEGMENTS)]


def _number_or_date(place: Any) -> float | str:
    text = place.isoformat() if isinstance(place, date) else str(place)
    try:
        if re.fullmatch(r"\d{4}-\d\d(-\d\d([T ][\d:.]+)?)?", text):
            return str(np.datetime64(text))
        if not isinstance(place, bool) and np.isfinite(float(place)):
            return float(place)
    except (TypeError, ValueError):
        pass
    raise ValueError(f"{text[:40]!r} is neither a finite number nor a date such as 2024-03-21.")


class PiecewiseOptions(ShapeOptions):
    segments: Count | Literal["auto"] = Field("auto", description="How many segments, or auto.")
    degree: Literal[0, 1, 2, 3] = Field(
        1, description="0 for steps, 1 for straight segments, 2 or 3 for curved ones that meet in value."
    )
    breakpoints: tuple[float | str, ...] | None = Field(
        None,
        max_length=MOST_SEGMENTS - 1,
        description="The interior breakpoints, if known: numbers or ISO dates.",
    )
    max_segments: Count | None = Field(
        None, description="The most segments that auto tries. By default, as many as the data need."
    )
    max_error: float | None = Field(
        None, gt=0, description="Use the fewest segments that keep every point within this of the line."
    )
    criterion: Literal["bic", "aic", "aicc", "cv"] = Field("bic", description="How auto chooses.")
    min_points: int = Field(2, ge=1, description="The fewest distinct x in a segment, its ends included.")
    continuous: bool = Field(True, description="False lets the line jump at each breakpoint.")
    through: tuple[tuple[float, float], ...] = Field(
        (), max_length=2 * MOST_CONSTRAINED, description="Points [x, y] that the line must pass through."
    )
    along: str | None = Field(
        None,
        description="The segmented predictor, by default the first of numbers. The others enter linearly.",
    )

    @field_validator("segments", "max_segments", "min_points", "degree", "max_error", mode="before")
    @classmethod
    def _refuse_booleans(cls, count: Any) -> Any:
        return not_a_boolean(count)

    @field_validator(
        "breakpoints", mode="before", json_schema_input_type=list[float | str] | float | str | None
    )
    @classmethod
    def _numbers_or_dates(cls, given: Any) -> Any:
        if isinstance(given, Real | str | date | np.datetime64):
            given = [given]
        if not isinstance(given, Iterable) or isinstance(given, Mapping):
            return given
        return [
            _number_or_date(place)
            for place in (np.atleast_1d(given) if isinstance(given, np.ndarray) else given)
        ]

    @field_validator(
        "through", mode="before", json_schema_input_type=list[tuple[float, float]] | tuple[float, float]
    )
    @classmethod
    def _one_point_needs_no_list(cls, given: Any) -> Any:
        given = given.tolist() if isinstance(given, np.ndarray) else () if given is None else given
        listed = isinstance(given, list | tuple)
        if listed and given and isinstance(given[0], Real):
            given = [given]
        if not listed or any(not hasattr(point, "__len__") or len(point) != 2 for point in given):
            raise ValueError("Give points as pairs, such as [[0, 0], [10, 4.5]].")
        return given

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if self.breakpoints is not None and self.segments not in ("auto", len(self.breakpoints) + 1):
            count = len(self.breakpoints)
            raise ValueError(
                f"segments is {self.segments}, but {counted(count, 'breakpoint')} would make {count + 1}. "
                "List only the interior breakpoints, not the ends of the data."
            )
        if "min_points" in self.model_fields_set and self.min_points < min(self.degree + 1, 2):
            raise ValueError("min_points must be at least 2, except for steps (degree: 0).")
        if self.max_error is not None:
            if self.segments != "auto" or self.breakpoints is not None or self.criterion != "bic":
                raise ValueError(
                    "max_error sets the count, so leave out segments, breakpoints and criterion."
                )
            if "loss" in self.model_fields_set and not Objective.named(self.loss, "auto").loss.is_worst_case:
                raise ValueError(
                    f"max_error minimises the largest residual, so it cannot go with loss: {self.loss}."
                )
        heights: dict[float, float] = {}
        for x, y in self.through:
            if heights.setdefault(x, y) != y:
                raise ValueError(f"through gives two heights, {heights[x]:g} and {y:g}, at x = {x:g}.")
        self._check_shape_of(sorted(heights.items()))
        return self

    def _check_shape_of(self, points: list[tuple[float, float]]) -> None:
        """No search can find a line of a shape that the points in `through` do not have."""
        x, y = np.reshape(points, (-1, 2)).T
        rises = np.diff(y)
        above_chord = rises[:-1] - (y[2:] - y[:-2]) * np.diff(x)[:-1] / (x[2:] - x[:-2])
        for words, span, wrong in (
            (("increasing", "decreasing"), 2, self.direction * rises < 0),
            (
                ("convex", "concave"),
                3,
                self.continuous * self.curvature * above_chord > 1e-9 * np.ptp([0, *y]),
            ),
        ):
            if wrong.any():
                shown = listing([f"({a:g}, {b:g})" for a, b in points[wrong.argmax() :][:span]])
                shape = next(word for word in words if word in (self.shape or ()))
                raise ValueError(f"No {shape} line can pass through {shown}.")

    @property
    def least(self) -> int:
        """The fewest distinct x in a segment."""
        return max(self.min_points, self.degree + 1)

    @property
    def is_joined(self) -> bool:
        return self.continuous and self.degree > 0

    @property
    def direction(self) -> int:
        """The sign that slopes and jumps must have; 0 for any."""
        return self.signs.get(1, 0)

    @property
    def curvature(self) -> int:
        """The sign that changes of slope must have; 0 for any."""
        return self.signs.get(2, 0)
