"""Sums of named curves, such as gaussian + gaussian + linear."""

from collections.abc import Mapping
from difflib import get_close_matches
from types import MappingProxyType
from typing import Any

from pydantic import Field, field_validator

from fitkit.plugin import Curve, Data, Model, ModelOptions, suggest
from fitkit_curves.catalogue import CATALOGUE
from fitkit_curves.named import FromOrigin, Named, OriginOptions, curve_of

MAX_PARTS = 40


class Constant(Named):
    name = "constant"
    formula = parameters = "level"
    has_constant = True


class Line(Constant):
    name = "linear"
    formula = "intercept + slope*x"
    parameters = "intercept slope"


class Quadratic(FromOrigin):
    name = "quadratic"
    formula = "c0 + c1*x + c2*x^2"
    parameters = "c0 c1 c2"
    has_offset, has_constant = False, True


class Cubic(Quadratic):
    name = "cubic"
    formula = "c0 + c1*x + c2*x^2 + c3*x^3"
    parameters = "c0 c1 c2 c3"


BASELINES: tuple[type[Named], ...] = (Constant, Line, Quadratic, Cubic)
PARTS = {kind.name: kind for kind in CATALOGUE + BASELINES}


class SumOptions(ModelOptions):
    parts: tuple[str, ...] = Field(
        min_length=2,
        max_length=MAX_PARTS,
        description="Named curves, and any of the baselines constant, linear, quadratic and cubic.",
    )
    origin: float | None = OriginOptions.model_fields["origin"]  # type: ignore[assignment]

    @field_validator("parts")
    @classmethod
    def _are_known(cls, parts: tuple[str, ...]) -> tuple[str, ...]:
        for part in parts:
            if part not in PARTS:
                raise ValueError(f"{part!r} cannot be part of a sum. {suggest(part, PARTS)}")
        if not any(PARTS[part] in CATALOGUE for part in parts):
            raise ValueError("A sum needs a named curve. For a baseline alone, use linear or polynomial.")
        return parts


class Sum(Model):
    """Named curves added up. Write it as gaussian + gaussian + linear."""

    name = "sum"
    Options = SumOptions
    options: SumOptions
    example = MappingProxyType({"parts": ("gaussian", "linear")})
    depends_on_y = False

    def curve(self, data: Data) -> Curve:
        self.require_one_predictor(data)
        kinds = [PARTS[name] for name in self.options.parts]
        # The data can determine only one constant.
        has_constant = any(kind.has_constant for kind in kinds)
        parts = []
        for kind in kinds:
            options: dict[str, Any] = {"offset": kind.has_offset and not has_constant}
            has_constant |= options["offset"]
            if issubclass(kind, FromOrigin):
                options["origin"] = self.options.origin
            parts.append(kind(kind.Options.parse(options, kind.name)).checked_part(data))
        return curve_of(tuple(parts))

    @classmethod
    def read(cls, text: str, models: Mapping[str, type[Model]]) -> Mapping[str, Any] | None:
        """Claims a misspelt sum too, which would else be taken for a formula."""
        words = [word.strip() for word in text.split("+", MAX_PARTS)]
        if len(words) < 2 or not all(word.isidentifier() for word in words[:MAX_PARTS]):
            return None
        is_sum = all(word in models or get_close_matches(word[:50].lower(), PARTS, 1, 0.75) for word in words)
        return {"parts": words} if is_sum else None
