"""The option `shape`: the direction and the curvature that a curve must keep to."""

from collections.abc import Mapping
from typing import Literal

from pydantic import Field, field_validator

from fitkit.core.model import LinkOptions

Shape = Literal["increasing", "decreasing", "convex", "concave"]
_DERIVATIVES = {1: ("increasing", "decreasing"), 2: ("convex", "concave")}
"""By the derivative's order: the shapes for which it is positive, and negative."""


class ShapeOptions(LinkOptions):
    shape: Shape | tuple[Shape, ...] | None = Field(
        None, description="A direction, a curvature, or a list of one of each."
    )

    @field_validator("shape")
    @classmethod
    def _has_one_sign_for_each_derivative(cls, given: object) -> object:
        for one, other in _DERIVATIVES.values():
            if isinstance(given, tuple) and {one, other} <= {*given}:
                raise ValueError(f"shape cannot be both {one} and {other}.")
        return given

    @property
    def signs(self) -> Mapping[int, int]:
        """The sign that the first or second derivative must have, by its order."""
        if not self.shape:
            return {}
        shapes = (self.shape,) if isinstance(self.shape, str) else self.shape
        signs = {order: (up in shapes) - (down in shapes) for order, (up, down) in _DERIVATIVES.items()}
        return {order: sign for order, sign in signs.items() if sign}
