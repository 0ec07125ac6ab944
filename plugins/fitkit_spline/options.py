"""The options of `spline`."""

from typing import Any, Literal

from pydantic import Field, field_validator

from fitkit.plugin import Objective, ShapeOptions, not_a_boolean


class SplineOptions(ShapeOptions):
    link: Literal["identity", "log", "logit", "probit", "cloglog"] | None = Field(
        None,
        description="The scale on which the spline is drawn. By default logit for binomial noise, "
        "log for other counts, and else identity.",
    )
    smoothing: float | None = Field(
        None,
        gt=0,
        description="The weight of the integral of the squared second derivative. By default chosen by REML.",
    )

    @field_validator("smoothing", mode="before", json_schema_input_type=float | Literal["auto"] | None)
    @classmethod
    def _is_a_number_or_auto(cls, given: Any) -> Any:
        return None if isinstance(given, str) and given == "auto" else not_a_boolean(given)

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
