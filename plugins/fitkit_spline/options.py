"""The options of `spline`."""

from typing import Any, Literal

from pydantic import Field, field_validator

from fitkit.plugin import LinkOptions, Objective

Shape = Literal["increasing", "decreasing", "convex", "concave"]
DERIVATIVE_SIGNS = {"increasing": (1, 1), "decreasing": (1, -1), "convex": (2, 1), "concave": (2, -1)}
"""For each shape, the order of the derivative that it restricts, and that derivative's sign."""


class SplineOptions(LinkOptions):
    smoothing: float | None = Field(
        None,
        gt=0,
        description="The weight of the integral of the squared second derivative. By default chosen by REML.",
    )
    shape: Shape | tuple[Shape, ...] | None = Field(
        None, description="A direction, a curvature, or a list of one of each."
    )

    @field_validator("smoothing", mode="before", json_schema_input_type=float | Literal["auto"] | None)
    @classmethod
    def _is_a_number_or_auto(cls, given: Any) -> Any:
        if isinstance(given, bool):
            raise ValueError("Give a positive number, not true or false.")
        return None if isinstance(given, str) and given == "auto" else given

    @field_validator("shape")
    @classmethod
    def _has_one_sign_for_each_derivative(cls, given: Any) -> Any:
        for one, other in (("increasing", "decreasing"), ("convex", "concave")):
            if isinstance(given, tuple) and {one, other} <= {*given}:
                raise ValueError(f"shape cannot be both {one} and {other}.")
        return given

    @field_validator("params", "derived")
    @classmethod
    def _has_no_parameters(cls, given: Any) -> Any:
        if given:
            raise ValueError("A spline has no named parameters. Restrict it with shape or smoothing.")
        return given

    @field_validator("loss")
    @classmethod
    def _is_smooth(cls, given: str) -> str:
        if not Objective.named(given, "auto").loss.is_smooth:
            raise ValueError(f"A spline cannot honour loss: {given}. Use squared, huber or cauchy.")
        return given

    @property
    def signs(self) -> dict[int, int]:
        """The sign that the first or second derivative must have, by its order."""
        shapes = (self.shape,) if isinstance(self.shape, str) else self.shape or ()
        return dict(DERIVATIVE_SIGNS[shape] for shape in shapes)
