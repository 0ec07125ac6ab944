"""What a user may say of one parameter."""

import math
from typing import Annotated, Any, Self

from pydantic import Field, field_validator, model_validator

from fitkit.formula import parse
from fitkit.options import Options

Limit = Annotated[float | None, Field(allow_inf_nan=True)]


class Prior(Options):
    """An earlier measurement of a parameter."""

    mean: float = Field(description="The value that was measured.")
    sd: float = Field(gt=0, description="Its standard deviation.")


class Parameter(Options):
    """What the user knows of one parameter. A bare number is a start."""

    start: float | None = Field(None, description="Where a search begins.")
    min: Limit = Field(None, description="The lowest value allowed.")
    max: Limit = Field(None, description="The highest value allowed.")
    fixed: float | None = Field(None, description="Hold the parameter at this value.")
    equals: str | None = Field(None, description="Tie the parameter to a formula in the others.")
    prior: Prior | None = Field(None, description="An earlier measurement of it: {mean: 2, sd: 0.1}.")

    @field_validator("equals")
    @classmethod
    def _parses(cls, text: str | None) -> str | None:
        return text if text is None else parse(text).text

    @field_validator("*", mode="before")
    @classmethod
    def _refuse_booleans(cls, value: Any) -> Any:
        if isinstance(value, bool):
            raise ValueError("Give a number, not true or false. To hold a parameter, write fixed: VALUE.")
        return value

    @field_validator("min", "max")
    @classmethod
    def _infinity_is_no_limit(cls, value: float | None, info: Any) -> float | None:
        if value == (-math.inf if info.field_name == "min" else math.inf):
            return None
        if value is not None and not math.isfinite(value):
            raise ValueError(f"{value} cannot be a {info.field_name}.")
        return value

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if self.equals is not None and len(self.model_dump(exclude_none=True)) > 1:
            raise ValueError("A tied parameter takes only equals. Give the rest to those that it follows.")
        if self.prior and self.fixed is not None:
            raise ValueError("A parameter is either fixed or has a prior. Give one of them.")
        low = -math.inf if self.min is None else self.min
        high = math.inf if self.max is None else self.max
        if low > high:
            raise ValueError(f"min ({low:g}) is above max ({high:g}).")
        for role, value in (("start", self.start), ("fixed value", self.fixed)):
            if value is not None and not low <= value <= high:
                raise ValueError(f"The {role} {value:g} is outside its bounds, {low:g} to {high:g}.")
        return self

    @property
    def is_constrained(self) -> bool:
        return not (self.min is None and self.max is None and self.fixed is None and self.equals is None)

    @property
    def follows(self) -> tuple[str, ...]:
        """The names that it is tied to."""
        return () if self.equals is None else parse(self.equals).names
