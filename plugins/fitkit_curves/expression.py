"""The model made of any formula."""

import re
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any, ClassVar

from pydantic import Field, field_validator

from fitkit.formula import Formula, parse, without_response
from fitkit.plugin import Curve, Data, FitError, FormulaCurve, Model, ModelOptions, require_free_names
from fitkit.plugin.numerics import predictor_rows
from fitkit_curves.grouped import GroupedFormula, grouping_columns


class ExpressionOptions(ModelOptions):
    formula: str = Field(
        description="The curve, such as a*exp(-k*x) + c. Names other than columns are parameters."
    )

    @field_validator("formula")
    @classmethod
    def _parses(cls, formula: str) -> str:
        return _checked(formula)


class Expression(Model):
    """Any formula in the predictors."""

    name = "expression"
    Options = ExpressionOptions
    options: ExpressionOptions
    depends_on_data = False
    example: ClassVar[Mapping[str, Any]] = {"formula": "a*exp(-k*x) + c"}
    takes_categories = takes_complex = True

    def __init__(self, options: ModelOptions | None = None) -> None:
        super().__init__(options)
        self.grouping = _grouping(self.options.formula)

    @property
    def is_complex(self) -> bool:
        return parse(without_response(self.options.formula)).is_complex

    def candidates(self, data: Data) -> Sequence[Curve]:
        """Names are checked for each data set, as their other columns differ; but not in a saved fit."""
        text, declared = self.options.formula, tuple(self.options.params)
        numbers = tuple(name for name in data.names if name not in (data.levels or ()))
        formula, parameters = _with_parameters(text, data.names, numbers, declared)
        left = text.removesuffix(formula.text).strip("= ")
        own = {left: f"{left} is the response, so it cannot be on both sides. Solve the equation for {left}."}
        require_free_names((formula,), parameters, data, declared, own)
        return super().candidates(data)

    def curve(self, data: Data) -> Curve:
        if len(data.levels or ()) > data.is_complex or (
            self.grouping and grouping_columns(self.options.formula, data.names)
        ):
            return GroupedFormula(self.options.formula, data, self.options.params)
        return _curve(self.options.formula, data.names, tuple(self.options.params))

    @classmethod
    def read(cls, text: str, models: Mapping[str, type[Model]]) -> Mapping[str, Any]:
        return {"formula": text}


@lru_cache(maxsize=256)
def _grouping(formula: str) -> tuple[str, ...]:
    return tuple(dict.fromkeys(grouping_columns(formula).values()))


@lru_cache(maxsize=256)
def _checked(formula: str) -> str:
    parse(without_response(formula))
    return formula


@lru_cache(maxsize=256)
def _with_parameters(
    text: str, predictors: tuple[str, ...], numbers: tuple[str, ...], declared: tuple[str, ...]
) -> tuple[Formula, list[str]]:
    formula = parse(without_response(text), declared={*predictors, *declared})
    known = {*predictors, *predictor_rows(numbers)}  # GroupedFormula refuses a category as a number
    return formula, [name for name in formula.names if name not in known]


@lru_cache(maxsize=256)
def _curve(formula: str, predictors: tuple[str, ...], declared: tuple[str, ...]) -> Curve:
    """Shared between models, so that a formula given as text in a loop is prepared once."""
    curve = FormulaCurve(formula, predictors, declared=declared)
    if curve.formula.has_euler:
        powers = re.findall(r"(\w+|\))\s*(?:\^|\*\*)\s*(\w+)", formula)
        for exponent in {power for base, power in powers if base == "e" and power in curve.names}:
            if any(power == exponent and base != "e" for base, power in powers):
                raise FitError(
                    f"In e^{exponent}, e may be Euler's number or a parameter, as the formula raises "
                    f"something else to {exponent} too. Write exp({exponent}), or list e under params."
                )
    return curve
